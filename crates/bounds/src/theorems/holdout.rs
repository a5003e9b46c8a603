//! The exact binomial limit from the errors on the test set (Clopper and Pearson, 1934).

use crate::Ingredient::{self, *};
use crate::arithmetic::{binomial_upper_limit, compression_limit};
use crate::evidence::{Evidence, Finding, Verdict, error_with_repeats, require};
use crate::reasons::Refusal;
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "holdout",
    statement: "The exact binomial limit from the mistakes on a test set that training never \
                saw (Clopper and Pearson, 1934).",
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
        Interpolation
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
        | BorrowedStart => Ok(()),
    }
}

/// The limit from `size` test examples, of which so many `mistakes` are wrong or repeat.
pub fn holdout_limit(mistakes: usize, size: usize, any_repeats: bool, delta: f64) -> f64 {
    // The classifier may have learnt from copies of repeated rows, which the binomial limit does
    // not allow.
    let limit = if any_repeats { compression_limit } else { binomial_upper_limit };
    limit(mistakes, size, delta)
}

fn evaluate(run: &Evidence) -> Verdict {
    let size = run.training.test_size;
    require(size > 0, Refusal::NoTestSet)?;
    let error = run.observed.test.and_then(|test| test.error).ok_or(Refusal::NoTestSet)?;
    let count = |share: f64| (share * size as f64).round() as usize;
    let exact = holdout_limit(count(error), size, false, run.delta());
    let repeated = run.training.rows.test_repeated;
    let mut finding = Finding::new(exact, None);
    if repeated > 0 {
        let measured = run.with_repeats().and_then(|shares| shares.test);
        let mistakes = count(error_with_repeats(error, measured, repeated, size));
        finding = Finding::new(holdout_limit(mistakes, size, true, run.delta()).max(exact), None)
            .term("repeated", repeated)
            .term("wrong_or_repeated", mistakes)
            .term("if_independent", exact);
    }
    finding.counts_test_set = true;
    Ok(finding.term("errors", count(error)).term("n", size).term("delta", run.delta()))
}
