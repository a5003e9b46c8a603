//! Uniform convergence from the VC dimension (Mohri et al., Foundations of Machine Learning).

use std::f64::consts::E;

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::Refusal;
use crate::{Architecture, Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "vc",
    statement: "For a class of VC dimension d, no classifier's gap is much over √(2d ln(en/d) \
                / n).",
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
        Sgd | Sgld | Relu | Dense | StoppedOnData | Momentum | DataWeight | LearntStart
        | LayerScales | Clipping | MaxNorm | L1 | WeightDecay | UniformBatches
        | ShuffledBatches | Augmentation | Picking | Adam | Averaging | LabelSmoothing
        | Dropout | RoundedProducts | Mixup | BorrowedStart => Ok(()),
        Interpolation
        | BatchNorm
        | Views
        | Ensemble
        | InputsFittedToTraining
        | InputsFittedToPrior => Err(Refusal::Uncovered(ingredient)),
        MaxPool | Convolution | SmoothActivation | UnknownLayers => Err(Refusal::DimensionUnknown),
    }
}

/// With probability `1 - delta`, no gap on `n` examples is larger in a class of this VC dimension.
/// It is above 1 when the class can shatter them all.
pub fn vc_gap(dimension: f64, n: f64, delta: f64) -> f64 {
    let shattered = dimension.min(n);
    (2.0 * shattered * (E * n / shattered).ln() / n).sqrt() + (-delta.ln() / (2.0 * n)).sqrt()
}

/// A limit on the VC dimension of a dense ReLU net with biases, whose `widths` run from its inputs
/// to its one output (Bartlett, Harvey, Liaw and Mehrabian, 2019, Theorem 7).
pub fn relu_vc_dimension(widths: &[usize]) -> f64 {
    let mut layers = 0.0;
    let mut weights = 0.0;
    let mut summed_weights = 0.0;
    let mut units = 0.0;
    for pair in widths.windows(2) {
        let inputs = pair[0] as f64;
        let outputs = pair[1] as f64;
        layers += 1.0;
        weights += (inputs + 1.0) * outputs;
        summed_weights += weights;
        units += layers * outputs;
    }
    layers + summed_weights * (4.0 * E * units * (2.0 * E * units).log2()).log2()
}

fn evaluate(run: &Evidence) -> Verdict {
    let dimension = match &run.training.architecture {
        Architecture::Linear { inputs, .. } => *inputs as f64 + 1.0,
        Architecture::Dense { widths } => relu_vc_dimension(widths),
        Architecture::Kernel | Architecture::Other => return Err(Refusal::DimensionUnknown),
    };
    require(run.training.outputs == 1, Refusal::SeveralOutputs)?;
    Ok(Finding::new(vc_gap(dimension, run.n(), run.delta()), None)
        .term("dimension", dimension)
        .term("n", run.training.train_size)
        .term("delta", run.delta()))
}
