//! Stacks layers, tracking their shapes and handing out their places among the weights.

use std::ops::Range;

use super::{Activation, Affine, Layer, Model, Operation, Role, Window};
use crate::base::error::{Result, bad_input};
use crate::data::Shape;

#[derive(Clone, Copy, PartialEq)]
pub enum Padding {
    None,
    /// As TensorFlow pads: the output's side is the input's divided by the stride, rounded up.
    Same,
}

/// Adds the layers of one side of a join.
pub type Branch<'a> = &'a dyn Fn(&mut Builder) -> Result<()>;

/// Builds a [`Model`] one layer at a time.
pub struct Builder {
    model: Model,
    shape: Shape,
    /// The gradient scale of each layer that has weights, in order; 1 past its end.
    scales: Vec<f64>,
    weighted_layers: usize,
}

impl Builder {
    /// Adds layers to `model`, which has none yet.
    pub fn new(model: Model, scales: &[f64]) -> Self {
        Self { shape: model.input, model, scales: scales.to_vec(), weighted_layers: 0 }
    }

    pub fn dense(&mut self, width: usize, bias: bool) -> Result<()> {
        // Convolutions leave the channels innermost; a bare image keeps the data's own order.
        let seen =
            if self.model.layers.is_empty() { Shape::flat(self.shape.len()) } else { self.shape };
        let affine = self.affine(vec![width, self.shape.len()], seen, bias)?;
        self.push(Operation::Dense(affine), Shape::flat(width));
        Ok(())
    }

    pub fn convolution(
        &mut self,
        filters: usize,
        size: usize,
        stride: usize,
        pad: Padding,
        bias: bool,
    ) -> Result<()> {
        let (window, output) = self.window(size, stride, pad)?;
        let patch = Shape { channels: self.shape.channels, height: size, width: size };
        let affine = self.affine(vec![filters, patch.channels, size, size], patch, bias)?;
        self.push(Operation::Convolution(affine, window), Shape { channels: filters, ..output });
        Ok(())
    }

    pub fn activation(&mut self, activation: Activation) {
        self.push(Operation::Activation(activation), self.shape);
    }

    pub fn max_pool(&mut self, size: usize, stride: usize, padding: Padding) -> Result<()> {
        let (window, output) = self.window(size, stride, padding)?;
        self.push(Operation::MaxPool(window), output);
        Ok(())
    }

    pub fn mean_pool(&mut self) {
        self.push(Operation::MeanPool, Shape::flat(self.shape.channels));
    }

    pub fn response_norm(&mut self) {
        self.push(Operation::ResponseNorm, self.shape);
    }

    /// Normalises the output of the convolution just added.
    pub fn batch_norm(&mut self) -> Result<()> {
        let channels = self.shape.channels;
        let name = format!("norms.{}", self.weighted_layers - 1);
        let shift = self.parameter(format!("{name}.bias"), vec![channels], Role::Bias)?;
        let start = self.model.statistics_len();
        let statistics = start..start + 2 * channels;
        self.model.statistics.push((name, statistics.clone()));
        self.push(Operation::BatchNorm { shift, statistics }, self.shape);
        Ok(())
    }

    /// Adds two branches side by side. Their outputs must agree in height and width.
    pub fn join(&mut self, branches: [Branch; 2]) -> Result<()> {
        let input = self.shape;
        let start = self.model.layers.len();
        let mut output = Shape { channels: 0, ..input };
        let mut built = Vec::new();
        for branch in branches {
            branch(self)?;
            output = Shape { channels: output.channels + self.shape.channels, ..self.shape };
            built.push(self.model.layers.split_off(start));
            self.shape = input;
        }
        self.push(Operation::Join(built), output);
        Ok(())
    }

    pub fn finish(self) -> Result<Model> {
        let scales = self.scales.len();
        let layers = self.weighted_layers;
        if scales != 0 && scales != layers {
            bad_input!(
                "model.layer_scales has {scales} entries, but the model has {layers} layers with \
                 weights"
            );
        }
        Ok(self.model)
    }

    fn push(&mut self, operation: Operation, output: Shape) {
        self.model.layers.push(Layer { operation, input: self.shape, output });
        self.shape = output;
    }

    fn window(&self, size: usize, stride: usize, padding: Padding) -> Result<(Window, Shape)> {
        let Shape { channels, height, width } = self.shape;
        if padding == Padding::None && height.min(width) < size {
            bad_input!(
                "a {size}x{size} window does not fit the {height}x{width} image that reaches it; \
                 list fewer model.channels, or use larger images"
            );
        }
        let [(height, pad_top), (width, pad_left)] = [height, width].map(|side| match padding {
            Padding::None => ((side - size) / stride + 1, 0),
            Padding::Same => {
                let count = side.div_ceil(stride);
                (count, ((count - 1) * stride + size).saturating_sub(side) / 2)
            }
        });
        Ok((Window { size, stride, pad_top, pad_left }, Shape { channels, height, width }))
    }

    fn affine(&mut self, shape: Vec<usize>, seen: Shape, bias: bool) -> Result<Affine> {
        let name = format!("layers.{}", self.weighted_layers);
        let outputs = shape[0];
        self.weighted_layers += 1;
        let weight = self.parameter(format!("{name}.weight"), shape, Role::Weight { seen })?;
        let bias = if bias {
            self.parameter(format!("{name}.bias"), vec![outputs], Role::Bias)?
        } else {
            weight.end..weight.end
        };
        Ok(Affine { weight, bias })
    }

    fn parameter(&mut self, name: String, shape: Vec<usize>, role: Role) -> Result<Range<usize>> {
        let scale = self.scales.get(self.weighted_layers - 1).map_or(1.0, |&scale| scale as f32);
        self.model.add_parameter(name, shape, role, scale)
    }
}
