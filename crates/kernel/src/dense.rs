//! The product of a batch with a dense layer's weights, which are read where they lie.
//!
//! `gemm` would copy and transpose the weights for every batch. Here the batch is transposed,
//! since it is the smaller. Sixteen examples make a panel, each of whose vectors holds one input of
//! all sixteen, and each weight is broadcast to meet it.

use std::cell::RefCell;

use super::buffer::Buffer;
use super::matrix::{Matrix, MatrixMut};
use super::pieces::piece;
use super::simd::*;
use super::transpose::transpose;

/// Examples go through this many at a time, so that their inputs stay in the second-level cache.
const EXAMPLES: usize = 64;
/// Their sums are turned back into rows this many outputs at a time, from the nearest cache.
const OUTPUTS: usize = 48;

thread_local! {
    /// The transposed examples, and their sums.
    static SCRATCH: RefCell<[Buffer; 2]> = RefCell::default();
}

/// About how long [`multiply`] takes, in multiplications. Transposing costs as much as five more
/// outputs.
pub fn cost(examples: usize, inputs: usize, outputs: usize) -> usize {
    examples.next_multiple_of(LANES) * (outputs + 5) * inputs
}

/// Sets `out` to `factor · examples · weightsᵀ`. Both factors are stored by rows.
pub fn multiply(out: &mut MatrixMut, factor: f32, examples: Matrix, weights: Matrix) {
    SCRATCH.with_borrow_mut(|scratch| {
        vectorized!(|simd| multiply_with(simd, out, factor, examples, weights, scratch));
    });
}

#[inline(always)]
fn multiply_with<S: Simd>(
    simd: S,
    out: &mut MatrixMut,
    factor: f32,
    examples: Matrix,
    weights: Matrix,
    [panels, sums]: &mut [Buffer; 2],
) {
    let depth = examples.columns;
    let sums = sums.sized(OUTPUTS * EXAMPLES);
    for rows in
        (0..examples.rows.div_ceil(EXAMPLES)).map(|index| piece(index, EXAMPLES, examples.rows))
    {
        let group = examples.rows(rows.clone());
        let panels = panels.sized(rows.len().next_multiple_of(LANES) * depth);
        for (index, panel) in panels.chunks_exact_mut(LANES * depth).enumerate() {
            let part = group.rows(piece(index, LANES, rows.len()));
            if part.rows < LANES {
                // Spare lanes are dropped, but what they held could be denormal, which is slow.
                panel.fill(0.0);
            }
            transpose(part, &mut MatrixMut::new(panel, LANES));
        }
        for columns in
            (0..weights.rows.div_ceil(OUTPUTS)).map(|index| piece(index, OUTPUTS, weights.rows))
        {
            let slab = Slab {
                panels: panels.as_chunks().0,
                weights: weights.rows(columns.clone()),
                factor,
            };
            // A tile has as many rows and panels as leave some registers free of sums.
            if is_wide(simd) {
                slab.write_sums::<S, 8, 2>(simd, sums.as_chunks_mut().0);
            } else {
                slab.write_sums::<S, 6, 1>(simd, sums.as_chunks_mut().0);
            }
            let sums = Matrix::new(sums, EXAMPLES).rows(0..columns.len()).columns(0..rows.len());
            transpose(sums, &mut out.block(rows.clone(), columns));
        }
    }
}

/// Up to [`OUTPUTS`] rows of the weights, and the examples that they meet.
struct Slab<'a> {
    /// One panel after another.
    panels: &'a [[f32; LANES]],
    weights: Matrix<'a>,
    factor: f32,
}

impl Slab<'_> {
    /// Writes a row of [`EXAMPLES`] sums for each row of the weights.
    #[inline(always)]
    fn write_sums<S: Simd, const ROWS: usize, const PANELS: usize>(
        &self,
        simd: S,
        sums: &mut [[f32; EXAMPLES]],
    ) {
        let count = self.panels.len() / self.weights.columns;
        for row in (0..self.weights.rows).step_by(ROWS) {
            for panel in (0..count).step_by(PANELS) {
                match (self.weights.rows - row > 4, count - panel >= PANELS) {
                    (true, true) => self.write_tile::<S, ROWS, PANELS>(simd, row, panel, sums),
                    (true, false) => self.write_tile::<S, ROWS, 1>(simd, row, panel, sums),
                    (false, true) => self.write_tile::<S, 4, PANELS>(simd, row, panel, sums),
                    (false, false) => self.write_tile::<S, 4, 1>(simd, row, panel, sums),
                }
            }
        }
    }

    #[inline(always)]
    fn write_tile<S: Simd, const ROWS: usize, const PANELS: usize>(
        &self,
        simd: S,
        first_row: usize,
        first_panel: usize,
        out: &mut [[f32; EXAMPLES]],
    ) {
        let depth = self.weights.columns;
        let mut rows = [self.weights.row(0); ROWS];
        let mut panels = [&self.panels[..depth]; PANELS];
        for (offset, row) in rows.iter_mut().enumerate() {
            // A tile that overhangs the edge repeats the last row, and those sums are dropped.
            *row = self.weights.row((first_row + offset).min(self.weights.rows - 1));
        }
        for (offset, panel) in panels.iter_mut().enumerate() {
            *panel = &self.panels[(first_panel + offset) * depth..][..depth];
        }
        let mut sums = [[Floats::splat(simd, 0.0); PANELS]; ROWS];
        for inner in 0..depth {
            for (sums, row) in sums.iter_mut().zip(&rows) {
                for (sum, panel) in sums.iter_mut().zip(&panels) {
                    *sum = Floats::load_array_ref(simd, &panel[inner]).mul_add(row[inner], *sum);
                }
            }
        }
        for (sums, out) in sums.iter().zip(&mut out[first_row..][..ROWS]) {
            for (sum, out) in sums.iter().zip(&mut out.as_chunks_mut().0[first_panel..][..PANELS]) {
                (*sum * self.factor).store_array(out);
            }
        }
    }
}
