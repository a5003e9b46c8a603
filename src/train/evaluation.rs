//! How the weights at one step do on whole sets of examples.

use serde::{Deserialize, Serialize};

use super::Stability;
use crate::bounds::{Observed, Score};
use crate::data::{Examples, Task};
use crate::engine::Engine;
use crate::error::Result;
use crate::model::{Model, predicted_class};

const BUCKETS: usize = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// Steps done.
    pub step: usize,
    pub train: Score,
    pub test: Option<Score>,
    /// Against the test labels as they were before label noise.
    pub test_clean: Option<Score>,
    /// The training error on the examples that the start was not learnt on.
    pub counted_error: Option<f64>,
    /// Under label noise, the training error on the examples whose label it left, and on those whose label it changed.
    pub clean_error: Option<f64>,
    pub corrupted_error: Option<f64>,
    /// `Λ`, where a certificate was declared for this step.
    pub log_ratio: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twins: Option<Stability>,
    /// One for each of the model's parameters.
    pub histograms: Vec<Histogram>,
}

impl Evaluation {
    /// What the bounds read of it.
    pub fn observed(&self) -> Observed {
        let Self { step, train, counted_error, test, log_ratio, .. } = *self;
        Observed { steps: step, train, counted_error, test, log_ratio, ..Observed::default() }
    }

    /// What was measured, by its name in `evals.csv`. A run has the same names at every step.
    pub fn columns(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        let (loss, error) = (|score: Score| score.loss, |score: Score| score.error);
        let all = [
            ("train_loss", Some(self.train.loss)),
            ("train_error", self.train.error),
            ("test_loss", self.test.map(loss)),
            ("test_error", self.test.and_then(error)),
            ("test_clean_loss", self.test_clean.map(loss)),
            ("test_clean_error", self.test_clean.and_then(error)),
            ("train_clean_accuracy", self.clean_error.map(|error| 1.0 - error)),
            ("train_corrupted_accuracy", self.corrupted_error.map(|error| 1.0 - error)),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

/// Counts of weights in equal buckets from `min` to `max`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    pub min: f32,
    pub max: f32,
    pub counts: Vec<u32>,
}

impl Histogram {
    pub fn of(values: &[f32]) -> Self {
        let (min, max) =
            values.iter().fold((f32::MAX, f32::MIN), |(min, max), &value| (min.min(value), max.max(value)));
        let mut counts = vec![0; if min < max { BUCKETS } else { 1 }];
        let (per_unit, last) = (counts.len() as f32 / (max - min), counts.len() - 1);
        values.iter().for_each(|value| counts[(((value - min) * per_unit) as usize).min(last)] += 1);
        Self { min, max, counts }
    }
}

/// A model's outputs for a set of examples.
pub struct Outputs<'a> {
    model: &'a Model,
    values: Vec<f32>,
}

impl<'a> Outputs<'a> {
    pub fn new(model: &'a Model, values: Vec<f32>) -> Self {
        Self { model, values }
    }

    pub fn of(engine: &mut dyn Engine, model: &'a Model, examples: &Examples) -> Result<Self> {
        Ok(Self { model, values: engine.outputs(&examples.inputs)? })
    }

    /// Each example's loss.
    pub fn losses(&self, targets: &[f32]) -> impl Iterator<Item = f32> {
        let mut scratch = vec![0.0; self.model.outputs()];
        self.values.chunks_exact(scratch.len()).zip(targets).map(move |(outputs, &target)| {
            scratch.copy_from_slice(outputs);
            self.model.loss.differentiate(self.model.task, &mut scratch, &[target]) as f32
        })
    }

    /// The loss is NaN if any output is not finite.
    pub fn score(&self, targets: &[f32]) -> Score {
        let total = self.model.loss.differentiate(self.model.task, &mut self.values.clone(), targets);
        let loss =
            if self.values.iter().all(|value| value.is_finite()) { total / targets.len() as f64 } else { f64::NAN };
        Score { loss, error: self.error(targets, |_| true) }
    }

    /// The share of the `chosen` rows that are misclassified. `None` for regression, or if no row is chosen.
    pub fn error(&self, targets: &[f32], chosen: impl Fn(usize) -> bool) -> Option<f64> {
        let examples = self.values.chunks_exact(self.model.outputs()).zip(targets).enumerate();
        let (count, wrong) =
            examples.filter(|&(row, _)| chosen(row)).fold((0, 0), |(count, wrong), (_, (outputs, &target))| {
                (count + 1, wrong + usize::from(predicted_class(outputs) != target as usize))
            });
        (self.model.task != Task::Regress && count > 0usize).then(|| wrong as f64 / count as f64)
    }
}

/// The error of always naming the commonest class.
pub fn majority_error(task: Task, targets: &[f32]) -> Option<f64> {
    let Task::Classify { classes } = task else { return None };
    let mut counts = vec![0usize; classes];
    targets.iter().for_each(|&target| counts[target as usize] += 1);
    Some((targets.len() - counts.into_iter().max()?) as f64 / targets.len() as f64)
}
