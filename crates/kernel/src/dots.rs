//! The product of a few long rows with others, as when a small batch meets a dense layer's weights,
//! or any batch meets a narrow layer's. Dot products read both factors where they lie.

use super::matrix::{Matrix, MatrixMut};
use super::simd::*;

/// Longer rows are cut, so that a tile's rows of the right factor stay in the nearest cache.
const MOST_DEPTH: usize = 1024;
/// A tile's sums, with one vector of each of its left rows and one more, fill sixteen registers.
const ROWS: usize = 3;
const COLUMNS: usize = 4;

/// About how long [`multiply`] takes, in multiplications. Adding up a sum's lanes costs some 120.
pub fn cost(rows: usize, depth: usize, columns: usize) -> usize {
    rows.next_multiple_of(ROWS) * columns.next_multiple_of(COLUMNS) * (depth + 120)
}

/// Sets `out` to `factor · left · rightᵀ`. Both factors are stored by rows.
pub fn multiply<'a>(out: &mut MatrixMut, factor: f32, left: Matrix<'a>, right: Matrix<'a>) {
    let depth = left.columns.div_ceil(left.columns.div_ceil(MOST_DEPTH)).next_multiple_of(LANES);
    (0..out.height()).for_each(|row| out.row(row).fill(0.0));
    vectorized!(|simd| for start in (0..left.columns).step_by(depth) {
        let stretch = start..left.columns.min(start + depth);
        // A tile that overhangs the edge repeats the last row, and those sums are dropped.
        let stretch_of =
            |matrix: Matrix<'a>, row: usize| &matrix.row(row.min(matrix.rows - 1))[stretch.clone()];
        for column in (0..right.rows).step_by(COLUMNS) {
            let rights = std::array::from_fn(|offset| stretch_of(right, column + offset));
            for first in (0..left.rows).step_by(ROWS) {
                let sums = tile(
                    simd,
                    std::array::from_fn(|offset| stretch_of(left, first + offset)),
                    rights,
                );
                for (row, sums) in (first..left.rows).zip(sums) {
                    out.row(row)[column..]
                        .iter_mut()
                        .zip(sums)
                        .for_each(|(out, sum)| *out += factor * sum);
                }
            }
        }
    });
}

#[inline(always)]
fn tile<S: Simd>(
    simd: S,
    lefts: [&[f32]; ROWS],
    rights: [&[f32]; COLUMNS],
) -> [[f32; COLUMNS]; ROWS] {
    let len = lefts[0].len();
    let width = S::f32s::LEN;
    let whole = len - len % width;
    let [a, b, c] = lefts.map(|row| row.chunks_exact(width));
    let [p, q, r, s] = rights.map(|row| row.chunks_exact(width));
    let mut sums = [[S::f32s::splat(simd, 0.0); COLUMNS]; ROWS];
    for (((a, b), c), ((p, q), (r, s))) in a.zip(b).zip(c).zip(p.zip(q).zip(r.zip(s))) {
        let lefts = [
            S::f32s::from_slice(simd, a),
            S::f32s::from_slice(simd, b),
            S::f32s::from_slice(simd, c),
        ];
        for (column, right) in [p, q, r, s].into_iter().enumerate() {
            let right = S::f32s::from_slice(simd, right);
            for row in 0..ROWS {
                sums[row][column] = lefts[row].mul_add(right, sums[row][column]);
            }
        }
    }
    let mut totals = [[0.0; COLUMNS]; ROWS];
    for row in 0..ROWS {
        // Each round adds neighbouring lanes of two vectors into one, which leaves the four sums
        // side by side.
        let [p, q, r, s] = sums[row];
        let mut merged = pairwise(pairwise(p, q), pairwise(r, s));
        for _ in 0..(width / COLUMNS).ilog2() {
            merged = pairwise(merged, merged);
        }
        totals[row].copy_from_slice(&merged.as_slice()[..COLUMNS]);
    }
    for inner in whole..len {
        for (totals, left) in totals.iter_mut().zip(lefts) {
            totals
                .iter_mut()
                .zip(rights)
                .for_each(|(total, right)| *total += left[inner] * right[inner]);
        }
    }
    totals
}

#[inline(always)]
fn pairwise<S: Simd, V: SimdBase<S>>(one: V, other: V) -> V {
    one.unzip_low(other) + one.unzip_high(other)
}
