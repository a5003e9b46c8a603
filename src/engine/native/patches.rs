//! The patches that a convolution reads of one image, as the rows of a matrix.

use super::rows::Target;
use crate::data::Shape;
use crate::model::Window;
use gengap_kernel::buffer::Buffer;
use gengap_kernel::matrix::{Matrix, Write};
use gengap_kernel::simd::{LANES, add_scaled, vectorized};
use gengap_kernel::winograd::{Image, Winograd};

#[derive(Clone, Copy)]
pub struct Patches {
    pub window: Window,
    pub input: Shape,
    /// The convolution's output, which has a pixel for each patch.
    pub output: Shape,
}

impl Patches {
    /// The values in one patch.
    pub fn width(&self) -> usize {
        self.window.size * self.run()
    }

    /// The values in all patches of an image.
    pub fn len(&self) -> usize {
        self.output.pixels() * self.width()
    }

    /// Whether each patch is one pixel, so that the image is its own list of them.
    pub fn are_pixels(&self) -> bool {
        let Window { size, stride, pad_top, pad_left } = self.window;
        [size, stride, pad_top, pad_left] == [1, 1, 0, 0]
            && self.input.pixels() == self.output.pixels()
    }

    /// Winograd's method, if it suits this convolution.
    pub fn winograd(&self) -> Option<Winograd> {
        let Window { size: 3, stride: 1, pad_top, pad_left } = self.window else { return None };
        let image = |Shape { channels, height, width }| Image { height, width, channels };
        Winograd::new(image(self.input), image(self.output), [pad_top, pad_left])
    }

    /// The patches of all `images`, which are gathered in `room` if need be.
    pub fn of<'a>(
        &self,
        images: &'a [f32],
        room: &'a mut Buffer,
        padded: &mut Vec<f32>,
    ) -> Matrix<'a> {
        if self.are_pixels() {
            return Matrix::new(images, self.width());
        }
        let images = images.chunks_exact(self.input.len());
        let len = images.len() * self.len();
        let out = room.sized(len + LANES);
        for (index, image) in images.enumerate() {
            self.gather(image, &mut out[index * self.len()..], padded);
        }
        Matrix::new(&out[..len], self.width())
    }

    /// Writes the patches of `image` to the start of `out`, and up to [`LANES`] values of rubbish
    /// after them.
    fn gather(&self, image: &[f32], out: &mut [f32], padded: &mut Vec<f32>) {
        self.clear(padded);
        for (row, start) in
            image.chunks_exact(self.input.width * self.input.channels).zip(self.row_starts())
        {
            padded[start..][..row.len()].copy_from_slice(row);
        }
        let run = self.run();
        // Whole vectors are copied, and the next run covers what this one overshoots.
        let copied = run.next_multiple_of(LANES);
        vectorized!(|_| self.for_each_run(
            #[inline(always)]
            |to, from| {
                if run <= LANES {
                    out[to..to + LANES].copy_from_slice(&padded[from..from + LANES]);
                } else {
                    out[to..to + copied].copy_from_slice(&padded[from..from + copied]);
                }
            }
        ));
    }

    /// Sends each entry of `patches` to the place in the images that it was gathered from.
    pub fn scatter(&self, patches: &[f32], to: Target, padded: &mut Vec<f32>) {
        let images = to.values.chunks_exact_mut(self.input.len());
        for (patches, image) in patches.chunks_exact(self.len()).zip(images) {
            if to.write == Write::Replace {
                image.fill(0.0);
            }
            self.add_to_image(patches, image, padded);
        }
    }

    fn add_to_image(&self, patches: &[f32], image: &mut [f32], padded: &mut Vec<f32>) {
        self.clear(padded);
        let run = self.run();
        vectorized!(|simd| {
            self.for_each_run(
                #[inline(always)]
                |from, to| {
                    add_scaled(simd, &mut padded[to..to + run], 1.0, &patches[from..from + run]);
                },
            );
            for (row, start) in image
                .chunks_exact_mut(self.input.width * self.input.channels)
                .zip(self.row_starts())
            {
                add_scaled(simd, row, 1.0, &padded[start..][..row.len()]);
            }
        });
    }

    /// The values in a run: one row of a patch, which is contiguous in the padded image.
    fn run(&self) -> usize {
        self.window.size * self.input.channels
    }

    /// The pixels along one side of the padded image, which holds the image and every window.
    fn padded_side(&self, side: usize, before: usize, windows: usize) -> usize {
        (before + side).max((windows - 1) * self.window.stride + self.window.size)
    }

    /// The values in a row of the padded image.
    fn padded_row(&self) -> usize {
        self.padded_side(self.input.width, self.window.pad_left, self.output.width)
            * self.input.channels
    }

    fn clear(&self, padded: &mut Vec<f32>) {
        let rows = self.padded_side(self.input.height, self.window.pad_top, self.output.height);
        padded.clear();
        padded.resize(rows * self.padded_row() + LANES, 0.0);
    }

    /// Where each row of the image starts in the padded one.
    fn row_starts(&self) -> impl Iterator<Item = usize> {
        (self.window.pad_top * self.padded_row() + self.window.pad_left * self.input.channels..)
            .step_by(self.padded_row())
    }

    /// Calls `each` with every run's start among the patches and in the padded image, in the order
    /// of the former.
    #[inline(always)]
    fn for_each_run(&self, mut each: impl FnMut(usize, usize)) {
        let Window { size, stride, .. } = self.window;
        let padded_row = self.padded_row();
        let run = self.run();
        let mut start = 0;
        for row in 0..self.output.height {
            for column in 0..self.output.width {
                let corner = stride * (row * padded_row + column * self.input.channels);
                for line in 0..size {
                    each(start, corner + line * padded_row);
                    start += run;
                }
            }
        }
    }
}
