//! Tables that are stored by columns, whose numbers need not pass through text.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use super::lines::{Lines, unbroken};
use super::parquet;
use crate::base::error::{Result, bad_input};
use crate::data::delimited::{PREVIEW_BYTES, PREVIEW_ROWS};
use crate::data::files::{Conversion, DataFile};
use crate::data::formats::filler::{BATCH_CELLS, Batch, Written};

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
    /// Texts, of which each need be given only once.
    Texts {
        /// An empty one is a missing value.
        texts: Vec<String>,
        /// For each row, the place of its text, or for a missing value one past the end.
        places: Vec<u32>,
    },
}

impl FrameCells {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Texts { places, .. } => places.len(),
        }
    }

    #[inline]
    fn get(&self, row: usize) -> Written<'_> {
        match self {
            Self::Numbers(numbers) => Written::Number(numbers[row]),
            Self::Texts { texts, places } => {
                Written::Text(texts.get(places[row] as usize).map_or("", String::as_str))
            }
        }
    }
}

/// Where the rows of such a table are.
pub enum Columnar {
    Frame(ColumnBatch),
    Parquet(File),
}

pub type ColumnBatches<'a> = Box<dyn Iterator<Item = Result<ColumnBatch>> + Send + 'a>;

/// Consecutive rows.
#[derive(Clone, Default)]
pub struct ColumnBatch {
    columns: Arc<[FrameCells]>,
    rows: Range<usize>,
    /// How many of the table's rows come before the columns' first.
    earlier_rows: usize,
}

impl ColumnBatch {
    /// All of `columns`, which are equally long.
    pub(super) fn new(mut columns: Vec<FrameCells>, earlier_rows: usize) -> Self {
        for column in &mut columns {
            if let FrameCells::Texts { texts, .. } = column {
                texts.iter_mut().for_each(|text| *text = unbroken(text).into_owned());
            }
        }
        let rows = 0..columns.first().map_or(0, FrameCells::len);
        Self { columns: columns.into(), rows, earlier_rows }
    }
}

impl Batch for ColumnBatch {
    fn len(&self) -> usize {
        self.rows.len()
    }

    /// The header is line 1.
    fn line(&self, row: usize) -> u64 {
        (self.earlier_rows + self.rows.start + row + 2) as u64
    }

    #[inline]
    fn cell(&self, row: usize, at: usize) -> Written<'_> {
        self.columns[at].get(self.rows.start + row)
    }
}

impl Columnar {
    /// Every row of `file`, from the first. No batch is empty.
    pub fn batches<'a>(&'a self, file: &'a DataFile) -> Result<ColumnBatches<'a>> {
        match self {
            Self::Parquet(content) => parquet::batches(file, content),
            Self::Frame(all) => {
                let size = BATCH_CELLS.div_ceil(all.columns.len());
                let from = move |first| {
                    Ok(ColumnBatch { rows: first..all.len().min(first + size), ..all.clone() })
                };
                Ok(Box::new(all.rows.clone().step_by(size).map(from)))
            }
        }
    }

    /// Writes the header, and the rows that the columns are judged by.
    pub(super) fn write_start(
        &self,
        file: &DataFile,
        names: &[impl AsRef<str>],
        lines: &mut Lines,
    ) -> Result<()> {
        lines.write(1, names)?;
        for batch in self.batches(file)? {
            let batch = batch?;
            for row in 0..batch.len() {
                let cells = Vec::from_iter((0..names.len()).map(|at| batch.cell(row, at).text()));
                if cells.iter().any(|cell| !cell.trim().is_empty()) {
                    lines.write(lines.count + 1, cells)?;
                }
                if lines.count >= PREVIEW_ROWS as u64 || lines.bytes > PREVIEW_BYTES {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

pub(super) fn write_frame(
    file: &DataFile,
    columns: Vec<FrameColumn>,
    lines: &mut Lines,
) -> Result<Conversion> {
    let rows = columns.first().map_or(0, |column| column.cells.len());
    if rows == 0 {
        bad_input!("{file} has no rows");
    } else if let Some(other) = columns.iter().find(|column| column.cells.len() != rows) {
        bad_input!("{file} has {rows} rows, but `{}` has {}", other.name, other.cells.len());
    }
    let categories = (0..columns.len()).filter(|&at| columns[at].is_category).collect();
    let (names, cells): (Vec<_>, _) = columns.into_iter().map(|it| (it.name, it.cells)).unzip();
    let columnar = Columnar::Frame(ColumnBatch::new(cells, 0));
    columnar.write_start(file, &names, lines)?;
    Ok(Conversion { header: Some(true), categories, sheet: None, columnar: Some(columnar) })
}
