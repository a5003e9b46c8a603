//! Runs that differ only in their seed, and means over them.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::bounds::{self, BoundResult, Classifier, Controls, Form, Holds, Standing};
use crate::names::{limit, number};
use crate::summary::{Status, Summary};
use crate::validity::mean_is_above_zero;

/// The repeats of one setting. There is at least one.
#[derive(Clone, Debug)]
pub struct Repeats<'a> {
    pub runs: Vec<&'a Summary>,
}

impl<'a> Repeats<'a> {
    /// Groups `summaries`, in the order of each setting's first run.
    pub fn of(summaries: impl IntoIterator<Item = &'a Summary>) -> Vec<Self> {
        let (mut groups, mut places) = (Vec::new(), HashMap::new());
        for summary in summaries {
            let place = *places.entry(&summary.group).or_insert(groups.len());
            if place == groups.len() {
                groups.push(Self { runs: Vec::new() });
            }
            groups[place].runs.push(summary);
        }
        groups
    }

    pub fn finished(&self) -> impl Iterator<Item = &'a Summary> {
        self.runs.iter().copied().filter(|run| run.status == Status::Finished)
    }

    /// The mean over the finished runs that have the quantity.
    pub fn mean(&self, quantity: Quantity) -> Option<Mean> {
        self.mean_in(quantity.range, quantity.of)
    }

    /// The same, for any number of a run that lies in `range`.
    pub fn mean_in(&self, range: Range, of: impl Fn(&Summary) -> Option<f64>) -> Option<Mean> {
        Mean::of(&self.finished().filter_map(of).collect::<Vec<_>>(), range)
    }

    /// `None` unless every finished run fitted, since the mean of those that did would flatter.
    pub fn steps_to_fit(&self) -> Option<Mean> {
        let steps: Option<Vec<f64>> = self.finished().map(|run| Some(run.steps_to_fit? as f64)).collect();
        Mean::of(&steps?, Range::NON_NEGATIVE)
    }

    /// Such as `diverged`, or `2 of 5 interrupted`.
    pub fn unfinished(&self) -> String {
        let each = [Status::Diverged, Status::Failed, Status::Interrupted].into_iter().filter_map(|status| {
            match (self.runs.iter().filter(|run| run.status == status).count(), self.runs.len()) {
                (0, _) => None,
                (_, 1) => Some(status.to_string()),
                (count, all) => Some(format!("{count} of {all} {status}")),
            }
        });
        each.collect::<Vec<_>>().join(", ")
    }

    /// Whether the repeats train on one sample, so that their mean is over runs but not over samples.
    pub fn share_one_sample(&self) -> bool {
        self.runs.len() > 1 && self.runs.iter().all(|run| run.sample == self.runs[0].sample)
    }

    /// Whether each repeat drew its own examples from a synthetic source, the only kind that has a
    /// `data.dimension`. Subsets and splits of one file share that file's luck.
    fn are_independent(&self) -> bool {
        let mut samples = HashSet::new();
        self.finished().all(|run| run.setting("data.dimension").is_some() && samples.insert(&run.sample))
    }
}

/// The values that a quantity can take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub least: f64,
    pub most: f64,
}

impl Range {
    pub const ANY: Self = Self { least: f64::NEG_INFINITY, most: f64::INFINITY };
    pub const NON_NEGATIVE: Self = Self { least: 0.0, most: f64::INFINITY };
    /// Of an error or an accuracy.
    pub const SHARE: Self = Self { least: 0.0, most: 1.0 };
    pub const ERROR_GAP: Self = Self { least: -1.0, most: 1.0 };

    /// Of the quantity that `bound` limits.
    pub fn limited_by(bound: &BoundResult) -> Self {
        match (bound.controls, bound.form) {
            (Controls::Error, Form::Risk) => Self::SHARE,
            (Controls::Error, Form::Gap) => Self::ERROR_GAP,
            (Controls::Loss, Form::Risk) => Self::NON_NEGATIVE,
            (Controls::Loss, Form::Gap) => Self::ANY,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mean {
    pub value: f64,
    /// Half the width of Student's 95% confidence interval. `None` for a single value.
    pub margin: Option<f64>,
    pub range: Range,
}

impl Mean {
    pub fn of(values: &[f64], range: Range) -> Option<Self> {
        let count = values.len() as f64;
        // Equal values have themselves as their mean, where a sum's rounding could raise a limit.
        let are_equal = values.iter().all(|value| *value == values[0]);
        let value = if are_equal { *values.first()? } else { values.iter().sum::<f64>() / count };
        let margin = match StudentsT::new(0.0, 1.0, count - 1.0) {
            Ok(student) if value.is_finite() => Some(student.inverse_cdf(0.975) * standard_error(values)),
            _ => None,
        };
        Some(Self { value, margin, range })
    }

    /// What stands for a bound's `values` over repeats. A bound in expectation limits a mean. The
    /// other kind speaks of each run, and only the largest value is true of them all.
    pub fn of_bound(values: &[f64], holds: Holds) -> Option<Self> {
        match holds {
            Holds::Expectation => Self::of(values, Range::NON_NEGATIVE),
            Holds::Probability => Self::of(&[values.iter().copied().reduce(f64::max)?], Range::NON_NEGATIVE),
        }
    }

    /// The confidence interval, less the values that the quantity cannot take.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let margin = self.margin?;
        Some(((self.value - margin).max(self.range.least), (self.value + margin).min(self.range.most)))
    }

    /// Such as `0.120 ±0.030`, or `0.120 [0, 0.420]` where `±` would leave the range.
    fn text(&self, write: fn(f64) -> String) -> String {
        let value = write(self.value);
        let margin = match self.margin {
            Some(margin) if margin <= 1e-9 * self.value.abs() => return value,
            Some(margin) if (0.0005..10.0).contains(&margin) => format!("{margin:.3}"),
            Some(margin) => format!("{margin:.0e}"),
            None => return value,
        };
        // It is the rounded numbers that a reader adds up.
        let read = |text: &str| text.parse().unwrap_or(f64::NAN);
        let leaves = read(&value) - read(&margin) < self.range.least || read(&value) + read(&margin) > self.range.most;
        match self.interval() {
            Some((low, high)) if leaves => format!("{value} [{}, {}]", number(low), write(high)),
            _ => format!("{value} ±{margin}"),
        }
    }
}

/// The estimated standard deviation of the mean of two or more `values`.
pub(crate) fn standard_error(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (variance / count).sqrt()
}

/// A measured mean and its interval, as a table shows them.
pub fn cell(mean: Option<Mean>) -> String {
    mean.map_or("-".into(), |mean| mean.text(number))
}

/// The same for an upper limit, which rounds up.
pub fn limit_cell(mean: Option<Mean>) -> String {
    mean.map_or("-".into(), |mean| mean.text(limit))
}

/// A number that a run may have measured.
#[derive(Clone, Copy)]
pub struct Quantity {
    pub of: fn(&Summary) -> Option<f64>,
    pub range: Range,
}

impl Quantity {
    pub const TRAIN_ERROR: Self = Self::share(|run| run.train?.error);
    pub const TEST_ERROR: Self = Self::share(|run| run.test?.error);
    pub const ERROR_GAP: Self = Self { of: Summary::error_gap, range: Range::ERROR_GAP };
    pub const TRAIN_LOSS: Self = Self::non_negative(|run| Some(run.train?.loss));
    pub const TEST_LOSS: Self = Self::non_negative(|run| Some(run.test?.loss));
    pub const LOSS_GAP: Self = Self { of: Summary::loss_gap, range: Range::ANY };
    pub const TWIN_DISTANCE: Self = Self::non_negative(|run| Some(run.twins.as_ref()?.distance));
    pub const TWIN_NORMALISED: Self = Self::non_negative(|run| Some(run.twins.as_ref()?.normalised_distance));
    pub const TWIN_LOSS: Self = Self::non_negative(|run| Some(run.twins.as_ref()?.loss_difference));
    pub const PUBLISHED_TRAIN: Self = Self::share(|run| run.setting("published.train_error")?.as_f64());
    pub const PUBLISHED_TEST: Self = Self::share(|run| run.setting("published.test_error")?.as_f64());

    pub const fn share(of: fn(&Summary) -> Option<f64>) -> Self {
        Self { of, range: Range::SHARE }
    }

    const fn non_negative(of: fn(&Summary) -> Option<f64>) -> Self {
        Self { of, range: Range::NON_NEGATIVE }
    }
}

/// The results that a table of these settings shows: each column's title, and its cell for each.
pub fn result_columns(settings: &[Repeats]) -> Vec<(&'static str, Vec<String>)> {
    let column = |quantity| settings.iter().map(|setting| cell(setting.mean(quantity))).collect::<Vec<_>>();
    let classifies = settings.iter().flat_map(Repeats::finished).all(|run| run.majority_error.is_some());
    let measured = if classifies {
        [("train error", Quantity::TRAIN_ERROR), ("test error", Quantity::TEST_ERROR), ("gap", Quantity::ERROR_GAP)]
    } else {
        [("train loss", Quantity::TRAIN_LOSS), ("test loss", Quantity::TEST_LOSS), ("gap", Quantity::LOSS_GAP)]
    };
    let certificate = |setting: &Repeats| {
        let published = setting.finished().find_map(|run| run.setting("published.certificate")?.as_f64());
        published.map_or("-".into(), limit)
    };
    let mut published = vec![
        ("paper: train", column(Quantity::PUBLISHED_TRAIN)),
        ("paper: test", column(Quantity::PUBLISHED_TEST)),
        ("published certificate", settings.iter().map(certificate).collect()),
    ];
    published.retain(|(_, cells)| cells.iter().any(|cell| cell != "-"));
    measured.into_iter().map(|(title, quantity)| (title, column(quantity))).chain(published).collect()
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
    pub fn of(setting: &Repeats<'a>, id: &str) -> Option<Self> {
        let each = || setting.finished().filter_map(|run| run.bound(id));
        let is_refuted = |bound: &BoundResult| bound.standing == Standing::Refuted;
        // Repeats may have been evaluated at different δ, and together are no surer than the least
        // sure of them.
        let weakest =
            each().max_by_key(|bound| (is_refuted(bound), bound.standing, bound.term("delta").map(f64::to_bits)))?;
        let applies = weakest.standing != Standing::NotApplicable;
        let pool = |of: &dyn Fn(&Summary, &BoundResult) -> Option<f64>| {
            let values: Vec<f64> = setting.finished().filter_map(|run| of(run, run.bound(id)?)).collect();
            if applies { Mean::of_bound(&values, weakest.holds) } else { None }
        };
        let value = pool(&|_, bound| stored_value(bound));
        let vacuous = match weakest.holds {
            Holds::Probability => applies && each().any(BoundResult::says_nothing),
            Holds::Expectation => {
                let mean_reaches_one = value.is_some_and(|mean| mean.value >= 1.0);
                each().all(BoundResult::says_nothing) || (weakest.controls == Controls::Error && mean_reaches_one)
            }
        };
        let mut pooled = Self {
            weakest,
            standing: weakest.standing,
            reason: weakest.reason.clone(),
            value,
            measured: setting.mean_in(Range::limited_by(weakest), |run| run.bound(id)?.measured),
            vacuous,
            trivial: pool(&above_majority).is_some_and(|above| above.value >= 0.0),
            runs: each().count(),
            refuting_runs: each().filter(|bound| is_refuted(bound)).count(),
        };
        if applies && weakest.holds == Holds::Expectation {
            let excesses: Vec<f64> = each().filter_map(|bound| Some(bound.measured? - stored_value(bound)?)).collect();
            if mean_is_above_zero(&excesses) && setting.are_independent() {
                let count = excesses.len();
                pooled.standing = Standing::Refuted;
                pooled.reason =
                    Some(format!("the mean measured on {count} independent samples exceeds it at the 0.1% level"));
            }
        }
        Some(pooled)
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

/// How far the true error that `bound` allows lies above that of always naming the commonest class.
pub fn above_majority(run: &Summary, bound: &BoundResult) -> Option<f64> {
    let true_error = match (bound.controls, bound.form) {
        (Controls::Error, Form::Risk) => stored_value(bound)?,
        (Controls::Error, Form::Gap) => stored_value(bound)? + run.train?.error?,
        (Controls::Loss, _) => return None,
    };
    Some(true_error - run.majority_error?)
}

/// What the reader of a table of these settings' bounds needs to know, beyond their standings.
pub fn bound_notes(settings: &[Repeats]) -> Vec<String> {
    let pooled: Vec<Pooled> = settings.iter().flat_map(Pooled::all).collect();
    let mut notes = Vec::new();
    if pooled.iter().any(Pooled::is_refuted) {
        notes.push("A refuted bound is contradicted by the test set: do not rely on it.".into());
    }
    if pooled.iter().any(Pooled::is_only_trivial) {
        notes.push("A trivial bound is no better than always naming the commonest class.".into());
    }
    if settings.iter().any(|setting| setting.runs.len() > 1) {
        notes.push("Over repeats, a bound at level δ shows its largest value, and one in expectation its mean.".into());
    }
    let runs = || settings.iter().flat_map(Repeats::finished);
    let trials = || runs().filter_map(|run| run.setting("bounds.trials").and_then(Value::as_f64));
    let fewest = trials().fold(f64::INFINITY, f64::min);
    let most = trials().fold(1.0, f64::max);
    let count = |trials: f64| if trials < 1e9 { trials.to_string() } else { number(trials) };
    if most > 1.0 && fewest < most {
        notes.push(format!("δ was divided among {} to {} runs (bounds.trials).", count(fewest), count(most)));
    } else if most > 1.0 {
        notes.push(format!("δ was divided among {} runs (bounds.trials).", count(most)));
    } else if runs().nth(1).is_some() {
        notes.push("δ was not divided, so a bound holds for each run but not for the best of several.".into());
    }
    notes
}

/// What a bound limits, in words.
pub fn subject(bound: &BoundResult) -> String {
    let controls = bound.controls;
    match (bound.form, bound.classifier) {
        (Form::Gap, Classifier::Weights) if bound.holds == Holds::Probability => format!("{controls} gap"),
        (Form::Gap, _) => format!("mean {controls} gap"),
        (Form::Risk, Classifier::Weights) => format!("true {controls}"),
        (Form::Risk, Classifier::RunAverage) => format!("mean true {controls}"),
        (Form::Risk, Classifier::Stochastic) => format!("true {controls}, noisy weights"),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    /// Repeats on independent samples, each with one bound. A triple is its standing, its value and
    /// the measured one. The training error is 0.1, and the commonest class's error 0.5.
    pub(crate) fn repeats_with(id: &str, each: &[(Standing, f64, f64)]) -> Vec<Summary> {
        let bound = bounds::ALL.iter().find(|bound| bound.id == id).unwrap();
        let run = |(seed, (standing, value, measured)): (usize, &(Standing, f64, f64))| {
            json!({
                "format": 1, "name": format!("seed={seed}"), "status": "finished", "version": "0",
                "identity": seed.to_string(), "group": "one", "sample": seed.to_string(), "swept": {},
                "config": {
                    "name": "made-up", "seed": seed, "data": { "dimension": 2 },
                    "bounds": { "delta": 0.05, "trials": 1 },
                },
                "parameters": 2, "train_size": 10, "test_size": 10, "steps": 1, "train_seconds": 0.0,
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
        let each: Vec<_> = each.iter().map(|&(value, measured)| (Standing::Certified, value, measured)).collect();
        repeats_with(id, &each)
    }

    #[test]
    fn the_interval_is_students() {
        // The tabulated 97.5% point for four degrees of freedom is 2.7764.
        let mean = Mean::of(&[1.0, 2.0, 3.0, 4.0, 5.0], Range::ANY).unwrap();
        assert!(mean.value == 3.0 && (mean.margin.unwrap() - 2.7764 * 0.5f64.sqrt()).abs() < 1e-4);
        assert_eq!(Mean::of(&[2.0], Range::ANY), Some(Mean { value: 2.0, margin: None, range: Range::ANY }));
        assert_eq!(Mean::of(&[], Range::ANY), None);
    }

    #[test]
    fn an_interval_keeps_to_the_range() {
        // For two values the margin is 12.706 times half their distance.
        assert_eq!(cell(Mean::of(&[0.49, 0.51], Range::SHARE)), "0.500 ±0.127");
        assert_eq!(cell(Mean::of(&[0.01, 0.03], Range::SHARE)), "0.0200 [0, 0.147]");
        assert_eq!(cell(Mean::of(&[0.97, 0.99], Range::SHARE)), "0.980 [0.853, 1.000]");
        assert_eq!(cell(Mean::of(&[0.01, 0.03], Range::ERROR_GAP)), "0.0200 ±0.127");
        assert_eq!(Mean::of(&[0.0, 0.4], Range::ERROR_GAP).unwrap().interval(), Some((-1.0, 1.0)));
        // This margin is inside the range until it is rounded to 0.011.
        assert_eq!(
            cell(Some(Mean { value: 0.0108, margin: Some(0.0106), range: Range::SHARE })),
            "0.0108 [2.00e-4, 0.0214]"
        );
    }

    #[test]
    fn a_bound_on_each_run_shows_its_largest_value() {
        assert_eq!(shown(&certified("holdout", &[(0.2, 0.1), (0.4001, 0.1), (0.3, 0.1)])), "0.401 certified");
        assert_eq!(shown(&certified("sgld-stability", &[(0.2, 0.1), (0.2202, 0.1)])), "0.211 ±0.128 certified");
        assert_eq!(shown(&certified("vc", &[(0.2, 0.1), (f64::INFINITY, 0.1)])), "inf certified, vacuous");
    }

    #[test]
    fn a_bound_that_does_not_beat_the_commonest_class_is_trivial() {
        assert_eq!(shown(&certified("holdout", &[(0.499, 0.1)])), "0.499 certified");
        assert_eq!(shown(&certified("holdout", &[(0.2, 0.1), (0.5, 0.1)])), "0.500 certified, trivial");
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
        let around = |mean: f64| certified("sgd-convex", &[(0.1, mean - 0.01), (0.1, mean), (0.1, mean + 0.01)]);
        assert_eq!(shown(&around(0.230)), "0.100 REFUTED");
        assert_eq!(shown(&around(0.228)), "0.100 certified");

        let mut overlapping = around(0.5);
        overlapping[2].sample = overlapping[0].sample.clone();
        let mut from_a_file = around(0.5);
        from_a_file.iter_mut().for_each(|run| run.config["data"] = json!({ "source": "table.csv" }));
        assert_eq!([shown(&overlapping), shown(&from_a_file)], ["0.100 certified"; 2]);

        // Counts of errors often tie, which leaves no spread to judge a few of them by.
        assert_eq!(shown(&certified("sgd-convex", &[(0.1, 0.2); 9])), "0.100 certified");
        assert_eq!(shown(&certified("sgd-convex", &[(0.1, 0.2); 10])), "0.100 REFUTED");
    }
}
