//! Three ways to misuse the bound for one fixed hypothesis: memorizing, picking the best, and a
//! shifted distribution.

use std::collections::HashMap;

use rand::RngExt;
use rand_distr::{Binomial, Distribution};
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::Lesson;
use super::input::{TRIALS, check_delta, check_range, whole};
use super::numerics::{affordable, evenly, mean, quantile, repeat, share, sizes};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::figure::{Axis, Dash, Panel, Series};

const STATEMENT: &str = "\
A hypothesis fixed before the n examples are seen has a true error at most sqrt(ln(1/δ) / (2n)) \
                         above its
error on them, with probability 1 - δ. That says nothing of a hypothesis built from them, or \
                         picked as the
best of k on them unless δ is divided by k, and nothing of another distribution.";
const CONCLUSION: &str = "\
The bound for one fixed model failed in a share of {naive_failure_rate} once the best of many \
was picked, and in {failure_rate} with δ divided among them.";

/// The true error of each model that the best is picked from.
const RISK: f64 = 0.3;

/// The inputs of `gengap theory test-reuse`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct TestReuse {
    /// The size of the test set
    #[arg(long, default_value = "1000", value_parser = whole)]
    pub n: usize,
    /// How many equally good models are compared on it
    #[arg(long, default_value = "1000", value_parser = whole)]
    pub models: usize,
    /// The chance that a bound may fail
    #[arg(long, default_value_t = 0.05)]
    pub delta: f64,
    /// How far the inputs move after the test, in standard deviations
    #[arg(long, default_value_t = 1.0)]
    pub shift: f64,
    /// How many test sets are drawn
    #[arg(long, default_value = "1000", value_parser = whole)]
    pub trials: usize,
}

/// Hoeffding's bound on how far any of `models` true errors lies above its measured one.
pub fn one_sided_deviation(models: usize, n: usize, delta: f64) -> f64 {
    (((models as f64).ln() - delta.ln()) / (2.0 * n as f64)).sqrt()
}

/// The error of the sign of `x`, when the classes are unit Gaussians at `shift ± 1`.
pub fn shifted_risk(shift: f64) -> f64 {
    (Normal::standard().cdf(-1.0 - shift) + Normal::standard().cdf(shift - 1.0)) / 2.0
}

/// The errors of a table of `n` randomly labelled examples, on those and on `n` fresh ones.
fn memorizer(n: usize, rng: &mut Rng) -> [f64; 2] {
    let samples = [(); 2]
        .map(|()| (0..n).map(|_| (rng.random(), rng.random())).collect::<Vec<(u64, bool)>>());
    let table: HashMap<u64, bool> = samples[0].iter().copied().collect();
    samples
        .map(|sample| share(&sample, |(input, label)| table.get(input).unwrap_or(&false) != label))
}

impl TestReuse {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, models, delta, shift, trials } = self;
        check_range("n", n, 1..=1_000_000)?;
        check_range("models", models, 1..=1_000_000)?;
        check_delta(delta)?;
        check_range("shift", shift, -100.0..=100.0)?;
        check_range("trials", trials, TRIALS)?;
        let naive = one_sided_deviation(1, n, delta);
        let union = one_sided_deviation(models, n, delta);
        let measure = |risk, rng: &mut Rng| {
            Binomial::new(n as u64, risk).map_or(0, |law| law.sample(rng)) as f64 / n as f64
        };
        let error = |label: &str| Axis::linear(label).starting_at(0.0);
        let promise = |points: Vec<(f64, f64)>| {
            Series::line("bound for a fixed hypothesis", points).colour(1).dash(Dash::Dashed)
        };

        let table_sizes = sizes(n.min(10), n, 8);
        let tables: Vec<_> = table_sizes
            .iter()
            .map(|&n| memorizer(n, &mut Stream::new(seed, "table").at(n as u64, 0)))
            .collect();
        let by_size = |value: &dyn Fn(usize, [f64; 2]) -> f64| -> Vec<_> {
            table_sizes
                .iter()
                .zip(&tables)
                .map(|(&n, &errors)| (n as f64, value(n, errors)))
                .collect()
        };
        let memorizing = Panel::new("A memorizer", Axis::log("examples"), error("error"))
            .with(promise(by_size(&|n, [seen, _]| seen + one_sided_deviation(1, n, delta))))
            .with(Series::marked_line("on fresh examples", by_size(&|_, [_, fresh]| fresh)))
            .with(Series::marked_line("on its own", by_size(&|_, [seen, _]| seen)).hollow());

        let stops = sizes(1, models, 10);
        let gaps =
            repeat(Stream::new(seed, "models"), affordable(trials, 5.0 * models as f64), |rng| {
                let mut best = 1.0;
                let mut tried = 0;
                let gap_after = |&stop: &usize| {
                    best = (tried..stop).map(|_| measure(RISK, rng)).fold(best, f64::min);
                    tried = stop;
                    RISK - best
                };
                stops.iter().map(gap_after).collect::<Vec<_>>()
            });
        let high_gap = |stop: usize| quantile(&gaps, 1.0 - delta, |gaps| gaps[stop]);
        let last = stops.len() - 1;
        let picking = Panel::new(
            "The best of many",
            Axis::log("models compared"),
            error("true error − test error"),
        )
        .with(promise(vec![(1.0, naive), (models as f64, naive)]))
        .with(
            Series::line(
                "union bound",
                stops.iter().map(|&k| (k as f64, one_sided_deviation(k, n, delta))),
            )
            .colour(0),
        )
        .with(Series::marked_line(
            "1 − δ quantile",
            (0..=last).map(|stop| (stops[stop] as f64, high_gap(stop))),
        ));

        let tested =
            repeat(Stream::new(seed, "shift"), trials, |rng| measure(shifted_risk(0.0), rng));
        let promised = mean(&tested, |error| error + naive);
        let farthest = 2.0 * shift.abs().max(0.5);
        let shifting = Panel::new("A shifted distribution", Axis::linear("shift"), error("error"))
            .with(promise(vec![(0.0, promised), (farthest, promised)]))
            .with(Series::line(
                "true error",
                evenly(0.0, farthest, 60).map(|shift| (shift, shifted_risk(shift))),
            ));

        let [seen, fresh] = tables[tables.len() - 1];
        Ok(Lesson::new(
            "test-reuse",
            [STATEMENT, CONCLUSION],
            self,
            vec![memorizing, picking, shifting],
        )
        .with_limit("naive_bound", naive, "bound on the gap of a fixed hypothesis")
        .with(
            "fixed.failure_rate",
            share(&gaps, |gaps| gaps[0] > naive),
            format!("share of {} test sets where it fails for one", gaps.len()),
        )
        .with("memorizer.train", seen, "the memorizer's error on its examples")
        .with("memorizer.test", fresh, "and on fresh ones")
        .with_limit("bound", union, "union bound on the gap of the best model")
        .with("observed", high_gap(last), "that gap, 1 - δ quantile")
        .with(
            "naive_failure_rate",
            share(&gaps, |gaps| gaps[last] > naive),
            "share of test sets where the first bound fails for it",
        )
        .with(
            "failure_rate",
            share(&gaps, |gaps| gaps[last] > union),
            "and where the union bound fails",
        )
        .with_limit(
            "shifted.promised",
            promised,
            "mean bound on the error, from a test before the shift",
        )
        .with("shifted.risk", shifted_risk(shift), "true error after the shift")
        .with(
            "shifted.failure_rate",
            share(&tested, |error| shifted_risk(shift) > error + naive),
            "share of test sets where that bound fails",
        ))
    }
}

#[cfg(test)]
mod tests {
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn the_naive_bound_fails_and_the_union_bound_holds() {
        let reuse = lesson("test-reuse --trials 300");
        assert_close(reuse["naive_bound"], 0.038702275602);
        assert_close(reuse["bound"], 0.070368627784);
        assert_close(reuse["shifted.risk"], 0.26137506597);
        assert!(reuse["fixed.failure_rate"] <= 0.05 && reuse["failure_rate"] <= 0.05);
        assert!(reuse["naive_failure_rate"] > 0.9 && reuse["shifted.failure_rate"] > 0.9);
        assert!(reuse["memorizer.train"] == 0.0 && (reuse["memorizer.test"] - 0.5).abs() < 0.05);
    }
}
