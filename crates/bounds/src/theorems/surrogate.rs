//! Any classifier errs at most as often as a certified one, plus how often the two differ (Bazinet,
//! Zantedeschi and Germain, 2026).

use serde::{Deserialize, Serialize};

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::Refusal;
use crate::{
    Bound, BoundResult, Classifier, Controls, Counted, Form, Holds, Measurement, Standing, Training,
};
use crate::{compression_limit, holdout_limit};

pub(super) const BOUND: Bound = Bound {
    id: "surrogate",
    statement: "The true error is at most that of a certified classifier, plus how often the \
                two differ on fresh inputs (Bazinet, Zantedeschi and Germain, 2026).",
    controls: Controls::Error,
    form: Form::Risk,
    holds: Holds::Probability,
    classifier: Classifier::Weights,
    data_free: false,
    asks: &[Differences::NAME],
    covers,
    evaluate,
};

fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        InputsFittedToTraining
        | InputsFittedToPrior
        | Picking
        | BorrowedStart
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
        Interpolation => Err(Refusal::Uncovered(ingredient)),
    }
}

/// What the certificate of the other classifier rests on, so that it can be worked out at another δ.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Surrogate {
    proof: Proof,
    /// The examples that it counts.
    n: usize,
    /// How many settings share its δ.
    trials: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Proof {
    Compression { k: usize },
    Certificate { error: f64, log_ratio: f64, unforeseen_classes: usize, certificates: usize },
}

/// Why a run cannot serve as another's surrogate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SurrogateFault {
    /// The bound that its way of training names is not certified.
    NotCertified,
    /// Its source, classes or corruption differ.
    OtherData,
    /// It trained on some of the test inputs, or set them aside.
    SawTestInputs,
}

impl Surrogate {
    /// From a run's `training` and its `results`. The settings alone say which bound is used.
    pub fn of(training: &Training, results: &[BoundResult]) -> Result<Self, SurrogateFault> {
        let picks = training.has(Picking);
        let id = if picks { "sgd-compression" } else { "sgld-certificate" };
        let read = |bound: &BoundResult| {
            let count = |name| bound.term(name).map(|count| count as usize);
            let unforeseen_classes = count("unforeseen_classes").unwrap_or(0);
            let proof = if picks {
                let mistakes = count("wrong_or_repeated").or(count("wrong"))?;
                Proof::Compression { k: count("picked")? + mistakes + unforeseen_classes }
            } else {
                Proof::Certificate {
                    error: bound.term("train_error")?,
                    log_ratio: bound.term("log_ratio")?,
                    unforeseen_classes,
                    certificates: training.certificates,
                }
            };
            Some(Self { proof, n: count("n")?, trials: training.trials })
        };
        let bound = results.iter().find(|it| it.id == id && it.standing == Standing::Certified);
        bound.and_then(read).ok_or(SurrogateFault::NotCertified)
    }

    fn limit(self, delta: f64) -> f64 {
        let delta = delta / self.trials;
        match self.proof {
            Proof::Compression { k } => compression_limit(k, self.n, delta),
            Proof::Certificate { error, log_ratio, unforeseen_classes, certificates } => {
                let counted = Counted { size: self.n, unforeseen_classes };
                counted.risk(error, log_ratio, delta / certificates as f64)
            }
        }
    }
}

/// How many test inputs the two classifiers name differently. One that repeats counts too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Differences(pub usize);

impl Measurement for Differences {
    const NAME: &str = "differences";

    fn stand_in() -> Self {
        Self(0)
    }
}

fn evaluate(run: &Evidence) -> Verdict {
    let training = run.training;
    let surrogate = training.surrogate.ok_or(Refusal::NoSurrogate)?.map_err(Refusal::Surrogate)?;
    require(training.test_size > 0, Refusal::NoTestSet)?;
    let unmeasured = Refusal::Unmeasured { what: "the final weights", setting: "finish the run" };
    let Differences(differences) = run.observed.measurements.get().ok_or(unmeasured)?;
    let certificate = surrogate.limit(run.delta() / 2.0);
    let delta = run.delta() / 2.0 / surrogate.trials;
    require(delta.is_normal(), Refusal::Overflowed)?;
    let differing =
        holdout_limit(differences, training.test_size, training.rows.test_repeated > 0, delta);
    let finding = Finding { counts_test_set: true, ..Finding::new(certificate + differing, None) };
    Ok(finding
        .term("certificate", certificate)
        .term("disagreement", differing)
        .term("differences", differences)
        .term("n", training.test_size)
        .term("delta", run.delta()))
}
