//! Uniform stability, on the simplest regularized learner: a mean that is shrunk towards zero.

use rand::RngExt;
use serde::Serialize;

use super::Lesson;
use super::input::{TRIALS, check_range, whole};
use super::numerics::{affordable, dot, geometrically, mean, repeat};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::figure::{Axis, Dash, Panel, Series};

const STATEMENT: &str = "\
If replacing one example changes no loss by more than ε, the expected gap is at most ε.
Minimizing an L-Lipschitz convex loss plus λ‖w‖²/2 has ε ≤ 2L² / (λn) (Bousquet and Elisseeff).";
const CONCLUSION: &str = "\
Replacing one example changed some loss by {change} on average, the gap was {observed}, and \
both stay under {bound} in any dimension.";

/// The inputs of `gengap theory stability`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Stability {
    /// The number of examples
    #[arg(long, default_value = "50", value_parser = whole)]
    pub n: usize,
    /// The number of inputs
    #[arg(long, default_value = "100", value_parser = whole)]
    pub dimension: usize,
    /// The weight of the penalty, λ
    #[arg(long, default_value_t = 0.1)]
    pub penalty: f64,
    /// How many samples are simulated
    #[arg(long, default_value = "400", value_parser = whole)]
    pub trials: usize,
}

/// The uniform stability of regularized risk minimization on `n` examples.
pub fn bound(lipschitz: f64, penalty: f64, n: usize) -> f64 {
    2.0 * lipschitz * lipschitz / (penalty * n as f64)
}

impl Stability {
    /// A label times an input of norm 1, where the label is a coin flip.
    fn example(&self, rng: &mut Rng) -> Vec<f64> {
        let size = (self.dimension as f64).sqrt().recip();
        (0..self.dimension).map(|_| if rng.random() { size } else { -size }).collect()
    }

    /// At a penalty of 1: one sample's gap, and the most that replacing an example changes a loss.
    ///
    /// The loss of `w` on `z` is `-w·z`, so the minimizer is the examples' mean, and its true loss 0.
    fn trial(&self, rng: &mut Rng) -> (f64, f64) {
        let n = self.n as f64;
        let first = self.example(rng);
        let mut sum = first.clone();
        for _ in 1..self.n {
            sum.iter_mut().zip(self.example(rng)).for_each(|(sum, value)| *sum += value);
        }
        let change: Vec<f64> =
            self.example(rng).iter().zip(first).map(|(new, old)| new - old).collect();
        (dot(&sum, &sum) / (n * n), dot(&change, &change).sqrt() / n)
    }

    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, dimension, penalty, trials } = self;
        check_range("n", n, 1..=10_000)?;
        check_range("dimension", dimension, 1..=1_000)?;
        check_range("penalty", penalty, 1e-9..=1e9)?;
        check_range("trials", trials, TRIALS)?;
        let simulated = affordable(trials, 4.0 * (n * dimension) as f64).max(1);
        let at = |n: usize| {
            let learner = Self { n, ..self.clone() };
            let trials = repeat(Stream::new(seed, "samples"), simulated, |rng| learner.trial(rng));
            [mean(&trials, |trial| trial.0), mean(&trials, |trial| trial.1), bound(1.0, 1.0, n)]
        };
        let panel = |title: &str, label: &str, points: Vec<(f64, [f64; 3])>| {
            let line = |which: usize| points.iter().map(move |(x, values)| (*x, values[which]));
            Panel::new(title, Axis::log(label), Axis::log("loss"))
                .with(Series::line("2L² / (λn)", line(2)).colour(0))
                .with(
                    Series::line("largest change from one example", line(1))
                        .colour(1)
                        .dash(Dash::Dashed),
                )
                .with(Series::markers("mean gap", line(0)))
        };
        // The minimizer, and so every loss, is in inverse proportion to the penalty.
        let under = |values: [f64; 3], penalty: f64| values.map(|value| value / penalty);
        let found = at(n);
        let by_penalty = geometrically(penalty / 10.0, penalty * 10.0, 7)
            .map(|other| (other, under(found, other)));
        let sizes = [n.div_ceil(8), n.div_ceil(4), n.div_ceil(2), n, 2 * n];
        let by_size = sizes.map(|n| (n as f64, under(at(n), penalty)));
        let panels = vec![
            panel("More penalty", "penalty, λ", by_penalty.collect()),
            panel("More examples", "examples", by_size.to_vec()),
        ];
        let [gap, change, limit] = under(found, penalty);
        Ok(Lesson::new("stability", [STATEMENT, CONCLUSION], self, panels)
            .with_limit("bound", limit, "the bound 2L² / (λn), for L = 1")
            .with("change", change, "the largest change in a loss from replacing one example")
            .with("observed", gap, "the mean gap on random labels")
            .noting(
                simulated < trials,
                format!("Only {simulated} samples of this size were simulated."),
            ))
    }
}

#[cfg(test)]
mod tests {
    use crate::theory::testing::lesson;

    #[test]
    fn the_gap_is_half_of_the_bound() {
        // The squared norm of a mean of n independent unit vectors is 1/n on average, and two such
        // vectors in many dimensions are √2 apart.
        let found = lesson("stability --n 40 --penalty 0.5");
        assert_eq!(found["bound"], 0.1);
        assert!(
            (found["observed"] - 0.05).abs() < 0.002 && (found["change"] - 0.0707).abs() < 0.001
        );
    }
}
