//! Bayes-stability of SGLD, from the gradient norms along the run (Li, Luo and Qiao, 2020, Theorems
//! 9 and 11).

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::{Doubt, Refusal};
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgld-bayes-stability",
    statement: "The expected gap is of the order √(Σ β η m) / n, where m is the mean squared \
                gradient norm of single examples (Li, Luo and Qiao, 2020).",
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

fn evaluate(run: &Evidence) -> Verdict {
    run.noisy()?;
    run.example_norms()?;
    let batch_size = run.batch_size()?;
    let n = run.training.train_size;
    let factor = if batch_size == n {
        2f64.sqrt()
    } else {
        require(2 * batch_size <= n, Refusal::BatchOverHalf)?;
        let (limit, _) = run.gradient_limit()?;
        let gentle = !run
            .steps
            .iter()
            .any(|step| step.tempered_step() * limit.powi(2) > 0.01 * (1.0 + 1e-9));
        require(gentle, Refusal::StepsTooCold)?;
        4.06
    };
    let sum: f64 = run.steps.iter().map(|step| step.tempered_step() * step.example_squared()).sum();
    Ok(Finding::new(factor * sum.sqrt() / run.n(), Some(Doubt::OneRun))
        .term("gradient_sum", sum)
        .term("n", n))
}
