//! Writes workbooks, Parquet, ARFF and tables in memory out as delimited text, so that one reader
//! judges every table and each format gives the same examples.
//!
//! Of a table that is stored by columns, only the rows that it is judged by are written.

mod arff;
mod columnar;
mod lines;
mod parquet;
mod workbook;

pub use arff::recognises as is_arff;
pub use columnar::{ColumnBatch, Columnar, FrameCells, FrameColumn};
pub use lines::spelt;

use crate::base::error::Result;
use crate::data::files::DataFile;
use lines::Lines;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Workbook,
    Parquet,
    Arff,
}

/// Which sheet of a workbook to read.
#[derive(Clone, Copy)]
pub enum Sheet<'a> {
    /// The only one that holds anything.
    Only,
    Named(&'a str),
    /// The only one, or else the one of this name.
    Preferably(&'a str),
}

/// `file` as text. Each row keeps the line that it had, or in Parquet its place below the header.
pub fn as_text(file: &DataFile, kind: Kind, sheet: Sheet) -> Result<DataFile> {
    Lines::collect(file, |lines| match kind {
        Kind::Workbook => workbook::write(file, sheet, lines),
        Kind::Parquet => parquet::write(file, lines),
        Kind::Arff => arff::write(file, lines),
    })
}

pub fn frame_as_text(file: &DataFile, columns: Vec<FrameColumn>) -> Result<DataFile> {
    Lines::collect(file, |lines| columnar::write_frame(file, columns, lines))
}
