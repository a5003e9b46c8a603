//! A product that skips the zeros of its left factor.
//!
//! A ReLU zeroes half or more of its outputs and of the gradient that passes back through it, and a
//! max-pool three quarters of the rest. Each entry that is left adds a multiple of one row of the
//! right factor to sums that stay in registers.

use std::cell::RefCell;
use std::ops::Range;

use super::buffer::Buffer;
use super::matrix::{Matrix, MatrixMut, Write, multiply};
use super::panel::{copy_panel, write_sums};
use super::pieces::piece;
use super::simd::*;
use super::transpose::transpose;

/// The right factor is copied in panels this deep. They fit the nearest cache, and one `u64` marks
/// the nonzeros of a row that meets one.
const DEPTH: usize = 64;
/// The widest panel, in vectors.
const WIDEST: usize = 8;
/// With a larger share of nonzeros, the dense product is faster.
const DENSEST: f32 = 0.65;

#[derive(Default)]
struct Scratch {
    /// The left factor by rows, if it is not stored so.
    left: Buffer,
    /// For each stretch of [`DEPTH`] columns of the left factor, a mask per row.
    masks: Vec<u64>,
    panel: Buffer,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

/// Whether [`multiply_sparse`] would gain on `left` times a factor of `columns`, going by a sample
/// of its values.
#[inline]
pub fn looks_sparse(left: Matrix, columns: usize) -> bool {
    // Marking the nonzeros and copying the panels pays only if each is then used a good many times.
    if left.rows < 8 || columns < 96 || left.columns < 16 {
        return false;
    }
    let stored = if left.is_by_rows() { left } else { left.transposed() };
    let sample = (0..stored.rows).step_by(stored.rows.div_ceil(8)).map(|row| stored.row(row));
    let most = DENSEST * (sample.len() * stored.columns) as f32;
    sample.map(|row| row.iter().map(|&value| u32::from(value != 0.0)).sum::<u32>()).sum::<u32>()
        as f32
        <= most
}

/// As [`multiply`], and faster where much of `left` is zero.
pub fn multiply_sparse(
    out: &mut MatrixMut,
    write: Write,
    factor: f32,
    left: Matrix,
    right: Matrix,
) {
    assert!((left.rows, right.rows, right.columns) == (out.height(), left.columns, out.width()));
    if !looks_sparse(left, out.width()) {
        return multiply(out, write, factor, left, right);
    }
    SCRATCH.with_borrow_mut(|Scratch { left: copy, masks, panel }| {
        let left = if left.is_by_rows() { left } else { by_rows(left, copy) };
        mark(left, masks);
        let room = panel.sized(DEPTH * WIDEST * LANES);
        vectorized!(|simd| Factors { left, masks, right, write, factor }.write_to(simd, out, room));
    });
}

fn by_rows<'a>(matrix: Matrix, copy: &'a mut Buffer) -> Matrix<'a> {
    let copy = copy.sized(matrix.rows * matrix.columns);
    transpose(matrix.transposed(), &mut MatrixMut::new(copy, matrix.columns));
    Matrix::new(copy, matrix.columns)
}

fn mark(left: Matrix, masks: &mut Vec<u64>) {
    masks.resize(left.columns.div_ceil(DEPTH) * left.rows, 0);
    vectorized!(|simd| for row in 0..left.rows {
        let (whole, rest) = left.row(row).as_chunks::<DEPTH>();
        for (stretch, values) in whole.iter().enumerate() {
            masks[stretch * left.rows + row] = mask_of(simd, values);
        }
        if !rest.is_empty() {
            masks[whole.len() * left.rows + row] = mask_of(simd, rest);
        }
    });
}

#[inline(always)]
fn mask_of<S: Simd>(simd: S, values: &[f32]) -> u64 {
    let mut mask = 0;
    for (index, values) in values.chunks(LANES).enumerate() {
        mask |= load(simd, values).simd_ne(0.0).to_bitmask() << (index * LANES);
    }
    mask
}

struct Factors<'a> {
    left: Matrix<'a>,
    masks: &'a [u64],
    right: Matrix<'a>,
    write: Write,
    factor: f32,
}

impl Factors<'_> {
    #[inline(always)]
    fn write_to<S: Simd>(&self, simd: S, out: &mut MatrixMut, room: &mut [f32]) {
        // Sixteen registers of eight lanes hold six vectors of sums, with some to spare.
        let vectors = out.width().div_ceil(LANES);
        let widest = if is_wide(simd) { WIDEST } else { 6 };
        let count = vectors.div_ceil(widest);
        for index in 0..count {
            let first = index * vectors / count;
            let end = (index + 1) * vectors / count;
            let columns = first * LANES..out.width().min(end * LANES);
            match end - first {
                3 => self.write_columns::<S, 3>(simd, out, columns, room),
                4 => self.write_columns::<S, 4>(simd, out, columns, room),
                5 => self.write_columns::<S, 5>(simd, out, columns, room),
                6 => self.write_columns::<S, 6>(simd, out, columns, room),
                7 if widest == WIDEST => self.write_columns::<S, 7>(simd, out, columns, room),
                8 if widest == WIDEST => self.write_columns::<S, 8>(simd, out, columns, room),
                _ => unreachable!("six or more vectors are cut evenly"),
            }
        }
    }

    #[inline(always)]
    fn write_columns<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        out: &mut MatrixMut,
        columns: Range<usize>,
        room: &mut [f32],
    ) {
        let out = &mut out.block(0..out.height(), columns.clone());
        let panel: &mut [[[f32; LANES]; WIDTH]] =
            &mut room.as_chunks_mut().0.as_chunks_mut().0[..DEPTH];
        for (stretch, masks) in self.masks.chunks_exact(self.left.rows).enumerate() {
            let depth = piece(stretch, DEPTH, self.left.columns);
            let write = if stretch == 0 { self.write } else { Write::Add };
            copy_panel(simd, self.right.rows(depth.clone()).columns(columns.clone()), panel);
            let left = self.left.columns(depth);
            for (row, &mask) in masks.iter().enumerate() {
                let entries = left.row(row);
                let sums = weighted_sum(simd, mask, entries, panel);
                // The old values are read last, so that the sums need not wait for a far cache.
                write_sums(out.row(row), write, self.factor, &sums);
            }
        }
    }
}

/// The sum of the rows of `panel` that `mask` names, each times its entry of `left`.
#[inline(always)]
fn weighted_sum<S: Simd, const WIDTH: usize>(
    simd: S,
    mut mask: u64,
    left: &[f32],
    panel: &[[[f32; LANES]; WIDTH]],
) -> [Floats<S>; WIDTH] {
    let mut sums = [Floats::splat(simd, 0.0); WIDTH];
    while mask != 0 {
        let inner = mask.trailing_zeros() as usize;
        for (sum, values) in sums.iter_mut().zip(&panel[inner]) {
            *sum = Floats::load_array_ref(simd, values).mul_add(left[inner], *sum);
        }
        mask &= mask - 1;
    }
    sums
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::levels::at_each_level;
    use crate::rounded;

    fn view(values: &[f32], rows: usize, columns: usize, by_rows: bool) -> Matrix<'_> {
        if by_rows { Matrix::new(values, columns) } else { Matrix::new(values, rows).transposed() }
    }

    proptest! {
        /// Small whole numbers make every order of summing exact.
        #[test]
        fn every_kind_of_product_matches_the_definition(
            rows in prop_oneof![Just(1), 1usize..40, 60usize..140],
            depth in prop_oneof![Just(1), 1usize..150, 250usize..1200],
            columns in prop_oneof![1usize..20, 1usize..420],
            density in 0.0..1.0,
            block in prop_oneof![Just((999, 999)), (1usize..40, 90usize..200)],
            [left_by_rows, right_by_rows, add]: [bool; 3],
            seed: u64,
        ) {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            let mut random = |len, density| -> Vec<f32> {
                let entry = |_| if rng.random_bool(density) { rng.random_range(-4..5) } else { 0 };
                (0..len).map(entry).map(|entry| entry as f32).collect()
            };
            let left = random(rows * depth, density);
            let left = view(&left, rows, depth, left_by_rows);
            let right = random(depth * columns, 1.0);
            let right = view(&right, depth, columns, right_by_rows);
            let before = random(rows * columns, 1.0);
            let mut expected = if add { before.clone() } else { vec![0.0; before.len()] };
            for (index, entry) in expected.iter_mut().enumerate() {
                let terms = (0..depth).map(|inner| {
                    left.at(index / columns, inner) * right.at(inner, index % columns)
                });
                *entry += 2.0 * terms.sum::<f32>();
            }
            let write = if add { Write::Add } else { Write::Replace };
            at_each_level(|| {
                let mut out = before.clone();
                MatrixMut::new(
                    &mut out,
                    columns,
                ).for_each_block(block, usize::MAX, |rows, columns, out| {
                    multiply_sparse(out, write, 2.0, left.rows(rows), right.columns(columns));
                });
                assert!(out == expected);
            });
            if rounded::is_supported() {
                let mut out = before;
                let product = &mut MatrixMut::new(&mut out, columns);
                rounded::multiply_rounded(product, write, 2.0, left, right);
                assert!(out == expected);
            }
        }
    }
}
