//! Full-batch SGLD's gap, from how far the examples' gradients disagree (Negrea et al., 2019).

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::history::LoggedStep;
use crate::reasons::{Doubt, Refusal};
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgld-incoherence",
    statement: "The expected gap is at most √(n Σ β η V / 8b) / (n − 1), where V is the \
                variance of the examples' gradients (after Negrea et al., 2019).",
    controls: Controls::Error,
    form: Form::Gap,
    holds: Holds::Expectation,
    classifier: Classifier::Weights,
    data_free: false,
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

/// An unbiased estimate of the gradients' variance over `n` examples, from a batch of two or more:
/// the mean of its squared gradient norms, and the squared norm of its mean.
pub fn gradient_variance(mean_squared: f64, squared_mean: f64, batch_size: usize, n: usize) -> f64 {
    let all_but_one = |count: usize| (count - 1) as f64 / count as f64;
    // Rounding can leave a variance of zero just below it.
    all_but_one(n) / all_but_one(batch_size) * (mean_squared - squared_mean).max(0.0)
}

fn evaluate(run: &Evidence) -> Verdict {
    let n = run.training.train_size;
    run.noisy()?;
    let batch_size = run.batch_size()?;
    require(n > 1, Refusal::TooFewExamples { least: 2 })?;
    require(batch_size > 1, Refusal::BatchOfOne)?;
    run.example_norms()?;
    run.drift_norms()?;
    let variance = |step: &LoggedStep| {
        gradient_variance(step.example_squared(), step.drift_squared(), batch_size, n)
    };
    let sum: f64 = run.steps.iter().map(|step| step.tempered_step() * variance(step)).sum();
    Ok(Finding::new(
        (run.n() / batch_size as f64 * sum / 8.0).sqrt() / (run.n() - 1.0),
        Some(Doubt::OneRun),
    )
    .term("variance_sum", sum)
    .term("n", n))
}
