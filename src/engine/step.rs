//! What the training loop asks of an engine, and what it gets back.

use std::ops::Range;

pub use gengap_bounds::CertificateSums;
use gengap_kernel::matrix::{Product, multiply};
use gengap_kernel::rounded::multiply_rounded;
use rand::Rng as _;
use serde::{Deserialize, Serialize};

use crate::base::random::Stream;

/// The parts of the update that are the same at every step.
///
/// With `c` a parameter's scale, one step is
///
/// ```text
/// drift = momentum · velocity + c² · gradient - c · steering · r      (the last certificate's r)
/// velocity ← drift + weight_decay · w
/// w ← w - step_size · velocity + c · noise_std · ξ
/// r ← r + share · drift / c                  (for each certificate)
/// ```
///
/// followed by the proximal step on all but the biases, and then the projection. Under Adam, the
/// first two lines give way to [`Adam`].
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// `λ`
    pub weight_decay: f32,
    /// The share of the velocity that a step keeps.
    pub momentum: f32,
    /// The share of the last certificate's `r` that is taken off the gradient. It must be 0 if
    /// there is none.
    pub steering: f32,
    /// Each example's gradient is held to this norm before the mean is taken.
    pub clip: Option<f32>,
    /// Weights shrink towards zero by `step_size · l1`.
    pub l1: f32,
    /// The radius of the ball that the weights are projected onto.
    pub max_norm: Option<f32>,
    /// How many vectors `r` to keep.
    pub certificates: usize,
    /// Whether to report per-example gradient norms where they cost extra. Dense models always
    /// report them.
    pub example_norms: bool,
    /// The source of `ξ`, keyed further by step and position.
    pub noise: Stream,
    /// The source of each example's variation.
    pub augmentation: Stream,
    /// It takes the place of momentum.
    pub adam: Option<Adam>,
    /// The share of the running average of the weights that a step keeps. With 0 there is none.
    pub average: f32,
    /// The share of each label that is spread over all classes.
    pub label_smoothing: f32,
    /// The largest share of another example that one is blended with.
    pub mixup: f32,
    /// The source of the partners and the shares for that.
    pub mixing: Stream,
    /// The source of dropout's masks.
    pub dropout: Stream,
    /// Whether an example that is not trained on must leave no trace, as picking needs.
    ///
    /// Augmentation then goes by the place in the batch, which no other row shifts. And outputs
    /// come from products that are chosen by their sizes alone, so that they are rounded the same
    /// whatever the examples beside them hold.
    pub separates_examples: bool,
    /// Of the factors of the products that give the gradient.
    pub precision: Precision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    F32,
    Bf16,
}

impl Precision {
    pub fn product(self) -> Product {
        match self {
            Self::F32 => multiply,
            Self::Bf16 => multiply_rounded,
        }
    }

    pub fn is_full(&self) -> bool {
        *self == Self::F32
    }
}

/// PyTorch's AdamW: `drift = c² · m / (√v + epsilon)`, where `m` and `v` are running means of the
/// gradient and of its square, corrected for their start at 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Adam {
    /// The shares of `m` and of `v` that a step keeps.
    pub betas: [f64; 2],
    pub epsilon: f64,
}

impl Rule {
    /// Neither decay, momentum, clipping nor certificate.
    pub fn plain(seed: u64) -> Self {
        Self {
            weight_decay: 0.0,
            momentum: 0.0,
            steering: 0.0,
            clip: None,
            l1: 0.0,
            max_norm: None,
            certificates: 0,
            example_norms: false,
            noise: Stream::new(seed, "noise"),
            augmentation: Stream::new(seed, "augmentation"),
            adam: None,
            average: 0.0,
            label_smoothing: 0.0,
            mixup: 0.0,
            mixing: Stream::new(seed, "mixup"),
            dropout: Stream::new(seed, "dropout"),
            separates_examples: false,
            precision: Precision::F32,
        }
    }

    /// Whether per-example gradient norms are worth their cost.
    pub fn needs_example_norms(&self) -> bool {
        self.example_norms || self.clip.is_some()
    }

    /// The random choice that augments the example at `position` at `step`.
    pub fn augmentation_choice(&self, step: usize, position: usize) -> u64 {
        self.augmentation.at(step as u64, position as u64).next_u64()
    }
}

/// One step of a [`Block`].
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// How many steps came before.
    pub index: usize,
    /// `η`
    pub step_size: f32,
    /// `σ`
    pub noise_std: f32,
    /// The batch, as rows of the training set.
    pub rows: &'a [u32],
    /// For each certificate, the share of the drift that is added to its `r`.
    pub shares: &'a [f32],
}

/// Consecutive steps, handed over together so that a device need not answer after each.
#[derive(Clone, Debug, Default)]
pub struct Block {
    steps: Vec<Entry>,
    rows: Vec<u32>,
    shares: Vec<f32>,
}

#[derive(Clone, Debug)]
struct Entry {
    index: usize,
    step_size: f32,
    noise_std: f32,
    rows: Range<usize>,
    shares: Range<usize>,
}

impl Block {
    pub fn clear(&mut self) {
        self.steps.clear();
        self.rows.clear();
        self.shares.clear();
    }

    pub fn push(&mut self, step: Step) {
        let Step { index, step_size, noise_std, .. } = step;
        let rows = self.rows.len()..self.rows.len() + step.rows.len();
        let shares = self.shares.len()..self.shares.len() + step.shares.len();
        self.rows.extend_from_slice(step.rows);
        self.shares.extend_from_slice(step.shares);
        self.steps.push(Entry { index, step_size, noise_std, rows, shares });
    }

    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step<'_>> {
        self.steps.iter().map(|entry| Step {
            index: entry.index,
            step_size: entry.step_size,
            noise_std: entry.noise_std,
            rows: &self.rows[entry.rows.clone()],
            shares: &self.shares[entry.shares.clone()],
        })
    }

    /// Every step's rows, one batch after another.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }
}

/// What an engine measured over a [`Block`].
#[derive(Clone, Debug, Default)]
pub struct Measured {
    /// An entry for each step.
    pub steps: Vec<StepSums>,
    /// For each step, an entry per certificate.
    pub certificates: Vec<CertificateSums>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StepSums {
    /// The batch's mean loss before the update.
    pub loss: f64,
    /// The squared norm of the batch's mean gradient, after clipping.
    pub gradient_squared: f64,
    /// The squared norm of `drift / c`.
    pub drift_squared: f64,
    pub examples: Option<ExampleNorms>,
}

/// The squared norms of a batch's per-example gradients, after clipping.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ExampleNorms {
    pub mean_squared: f64,
    pub max_squared: f64,
}

/// All that an engine carries from one step to the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// Every parameter, one after another.
    pub weights: Vec<f32>,
    /// Adam's `m`, or else the velocity. Empty without either.
    pub velocity: Vec<f32>,
    /// Adam's `v`.
    pub squares: Vec<f32>,
    /// Each certificate's `r`, a weighted sum of the drifts so far, one after another.
    pub drift_sums: Vec<f32>,
    /// Batch norm's running means and variances.
    pub statistics: Vec<f32>,
    /// The running average of the weights, if one is kept.
    pub average: Vec<f32>,
    /// The same of the statistics.
    pub average_statistics: Vec<f32>,
}

/// Each vector of a [`State`], by its name in a checkpoint.
macro_rules! parts {
    ($state:expr) => {{
        let State {
            weights,
            velocity,
            squares,
            drift_sums,
            statistics,
            average,
            average_statistics,
        } = $state;
        [
            ("weights", weights),
            ("velocity", velocity),
            ("squares", squares),
            ("debts", drift_sums),
            ("statistics", statistics),
            ("average", average),
            ("average_statistics", average_statistics),
        ]
    }};
}
pub(crate) use parts;

impl State {
    /// The state before the first step.
    pub fn start(weights: Vec<f32>, statistics: Vec<f32>, rule: &Rule) -> Self {
        let zeros_if = |is_kept: bool| vec![0.0; if is_kept { weights.len() } else { 0 }];
        let averaged =
            |values: &[f32]| if rule.average > 0.0 { values.to_vec() } else { Vec::new() };
        Self {
            velocity: zeros_if(rule.momentum != 0.0 || rule.adam.is_some()),
            squares: zeros_if(rule.adam.is_some()),
            drift_sums: vec![0.0; rule.certificates * weights.len()],
            average: averaged(&weights),
            average_statistics: averaged(&statistics),
            weights,
            statistics,
        }
    }

    /// The weights and the statistics that are scored with and returned: the averages, if any are
    /// kept.
    pub fn classifier(&self) -> [&[f32]; 2] {
        if self.average.is_empty() {
            [&self.weights, &self.statistics]
        } else {
            [&self.average, &self.average_statistics]
        }
    }

    /// Those alone, as a state.
    pub fn into_classifier(self) -> Self {
        let [weights, statistics] = if self.average.is_empty() {
            [self.weights, self.statistics]
        } else {
            [self.average, self.average_statistics]
        };
        Self { weights, statistics, ..Self::default() }
    }
}
