//! Applies a finished run to new examples, from its folder alone.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use serde::Serialize;
use serde_json::json;

use crate::base::error::{Error, Result, bad_input};
use crate::base::memory;
use crate::data::Preprocessing;
use crate::engine::State;
use crate::model::ModelConfig;
use crate::model::{Loss, Model, predicted_class};
use crate::settings::Reader;
use crate::settings::Sweep;
use crate::store::RunFolder;
use crate::store::Searches;
use crate::store::Summary;
use crate::train::{scorer, visit_outputs};

/// A run's final weights, feature maps and label names.
pub struct Predictor {
    model: Model,
    state: State,
    preprocessing: Preprocessing,
}

/// What a run says of one example.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Prediction {
    /// The example's file, if it is an image with one to itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The class or the value.
    pub prediction: Answer,
    /// The model's own probability of that class, where its loss defines one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probability: Option<f32>,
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
        let found = if run.is_dir() { RunFolder::all_under(run)? } else { Vec::new() };
        let folder = match &*found {
            [] => bad_input!("{} is not a run's folder", run.display()),
            [folder] => folder,
            [folder, ..] if folder.path() == run => folder,
            [first, ..] => {
                let certified = Searches::read(run)?.certified.map(|name| run.join(name));
                let certified =
                    found.iter().find(|folder| Some(folder.path()) == certified.as_deref());
                certified.ok_or_else(|| {
                    let count = found.len();
                    let example = first.path().display();
                    Error::Input(format!(
                        "{} holds {count} runs; name one, such as {example}",
                        run.display()
                    ))
                })?
            }
        };
        let Some(Summary { status, config, .. }) = folder.summary()? else {
            bad_input!("{} is not a run's folder", folder.path().display())
        };
        let Some(mut record) = folder.record()?.filter(|record| !record.diverged) else {
            bad_input!("{} has no final weights: its status is `{status}`", folder.path().display())
        };
        let preprocessing: Preprocessing = serde_json::from_value(record.preprocessing.take())
            .map_err(|problem| {
                Error::Input(format!(
                    "{} has a damaged record.json: {problem}",
                    folder.path().display()
                ))
            })?;
        // The summary's copy of the config is under its checksum, and nobody edits it.
        let section = toml::to_string(&json!({ "model": config["model"] })).map_err(|problem| {
            Error::Input(format!(
                "{} has a damaged summary.json: {problem}",
                folder.path().display()
            ))
        })?;
        let settings = Sweep::parse(&section, "summary.json", run)?
            .variants()?
            .next()
            .map(|variant| variant.settings);
        let shape = preprocessing.shape()?;
        let task = preprocessing.task();
        let config =
            ModelConfig::read(&mut Reader::new(&settings.unwrap_or_default()), shape, task)?;
        let model = Model::new(&config, shape, task)?;
        memory::require("the run's model", 24.0 * model.parameter_count() as f64)?;
        Ok(Self { state: folder.weights(&record, &model)?, model, preprocessing })
    }

    /// One prediction for each row of `source`, in order: a path, or the name of a data set.
    pub fn predict(&self, source: &str) -> Result<Vec<Prediction>> {
        let (examples, files) = self.preprocessing.examples(source)?;
        let mut engine = scorer(&self.model, &self.state, &examples)?;
        memory::require(
            format_args!("predicting {} examples", examples.len()),
            100.0 * examples.len() as f64,
        )?;
        let mut predictions = Vec::with_capacity(examples.len());
        let mut overflowed = None;
        visit_outputs(
            engine.as_mut(),
            &self.model,
            &examples,
            &AtomicBool::new(false),
            |outputs| {
                for outputs in outputs.chunks_exact(self.model.outputs()) {
                    if outputs.iter().any(|output| !output.is_finite()) {
                        overflowed.get_or_insert(predictions.len() + 1);
                    }
                    predictions.push(self.prediction(outputs));
                }
            },
        )?;
        if let Some(example) = overflowed {
            bad_input!("{source}: the values of example {example} overflow the model");
        }
        for (prediction, file) in predictions.iter_mut().zip(files) {
            prediction.file = Some(file.to_string_lossy().into_owned());
        }
        Ok(predictions)
    }

    fn prediction(&self, outputs: &[f32]) -> Prediction {
        let class = predicted_class(outputs);
        let Some(name) = self.preprocessing.classes.get(class) else {
            return Prediction {
                prediction: Answer::Value(self.preprocessing.target(outputs[0])),
                probability: None,
                file: None,
            };
        };
        let probability = match (self.model.loss, outputs) {
            (Loss::CrossEntropy | Loss::Logistic, [score]) => {
                Some((1.0 + (-score.abs()).exp()).recip())
            }
            (loss, _) if loss.uses_softmax() => Some(
                outputs.iter().map(|score| (score - outputs[class]).exp()).sum::<f32>().recip(),
            ),
            _ => None,
        };
        Prediction { prediction: Answer::Class(name.clone()), probability, file: None }
    }
}
