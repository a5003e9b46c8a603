//! Rademacher complexity with a margin, for linear models and kernels (Mohri et al.; for several
//! outputs, Maurer's vector contraction).

use serde::{Deserialize, Serialize};

use crate::Ingredient::{self, *};
use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::{Doubt, Refusal};
use crate::{Architecture, Bound, Classifier, Controls, Form, Holds, Measurement};

pub(super) const BOUND: Bound = Bound {
    id: "margin",
    statement: "For a linear model or a kernel, the true error is at most the share of margins \
                below γ, plus a multiple of ‖W‖ ‖X‖ / (γn), plus a term for δ.",
    controls: Controls::Error,
    form: Form::Risk,
    holds: Holds::Probability,
    classifier: Classifier::Weights,
    data_free: false,
    asks: &[Margins::NAME],
    covers,
    evaluate,
};

/// The ratios `‖W‖/γ` that share δ are `2^(k/4)` for these `k`.
const GRID: std::ops::Range<i32> = -48..80;

/// It holds for all weights at once, however they were found.
fn covers(ingredient: Ingredient) -> Result<(), Refusal> {
    match ingredient {
        Interpolation | Picking | BorrowedStart | Sgd | Sgld | Dense | StoppedOnData | Momentum
        | DataWeight | LearntStart | LayerScales | Clipping | MaxNorm | L1 | WeightDecay
        | UniformBatches | ShuffledBatches | Augmentation | Adam | Averaging | LabelSmoothing
        | Dropout | RoundedProducts | Mixup => Ok(()),
        InputsFittedToTraining | InputsFittedToPrior | BatchNorm | Views | Ensemble => {
            Err(Refusal::Uncovered(ingredient))
        }
        MaxPool | Convolution | Relu | SmoothActivation | UnknownLayers => Err(Refusal::NotLinear),
    }
}

/// The margins of a linear classifier, at the ratio that suits the bound best. None of this depends
/// on δ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Margins {
    /// `‖W‖`, with the biases.
    pub weight_norm: f64,
    /// `‖X‖`, of all the inputs together and with a 1 for each bias.
    pub input_norm: f64,
    /// `‖W‖/γ`
    pub ratio: f64,
    /// The share of the training margins that are at most `γ`.
    pub share: f64,
    /// `c ‖W‖ ‖X‖ / (γ n)`
    pub complexity: f64,
}

impl Measurement for Margins {
    const NAME: &str = "margins";

    fn stand_in() -> Self {
        Self::default()
    }
}

impl Margins {
    /// From each training example's margin under a model with so many `outputs`.
    pub fn new(margins: Vec<f32>, weight_norm: f64, input_norm: f64, outputs: usize) -> Self {
        let ratios = Vec::from_iter(GRID.map(|k| (f64::from(k) / 4.0).exp2()));
        let gammas = Vec::from_iter(ratios.iter().map(|ratio| weight_norm / ratio));
        // For each number of the falling `gammas`, how many margins are within just so many.
        let mut counts = vec![0; gammas.len() + 1];
        for &margin in &margins {
            counts[gammas.partition_point(|&gamma| f64::from(margin) <= gamma)] += 1;
        }
        let n = margins.len() as f64;
        let factor = if outputs == 1 { 2.0 } else { 4.0 * (outputs as f64).sqrt() };
        let at = |(index, &ratio): (usize, &f64)| {
            let within: usize = counts[index + 1..].iter().sum();
            let complexity = factor * ratio * input_norm / n;
            Self { weight_norm, input_norm, ratio, share: within as f64 / n, complexity }
        };
        let cost = |margins: &Self| margins.share + margins.complexity;
        ratios
            .iter()
            .enumerate()
            .map(at)
            .min_by(|one, other| cost(one).total_cmp(&cost(other)))
            .expect("the grid has points")
    }
}

fn evaluate(run: &Evidence) -> Verdict {
    let training = run.training;
    require(
        matches!(training.architecture, Architecture::Linear { .. } | Architecture::Kernel),
        Refusal::NotLinear,
    )?;
    let unmeasured = Refusal::Unmeasured {
        what: "the margins of the final weights",
        setting: "a kernel that was solved without them must be solved again",
    };
    let margins: Margins = run.observed.measurements.get().ok_or(unmeasured)?;
    require(margins.weight_norm.is_finite(), Refusal::NotFinite)?;
    let delta = run.delta() / GRID.len() as f64;
    let confidence = 3.0 * ((2.0 / delta).ln() / (2.0 * run.n())).sqrt();
    let doubt = match training.rows {
        rows if rows.repeated > 0 => Some(Doubt::Repeats),
        rows if rows.unforeseen_classes > 0 => Some(Doubt::UnforeseenClass),
        _ => None,
    };
    Ok(Finding::new(margins.share + margins.complexity + confidence, doubt)
        .term("margin", margins.weight_norm / margins.ratio)
        .term("margin_error", margins.share)
        .term("weight_norm", margins.weight_norm)
        .term("input_norm", margins.input_norm)
        .term("grid_size", GRID.len())
        .term("n", training.train_size)
        .term("delta", run.delta()))
}
