//! Full-batch SGLD's gap, from how far the examples' gradients disagree (Negrea et al., 2019).

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::history::LoggedStep;
use crate::reasons::{Doubt, Refusal};
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgld-incoherence",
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
        | Picking
        | Adam
        | Averaging
        | LabelSmoothing
        | Dropout
        | Mixup
        | Views
        | InputsFittedToTraining
        | InputsFittedToPrior => Err(Refusal::Uncovered(ingredient)),
        ShuffledBatches => Err(Refusal::NotFullBatch),
    }
}

fn evaluate(run: &Evidence) -> Verdict {
    let n = run.training.train_size;
    run.noisy()?;
    require(run.batch_size()? == n, Refusal::NotFullBatch)?;
    require(n > 1, Refusal::TooFewExamples { least: 2 })?;
    run.example_norms()?;
    run.drift_norms()?;
    // Rounding can leave a variance of zero just below it.
    let variance = |step: &LoggedStep| (step.example_squared() - step.drift_squared()).max(0.0);
    let sum: f64 = run.steps.iter().map(|step| step.tempered_step() * variance(step)).sum();
    Ok(Finding::new((sum / 8.0).sqrt() / (run.n() - 1.0), Some(Doubt::OneRun))
        .term("variance_sum", sum)
        .term("n", n))
}
