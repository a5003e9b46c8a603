//! What the products that keep a row's sums in registers share.

use super::matrix::{Matrix, MatrixMut, Write};
use super::simd::*;
use super::transpose::transpose;

/// Writes `factor` times `sums` to `out`, which the last of them may overhang.
#[inline(always)]
pub fn write_sums<S: Simd, const WIDTH: usize>(
    out: &mut [f32],
    write: Write,
    factor: f32,
    sums: &[Floats<S>; WIDTH],
) {
    let (whole, last) = out.split_at_mut((WIDTH - 1) * LANES);
    for (sum, out) in sums.iter().zip(whole.as_chunks_mut::<LANES>().0) {
        write_vector(out, write, factor, *sum);
    }
    write_vector(last, write, factor, sums[WIDTH - 1]);
}

#[inline(always)]
fn write_vector<S: Simd>(out: &mut [f32], write: Write, factor: f32, sum: Floats<S>) {
    match write {
        Write::Replace => store(sum * factor, out),
        Write::Add => store(sum.mul_add(factor, load(sum.simd, out)), out),
    }
}

/// Copies `part` of the right factor to `panel`, with zeros where the last vector overhangs it.
#[inline(always)]
pub fn copy_panel<S: Simd, const WIDTH: usize>(
    simd: S,
    part: Matrix,
    panel: &mut [[[f32; LANES]; WIDTH]],
) {
    if !part.is_by_rows() {
        if part.columns < WIDTH * LANES {
            panel[..part.rows].iter_mut().for_each(|row| row[WIDTH - 1] = [0.0; LANES]);
        }
        return transpose(
            part.transposed(),
            &mut MatrixMut::new(panel.as_flattened_mut().as_flattened_mut(), WIDTH * LANES),
        );
    }
    for (inner, copy) in panel[..part.rows].iter_mut().enumerate() {
        let (whole, last) = part.row(inner).split_at((WIDTH - 1) * LANES);
        copy.iter_mut().zip(whole.as_chunks().0).for_each(|(copy, values)| *copy = *values);
        load(simd, last).store_array(&mut copy[WIDTH - 1]);
    }
}
