//! How alike the rows of a table are, in pairs, and whether many are near-copies of others.

use rand::seq::SliceRandom;

use super::formats::Rows;
use crate::base::random::Stream;

/// With fewer pairs of rows that differ, a rate of differing shows nothing.
pub const LEAST_PAIRS: f64 = 20.0;
/// A file that is sorted by a few of its columns has neighbours that agree in those.
const LEAST_TRAITS: usize = 5;
/// So many rows are compared with all others.
const PROBES: usize = 48;
/// A row's near-copies are among this many that are nearest to it.
const MOST_COPIES: usize = 60;

pub type Pairs = Vec<(usize, usize)>;

/// Each row of `order` with the next, unless the two are in one group.
pub fn neighbours(order: &[usize], group: impl Fn(usize) -> Option<u32>) -> Pairs {
    let pairs = order.windows(2).map(|pair| (pair[0], pair[1]));
    pairs.filter(|&(one, other)| group(one) != group(other)).collect()
}

fn mean(pairs: &Pairs, difference: impl Fn(usize, usize) -> f64) -> f64 {
    pairs.iter().map(|&(one, other)| difference(one, other)).sum::<f64>() / pairs.len() as f64
}

/// The share of `pairs` whose labels differ.
pub fn label_changes(rows: &Rows, pairs: &Pairs) -> f64 {
    mean(pairs, |one, other| f64::from(rows.labels[one] != rows.labels[other]))
}

/// Of the inputs outside `left_out`, how many vary `factor` times less in the `near` pairs than in
/// the `far` ones, and how many there are.
pub fn count_traits(
    rows: &Rows,
    cells: &[Vec<f64>],
    left_out: &[usize],
    factor: f64,
    [near, far]: [&Pairs; 2],
) -> (usize, usize) {
    let is_trait = |&at: &usize| {
        let distance = distance_in(rows, cells, at);
        let differing = far.iter().filter(|&&(one, other)| distance(one, other) > 0.0);
        differing.count() as f64 >= LEAST_PAIRS
            && factor * mean(near, distance) < mean(far, distance)
    };
    let is_other = |at: &usize| !left_out.contains(at) && !rows.columns[*at].is_id;
    let others: Vec<usize> = (0..cells.len()).filter(is_other).collect();
    (others.iter().copied().filter(is_trait).count(), others.len())
}

/// Whether many rows are near-copies of another, wherever that stands in the file.
///
/// `group` gives each row's group, or `None` to pass the row over.
pub fn has_near_copies(
    rows: &Rows,
    cells: &[Vec<f64>],
    group: impl Fn(usize) -> Option<u32>,
) -> bool {
    let count = cells.first().map_or(0, Vec::len);
    let inputs: Vec<usize> = (0..cells.len()).filter(|&at| !rows.columns[at].is_id).collect();
    let mut order: Vec<usize> = (0..count).filter(|&row| group(row).is_some()).collect();
    if inputs.len() < LEAST_TRAITS || order.len() < 2 * MOST_COPIES {
        return false;
    }
    let following = neighbours(&order, &group);
    order.shuffle(&mut Stream::new(0, "near-copies").rng());
    let any = neighbours(&order, &group);
    let shares_labels =
        |pairs: &Pairs| label_changes(rows, pairs) < 0.7 * label_changes(rows, &any);

    let clustered = isolated_neighbours(rows, cells, &inputs, &order, &any, &group);
    if 5 * clustered.len() > 2 * PROBES && shares_labels(&clustered) {
        return true;
    }
    if !shares_labels(&following) || 3 * following.len() < order.len() {
        return false;
    }
    // Snapshots that drift have no gap round them, but they follow one another.
    order.sort_by(|&one, &other| rows.labels[one].total_cmp(&rows.labels[other]));
    let (traits, _) =
        count_traits(rows, cells, &[], 3.0, [&following, &neighbours(&order, &group)]);
    traits >= (inputs.len() / 2).max(LEAST_TRAITS)
}

/// For each of the first rows of `order` that lies in a small cluster, itself and its nearest.
///
/// The next row is then four times as far as the last of the cluster. Independent draws leave such
/// a gap at most a third of the time, even on a line.
fn isolated_neighbours(
    rows: &Rows,
    cells: &[Vec<f64>],
    inputs: &[usize],
    order: &[usize],
    any: &Pairs,
    group: impl Fn(usize) -> Option<u32>,
) -> Pairs {
    let usual = |&at: &usize| mean(any, distance_in(rows, cells, at)).max(f64::MIN_POSITIVE);
    let scales: Vec<f64> = inputs.iter().map(usual).collect();
    let isolated = |&probe: &usize| {
        let mut distances = vec![0.0; cells[0].len()];
        for (&at, scale) in inputs.iter().zip(&scales) {
            let (most, own) = (farthest(rows, at), cells[at][probe]);
            let sums = distances.iter_mut().zip(&cells[at]);
            sums.for_each(|(sum, &cell)| *sum += apart(own, cell, most) / scale);
        }
        let is_other = |&row: &usize| group(row) != group(probe) && distances[row] > 0.0;
        let mut others: Vec<usize> = order.iter().copied().filter(is_other).collect();
        let by_distance =
            |one: &usize, other: &usize| distances[*one].total_cmp(&distances[*other]);
        let count = MOST_COPIES.min(order.len() / 10);
        if count < others.len() {
            others.select_nth_unstable_by(count, by_distance);
            others.truncate(count);
        }
        others.sort_unstable_by(by_distance);
        let nearest = others;
        let has_gap = nearest.windows(2).any(|pair| distances[pair[1]] > 4.0 * distances[pair[0]]);
        has_gap.then(|| (probe, nearest[0]))
    };
    order.iter().take(PROBES).filter_map(isolated).collect()
}

/// How far apart two rows are in column `at`.
fn distance_in<'a>(
    rows: &Rows,
    cells: &'a [Vec<f64>],
    at: usize,
) -> impl Fn(usize, usize) -> f64 + Copy + use<'a> {
    let most = farthest(rows, at);
    let cells = &cells[at][..];
    move |one, other| apart(cells[one], cells[other], most)
}

/// Any two texts are equally far apart.
fn farthest(rows: &Rows, at: usize) -> f64 {
    if rows.columns[at].texts.is_some() { 1.0 } else { f64::MAX }
}

/// A missing cell is near any.
fn apart(one: f64, other: f64, most: f64) -> f64 {
    let apart = (one - other).abs();
    if apart.is_nan() { 0.0 } else { apart.min(most) }
}
