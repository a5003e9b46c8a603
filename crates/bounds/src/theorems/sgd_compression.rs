//! A limit from how few examples a run needed (Campi and Garatti, 2023, Theorems 4 and 17).

use crate::Ingredient::{self, *};
use crate::arithmetic::compression_limit;
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::{Doubt, Refusal};
use crate::{Bound, Classifier, Compression, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgd-compression",
    statement: "If only k of n examples were trained on or are wrong, the true error is at \
                most a little over k/n (Campi and Garatti, 2023).",
    controls: Controls::Error,
    form: Form::Risk,
    holds: Holds::Probability,
    classifier: Classifier::Weights,
    data_free: false,
    asks: &[],
    covers,
    evaluate,
};

/// Whatever is done with the picked examples is covered, so long as no other has a say in it.
fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        Picking | BatchNorm | Sgd | Sgld | MaxPool | Convolution | Relu | SmoothActivation
        | Dense | UnknownLayers | Momentum | DataWeight | LearntStart | LayerScales | Clipping
        | MaxNorm | L1 | WeightDecay | UniformBatches | ShuffledBatches | Augmentation | Adam
        | Averaging | LabelSmoothing | Dropout | RoundedProducts | Mixup | Views | Ensemble
        | InputsFittedToPrior => Ok(()),
        Interpolation | StoppedOnData | InputsFittedToTraining | BorrowedStart => {
            Err(Refusal::Uncovered(ingredient))
        }
    }
}

fn evaluate(run: &Evidence) -> Verdict {
    let training = run.training;
    require(training.has(Picking), Refusal::NoPicking)?;
    let Compression { picked, wrong } = run.observed.compression.ok_or(Refusal::NoPickCount)?;
    let n = training.train_size.saturating_sub(training.prior_size);
    let rows = training.rows;
    // One example of a class that no other row shows has shaped the model, as if it were picked.
    let limit =
        |mistakes| compression_limit(picked + mistakes + rows.unforeseen_classes, n, run.delta());

    let doubt = rows.start_saw_copies.then_some(Doubt::StartSawCopies);
    let mut finding = Finding::new(limit(wrong), doubt);
    if rows.counted_repeated > 0 {
        let measured = run.with_repeats().and_then(|counts| counts.unpicked);
        let mistakes = measured.unwrap_or(wrong + rows.counted_repeated);
        finding = Finding::new(limit(mistakes), doubt)
            .term("repeated", rows.counted_repeated)
            .term("wrong_or_repeated", mistakes)
            .term("if_independent", limit(wrong));
    }
    if rows.unforeseen_classes > 0 {
        finding = finding.term("unforeseen_classes", rows.unforeseen_classes);
    }
    Ok(finding.term("picked", picked).term("wrong", wrong).term("n", n).term("delta", run.delta()))
}
