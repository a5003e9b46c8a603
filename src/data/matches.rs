//! Finds the rows that match one another. No test can tell a copy from a chance meeting, so this
//! does not try: the bounds allow for both.

use std::collections::HashMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::formats::Rows;
use super::groups::Identifier;
use super::values::Values;
use super::{fine, profiles};
use crate::base::error::Result;

/// Fewer sets of rows that agree surprisingly do not overrule an ID.
const FEW_SETS: usize = 4;
/// So many sets of equal rows are no accident, if all have one size.
const MANY_SETS: usize = 12;

/// What `data.duplicates` says of rows that match.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Duplicates {
    /// Each counts as a mistake.
    Mistakes,
    /// They are copies, and only the first of each is kept.
    Drop,
    /// They are independent draws.
    Chance,
}

/// Sets of two or more rows, each rising.
#[derive(Default)]
pub struct Matches {
    /// Rows with the same inputs and label.
    pub equal: Vec<Vec<u32>>,
    /// Those, joined with the rows that agree in some columns more closely than chance allows.
    pub all: Vec<Vec<u32>>,
}

impl Matches {
    /// Compares the `inputs` among the columns. Rows that differ in one of `ids` do not match.
    pub fn find(rows: &Rows, inputs: &[usize], ids: &[&Identifier]) -> Result<Self> {
        let owner = |row: u32| {
            let firsts = ids.iter().map(|id| id.first[row as usize]);
            firsts.fold(0, |hash, first| xxh3_64_with_seed(&first.to_le_bytes(), hash))
        };
        let equal = || -> Result<_> {
            let mut hashes = hash_rows(rows, inputs)?;
            for (hash, row) in hashes.iter_mut().zip(0..) {
                let label = rows.labels[row as usize] as f32 + 0.0;
                *hash = xxh3_64_with_seed(&label.to_le_bytes(), *hash ^ owner(row));
            }
            Ok(sets_of_equal(&hashes, |_| true))
        };
        // One column's values may come from a list, however fine they look. Against the word of an
        // ID even two are too few, since one is often worked out from the other.
        let least_columns = if ids.is_empty() { 2 } else { 3 };
        let (in_fine_columns, (equal, in_profiles)) = rayon::join(
            || fine::agreeing(rows, inputs, least_columns),
            || (equal(), profiles::agreeing(rows, inputs)),
        );
        let equal = equal?;
        let mut alike = joined(&[in_fine_columns?, in_profiles?].concat());
        // New accounts may all look alike, which makes a few sets. Copies with fresh IDs make many.
        if alike.len() < FEW_SETS {
            alike = alike.into_iter().flat_map(|set| split_by(set, owner)).collect();
        }
        alike.extend_from_slice(&equal);
        Ok(Self { all: joined(&alike), equal })
    }

    /// Every row that equals an earlier one, rising.
    pub fn later_rows(&self) -> Vec<u32> {
        let mut rows: Vec<u32> = self.equal.iter().flat_map(|set| &set[1..]).copied().collect();
        rows.sort_unstable();
        rows
    }

    /// Whether keeping one of each equal row leaves independent draws. It would not if some were
    /// simply common, which shows as a large set on its own or as sets of different sizes.
    pub fn can_be_dropped(&self) -> bool {
        let size = self.equal.first().map_or(2, Vec::len);
        self.equal.iter().all(|set| set.len() == size)
            && (size == 2 || self.equal.len() >= MANY_SETS)
    }
}

/// A hash of each row's inputs, at the precision of a model.
fn hash_rows(rows: &Rows, inputs: &[usize]) -> Result<Vec<u64>> {
    if let Values::Pixels(pixels) = &rows.values {
        return Ok(pixels.chunks_exact(rows.shape.len()).map(xxh3_64).collect());
    }
    rows.map_all(|cells, rounded: &mut Vec<f32>| {
        let round = |cell: f64| if cell.is_nan() { f32::NAN } else { cell as f32 + 0.0 };
        rounded.extend(inputs.iter().map(|&at| round(cells[at])));
        xxh3_64(bytemuck::cast_slice(rounded))
    })
}

/// The sets of `admitted` rows that have one hash.
pub fn sets_of_equal(hashes: &[u64], admitted: impl Fn(u32) -> bool) -> Vec<Vec<u32>> {
    // Half of a hash and its row share one word, which keeps a large table's sort small.
    let rows = (0..hashes.len() as u32).filter(|&row| admitted(row));
    let mut order: Vec<u64> = rows.map(|row| hashes[row as usize] << 32 | u64::from(row)).collect();
    order.par_sort_unstable();
    let alike =
        order.chunk_by(|one, other| one >> 32 == other >> 32).filter(|alike| alike.len() > 1);
    let rows = alike.map(|alike| alike.iter().map(|&entry| entry as u32).collect());
    let mut sets: Vec<Vec<u32>> =
        rows.flat_map(|rows| split_by(rows, |row| hashes[row as usize])).collect();
    sets.sort_unstable();
    sets
}

/// The sets within `rows` that have one `key`.
fn split_by(mut rows: Vec<u32>, key: impl Fn(u32) -> u64) -> Vec<Vec<u32>> {
    rows.sort_by_key(|&row| key(row));
    let equal = rows.chunk_by(|&one, &other| key(one) == key(other));
    equal.filter(|set| set.len() > 1).map(<[u32]>::to_vec).collect()
}

/// `sets`, with any two that share a row made one.
fn joined(sets: &[Vec<u32>]) -> Vec<Vec<u32>> {
    let mut parents: HashMap<u32, u32> = sets.iter().flatten().map(|&row| (row, row)).collect();
    let root = |parents: &mut HashMap<u32, u32>, mut row: u32| {
        while parents[&row] != row {
            let grandparent = parents[&parents[&row]];
            parents.insert(row, grandparent);
            row = grandparent;
        }
        row
    };
    for pair in sets.iter().flat_map(|set| set.windows(2)) {
        let one = root(&mut parents, pair[0]);
        let other = root(&mut parents, pair[1]);
        parents.insert(one.max(other), one.min(other));
    }
    let rows: Vec<u32> = parents.keys().copied().collect();
    let mut rooted: Vec<(u32, u32)> =
        rows.into_iter().map(|row| (root(&mut parents, row), row)).collect();
    rooted.sort_unstable();
    rooted
        .chunk_by(|one, other| one.0 == other.0)
        .map(|set| set.iter().map(|&(_, row)| row).collect())
        .collect()
}
