//! What a run came to: its `summary.json`.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::names;
use crate::measure::TrueError;
use crate::plan::Run;
use crate::train::Stability;
use gengap_bounds::{BoundResult, Score};

/// The version of the run folder's layout.
pub const FORMAT: u32 = 2;

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It is being trained, or its process was killed.
    #[default]
    Running,
    /// It has its final weights and its bounds.
    Finished,
    /// The loss stopped being finite.
    Diverged,
    /// It was asked to stop, and goes on when it is run again.
    Interrupted,
    /// It met an error, which its summary has.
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

/// What a run came to. It is stored as `summary.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// See [`FORMAT`].
    pub format: u32,
    /// The name of the run's folder.
    pub name: String,
    /// How far it has come.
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
    /// The `[[case]]` that it belongs to.
    pub case: Option<String>,
    /// The swept keys, with this run's values.
    pub swept: Map<String, Value>,
    /// Mirrors `config.toml`.
    pub config: Value,
    /// How many numbers its classifier is made of.
    pub parameters: usize,
    /// The examples that it trains on.
    pub train_size: usize,
    /// The examples that it is tested on.
    pub test_size: usize,
    /// Steps done.
    pub steps: usize,
    /// Spent on the steps and their logging, not on loading or evaluation.
    pub train_seconds: f64,
    /// The first evaluation at 99% training accuracy.
    pub steps_to_fit: Option<usize>,
    /// Over all training examples at the final weights. `None` unless the run finished.
    pub train: Option<Score>,
    /// Likewise over the test examples, if there are any.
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
    /// The measures that were asked for, by their ids. One that has no value is null.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub measures: Map<String, Value>,
    /// What was done to the data.
    pub notes: Vec<String>,
    /// Every bound, with its value or the reason why it has none.
    pub bounds: Vec<BoundResult>,
}

impl Summary {
    /// The summary of a run that has measured nothing yet.
    pub(crate) fn pending(run: &Run, status: Status) -> Self {
        Self {
            identity: run.identity.clone(),
            group: run.group.clone(),
            sample: run.data.sample.clone(),
            case: run.case.clone(),
            swept: run.swept.clone(),
            config: run.resolved_json(),
            parameters: run.parameter_count(),
            train_size: run.data.train_size,
            test_size: run.data.test_size,
            notes: run.notes(),
            ..Self::blank(run.name.clone(), status)
        }
    }

    /// One that says nothing of its run but these.
    pub(crate) fn blank(name: String, status: Status) -> Self {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        Self { format: FORMAT, name, status, version, ..Self::default() }
    }

    /// The bound with this id, such as `holdout`.
    pub fn bound(&self, id: &str) -> Option<&BoundResult> {
        self.bounds.iter().find(|bound| bound.id == id)
    }

    /// The value of the measure with this id, such as `distance`.
    pub fn measure(&self, id: &str) -> Option<f64> {
        self.measures.get(id)?.as_f64()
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
