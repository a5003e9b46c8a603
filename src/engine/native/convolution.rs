//! A convolution, by Winograd's method or as products with its patches. A max-pool that follows it
//! is applied while its output is in cache.

use std::cell::RefCell;
use std::ops::Range;

use super::patches::Patches;
use super::pool::{MaxPool, unpool};
use super::rows::{Target, add_to_rows, of_rows, sum_rows};
use crate::engine::Precision;
use crate::model::Affine;
use gengap_kernel::buffer::Buffer;
use gengap_kernel::matrix::{Matrix, MatrixMut, Product, Write};
use gengap_kernel::pieces::{for_each_rows, piece};
use gengap_kernel::simd::{LANES, dot, vectorized};
use gengap_kernel::sparse::multiply_sparse;
use gengap_kernel::transpose::transpose;
use gengap_kernel::winograd::{TILES_AT_ONCE, Winograd};

/// Small images are taken together until they have this many patches, which makes a product worth
/// its set-up.
const LEAST_PATCHES: usize = 128;
/// The batch's gradient is summed in up to this many parts, side by side.
const PARTS: usize = 8;
/// Each of Winograd's gradients is transformed back, which this many tiles repay.
const TILES_IN_A_PART: usize = 256;

#[derive(Default)]
struct Scratch {
    padded: Vec<f32>,
    /// A matrix with a row for each patch.
    gathered: Buffer,
    /// The output before it is pooled, or the gradient in that.
    unpooled: Buffer,
    gradient: Buffer,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

pub struct Convolution {
    pub affine: Affine,
    patches: Patches,
    winograd: Option<Winograd>,
    pub pool: Option<MaxPool>,
    /// Of the products with patches. Winograd's transforms would magnify a rounding.
    pub precision: Precision,
    /// The weights with the filters innermost, as the forward product likes them.
    transposed: Buffer,
    /// The weights as Winograd's method takes them, for the pass that is under way.
    transformed: Buffer,
    /// For each pooled value, see [`MaxPool::forward`].
    sources: Vec<f32>,
    /// Gradients of the weights and the bias, one for each part.
    parts: Buffer,
}

impl Convolution {
    pub fn new(affine: Affine, patches: Patches) -> Self {
        Self {
            affine,
            patches,
            winograd: patches.winograd(),
            pool: None,
            precision: Precision::F32,
            transposed: Buffer::default(),
            transformed: Buffer::default(),
            sources: Vec::new(),
            parts: Buffer::default(),
        }
    }

    /// Lays the weights out for [`Self::forward`]. That lasts until [`Self::backward`].
    pub fn arrange(&mut self, weights: &[f32]) {
        let (matrix, filters) = (self.matrix(weights), self.filters());
        let len = self.affine.weight.len();
        for_each_rows(
            [self.transposed.sized(len)],
            matrix.columns,
            64,
            16 * len,
            |inputs, [out]| transpose(matrix.columns(inputs), &mut MatrixMut::new(out, filters)),
        );
        if let Some(winograd) = self.winograd {
            let channels = self.patches.input.channels;
            let place = |channel, tap| (tap * channels + channel) * filters;
            winograd.transform_filters(&self.transposed, place, &mut self.transformed);
        }
    }

    pub fn forward(&mut self, weights: &[f32], rows: usize, input: &[f32], output: &mut [f32]) {
        let mut sources = std::mem::take(&mut self.sources);
        sources.resize(if self.pool.is_some() { output.len() } else { 0 }, 0.0);
        let (group, work) = (self.group_size(rows), self.work(rows));
        for_each_rows([output, &mut sources], rows, group, work, |group, [output, sources]| {
            SCRATCH.with_borrow_mut(|Scratch { padded, gathered, unpooled, .. }| {
                let images = of_rows(input, &group, self.patches.input.len());
                let len = self.patches.output.len();
                let product = if self.pool.is_some() {
                    unpooled.sized(group.len() * len)
                } else {
                    &mut *output
                };
                if let Some(winograd) = self.winograd {
                    winograd.convolve(images, &self.transformed, product);
                } else {
                    let out = &mut MatrixMut::new(product, self.filters());
                    let patches = self.patches.of(images, gathered, padded);
                    let weights = Matrix::new(&self.transposed, self.filters());
                    self.precision.product()(out, Write::Replace, 1.0, patches, weights);
                }
                if let Some(pool) = self.pool {
                    let pooled = output
                        .chunks_exact_mut(pool.output.len())
                        .zip(sources.chunks_exact_mut(pool.output.len()));
                    for ((output, sources), image) in pooled.zip(unpooled.chunks_exact(len)) {
                        pool.forward(image, output, sources);
                    }
                }
                // A channel's bias does not change which of its values is largest.
                add_to_rows(output, &weights[self.affine.bias.clone()]);
            });
        });
        self.sources = sources;
    }

    /// Sends the gradient in the input to `to`.
    pub fn backward(&mut self, weights: &[f32], rows: usize, delta: &[f32], to: Target) {
        let matrix = self.matrix(weights);
        let channels = self.patches.input.channels;
        let reversed = self.winograd.map(Winograd::reversed);
        if let Some(reversed) = reversed {
            let place = |filter, tap| (9 * filter + 8 - tap) * channels;
            let weights = &weights[self.affine.weight.clone()];
            reversed.transform_filters(weights, place, &mut self.transformed);
        }
        let Target { values, write } = to;
        for_each_rows([values], rows, self.group_size(rows), self.work(rows), |group, [out]| {
            SCRATCH.with_borrow_mut(|Scratch { padded, gathered, unpooled, .. }| {
                let delta = self.unpooled(delta, group.clone(), unpooled);
                let multiply_to = |out: &mut [f32], write| {
                    let out = &mut MatrixMut::new(out, matrix.columns);
                    self.product_back()(out, write, 1.0, Matrix::new(delta, matrix.rows), matrix);
                };
                match (reversed, write) {
                    (Some(reversed), Write::Replace) => {
                        reversed.convolve(delta, &self.transformed, out)
                    }
                    (Some(reversed), Write::Add) => {
                        reversed.convolve(delta, &self.transformed, gathered.sized(out.len()));
                        add_to_rows(out, gathered);
                    }
                    (None, _) if self.patches.are_pixels() => multiply_to(out, write),
                    (None, _) => {
                        multiply_to(
                            gathered.sized(group.len() * self.patches.len()),
                            Write::Replace,
                        );
                        self.patches.scatter(gathered, Target { values: out, write }, padded);
                    }
                }
            });
        });
    }

    pub fn add_example_norms(&self, input: &[f32], delta: &[f32], squared: &mut [f32]) {
        let rows = squared.len();
        for_each_rows([squared], rows, 1, self.work(rows), |example, [squared]| {
            SCRATCH.with_borrow_mut(|scratch| {
                let mut gradient = std::mem::take(&mut scratch.gradient);
                let values = gradient.sized(self.gradient_len());
                self.write_gradient(input, delta, example, values, scratch);
                squared[0] += vectorized!(|simd| dot(simd, values, values));
                scratch.gradient = gradient;
            });
        });
    }

    /// Works out the examples' summed gradient, for [`Self::gradient_parts`].
    pub fn sum_gradients(&mut self, rows: usize, input: &[f32], delta: &[f32]) {
        let tiles = self.winograd.map_or(usize::MAX, |winograd| rows * winograd.tiles());
        let per_part = rows.div_ceil((tiles / TILES_IN_A_PART / 2 * 2).clamp(2, PARTS));
        let count = rows.div_ceil(per_part);
        let mut parts = std::mem::take(&mut self.parts);
        let gradients = parts.sized(count * self.gradient_len());
        for_each_rows([gradients], count, 1, self.work(rows), |part, [gradient]| {
            let examples = piece(part.start, per_part, rows);
            SCRATCH.with_borrow_mut(|room| {
                self.write_gradient(input, delta, examples, gradient, room)
            });
        });
        self.parts = parts;
    }

    /// Rows that add up to the gradient of the weights and the bias.
    pub fn gradient_parts(&self) -> Matrix<'_> {
        Matrix::new(&self.parts, self.gradient_len())
    }

    /// Sets `out` to the summed gradient of `examples`.
    fn write_gradient(
        &self,
        input: &[f32],
        delta: &[f32],
        examples: Range<usize>,
        out: &mut [f32],
        Scratch { padded, gathered, unpooled, .. }: &mut Scratch,
    ) {
        let (weight, bias) = out.split_at_mut(self.affine.weight.len());
        if !bias.is_empty() {
            let pixels = Matrix::new(of_rows(delta, &examples, self.output_len()), self.filters());
            sum_rows(bias, Write::Replace, 1.0, pixels, 0);
        }
        let images = |examples: &Range<usize>| of_rows(input, examples, self.patches.input.len());
        if let Some(winograd) = self.winograd {
            let delta = self.unpooled(delta, examples.clone(), unpooled);
            return winograd.write_gradient(images(&examples), delta, weight);
        }
        let group_size = LEAST_PATCHES.div_ceil(self.patches.output.pixels());
        for first in examples.clone().step_by(group_size) {
            let write = if first == examples.start { Write::Replace } else { Write::Add };
            let group = first..examples.end.min(first + group_size);
            let patches = self.patches.of(images(&group), gathered, padded);
            let delta = Matrix::new(self.unpooled(delta, group, unpooled), self.filters());
            let out = &mut MatrixMut::new(weight, patches.columns);
            self.product_back()(out, write, 1.0, delta.transposed(), patches);
        }
    }

    /// The gradient in the convolution's own output.
    fn unpooled<'a>(
        &self,
        delta: &'a [f32],
        examples: Range<usize>,
        scratch: &'a mut Buffer,
    ) -> &'a [f32] {
        let pooled_len = self.output_len();
        let len = self.patches.output.len();
        if self.pool.is_none() {
            return of_rows(delta, &examples, len);
        }
        let unpooled = scratch.sized(examples.len() * len);
        for (example, image) in examples.zip(unpooled.chunks_exact_mut(len)) {
            let example = example..example + 1;
            image.fill(0.0);
            unpool(
                of_rows(delta, &example, pooled_len),
                of_rows(&self.sources, &example, pooled_len),
                image,
            );
        }
        unpooled
    }

    /// For a gradient as the left factor. A pool leaves so many zeros that skipping them beats bf16.
    fn product_back(&self) -> Product {
        let is_rounded = self.precision == Precision::Bf16 && self.pool.is_none();
        if is_rounded { self.precision.product() } else { multiply_sparse }
    }

    /// A row for each filter.
    fn matrix<'a>(&self, weights: &'a [f32]) -> Matrix<'a> {
        Matrix::new(&weights[self.affine.weight.clone()], self.patches.width())
    }

    fn filters(&self) -> usize {
        self.patches.output.channels
    }

    fn output_len(&self) -> usize {
        self.pool.map_or(self.patches.output, |pool| pool.output).len()
    }

    fn gradient_len(&self) -> usize {
        self.affine.weight.len() + self.affine.bias.len()
    }

    /// How many images are taken together, of a batch with so many `rows`.
    fn group_size(&self, rows: usize) -> usize {
        let enough = match self.winograd {
            Some(winograd) => TILES_AT_ONCE.div_ceil(winograd.tiles()),
            None => LEAST_PATCHES.div_ceil(self.patches.output.pixels()),
        };
        // An even number of groups divides among the usual numbers of threads.
        rows.div_ceil((rows / enough / 2 * 2).max(2))
    }

    fn work(&self, rows: usize) -> usize {
        rows * self.patches.len() * self.filters().max(LANES)
    }
}
