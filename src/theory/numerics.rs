//! Small numerical tools that several topics share.

use rayon::prelude::*;

use crate::base::random::{Rng, Stream};
use crate::figure::{Form, Ink, Series};

/// About a second's worth of random draws.
const DRAWS: f64 = 1e8;

/// The outcomes of independent trials, each with a generator of its own.
pub(super) fn repeat<T: Send>(
    stream: Stream,
    trials: usize,
    trial: impl Fn(&mut Rng) -> T + Sync,
) -> Vec<T> {
    (0..trials).into_par_iter().map(|index| trial(&mut stream.at(index as u64, 0))).collect()
}

/// As many of the `wanted` trials as take a few seconds at most, which may be none.
pub(super) fn affordable(wanted: usize, draws_each: f64) -> usize {
    wanted.min((DRAWS / draws_each) as usize)
}

/// The share of `outcomes` that pass `test`; NaN if there are none.
pub(super) fn share<T>(outcomes: &[T], test: impl Fn(&T) -> bool) -> f64 {
    mean(outcomes, |outcome| f64::from(test(outcome)))
}

pub(super) fn mean<T>(outcomes: &[T], value: impl Fn(&T) -> f64) -> f64 {
    outcomes.iter().map(value).sum::<f64>() / outcomes.len() as f64
}

/// The least value that a share `level` of the outcomes do not exceed; NaN if there are none.
pub(super) fn quantile<T>(outcomes: &[T], level: f64, value: impl Fn(&T) -> f64) -> f64 {
    let mut values: Vec<f64> = outcomes.iter().map(value).collect();
    values.sort_by(f64::total_cmp);
    let rank = (level * values.len() as f64).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

/// The position of the first of the least values.
pub(super) fn least(values: impl IntoIterator<Item = f64>) -> usize {
    values
        .into_iter()
        .enumerate()
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map_or(0, |(position, _)| position)
}

/// `count` evenly spaced numbers, both ends among them.
pub(super) fn evenly(start: f64, end: f64, count: usize) -> impl Iterator<Item = f64> + Clone {
    (0..count).map(move |index| start + (end - start) * index as f64 / (count - 1) as f64)
}

/// `count` numbers in a constant ratio, both ends among them.
pub(super) fn geometrically(
    start: f64,
    end: f64,
    count: usize,
) -> impl Iterator<Item = f64> + Clone {
    evenly(0.0, 1.0, count).map(move |along| start.powf(1.0 - along) * end.powf(along))
}

/// At most `count` distinct whole numbers in about a constant ratio, both ends among them.
pub(super) fn sizes(start: usize, end: usize, count: usize) -> Vec<usize> {
    let mut sizes: Vec<_> =
        geometrically(start as f64, end as f64, count).map(|size| size.round() as usize).collect();
    sizes.dedup();
    sizes
}

/// The density of `values` in equal bins from `start` to `end`.
pub(super) fn histogram(
    label: &str,
    values: &[f64],
    (start, end): (f64, f64),
    bins: usize,
) -> Series {
    let width = (end - start) / bins as f64;
    let mut densities = vec![0.0; bins];
    for value in values.iter().filter(|value| (start..end).contains(value)) {
        densities[(((value - start) / width) as usize).min(bins - 1)] +=
            1.0 / (width * values.len() as f64);
    }
    let centres = (0..bins).map(|bin| start + width * (bin as f64 + 0.5));
    Series::new(Form::Histogram, label, centres.zip(densities)).ink(Ink::Grey)
}

pub(super) fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// Makes `vector` a unit vector at right angles to the orthonormal `basis`, judging by the first
/// `counted` entries.
pub(super) fn orthonormal(mut vector: Vec<f64>, basis: &[Vec<f64>], counted: usize) -> Vec<f64> {
    // A second pass removes what rounding left after the first.
    for direction in basis.iter().chain(basis) {
        let along = dot(&vector[..counted], direction);
        vector.iter_mut().zip(direction).for_each(|(entry, direction)| *entry -= along * direction);
    }
    let norm = dot(&vector[..counted], &vector).sqrt();
    vector.iter().map(|entry| entry / norm).collect()
}
