//! What one bound comes to, over the repeats of a setting or in a single run.

use super::mean::{Mean, Range, mean_is_above_zero};
use super::repeats::Repeats;
use crate::store::Summary;
use gengap_bounds::{self as bounds, BoundResult, Controls, Form, Holds, Standing};

/// What it takes to set a run's bounds against always naming the commonest class. By default
/// nothing is known, and no bound is called trivial.
#[derive(Clone, Copy, Debug, Default)]
pub struct Baseline {
    pub train_error: Option<f64>,
    pub majority_error: Option<f64>,
}

impl Baseline {
    pub fn of(run: &Summary) -> Self {
        Self {
            train_error: run.train.and_then(|score| score.error),
            majority_error: run.majority_error,
        }
    }

    /// How far the true error that `bound` allows lies above that of naming the commonest class.
    pub(super) fn above_majority(&self, bound: &BoundResult) -> Option<f64> {
        let true_error = match (bound.controls, bound.form) {
            (Controls::Error, Form::Risk) => stored_value(bound)?,
            (Controls::Error, Form::Gap) => stored_value(bound)? + self.train_error?,
            (Controls::Loss, _) => return None,
        };
        Some(true_error - self.majority_error?)
    }
}

/// One bound over the repeats of a setting.
pub struct Pooled<'a> {
    /// From a repeat that refutes it, or else from the one where it has the weakest standing.
    pub weakest: &'a BoundResult,
    /// That repeat's, unless the repeats together refute the bound.
    pub standing: Standing,
    pub reason: Option<String>,
    /// See [`Mean::of_bound`].
    pub value: Option<Mean>,
    pub measured: Option<Mean>,
    pub vacuous: bool,
    /// Whether it limits the error to no less than that of always naming the commonest class.
    pub trivial: bool,
    /// How many of the finished repeats there are, and how many refute it on their own.
    runs: usize,
    refuting_runs: usize,
}

impl<'a> Pooled<'a> {
    /// `None` if no finished run has the bound.
    pub fn of(setting: &Repeats<'a>, id: &str) -> Option<Self> {
        let runs: Vec<_> = setting
            .finished()
            .filter_map(|run| Some((run.bound(id)?, Baseline::of(run))))
            .collect();
        let mut pooled = Self::of_runs(&runs)?;
        if pooled.value.is_some() && pooled.weakest.holds == Holds::Expectation {
            let excess = |bound: &BoundResult| Some(bound.measured? - stored_value(bound)?);
            let excesses: Vec<f64> = runs.iter().filter_map(|(bound, _)| excess(bound)).collect();
            if mean_is_above_zero(&excesses) && setting.are_independent() {
                let count = excesses.len();
                pooled.standing = Standing::Refuted;
                pooled.reason = Some(format!(
                    "the mean measured on {count} independent samples exceeds it at the 0.1% level"
                ));
            }
        }
        Some(pooled)
    }

    /// From what each run says on its own. `None` if there is no run.
    pub(super) fn of_runs(runs: &[(&'a BoundResult, Baseline)]) -> Option<Self> {
        let each = || runs.iter().map(|&(bound, _)| bound);
        let is_refuted = |bound: &BoundResult| bound.standing == Standing::Refuted;
        // Repeats may have been evaluated at different δ, and together are no surer than the least
        // sure of them.
        let weakest = each().max_by_key(|bound| {
            (is_refuted(bound), bound.standing, bound.term("delta").map(f64::to_bits))
        })?;
        let applies = weakest.standing != Standing::NotApplicable;
        let pool =
            |values: Vec<f64>| if applies { Mean::of_bound(&values, weakest.holds) } else { None };
        let value = pool(each().filter_map(stored_value).collect());
        let above_majority = pool(
            runs.iter().filter_map(|(bound, baseline)| baseline.above_majority(bound)).collect(),
        );
        let measured: Vec<f64> = each().filter_map(|bound| bound.measured).collect();
        let vacuous = match weakest.holds {
            Holds::Probability => applies && each().any(BoundResult::says_nothing),
            Holds::Expectation => {
                let mean_reaches_one = value.is_some_and(|mean| mean.value >= 1.0);
                each().all(BoundResult::says_nothing)
                    || (weakest.controls == Controls::Error && mean_reaches_one)
            }
        };
        Some(Self {
            weakest,
            standing: weakest.standing,
            reason: weakest.reason.clone(),
            value,
            measured: Mean::of(&measured, Range::limited_by(weakest)),
            vacuous,
            trivial: above_majority.is_some_and(|above| above.value >= 0.0),
            runs: runs.len(),
            refuting_runs: each().filter(|bound| is_refuted(bound)).count(),
        })
    }

    /// Every bound of a setting that has a finished run.
    pub fn all(setting: &Repeats<'a>) -> Vec<Self> {
        bounds::ALL.iter().filter_map(|bound| Self::of(setting, bound.id)).collect()
    }

    pub fn is_refuted(&self) -> bool {
        self.standing == Standing::Refuted
    }

    /// Whether it is trivial, and neither vacuous nor refuted, which would say more.
    pub fn is_only_trivial(&self) -> bool {
        self.trivial && !self.vacuous && !self.is_refuted()
    }

    /// Whether it is worth a row. A refuted bound always is.
    pub fn says_something(&self) -> bool {
        self.is_refuted() || (self.value.is_some() && !self.vacuous)
    }

    /// Its standing as a table shows it, such as `certified, trivial` or `REFUTED in 1 of 5`.
    pub fn verdict(&self) -> String {
        match self.standing {
            Standing::Refuted if self.runs > 1 && self.refuting_runs > 0 => {
                format!("REFUTED in {} of {}", self.refuting_runs, self.runs)
            }
            Standing::Refuted => "REFUTED".into(),
            standing if self.vacuous => format!("{standing}, vacuous"),
            standing if self.trivial => format!("{standing}, trivial"),
            standing => standing.to_string(),
        }
    }
}

/// The value of `bound`. One that overflowed is stored as `null`, and is the largest of all.
fn stored_value(bound: &BoundResult) -> Option<f64> {
    bound.value.or(bound.vacuous.then_some(f64::INFINITY))
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;
    use crate::analysis::limit_cell;

    /// Repeats on independent samples, each with one bound. A triple is its standing, its value and
    /// the measured one. The training error is 0.1, and the commonest class's error 0.5.
    pub(crate) fn repeats_with(id: &str, each: &[(Standing, f64, f64)]) -> Vec<Summary> {
        let bound = bounds::ALL.iter().find(|bound| bound.id == id).unwrap();
        let run = |(seed, (standing, value, measured)): (usize, &(Standing, f64, f64))| {
            json!({
                "format": 1, "name": format!("seed={seed}"), "status": "finished", "version": "0",
                "identity": seed.to_string(), "group": "one",
                "sample": seed.to_string(), "swept": {},
                "config": {
                    "name": "made-up", "seed": seed, "data": { "dimension": 2 },
                    "bounds": { "delta": 0.05, "trials": 1 },
                },
                "parameters": 2, "train_size": 10, "test_size": 10, "steps": 1,
                "train_seconds": 0.0,
                "train": { "loss": 0.1, "error": 0.1 }, "test": { "loss": 0.2, "error": 0.2 },
                "majority_error": 0.5, "notes": [],
                "bounds": [{
                    "id": id, "standing": standing, "controls": bound.controls, "form": bound.form,
                    "holds": bound.holds, "classifier": bound.classifier, "value": value,
                    "measured": measured, "vacuous": *value >= 1.0,
                    "reason": (*standing != Standing::Certified).then_some("a made-up reason"),
                }],
            })
        };
        each.iter().enumerate().map(|each| serde_json::from_value(run(each)).unwrap()).collect()
    }

    /// The value and the standing that a table shows for the one bound of `runs`.
    fn shown(runs: &[Summary]) -> String {
        let pooled = Pooled::of(&Repeats::of(runs)[0], &runs[0].bounds[0].id).unwrap();
        format!("{} {}", limit_cell(pooled.value), pooled.verdict())
    }

    fn certified(id: &str, each: &[(f64, f64)]) -> Vec<Summary> {
        let each: Vec<_> =
            each.iter().map(|&(value, measured)| (Standing::Certified, value, measured)).collect();
        repeats_with(id, &each)
    }

    #[test]
    fn a_bound_on_each_run_shows_its_largest_value() {
        assert_eq!(
            shown(&certified("holdout", &[(0.2, 0.1), (0.4001, 0.1), (0.3, 0.1)])),
            "0.401 certified"
        );
        assert_eq!(
            shown(&certified("sgld-stability", &[(0.2, 0.1), (0.2202, 0.1)])),
            "0.211 ±0.128 certified"
        );
        assert_eq!(
            shown(&certified("vc", &[(0.2, 0.1), (f64::INFINITY, 0.1)])),
            "inf certified, vacuous"
        );
    }

    #[test]
    fn a_bound_that_does_not_beat_the_commonest_class_is_trivial() {
        assert_eq!(shown(&certified("holdout", &[(0.499, 0.1)])), "0.499 certified");
        assert_eq!(
            shown(&certified("holdout", &[(0.2, 0.1), (0.5, 0.1)])),
            "0.500 certified, trivial"
        );
        assert_eq!(shown(&certified("vc", &[(0.39, 0.1)])), "0.390 certified");
        assert_eq!(shown(&certified("vc", &[(0.41, 0.1)])), "0.410 certified, trivial");
        assert_eq!(shown(&certified("sgd-convex", &[(0.9, 0.1)])), "0.900 certified");
    }

    #[test]
    fn no_other_repeat_hides_a_refutation() {
        for other in [Standing::Certified, Standing::Estimate, Standing::NotApplicable] {
            let runs = repeats_with("holdout", &[(Standing::Refuted, 0.1, 0.5), (other, 1.0, 0.5)]);
            assert_eq!(shown(&runs), "1.000 REFUTED in 1 of 2");
            assert!(Pooled::of(&Repeats::of(&runs)[0], "holdout").unwrap().says_something());
        }
    }

    #[test]
    fn only_independent_samples_refute_a_bound_in_expectation() {
        // The tabulated 99.9% point for two degrees of freedom is 22.33. These give 22.5 and 22.2.
        let around = |mean: f64| {
            certified("sgd-convex", &[(0.1, mean - 0.01), (0.1, mean), (0.1, mean + 0.01)])
        };
        assert_eq!(shown(&around(0.230)), "0.100 REFUTED");
        assert_eq!(shown(&around(0.228)), "0.100 certified");

        let mut overlapping = around(0.5);
        overlapping[2].sample = overlapping[0].sample.clone();
        let mut from_a_file = around(0.5);
        from_a_file
            .iter_mut()
            .for_each(|run| run.config["data"] = json!({ "source": "table.csv" }));
        assert_eq!([shown(&overlapping), shown(&from_a_file)], ["0.100 certified"; 2]);

        // Counts of errors often tie, which leaves no spread to judge a few of them by.
        assert_eq!(shown(&certified("sgd-convex", &[(0.1, 0.2); 9])), "0.100 certified");
        assert_eq!(shown(&certified("sgd-convex", &[(0.1, 0.2); 10])), "0.100 REFUTED");
    }
}
