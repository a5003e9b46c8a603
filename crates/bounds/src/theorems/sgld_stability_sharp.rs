//! Uniform stability of SGLD for any batch size, step size and temperature. It is proved in
//! `docs/bounds.md`.

use statrs::function::erf::erf;

use crate::Ingredient::{self, *};
use crate::arithmetic::best_first_step;
use crate::evidence::{Evidence, Finding, Verdict};
use crate::history::LoggedStep;
use crate::reasons::Refusal;
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgld-stability-sharp",
    statement: "The expected gap is at most the total variation between runs on neighbouring \
                samples, for any batch size and temperature.",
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
        | Clipping | MaxNorm | L1 | WeightDecay | UniformBatches | ShuffledBatches
        | Augmentation => Ok(()),
        Interpolation
        | BatchNorm
        | Sgd
        | StoppedOnData
        | Momentum
        | DataWeight
        | LearntStart
        | LayerScales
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
    let batch_size = run.batch_size()?;
    let (limit, doubt) = run.gradient_limit()?;
    // How many standard deviations one example can move a step's mean, squared.
    let shift_squared = |step: &LoggedStep, batch_size: usize| match limit {
        0.0 => 0.0,
        _ => (2.0 * limit * step.signal() / batch_size as f64).powi(2),
    };
    let finding = if run.training.has(UniformBatches) {
        let share = batch_size as f64 / run.n();
        // Backwards, 1 - Π (1 - h)², kept as such so that a small one loses no digits.
        let tails = run.steps.iter().rev().scan(0.0, |lost: &mut f64, step| {
            let hellinger = squared_hellinger(share, shift_squared(step, batch_size));
            *lost += (1.0 - *lost) * hellinger * (2.0 - hellinger);
            Some(lost.sqrt())
        });
        let (value, first_step) = best_first_step(share, run.steps.len(), tails);
        Finding::new(value, doubt).term("first_step", first_step)
    } else {
        let n = run.training.train_size;
        let sizes = (0..n).step_by(batch_size).map(|start| batch_size.min(n - start)).cycle();
        let sum: f64 = run
            .steps
            .iter()
            .zip(sizes)
            .map(|(step, size)| size as f64 * shift_squared(step, size))
            .sum();
        // This is 2Φ(v) - 1, for v² the sum over 4n. The factor covers the rounding of erf.
        Finding::new((erf((sum / (8.0 * run.n())).sqrt()) * (1.0 + 1e-9)).min(1.0), doubt)
    };
    Ok(finding.term("gradient_limit", limit).term("n", run.training.train_size))
}

/// A limit on one minus the Bhattacharyya coefficient between the next steps of two runs.
fn squared_hellinger(share: f64, shift_squared: f64) -> f64 {
    // exp(s²/8) - 1, from which squaring twice gives exp(s²/2) - 1.
    let eighth = (shift_squared / 8.0).exp_m1();
    let by_concavity = share / (1.0 + 1.0 / eighth);
    if share == 1.0 {
        return by_concavity;
    }
    let quarter = eighth * (2.0 + eighth);
    let half = quarter * (2.0 + quarter);
    by_concavity.min(share * share * (1.0 + half) * half / (4.0 * (1.0 - share)))
}
