//! The Gaussian kernel between points, and its matrix over the training set.

use std::ops::Range;

use rayon::prelude::*;

use gengap_kernel::matrix::{Matrix, MatrixMut, Write, multiply};
use gengap_kernel::pieces::piece;
use gengap_kernel::simd::*;

/// The side of a square of the matrix that fits in the second-level cache.
pub const TILE: usize = 256;
/// A product's rows are dealt into this many hands whatever the number of threads, so that its
/// rounding is the same.
const HANDS: usize = 16;

pub struct Points {
    /// One after another, scaled by `sqrt(gamma)`.
    coordinates: Vec<f32>,
    squared_norms: Vec<f32>,
    dimension: usize,
}

impl Points {
    /// Distances lose fewer digits when the points are measured from a `centre` among them.
    pub fn new<'a>(inputs: impl Iterator<Item = &'a [f32]>, centre: &[f32], gamma: f32) -> Self {
        let mut coordinates = Vec::new();
        let scale = gamma.sqrt();
        inputs.for_each(|input| {
            coordinates
                .extend(input.iter().zip(centre).map(|(value, centre)| (value - centre) * scale))
        });
        let squared =
            |point: &[f32]| point.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>() as f32;
        Self {
            squared_norms: coordinates.chunks(centre.len()).map(squared).collect(),
            coordinates,
            dimension: centre.len(),
        }
    }

    pub fn count(&self) -> usize {
        self.squared_norms.len()
    }

    pub fn tiles(&self) -> usize {
        self.count().div_ceil(TILE)
    }

    pub fn tile(&self, index: usize) -> Range<usize> {
        piece(index, TILE, self.count())
    }

    /// The kernel between tile `row` of these points and tile `column` of the `others`, a row at a
    /// time.
    pub fn kernel(&self, row: usize, others: &Self, column: usize) -> Vec<f32> {
        let rows = self.tile(row);
        let columns = others.tile(column);
        let [left, right] = [(self, &rows), (others, &columns)].map(|(points, range)| {
            Matrix::new(&points.coordinates, self.dimension).rows(range.clone())
        });
        let mut tile = vec![0.0; rows.len() * columns.len()];
        multiply(
            &mut MatrixMut::new(&mut tile, columns.len()),
            Write::Replace,
            2.0,
            left,
            right.transposed(),
        );
        let norms = &others.squared_norms[columns];
        vectorized!(|simd| for (products, &own) in
            tile.chunks_exact_mut(norms.len()).zip(&self.squared_norms[rows])
        {
            // Entries stop at exp(-30), which is as good as zero and keeps their products clear of
            // denormal numbers.
            zip(
                simd,
                [norms],
                [products],
                #[inline(always)]
                |[other], [entry]| *entry = exp((*entry - other - own).min(0.0).max(-30.0)),
            );
        });
        tile
    }
}

/// The tiles on and below the diagonal of the kernel's matrix.
pub struct Gram {
    pub size: usize,
    tiles: Vec<Vec<Vec<f32>>>,
}

impl Gram {
    /// `None` if `go_on`, which is asked before each row of tiles, said no.
    pub fn new(points: &Points, go_on: impl Fn(usize) -> bool) -> Option<Self> {
        let row = |row: usize| {
            go_on(row).then(|| {
                let mut tiles: Vec<_> = (0..=row)
                    .into_par_iter()
                    .map(|column| points.kernel(row, points, column))
                    .collect();
                // Rounding would leave the diagonal near 1, and its tile nearly symmetric.
                let side = points.tile(row).len();
                for (i, j) in (0..side).flat_map(|i| (i..side).map(move |j| (i, j))) {
                    tiles[row][i * side + j] = if i == j { 1.0 } else { tiles[row][j * side + i] };
                }
                tiles
            })
        };
        Some(Self {
            size: points.count(),
            tiles: (0..points.tiles()).map(row).collect::<Option<_>>()?,
        })
    }

    /// The entries of `row` up to the end of its diagonal tile, a tile at a time.
    pub fn row(&self, row: usize) -> impl Iterator<Item = &[f32]> {
        (0..=row / TILE).map(move |column| self.stretch(row, column))
    }

    /// For a `column` of at most `row`.
    pub fn at(&self, row: usize, column: usize) -> f32 {
        self.stretch(row, column / TILE)[column % TILE]
    }

    fn stretch(&self, row: usize, tile: usize) -> &[f32] {
        let width = piece(tile, TILE, self.size).len();
        &self.tiles[row / TILE][tile][row % TILE * width..][..width]
    }

    /// The matrix times `block`, which has a row for each point.
    pub fn times(&self, block: &[f32]) -> Vec<f32> {
        let width = block.len() / self.size;
        let hand = |first: usize| {
            let mut sum = vec![0.0; block.len()];
            for (row, tiles) in self.tiles.iter().enumerate().skip(first).step_by(HANDS) {
                for (column, tile) in tiles.iter().enumerate() {
                    let [rows, columns] = [row, column].map(|index| piece(index, TILE, self.size));
                    let tile = Matrix::new(tile, columns.len());
                    let mut add = |tile, to: &Range<usize>, from: &Range<usize>| {
                        multiply(
                            &mut MatrixMut::new(&mut sum[to.start * width..to.end * width], width),
                            Write::Add,
                            1.0,
                            tile,
                            Matrix::new(block, width).rows(from.clone()),
                        );
                    };
                    add(tile, &rows, &columns);
                    if column < row {
                        add(tile.transposed(), &columns, &rows);
                    }
                }
            }
            sum
        };
        let hands: Vec<Vec<f32>> =
            (0..HANDS.min(self.tiles.len())).into_par_iter().with_max_len(1).map(hand).collect();
        (0..block.len()).map(|index| hands.iter().map(|hand| hand[index]).sum()).collect()
    }
}
