//! Max-pooling of one image, laid out row, column, channel.

use crate::data::Shape;
use crate::model::Window;
use gengap_kernel::simd::vectorized;

#[derive(Clone, Copy)]
pub struct MaxPool {
    pub window: Window,
    pub input: Shape,
    pub output: Shape,
}

impl MaxPool {
    /// Writes each window's largest value, and to `sources` the bits of its index in `input`.
    pub fn forward(&self, input: &[f32], output: &mut [f32], sources: &mut [f32]) {
        let channels = self.input.channels;
        let sources = bytemuck::cast_slice_mut(sources);
        vectorized!(|_| {
            let whole = channels - channels % 8;
            (0..whole).step_by(8).for_each(
                #[inline(always)]
                |first| self.pool::<8>(first, input, output, sources),
            );
            (whole..channels).for_each(
                #[inline(always)]
                |first| self.pool::<1>(first, input, output, sources),
            );
        });
    }

    /// Pools `N` channels from `first` on, few enough for their maxima to stay in registers.
    #[inline(always)]
    fn pool<const N: usize>(
        &self,
        first: usize,
        input: &[f32],
        output: &mut [f32],
        sources: &mut [u32],
    ) {
        let Window { size, stride, pad_top, pad_left } = self.window;
        let Shape { channels, height, width } = self.input;
        let covered = |index: usize, pad, side: usize| {
            (index * stride).saturating_sub(pad)..side.min(index * stride + size - pad)
        };
        for row in 0..self.output.height {
            for column in 0..self.output.width {
                let rows = covered(row, pad_top, height);
                let columns = covered(column, pad_left, width);
                let corner = ((rows.start * width + columns.start) * channels + first) as u32;
                let mut best = [f32::NEG_INFINITY; N];
                let mut source = [corner; N];
                for y in rows {
                    for x in columns.clone() {
                        let index = (y * width + x) * channels + first;
                        let values: &[f32; N] =
                            input[index..].first_chunk().expect("the window is inside the image");
                        for lane in 0..N {
                            let larger = values[lane] > best[lane];
                            best[lane] = if larger { values[lane] } else { best[lane] };
                            source[lane] = if larger { index as u32 } else { source[lane] };
                        }
                    }
                }
                let index = (row * self.output.width + column) * channels + first;
                output[index..index + N].copy_from_slice(&best);
                sources[index..index + N]
                    .iter_mut()
                    .zip(source)
                    .zip(0..)
                    .for_each(|((to, source), lane)| *to = source + lane);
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
