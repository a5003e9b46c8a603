//! PAC-Bayes for SGLD against the same chain without gradients. It is proved in `docs/bounds.md`.

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::history::LoggedStep;
use crate::reasons::{Doubt, Refusal};
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgld-pac-bayes-kl",
    statement: "PAC-Bayes for the average run against the same chain without its drift, where \
                later noise shrinks the divergence so far.",
    controls: Controls::Error,
    form: Form::Risk,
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

/// Shares of each step's noise that shrink the KL so far, while the rest pays for the step's
/// gradient.
const SHARES: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 0.9];

fn evaluate(run: &Evidence) -> Verdict {
    run.noisy()?;
    run.drift_norms()?;
    let always_noisy = run.steps.iter().all(|step| step.noise_std.powi(2) > 0.0);
    require(always_noisy, Refusal::QuietStep)?;
    let each = divergences(run.steps, run.training.weight_decay).into_iter().zip(SHARES);
    let (kl, share) =
        each.fold((f64::INFINITY, 0.0), |best, next| if next.0 < best.0 { next } else { best });
    let finding = run.pac_bayes(kl, run.delta())?.term("kl", kl).term("noise_share", share);
    Ok(Finding { doubt: Some(Doubt::OneRun), ..finding })
}

/// A limit on the KL for each of [`SHARES`].
pub(crate) fn divergences(steps: &[LoggedStep], weight_decay: f64) -> [f64; 5] {
    let mut variance = 0.0;
    let mut kls = [0.0; 5];
    let prices = SHARES.map(|share| 0.5 / (1.0 - share));
    for step in steps {
        variance =
            (1.0 - step.step_size * weight_decay).powi(2) * variance + step.noise_std.powi(2);
        let fresh = step.noise_std.powi(2) / variance;
        let energy = step.signal().powi(2) * step.drift_squared();
        kls = std::array::from_fn(|index| {
            (1.0 - SHARES[index] * fresh) * (kls[index] + prices[index] * energy)
        });
    }
    kls
}
