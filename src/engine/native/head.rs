//! The dense layers at the end of a model, which for linear models and MLPs are all of it.

use super::activation::{activate_with, pass_back_with};
use super::dropout::Mask;
use super::network::Mode;
use super::rows::sum_rows;
use crate::engine::Precision;
use crate::engine::update::Tile;
use crate::model::{Activation, Affine, Layer, Operation};
use gengap_kernel::buffer::Buffer;
use gengap_kernel::matrix::{Matrix, MatrixMut, Product, Write};
use gengap_kernel::pieces::for_each_rows;
use gengap_kernel::simd::{add_scaled, dot, vectorized};
use gengap_kernel::sparse::{looks_sparse, multiply_sparse};

/// The examples in a piece of a product. One that copies its weights needs more to repay that.
const SHORT: usize = 32;
const TALL: usize = 256;
/// The outputs in a piece. Each piece copies or marks its examples, so narrow ones are only for
/// lack of others.
const NARROW: usize = 64;
const WIDE: usize = 256;
/// A layer with no more weights is cut by examples alone. Threads that write parts of one row slow
/// each other down.
const FEW_WEIGHTS: usize = 1 << 16;

struct Dense {
    affine: Affine,
    inputs: usize,
    outputs: usize,
    activation: Option<Activation>,
    /// The dropout before it.
    mask: Option<Mask>,
    /// Its input before that, which the activation before needs for its slopes.
    unmasked: Vec<f32>,
    /// What the layer read, with a row per example.
    input: Buffer,
    /// The loss's gradient in its outputs before the activation, with a row per example.
    delta: Buffer,
}

pub struct Head {
    layers: Vec<Dense>,
    rows: usize,
    /// Of the pass that is under way.
    precision: Precision,
}

impl Head {
    pub fn new(layers: &[Layer]) -> Self {
        let mut dense: Vec<Dense> = Vec::new();
        let mut mask = None;
        for layer in layers {
            match (&layer.operation, dense.last_mut()) {
                (Operation::Activation(activation), Some(last)) => {
                    last.activation = Some(*activation)
                }
                (Operation::Dense(affine), _) => dense.push(Dense {
                    affine: affine.clone(),
                    inputs: layer.input.len(),
                    outputs: layer.output.len(),
                    activation: None,
                    mask: mask.take(),
                    unmasked: Vec::new(),
                    input: Buffer::default(),
                    delta: Buffer::default(),
                }),
                (Operation::Dropout(dropout), _) => mask = Some(Mask::new(*dropout)),
                _ => unreachable!("a head holds dense layers, their activations and dropout"),
            }
        }
        Self { layers: dense, rows: 0, precision: Precision::F32 }
    }

    /// Makes room for `rows` examples, and returns the place for their inputs.
    pub fn input(&mut self, rows: usize) -> &mut [f32] {
        self.rows = rows;
        for layer in &mut self.layers {
            layer.input.sized(rows * layer.inputs);
            layer.delta.sized(rows * layer.outputs);
        }
        &mut self.layers[0].input
    }

    /// Returns the outputs, which the caller overwrites with the loss's gradient before
    /// [`Self::backward`].
    pub fn forward(&mut self, weights: &[f32], mode: Mode) -> &mut [f32] {
        self.precision = mode.precision();
        for index in 0..self.layers.len() {
            let (layer, later) =
                self.layers[index..].split_first_mut().expect("the index is in range");
            if let (Some(mask), Mode::Training(batch)) = (&mut layer.mask, mode) {
                layer.unmasked.clear();
                layer.unmasked.extend_from_slice(&layer.input);
                mask.forward(batch, &mut layer.input);
            }
            let output = later.first_mut().map_or(&mut layer.delta, |next| &mut next.input);
            let input = Matrix::new(&layer.input, layer.inputs);
            let matrix = Matrix::new(&weights[layer.affine.weight.clone()], layer.inputs);
            let bias = &weights[layer.affine.bias.clone()];
            let work = self.rows.max(8) * layer.inputs * layer.outputs.max(16);
            let may_skip_zeros = !matches!(mode, Mode::Scoring { separately: true });
            let (block, product) =
                plan_product(input, matrix.transposed(), self.precision, may_skip_zeros);
            MatrixMut::new(output, layer.outputs).for_each_block(
                block,
                work,
                |rows, columns, output| {
                    product(
                        output,
                        Write::Replace,
                        1.0,
                        input.rows(rows),
                        matrix.rows(columns.clone()).transposed(),
                    );
                    vectorized!(|simd| for row in 0..output.height() {
                        if let Some(bias) = bias.get(columns.clone()) {
                            add_scaled(simd, output.row(row), 1.0, bias);
                        }
                        if let Some(activation) = layer.activation {
                            activate_with(simd, activation, output.row(row));
                        }
                    });
                },
            );
        }
        &mut self.layers.last_mut().expect("a model has a layer").delta
    }

    /// Carries the gradient back through the layers, and on to `input_delta` if something lies
    /// before them.
    pub fn backward(&mut self, weights: &[f32], mut input_delta: Option<&mut [f32]>) {
        for index in (0..self.layers.len()).rev() {
            let (layer, earlier) =
                self.layers[..=index].split_last_mut().expect("the index is in range");
            let (delta, activation) = match (earlier.last_mut(), input_delta.as_deref_mut()) {
                (Some(before), _) => (&mut before.delta[..], before.activation),
                (None, Some(delta)) => (delta, None),
                (None, None) => return,
            };
            let matrix = Matrix::new(&weights[layer.affine.weight.clone()], layer.inputs);
            let work = self.rows * layer.inputs * layer.outputs.max(16);
            let output_delta = Matrix::new(&layer.delta, layer.outputs);
            let (block, product) = plan_product(output_delta, matrix, self.precision, true);
            let activated =
                if layer.mask.is_some() { &layer.unmasked[..] } else { &layer.input[..] };
            MatrixMut::new(delta, layer.inputs).for_each_block(
                block,
                work,
                |rows, columns, delta| {
                    product(
                        delta,
                        Write::Replace,
                        1.0,
                        output_delta.rows(rows.clone()),
                        matrix.columns(columns.clone()),
                    );
                    if let Some(activation) = activation {
                        let outputs =
                            Matrix::new(activated, layer.inputs).rows(rows).columns(columns);
                        vectorized!(|simd| for row in 0..delta.height() {
                            pass_back_with(simd, activation, outputs.row(row), delta.row(row));
                        });
                    }
                },
            );
            if let Some(mask) = &layer.mask {
                mask.backward(delta);
            }
        }
    }

    /// Adds each example's squared gradient norm. A dense layer's gradient is an outer product, so
    /// its norm is the product of its two factors' norms.
    pub fn add_example_norms(&self, squared: &mut [f32]) {
        let work =
            self.layers.iter().map(|layer| 8 * (layer.input.len() + layer.delta.len())).sum();
        for_each_rows([squared], self.rows, SHORT, work, |rows, [squared]| {
            vectorized!(|simd| for layer in &self.layers {
                let bias = if layer.affine.bias.is_empty() { 0.0 } else { 1.0 };
                let inputs = Matrix::new(&layer.input, layer.inputs);
                let deltas = Matrix::new(&layer.delta, layer.outputs);
                for (squared, row) in squared.iter_mut().zip(rows.clone()) {
                    let input = inputs.row(row);
                    let delta = deltas.row(row);
                    *squared += (dot(simd, input, input) + bias) * dot(simd, delta, delta);
                }
            });
        });
    }

    /// Each layer's gradient in its outputs, a row per example.
    pub fn deltas(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.layers.iter_mut().map(|layer| &mut layer.delta[..])
    }

    /// Writes `factor` times the examples' summed gradient in `tile`, if that is part of these
    /// layers.
    pub fn write_gradient(&self, tile: &Tile, write: Write, factor: f32, gradient: &mut [f32]) {
        let start = tile.range.start;
        let holds =
            |layer: &&Dense| (layer.affine.weight.start..layer.affine.bias.end).contains(&start);
        let Some(layer) = self.layers.iter().find(holds) else { return };
        let delta = Matrix::new(&layer.delta, layer.outputs);
        if start < layer.affine.weight.end {
            let first = (start - layer.affine.weight.start) / layer.inputs;
            let mut out = MatrixMut::new(gradient, layer.inputs);
            let delta = delta.transposed().rows(first..first + out.height());
            let product = match self.precision {
                Precision::F32 => multiply_sparse,
                rounded => rounded.product(),
            };
            product(&mut out, write, factor, delta, Matrix::new(&layer.input, layer.inputs));
        } else {
            sum_rows(gradient, write, factor, delta, start - layer.affine.bias.start);
        }
    }
}

/// The sides of the pieces in which `examples` are multiplied by `weights`, and the product for a
/// piece.
pub fn plan_product(
    examples: Matrix,
    weights: Matrix,
    precision: Precision,
    may_skip_zeros: bool,
) -> ((usize, usize), Product) {
    let outputs = weights.columns;
    let is_rounded = precision == Precision::Bf16;
    let is_sparse = may_skip_zeros && !is_rounded && looks_sparse(examples, weights.columns);
    let product = if is_sparse { multiply_sparse } else { precision.product() };
    if examples.columns * outputs <= FEW_WEIGHTS {
        return ((SHORT, outputs), product);
    }
    // Only the dense forward product reads the weights in place.
    let height = if is_sparse || is_rounded || weights.is_by_rows() { TALL } else { SHORT };
    let down = examples.rows.div_ceil(height);
    let across = outputs.div_ceil(WIDE).max((4 / down).min(outputs.div_ceil(NARROW)));
    // An even number of pieces divides among the usual numbers of threads.
    let across = if across > 1 && down % 2 == 1 { across.next_multiple_of(2) } else { across };
    ((height, outputs.div_ceil(across).next_multiple_of(16)), product)
}
