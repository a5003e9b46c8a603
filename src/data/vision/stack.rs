//! Eight images of one size with their pixels interleaved, and local averages of them.

use fearless_simd::f32x8;

use gengap_kernel::simd::*;

pub const DEPTH: usize = 8;
pub type Pixel = [f32; DEPTH];

#[derive(Clone)]
pub struct Stack {
    pub width: usize,
    /// Row after row.
    pub pixels: Vec<Pixel>,
}

impl Stack {
    #[inline]
    pub fn height(&self) -> usize {
        self.pixels.len() / self.width
    }

    /// Each of the eight images is `plane`.
    pub fn repeating(plane: impl Iterator<Item = f32>, width: usize) -> Self {
        Self { width, pixels: plane.map(|value| [value; DEPTH]).collect() }
    }

    /// The part of each value that has this `sign`, as a size.
    pub fn rectified(&self, sign: f32) -> Self {
        let mut part = self.clone();
        part.pixels
            .as_flattened_mut()
            .iter_mut()
            .for_each(|value| *value = (sign * *value).max(0.0));
        part
    }
}

/// A Gaussian average along one axis.
struct Window {
    first: usize,
    weights: Vec<f32>,
}

/// Averages a stack onto a grid of cells that covers it evenly.
pub struct Pooling {
    rows: Vec<Window>,
    columns: Vec<Window>,
}

impl Pooling {
    /// From `[height, width]` to `cells`, by windows whose standard deviation is `spread` cells.
    pub fn new(from: [usize; 2], cells: [usize; 2], spread: f32) -> Self {
        let windows = |pixels: usize, cells: usize| {
            let cell = pixels as f32 / cells as f32;
            let deviation = (spread * pixels as f32 / cells as f32).max(0.5);
            let window = |index: usize| {
                let centre = (index as f32 + 0.5) * cell - 0.5;
                let first = (centre - 2.5 * deviation).ceil().max(0.0) as usize;
                let last = ((centre + 2.5 * deviation) as usize).min(pixels - 1);
                let weight =
                    |pixel: usize| (-((pixel as f32 - centre) / deviation).powi(2) / 2.0).exp();
                let total: f32 = (first..=last).map(weight).sum();
                Window {
                    first,
                    weights: (first..=last).map(|pixel| weight(pixel) / total).collect(),
                }
            };
            (0..cells).map(window).collect()
        };
        Self { rows: windows(from[0], cells[0]), columns: windows(from[1], cells[1]) }
    }

    pub fn apply(&self, stack: &Stack) -> Stack {
        let mut pixels = Vec::with_capacity(self.rows.len() * self.columns.len());
        let mut line = vec![[0.0; DEPTH]; stack.width];
        vectorized!(|simd| for row in &self.rows {
            line.fill([0.0; DEPTH]);
            for (&weight, source) in row
                .weights
                .iter()
                .zip(stack.pixels[row.first * stack.width..].chunks_exact(stack.width))
            {
                for (sum, pixel) in line.iter_mut().zip(source) {
                    *sum = f32x8::load_array_ref(simd, pixel)
                        .mul_add(weight, f32x8::load_array_ref(simd, sum))
                        .to_array();
                }
            }
            for column in &self.columns {
                let mut sum = f32x8::splat(simd, 0.0);
                for (&weight, pixel) in column.weights.iter().zip(&line[column.first..]) {
                    sum = f32x8::load_array_ref(simd, pixel).mul_add(weight, sum);
                }
                pixels.push(sum.to_array());
            }
        });
        Stack { width: self.columns.len(), pixels }
    }
}
