//! Applies finished runs to new examples, from their folders alone.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::archive::StoredRun;
use crate::base::error::{Error, Result, bad_input};
use crate::base::memory;
use crate::data::{Examples, InMemory, NewExamples, Preprocessing, first_few};
use crate::model::{Loss, Model, ModelConfig, predicted_class};
use crate::settings::Reader;
use crate::store::RunFolder;
use crate::train::{scorer, visit_outputs};

/// The weights, feature maps and label names of a run, or of several to average over.
pub struct Predictor {
    members: Vec<Member>,
}

struct Member {
    stored: StoredRun,
    model: Model,
    preprocessing: Preprocessing,
    /// The steps whose weights are used.
    steps: Vec<usize>,
}

/// What a run says of one example.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Prediction {
    /// The class or the value.
    pub prediction: Answer,
    /// The model's own probability of that class, where its loss defines one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probability: Option<f32>,
    /// The same for each of [`Predictor::classes`], or else empty.
    #[serde(skip)]
    pub probabilities: Vec<f32>,
    /// The example's file, if it is an image with one to itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// A predicted label.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Answer {
    /// As the source names it.
    Class(String),
    /// In the units of the source's targets.
    Value(f64),
}

impl Predictor {
    /// `run` is a run's folder, or a folder that holds just one, or that of a search, whose
    /// certified run is then used.
    pub fn open(run: &Path) -> Result<Self> {
        Ok(Self { members: vec![Member::new(StoredRun::open(run)?)?] })
    }

    /// As [`Self::open`], with the weights that were kept after `step`.
    pub fn at_step(run: &Path, step: usize) -> Result<Self> {
        let member = Member::new(StoredRun::open(run)?)?;
        let steps = member.stored_steps();
        if !steps.contains(&step) {
            let steps = first_few(steps.iter().map(usize::to_string).collect());
            bad_input!(
                "{} has weights only after the steps {steps}; log.keep keeps more",
                run.display()
            );
        }
        Ok(Self { members: vec![Member { steps: vec![step], ..member }] })
    }

    /// Averages over every run under `folder`, and over all of each one's weights from `first_step`
    /// on.
    pub fn averaging(folder: &Path, first_step: usize) -> Result<Self> {
        let found = if folder.is_dir() { RunFolder::all_under(folder)? } else { Vec::new() };
        let mut members = Vec::new();
        for folder in found {
            let mut member = Member::new(StoredRun::of(folder)?)?;
            member.steps = member.stored_steps();
            member.steps.retain(|&step| step >= first_step);
            members.extend((!member.steps.is_empty()).then_some(member));
        }
        let Some(first) = members.first() else {
            bad_input!("no run under {} has weights from step {first_step} on", folder.display())
        };
        let kind =
            |member: &Member| (member.preprocessing.classes.clone(), member.has_probabilities());
        if let Some(other) = members.iter().find(|member| kind(member) != kind(first)) {
            let [one, other] = [first, other].map(|member| member.stored.folder.path().display());
            bad_input!(
                "{one} and {other} differ in their classes or their loss, so have no average"
            );
        }
        Ok(Self { members })
    }

    /// The names of the classes, or none for regression.
    pub fn classes(&self) -> &[String] {
        &self.members[0].preprocessing.classes
    }

    /// One prediction for each row of `source`, in order: a path, or the name of a data set.
    pub fn predict(&self, source: &str) -> Result<Vec<Prediction>> {
        self.apply(source.into())
    }

    /// One prediction for each of the `examples`, in order.
    pub fn predict_held(&self, examples: &InMemory) -> Result<Vec<Prediction>> {
        self.apply(NewExamples::Held(examples))
    }

    fn apply(&self, source: NewExamples) -> Result<Vec<Prediction>> {
        let mut read: Option<(&Preprocessing, Examples, Vec<PathBuf>)> = None;
        let mut sums = Vec::new();
        let width = self.classes().len().max(1);
        for member in &self.members {
            let preprocessing = &member.preprocessing;
            if read.as_ref().is_none_or(|(last, ..)| *last != preprocessing) {
                let (examples, files) = preprocessing.examples(source)?;
                read = Some((preprocessing, examples, files));
            }
            let (_, examples, _) = read.as_ref().expect("they were just read");
            let bytes = (100.0 + 12.0 * width as f64) * examples.len() as f64;
            memory::require(format_args!("predicting {} examples", examples.len()), bytes)?;
            sums.resize(examples.len() * width, 0.0);
            member
                .steps
                .iter()
                .try_for_each(|&step| member.add(step, examples, source, &mut sums))?;
        }
        let count: usize = self.members.iter().map(|member| member.steps.len()).sum();
        sums.iter_mut().for_each(|sum| *sum /= count as f64);
        let mut files = read.into_iter().flat_map(|(.., files)| files);
        Ok(sums.chunks_exact(width).map(|means| self.prediction(means, files.next())).collect())
    }

    fn prediction(&self, means: &[f64], file: Option<PathBuf>) -> Prediction {
        let best = (1..means.len())
            .fold(0, |best, class| if means[class] > means[best] { class } else { best });
        let shown = if self.members[0].has_probabilities() { means } else { &[] };
        let probabilities: Vec<f32> = shown.iter().map(|&mean| mean as f32).collect();
        Prediction {
            prediction: self
                .classes()
                .get(best)
                .cloned()
                .map_or(Answer::Value(means[0]), Answer::Class),
            probability: probabilities.get(best).copied(),
            probabilities,
            file: file.map(|file| file.to_string_lossy().into_owned()),
        }
    }
}

impl Member {
    /// With its final weights.
    fn new(mut stored: StoredRun) -> Result<Self> {
        let damaged = |problem| {
            Error::Input(format!(
                "{} has a damaged record.json: {problem}",
                stored.folder.path().display()
            ))
        };
        let preprocessing: Preprocessing =
            serde_json::from_value(stored.record.preprocessing.take()).map_err(damaged)?;
        let shape = preprocessing.shape()?;
        let task = preprocessing.task();
        let config =
            ModelConfig::read(&mut Reader::new(&stored.settings()?.settings), shape, task)?;
        let model = Model::new(&config, shape, task)?;
        memory::require("the run's model", 24.0 * model.parameter_count() as f64)?;
        stored.folder.check_weights(&stored.record)?;
        Ok(Self { steps: vec![stored.record.steps], stored, model, preprocessing })
    }

    fn stored_steps(&self) -> Vec<usize> {
        let record = &self.stored.record;
        record.kept_steps().into_iter().chain([record.steps]).collect()
    }

    fn has_probabilities(&self) -> bool {
        self.model.loss.uses_softmax()
            || (self.model.loss == Loss::Logistic && self.model.outputs() == 1)
    }

    /// Adds what the weights after `step` say of each of the `examples` to `sums`.
    fn add(
        &self,
        step: usize,
        examples: &Examples,
        source: NewExamples,
        sums: &mut [f64],
    ) -> Result<()> {
        let model = &self.model;
        let weights = self.stored.folder.weights_at(step, &self.stored.record, model)?;
        let mut engine = scorer(model, &weights, examples)?;
        let mut rows = (1..).zip(sums.chunks_exact_mut(sums.len() / examples.len()));
        let mut overflowed = None;
        visit_outputs(engine.as_mut(), model, examples, &AtomicBool::new(false), |outputs| {
            for (outputs, (number, sums)) in outputs.chunks_exact(model.outputs()).zip(&mut rows) {
                if outputs.iter().any(|output| !output.is_finite()) {
                    overflowed.get_or_insert(number);
                }
                self.add_one(outputs, sums);
            }
        })?;
        match overflowed {
            Some(number) => {
                bad_input!("{source}: the values of example {number} overflow the model")
            }
            None => Ok(()),
        }
    }

    /// Adds a value, each class's probability, or a vote if the loss defines no probabilities.
    fn add_one(&self, outputs: &[f32], sums: &mut [f64]) {
        if self.preprocessing.classes.is_empty() {
            sums[0] += self.preprocessing.target(outputs[0]);
        } else if !self.has_probabilities() {
            sums[predicted_class(outputs)] += 1.0;
        } else {
            let of_two = [0.0, outputs[0]];
            let scores = if outputs.len() == 1 { &of_two } else { outputs };
            let largest = scores.iter().copied().fold(f32::MIN, f32::max);
            let weights = scores.iter().map(|&score| (f64::from(score) - f64::from(largest)).exp());
            let total: f64 = weights.clone().sum();
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight / total);
        }
    }
}
