//! The layers before a model's dense head, as a tree of nodes with their buffers.

use super::convolution::Convolution;
use super::dropout::Mask;
use super::network::Mode;
use super::patches::Patches;
use super::pointwise::{Band, BatchNorm, Pointwise};
use super::pool::{MaxPool, unpool};
use super::response::{response_norm, response_norm_backward};
use super::rows::{Target, add_to_rows, of_rows, sum_rows};
use crate::data::Shape;
use crate::engine::update::Tile;
use crate::model::{Layer, Operation, Window};
use gengap_kernel::buffer::Buffer;
use gengap_kernel::matrix::{Matrix, Write};
use gengap_kernel::pieces::for_each_rows;

/// Layers one after another.
pub struct Trunk {
    nodes: Vec<Node>,
    /// It writes to the caller's buffer.
    end: Pointwise,
}

struct Node {
    kind: Kind,
    input_shape: Shape,
    output_shape: Shape,
    /// The output, with a row per example.
    output: Buffer,
    /// The loss's gradient in the output.
    delta: Buffer,
}

enum Kind {
    Convolution(Box<Convolution>),
    MaxPool {
        pool: MaxPool,
        sources: Vec<f32>,
    },
    MeanPool,
    ResponseNorm,
    Pointwise(Pointwise),
    /// Those of a join each write their own channels. Those of a sum after the first add to all.
    Branches {
        trunks: Vec<Trunk>,
        later: Write,
    },
    Dropout(Mask),
}

/// What a forward pass reads besides its input.
pub struct Pass<'a> {
    pub weights: &'a [f32],
    /// Whether they are those of the pass before, so that what was made of them can be kept.
    pub has_same_weights: bool,
    pub statistics: &'a mut [f32],
    pub mode: Mode<'a>,
    pub rows: usize,
}

impl Trunk {
    /// The `layers`, for inputs of this `shape`. With none, it passes its input on.
    pub fn new(layers: &[Layer], shape: Shape, band: Band) -> Self {
        let mut nodes: Vec<Node> = Vec::new();
        let mut rest = layers;
        while let Some(&Layer { input, .. }) = rest.first() {
            let (kind, taken) = Kind::of_first(rest, band);
            let output_shape = rest[taken - 1].output;
            rest = &rest[taken..];
            match kind {
                Kind::Pointwise(end) if rest.is_empty() => return Self { nodes, end },
                kind => {
                    let [output, delta] = Default::default();
                    nodes.push(Node { kind, input_shape: input, output_shape, output, delta });
                }
            }
        }
        let end = Pointwise::new(layers.last().map_or(shape, |layer| layer.output), band);
        Self { nodes, end }
    }

    pub fn forward(&mut self, pass: &mut Pass, input: &[f32], output: Target) {
        let input = self.nodes.iter_mut().fold(input, |input, node| node.forward(pass, input));
        self.end.forward(pass, input, output);
    }

    /// Carries `delta`, the gradient in the output, back through the layers, and on to `to` if that
    /// is wanted.
    pub fn backward(
        &mut self,
        weights: &[f32],
        rows: usize,
        input: &[f32],
        delta: &[f32],
        to: Option<Target>,
    ) {
        let Some(last) = self.nodes.last_mut() else {
            return self.end.backward(rows, input, delta, to);
        };
        let (values, to_last) = last.output_and_delta();
        self.end.backward(rows, values, delta, Some(to_last));
        for index in (1..self.nodes.len()).rev() {
            let [before, node] = &mut self.nodes[index - 1..=index] else {
                unreachable!("the range has two nodes")
            };
            let (values, to_before) = before.output_and_delta();
            node.backward(weights, rows, values, Some(to_before));
        }
        self.nodes[0].backward(weights, rows, input, to);
    }

    /// Calls `each` with every convolution, its input, and the gradient in its output.
    pub fn for_each_convolution(
        &mut self,
        input: &[f32],
        each: &mut impl FnMut(&mut Convolution, &[f32], &mut [f32]),
    ) {
        self.nodes.iter_mut().fold(input, |input, node| {
            match &mut node.kind {
                Kind::Convolution(convolution) => each(convolution, input, &mut node.delta),
                Kind::Branches { trunks, .. } => {
                    trunks.iter_mut().for_each(|trunk| trunk.for_each_convolution(input, each))
                }
                _ => {}
            }
            &node.output
        });
    }

    /// Writes `factor` times the examples' summed gradient in `tile`, if that is part of these
    /// layers.
    pub fn write_gradient(&self, tile: &Tile, write: Write, factor: f32, gradient: &mut [f32]) {
        self.for_each_gradient(&mut |start, parts| {
            if (start..start + parts.columns).contains(&tile.range.start) {
                sum_rows(gradient, write, factor, parts, tile.range.start - start);
            }
        });
    }

    /// Calls `each` with where every layer's weights start, and rows that add up to their gradient.
    fn for_each_gradient(&self, each: &mut impl FnMut(usize, Matrix)) {
        let of_norm = |layer: &Pointwise, each: &mut dyn FnMut(usize, Matrix)| {
            layer.norm.iter().for_each(|norm| each(norm.shift.start, layer.gradient_parts()))
        };
        for node in &self.nodes {
            match &node.kind {
                Kind::Convolution(layer) => each(layer.affine.weight.start, layer.gradient_parts()),
                Kind::Pointwise(layer) => of_norm(layer, each),
                Kind::Branches { trunks, .. } => {
                    trunks.iter().for_each(|trunk| trunk.for_each_gradient(each))
                }
                _ => {}
            }
        }
        of_norm(&self.end, each);
    }
}

impl Kind {
    /// The node for the first of `layers`, and how many of them it does. If it does the last and can,
    /// it writes to `band`.
    fn of_first(layers: &[Layer], band: Band) -> (Self, usize) {
        let Layer { ref operation, input, output } = layers[0];
        let next = layers.get(1);
        let pointwise = |norm, activation, taken| {
            let band = if taken == layers.len() { band } else { Band::all_of(input) };
            let mut layer = Pointwise::new(input, band);
            (layer.norm, layer.activation) = (norm, activation);
            (Self::Pointwise(layer), taken)
        };
        let kind = match *operation {
            Operation::Activation(activation) => return pointwise(None, Some(activation), 1),
            Operation::BatchNorm { ref shift, ref statistics } => {
                let norm = BatchNorm { shift: shift.clone(), statistics: statistics.clone() };
                return match next.map(|next| &next.operation) {
                    Some(&Operation::Activation(then)) => pointwise(Some(norm), Some(then), 2),
                    _ => pointwise(Some(norm), None, 1),
                };
            }
            Operation::Convolution(ref affine, window) => {
                let mut layer = Convolution::new(affine.clone(), Patches { window, input, output });
                if let Some(&Layer { operation: Operation::MaxPool(window), input, output }) = next
                {
                    layer.pool = Some(MaxPool { window, input, output });
                    return (Self::Convolution(layer.into()), 2);
                }
                Self::Convolution(layer.into())
            }
            // A dense layer is a convolution over one pixel that has all the values as its channels.
            Operation::Dense(ref affine) => {
                let window = Window { size: 1, stride: 1, pad_top: 0, pad_left: 0 };
                let patches = Patches { window, input: Shape::flat(input.len()), output };
                Self::Convolution(Convolution::new(affine.clone(), patches).into())
            }
            Operation::MaxPool(window) => {
                Self::MaxPool { pool: MaxPool { window, input, output }, sources: Vec::new() }
            }
            Operation::MeanPool => Self::MeanPool,
            Operation::ResponseNorm => Self::ResponseNorm,
            Operation::Dropout(dropout) => Self::Dropout(Mask::new(dropout)),
            Operation::Sum(ref branches) => {
                let trunk = |branch: &Vec<_>| Trunk::new(branch, input, Band::all_of(output));
                Self::Branches { trunks: branches.iter().map(trunk).collect(), later: Write::Add }
            }
            Operation::Join(ref branches) => {
                let mut band = Band::all_of(output);
                let trunks = branches.iter().map(|branch| {
                    let trunk = Trunk::new(branch, input, band);
                    band.first += branch.last().map_or(input, |layer| layer.output).channels;
                    trunk
                });
                Self::Branches { trunks: trunks.collect(), later: Write::Replace }
            }
        };
        (kind, 1)
    }
}

impl Node {
    fn output_and_delta(&mut self) -> (&[f32], Target<'_>) {
        (&self.output, Target::fresh(self.delta.sized(self.output.len())))
    }

    fn forward(&mut self, pass: &mut Pass, input: &[f32]) -> &[f32] {
        let rows = pass.rows;
        let shape = self.input_shape;
        let output = self.output.sized(rows * self.output_shape.len());
        let work = 8 * input.len();
        let image = |example| of_rows(input, &example, shape.len());
        match &mut self.kind {
            Kind::Convolution(layer) => {
                if !pass.has_same_weights {
                    layer.arrange(pass.weights);
                }
                layer.precision = pass.mode.precision();
                layer.forward(pass.weights, rows, input, output);
            }
            Kind::Pointwise(layer) => layer.forward(pass, input, Target::fresh(output)),
            Kind::Dropout(mask) => {
                output.copy_from_slice(input);
                if let Mode::Training(batch) = pass.mode {
                    mask.forward(batch, output);
                }
            }
            Kind::Branches { trunks, later } => {
                for (index, trunk) in trunks.iter_mut().enumerate() {
                    let write = if index == 0 { Write::Replace } else { *later };
                    trunk.forward(pass, input, Target { values: output, write });
                }
            }
            Kind::MaxPool { pool, sources } => {
                sources.resize(output.len(), 0.0);
                for_each_rows([output, sources], rows, 1, work, |example, [output, sources]| {
                    pool.forward(image(example), output, sources)
                });
            }
            Kind::MeanPool => for_each_rows([output], rows, 1, work, |example, [output]| {
                let pixels = Matrix::new(image(example), shape.channels);
                sum_rows(output, Write::Replace, 1.0 / shape.pixels() as f32, pixels, 0);
            }),
            Kind::ResponseNorm => for_each_rows([output], rows, 1, work, |example, [output]| {
                response_norm(shape.channels, image(example), output)
            }),
        }
        &self.output
    }

    fn backward(&mut self, weights: &[f32], rows: usize, input: &[f32], to: Option<Target>) {
        let shape = self.input_shape;
        let len = self.output_shape.len();
        let work = 8 * input.len();
        let delta = &mut self.delta[..];
        match (&mut self.kind, to) {
            (Kind::Pointwise(layer), to) => layer.backward(rows, input, delta, to),
            (Kind::Branches { trunks, .. }, mut to) => {
                for trunk in trunks.iter_mut().rev() {
                    let part = to.as_mut().map(|to| Target {
                        values: to.values,
                        write: std::mem::replace(&mut to.write, Write::Add),
                    });
                    trunk.backward(weights, rows, input, delta, part);
                }
            }
            (_, None) => {}
            (Kind::Convolution(layer), Some(to)) => layer.backward(weights, rows, delta, to),
            (Kind::Dropout(mask), Some(to)) => {
                mask.backward(delta);
                to.add_by_rows(rows, work, |row, out| add_to_rows(out, of_rows(delta, row, len)));
            }
            (Kind::MaxPool { sources, .. }, Some(to)) => to.add_by_rows(rows, work, |row, out| {
                unpool(of_rows(delta, row, len), of_rows(sources, row, len), out)
            }),
            (Kind::MeanPool, Some(to)) => {
                delta.iter_mut().for_each(|delta| *delta /= shape.pixels() as f32);
                to.add_by_rows(rows, work, |row, out| add_to_rows(out, of_rows(delta, row, len)));
            }
            (Kind::ResponseNorm, Some(to)) => to.add_by_rows(rows, 4 * work, |row, out| {
                let [input, delta] = [input, delta].map(|all| of_rows(all, row, len));
                response_norm_backward(shape.channels, input, delta, out);
            }),
        }
    }
}
