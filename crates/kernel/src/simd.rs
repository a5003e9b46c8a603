//! Sixteen-lane arithmetic, compiled for each instruction set and chosen at run time.
//!
//! Everything here is inlined into a [`vectorized`] block, which is what gives it the CPU's
//! instructions. A closure handed to a function that is not inlined, even `bool::then`, loses them
//! and runs ten times slower.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::Range;

pub use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, u32x16};

pub use crate::vectorized;

/// The values in a vector.
pub const LANES: usize = 16;
/// A vector, which takes as many registers as the instruction set `S` needs.
pub type Floats<S> = f32x16<S>;

/// Whether one register holds a whole vector. There are then 32 of them, and otherwise room for 8
/// vectors or fewer.
#[inline(always)]
pub fn is_wide<S: Simd>(_: S) -> bool {
    S::f32s::LEN == LANES
}

/// Calls `each` on successive vectors of equally long slices, and stores what it leaves in those of
/// `write`. The last vectors are padded with zeros.
#[inline(always)]
pub fn zip<S: Simd, const READ: usize, const WRITE: usize>(
    simd: S,
    read: [&[f32]; READ],
    mut write: [&mut [f32]; WRITE],
    mut each: impl FnMut([Floats<S>; READ], &mut [Floats<S>; WRITE]),
) {
    let len = if READ > 0 { read[0].len() } else { write[0].len() };
    assert!(
        read.iter().all(|slice| slice.len() == len) && write.iter().all(|slice| slice.len() == len)
    );
    let zero = Floats::splat(simd, 0.0);
    let mut inputs = [zero; READ];
    let mut outputs = [zero; WRITE];
    let whole = len / LANES;
    for vector in 0..whole {
        for index in 0..READ {
            inputs[index] = Floats::load_array_ref(simd, &read[index].as_chunks().0[vector]);
        }
        for index in 0..WRITE {
            outputs[index] = Floats::load_array_ref(simd, &write[index].as_chunks().0[vector]);
        }
        each(inputs, &mut outputs);
        for index in 0..WRITE {
            outputs[index].store_array(&mut write[index].as_chunks_mut().0[vector]);
        }
    }
    let rest = whole * LANES;
    if rest < len {
        for index in 0..READ {
            inputs[index] = load(simd, &read[index][rest..]);
        }
        for index in 0..WRITE {
            outputs[index] = load(simd, &write[index][rest..]);
        }
        each(inputs, &mut outputs);
        for (slice, output) in write.iter_mut().zip(outputs) {
            store(output, &mut slice[rest..]);
        }
    }
}

/// Up to [`LANES`] values, padded with zeros.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32]) -> Floats<S> {
    if let Some(whole) = values.first_chunk() {
        return Floats::load_array_ref(simd, whole);
    }
    let mut lanes = [0.0; LANES];
    copy_short(values, &mut lanes[..values.len()]);
    Floats::load_array(simd, lanes)
}

/// Stores as many lanes as `out` has room for.
#[inline(always)]
pub fn store<S: Simd>(vector: Floats<S>, out: &mut [f32]) {
    match out.first_chunk_mut() {
        Some(whole) => vector.store_array(whole),
        None => copy_short(&vector.to_array()[..out.len()], out),
    }
}

/// Copies fewer than [`LANES`] values. A call to `memcpy` would spill every register.
#[inline(always)]
fn copy_short(from: &[f32], to: &mut [f32]) {
    for_each_remainder(
        from.len(),
        #[inline(always)]
        |part| to[part.clone()].copy_from_slice(&from[part]),
    );
}

/// Calls `each` with what whole vectors leave of `0..len`, in parts of fixed sizes, which compile to
/// no loop.
#[inline(always)]
fn for_each_remainder(len: usize, mut each: impl FnMut(Range<usize>)) {
    let mut done = len - len % LANES;
    for size in [8, 4, 2, 1] {
        if len & size != 0 {
            each(done..done + size);
            done += size;
        }
    }
}

// The next four often meet rows of ten or so, where padding a last vector costs more than the
// scalar arithmetic.

/// The dot product of two equally long slices.
#[inline(always)]
pub fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let whole = left.len() - left.len() % LANES;
    let mut rest = 0.0;
    for_each_remainder(
        left.len(),
        #[inline(always)]
        |part| {
            let pairs = left[part.clone()].iter().zip(&right[part]);
            rest += pairs.map(|(left, right)| left * right).sum::<f32>();
        },
    );
    if whole == 0 {
        return rest;
    }
    // Two sums in turn, so that each addition need not wait for the one before.
    let mut sums = [Floats::splat(simd, 0.0); 2];
    zip(
        simd,
        [&left[..whole], &right[..whole]],
        [],
        #[inline(always)]
        |[left, right], _| sums = [sums[1], left.mul_add(right, sums[0])],
    );
    (sums[0] + sums[1]).reduce_sum() + rest
}

/// The sum of `values`.
#[inline(always)]
pub fn sum<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let (whole, rest) = values.as_chunks();
    let mut sums = Floats::splat(simd, 0.0);
    for values in whole {
        sums += Floats::load_array_ref(simd, values);
    }
    rest.iter().sum::<f32>() + if whole.is_empty() { 0.0 } else { sums.reduce_sum() }
}

/// The largest of `values`. It is meaningless if any of them is NaN.
#[inline(always)]
pub fn largest<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let (whole, rest) = values.as_chunks();
    let mut tops = Floats::splat(simd, f32::NEG_INFINITY);
    for values in whole {
        tops = tops.max(Floats::load_array_ref(simd, values));
    }
    let top = if whole.is_empty() { f32::NEG_INFINITY } else { tops.reduce_max() };
    rest.iter().fold(top, |top, &value| if value > top { value } else { top })
}

/// Adds `factor` times `values` to `sum`.
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, sum: &mut [f32], factor: f32, values: &[f32]) {
    let whole = values.len() - values.len() % LANES;
    zip(
        simd,
        [&values[..whole]],
        [&mut sum[..whole]],
        #[inline(always)]
        |[value], [sum]| *sum = value.mul_add(factor, *sum),
    );
    for_each_remainder(
        values.len(),
        #[inline(always)]
        |part| {
            for (sum, value) in sum[part.clone()].iter_mut().zip(&values[part]) {
                *sum += factor * value;
            }
        },
    );
}

/// `values`, with zeros where `keep` is false.
#[inline(always)]
pub fn masked<S: Simd>(keep: <Floats<S> as SimdBase<S>>::Mask, values: Floats<S>) -> Floats<S> {
    // Selecting the values themselves can compile to a masked store, which is slow on AMD's cores.
    let ones = keep.select(u32x16::splat(values.simd, u32::MAX), u32x16::splat(values.simd, 0));
    Floats::from_bits(values.to_bits() & ones)
}

/// The polynomial with `coefficients`, highest power first.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(x: Floats<S>, coefficients: [f32; N]) -> Floats<S> {
    let mut sum = Floats::splat(x.simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// The natural logarithm of positive normal numbers.
#[inline(always)]
pub fn ln<S: Simd>(x: Floats<S>) -> Floats<S> {
    // x = 2^exponent · m with m between √½ and √2, and ln m = 2 atanh((m - 1) / (m + 1)).
    let bits: i32x16<S> = x.bitcast();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let m: Floats<S> = (bits - (exponent << 23)).bitcast();
    let ratio = (m - 1.0) / (m + 1.0);
    let series = polynomial(ratio * ratio, [2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    exponent.to_float::<Floats<S>>().mul_add(LN_2, ratio * series)
}

/// `exp(x)` as `power · (1 + rest)`, where `power` is a power of two.
#[inline(always)]
fn exp_parts<S: Simd>(x: Floats<S>) -> (Floats<S>, Floats<S>) {
    // The first part of ln 2 has few enough bits that its product with the exponent is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let x = x.abs().simd_gt(60.0).select(Floats::splat(x.simd, 60.0).copysign(x), x);
    let exponent = (x * LOG2_E).round_ties_even();
    let small = exponent.mul_add(-LN_2_LOW, exponent.mul_add(-LN_2_HIGH, x));
    let series = polynomial(
        small,
        [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0],
    );
    let power: u32x16<S> = ((exponent.to_int::<i32x16<S>>() + 127) << 23).bitcast();
    (Floats::from_bits(power), small * series)
}

/// The exponential. Arguments are clamped to ±60, and NaN stays.
#[inline(always)]
pub fn exp<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (power, rest) = exp_parts(x);
    power.mul_add(rest, power)
}

/// `exp(x) - 1`, accurate near zero.
#[inline(always)]
pub fn exp_m1<S: Simd>(x: Floats<S>) -> Floats<S> {
    let (power, rest) = exp_parts(x);
    power.mul_add(rest, power - 1.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::levels::at_each_level;

    proptest! {
        #[test]
        fn functions_match_the_standard_library(x in -59f32..59.0, exponent in -32i32..8) {
            let tiny = x * 2f32.powi(exponent.min(0));
            let positive = (x.abs() + 1.0) * 2f32.powi(exponent);
            let exact = [f64::from(x).exp(), f64::from(tiny).exp_m1(), f64::from(positive).ln()];
            at_each_level(|| {
                let ours = vectorized!(|simd| {
                    let lanes = |value| Floats::splat(simd, value);
                    [exp(lanes(x))[3], exp_m1(lanes(tiny))[9], ln(lanes(positive))[15]]
                });
                for (ours, exact) in ours.into_iter().zip(exact) {
                    assert!(
                        (f64::from(ours) - exact).abs() <= 4e-7 * exact.abs(),
                        "{ours} against {exact}"
                    );
                }
            });
        }

        #[test]
        fn slices_of_any_length_are_covered(values in prop::collection::vec(-4i8..4, 0..70)) {
            let values: Vec<f32> = values.into_iter().map(f32::from).collect();
            at_each_level(|| vectorized!(|simd| {
                assert_eq!(sum(simd, &values), values.iter().sum::<f32>());
                assert_eq!(
                    largest(simd, &values),
                    values.iter().copied().fold(f32::NEG_INFINITY, f32::max)
                );
                let mut scaled = vec![1.0; values.len()];
                add_scaled(simd, &mut scaled, 2.0, &values);
                let product: f32 = values.iter().map(|value| value * (1.0 + 2.0 * value)).sum();
                assert_eq!(dot(simd, &values, &scaled), product);
            }));
        }
    }
}
