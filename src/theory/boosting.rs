//! AdaBoost and gradient boosting of stumps, where stopping early limits the sum of the stumps'
//! weights.

use rand::RngExt;
use serde::Serialize;

use super::Lesson;
use super::input::{check_delta, check_range, whole};
use super::numerics::{least, mean, share, sizes};
use super::test_reuse::one_sided_deviation;
use crate::base::error::Result;
use crate::base::random::Stream;
use crate::figure::{Axis, Dash, Panel, Series};

const STATEMENT: &str = "\
Boosting builds f = Σ αₜ hₜ one stump at a time, so stopping early limits Σ|α|. For every f with \
                         Σ|α| ≤ A,
the ramp loss min(1, max(0, 1 - y f(x))), which is at least the error, has a gap of at most
2 A sqrt(2 ln(S) / n) + sqrt(ln(1/δ) / (2n)) with probability 1 - δ, where stumps give S labelings.
AdaBoost's training error is at most Π 2 sqrt(εₜ (1 - εₜ)), over its stumps' weighted errors.";
const CONCLUSION: &str = "\
AdaBoost's test error was least, {adaboost.best.test_error}, where its weights added up to \
{adaboost.best.weight_sum}, and ended at {adaboost.last.test_error}, so when to stop is a \
choice of complexity.";

const FEATURES: usize = 4;
const TEST_SIZE: usize = 10_000;

/// The inputs of `gengap theory boosting`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Boosting {
    /// The size of the sample
    #[arg(long, default_value = "500", value_parser = whole)]
    pub n: usize,
    /// How many stumps are added
    #[arg(long, default_value = "5000", value_parser = whole)]
    pub rounds: usize,
    /// The chance that a label is flipped
    #[arg(long, default_value_t = 0.1)]
    pub noise: f64,
    /// The limit A on Σ|α| that the bound is evaluated at
    #[arg(long, default_value_t = 2.0)]
    pub limit: f64,
    /// The chance that the bound may fail
    #[arg(long, default_value_t = 0.05)]
    pub delta: f64,
}

/// The Rademacher bound on the ramp loss's gap, for sums of stumps on `features` inputs with
/// `Σ|α| ≤ limit`.
pub fn ramp_gap_bound(limit: f64, features: usize, n: usize, delta: f64) -> f64 {
    let labelings = 2.0 * (features * (n + 1)) as f64;
    2.0 * limit * (2.0 * labelings.ln() / n as f64).sqrt() + one_sided_deviation(1, n, delta)
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// The exponential loss, with the step that minimises it.
    AdaBoost,
    /// The logistic loss, with a step that its curvature of at most 1/4 makes safe.
    Gradient,
}

#[derive(Clone)]
struct Example {
    input: [f64; FEATURES],
    label: f64,
    /// The label times the sum of the stumps so far.
    margin: f64,
}

/// The state after a round.
#[derive(Clone, Copy)]
struct Round {
    weight_sum: f64,
    training_error: f64,
    test_error: f64,
    ramp_gap: f64,
    /// The mean of `exp(-margin)`, which under AdaBoost is the product in the statement.
    product: f64,
}

/// The feature, the threshold and the weighted correlation with the labels, of the stump that
/// correlates most either way.
fn best_stump(sample: &[Example], orders: &[Vec<usize>], weights: &[f64]) -> (usize, f64, f64) {
    let all_positive: f64 =
        sample.iter().zip(weights).map(|(example, weight)| example.label * weight).sum();
    let mut best = (0, f64::NEG_INFINITY, all_positive);
    for (feature, order) in orders.iter().enumerate() {
        let mut correlation = all_positive;
        for pair in order.windows(2) {
            correlation -= 2.0 * sample[pair[0]].label * weights[pair[0]];
            if correlation.abs() > best.2.abs() {
                best = (
                    feature,
                    sample[pair[0]].input[feature].midpoint(sample[pair[1]].input[feature]),
                    correlation,
                );
            }
        }
    }
    best
}

fn boost(
    method: Method,
    mut sample: Vec<Example>,
    mut test: Vec<Example>,
    rounds: usize,
) -> Vec<Round> {
    let order = |feature: usize| {
        let mut order: Vec<usize> = (0..sample.len()).collect();
        order.sort_by(|&a, &b| sample[a].input[feature].total_cmp(&sample[b].input[feature]));
        order
    };
    let orders: Vec<_> = (0..FEATURES).map(order).collect();
    let mut weight_sum = 0.0;
    let mut product = 1.0;
    let mut history = Vec::new();
    for _ in 0..rounds {
        let lowest = sample.iter().map(|example| example.margin).fold(f64::MAX, f64::min);
        let slope = |example: &Example| match method {
            Method::AdaBoost => (lowest - example.margin).exp(),
            Method::Gradient => 1.0 / (1.0 + example.margin.exp()),
        };
        let weights: Vec<f64> = sample.iter().map(slope).collect();
        let (feature, threshold, correlation) = best_stump(&sample, &orders, &weights);
        // A stump without a mistake would get an infinite weight.
        let edge = (correlation / weights.iter().sum::<f64>()).clamp(-0.999_999, 0.999_999);
        let weight = if method == Method::AdaBoost {
            edge.atanh()
        } else {
            4.0 * correlation / sample.len() as f64
        };
        for example in sample.iter_mut().chain(&mut test) {
            example.margin +=
                example.label * weight * (example.input[feature] - threshold).signum();
        }
        weight_sum += weight.abs();
        product *= (1.0 - edge * edge).sqrt();
        let error = |examples: &[Example]| share(examples, |example| example.margin <= 0.0);
        let ramp =
            |examples: &[Example]| mean(examples, |example| (1.0 - example.margin).clamp(0.0, 1.0));
        let training_error = error(&sample);
        let test_error = error(&test);
        history.push(Round {
            weight_sum,
            training_error,
            test_error,
            ramp_gap: ramp(&test) - ramp(&sample),
            product,
        });
    }
    history
}

impl Boosting {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, rounds, noise, limit, delta } = self;
        check_range("n", n, 2..=100_000)?;
        check_range("rounds", rounds, 1..=100_000)?;
        check_range("noise", noise, 0.0..=0.5)?;
        check_range("limit", limit, 0.0..=1e6)?;
        check_delta(delta)?;

        let draw = |count: usize, purpose| -> Vec<Example> {
            let rng = &mut Stream::new(seed, purpose).rng();
            let example = |_| {
                let input = [(); FEATURES].map(|()| rng.random_range(-1.0..1.0f64));
                let in_disc = input[0].hypot(input[1]) < 0.8;
                Example {
                    input,
                    label: if in_disc != rng.random_bool(noise) { 1.0 } else { -1.0 },
                    margin: 0.0,
                }
            };
            (0..count).map(example).collect()
        };
        let history = |method| boost(method, draw(n, "sample"), draw(TEST_SIZE, "test"), rounds);
        let (ada, gradient) =
            rayon::join(|| history(Method::AdaBoost), || history(Method::Gradient));

        let curve = |label, history: &[Round], value: &dyn Fn(&Round) -> f64| {
            let shown = sizes(1, rounds, 250).into_iter().map(|round| history[round - 1]);
            Series::line(label, shown.map(|round| (round.weight_sum, value(&round))))
        };
        let errors = |title, history: &[Round]| {
            Panel::new(
                title,
                Axis::log("Σ|α|"),
                Axis::linear("error").starting_at(0.0).ending_at(0.55),
            )
            .with(curve("test", history, &|round| round.test_error))
            .with(
                curve("training", history, &|round| round.training_error)
                    .colour(0)
                    .dash(Dash::Dashed),
            )
        };
        let bound = |limit| ramp_gap_bound(limit, FEATURES, n, delta);
        let gaps = Panel::new(
            "The ramp loss's gap",
            Axis::log("Σ|α|"),
            Axis::log("gap").starting_at(1e-3).vacuous_from(1.0),
        )
        .with(curve("bound", &ada, &|round| bound(round.weight_sum)).colour(1))
        .with(curve("AdaBoost", &ada, &|round| round.ramp_gap))
        .with(
            curve("gradient boosting", &gradient, &|round| round.ramp_gap)
                .colour(2)
                .dash(Dash::Dashed),
        );
        let product =
            curve("bound on training", &ada, &|round| round.product).colour(1).dash(Dash::Dotted);
        let panels = vec![
            errors("AdaBoost", &ada).with(product),
            errors("Gradient boosting", &gradient),
            gaps,
        ];

        let within = ada.iter().chain(&gradient).filter(|round| round.weight_sum <= limit);
        let mut lesson = Lesson::new("boosting", [STATEMENT, CONCLUSION], self, panels)
            .with_limit("bound", bound(limit), "bound on the ramp loss's gap while Σ|α| ≤ A")
            .with(
                "observed",
                within.map(|round| round.ramp_gap).fold(0.0, f64::max),
                "the largest such gap under either method",
            );
        for (key, name, history) in
            [("adaboost", "AdaBoost", &ada), ("gradient", "gradient boosting", &gradient)]
        {
            let best = history[least(history.iter().map(|round| round.test_error))];
            let last = history[rounds - 1];
            lesson = lesson
                .with(
                    format!("{key}.best.test_error"),
                    best.test_error,
                    format!("{name}: least test error, in hindsight"),
                )
                .with(
                    format!("{key}.best.weight_sum"),
                    best.weight_sum,
                    format!("{name}: Σ|α| there"),
                )
                .with(
                    format!("{key}.last.weight_sum"),
                    last.weight_sum,
                    format!("{name}: Σ|α| at the end"),
                )
                .with(
                    format!("{key}.last.test_error"),
                    last.test_error,
                    format!("{name}: test error at the end"),
                )
                .with(
                    format!("{key}.last.train_error"),
                    last.training_error,
                    format!("{name}: training error at the end"),
                );
        }
        Ok(lesson.with_limit(
            "adaboost.last.train_bound",
            ada[rounds - 1].product,
            "bound on AdaBoost's training error",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn adaboost_takes_the_textbook_steps() {
        // The best stumps have weighted errors of 1/5 and then 1/4.
        let labels = [1.0, 1.0, -1.0, -1.0, 1.0].into_iter().zip(0..);
        let sample: Vec<_> = labels
            .map(|(label, x)| Example { input: [f64::from(x); FEATURES], label, margin: 0.0 })
            .collect();
        let second = boost(Method::AdaBoost, sample.clone(), sample, 2)[1];
        assert_close(second.weight_sum, 1.2424533249);
        assert_close(second.product, 0.69282032303);
    }

    #[test]
    fn the_bounds_hold_and_stopping_early_helps() {
        let boosted = lesson("boosting --rounds 1500");
        assert_close(boosted["bound"], 0.78339441769);
        assert!(0.0 < boosted["observed"] && boosted["observed"] < boosted["bound"]);
        assert!(boosted["adaboost.last.train_error"] <= boosted["adaboost.last.train_bound"]);
        for method in ["adaboost", "gradient"] {
            let error = |which: &str| boosted[&format!("{method}.{which}_error")];
            assert!(
                error("last.train") < error("best.test")
                    && error("best.test") + 0.02 < error("last.test")
            );
        }
    }
}
