//! Vecchia's approximation to the inverse of the kernel's matrix: each point is predicted from its
//! nearest earlier ones.

use rayon::prelude::*;

use super::gram::{Gram, TILE};

const NEIGHBOURS: usize = 64;
/// Added to the diagonal, so that rounding cannot make close neighbours singular. It changes the
/// pace, not the answer.
const JITTER: f64 = 1e-5;

/// The rows of a sparse lower-triangular `G`, for which `Gᵀ G` is near the inverse.
pub struct Preconditioner(Vec<Vec<(u32, f32)>>);

impl Preconditioner {
    pub fn new(gram: &Gram) -> Self {
        Self(
            (0..gram.size)
                .into_par_iter()
                .map(|row| factor_row(gram, &with_neighbours(gram, row)))
                .collect(),
        )
    }

    pub fn apply(&self, vector: &[f64]) -> Vec<f64> {
        let mut result = vec![0.0; vector.len()];
        for row in &self.0 {
            let along: f64 =
                row.iter().map(|&(column, entry)| f64::from(entry) * vector[column as usize]).sum();
            row.iter()
                .for_each(|&(column, entry)| result[column as usize] += f64::from(entry) * along);
        }
        result
    }
}

/// The earlier points with the largest kernel values, in order, and then `row`.
fn with_neighbours(gram: &Gram, row: usize) -> Vec<usize> {
    let mut nearest = Vec::<(f32, usize)>::new();
    let mut floor = 0.0;
    for (tile, entries) in gram.row(row).enumerate() {
        let earlier = entries.iter().copied().zip(tile * TILE..row);
        nearest.extend(earlier.filter(|&(entry, _)| entry > floor));
        if nearest.len() > NEIGHBOURS {
            floor = nearest.select_nth_unstable_by(NEIGHBOURS, |a, b| b.0.total_cmp(&a.0)).1.0;
            nearest.truncate(NEIGHBOURS);
        }
    }
    let mut points: Vec<usize> = nearest.into_iter().map(|(_, point)| point).chain([row]).collect();
    points.sort_unstable();
    points
}

/// The last row of the inverse Cholesky factor of the matrix among `points`.
fn factor_row(gram: &Gram, points: &[usize]) -> Vec<(u32, f32)> {
    // Fetched before any arithmetic, so that the cache misses overlap.
    let fetch = |(last, &row): (usize, &usize)| {
        points[..=last].iter().map(|&column| f64::from(gram.at(row, column))).collect()
    };
    let mut factor: Vec<Vec<f64>> = points.iter().enumerate().map(fetch).collect();
    for row in 0..points.len() {
        for column in 0..=row {
            let known: f64 =
                factor[row][..column].iter().zip(&factor[column]).map(|(a, b)| a * b).sum();
            let rest = factor[row][column] - known;
            factor[row][column] = if column < row {
                rest / factor[column][column]
            } else {
                (rest.max(0.0) + JITTER).sqrt()
            };
        }
    }
    let mut solution = vec![0.0; points.len()];
    solution[points.len() - 1] = 1.0;
    for (row, entries) in factor.iter().enumerate().rev() {
        let value = solution[row] / entries[row];
        solution.iter_mut().zip(entries).for_each(|(other, entry)| *other -= entry * value);
        solution[row] = value;
    }
    points.iter().zip(solution).map(|(&point, entry)| (point as u32, entry as f32)).collect()
}
