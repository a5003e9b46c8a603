//! The product in which each entry of the left factor is broadcast to meet a row of the right one.
//!
//! `gemm` copies both factors first, which costs as much as the small products of a convolution do.
//! Here the left one is read where it lies, and so is the right one unless a copy pays.

use std::cell::RefCell;
use std::ops::Range;

use super::buffer::{Buffer, prefetch};
use super::matrix::{Matrix, MatrixMut, Write};
use super::panel::{copy_panel, write_sums};
use super::pieces::piece;
use super::simd::*;

/// The right factor is taken in panels that fit the nearest cache: so deep, and so many vectors wide.
const MOST_DEPTH: usize = 160;
const WIDEST: usize = 4;
/// A panel that meets this many rows is worth copying to where its own rows lie side by side.
const ROWS_WORTH_A_COPY: usize = 100;

thread_local!(static PANEL: RefCell<Buffer> = RefCell::default());

/// How an entry of the left factor and a vector of the right one add to a sum.
pub trait Arithmetic<S: Simd>: Copy {
    fn add_product(self, sum: Floats<S>, left: f32, right: Floats<S>) -> Floats<S>;
}

#[derive(Clone, Copy)]
struct Plain;

impl<S: Simd> Arithmetic<S> for Plain {
    #[inline(always)]
    fn add_product(self, sum: Floats<S>, left: f32, right: Floats<S>) -> Floats<S> {
        right.mul_add(left, sum)
    }
}

/// Lends `work` the room for a panel.
pub fn with_room(work: impl FnOnce(&mut [f32])) {
    PANEL.with_borrow_mut(|panel| work(panel.sized(MOST_DEPTH * WIDEST * LANES)));
}

#[derive(Clone, Copy)]
pub struct Factors<'a> {
    pub left: Matrix<'a>,
    pub right: Matrix<'a>,
    pub write: Write,
    pub factor: f32,
    /// How far after `right` the next product's lies, which is fetched meanwhile. 0 if there is none.
    pub ahead: usize,
}

impl Factors<'_> {
    /// Writes `factor · left · right` to `out`.
    pub fn multiply(self, out: &mut MatrixMut) {
        with_room(|room| vectorized!(|simd| self.write_to(simd, Plain, out, room)));
    }

    #[inline(always)]
    pub fn write_to<S: Simd>(
        self,
        simd: S,
        arithmetic: impl Arithmetic<S>,
        out: &mut MatrixMut,
        room: &mut [f32],
    ) {
        let vectors = out.width().div_ceil(LANES);
        let count = if is_wide(simd) { vectors.div_ceil(WIDEST) } else { vectors };
        for index in 0..count {
            let first = index * vectors / count;
            let end = (index + 1) * vectors / count;
            let part = first * LANES..out.width().min(end * LANES);
            match end - first {
                _ if !is_wide(simd) => {
                    self.write_columns::<S, 6, 1>(simd, arithmetic, out, part, room)
                }
                1 => self.write_columns::<S, 8, 1>(simd, arithmetic, out, part, room),
                2 => self.write_columns::<S, 8, 2>(simd, arithmetic, out, part, room),
                3 => self.write_columns::<S, 6, 3>(simd, arithmetic, out, part, room),
                _ => self.write_columns::<S, 6, 4>(simd, arithmetic, out, part, room),
            }
        }
    }

    #[inline(always)]
    fn write_columns<S: Simd, const ROWS: usize, const WIDTH: usize>(
        self,
        simd: S,
        arithmetic: impl Arithmetic<S>,
        out: &mut MatrixMut,
        columns: Range<usize>,
        room: &mut [f32],
    ) {
        let Self { left, right, .. } = self;
        let out = &mut out.block(0..left.rows, columns.clone());
        let is_read_in_place =
            right.is_by_rows() && columns.len() == WIDTH * LANES && left.rows < ROWS_WORTH_A_COPY;
        let stretches = left.columns.div_ceil(MOST_DEPTH);
        for stretch in 0..stretches {
            let depth = piece(stretch, left.columns.div_ceil(stretches), left.columns);
            let mut right = right.rows(depth.clone()).columns(columns.clone());
            if !is_read_in_place {
                copy_panel::<S, WIDTH>(simd, right, room.as_chunks_mut().0.as_chunks_mut().0);
                right = Matrix::new(&room[..depth.len() * WIDTH * LANES], WIDTH * LANES);
            }
            let write = if stretch == 0 { self.write } else { Write::Add };
            let ahead = if is_read_in_place { self.ahead } else { 0 };
            let panel = Factors { left: left.columns(depth), right, write, ahead, ..self };
            for first in (0..left.rows).step_by(ROWS) {
                match left.rows - first {
                    1 | 2 => panel.write_tile::<S, 2, WIDTH>(simd, arithmetic, out, first),
                    3 | 4 => panel.write_tile::<S, 4, WIDTH>(simd, arithmetic, out, first),
                    _ => panel.write_tile::<S, ROWS, WIDTH>(simd, arithmetic, out, first),
                }
            }
        }
    }

    /// Writes `ROWS` rows from `first` on. The right factor is a panel.
    #[inline(always)]
    fn write_tile<S: Simd, const ROWS: usize, const WIDTH: usize>(
        self,
        simd: S,
        arithmetic: impl Arithmetic<S>,
        out: &mut MatrixMut,
        first: usize,
    ) {
        let Self { left, right, write, factor, ahead } = self;
        assert!(left.is_inside() && right.is_inside() && right.is_by_rows());
        assert!(right.rows == left.columns && right.columns == WIDTH * LANES);
        let mut rows = [left.values.as_ptr(); ROWS];
        for (offset, row) in rows.iter_mut().enumerate() {
            // A tile that overhangs the edge repeats the last row, and those sums are dropped.
            *row = row.wrapping_add((first + offset).min(left.rows - 1) * left.row_stride);
        }
        let mut sums = [[Floats::splat(simd, 0.0); WIDTH]; ROWS];
        for row in first..left.rows.min(first + ROWS) {
            let place = out.row(row).as_ptr();
            (0..WIDTH).for_each(|vector| prefetch(place.wrapping_add(vector * LANES)));
        }
        // The tiles of a panel take turns to fetch its vectors in the next product.
        let next = right.values.as_ptr().wrapping_add(ahead + first / ROWS % WIDTH * LANES);
        for inner in 0..left.columns {
            prefetch(next.wrapping_add(inner * right.row_stride));
            // SAFETY: this is a row of `right`, which the assertions found to lie in its slice.
            let vectors: &[[f32; LANES]; WIDTH] =
                unsafe { &*right.values.as_ptr().add(inner * right.row_stride).cast() };
            let mut entries = [0.0; ROWS];
            for (entry, row) in entries.iter_mut().zip(rows) {
                // SAFETY: this is an entry of `left`, likewise.
                *entry = unsafe { *row.add(inner * left.column_stride) };
            }
            for (column, vector) in vectors.iter().enumerate() {
                let vector = Floats::load_array_ref(simd, vector);
                for (sums, entry) in sums.iter_mut().zip(entries) {
                    sums[column] = arithmetic.add_product(sums[column], entry, vector);
                }
            }
        }
        if write == Write::Replace && out.width() == WIDTH * LANES && first + ROWS <= left.rows {
            let mut out = out.block(first..first + ROWS, 0..WIDTH * LANES);
            for (row, sums) in sums.iter().enumerate() {
                for (sum, out) in sums.iter().zip(&mut out.row(row).as_chunks_mut().0[..WIDTH]) {
                    (*sum * factor).store_array(out);
                }
            }
            return;
        }
        // This loop is not unrolled. Without the copy, the sums would live in memory all along.
        for (row, sums) in (first..left.rows).zip(std::hint::black_box(sums).iter()) {
            write_sums(out.row(row), write, factor, sums);
        }
    }
}
