//! A training, described as plain data. The bounds see this and never the code that trains.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Surrogate, SurrogateFault};

/// One part of how the weights came to be. A bound that covers all of a training's may apply to it.
///
/// Of several that a bound does not cover, its reason names the first in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ingredient {
    /// The classifier was solved for, and took no steps.
    Interpolation,
    /// The preprocessing took its statistics from the training examples.
    InputsFittedToTraining,
    /// It took them from the [`Training::prior_size`] examples that the start was learnt on.
    InputsFittedToPrior,
    /// Only examples that the model got wrong were trained on, and no other had a say in anything.
    Picking,
    /// The start is the weights of another run, which may have seen these examples.
    BorrowedStart,
    /// Layers that couple a batch's examples, and keep statistics of the data outside the weights.
    BatchNorm,
    /// Steps along the gradient, without noise.
    Sgd,
    /// Steps along the gradient, each followed by Gaussian noise on every weight.
    Sgld,
    /// Layers that keep the largest value of a window.
    MaxPool,
    /// Convolutions, and the other smooth layers for images: means, response norm and branches.
    Convolution,
    /// ReLU between layers.
    Relu,
    /// Tanh or softplus between layers.
    SmoothActivation,
    /// Fully connected layers.
    Dense,
    /// A model that treats each example alone, and of which nothing else is known.
    UnknownLayers,
    /// The number of steps was decided by looking at the training data.
    StoppedOnData,
    /// The drift remembers earlier gradients.
    Momentum,
    /// The drift is steered by the certificate's vector `r`.
    DataWeight,
    /// The start was learnt on [`Training::prior_size`] of the examples.
    LearntStart,
    /// Some layer has a step size and a noise of its own.
    LayerScales,
    /// Each example's gradient is held to the norm [`Training::clip`].
    Clipping,
    /// The start and every step are projected onto the ball of radius [`Training::max_norm`].
    MaxNorm,
    /// A proximal step for an L1 penalty follows the noise.
    L1,
    /// Each step shrinks the weights, by [`Training::weight_decay`].
    WeightDecay,
    /// Each step draws a fresh set of distinct examples, or takes all of them.
    UniformBatches,
    /// Each epoch is a fresh permutation cut into batches, of which the last may be short.
    ShuffledBatches,
    /// An example is varied at random each time that it is in a batch, blind to all others.
    Augmentation,
    /// Each weight's drift is its mean gradient over the root of its mean squared gradient.
    Adam,
    /// The classifier is a running average of the weights, and not the last of them.
    Averaging,
    /// The loss that is trained on spreads some of each label over all classes.
    LabelSmoothing,
    /// The gradient comes from products whose factors are rounded to 8 bits.
    RoundedProducts,
    /// In training, a random share of a layer's values is set to zero.
    Dropout,
    /// Each example of a batch is blended with another, and so is its label.
    Mixup,
    /// The classifier adds its scores over fixed copies of an image.
    Views,
    /// The classifier adds the scores of several nets, each trained by its own loss.
    Ensemble,
}

/// All that the bounds know of a run before it has measured anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// How the weights moved.
    pub ingredients: BTreeSet<Ingredient>,

    /// Every example that was trained on.
    pub train_size: usize,
    /// How many of those the start was learnt on.
    pub prior_size: usize,
    /// The examples that were tested on.
    pub test_size: usize,
    /// Whether there is a 0-1 error.
    pub classifies: bool,
    /// An enforced limit on the norm of an input, without the bias.
    pub input_norm: Option<f64>,
    /// An enforced limit on the norm of a target, as the loss sees it.
    pub target_norm: Option<f64>,
    /// Evidence against independent examples, which no bound can allow for.
    pub dependence: Option<String>,
    /// The same against a test set that is independent of the training.
    pub test_dependence: Option<String>,
    /// What the bounds can allow for.
    pub rows: RowFacts,

    /// The sizes of the layers, where a bound has a use for them.
    pub architecture: Architecture,
    /// The loss that was trained on, if it is known.
    pub loss: Option<Loss>,
    /// The model's outputs for one example.
    pub outputs: usize,
    /// The number of trained weights, if it is known.
    pub parameters: Option<usize>,
    /// What the user says of the loss.
    pub supplied: Supplied,

    /// `N`
    pub steps: usize,
    /// `b`, if it is known.
    pub batch_size: Option<usize>,
    /// `λ`
    pub weight_decay: f64,
    /// Under [`Ingredient::Clipping`], its norm.
    pub clip: Option<f64>,
    /// Under [`Ingredient::MaxNorm`], its radius.
    pub max_norm: Option<f64>,
    /// Where the history's norms of the drift come from.
    pub drift_norms: DriftNorms,
    /// Whether the norms of the per-example gradients are measured.
    pub example_norms: bool,
    /// Whether someone else's code did the training, so that nothing here is enforced.
    pub foreign: bool,

    /// The chance that a high-probability bound may fail.
    pub delta: f64,
    /// How many settings share δ.
    pub trials: f64,
    /// How many steps have a certificate, the last included. They share δ further.
    pub certificates: usize,
    /// The certified classifier that this one is compared with, if one is named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub surrogate: Option<Result<Surrogate, SurrogateFault>>,
}

/// What the rows show that the bounds must allow for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowFacts {
    /// How many training examples match another row, and so count as mistakes.
    pub repeated: usize,
    /// How many of those the start was not learnt on.
    pub counted_repeated: usize,
    /// How many test examples count as mistakes.
    pub test_repeated: usize,
    /// A hash of which examples those are, since a measurement made of others must not be used.
    pub repeated_rows: u64,
    /// Whether a counted example matches one that the start was learnt on.
    pub start_saw_copies: bool,
    /// Whether each example stands for a group of rows.
    pub grouped: bool,
    /// How many classes only the training examples show.
    pub unforeseen_classes: usize,
}

/// What a bound may need to know of a model that has only dense layers, or a kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    /// One layer.
    Linear {
        /// The length of an example.
        inputs: usize,
        /// Whether each output has a bias.
        bias: bool,
    },
    /// Several, with activations between.
    Dense {
        /// From the inputs to the outputs.
        widths: Vec<usize>,
    },
    /// A Gaussian kernel that was fixed without the training examples.
    Kernel,
    /// Any other model.
    #[serde(alias = "convolutional", alias = "unknown")]
    Other,
}

/// The loss of one example, as `docs/config.md` defines it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each is named as a config names it")]
pub enum Loss {
    CrossEntropy,
    BoundedCrossEntropy { power: f64 },
    Logistic,
    Sigmoid,
    Hinge,
    SmoothHinge { width: f64 },
    Squared,
    Huber { threshold: f64 },
}

/// What a history holds for the norm of each step's drift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DriftNorms {
    /// That of the update that was really made.
    Measured,
    /// The gradient's, which the user says is the same.
    OfTheGradient,
    /// Nothing.
    Missing,
}

/// What the user says of one example's loss. Whatever rests on it is an estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Supplied {
    /// `L`
    pub lipschitz: Option<f64>,
    /// `M`
    pub smoothness: Option<f64>,
    /// The loss lies between 0 and this.
    pub loss_range: Option<f64>,
    /// The loss is convex in the weights.
    pub convex: bool,
}

impl Training {
    /// Someone else's training of a classifier, of which only the size is known so far.
    pub fn foreign(train_size: usize) -> Self {
        Self {
            ingredients: [Ingredient::UnknownLayers].into(),
            train_size,
            prior_size: 0,
            test_size: 0,
            classifies: true,
            input_norm: None,
            target_norm: None,
            dependence: None,
            test_dependence: None,
            rows: RowFacts::default(),
            architecture: Architecture::Other,
            loss: None,
            outputs: 1,
            parameters: None,
            supplied: Supplied::default(),
            steps: 0,
            batch_size: None,
            weight_decay: 0.0,
            clip: None,
            max_norm: None,
            drift_norms: DriftNorms::Missing,
            example_norms: true,
            foreign: true,
            delta: 0.05,
            trials: 1.0,
            certificates: 1,
            surrogate: None,
        }
    }

    /// Whether `ingredient` is one of its own.
    pub fn has(&self, ingredient: Ingredient) -> bool {
        self.ingredients.contains(&ingredient)
    }

    /// `C`, for a loss that lies in `[0, C]`.
    pub(crate) fn loss_range(&self) -> Option<f64> {
        match self.loss {
            Some(Loss::Sigmoid) => Some(self.outputs as f64),
            Some(Loss::BoundedCrossEntropy { power }) => Some(power.recip()),
            _ => self.supplied.loss_range,
        }
    }
}
