//! The bounds' table. Every cell and note of it is worded here, wherever the table is shown.

use serde_json::{Value, json};

use super::mean::{cell, limit_cell};
use super::pooled::{Baseline, Pooled};
use super::repeats::Repeats;
use super::table::{Cell, Table};
use crate::base::names::{limit, number};
use crate::store::Summary;
use gengap_bounds::{BoundResult, Classifier, Form, Holds};

/// A column of the table, which has a row for each bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoundColumn {
    Id,
    Subject,
    Limit,
    Measured,
    Standing,
    Holds,
    Reason,
}

impl BoundColumn {
    /// What fits a terminal.
    pub const BRIEF: &[Self] =
        &[Self::Id, Self::Subject, Self::Limit, Self::Measured, Self::Standing];
    /// What is known before training.
    pub const PLANNED: &[Self] = &[Self::Id, Self::Standing, Self::Limit, Self::Reason];
    pub const ALL: &[Self] = &[
        Self::Id,
        Self::Subject,
        Self::Limit,
        Self::Measured,
        Self::Standing,
        Self::Holds,
        Self::Reason,
    ];

    /// As [`Table::titled`] takes it.
    pub fn title(&self) -> &'static str {
        match self {
            Self::Id => "bound",
            Self::Subject => "on the",
            Self::Limit => ">at most",
            Self::Measured => ">measured",
            Self::Standing => "standing",
            Self::Holds => "holds",
            Self::Reason => "reason",
        }
    }

    pub fn cell(&self, bound: &Pooled) -> String {
        match self {
            Self::Id => bound.weakest.id.clone(),
            Self::Subject => subject(bound.weakest),
            Self::Limit => limit_cell(bound.value),
            Self::Measured => cell(bound.measured),
            Self::Standing => bound.verdict(),
            Self::Holds => holds(bound.weakest),
            Self::Reason => bound.reason.clone().unwrap_or_default(),
        }
    }
}

/// The table of one run's `bounds`.
pub fn bounds_table<'a>(
    bounds: impl IntoIterator<Item = &'a BoundResult>,
    baseline: Baseline,
    columns: &[BoundColumn],
) -> Table {
    let mut table = Table::titled(columns.iter().map(BoundColumn::title));
    for bound in bounds.into_iter().filter_map(|bound| Pooled::of_runs(&[(bound, baseline)])) {
        table.row(columns.iter().map(|column| column.cell(&bound)));
    }
    table
}

/// What a bound limits, in words.
pub fn subject(bound: &BoundResult) -> String {
    let controls = bound.controls;
    match (bound.form, bound.classifier) {
        (Form::Gap, Classifier::Weights) if bound.holds == Holds::Probability => {
            format!("{controls} gap")
        }
        (Form::Gap, _) => format!("mean {controls} gap"),
        (Form::Risk, Classifier::Weights) if bound.holds == Holds::Probability => {
            format!("true {controls}")
        }
        (Form::Risk, Classifier::Weights | Classifier::RunAverage) => {
            format!("mean true {controls}")
        }
        (Form::Risk, Classifier::Stochastic) => format!("true {controls}, noisy weights"),
    }
}

/// A chance of failure, which is a limit too, without the zeros that would follow 0.05.
fn level(delta: f64) -> String {
    let text = limit(delta);
    if text.contains('e') { text } else { text.trim_end_matches('0').to_owned() }
}

fn holds(bound: &BoundResult) -> String {
    match (bound.holds, bound.term("delta")) {
        (Holds::Expectation, _) => "in expectation".into(),
        (Holds::Probability, Some(delta)) => format!("at δ = {}", level(delta)),
        (Holds::Probability, None) => "with probability 1 − δ".into(),
    }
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
        notes.push(
            "Over repeats, a bound at level δ shows its largest value, and one in expectation its \
             mean."
                .into(),
        );
    }
    let runs = || settings.iter().flat_map(Repeats::finished);
    let trials = || runs().filter_map(|run| run.setting("bounds.trials").and_then(Value::as_f64));
    let fewest = trials().fold(f64::INFINITY, f64::min);
    let most = trials().fold(1.0, f64::max);
    let count = |trials: f64| if trials < 1e9 { trials.to_string() } else { number(trials) };
    if most > 1.0 && fewest < most {
        notes.push(format!(
            "δ was divided among {} to {} runs (bounds.trials).",
            count(fewest),
            count(most)
        ));
    } else if most > 1.0 {
        notes.push(format!("δ was divided among {} runs (bounds.trials).", count(most)));
    } else if runs().nth(1).is_some() {
        notes.push(
            "δ was not divided, so a bound holds for each run but not for the best of several."
                .into(),
        );
    }
    notes
}

/// The columns of `bounds.csv`, which keeps each run's numbers in full.
pub(crate) const CSV_COLUMNS: [&str; 12] = [
    "id",
    "standing",
    "controls",
    "form",
    "holds",
    "classifier",
    "value",
    "measured",
    "vacuous",
    "beats_majority",
    "reason",
    "terms",
];

/// Those columns for each bound of `run`, whose setting's bounds are `pooled`.
pub(crate) fn csv_rows(run: &Summary, pooled: &[Pooled]) -> impl Iterator<Item = [Cell; 12]> {
    run.bounds.iter().map(move |bound| {
        // No single run can refute a bound in expectation, so its rows take the verdict of all.
        let follows_repeats = bound.holds == Holds::Expectation && bound.value.is_some();
        let (standing, reason) = match pooled.iter().find(|pooled| pooled.weakest.id == bound.id) {
            Some(pooled) if follows_repeats && pooled.is_refuted() => {
                (pooled.standing, &pooled.reason)
            }
            _ => (bound.standing, &bound.reason),
        };
        [
            Cell::from(&bound.id),
            Cell::value(standing),
            Cell::value(bound.controls),
            Cell::value(bound.form),
            Cell::value(bound.holds),
            Cell::value(bound.classifier),
            Cell::exact(bound.value),
            Cell::exact(bound.measured),
            Cell::value(bound.vacuous),
            Cell::optional(Baseline::of(run).above_majority(bound).map(|above| above < 0.0)),
            Cell::from(reason.as_deref().unwrap_or_default()),
            Cell::value(json!(bound.terms)),
        ]
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::repeats_with;
    use gengap_bounds::Standing;

    #[test]
    fn one_run_is_judged_as_repeats_are() {
        let each = [(Standing::Certified, 0.5001, 0.2), (Standing::Refuted, 0.1, 0.5)];
        let runs = repeats_with("holdout", &each);
        let bounds = runs.iter().flat_map(|run| &run.bounds);
        let expected = "\
            bound    on the      at most  measured  standing\nholdout  true error    0.501     \
                        0.200  certified, trivial\nholdout  true error    0.100     0.500  \
                        REFUTED\n";
        assert_eq!(
            bounds_table(bounds, Baseline::of(&runs[0]), BoundColumn::BRIEF).to_string(),
            expected
        );
    }

    #[test]
    fn a_bound_has_a_row_before_its_value_is_known() {
        let mut bounds =
            repeats_with("holdout", &[(Standing::Estimate, 0.9, 0.2)]).remove(0).bounds;
        bounds[0].value = None;
        let expected = "\
            bound    standing  at most  reason\nholdout  estimate        -  a made-up reason\n";
        assert_eq!(
            bounds_table(&bounds, Baseline::default(), BoundColumn::PLANNED).to_string(),
            expected
        );
    }
}
