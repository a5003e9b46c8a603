//! Uniform stability of SGD on a bounded, smooth loss (after Hardt, Recht and Singer, 2016).

use crate::Ingredient::{self, *};
use crate::arithmetic::best_first_step;
use crate::constants::Constants;
use crate::evidence::{Evidence, Finding, Verdict};
use crate::history::LoggedStep;
use crate::reasons::{Doubt, Refusal};
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgd-nonconvex",
    statement: "For a smooth, bounded loss, two runs on neighbouring samples part only once \
                they meet the changed example, and no faster than the step sizes allow (Hardt, \
                Recht and Singer, 2016).",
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
        Sgd | Sgld | SmoothActivation | Dense | UnknownLayers | MaxNorm | L1 | WeightDecay
        | UniformBatches | Augmentation => Ok(()),
        Interpolation
        | BatchNorm
        | Convolution
        | StoppedOnData
        | Momentum
        | DataWeight
        | LearntStart
        | LayerScales
        | Clipping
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
        Relu => Err(Refusal::ReluIsNotSmooth),
        MaxPool => Err(Refusal::PoolingIsNotSmooth),
    }
}

fn evaluate(run: &Evidence) -> Verdict {
    let training = run.training;
    let loss = run.smooth_loss()?;
    let range = training.loss_range().ok_or(Refusal::UnboundedLoss)?;
    let batch_size = run.batch_size()?;
    let growth = |step: &LoggedStep| {
        (1.0 - step.step_size * training.weight_decay).abs() + step.step_size * loss.smoothness
    };
    let push = 2.0 * loss.lipschitz / run.n();

    // Backwards, the expected distance at the end between runs that are still together before each
    // step.
    let tails = run.steps.iter().rev().scan((0.0, 1.0), |(distance, later_growth), step| {
        if step.step_size > 0.0 {
            *distance += push * step.step_size * *later_growth;
        }
        *later_growth *= growth(step);
        Some(loss.lipschitz * *distance / range)
    });
    let (share_of_range, first_step) =
        best_first_step(batch_size as f64 / run.n(), run.steps.len(), tails);

    let supplied_range = training.supplied.loss_range.map(|_| Doubt::Supplied);
    let finding = Finding::new(range * share_of_range, loss.doubt.or(supplied_range))
        .term("lipschitz", loss.lipschitz)
        .term("smoothness", loss.smoothness)
        .term("loss_range", range)
        .term("first_step", first_step)
        .term(
            "distance",
            run.steps.iter().fold(0.0, |sum, step| growth(step) * sum + push * step.step_size),
        )
        .term("n", training.train_size);
    let is_papers_case = batch_size == 1 && range == 1.0 && training.weight_decay == 0.0;
    Ok(match closed_form(run, loss) {
        Some(value) if is_papers_case => finding.term("closed_form", value),
        _ => finding,
    })
}

/// The paper's own formula, if the step sizes are `c / (k + 1)`.
fn closed_form(run: &Evidence, loss: Constants) -> Option<f64> {
    let start = run.steps.first()?.step_size;
    let inverse = run
        .steps
        .iter()
        .zip(1..)
        .all(|(step, count)| (step.step_size * count as f64 / start - 1.0).abs() < 1e-5);
    let power = loss.smoothness * start;
    inverse.then(|| {
        (1.0 + 1.0 / power) / (run.n() - 1.0)
            * (2.0 * start * loss.lipschitz.powi(2)).powf(1.0 / (power + 1.0))
            * (run.steps.len() as f64).powf(power / (power + 1.0))
    })
}
