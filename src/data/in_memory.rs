//! Examples that a program holds, in place of a file.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::DataFile;
use super::formats::npy::{Array, SharedBytes};
use super::formats::{FrameColumn, frame_as_text};
use crate::base::error::Result;

/// What `data.source` is for a run whose examples were in memory.
pub const IN_MEMORY: &str = "<memory>";

/// Arrays or a table, which are read just as a file of the same content would be.
#[derive(Clone)]
pub struct InMemory(pub(super) Arc<DataFile>);

/// An array in NumPy's terms, which is read where it lies.
pub struct LentArray {
    /// Such as `<f4`.
    pub dtype: String,
    /// The first axis is that of the examples.
    pub shape: Vec<usize>,
    /// Whether it is in Fortran's order, and not C's.
    pub by_column: bool,
    /// Every element.
    pub bytes: SharedBytes,
}

impl InMemory {
    /// As an `.npz` file of `x` and `y`. New examples need no `labels`.
    pub fn arrays(inputs: LentArray, labels: Option<LentArray>) -> Result<Self> {
        let inputs = Array::lent("the array `X`", inputs)?;
        let labels = labels.map(|labels| Array::lent("the array `y`", labels)).transpose()?;
        Ok(Self(Arc::new(DataFile::in_memory("the data".into(), Some((inputs, labels))))))
    }

    /// As a table with these `columns`. In messages, its first row is line 2.
    pub fn frame(columns: Vec<FrameColumn>) -> Result<Self> {
        let file = DataFile::in_memory(PathBuf::from("the DataFrame"), None);
        Ok(Self(Arc::new(frame_as_text(&file, columns)?)))
    }
}

impl fmt::Debug for InMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.0)
    }
}

/// The examples of an experiment, and any test set of their own.
#[derive(Clone, Debug)]
pub struct HeldData {
    /// Those to train on, and to test on unless there is a `test`.
    pub train: InMemory,
    /// In the same form.
    pub test: Option<InMemory>,
}

/// Examples to apply a run to.
#[derive(Clone, Copy)]
pub enum NewExamples<'a> {
    /// A path, or the name of a data set.
    Named(&'a str),
    Held(&'a InMemory),
}

impl<'a> From<&'a str> for NewExamples<'a> {
    fn from(name: &'a str) -> Self {
        Self::Named(name)
    }
}

impl fmt::Display for NewExamples<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(formatter),
            Self::Held(examples) => examples.0.fmt(formatter),
        }
    }
}
