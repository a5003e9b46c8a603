//! The product of factors that are rounded to bf16, with sums in f32. On AMD's chips it has twice
//! the peak of f32, and Intel's have a unit of their own for it.
//!
//! Two neighbours along the depth share the place of one f32, which makes it the product of
//! [`broadcast`] with another instruction.

use std::cell::RefCell;

use fearless_simd::u32x16;

use super::broadcast::{self, Factors};
use super::buffer::Buffer;
use super::matrix::{Matrix, MatrixMut, Write};
use super::simd::*;

thread_local!(static PAIRS: RefCell<[Buffer; 2]> = RefCell::default());

pub use instruction::is_supported;

/// Writes `factor · left · right` to `out`. It panics unless [`is_supported`].
pub fn multiply_rounded(
    out: &mut MatrixMut,
    write: Write,
    factor: f32,
    left: Matrix,
    right: Matrix,
) {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    if super::amx::is_supported() {
        return in_pairs(super::amx::write_product, out, write, factor, [left, right]);
    }
    in_pairs(with_vectors, out, write, factor, [left, right]);
}

fn with_vectors(factors: Factors, out: &mut MatrixMut) {
    broadcast::with_room(|room| instruction::write_product(factors, out, room));
}

/// Hands the rounded factors to `product`.
fn in_pairs(
    product: fn(Factors, &mut MatrixMut),
    out: &mut MatrixMut,
    write: Write,
    factor: f32,
    [left, right]: [Matrix; 2],
) {
    assert!((left.rows, right.rows, right.columns) == (out.height(), left.columns, out.width()));
    PAIRS.with_borrow_mut(|[of_left, of_right]| {
        let left = paired_rows(left.transposed(), of_left).transposed();
        product(
            Factors { left, right: paired_rows(right, of_right), write, factor, ahead: 0 },
            out,
        );
    });
}

/// `matrix` with rows `2i` and `2i + 1` in row `i`. It is stored the same way round.
fn paired_rows<'a>(matrix: Matrix, room: &'a mut Buffer) -> Matrix<'a> {
    let pairs = matrix.rows.div_ceil(2);
    let Matrix { rows, columns, .. } = matrix;
    if matrix.is_by_rows() {
        let width = columns.next_multiple_of(LANES);
        vectorized!(|simd| for (row, out) in
            (0..rows).step_by(2).zip(room.sized(pairs * width).chunks_exact_mut(width))
        {
            let second = matrix.row((row + 1).min(rows - 1));
            let both = matrix.row(row).chunks(LANES).zip(second.chunks(LANES));
            for ((first, second), out) in both.zip(out.as_chunks_mut().0) {
                let second = if row + 1 < rows { second } else { &[] };
                paired(load(simd, first), load(simd, second)).store_array(out);
            }
        });
        return Matrix::new(room, width).columns(0..columns);
    }
    let width = pairs.next_multiple_of(LANES);
    vectorized!(|simd| for (column, out) in
        room.sized(columns * width).chunks_exact_mut(width).enumerate()
    {
        let stretches = matrix.transposed().row(column).chunks(2 * LANES);
        for (values, out) in stretches.zip(out.as_chunks_mut().0) {
            let (low, high) = values.split_at(values.len().min(LANES));
            let (even, odd) = load(simd, low).deinterleave(load(simd, high));
            paired(even, odd).store_array(out);
        }
    });
    Matrix::new(room, width).columns(0..pairs).transposed()
}

/// The upper halves of both, rounded to the nearest, in each lane.
#[inline(always)]
fn paired<S: Simd>(first: Floats<S>, second: Floats<S>) -> Floats<S> {
    let [first, second]: [u32x16<S>; 2] = [first.to_bits() + 0x8000, second.to_bits() + 0x8000];
    Floats::from_bits(first >> 16 | second & 0xffff_0000)
}

#[cfg(target_arch = "x86_64")]
mod instruction {
    use std::arch::x86_64::{__m512, __m512bh, _mm512_dpbf16_ps};
    use std::mem::transmute;

    use fearless_simd::{Avx512, Level, SimdFrom};

    use super::*;

    /// Whether this CPU multiplies in bf16.
    pub fn is_supported() -> bool {
        Level::new().as_avx512().is_some() && is_x86_feature_detected!("avx512bf16")
    }

    /// It is made only where [`is_supported`].
    #[derive(Clone, Copy)]
    struct Pairs;

    impl broadcast::Arithmetic<Avx512> for Pairs {
        #[inline(always)]
        fn add_product(
            self,
            sum: Floats<Avx512>,
            left: f32,
            right: Floats<Avx512>,
        ) -> Floats<Avx512> {
            let left = Floats::splat(sum.simd, left);
            // SAFETY: both types are any 512 bits, and the CPU has the instruction.
            let total = unsafe {
                let left = transmute::<__m512, __m512bh>(left.into());
                _mm512_dpbf16_ps(sum.into(), left, transmute::<__m512, __m512bh>(right.into()))
            };
            Floats::simd_from(sum.simd, total)
        }
    }

    pub fn write_product(factors: Factors, out: &mut MatrixMut, room: &mut [f32]) {
        // Vector code is inlined only where all that `Avx512` stands for is enabled.
        #[target_feature(enable = "avx512bf16,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f")]
        #[target_feature(enable = "avx512ifma,avx512vbmi,avx512vbmi2,avx512vl,avx512vnni")]
        #[target_feature(enable = "avx512vpopcntdq,adx,aes,bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni")]
        #[target_feature(enable = "lzcnt,movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes")]
        #[target_feature(enable = "vpclmulqdq,xsave,xsavec,xsaveopt,xsaves")]
        fn enabled(simd: Avx512, factors: Factors, out: &mut MatrixMut, room: &mut [f32]) {
            factors.write_to(simd, Pairs, out, room);
        }
        let simd = Level::new().as_avx512().filter(|_| is_supported());
        // SAFETY: `simd` vouches for all those features but the first, which was just detected.
        unsafe { enabled(simd.expect("the CPU has bf16"), factors, out, room) }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod instruction {
    use super::*;

    /// Whether this CPU multiplies in bf16.
    pub fn is_supported() -> bool {
        false
    }

    pub fn write_product(_: Factors, _: &mut MatrixMut, _: &mut [f32]) {
        panic!("the CPU has no bf16");
    }
}

#[cfg(test)]
#[test]
fn factors_are_rounded_to_eight_bits_and_sums_are_not() {
    if is_supported() {
        // Between 256 and 512, bf16 has the even numbers.
        let left = Matrix::new(&[258.9, 259.1, 1.0], 3);
        let right = Matrix::new(&[1.0, 1.0, 1.0 / 1024.0], 1);
        let mut out = [0.0];
        multiply_rounded(&mut MatrixMut::new(&mut out, 1), Write::Replace, 1.0, left, right);
        assert_eq!(out, [258.0 + 260.0 + 1.0 / 1024.0]);
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn small_whole_numbers_multiply_exactly_in_any_shape_and_layout(
        [rows, depth, columns] in proptest::array::uniform3(1..80_usize),
        is_by_rows: [bool; 2],
        adds: bool,
    ) {
        if !is_supported() {
            return Ok(());
        }
        let values = Vec::from_iter((0..6400).map(|at| (at * at % 199 - 99) as f32));
        let view = |rows: usize, columns: usize, is_by_rows| match is_by_rows {
            true => Matrix::new(&values[..rows * columns], columns),
            false => Matrix::new(&values[..rows * columns], rows).transposed(),
        };
        let (left, right) = (view(rows, depth, is_by_rows[0]), view(depth, columns, is_by_rows[1]));
        let entry = |row, column| (0..depth).map(move |at| left.at(row, at) * right.at(at, column));
        let sums = (0..rows * columns).map(|at| entry(at / columns, at % columns).sum::<f32>());
        let expected = Vec::from_iter(sums.map(|sum| 2.0 * sum + f32::from(adds)));
        let write = if adds { Write::Add } else { Write::Replace };
        let [mut chosen, mut of_vectors] = [(); 2].map(|()| vec![1.0; rows * columns]);
        multiply_rounded(&mut MatrixMut::new(&mut chosen, columns), write, 2.0, left, right);
        let out = &mut MatrixMut::new(&mut of_vectors, columns);
        in_pairs(with_vectors, out, write, 2.0, [left, right]);
        proptest::prop_assert!(chosen == expected && of_vectors == expected);
    }
}
