//! Local response norm and batch norm, on images laid out row, column, channel.

use std::cell::RefCell;
use std::ops::Range;

use crate::model::{BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM, RESPONSE_ALPHA, RESPONSE_RADIUS};
use gengap_kernel::matrix::Matrix;
use gengap_kernel::pieces::for_each_rows;
use gengap_kernel::simd::vectorized;

use super::network::Mode;
use super::rows::of_rows;
use super::trunk::Pass;

thread_local!(static SCRATCH: RefCell<[Vec<f32>; 3]> = RefCell::default());

/// Sets `sums` to the sum of `terms` over the channels near each, for every pixel.
#[inline(always)]
fn sum_nearby(
    channels: usize,
    terms: impl Iterator<Item = f32>,
    sums: &mut [f32],
    padded: &mut Vec<f32>,
) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = term);
    padded.clear();
    padded.resize(channels + 2 * RESPONSE_RADIUS, 0.0);
    for sums in sums.chunks_exact_mut(channels) {
        padded[RESPONSE_RADIUS..][..channels].copy_from_slice(sums);
        for (sum, nearby) in sums.iter_mut().zip(padded.windows(2 * RESPONSE_RADIUS + 1)) {
            *sum = nearby.iter().sum();
        }
    }
}

/// What a value is multiplied by: `(1 + α sum)^-0.75`.
#[inline(always)]
fn damping(sum_of_squares: f32) -> f32 {
    let root = (1.0 + RESPONSE_ALPHA * sum_of_squares).sqrt();
    1.0 / (root * root.sqrt())
}

pub fn response_norm(channels: usize, input: &[f32], output: &mut [f32]) {
    SCRATCH.with_borrow_mut(|[padded, ..]| {
        vectorized!(|_| {
            sum_nearby(channels, input.iter().map(|x| x * x), output, padded);
            output.iter_mut().zip(input).for_each(|(output, x)| *output = x * damping(*output));
        });
    });
}

/// Adds the gradient in the input to `input_delta`.
pub fn response_norm_backward(
    channels: usize,
    input: &[f32],
    delta: &[f32],
    input_delta: &mut [f32],
) {
    SCRATCH.with_borrow_mut(|[padded, own, shared]| {
        own.resize(input.len(), 0.0);
        shared.resize(input.len(), 0.0);
        vectorized!(|_| {
            sum_nearby(channels, input.iter().map(|x| x * x), own, padded);
            for (((own, x), delta), input_delta) in
                own.iter_mut().zip(input).zip(delta).zip(&mut *input_delta)
            {
                let direct = delta * damping(*own);
                *input_delta += direct;
                *own = direct * x / (1.0 + RESPONSE_ALPHA * *own);
            }
            sum_nearby(channels, own.iter().copied(), shared, padded);
            for ((input_delta, x), shared) in input_delta.iter_mut().zip(input).zip(&*shared) {
                *input_delta -= 1.5 * RESPONSE_ALPHA * x * shared;
            }
        });
    });
}

pub struct BatchNorm {
    pub shift: Range<usize>,
    statistics: Range<usize>,
    mean: Vec<f32>,
    inverse_std: Vec<f32>,
    /// A row for each example, of sums over its pixels.
    sums: Vec<f32>,
    mean_delta: Vec<f32>,
    mean_product: Vec<f32>,
}

impl BatchNorm {
    pub fn new(shift: Range<usize>, statistics: Range<usize>) -> Self {
        let [mean, inverse_std, mean_delta, mean_product] =
            [(); 4].map(|()| vec![0.0; shift.len()]);
        Self { shift, statistics, mean, inverse_std, sums: Vec::new(), mean_delta, mean_product }
    }

    /// In training, normalises by the batch's statistics and updates the running ones. Otherwise it
    /// normalises by the running ones.
    pub fn forward(&mut self, pass: &mut Pass, input: &[f32], output: &mut [f32]) {
        let weights = pass.weights;
        let rows = pass.rows;
        let channels = self.shift.len();
        let (running_mean, running_variance) =
            pass.statistics[self.statistics.clone()].split_at_mut(channels);
        let len = input.len() / rows;
        let variance = &mut self.inverse_std;
        if matches!(pass.mode, Mode::Training(_)) {
            channel_means(
                rows,
                [input; 2],
                running_mean,
                &mut self.sums,
                &mut self.mean,
                |x, _, _| x,
            );
            channel_means(rows, [input; 2], &self.mean, &mut self.sums, variance, |x, _, mean| {
                (x - mean) * (x - mean)
            });
            let count = (input.len() / channels) as f32;
            for channel in 0..channels {
                let unbiased = variance[channel] * count / (count - 1.0).max(1.0);
                running_mean[channel] +=
                    BATCH_NORM_MOMENTUM * (self.mean[channel] - running_mean[channel]);
                running_variance[channel] +=
                    BATCH_NORM_MOMENTUM * (unbiased - running_variance[channel]);
            }
        } else {
            self.mean.copy_from_slice(running_mean);
            variance.copy_from_slice(running_variance);
        }
        variance.iter_mut().for_each(|value| *value = (*value + BATCH_NORM_EPSILON).sqrt().recip());
        let mean = &self.mean[..channels];
        let inverse_std = &self.inverse_std[..channels];
        let shift = &weights[self.shift.clone()][..channels];
        for_each_rows([output], rows, 1, 8 * input.len(), |example, [output]| {
            let pixels = output
                .chunks_exact_mut(channels)
                .zip(of_rows(input, &example, len).chunks_exact(channels));
            vectorized!(|_| for (output, x) in pixels {
                for channel in 0..channels {
                    output[channel] =
                        (x[channel] - mean[channel]) * inverse_std[channel] + shift[channel];
                }
            });
        });
    }

    /// Sums the gradient of the shift, and adds that in the input to `input_delta` if it is wanted.
    pub fn backward(
        &mut self,
        rows: usize,
        input: &[f32],
        delta: &[f32],
        input_delta: Option<&mut [f32]>,
    ) {
        let channels = self.shift.len();
        let len = input.len() / rows;
        let mean = &self.mean[..channels];
        let sums = &mut self.sums;
        channel_means(
            rows,
            [input, delta],
            mean,
            sums,
            &mut self.mean_product,
            |x, delta, mean| (x - mean) * delta,
        );
        // This comes last, so that the sums are left holding the gradient of the shift.
        channel_means(rows, [input, delta], mean, sums, &mut self.mean_delta, |_, delta, _| delta);
        let Some(input_delta) = input_delta else { return };
        let [inverse_std, mean_delta, mean_product] =
            [&self.inverse_std, &self.mean_delta, &self.mean_product].map(|each| &each[..channels]);
        for_each_rows([input_delta], rows, 1, 8 * input.len(), |example, [input_delta]| {
            let [inputs, deltas] =
                [input, delta].map(|all| of_rows(all, &example, len).chunks_exact(channels));
            vectorized!(|_| for ((input_delta, x), delta) in
                input_delta.chunks_exact_mut(channels).zip(inputs).zip(deltas)
            {
                for channel in 0..channels {
                    let spread = (x[channel] - mean[channel])
                        * inverse_std[channel].powi(2)
                        * mean_product[channel];
                    input_delta[channel] +=
                        inverse_std[channel] * (delta[channel] - mean_delta[channel] - spread);
                }
            });
        });
    }

    /// Rows that add up to the gradient of the shift, after [`Self::backward`].
    pub fn gradient_parts(&self) -> Matrix<'_> {
        Matrix::new(&self.sums, self.shift.len())
    }
}

/// Sets `means` to each channel's mean of `term` over the batch, and `sums` to each example's part
/// of the sum.
fn channel_means(
    rows: usize,
    values: [&[f32]; 2],
    centre: &[f32],
    sums: &mut Vec<f32>,
    means: &mut [f32],
    term: impl Fn(f32, f32, f32) -> f32 + Sync,
) {
    let channels = means.len();
    let len = values[0].len() / rows;
    sums.clear();
    sums.resize(rows * channels, 0.0);
    for_each_rows([sums], rows, 1, 8 * rows * len, |example, [sums]| {
        let [first, second] = values.map(|all| of_rows(all, &example, len).chunks_exact(channels));
        vectorized!(|_| for (first, second) in first.zip(second) {
            for (((sum, &first), &second), &centre) in
                sums.iter_mut().zip(first).zip(second).zip(centre)
            {
                *sum += term(first, second, centre);
            }
        });
    });
    for (channel, mean) in means.iter_mut().enumerate() {
        let total: f64 = sums[channel..].iter().step_by(channels).copied().map(f64::from).sum();
        *mean = (total / (rows * len / channels) as f64) as f32;
    }
}
