//! PAC learning of an axis-parallel rectangle by the tightest one round the positive examples.

use rand::RngExt;
use serde::Serialize;

use super::Lesson;
use super::input::{TRIALS, check, check_delta, check_range, whole};
use super::numerics::{affordable, evenly, mean, repeat, share};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::figure::{Axis, Dash, Form, Ink, Panel, Series};
use crate::settings::Allowed;

const STATEMENT: &str = "\
The tightest rectangle round the positive examples errs on more than ε of the plane with \
                         probability
at most 4 (1 - ε/4)ⁿ, whatever the distribution. That is below δ once n ≥ (4/ε) ln(4/δ).";
const CONCLUSION: &str = "\
With {sample_size} examples, whatever their distribution, the tightest rectangle fails with \
chance at most {bound}, and it failed in a share of {observed} here.";

const TARGET: Rectangle = Rectangle { low: [0.1, 0.15], high: [0.9, 0.85] };

/// The inputs of `gengap theory rectangles`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Rectangles {
    /// The error that is tolerated
    #[arg(long, default_value_t = 0.1)]
    pub epsilon: f64,
    /// The chance of a larger error that is tolerated
    #[arg(long, default_value_t = 0.05)]
    pub delta: f64,
    /// How many samples are learnt from
    #[arg(long, default_value = "20000", value_parser = whole)]
    pub trials: usize,
}

/// The least whole number of examples that the theorem asks for.
pub fn sample_size(epsilon: f64, delta: f64) -> f64 {
    (4.0 / epsilon * (4.0 / delta).ln()).ceil()
}

/// A bound on the chance of an error above `epsilon`, after `n` examples.
pub fn failure_bound(n: f64, epsilon: f64) -> f64 {
    4.0 * (n * (-epsilon / 4.0).ln_1p()).exp()
}

#[derive(Clone, Copy)]
struct Rectangle {
    low: [f64; 2],
    high: [f64; 2],
}

impl Rectangle {
    const EMPTY: Self = Self { low: [1.0; 2], high: [0.0; 2] };

    fn contains(&self, point: [f64; 2]) -> bool {
        (0..2).all(|axis| (self.low[axis]..=self.high[axis]).contains(&point[axis]))
    }

    fn area(&self) -> f64 {
        (0..2).map(|axis| (self.high[axis] - self.low[axis]).max(0.0)).product()
    }

    /// The learner: grows just enough to hold each positive example.
    fn learn(self, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        points.into_iter().filter(|&point| TARGET.contains(point)).fold(
            self,
            |Self { low, high }, point| Self {
                low: [0, 1].map(|axis| low[axis].min(point[axis])),
                high: [0, 1].map(|axis| high[axis].max(point[axis])),
            },
        )
    }

    fn outline(&self) -> [(f64, f64); 5] {
        let Self { low: [left, bottom], high: [right, top] } = *self;
        [(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]
    }
}

fn draw(count: usize, rng: &mut Rng) -> impl Iterator<Item = [f64; 2]> {
    (0..count).map(|_| [rng.random(), rng.random()])
}

impl Rectangles {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { epsilon, delta, trials } = self;
        check("epsilon", epsilon, Allowed::Fraction)?;
        check_range("epsilon", epsilon, 1e-12..=1.0)?;
        check_delta(delta)?;
        check_range("trials", trials, TRIALS)?;

        let needed = sample_size(epsilon, delta);
        let stops: Vec<usize> = evenly(0.0, needed, 13).map(|size| size.round() as usize).collect();
        let errors =
            repeat(Stream::new(seed, "rectangles"), affordable(trials, 2.0 * needed), |rng| {
                let mut learnt = Rectangle::EMPTY;
                let error_after = |span: &[usize]| {
                    learnt = learnt.learn(draw(span[1] - span[0], rng));
                    TARGET.area() - learnt.area()
                };
                stops.windows(2).map(error_after).collect::<Vec<_>>()
            });
        let failure_rate = |stop: usize| share(&errors, |errors| errors[stop] > epsilon);
        let last = stops.len() - 2;

        let sample: Vec<_> =
            draw((needed as usize).min(600), &mut Stream::new(seed, "shown").rng()).collect();
        let dots = |label, inside: bool| {
            Series::new(
                Form::Dots,
                label,
                sample
                    .iter()
                    .filter(|&&point| TARGET.contains(point) == inside)
                    .map(|&[x, y]| (x, y)),
            )
        };
        let unit = |label| Axis::linear(label).starting_at(0.0).ending_at(1.0);
        let picture = Panel::new(format!("One sample of {}", sample.len()), unit("x₁"), unit("x₂"))
            .with_all([
                dots("positive", true).colour(0),
                dots("negative", false).ink(Ink::Grey).hollow(),
            ])
            .with(Series::line("true", TARGET.outline()).dash(Dash::Dashed))
            .with(
                Series::line("learnt", Rectangle::EMPTY.learn(sample.iter().copied()).outline())
                    .colour(1),
            );
        let seen = (0..=last)
            .map(|stop| (stops[stop + 1] as f64, failure_rate(stop)))
            .filter(|&(_, rate)| rate > 0.0);
        let failures = Panel::new(
            format!("Error above ε = {epsilon}"),
            Axis::linear("n"),
            Axis::log("chance").vacuous_from(1.0),
        )
        .with(
            Series::line("4 (1 − ε/4)ⁿ", [0.0, needed].map(|n| (n, failure_bound(n, epsilon))))
                .colour(1),
        )
        .with(Series::line("δ", [(0.0, delta), (needed, delta)]).dash(Dash::Dotted))
        .with(Series::markers("simulated", seen));

        Ok(Lesson::new("rectangles", [STATEMENT, CONCLUSION], self, vec![picture, failures])
            .with_limit("sample_size", needed, "examples that suffice")
            .with_limit(
                "bound",
                failure_bound(needed, epsilon),
                "bound on the chance of an error above ε",
            )
            .with(
                "observed",
                failure_rate(last),
                format!("share of {} samples with such an error", errors.len()),
            )
            .with("mean_error", mean(&errors, |errors| errors[last]), "their mean error")
            .noting(errors.is_empty(), "Samples of that size are too large to simulate."))
    }
}

#[cfg(test)]
mod tests {
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn the_sample_size_suffices() {
        let rectangles = lesson("rectangles --trials 4000");
        assert_eq!(rectangles["sample_size"], 176.0);
        assert_close(rectangles["bound"], 0.046437876721);
        assert!(rectangles["observed"] <= rectangles["bound"]);
        // The span of m uniform numbers averages (m - 1)/(m + 1); this is its square over a
        // binomial m, by mpmath.
        assert!((rectangles["mean_error"] - 0.02237).abs() < 0.001);
    }

    #[test]
    fn a_huge_sample_is_sized_but_not_simulated() {
        let rectangles = lesson("rectangles --epsilon 1e-9");
        assert_eq!((rectangles["sample_size"], rectangles.get("observed")), (17528106539.0, None));
    }
}
