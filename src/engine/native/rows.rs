//! Small operations on the rows of a matrix.

use std::ops::Range;

use gengap_kernel::matrix::{Matrix, Write};
use gengap_kernel::pieces::for_each_rows;
use gengap_kernel::simd::{add_scaled, vectorized};

/// The values of `rows`, each of which has `width`.
pub fn of_rows<'a>(values: &'a [f32], rows: &Range<usize>, width: usize) -> &'a [f32] {
    &values[rows.start * width..rows.end * width]
}

/// Adds `bias`, unless it is empty, to each row of that width.
pub fn add_to_rows(values: &mut [f32], bias: &[f32]) {
    if !bias.is_empty() {
        vectorized!(|simd| for row in values.chunks_exact_mut(bias.len()) {
            add_scaled(simd, row, 1.0, bias);
        });
    }
}

/// Writes to `out` `factor` times the sum of the rows of `matrix`, from column `first` on.
pub fn sum_rows(out: &mut [f32], write: Write, factor: f32, matrix: Matrix, first: usize) {
    if write == Write::Replace {
        out.fill(0.0);
    }
    vectorized!(|simd| for row in 0..matrix.rows {
        add_scaled(simd, out, factor, &matrix.row(row)[first..first + out.len()]);
    });
}

/// Where a result goes, with a row for each example.
pub struct Target<'a> {
    pub values: &'a mut [f32],
    pub write: Write,
}

impl<'a> Target<'a> {
    pub fn fresh(values: &'a mut [f32]) -> Self {
        Self { values, write: Write::Replace }
    }

    /// Lets `add` add to each of the `rows`, which is cleared first unless the target is added to.
    pub fn add_by_rows(
        self,
        rows: usize,
        work: usize,
        add: impl Fn(&Range<usize>, &mut [f32]) + Sync,
    ) {
        for_each_rows([self.values], rows, 1, work, |row, [values]| {
            if self.write == Write::Replace {
                values.fill(0.0);
            }
            add(&row, values);
        });
    }
}
