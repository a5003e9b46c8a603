//! A model's layers with their buffers: one batch's way forward and back.

use std::cell::RefCell;

use super::head::Head;
use super::pointwise::Band;
use super::rows::Target;
use super::trunk::{Pass, Trunk};
use crate::data::Shape;
use crate::engine::Precision;
use crate::engine::batch::Batch;
use crate::engine::update::Tile;
use crate::model::Model;
use gengap_kernel::buffer::Buffer;
use gengap_kernel::matrix::{Matrix, MatrixMut, Write};
use gengap_kernel::pieces::for_each_rows;
use gengap_kernel::transpose::transpose;

thread_local!(static IMAGE: RefCell<Vec<f32>> = RefCell::default());

/// What a forward pass is for.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Training(&'a Batch<'a>),
    /// See [`crate::engine::Rule::separates_examples`].
    Scoring {
        separately: bool,
    },
}

impl Mode<'_> {
    /// A bound is about the weights themselves, so they are never rounded for scoring.
    pub fn precision(self) -> Precision {
        if let Self::Training(batch) = self { batch.rule.precision } else { Precision::F32 }
    }
}

pub struct Network {
    shape: Shape,
    trunk: Option<Trunk>,
    /// The trunk's input, with the channels innermost.
    images: Buffer,
    /// The gradient in the trunk's output.
    delta: Buffer,
    head: Head,
    rows: usize,
    /// Whether the last pass scored with the weights that the next would. Whoever changes those
    /// outside a step must clear it.
    pub has_scored: bool,
}

impl Network {
    pub fn new(model: &Model) -> Self {
        let (trunk, head) = model.trunk_and_head();
        let trunk =
            trunk.last().map(|last| Trunk::new(trunk, trunk[0].input, Band::all_of(last.output)));
        Self {
            shape: model.layers[0].input,
            trunk,
            images: Buffer::default(),
            delta: Buffer::default(),
            head: Head::new(head),
            rows: 0,
            has_scored: false,
        }
    }

    /// Passes `rows` examples forward, each of which `supply` writes as the data lays it out.
    /// Returns the outputs, which the caller overwrites with the loss's gradient before
    /// [`Self::backward`].
    pub fn forward(
        &mut self,
        weights: &[f32],
        statistics: &mut [f32],
        mode: Mode,
        rows: usize,
        supply: impl Fn(usize, &mut [f32]) + Sync,
    ) -> &mut [f32] {
        let shape = self.shape;
        let head_input = self.head.input(rows);
        let is_varied = matches!(mode, Mode::Training(batch) if batch.is_varied());
        let work = rows * shape.len() * if is_varied { 256 } else { 16 };
        self.rows = rows;
        let Some(trunk) = &mut self.trunk else {
            let per_piece = if is_varied { 4 } else { 32 };
            for_each_rows([head_input], rows, per_piece, work, |examples, [inputs]| {
                examples
                    .zip(inputs.chunks_exact_mut(shape.len()))
                    .for_each(|(row, input)| supply(row, input));
            });
            return self.head.forward(weights, mode);
        };
        for_each_rows([self.images.sized(rows * shape.len())], rows, 1, work, |row, [image]| {
            IMAGE.with_borrow_mut(|planes| {
                planes.resize(shape.len(), 0.0);
                supply(row.start, planes);
                let image = &mut MatrixMut::new(image, shape.channels);
                transpose(Matrix::new(planes, shape.pixels()), image);
            });
        });
        let is_scoring = matches!(mode, Mode::Scoring { .. });
        let has_same_weights = std::mem::replace(&mut self.has_scored, is_scoring) && is_scoring;
        self.delta.sized(if is_scoring { 0 } else { head_input.len() });
        let mut pass = Pass { weights, has_same_weights, statistics, mode, rows };
        trunk.forward(&mut pass, &self.images, Target::fresh(head_input));
        self.head.forward(weights, mode)
    }

    pub fn backward(&mut self, weights: &[f32]) {
        self.head.backward(weights, self.trunk.is_some().then_some(&mut self.delta));
        if let Some(trunk) = &mut self.trunk {
            trunk.backward(weights, self.rows, &self.images, &self.delta, None);
        }
    }

    /// Sets `squared` to each example's squared gradient norm.
    pub fn example_norms(&mut self, squared: &mut Vec<f32>) {
        squared.clear();
        squared.resize(self.rows, 0.0);
        self.head.add_example_norms(squared);
        if let Some(trunk) = &mut self.trunk {
            trunk.for_each_convolution(&self.images, &mut |layer, input, delta| {
                layer.add_example_norms(input, delta, squared)
            });
        }
    }

    /// Multiplies each example's gradient by its entry of `factors`.
    pub fn scale_examples(&mut self, factors: &[f32]) {
        let scale = |delta: &mut [f32]| {
            let len = delta.len() / factors.len();
            let work = 8 * delta.len();
            for_each_rows([delta], factors.len(), 16, work, |rows, [delta]| {
                for (delta, factor) in delta.chunks_exact_mut(len).zip(&factors[rows]) {
                    delta.iter_mut().for_each(|delta| *delta *= factor);
                }
            });
        };
        self.head.deltas().for_each(scale);
        if let Some(trunk) = &mut self.trunk {
            trunk.for_each_convolution(&self.images, &mut |_, _, delta| scale(delta));
        }
    }

    /// Does the part of summing the examples' gradients that cannot be done a tile at a time.
    pub fn sum_gradients(&mut self) {
        if let Some(trunk) = &mut self.trunk {
            trunk.for_each_convolution(&self.images, &mut |layer, input, delta| {
                layer.sum_gradients(self.rows, input, delta)
            });
        }
    }

    /// Writes `factor` times the examples' summed gradient in `tile`.
    pub fn write_gradient(&self, tile: &Tile, write: Write, factor: f32, gradient: &mut [f32]) {
        self.head.write_gradient(tile, write, factor, gradient);
        if let Some(trunk) = &self.trunk {
            trunk.write_gradient(tile, write, factor, gradient);
        }
    }
}
