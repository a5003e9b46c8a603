//! Rows that share an ID are one example, since one patient's visits are no independent draws.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::columns::{folded, listed};
use super::formats::Rows;
use super::ids::{LEAST_OWNERS, names_an_index, names_an_owner, parts_of, span};
use super::source::Source;
use super::texts::Texts;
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
    /// Whether its values are texts or whole numbers.
    is_whole: bool,
}

impl Identifier {
    pub fn of(rows: &Rows, at: usize) -> Result<Self> {
        let column = &rows.columns[at];
        let mut cells = rows.column(at)?;
        if let Some(texts) = &column.texts {
            let owners = owners_of(texts, cells.len());
            let known = cells.iter_mut().filter(|cell| (0.0..owners.len() as f64).contains(*cell));
            known.for_each(|cell| *cell = owners[*cell as usize]);
        }
        let training_rows = rows.training_rows();
        let is_index = names_an_index(&column.name);
        // Each file numbers its own rows, so one such number in two files is no one owner.
        let is_unnamed = !column.is_id && !names_an_owner(&column.name) && column.texts.is_none();
        let restarts = is_index || is_unnamed || folded(&column.name) == "id";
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
        let is_whole = cells.iter().all(|cell| cell.is_nan() || cell.fract() == 0.0);
        // Codes such as P0017 count by their digits. Only the first of very many texts are known.
        let digits = |text: &String| {
            text.replace(|letter: char| !letter.is_ascii_digit(), "").parse::<f64>().ok()
        };
        let numbers: Option<Vec<f64>> = match &column.texts {
            Some(texts) => texts.names.iter().map(digits).collect(),
            None => Some(cells),
        };
        let is_dense = numbers
            .is_some_and(|numbers| span(&numbers) < 2.0 * filled as f64 || numbers.is_sorted());
        let numbers_rows = is_index || (firsts.len() == filled && is_dense);
        Ok(Self {
            name: column.name.clone(),
            first,
            values: firsts.len(),
            filled,
            missing,
            numbers_rows,
            is_whole,
        })
    }

    /// Whether one value has so many of the rows that it may stand for "unknown".
    fn has_placeholder(&self) -> bool {
        let mut sizes = vec![0_usize; self.first.len()];
        self.first.iter().for_each(|&first| sizes[first as usize] += 1);
        let largest = sizes.into_iter().max().unwrap_or(0);
        10 * largest > self.filled && largest > 50 * self.filled / self.values.max(1)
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

/// For each of `texts`, a number that those of one owner share.
///
/// Spelling makes no other owner. Nor does a last part that only counts an owner's rows, as in
/// `P017_visit03`.
fn owners_of(texts: &Texts, rows: usize) -> Vec<f64> {
    let names: Vec<String> = texts.names.iter().map(|name| name.to_lowercase()).collect();
    let parts: Option<Vec<(&str, &str)>> =
        names.iter().map(|name| name.rsplit_once(['_', '-', '/', ':', ' '])).collect();
    let are_visits = |parts: &Vec<(&str, &str)>| {
        let (owners, visits): (HashSet<&str>, HashSet<&str>) = parts.iter().copied().unzip();
        let are_counted =
            visits.iter().all(|visit| visit.ends_with(|letter: char| letter.is_ascii_digit()));
        // An owner has most of the visits that there are, which a random ending would not give.
        let are_few = owners.len() * visits.len() <= 8 * rows;
        are_counted
            && are_few
            && parts.len() == rows
            && (LEAST_GROUPS..=rows / 2).contains(&owners.len())
    };
    let keys: Vec<&str> = match parts.filter(are_visits) {
        Some(parts) => parts.into_iter().map(|(owner, _)| owner).collect(),
        None => names.iter().map(String::as_str).collect(),
    };
    let mut keys: Vec<Vec<String>> = keys.into_iter().map(parts_of).collect();
    // A word that only some spellings have, as in `P1001` and `1001`, tells no owner from another.
    let is_word = |part: &String| part.starts_with(char::is_alphabetic);
    if keys.iter().flatten().filter(|part| is_word(part)).collect::<HashSet<_>>().len() == 1 {
        keys.iter_mut().for_each(|parts| parts.retain(|part| !is_word(part)));
    }
    let mut numbers = HashMap::new();
    keys.into_iter()
        .zip(0..)
        .map(|(key, place)| f64::from(*numbers.entry(key).or_insert(place)))
        .collect()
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
            let is_owner = !column.declared && names_an_owner(&column.name);
            let is_wanted = match wanted {
                GroupBy::RepeatingId => {
                    column.is_id
                        || is_owner
                        || judged.contains(&at)
                        || source.patterns.in_blocks.contains(&at)
                }
                GroupBy::Nothing => false,
                GroupBy::Column(name) => column.is_id && folded(&column.name) == folded(name),
            };
            if !is_wanted {
                continue;
            }
            let id = source.identifier(at)?;
            if is_owner && !column.is_id && (id.values < LEAST_OWNERS || !id.is_whole) {
                continue;
            }
            // A spreadsheet with merged cells gives the ID only in each owner's first row.
            let has_gaps =
                (column.is_id || is_owner) && id.filled > 0 && id.missing[0] >= id.filled;
            let is_new = candidates.iter().all(|(_, other)| other.first != id.first);
            if is_new && (id.repeats() || has_gaps || *wanted != GroupBy::RepeatingId) {
                candidates.push((at, id));
            }
        }
        if candidates.len() > 1 {
            let doubt = format!(
                "the IDs {} each repeat, so set data.group to the one whose rows belong together, \
                 or to false if the rows are independent",
                listed(candidates.iter().map(|(_, id)| &id.name))
            );
            return Ok(Self { doubt: Some(doubt), ..Self::default() });
        }
        let Some((at, id)) = candidates.pop() else { return Ok(Self::default()) };
        if id.values < LEAST_GROUPS && *wanted == GroupBy::RepeatingId {
            bad_input!(
                "{} looks like an ID, but has only {} values; to learn from it call it a \
                 \"category\" in data.columns, to pass over it set data.group = false, or to \
                 group the rows by it name it in data.group",
                id.title(),
                id.values
            );
        }
        let [mut doubt, test_doubt] = id.missing.map(|rows| {
            let gaps = (columns[at].is_id || names_an_owner(&id.name)) && rows > 0;
            gaps.then(|| {
                format!(
                    "{} is missing in {rows} rows, whose groups are thus unknown, so fill it in, \
                     or set data.group = false if the rows are independent",
                    id.title()
                )
            })
        });
        if *wanted == GroupBy::RepeatingId && id.has_placeholder() {
            doubt.get_or_insert(format!(
                "one value of {} has over a tenth of the rows, so name it in data.group if they \
                 have one owner, or set data.group = false if the rows are independent",
                id.title()
            ));
        }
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
