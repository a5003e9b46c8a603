//! Finds the columns that act as IDs down the whole file, whatever they are called.

use super::columns::Column;
use super::formats::Rows;
use super::ids::{LEAST_CELLS, are_whole, count_distinct, repeat_too_seldom, span};
use crate::base::error::Result;

/// With fewer stretches of one value, a file may merely be sorted by a category.
const LEAST_BLOCKS: usize = 20;
/// The order of a file is judged on this many of its first rows.
const ORDERED_ROWS: usize = 10_000;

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
    /// The columns that [`decides_label`] holds for, each with its cells in the first rows.
    pub deciding: Vec<(usize, Vec<f64>)>,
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
            if column.is_id || column.declared || cells.len() < LEAST_CELLS {
                continue;
            }
            if decides_label(rows, column, cells, |row| Some(row as u32)) {
                patterns.deciding.push((at, cells.clone()));
            }
            if !are_whole(cells) {
                continue;
            } else if comes_in_blocks(column, cells) {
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

fn comes_in_blocks(column: &Column, cells: &[f64]) -> bool {
    let blocks: Vec<&[f64]> = cells.chunk_by(|one, next| one == next).collect();
    let values = count_distinct(cells);
    // Late rows and appended batches give a value a second or a third stretch.
    if values < LEAST_BLOCKS || 2 * blocks.len() > cells.len() || blocks.len() > 3 * values {
        return false;
    }
    // A file that is sorted by a measurement or a name has blocks too.
    let rises = |pair: &&[&[f64]]| match &column.texts {
        Some(texts) => texts.names.get(pair[0][0] as usize) < texts.names.get(pair[1][0] as usize),
        None => pair[0][0] < pair[1][0],
    };
    let rising = blocks.windows(2).filter(rises).count();
    let is_sorted = 10 * rising.min(blocks.len() - 1 - rising) < blocks.len();
    let is_counted = column.texts.is_none()
        && (0.0..=1.0).contains(&cells[0])
        && span(cells) + 1.0 == values as f64;
    let usual = blocks[blocks.len() / 2].len();
    let are_equal =
        10 * blocks.iter().filter(|block| block.len() == usual).count() > 9 * blocks.len();
    !is_sorted || is_counted || are_equal
}

/// Whether rows that share a value of `column` share their label, while the next value says nothing
/// of it. An owner's ID is like that under any name.
///
/// `cells` are those of the first rows. `group` gives each one's group, or `None` to pass it over.
pub fn decides_label(
    rows: &Rows,
    column: &Column,
    cells: &[f64],
    group: impl Fn(usize) -> Option<u32>,
) -> bool {
    let mut order: Vec<usize> =
        (0..cells.len()).filter(|&row| !cells[row].is_nan() && group(row).is_some()).collect();
    let count = order.len();
    // A file may be sorted by its label, so neither the rows' order nor that in which texts first
    // appear may count.
    let scrambled = |row: usize| group(row).map(|group| group.wrapping_mul(0x9E37_79B1));
    let key = |row: usize| {
        if column.texts.is_some() { (cells[row] * 0.618_033_988_75).fract() } else { cells[row] }
    };
    order.sort_by(|&one, &other| {
        key(one).total_cmp(&key(other)).then(scrambled(one).cmp(&scrambled(other)))
    });
    // A value that a tenth of the rows have is where a measurement piles up, and is no owner's.
    let sharing = order.chunk_by(|&one, &next| cells[one] == cells[next]);
    let order: Vec<usize> =
        sharing.filter(|rows| 10 * rows.len() < cells.len()).flatten().copied().collect();
    let mut pairs = [0_usize; 2];
    let mut changes = [0_usize; 2];
    for pair in order.windows(2).filter(|pair| group(pair[0]) != group(pair[1])) {
        let is_same = usize::from(cells[pair[0]] == cells[pair[1]]);
        pairs[is_same] += 1;
        changes[is_same] += usize::from(rows.labels[pair[0]] != rows.labels[pair[1]]);
    }
    let [between, within] = [0, 1].map(|kind| changes[kind] as f64 / pairs[kind] as f64);
    pairs[0] >= LEAST_BLOCKS
        && changes[0] >= LEAST_CELLS
        && 3 * pairs[1] >= count
        && 8.0 * within < between
}
