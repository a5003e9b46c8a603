//! The VC bound: on thresholds, where it works, and on our own nets, where it says nothing.

use rand::RngExt;
use serde::Serialize;

use super::Lesson;
use super::input::{MOST, check_delta, check_range, whole};
use super::numerics::{affordable, geometrically, quantile, repeat, share, sizes};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::data::{Shape, Task};
use crate::figure::{Axis, Dash, Panel, Series};
use crate::model::ModelConfig;
use crate::model::{Loss, Model, ModelKind};
use gengap_bounds::{relu_vc_dimension, vc_gap};

const STATEMENT: &str = "\
In a class of VC dimension d ≤ n, with probability 1 - δ, every true error is at most
sqrt(2 d ln(e n/d) / n) + sqrt(ln(1/δ) / (2n)) above the training error, and ERM is within twice \
                         that, at δ/2,
of the best. A net of E weights has d of the order E log E. Covering numbers trade E for the \
                         layers' norms,
at a price that grows exponentially with depth.";
const CONCLUSION: &str = "\
The VC bound of {bound} holds over a simulated gap of {observed}, but for our own MLP it is \
{nets.mlp.bound}, so size alone cannot explain why that generalizes.";

/// The chance that a label is flipped.
const NOISE: f64 = 0.1;
/// The finite class has a threshold at each multiple of `1 / GRID`.
const GRID: usize = 1000;
/// The inputs lie between two of those, and the true threshold is in their middle.
const INPUTS: std::ops::Range<f64> = 0.5002..0.5008;
/// Each net's name, inputs, hidden widths, and the size of its training set.
const NETS: [(&str, usize, &[usize], usize); 4] = [
    ("linear", 784, &[], 60_000),
    ("mlp", 784, &[100], 60_000),
    ("mlp1", 2352, &[512], 50_000),
    ("mlp3", 2352, &[512, 512, 512], 50_000),
];
const WIDTH: usize = 512;

/// The inputs of `gengap theory vc`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Vc {
    /// The size of the sample
    #[arg(long, default_value = "1000", value_parser = whole)]
    pub n: usize,
    /// The VC dimension; the simulated thresholds have 1
    #[arg(long, default_value = "1", value_parser = whole)]
    pub d: usize,
    /// The chance that the bound may fail
    #[arg(long, default_value_t = 0.05)]
    pub delta: f64,
    /// The gap that the sample size is worked out for
    #[arg(long, default_value_t = 0.1)]
    pub epsilon: f64,
    /// How many layers the net in the covering bound has
    #[arg(long, default_value = "4", value_parser = whole)]
    pub depth: usize,
    /// The spectral norm of each of them
    #[arg(long, default_value_t = 2.0)]
    pub norm: f64,
}

/// The least `n` at which the bound is at most `epsilon`, for an `epsilon` up to 1.
pub fn sample_size(dimension: f64, epsilon: f64, delta: f64) -> f64 {
    let mut too_few = dimension;
    let mut enough = 1e300f64;
    for _ in 0..200 {
        let middle = too_few.sqrt() * enough.sqrt();
        if vc_gap(dimension, middle, delta) <= epsilon {
            enough = middle;
        } else {
            too_few = middle;
        }
    }
    enough.ceil()
}

/// A bound on the logarithm of the covering number, at scale 1 per example, of ReLU nets on inputs
/// of norm 1 whose `depth` layers have at most this `width` and spectral `norm` (Bartlett, Foster
/// and Telgarsky, 2017, Theorem 3.3).
pub fn ln_covering_number(depth: usize, width: usize, norm: f64) -> f64 {
    // A layer's rows have norms that add up to at most `width` times its spectral norm.
    let depth = depth as f64;
    let squared_width = (width as f64).powi(2);
    (2.0 * squared_width).ln() * norm.powf(2.0 * depth) * depth.powi(3) * squared_width
}

struct Outcome {
    largest_gap: f64,
    /// Over the true threshold, for ERM among all thresholds and among those of the grid.
    excess: f64,
    grid_excess: f64,
}

fn learn_threshold(n: usize, rng: &mut Rng) -> Outcome {
    let truth = INPUTS.start.midpoint(INPUTS.end);
    let excess = |edge: f64| {
        (1.0 - 2.0 * NOISE) * ((edge - truth).abs() / (INPUTS.end - INPUTS.start)).min(0.5)
    };
    let mut inputs: Vec<f64> = (0..n).map(|_| rng.random_range(INPUTS)).collect();
    inputs.sort_by(f64::total_cmp);
    // Entry k counts the mistakes of a threshold with k inputs below it.
    let positive: Vec<bool> =
        inputs.iter().map(|&x| (x > truth) != rng.random_bool(NOISE)).collect();
    let mut mistakes = vec![positive.iter().filter(|&&positive| !positive).count()];
    for (below, &positive) in positive.iter().enumerate() {
        mistakes.push(if positive { mistakes[below] + 1 } else { mistakes[below] - 1 });
    }
    let error = |edge: f64| mistakes[inputs.partition_point(|&x| x < edge)];
    let fences = [&[INPUTS.start], &inputs[..], &[INPUTS.end]].concat();
    let gap = |(ends, &mistakes): (&[f64], &usize)| {
        NOISE + excess(ends[0]).max(excess(ends[1])) - mistakes as f64 / n as f64
    };
    let best = (0..=n).min_by_key(|&below| mistakes[below]).unwrap_or(0);
    let best_on_grid =
        (0..=GRID).map(|step| step as f64 / GRID as f64).min_by_key(|&edge| error(edge));
    Outcome {
        largest_gap: fences.windows(2).zip(&mistakes).map(gap).fold(0.0, f64::max),
        excess: excess(fences[best].midpoint(fences[best + 1])),
        grid_excess: excess(best_on_grid.unwrap_or(0.0)),
    }
}

impl Vc {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, d, delta, epsilon, depth, norm } = self;
        check_range("n", n, 1..=MOST)?;
        check_range("d", d, 1..=MOST)?;
        check_delta(delta)?;
        check_range("epsilon", epsilon, 1e-12..=1.0)?;
        check_range("depth", depth, 1..=70)?;
        check_range("norm", norm, 0.01..=100.0)?;

        let simulate = |n: usize| {
            repeat(Stream::new(seed, "thresholds"), affordable(1000, 40.0 * n as f64), |rng| {
                learn_threshold(n, rng)
            })
        };
        let high = |outcomes: &[Outcome], value: fn(&Outcome) -> f64| {
            quantile(outcomes, 1.0 - delta, value)
        };
        let shown: Vec<_> =
            sizes(10, 10_000, 7).into_iter().map(|n| (n as f64, simulate(n))).collect();
        let seen = |label: &str, value| {
            Series::marked_line(
                label,
                shown.iter().map(|(n, outcomes)| (*n, high(outcomes, value))),
            )
        };
        let bound = |label: &str, dimension: f64, most: f64| {
            Series::line(
                label,
                geometrically(10.0, most, 120).map(|n| (n, vc_gap(dimension, n, delta))),
            )
        };
        let thresholds = Panel::new(
            "Thresholds",
            Axis::log("n"),
            Axis::log("1 − δ quantile over samples").vacuous_from(1.0),
        )
        .with(bound("VC bound", 1.0, 1e4).colour(1))
        .with(seen("largest gap", |outcome| outcome.largest_gap))
        .with(seen("ERM's excess", |outcome| outcome.excess).colour(0))
        .with(
            seen(&format!("the same among {GRID} fixed ones"), |outcome| outcome.grid_excess)
                .colour(2)
                .hollow()
                .dash(Dash::Dashed),
        );

        let mut nets = Panel::new(
            "Our nets, with one output",
            Axis::log("n").starting_at(1e3),
            Axis::log("bound on the gap").vacuous_from(1.0),
        );
        let mut sized = Vec::new();
        for (index, (name, inputs, hidden, train_size)) in NETS.into_iter().enumerate() {
            let config = ModelConfig {
                hidden: hidden.to_vec(),
                loss: Loss::Logistic,
                ..ModelConfig::of_kind(ModelKind::Mlp)
            };
            let weights = Model::new(&config, Shape::flat(inputs), Task::Classify { classes: 2 })?
                .parameter_count() as f64;
            let widths = [&[inputs], hidden, &[1]].concat();
            let dimension = if hidden.is_empty() { weights } else { relu_vc_dimension(&widths) };
            let shape = widths.iter().map(usize::to_string).collect::<Vec<_>>().join("-");
            let at_its_size = (train_size as f64, vc_gap(dimension, train_size as f64, delta));
            nets = nets
                .with(bound(&shape, dimension, 1e12).colour(index))
                .with(Series::markers("n of its data set", [at_its_size]));
            sized.push((name, shape, weights, dimension, at_its_size));
        }

        let by_depth = |label: String, value: &dyn Fn(usize) -> f64| {
            Series::marked_line(
                label,
                (1..=depth.max(10)).map(|depth| (depth as f64, value(depth))),
            )
        };
        let deep = Panel::new(
            format!("Nets of width {WIDTH}"),
            Axis::linear("layers"),
            Axis::log("complexity"),
        )
        .with(
            by_depth(format!("ln covering number, norm {norm}"), &|depth| {
                ln_covering_number(depth, WIDTH, norm)
            })
            .colour(1),
        )
        .with(
            by_depth("VC dimension".into(), &|depth| {
                relu_vc_dimension(&[vec![WIDTH; depth], vec![1]].concat())
            })
            .colour(0),
        );

        let outcomes = simulate(n);
        let gap = vc_gap(d as f64, n as f64, delta);
        let mut lesson =
            Lesson::new("vc", [STATEMENT, CONCLUSION], self, vec![thresholds, nets, deep])
                .with_limit("bound", gap, "bound on the gap")
                .with(
                    "observed",
                    high(&outcomes, |outcome| outcome.largest_gap),
                    format!(
                        "largest gap of any threshold, 1 - δ quantile of {} samples",
                        outcomes.len()
                    ),
                )
                .with(
                    "failure_rate",
                    share(&outcomes, |outcome| outcome.largest_gap > gap),
                    "share of samples above the bound",
                )
                .with_limit(
                    "excess_risk.bound",
                    2.0 * vc_gap(d as f64, n as f64, delta / 2.0),
                    "bound on ERM's excess over the best",
                )
                .with(
                    "excess_risk.observed",
                    high(&outcomes, |outcome| outcome.excess),
                    "that excess, 1 - δ quantile",
                )
                .with(
                    "excess_risk.finite_class",
                    high(&outcomes, |outcome| outcome.grid_excess),
                    format!("the same among {GRID} thresholds fixed in advance"),
                )
                .with_limit(
                    "sample_size",
                    sample_size(d as f64, epsilon, delta),
                    "examples that bring the bound to ε",
                )
                .with_limit(
                    "ln_covering_number",
                    ln_covering_number(depth, WIDTH, norm),
                    format!("ln of the covering number, at width {WIDTH}"),
                );
        for (name, shape, weights, dimension, (train_size, bound)) in sized {
            lesson = lesson
                .with(format!("nets.{name}.weights"), weights, format!("{shape}: weights E"))
                .with(
                    format!("nets.{name}.order"),
                    (weights * weights.log2()).round(),
                    "  E log₂ E",
                )
                .with_limit(
                    format!("nets.{name}.dimension"),
                    dimension.floor(),
                    "  VC dimension at most",
                )
                .with_limit(
                    format!("nets.{name}.bound"),
                    bound,
                    format!("  bound on the gap at n = {train_size}"),
                );
        }
        Ok(lesson
            .noting(n < d, "With n below d the class may shatter the sample.")
            .noting(gap >= 1.0, "A bound of 1 or more is vacuous.")
            .noting(outcomes.is_empty(), "Samples of that size are too large to simulate."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn the_bound_matches_mpmath_and_holds_where_a_finite_class_fails() {
        let vc = lesson("vc");
        assert_close(vc["bound"], 0.16446200905);
        assert_close(vc["excess_risk.bound"], 0.33741334857);
        assert_close(vc["ln_covering_number"], 56563844965.0);
        assert_eq!(vc["sample_size"], 2989.0);
        assert!((0.01..vc["bound"]).contains(&vc["observed"]) && vc["failure_rate"] <= 0.05);
        assert!(vc["excess_risk.observed"] < 0.02 && vc["excess_risk.finite_class"] == 0.4);
        assert_eq!((vc["nets.mlp.weights"], vc["nets.linear.dimension"]), (78_601.0, 785.0));
        assert!(vc["nets.linear.bound"] < 1.0 && vc["nets.mlp.bound"] > 1.0);
    }

    #[test]
    fn the_sample_size_is_the_least_that_suffices() {
        let n = sample_size(785.0, 0.05, 0.01);
        assert!(vc_gap(785.0, n, 0.01) <= 0.05 && vc_gap(785.0, n - 1.0, 0.01) > 0.05);
    }
}
