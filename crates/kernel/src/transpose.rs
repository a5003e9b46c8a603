//! Copying a matrix so that its columns become rows.

use fearless_simd::f32x4;

use super::matrix::{Matrix, MatrixMut};
use super::simd::*;

/// Writes the transpose of `from`, which is stored by rows, to the top left corner of `out`.
pub fn transpose(from: Matrix, out: &mut MatrixMut) {
    let sixteens = from.rows / LANES * LANES;
    let fours = from.rows / 4 * 4;
    // Sixteen rows fill a cache line of each output row, which is then not needed again.
    vectorized!(|simd| {
        for first in (0..sixteens).step_by(LANES) {
            transpose_sixteen(simd, from, first, out);
        }
        for first in (sixteens..fours).step_by(4) {
            transpose_rows::<_, 4>(simd, from, first, 0, out);
        }
    });
    for row in fours..from.rows {
        from.row(row).iter().enumerate().for_each(|(column, value)| out.row(column)[row] = *value);
    }
}

/// Transposes sixteen rows from `first` on, in squares as large if the registers hold one.
#[inline(always)]
fn transpose_sixteen<S: Simd>(simd: S, from: Matrix, first: usize, out: &mut MatrixMut) {
    let done = if is_wide(simd) { from.columns / LANES * LANES } else { 0 };
    for column in (0..done).step_by(LANES) {
        let mut square = [Floats::splat(simd, 0.0); LANES];
        for (offset, row) in square.iter_mut().enumerate() {
            *row = Floats::from_slice(simd, &from.row(first + offset)[column..][..LANES]);
        }
        let mut target = out.block(column..column + LANES, first..first + LANES);
        for (offset, row) in shuffled(shuffled(shuffled(shuffled(square)))).iter().enumerate() {
            row.store_slice(target.row(offset));
        }
    }
    transpose_rows::<_, LANES>(simd, from, first, done, out);
}

/// Interleaves the upper half of a square with the lower. Four rounds turn its rows into columns.
#[inline(always)]
fn shuffled<S: Simd>(square: [Floats<S>; LANES]) -> [Floats<S>; LANES] {
    let mut rows = square;
    for row in 0..LANES / 2 {
        (rows[2 * row], rows[2 * row + 1]) = square[row].interleave(square[row + LANES / 2]);
    }
    rows
}

/// Transposes `ROWS` rows from `first` on, past the columns that are `done`, in squares of four.
#[inline(always)]
fn transpose_rows<S: Simd, const ROWS: usize>(
    simd: S,
    from: Matrix,
    first: usize,
    done: usize,
    out: &mut MatrixMut,
) {
    let taken = first..first + ROWS;
    let squares = from.columns / 4;
    let mut rows: [&[[f32; 4]]; ROWS] = [&[]; ROWS];
    for (offset, row) in rows.iter_mut().enumerate() {
        *row = &from.row(first + offset).as_chunks().0[..squares];
    }
    for square in done / 4..squares {
        let mut target = out.block(4 * square..4 * square + 4, taken.clone());
        for (index, [a, b, c, d]) in rows.as_chunks().0.iter().enumerate() {
            let a = f32x4::load_array_ref(simd, &a[square]);
            let b = f32x4::load_array_ref(simd, &b[square]);
            let c = f32x4::load_array_ref(simd, &c[square]);
            let d = f32x4::load_array_ref(simd, &d[square]);
            // Two rounds of interleaving turn the square's rows into its columns.
            let (ac_low, ac_high) = a.interleave(c);
            let (bd_low, bd_high) = b.interleave(d);
            let (p, q) = ac_low.interleave(bd_low);
            let (r, s) = ac_high.interleave(bd_high);
            for (offset, values) in [p, q, r, s].iter().enumerate() {
                values.store_array(&mut target.row(offset).as_chunks_mut().0[index]);
            }
        }
    }
    for column in 4 * squares..from.columns {
        out.row(column)[taken.clone()]
            .iter_mut()
            .zip(first..)
            .for_each(|(out, row)| *out = from.at(row, column));
    }
}
