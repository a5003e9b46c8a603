//! What the losses on pairs of examples reveal of which one was trained on (Steinke and Zakynthinou,
//! 2020, in the form of Hellström and Durisi, 2022).

use serde::{Deserialize, Serialize};

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::{Doubt, Refusal};
use crate::{Bound, Classifier, Controls, Form, Holds, Measurement, kl_inverse};

pub(super) const BOUND: Bound = Bound {
    id: "cmi",
    statement: "The less the losses on a pair of examples reveal of which one was trained on, \
                the nearer the true error is to the training error (Hellström and Durisi, \
                2022).",
    controls: Controls::Error,
    form: Form::Risk,
    holds: Holds::Expectation,
    classifier: Classifier::Weights,
    data_free: false,
    asks: &[Information::NAME],
    covers,
    evaluate,
};

/// Training is a black box to it, so long as that knows nothing of the examples that it is not given.
fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        InputsFittedToTraining
        | InputsFittedToPrior
        | Picking
        | BatchNorm
        | Sgd
        | Sgld
        | MaxPool
        | Convolution
        | Relu
        | SmoothActivation
        | Dense
        | UnknownLayers
        | StoppedOnData
        | Momentum
        | DataWeight
        | LearntStart
        | LayerScales
        | Clipping
        | MaxNorm
        | L1
        | WeightDecay
        | UniformBatches
        | ShuffledBatches
        | Augmentation
        | Adam
        | Averaging
        | LabelSmoothing
        | Dropout
        | RoundedProducts
        | Mixup
        | Views
        | Ensemble => Ok(()),
        Interpolation | BorrowedStart => Err(Refusal::Uncovered(ingredient)),
    }
}

/// A few runs cannot show all of a coin's information, so the value would come out too small.
const LEAST_RUNS: usize = 20;

/// What a group of runs on one set of pairs shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Information {
    /// `I`: the mean over the pairs of the information between their losses and their coin, in nats.
    pub nats: f64,
    /// The same with the coins shuffled among the runs, where the truth is 0.
    pub bias: f64,
    /// `T`: the mean over the runs.
    pub train_error: f64,
    /// How many runs there were.
    pub runs: usize,
}

impl Measurement for Information {
    const NAME: &str = "information";

    fn stand_in() -> Self {
        Self { runs: LEAST_RUNS, ..Self::default() }
    }
}

fn evaluate(run: &Evidence) -> Verdict {
    let unmeasured = Refusal::Unmeasured {
        what: "20 or more finished runs on one set of pairs",
        setting: "set supersample.runs",
    };
    let Information { nats, bias, train_error, runs } =
        run.observed.measurements.get().ok_or(unmeasured)?;
    require(runs >= LEAST_RUNS, unmeasured)?;
    Ok(Finding::new(2.0 * kl_inverse(train_error, nats) - train_error, Some(Doubt::PlugIn))
        .term("information", nats)
        .term("bias", bias)
        .term("train_error", train_error)
        .term("runs", runs)
        .term("n", run.training.train_size))
}
