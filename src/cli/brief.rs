//! The short table that `run` prints under `log.brief`: each case's rows, and what they show.

use serde_json::Value;

use super::comparison::label;
use super::text::in_one_line;
use crate::analysis::{BoundColumn, Pooled, Quantity, Repeats, Table, cell, subject};

/// The ids of the bounds that a setting asks to show, if it asks for the short table.
fn shown<'a>(setting: &Repeats<'a>) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
    Some(setting.runs[0].setting("log.brief")?.as_array()?.iter().filter_map(Value::as_str))
}

/// `None` unless every setting asks for it and has finished, with no bound refuted.
pub fn table(settings: &[Repeats]) -> Option<Table> {
    let is_plain = |setting: &Repeats| {
        shown(setting).is_some()
            && setting.unfinished().is_empty()
            && setting.runs[0].majority_error.is_some()
            && !Pooled::all(setting).iter().any(Pooled::is_refuted)
    };
    if !settings.iter().all(is_plain) {
        return None;
    }
    let mut table = Table::titled(["run", ">n", ">train", ">test", ">clean", "bound", ">proves"]);
    let mut cases = settings.chunk_by(|one, next| one.runs[0].case == next.runs[0].case).peekable();
    while let Some(case) = cases.next() {
        table.text(0, "");
        for setting in case {
            let errors = [Quantity::TRAIN_ERROR, Quantity::TEST_ERROR, Quantity::CLEAN_TEST_ERROR];
            let mut cells = vec![label(setting), setting.runs[0].train_size.to_string()];
            cells.extend(errors.map(|error| cell(setting.mean(error))));
            let mut bounds: Vec<_> = shown(setting)?
                .filter_map(|id| Pooled::of(setting, id))
                .map(|bound| bound_cells(&bound))
                .collect();
            bounds.resize(bounds.len().max(1), Default::default());
            for bound in bounds {
                table.row(cells.iter().cloned().chain(bound));
                cells.fill(String::new());
            }
        }
        // A description that the next case shares is the whole config's, and waits for the last.
        let next = cases.peek().map(|next| description(next));
        if let Some(text) = description(case)
            && next != Some(Some(text))
        {
            table.text(2, &in_one_line(text));
        }
    }
    table.text(0, "");
    table.text(
        0,
        "The errors are on the n training examples, on test examples with the same label \
    noise, and on clean test labels. A limit is on the true error, or on its gap from the \
    training error; one marked * is no better than naming the commonest class. The report has every \
    bound.",
    );
    Some(table)
}

fn description<'a>(case: &[Repeats<'a>]) -> Option<&'a str> {
    case[0].runs[0].setting("description")?.as_str()
}

fn bound_cells(bound: &Pooled) -> [String; 2] {
    let subject = subject(bound.weakest).replace("error gap", "gap").replace("true error", "error");
    let limit = format!("{subject} ≤ {}", BoundColumn::Limit.cell(bound));
    let claim = match (bound.value, bound.verdict()) {
        (None, _) => "-".into(),
        _ if bound.vacuous => "vacuous".into(),
        (_, verdict) if verdict == "certified" => limit,
        (_, verdict) if verdict == "certified, trivial" => format!("*{limit}"),
        (_, verdict) => format!("{limit} ({verdict})"),
    };
    [BoundColumn::Id.cell(bound), claim]
}
