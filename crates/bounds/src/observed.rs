//! What was measured of the weights after some step.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What was measured of the weights after some step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    /// Steps done.
    pub steps: usize,
    /// On every training example, with the labels as trained and no augmentation.
    pub train: Score,
    /// The error on the training examples that the start was not learnt on.
    pub counted_error: Option<f64>,
    /// On the test set, if there is one.
    pub test: Option<Score>,
    /// `None` if no example repeats, or if it is not known which of those were wrong.
    pub with_repeats: Option<WithRepeats>,
    /// Under picking, how many examples were needed.
    pub compression: Option<Compression>,
    /// `Λ`, only at a step whose certificate was declared before training.
    pub log_ratio: Option<f64>,
    /// Stands in for the limits on the data that nothing enforces.
    pub extent: Option<Extent>,
    /// What the bounds asked for, which only the final weights have.
    pub measurements: Measurements,
}

/// The shares of examples that are wrong or repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WithRepeats {
    /// Among the training examples that the start was not learnt on.
    pub counted: f64,
    /// Among the test examples.
    pub test: Option<f64>,
    /// Under picking, how many of the counted examples that were not picked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpicked: Option<usize>,
    /// See [`super::RowFacts::repeated_rows`].
    pub repeated_rows: u64,
}

/// What a run that picks has needed, of the examples that its start was not learnt on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compression {
    /// How many it has picked.
    pub picked: usize,
    /// How many of the others it gets wrong.
    pub wrong: usize,
}

/// Means over some examples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The loss that was trained on.
    pub loss: f64,
    /// Absent for regression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
}

/// The largest input and target among the training examples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    /// Without the bias.
    pub input_norm: f64,
    /// As the loss sees it.
    pub target_norm: f64,
}

/// Something that is worked out from stored weights, of one run or of a group, for a bound that
/// asks.
pub trait Measurement: Serialize + DeserializeOwned {
    /// What a bound asks for it by, and what it is stored under.
    const NAME: &str;

    /// A made-up value, with which a bound's standing can be told before training.
    fn stand_in() -> Self;
}

/// Measurements by their names. One that is only planned is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurements(pub BTreeMap<&'static str, Option<Value>>);

impl Measurements {
    /// Only `measurement`.
    pub fn of<M: Measurement>(measurement: &M) -> Self {
        Self([(M::NAME, Some(json!(measurement)))].into())
    }

    /// `None` unless it was made or is planned.
    pub fn get<M: Measurement>(&self) -> Option<M> {
        match self.0.get(M::NAME)? {
            Some(value) => M::deserialize(value).ok(),
            None => Some(M::stand_in()),
        }
    }
}
