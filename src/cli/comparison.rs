//! The tables that `run` prints: how each setting did, and each bound beside what it controls.

use crate::Summary;
use crate::analysis::{
    BoundColumn, Pooled, Repeats, bound_notes, limit_cell, result_columns, subject,
};
use crate::base::names::limit;
use gengap_bounds::{self as bounds, BoundResult, Standing};

use super::text::in_one_line;
use super::{brief, trials};
use crate::analysis::Table;

/// With more settings than this, each gets a row in place of a list of its bounds.
const MOST_LISTED: usize = 8;
const BOUNDS_PER_TABLE: usize = 3;

/// The tables that `gengap run` prints.
pub fn of(summaries: &[Summary]) -> String {
    let settings = Repeats::of(summaries);
    if let Some(table) = brief::table(&settings) {
        return table.to_string();
    }
    let bounds = if settings.len() <= MOST_LISTED {
        vec![listed(&settings)]
    } else {
        side_by_side(&settings)
    };
    let tables = [results(&settings), trials::twins(&settings)]
        .into_iter()
        .chain(bounds)
        .chain([reasons(&settings), trials::validity(&settings), legend(&settings)])
        .map(|table| table.to_string());
    tables.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A setting's case and swept values, or else its experiment's name.
pub fn label(setting: &Repeats) -> String {
    let label = setting.runs[0].label();
    match setting.runs[0].setting("name").and_then(|name| name.as_str()) {
        Some(name) if label.is_empty() => name.to_owned(),
        _ => label,
    }
}

fn results(settings: &[Repeats]) -> Table {
    let mut columns = result_columns(settings);
    columns.retain(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()));
    let titles = columns.iter().map(|&(title, _)| title);
    let mut table = Table::titled(["run"].into_iter().chain(titles).chain([""]));
    for (index, setting) in settings.iter().enumerate() {
        let means = columns.iter().map(|(_, cells)| cells[index].clone());
        table.row([label(setting)].into_iter().chain(means).chain([setting.unfinished()]));
    }
    table
}

fn listed(settings: &[Repeats]) -> Table {
    let mut table = Table::titled(BoundColumn::BRIEF.iter().map(BoundColumn::title));
    for setting in settings.iter().filter(|setting| setting.finished().next().is_some()) {
        table.text(0, &label(setting));
        let pooled = Pooled::all(setting);
        for bound in pooled.iter().filter(|bound| bound.says_something()) {
            let mut cells: Vec<String> =
                BoundColumn::BRIEF.iter().map(|column| column.cell(bound)).collect();
            cells[0].insert_str(0, "  ");
            table.row(cells);
        }
        let vacuous = pooled.iter().filter(|bound| !bound.says_something());
        let vacuous: Vec<_> = vacuous
            .filter_map(|bound| Some(format!("{} {}", bound.weakest.id, limit(bound.value?.value))))
            .collect();
        if !vacuous.is_empty() {
            table.text(2, &format!("vacuous: {}", vacuous.join(", ")));
        }
    }
    table
}

/// Why each bound of a lone setting is not certified. Of several settings, why any is refuted.
fn reasons(settings: &[Repeats]) -> Table {
    let mut table = Table::new("<<<");
    for setting in settings {
        for bound in Pooled::all(setting) {
            let Some(reason) = &bound.reason else { continue };
            let id = &bound.weakest.id;
            if settings.len() == 1 {
                table.row([id, &bound.standing.to_string(), reason]);
            } else if bound.is_refuted() {
                table.text(0, &format!("{}: {id} is refuted: {reason}", label(setting)));
            }
        }
    }
    table
}

/// A row for each setting, and a column for each bound that says something somewhere.
fn side_by_side(settings: &[Repeats]) -> Vec<Table> {
    let telling = |id| {
        settings.iter().filter_map(|setting| Pooled::of(setting, id)).find(Pooled::says_something)
    };
    let shown: Vec<&BoundResult> =
        bounds::ALL.iter().filter_map(|bound| Some(telling(bound.id)?.weakest)).collect();
    let table = |shown: &[&BoundResult]| {
        let mut table = Table::new(&format!("<{}", ">".repeat(shown.len())));
        table.row(["bound"].into_iter().chain(shown.iter().map(|bound| bound.id.as_str())));
        table
            .row(["on the".to_owned()].into_iter().chain(shown.iter().map(|bound| subject(bound))));
        for setting in settings {
            let cells = shown.iter().map(|bound| match Pooled::of(setting, &bound.id) {
                Some(pooled) if pooled.says_something() => {
                    limit_cell(pooled.value) + remark(&pooled)
                }
                Some(pooled) if pooled.vacuous => "vacuous".into(),
                _ => "-".into(),
            });
            table.row([label(setting)].into_iter().chain(cells));
        }
        table
    };
    shown.chunks(BOUNDS_PER_TABLE).map(table).collect()
}

/// What follows a value that has no room for its whole standing.
fn remark(bound: &Pooled) -> &'static str {
    match bound.standing {
        Standing::Refuted => " (REFUTED)",
        Standing::Certified if bound.trivial => " (trivial)",
        Standing::Certified => "",
        _ if bound.trivial => " (est., trivial)",
        _ => " (est.)",
    }
}

fn legend(settings: &[Repeats]) -> Table {
    let mut table = Table::new("");
    let Some(first) = settings.iter().flat_map(Repeats::finished).next() else { return table };
    let mut sentences = vec![
        "A certified bound on one run holds with probability 1 - δ. One on a mean holds over \
         samples and runs, so a single run may exceed it. An estimate rests on something that the \
         run observed but did not enforce.",
    ];
    let notes = bound_notes(settings);
    sentences.extend(notes.iter().map(String::as_str));
    if settings.iter().any(|setting| setting.runs.len() > 1) {
        sentences
            .push("Measured figures are means over the repeats, with a 95% confidence interval.");
    }
    if settings.iter().any(Repeats::share_one_sample) {
        sentences.push(
            "The repeats share one training sample, so the intervals cover the runs' randomness \
             but not the sample's.",
        );
    }
    if settings.len() > 1 {
        sentences.push("`gengap check` says why the other bounds do not apply.");
    }
    table.text(0, &sentences.join(" "));
    for key in ["published.source", "description"] {
        if let Some(text) = first.setting(key).and_then(|text| text.as_str()) {
            table.text(0, "");
            table.text(0, &in_one_line(text));
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refuted_bound_shows_however_many_settings_there_are() {
        let stored = include_str!("../../tests/fixtures/format-1/finished,seed=0/summary.json");
        let run: Summary = serde_json::from_str(stored).unwrap();
        for (settings, refuted, trivial) in [
            (1, "0.590 0.530 REFUTED", "0.940 0.530 certified, trivial"),
            (2, "0.590 0.530 REFUTED", "0.940 0.530 certified, trivial"),
            (9, "0.590 (REFUTED)", "0.940 (trivial)"),
        ] {
            let mut runs: Vec<_> = (0..settings)
                .map(|group: u8| Summary { group: group.to_string(), ..run.clone() })
                .collect();
            let holdout = runs[0].bounds.iter_mut().find(|bound| bound.id == "holdout").unwrap();
            holdout.standing = Standing::Refuted;
            holdout.reason = Some("a made-up reason".into());
            let text = of(&runs).split_whitespace().collect::<Vec<_>>().join(" ");
            assert!(
                [refuted, trivial, "a made-up reason"].iter().all(|words| text.contains(words)),
                "{text}"
            );
        }
    }
}
