//! Judges from a table's first rows what a column holds: numbers, measures with a unit, or text.

use std::collections::{BTreeMap, HashSet};

use crate::base::error::{Result, bad_input};
use crate::data::number::split_unit;
use crate::data::{Cell, DataFile, Delimited};

/// With no more values than this, labels such as `50K` and codes such as `12A` are categories.
const MOST_CATEGORIES_WITH_UNITS: usize = 20;
/// Fewer or rarer codes among numbers are slips of the hand.
const LEAST_CODES: usize = 3;
const ROWS_PER_CODE: usize = 50;

/// Whether text far outnumbers numbers in the first cells of column `at`. A closer mix is an error,
/// at its first text.
pub fn holds_text(table: &Delimited, at: usize) -> bool {
    let cells = table
        .preview
        .iter()
        .filter_map(|row| row.get(at))
        .map(|cell| Cell::read(cell, table.decimal));
    let vote = |cell| match cell {
        Cell::Text => 1,
        Cell::Missing => 0,
        Cell::Number(_) | Cell::Ambiguous => -3,
    };
    cells.map(vote).sum::<i32>() > 0 || holds_codes(table, at)
}

/// Whether column `at` has codes such as `PC 17599` or `V45`, so that its digits are codes too.
fn holds_codes(table: &Delimited, at: usize) -> bool {
    let is_code = |cell: &&str| {
        Cell::read(cell, table.decimal) == Cell::Text
            && cell.trim_start().starts_with(char::is_uppercase)
            && cell.contains(|letter: char| letter.is_ascii_digit())
            && !cell.contains(char::is_lowercase)
            && split_unit(cell).is_none()
    };
    let codes = table.preview.iter().filter_map(|row| row.get(at)).filter(is_code).count();
    codes >= LEAST_CODES.max(table.preview.len() / ROWS_PER_CODE)
}

/// The unit that nearly all the first cells of column `at` have, if they are numbers with one.
pub fn unit_of(
    table: &Delimited,
    file: &DataFile,
    at: usize,
    is_label: bool,
) -> Result<Option<String>> {
    let cells = table.preview.iter().filter_map(|row| row.get(at));
    let texts: Vec<&str> =
        cells.filter(|cell| Cell::read(cell, table.decimal) == Cell::Text).collect();
    let measures: Vec<(&str, &str)> = texts.iter().filter_map(|text| split_unit(text)).collect();
    let has_many = measures.iter().collect::<HashSet<_>>().len() > MOST_CATEGORIES_WITH_UNITS;
    let mut units: BTreeMap<String, &str> =
        measures.iter().map(|&(_, unit)| (unit_key(unit), unit)).collect();
    // A few other texts among many measures are faults, and among few they are categories.
    let nearly_all = if has_many {
        10 * measures.len() >= 9 * texts.len()
    } else {
        measures.len() == texts.len()
    };
    match (units.pop_first(), units.pop_first()) {
        (Some((_, unit)), None) if nearly_all && (has_many || !is_label) => {
            Ok(Some(unit.to_owned()))
        }
        (Some((_, one)), Some((_, other))) if nearly_all && has_many => bad_input!(
            "{file}: the column `{}` has numbers in both `{one}` and `{other}`; write them in one \
             unit, or call it a \"category\" in data.columns",
            table.names[at]
        ),
        _ => Ok(None),
    }
}

/// What the spellings of one unit share, such as `1 year` and `2 years`.
pub fn unit_key(unit: &str) -> String {
    let unit = unit.trim_end_matches('.');
    let singular = unit.strip_suffix('s').filter(|singular| singular.len() > 1).unwrap_or(unit);
    if singular.len() > 1 { singular.to_lowercase() } else { singular.to_owned() }
}
