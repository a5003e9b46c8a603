//! Reads examples from NumPy's `.npz` archives, as `savez` and `savez_compressed` write them, and
//! from arrays in memory.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use super::npy::Array;
use super::{Rows, category, numbered_columns};
use crate::base::error::{AtPath, Result, bad_input};
use crate::base::memory;
use crate::data::values::{Numbers, Values, check_size};
use crate::data::{DataFile, DecimalMark, Shape};

const INPUTS: [&str; 7] = ["x", "data", "features", "images", "inputs", "embeddings", "arr0"];
const LABELS: [&str; 6] = ["y", "label", "labels", "target", "targets", "arr1"];

struct Archive {
    zip: ZipArchive<BufReader<File>>,
    path: PathBuf,
    names: Vec<String>,
}

impl Archive {
    fn open(file: &DataFile) -> Result<Self> {
        let path = &file.path;
        let Ok(zip) = ZipArchive::new(BufReader::new(file.seekable()?)) else {
            bad_input!(
                "{} is not a whole .npz archive; write one with numpy.savez(file, x=x, y=y)",
                path.display()
            )
        };
        let names = zip.file_names_raw().map(String::from_utf8_lossy);
        let names = names.map(|name| name.trim_end_matches(".npy").to_owned()).collect();
        Ok(Self { zip, path: path.to_owned(), names })
    }

    /// The array that has one of `roles` in the training or the test part, like `X`, `x_train` or
    /// `test_labels`.
    fn find(&self, roles: &[&str], test: bool) -> Option<usize> {
        let bare = |name: &str| {
            name.to_lowercase().replace(['_', '-'], "").replace("train", "").replace("test", "")
        };
        let fits = |name: &str, role| {
            name.to_lowercase().contains("test") == test && bare(name) == bare(role)
        };
        roles.iter().find_map(|role| self.names.iter().position(|name| fits(name, role)))
    }

    fn array(&mut self, index: Option<usize>, wanted: &str) -> Result<Array> {
        let path = self.path.display();
        let Some(index) = index else {
            bad_input!("{path} has no array of {wanted}; it has {}", self.names.join(", "))
        };
        let name = format!("the array `{}` of {path}", self.names[index]);
        let stored = stored_bytes(&self.path);
        let mut entry = self.zip.by_index(index).reading(&self.path)?;
        let array = Array::read(&mut entry, stored, name)?;
        // The checksum is compared when the end is reached.
        if let Err(problem) = io::copy(&mut entry.take(1), &mut io::sink()) {
            bad_input!("{} is damaged: {problem}", array.name);
        }
        Ok(array)
    }

    fn inputs(&mut self, test: bool) -> Result<Array> {
        self.array(self.find(&INPUTS, test), "inputs, called x or x_train")
    }

    fn append_to(
        &mut self,
        rows: &mut Option<Rows>,
        test: bool,
        label: Option<&str>,
    ) -> Result<usize> {
        let roles = label.as_ref().map_or(&LABELS[..], std::slice::from_ref);
        let labels = self
            .array(self.find(roles, test), "labels, called y or y_train or named by data.label")?;
        let inputs = self.inputs(test)?;
        append(rows, &inputs, &labels)
    }
}

/// 0 for a pipe.
fn stored_bytes(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

/// Returns how many rows there then are.
fn append(rows: &mut Option<Rows>, inputs: &Array, labels: &Array) -> Result<usize> {
    if inputs.shape[0] != labels.shape[0] {
        bad_input!(
            "{} has {} rows, but {} has {}",
            inputs.name,
            inputs.shape[0],
            labels.name,
            labels.shape[0]
        );
    }
    let rows = append_inputs(rows, inputs)?;
    append_labels(rows, labels)?;
    Ok(rows.labels.len())
}

/// An example's shape, and where each of its values lies in the array, from the row's first
/// element.
fn example_layout(array: &Array) -> Result<(Shape, Vec<usize>)> {
    let axes: Vec<(usize, usize)> =
        array.shape.iter().copied().zip(array.strides.iter().copied()).skip(1).collect();
    let one = (1, 0);
    let [channels, rows, columns] = match *axes {
        [] => [one; 3],
        [width] => [width, one, one],
        [rows, columns] => [one, rows, columns],
        [rows, columns, channels] if channels.0 <= 4 && rows.0 > 4 => [channels, rows, columns],
        [channels, rows, columns] => [channels, rows, columns],
        _ => bad_input!(
            "{} has the shape {:?}, which is neither rows nor images",
            array.name,
            array.shape
        ),
    };
    let shape = Shape { channels: channels.0, height: rows.0, width: columns.0 };
    let offset = |at: usize| {
        at / shape.pixels() * channels.1
            + at / columns.0 % rows.0 * rows.1
            + at % columns.0 * columns.1
    };
    Ok((shape, (0..shape.len()).map(offset).collect()))
}

fn append_inputs<'a>(rows: &'a mut Option<Rows>, array: &Array) -> Result<&'a mut Rows> {
    let (shape, offsets) = example_layout(array)?;
    if array.is_text() {
        bad_input!("{} holds text, and inputs must be numbers", array.name);
    }
    let rows = rows.get_or_insert_with(|| match (shape.is_image(), array.is_float()) {
        (true, false) => Rows::new(shape, Values::Pixels(Vec::new()), Vec::new()),
        (true, true) => Rows::new(shape, Values::Numbers(Numbers::default()), Vec::new()),
        (false, _) => Rows {
            columns: numbered_columns(1, shape.len()),
            ..Rows::new(shape, Values::Numbers(Numbers::default()), Vec::new())
        },
    });
    if rows.shape != shape {
        bad_input!(
            "{} has examples of {shape}, but the training ones are {}",
            array.name,
            rows.shape
        );
    } else if shape.is_image() && array.is_float() == matches!(rows.values, Values::Pixels(_)) {
        bad_input!("only one of {} and the training images holds floats", array.name);
    }
    check_size(&array.name, rows.labels.len() + array.shape[0], shape.len())?;
    if let Values::Pixels(pixels) = &mut rows.values {
        let count = array.shape[0] * shape.len();
        memory::require(&array.name, (pixels.len() + count) as f64)?;
        pixels.reserve_exact(count);
    }
    // A true pixel is as bright as can be.
    let factor = if shape.is_image() && array.is_boolean() { 255.0 } else { 1.0 };
    let piece = (1_usize << 16).div_ceil(shape.len());
    let mut values = Vec::new();
    for first in (0..array.shape[0]).step_by(piece) {
        values.resize(piece.min(array.shape[0] - first) * shape.len(), 0.0);
        for (row, values) in (first..).zip(values.chunks_exact_mut(shape.len())) {
            array.read_row(row, &offsets, values);
        }
        let usable = |value: &f64| match rows.values {
            Values::Pixels(_) => (0.0..=255.0).contains(value),
            Values::Numbers(_) => {
                value.abs() <= f32::MAX.into() || (value.is_nan() && !shape.is_image())
            }
        };
        if let Some(at) = values.iter().position(|value| !usable(value)) {
            let rule = if array.is_float() {
                "values must be finite"
            } else {
                "whole pixels go from 0 to 255"
            };
            bad_input!(
                "{} has {} in row {}; {rule}",
                array.name,
                values[at],
                first + at / shape.len()
            );
        }
        if let Values::Pixels(pixels) = &mut rows.values {
            pixels.extend(values.iter().map(|&value| (factor * value) as u8));
        }
    }
    if let Values::Numbers(numbers) = &mut rows.values {
        numbers.append_array(array.clone(), offsets);
    }
    Ok(rows)
}

fn append_labels(rows: &mut Rows, array: &Array) -> Result<()> {
    let width = array.shape.get(1).copied().unwrap_or(1);
    if array.shape.len() > 2 || (array.is_text() && width > 1) {
        bad_input!("{} has the shape {:?}, and a row needs one label", array.name, array.shape);
    } else if !rows.labels.is_empty() && array.is_text() != rows.label.texts.is_some() {
        bad_input!("only one of {} and the training labels holds text", array.name);
    }
    for row in 0..array.shape[0] {
        let first = row * array.strides[0];
        let label = if array.is_text() {
            let text = array.text(first);
            let texts = rows.label.texts.get_or_insert_default();
            // An array has no way to leave a label out, so `NA` is a class like any other.
            let name = category(&text, Some(DecimalMark::Point)).unwrap_or(text.trim().into());
            (!name.is_empty()).then(|| texts.number(&name) as f64)
        } else if width == 1 {
            Some(array.number(first)).filter(|label| label.abs() <= f32::MAX.into())
        } else {
            let values =
                || (0..width).map(|column| array.number(first + column * array.strides[1]));
            let one_hot = values().filter(|&value| value != 0.0).eq([1.0]);
            let class = if one_hot { values().position(|value| value == 1.0) } else { None };
            class.map(|class| class as f64)
        };
        let Some(label) = label else {
            bad_input!("{} has no single, finite label in row {row}", array.name)
        };
        rows.labels.push(label);
    }
    Ok(())
}

pub fn read(file: &DataFile, test: Option<&DataFile>, label: Option<&str>) -> Result<Rows> {
    let mut archive = Archive::open(file)?;
    let mut rows = None;
    let train_rows = archive.append_to(&mut rows, false, label)?;
    if let Some(test) = test {
        archive = Archive::open(test)?;
    }
    let has_test_part = archive.find(&INPUTS, true).is_some();
    let test_from = (has_test_part || test.is_some()).then_some(train_rows);
    if test_from.is_some() {
        archive.append_to(&mut rows, has_test_part, label)?;
    }
    Ok(Rows { test_from, ..rows.expect("a part was appended") })
}

pub fn read_lent(file: &DataFile, test: Option<&DataFile>) -> Result<Rows> {
    let mut rows = None;
    let mut append_part = |part: &DataFile| match &part.arrays {
        Some((inputs, Some(labels))) => append(&mut rows, inputs, labels),
        _ => bad_input!("{part} has no labels"),
    };
    let train_rows = append_part(file)?;
    let test_from = test.map(append_part).transpose()?.map(|_| train_rows);
    Ok(Rows { test_from, ..rows.expect("a part was appended") })
}

/// The inputs of an `.npy` file, or of an archive: its test part if it has one.
pub fn read_new(file: &DataFile) -> Result<Rows> {
    let mut start = [0];
    file.bytes()?.read_exact(&mut start).reading(&file.path)?;
    if start == *b"P" {
        let mut archive = Archive::open(file)?;
        unlabelled(&archive.inputs(archive.find(&INPUTS, true).is_some())?)
    } else {
        unlabelled(&Array::read(file.bytes()?, stored_bytes(&file.path), file.to_string())?)
    }
}

pub fn unlabelled(inputs: &Array) -> Result<Rows> {
    let mut rows = None;
    append_inputs(&mut rows, inputs)?.labels = vec![f64::NAN; inputs.shape[0]];
    Ok(rows.expect("inputs were appended"))
}
