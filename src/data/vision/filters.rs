//! Complex Gabor filters at eight orientations, each made blind to constant brightness.

use std::f32::consts::PI;

use fearless_simd::f32x8;

use super::stack::{DEPTH, Pixel, Stack};
use gengap_kernel::simd::*;

const RADIUS: usize = 3;
const SIDE: usize = 2 * RADIUS + 1;
/// The wave's radians per pixel, and the envelope's standard deviations along the wave and across
/// it.
const FREQUENCY: f32 = 2.0;
const ENVELOPE: [f32; 2] = [1.0, 2.0];
/// Pixels filtered side by side, so that no sum waits for the one before.
const TOGETHER: usize = 4;

/// A tap's weights in the even filters, which answer to lines, and in the odd ones, which answer to
/// edges.
type Tap = [Pixel; 2];

pub struct Filters {
    /// The taps up to the centre. The others mirror them, with the odd weights negated.
    taps: Vec<Tap>,
}

/// What the filters find at each pixel, an image for each orientation.
pub struct Response {
    pub even: Stack,
    pub odd: Stack,
    pub modulus: Stack,
}

impl Filters {
    pub fn new() -> Self {
        let mut taps = vec![[[0.0; DEPTH]; 2]; (SIDE * SIDE).div_ceil(2)];
        for orientation in 0..DEPTH {
            let (sin, cos) = (PI * orientation as f32 / DEPTH as f32).sin_cos();
            let envelope_and_phase = |tap: usize| {
                let [y, x] = [tap / SIDE, tap % SIDE].map(|place| place as f32 - RADIUS as f32);
                let along = x * cos + y * sin;
                let across = y * cos - x * sin;
                (
                    (-((along / ENVELOPE[0]).powi(2) + (across / ENVELOPE[1]).powi(2)) / 2.0).exp(),
                    FREQUENCY * along,
                )
            };
            let all: Vec<(f32, f32)> = (0..SIDE * SIDE).map(envelope_and_phase).collect();
            let total: f32 = all.iter().map(|(envelope, _)| envelope).sum();
            let offset =
                all.iter().map(|(envelope, phase)| envelope * phase.cos()).sum::<f32>() / total;
            for ([even, odd], (envelope, phase)) in taps.iter_mut().zip(all) {
                even[orientation] = envelope * (phase.cos() - offset) / total;
                odd[orientation] = envelope * phase.sin() / total;
            }
            // The centre is its own mirror image, and so is counted twice.
            taps[SIDE * SIDE / 2][0][orientation] /= 2.0;
        }
        Self { taps }
    }

    /// Filters image number `image` of `stack`, whose border pixels stand for those beyond it.
    pub fn apply(&self, stack: &Stack, image: usize) -> Response {
        let height = stack.height();
        let width = stack.width;
        let stride = width.next_multiple_of(TOGETHER) + 2 * RADIUS;
        let mut padded = vec![0.0; (height + 2 * RADIUS) * stride];
        for (row, line) in padded.chunks_exact_mut(stride).enumerate() {
            let source =
                &stack.pixels[row.saturating_sub(RADIUS).min(height - 1) * width..][..width];
            line[..RADIUS].fill(source[0][image]);
            line[RADIUS..].iter_mut().zip(source).for_each(|(to, from)| *to = from[image]);
            line[RADIUS + width..].fill(source[width - 1][image]);
        }
        let offsets: [usize; SIDE * SIDE] =
            std::array::from_fn(|tap| tap / SIDE * stride + tap % SIDE);
        let [mut even, mut odd, mut modulus] = [(); 3].map(|()| Vec::with_capacity(height * width));
        vectorized!(|simd| for row in 0..height {
            for column in (0..width).step_by(TOGETHER) {
                let patch = &padded[row * stride + column..][..offsets[SIDE * SIDE - 1] + TOGETHER];
                let mut sums = [[f32x8::splat(simd, 0.0); 2]; TOGETHER];
                for (tap, &offset) in self.taps.iter().zip(&offsets) {
                    let here = &patch[offset..][..TOGETHER];
                    let mirrored = &patch[patch.len() - TOGETHER - offset..][..TOGETHER];
                    let even = f32x8::load_array_ref(simd, &tap[0]);
                    let odd = f32x8::load_array_ref(simd, &tap[1]);
                    for (index, sums) in sums.iter_mut().enumerate() {
                        let here = f32x8::splat(simd, here[index]);
                        let mirrored = f32x8::splat(simd, mirrored[index]);
                        *sums = [
                            even.mul_add(here + mirrored, sums[0]),
                            odd.mul_add(here - mirrored, sums[1]),
                        ];
                    }
                }
                for &[real, imaginary] in &sums[..TOGETHER.min(width - column)] {
                    even.push(real.to_array());
                    odd.push(imaginary.to_array());
                    modulus.push(real.mul_add(real, imaginary * imaginary).sqrt().to_array());
                }
            }
        });
        let [even, odd, modulus] = [even, odd, modulus].map(|pixels| Stack { width, pixels });
        Response { even, odd, modulus }
    }
}

impl Response {
    /// Divides each pixel by the square root of its strength, so that faint patterns count beside
    /// strong ones.
    pub fn evened_out(mut self) -> Self {
        /// Responses much weaker than this are left in proportion, since they are mostly noise.
        const FAINT: f32 = 0.003;
        let pixels =
            self.even.pixels.iter_mut().zip(&mut self.odd.pixels).zip(&mut self.modulus.pixels);
        vectorized!(|simd| for ((even, odd), modulus) in pixels {
            let gain = (f32x8::load_array_ref(simd, modulus).reduce_sum() / DEPTH as f32 + FAINT)
                .sqrt()
                .recip();
            for pixel in [even, odd, modulus] {
                *pixel = (f32x8::load_array_ref(simd, pixel) * gain).to_array();
            }
        });
        self
    }
}
