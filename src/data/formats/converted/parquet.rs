//! Apache Parquet, with a value in each cell.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::basic::{Compression, ConvertedType, Repetition};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescPtr;

use super::{Lines, NUMBER_BYTES, truth, write_double, write_number};
use crate::base::error::{Error, Result, bad_input};
use crate::base::memory;
use crate::data::files::{Conversion, DataFile};
use crate::data::values::check_size;

/// What the reader keeps for each column, besides its pages.
const BYTES_PER_COLUMN: f64 = 50e3;
/// About how many cells are decoded at a time.
const BATCH_CELLS: usize = 1 << 16;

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
    let schema = reader.metadata().file_metadata().schema_descr();
    let batch = BATCH_CELLS.div_ceil(columns.len().max(1));
    for index in 0..reader.num_row_groups() {
        let group = reader.get_row_group(index).map_err(damaged)?;
        let column = |at| {
            let reader = group.get_column_reader(at).map_err(damaged)?;
            Ok(Column { description: schema.column(at), reader })
        };
        let mut columns = (0..columns.len()).map(column).collect::<Result<Vec<_>>>()?;
        let total = group.metadata().num_rows().max(0) as usize;
        let mut ready = Vec::new();
        for rows in (0..total).step_by(batch).map(|first| batch.min(total - first)) {
            // The readers share one place in the file, so they take turns.
            let read = || columns.iter_mut().map(|column| column.read(rows)).collect();
            let (next, written): (Result<_, _>, _) =
                rayon::join(read, || write_batch(&ready, lines));
            written?;
            ready = next.map_err(damaged)?;
        }
        write_batch(&ready, lines)?;
    }
    Ok(())
}

fn write_batch(columns: &[Vec<Field>], lines: &mut Lines) -> Result<()> {
    let rows = columns.first().map_or(0, Vec::len);
    let row_bytes = columns.iter().map(|fields| most_bytes(fields)).sum();
    lines.write_all([rows, columns.len()], row_bytes, |row, at, cell| {
        write_cell(cell, &columns[at][row])
    })
}

/// One column of a row group. The library's reader of whole rows is several times as slow.
struct Column {
    description: ColumnDescPtr,
    reader: ColumnReader,
}

impl Column {
    /// Its cells in the next `rows`.
    fn read(&mut self, rows: usize) -> Result<Vec<Field>, ParquetError> {
        use ColumnReader::*;
        let Self { description: of, reader } = self;
        let bytes = |bytes: ByteArray| match of.converted_type() {
            // A text that is left as bytes stays shared with its dictionary.
            ConvertedType::UTF8 if bytes.as_utf8().is_ok() => Ok(Field::Bytes(bytes)),
            _ => Field::convert_byte_array(of, bytes),
        };
        match reader {
            BoolColumnReader(it) => read(it, rows, |value| Ok(Field::Bool(value))),
            Int32ColumnReader(it) => read(it, rows, |value| Ok(Field::convert_int32(of, value))),
            Int64ColumnReader(it) => read(it, rows, |value| Ok(Field::convert_int64(of, value))),
            Int96ColumnReader(it) => read(it, rows, |value| Ok(Field::convert_int96(of, value))),
            FloatColumnReader(it) => read(it, rows, |value| Ok(Field::Float(value))),
            DoubleColumnReader(it) => read(it, rows, |value| Ok(Field::Double(value))),
            ByteArrayColumnReader(it) => read(it, rows, bytes),
            FixedLenByteArrayColumnReader(it) => read(it, rows, |value| bytes(value.into())),
        }
    }
}

fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    convert: impl Fn(T::T) -> Result<Field, ParquetError>,
) -> Result<Vec<Field>, ParquetError> {
    let short = || ParquetError::EOF("a column has too few values".into());
    let (mut levels, mut values) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
    if reader.read_records(rows, Some(&mut levels), None, &mut values)?.0 < rows {
        return Err(short());
    }
    let mut values = values.into_iter();
    let mut fields = Vec::with_capacity(rows);
    for row in 0..rows {
        // A column that cannot have gaps has no levels.
        let is_null = levels.get(row) == Some(&0);
        fields.push(if is_null { Field::Null } else { convert(values.next().ok_or_else(short)?)? });
    }
    Ok(fields)
}

fn most_bytes(fields: &[Field]) -> usize {
    let bytes = |field: &Field| match field {
        Field::Str(text) => text.len(),
        Field::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    fields.iter().map(bytes).fold(NUMBER_BYTES, usize::max)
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
        Field::Double(number) => write_double(cell, *number),
        Field::Decimal(_) => write_number(cell, field),
        Field::Int(number) => cell.push_str(itoa::Buffer::new().format(*number)),
        Field::Long(number) => cell.push_str(itoa::Buffer::new().format(*number)),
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
