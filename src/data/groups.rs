//! Rows that share an ID are one example, since one patient's visits are no independent draws.

use std::collections::HashMap;
use std::sync::Arc;

use super::columns::{folded, listed};
use super::formats::Rows;
use super::ids::{names_an_index, span};
use super::source::Source;
use crate::base::error::{Result, bad_input};

/// An ID with fewer values than this may well be a category, so the user is asked.
const LEAST_GROUPS: usize = 8;

/// What `data.group` says.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum GroupBy {
    /// Unset: the ID column whose values repeat, if there is one.
    #[default]
    RepeatingId,
    Nothing,
    Column(String),
}

/// One ID column, as the sets of rows that share a value.
pub struct Identifier {
    pub name: String,
    /// For each row, the first row with its value. A row with no value is its own first.
    pub first: Vec<u32>,
    /// How many different values there are, and how many rows have one.
    values: usize,
    filled: usize,
    /// How many rows have no value, in the source and in the test file.
    missing: [usize; 2],
    /// Whether it only counts the rows, so that even a copy has a number of its own.
    numbers_rows: bool,
}

impl Identifier {
    pub fn of(rows: &Rows, at: usize) -> Result<Self> {
        let column = &rows.columns[at];
        let cells = rows.column(at)?;
        let training_rows = rows.training_rows();
        let is_index = names_an_index(&column.name);
        // Each file numbers its own rows, so one such number in two files is no one owner.
        let restarts = is_index || folded(&column.name) == "id" || !column.is_id && column.texts.is_none();
        let mut firsts = HashMap::new();
        let mut first = Vec::with_capacity(cells.len());
        let mut missing = [0; 2];
        for (cell, row) in cells.iter().zip(0..) {
            let in_test = row as usize >= training_rows;
            if cell.is_nan() {
                missing[usize::from(in_test)] += 1;
                first.push(row);
            } else {
                first.push(*firsts.entry((cell.to_bits(), restarts && in_test)).or_insert(row));
            }
        }
        let filled = cells.len() - missing[0] - missing[1];
        // Codes such as P0017 count by their digits. Only the first of very many texts are known.
        let digits = |text: &String| text.replace(|letter: char| !letter.is_ascii_digit(), "").parse::<f64>().ok();
        let numbers: Option<Vec<f64>> = match &column.texts {
            Some(texts) => texts.names.iter().map(digits).collect(),
            None => Some(cells),
        };
        let is_dense = numbers.is_some_and(|numbers| span(&numbers) < 2.0 * filled as f64 || numbers.is_sorted());
        let numbers_rows = is_index || (firsts.len() == filled && is_dense);
        Ok(Self { name: column.name.clone(), first, values: firsts.len(), filled, missing, numbers_rows })
    }

    fn repeats(&self) -> bool {
        // A constant tells no owner from another.
        (2..self.filled).contains(&self.values)
    }

    /// Whether rows that differ in it are known to have different owners.
    pub fn tells_rows_apart(&self) -> bool {
        !self.numbers_rows && self.missing == [0, 0]
    }

    /// The name as messages show it.
    pub fn title(&self) -> String {
        if self.name.is_empty() { "the unnamed index".into() } else { format!("`{}`", self.name) }
    }
}

/// How one run's rows are grouped.
#[derive(Default)]
pub struct Grouping {
    /// The group's column and its place, unless each row stands alone.
    pub by: Option<(usize, Arc<Identifier>)>,
    /// Why the training rows' groups are in doubt, and the test rows'.
    pub doubt: Option<String>,
    pub test_doubt: Option<String>,
}

impl Grouping {
    /// `judged` are the columns whose values, and not their names, showed them to be IDs.
    pub fn choose(source: &Source, wanted: &GroupBy, judged: &[usize]) -> Result<Self> {
        let columns = &source.rows.columns;
        let mut candidates: Vec<(usize, Arc<Identifier>)> = Vec::new();
        for (at, column) in columns.iter().enumerate() {
            let is_wanted = match wanted {
                GroupBy::RepeatingId => column.is_id || judged.contains(&at) || source.patterns.in_blocks.contains(&at),
                GroupBy::Nothing => false,
                GroupBy::Column(name) => column.is_id && folded(&column.name) == folded(name),
            };
            if !is_wanted {
                continue;
            }
            let id = source.identifier(at)?;
            // A spreadsheet with merged cells gives the ID only in each owner's first row.
            let has_gaps = column.is_id && id.filled > 0 && id.missing[0] >= id.filled;
            let is_new = candidates.iter().all(|(_, other)| other.first != id.first);
            if is_new && (id.repeats() || has_gaps || *wanted != GroupBy::RepeatingId) {
                candidates.push((at, id));
            }
        }
        if candidates.len() > 1 {
            let doubt = format!(
                "the IDs {} each repeat, so set data.group to the one whose rows belong together, or to false if \
                 the rows are independent",
                listed(candidates.iter().map(|(_, id)| &id.name))
            );
            return Ok(Self { doubt: Some(doubt), ..Self::default() });
        }
        let Some((at, id)) = candidates.pop() else { return Ok(Self::default()) };
        if id.values < LEAST_GROUPS && *wanted == GroupBy::RepeatingId {
            bad_input!(
                "{} looks like an ID, but has only {} values; to learn from it call it a \"category\" in data.columns, \
                 to pass over it set data.group = false, or to group the rows by it name it in data.group",
                id.title(),
                id.values
            );
        }
        let [doubt, test_doubt] = id.missing.map(|rows| {
            let gaps = columns[at].is_id && rows > 0;
            gaps.then(|| {
                format!(
                    "{} is missing in {rows} rows, whose groups are thus unknown, so fill it in, or set data.group = \
                     false if the rows are independent",
                    id.title()
                )
            })
        });
        Ok(Self { by: Some((at, id)), doubt, test_doubt })
    }

    /// The first row of the group of `row`.
    pub fn group(&self, row: u32) -> u32 {
        self.by.as_ref().map_or(row, |(_, id)| id.first[row as usize])
    }

    pub fn column(&self) -> Option<usize> {
        self.by.as_ref().map(|&(at, _)| at)
    }
}
