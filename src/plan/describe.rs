//! The one place where a run is described to the bounds.
//!
//! Every struct is taken apart without `..`, and no match has a catch-all arm. So a new setting
//! does not compile until it is listed here as an ingredient, or as changing nothing that a bound
//! assumes.

#![deny(clippy::wildcard_enum_match_arm)]

use std::collections::{BTreeSet, HashSet};

use gengap_bounds::{
    self as bounds, Architecture, DriftNorms, Ingredient, RowFacts, Supplied, Training,
};

use super::config::{Method, Reporting, RunConfig};
use crate::data::{DataConfig, DataFacts, Independence, Statistics, Task};
use crate::engine::{Device, EngineConfig, EngineKind};
use crate::interpolation::Interpolation;
use crate::model::{Activation, Layer, Loss, Model, ModelConfig, Operation, with_branches};
use crate::train::{Descent, Noise, OptimizerConfig, Sampler};

pub fn describe(config: &RunConfig, facts: &DataFacts) -> Training {
    let RunConfig { seed: _, data, method, reporting, start, surrogate, measures: _ } = config;
    let Reporting {
        delta,
        trials,
        lipschitz,
        smoothness,
        draws: _,
        every: _,
        checkpoint_seconds: _,
    } = *reporting;
    let DataConfig {
        random_crop,
        distortion,
        // These choose the distribution and the sample. What a bound needs of them is in the facts.
        source: _,
        seed: _,
        synthetic: _,
        train_size: _,
        test_size: _,
        classes: _,
        features: _,
        label_noise: _,
        inputs: _,
        target_limit: _,
        coins: _,
        duplicates: _,
        group: _,
        table: _,
        reading: _,
    } = data;
    let DataFacts {
        task,
        train_size,
        test_size,
        input_norm,
        target_norm,
        independence,
        statistics,
        // The description needs nothing of these.
        content: _,
        fingerprint: _,
        sample: _,
        shape: _,
        other_rows: _,
        label: _,
        classes: _,
        left_out: _,
        notes: _,
    } = facts;
    let Independence { doubt, test_doubt, group, repeated, test_repeated, unforeseen_classes } =
        independence;
    let classifies = *task != Task::Regress;
    let mut training = Training {
        ingredients: BTreeSet::new(),
        test_size: *test_size,
        classifies,
        input_norm: *input_norm,
        // A class is coded as a sign or as a one-hot vector.
        target_norm: if classifies { Some(1.0) } else { *target_norm },
        dependence: doubt.clone(),
        test_dependence: test_doubt.clone(),
        rows: RowFacts {
            repeated: repeated.len(),
            counted_repeated: repeated.len(),
            test_repeated: test_repeated.len(),
            repeated_rows: independence.repeated_rows(),
            start_saw_copies: false,
            grouped: group.is_some(),
            unforeseen_classes: *unforeseen_classes,
        },
        supplied: Supplied { lipschitz, smoothness, ..Supplied::default() },
        surrogate: surrogate.as_ref().map(|surrogate| surrogate.proof),
        foreign: false,
        delta,
        trials,
        ..Training::foreign(*train_size)
    };
    if *random_crop || distortion.is_on() {
        training.ingredients.insert(Ingredient::Augmentation);
    }
    training.ingredients.extend(match statistics {
        Statistics::SetAside => None,
        Statistics::Prior => Some(Ingredient::InputsFittedToPrior),
        Statistics::Training => Some(Ingredient::InputsFittedToTraining),
    });
    match method {
        Method::Descent(descent) => add_descent(&mut training, descent),
        Method::Interpolation(method) => {
            training.ingredients.insert(Ingredient::Interpolation);
            training.architecture = match method {
                Interpolation::Kernel { gamma: _ } => Architecture::Kernel,
                Interpolation::TwoLayer => Architecture::Other,
            };
        }
    }
    match start.as_ref().map(|start| start.blind_trials) {
        // The start may be the best of its trials on these very test examples.
        Some(Some(trials)) => training.trials *= trials,
        Some(None) => {
            let doubt = "the run of model.start may have seen the test examples; give both one source, \
                         data.seed, data.test_fraction and data.fold, and no [supersample]";
            training.test_dependence.get_or_insert(doubt.into());
        }
        None => {}
    }
    training
}

fn add_descent(training: &mut Training, descent: &Descent) {
    let Descent {
        data,
        model_config,
        model,
        optimizer,
        prior_fraction,
        certify_at,
        pick,
        mixup,
        example_norms,
        engine,
        start,
        // The seeds are blind to the data. Twins and evaluations leave the run's own weights alone.
        seed: _,
        data_seed: _,
        twin: _,
        evals: _,
        keep: _,
    } = descent;
    // Every engine takes the same steps.
    let EngineConfig {
        kind: EngineKind::Auto | EngineKind::Native | EngineKind::Candle,
        device: Device::Cpu | Device::Cuda,
        precision,
    } = engine;
    let OptimizerConfig {
        steps,
        stop_at_loss,
        batch_size,
        sampler,
        noise,
        data_weight,
        weight_decay,
        momentum,
        clip,
        l1,
        max_norm,
        adam,
        average,
        // The bounds read the size of each step as it was taken.
        step_size: _,
        warmup: _,
    } = optimizer;
    training.ingredients.insert(match noise {
        None => Ingredient::Sgd,
        Some(Noise::InverseTemperature(_) | Noise::NoiseStd(_)) => Ingredient::Sgld,
    });
    training.ingredients.insert(match sampler {
        Sampler::Shuffle if *batch_size < data.train_size => Ingredient::ShuffledBatches,
        Sampler::Shuffle | Sampler::Uniform => Ingredient::UniformBatches,
    });
    let optional = [
        (*weight_decay != 0.0, Ingredient::WeightDecay),
        (*momentum != 0.0, Ingredient::Momentum),
        (data_weight.is_some(), Ingredient::DataWeight),
        (clip.is_some(), Ingredient::Clipping),
        (*l1 != 0.0, Ingredient::L1),
        (max_norm.is_some(), Ingredient::MaxNorm),
        (prior_fraction.is_some(), Ingredient::LearntStart),
        (start.is_some(), Ingredient::BorrowedStart),
        (stop_at_loss.is_some(), Ingredient::StoppedOnData),
        (pick.is_some(), Ingredient::Picking),
        (mixup.is_some(), Ingredient::Mixup),
        (adam.is_some(), Ingredient::Adam),
        (average.is_some(), Ingredient::Averaging),
        (!precision.is_full(), Ingredient::RoundedProducts),
    ];
    add_used(training, optional);
    training.steps = *steps;
    training.batch_size = Some(*batch_size);
    training.weight_decay = *weight_decay;
    training.clip = *clip;
    training.max_norm = *max_norm;
    training.prior_size = descent.prior_size();
    training.certificates = certify_at.len() + 1;
    training.drift_norms = DriftNorms::Measured;
    training.example_norms = model.has_example_norms(*example_norms || clip.is_some());
    add_model(training, model_config, model);

    let repeated = &data.independence.repeated;
    if prior_fraction.is_some() && !repeated.is_empty() {
        let in_prior = descent.prior_split();
        let (prior, counted): (Vec<_>, Vec<_>) =
            repeated.iter().partition(|&&(place, _)| in_prior[place as usize]);
        let seen: HashSet<u32> = prior.iter().map(|&&(_, set)| set).collect();
        training.rows.counted_repeated = counted.len();
        training.rows.start_saw_copies = counted.iter().any(|&&(_, set)| seen.contains(&set));
    }
}

fn add_used<const N: usize>(training: &mut Training, optional: [(bool, Ingredient); N]) {
    let used = optional.into_iter().filter(|&(is_used, _)| is_used);
    training.ingredients.extend(used.map(|(_, ingredient)| ingredient));
}

fn add_model(training: &mut Training, config: &ModelConfig, model: &Model) {
    let ModelConfig {
        label_smoothing,
        // The start is blind to the data at any scale.
        init_scale: _,
        // These have made the model, which is read instead.
        kind: _,
        hidden: _,
        layers: _,
        dropout: _,
        members: _,
        views: _,
        channels: _,
        activation: _,
        batch_norm: _,
        loss: _,
        bias: _,
        layer_scales: _,
        module: _,
    } = config;
    let Model { input, loss, layers, parameters, custom, ensemble, views, task: _, statistics: _ } =
        model;
    let (member, _) = model.members();
    training.ingredients.extend(with_branches(&member.layers).into_iter().map(ingredient_of));
    add_used(
        training,
        [
            (custom.is_some(), Ingredient::UnknownLayers),
            (parameters.iter().any(|parameter| parameter.scale != 1.0), Ingredient::LayerScales),
            (label_smoothing.is_some(), Ingredient::LabelSmoothing),
            (ensemble.is_some(), Ingredient::Ensemble),
            (!views.is_empty(), Ingredient::Views),
        ],
    );
    let dense = || layers.iter().filter(|layer| matches!(layer.operation, Operation::Dense(_)));
    training.architecture = match &layers[..] {
        [Layer { operation: Operation::Dense(affine), .. }] => {
            Architecture::Linear { inputs: input.len(), bias: !affine.bias.is_empty() }
        }
        _ if model.is_dense() => Architecture::Dense {
            widths: [input.len()]
                .into_iter()
                .chain(dense().map(|layer| layer.output.len()))
                .collect(),
        },
        _ => Architecture::Other,
    };
    training.outputs = model.outputs();
    training.parameters = Some(model.parameter_count());
    training.loss = Some(match *loss {
        Loss::CrossEntropy => bounds::Loss::CrossEntropy,
        Loss::BoundedCrossEntropy { power } => bounds::Loss::BoundedCrossEntropy { power },
        Loss::Logistic => bounds::Loss::Logistic,
        Loss::Sigmoid => bounds::Loss::Sigmoid,
        Loss::Hinge => bounds::Loss::Hinge,
        Loss::SmoothHinge { width } => bounds::Loss::SmoothHinge { width },
        Loss::Squared => bounds::Loss::Squared,
        Loss::Huber { threshold } => bounds::Loss::Huber { threshold },
    });
}

fn ingredient_of(layer: &Layer) -> Ingredient {
    match &layer.operation {
        Operation::Dense(_) => Ingredient::Dense,
        Operation::Activation(Activation::Relu) => Ingredient::Relu,
        Operation::Activation(Activation::Tanh | Activation::Softplus) => {
            Ingredient::SmoothActivation
        }
        Operation::Convolution(..) | Operation::MeanPool | Operation::ResponseNorm => {
            Ingredient::Convolution
        }
        Operation::MaxPool(_) => Ingredient::MaxPool,
        Operation::BatchNorm { .. } => Ingredient::BatchNorm,
        Operation::Dropout(_) => Ingredient::Dropout,
        Operation::Join(_) | Operation::Sum(_) => Ingredient::Convolution,
    }
}
