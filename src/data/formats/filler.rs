//! Turns a table's cells into the numbers that stand for them, a batch of rows at a time.

use std::borrow::Cow;

use csv::StringRecord;

use super::Rows;
use super::contents::unit_key;
use super::converted::{ColumnBatch, spelt};
use crate::base::error::{Error, Result, bad_input};
use crate::base::memory;
use crate::data::columns::{Column, as_toml};
use crate::data::number::split_unit;
use crate::data::values::{Numbers, Values, check_size};
use crate::data::{Cell, DataFile, DecimalMark, Delimited, Shape};

/// About how many cells are read while the batch before them is converted.
pub const BATCH_CELLS: usize = 1 << 17;
/// A batch of text also ends at this many bytes, in case the cells are long.
const BATCH_BYTES: usize = 1 << 24;

/// A cell, as its format has it.
#[derive(Clone, Copy)]
pub enum Written<'a> {
    Text(&'a str),
    /// NaN is an empty cell.
    Number(f64),
}

impl<'a> Written<'a> {
    /// As a text table would have it.
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Number(number) if number.is_nan() => "".into(),
            Self::Number(number) => spelt(number).into(),
        }
    }

    fn is(self, name: &str) -> bool {
        matches!(self, Self::Text(text) if text.trim() == name)
    }
}

/// Some rows of a table, which count from 0.
pub trait Batch: Default + Send + Sync {
    fn len(&self) -> usize;

    /// Where a user finds `row`.
    fn line(&self, row: usize) -> u64;

    fn cell(&self, row: usize, at: usize) -> Written<'_>;
}

/// Rows of text, each with its line.
type TextBatch = Vec<(u64, StringRecord)>;

impl Batch for TextBatch {
    fn len(&self) -> usize {
        self.len()
    }

    fn line(&self, row: usize) -> u64 {
        self[row].0
    }

    #[inline]
    fn cell(&self, row: usize, at: usize) -> Written<'_> {
        Written::Text(&self[row].1[at])
    }
}

/// Gathers the rows of one or more tables.
#[derive(Default)]
pub struct Filler {
    pub columns: Vec<Column>,
    pub label: Column,
    numbers: Numbers,
    pub labels: Vec<f64>,
    lines: Vec<u32>,
    pub unlabelled: Vec<u32>,
    /// The first label that is a word for "missing" and not simply empty, and where it stands.
    doubtful_label: Option<(String, String)>,
}

impl Filler {
    pub fn new(columns: Vec<Column>, label: Column) -> Self {
        Self { columns, label, ..Self::default() }
    }

    pub fn into_rows(self) -> Rows {
        let rows =
            Rows::new(Shape::flat(self.columns.len()), Values::Numbers(self.numbers), self.labels);
        Rows {
            columns: self.columns,
            label: self.label,
            lines: self.lines,
            unlabelled: self.unlabelled,
            ..rows
        }
    }

    /// Among labels that are text, `NA` may as well be North America as missing.
    pub fn ask_about_missing_label(&self) -> Result<()> {
        let (Some((word, place)), Some(texts)) = (&self.doubtful_label, &self.label.texts) else {
            return Ok(());
        };
        if texts.names.iter().all(|name| Cell::read(name, Some(DecimalMark::Point)) != Cell::Text) {
            return Ok(());
        }
        let mut names: Vec<&String> = texts.names.iter().take(50).collect();
        names.sort();
        bad_input!(
            "{place}: the label `{}` is `{word}`, which may be a class or may mean missing; to \
             keep those rows set data.classes = {}, or to leave them out data.classes = {}",
            self.label.name,
            as_toml(names.iter().copied().chain([word])),
            as_toml(names.iter().copied())
        )
    }

    /// `places` has each column's place in `table`. An ID may have none.
    pub fn append(
        &mut self,
        mut table: Delimited,
        file: &DataFile,
        places: &[Option<usize>],
        label_at: Option<usize>,
    ) -> Result<()> {
        let reading = RowReading { file, places, label_at, decimal: table.decimal };
        match file.conversion.as_ref().and_then(|conversion| conversion.columnar.as_ref()) {
            Some(columnar) => {
                let mut batches = columnar.batches(file)?;
                self.append_batches(&reading, |batch: &mut ColumnBatch| {
                    *batch = batches.next().transpose()?.unwrap_or_default();
                    Ok(())
                })
            }
            None => self.append_batches(&reading, |batch| split_rows(&mut table, batch)),
        }
    }

    /// `read` puts the next rows in place of earlier ones, and none at the end.
    fn append_batches<B: Batch>(
        &mut self,
        reading: &RowReading,
        mut read: impl FnMut(&mut B) -> Result<()> + Send,
    ) -> Result<()> {
        let RowReading { file, places, .. } = reading;
        let [mut ready, mut next] = [B::default(), B::default()];
        let [mut values, mut unstored] = [Vec::new(), Vec::new()];
        let mut numbers = std::mem::take(&mut self.numbers);
        loop {
            let convert = |row| {
                self.convert(reading, &ready, row, &mut values).map_err(|problem| Error::Row {
                    path: file.path.clone(),
                    line: ready.line(row),
                    problem,
                })
            };
            // Converting is the slowest part, so the other thread also stores the batch before.
            let (split, converted) = rayon::join(
                || numbers.append(&unstored).and_then(|()| read(&mut next)),
                || (0..ready.len()).try_for_each(convert),
            );
            converted?;
            split?;
            check_size(file, self.labels.len(), places.len())?;
            let texts = self.columns.iter().filter_map(|column| column.texts.as_ref());
            memory::require(
                format_args!("the text in {file}"),
                texts.map(|texts| texts.memory()).sum(),
            )?;
            if next.len() == 0 {
                self.numbers = numbers;
                return self.numbers.append(&values);
            }
            std::mem::swap(&mut values, &mut unstored);
            values.clear();
            std::mem::swap(&mut ready, &mut next);
        }
    }

    fn convert(
        &mut self,
        reading: &RowReading,
        batch: &impl Batch,
        row: usize,
        values: &mut Vec<f64>,
    ) -> Result<(), String> {
        let line = batch.line(row);
        let mut label = f64::NAN;
        if let Some(at) = reading.label_at {
            let written = batch.cell(row, at);
            if written.is(&self.label.name) && self.repeats_header(batch, row, reading.places) {
                return Ok(());
            }
            label = stored(&mut self.label, written, reading.decimal).map_err(|problem| {
                format!("{problem}; for classes, set data.task = \"classify\"")
            })?;
            if label.is_nan() {
                self.unlabelled.push(self.labels.len() as u32);
                let written = written.text().trim().to_owned();
                if !written.is_empty() && self.doubtful_label.is_none() {
                    self.doubtful_label = Some((written, format!("{}, line {line}", reading.file)));
                }
                return Ok(());
            }
        }
        self.labels.push(label);
        self.lines.push(line as u32);
        for (column, at) in self.columns.iter_mut().zip(reading.places) {
            let fix = |problem| {
                format!(
                    "{problem}; or call it a \"category\" in data.columns, or list it in \
                     data.ignore"
                )
            };
            let written = at.map_or(Written::Text(""), |at| batch.cell(row, at));
            values.push(stored(column, written, reading.decimal).map_err(fix)?);
        }
        Ok(())
    }

    /// Files joined end to end have their header again.
    fn repeats_header(&self, batch: &impl Batch, row: usize, places: &[Option<usize>]) -> bool {
        let is_name = |(column, at): (&Column, &Option<usize>)| {
            at.is_some_and(|at| batch.cell(row, at).is(&column.name))
        };
        self.columns.iter().zip(places).filter(|(column, _)| !column.is_id).all(is_name)
    }
}

/// Where the cells of one file's rows lie, and how its numbers are spelt.
struct RowReading<'a> {
    file: &'a DataFile,
    places: &'a [Option<usize>],
    label_at: Option<usize>,
    decimal: Option<DecimalMark>,
}

/// Fills `rows` with the table's next ones.
fn split_rows(table: &mut Delimited, rows: &mut TextBatch) -> Result<()> {
    let size = BATCH_CELLS.div_ceil(table.names.len());
    let bytes_of = |row: &StringRecord| row.as_slice().len() + 8 * row.len();
    // A record keeps the room that it once needed, so a long one is not used again.
    rows.retain(|(_, row)| bytes_of(row) * size <= 4 * BATCH_BYTES);
    rows.resize_with(size, Default::default);
    let mut count = 0;
    let mut bytes = 0;
    while count < size && bytes < BATCH_BYTES && table.next_row(&mut rows[count].1)? {
        rows[count].0 = table.line(&rows[count].1);
        bytes += bytes_of(&rows[count].1);
        count += 1;
    }
    rows.truncate(count);
    Ok(())
}

/// The name of the category that `text` spells, so that `1`, `+1` and `1.0` are one. `None` if it
/// is missing.
pub fn category(text: &str, decimal: Option<DecimalMark>) -> Option<Cow<'_, str>> {
    let text = text.trim();
    match Cell::read(text, decimal) {
        Cell::Number(number) if number.abs() < 1e15 => Some((number + 0.0).to_string().into()),
        // A dash stands for a missing number, but is a fine name for a class.
        Cell::Missing if text != "-" && text != "." => None,
        _ => Some(text.into()),
    }
}

/// The number that stands for a cell of `column`.
#[inline]
fn stored(column: &mut Column, cell: Written, decimal: Option<DecimalMark>) -> Result<f64, String> {
    match cell {
        Written::Number(number) if column.texts.is_none() && number.abs() <= f32::MAX.into() => {
            Ok(number)
        }
        Written::Number(_) => stored_text(column, &cell.text(), decimal),
        Written::Text(text) => stored_text(column, text, decimal),
    }
}

#[inline]
fn stored_text(
    column: &mut Column,
    text: &str,
    decimal: Option<DecimalMark>,
) -> Result<f64, String> {
    if let Some(texts) = &mut column.texts {
        // A word that has named a category once does so again. A number is spelt anew first.
        if text.starts_with(|letter: char| letter.is_ascii_alphabetic())
            && let Some(number) = texts.number_again(text)
        {
            return Ok(number as f64);
        }
        let declared =
            || texts.not_missing.iter().any(|name| name == text.trim()).then(|| text.trim().into());
        return Ok(category(text, decimal)
            .or_else(declared)
            .map_or(f64::NAN, |name| texts.number(&name) as f64));
    }
    let mut number = text;
    if let Some(unit) = &column.unit
        && let Some((bare, written)) = split_unit(text)
        && (written == unit || unit_key(written) == unit_key(unit))
    {
        number = bare;
    }
    let problem = match Cell::read(number, decimal) {
        Cell::Number(number) if number.abs() <= f32::MAX.into() => return Ok(number),
        Cell::Missing => return Ok(f64::NAN),
        Cell::Number(_) => "which is too large to train on; correct it",
        Cell::Ambiguous => "which depends on the decimal mark; set data.decimal to \".\" or \",\"",
        Cell::Text => "among numbers; correct it",
    };
    Err(format!("the column `{}` has `{}`, {problem}", column.name, text.trim()))
}
