//! `results.csv` and `bounds.csv`: tidy tables for pandas, R or a spreadsheet.

use std::collections::HashMap;
use std::io;

use serde_json::Value;

use super::study::{NamedSetting, Study, distinct, flattened, seed};
use crate::analysis::{CSV_COLUMNS, Cell, Pooled, Table, csv_rows};
use crate::store::Summary;

/// A title, and what a run has under it.
type Field = (&'static str, fn(&Summary) -> Cell);

const RESULTS: [Field; 18] = [
    ("parameters", |run| Cell::value(run.parameters)),
    ("train_size", |run| Cell::value(run.train_size)),
    ("test_size", |run| Cell::value(run.test_size)),
    ("steps", |run| Cell::value(run.steps)),
    ("train_seconds", |run| Cell::value(run.train_seconds)),
    ("steps_to_fit", |run| Cell::optional(run.steps_to_fit)),
    ("train_loss", |run| Cell::exact(run.train.map(|score| score.loss))),
    ("train_error", |run| Cell::exact(run.train.and_then(|score| score.error))),
    ("test_loss", |run| Cell::exact(run.test.map(|score| score.loss))),
    ("test_error", |run| Cell::exact(run.test.and_then(|score| score.error))),
    ("test_clean_loss", |run| Cell::exact(run.test_clean.map(|score| score.loss))),
    ("test_clean_error", |run| Cell::exact(run.test_clean.and_then(|score| score.error))),
    ("loss_gap", |run| Cell::exact(run.loss_gap())),
    ("error_gap", |run| Cell::exact(run.error_gap())),
    ("majority_error", |run| Cell::exact(run.majority_error)),
    ("twin_distance", |run| Cell::exact(run.twins.as_ref().map(|twins| twins.distance))),
    ("twin_normalised_distance", |run| {
        Cell::exact(run.twins.as_ref().map(|twins| twins.normalised_distance))
    }),
    ("twin_loss_difference", |run| {
        Cell::exact(run.twins.as_ref().map(|twins| twins.loss_difference))
    }),
];

fn config_cell(value: Option<&Value>) -> Cell {
    value.and_then(Value::as_str).map_or_else(|| Cell::optional(value), Cell::from)
}

/// A table with the columns that name a run, and then `titles`.
fn table<'a>(titles: impl Iterator<Item = &'a str>) -> Table {
    Table::titled(["name", "case", "seed", "status", "setting"].into_iter().chain(titles))
}

/// The cells that name a run.
fn naming(setting: &NamedSetting, run: &Summary) -> Vec<Cell> {
    let case = run.case.as_deref().unwrap_or_default();
    vec![
        Cell::from(&run.name),
        Cell::from(case),
        Cell::value(seed(run)),
        Cell::value(run.status),
        Cell::from(&setting.label),
    ]
}

/// A row for each run, with every dotted key of its config.
pub fn results(study: &Study, out: impl io::Write) -> io::Result<()> {
    let keys = study.runs().flat_map(|run| flattened(&run.config).map(|(key, _)| key));
    let keys = distinct(keys.filter(|key| key.contains('.')));
    let row = &|setting: &NamedSetting, run: &Summary| {
        let config: HashMap<_, _> = flattened(&run.config).collect();
        let mut cells = naming(setting, run);
        cells.extend(RESULTS.iter().map(|(_, cell)| cell(run)));
        cells.extend(keys.iter().map(|key| config_cell(config.get(key).copied())));
        cells
    };
    let rows = study
        .settings
        .iter()
        .flat_map(|setting| setting.repeats.runs.iter().map(move |run| row(setting, run)));
    table(RESULTS.iter().map(|&(title, _)| title).chain(keys.iter().map(String::as_str)))
        .write_csv(out, rows)
}

/// A row for each run and bound, with the keys that vary.
pub fn bounds(study: &Study, out: impl io::Write) -> io::Result<()> {
    let keys = study.keys();
    let rows = |setting: &NamedSetting| {
        let pooled = Pooled::all(&setting.repeats);
        let mut rows = Vec::new();
        for run in &setting.repeats.runs {
            let mut start = naming(setting, run);
            start.extend(keys.iter().map(|key| config_cell(run.setting(key))));
            rows.extend(csv_rows(run, &pooled).map(|cells| [&start[..], &cells].concat()));
        }
        rows
    };
    table(keys.iter().copied().chain(CSV_COLUMNS))
        .write_csv(out, study.settings.iter().flat_map(rows))
}
