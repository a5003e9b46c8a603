//! Apache Parquet, with a value in each cell.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::basic::{Compression, Repetition};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use super::{Lines, truth, write_number};
use crate::base::error::{Error, Result, bad_input};
use crate::base::memory;
use crate::data::files::{Conversion, DataFile};
use crate::data::values::check_size;

/// What the reader keeps for each column, besides its pages.
const BYTES_PER_COLUMN: f64 = 50e3;

pub(super) fn write(file: &DataFile, lines: &mut Lines) -> Result<Conversion> {
    // The library meets some kinds of damage with a panic.
    catch_unwind(AssertUnwindSafe(|| write_rows(file, lines)))
        .unwrap_or_else(|_| bad_input!("{file} is not a whole Parquet file"))?;
    Ok(Conversion { header: Some(true), ..Conversion::default() })
}

fn write_rows(file: &DataFile, lines: &mut Lines) -> Result<()> {
    let damaged =
        |error: ParquetError| Error::Input(format!("{file} is not a whole Parquet file: {error}"));
    let reader = SerializedFileReader::new(file.seekable()?).map_err(damaged)?;
    check(file, &reader)?;
    let columns = reader.metadata().file_metadata().schema().get_fields();
    // pandas keeps an index that has no name under one of its own.
    let names = columns.iter().map(|column| column.name());
    lines.write(1, names.map(|name| if name.starts_with("__index_level_") { "" } else { name }))?;
    let mut cells = vec![String::new(); columns.len()];
    for (row, line) in reader.get_row_iter(None).map_err(damaged)?.zip(2..) {
        for (cell, (_, field)) in cells.iter_mut().zip(row.map_err(damaged)?.get_column_iter()) {
            cell.clear();
            write_cell(cell, field);
        }
        lines.write(line, cells.iter().map(String::as_str))?;
    }
    Ok(())
}

/// Refuses, from its metadata alone, a file that cannot be read as a table.
fn check(file: &DataFile, reader: &SerializedFileReader<File>) -> Result<()> {
    let metadata = reader.metadata();
    let columns = metadata.file_metadata().schema().get_fields();
    for column in columns {
        if column.is_group() || column.get_basic_info().repetition() == Repetition::REPEATED {
            bad_input!(
                "{file}: the column `{}` holds lists or records; give each value its own column",
                column.name()
            );
        }
    }
    let groups = metadata.row_groups();
    let rows: f64 = groups.iter().map(|group| group.num_rows().max(0) as f64).sum();
    check_size(file, rows as usize, columns.len())?;
    for group in groups {
        let mut bytes = 0.0;
        for chunk in group.columns() {
            if matches!(chunk.compression(), Compression::BROTLI(_) | Compression::LZO) {
                bad_input!("{file} is compressed with Brotli or LZO; save it with snappy or zstd");
            }
            bytes += BYTES_PER_COLUMN + 3.0 * chunk.uncompressed_size().max(0) as f64;
        }
        memory::require(format_args!("a row group of {file}, unpacked,"), bytes)?;
    }
    Ok(())
}

fn write_cell(cell: &mut String, field: &Field) {
    match field {
        Field::Null => {}
        Field::Bool(value) => cell.push_str(truth(*value)),
        Field::Float16(number) => write_number(cell, number),
        Field::Float(number) => write_number(cell, number),
        Field::Double(number) => write_number(cell, number),
        Field::Decimal(_) => write_number(cell, field),
        Field::Long(number) => write_number(cell, number),
        Field::Str(text) => cell.push_str(text),
        Field::Bytes(bytes) => cell.push_str(&String::from_utf8_lossy(bytes.data())),
        _ => {
            let text = field.to_string();
            let text = text.trim_end_matches(" +00:00");
            let whole_seconds = text.trim_end_matches(".000000").trim_end_matches(".000");
            cell.push_str(whole_seconds.trim_end_matches(" 00:00:00"));
        }
    }
}
