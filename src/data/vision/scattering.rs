//! Pooled filter responses, after the scattering transform of Bruna and Mallat (2013).
//!
//! The features come in groups, each rooted, centred and scaled within the one image. A certificate
//! pays for the length of the weights, so what matters is that the differences between classes make
//! up much of the features' norm.

use fearless_simd::f32x8;

use super::filters::Filters;
use super::stack::{DEPTH, Pooling, Stack};
use crate::data::examples::Shape;
use crate::data::features::Apply;
use gengap_kernel::simd::*;

/// First-order features on a fine grid, for objects that always lie in the same place.
pub const GABOR: Design = Design { cells: 6, second_order: false };
/// With second-order features, which describe texture, on a coarse grid: for photographs.
pub const SCATTERING: Design = Design { cells: 4, second_order: true };

const LEAST_SIDE: usize = 8;
/// A larger image is first shrunk to this side, since the filters are of a fixed size.
const MOST_SIDE: usize = 40;
/// The standard deviation of a pooling window, in cells.
const SPREAD: f32 = 0.45;
/// How much is taken away of each cell's mean over the orientations, and of each orientation's mean
/// over the cells.
const CENTRING: f32 = 0.35;

/// Each group's norm, relative to the others.
const FINE: f32 = 1.0;
const COARSE: f32 = 0.8;
const SECOND_ORDER: f32 = 0.9;
const COLOUR_LEVELS: f32 = 0.5;
const COLOUR_EDGES: f32 = 0.4;

#[derive(Clone, Copy)]
pub struct Design {
    /// Along each side of the grid that the responses are pooled onto.
    cells: usize,
    second_order: bool,
}

impl Design {
    pub fn shape(self, image: Shape) -> Result<Shape, &'static str> {
        if image.height.min(image.width) < LEAST_SIDE {
            return Err("images of at least 8x8");
        }
        let stacks = 5 + 2 * (image.channels - 1) + if self.second_order { DEPTH } else { 0 };
        Ok(Shape::flat(stacks * DEPTH * self.cells * self.cells))
    }

    pub fn build(self, image: Shape) -> Apply {
        let given = [image.height, image.width];
        let fine = given.map(|side| side.min(MOST_SIDE));
        let coarse = fine.map(|side| side.div_ceil(2));
        let grid = [self.cells; 2];
        let transform = Transform {
            design: self,
            image,
            filters: Filters::new(),
            shrink: (fine != given).then(|| Pooling::new(given, fine, SPREAD)),
            halve: Pooling::new(fine, coarse, SPREAD),
            pool_fine: Pooling::new(fine, grid, SPREAD),
            pool_coarse: Pooling::new(coarse, grid, SPREAD),
        };
        Box::new(move |input, output| transform.apply(input, output))
    }
}

struct Transform {
    design: Design,
    image: Shape,
    filters: Filters,
    shrink: Option<Pooling>,
    halve: Pooling,
    pool_fine: Pooling,
    pool_coarse: Pooling,
}

impl Transform {
    fn apply(&self, input: &[f32], output: &mut [f32]) {
        let mut features = Vec::with_capacity(output.len());
        let mut add = |norm: f32, group: &[Stack]| features.extend(normalised(group, norm));
        let (brightness, colours) = self.planes(input);

        let fine = self.filters.apply(&brightness, 0).evened_out();
        for part in [&fine.even, &fine.odd] {
            add(FINE, &[1.0, -1.0].map(|sign| self.pool_fine.apply(&part.rectified(sign))));
        }
        if self.design.second_order {
            let first = self.halve.apply(&fine.modulus);
            let second = |image| self.pool_coarse.apply(&self.filters.apply(&first, image).modulus);
            add(SECOND_ORDER, &std::array::from_fn::<_, DEPTH, _>(second));
        }
        let moduli = |coarse: &Stack| {
            self.pool_coarse.apply(&self.filters.apply(coarse, 0).evened_out().modulus)
        };
        add(COARSE, &[moduli(&self.halve.apply(&brightness))]);
        for colour in colours.iter().map(|colour| self.halve.apply(colour)) {
            add(COLOUR_EDGES, &[moduli(&colour)]);
            add(COLOUR_LEVELS, &[self.pool_coarse.apply(&levels(colour))]);
        }
        let factor = rescaling(&features, (features.len() as f32).sqrt());
        output.iter_mut().zip(features).for_each(|(to, from)| *to = from * factor);
    }

    /// The mean of the channels, and the contrast of each later channel with those before it: for
    /// an ordinary image, red against green and yellow against blue. Contrasts are stretched to
    /// spread over [0, 1].
    fn planes(&self, input: &[f32]) -> (Stack, Vec<Stack>) {
        let stack = |plane: &mut dyn Iterator<Item = f32>| {
            let stack = Stack::repeating(plane, self.image.width);
            self.shrink.as_ref().map(|shrink| shrink.apply(&stack)).unwrap_or(stack)
        };
        let (first, later) = input.split_at(self.image.pixels());
        let mut mean = first.to_vec();
        let mut colours = Vec::new();
        for (index, channel) in later.chunks_exact(first.len()).enumerate() {
            colours.push(stack(
                &mut mean.iter().zip(channel).map(|(mean, value)| 0.5 + 2.0 * (mean - value)),
            ));
            mean.iter_mut()
                .zip(channel)
                .for_each(|(mean, value)| *mean += (value - *mean) / (index + 2) as f32);
        }
        (stack(&mut mean.into_iter()), colours)
    }
}

/// Shares each pixel of a repeated plane between the two nearest of eight levels from 0 to 1.
fn levels(mut plane: Stack) -> Stack {
    for pixel in &mut plane.pixels {
        let place = pixel[0].clamp(0.0, 1.0) * (DEPTH - 1) as f32;
        for (level, share) in (0u8..).zip(pixel) {
            *share = (1.0 - (place - f32::from(level)).abs()).max(0.0);
        }
    }
    plane
}

/// The square roots of a group of pooled responses, centred and brought to `norm`.
fn normalised(group: &[Stack], norm: f32) -> impl Iterator<Item = f32> + use<> {
    let mut pixels = Vec::new();
    group.iter().for_each(|stack| pixels.extend_from_slice(&stack.pixels));
    vectorized!(|simd| {
        let mut total = f32x8::splat(simd, 0.0);
        for pixel in &mut pixels {
            let root = f32x8::load_array_ref(simd, pixel).sqrt();
            *pixel = root.to_array();
            total += root;
        }
        let mean = total.reduce_sum() / (pixels.len() * DEPTH) as f32;
        for cells in pixels.chunks_exact_mut(group[0].pixels.len()) {
            let mut total = f32x8::splat(simd, 0.0);
            for cell in cells.iter_mut() {
                let values = f32x8::load_array_ref(simd, cell) - mean;
                let values = values - CENTRING * values.reduce_sum() / DEPTH as f32;
                *cell = values.to_array();
                total += values;
            }
            let shift = total * (CENTRING / cells.len() as f32);
            for cell in cells {
                *cell = (f32x8::load_array_ref(simd, cell) - shift).to_array();
            }
        }
    });
    let values = pixels.into_flattened();
    let factor = rescaling(&values, norm);
    values.into_iter().map(move |value| value * factor)
}

/// What brings `values` to `norm`, or short of it if they are so small as to be rounding errors, as
/// in a blank image.
fn rescaling(values: &[f32], norm: f32) -> f32 {
    norm / (vectorized!(|simd| dot(simd, values, values)) + 1e-3).sqrt()
}
