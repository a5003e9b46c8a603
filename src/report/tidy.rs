//! `results.csv` and `bounds.csv`: tidy tables for pandas, R or a spreadsheet.

use std::collections::HashMap;
use std::io;

use serde_json::{Value, json};

use super::study::{Setting, Study, distinct, flattened, seed};
use crate::bounds::{BoundResult, Holds};
use crate::repeats::{Pooled, above_majority};
use crate::summary::Summary;

type Column<T> = (&'static str, fn(&T) -> Cell);

const RUN: [Column<Summary>; 4] = [
    ("name", |run| Cell::text(&run.name)),
    ("case", |run| Cell::text(run.case.as_deref().unwrap_or_default())),
    ("seed", |run| Cell::plain(seed(run))),
    ("status", |run| Cell::plain(run.status)),
];

const RESULTS: [Column<Summary>; 18] = [
    ("parameters", |run| Cell::plain(run.parameters)),
    ("train_size", |run| Cell::plain(run.train_size)),
    ("test_size", |run| Cell::plain(run.test_size)),
    ("steps", |run| Cell::plain(run.steps)),
    ("train_seconds", |run| Cell::plain(run.train_seconds)),
    ("steps_to_fit", |run| Cell::optional(run.steps_to_fit)),
    ("train_loss", |run| Cell::number(run.train.map(|score| score.loss))),
    ("train_error", |run| Cell::number(run.train.and_then(|score| score.error))),
    ("test_loss", |run| Cell::number(run.test.map(|score| score.loss))),
    ("test_error", |run| Cell::number(run.test.and_then(|score| score.error))),
    ("test_clean_loss", |run| Cell::number(run.test_clean.map(|score| score.loss))),
    ("test_clean_error", |run| Cell::number(run.test_clean.and_then(|score| score.error))),
    ("loss_gap", |run| Cell::number(run.loss_gap())),
    ("error_gap", |run| Cell::number(run.error_gap())),
    ("majority_error", |run| Cell::number(run.majority_error)),
    ("twin_distance", |run| Cell::number(run.twins.as_ref().map(|twins| twins.distance))),
    ("twin_normalised_distance", |run| Cell::number(run.twins.as_ref().map(|twins| twins.normalised_distance))),
    ("twin_loss_difference", |run| Cell::number(run.twins.as_ref().map(|twins| twins.loss_difference))),
];

/// One run's bound, as its setting's repeats leave it.
struct Judged {
    bound: BoundResult,
    beats_majority: Option<bool>,
}

const BOUND: [Column<Judged>; 12] = [
    ("id", |row| Cell::text(&row.bound.id)),
    ("standing", |row| Cell::plain(row.bound.standing)),
    ("controls", |row| Cell::plain(row.bound.controls)),
    ("form", |row| Cell::plain(row.bound.form)),
    ("holds", |row| Cell::plain(row.bound.holds)),
    ("classifier", |row| Cell::plain(row.bound.classifier)),
    ("value", |row| Cell::number(row.bound.value)),
    ("measured", |row| Cell::number(row.bound.measured)),
    ("vacuous", |row| Cell::plain(row.bound.vacuous)),
    ("beats_majority", |row| Cell::optional(row.beats_majority)),
    ("reason", |row| Cell::text(row.bound.reason.as_deref().unwrap_or_default())),
    ("terms", |row| Cell::plain(json!(row.bound.terms))),
];

#[derive(Clone, Default)]
struct Cell(String);

impl Cell {
    fn plain(value: impl ToString) -> Self {
        Self(value.to_string())
    }

    fn optional(value: Option<impl ToString>) -> Self {
        value.map(Self::plain).unwrap_or_default()
    }

    /// With an exponent where the digits would run on.
    fn number(value: Option<f64>) -> Self {
        Self::optional(value.map(|value| format!("{value:?}")))
    }

    fn text(text: &str) -> Self {
        Self(super::as_spreadsheet_text(text))
    }

    fn of_config(value: Option<&Value>) -> Self {
        value.and_then(Value::as_str).map_or_else(|| Self::optional(value), Self::text)
    }
}

impl AsRef<[u8]> for Cell {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

fn names<T>(columns: &[Column<T>]) -> impl Iterator<Item = &str> {
    columns.iter().map(|&(name, _)| name)
}

fn cells<T>(columns: &[Column<T>], item: &T) -> impl Iterator<Item = Cell> {
    columns.iter().map(move |(_, cell)| cell(item))
}

/// The cells that start a run's rows.
fn start(setting: &Setting, run: &Summary) -> Vec<Cell> {
    cells(&RUN, run).chain([Cell::text(&setting.label)]).collect()
}

fn runs<'a>(study: &'a Study) -> impl Iterator<Item = (&'a Summary, Vec<Cell>)> {
    study.settings.iter().flat_map(|setting| setting.repeats.runs.iter().map(move |&run| (run, start(setting, run))))
}

fn table<'a>(
    out: impl io::Write,
    columns: impl Iterator<Item = &'a str>,
    rows: impl Iterator<Item = Vec<Cell>>,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(names(&RUN).chain(["setting"]).map(Cell::text).chain(columns.map(Cell::text)))?;
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    writer.flush()
}

/// A row for each run, with every dotted key of its config.
pub fn results(study: &Study, out: impl io::Write) -> io::Result<()> {
    let keys = distinct(
        study.runs().flat_map(|run| flattened(&run.config).map(|(key, _)| key)).filter(|key| key.contains('.')),
    );
    let row = |(run, start): (&Summary, Vec<Cell>)| {
        let config: HashMap<_, _> = flattened(&run.config).collect();
        let config = keys.iter().map(|key| Cell::of_config(config.get(key).copied()));
        start.into_iter().chain(cells(&RESULTS, run)).chain(config).collect()
    };
    table(out, names(&RESULTS).chain(keys.iter().map(String::as_str)), runs(study).map(row))
}

/// A row for each run and bound, with the keys that vary.
pub fn bounds(study: &Study, out: impl io::Write) -> io::Result<()> {
    let keys = study.keys();
    let rows = study.settings.iter().flat_map(|setting| bound_rows(setting, &keys));
    table(out, keys.iter().copied().chain(names(&BOUND)), rows)
}

fn bound_rows(setting: &Setting, keys: &[&str]) -> Vec<Vec<Cell>> {
    // No single run can refute a bound in expectation, so its rows take the verdict of them all.
    let mut refuted = Pooled::all(&setting.repeats);
    refuted.retain(|pooled| pooled.is_refuted() && pooled.weakest.holds == Holds::Expectation);
    let mut rows = Vec::new();
    for run in &setting.repeats.runs {
        let mut start = start(setting, run);
        start.extend(keys.iter().map(|key| Cell::of_config(run.setting(key))));
        for mut bound in run.bounds.iter().cloned() {
            if let Some(pooled) = refuted.iter().find(|pooled| pooled.weakest.id == bound.id && bound.value.is_some()) {
                bound.standing = pooled.standing;
                bound.reason = pooled.reason.clone();
            }
            let beats_majority = above_majority(run, &bound).map(|above| above < 0.0);
            rows.push(start.iter().cloned().chain(cells(&BOUND, &Judged { bound, beats_majority })).collect());
        }
    }
    rows
}
