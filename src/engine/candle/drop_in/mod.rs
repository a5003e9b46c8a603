//! Layers for [a module of your own](crate::Experiment::module) that run on gengap's kernels.
//!
//! Each takes the place of candle's of the same name, with the same arguments, parameters and start,
//! and gives the same values but for rounding. What the kernels do not cover goes to candle: a GPU,
//! other types than f32, and a convolution's groups and dilation.
//!
//! ```
//! use candle_nn::{Activation, Sequential, VarBuilder, seq};
//! use gengap::layers::{conv2d, linear};
//!
//! fn for_mnist(variables: VarBuilder) -> candle_core::Result<Sequential> {
//!     Ok(seq()
//!         .add(conv2d(1, 32, 5, Default::default(), variables.pp("conv"))?.with_max_pool(2))
//!         .add(Activation::Relu)
//!         .add_fn(|images| images.flatten_from(1))
//!         .add(linear(32 * 12 * 12, 10, variables.pp("output"))?))
//! }
//! ```

mod dense;
#[cfg(test)]
mod tests;
pub(super) mod values;
mod windows;

use candle_core::{DType, Module, Result, Tensor};
use candle_nn::{Conv2dConfig, VarBuilder};

use super::layers::max_pool;

/// A dense layer. `Linear::from` takes one of candle's.
#[derive(Clone, Debug)]
pub struct Linear(candle_nn::Linear);

/// As `candle_nn::linear`.
pub fn linear(inputs: usize, outputs: usize, variables: VarBuilder) -> Result<Linear> {
    candle_nn::linear(inputs, outputs, variables).map(Linear)
}

impl From<candle_nn::Linear> for Linear {
    fn from(layer: candle_nn::Linear) -> Self {
        Self(layer)
    }
}

impl Module for Linear {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let (weight, bias) = (self.0.weight(), self.0.bias());
        if !are_covered([input, weight].into_iter().chain(bias)) {
            return self.0.forward(input);
        }
        dense::apply(input, weight, &or_zeros(bias, weight)?)
    }
}

/// A convolution. `Conv2d::from` takes one of candle's.
#[derive(Clone, Debug)]
pub struct Conv2d {
    layer: candle_nn::Conv2d,
    pool: Option<usize>,
}

/// As `candle_nn::conv2d`.
pub fn conv2d(
    channels: usize,
    filters: usize,
    size: usize,
    config: Conv2dConfig,
    variables: VarBuilder,
) -> Result<Conv2d> {
    candle_nn::conv2d(channels, filters, size, config, variables).map(Conv2d::from)
}

impl Conv2d {
    /// Follows it with [`max_pool2d`], in one pass and so faster.
    pub fn with_max_pool(self, size: usize) -> Self {
        Self { pool: Some(size), ..self }
    }
}

impl From<candle_nn::Conv2d> for Conv2d {
    fn from(layer: candle_nn::Conv2d) -> Self {
        Self { layer, pool: None }
    }
}

impl Module for Conv2d {
    fn forward(&self, images: &Tensor) -> Result<Tensor> {
        let (weight, bias, config) = (self.layer.weight(), self.layer.bias(), self.layer.config());
        let (_, _, height, width) = weight.dims4()?;
        let is_plain = config.groups == 1 && config.dilation == 1 && height == width;
        if is_plain && are_covered([images, weight].into_iter().chain(bias)) {
            return windows::convolve(images, weight, &or_zeros(bias, weight)?, config, self.pool);
        }
        let output = self.layer.forward(images)?;
        self.pool.map_or(Ok(output.clone()), |size| max_pool2d(&output, size))
    }
}

/// As `Tensor::max_pool2d`, but with the right gradient: the first of a window's largest values gets
/// all of it.
pub fn max_pool2d(images: &Tensor, size: usize) -> Result<Tensor> {
    max_pool2d_with_stride(images, size, size)
}

/// The same for `Tensor::max_pool2d_with_stride`.
pub fn max_pool2d_with_stride(images: &Tensor, size: usize, stride: usize) -> Result<Tensor> {
    let pool = windows::pool_of(values::shape_of(images)?, size, stride)?;
    if are_covered([images]) {
        windows::pool(images, pool)
    } else {
        max_pool(pool.input, pool.output, pool.window, images)
    }
}

fn are_covered<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> bool {
    let is_covered = |tensor: &Tensor| {
        tensor.device().is_cpu() && tensor.dtype() == DType::F32 && tensor.elem_count() > 0
    };
    tensors.into_iter().all(is_covered)
}

fn or_zeros(bias: Option<&Tensor>, weight: &Tensor) -> Result<Tensor> {
    let outputs = weight.dim(0)?;
    match bias {
        Some(bias) => bias.reshape(outputs),
        None => Tensor::zeros(outputs, DType::F32, weight.device()),
    }
}
