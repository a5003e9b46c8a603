//! The built-in layers as candle operations, on images laid out example, channel, row, column.

use std::ops::Range;

use candle_core::backprop::GradStore;
use candle_core::{DType, Module, ModuleT, Result, Tensor, Var};
use candle_nn::{BatchNorm, Conv2d, Conv2dConfig, Linear};

use crate::data::Shape;
use crate::engine::batch::Batch;
use crate::model::{
    Activation, Affine, BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM, Dropout, Layer, Model, Operation,
    RESPONSE_ALPHA, RESPONSE_RADIUS, Window,
};

/// One forward pass through a model.
pub struct Pass<'a> {
    pub model: &'a Model,
    pub variables: &'a [Var],
    pub statistics: &'a mut Tensor,
    pub training: bool,
    /// The source of dropout's masks, if it is to have any.
    pub batch: Option<&'a Batch<'a>>,
    /// One for each dense layer that a training pass has been through.
    pub taps: Vec<Tap>,
}

/// What a dense layer's per-example gradients are made of.
pub struct Tap {
    input: Tensor,
    bias: bool,
    /// Zeros added to the layer's output, because candle keeps the slopes of variables only.
    offset: Var,
}

impl Tap {
    /// An example's gradient is the outer product of its input and its slope, so the norms
    /// multiply.
    pub fn squared_norms(&self, slopes: &GradStore) -> Result<Tensor> {
        let slope = slopes.get(&self.offset).expect("the loss depends on every layer").detach();
        (self.input.sqr()?.sum(1)? + f64::from(self.bias))? * slope.sqr()?.sum(1)?
    }
}

impl Pass<'_> {
    pub fn outputs(&mut self, inputs: &Tensor) -> Result<Tensor> {
        let layers = &self.model.layers;
        self.through(layers, &shaped(inputs, layers[0].input)?)
    }

    fn through(&mut self, layers: &[Layer], input: &Tensor) -> Result<Tensor> {
        layers.iter().try_fold(input.clone(), |values, layer| self.apply(layer, &values))
    }

    fn apply(&mut self, layer: &Layer, input: &Tensor) -> Result<Tensor> {
        let Shape { channels, height, width } = layer.input;
        let images = || input.reshape(((), channels, height, width));
        match &layer.operation {
            Operation::Dense(affine) => self.dense(affine, input),
            Operation::Convolution(affine, window) => {
                self.convolution(layer, affine, *window, &images()?)
            }
            Operation::Activation(Activation::Relu) => relu(input),
            Operation::Activation(Activation::Tanh) => input.tanh(),
            Operation::Activation(Activation::Softplus) => softplus(input),
            Operation::MaxPool(window) => max_pool(layer.input, layer.output, *window, &images()?),
            Operation::MeanPool => images()?.flatten_from(2)?.mean(2),
            Operation::ResponseNorm => response_norm(input),
            Operation::BatchNorm { shift, statistics } => self.batch_norm(shift, statistics, input),
            Operation::Join(branches) => {
                Tensor::cat(&self.branches(layer, branches, input)?, 1)?.contiguous()
            }
            Operation::Sum(branches) => {
                Tensor::stack(&self.branches(layer, branches, input)?, 0)?.sum(0)
            }
            Operation::Dropout(dropout) => self.dropout(*dropout, layer.input, input),
        }
    }

    fn branches(
        &mut self,
        layer: &Layer,
        branches: &[Vec<Layer>],
        input: &Tensor,
    ) -> Result<Vec<Tensor>> {
        let images = (input.dim(0)?, (), layer.output.height, layer.output.width);
        branches.iter().map(|branch| self.through(branch, input)?.reshape(images)).collect()
    }

    fn dropout(&self, dropout: Dropout, shape: Shape, input: &Tensor) -> Result<Tensor> {
        let Some(batch) = self.batch else { return Ok(input.clone()) };
        let mut masks = vec![0.0; input.elem_count()];
        for (index, mask) in masks.chunks_exact_mut(shape.len()).enumerate() {
            batch.write_mask(dropout, index, mask);
        }
        // A mask has the channels innermost.
        let masks = Tensor::from_vec(masks, ((), shape.pixels(), shape.channels), input.device())?;
        input * masks.transpose(1, 2)?.reshape(input.shape())?
    }

    fn variable(&self, range: &Range<usize>) -> Tensor {
        let index = self.model.parameters.iter().position(|parameter| parameter.range == *range);
        self.variables[index.expect("a layer's range is a parameter's")].as_tensor().clone()
    }

    fn bias(&self, affine: &Affine) -> Option<Tensor> {
        (!affine.bias.is_empty()).then(|| self.variable(&affine.bias))
    }

    fn dense(&mut self, affine: &Affine, input: &Tensor) -> Result<Tensor> {
        let input = if input.rank() == 4 {
            input.permute((0, 2, 3, 1))?.flatten_from(1)?
        } else {
            input.clone()
        };
        let output =
            Linear::new(self.variable(&affine.weight), self.bias(affine)).forward(&input)?;
        if !self.training {
            return Ok(output);
        }
        let offset = Var::zeros(output.shape(), DType::F32, output.device())?;
        let output = output + offset.as_tensor();
        self.taps.push(Tap { input: input.detach(), bias: !affine.bias.is_empty(), offset });
        output
    }

    fn convolution(
        &self,
        layer: &Layer,
        affine: &Affine,
        window: Window,
        input: &Tensor,
    ) -> Result<Tensor> {
        let Window { size, stride, pad_top, pad_left } = window;
        // Candle pads both sides alike, and its gradient assumes that the stride leaves over as
        // many rows as columns. So it is given exactly the pixels that the windows cover.
        let mut covered = input.clone();
        for (axis, before, outputs) in
            [(2, pad_top, layer.output.height), (3, pad_left, layer.output.width)]
        {
            covered = covered.pad_with_zeros(axis, before, size)?.narrow(
                axis,
                0,
                (outputs - 1) * stride + size,
            )?;
        }
        let filters =
            self.variable(&affine.weight).reshape(((), size, size, layer.input.channels))?;
        let config = Conv2dConfig { stride, ..Default::default() };
        Conv2d::new(filters.permute((0, 3, 1, 2))?.contiguous()?, self.bias(affine), config)
            .forward(&covered.contiguous()?)
    }

    fn batch_norm(
        &mut self,
        shift: &Range<usize>,
        place: &Range<usize>,
        input: &Tensor,
    ) -> Result<Tensor> {
        let channels = shift.len();
        let [mean, variance] =
            [0, channels].map(|start| self.statistics.narrow(0, place.start + start, channels));
        let epsilon = BATCH_NORM_EPSILON.into();
        let momentum = BATCH_NORM_MOMENTUM.into();
        let shift = self.variable(shift);
        let mean = mean?;
        let variance = variance?;
        let scale = shift.ones_like()?;
        let norm = BatchNorm::new_with_momentum(
            channels, mean, variance, scale, shift, epsilon, momentum,
        )?;
        let output = norm.forward_t(input, self.training)?;
        let running = Tensor::cat(&[norm.running_mean(), norm.running_var()], 0)?;
        *self.statistics = self.statistics.slice_scatter0(&running, place.start)?.detach();
        output.contiguous()
    }
}

/// A row of `values` for each example, as images if `shape` is an image's.
fn shaped(values: &Tensor, shape: Shape) -> Result<Tensor> {
    if shape.is_image() {
        values.reshape(((), shape.channels, shape.height, shape.width))
    } else {
        Ok(values.clone())
    }
}

/// 1 where `values` is above 0, and 0 elsewhere.
pub fn positive(values: &Tensor) -> Result<Tensor> {
    values.gt(0f32)?.to_dtype(DType::F32)
}

/// Candle's own has a slope of 1 at 0.
pub fn relu(values: &Tensor) -> Result<Tensor> {
    values * positive(values)?
}

/// `ln(1 + exp(x))`, in a form that cannot overflow.
pub fn softplus(values: &Tensor) -> Result<Tensor> {
    let above = relu(values)?;
    let minus_size = (values - (&above * 2.0)?)?;
    above + (minus_size.exp()? + 1.0)?.log()?
}

/// Candle's own has a wrong gradient, so this lists each window's pixels and picks one.
pub fn max_pool(from: Shape, to: Shape, window: Window, input: &Tensor) -> Result<Tensor> {
    // A place in the padding stands for the nearest pixel, which lies in the same window.
    let covered = |output: usize, before: usize, side: usize| {
        (0..window.size).map(move |offset| {
            (output * window.stride + offset).saturating_sub(before).min(side - 1)
        })
    };
    let mut pixels = Vec::new();
    for output in 0..to.pixels() {
        for row in covered(output / to.width, window.pad_top, from.height) {
            let columns = covered(output % to.width, window.pad_left, from.width);
            pixels.extend(columns.map(|column| (row * from.width + column) as u32));
        }
    }
    let windows = input.flatten_from(2)?.index_select(&Tensor::new(pixels, input.device())?, 2)?;
    let windows = windows.reshape(((), window.size * window.size))?;
    // On a GPU, `argmax` may name any of several equal values, so earlier places are ranked higher.
    let ranks =
        Tensor::from_iter((1..=windows.dim(1)?).rev().map(|rank| rank as f32), input.device())?;
    let largest = windows.broadcast_eq(&windows.max_keepdim(1)?)?.to_dtype(DType::F32)?;
    let winners = largest.broadcast_mul(&ranks)?.argmax_keepdim(1)?;
    windows.gather(&winners, 1)?.reshape(((), to.channels, to.height, to.width))
}

fn response_norm(input: &Tensor) -> Result<Tensor> {
    let channels = input.dim(1)?;
    let squares = input.sqr()?.pad_with_zeros(1, RESPONSE_RADIUS, RESPONSE_RADIUS)?;
    let mut nearby = (0..=2 * RESPONSE_RADIUS).map(|offset| squares.narrow(1, offset, channels));
    let total = nearby.try_fold(input.zeros_like()?, |total, squares| total + squares?)?;
    input * total.affine(RESPONSE_ALPHA.into(), 1.0)?.powf(-0.75)?
}
