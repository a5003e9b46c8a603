//! Batch norm and the activation after it, in one pass over memory. With neither, it is a copy.
//!
//! It alone can write to some of the channels of a wider image, so every branch of a join ends in one.

use std::ops::Range;

use super::activation::{activated, passed_back};
use super::network::Mode;
use super::rows::{Target, of_rows};
use super::trunk::Pass;
use crate::data::Shape;
use crate::model::{Activation, BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM};
use gengap_kernel::matrix::{Matrix, Write};
use gengap_kernel::pieces::for_each_rows;
use gengap_kernel::simd::*;

/// Pixels are taken together until they have this many values, so that few vectors are part empty.
const LEAST_RUN: usize = 256;

/// The channels of a wider image that an output takes up.
#[derive(Clone, Copy)]
pub struct Band {
    pub first: usize,
    /// The wider image's channels.
    pub stride: usize,
}

impl Band {
    pub fn all_of(shape: Shape) -> Self {
        Self { first: 0, stride: shape.channels }
    }
}

pub struct BatchNorm {
    pub shift: Range<usize>,
    pub statistics: Range<usize>,
}

pub struct Pointwise {
    shape: Shape,
    band: Band,
    pub norm: Option<BatchNorm>,
    pub activation: Option<Activation>,
    /// The values in a run of whole pixels, which lie side by side in the output too.
    run: usize,
    /// The activation's input is `(x - mean) * scale + shift`. Each has a value for every place in a run.
    mean: Vec<f32>,
    scale: Vec<f32>,
    shift: Vec<f32>,
    /// Two tables with a row for each example, of sums over its runs.
    sums: [Vec<f32>; 2],
}

impl Pointwise {
    /// A plain copy, until its fields are set.
    pub fn new(shape: Shape, band: Band) -> Self {
        let is_enough = |&pixels: &usize| {
            shape.pixels().is_multiple_of(pixels)
                && (band.stride > shape.channels || pixels * shape.channels >= LEAST_RUN)
        };
        let run = (1..shape.pixels()).find(is_enough).unwrap_or(shape.pixels()) * shape.channels;
        let [mean, scale, shift] = [0.0, 1.0, 0.0].map(|value| vec![value; run]);
        let sums = Default::default();
        Self { shape, band, norm: None, activation: None, run, mean, scale, shift, sums }
    }

    pub fn forward(&mut self, pass: &mut Pass, input: &[f32], output: Target) {
        self.normalise(pass, input);
        let &mut Self { run, activation, band, .. } = self;
        let write = output.write;
        for_each_rows([output.values], pass.rows, 1, 8 * input.len(), |example, [output]| {
            let outputs = output.chunks_exact_mut(self.wide_run());
            vectorized!(|simd| for (input, output) in self.runs(input, &example).zip(outputs) {
                zip(
                    simd,
                    [input, &self.mean, &self.scale, &self.shift],
                    [&mut output[band.first..][..run]],
                    #[inline(always)]
                    |[x, mean, scale, shift], [output]| {
                        let y = through(activation, (x - mean).mul_add(scale, shift));
                        *output = if write == Write::Add { *output + y } else { y };
                    },
                );
            });
        });
    }

    /// Takes the batch's statistics in training, and updates the running ones. Otherwise it takes the
    /// running ones.
    fn normalise(&mut self, pass: &mut Pass, input: &[f32]) {
        let Some(BatchNorm { shift, statistics }) = &self.norm else { return };
        let channels = self.shape.channels;
        repeat(&pass.weights[shift.clone()], &mut self.shift);
        let running = &mut pass.statistics[statistics.clone()];
        let mut moments = running.to_vec();
        if matches!(pass.mode, Mode::Training(_)) {
            moments = self.moments(pass.rows, input);
            let count = (input.len() / channels) as f32;
            for (index, (running, moment)) in running.iter_mut().zip(&moments).enumerate() {
                let unbiased = if index < channels { 1.0 } else { count / (count - 1.0).max(1.0) };
                *running += BATCH_NORM_MOMENTUM * (moment * unbiased - *running);
            }
        }
        let (mean, spread) = moments.split_at_mut(channels);
        spread.iter_mut().for_each(|value| *value = (*value + BATCH_NORM_EPSILON).sqrt().recip());
        repeat(mean, &mut self.mean);
        repeat(spread, &mut self.scale);
    }

    /// Each channel's mean, and then each one's variance.
    fn moments(&mut self, rows: usize, input: &[f32]) -> Vec<f32> {
        // Measuring from one of the values keeps a large mean from swamping the variance.
        let middle = self.shape.height / 2 * self.shape.width + self.shape.width / 2;
        let origin = of_rows(input, &(middle..middle + 1), self.shape.channels);
        repeat(origin, &mut self.mean);
        let [offsets, squares] = self.channel_means(rows, |this, example, [sums, squares]| {
            vectorized!(|simd| for input in this.runs(input, example) {
                zip(
                    simd,
                    [input, &this.mean],
                    [sums, squares],
                    #[inline(always)]
                    |[x, origin], [sum, squares]| {
                        *sum += x - origin;
                        *squares = (x - origin).mul_add(x - origin, *squares);
                    },
                );
            });
        });
        let means = offsets.iter().zip(origin).map(|(offset, &origin)| f64::from(origin) + offset);
        let variances = offsets.iter().zip(squares).map(|(offset, square)| {
            if square < offset * offset { 0.0 } else { square - offset * offset }
        });
        means.chain(variances).map(|moment| moment as f32).collect()
    }

    /// Sums the gradient of the shift, and sends that in the input to `to` if it is wanted.
    pub fn backward(&mut self, rows: usize, input: &[f32], delta: &[f32], to: Option<Target>) {
        let activation = self.activation;
        // What the batch's statistics take back: the means of the slope, and of it times the
        // normalised input.
        let [mut level, mut trend] = [(); 2].map(|()| vec![0.0; self.run]);
        if self.norm.is_some() {
            let means = self.channel_means(rows, |this, example, [sums, products]| {
                let runs = this.runs(input, example).zip(this.bands(delta, example));
                vectorized!(|simd| for (input, delta) in runs {
                    zip(
                        simd,
                        [input, delta, &this.mean, &this.scale, &this.shift],
                        [sums, products],
                        #[inline(always)]
                        |[x, delta, mean, scale, shift], [sum, product]| {
                            let slope = back(activation, (x - mean).mul_add(scale, shift), delta);
                            *sum += slope;
                            *product = slope.mul_add((x - mean) * scale, *product);
                        },
                    );
                });
            });
            for (means, out) in means.iter().zip([&mut level, &mut trend]) {
                repeat(&Vec::from_iter(means.iter().map(|&mean| mean as f32)), out);
            }
        }
        let Some(Target { values, write }) = to else { return };
        for_each_rows([values], rows, 1, 8 * input.len(), |example, [out]| {
            let runs = self.runs(input, &example).zip(self.bands(delta, &example));
            vectorized!(
                |simd| for ((input, delta), out) in runs.zip(out.chunks_exact_mut(self.run)) {
                    zip(
                        simd,
                        [input, delta, &self.mean, &self.scale, &self.shift, &level, &trend],
                        [out],
                        #[inline(always)]
                        |[x, delta, mean, scale, shift, level, trend], [out]| {
                            let slope = back(activation, (x - mean).mul_add(scale, shift), delta);
                            let slope = (slope - level - (x - mean) * scale * trend) * scale;
                            *out = if write == Write::Add { *out + slope } else { slope };
                        },
                    );
                }
            );
        });
    }

    /// Rows that add up to the gradient of the shift, after [`Self::backward`].
    pub fn gradient_parts(&self) -> Matrix<'_> {
        Matrix::new(&self.sums[0], self.shape.channels)
    }

    /// Each channel's means over the batch of two terms, which `add` sums for one example.
    fn channel_means(
        &mut self,
        rows: usize,
        add: impl Fn(&Self, &Range<usize>, [&mut [f32]; 2]) + Sync,
    ) -> [Vec<f64>; 2] {
        let mut tables = std::mem::take(&mut self.sums);
        let cleared = tables.each_mut().map(|table| {
            table.clear();
            table.resize(rows * self.run, 0.0);
            &mut table[..]
        });
        let work = 8 * rows * self.shape.len();
        for_each_rows(cleared, rows, 1, work, |example, sums| add(self, &example, sums));
        self.sums = tables;
        let count = (rows * self.shape.pixels()) as f64;
        self.sums.each_ref().map(|table| {
            let mut totals = vec![0.0; self.shape.channels];
            for sums in table.chunks_exact(totals.len()) {
                totals.iter_mut().zip(sums).for_each(|(total, &sum)| *total += f64::from(sum));
            }
            totals.iter().map(|total| total / count).collect()
        })
    }

    /// How far apart runs are in the output.
    fn wide_run(&self) -> usize {
        self.run / self.shape.channels * self.band.stride
    }

    /// The runs of one example's input.
    #[inline(always)]
    fn runs<'a>(
        &self,
        input: &'a [f32],
        example: &Range<usize>,
    ) -> impl Iterator<Item = &'a [f32]> {
        of_rows(input, example, self.shape.len()).chunks_exact(self.run)
    }

    /// The same of the gradient in its output.
    #[inline(always)]
    fn bands<'a>(
        &self,
        delta: &'a [f32],
        example: &Range<usize>,
    ) -> impl Iterator<Item = &'a [f32]> {
        let wide = of_rows(delta, example, self.shape.pixels() * self.band.stride);
        wide.chunks_exact(self.wide_run()).map(|wide| &wide[self.band.first..][..self.run])
    }
}

#[inline(always)]
fn through<S: Simd>(activation: Option<Activation>, x: Floats<S>) -> Floats<S> {
    if let Some(activation) = activation { activated(activation, x) } else { x }
}

/// `delta` times the slope at `x`.
#[inline(always)]
fn back<S: Simd>(activation: Option<Activation>, x: Floats<S>, delta: Floats<S>) -> Floats<S> {
    let Some(activation) = activation else { return delta };
    passed_back(activation, activated(activation, x), delta)
}

/// Fills `run` with copies of a pixel's `values`.
fn repeat(values: &[f32], run: &mut [f32]) {
    run.chunks_exact_mut(values.len()).for_each(|pixel| pixel.copy_from_slice(values));
}
