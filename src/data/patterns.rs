//! Finds the columns that act as IDs down the whole file, whatever they are called.

use super::columns::Column;
use super::formats::Rows;
use super::ids::{LEAST_CELLS, are_whole, count_distinct, repeat_too_seldom, span};
use super::owners::Suspects;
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
    pub suspects: Suspects,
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
        patterns.suspects = Suspects::find(rows, cells);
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
