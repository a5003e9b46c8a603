//! Pooling and response norm as nodes. Their kernels are in `windows.cu`.

use cudarc::driver::DeviceRepr;

use super::gpu::{Buffer, Grid, Pointer, launch};
use super::network::{Kernels, Pass, Strided, Target};
use crate::base::error::Result;
use crate::data::Shape;
use crate::model::{Layer, RESPONSE_ALPHA, RESPONSE_RADIUS, Window};

/// A window and the images on either side of it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Sliding([u32; 9]);

// SAFETY: it is laid out as the kernels' `Sliding`.
unsafe impl DeviceRepr for Sliding {}

impl Sliding {
    pub fn new(
        input: Shape,
        output: Shape,
        Window { size, stride, pad_top, pad_left }: Window,
    ) -> Self {
        let Shape { channels, height, width } = input;
        Self(
            [size, stride, pad_top, pad_left, channels, height, width, output.height, output.width]
                .map(|n| n as u32),
        )
    }
}

pub struct MaxPool {
    sliding: Sliding,
    input: Shape,
    output: Shape,
    /// The pixel that each output came from.
    winners: Buffer<i32>,
}

impl MaxPool {
    pub fn new(&Layer { input, output, .. }: &Layer, window: Window) -> Self {
        Self {
            sliding: Sliding::new(input, output, window),
            input,
            output,
            winners: Buffer::default(),
        }
    }
}

impl Kernels for MaxPool {
    fn forward(&mut self, pass: &mut Pass, input: Pointer, output: Strided) -> Result<()> {
        let winners = self.winners.reserve(pass.gpu, pass.examples * self.output.len())?;
        let grid = Grid::lanes(pass.examples, self.output.len());
        launch!(pass.gpu, "max_pool_forward", grid, self.sliding, input, output.start, winners)
    }

    fn backward(
        &mut self,
        pass: &mut Pass,
        _: Pointer,
        slopes: Strided,
        to: Option<Target>,
    ) -> Result<()> {
        let Some(Target { start, add }) = to else { return Ok(()) };
        let grid = Grid::lanes(pass.examples, self.input.len());
        let winners = self.winners.pointer();
        launch!(
            pass.gpu,
            "max_pool_backward",
            grid,
            self.sliding,
            slopes.start,
            winners,
            start,
            i32::from(add)
        )
    }
}

/// Holds the shape of its input.
pub struct MeanPool(pub Shape);

impl Kernels for MeanPool {
    fn forward(&mut self, pass: &mut Pass, input: Pointer, output: Strided) -> Result<()> {
        let channels = self.0.channels as u32;
        let pixels = self.0.pixels() as u32;
        let grid = Grid::entries(pass.examples, self.0.channels);
        launch!(pass.gpu, "mean_pool_forward", grid, channels, pixels, input, output.start)
    }

    fn backward(
        &mut self,
        pass: &mut Pass,
        _: Pointer,
        slopes: Strided,
        to: Option<Target>,
    ) -> Result<()> {
        let Some(Target { start, add }) = to else { return Ok(()) };
        let channels = self.0.channels as u32;
        let pixels = self.0.pixels() as u32;
        let grid = Grid::entries(pass.examples, self.0.len());
        launch!(
            pass.gpu,
            "mean_pool_backward",
            grid,
            channels,
            pixels,
            slopes.start,
            start,
            i32::from(add)
        )
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Response {
    channels: u32,
    len: u32,
    radius: u32,
    alpha: f32,
}

// SAFETY: it is laid out as the kernels' `Response`.
unsafe impl DeviceRepr for Response {}

pub struct ResponseNorm {
    layer: Response,
    ratios: Buffer,
}

impl ResponseNorm {
    pub fn new(shape: Shape) -> Self {
        let [channels, len, radius] =
            [shape.channels, shape.len(), RESPONSE_RADIUS].map(|count| count as u32);
        Self {
            layer: Response { channels, len, radius, alpha: RESPONSE_ALPHA },
            ratios: Buffer::default(),
        }
    }
}

impl Kernels for ResponseNorm {
    fn forward(&mut self, pass: &mut Pass, input: Pointer, output: Strided) -> Result<()> {
        let len = self.layer.len as usize;
        let grid = Grid::entries(pass.examples, len);
        let ratios = pass.reserve(&mut self.ratios, len)?;
        launch!(pass.gpu, "response_norm_forward", grid, self.layer, input, output.start, ratios)
    }

    fn backward(
        &mut self,
        pass: &mut Pass,
        input: Pointer,
        slopes: Strided,
        to: Option<Target>,
    ) -> Result<()> {
        let Some(Target { start, add }) = to else { return Ok(()) };
        let grid = Grid::entries(pass.examples, self.layer.len as usize);
        let ratios = self.ratios.pointer();
        launch!(
            pass.gpu,
            "response_norm_backward",
            grid,
            self.layer,
            input,
            ratios,
            slopes.start,
            start,
            i32::from(add)
        )
    }
}
