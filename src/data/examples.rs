//! Examples as a model reads them.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One example's shape. A row of a table has as many channels as columns, and one pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// Colours, or a table's columns.
    pub channels: usize,
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
}

#[expect(clippy::len_without_is_empty, reason = "no example is empty")]
impl Shape {
    /// A row of `len` values.
    pub fn flat(len: usize) -> Self {
        Self { channels: len, height: 1, width: 1 }
    }

    /// How many values an example has.
    pub fn len(self) -> usize {
        self.channels * self.pixels()
    }

    /// How many values each channel has.
    pub fn pixels(self) -> usize {
        self.height * self.width
    }

    /// Whether it has more than one pixel.
    pub fn is_image(self) -> bool {
        self.pixels() > 1
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.is_image() {
            write!(formatter, "{}x{}x{}", self.channels, self.height, self.width)
        } else {
            write!(formatter, "{} values", self.channels)
        }
    }
}

/// What a model is asked to predict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// Targets are class numbers from 0.
    Classify {
        /// How many there are.
        classes: usize,
    },
    /// Targets are values.
    Regress,
}

/// Inputs with their targets. Cloning shares the inputs.
#[derive(Clone, Debug)]
pub struct Examples {
    /// That of every input.
    pub shape: Shape,
    /// One example after another, each laid out channel, row, column.
    pub inputs: Arc<Vec<f32>>,
    /// A class's number or a value, for each example.
    pub targets: Vec<f32>,
}

impl Examples {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.targets.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    /// A copy of those whose places are `chosen`.
    pub fn select(&self, chosen: impl Fn(usize) -> bool) -> Self {
        let rows = || (0..self.len()).filter(|&row| chosen(row));
        Self {
            shape: self.shape,
            inputs: Arc::new(rows().flat_map(|row| self.input(row)).copied().collect()),
            targets: rows().map(|row| self.targets[row]).collect(),
        }
    }

    /// The input of one example.
    pub fn input(&self, row: usize) -> &[f32] {
        &self.inputs[row * self.shape.len()..][..self.shape.len()]
    }
}

/// Makes a fresh variant of a training example each time that it is in a batch.
pub trait Augmentation: Send + Sync {
    /// Writes the finished features of training example `row` to `out`. `choice` is uniformly
    /// random.
    fn write(&self, row: usize, choice: u64, out: &mut [f32]);
}

/// What an engine draws its batches from.
#[derive(Clone)]
pub struct TrainingSet {
    /// Without augmentation, as the training error is measured.
    pub examples: Examples,
    /// Varies an example each time that it is in a batch.
    pub augmentation: Option<Arc<dyn Augmentation>>,
}

impl From<Examples> for TrainingSet {
    fn from(examples: Examples) -> Self {
        Self { examples, augmentation: None }
    }
}

impl TrainingSet {
    /// Writes example `row` as a batch sees it. `choice` is asked for only under augmentation.
    pub fn write(&self, row: usize, choice: impl FnOnce() -> u64, out: &mut [f32]) {
        match &self.augmentation {
            Some(augmentation) => augmentation.write(row, choice(), out),
            None => out.copy_from_slice(self.examples.input(row)),
        }
    }
}
