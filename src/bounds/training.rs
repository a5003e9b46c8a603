//! A training, described as plain data. The bounds see this and never the code that trains.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::config::{RunConfig, Sampler};
use crate::data::{DataFacts, Independence, Task};
use crate::model::{Activation, Loss, Model, Operation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// Every example that was trained on.
    pub train_size: usize,
    /// How many of those the start was learnt on.
    pub prior_size: usize,
    pub test_size: usize,
    /// Whether there is a 0-1 error.
    pub classifies: bool,
    /// Enforced limits on the norm of an input, without the bias, and of a target as the loss sees it.
    pub input_norm: Option<f64>,
    pub target_norm: Option<f64>,
    /// Evidence against independent training examples, and against a test set that is independent of them.
    pub dependence: Option<String>,
    pub test_dependence: Option<String>,
    #[serde(default)]
    pub rows: RowFacts,

    pub architecture: Architecture,
    pub loss: Option<Loss>,
    pub outputs: usize,
    pub parameters: Option<usize>,
    pub batch_norm: bool,
    /// Whether some layer has a scale other than 1.
    pub scaled: bool,
    pub supplied: Supplied,

    pub steps: usize,
    /// Whether the number of steps was decided by looking at the training data.
    pub stopped_early: bool,
    pub batches: Option<Batches>,
    pub weight_decay: f64,
    /// Whether the drift is anything but the batch's gradient, as under momentum or Adam.
    pub momentum: bool,
    pub clip: Option<f64>,
    pub l1: f64,
    /// The radius of the ball that holds the weights, from the start on.
    pub max_norm: Option<f64>,
    /// Whether the norms of the drift and of the per-example gradients are measured.
    pub drift_norms: bool,
    pub example_norms: bool,
    /// Whether a foreign log has the drift's norm in a column of its own.
    #[serde(skip)]
    pub logs_drift: bool,
    /// Whether someone else's code did the training, so that nothing here is enforced.
    pub foreign: bool,

    pub delta: f64,
    /// How many settings share δ.
    pub trials: f64,
    /// How many steps have a certificate, the last included. They share δ further.
    pub certificates: usize,
}

/// What the rows show that the bounds must allow for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowFacts {
    /// How many training examples match another row, and so count as mistakes.
    pub repeated: usize,
    /// How many of those the start was not learnt on.
    pub counted_repeated: usize,
    pub test_repeated: usize,
    /// A hash of which examples those are, since a measurement made of others must not be used.
    pub repeated_rows: u64,
    /// Whether a counted example matches one that the start was learnt on.
    pub start_saw_copies: bool,
    /// Whether each example stands for a group of rows.
    pub grouped: bool,
    /// How many classes only the training examples show.
    pub unforeseen_classes: usize,
}

impl RowFacts {
    fn of(config: &RunConfig, data: &DataFacts) -> Self {
        let Independence { repeated, test_repeated, group, unforeseen_classes, .. } = &data.independence;
        let in_prior = if repeated.is_empty() { Vec::new() } else { config.prior_split(data.train_size) };
        let (prior, counted): (Vec<_>, Vec<_>) = repeated.iter().partition(|&&(place, _)| in_prior[place as usize]);
        let seen: HashSet<u32> = prior.iter().map(|&&(_, set)| set).collect();
        Self {
            repeated: repeated.len(),
            counted_repeated: counted.len(),
            test_repeated: test_repeated.len(),
            repeated_rows: data.independence.repeated_rows(),
            start_saw_copies: counted.iter().any(|&&(_, set)| seen.contains(&set)),
            grouped: group.is_some(),
            unforeseen_classes: *unforeseen_classes,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    Linear {
        inputs: usize,
        bias: bool,
    },
    /// `widths` runs from the inputs to the outputs.
    Dense {
        widths: Vec<usize>,
        activation: Activation,
    },
    Convolutional,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batches {
    pub size: usize,
    pub sampler: Sampler,
}

/// What the user says of one example's loss. Whatever rests on it is an estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Supplied {
    pub lipschitz: Option<f64>,
    pub smoothness: Option<f64>,
    /// The loss lies between 0 and this.
    pub loss_range: Option<f64>,
    pub convex: bool,
}

impl Training {
    pub fn of(config: &RunConfig, data: &DataFacts, model: &Model) -> Self {
        let optimizer = &config.optimizer;
        let architecture = Architecture::of(model);
        let classifies = data.task != Task::Regress;
        Self {
            train_size: data.train_size,
            prior_size: config.bounds.prior_size(data.train_size),
            test_size: data.test_size,
            classifies,
            input_norm: data.input_norm,
            // A class is coded as a sign or as a one-hot vector.
            target_norm: if classifies { Some(1.0) } else { data.target_norm },
            dependence: data.independence.doubt.clone(),
            test_dependence: data.independence.test_doubt.clone(),
            rows: RowFacts::of(config, data),
            architecture,
            loss: Some(model.loss),
            outputs: model.outputs(),
            parameters: Some(model.parameter_count()),
            batch_norm: !model.statistics.is_empty(),
            scaled: model.parameters.iter().any(|parameter| parameter.scale != 1.0),
            supplied: Supplied {
                lipschitz: config.bounds.lipschitz,
                smoothness: config.bounds.smoothness,
                ..Supplied::default()
            },
            steps: optimizer.steps,
            stopped_early: false,
            batches: Some(Batches { size: optimizer.batch_size, sampler: optimizer.sampler }),
            weight_decay: optimizer.weight_decay,
            momentum: optimizer.momentum != 0.0 || optimizer.data_weight.is_some(),
            clip: optimizer.clip,
            l1: optimizer.l1,
            max_norm: optimizer.max_norm,
            drift_norms: true,
            example_norms: model.is_dense() || optimizer.clip.is_some() || config.log.example_norms,
            logs_drift: true,
            foreign: false,
            delta: config.bounds.delta,
            trials: config.bounds.trials,
            certificates: config.bounds.certify_at.len() + 1,
        }
    }

    /// Someone else's training of a classifier, of which only the sizes are known so far.
    pub fn foreign(train_size: usize, steps: usize) -> Self {
        Self {
            train_size,
            prior_size: 0,
            test_size: 0,
            classifies: true,
            input_norm: None,
            target_norm: None,
            dependence: None,
            test_dependence: None,
            rows: RowFacts::default(),
            architecture: Architecture::Unknown,
            loss: None,
            outputs: 1,
            parameters: None,
            batch_norm: false,
            scaled: false,
            supplied: Supplied::default(),
            steps,
            stopped_early: false,
            batches: None,
            weight_decay: 0.0,
            momentum: false,
            clip: None,
            l1: 0.0,
            max_norm: None,
            drift_norms: true,
            example_norms: true,
            logs_drift: true,
            foreign: true,
            delta: 0.05,
            trials: 1.0,
            certificates: 1,
        }
    }
}

impl Architecture {
    fn of(model: &Model) -> Self {
        if model.layers.is_empty() {
            return Self::Unknown;
        }
        let (mut widths, mut bias, mut activation) = (vec![model.input.len()], false, None);
        for layer in &model.layers {
            match &layer.operation {
                Operation::Dense(affine) => {
                    widths.push(layer.output.len());
                    bias = !affine.bias.is_empty();
                }
                Operation::Activation(used) => activation = Some(*used),
                _ => return Self::Convolutional,
            }
        }
        match activation {
            None => Self::Linear { inputs: widths[0], bias },
            Some(activation) => Self::Dense { widths, activation },
        }
    }
}
