//! The CSV files: tidy tables for pandas, R or a spreadsheet.

use std::collections::HashMap;
use std::io;

use serde_json::Value;

use super::study::{NamedSetting, Study, distinct, flattened, seed};
use crate::analysis::{CSV_COLUMNS, Cell, Pooled, Table, csv_rows};
use crate::measure::{Memorization, PairLosses};
use crate::store::{RunFolder, Summary};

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
    let measures = distinct(study.runs().flat_map(|run| run.measures.keys()));
    let measure_titles: Vec<String> = measures.iter().map(|id| format!("measure_{id}")).collect();
    let row = &|setting: &NamedSetting, run: &Summary| {
        let config: HashMap<_, _> = flattened(&run.config).collect();
        let mut cells = naming(setting, run);
        cells.extend(RESULTS.iter().map(|(_, cell)| cell(run)));
        cells.extend(measures.iter().map(|id| Cell::exact(run.measure(id))));
        cells.extend(keys.iter().map(|key| config_cell(config.get(key).copied())));
        cells
    };
    let rows = study
        .settings
        .iter()
        .flat_map(|setting| setting.repeats.runs.iter().map(move |run| row(setting, run)));
    table(
        RESULTS
            .iter()
            .map(|&(title, _)| title)
            .chain(measure_titles.iter().chain(&keys).map(String::as_str)),
    )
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

/// Under `[supersample]`, a row for each example of each setting.
pub fn memorization(study: &Study) -> Option<Vec<u8>> {
    let titles = [
        "setting",
        "row",
        "class",
        "runs_trained",
        "accuracy_trained",
        "accuracy_held_out",
        "memorization",
    ];
    let mut table = Table::titled(titles);
    for setting in study.settings.iter().filter(|it| !it.value("supersample.runs").is_null()) {
        let losses = |run: &Summary| {
            RunFolder::new(study.folder.join(&run.name)).measurements().ok()?.values().get()
        };
        let runs: Vec<PairLosses> = setting.repeats.finished().filter_map(losses).collect();
        for Memorization { row, class, trained, held_out } in PairLosses::memorization(&runs) {
            let [with, without] = [trained, held_out]
                .map(|[all, right]| (all > 0).then(|| right as f64 / all as f64));
            let gain = with.zip(without).map(|(with, without)| with - without);
            let start = [
                Cell::from(&setting.label),
                Cell::value(row),
                Cell::value(class),
                Cell::value(trained[0]),
            ];
            table.row(start.into_iter().chain([with, without, gain].map(Cell::exact)));
        }
    }
    let mut bytes = Vec::new();
    table.write_csv(&mut bytes, []).expect("memory takes any bytes");
    (!table.is_empty()).then_some(bytes)
}
