//! Tells a source's format from its content, and reads any of them into one form.

pub mod images;
mod libsvm;
pub mod npy;
mod npz;
mod pickle;
pub mod table;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use rand::RngExt;

use super::columns::Column;
use super::config::TaskName;
use super::delimited::Layout;
use super::examples::Shape;
use super::files::{Bytes, DataFile};
use super::values::Values;
use crate::base::error::{AtPath, Result, bad_input};
use crate::base::memory;
use crate::base::random::Stream;
use crate::data::encoding::Encoder;
pub use libsvm::Sparse;
pub use table::Header;

/// The settings that decide how a source's files are read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub test: Option<PathBuf>,
    pub label: Option<String>,
    pub task: Option<TaskName>,
    pub ignore: Vec<String>,
    /// The columns that the user declared, and whether each holds categories.
    pub declared: Vec<(String, bool)>,
    /// The categories that the user listed for each column, by its folded name.
    pub categories: BTreeMap<String, Vec<String>>,
    /// Whether `data.classes` is set, and which of its names are spellings of "missing".
    pub classes: Option<Vec<String>>,
    /// The column that `data.group` names.
    pub group: Option<String>,
    pub layout: Layout,
}

/// Examples as their files have them.
pub struct Rows {
    pub shape: Shape,
    pub values: Values,
    /// One for each value of a row, or none for images.
    pub columns: Vec<Column>,
    /// Of a text table.
    pub header: Option<Header>,
    /// For a format that leaves out zeros, so that only the rows show how many columns there are.
    pub sparse: Option<Sparse>,
    pub label: Column,
    /// One for each row. New examples may have none, which is NaN.
    pub labels: Vec<f64>,
    /// Each row's line in its file, for a format that has lines.
    pub lines: Vec<u32>,
    /// For each row that was dropped for having no label, how many were kept before it.
    pub unlabelled: Vec<u32>,
    /// The number of classes, where the format fixes it.
    pub fixed_classes: Option<u8>,
    /// The rows from this one on are the source's own test set.
    pub test_from: Option<usize>,
    pub notes: Vec<String>,
}

impl Rows {
    fn new(shape: Shape, values: Values, labels: Vec<f64>) -> Self {
        Self {
            shape,
            values,
            columns: Vec::new(),
            header: None,
            sparse: None,
            label: Column { name: "label".into(), ..Column::default() },
            labels,
            lines: Vec::new(),
            unlabelled: Vec::new(),
            fixed_classes: None,
            test_from: None,
            notes: Vec::new(),
        }
    }

    /// How many rows come before the source's own test set.
    pub fn training_rows(&self) -> usize {
        self.test_from.unwrap_or(self.labels.len())
    }

    /// The line of `row` in its file, or else its place there, from 1.
    pub fn line(&self, row: u32) -> usize {
        let row = row as usize;
        let place = row.checked_sub(self.training_rows()).unwrap_or(row) + 1;
        self.lines.get(row).map_or(place, |&line| line as usize)
    }

    /// Where a user finds `row`, such as `line 7` or `test example 12`.
    pub fn place(&self, row: u32) -> String {
        let part = if row as usize >= self.training_rows() { "test " } else { "" };
        let noun = if self.lines.is_empty() { "example" } else { "line" };
        format!("{part}{noun} {}", self.line(row))
    }

    /// Shows `visit` the cells of every row, unless they are pixels.
    pub fn visit_all(&self, mut visit: impl FnMut(&[f64])) -> Result<()> {
        let Values::Numbers(numbers) = &self.values else { return Ok(()) };
        numbers.visit(&Vec::from_iter(0..self.labels.len() as u32), self.shape.len(), |_, cells| {
            visit(cells)
        })
    }

    /// Rows at random, rising, that have about so many `cells` in all. A smaller table gives every
    /// row.
    pub fn sample(&self, cells: usize) -> Vec<u32> {
        let share = (cells / self.columns.len().max(1)) as f64 / self.labels.len() as f64;
        let mut rng = Stream::new(0, "sample of rows").rng();
        (0..self.labels.len() as u32).filter(|_| rng.random::<f64>() < share).collect()
    }

    /// Writes the inputs of `rows`, which are rising, one after another and before any feature map.
    pub fn read(&self, rows: &[u32], encoder: Option<&Encoder>, inputs: &mut [f32]) -> Result<()> {
        let from = self.shape.len();
        let to = inputs.len() / rows.len().max(1);
        match &self.values {
            Values::Pixels(pixels) => {
                for (&row, inputs) in rows.iter().zip(inputs.chunks_exact_mut(from)) {
                    let pixels = &pixels[row as usize * from..][..from];
                    inputs
                        .iter_mut()
                        .zip(pixels)
                        .for_each(|(input, &pixel)| *input = f32::from(pixel) / 255.0);
                }
                Ok(())
            }
            Values::Numbers(numbers) => numbers.visit(rows, from, |place, cells| {
                let inputs = &mut inputs[place * to..][..to];
                match encoder {
                    Some(encoder) => encoder.encode(cells, inputs),
                    None => {
                        inputs.iter_mut().zip(cells).for_each(|(input, &cell)| *input = cell as f32)
                    }
                }
            }),
        }
    }

    /// Every row's cell in column `at`.
    pub fn column(&self, at: usize) -> Result<Vec<f64>> {
        let mut column = Vec::with_capacity(self.labels.len());
        self.visit_all(|cells| column.push(cells[at]))?;
        Ok(column)
    }

    /// For each column, its cells in `rows`, which are rising.
    pub fn cells(&self, rows: &[u32]) -> Result<Vec<Vec<f64>>> {
        let bytes = (8.0 * rows.len() as f64 + 200.0) * self.columns.len() as f64;
        memory::require(
            format_args!("judging {} columns on {} rows", self.columns.len(), rows.len()),
            bytes,
        )?;
        let mut columns: Vec<Vec<f64>> =
            self.columns.iter().map(|_| Vec::with_capacity(rows.len())).collect();
        if let Values::Numbers(numbers) = &self.values {
            numbers.visit(rows, self.shape.len(), |_, cells| {
                columns.iter_mut().zip(cells).for_each(|(column, &cell)| column.push(cell));
            })?;
        }
        Ok(columns)
    }
}

/// Columns of numbers, named by counting from `first`.
pub fn numbered_columns(first: usize, count: usize) -> Vec<Column> {
    (first..first + count)
        .map(|number| Column { name: number.to_string(), ..Column::default() })
        .collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Images,
    Npz,
    Libsvm,
    Table,
}

impl Format {
    pub fn of(file: &DataFile) -> Result<Self> {
        if file.path.is_dir() {
            return Ok(Self::Images);
        }
        let start = |content: Bytes, len| {
            let mut start = Vec::new();
            content.take(len).read_to_end(&mut start).reading(&file.path).map(|_| start)
        };
        Ok(match &*start(file.bytes()?, 4)? {
            [b'P', b'K', 3 | 5, _] | [0x93, b'N', b'U', b'M'] => Self::Npz,
            [0, 0, 8, 1 | 3] => bad_input!("{file} is one file of an IDX set; name its folder"),
            _ if libsvm::recognises(&String::from_utf8_lossy(&start(file.text()?, 1 << 16)?)) => {
                Self::Libsvm
            }
            _ => Self::Table,
        })
    }
}

/// Reads a source to train on.
pub fn read(file: &DataFile, test: Option<&DataFile>, reading: &Reading) -> Result<Rows> {
    let format = Format::of(file)?;
    let of_columns = !reading.ignore.is_empty()
        || reading.group.is_some()
        || reading.layout != Layout::default();
    if format != Format::Table
        && (of_columns || reading.declared.iter().any(|&(_, categories)| categories))
    {
        bad_input!(
            "data.ignore, data.group, data.header, data.decimal and categories are for text \
             tables, not {file}"
        );
    } else if matches!(format, Format::Images | Format::Libsvm) && reading.label.is_some() {
        bad_input!("data.label has nothing to choose in {file}");
    }
    if let Some(test) = test
        && (format == Format::Images || Format::of(test)? != format)
    {
        bad_input!("data.test needs two files of one format, not {file} and {test}");
    }
    match format {
        Format::Images => images::read_folder(&file.path),
        Format::Npz => npz::read(file, test, reading.label.as_deref()),
        Format::Libsvm => libsvm::read(file, test, None),
        Format::Table => table::read(file, test, reading),
    }
}

/// Reads new examples, which need no labels, for a run that used `columns` of a source with
/// `header`.
pub fn read_new(
    file: &DataFile,
    header: &Header,
    columns: Vec<Column>,
    sparse: Option<Sparse>,
) -> Result<Rows> {
    let format = Format::of(file)?;
    if format != Format::Table && header.label.is_some() {
        bad_input!("the run learnt from a text table, so {file} must be one too");
    } else if format == Format::Table && columns.is_empty() {
        bad_input!(
            "the run learnt from images, so {file} must be an .npz or .npy file or a folder"
        );
    } else if sparse.is_some() != (format == Format::Libsvm) {
        bad_input!("only one of the run's source and {file} is in LIBSVM format");
    }
    match format {
        Format::Images => images::read_folder(&file.path),
        Format::Npz => npz::read_new(file),
        Format::Libsvm => libsvm::read(file, None, sparse),
        Format::Table => table::read_new(file, header, columns),
    }
}
