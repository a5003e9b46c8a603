//! PAC-Bayes for a Gaussian around the last weights, against one around the first.

use serde::{Deserialize, Serialize};

use crate::Ingredient::{self, *};
use crate::arithmetic::{Counted, kl_inverse};
use crate::evidence::{Evidence, Verdict};
use crate::reasons::Refusal;
use crate::{Bound, Classifier, Controls, Form, Holds, Measurement};

pub(super) const BOUND: Bound = Bound {
    id: "pac-bayes-gaussian",
    statement: "PAC-Bayes for the classifier that adds Gaussian noise to the final weights, \
                priced by their distance from the start.",
    controls: Controls::Error,
    form: Form::Risk,
    holds: Holds::Probability,
    classifier: Classifier::Stochastic,
    data_free: false,
    asks: &[Perturbed::NAME],
    covers,
    evaluate,
};

fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        Sgd | Sgld | MaxPool | Convolution | Relu | SmoothActivation | Dense | UnknownLayers
        | StoppedOnData | Momentum | DataWeight | LearntStart | LayerScales | Clipping
        | MaxNorm | L1 | WeightDecay | UniformBatches | ShuffledBatches | Augmentation
        | Picking | Adam | Averaging | LabelSmoothing | Dropout | RoundedProducts | Mixup
        | InputsFittedToPrior => Ok(()),
        Interpolation | BatchNorm | Views | Ensemble | InputsFittedToTraining | BorrowedStart => {
            Err(Refusal::Uncovered(ingredient))
        }
    }
}

fn evaluate(run: &Evidence) -> Verdict {
    run.counted()?;
    let unmeasured = Refusal::Unmeasured {
        what: "draws around the final weights",
        setting: "unset bounds.draws",
    };
    let perturbed: Perturbed = run.observed.measurements.get().ok_or(unmeasured)?;
    let delta = run.delta();
    let risk = |counted, train_error| Perturbed { train_error, ..perturbed }.risk(counted, delta);
    let mut finding = run.on_counted(perturbed.train_error, perturbed.with_repeats, risk)?;
    // Both the draws and the test examples are samples, and their variances add.
    let size = run.training.test_size;
    let size = (size * perturbed.draws).div_ceil((size + perturbed.draws).max(1));
    finding.own_test = perturbed.test_error.map(|error| (error, size));
    let vote_bound = (2.0 * finding.value).min(1.0);
    Ok(finding
        .term("std", perturbed.std)
        .term("grid_size", perturbed.grid_size)
        .term("kl", perturbed.kl())
        .term("draws", perturbed.draws)
        .term("vote_bound", vote_bound)
        .term("vote_error", perturbed.vote_error)
        .term("delta", delta))
}

/// The classifier that adds Gaussian noise to the final weights. None of this depends on δ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Perturbed {
    /// The noise's standard deviation.
    pub std: f64,
    /// How many values, fixed in advance, `std` was picked from.
    pub grid_size: usize,
    /// From the first weights to the last.
    pub squared_distance: f64,
    /// Independent draws of the noise behind `train_error`, all made after `std` was picked.
    pub draws: usize,
    /// On the examples that the start was not learnt on.
    pub train_error: f64,
    /// The same, with each repeated example as a mistake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with_repeats: Option<f64>,
    /// From as many draws.
    pub test_error: Option<f64>,
    /// The test error of the majority over several draws.
    pub vote_error: Option<f64>,
}

impl Measurement for Perturbed {
    const NAME: &str = "perturbed";

    fn stand_in() -> Self {
        Self { std: 1.0, grid_size: 1, draws: 1, ..Self::default() }
    }
}

impl Perturbed {
    fn kl(&self) -> f64 {
        self.squared_distance / (2.0 * self.std.powi(2))
    }

    /// The bound on the `counted` examples. Half of `delta` covers the draws, and the grid shares
    /// the other half.
    pub fn risk(&self, counted: Counted, delta: f64) -> f64 {
        let error = kl_inverse(self.train_error, (2f64.ln() - delta.ln()) / self.draws as f64);
        counted.risk(error, self.kl(), delta / (2 * self.grid_size) as f64)
    }
}
