//! Rademacher complexity, of thresholds and of linear functions of bounded norm.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Serialize;

use super::Lesson;
use super::input::{TRIALS, check_delta, check_range, whole};
use super::numerics::{affordable, dot, mean, quantile, repeat, sizes};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::figure::{Axis, Dash, Panel, Series};

const STATEMENT: &str = "\
The Rademacher complexity R of a class is how well its best member agrees with n coin flips.
With probability 1 − δ, no classifier's gap is above R + √(ln(1/δ) / 2n), for labels of ±1.";
const CONCLUSION: &str = "\
Thresholds agree with coin flips by {complexity}, which limits a gap of {observed} to {bound}, \
and linear functions of norm 1 by at most {linear.bound} in any dimension.";

const DIMENSIONS: [usize; 7] = [1, 2, 4, 8, 16, 64, 256];

/// The inputs of `gengap theory rademacher`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Rademacher {
    /// The number of examples
    #[arg(long, default_value = "200", value_parser = whole)]
    pub n: usize,
    /// The chance that the bound may fail
    #[arg(long, default_value_t = 0.05)]
    pub delta: f64,
    /// How many samples are simulated
    #[arg(long, default_value = "2000", value_parser = whole)]
    pub trials: usize,
}

/// Massart's limit on the complexity of a class that gives `n` points so many `labelings`.
pub fn massart(labelings: f64, n: usize) -> f64 {
    (2.0 * labelings.ln() / n as f64).sqrt()
}

/// The limit on every gap, for a class of this `complexity`.
pub fn gap_bound(complexity: f64, n: usize, delta: f64) -> f64 {
    complexity + (-delta.ln() / (2 * n) as f64).sqrt()
}

fn coin(rng: &mut Rng) -> f64 {
    if rng.random() { 1.0 } else { -1.0 }
}

/// The best threshold's mean product with coin flips on `n` points in order.
fn best_agreement(n: usize, rng: &mut Rng) -> f64 {
    let mut sum = 0.0;
    let mut least = 0f64;
    for _ in 0..n {
        sum += coin(rng);
        least = least.min(sum);
    }
    // A threshold says -1 before its place, and +1 from there on.
    (sum - 2.0 * least) / n as f64
}

/// The same for linear functions of norm 1 on random unit vectors: the norm of their signed mean.
fn best_linear_agreement(n: usize, dimension: usize, rng: &mut Rng) -> f64 {
    let mut sum = vec![0.0; dimension];
    for _ in 0..n {
        let input: Vec<f64> = (0..dimension).map(|_| rng.sample(StandardNormal)).collect();
        let factor = coin(rng) / dot(&input, &input).sqrt();
        sum.iter_mut().zip(input).for_each(|(sum, value)| *sum += factor * value);
    }
    dot(&sum, &sum).sqrt() / n as f64
}

impl Rademacher {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, delta, trials } = self;
        check_range("n", n, 2..=100_000)?;
        check_range("trials", trials, TRIALS)?;
        check_delta(delta)?;
        let simulated = affordable(trials, 12.0 * n as f64).max(1);
        // On labels that are coin flips, a threshold's gap is half of its agreement with them.
        let at = |n: usize| {
            let draw = |purpose| {
                repeat(Stream::new(seed, purpose), simulated, |rng| best_agreement(n, rng))
            };
            (mean(&draw("signs"), |&it| it), quantile(&draw("labels"), 1.0 - delta, |it| it / 2.0))
        };
        let curve: Vec<_> = sizes(2, 2 * n, 10).into_iter().map(|n| (n, at(n))).collect();
        let line = |label, value: &dyn Fn(usize, (f64, f64)) -> f64| {
            Series::marked_line(label, curve.iter().map(|&(n, found)| (n as f64, value(n, found))))
        };
        let thresholds = Panel::new("Thresholds", Axis::log("examples"), Axis::log("gap"))
            .with(
                line("bound from counting labelings", &|n, _| {
                    gap_bound(massart(n as f64 + 1.0, n), n, delta)
                })
                .colour(1)
                .dash(Dash::Dashed),
            )
            .with(
                line("bound from the complexity", &|n, found| gap_bound(found.0, n, delta))
                    .colour(0),
            )
            .with(line("largest gap", &|_, found| found.1));

        let linear_trials = affordable(trials.min(200), 351.0 * n as f64).max(1);
        let in_dimension = |dimension: usize| {
            let draw = |rng: &mut Rng| best_linear_agreement(n, dimension, rng);
            (
                dimension as f64,
                mean(&repeat(Stream::new(seed, "linear"), linear_trials, draw), |&it| it),
            )
        };
        let found = DIMENSIONS.map(in_dimension);
        let limit = (n as f64).sqrt().recip();
        let linear = Panel::new(
            "Linear functions of norm 1",
            Axis::log("dimension"),
            Axis::linear("complexity").starting_at(0.0),
        )
        .with(Series::line("1/√n", found.map(|(dimension, _)| (dimension, limit))).colour(2))
        .with(Series::markers("simulated", found));

        let (complexity, gap) = at(n);
        Ok(Lesson::new("rademacher", [STATEMENT, CONCLUSION], self, vec![thresholds, linear])
            .with("complexity", complexity, "the complexity of thresholds")
            .with_limit(
                "massart",
                massart(n as f64 + 1.0, n),
                "Massart's limit on it, from their n + 1 labelings",
            )
            .with_limit("bound", gap_bound(complexity, n, delta), "the bound on every gap")
            .with("observed", gap, "the largest gap on random labels, at its 1 − δ quantile")
            .with_limit("linear.bound", limit, "linear functions of norm 1: the limit 1/√n")
            .with("linear.observed", found[0].1, "their complexity in one dimension")
            .noting(
                simulated < trials,
                format!("Only {simulated} samples of this size were simulated."),
            ))
    }
}

#[cfg(test)]
mod tests {
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn two_points_match_a_count_by_hand() {
        // Thresholds match three of the four pairs of coins, and score 0 on the fourth.
        let found = lesson("rademacher --n 2 --trials 100000");
        assert!((found["complexity"] - 0.75).abs() < 0.005);
        assert_close(found["massart"], 3f64.ln().sqrt());
        // The mean of two signs is 0 or ±1.
        assert!((found["linear.observed"] - 0.5).abs() < 0.11);
    }
}
