//! Writes workbooks, Parquet, ARFF and tables in memory out as delimited text, so that one reader
//! judges every table and each format gives the same examples.

mod arff;
mod frame;
mod parquet;
mod workbook;

use std::fmt::{Display, Write};

use tempfile::NamedTempFile;

pub use arff::recognises as is_arff;
pub use frame::{FrameCells, FrameColumn};

use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::data::files::{Conversion, DataFile, MAX_COPIED_BYTES};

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
    written(file, |lines| match kind {
        Kind::Workbook => workbook::write(file, sheet, lines),
        Kind::Parquet => parquet::write(file, lines),
        Kind::Arff => arff::write(file, lines),
    })
}

pub fn frame_as_text(file: &DataFile, columns: &[FrameColumn]) -> Result<DataFile> {
    written(file, |lines| frame::write(columns, lines))
}

fn written(
    file: &DataFile,
    write: impl FnOnce(&mut Lines) -> Result<Conversion>,
) -> Result<DataFile> {
    let folder = std::env::temp_dir();
    let mut builder = csv::WriterBuilder::new();
    builder.delimiter(Conversion::DELIMITER).flexible(true).buffer_capacity(1 << 16);
    let writer = builder.from_writer(NamedTempFile::new().at(&folder)?);
    let mut lines = Lines { file, writer, count: 0, bytes: 0 };
    let conversion = write(&mut lines)?;
    let text = lines.writer.into_inner().map_err(|error| error.into_error()).at(&folder)?;
    Ok(file.converted(text, conversion))
}

/// The text while it is being written.
struct Lines<'a> {
    file: &'a DataFile,
    writer: csv::Writer<NamedTempFile>,
    count: u64,
    bytes: u64,
}

impl Lines<'_> {
    /// Writes `cells` as line `number`, which counts from 1.
    fn write<'a>(&mut self, number: u64, cells: impl IntoIterator<Item = &'a str>) -> Result<()> {
        while self.count + 1 < number {
            self.write(self.count + 1, [""])?;
        }
        let failed =
            |error: csv::Error| Error::Io { path: std::env::temp_dir(), source: error.into() };
        for cell in cells {
            self.bytes += cell.len() as u64 + 1;
            if self.bytes > MAX_COPIED_BYTES {
                bad_input!(
                    "{} unpacks to more than the limit of {MAX_COPIED_BYTES} bytes",
                    self.file
                );
            }
            // A break within a cell would move every later row's line.
            if cell.contains(['\n', '\r', '\0']) {
                self.writer.write_field(cell.replace(['\n', '\r', '\0'], " ")).map_err(failed)?;
            } else {
                self.writer.write_field(cell).map_err(failed)?;
            }
        }
        self.count += 1;
        self.writer.write_record(None::<&[u8]>).map_err(failed)
    }
}

/// Appends `number` to `cell` so that it reads the same under either decimal mark.
fn write_number(cell: &mut String, number: impl Display) {
    write!(cell, "{number}").expect("a string takes any text");
    // 1.234 could also be a thousand and more.
    if cell.len() > 4 && cell.as_bytes()[cell.len() - 4] == b'.' {
        cell.push('0');
    }
}

/// As pandas writes them.
fn truth(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}
