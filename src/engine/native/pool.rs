//! Max-pooling of one image, laid out row, column, channel.

use crate::data::Shape;
use crate::model::Window;
use fearless_simd::u32x16;
use gengap_kernel::simd::*;

#[derive(Clone, Copy)]
pub struct MaxPool {
    pub window: Window,
    pub input: Shape,
    pub output: Shape,
}

impl MaxPool {
    /// Writes each window's largest value, and to `sources` the bits of its index in `input`.
    pub fn forward(&self, input: &[f32], output: &mut [f32], sources: &mut [f32]) {
        vectorized!(|simd| self.pool(simd, input, output, sources));
    }

    #[inline(always)]
    fn pool<S: Simd>(&self, simd: S, input: &[f32], output: &mut [f32], sources: &mut [f32]) {
        let Window { size, stride, pad_top, pad_left } = self.window;
        let Shape { channels, height, width } = self.input;
        let covered = |index: usize, pad, side: usize| {
            (index * stride).saturating_sub(pad)..side.min(index * stride + size - pad)
        };
        let lanes = u32x16::load_array(simd, std::array::from_fn(|lane| lane as u32));
        for row in 0..self.output.height {
            let rows = covered(row, pad_top, height);
            for column in 0..self.output.width {
                let columns = covered(column, pad_left, width);
                let place = (row * self.output.width + column) * channels;
                for first in (0..channels).step_by(LANES) {
                    let index = |y: usize, x: usize| (y * width + x) * channels + first;
                    let mut best = Floats::splat(simd, f32::NEG_INFINITY);
                    let mut source = u32x16::splat(simd, index(rows.start, columns.start) as u32);
                    for y in rows.clone() {
                        for x in columns.clone() {
                            let values = load(simd, &input[index(y, x)..]);
                            let is_larger = values.simd_gt(best);
                            best = is_larger.select(values, best);
                            source =
                                is_larger.select(u32x16::splat(simd, index(y, x) as u32), source);
                        }
                    }
                    // Lanes past the last channel spill into the next pixel, which is written later.
                    store(best, &mut output[place + first..]);
                    store(Floats::from_bits(source + lanes), &mut sources[place + first..]);
                }
            }
        }
    }
}

/// Adds each of `delta` to the input that won its window.
pub fn unpool(delta: &[f32], sources: &[f32], input_delta: &mut [f32]) {
    for (delta, source) in delta.iter().zip(sources) {
        input_delta[source.to_bits() as usize] += delta;
    }
}
