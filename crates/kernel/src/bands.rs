//! Matrices cut into bands of columns of any widths, which different threads write at once.

use std::ops::Range;

use crate::matrix::MatrixMut;
use crate::pieces::{Divided, for_each_piece};

/// Ranges of columns that are known not to overlap.
pub struct Bands {
    columns: Vec<Range<usize>>,
    /// Each band's index once, in the order in which they are shared out.
    order: Vec<usize>,
}

impl Bands {
    /// `columns` must ascend. Bands whose indices have a similar `key` tend to go to one thread.
    pub fn new(columns: Vec<Range<usize>>, key: impl Fn(usize) -> u64) -> Self {
        assert!(
            columns.iter().flat_map(|band| [band.start, band.end]).is_sorted(),
            "the bands overlap"
        );
        let mut order: Vec<usize> = (0..columns.len()).collect();
        order.sort_by_key(|&index| key(index));
        Self { columns, order }
    }

    /// Calls `each` with every band's index, its columns of `matrices` and its entry of `records`.
    /// They take `work` multiplications in all.
    #[inline]
    pub fn for_each<const N: usize, T: Send>(
        &self,
        matrices: [MatrixMut; N],
        records: &mut [T],
        work: usize,
        each: impl Fn(usize, [MatrixMut; N], &mut T) + Sync,
    ) {
        let records = Divided::new(records);
        for_each_piece(self.order.len(), work, |place| {
            let index = self.order[place];
            let columns = &self.columns[index];
            // SAFETY: each place comes once and has an index of its own, and `new` saw that bands
            // do not overlap. This function owns `matrices`, and does nothing else with them.
            let bands = matrices
                .each_ref()
                .map(|all| unsafe { all.shared_block(0..all.height(), columns.clone()) });
            // SAFETY: no other place has this index, so no other thread takes this record.
            let record = unsafe { records.part(index..index + 1) };
            each(index, bands, &mut record[0]);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_band_gets_its_own_columns_and_record() {
        let mut values = [0.0; 12];
        let mut widths = [9; 4];
        let bands = Bands::new(vec![0..1, 1..1, 1..3, 4..6], |index| index as u64 % 2);
        bands.for_each(
            [MatrixMut::new(&mut values, 6)],
            &mut widths,
            usize::MAX,
            |index, [mut band], width| {
                *width = band.width();
                band.row(1).iter_mut().for_each(|value| *value += 1.0 + index as f32);
            },
        );
        assert_eq!(values, [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 3.0, 3.0, 0.0, 4.0, 4.0]);
        assert_eq!(widths, [1, 0, 2, 2]);
    }

    #[test]
    #[should_panic = "the bands overlap"]
    fn bands_may_not_overlap() {
        Bands::new(vec![0..3, 2..4], |_| 0);
    }
}
