//! The native engine's convolution and max-pool, as operations of candle's.

use std::sync::{Mutex, OnceLock, PoisonError};

use candle_core::{CpuStorage, CustomOp1, CustomOp3, Layout, Result, Tensor, bail};
use candle_nn::Conv2dConfig;
use gengap_kernel::matrix::Write;
use gengap_kernel::pieces::for_each_rows;

use super::values::{channels_first, channels_last, gradient_in, shape_of, slice, with_values};
use crate::data::Shape;
use crate::engine::native::convolution::Convolution;
use crate::engine::native::patches::Patches;
use crate::engine::native::pool::{MaxPool, unpool};
use crate::engine::native::rows::{Target, of_rows, sum_rows};
use crate::model::{Affine, Window};

/// The window, and the shape that it leaves of `input`.
fn sliding(input: Shape, size: usize, stride: usize, padding: usize) -> Result<(Window, Shape)> {
    let Shape { channels, height, width } = input;
    if size == 0 || stride == 0 || size > height.min(width) + 2 * padding {
        bail!("no window of {size} with a stride of {stride} fits images of {height}×{width}");
    }
    let [height, width] = [height, width].map(|side| (side + 2 * padding - size) / stride + 1);
    let window = Window { size, stride, pad_top: padding, pad_left: padding };
    Ok((window, Shape { channels, height, width }))
}

pub fn pool_of(input: Shape, size: usize, stride: usize) -> Result<MaxPool> {
    sliding(input, size, stride, 0).map(|(window, output)| MaxPool { window, input, output })
}

fn for_candle(images: &[f32], shape: Shape) -> (CpuStorage, candle_core::Shape) {
    let sides = (images.len() / shape.len(), shape.channels, shape.height, shape.width);
    (CpuStorage::F32(channels_first(images, shape)), sides.into())
}

pub fn convolve(
    images: &Tensor,
    weight: &Tensor,
    bias: &Tensor,
    config: &Conv2dConfig,
    pool: Option<usize>,
) -> Result<Tensor> {
    let (input, filter) = (shape_of(images)?, shape_of(weight)?);
    if input.channels != filter.channels {
        bail!("a convolution of {} channels was given {}", filter.channels, input.channels);
    }
    let (window, output) = sliding(input, filter.height, config.stride, config.padding)?;
    let output = Shape { channels: weight.dim(0)?, ..output };
    let len = weight.elem_count();
    let affine = Affine { weight: 0..len, bias: len..len + output.channels };
    let mut layer = Convolution::new(affine, Patches { window, input, output });
    layer.pool = pool.map(|size| pool_of(output, size, size)).transpose()?;
    let output = layer.pool.map_or(output, |pool| pool.output);
    let operation =
        Convolving { layer: Mutex::new(layer), input, filter, output, read: OnceLock::new() };
    images.contiguous()?.apply_op3(&weight.contiguous()?, &bias.contiguous()?, operation)
}

struct Convolving {
    layer: Mutex<Convolution>,
    input: Shape,
    filter: Shape,
    output: Shape,
    /// The images and the weights, as the forward pass laid them out.
    read: OnceLock<[Vec<f32>; 2]>,
}

impl CustomOp3 for Convolving {
    fn name(&self) -> &'static str {
        "gengap's conv2d"
    }

    fn cpu_fwd(
        &self,
        images: &CpuStorage,
        of_images: &Layout,
        weight: &CpuStorage,
        of_weight: &Layout,
        bias: &CpuStorage,
        of_bias: &Layout,
    ) -> Result<(CpuStorage, candle_core::Shape)> {
        let images = channels_last(slice(images, of_images)?, self.input);
        let mut weights = channels_last(slice(weight, of_weight)?, self.filter);
        weights.extend_from_slice(slice(bias, of_bias)?);
        let [images, weights] = self.read.get_or_init(|| [images, weights]);
        let rows = images.len() / self.input.len();
        let mut output = vec![0.0; rows * self.output.len()];
        let mut layer = self.layer.lock().unwrap_or_else(PoisonError::into_inner);
        layer.arrange(weights);
        layer.forward(weights, rows, images, &mut output);
        Ok(for_candle(&output, self.output))
    }

    fn bwd(
        &self,
        input: &Tensor,
        weight: &Tensor,
        bias: &Tensor,
        _: &Tensor,
        delta: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let [images, weights] = self.read.get().expect("the forward pass comes first");
        let rows = input.dim(0)?;
        let delta = with_values(delta, |delta| channels_last(delta, self.output))?;
        let mut layer = self.layer.lock().unwrap_or_else(PoisonError::into_inner);
        let of_input = gradient_in(input, || {
            let mut values = vec![0.0; images.len()];
            layer.backward(weights, rows, &delta, Target::fresh(&mut values));
            channels_first(&values, self.input)
        })?;
        let mut gradient = vec![0.0; weights.len()];
        layer.sum_gradients(rows, images, &delta);
        sum_rows(&mut gradient, Write::Replace, 1.0, layer.gradient_parts(), 0);
        let (of_weight, of_bias) = gradient.split_at(weight.elem_count());
        let of_weight = gradient_in(weight, || channels_first(of_weight, self.filter))?;
        Ok((of_input, of_weight, gradient_in(bias, || of_bias.to_vec())?))
    }
}

pub fn pool(images: &Tensor, pool: MaxPool) -> Result<Tensor> {
    images.contiguous()?.apply_op1(Pooling { pool, sources: OnceLock::new() })
}

struct Pooling {
    pool: MaxPool,
    sources: OnceLock<Vec<f32>>,
}

impl CustomOp1 for Pooling {
    fn name(&self) -> &'static str {
        "gengap's max_pool2d"
    }

    fn cpu_fwd(
        &self,
        images: &CpuStorage,
        layout: &Layout,
    ) -> Result<(CpuStorage, candle_core::Shape)> {
        let MaxPool { input, output, .. } = self.pool;
        let images = slice(images, layout)?;
        let rows = images.len() / input.len();
        let [mut pooled, mut sources] = [(); 2].map(|()| vec![0.0; rows * output.len()]);
        for_each_rows(
            [&mut pooled, &mut sources],
            rows,
            1,
            16 * images.len(),
            |row, [out, sources]| {
                self.pool.forward(
                    &channels_last(of_rows(images, &row, input.len()), input),
                    out,
                    sources,
                )
            },
        );
        self.sources.get_or_init(|| sources);
        Ok(for_candle(&pooled, output))
    }

    fn bwd(&self, images: &Tensor, _: &Tensor, delta: &Tensor) -> Result<Option<Tensor>> {
        let MaxPool { input, output, .. } = self.pool;
        let sources = self.sources.get().expect("the forward pass comes first");
        let delta = with_values(delta, |delta| channels_last(delta, output))?;
        gradient_in(images, || {
            let mut values = vec![0.0; images.elem_count()];
            let (rows, work) = (delta.len() / output.len(), 16 * values.len());
            for_each_rows([&mut values], rows, 1, work, |row, [out]| {
                let [delta, sources] =
                    [&delta, sources].map(|all| of_rows(all, &row, output.len()));
                unpool(delta, sources, out);
                out.copy_from_slice(&channels_first(out, input));
            });
            values
        })
    }
}
