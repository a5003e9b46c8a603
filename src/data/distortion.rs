//! Moves, mirrors, bends, tints and masks an image at random, each time that it is in a batch.

use rand::RngExt;
use serde::Serialize;

use super::examples::Shape;
use crate::base::error::Result;
use crate::base::random::Rng;
use crate::settings::{Allowed, Reader};

/// The side of the grid of displacements behind an elastic distortion.
const GRID: usize = 4;

/// The keys of `[augment]` that act on one image. `docs/config.md` says what each does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Distortion {
    shift: Option<usize>,
    flip: bool,
    warp: Option<f64>,
    elastic: Option<f64>,
    tint: Option<f64>,
    cutout: Option<usize>,
}

impl Distortion {
    pub(super) fn read(reader: &mut Reader) -> Result<Self> {
        Ok(Self {
            shift: reader.optional_count("augment.shift", 0)?.filter(|&pixels| pixels > 0),
            flip: reader.optional("augment.flip")?.unwrap_or(false),
            warp: reader.unless_zero("augment.warp", Allowed::BelowOne)?,
            elastic: reader.unless_zero("augment.elastic", Allowed::BelowOne)?,
            tint: reader.unless_zero("augment.tint", Allowed::BelowOne)?,
            cutout: reader.optional_count("augment.cutout", 0)?.filter(|&side| side > 0),
        })
    }

    pub fn is_on(self) -> bool {
        self != Self::default()
    }

    /// Writes a random variant of `image` to `out`. Beyond its edges an image is zero.
    pub(super) fn apply(self, rng: &mut Rng, shape: Shape, image: &[f32], out: &mut [f32]) {
        let field = Field::draw(self, rng, shape);
        if self.warp.is_some() || self.elastic.is_some() {
            field.bend(shape, image, out);
        } else {
            field.move_whole_pixels(shape, image, out);
        }
        if let Some(most) = self.tint {
            let mut up_to = |most: f64| (most * rng.random_range(-1.0..1.0)) as f32;
            let (gain, offset) = (1.0 + up_to(most), up_to(most / 2.0));
            for plane in out.chunks_exact_mut(shape.pixels()) {
                let gain = gain * (1.0 + up_to(most / 2.0));
                plane.iter_mut().for_each(|value| *value = *value * gain + offset);
            }
        }
        if let Some(side) = self.cutout {
            let [rows, columns] = [shape.height, shape.width].map(|len| {
                let centre = rng.random_range(0..len);
                centre.saturating_sub(side / 2)..len.min(centre.saturating_add(side.div_ceil(2)))
            });
            for plane in out.chunks_exact_mut(shape.pixels()) {
                rows.clone().for_each(|row| plane[row * shape.width..][columns.clone()].fill(0.0));
            }
        }
    }
}

fn between(from: f32, to: f32, share: f32) -> f32 {
    from + share * (to - from)
}

/// For each pixel of one variant, the place in the image that it shows. Pairs are row, then column.
struct Field {
    /// Half of each side, less half a pixel.
    centre: [f32; 2],
    matrix: [[f32; 2]; 2],
    shift: [f32; 2],
    /// In pixels, at points that are spread evenly from edge to edge.
    displacements: [[[f32; 2]; GRID]; GRID],
}

impl Field {
    fn draw(distortion: Distortion, rng: &mut Rng, shape: Shape) -> Self {
        let sides = [shape.height, shape.width];
        let most = distortion.shift.unwrap_or(0) as i64;
        let shift = [(); 2].map(|()| rng.random_range(-most..=most) as f32);
        let mirror = if distortion.flip && rng.random() { -1.0 } else { 1.0 };
        let mut up_to =
            |most: Option<f64>| most.map_or(0.0, |most| most as f32 * rng.random_range(-1.0..1.0));
        let matrix =
            [[1.0, 0.0], [0.0, mirror]].map(|row| row.map(|entry| entry + up_to(distortion.warp)));
        let mut displacement = |()| sides.map(|side| up_to(distortion.elastic) * side as f32 / 2.0);
        let displacements = [(); GRID].map(|()| [(); GRID].map(&mut displacement));
        Self { centre: sides.map(|side| (side - 1) as f32 / 2.0), matrix, shift, displacements }
    }

    /// For a field that only shifts and mirrors.
    fn move_whole_pixels(
        &self,
        Shape { height, width, .. }: Shape,
        image: &[f32],
        out: &mut [f32],
    ) {
        let [down, across] = self.shift.map(|pixels| pixels as isize);
        let is_mirrored = self.matrix[1][1] < 0.0;
        for (index, out) in out.chunks_exact_mut(width).enumerate() {
            let row = (index % height).wrapping_add_signed(down);
            let source = if row < height {
                &image[(index / height * height + row) * width..][..width]
            } else {
                &[]
            };
            for (column, out) in out.iter_mut().enumerate() {
                let column = if is_mirrored { width - 1 - column } else { column };
                *out = source.get(column.wrapping_add_signed(across)).copied().unwrap_or(0.0);
            }
        }
    }

    fn bend(&self, Shape { channels, height, width }: Shape, image: &[f32], out: &mut [f32]) {
        // A margin of zeros lets every place be read without a test.
        let line = width + 3;
        let mut padded = vec![0.0; channels * (height + 3) * line];
        for (index, row) in image.chunks_exact(width).enumerate() {
            let start = (index + 3 * (index / height) + 1) * line + 1;
            padded[start..][..width].copy_from_slice(row);
        }
        let mut places = vec![[0.0; 2]; width];
        for row in 0..height {
            self.write_row(row, &mut places);
            for (column, [y, x]) in places.iter().enumerate() {
                let y = (y + 1.0).clamp(0.0, height as f32 + 1.0);
                let x = (x + 1.0).clamp(0.0, width as f32 + 1.0);
                let [top, left] = [y as u32, x as u32];
                for channel in 0..channels {
                    let corner = (channel * (height + 3) + top as usize) * line + left as usize;
                    let near = &padded[corner..][..line + 2];
                    let across =
                        |start: usize| between(near[start], near[start + 1], x - left as f32);
                    out[(channel * height + row) * width + column] =
                        between(across(0), across(line), y - top as f32);
                }
            }
        }
    }

    fn write_row(&self, row: usize, places: &mut [[f32; 2]]) {
        let (above, share) = self.on_grid(0, row);
        let on_row: [[f32; 2]; GRID] = std::array::from_fn(|point| {
            let [upper, lower] = [above, above + 1].map(|line| self.displacements[line][point]);
            [0, 1].map(|axis| between(upper[axis], lower[axis], share))
        });
        let y = row as f32 - self.centre[0];
        for (column, place) in places.iter_mut().enumerate() {
            let (left, share) = self.on_grid(1, column);
            let x = column as f32 - self.centre[1];
            for axis in 0..2 {
                let moved = self.matrix[axis][0] * y + self.matrix[axis][1] * x + self.centre[axis];
                place[axis] = moved
                    + self.shift[axis]
                    + between(on_row[left][axis], on_row[left + 1][axis], share);
            }
        }
    }

    /// The grid's last point before `pixel` along `axis`, and the share of the way to the next.
    fn on_grid(&self, axis: usize, pixel: usize) -> (usize, f32) {
        let place = pixel as f32 * ((GRID - 1) as f32 / (2.0 * self.centre[axis]).max(1.0));
        let before = (place as u32).min(GRID as u32 - 2);
        (before as usize, place - before as f32)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::base::random::Stream;

    const SHAPE: Shape = Shape { channels: 2, height: 9, width: 12 };

    /// Variants of an image whose first channel holds each pixel's row, and its second its column,
    /// from 1.
    fn variants(distortion: Distortion) -> impl Iterator<Item = Vec<f32>> {
        let pixels = || 0..SHAPE.pixels();
        let places = pixels()
            .map(|pixel| pixel / SHAPE.width)
            .chain(pixels().map(|pixel| pixel % SHAPE.width));
        let image: Vec<f32> = places.map(|place| place as f32 + 1.0).collect();
        (0..400).map(move |draw| {
            let mut out = vec![f32::NAN; SHAPE.len()];
            distortion.apply(&mut Stream::new(draw, "test").rng(), SHAPE, &image, &mut out);
            out
        })
    }

    /// How far the place that a pixel shows is from its own, down and across.
    fn moved(variant: &[f32], row: usize, column: usize) -> [f32; 2] {
        let pixel = row * SHAPE.width + column;
        [variant[pixel] - 1.0 - row as f32, variant[SHAPE.pixels() + pixel] - 1.0 - column as f32]
    }

    #[test]
    fn shifts_and_flips_move_whole_pixels_and_leave_zeros() {
        let mut seen = HashSet::new();
        for variant in variants(Distortion { shift: Some(1), flip: true, ..Distortion::default() })
        {
            let [down, across] = moved(&variant, 4, 2);
            assert!(variant.iter().all(|value| value.fract() == 0.0));
            assert_eq!(variant[5] == 0.0, down == -1.0);
            seen.insert((down as i32, across as i32));
        }
        // Mirrored, column 2 shows column 9.
        let expected = (-1..=1).flat_map(|down| [-1, 0, 1, 6, 7, 8].map(|across| (down, across)));
        assert_eq!(seen, expected.collect());
    }

    #[test]
    fn a_cutout_clears_one_square_and_a_tint_is_affine_in_each_channel() {
        let cleared = variants(Distortion { cutout: Some(4), ..Distortion::default() })
            .map(|variant| variant.iter().filter(|&&value| value == 0.0).count() / SHAPE.channels);
        // An edge leaves 2 or 3 of a side.
        assert_eq!(cleared.collect::<HashSet<_>>(), HashSet::from([4, 6, 8, 9, 12, 16]));

        let gains =
            variants(Distortion { tint: Some(0.2), ..Distortion::default() }).map(|variant| {
                let gain = variant[SHAPE.width] - variant[0];
                assert!((variant[0] - gain).abs() <= 0.1001);
                assert!((variant[8 * SHAPE.width] - variant[0] - 8.0 * gain).abs() < 1e-4);
                gain
            });
        let largest = gains.fold(0.0, f32::max);
        assert!((1.25..=1.2 * 1.1).contains(&largest), "{largest}");
    }

    #[test]
    fn warps_and_elastic_distortions_reach_as_far_as_they_say() {
        let reach = |distortion, row, column| {
            let moves = variants(distortion).map(|variant| moved(&variant, row, column)[1].abs());
            moves.fold(0.0, f32::max)
        };
        // This pixel is 2 rows and 2.5 columns from the centre.
        let warped = reach(Distortion { warp: Some(0.2), ..Distortion::default() }, 2, 3);
        assert!((0.8..=0.9).contains(&warped), "{warped}");
        // Half the width is 6, and this pixel is near a point of the grid.
        let bent = reach(Distortion { elastic: Some(0.2), ..Distortion::default() }, 3, 4);
        assert!((1.0..=1.2).contains(&bent), "{bent}");
    }
}
