//! How the weights at one step do on whole sets of examples.

use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Sizes, Stability};
use crate::base::error::{Error, Result};
use crate::data::{Examples, Task};
use crate::engine::{self, Engine, EngineConfig, Rule, Setup, State};
use crate::model::{Loss, Model, margin, predicted_class};
use gengap_bounds::{Compression, Extent, Observed, Score, WithRepeats};

const BUCKETS: usize = 30;
/// Examples are scored in pieces of at most so many outputs and multiplications, which keeps memory
/// flat and an interruption prompt.
const PIECE_OUTPUTS: usize = 1 << 19;
const PIECE_WORK: usize = 1 << 35;
/// Each thread marks the outputs of this many examples at a time.
const MARKED_ROWS: usize = 4096;
/// An engine passes up to this many examples through a model at once.
const ENGINE_ROWS: usize = 1024;
/// A very wide model gets fewer, so that they have at most this many values on the way.
const MOST_ACTIVATIONS: usize = 1 << 27;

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with_repeats: Option<WithRepeats>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compression: Option<Compression>,
    /// Under label noise, the training error on the examples whose label it left, and on those
    /// whose label it changed.
    pub clean_error: Option<f64>,
    pub corrupted_error: Option<f64>,
    /// `Λ`, where a certificate was declared for this step.
    pub log_ratio: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twins: Option<Stability>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Sizes>,
    /// One for each of the model's parameters.
    pub histograms: Vec<Histogram>,
}

impl Evaluation {
    /// What the bounds read of it.
    pub fn observed(&self) -> Observed {
        let Self { step, train, counted_error, test, with_repeats, compression, log_ratio, .. } =
            *self;
        Observed {
            steps: step,
            train,
            counted_error,
            test,
            with_repeats,
            compression,
            log_ratio,
            ..Observed::default()
        }
    }

    /// What was measured, by its name in `evals.csv`. A run has the same names at every step.
    pub fn columns(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        let loss = |score: Score| score.loss;
        let error = |score: Score| score.error;
        let all = [
            ("train_loss", Some(self.train.loss)),
            ("train_error", self.train.error),
            ("test_loss", self.test.map(loss)),
            ("test_error", self.test.and_then(error)),
            ("test_clean_loss", self.test_clean.map(loss)),
            ("test_clean_error", self.test_clean.and_then(error)),
            ("train_clean_accuracy", self.clean_error.map(|error| 1.0 - error)),
            ("train_corrupted_accuracy", self.corrupted_error.map(|error| 1.0 - error)),
            ("pick_count", self.compression.map(|counts| counts.picked as f64)),
            ("pick_wrong", self.compression.map(|counts| counts.wrong as f64)),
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
        let (min, max) = values
            .iter()
            .fold((f32::MAX, f32::MIN), |(min, max), &value| (min.min(value), max.max(value)));
        let mut counts = vec![0; if min < max { BUCKETS } else { 1 }];
        let per_unit = counts.len() as f32 / (max - min);
        let last = counts.len() - 1;
        values
            .iter()
            .for_each(|value| counts[(((value - min) * per_unit) as usize).min(last)] += 1);
        Self { min, max, counts }
    }
}

/// The most examples that pass through `model` at once when it is scored.
pub fn rows_at_once(model: &Model) -> usize {
    (MOST_ACTIVATIONS / model.activations()).clamp(1, ENGINE_ROWS)
}

/// Shows `visit` the outputs for `examples`, a piece at a time and in order.
pub fn visit_outputs(
    engine: &mut dyn Engine,
    model: &Model,
    examples: &Examples,
    stop: &AtomicBool,
    mut visit: impl FnMut(&[f32]),
) -> Result<()> {
    let mut rows =
        (PIECE_OUTPUTS / model.outputs()).min(PIECE_WORK / model.multiplications().max(1)).max(1);
    if rows_at_once(model) < ENGINE_ROWS {
        rows = rows.min(rows_at_once(model));
    }
    for inputs in examples.inputs.chunks(rows * examples.shape.len()) {
        if stop.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        visit(&engine.outputs(inputs)?);
    }
    Ok(())
}

/// An engine on the CPU that only scores, with the weights and statistics of `classifier`.
pub fn scorer(model: &Model, classifier: &State, examples: &Examples) -> Result<Box<dyn Engine>> {
    let rule = Rule::plain(0);
    let state = State::start(classifier.weights.clone(), classifier.statistics.clone(), &rule);
    let setup = Setup { model: model.clone(), rule, data: examples.clone().into(), state };
    engine::create(&EngineConfig::ON_CPU, setup)
}

/// Marks a model's outputs against one set of targets, as they arrive.
pub struct Marks<'a> {
    loss: Loss,
    task: Task,
    targets: &'a [f32],
    total_loss: f64,
    /// For each example so far, whether it is misclassified.
    pub wrong: Vec<bool>,
    /// And its margin. There are none for regression.
    pub margins: Vec<f32>,
}

impl<'a> Marks<'a> {
    pub fn new(loss: Loss, task: Task, targets: &'a [f32]) -> Self {
        Self {
            loss,
            task,
            targets,
            total_loss: 0.0,
            wrong: Vec::with_capacity(targets.len()),
            margins: Vec::new(),
        }
    }

    /// Of what `engine` makes of all the `examples`.
    pub fn of(
        engine: &mut dyn Engine,
        model: &Model,
        examples: &'a Examples,
        stop: &AtomicBool,
    ) -> Result<Self> {
        let mut marks = Self::new(model.loss, model.task, &examples.targets);
        visit_outputs(engine, model, examples, stop, |outputs| marks.add(outputs))?;
        Ok(marks)
    }

    /// Takes the outputs of the next examples.
    pub fn add(&mut self, outputs: &[f32]) {
        let Self { loss, task, .. } = *self;
        let count = loss.outputs(task);
        let targets = &self.targets[self.wrong.len()..][..outputs.len() / count];
        let pieces = outputs.par_chunks(MARKED_ROWS * count).zip(targets.par_chunks(MARKED_ROWS));
        let marked = |(outputs, targets)| Self::new(loss, task, targets).with_all(outputs);
        for piece in pieces.map(marked).collect::<Vec<_>>() {
            self.total_loss += piece.total_loss;
            self.wrong.extend(piece.wrong);
            self.margins.extend(piece.margins);
        }
    }

    /// Takes the outputs of all the examples, on this thread.
    fn with_all(mut self, outputs: &[f32]) -> Self {
        let classes = self.targets.iter().map(|&class| class as usize);
        let each = outputs.chunks_exact(self.loss.outputs(self.task)).zip(classes);
        if self.task != Task::Regress {
            self.margins.extend(each.clone().map(|(outputs, class)| margin(outputs, class)));
        }
        self.wrong.extend(each.map(|(outputs, class)| predicted_class(outputs) != class));
        self.total_loss = self.loss.differentiate(self.task, &mut outputs.to_vec(), self.targets);
        if outputs.iter().any(|output| !output.is_finite()) {
            self.total_loss = f64::NAN;
        }
        self
    }

    /// The loss is NaN if any output was not finite.
    pub fn score(&self) -> Score {
        Score { loss: self.total_loss / self.targets.len() as f64, error: self.error(|_| true) }
    }

    /// The share of the `chosen` rows that are misclassified. `None` for regression, or if no row
    /// is chosen.
    pub fn error(&self, chosen: impl Fn(usize) -> bool) -> Option<f64> {
        let count = (0..self.wrong.len()).filter(|&row| chosen(row)).count();
        (self.task != Task::Regress && count > 0)
            .then(|| self.mistakes(chosen) as f64 / count as f64)
    }

    /// How many of the `chosen` rows are misclassified.
    pub fn mistakes(&self, chosen: impl Fn(usize) -> bool) -> usize {
        (0..self.wrong.len()).filter(|&row| self.wrong[row] && chosen(row)).count()
    }

    /// Counts `rows` as misclassified from now on.
    pub fn count_as_wrong(&mut self, rows: impl IntoIterator<Item = u32>) {
        rows.into_iter().for_each(|row| self.wrong[row as usize] = true);
    }
}

/// The class that `engine` names for each example.
pub fn classes(
    engine: &mut dyn Engine,
    model: &Model,
    examples: &Examples,
    stop: &AtomicBool,
) -> Result<Vec<usize>> {
    let mut classes = Vec::with_capacity(examples.len());
    visit_outputs(engine, model, examples, stop, |outputs| {
        classes.extend(outputs.chunks_exact(model.outputs()).map(predicted_class))
    })?;
    Ok(classes)
}

/// Each example's loss.
pub fn losses(
    engine: &mut dyn Engine,
    model: &Model,
    examples: &Examples,
    stop: &AtomicBool,
) -> Result<Vec<f32>> {
    let mut losses = Vec::with_capacity(examples.len());
    visit_outputs(engine, model, examples, stop, |outputs| {
        for outputs in outputs.to_vec().chunks_exact_mut(model.outputs()) {
            let target = [examples.targets[losses.len()]];
            losses.push(model.loss.differentiate(model.task, outputs, &target) as f32);
        }
    })?;
    Ok(losses)
}

/// The error of always naming the commonest class.
pub fn majority_error(task: Task, targets: &[f32]) -> Option<f64> {
    let Task::Classify { classes } = task else { return None };
    let mut counts = vec![0usize; classes];
    targets.iter().for_each(|&target| counts[target as usize] += 1);
    Some((targets.len() - counts.into_iter().max()?) as f64 / targets.len() as f64)
}

pub fn extent(examples: &Examples) -> Extent {
    let squared = |row| examples.input(row).iter().map(|&value| f64::from(value).powi(2)).sum();
    Extent {
        input_norm: (0..examples.len())
            .into_par_iter()
            .map(squared)
            .reduce(|| 0.0, f64::max)
            .sqrt(),
        target_norm: examples
            .targets
            .iter()
            .map(|target| f64::from(target.abs()))
            .fold(0.0, f64::max),
    }
}
