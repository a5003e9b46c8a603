//! Uniform stability of SGD on a convex, smooth loss (Hardt, Recht and Singer, 2016).

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict};
use crate::reasons::Refusal;
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgd-convex",
    statement: "For a convex, L-Lipschitz and smooth loss, the expected gap is at most 2L² Σ η \
                / n, whatever the data (Hardt, Recht and Singer, 2016).",
    controls: Controls::Loss,
    form: Form::Gap,
    holds: Holds::Expectation,
    classifier: Classifier::Weights,
    data_free: true,
    asks: &[],
    covers,
    evaluate,
};

pub(super) fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        Sgd | Sgld | Dense | UnknownLayers | MaxNorm | L1 | WeightDecay | UniformBatches
        | ShuffledBatches | Augmentation => Ok(()),
        Interpolation
        | BatchNorm
        | StoppedOnData
        | Momentum
        | DataWeight
        | LearntStart
        | LayerScales
        | Clipping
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
        MaxPool | Convolution | Relu | SmoothActivation => Err(Refusal::NetIsNotConvex),
    }
}

fn evaluate(run: &Evidence) -> Verdict {
    run.convex()?;
    let loss = run.smooth_loss()?;
    run.steps_within(2.0 / (loss.smoothness + run.training.weight_decay), "2/(M + λ)")?;
    let step_sum: f64 = run.steps.iter().map(|step| step.step_size).sum();
    let distance = 2.0 * loss.lipschitz * step_sum / run.n();
    Ok(Finding::new(loss.lipschitz * distance, loss.doubt)
        .term("lipschitz", loss.lipschitz)
        .term("smoothness", loss.smoothness)
        .term("step_sum", step_sum)
        .term("distance", distance)
        .term("n", run.training.train_size))
}
