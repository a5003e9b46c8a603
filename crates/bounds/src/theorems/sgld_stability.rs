//! Uniform stability of SGLD with one example a step (Mou, Wang, Zhai and Zheng, 2018, Theorem 13).

use std::f64::consts::LN_2;

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::Refusal;
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgld-stability",
    statement: "With one example a step and gradients below G, the noise keeps the expected \
                gap below about (4G/n) √(β Σ η) (Mou et al., 2018).",
    controls: Controls::Error,
    form: Form::Gap,
    holds: Holds::Expectation,
    classifier: Classifier::Weights,
    data_free: true,
    asks: &[],
    covers,
    evaluate,
};

fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        Sgld | MaxPool | Convolution | Relu | SmoothActivation | Dense | UnknownLayers
        | Clipping | MaxNorm | L1 | WeightDecay | UniformBatches | Augmentation => Ok(()),
        Interpolation
        | BatchNorm
        | Sgd
        | StoppedOnData
        | Momentum
        | DataWeight
        | LearntStart
        | LayerScales
        | ShuffledBatches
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
    run.noisy()?;
    require(run.batch_size()? == 1, Refusal::NotOneExample)?;
    let beta = run.inverse_temperature()?;
    let (limit, doubt) = run.gradient_limit()?;
    let diameter = 2.0 * limit;
    let last_large =
        run.steps.iter().rposition(|step| step.step_size * beta * diameter.powi(2) > LN_2);
    let first_step = last_large.map_or(0, |step| step + 1);
    let step_sum: f64 = run.steps[first_step..].iter().map(|step| step.step_size).sum();
    Ok(Finding::new(
        2.0 * (first_step as f64 + diameter * (beta * step_sum).sqrt()) / run.n(),
        doubt,
    )
    .term("gradient_limit", limit)
    .term("inverse_temperature", beta)
    .term("first_step", first_step)
    .term("n", run.training.train_size))
}
