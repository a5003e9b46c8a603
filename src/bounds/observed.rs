//! What was measured of the weights after some step.

use serde::{Deserialize, Serialize};

use crate::data::Examples;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    /// Steps done.
    pub steps: usize,
    /// On every training example, with the labels as trained and no augmentation.
    pub train: Score,
    /// The error on the training examples that the start was not learnt on.
    pub counted_error: Option<f64>,
    pub test: Option<Score>,
    /// `None` if no example repeats, or if it is not known which of those were wrong.
    pub with_repeats: Option<WithRepeats>,
    /// `Λ`, only at a step whose certificate was declared before training.
    pub log_ratio: Option<f64>,
    /// Stands in for the limits on the data that nothing enforces.
    pub extent: Option<Extent>,
    pub perturbed: Option<Perturbed>,
}

/// The shares of examples that are wrong or repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WithRepeats {
    /// Among the training examples that the start was not learnt on.
    pub counted: f64,
    pub test: Option<f64>,
    /// See [`super::RowFacts::repeated_rows`].
    pub repeated_rows: u64,
}

/// Means over some examples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub loss: f64,
    /// Absent for regression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
}

/// The largest input and target among the training examples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub input_norm: f64,
    pub target_norm: f64,
}

impl Extent {
    pub fn of(examples: &Examples) -> Self {
        let squared = |row| examples.input(row).iter().map(|&value| f64::from(value).powi(2)).sum();
        Self {
            input_norm: (0..examples.len()).map(squared).fold(0.0, f64::max).sqrt(),
            target_norm: examples.targets.iter().map(|target| f64::from(target.abs())).fold(0.0, f64::max),
        }
    }
}

/// The classifier that adds Gaussian noise to the final weights. None of this depends on δ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Perturbed {
    /// The noise's standard deviation.
    pub std: f64,
    /// How many values, fixed in advance, `std` was picked from.
    pub grid_size: usize,
    /// From the first weights to the last.
    pub squared_distance: f64,
    /// Independent draws of the noise behind `train_error`, all made after `std` was picked.
    pub draws: usize,
    /// On the examples that the start was not learnt on.
    pub train_error: f64,
    /// The same, with each repeated example as a mistake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with_repeats: Option<f64>,
    pub test_error: Option<f64>,
    /// The test error of the majority over several draws.
    pub vote_error: Option<f64>,
}
