//! Views of matrices, and their product on one thread.

use std::marker::PhantomData;
use std::ops::Range;

use super::pieces::{for_each_piece, piece};
use super::simd::{LANES, add_scaled, dot, is_wide, vectorized};
use super::{broadcast, dense, dots};

/// Up to this many multiplications, the product with the least set-up is the fastest.
const SMALL_PRODUCT: usize = 1 << 15;

/// A matrix stored by rows, or the transpose of one. Every read is checked against its values.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub(crate) values: &'a [f32],
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
    pub(crate) row_stride: usize,
    pub(crate) column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// Views `values` as one row of `columns` after another.
    #[inline]
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self {
            values,
            rows: values.len() / columns,
            columns,
            row_stride: columns,
            column_stride: 1,
        }
    }

    /// The same values, with rows and columns exchanged.
    #[inline]
    pub fn transposed(self) -> Self {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        Self {
            values,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }

    /// The rows in `range`, which must not be empty.
    #[inline]
    pub fn rows(self, range: Range<usize>) -> Self {
        assert!(range.start < range.end && range.end <= self.rows);
        Self { values: &self.values[range.start * self.row_stride..], rows: range.len(), ..self }
    }

    /// The columns in `range`, which must not be empty.
    #[inline]
    pub fn columns(self, range: Range<usize>) -> Self {
        self.transposed().rows(range).transposed()
    }

    /// One entry.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> f32 {
        self.values[row * self.row_stride + column * self.column_stride]
    }

    /// Whether the entries of a row lie side by side.
    #[inline]
    pub fn is_by_rows(self) -> bool {
        self.column_stride == 1
    }

    /// One row of a matrix that [`Self::is_by_rows`].
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.row_stride..][..self.columns]
    }

    /// Whether it has entries, and they all lie in `values`. Anyone can set the sizes, so the
    /// arithmetic must not wrap.
    #[inline]
    pub(crate) fn is_inside(self) -> bool {
        let last_row = self.rows.saturating_sub(1).saturating_mul(self.row_stride);
        let last_column = self.columns.saturating_sub(1).saturating_mul(self.column_stride);
        self.rows > 0
            && self.columns > 0
            && last_row.saturating_add(last_column) < self.values.len()
    }
}

/// A rectangle of a matrix stored by rows, which nothing else can reach.
///
/// Its rows all lie in the slice that it was made from. Its sizes cannot be set:
///
/// ```compile_fail,E0616
/// gengap_kernel::matrix::MatrixMut::new(&mut [0.0; 4], 2).height = 3;
/// ```
pub struct MatrixMut<'a> {
    start: *mut f32,
    height: usize,
    width: usize,
    row_stride: usize,
    borrowed: PhantomData<&'a mut [f32]>,
}

// SAFETY: the only way from a shared reference to an entry is `shared_block`, whose callers keep
// each thread to entries of its own.
unsafe impl Sync for MatrixMut<'_> {}

impl<'a> MatrixMut<'a> {
    /// Views `values` as one row of `width` after another.
    #[inline]
    pub fn new(values: &'a mut [f32], width: usize) -> Self {
        let height = values.len() / width;
        Self { start: values.as_mut_ptr(), height, width, row_stride: width, borrowed: PhantomData }
    }

    /// The same rows, cut to at most `width`.
    #[inline]
    pub fn first_columns(self, width: usize) -> Self {
        Self { width: width.min(self.width), ..self }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn height(&self) -> usize {
        self.height
    }

    /// The number of columns.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// One row.
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.height);
        // SAFETY: this is one of the rectangle's rows, so it lies in the borrowed slice. Nothing
        // else can reach it, since `self` stays borrowed for as long as it is in use.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.row_stride), self.width) }
    }

    /// The rectangle where `rows` and `columns` meet.
    #[inline(always)]
    pub fn block(&mut self, rows: Range<usize>, columns: Range<usize>) -> MatrixMut<'_> {
        // SAFETY: `self` stays borrowed exclusively for as long as the block is in use.
        unsafe { self.shared_block(rows, columns) }
    }

    /// # Safety
    ///
    /// While the block is in use, no other block that overlaps it may be.
    #[inline(always)]
    pub(crate) unsafe fn shared_block(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> MatrixMut<'_> {
        assert!(rows.start <= rows.end && rows.end <= self.height);
        assert!(columns.start <= columns.end && columns.end <= self.width);
        // A block with no rows may start past the slice's end, where `add` is not allowed.
        let start = self.start.wrapping_add(rows.start * self.row_stride + columns.start);
        MatrixMut { start, height: rows.len(), width: columns.len(), ..*self }
    }

    /// Cuts the matrix into blocks of at most `height` by `width`, and calls `each` with each one's
    /// rows and columns. They are numbered downwards first, so that a thread keeps to its columns.
    pub fn for_each_block(
        self,
        (height, width): (usize, usize),
        work: usize,
        each: impl Fn(Range<usize>, Range<usize>, &mut MatrixMut) + Sync,
    ) {
        let down = self.height.div_ceil(height);
        for_each_piece(down * self.width.div_ceil(width), work, |index| {
            let rows = piece(index % down, height, self.height);
            let columns = piece(index / down, width, self.width);
            // SAFETY: each index comes once, and names a different cell of the grid of blocks.
            let mut block = unsafe { self.shared_block(rows.clone(), columns.clone()) };
            each(rows, columns, &mut block);
        });
    }
}

/// What a product does with the values already in its output.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Write {
    /// It overwrites them.
    Replace,
    /// It adds to them.
    Add,
}

/// A function like [`multiply`].
pub type Product = fn(&mut MatrixMut, Write, f32, Matrix, Matrix);

/// Writes `factor · left · right` to `out`.
pub fn multiply(out: &mut MatrixMut, write: Write, factor: f32, left: Matrix, right: Matrix) {
    let rows = out.height;
    let depth = left.columns;
    let columns = out.width;
    assert!((left.rows, right.rows, right.columns) == (rows, depth, columns));
    assert!(left.is_inside() && right.is_inside());
    if rows.min(depth) == 1 && multiply_vectors(out, write, factor, left, right) {
        return;
    }
    if rows * depth * columns <= SMALL_PRODUCT && columns >= LANES / 2 && rows >= LANES / 2 {
        return broadcast::Factors { left, right, write, factor, ahead: 0 }.multiply(out);
    }
    // `gemm` reads both factors in place only when the output is this small. Otherwise it would
    // copy `right`.
    let is_small = columns <= 2 || rows * columns < 100;
    if write == Write::Replace && left.is_by_rows() && right.transposed().is_by_rows() && !is_small
    {
        if dots::cost(rows, depth, columns) < dense::cost(rows, depth, columns) {
            return dots::multiply(out, factor, left, right.transposed());
        }
        return dense::multiply(out, factor, left, right.transposed());
    }
    // With narrower registers, `gemm` is a little faster in spite of its copies.
    if right.is_by_rows() && columns >= LANES / 2 && vectorized!(|simd| is_wide(simd)) {
        return broadcast::Factors { left, right, write, factor, ahead: 0 }.multiply(out);
    }
    // SAFETY: `gemm` reads the entries of the two factors, which the assertions found to lie in
    // their slices. It writes the rectangle of `out`, which nothing else can reach.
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

/// Does the products of a batch of one, which are over before `gemm` has chosen a kernel.
/// Returns whether the factors were laid out for it.
fn multiply_vectors(
    out: &mut MatrixMut,
    write: Write,
    factor: f32,
    left: Matrix,
    right: Matrix,
) -> bool {
    if !(right.is_by_rows() || left.is_by_rows()) {
        return false;
    }
    vectorized!(|simd| for row in 0..out.height {
        let out = out.row(row);
        if right.is_by_rows() {
            for inner in 0..left.columns {
                let weight = factor * left.at(row, inner);
                if inner == 0 && write == Write::Replace {
                    out.iter_mut().zip(right.row(0)).for_each(|(out, value)| *out = weight * value);
                } else if weight != 0.0 {
                    add_scaled(simd, out, weight, right.row(inner));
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

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;

    #[test]
    fn no_block_or_row_leaves_its_matrix() {
        let backwards = Range { start: usize::MAX, end: 0 };
        for (rows, columns) in
            [(0..3, 0..2), (0..2, 1..3), (0..2, backwards.clone()), (backwards, 0..2)]
        {
            assert!(
                catch_unwind(|| MatrixMut::new(&mut [0.0; 4], 2).block(rows, columns).width())
                    .is_err()
            );
        }
        assert!(catch_unwind(|| MatrixMut::new(&mut [0.0; 5], 2).row(2).len()).is_err());
    }

    #[test]
    fn a_factor_cannot_claim_more_than_it_has() {
        // With a stride of 2, the second depth puts the last entry at an index that wraps to 1.
        for depth in [3, usize::MAX / 2 + 2] {
            let right = Matrix { rows: depth, ..Matrix::new(&[0.0; 4], 2) };
            let product = || {
                multiply(
                    &mut MatrixMut::new(&mut [0.0; 4], 2),
                    Write::Add,
                    1.0,
                    right.transposed(),
                    right,
                )
            };
            assert!(
                catch_unwind(product)
                    .unwrap_err()
                    .downcast_ref::<&str>()
                    .unwrap()
                    .contains("is_inside")
            );
        }
    }
}
