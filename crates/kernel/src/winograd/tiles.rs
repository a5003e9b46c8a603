//! Where tiles lie in their images, and their way to the points and back.

use std::ops::Range;

use super::transforms::Transform;
use super::{Image, POINTS, SIDE};
use crate::buffer::{Buffer, prefetch};
use crate::matrix::{Matrix, MatrixMut};
use crate::simd::*;

/// The place of a pixel that is in the padding.
const OUTSIDE: usize = usize::MAX;

/// A matrix for each point, one after another.
#[derive(Clone, Copy)]
pub struct Planes {
    pub rows: usize,
    pub width: usize,
}

impl Planes {
    /// An odd number of cache lines, so that the planes do not compete for the cache's places.
    pub fn stride(self) -> usize {
        ((self.rows * self.width).div_ceil(LANES) | 1) * LANES
    }

    /// Makes room for them, with a row for each point.
    pub fn room(self, buffer: &mut Buffer) -> MatrixMut<'_> {
        MatrixMut::new(buffer.sized(POINTS * self.stride()), self.stride())
            .first_columns(self.rows * self.width)
    }

    pub fn at(self, values: &[f32], point: usize) -> Matrix<'_> {
        Matrix::new(&values[point * self.stride()..][..self.rows * self.width], self.width)
    }
}

/// The tiles of images, which are numbered row by row and image by image.
#[derive(Clone, Copy)]
pub struct Tiles {
    pub image: Image,
    pub padding: [usize; 2],
    pub down: usize,
    pub across: usize,
}

impl Tiles {
    /// For each of `tiles`, where each pixel of a square of side `N` starts.
    #[inline(always)]
    pub fn places<const N: usize, const AREA: usize>(
        self,
        tiles: Range<usize>,
    ) -> impl Iterator<Item = [usize; AREA]> {
        let Self { image, padding, down, across } = self;
        tiles.map(
            #[inline(always)]
            move |tile| {
                let start = tile / (down * across) * image.len();
                let top = (tile / across % down * SIDE).wrapping_sub(padding[0]);
                let left = (tile % across * SIDE).wrapping_sub(padding[1]);
                let mut places = [OUTSIDE; AREA];
                for (down, places) in places.as_chunks_mut::<N>().0.iter_mut().enumerate() {
                    for (across, place) in places.iter_mut().enumerate() {
                        let (row, column) = (top.wrapping_add(down), left.wrapping_add(across));
                        if row < image.height && column < image.width {
                            *place = start + (row * image.width + column) * image.channels;
                        }
                    }
                }
                places
            },
        )
    }
}

/// Transforms squares of side `N`, whose pixels start at `places` in `values`, each to a row of
/// `channels` in every plane of `out`. What is outside is zero. The pixels that lie `ahead` of these
/// are fetched meanwhile, since the CPU cannot foresee a walk by tiles.
pub fn gather<const N: usize, const AREA: usize, T: Transform<N, 6>>(
    values: &[f32],
    places: impl Iterator<Item = [usize; AREA]>,
    [channels, ahead]: [usize; 2],
    out: &mut MatrixMut,
) {
    assert!(LANES <= channels && channels <= values.len());
    let zeros = vec![0.0; channels];
    vectorized!(|simd| for (index, places) in places.enumerate() {
        let mut pixels = [zeros.as_ptr(); AREA];
        for (pixel, place) in pixels.iter_mut().zip(places) {
            *pixel = if place <= values.len() - channels {
                values.as_ptr().wrapping_add(place)
            } else {
                *pixel
            };
        }
        for start in vector_starts(channels) {
            let first = index * channels + start;
            let mut out = out.block(0..POINTS, first..first + LANES);
            T::apply(
                simd,
                #[inline(always)]
                |row, column| {
                    let first = pixels[row * N + column].wrapping_add(start);
                    // Larger squares overlap their neighbours.
                    if N <= SIDE || (1..=SIDE).contains(&row) && (1..=SIDE).contains(&column) {
                        prefetch(first.wrapping_add(ahead));
                    }
                    // SAFETY: each pixel has `channels` values, and the vector ends within those.
                    Floats::load_array_ref(simd, unsafe { &*first.cast() })
                },
                #[inline(always)]
                |row, column, value| value.store_slice(out.row(row * 6 + column)),
            );
        }
    });
}

/// Transforms each row of the `planes` in `values` to a square of side `N`, whose pixels go to their
/// `places` in `out`. Those `ahead` are fetched likewise.
pub fn scatter<const N: usize, const AREA: usize, T: Transform<6, N>>(
    planes: Planes,
    values: &[f32],
    places: impl Iterator<Item = [usize; AREA]>,
    ahead: usize,
    out: &mut [f32],
) {
    let (channels, stride) = (planes.width, planes.stride());
    assert!(LANES <= channels && channels <= out.len() && values.len() / POINTS >= stride);
    let last = out.len() - channels;
    vectorized!(|simd| for (index, places) in (0..planes.rows).zip(places) {
        for start in vector_starts(channels) {
            let first = values[index * channels + start..].as_ptr();
            T::apply(
                simd,
                #[inline(always)]
                |row, column| {
                    // SAFETY: the vector ends within a row of its plane, and `values` has every plane.
                    let vector = unsafe { &*first.add((row * 6 + column) * stride).cast() };
                    Floats::load_array_ref(simd, vector)
                },
                #[inline(always)]
                |row, column, value| {
                    let place = places[row * N + column];
                    if place <= last {
                        prefetch(out.as_ptr().wrapping_add(place + start + ahead));
                        // SAFETY: `out` has `channels` values from there, and the vector ends within them.
                        value.store_array(unsafe {
                            &mut *out.as_mut_ptr().add(place + start).cast()
                        });
                    }
                },
            );
        }
    });
}

/// Where each vector of `channels` starts. The last overlaps the one before if it must.
#[inline(always)]
fn vector_starts(channels: usize) -> impl Iterator<Item = usize> {
    (0..channels.div_ceil(LANES)).map(move |index| (index * LANES).min(channels - LANES))
}
