//! Convolutions of 3×3 by Winograd's F(4×4, 3×3), after Lavin and Gray (CVPR 2016).
//!
//! A tile of 4×4 outputs takes 36 multiplications for each pair of channels, in place of 144. Inputs
//! and filters are transformed to 36 points, each point has one matrix product, and the results are
//! transformed back. Images are laid out row, column, channel.

mod tiles;
mod transforms;

use std::cell::RefCell;
use std::ops::Range;

use self::tiles::{Planes, Tiles, gather, scatter};
use self::transforms::{OfInputs, OfOutputs, OfTaps, ToOutputs, ToTaps};
use super::broadcast::Factors;
use super::buffer::Buffer;
use super::matrix::{MatrixMut, Write};
use super::pieces::piece;
use super::simd::LANES;

const POINTS: usize = 36;
/// The side of a tile's outputs.
const SIDE: usize = 4;
/// So many tiles go through at once: enough to repay reading the filters, and few enough to stay in
/// the second-level cache.
pub const TILES_AT_ONCE: usize = 48;

thread_local! {
    /// At the points: the inputs, the outputs, and the filters' gradient.
    static SCRATCH: RefCell<[Buffer; 3]> = RefCell::default();
}

/// The size of an image.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Image {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Image {
    fn len(self) -> usize {
        self.height * self.width * self.channels
    }

    /// The values in a row of tiles.
    fn tile_row(self) -> usize {
        SIDE * self.width * self.channels
    }
}

/// A convolution of 3×3 with a stride of 1.
#[derive(Clone, Copy, Debug)]
pub struct Winograd {
    input: Image,
    output: Image,
    /// The rows above and the columns left of the input that the first window covers.
    padding: [usize; 2],
}

impl Winograd {
    /// `None` if it has too few channels to fill a vector, or too few pixels to save anything.
    pub fn new(input: Image, output: Image, padding: [usize; 2]) -> Option<Self> {
        let convolution = Self { input, output, padding };
        let saves = 9 * output.height * output.width >= 2 * POINTS * convolution.tiles();
        (saves && input.channels.min(output.channels) >= LANES && padding[0].max(padding[1]) <= 2)
            .then_some(convolution)
    }

    /// The convolution that takes the gradient in the output to that in the input, given the filters
    /// turned by half a turn.
    pub fn reversed(self) -> Self {
        Self { input: self.output, output: self.input, padding: self.padding.map(|pad| 2 - pad) }
    }

    /// How many tiles an image has.
    pub fn tiles(self) -> usize {
        self.output.height.div_ceil(SIDE) * self.output.width.div_ceil(SIDE)
    }

    /// Transforms the filters for [`Self::convolve`], on several threads. `place` says where the
    /// `weights` from one input channel to every output channel start, for one of the window's nine taps.
    pub fn transform_filters(
        self,
        weights: &[f32],
        place: impl Fn(usize, usize) -> usize + Sync,
        transformed: &mut Buffer,
    ) {
        let width = self.output.channels;
        let planes = Planes { rows: self.input.channels, width };
        let work = 1024 * planes.rows * width;
        planes.room(transformed).for_each_block((POINTS, 8 * width), work, |_, columns, out| {
            let channels = columns.start / width..columns.end / width;
            let squares = channels.map(|channel| std::array::from_fn(|tap| place(channel, tap)));
            gather::<3, 9, OfTaps>(weights, squares, [width, width], out);
        });
    }

    /// Sets `outputs` to the convolution of each of `images`.
    pub fn convolve(self, images: &[f32], transformed: &[f32], outputs: &mut [f32]) {
        self.check_sizes(images, outputs);
        let filters = Planes { rows: self.input.channels, width: self.output.channels };
        SCRATCH.with_borrow_mut(|[inputs, products, _]| {
            for tiles in self.runs(images) {
                let from = self.transform_inputs(images, tiles.clone(), inputs);
                let to = Planes { rows: tiles.len(), width: filters.width };
                let mut room = to.room(products);
                for point in 0..POINTS {
                    let out = &mut MatrixMut::new(room.row(point), to.width);
                    let right = filters.at(transformed, point);
                    let (left, ahead) = (from.at(inputs, point), filters.stride());
                    Factors { left, right, write: Write::Replace, factor: 1.0, ahead }
                        .multiply(out);
                }
                let places = self.tiles_of(self.output, [0, 0]).places::<SIDE, 16>(tiles);
                scatter::<SIDE, 16, ToOutputs>(
                    to,
                    products,
                    places,
                    self.output.tile_row(),
                    outputs,
                );
            }
        });
    }

    /// Sets `gradient`, which is laid out filter, row, column, channel, to the sum over `images` whose
    /// outputs have the gradient `deltas`.
    pub fn write_gradient(self, images: &[f32], deltas: &[f32], gradient: &mut [f32]) {
        self.check_sizes(images, deltas);
        assert_eq!(gradient.len(), 9 * self.input.channels * self.output.channels);
        let channels = self.input.channels;
        let filters = Planes { rows: self.output.channels, width: channels };
        SCRATCH.with_borrow_mut(|[inputs, outputs, sums]| {
            for tiles in self.runs(images) {
                let write = if tiles.start == 0 { Write::Replace } else { Write::Add };
                let from = self.transform_inputs(images, tiles.clone(), inputs);
                let to = Planes { rows: tiles.len(), width: filters.rows };
                let squares = self.tiles_of(self.output, [0, 0]).places::<SIDE, 16>(tiles);
                gather::<SIDE, 16, OfOutputs>(
                    deltas,
                    squares,
                    [to.width, self.output.tile_row()],
                    &mut to.room(outputs),
                );
                let mut room = filters.room(sums);
                for point in 0..POINTS {
                    let out = &mut MatrixMut::new(room.row(point), channels);
                    let left = to.at(outputs, point).transposed();
                    let (right, ahead) = (from.at(inputs, point), from.stride());
                    Factors { left, right, write, factor: 1.0, ahead }.multiply(out);
                }
            }
            let places = (0..filters.rows)
                .map(|filter| std::array::from_fn(|tap| (9 * filter + tap) * channels));
            scatter::<3, 9, ToTaps>(filters, sums, places, 9 * channels, gradient);
        });
    }

    fn check_sizes(self, images: &[f32], outputs: &[f32]) {
        let count = images.len() / self.input.len();
        assert!(count > 0 && outputs.len() == count * self.output.len());
    }

    /// The tiles of all `images`, in runs of nearly one length.
    fn runs(self, images: &[f32]) -> impl Iterator<Item = Range<usize>> {
        let tiles = images.len() / self.input.len() * self.tiles();
        let len = tiles.div_ceil(tiles.div_ceil(TILES_AT_ONCE + TILES_AT_ONCE / 3));
        (0..tiles.div_ceil(len)).map(move |index| piece(index, len, tiles))
    }

    fn tiles_of(self, image: Image, padding: [usize; 2]) -> Tiles {
        let [down, across] =
            [self.output.height, self.output.width].map(|side| side.div_ceil(SIDE));
        Tiles { image, padding, down, across }
    }

    fn transform_inputs(self, images: &[f32], tiles: Range<usize>, out: &mut Buffer) -> Planes {
        let planes = Planes { rows: tiles.len(), width: self.input.channels };
        let squares = self.tiles_of(self.input, self.padding).places::<6, 36>(tiles);
        gather::<6, 36, OfInputs>(
            images,
            squares,
            [planes.width, self.input.tile_row()],
            &mut planes.room(out),
        );
        planes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::levels::at_each_level;

    fn assert_close(found: &[f32], expected: &[f64]) {
        let errors = found.iter().zip(expected).map(|(&found, exact)| f64::from(found) - exact);
        let error: f64 = errors.map(|error| error * error).sum();
        let size: f64 = expected.iter().map(|exact| exact * exact).sum();
        assert!(error.sqrt() <= 3e-6 * size.sqrt(), "{:e}", (error / size).sqrt());
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(24))]
        #[test]
        fn all_three_passes_match_the_definition(
            [height, width] in [3usize..15, 3usize..15],
            [channels, filters] in [16usize..50, 16usize..70],
            padding in [0usize..3, 0usize..3],
            count in 1usize..9,
            seed: u64,
        ) {
            let input = Image { height, width, channels };
            let [height, width] = [height + 2 * padding[0] - 2, width + 2 * padding[1] - 2];
            let output = Image { height, width, channels: filters };
            let convolution = Winograd { input, output, padding };
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            let [images, deltas, weights] =
                [count * input.len(), count * output.len(), 9 * channels * filters]
                    .map(|len| Vec::from_iter((0..len).map(|_| rng.random_range(-1f32..1.0))));

            let mut expected = [&deltas, &images, &weights].map(|like| vec![0.0; like.len()]);
            for (at, &delta) in deltas.iter().enumerate() {
                let (pixel, filter) = (at / filters, at % filters);
                for tap in 0..9 {
                    let row = (pixel / width % height + tap / 3).wrapping_sub(padding[0]);
                    let column = (pixel % width + tap % 3).wrapping_sub(padding[1]);
                    let is_inside = row < input.height && column < input.width;
                    for channel in 0..if is_inside { channels } else { 0 } {
                        let from = at / output.len() * input.len()
                            + (row * input.width + column) * channels + channel;
                        let weight = (filter * 9 + tap) * channels + channel;
                        expected[0][at] += f64::from(images[from]) * f64::from(weights[weight]);
                        expected[1][from] += f64::from(delta) * f64::from(weights[weight]);
                        expected[2][weight] += f64::from(delta) * f64::from(images[from]);
                    }
                }
            }

            let transposed = Vec::from_iter(
                (0..weights.len()).map(|at| weights[at % filters * 9 * channels + at / filters]),
            );
            at_each_level(|| {
                let mut found = [&deltas, &images, &weights].map(|like| vec![f32::NAN; like.len()]);
                let room = &mut Buffer::default();
                convolution.transform_filters(&transposed, |from, tap| (tap * channels + from) * filters, room);
                convolution.convolve(&images, room, &mut found[0]);
                let reversed = convolution.reversed();
                reversed.transform_filters(&weights, |from, tap| (from * 9 + 8 - tap) * channels, room);
                reversed.convolve(&deltas, room, &mut found[1]);
                convolution.write_gradient(&images, &deltas, &mut found[2]);
                found.iter().zip(&expected).for_each(|(found, exact)| assert_close(found, exact));
            });
        }
    }
}
