//! Settles, for one run of a stored source, the rows of each part and the columns that are inputs.

use std::sync::Arc;

use super::config::DataConfig;
use super::groups::Grouping;
use super::ids;
use super::matches::{Duplicates, Matches};
use super::number::{Cell, DecimalMark, split_unit};
use super::selection::Selection;
use super::source::Source;
use crate::base::error::{Result, bad_input};

pub struct Arrangement {
    pub grouping: Grouping,
    /// The places of the columns that the model reads. For images, of every value.
    pub inputs: Vec<usize>,
    pub matches: Arc<Matches>,
    /// What became of the other columns.
    pub notes: Vec<String>,
}

/// The columns that the rows set aside rule out.
#[derive(Default)]
struct RuledOut {
    ids: Vec<usize>,
    empty: Vec<usize>,
    notes: Vec<String>,
}

impl Arrangement {
    /// Arranges the rows of `source` that `admitted` lets in.
    pub fn new(
        config: &DataConfig,
        source: &Source,
        admitted: impl Fn(u32) -> bool,
    ) -> Result<(Self, Selection)> {
        let (first, rows, ids) = Self::with(config, source, &admitted, &[], &[])?;
        // The rows set aside may show an ID that repeats, and then the rows are dealt again by it.
        let mut arranged = (first, rows);
        if !ids.is_empty() {
            let (regrouped, rows, _) = Self::with(config, source, &admitted, &ids, &[])?;
            arranged = (regrouped, rows);
        }
        if config.duplicates() == Duplicates::Drop {
            let dropped = arranged.0.matches.later_rows();
            let (mut kept, rows, _) = Self::with(config, source, &admitted, &ids, &dropped)?;
            kept.matches = arranged.0.matches;
            arranged = (kept, rows);
        }
        Ok(arranged)
    }

    /// Takes the columns `known_ids` for IDs, and also returns those that the rows set aside show.
    fn with(
        config: &DataConfig,
        source: &Source,
        admitted: impl Fn(u32) -> bool,
        known_ids: &[usize],
        dropped: &[u32],
    ) -> Result<(Self, Selection, Vec<usize>)> {
        let grouping = Grouping::choose(source, &config.group, known_ids)?;
        let is_kept = |row| admitted(row) && dropped.binary_search(&row).is_err();
        let rows = Selection::stored(config, source, &grouping, is_kept)?;
        let RuledOut { ids, empty, notes } = judge_columns(source, &rows.aside)?;
        let mut inputs = source.offered();
        inputs.retain(|at| {
            !ids.contains(at) && !empty.contains(at) && grouping.column() != Some(*at)
        });
        if inputs.is_empty() {
            let notes = [&source.rows.notes[..], &notes].concat();
            bad_input!("{} has no column to learn from: {}", config.source, notes.join("; "));
        }
        let is_vouched_for = config.is_named() && config.duplicates() == Duplicates::Chance;
        let matches = if is_vouched_for { Arc::default() } else { source.matches(&inputs)? };
        Ok((Self { grouping, inputs, matches, notes }, rows, ids))
    }
}

/// Judges a text table's columns on the rows set aside, which no bound counts.
fn judge_columns(source: &Source, aside: &[u32]) -> Result<RuledOut> {
    let rows = &source.rows;
    let mut ruled_out = RuledOut::default();
    if rows.header.is_none() || aside.is_empty() {
        return Ok(ruled_out);
    }
    for (at, (column, cells)) in rows.columns.iter().zip(rows.cells(aside)?).enumerate() {
        let name = &column.name;
        if column.is_id {
            continue;
        } else if let Some(reason) = ids::judge(rows, column, aside, &cells) {
            ruled_out.ids.push(at);
            ruled_out
                .notes
                .push(format!("ignored `{name}` as an ID: {reason}; data.columns can keep it"));
        } else if column.texts.as_ref().is_some_and(|texts| texts.is_full()) {
            // Counted rows have filled it, so they must not decide that the model does without it.
            bad_input!(
                "the column `{name}` has too many different texts to learn from; list it in data.ignore, or name it in data.group"
            );
        } else if column.declared {
            continue;
        } else if cells.iter().all(|cell| cell.is_nan()) {
            ruled_out.empty.push(at);
            ruled_out.notes.push(format!("ignored `{name}`: it is empty in the rows set aside"));
        } else if let Some(texts) = &column.texts {
            // It was read as text, which must not rest on the other rows alone.
            let known = cells.iter().filter(|cell| !cell.is_nan());
            if are_numbers(known.map(|&cell| texts.names[cell as usize].as_str())) {
                bad_input!(
                    "the column `{name}` has text, but the rows set aside show only numbers; call \
                     it a \"category\" in data.columns, or list it in data.ignore"
                );
            }
        }
    }
    Ok(ruled_out)
}

/// Whether `texts` are all numbers, with one unit or none.
fn are_numbers<'a>(mut texts: impl Iterator<Item = &'a str>) -> bool {
    let mut first_unit = None;
    texts.all(|text| match split_unit(text) {
        Some((_, unit)) => *first_unit.get_or_insert(unit) == unit,
        None => Cell::read(text, Some(DecimalMark::Point)) != Cell::Text,
    })
}
