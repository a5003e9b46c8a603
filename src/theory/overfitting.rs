//! Occam's razor: polynomials on a noisy spring, and a power law on the planets.

use rand_distr::{Distribution, StandardNormal};
use serde::Serialize;

use super::Lesson;
use super::input::{check_range, whole};
use super::numerics::{dot, evenly, geometrically, least, mean, orthonormal, repeat};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::figure::{Axis, Dash, Panel, Series};

const STATEMENT: &str = "\
A richer model always fits its sample better, and past some point predicts worse. A spring's
extension is proportional to its load, so every degree beyond 1 is spent on fitting the noise.";
const CONCLUSION: &str = "\
The polynomial of degree {polynomial.degree} has a training error of {polynomial.train} and a \
test error of {polynomial.test}, against the line's {line.train} and {line.test}, so fit alone \
cannot choose a model.";

const SPRINGS: usize = 500;
/// How many loads a fit is tested on.
const GRID: usize = 201;
/// Each planet's distance from the Sun in millions of km, and its period in days, from NASA's
/// Planetary Fact Sheet.
const DISTANCES: [f64; 8] = [57.9, 108.2, 149.6, 228.0, 778.5, 1432.0, 2867.0, 4515.0];
const PERIODS: [f64; 8] = [88.0, 224.7, 365.2, 687.0, 4331.0, 10747.0, 30589.0, 59800.0];
const KNOWN_TO_KEPLER: usize = 6;

/// The inputs of `gengap theory overfitting`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Overfitting {
    /// How many loads are hung on the spring
    #[arg(long, default_value = "12", value_parser = whole)]
    pub n: usize,
    /// The standard deviation of each measurement, where the largest extension is 1
    #[arg(long, default_value_t = 0.1)]
    pub noise: f64,
}

/// For each degree up to `highest`, the least-squares polynomial through the distinct `xs` and
/// `ys`, evaluated at `at`.
pub fn polynomial_fits(xs: &[f64], ys: &[f64], highest: usize, at: &[f64]) -> Vec<Vec<f64>> {
    // Polynomials that are orthonormal on `xs` keep this accurate where powers of x would not.
    let everywhere = [xs, at].concat();
    let mut basis = Vec::<Vec<f64>>::new();
    let mut fit = vec![0.0; at.len()];
    let add_degree = |_| {
        let raised =
            |last: &Vec<f64>| last.iter().zip(&everywhere).map(|(value, x)| value * x).collect();
        let next =
            orthonormal(basis.last().map_or(vec![1.0; everywhere.len()], raised), &basis, xs.len());
        let weight = dot(ys, &next);
        fit.iter_mut().zip(&next[xs.len()..]).for_each(|(fit, value)| *fit += weight * value);
        basis.push(next);
        fit.clone()
    };
    (0..=highest).map(add_degree).collect()
}

/// The factor and the exponent of the power law that fits best on logarithmic axes.
pub fn power_law(xs: &[f64], ys: &[f64]) -> (f64, f64) {
    let logs = |values: &[f64]| values.iter().map(|value| value.ln()).collect::<Vec<_>>();
    let line = &polynomial_fits(&logs(xs), &logs(ys), 1, &[0.0, 1.0])[1];
    (line[0].exp(), line[1] - line[0])
}

fn mean_squared(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / other.len() as f64
}

impl Overfitting {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, noise } = self;
        check_range("n", n, 3..=10_000)?;
        check_range("noise", noise, 0.0..=1000.0)?;

        let highest = (n - 1).min(11);
        let loads: Vec<_> = evenly(0.0, 1.0, n).collect();
        let grid: Vec<_> = evenly(0.0, 1.0, GRID).collect();
        let measure = |rng: &mut Rng| -> Vec<f64> {
            loads
                .iter()
                .map(|load| load + noise * Distribution::<f64>::sample(&StandardNormal, rng))
                .collect()
        };
        let errors = repeat(Stream::new(seed, "springs"), SPRINGS, |rng| {
            let measured = measure(rng);
            let fits = polynomial_fits(&loads, &measured, highest, &[&loads[..], &grid].concat());
            let errors = |fit: &Vec<f64>| {
                [mean_squared(fit, &measured), mean_squared(&fit[n..], &grid) + noise * noise]
            };
            fits.iter().map(errors).collect::<Vec<_>>()
        });
        let error =
            |degree: usize, which: usize| mean(&errors, |errors| errors[degree][which]).sqrt();
        let by_degree =
            |which| (0..=highest).map(move |degree| (degree as f64, error(degree, which)));

        let shown = measure(&mut Stream::new(seed, "spring").rng());
        let fits = polynomial_fits(&loads, &shown, highest, &grid);
        let curve = |label: String, degree: usize| {
            Series::line(label, grid.iter().copied().zip(fits[degree].clone()))
        };
        let room = 0.2 + 3.0 * noise;
        let spring = Panel::new(
            "One spring",
            Axis::linear("load"),
            Axis::linear("extension").starting_at(-room).ending_at(1.0 + room),
        )
        .with(curve("line".into(), 1).colour(0))
        .with(curve(format!("degree {highest}"), highest).colour(1).dash(Dash::Dashed))
        .with(Series::markers("measured", loads.iter().copied().zip(shown.clone())));
        let complexity = Panel::new(
            format!("Over {SPRINGS} springs"),
            Axis::linear("degree"),
            Axis::linear("root mean squared error").starting_at(0.0),
        )
        .with(Series::marked_line("training", by_degree(0)).hollow().dash(Dash::Dashed))
        .with(Series::marked_line("new loads", by_degree(1)));

        let distances = &DISTANCES[..KNOWN_TO_KEPLER];
        let periods = &PERIODS[..KNOWN_TO_KEPLER];
        let (factor, exponent) = power_law(distances, periods);
        let orbits: Vec<f64> = geometrically(DISTANCES[0], DISTANCES[7], 300).collect();
        let through_all = polynomial_fits(distances, periods, KNOWN_TO_KEPLER - 1, &orbits)
            .pop()
            .unwrap_or_default();
        let planets = || DISTANCES.into_iter().zip(PERIODS);
        let law = |distance: f64| factor * distance.powf(exponent);
        let sky = Panel::new(
            "The planets",
            Axis::log("distance from the Sun (million km)"),
            Axis::log("period (days)").starting_at(50.0).ending_at(1e6),
        )
        .with(
            Series::line("power law", orbits.iter().map(|&distance| (distance, law(distance))))
                .colour(0),
        )
        .with(
            Series::line("degree 5", orbits.iter().copied().zip(through_all.clone()))
                .colour(1)
                .dash(Dash::Dashed),
        )
        .with(Series::markers("fitted", planets().take(KNOWN_TO_KEPLER)))
        .with(Series::markers("found later", planets().skip(KNOWN_TO_KEPLER)).hollow());

        Ok(Lesson::new("overfitting", [STATEMENT, CONCLUSION], self, vec![spring, complexity, sky])
            .with("line.train", error(1, 0), "a line's root mean squared error on the sample")
            .with("line.test", error(1, 1), "and on new loads")
            .with("polynomial.degree", highest as f64, "the highest degree tried")
            .with("polynomial.train", error(highest, 0), "its error on the sample")
            .with("polynomial.test", error(highest, 1), "and on new loads")
            .with(
                "best_degree",
                least(by_degree(1).map(|(_, error)| error)) as f64,
                "the degree that predicts best",
            )
            .with(
                "planets.exponent",
                exponent,
                "the power law's exponent, from the six planets that Kepler knew",
            )
            .with("planets.neptune.observed", PERIODS[7], "Neptune's period in days")
            .with("planets.neptune.power_law", law(DISTANCES[7]), "by the power law")
            .with(
                "planets.neptune.polynomial",
                through_all[orbits.len() - 1],
                "by the polynomial through all six",
            ))
    }
}

#[cfg(test)]
mod tests {
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn fits_match_numpy_and_the_simplest_true_model_predicts_best() {
        let fits = lesson("overfitting");
        assert_close(fits["planets.exponent"], 1.4981741396);
        assert_close(fits["planets.neptune.polynomial"], -4062547.5221);
        assert_eq!(fits["best_degree"], 1.0);
        // Least squares with k coefficients leaves a mean squared residual of σ² (n - k)/n.
        assert!((fits["line.train"] - 0.1 * (10.0 / 12f64).sqrt()).abs() < 0.003);
        assert!(
            fits["polynomial.train"] < 1e-12 && fits["polynomial.test"] > 3.0 * fits["line.test"]
        );
    }
}
