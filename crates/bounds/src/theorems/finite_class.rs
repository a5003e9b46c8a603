//! Hoeffding's inequality, with a union bound over every setting of the weights' bits.

use std::f64::consts::LN_2;

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict};
use crate::reasons::Refusal;
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "finite-class",
    statement: "Hoeffding's inequality over every setting of p weights of 32 bits: the gap is \
                at most about √(11 p / n).",
    controls: Controls::Error,
    form: Form::Gap,
    holds: Holds::Probability,
    classifier: Classifier::Weights,
    data_free: true,
    asks: &[],
    covers,
    evaluate,
};

fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        Sgd | Sgld | MaxPool | Convolution | Relu | SmoothActivation | Dense | UnknownLayers
        | StoppedOnData | Momentum | DataWeight | LearntStart | LayerScales | Clipping
        | MaxNorm | L1 | WeightDecay | UniformBatches | ShuffledBatches | Augmentation
        | Picking | Adam | Averaging | LabelSmoothing | Dropout | RoundedProducts | Mixup
        | Views | Ensemble | BorrowedStart => Ok(()),
        Interpolation | BatchNorm | InputsFittedToTraining | InputsFittedToPrior => {
            Err(Refusal::Uncovered(ingredient))
        }
    }
}

/// With probability `1 - delta`, no gap on `n` examples is larger in a class of `exp(ln_size)`
/// classifiers.
pub fn finite_class_gap(ln_size: f64, n: f64, delta: f64) -> f64 {
    ((ln_size + LN_2 - delta.ln()) / (2.0 * n)).sqrt()
}

fn evaluate(run: &Evidence) -> Verdict {
    let parameters = run.training.parameters.ok_or(Refusal::NoParameterCount)?;
    Ok(Finding::new(finite_class_gap(32.0 * parameters as f64 * LN_2, run.n(), run.delta()), None)
        .term("parameters", parameters)
        .term("n", run.training.train_size)
        .term("delta", run.delta()))
}
