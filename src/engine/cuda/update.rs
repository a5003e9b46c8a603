//! The state on the card, the fused update of `update.cu`, and the records that it leaves there
//! until a block ends.

use cudarc::driver::DeviceRepr;
use rand::Rng as _;

use super::Results;
use super::gpu::{Buffer, Gpu, Grid, Pointer, THREADS, launch};
use crate::base::error::Result;
use crate::engine::{Block, CertificateSums, ExampleNorms, Measured, Rule, State, Step, StepSums};
use crate::model::{Model, Role};

/// The columns of a step's record before the two of each certificate.
const COMMON_COLUMNS: usize = 6;
const WEIGHTS_PER_BLOCK: usize = 4 * THREADS;

/// A [`State`] on the card.
#[derive(Default)]
pub struct DeviceState {
    pub weights: Buffer,
    pub weights_len: usize,
    pub statistics: Buffer,
    pub statistics_len: usize,
    velocity: Buffer,
    velocity_len: usize,
    drift_sums: Buffer,
    drift_sums_len: usize,
}

impl DeviceState {
    pub fn upload(&mut self, gpu: &Gpu, state: &State) -> Result<()> {
        let upload =
            |buffer: &mut Buffer, values: &[f32]| buffer.upload(gpu, values).map(|_| values.len());
        self.weights_len = upload(&mut self.weights, &state.weights)?;
        self.statistics_len = upload(&mut self.statistics, &state.statistics)?;
        self.velocity_len = upload(&mut self.velocity, &state.velocity)?;
        self.drift_sums_len = upload(&mut self.drift_sums, &state.drift_sums)?;
        Ok(())
    }

    pub fn download(&self, gpu: &Gpu) -> Result<State> {
        Ok(State {
            weights: gpu.download(self.weights.pointer(), self.weights_len)?,
            statistics: gpu.download(self.statistics.pointer(), self.statistics_len)?,
            velocity: gpu.download(self.velocity.pointer(), self.velocity_len)?,
            drift_sums: gpu.download(self.drift_sums.pointer(), self.drift_sums_len)?,
            ..State::default()
        })
    }
}

#[repr(C)]
struct Arguments {
    weights: Pointer,
    velocity: Pointer,
    drift_sums: Pointer,
    gradient: Pointer,
    signed_scales: Pointer,
    shares: Pointer,
    key: u64,
    sequence: u64,
    len: u32,
    certificates: u32,
    gradient_scale: f32,
    step_size: f32,
    noise_std: f32,
    momentum: f32,
    steering: f32,
    weight_decay: f32,
    l1: f32,
}

// SAFETY: it is laid out as the kernel's `Update`.
unsafe impl DeviceRepr for Arguments {}

pub struct Updater {
    rule: Rule,
    norms: bool,
    signed_scales: Buffer,
    partials: Buffer<f64>,
    /// A row for each step of the block.
    shares: Buffer,
    records: Buffer<f64>,
}

impl Updater {
    pub fn new(gpu: &Gpu, model: &Model, rule: &Rule) -> Result<Self> {
        let scales = model.parameters.iter().flat_map(|parameter| {
            let sign = if parameter.role == Role::Bias { -1.0 } else { 1.0 };
            std::iter::repeat_n(sign * parameter.scale, parameter.range.len())
        });
        let (mut signed_scales, partials, shares, records) = <(Buffer, _, _, _)>::default();
        signed_scales.upload(gpu, &scales.collect::<Vec<_>>())?;
        let norms = model.has_example_norms(rule.needs_example_norms());
        Ok(Self { rule: rule.clone(), norms, signed_scales, partials, shares, records })
    }

    fn columns(&self) -> usize {
        COMMON_COLUMNS + 2 * self.rule.certificates
    }

    pub fn begin(&mut self, gpu: &Gpu, block: &Block) -> Result<()> {
        let shares: Vec<f32> = block.steps().flat_map(|step| step.shares).copied().collect();
        self.shares.upload(gpu, &shares)?;
        self.records.reserve(gpu, block.steps().len() * self.columns()).map(drop)
    }

    /// Queues `step`, which is at `place` in its block. `gradient_scale` makes the gradient a mean.
    pub fn apply(
        &mut self,
        gpu: &Gpu,
        state: &DeviceState,
        (place, step): (usize, &Step),
        results: &Results,
        gradient_scale: f32,
    ) -> Result<()> {
        let Rule { momentum, steering, weight_decay, l1, certificates, noise, max_norm, .. } =
            self.rule;
        let weights = state.weights.pointer();
        let len = state.weights_len as u32;
        let mut keys = noise.at(step.index as u64, 0);
        let arguments = Arguments {
            weights,
            velocity: state.velocity.pointer(),
            drift_sums: state.drift_sums.pointer(),
            gradient: results.gradient,
            signed_scales: self.signed_scales.pointer(),
            shares: self.shares.pointer().at(place * certificates),
            key: keys.next_u64(),
            sequence: keys.next_u64(),
            len,
            certificates: certificates as u32,
            gradient_scale,
            step_size: step.step_size,
            noise_std: step.noise_std,
            momentum,
            steering,
            weight_decay,
            l1,
        };
        let blocks = state.weights_len.div_ceil(WEIGHTS_PER_BLOCK);
        let columns = self.columns();
        let partials = self.partials.reserve(gpu, columns * blocks)?;
        launch!(gpu, "update", Grid::blocks(blocks), arguments, partials)?;

        let record = self.records.pointer().at(place * columns);
        let blocks = blocks as u32;
        let examples = step.rows.len() as u32;
        let Results { losses, squared_norms, .. } = *results;
        launch!(
            gpu,
            "record",
            Grid::blocks(columns),
            record,
            partials,
            blocks,
            losses,
            squared_norms,
            examples
        )?;
        let Some(radius) = max_norm else { return Ok(()) };
        launch!(gpu, "project", Grid::entries(1, state.weights_len), weights, len, record, radius)
    }

    /// Waits for the block's steps, and reads their records.
    pub fn finish(&self, gpu: &Gpu, block: &Block, measured: &mut Measured) -> Result<()> {
        let records = gpu.download(self.records.pointer(), block.steps().len() * self.columns())?;
        for (step, record) in block.steps().zip(records.chunks_exact(self.columns())) {
            let (&[loss, norms, max_squared, gradient_squared, drift_squared, _], certificates) =
                record
                    .split_first_chunk::<COMMON_COLUMNS>()
                    .expect("a record has the common columns");
            let count = step.rows.len() as f64;
            let examples =
                self.norms.then_some(ExampleNorms { mean_squared: norms / count, max_squared });
            measured.steps.push(StepSums {
                loss: loss / count,
                gradient_squared,
                drift_squared,
                examples,
            });
            let pairs = certificates.as_chunks().0.iter();
            measured.certificates.extend(
                pairs.map(|&[squared, along_noise]| CertificateSums { squared, along_noise }),
            );
        }
        Ok(())
    }
}
