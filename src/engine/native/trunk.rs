//! The layers before the dense ones: convolutions, pools, norms and joins, each applied to a batch
//! of images.

use super::activation::{activate, pass_back};
use super::convolution::Convolution;
use super::dropout::Mask;
use super::network::Mode;
use super::norm::{BatchNorm, response_norm, response_norm_backward};
use super::patches::Patches;
use super::pool::{MaxPool, unpool};
use super::rows::{add_to_rows, of_rows, sum_rows};
use crate::data::Shape;
use crate::engine::update::Tile;
use crate::model::{Activation, Layer, Operation, Window};
use gengap_kernel::matrix::{Matrix, Write};
use gengap_kernel::pieces::for_each_rows;

/// Layers one after another.
pub struct Trunk(Vec<Node>);

struct Node {
    kind: Kind,
    input_shape: Shape,
    output_shape: Shape,
    /// It is applied to the output in place.
    activation: Option<Activation>,
    /// The output, with a row per example.
    output: Vec<f32>,
    /// The loss's gradient in the output.
    delta: Vec<f32>,
}

enum Kind {
    Convolution(Convolution),
    MaxPool {
        pool: MaxPool,
        sources: Vec<f32>,
    },
    MeanPool,
    ResponseNorm,
    BatchNorm(BatchNorm),
    Join(Vec<Trunk>),
    Sum(Vec<Trunk>),
    /// Passes its input on, to an activation that follows no layer, or through dropout.
    Copy(Option<Mask>),
}

/// What a forward pass reads besides its input.
pub struct Pass<'a> {
    pub weights: &'a [f32],
    pub statistics: &'a mut [f32],
    pub mode: Mode<'a>,
    pub rows: usize,
}

impl Trunk {
    /// The `layers`, for inputs of this `shape`. With none, it passes its input on.
    pub fn new(layers: &[Layer], shape: Shape) -> Self {
        let mut nodes: Vec<Node> = Vec::new();
        for &Layer { ref operation, input, output } in layers {
            let trunks = |branches: &[Vec<Layer>]| {
                branches.iter().map(|branch| Self::new(branch, input)).collect()
            };
            let kind = match (operation, nodes.last_mut()) {
                (&Operation::Activation(activation), Some(last)) if last.activation.is_none() => {
                    last.activation = Some(activation);
                    continue;
                }
                (
                    &Operation::MaxPool(window),
                    Some(Node {
                        kind: Kind::Convolution(last),
                        activation: None,
                        output_shape,
                        ..
                    }),
                ) if last.pool.is_none() => {
                    last.pool = Some(MaxPool { window, input, output });
                    *output_shape = output;
                    continue;
                }
                (&Operation::MaxPool(window), _) => {
                    Kind::MaxPool { pool: MaxPool { window, input, output }, sources: Vec::new() }
                }
                (&Operation::Convolution(ref affine, window), _) => Kind::Convolution(
                    Convolution::new(affine.clone(), Patches { window, input, output }),
                ),
                (Operation::MeanPool, _) => Kind::MeanPool,
                (Operation::ResponseNorm, _) => Kind::ResponseNorm,
                (Operation::BatchNorm { shift, statistics }, _) => {
                    Kind::BatchNorm(BatchNorm::new(shift.clone(), statistics.clone()))
                }
                (Operation::Join(branches), _) => Kind::Join(trunks(branches)),
                (Operation::Sum(branches), _) => Kind::Sum(trunks(branches)),
                (&Operation::Dropout(dropout), _) => Kind::Copy(Some(Mask::new(dropout))),
                (&Operation::Activation(activation), _) => {
                    nodes.push(Node {
                        activation: Some(activation),
                        ..Node::new(Kind::Copy(None), input, output)
                    });
                    continue;
                }
                // A dense layer is a convolution over one pixel that has all the values as its
                // channels.
                (Operation::Dense(affine), _) => {
                    let window = Window { size: 1, stride: 1, pad_top: 0, pad_left: 0 };
                    let patches = Patches { window, input: Shape::flat(input.len()), output };
                    Kind::Convolution(Convolution::new(affine.clone(), patches))
                }
            };
            nodes.push(Node::new(kind, input, output));
        }
        if nodes.is_empty() {
            nodes.push(Node::new(Kind::Copy(None), shape, shape));
        }
        Self(nodes)
    }

    pub fn forward(&mut self, pass: &mut Pass, input: &[f32]) -> &[f32] {
        self.0.iter_mut().fold(input, |input, node| node.forward(pass, input));
        &self.last().output
    }

    /// The place for the loss's gradient in the output, to be filled before [`Self::backward`].
    pub fn delta(&mut self) -> &mut [f32] {
        let last = self.0.last_mut().expect("a trunk has a layer");
        last.delta.resize(last.output.len(), 0.0);
        &mut last.delta
    }

    /// Carries the gradient back through the layers, and adds it to `input_delta` if that is
    /// wanted.
    pub fn backward(
        &mut self,
        weights: &[f32],
        rows: usize,
        input: &[f32],
        input_delta: Option<&mut [f32]>,
    ) {
        for index in (1..self.0.len()).rev() {
            let [before, node] = &mut self.0[index - 1..=index] else {
                unreachable!("the range has two nodes")
            };
            before.delta.resize(before.output.len(), 0.0);
            for_each_rows([&mut before.delta], rows, 1, 4 * before.output.len(), |_, [delta]| {
                delta.fill(0.0)
            });
            node.backward(weights, rows, &before.output, Some(&mut before.delta));
        }
        self.0[0].backward(weights, rows, input, input_delta);
    }

    /// Calls `each` with every convolution, its input, and the gradient in its output.
    pub fn for_each_convolution(
        &mut self,
        input: &[f32],
        each: &mut impl FnMut(&mut Convolution, &[f32], &mut [f32]),
    ) {
        self.0.iter_mut().fold(input, |input, node| {
            match &mut node.kind {
                Kind::Convolution(convolution) => each(convolution, input, &mut node.delta),
                Kind::Join(branches) | Kind::Sum(branches) => {
                    branches.iter_mut().for_each(|branch| branch.for_each_convolution(input, each))
                }
                _ => {}
            }
            &node.output
        });
    }

    /// Writes `factor` times the examples' summed gradient in `tile`, if that is part of these
    /// layers.
    pub fn write_gradient(&self, tile: &Tile, write: Write, factor: f32, gradient: &mut [f32]) {
        for node in &self.0 {
            let (start, parts) = match &node.kind {
                Kind::Convolution(convolution) => {
                    (convolution.affine.weight.start, convolution.gradient_parts())
                }
                Kind::BatchNorm(norm) => (norm.shift.start, norm.gradient_parts()),
                Kind::Join(branches) | Kind::Sum(branches) => {
                    branches
                        .iter()
                        .for_each(|branch| branch.write_gradient(tile, write, factor, gradient));
                    continue;
                }
                _ => continue,
            };
            if (start..start + parts.columns).contains(&tile.range.start) {
                sum_rows(gradient, write, factor, parts, tile.range.start - start);
            }
        }
    }

    fn last(&self) -> &Node {
        self.0.last().expect("a trunk has a layer")
    }
}

impl Node {
    fn new(kind: Kind, input_shape: Shape, output_shape: Shape) -> Self {
        Self {
            kind,
            input_shape,
            output_shape,
            activation: None,
            output: Vec::new(),
            delta: Vec::new(),
        }
    }

    fn forward(&mut self, pass: &mut Pass, input: &[f32]) -> &[f32] {
        let rows = pass.rows;
        let shape = self.input_shape;
        let channels = self.output_shape.channels;
        self.output.resize(rows * self.output_shape.len(), 0.0);
        let output = &mut self.output[..];
        let work = 8 * input.len();
        let image = |example| of_rows(input, &example, shape.len());
        match &mut self.kind {
            Kind::Convolution(convolution) => {
                convolution.forward(pass.weights, rows, input, output)
            }
            Kind::BatchNorm(norm) => norm.forward(pass, input, output),
            Kind::Copy(mask) => {
                output.copy_from_slice(input);
                if let (Some(mask), Mode::Training(batch)) = (mask, pass.mode) {
                    mask.forward(batch, output);
                }
            }
            Kind::Sum(branches) => {
                output.fill(0.0);
                branches
                    .iter_mut()
                    .for_each(|branch| add_to_rows(output, branch.forward(pass, input)));
            }
            Kind::MaxPool { pool, sources } => {
                sources.resize(output.len(), 0.0);
                for_each_rows([output, sources], rows, 1, work, |example, [output, sources]| {
                    pool.forward(image(example), output, sources)
                });
            }
            Kind::MeanPool => for_each_rows([output], rows, 1, work, |example, [output]| {
                sum_rows(
                    output,
                    Write::Replace,
                    1.0 / shape.pixels() as f32,
                    Matrix::new(image(example), channels),
                    0,
                );
            }),
            Kind::ResponseNorm => for_each_rows([output], rows, 1, work, |example, [output]| {
                response_norm(channels, image(example), output)
            }),
            Kind::Join(branches) => {
                let pixels = output.len() / channels;
                let mut first = 0;
                for branch in branches {
                    let part = branch.forward(pass, input);
                    let width = part.len() / pixels;
                    for_each_rows([output], pixels, 1024, work, |range, [output]| {
                        for (output, part) in output
                            .chunks_exact_mut(channels)
                            .zip(of_rows(part, &range, width).chunks_exact(width))
                        {
                            output[first..first + width].copy_from_slice(part);
                        }
                    });
                    first += width;
                }
            }
        }
        if let Some(activation) = self.activation {
            for_each_rows([output], rows, 4, work, |_, [output]| activate(activation, output));
        }
        &self.output
    }

    fn backward(
        &mut self,
        weights: &[f32],
        rows: usize,
        input: &[f32],
        mut input_delta: Option<&mut [f32]>,
    ) {
        let shape = self.input_shape;
        let channels = self.output_shape.channels;
        let len = self.output_shape.len();
        let work = 8 * self.output.len();
        if let Some(activation) = self.activation {
            for_each_rows([&mut self.delta], rows, 4, work, |examples, [delta]| {
                pass_back(activation, of_rows(&self.output, &examples, len), delta)
            });
        }
        let delta = &mut self.delta[..];
        if let Kind::Join(branches) = &mut self.kind {
            let pixels = delta.len() / channels;
            let mut first = 0;
            for branch in branches {
                let width = branch.last().output_shape.channels;
                for_each_rows([branch.delta()], pixels, 1024, work, |range, [part]| {
                    for (part, delta) in part
                        .chunks_exact_mut(width)
                        .zip(of_rows(delta, &range, channels).chunks_exact(channels))
                    {
                        part.copy_from_slice(&delta[first..first + width]);
                    }
                });
                branch.backward(weights, rows, input, input_delta.as_deref_mut());
                first += width;
            }
        }
        match &mut self.kind {
            Kind::Sum(branches) => {
                for branch in branches {
                    branch.delta().copy_from_slice(delta);
                    branch.backward(weights, rows, input, input_delta.as_deref_mut());
                }
            }
            Kind::BatchNorm(norm) => norm.backward(rows, input, delta, input_delta.as_deref_mut()),
            Kind::Copy(Some(mask)) => mask.backward(delta),
            _ => {}
        }
        let Some(input_delta) = input_delta else { return };
        match &mut self.kind {
            Kind::Convolution(convolution) => {
                convolution.backward(weights, rows, delta, input_delta)
            }
            Kind::Copy(_) => add_to_rows(input_delta, delta),
            Kind::MaxPool { sources, .. } => {
                for_each_rows([input_delta], rows, 1, work, |example, [input_delta]| {
                    unpool(
                        of_rows(delta, &example, len),
                        of_rows(sources, &example, len),
                        input_delta,
                    );
                })
            }
            Kind::MeanPool => {
                for_each_rows([input_delta, delta], rows, 1, work, |_, [input_delta, delta]| {
                    delta.iter_mut().for_each(|delta| *delta /= shape.pixels() as f32);
                    add_to_rows(input_delta, delta);
                })
            }
            Kind::ResponseNorm => {
                for_each_rows([input_delta], rows, 1, 4 * work, |example, [input_delta]| {
                    response_norm_backward(
                        channels,
                        of_rows(input, &example, len),
                        of_rows(delta, &example, len),
                        input_delta,
                    );
                })
            }
            Kind::Join(_) | Kind::Sum(_) | Kind::BatchNorm(_) => {}
        }
    }
}
