//! Writes out a table that a program holds as columns.

use super::{Lines, NUMBER_BYTES, write_double};
use crate::base::error::{Result, bad_input};
use crate::data::files::Conversion;

/// One column of a table in memory.
pub struct FrameColumn {
    /// Its title.
    pub name: String,
    /// One for each row.
    pub cells: FrameCells,
    /// Whether it holds categories, even if those are numbers.
    pub is_category: bool,
}

/// What a column holds.
pub enum FrameCells {
    /// NaN is a missing value.
    Numbers(Vec<f64>),
    /// An empty text is a missing value.
    Texts(Vec<String>),
}

impl FrameCells {
    fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Texts(texts) => texts.len(),
        }
    }

    fn most_bytes(&self) -> usize {
        match self {
            Self::Numbers(_) => NUMBER_BYTES,
            Self::Texts(texts) => texts.iter().map(String::len).max().unwrap_or(0) + 1,
        }
    }

    fn write(&self, row: usize, cell: &mut String) {
        match self {
            Self::Numbers(numbers) if numbers[row].is_nan() => {}
            Self::Numbers(numbers) => write_double(cell, numbers[row]),
            Self::Texts(texts) => cell.push_str(&texts[row]),
        }
    }
}

pub(super) fn write(columns: &[FrameColumn], lines: &mut Lines) -> Result<Conversion> {
    let rows = columns.first().map_or(0, |column| column.cells.len());
    if rows == 0 {
        bad_input!("{} has no rows", lines.file);
    } else if let Some(other) = columns.iter().find(|column| column.cells.len() != rows) {
        bad_input!(
            "{} has {rows} rows, but `{}` has {}",
            lines.file,
            other.name,
            other.cells.len()
        );
    }
    lines.write(1, columns.iter().map(|column| column.name.as_str()))?;
    let row_bytes = columns.iter().map(|column| column.cells.most_bytes()).sum();
    lines.write_all([rows, columns.len()], row_bytes, |row, at, cell| {
        columns[at].cells.write(row, cell)
    })?;
    let categories = (0..columns.len()).filter(|&at| columns[at].is_category).collect();
    Ok(Conversion { header: Some(true), categories, sheet: None })
}
