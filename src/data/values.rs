//! Where a source's values wait until a run asks for some of its rows.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use tempfile::SpooledTempFile;

use super::formats::npy::Array;
use super::memo::lock;
use crate::base::error::{AtPath, Result, bad_input};
use crate::base::memory;

pub const MAX_ROWS: usize = 1_000_000_000;
pub const MAX_WIDTH: usize = 2_000_000;
/// 16 GB as f32.
pub const MAX_VALUES: usize = 4_000_000_000;

/// What loading keeps of each row: its label, its line, its hashes and its place in each part.
const BYTES_PER_ROW: f64 = 48.0;
/// Numbers past this many bytes move to an unnamed temporary file, so that a large table is in
/// memory only once.
const IN_MEMORY: usize = 64 << 20;
/// Rows this close together are fetched in one read.
const NEAR: u32 = 32;

/// Refuses `rows` examples of `width` values if they are past a limit. `what` names them.
pub fn check_size(what: impl std::fmt::Display, rows: usize, width: usize) -> Result<()> {
    if rows > MAX_ROWS || width > MAX_WIDTH || rows * width > MAX_VALUES {
        bad_input!(
            "{what}: {rows} rows of {width} values are past the limit of {MAX_ROWS} rows, \
             {MAX_WIDTH} values in a row and {MAX_VALUES} in all"
        );
    }
    memory::require(format_args!("{what}, with {rows} rows,"), BYTES_PER_ROW * rows as f64)
}

pub enum Values {
    /// From 0 to 255.
    Pixels(Vec<u8>),
    Numbers(Numbers),
}

/// Rows of f64, which a column such as a timestamp needs until it is centred. NaN is a missing
/// value.
pub struct Numbers {
    stored: Mutex<SpooledTempFile>,
    /// In place of those, arrays that are in memory already, each with the places of a row's numbers.
    arrays: Vec<(Array, Vec<usize>)>,
}

impl Default for Numbers {
    fn default() -> Self {
        Self { stored: Mutex::new(SpooledTempFile::new(IN_MEMORY)), arrays: Vec::new() }
    }
}

impl Numbers {
    pub fn append(&mut self, numbers: &[f64]) -> Result<()> {
        lock(&self.stored).write_all(bytemuck::cast_slice(numbers)).at(&std::env::temp_dir())
    }

    pub fn append_array(&mut self, array: Array, offsets: Vec<usize>) {
        self.arrays.push((array, offsets));
    }

    fn read_from_arrays(&self, mut row: usize, numbers: &mut [f64]) {
        for (array, offsets) in &self.arrays {
            if row < array.shape[0] {
                return array.read_row(row, offsets, numbers);
            }
            row -= array.shape[0];
        }
    }

    fn read_at(&self, start: usize, numbers: &mut [f64]) -> io::Result<()> {
        let mut file = lock(&self.stored);
        file.seek(SeekFrom::Start((start * size_of::<f64>()) as u64))?;
        file.read_exact(bytemuck::cast_slice_mut(numbers))
    }

    /// Shows `visit` each of `rows`, which are rising, with its place among them.
    pub fn visit(
        &self,
        rows: &[u32],
        width: usize,
        mut visit: impl FnMut(usize, &[f64]),
    ) -> Result<()> {
        let mut span = vec![0.0; width];
        if !self.arrays.is_empty() {
            for (place, &row) in rows.iter().enumerate() {
                self.read_from_arrays(row as usize, &mut span);
                visit(place, &span);
            }
            return Ok(());
        }
        let mut place = 0;
        let pieces = rows.chunks((1_usize << 15).div_ceil(width));
        for near in pieces.flat_map(|piece| piece.chunk_by(|one, next| next - one <= NEAR)) {
            span.resize((near[near.len() - 1] - near[0] + 1) as usize * width, 0.0);
            self.read_at(near[0] as usize * width, &mut span).at(&std::env::temp_dir())?;
            for row in near {
                visit(place, &span[(row - near[0]) as usize * width..][..width]);
                place += 1;
            }
        }
        Ok(())
    }
}
