//! A convolution as products with its patches. A max-pool that follows it is applied while its
//! output is in cache.

use std::cell::RefCell;
use std::ops::Range;

use super::patches::Patches;
use super::pool::{MaxPool, unpool};
use super::rows::{add_to_rows, of_rows, sum_rows};
use crate::model::Affine;
use gengap_kernel::buffer::Buffer;
use gengap_kernel::matrix::{Matrix, MatrixMut, Write, multiply};
use gengap_kernel::pieces::{for_each_rows, piece};
use gengap_kernel::simd::{LANES, dot, vectorized};
use gengap_kernel::sparse::multiply_sparse;
use gengap_kernel::transpose::transpose;

/// Small images are taken together until they have this many patches, which makes a product worth
/// its set-up.
const LEAST_PATCHES: usize = 128;
/// The batch's gradient is summed in this many parts, side by side.
const PARTS: usize = 8;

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
    pub pool: Option<MaxPool>,
    /// The weights with the filters innermost, as the forward product likes them.
    transposed: Vec<f32>,
    /// For each pooled value, see [`MaxPool::forward`].
    sources: Vec<f32>,
    /// [`PARTS`] gradients of the weights and the bias.
    parts: Vec<f32>,
}

impl Convolution {
    pub fn new(affine: Affine, patches: Patches) -> Self {
        Self {
            affine,
            patches,
            pool: None,
            transposed: Vec::new(),
            sources: Vec::new(),
            parts: Vec::new(),
        }
    }

    pub fn forward(&mut self, weights: &[f32], rows: usize, input: &[f32], output: &mut [f32]) {
        let filters = self.filters();
        let matrix = Matrix::new(&weights[self.affine.weight.clone()], self.patches.width());
        self.transposed.resize(self.affine.weight.len(), 0.0);
        for_each_rows(
            [&mut self.transposed],
            matrix.columns,
            64,
            16 * self.affine.weight.len(),
            |inputs, [transposed]| {
                transpose(matrix.columns(inputs), &mut MatrixMut::new(transposed, filters))
            },
        );
        let mut sources = std::mem::take(&mut self.sources);
        sources.resize(if self.pool.is_some() { output.len() } else { 0 }, 0.0);
        for_each_rows(
            [output, &mut sources],
            rows,
            self.group_size(),
            self.work(rows),
            |group, [output, sources]| {
                SCRATCH.with_borrow_mut(|Scratch { padded, gathered, unpooled, .. }| {
                    let len = self.patches.output.len();
                    let product = if self.pool.is_some() {
                        unpooled.sized(group.len() * len)
                    } else {
                        &mut *output
                    };
                    let gathered = self.gather(input, group, gathered, padded);
                    multiply(
                        &mut MatrixMut::new(product, filters),
                        Write::Replace,
                        1.0,
                        gathered,
                        Matrix::new(&self.transposed, filters),
                    );
                    if let Some(pool) = self.pool {
                        let pooled = output
                            .chunks_exact_mut(pool.output.len())
                            .zip(sources.chunks_exact_mut(pool.output.len()));
                        pooled.zip(unpooled.chunks_exact(len)).for_each(
                            |((output, sources), image)| pool.forward(image, output, sources),
                        );
                    }
                    // A channel's bias does not change which of its values is largest.
                    add_to_rows(output, &weights[self.affine.bias.clone()]);
                });
            },
        );
        self.sources = sources;
    }

    /// Adds the gradient in the input to `input_delta`.
    pub fn backward(&self, weights: &[f32], rows: usize, delta: &[f32], input_delta: &mut [f32]) {
        let matrix = Matrix::new(&weights[self.affine.weight.clone()], self.patches.width());
        for_each_rows(
            [input_delta],
            rows,
            self.group_size(),
            self.work(rows),
            |group, [input_delta]| {
                SCRATCH.with_borrow_mut(|Scratch { padded, gathered, unpooled, .. }| {
                    let gathered = gathered.sized(group.len() * self.patches.len());
                    let delta = self.unpooled(delta, group, unpooled);
                    multiply_sparse(
                        &mut MatrixMut::new(gathered, matrix.columns),
                        Write::Replace,
                        1.0,
                        delta,
                        matrix,
                    );
                    let images = input_delta.chunks_exact_mut(self.patches.input.len());
                    for (gathered, image) in gathered.chunks_exact(self.patches.len()).zip(images) {
                        self.patches.scatter(gathered, image, padded);
                    }
                });
            },
        );
    }

    pub fn add_example_norms(&self, input: &[f32], delta: &[f32], squared: &mut [f32]) {
        let rows = squared.len();
        for_each_rows([squared], rows, 1, self.work(rows), |example, [squared]| {
            SCRATCH.with_borrow_mut(|scratch| {
                let mut gradient = std::mem::take(&mut scratch.gradient);
                let values = gradient.sized(self.gradient_len());
                self.write_gradient(input, delta, example, Write::Replace, values, scratch);
                squared[0] += vectorized!(|simd| dot(simd, values, values));
                scratch.gradient = gradient;
            });
        });
    }

    /// Works out the examples' summed gradient, for [`Self::gradient_parts`].
    pub fn sum_gradients(&mut self, rows: usize, input: &[f32], delta: &[f32]) {
        let mut parts = std::mem::take(&mut self.parts);
        let per_part = rows.div_ceil(PARTS);
        let count = rows.div_ceil(per_part);
        parts.resize(count * self.gradient_len(), 0.0);
        for_each_rows([&mut parts], count, 1, self.work(rows), |part, [gradient]| {
            let examples = piece(part.start, per_part, rows);
            SCRATCH.with_borrow_mut(|scratch| {
                for first in examples.clone().step_by(self.group_size()) {
                    let write = if first == examples.start { Write::Replace } else { Write::Add };
                    let group = first..examples.end.min(first + self.group_size());
                    self.write_gradient(input, delta, group, write, gradient, scratch);
                }
            });
        });
        self.parts = parts;
    }

    /// Rows that add up to the gradient of the weights and the bias.
    pub fn gradient_parts(&self) -> Matrix<'_> {
        Matrix::new(&self.parts, self.gradient_len())
    }

    fn write_gradient(
        &self,
        input: &[f32],
        delta: &[f32],
        examples: Range<usize>,
        write: Write,
        out: &mut [f32],
        scratch: &mut Scratch,
    ) {
        let (weight, bias) = out.split_at_mut(self.affine.weight.len());
        sum_rows(
            bias,
            write,
            1.0,
            Matrix::new(of_rows(delta, &examples, self.output_len()), self.filters()),
            0,
        );
        let gathered =
            self.gather(input, examples.clone(), &mut scratch.gathered, &mut scratch.padded);
        let delta = self.unpooled(delta, examples, &mut scratch.unpooled).transposed();
        multiply_sparse(&mut MatrixMut::new(weight, gathered.columns), write, 1.0, delta, gathered);
    }

    fn gather<'a>(
        &self,
        input: &[f32],
        examples: Range<usize>,
        out: &'a mut Buffer,
        padded: &mut Vec<f32>,
    ) -> Matrix<'a> {
        let image_len = self.patches.input.len();
        let len = examples.len() * self.patches.len();
        let out = out.sized(len + LANES);
        for (index, image) in
            of_rows(input, &examples, image_len).chunks_exact(image_len).enumerate()
        {
            self.patches.gather(image, &mut out[index * self.patches.len()..], padded);
        }
        Matrix::new(&out[..len], self.patches.width())
    }

    /// The gradient in the convolution's own output, with a row per patch.
    fn unpooled<'a>(
        &self,
        delta: &'a [f32],
        examples: Range<usize>,
        scratch: &'a mut Buffer,
    ) -> Matrix<'a> {
        let pooled_len = self.output_len();
        let len = self.patches.output.len();
        if self.pool.is_none() {
            return Matrix::new(of_rows(delta, &examples, len), self.filters());
        }
        let unpooled = scratch.sized(examples.len() * len);
        unpooled.fill(0.0);
        for (example, image) in examples.zip(unpooled.chunks_exact_mut(len)) {
            let example = example..example + 1;
            unpool(
                of_rows(delta, &example, pooled_len),
                of_rows(&self.sources, &example, pooled_len),
                image,
            );
        }
        Matrix::new(unpooled, self.filters())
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

    /// How many images are taken together.
    fn group_size(&self) -> usize {
        LEAST_PATCHES.div_ceil(self.patches.output.pixels())
    }

    fn work(&self, rows: usize) -> usize {
        rows * self.patches.len() * self.filters().max(LANES)
    }
}
