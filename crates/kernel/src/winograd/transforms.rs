//! The linear maps of F(4, 3), along one side of a tile and along both.
//!
//! Three taps and six inputs are taken as polynomials, and multiplied at the points 0, ±`NEAR`, ±`FAR`
//! and infinity. Those round less than the textbook's ±1 and ±2.

use crate::simd::*;

const NEAR: f32 = 0.625;
const FAR: f32 = 1.5;
const NEAR_2: f32 = NEAR * NEAR;
const FAR_2: f32 = FAR * FAR;
/// Lagrange's weights for 0, for ±`NEAR` and for ±`FAR`.
const AT_ZERO: f32 = 1.0 / (NEAR_2 * FAR_2);
const AT_NEAR: f32 = 0.5 / (NEAR_2 * (NEAR_2 - FAR_2));
const AT_FAR: f32 = 0.5 / (FAR_2 * (FAR_2 - NEAR_2));

pub trait Transform<const FROM: usize, const TO: usize> {
    fn along_a_side<S: Simd>(values: [Floats<S>; FROM]) -> [Floats<S>; TO];

    /// Transforms the square that `read` gives by row and column, and hands it to `write` likewise.
    #[inline(always)]
    fn apply<S: Simd>(
        simd: S,
        read: impl Fn(usize, usize) -> Floats<S>,
        mut write: impl FnMut(usize, usize, Floats<S>),
    ) {
        let zero = Floats::splat(simd, 0.0);
        let mut rows = [[zero; TO]; FROM];
        each_below!(FROM, |row| {
            let mut values = [zero; FROM];
            each_below!(FROM, |column| values[column] = read(row, column));
            rows[row] = Self::along_a_side(values);
        });
        each_below!(TO, |column| {
            let mut values = [zero; FROM];
            each_below!(FROM, |row| values[row] = rows[row][column]);
            let values = Self::along_a_side(values);
            each_below!(TO, |row| write(row, column, values[row]));
        });
    }
}

/// A loop up to a count of at most 6 that is always unrolled, so that arrays stay in registers.
macro_rules! each_below {
    ($count:expr, |$index:ident| $body:expr) => {
        each_below!($count, |$index| $body, 0 1 2 3 4 5)
    };
    ($count:expr, |$index:ident| $body:expr, $($value:literal)*) => {{$(
        if $value < $count {
            let $index = $value % $count;
            $body;
        }
    )*}};
}
use each_below;

/// From a tile's inputs to the points.
pub struct OfInputs;

impl Transform<6, 6> for OfInputs {
    #[inline(always)]
    fn along_a_side<S: Simd>([a, b, c, d, e, f]: [Floats<S>; 6]) -> [Floats<S>; 6] {
        let (near_even, near_odd) = (c.mul_add(-FAR_2, e), b.mul_add(-FAR_2, d));
        let (far_even, far_odd) = (c.mul_add(-NEAR_2, e), b.mul_add(-NEAR_2, d));
        [
            a.mul_add(NEAR_2 * FAR_2, c.mul_add(-NEAR_2 - FAR_2, e)),
            near_odd.mul_add(NEAR, near_even),
            near_odd.mul_add(-NEAR, near_even),
            far_odd.mul_add(FAR, far_even),
            far_odd.mul_add(-FAR, far_even),
            b.mul_add(NEAR_2 * FAR_2, d.mul_add(-NEAR_2 - FAR_2, f)),
        ]
    }
}

/// From a filter's taps to the points.
pub struct OfTaps;

impl Transform<3, 6> for OfTaps {
    #[inline(always)]
    fn along_a_side<S: Simd>([a, b, c]: [Floats<S>; 3]) -> [Floats<S>; 6] {
        let near = c.mul_add(NEAR_2, a) * AT_NEAR;
        let far = c.mul_add(FAR_2, a) * AT_FAR;
        [
            a * AT_ZERO,
            b.mul_add(NEAR * AT_NEAR, near),
            b.mul_add(-NEAR * AT_NEAR, near),
            b.mul_add(FAR * AT_FAR, far),
            b.mul_add(-FAR * AT_FAR, far),
            c,
        ]
    }
}

/// The transpose of [`OfTaps`], for the gradient.
pub struct ToTaps;

impl Transform<6, 3> for ToTaps {
    #[inline(always)]
    fn along_a_side<S: Simd>([zero, a, b, c, d, last]: [Floats<S>; 6]) -> [Floats<S>; 3] {
        let (near, far) = (a + b, c + d);
        [
            near.mul_add(AT_NEAR, far.mul_add(AT_FAR, zero * AT_ZERO)),
            (a - b).mul_add(NEAR * AT_NEAR, (c - d) * (FAR * AT_FAR)),
            near.mul_add(NEAR_2 * AT_NEAR, far.mul_add(FAR_2 * AT_FAR, last)),
        ]
    }
}

/// From the products at the points to a tile's outputs.
pub struct ToOutputs;

impl Transform<6, 4> for ToOutputs {
    #[inline(always)]
    fn along_a_side<S: Simd>([zero, a, b, c, d, last]: [Floats<S>; 6]) -> [Floats<S>; 4] {
        let (near_even, near_odd, far_even, far_odd) = (a + b, a - b, c + d, c - d);
        [
            zero + near_even + far_even,
            near_odd.mul_add(NEAR, far_odd * FAR),
            near_even.mul_add(NEAR_2, far_even * FAR_2),
            near_odd.mul_add(NEAR * NEAR_2, far_odd.mul_add(FAR * FAR_2, last)),
        ]
    }
}

/// The transpose of [`ToOutputs`], for the gradient.
pub struct OfOutputs;

impl Transform<4, 6> for OfOutputs {
    #[inline(always)]
    fn along_a_side<S: Simd>([a, b, c, d]: [Floats<S>; 4]) -> [Floats<S>; 6] {
        let (near_even, near_odd) = (c.mul_add(NEAR_2, a), d.mul_add(NEAR_2, b));
        let (far_even, far_odd) = (c.mul_add(FAR_2, a), d.mul_add(FAR_2, b));
        [
            a,
            near_odd.mul_add(NEAR, near_even),
            near_odd.mul_add(-NEAR, near_even),
            far_odd.mul_add(FAR, far_even),
            far_odd.mul_add(-FAR, far_even),
            d,
        ]
    }
}
