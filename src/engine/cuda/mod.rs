//! The engines on an NVIDIA card. Data and state stay there, and the host waits for it once a
//! block.
//!
//! The native and the candle engine differ only in their [`Differentiator`].

mod autograd;
mod cudnn;
mod gpu;
mod matrix;
mod native;
mod network;
mod pointwise;
mod product;
mod update;
mod windows;

use rayon::prelude::*;

use self::gpu::{Buffer, Gpu, Grid, Pointer, launch};
use self::native::Native;
use self::update::{DeviceState, Updater};
use super::candle::Autograd;
use super::{Block, Engine, EngineKind, Measured, Rule, Setup, State, Step};
use crate::base::error::Result;
use crate::data::{Shape, TrainingSet};

/// Inputs to evaluate are sent to the card this many numbers at a time.
const LARGEST_UPLOAD: usize = 1 << 25;

trait Differentiator: Send {
    /// Fills `results`, and returns what their gradient must be multiplied by to be the batch's
    /// mean.
    fn differentiate(
        &mut self,
        gpu: &Gpu,
        state: &DeviceState,
        batch: &Batch,
        results: &Results,
    ) -> Result<f32>;

    fn outputs(
        &mut self,
        gpu: &Gpu,
        state: &DeviceState,
        inputs: Inputs,
        outputs: Pointer,
    ) -> Result<()>;
}

/// Some rows of a table of examples on the card.
#[derive(Clone, Copy)]
struct Inputs {
    table: Pointer,
    width: usize,
    /// Null for the table's first rows.
    rows: Pointer<u32>,
    count: usize,
}

impl Inputs {
    fn part(self, first: usize, count: usize) -> Self {
        if self.rows.is_null() {
            Self { table: self.table.at(first * self.width), count, ..self }
        } else {
            Self { rows: self.rows.at(first), count, ..self }
        }
    }

    /// Copies them to `to`, each as an image of `shape` with the channels innermost.
    fn gather(self, gpu: &Gpu, shape: Shape, to: Pointer) -> Result<()> {
        let channels = shape.channels as u32;
        let pixels = shape.pixels() as u32;
        launch!(
            gpu,
            "gather",
            Grid::entries(self.count, self.width),
            to,
            self.table,
            self.rows,
            channels,
            pixels
        )
    }
}

struct Batch<'a> {
    inputs: Inputs,
    /// The whole training set's targets, and the batch's rows among them.
    targets: Pointer,
    rows: Pointer<u32>,
    /// The same two on the host.
    host: (&'a [f32], &'a [u32]),
}

impl Batch<'_> {
    fn host_targets(&self) -> Vec<f32> {
        let (targets, rows) = self.host;
        rows.iter().map(|&row| targets[row as usize]).collect()
    }
}

/// Where a batch's gradient, and each example's loss and squared gradient norm, go.
struct Results {
    gradient: Pointer,
    losses: Pointer,
    squared_norms: Pointer,
}

struct CudaEngine {
    differentiator: Box<dyn Differentiator>,
    updater: Updater,
    state: DeviceState,
    rule: Rule,
    data: TrainingSet,
    outputs: usize,
    /// An augmented batch, before it is sent.
    augmented: Vec<f32>,
    buffers: Buffers,
    gpu: Gpu,
}

#[derive(Default)]
struct Buffers {
    /// The training set, whose inputs are left out under augmentation.
    inputs: Buffer,
    targets: Buffer,
    rows: Buffer<u32>,
    /// Inputs that are not the training set's.
    visitors: Buffer,
    outputs: Buffer,
    gradient: Buffer,
    losses: Buffer,
    squared_norms: Buffer,
}

/// Says why no GPU can be used, if none can.
pub fn check_gpu() -> Result<()> {
    Gpu::open().map(drop)
}

pub fn create(
    kind: EngineKind,
    Setup { model, rule, data, state }: Setup,
) -> Result<Box<dyn Engine>> {
    let gpu = Gpu::open()?;
    let updater = Updater::new(&gpu, &model, &rule)?;
    let outputs = model.outputs();
    let differentiator: Box<dyn Differentiator> = match kind {
        EngineKind::Candle => Box::new(Autograd::new(model, &rule, &gpu.device)?),
        _ => Box::new(Native::new(&model, &rule)),
    };
    let mut buffers = Buffers::default();
    let mut on_card = DeviceState::default();
    on_card.upload(&gpu, &state)?;
    buffers.targets.upload(&gpu, &data.examples.targets)?;
    if data.augmentation.is_none() {
        buffers.inputs.upload(&gpu, &data.examples.inputs)?;
    }
    let augmented = Vec::new();
    Ok(Box::new(CudaEngine {
        differentiator,
        updater,
        state: on_card,
        rule,
        data,
        outputs,
        augmented,
        buffers,
        gpu,
    }))
}

impl CudaEngine {
    /// The inputs of `step`, whose `rows` are on the card. The host augments them while the card is
    /// on the step before.
    fn inputs(&mut self, step: &Step, rows: Pointer<u32>) -> Result<Inputs> {
        let width = self.data.examples.shape.len();
        let count = step.rows.len();
        let Some(augmentation) = &self.data.augmentation else {
            return Ok(Inputs { table: self.buffers.inputs.pointer(), width, rows, count });
        };
        let rule = &self.rule;
        self.augmented.resize(count * width, 0.0);
        self.augmented.par_chunks_exact_mut(width).zip(step.rows).with_min_len(16).for_each(
            |(input, &row)| {
                augmentation.write(
                    row as usize,
                    rule.augmentation_choice(step.index, row as usize),
                    input,
                );
            },
        );
        let table = self.buffers.visitors.upload(&self.gpu, &self.augmented)?;
        Ok(Inputs { table, width, rows: Pointer::NULL, count })
    }
}

impl Engine for CudaEngine {
    fn run(&mut self, block: &Block, measured: &mut Measured) -> Result<()> {
        self.gpu.enter()?;
        self.updater.begin(&self.gpu, block)?;
        let mut rows = self.buffers.rows.upload(&self.gpu, block.rows())?;
        for (place, step) in block.steps().enumerate() {
            let inputs = self.inputs(&step, rows)?;
            let Self { gpu, state, buffers, .. } = self;
            let host = (self.data.examples.targets.as_slice(), step.rows);
            let batch = Batch { inputs, targets: buffers.targets.pointer(), rows, host };
            let results = Results {
                gradient: buffers.gradient.reserve(gpu, state.weights_len)?,
                losses: buffers.losses.reserve(gpu, inputs.count)?,
                squared_norms: buffers.squared_norms.reserve(gpu, inputs.count)?,
            };
            let gradient_scale = self.differentiator.differentiate(gpu, state, &batch, &results)?;
            self.updater.apply(gpu, state, (place, &step), &results, gradient_scale)?;
            rows = rows.at(inputs.count);
        }
        self.updater.finish(&self.gpu, block, measured)
    }

    fn outputs(&mut self, inputs: &[f32]) -> Result<Vec<f32>> {
        let Self { gpu, buffers, .. } = self;
        gpu.enter()?;
        let width = self.data.examples.shape.len();
        let len = inputs.len() / width * self.outputs;
        let piece = LARGEST_UPLOAD.div_ceil(width);
        let outputs = buffers.outputs.reserve(gpu, len)?;
        for (index, inputs) in inputs.chunks(piece * width).enumerate() {
            let table = buffers.visitors.upload(gpu, inputs)?;
            let inputs = Inputs { table, width, rows: Pointer::NULL, count: inputs.len() / width };
            self.differentiator.outputs(
                gpu,
                &self.state,
                inputs,
                outputs.at(index * piece * self.outputs),
            )?;
        }
        gpu.download(outputs, len)
    }

    fn state(&self) -> Result<State> {
        self.gpu.enter()?;
        self.state.download(&self.gpu)
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.gpu.enter()?;
        self.state.upload(&self.gpu, state)
    }
}
