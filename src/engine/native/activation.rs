//! Activations and their slopes.

use crate::model::Activation;
use gengap_kernel::simd::*;

#[inline(always)]
pub fn activated<S: Simd>(activation: Activation, x: Floats<S>) -> Floats<S> {
    match activation {
        Activation::Relu => masked(!x.simd_le(0.0), x),
        Activation::Tanh => {
            let grown = exp_m1(x + x);
            grown / (grown + 2.0)
        }
        Activation::Softplus => x.max(0.0) + ln(exp(-x.abs()) + 1.0),
    }
}

/// `delta` times the activation's slope where it gave `y`.
#[inline(always)]
pub fn passed_back<S: Simd>(activation: Activation, y: Floats<S>, delta: Floats<S>) -> Floats<S> {
    match activation {
        Activation::Relu => masked(y.simd_gt(0.0), delta),
        Activation::Tanh => delta * y.mul_add(-y, 1.0),
        Activation::Softplus => delta * -exp_m1(-y),
    }
}

pub fn activate(activation: Activation, values: &mut [f32]) {
    vectorized!(|simd| activate_with(simd, activation, values));
}

#[inline(always)]
pub fn activate_with<S: Simd>(simd: S, activation: Activation, values: &mut [f32]) {
    zip(
        simd,
        [],
        [values],
        #[inline(always)]
        |_, [x]| *x = activated(activation, *x),
    );
}

/// Multiplies `deltas` by the activation's slope where it gave `outputs`.
#[inline(always)]
pub fn pass_back_with<S: Simd>(
    simd: S,
    activation: Activation,
    outputs: &[f32],
    deltas: &mut [f32],
) {
    zip(
        simd,
        [outputs],
        [deltas],
        #[inline(always)]
        |[y], [delta]| *delta = passed_back(activation, y, *delta),
    );
}
