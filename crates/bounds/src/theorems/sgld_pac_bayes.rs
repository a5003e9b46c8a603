//! PAC-Bayes for SGLD, where weight decay fades old gradients (Mou, Wang, Zhai and Zheng, 2018,
//! Theorem 16).

use std::f64::consts::E;

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::{Doubt, Refusal};
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgld-pac-bayes",
    statement: "The gap of the average run is about √(β Σ η ‖g‖² / n), and weight decay makes \
                old gradients fade (Mou et al., 2018).",
    controls: Controls::Error,
    form: Form::Gap,
    holds: Holds::Probability,
    classifier: Classifier::RunAverage,
    data_free: false,
    asks: &[],
    covers,
    evaluate,
};

fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        Sgld | MaxPool | Convolution | Relu | SmoothActivation | Dense | UnknownLayers
        | LayerScales | Clipping | WeightDecay | UniformBatches | ShuffledBatches
        | Augmentation => Ok(()),
        Interpolation
        | BatchNorm
        | Sgd
        | StoppedOnData
        | Momentum
        | DataWeight
        | LearntStart
        | MaxNorm
        | L1
        | Picking
        | Adam
        | Averaging
        | LabelSmoothing
        | Dropout
        | RoundedProducts
        | Mixup
        | Views
        | Ensemble
        | InputsFittedToTraining
        | InputsFittedToPrior
        | BorrowedStart => Err(Refusal::Uncovered(ingredient)),
    }
}

fn evaluate(run: &Evidence) -> Verdict {
    let decay = run.training.weight_decay;
    run.noisy()?;
    run.drift_norms()?;
    let beta = run.inverse_temperature()?;
    require(run.largest_step() * decay < 0.5, Refusal::DecayTooFast)?;

    // The theorem fades at the rate λ/3. The rate λ/2 is proved in continuous time only.
    let mut sum = 0.0;
    let mut continuous_sum = 0.0;
    let mut largest_squared = 0.0_f64;
    for step in run.steps {
        let fade = if decay == 0.0 { 1.0 } else { (-decay * step.step_size / 6.0).exp() };
        let added = step.step_size * step.drift_squared();
        sum = sum * fade.powi(2) + added;
        continuous_sum = continuous_sum * fade.powi(3) + added;
        largest_squared = largest_squared.max(step.drift_squared());
    }
    let limit = run.gradient_limit().map_or(0.0, |(limit, _)| limit).max(largest_squared.sqrt());
    let steps = run.steps.len().max(1) as f64;
    let confidence = steps.ln() - run.delta().ln() + (steps * limit).max(E).ln().ln();
    Ok(Finding::new(((beta * sum + confidence) / run.n()).sqrt(), Some(Doubt::OneRun))
        .term("gradient_sum", sum)
        .term("continuous_time_sum", continuous_sum)
        .term("inverse_temperature", beta)
        .term("gradient_limit", limit)
        .term("n", run.training.train_size)
        .term("delta", run.delta()))
}
