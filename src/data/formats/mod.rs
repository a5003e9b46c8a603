//! Tells a source's format from its content, and reads any of them into one form.

mod contents;
mod converted;
mod filler;
pub mod images;
mod libsvm;
pub mod npy;
mod npz;
mod pickle;
mod pictures;
pub mod table;
mod unread;

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::PathBuf;

use rand::RngExt;
use rayon::prelude::*;
use zip::ZipArchive;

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
pub use converted::{Columnar, FrameCells, FrameColumn, frame_as_text};
use converted::{Kind, Sheet};
pub use filler::category;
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
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// The height and the width that PNG and JPEG images are brought to.
    pub image_size: Option<[usize; 2]>,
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
    /// Each row's file, if it has one to itself.
    pub files: Vec<PathBuf>,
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
            files: Vec::new(),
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
        if let Some(file) = self.files.get(row as usize) {
            return file.display().to_string();
        }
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

    /// What `each` makes of the cells of every row, on all threads. It is lent a list to work in.
    pub fn map_all<Room, T: Send + Clone + Default>(
        &self,
        each: impl Fn(&[f64], &mut Vec<Room>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let Values::Numbers(numbers) = &self.values else { return Ok(Vec::new()) };
        let width = self.shape.len();
        let size = filler::BATCH_CELLS.div_ceil(width);
        let mut results = vec![T::default(); self.labels.len()];
        results.par_chunks_mut(size).enumerate().try_for_each(|(index, results)| {
            let rows = Vec::from_iter((index * size..).take(results.len()).map(|row| row as u32));
            let mut room = Vec::new();
            numbers.visit(&rows, width, |place, cells| {
                room.clear();
                results[place] = each(cells, &mut room);
            })
        })?;
        Ok(results)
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
enum Format {
    /// A folder in MNIST's or CIFAR's layout.
    Images,
    /// PNG or JPEG: one file, or a folder of them.
    Pictures,
    Npz,
    Libsvm,
    /// Text, or a kind that is converted to it.
    Table(Option<Kind>),
}

impl Format {
    fn of(file: &DataFile) -> Result<Self> {
        if file.arrays.is_some() {
            return Ok(Self::Npz);
        } else if file.conversion.is_some() {
            return Ok(Self::Table(None));
        } else if file.path.is_dir() {
            return Ok(if images::recognises(&file.path) { Self::Images } else { Self::Pictures });
        }
        let start = |content: Bytes, len| {
            let mut start = Vec::new();
            content.take(len).read_to_end(&mut start).reading(&file.path).map(|_| start)
        };
        let bytes = start(file.bytes()?, 512)?;
        if let Some(refusal) = unread::by_start(&bytes) {
            bad_input!("{file} {refusal}");
        }
        Ok(match &*bytes {
            [b'P', b'K', 3 | 5, ..] => Self::of_zip(file)?,
            [0x93, b'N', b'U', b'M', ..] => Self::Npz,
            [b'P', b'A', b'R', b'1', 0x15, ..] => Self::Table(Some(Kind::Parquet)),
            [0x89, b'P', b'N', b'G', ..] | [0xFF, 0xD8, 0xFF, ..] => Self::Pictures,
            [0, 0, 8, 1 | 3, ..] => bad_input!("{file} is one file of an IDX set; name its folder"),
            _ => match &*String::from_utf8_lossy(&start(file.text()?, 1 << 16)?) {
                text if converted::is_arff(text) => Self::Table(Some(Kind::Arff)),
                text if libsvm::recognises(text) => Self::Libsvm,
                _ => Self::Table(None),
            },
        })
    }

    fn of_zip(file: &DataFile) -> Result<Self> {
        let Ok(zip) = ZipArchive::new(BufReader::new(file.seekable()?)) else {
            bad_input!("{file} is not a whole .npz, .xlsx or zip archive")
        };
        let names = zip.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned());
        let names: Vec<String> = names.collect();
        if names.iter().any(|name| name.ends_with(".npy")) {
            Ok(Self::Npz)
        } else if names.iter().any(|name| name.ends_with("workbook.xml")) {
            Ok(Self::Table(Some(Kind::Workbook)))
        } else {
            bad_input!("{file} {}", unread::zip(&names))
        }
    }

    fn is_table(self) -> bool {
        matches!(self, Self::Table(_))
    }
}

/// Calls `read` with the table in `file` as text.
fn with_text<T>(
    file: &DataFile,
    sheet: Sheet,
    read: impl FnOnce(&DataFile) -> Result<T>,
) -> Result<T> {
    match Format::of(file)? {
        Format::Table(Some(kind)) => read(&converted::as_text(file, kind, sheet)?),
        _ => read(file),
    }
}

impl Reading {
    fn chosen_sheet(&self) -> Sheet<'_> {
        self.sheet.as_deref().map_or(Sheet::Only, Sheet::Named)
    }

    /// Refuses the settings that a `file` of this `format` has no use for.
    fn check(&self, file: &DataFile, format: Format) -> Result<()> {
        let of_columns = !self.ignore.is_empty()
            || self.group.is_some()
            || self.layout != Layout::default()
            || self.declared.iter().any(|&(_, categories)| categories);
        if of_columns && !format.is_table() {
            bad_input!(
                "data.ignore, data.group, data.header, data.decimal and categories are for \
                 tables, not {file}"
            );
        } else if self.label.is_some() && !format.is_table() && format != Format::Npz {
            bad_input!("data.label has nothing to choose in {file}");
        } else if self.sheet.is_some() && format != Format::Table(Some(Kind::Workbook)) {
            bad_input!("data.sheet is for workbooks, not {file}");
        } else if self.image_size.is_some() && format != Format::Pictures {
            bad_input!("data.image_size is for folders of PNG or JPEG images, not {file}");
        }
        Ok(())
    }
}

/// Reads a source to train on.
pub fn read(file: &DataFile, test: Option<&DataFile>, reading: &Reading) -> Result<Rows> {
    let format = Format::of(file)?;
    reading.check(file, format)?;
    if let Some(test) = test {
        let other = Format::of(test)?;
        if file.path.is_dir() || !(other == format || other.is_table() && format.is_table()) {
            bad_input!("data.test needs two files of one format, not {file} and {test}");
        }
    }
    match format {
        Format::Images => images::read_folder(&file.path),
        Format::Pictures if file.path.is_dir() => pictures::read(&file.path, reading.image_size),
        Format::Pictures => {
            bad_input!("{file} is one image; name a folder with a subfolder for each class")
        }
        Format::Npz if file.arrays.is_some() => npz::read_lent(file, test),
        Format::Npz => npz::read(file, test, reading.label.as_deref()),
        Format::Libsvm => libsvm::read(file, test, None),
        Format::Table(_) => with_text(file, reading.chosen_sheet(), |file| match test {
            Some(test) => {
                let sheet = reading.sheet.as_deref().map_or(Sheet::Only, Sheet::Preferably);
                with_text(test, sheet, |test| table::read(file, Some(test), reading))
            }
            None => table::read(file, None, reading),
        }),
    }
}

/// The column that is taken for the label of `file`, if that is a table and the user named none.
pub fn guessed_label(file: &DataFile, reading: &Reading) -> Option<String> {
    let is_guessed = reading.label.is_none() && Format::of(file).ok()?.is_table();
    let guess = || with_text(file, reading.chosen_sheet(), |file| table::label_name(file, reading));
    is_guessed.then(guess)?.ok()
}

/// Reads new examples, which need no labels, for a run that used `columns` of a source with
/// `header`, or else images of this `shape`.
pub fn read_new(
    file: &DataFile,
    header: &Header,
    columns: Vec<Column>,
    sparse: Option<Sparse>,
    shape: Shape,
) -> Result<Rows> {
    let format = Format::of(file)?;
    if !format.is_table() && header.label.is_some() {
        bad_input!("the run learnt from a table, so {file} must be one too");
    } else if format.is_table() && columns.is_empty() {
        bad_input!(
            "the run learnt from images, so {file} must be an image, a folder, or an .npz or .npy file"
        );
    } else if sparse.is_some() != (format == Format::Libsvm) {
        bad_input!("only one of the run's source and {file} is in LIBSVM format");
    }
    match format {
        Format::Images => images::read_folder(&file.path),
        Format::Pictures if shape.is_image() => pictures::read_new(&file.path, shape),
        Format::Pictures => {
            bad_input!("the run learnt from rows of {shape}, and {file} has images")
        }
        Format::Npz => match &file.arrays {
            Some((inputs, _)) => npz::unlabelled(inputs),
            None => npz::read_new(file),
        },
        Format::Libsvm => libsvm::read(file, None, sparse),
        Format::Table(_) => {
            let sheet = header.sheet.as_deref().map_or(Sheet::Only, Sheet::Preferably);
            with_text(file, sheet, |file| table::read_new(file, header, columns))
        }
    }
}
