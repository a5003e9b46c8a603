//! The layers that a model is a list of.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// Its slope at 0 is 0.
    Relu,
    Tanh,
    Softplus,
}

/// One step of a model, with the shapes on either side of it.
///
/// Between layers, images are laid out row, column, channel.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    pub operation: Operation,
    pub input: Shape,
    pub output: Shape,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// Weights are laid out output, input.
    Dense(Affine),
    /// Weights are laid out output channel, row, column, input channel.
    Convolution(Affine, Window),
    Activation(Activation),
    /// The first of several equal largest values gets the gradient.
    MaxPool(Window),
    /// The mean of each channel over the whole image.
    MeanPool,
    /// `x / (1 + α Σ x²)^0.75`, the sum being over nearby channels.
    ResponseNorm,
    /// Batch norm with a shift and no scale.
    BatchNorm {
        shift: Range<usize>,
        /// Where its running means, then its running variances, lie among the model's statistics.
        statistics: Range<usize>,
    },
    /// Branches that read the same input, their outputs joined along the channels.
    Join(Vec<Vec<Layer>>),
    /// Branches that read the same input, their outputs added. An empty one passes its input on.
    Sum(Vec<Vec<Layer>>),
    Dropout(Dropout),
}

/// In training, sets each value to zero with chance `rate`, and scales up the rest to match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dropout {
    pub rate: f32,
    /// Tells its randomness from that of the model's other dropouts.
    pub number: u32,
}

/// [`Operation::ResponseNorm`] sums over this many channels on either side.
pub const RESPONSE_RADIUS: usize = 4;
pub const RESPONSE_ALPHA: f32 = 0.001 / 9.0;
/// Added to the variance in [`Operation::BatchNorm`].
pub const BATCH_NORM_EPSILON: f32 = 1e-5;
/// The share of a batch's mean and unbiased variance that enters the running ones.
pub const BATCH_NORM_MOMENTUM: f32 = 0.1;

/// Where a layer's numbers lie in the model's flat vector of weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Affine {
    pub weight: Range<usize>,
    /// Directly after the weights, and empty without a bias.
    pub bias: Range<usize>,
}

/// A square window that slides over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub size: usize,
    pub stride: usize,
    /// Rows above and columns left of the image that the first window covers. The output's shape
    /// implies the padding on the other two sides, which may be one more.
    pub pad_top: usize,
    pub pad_left: usize,
}

impl Layer {
    /// How many weights it multiplies by, without those of its branches.
    pub fn weights(&self) -> usize {
        match &self.operation {
            Operation::Dense(affine) | Operation::Convolution(affine, _) => affine.weight.len(),
            _ => 0,
        }
    }

    /// The values in all the windows that it reads of one example.
    pub fn patches(&self) -> f64 {
        match self.operation {
            Operation::Convolution(_, window) | Operation::MaxPool(window) => {
                self.output.pixels() as f64
                    * (window.size as f64).powi(2)
                    * self.input.channels as f64
            }
            _ => 0.0,
        }
    }
}

/// `layers`, and all that their branches hold.
pub fn with_branches(layers: &[Layer]) -> Vec<&Layer> {
    let mut all = Vec::new();
    for layer in layers {
        all.push(layer);
        if let Operation::Join(branches) | Operation::Sum(branches) = &layer.operation {
            all.extend(branches.iter().flat_map(|branch| with_branches(branch)));
        }
    }
    all
}
