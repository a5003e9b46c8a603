//! The union bound over a finite class of hypotheses, against exact empirical risk minimization.

use std::str::FromStr;

use rand::RngExt;
use rand_distr::{Binomial, Distribution};
use serde::Serialize;

use super::Lesson;
use super::input::{MOST, TRIALS, check_delta, check_range, whole};
use super::numerics::{affordable, mean, quantile, repeat, share, sizes};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::figure::{Axis, Dash, Panel, Series};
use gengap_bounds::finite_class_gap;

const STATEMENT: &str = "\
With probability 1 - δ, each of H hypotheses has a training error within sqrt((ln H + ln(2/δ)) / \
                         (2n)) of its
true error, so the one with the least training error (ERM) is within twice that of the best. A \
                         hypothesis
that fits all n examples has a true error of at most (ln H + ln(1/δ)) / n.";
const CONCLUSION: &str = "\
Picking the best hypothesis gave it a mean gap of {mean_gap.erm}, against {mean_gap.fixed} for \
a fixed one, and the union bound of {bound} pays for that choice.";

/// Larger classes are simulated in part.
const MOST_SIMULATED: usize = 10_000;

/// The inputs of `gengap theory finite-class`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct FiniteClass {
    /// The size of the class, such as 1000, 1e30 or 2^10000
    #[arg(long, default_value = "1000")]
    pub hypotheses: ClassSize,
    /// The size of the sample
    #[arg(long, default_value = "1000", value_parser = whole)]
    pub n: usize,
    /// The chance that a bound may fail
    #[arg(long, default_value_t = 0.05)]
    pub delta: f64,
    /// How many samples are drawn
    #[arg(long, default_value = "1000", value_parser = whole)]
    pub trials: usize,
}

/// A count that may be far too large for a float.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct ClassSize {
    text: String,
    /// Its natural logarithm.
    #[serde(skip)]
    pub ln: f64,
}

impl FromStr for ClassSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ln = match text.split_once('^').or(text.split_once("**")) {
            Some((base, exponent)) => {
                ln_of_decimal(base).zip(exponent.parse::<f64>().ok()).map(|(ln, times)| ln * times)
            }
            None => ln_of_decimal(text),
        };
        let ln = ln.filter(|ln| (0.0..1e300).contains(ln));
        Ok(Self {
            text: text.into(),
            ln: ln.ok_or("it must be a count of 1 or more, such as 1000, 1e30 or 2^10000")?,
        })
    }
}

/// The logarithm of a number with any exponent, or any number of digits.
fn ln_of_decimal(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let excess = digits.split('.').next()?.trim_start_matches('0').len().saturating_sub(300);
    let scaled: f64 = format!("{digits}e-{excess}").parse().ok()?;
    Some(
        scaled.ln()
            + (excess as f64 + exponent.parse::<i64>().ok()? as f64) * std::f64::consts::LN_10,
    )
}

/// A bound on the true error of any hypothesis that fits all `n` examples.
pub fn consistent(ln_hypotheses: f64, n: usize, delta: f64) -> f64 {
    (ln_hypotheses - delta.ln()) / n as f64
}

/// What one sample shows of the first so many hypotheses.
#[derive(Clone, Copy)]
struct Outcome {
    largest_deviation: f64,
    least_training_error: f64,
    /// The true error of the hypothesis that ERM picks, and the least of any.
    picked_risk: f64,
    least_risk: f64,
    /// The first hypothesis's true error less its training error.
    fixed_gap: f64,
    worst_consistent: f64,
}

/// Spreads any first so many hypotheses evenly over `[0, 1)`, by steps of the golden ratio.
fn spread(hypothesis: usize) -> f64 {
    (hypothesis as f64 * 0.618_033_988_749_895).fract()
}

impl FiniteClass {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, delta, trials, hypotheses: ClassSize { ln, .. } } = self;
        check_range("n", n, 1..=MOST)?;
        check_delta(delta)?;
        check_range("trials", trials, TRIALS)?;

        let simulated = (ln.exp().round() as usize).min(MOST_SIMULATED);
        let stops = sizes(1, simulated, 10);
        let trials = affordable(trials, 5.0 * simulated as f64);
        let outcomes =
            repeat(Stream::new(seed, "finite class"), trials, |rng| self.sample(&stops, rng));
        let whole: Vec<Outcome> =
            outcomes.iter().map(|outcomes| outcomes[stops.len() - 1]).collect();
        let high = |outcomes: &[Outcome], value: fn(&Outcome) -> f64| {
            quantile(outcomes, 1.0 - delta, value)
        };

        let seen = |label: &str, value: fn(&Outcome) -> f64| {
            let at =
                |stop: usize| quantile(&outcomes, 1.0 - delta, |outcomes| value(&outcomes[stop]));
            Series::marked_line(
                label,
                stops.iter().enumerate().map(|(stop, &size)| (size as f64, at(stop))),
            )
        };
        let bound = |value: fn(f64, usize, f64) -> f64| {
            let points = sizes(1, simulated, 60)
                .into_iter()
                .map(|size| (size as f64, value((size as f64).ln(), n, delta)));
            Series::line("bound", points).colour(1)
        };
        let panel = |title: &str| {
            let error =
                Axis::linear("1 − δ quantile over samples").starting_at(0.0).vacuous_from(1.0);
            Panel::new(format!("{title}, n = {n}"), Axis::log("hypotheses"), error)
        };
        let panels = vec![
            panel("Training against true error")
                .with(bound(|ln, n, delta| finite_class_gap(ln, n as f64, delta)))
                .with(seen("largest deviation", |outcome| outcome.largest_deviation))
                .with(
                    seen("ERM's gap", |outcome| outcome.picked_risk - outcome.least_training_error)
                        .colour(0),
                )
                .with(
                    seen("a fixed hypothesis's gap", |outcome| outcome.fixed_gap)
                        .colour(2)
                        .hollow()
                        .dash(Dash::Dashed),
                ),
            panel("Hypotheses that fit")
                .with(bound(consistent))
                .with(seen("largest true error", |outcome| outcome.worst_consistent)),
        ];

        let gap = finite_class_gap(ln, n as f64, delta);
        Ok(Lesson::new("finite-class", [STATEMENT, CONCLUSION], self, panels)
            .with_limit("bound", gap, "bound on every hypothesis's deviation")
            .with(
                "observed",
                high(&whole, |outcome| outcome.largest_deviation),
                format!("the largest deviation, 1 - δ quantile of {trials} samples"),
            )
            .with(
                "failure_rate",
                share(&whole, |outcome| outcome.largest_deviation > gap),
                "share of samples above the bound",
            )
            .with_limit("signed_loss_bound", 2.0 * gap, "the bound for losses in [-1, 1]")
            .with_limit(
                "excess_risk.bound",
                2.0 * gap,
                "bound on ERM's excess over the best hypothesis",
            )
            .with(
                "excess_risk.observed",
                high(&whole, |outcome| outcome.picked_risk - outcome.least_risk),
                "that excess, 1 - δ quantile",
            )
            .with(
                "mean_gap.erm",
                mean(&whole, |outcome| outcome.picked_risk - outcome.least_training_error),
                "mean gap of the hypothesis that ERM picks",
            )
            .with(
                "mean_gap.fixed",
                mean(&whole, |outcome| outcome.fixed_gap),
                "mean gap of a fixed hypothesis",
            )
            .with_limit(
                "consistent.bound",
                consistent(ln, n, delta),
                "bound on the error of a hypothesis that fits",
            )
            .with(
                "consistent.observed",
                high(&whole, |outcome| outcome.worst_consistent),
                "the worst that fits, 1 - δ quantile",
            )
            .noting(gap >= 1.0, "A bound of 1 or more is vacuous.")
            .noting(
                ln > (MOST_SIMULATED as f64 + 0.5).ln(),
                format!(
                    "The bounds are for the whole class; only {MOST_SIMULATED} of its hypotheses \
                     were simulated."
                ),
            ))
    }

    /// Hypotheses err independently, which strains the union bound most. ERM picks among true
    /// errors from 0.4 to 0.5. Those that may fit every example are a second class, with true
    /// errors from 0 to twice the bound.
    fn sample(&self, stops: &[usize], rng: &mut Rng) -> Vec<Outcome> {
        let n = self.n as f64;
        let size = stops[stops.len() - 1];
        let hardest = (2.0 * consistent((size as f64).ln(), self.n, self.delta)).min(1.0);
        let mut outcomes = Vec::new();
        let mut so_far = Outcome {
            largest_deviation: 0.0,
            least_training_error: 2.0,
            picked_risk: 1.0,
            least_risk: 1.0,
            fixed_gap: 0.0,
            worst_consistent: 0.0,
        };
        for hypothesis in 0..size {
            let risk = 0.5 - 0.1 * spread(hypothesis);
            let training_error =
                Binomial::new(self.n as u64, risk).map_or(0, |law| law.sample(rng)) as f64 / n;
            so_far.largest_deviation = so_far.largest_deviation.max((risk - training_error).abs());
            so_far.least_risk = so_far.least_risk.min(risk);
            if hypothesis == 0 {
                so_far.fixed_gap = risk - training_error;
            }
            if training_error < so_far.least_training_error {
                so_far.least_training_error = training_error;
                so_far.picked_risk = risk;
            }
            let small_risk = hardest * spread(hypothesis);
            if small_risk > so_far.worst_consistent
                && rng.random_bool((n * (-small_risk).ln_1p()).exp())
            {
                so_far.worst_consistent = small_risk;
            }
            if stops.contains(&(hypothesis + 1)) {
                outcomes.push(so_far);
            }
        }
        outcomes
    }
}

#[cfg(test)]
mod tests {
    use super::ClassSize;
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn the_bounds_match_mpmath_and_hold() {
        let class = lesson("finite-class --hypotheses 300 --n 500 --trials 400");
        assert_close(class["bound"], 0.096915746547);
        assert_close(class["consistent.bound"], 0.017399029496);
        assert!((0.7 * class["bound"]..class["bound"]).contains(&class["observed"]));
        assert!(
            (0.5 * class["consistent.bound"]..class["consistent.bound"])
                .contains(&class["consistent.observed"])
        );
        assert!(class["excess_risk.observed"] < class["excess_risk.bound"]);
        assert!(class["mean_gap.erm"] > 0.03 && class["mean_gap.fixed"].abs() < 0.005);
    }

    #[test]
    fn a_class_may_outgrow_a_float() {
        assert_close(
            lesson("finite-class --hypotheses 2^10000 --n 1e6 --trials 2")["bound"],
            0.058886164271,
        );
        for text in ["1e400", "10^400", "100**200", &format!("1{}", "0".repeat(400))] {
            assert_close(text.parse::<ClassSize>().unwrap().ln, 921.0340372);
        }
        for text in ["0", "-3", "0.5", "inf", "nan", "2^", "many", ""] {
            assert!(text.parse::<ClassSize>().is_err(), "{text}");
        }
    }
}
