//! Apache Parquet, with a value in each cell.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ahash::HashMap;
use parquet::basic::{Compression, Encoding, Repetition};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescPtr;

use super::columnar::{ColumnBatch, ColumnBatches, Columnar, FrameCells};
use super::lines::{Lines, check_text_size, spelt, truth};
use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::base::memory;
use crate::data::files::{Conversion, DataFile};
use crate::data::formats::filler::BATCH_CELLS;
use crate::data::values::check_size;

/// What the reader keeps for each column, besides its pages.
const BYTES_PER_COLUMN: f64 = 50e3;
/// The most that one batch's texts may come to, where the library copies each.
const COPIED_BYTES: usize = 1 << 27;
/// A longer whole number may be an ID, and keeps its digits as text.
const LARGEST_EXACT: u64 = 1 << 53;

pub(super) fn write(file: &DataFile, lines: &mut Lines) -> Result<Conversion> {
    let content = file.seekable()?;
    let reader = open(file, &content)?;
    let columns = reader.metadata().file_metadata().schema().get_fields();
    // pandas keeps an index that has no name under one of its own.
    let names = columns.iter().map(|column| column.name());
    let names = names.map(|name| if name.starts_with("__index_level_") { "" } else { name });
    let columnar = Columnar::Parquet(content);
    columnar.write_start(file, &Vec::from_iter(names), lines)?;
    Ok(Conversion { header: Some(true), columnar: Some(columnar), ..Conversion::default() })
}

pub(super) fn batches<'a>(file: &'a DataFile, content: &File) -> Result<ColumnBatches<'a>> {
    let mut reading = Reading {
        file,
        reader: open(file, content)?,
        next_group: 0,
        columns: Vec::new(),
        batch_rows: 0,
        rows_left: 0,
        rows_read: 0,
        bytes: 0,
    };
    Ok(Box::new(std::iter::from_fn(move || guarded(file, || reading.next_batch()).transpose())))
}

fn open(file: &DataFile, content: &File) -> Result<SerializedFileReader<File>> {
    guarded(file, || {
        let content = content.try_clone().reading(&file.path)?;
        let reader = SerializedFileReader::new(content).map_err(|error| damaged(file, error))?;
        check(file, &reader).map(|()| reader)
    })
}

/// The library meets some kinds of damage with a panic.
fn guarded<T>(file: &DataFile, read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| bad_input!("{file} is not a whole Parquet file"))
}

fn damaged(file: &DataFile, error: ParquetError) -> Error {
    Error::Input(format!("{file} is not a whole Parquet file: {error}"))
}

/// A file that is being read. The library's reader of whole rows is several times as slow.
struct Reading<'a> {
    file: &'a DataFile,
    reader: SerializedFileReader<File>,
    next_group: usize,
    /// These three are of the present row group.
    columns: Vec<(ColumnDescPtr, ColumnReader)>,
    batch_rows: usize,
    rows_left: usize,
    rows_read: usize,
    /// Of all the texts so far, since one in a dictionary may be repeated without end.
    bytes: u64,
}

impl Reading<'_> {
    fn next_batch(&mut self) -> Result<Option<ColumnBatch>> {
        while self.rows_left == 0 || self.columns.is_empty() {
            if self.next_group == self.reader.num_row_groups() {
                return Ok(None);
            }
            self.begin_group().map_err(|error| damaged(self.file, error))?;
        }
        let rows = self.batch_rows.min(self.rows_left);
        let mut part = Part { file: self.file, rows, bytes: &mut self.bytes };
        let columns = self.columns.iter_mut().map(|(of, reader)| part.of_column(of, reader));
        let batch = ColumnBatch::new(columns.collect::<Result<_>>()?, self.rows_read);
        self.rows_left -= rows;
        self.rows_read += rows;
        Ok(Some(batch))
    }

    fn begin_group(&mut self) -> Result<(), ParquetError> {
        let group = self.reader.get_row_group(self.next_group)?;
        let schema = group.metadata().schema_descr();
        let column = |at| Ok((schema.column(at), group.get_column_reader(at)?));
        self.columns =
            (0..schema.num_columns()).map(column).collect::<Result<_, ParquetError>>()?;
        self.batch_rows = batch_rows(group.metadata());
        self.rows_left = group.metadata().num_rows().max(0) as usize;
        self.next_group += 1;
        Ok(())
    }
}

/// A text that is coded by how it differs from the one before may be as long as its whole column.
fn batch_rows(group: &RowGroupMetaData) -> usize {
    let by_difference = group
        .columns()
        .iter()
        .filter(|chunk| chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY));
    let most_bytes: usize = by_difference.map(|it| it.uncompressed_size().max(0) as usize).sum();
    (BATCH_CELLS / group.num_columns().max(1)).min(COPIED_BYTES / most_bytes.max(1)).max(1)
}

/// The next `rows` of each column.
struct Part<'a> {
    file: &'a DataFile,
    rows: usize,
    bytes: &'a mut u64,
}

impl Part<'_> {
    fn of_column(&mut self, of: &ColumnDescPtr, reader: &mut ColumnReader) -> Result<FrameCells> {
        use ColumnReader::*;
        match reader {
            BoolColumnReader(it) => self.read(it, |&value| Ok(Field::Bool(value))),
            Int32ColumnReader(it) => self.read(it, |&value| Ok(Field::convert_int32(of, value))),
            Int64ColumnReader(it) => self.read(it, |&value| Ok(Field::convert_int64(of, value))),
            Int96ColumnReader(it) => self.read(it, |&value| Ok(Field::convert_int96(of, value))),
            FloatColumnReader(it) => self.read(it, |&value| Ok(Field::Float(value))),
            DoubleColumnReader(it) => self.read(it, |&value| Ok(Field::Double(value))),
            ByteArrayColumnReader(it) => {
                self.read(it, |value| Field::convert_byte_array(of, value.clone()))
            }
            FixedLenByteArrayColumnReader(it) => {
                self.read(it, |value| Field::convert_byte_array(of, value.clone().into()))
            }
        }
    }

    fn read<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        field: impl Fn(&T::T) -> Result<Field, ParquetError>,
    ) -> Result<FrameCells> {
        let damaged = |error| damaged(self.file, error);
        let mut levels = Vec::with_capacity(self.rows);
        let mut values = Vec::with_capacity(self.rows);
        let (rows, ..) = reader
            .read_records(self.rows, Some(&mut levels), None, &mut values)
            .map_err(damaged)?;
        if rows != self.rows || values.len() + levels.iter().filter(|&&it| it == 0).count() != rows
        {
            return Err(damaged(ParquetError::EOF("a column has too few values".into())));
        }
        let numbers = values.iter().map(|value| number(&field(value).ok()?));
        if let Some(numbers) = numbers.collect() {
            return Ok(FrameCells::Numbers(with_gaps(numbers, &levels, f64::NAN)));
        }
        *self.bytes += values.iter().map(|value| value.as_bytes().len() as u64).sum::<u64>();
        check_text_size(self.file, *self.bytes)?;
        let mut texts = Vec::new();
        let mut places = Vec::with_capacity(values.len());
        let mut known = HashMap::default();
        for value in &values {
            let place = *known.entry(value.as_bytes()).or_insert(texts.len());
            if place == texts.len() {
                texts.push(text(field(value).map_err(damaged)?));
            }
            places.push(place as u32);
        }
        Ok(FrameCells::Texts { texts, places: with_gaps(places, &levels, u32::MAX) })
    }
}

/// `values`, with a `gap` for each of `levels` that is 0. A column that cannot have gaps has none.
fn with_gaps<T: Copy>(values: Vec<T>, levels: &[i16], gap: T) -> Vec<T> {
    if levels.len() <= values.len() {
        return values;
    }
    let mut values = values.into_iter();
    levels
        .iter()
        .map(|&level| if level == 0 { gap } else { values.next().unwrap_or(gap) })
        .collect()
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

#[inline(always)]
fn number(field: &Field) -> Option<f64> {
    match *field {
        Field::Double(number) => Some(number),
        Field::Int(number) => Some(number.into()),
        Field::Long(number) if number.unsigned_abs() <= LARGEST_EXACT => Some(number as f64),
        // Its shortest digits are what a text table would have.
        Field::Float(number) => number.to_string().parse().ok(),
        _ => None,
    }
}

fn text(field: Field) -> String {
    match field {
        Field::Bool(value) => truth(value).into(),
        Field::Float16(number) => spelt(number),
        Field::Decimal(_) => spelt(field),
        Field::Str(text) => text,
        Field::Bytes(bytes) => String::from_utf8_lossy(bytes.data()).into_owned(),
        _ => {
            let text = field.to_string();
            let text = text.trim_end_matches(" +00:00");
            let whole_seconds = text.trim_end_matches(".000000").trim_end_matches(".000");
            whole_seconds.trim_end_matches(" 00:00:00").into()
        }
    }
}
