//! The law of large numbers on coins, and the central limit theorem on uniform numbers.

use rand::RngExt;
use serde::Serialize;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::Lesson;
use super::input::{check, check_delta, check_range, whole};
use super::numerics::{evenly, histogram, mean, quantile, repeat, sizes};
use super::test_reuse::one_sided_deviation;
use crate::base::error::Result;
use crate::base::random::Stream;
use crate::figure::{Axis, Dash, Ink, Panel, Series};
use crate::settings::Allowed;

const STATEMENT: &str = "\
A mean of independent draws settles on its expectation: after t tosses of a coin it is within
sqrt(ln(2/δ) / (2t)) of p, with probability 1 - δ. Centred and divided by σ/√n, a mean of n draws
tends to a standard Gaussian; the two distribution functions differ by at most 0.4748 E|x - μ|³ / \
                         (σ³ √n).";
const CONCLUSION: &str = "\
The running mean ended {observed} from the coin's chance, where Hoeffding allows {bound}, and \
a mean of uniform numbers came within {central_limit.observed} of a Gaussian.";

const COINS: usize = 500;
const MEANS: usize = 200_000;

/// The inputs of `gengap theory means`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Means {
    /// How often each coin is tossed
    #[arg(long, default_value = "10000", value_parser = whole)]
    pub tosses: usize,
    /// Each coin's chance of a 1
    #[arg(long, default_value_t = 0.5)]
    pub p: f64,
    /// The chance that the bound on a coin's mean may fail
    #[arg(long, default_value_t = 0.05)]
    pub delta: f64,
    /// How many uniform numbers are averaged
    #[arg(long, default_value = "12", value_parser = whole)]
    pub n: usize,
}

/// The Berry-Esseen bound for a mean of `n` uniform numbers, with Shevtsova's constant.
pub fn berry_esseen(n: usize) -> f64 {
    let third_moment = 1.0 / 32.0;
    let variance = 1.0 / 12f64;
    0.4748 * third_moment / variance.powf(1.5) / (n as f64).sqrt()
}

impl Means {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { tosses, p, delta, n } = self;
        check_range("tosses", tosses, 1..=1_000_000)?;
        check("p", p, Allowed::Probability)?;
        check_delta(delta)?;
        check_range("n", n, 1..=10_000)?;

        let stops = sizes(1, tosses, 200);
        let paths = repeat(Stream::new(seed, "coins"), COINS, |rng| {
            let mut heads = 0;
            let mut tossed = 0;
            let mean_at = |&stop: &usize| {
                heads += (tossed..stop).filter(|_| rng.random_bool(p)).count();
                tossed = stop;
                (stop as f64, heads as f64 / stop as f64)
            };
            stops.iter().map(mean_at).collect::<Vec<_>>()
        });
        let radius = |tosses| one_sided_deviation(1, tosses, delta / 2.0);
        let edge = |side: f64| {
            let points = stops.iter().map(|&stop| (stop as f64, p + side * radius(stop)));
            Series::line("Hoeffding's bound", points).colour(1).dash(Dash::Dashed)
        };
        let running = Panel::new(
            "Running means of coins",
            Axis::log("tosses"),
            Axis::linear("mean").starting_at(0.0).ending_at(1.0),
        )
        .with_all(
            paths.iter().take(12).map(|path| Series::line("one coin", path.clone()).ink(Ink::Grey)),
        )
        .with_all([edge(1.0), edge(-1.0)]);

        let pairs = standard_means(2, seed);
        let many = standard_means(n, seed);
        let gaussian = Normal::standard();
        let shape = |n: usize, means: &[f64]| {
            Panel::new(
                format!("Means of {n} uniform numbers"),
                Axis::linear("standardised mean"),
                Axis::linear("density").starting_at(0.0),
            )
            .with(histogram("simulated", means, (-4.0, 4.0), 48))
            .with(
                Series::line("Gaussian", evenly(-4.0, 4.0, 161).map(|z| (z, gaussian.pdf(z))))
                    .colour(0),
            )
        };
        let foot = 6f64.sqrt();
        let triangle = Series::line("triangle", [(-foot, 0.0), (0.0, 1.0 / foot), (foot, 0.0)])
            .dash(Dash::Dashed);
        let panels = vec![running, shape(2, &pairs).with(triangle), shape(n, &many)];

        let strayed = quantile(&paths, 1.0 - delta, |path| (path[path.len() - 1].1 - p).abs());
        Ok(Lesson::new("means", [STATEMENT, CONCLUSION], self, panels)
            .with_limit("bound", radius(tosses), "bound on a coin's distance from p")
            .with("observed", strayed, format!("its 1 - δ quantile over {COINS} coins"))
            .with_limit(
                "central_limit.bound",
                berry_esseen(n),
                "Berry-Esseen bound on the distance from the Gaussian",
            )
            .with(
                "central_limit.observed",
                distance_from_gaussian(&many),
                format!("that distance, for {} means of n", many.len()),
            )
            .with(
                "central_limit.triangle",
                distance_from_gaussian(&pairs),
                "that distance, for means of 2",
            )
            .with(
                "central_limit.variance",
                mean(&many, |z| z * z),
                "variance of the standardised means of n",
            ))
    }
}

/// Means of `n` uniform numbers, centred, scaled to variance 1 and sorted.
fn standard_means(n: usize, seed: u64) -> Vec<f64> {
    let mut means = repeat(
        Stream::new(seed, "uniforms").in_phase(n as u64),
        MEANS.min(1_000_000_000 / n),
        |rng| (0..n).map(|_| rng.random::<f64>() - 0.5).sum::<f64>() * (12.0 / n as f64).sqrt(),
    );
    means.sort_by(f64::total_cmp);
    means
}

/// The largest difference between the distribution functions of `sorted` and of a standard
/// Gaussian.
fn distance_from_gaussian(sorted: &[f64]) -> f64 {
    let count = sorted.len() as f64;
    let at = |(rank, &z): (usize, &f64)| {
        (Normal::standard().cdf(z) - (rank as f64 + 0.5) / count).abs() + 0.5 / count
    };
    sorted.iter().enumerate().map(at).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn means_settle_and_turn_gaussian() {
        let means = lesson("means --tosses 2000 --p 0.3");
        assert_close(means["bound"], 0.030368073095);
        assert_close(means["central_limit.bound"], 0.17805);
        assert!((0.5 * means["bound"]..means["bound"]).contains(&means["observed"]));
        // The triangle's true distance, by mpmath.
        assert!((means["central_limit.triangle"] - 0.01643).abs() < 0.003);
        assert!(means["central_limit.observed"] < 0.006);
    }
}
