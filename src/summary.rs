//! What a run came to: its `summary.json`.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::bounds::{BoundResult, Score};
use crate::names;
use crate::plan::Run;
use crate::train::Stability;
use crate::validity::TrueError;

/// The version of the run folder's layout.
pub const FORMAT: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Running,
    Finished,
    /// The loss stopped being finite.
    Diverged,
    Interrupted,
    Failed,
}

impl Status {
    /// Whether there is nothing left to train.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Finished | Self::Diverged)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    /// The name of the run's folder.
    pub name: String,
    pub status: Status,
    /// Why the run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The version of gengap that evaluated the bounds.
    pub version: String,
    /// See [`Run::identity`].
    pub identity: String,
    /// The same for all repeats of one setting.
    pub group: String,
    /// The same for runs that train on the same examples.
    pub sample: String,
    pub case: Option<String>,
    /// The swept keys, with this run's values.
    pub swept: Map<String, Value>,
    /// Mirrors `config.toml`.
    pub config: Value,
    pub parameters: usize,
    pub train_size: usize,
    pub test_size: usize,
    /// Steps done.
    pub steps: usize,
    /// Spent on the steps and their logging, not on loading or evaluation.
    pub train_seconds: f64,
    /// The first evaluation at 99% training accuracy.
    pub steps_to_fit: Option<usize>,
    /// Over all training examples at the final weights. `None` unless the run finished.
    pub train: Option<Score>,
    pub test: Option<Score>,
    /// Under label noise, against the test labels as they were before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test_clean: Option<Score>,
    /// Exact, where the source makes that possible.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub true_error: Option<TrueError>,
    /// Under `[twin]`, how far the twins ended from the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twins: Option<Stability>,
    /// The training error of always naming the commonest class.
    pub majority_error: Option<f64>,
    /// What was done to the data.
    pub notes: Vec<String>,
    pub bounds: Vec<BoundResult>,
}

impl Summary {
    /// The summary of a run that has measured nothing yet.
    pub fn pending(run: &Run, status: Status) -> Self {
        Self {
            format: FORMAT,
            name: run.name.clone(),
            status,
            error: None,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            identity: run.identity.clone(),
            group: run.group.clone(),
            sample: run.data.sample.clone(),
            case: run.case.clone(),
            swept: run.swept.clone(),
            config: run.resolved_json(),
            parameters: run.parameter_count(),
            train_size: run.data.train_size,
            test_size: run.data.test_size,
            steps: 0,
            train_seconds: 0.0,
            steps_to_fit: None,
            train: None,
            test: None,
            test_clean: None,
            true_error: None,
            twins: None,
            majority_error: None,
            notes: run.data.notes.clone(),
            bounds: Vec::new(),
        }
    }

    pub fn bound(&self, id: &str) -> Option<&BoundResult> {
        self.bounds.iter().find(|bound| bound.id == id)
    }

    /// The value of a dotted key of the config.
    pub fn setting(&self, key: &str) -> Option<&Value> {
        key.split('.').try_fold(&self.config, |table, name| table.get(name))
    }

    /// The case and the swept values, without the seed.
    pub fn label(&self) -> String {
        names::label(self.case.as_deref(), &self.swept)
    }

    /// Test error minus training error.
    pub fn error_gap(&self) -> Option<f64> {
        Some(self.test?.error? - self.train?.error?)
    }

    /// Test loss minus training loss.
    pub fn loss_gap(&self) -> Option<f64> {
        Some(self.test?.loss - self.train?.loss)
    }
}
