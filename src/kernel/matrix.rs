//! Views of matrices, and their product on one thread.

use std::marker::PhantomData;
use std::ops::Range;

use super::pieces::{for_each_piece, piece};
use super::simd::{add_scaled, dot, vectorized};
use super::{dense, dots};

/// A matrix stored by rows, or the transpose of one.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// `values`, one row of `columns` after another.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, rows: values.len() / columns, columns, row_stride: columns, column_stride: 1 }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        Self { values, rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride }
    }

    #[inline]
    pub fn rows(self, range: Range<usize>) -> Self {
        assert!(range.start < range.end && range.end <= self.rows);
        Self { values: &self.values[range.start * self.row_stride..], rows: range.len(), ..self }
    }

    #[inline]
    pub fn columns(self, range: Range<usize>) -> Self {
        self.transposed().rows(range).transposed()
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> f32 {
        self.values[row * self.row_stride + column * self.column_stride]
    }

    pub fn is_by_rows(self) -> bool {
        self.column_stride == 1
    }

    /// Only for a matrix that [`Self::is_by_rows`].
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.row_stride..][..self.columns]
    }

    fn is_inside(self) -> bool {
        (self.rows - 1) * self.row_stride + (self.columns - 1) * self.column_stride < self.values.len()
    }
}

/// A rectangle of a matrix stored by rows, which nothing else can reach.
pub struct MatrixMut<'a> {
    start: *mut f32,
    pub rows: usize,
    pub columns: usize,
    row_stride: usize,
    borrowed: PhantomData<&'a mut [f32]>,
}

// SAFETY: a shared reference reaches no entry, except in `for_each_block`, whose blocks do not overlap.
unsafe impl Sync for MatrixMut<'_> {}

impl<'a> MatrixMut<'a> {
    pub fn new(values: &'a mut [f32], columns: usize) -> Self {
        Self {
            start: values.as_mut_ptr(),
            rows: values.len() / columns,
            columns,
            row_stride: columns,
            borrowed: PhantomData,
        }
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows);
        // SAFETY: the row lies in the rectangle, and `self` stays borrowed for as long as it is in use.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.row_stride), self.columns) }
    }

    #[inline(always)]
    pub fn block(&mut self, rows: Range<usize>, columns: Range<usize>) -> MatrixMut<'_> {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = self.start.wrapping_add(rows.start * self.row_stride + columns.start);
        MatrixMut { start, rows: rows.len(), columns: columns.len(), ..*self }
    }

    /// Cuts the matrix into blocks of at most `height` by `width`, and calls `each` with each one's rows and columns.
    /// They are numbered downwards first, so that a thread keeps to its own columns.
    pub fn for_each_block(
        self,
        (height, width): (usize, usize),
        work: usize,
        each: impl Fn(Range<usize>, Range<usize>, &mut MatrixMut) + Sync,
    ) {
        let (whole, down) = (&self, self.rows.div_ceil(height));
        for_each_piece(down * self.columns.div_ceil(width), work, |index| {
            let (rows, columns) = (piece(index % down, height, whole.rows), piece(index / down, width, whole.columns));
            let start = whole.start.wrapping_add(rows.start * whole.row_stride + columns.start);
            let mut block = MatrixMut { start, rows: rows.len(), columns: columns.len(), ..*whole };
            each(rows, columns, &mut block);
        });
    }
}

/// What a product does with the values already in its output.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Write {
    Replace,
    Add,
}

/// A function like [`multiply`].
pub type Product = fn(&mut MatrixMut, Write, f32, Matrix, Matrix);

/// Writes `factor · left · right` to `out`.
pub fn multiply(out: &mut MatrixMut, write: Write, factor: f32, left: Matrix, right: Matrix) {
    let (rows, depth, columns) = (out.rows, left.columns, out.columns);
    assert!((left.rows, right.rows, right.columns) == (rows, depth, columns) && left.is_inside() && right.is_inside());
    if rows.min(depth) == 1 && multiply_vectors(out, write, factor, left, right) {
        return;
    }
    // The library reads both factors in place only when the output is this small. Otherwise it would copy `right`.
    let is_small = columns <= 2 || rows * columns < 100;
    if write == Write::Replace && left.is_by_rows() && right.transposed().is_by_rows() && !is_small {
        let by_dots = dots::cost(rows, depth, columns) < dense::cost(rows, depth, columns);
        return if by_dots { dots::multiply } else { dense::multiply }(out, factor, left, right.transposed());
    }
    // SAFETY: the assertion keeps every access inside the three matrices, and `out` is borrowed exclusively.
    unsafe {
        gemm::gemm(
            rows,
            columns,
            depth,
            out.start,
            1,
            out.row_stride as isize,
            write == Write::Add,
            left.values.as_ptr(),
            left.column_stride as isize,
            left.row_stride as isize,
            right.values.as_ptr(),
            right.column_stride as isize,
            right.row_stride as isize,
            1.0,
            factor,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

/// The products of a batch of one, which are over before the library has chosen a kernel. Returns whether it applied.
fn multiply_vectors(out: &mut MatrixMut, write: Write, factor: f32, left: Matrix, right: Matrix) -> bool {
    if !(right.is_by_rows() || left.is_by_rows()) {
        return false;
    }
    vectorized!(simd => for row in 0..out.rows {
        let out = out.row(row);
        if right.is_by_rows() {
            for inner in 0..left.columns {
                let factor = factor * left.at(row, inner);
                if inner == 0 && write == Write::Replace {
                    out.iter_mut().zip(right.row(0)).for_each(|(out, value)| *out = factor * value);
                } else if factor != 0.0 {
                    add_scaled(simd, out, factor, right.row(inner));
                }
            }
        } else {
            for (column, out) in out.iter_mut().enumerate() {
                let product = factor * dot(simd, left.row(row), right.transposed().row(column));
                *out = if write == Write::Add { *out + product } else { product };
            }
        }
    });
    true
}
