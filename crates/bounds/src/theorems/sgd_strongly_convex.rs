//! Uniform stability of SGD on a convex loss with weight decay (after Hardt, Recht and Singer,
//! 2016).

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::Refusal;
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgd-strongly-convex",
    statement: "With weight decay λ on a convex loss, old steps are forgotten, and the \
                expected gap stays below 2L² / (λn) (Hardt, Recht and Singer, 2016).",
    controls: Controls::Loss,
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
    let decay = run.training.weight_decay;
    run.convex()?;
    let loss = run.smooth_loss()?;
    require(decay > 0.0, Refusal::NotStronglyConvex)?;
    run.steps_within(2.0 / (loss.smoothness + 2.0 * decay), "2/(M + 2λ)")?;
    let step_sum = run
        .steps
        .iter()
        .fold(0.0, |sum, step| (1.0 - step.step_size * decay) * sum + step.step_size);
    let distance = 2.0 * loss.lipschitz * step_sum / run.n();
    Ok(Finding::new(loss.lipschitz * distance, loss.doubt)
        .term("lipschitz", loss.lipschitz)
        .term("smoothness", loss.smoothness)
        .term("distance", distance)
        .term("limit", 2.0 * loss.lipschitz.powi(2) / (decay * run.n()))
        .term("n", run.training.train_size))
}
