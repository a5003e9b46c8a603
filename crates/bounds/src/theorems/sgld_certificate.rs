//! A certificate from one run of SGLD, for the weights that it returns. It is proved in
//! `docs/bounds.md`.

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Verdict, require};
use crate::reasons::Refusal;
use crate::{Bound, Classifier, Controls, DriftNorms, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgld-certificate",
    statement: "The true error of the returned weights is at most kl⁻¹(training error, (Λ + \
                ln(2√n/δ)) / n), where Λ is the price of steering the noise to them.",
    controls: Controls::Error,
    form: Form::Risk,
    holds: Holds::Probability,
    classifier: Classifier::Weights,
    data_free: false,
    asks: &[],
    covers,
    evaluate,
};

fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        Sgld | MaxPool | Convolution | Relu | SmoothActivation | Dense | UnknownLayers
        | Momentum | DataWeight | LearntStart | LayerScales | Clipping | WeightDecay
        | UniformBatches | ShuffledBatches | Augmentation | Adam | LabelSmoothing | Dropout
        | RoundedProducts | Mixup | Views | InputsFittedToPrior => Ok(()),
        Interpolation
        | BatchNorm
        | Sgd
        | StoppedOnData
        | MaxNorm
        | L1
        | Picking
        | Averaging
        | Ensemble
        | InputsFittedToTraining
        | BorrowedStart => Err(Refusal::Uncovered(ingredient)),
    }
}

/// `r` shrinks as the noise grows. Past this total, `‖r‖²` can underflow while `τ² ‖r‖²` still
/// matters, leaving `Λ` too small.
const MOST_VARIANCE: f64 = 1e20;

fn evaluate(run: &Evidence) -> Verdict {
    let training = run.training;
    run.noisy()?;
    // Training is in f32, where a smaller number is no noise at all.
    let ends_noisy =
        run.steps.last().is_some_and(|step| step.noise_std >= f64::from(f32::MIN_POSITIVE));
    require(ends_noisy, Refusal::QuietLastStep)?;
    let decayed = |variance: f64, step_size: f64| {
        variance * (1.0 - step_size * training.weight_decay).powi(2)
    };
    let variance = run
        .steps
        .iter()
        .fold(0.0, |variance, step| decayed(variance, step.step_size) + step.noise_std.powi(2));
    require(variance <= MOST_VARIANCE, Refusal::NoiseOvergrown)?;
    // The gradient's norm would not show that the loop ever looked at the update that it really
    // made.
    require(training.drift_norms == DriftNorms::Measured, Refusal::DriftUnmeasured)?;
    let log_ratio = run.observed.log_ratio.ok_or(Refusal::NoLogRatio)?;
    Ok(run
        .pac_bayes(log_ratio, run.delta() / training.certificates as f64)?
        .term("log_ratio", log_ratio))
}
