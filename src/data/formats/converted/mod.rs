//! Writes workbooks, Parquet, ARFF and tables in memory out as delimited text, so that one reader
//! judges every table and each format gives the same examples.

mod arff;
mod frame;
mod parquet;
mod workbook;

use std::fmt::{Display, Write as _};
use std::io::{BufWriter, Write as _};
use std::ops::Range;

use gengap_kernel::pieces::piece;
use rayon::prelude::*;
use tempfile::NamedTempFile;

pub use arff::recognises as is_arff;
pub use frame::{FrameCells, FrameColumn};

use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::data::files::{Conversion, DataFile, MAX_COPIED_BYTES};

/// A thread writes about this many bytes of text at a time.
const PIECE_BYTES: usize = 1 << 18;
/// So many pieces are in memory at once.
const PIECES: usize = 16;
/// About the most that a number takes.
const NUMBER_BYTES: usize = 24;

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
    let writer = BufWriter::with_capacity(1 << 16, NamedTempFile::new().at(&folder)?);
    let mut lines = Lines { file, writer, line: Vec::new(), count: 0, bytes: 0 };
    let conversion = write(&mut lines)?;
    let text = lines.writer.into_inner().map_err(|error| error.into_error()).at(&folder)?;
    Ok(file.converted(text, conversion))
}

/// The text while it is being written.
struct Lines<'a> {
    file: &'a DataFile,
    writer: BufWriter<NamedTempFile>,
    /// Room for one line.
    line: Vec<u8>,
    count: u64,
    bytes: u64,
}

impl Lines<'_> {
    /// Writes `cells` as line `number`, which counts from 1.
    fn write<'a>(&mut self, number: u64, cells: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let mut text = std::mem::take(&mut self.line);
        let skipped = number.saturating_sub(self.count + 1);
        text.clear();
        (0..skipped).for_each(|_| push_line(&mut text, [""]));
        push_line(&mut text, cells);
        let appended = self.append(&text, skipped + 1);
        self.line = text;
        appended
    }

    /// Writes so many more `rows` of `width` cells, on all threads. `write_cell` is given a row, a
    /// column and an empty text. No row has much more than `row_bytes`.
    fn write_all(
        &mut self,
        [rows, width]: [usize; 2],
        row_bytes: usize,
        write_cell: impl Fn(usize, usize, &mut String) + Sync,
    ) -> Result<()> {
        let text_of = |rows: Range<usize>| {
            let mut text = Vec::with_capacity(rows.len() * row_bytes);
            let mut cells = vec![String::new(); width];
            for row in rows.clone() {
                for (column, cell) in cells.iter_mut().enumerate() {
                    cell.clear();
                    write_cell(row, column, cell);
                }
                push_line(&mut text, cells.iter().map(String::as_str));
            }
            (text, rows.len() as u64)
        };
        let len = PIECE_BYTES.div_ceil(row_bytes.max(1));
        let at_once = (PIECES * PIECE_BYTES).div_ceil(len * row_bytes.max(1));
        for first in (0..rows.div_ceil(len)).step_by(at_once) {
            let pieces = (first..first + at_once).into_par_iter();
            let texts: Vec<_> = pieces.map(|index| text_of(piece(index, len, rows))).collect();
            texts.iter().try_for_each(|(text, count)| self.append(text, *count))?;
        }
        Ok(())
    }

    /// `text` has `count` whole lines.
    fn append(&mut self, text: &[u8], count: u64) -> Result<()> {
        self.count += count;
        self.bytes += text.len() as u64;
        if self.bytes > MAX_COPIED_BYTES {
            bad_input!("{} unpacks to more than the limit of {MAX_COPIED_BYTES} bytes", self.file);
        }
        self.writer
            .write_all(text)
            .map_err(|source| Error::Io { path: std::env::temp_dir(), source })
    }
}

/// Appends `cells` as one line.
fn push_line<'a>(text: &mut Vec<u8>, cells: impl IntoIterator<Item = &'a str>) {
    let start = text.len();
    for cell in cells {
        if cell.bytes().any(|byte| matches!(byte, Conversion::DELIMITER | b'"' | ..b' ')) {
            // A break within a cell would move every later row's line.
            let cell = cell.replace(['\n', '\r', '\0'], " ").replace('"', "\"\"");
            text.extend_from_slice(format!("\"{cell}\"").as_bytes());
        } else {
            text.extend_from_slice(cell.as_bytes());
        }
        text.push(Conversion::DELIMITER);
    }
    text.truncate(start.max(text.len().saturating_sub(1)));
    if text.len() == start {
        // The reader would not count an empty line.
        text.extend_from_slice(b"\"\"");
    }
    text.push(b'\n');
}

/// Appends `number` to `cell` so that it reads the same under either decimal mark.
fn write_number(cell: &mut String, number: impl Display) {
    write!(cell, "{number}").expect("a string takes any text");
    settle_mark(cell);
}

/// The same, several times as fast for the usual sizes.
fn write_double(cell: &mut String, number: f64) {
    if !(1e-4..1e15).contains(&number.abs()) {
        write_number(cell, number);
    } else if number == number as i64 as f64 {
        cell.push_str(itoa::Buffer::new().format(number as i64));
    } else {
        cell.push_str(zmij::Buffer::new().format_finite(number));
        settle_mark(cell);
    }
}

/// 1.234 could also be a thousand and more.
fn settle_mark(cell: &mut String) {
    if cell.len() > 4 && cell.as_bytes()[cell.len() - 4] == b'.' {
        cell.push('0');
    }
}

/// As pandas writes them.
fn truth(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::Cell;

    proptest! {
        #[test]
        fn any_cells_read_back_but_for_their_breaks(
            cells in prop::collection::vec("[a\"\t,; \n\r\u{1f}é]{0,4}", 1..5),
        ) {
            let mut text = Vec::new();
            push_line(&mut text, cells.iter().map(String::as_str));
            let mut builder = csv::ReaderBuilder::new();
            let reader = builder.delimiter(Conversion::DELIMITER).has_headers(false);
            let rows = Vec::from_iter(reader.from_reader(&*text).into_records().map(Result::unwrap));
            let unbroken = cells.iter().map(|cell| cell.replace(['\n', '\r'], " "));
            prop_assert_eq!(rows, [csv::StringRecord::from_iter(unbroken)]);
        }

        #[test]
        fn a_number_reads_back_with_no_mark_known(digits: i32, exponent in -20..20) {
            let number = f64::from(digits) / 10f64.powi(exponent);
            let mut cell = String::new();
            write_double(&mut cell, number);
            prop_assert_eq!(Cell::read(&cell, None), Cell::Number(number));
        }
    }
}
