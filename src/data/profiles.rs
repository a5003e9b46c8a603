//! Finds rows that agree in many coarse columns at once, as one respondent's repeated answers do.
//!
//! Related columns agree often too, so surprise alone would mark most rows of most tables. What
//! sets copies apart is that their profiles are *isolated*: rows that share half of one share all
//! of it.

use ahash::HashMap;
use rand::seq::SliceRandom;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::formats::Rows;
use super::matches::sets_of_equal;
use crate::base::error::Result;
use crate::base::random::Stream;

/// The columns of a profile are chosen on a sample of about this many cells.
const SAMPLE_CELLS: usize = 1 << 17;
/// The sample is sorted by this many orders of its columns, to bring like rows together.
const ORDERS: usize = 12;
/// A profile has at least this many columns.
const LEAST_COLUMNS: usize = 4;
/// With fewer pairs of rows that agree surprisingly, there is no profile to look for.
const LEAST_PAIRS: usize = 20;

/// One column of the sample: for each row, its value and the surprise of agreeing in it.
struct Coarse {
    at: usize,
    cells: Vec<(u32, f32)>,
}

/// The sets of rows that share an isolated profile in some of the `inputs`.
pub fn agreeing(rows: &Rows, inputs: &[usize]) -> Result<Vec<Vec<u32>>> {
    let sample = rows.sample(SAMPLE_CELLS);
    let cells = rows.cells(&sample)?;
    let columns: Vec<Coarse> =
        inputs.iter().filter_map(|&at| Coarse::new(at, cells.get(at)?)).collect();
    let mut profile = profile(&columns, sample.len());
    if profile.len() < LEAST_COLUMNS && is_wide(&columns, sample.len()) {
        profile = columns.iter().map(|column| column.at).collect();
    }
    if profile.len() < LEAST_COLUMNS {
        return Ok(Vec::new());
    }
    let mut halves = [Vec::new(), Vec::new()];
    rows.visit_all(|cells| {
        for (half, hashes) in halves.iter_mut().enumerate() {
            let keys = profile.iter().skip(half).step_by(2).map(|&at| key_of(cells[at]));
            hashes.push(keys.fold(0, |hash, key| xxh3_64_with_seed(&key.to_le_bytes(), hash)));
        }
    })?;
    let whole: Vec<u64> =
        halves[0].iter().zip(&halves[1]).map(|(one, other)| one ^ other.rotate_left(17)).collect();
    let sets = sets_of_equal(&whole, |_| true);
    // A few columns that do not settle the label were joined on from a list, as a month's interest
    // rates are.
    if 2 * profile.len() < inputs.len() && !share_labels(rows, &sets) {
        return Ok(Vec::new());
    }
    let mut is_isolated = vec![false; sets.len()];
    for hashes in &halves {
        let mut sharing: HashMap<u64, usize> =
            sets.iter().map(|set| (hashes[set[0] as usize], 0)).collect();
        hashes.iter().for_each(|hash| _ = sharing.entry(*hash).and_modify(|count| *count += 1));
        for (is_isolated, set) in is_isolated.iter_mut().zip(&sets) {
            *is_isolated |= sharing[&hashes[set[0] as usize]] == set.len();
        }
    }
    // Among rare values, chance isolates a few small sets too.
    let isolated: usize =
        sets.iter().zip(is_isolated).filter(|&(_, is)| is).map(|(set, _)| set.len()).sum();
    Ok(if 4 * isolated > 3 * sets.iter().map(Vec::len).sum::<usize>() { sets } else { Vec::new() })
}

/// Whether labels differ less than half as often within the `sets` as between them.
fn share_labels(rows: &Rows, sets: &[Vec<u32>]) -> bool {
    let differ = |one: u32, other: u32| rows.labels[one as usize] != rows.labels[other as usize];
    let mut members = sets.concat();
    members.shuffle(&mut Stream::new(0, "profile labels").rng());
    let within =
        sets.iter().flat_map(|set| set.windows(2)).filter(|pair| differ(pair[0], pair[1])).count();
    let between = members.windows(2).filter(|pair| differ(pair[0], pair[1])).count();
    2 * within * members.len() < between * (members.len() - sets.len())
}

/// Whether half of the `columns` would tell the sample's `count` rows apart, were they unrelated.
/// Chance then makes so many pairs agree in a few of them that [`profile`] finds nothing.
fn is_wide(columns: &[Coarse], count: usize) -> bool {
    let surprises = columns.iter().flat_map(|column| &column.cells).map(|&(_, surprise)| surprise);
    surprises.sum::<f32>() / count as f32 > 4.0 * (count as f32).ln()
}

/// The columns in which nearly all surprisingly like pairs of the sample's `count` rows agree.
fn profile(columns: &[Coarse], count: usize) -> Vec<usize> {
    let needed = (count as f32 * count as f32 / 2.0).ln();
    let mut rng = Stream::new(0, "profiles").rng();
    let mut shuffled: Vec<&Coarse> = columns.iter().collect();
    let mut order: Vec<usize> = (0..count).collect();
    let mut agreements = vec![0; columns.len()];
    let mut pairs = 0;
    for _ in 0..if columns.len() < LEAST_COLUMNS { 0 } else { ORDERS } {
        shuffled.shuffle(&mut rng);
        let keys = |row: usize| shuffled.iter().map(move |column| column.cells[row].0);
        order.sort_by(|&one, &other| keys(one).cmp(keys(other)));
        for pair in order.windows(2) {
            let agrees = |column: &Coarse| column.cells[pair[0]].0 == column.cells[pair[1]].0;
            let agreeing = columns.iter().filter(|column| agrees(column));
            if agreeing.map(|column| column.cells[pair[0]].1).sum::<f32>() > needed {
                pairs += 1;
                agreements
                    .iter_mut()
                    .zip(columns)
                    .for_each(|(count, column)| *count += usize::from(agrees(column)));
            }
        }
    }
    let nearly_all =
        |&(_, count): &(&Coarse, usize)| pairs >= LEAST_PAIRS * ORDERS && 20 * count >= 19 * pairs;
    columns.iter().zip(agreements).filter(nearly_all).map(|(column, _)| column.at).collect()
}

fn key_of(cell: f64) -> u32 {
    if cell.is_nan() { u32::MAX } else { (cell as f32 + 0.0).to_bits() }
}

impl Coarse {
    /// `None` for a constant, and for a column whose values seldom repeat.
    fn new(at: usize, cells: &[f64]) -> Option<Self> {
        let mut counts: HashMap<u32, usize> = HashMap::default();
        cells.iter().for_each(|&cell| *counts.entry(key_of(cell)).or_default() += 1);
        let with_surprise = |key: u32| (key, (cells.len() as f32 / counts[&key] as f32).ln());
        let is_coarse = (2..=cells.len() / 2).contains(&counts.len());
        is_coarse.then(|| Self {
            at,
            cells: cells.iter().map(|&cell| with_surprise(key_of(cell))).collect(),
        })
    }
}
