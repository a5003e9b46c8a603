//! Local response norm, on images laid out row, column, channel.

use std::cell::RefCell;

use crate::model::{RESPONSE_ALPHA, RESPONSE_RADIUS};
use gengap_kernel::simd::vectorized;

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
