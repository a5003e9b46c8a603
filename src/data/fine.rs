//! Finds rows that agree in columns too fine to meet by chance, as one customer's monthly
//! snapshots do, whatever their other columns hold.
//!
//! An agreement's *surprise* is minus the logarithm of its chance. Two rows agree finely when their
//! surprise, less that of the choice of columns, is more than any pair in the table should reach.

use std::collections::HashMap;
use std::iter::zip;

use rayon::prelude::*;
use statrs::function::factorial::ln_binomial;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::formats::Rows;
use super::matches::sets_of_equal;
use crate::base::error::Result;

/// A table with more cells than this is searched through a sample of its rows.
const SAMPLE_CELLS: usize = 1 << 20;
/// A value that more than this share of the rows have is no surprise.
const COMMON: f64 = 0.1;
/// A column with fewer different values is coarse.
const LEAST_VALUES: usize = 16;
/// Among the rows that share a value, each is compared with this many that follow.
const NEIGHBOURS: usize = 3;
/// This many of the finest columns suggest rows to compare, and as many with the most surprising
/// repeats.
const LEADING_COLUMNS: usize = 16;
/// The commonest choices of columns that the sample shows are looked for in the whole table.
const MOST_CHOICES: usize = 4;

/// One column of the sample.
struct Fine {
    at: usize,
    precision: Precision,
    /// Each sampled row's value, and the surprise of agreeing in it.
    keys: Vec<u64>,
    surprises: Vec<f64>,
    /// The keys in order, each with its row's place in the sample.
    sorted: Vec<(u64, u32)>,
    values: usize,
}

/// Sets of rows that agree finely in `least` or more of the `inputs`. The sets may overlap.
pub fn agreeing(rows: &Rows, inputs: &[usize], least: usize) -> Result<Vec<Vec<u32>>> {
    let count = rows.labels.len();
    if rows.columns.is_empty() {
        return Ok(Vec::new());
    }
    let sample = rows.sample(SAMPLE_CELLS);
    let cells = rows.cells(&sample)?;
    let training_rows = sample.partition_point(|&row| (row as usize) < rows.training_rows());
    let fine = |&at: &usize| Fine::new(at, &cells[at], Precision::of(&cells[at], training_rows));
    let mut columns: Vec<Fine> = inputs.par_iter().filter_map(fine).collect();
    columns.sort_by_key(|column| std::cmp::Reverse(column.values));
    let pairs = count as f64 * (count as f64 - 1.0) / 2.0;
    // A column whose values seldom repeat offers few chances to agree.
    let often = columns.iter().filter(|column| 2 * column.values < sample.len()).count();
    let needed = |choice: &[usize]| {
        let is_often = choice.iter().all(|&index| 2 * columns[index].values < sample.len());
        pairs.ln()
            + ln_binomial(if is_often { often } else { columns.len() } as u64, choice.len() as u64)
    };
    let surprising_choice = |(one, other): (usize, usize)| {
        let agrees = |index: &usize| {
            let column = &columns[*index];
            column.keys[one] == column.keys[other] && column.surprises[one] > 0.0
        };
        (0..columns.len()).filter(agrees).nth(least - 1)?;
        let choice: Vec<usize> = (0..columns.len()).filter(agrees).collect();
        let surprise: f64 = choice.iter().map(|&index| columns[index].surprises[one]).sum();
        (surprise > needed(&choice)).then(|| (vec![sample[one], sample[other]], choice))
    };

    let mut sets = Vec::new();
    let mut choices: HashMap<Vec<usize>, usize> = HashMap::new();
    // In batches, since each pair's choice may be as long as a row.
    for pairs in
        pairs_to_compare(&columns, least).chunks(SAMPLE_CELLS.div_ceil(columns.len().max(1)))
    {
        let found: Vec<_> = pairs.par_iter().copied().filter_map(surprising_choice).collect();
        for (pair, choice) in found {
            sets.push(pair);
            *choices.entry(choice).or_default() += 1;
        }
    }
    let mut choices: Vec<_> = choices.into_iter().filter(|&(_, pairs)| pairs > 1).collect();
    choices.sort_by(|one, other| other.1.cmp(&one.1).then(one.0.cmp(&other.0)));
    for (choice, _) in choices.iter().take(MOST_CHOICES) {
        let chosen: Vec<&Fine> = choice.iter().map(|&index| &columns[index]).collect();
        sets.extend(agreeing_in(rows, &chosen, needed(choice))?);
    }
    Ok(sets)
}

/// The places in the sample of rows that share a surprising value of a leading column, and that may
/// agree in `least` columns.
fn pairs_to_compare(columns: &[Fine], least: usize) -> Vec<(usize, usize)> {
    // Most pairs agree only in the column that suggested them. That shows soonest in short keys,
    // laid out by row.
    let mut short_keys = Vec::new();
    for row in 0..columns.first().map_or(0, |column| column.keys.len()) {
        short_keys.extend(columns.iter().map(|it| (it.keys[row] ^ it.keys[row] >> 29) as u32));
    }
    let of_row = |row: usize| &short_keys[row * columns.len()..][..columns.len()];
    let may_agree = |&(one, other): &(usize, usize)| {
        let equal = zip(of_row(one), of_row(other)).map(|(one, other)| u32::from(one == other));
        equal.sum::<u32>() as usize >= least
    };
    // Only a column in which some value repeats has a pair to suggest.
    let mut repeating: Vec<&Fine> =
        columns.iter().filter(|column| column.values < column.keys.len()).collect();
    // In a long table even the finest columns repeat by chance, and could crowd out those whose
    // values are copied.
    let finest = repeating.len().min(LEADING_COLUMNS);
    repeating[finest..]
        .sort_by_cached_key(|column| std::cmp::Reverse(column.surprise_of_repeats() as u64));
    repeating.truncate(2 * LEADING_COLUMNS);
    let suggested = repeating.par_iter().flat_map_iter(|column| column.pairs().filter(may_agree));
    let mut pairs: Vec<_> = suggested.collect();
    pairs.par_sort_unstable();
    pairs.dedup();
    pairs
}

/// The sets of rows in the whole table that agree in all of `columns`, with the surprise `needed`.
fn agreeing_in(rows: &Rows, columns: &[&Fine], needed: f64) -> Result<Vec<Vec<u32>>> {
    let mut hashes = Vec::with_capacity(rows.labels.len());
    let mut surprising = Vec::with_capacity(rows.labels.len());
    let known = |column: &&Fine| {
        column.keys.iter().copied().zip(column.surprises.iter().copied()).collect()
    };
    let known: Vec<HashMap<u64, f64>> = columns.iter().map(known).collect();
    let rarest: Vec<f64> =
        columns.iter().map(|column| column.surprises.iter().copied().fold(0.0, f64::max)).collect();
    rows.visit_all(|cells| {
        let mut hash = 0;
        let mut surprise = 0.0;
        for (index, column) in columns.iter().enumerate() {
            let key = column.precision.key(cells[column.at]);
            hash = xxh3_64_with_seed(&key.to_le_bytes(), hash);
            if surprise <= needed {
                surprise += known[index].get(&key).unwrap_or(&rarest[index]);
            }
        }
        hashes.push(hash);
        surprising.push(surprise > needed);
    })?;
    Ok(sets_of_equal(&hashes, |row| surprising[row as usize]))
}

/// How closely two cells of a column are compared.
#[derive(Clone, Copy)]
enum Precision {
    Single,
    /// The source and its test file may have been saved with different digits. This rounds to the
    /// fewer decimals, if either has few, and then to about five figures.
    TwoFiles {
        decimals: Option<i32>,
    },
}

impl Precision {
    /// For a column whose `cells` after the first `training_rows` are those of a test file.
    fn of(cells: &[f64], training_rows: usize) -> Self {
        if training_rows == cells.len() {
            return Self::Single;
        }
        let fits = |part: &[f64], decimals| {
            part.iter().all(|&cell| cell.is_nan() || rounded(cell, decimals) == cell)
        };
        let (train, test) = cells.split_at(training_rows);
        Self::TwoFiles {
            decimals: (0..=6).find(|&decimals| fits(train, decimals) || fits(test, decimals)),
        }
    }

    fn key(self, cell: f64) -> u64 {
        const DROPPED_BITS: u32 = 37;
        match self {
            _ if cell.is_nan() => f64::NAN.to_bits(),
            _ if cell.fract() == 0.0 => (cell + 0.0).to_bits(),
            Self::Single => f64::from(cell as f32).to_bits(),
            Self::TwoFiles { decimals: Some(decimals) } => {
                (rounded(cell, decimals) + 0.0).to_bits()
            }
            Self::TwoFiles { decimals: None } => {
                (cell.to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS << DROPPED_BITS
            }
        }
    }
}

fn rounded(cell: f64, decimals: i32) -> f64 {
    (cell * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}

/// The stretches of `sorted` that have one key.
fn sharing(sorted: &[(u64, u32)]) -> impl Iterator<Item = &[(u64, u32)]> {
    sorted.chunk_by(|one, next| one.0 == next.0)
}

impl Fine {
    /// Pairs of rows that share a surprising value.
    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let is_surprising =
            |rows: &&[(u64, u32)]| rows.len() > 1 && self.surprises[rows[0].1 as usize] > 0.0;
        sharing(&self.sorted).filter(is_surprising).flat_map(|rows| {
            rows.iter().enumerate().flat_map(|(index, &(_, one))| {
                let following = rows[index + 1..].iter().take(NEIGHBOURS);
                following.map(move |&(_, other)| (one as usize, other as usize))
            })
        })
    }

    /// The total surprise of the rows that repeat an earlier row's value.
    fn surprise_of_repeats(&self) -> f64 {
        let repeats = sharing(&self.sorted).flat_map(|rows| &rows[1..]);
        repeats.map(|&(_, place)| self.surprises[place as usize]).sum()
    }

    /// `None` for a coarse column.
    fn new(at: usize, cells: &[f64], precision: Precision) -> Option<Self> {
        let keys: Vec<u64> = cells.iter().map(|&cell| precision.key(cell)).collect();
        let mut sorted = Vec::from_iter(zip(&keys, 0..).map(|(&key, place)| (key, place)));
        sorted.sort_by(|one, other| f64::from_bits(one.0).total_cmp(&f64::from_bits(other.0)));
        let sets = Vec::from_iter(sharing(&sorted).map(|rows| (f64::from_bits(rows[0].0), rows)));
        let values = Vec::from_iter(sets.iter().map(|set| set.0).filter(|value| !value.is_nan()));
        if values.len() < LEAST_VALUES {
            return None;
        }
        // Copies make a value look commoner than it is. Values that lie far apart beside the least
        // step between two show how many others could have been drawn.
        let mut gaps: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let least_gap = gaps.iter().copied().fold(f64::INFINITY, f64::min);
        let middle = gaps.len() / 2;
        let unseen = *gaps.select_nth_unstable_by(middle, f64::total_cmp).1 / least_gap;
        let mut counts: Vec<usize> = sets.iter().map(|(_, rows)| rows.len()).collect();
        let usual_count = *counts.select_nth_unstable(sets.len() / 2).1;
        let mut surprises = vec![0.0; keys.len()];
        for (shared, places) in sets {
            let share = places.len() as f64 / keys.len() as f64;
            // Measurements pile up at zero, and at the ends of their instrument's range.
            let is_end = [0.0, values[0], values[values.len() - 1]].contains(&shared);
            let piles_up = is_end && places.len() > 2 * usual_count;
            if share <= COMMON && !piles_up && !shared.is_nan() {
                let surprise = (unseen.min(1.0 / share) / share).ln();
                places.iter().for_each(|&(_, place)| surprises[place as usize] = surprise);
            }
        }
        Some(Self { at, precision, keys, surprises, sorted, values: counts.len() })
    }
}
