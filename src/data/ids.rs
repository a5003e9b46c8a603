//! Tells which columns identify a row or its owner, rather than describe it.

use std::collections::HashSet;

use super::columns::{Column, folded};
use super::formats::Rows;
use crate::base::error::Result;

/// What the writers of tables call a row's own number.
const INDEX_NAMES: [&str; 8] = ["", "index", "idx", "row", "rownames", "#", "no", "no."];
const ID_WORDS: [&str; 12] =
    ["id", "uuid", "guid", "uid", "pid", "eid", "ptid", "patid", "usubjid", "mrn", "ssn", "identifier"];
/// Those who tend to have several rows each.
const OWNERS: [&str; 27] = [
    "account",
    "animal",
    "author",
    "child",
    "client",
    "cust",
    "customer",
    "device",
    "donor",
    "driver",
    "email",
    "employee",
    "individual",
    "member",
    "mouse",
    "name",
    "participant",
    "patient",
    "person",
    "player",
    "respondent",
    "speaker",
    "student",
    "subj",
    "subject",
    "user",
    "writer",
];
/// After an owner, these make the name of an ID.
const ID_ENDINGS: [&str; 10] = ["id", "no", "nr", "nbr", "num", "number", "code", "key", "ref", "name"];

/// With fewer cells, a column's values show nothing.
const LEAST_CELLS: usize = 10;
/// A column that is named for an owner and has fewer values, such as `student`, is a category.
const LEAST_OWNERS: usize = 8;
/// With fewer values, codes such as `A11` are categories.
const LEAST_CODES: usize = 13;
/// With fewer stretches of one value, a file may merely be sorted by a category.
const LEAST_BLOCKS: usize = 20;
/// The order of a file is judged on this many of its first rows.
const ORDERED_ROWS: usize = 10_000;

/// Whether a header is that of the rows' own numbers, which start afresh in each file.
pub fn names_an_index(name: &str) -> bool {
    let lower = folded(name);
    INDEX_NAMES.contains(&&*lower) || lower.starts_with("unnamed: ")
}

/// Whether a header such as `id`, `user_id`, `PassengerId` or `patient no` names an ID.
pub fn names_an_id(name: &str) -> bool {
    let lower = folded(name);
    let words: Vec<&str> =
        lower.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    let has_id_word = [words.first(), words.last()].into_iter().flatten().any(|word| ID_WORDS.contains(word));
    let stem = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    let joined = words.concat();
    let is_owners = |owner: &&str| joined.strip_prefix(owner).is_some_and(|ending| ID_ENDINGS.contains(&ending));
    names_an_index(name)
        || has_id_word
        || stem.is_some_and(|stem| stem.ends_with(char::is_lowercase))
        || OWNERS.iter().any(is_owners)
}

/// Why `column` is an ID, if its `cells` in the rows `aside` show that it is.
pub fn judge(rows: &Rows, column: &Column, aside: &[u32], cells: &[f64]) -> Option<&'static str> {
    if column.texts.as_ref().is_some_and(|texts| texts.is_full()) {
        return Some("it has too many different texts");
    }
    let known: Vec<f64> = cells.iter().copied().filter(|cell| !cell.is_nan()).collect();
    if column.declared || known.len() < LEAST_CELLS || !are_whole(&known) {
        return None;
    }
    let distinct = count_distinct(&known);
    if distinct >= LEAST_OWNERS && OWNERS.contains(&&*folded(&column.name)) {
        return Some("its name and its many values are an ID's");
    }
    let Some(texts) = &column.texts else {
        let steps_with =
            |place: &dyn Fn(u32) -> f64| in_step(cells, &aside.iter().map(|&row| place(row)).collect::<Vec<_>>());
        let counts_up = steps_with(&|row| row.into()) || steps_with(&|row| rows.line(row) as f64);
        // So many different draws would reach near both ends of the numbers from 1 to the last row's.
        let least_span = rows.training_rows() as f64 * (1.0 - 10.0 / known.len() as f64).max(0.5);
        let is_shuffled = distinct == known.len() && (least_span..rows.labels.len() as f64).contains(&span(&known));
        return (counts_up || is_shuffled || repeat_too_seldom(&known)).then_some("it numbers the rows");
    };
    let is_code = |cell: &f64| {
        let text = &texts.names[*cell as usize];
        text.contains(|letter: char| letter.is_ascii_digit()) && text.contains(char::is_alphabetic)
    };
    if 5 * distinct >= 4 * known.len() {
        Some("its texts hardly repeat")
    } else if distinct >= LEAST_CODES && known.iter().all(is_code) {
        Some("it holds many different codes")
    } else {
        None
    }
}

/// Patterns down a column that independent draws would not make. They may split the rows into
/// groups or withhold a certificate, but never choose between two ways to read an input.
#[derive(Default)]
pub struct Patterns {
    /// The columns in which each of many values fills one stretch of rows, as an owner's does.
    pub in_blocks: Vec<usize>,
    /// The columns of whole numbers that repeat too seldom for their range.
    pub numbering: Vec<usize>,
    /// The columns of whole numbers that never repeat.
    pub distinct: Vec<usize>,
}

impl Patterns {
    pub fn find(rows: &Rows) -> Result<Self> {
        let mut patterns = Self::default();
        if rows.header.is_none() {
            return Ok(patterns);
        }
        let count = rows.training_rows().min(ORDERED_ROWS).min((1 << 22) / rows.columns.len());
        let cells = rows.cells(&Vec::from_iter(0..count as u32))?;
        for (at, (column, cells)) in rows.columns.iter().zip(&cells).enumerate() {
            if column.is_id || column.declared || cells.len() < LEAST_CELLS || !are_whole(cells) {
                continue;
            }
            if comes_in_blocks(cells) {
                patterns.in_blocks.push(at);
            } else if column.texts.is_none() && repeat_too_seldom(cells) {
                patterns.numbering.push(at);
            } else if column.texts.is_none() && count_distinct(cells) == cells.len() {
                patterns.distinct.push(at);
            }
        }
        Ok(patterns)
    }
}

fn are_whole(cells: &[f64]) -> bool {
    cells.iter().all(|cell| cell.fract() == 0.0)
}

fn count_distinct(cells: &[f64]) -> usize {
    cells.iter().map(|cell| cell.to_bits()).collect::<HashSet<_>>().len()
}

/// The largest of `cells` less the least.
pub fn span(cells: &[f64]) -> f64 {
    cells.iter().copied().fold(f64::MIN, f64::max) - cells.iter().copied().fold(f64::MAX, f64::min)
}

/// Whether `cells` rise or fall in proportion to `places`.
fn in_step(cells: &[f64], places: &[f64]) -> bool {
    let slope = |at: usize| (cells[at] - cells[0]) / (places[at] - places[0]);
    slope(1) != 0.0 && (1..cells.len()).all(|at| slope(at) == slope(1))
}

/// Whether whole numbers repeat far less than independent draws from their range must.
fn repeat_too_seldom(cells: &[f64]) -> bool {
    let count = cells.len() as f64;
    let distinct = count_distinct(cells) as f64;
    let values = span(cells) + 1.0;
    let expected = count + values * (-count / values).exp_m1();
    let too_few = count - distinct < expected - 3.5 * expected.sqrt();
    distinct >= 0.8 * count && (too_few || (distinct == count && values <= count))
}

fn comes_in_blocks(cells: &[f64]) -> bool {
    let blocks: Vec<&[f64]> = cells.chunk_by(|one, next| one == next).collect();
    if blocks.len() < LEAST_BLOCKS || 2 * blocks.len() > cells.len() || count_distinct(cells) < blocks.len() {
        return false;
    }
    // A file that is sorted by a measurement, such as an age, has blocks too.
    let is_sorted = cells.is_sorted() || cells.iter().rev().is_sorted();
    let is_counted = cells[0] <= 1.0 && span(cells) + 1.0 == blocks.len() as f64;
    let are_equal = blocks[..blocks.len() - 1].iter().all(|block| block.len() == blocks[0].len());
    !is_sorted || is_counted || are_equal
}
