//! A bias or batch norm and the activation after it, as one node. Its kernels are in
//! `pointwise.cu`.

use cudarc::driver::DeviceRepr;

use super::gpu::{Buffer, Grid, Pointer, launch};
use super::network::{Kernels, Pass, Strided, Target};
use crate::base::error::Result;
use crate::data::Shape;
use crate::model::{Activation, BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM};

pub struct Pointwise {
    shape: Shape,
    /// Where its bias or shift starts among the weights.
    pub shift: Option<usize>,
    /// For batch norm, where its running moments start among the statistics.
    pub statistics: Option<usize>,
    pub activation: Option<Activation>,
    /// The batch's means and variances.
    moments: Buffer,
    mean_slopes: Buffer,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Arguments {
    input: Pointer,
    shift: Pointer,
    moments: Pointer,
    channels: u32,
    pixels: u32,
    activation: u32,
    epsilon: f32,
}

// SAFETY: it is laid out as the kernels' `Pointwise`.
unsafe impl DeviceRepr for Arguments {}

impl Pointwise {
    /// A plain copy, until its fields are set.
    pub fn new(shape: Shape) -> Self {
        let (moments, mean_slopes) = Default::default();
        Self { shape, shift: None, statistics: None, activation: None, moments, mean_slopes }
    }

    fn arguments(&self, pass: &Pass, input: Pointer) -> Arguments {
        Arguments {
            input,
            shift: self.shift.map_or(Pointer::NULL, |start| pass.weights.at(start)),
            moments: match self.statistics {
                Some(start) if !pass.training => pass.statistics.at(start),
                _ => self.moments.pointer(),
            },
            channels: self.shape.channels as u32,
            pixels: self.shape.pixels() as u32,
            activation: match self.activation {
                None => 0,
                Some(Activation::Relu) => 1,
                Some(Activation::Tanh) => 2,
                Some(Activation::Softplus) => 3,
            },
            epsilon: BATCH_NORM_EPSILON,
        }
    }

    fn reserve_sums(&self, pass: &mut Pass) -> Result<Pointer> {
        pass.scratch.per_example.reserve(pass.gpu, 2 * pass.examples * self.shape.channels)
    }
}

impl Kernels for Pointwise {
    fn forward(&mut self, pass: &mut Pass, input: Pointer, output: Strided) -> Result<()> {
        let gpu = pass.gpu;
        let grid = Grid::channels(pass.examples, self.shape);
        if let Some(start) = self.statistics
            && pass.training
        {
            let moments = self.moments.reserve(gpu, 2 * self.shape.channels)?;
            let sums = self.reserve_sums(pass)?;
            let layer = Arguments { moments: Pointer::NULL, ..self.arguments(pass, input) };
            let totals = Grid::channel_totals(self.shape);
            let examples = pass.examples as u32;
            let running = pass.statistics.at(start);
            launch!(gpu, "example_moments", grid, layer, sums)?;
            launch!(
                gpu,
                "batch_moments",
                totals,
                layer,
                sums,
                examples,
                moments,
                running,
                BATCH_NORM_MOMENTUM
            )?;
        }
        launch!(
            gpu,
            "pointwise_forward",
            grid,
            self.arguments(pass, input),
            output.start,
            (output.stride as u32)
        )
    }

    fn backward(
        &mut self,
        pass: &mut Pass,
        input: Pointer,
        slopes: Strided,
        to: Option<Target>,
    ) -> Result<()> {
        let gpu = pass.gpu;
        let grid = Grid::channels(pass.examples, self.shape);
        let layer = self.arguments(pass, input);
        let sweep = |means: Pointer, to: Option<Target>, sums: Pointer| {
            let to = to.unwrap_or(Target::fresh(Pointer::NULL));
            let stride = slopes.stride as u32;
            launch!(
                gpu,
                "pointwise_backward",
                grid,
                layer,
                slopes.start,
                stride,
                means,
                to.start,
                i32::from(to.add),
                sums
            )
        };
        let Some(shift) = self.shift else { return sweep(Pointer::NULL, to, Pointer::NULL) };
        let means = self.mean_slopes.reserve(gpu, 2 * self.shape.channels)?;
        let sums = self.reserve_sums(pass)?;
        // Batch norm's slopes depend on sums over the whole batch, so they take a second sweep.
        let coupled = self.statistics.is_some();
        sweep(Pointer::NULL, if coupled { None } else { to }, sums)?;
        pass.add_squared_norms((sums, self.shape.channels), None)?;
        if let Some(Target { start, add }) = pass.gradient {
            let totals = Grid::channel_totals(self.shape);
            let examples = pass.examples as u32;
            launch!(
                gpu,
                "shift_gradient",
                totals,
                layer,
                sums,
                examples,
                start.at(shift),
                i32::from(add),
                means
            )?;
        }
        if coupled { sweep(means, to, Pointer::NULL) } else { Ok(()) }
    }
}
