//! Stacks listed layers, tracking their shapes and handing out their places among the weights.

use std::ops::Range;

use super::{
    Activation, Affine, Dropout, Layer, Listed, Model, ModelConfig, Operation, Padding, Role,
    Window,
};
use crate::base::error::{Result, bad_input};
use crate::data::Shape;

/// Builds a [`Model`] one layer at a time.
pub struct Builder<'a> {
    model: Model,
    config: &'a ModelConfig,
    /// Of what the next layer reads.
    shape: Shape,
    weighted_layers: usize,
    dropouts: u32,
}

impl<'a> Builder<'a> {
    /// Gives `model`, which has no layers yet, those of `list`.
    pub fn build(model: Model, list: &[Listed], config: &'a ModelConfig) -> Result<Model> {
        // Dense layers read an image in the data's own order, where others put its channels
        // innermost.
        let shape = match list {
            [Listed::Dense { .. }, ..] | [Listed::Dropout { .. }, Listed::Dense { .. }, ..] => {
                Shape::flat(model.input.len())
            }
            _ => model.input,
        };
        let mut builder = Self { model, config, shape, weighted_layers: 0, dropouts: 0 };
        let layers = builder.stack(list)?;
        let scales = config.layer_scales.len();
        let weighted = builder.weighted_layers;
        if scales != 0 && scales != weighted {
            bad_input!(
                "model.layer_scales has {scales} entries, but the model has {weighted} layers with weights"
            );
        }
        Ok(Model { layers, ..builder.model })
    }

    fn stack(&mut self, list: &[Listed]) -> Result<Vec<Layer>> {
        let mut layers = Vec::new();
        for (index, listed) in list.iter().enumerate() {
            // Batch norm would take a bias away again.
            let bias =
                self.config.bias && !matches!(list.get(index + 1), Some(Listed::BatchNorm {}));
            let input = self.shape;
            let (operation, output) = self.operation(listed, bias)?;
            layers.push(Layer { operation, input, output });
            self.shape = output;
        }
        Ok(layers)
    }

    /// What `listed` does, and the shape of its output.
    fn operation(&mut self, listed: &Listed, bias: bool) -> Result<(Operation, Shape)> {
        let shape = self.shape;
        Ok(match *listed {
            Listed::Dense { width } => {
                let affine = self.affine(vec![width, shape.len()], shape, bias)?;
                (Operation::Dense(affine), Shape::flat(width))
            }
            Listed::Conv { filters, size, stride, padding } => {
                let (window, output) = self.window(size, stride, padding)?;
                let patch = Shape { height: size, width: size, ..shape };
                let affine = self.affine(vec![filters, shape.channels, size, size], patch, bias)?;
                (Operation::Convolution(affine, window), Shape { channels: filters, ..output })
            }
            Listed::MaxPool { size, stride, padding } => {
                let (window, output) = self.window(size, stride.unwrap_or(size), padding)?;
                (Operation::MaxPool(window), output)
            }
            Listed::MeanPool {} => (Operation::MeanPool, Shape::flat(shape.channels)),
            Listed::BatchNorm {} => (self.batch_norm()?, shape),
            Listed::ResponseNorm {} => (Operation::ResponseNorm, shape),
            Listed::Relu {} => (Operation::Activation(Activation::Relu), shape),
            Listed::Tanh {} => (Operation::Activation(Activation::Tanh), shape),
            Listed::Softplus {} => (Operation::Activation(Activation::Softplus), shape),
            Listed::Dropout { rate } => {
                if !(0.0..1.0).contains(&(rate as f32)) {
                    bad_input!(
                        "a dropout in model.layers has the rate {rate}, which must be at least 0 and below 1 in f32"
                    );
                }
                self.dropouts += 1;
                (Operation::Dropout(Dropout { rate: rate as f32, number: self.dropouts }), shape)
            }
            Listed::Skip { ref layers, ref shortcut } => {
                let (main, output) = self.branch(layers)?;
                let (shortcut, skipped) = self.branch(shortcut)?;
                if skipped != output {
                    bad_input!(
                        "a skip in model.layers would add {skipped} to {output}; give it a shortcut that ends in the same shape"
                    );
                }
                (Operation::Sum(vec![main, shortcut]), output)
            }
            Listed::Join { ref branches } => self.join(branches)?,
        })
    }

    /// The layers of one of several branches that read the same input, and the shape that they end
    /// in.
    fn branch(&mut self, list: &[Listed]) -> Result<(Vec<Layer>, Shape)> {
        let input = self.shape;
        let layers = self.stack(list)?;
        Ok((layers, std::mem::replace(&mut self.shape, input)))
    }

    fn join(&mut self, branches: &[Vec<Listed>]) -> Result<(Operation, Shape)> {
        let built: Result<Vec<_>> = branches.iter().map(|branch| self.branch(branch)).collect();
        let (layers, shapes): (Vec<_>, Vec<Shape>) = built?.into_iter().unzip();
        let Some(&first) = shapes.first() else {
            bad_input!("a join in model.layers has no branches")
        };
        if let Some(other) =
            shapes.iter().find(|it| (it.height, it.width) != (first.height, first.width))
        {
            bad_input!(
                "a join in model.layers has branches of {first} and {other}, whose sides must agree"
            );
        }
        let channels = shapes.iter().map(|shape| shape.channels).sum();
        if channels > super::MAX_PARAMETERS {
            bad_input!(
                "a join in model.layers has more than the limit of {} channels",
                super::MAX_PARAMETERS
            );
        }
        Ok((Operation::Join(layers), Shape { channels, ..first }))
    }

    fn batch_norm(&mut self) -> Result<Operation> {
        let channels = self.shape.channels;
        let name = format!("norms.{}", self.model.statistics.len());
        let shift = self.parameter(format!("{name}.bias"), vec![channels], Role::Bias)?;
        let start = self.model.statistics_len();
        let statistics = start..start + 2 * channels;
        self.model.statistics.push((name, statistics.clone()));
        Ok(Operation::BatchNorm { shift, statistics })
    }

    fn window(&self, size: usize, stride: usize, padding: Padding) -> Result<(Window, Shape)> {
        let Shape { channels, height, width } = self.shape;
        let input = self.model.input;
        if !input.is_image() {
            bad_input!(
                "a convolutional model needs images, but each example here is a row of {}",
                input.len()
            );
        } else if size == 0 || stride == 0 {
            bad_input!("a window in model.layers needs a size and a stride above 0");
        }
        let room = match padding {
            Padding::Pixels(pixels) if pixels >= size => bad_input!(
                "a padding of {pixels} in model.layers must be less than its window's size of {size}"
            ),
            Padding::Pixels(pixels) => height.min(width).saturating_add(pixels.saturating_mul(2)),
            Padding::Same => usize::MAX,
        };
        // A window that is larger still would cover nothing but more padding.
        if size > room.min(2 * height.max(width) + 3) {
            bad_input!(
                "a {size}x{size} window does not fit the {height}x{width} image that reaches it; \
                 list fewer model.channels or model.layers, or use larger images"
            );
        }
        let [(height, pad_top), (width, pad_left)] = [height, width].map(|side| match padding {
            Padding::Pixels(pixels) => ((side + 2 * pixels - size) / stride + 1, pixels),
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
        if outputs == 0 {
            bad_input!("a width or a number of filters in model.layers is 0");
        }
        self.weighted_layers += 1;
        let weight = self.parameter(format!("{name}.weight"), shape, Role::Weight { seen })?;
        let bias = if bias {
            self.parameter(format!("{name}.bias"), vec![outputs], Role::Bias)?
        } else {
            weight.end..weight.end
        };
        Ok(Affine { weight, bias })
    }

    /// It takes the scale of the latest layer with weights.
    fn parameter(&mut self, name: String, shape: Vec<usize>, role: Role) -> Result<Range<usize>> {
        let scale = self.config.layer_scales.get(self.weighted_layers.saturating_sub(1));
        self.model.add_parameter(name, shape, role, scale.map_or(1.0, |&scale| scale as f32))
    }
}
