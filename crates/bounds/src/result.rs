//! What is reported of one bound: its entry in `summary.json`.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What is reported of one bound.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoundResult {
    /// Such as `sgld-certificate`.
    pub id: String,
    /// How far it can be relied on.
    pub standing: Standing,
    /// Why it is not certified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether it limits the error or the loss.
    pub controls: Controls,
    /// Whether it limits the true value or the gap.
    pub form: Form,
    /// Whether it holds with high probability or on average.
    pub holds: Holds,
    /// Whose error or loss it limits.
    pub classifier: Classifier,
    /// A value that overflowed is infinite, and is written as `null`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// The observed value of the very quantity that is bounded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured: Option<f64>,
    /// Whether the value reaches the range of the loss, and so says nothing.
    #[serde(default)]
    pub vacuous: bool,
    /// The numbers that the value was worked out from.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub terms: Map<String, Value>,
}

impl BoundResult {
    /// Whether it is vacuous, or bounds an error so nearly vacuously that it would be shown as
    /// 1.000.
    pub fn says_nothing(&self) -> bool {
        self.vacuous
            || (self.controls == Controls::Error && self.value.is_some_and(|value| value > 0.999))
    }

    /// One of its [`Self::terms`], if that is a number.
    pub fn term(&self, name: &str) -> Option<f64> {
        self.terms.get(name)?.as_f64()
    }
}

/// How far a bound can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// Given i.i.d. examples and settings chosen without seeing them, the run enforces every
    /// assumption.
    Certified,
    /// The theorem needs an expectation over runs, or something that was observed or supplied but
    /// not enforced.
    Estimate,
    /// The test set shows that the value is wrong, so some assumption failed. The value is kept, as
    /// evidence.
    Refuted,
    /// An assumption fails, and there is no value.
    NotApplicable,
}

/// What a bound limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Controls {
    /// The 0-1 error.
    Error,
    /// The loss that was trained on.
    Loss,
}

/// How a bound is stated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    /// The true value minus the training value.
    Gap,
    /// The true value.
    Risk,
}

/// In what sense a bound is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Holds {
    /// With probability 1 - δ.
    Probability,
    /// On average over samples and runs. One run may exceed it.
    Expectation,
}

/// The classifier that a bound speaks of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Classifier {
    /// The weights that the run returns.
    Weights,
    /// The average over runs on one sample.
    RunAverage,
    /// The returned weights with fresh Gaussian noise for each prediction.
    Stochastic,
}

macro_rules! display_as_in_json {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}
display_as_in_json!(Standing, Controls, Form, Holds, Classifier);
