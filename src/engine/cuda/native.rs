//! Gradients of the built-in models, by our own kernels.

use cudarc::driver::DeviceRepr;

use super::gpu::{Buffer, Gpu, Grid, Pointer, launch};
use super::matrix::Precision;
use super::network::{Chain, Kernels, Pass, Scratch, Strided, Target};
use super::update::DeviceState;
use super::{Batch, Differentiator, Inputs, Results};
use crate::base::error::Result;
use crate::data::{Shape, Task};
use crate::engine::Rule;
use crate::model::{Layer, Loss, Model, Operation};

/// Examples are taken in pieces, so that no buffer holds more numbers than this.
const LARGEST_BUFFER: usize = 1 << 28;
const LARGEST_PIECE: usize = 8192;

pub struct Native {
    chain: Chain,
    scratch: Scratch,
    loss: LossArguments,
    /// As the first layer reads it: a dense one keeps the data's own order.
    input: Shape,
    outputs: usize,
    piece: usize,
    /// Whether batch norm ties a batch together, so that it cannot be taken in pieces.
    coupled: bool,
    norms: bool,
    clip: Option<f32>,
    /// Of convolutions in training.
    precision: Precision,
    inputs: Buffer,
    scores: Buffer,
    slopes: Buffer,
}

impl Native {
    pub fn new(model: &Model, rule: &Rule) -> Self {
        let dense = model.is_dense();
        // Stability bounds rest on per-example norms and clipping, so whoever asks for those gets
        // no rounded factors.
        let exact = rule.example_norms || rule.clip.is_some();
        Self {
            chain: Chain::new(&model.layers),
            scratch: Scratch::default(),
            loss: LossArguments::new(model),
            input: if dense { Shape::flat(model.input.len()) } else { model.input },
            outputs: model.outputs(),
            piece: (LARGEST_BUFFER / widest(&model.layers)).clamp(1, LARGEST_PIECE),
            coupled: !model.statistics.is_empty(),
            norms: model.has_example_norms(rule.needs_example_norms()),
            clip: rule.clip,
            precision: if exact { Precision::Full } else { Precision::Tf32 },
            inputs: Buffer::default(),
            scores: Buffer::default(),
            slopes: Buffer::default(),
        }
    }
}

impl Differentiator for Native {
    fn differentiate(
        &mut self,
        gpu: &Gpu,
        state: &DeviceState,
        batch: &Batch,
        results: &Results,
    ) -> Result<f32> {
        let count = batch.inputs.count;
        let piece = if self.coupled { count } else { self.piece };
        for first in (0..count).step_by(piece) {
            let examples = piece.min(count - first);
            let mut pass = Pass {
                training: true,
                precision: self.precision,
                ..evaluation(gpu, &mut self.scratch, state, examples)
            };
            let inputs = pass.reserve(&mut self.inputs, self.input.len())?;
            batch.inputs.part(first, examples).gather(gpu, self.input, inputs)?;
            let scores = pass.reserve(&mut self.scores, self.outputs)?;
            self.chain.forward(
                &mut pass,
                inputs,
                Strided { start: scores, stride: self.outputs },
            )?;

            let slopes = Strided {
                start: pass.reserve(&mut self.slopes, self.outputs)?,
                stride: self.outputs,
            };
            let grid = Grid::threads(examples);
            let examples = examples as u32;
            let rows = batch.rows.at(first);
            let losses = results.losses.at(first);
            let norms = results.squared_norms.at(first);
            launch!(
                gpu,
                "differentiate_loss",
                grid,
                self.loss,
                examples,
                scores,
                batch.targets,
                rows,
                losses,
                slopes.start,
                norms
            )?;

            pass.squared_norms = self.norms.then_some(norms);
            if let Some(limit) = self.clip {
                self.chain.backward(&mut pass, inputs, slopes, None)?;
                launch!(
                    gpu,
                    "clip",
                    grid,
                    examples,
                    slopes.start,
                    self.loss.outputs,
                    norms,
                    limit
                )?;
                pass.squared_norms = None;
            }
            pass.gradient = Some(Target { start: results.gradient, add: first > 0 });
            self.chain.backward(&mut pass, inputs, slopes, None)?;
        }
        Ok(1.0 / count as f32)
    }

    fn outputs(
        &mut self,
        gpu: &Gpu,
        state: &DeviceState,
        all: Inputs,
        outputs: Pointer,
    ) -> Result<()> {
        for first in (0..all.count).step_by(self.piece) {
            let mut pass =
                evaluation(gpu, &mut self.scratch, state, self.piece.min(all.count - first));
            let inputs = pass.reserve(&mut self.inputs, self.input.len())?;
            all.part(first, pass.examples).gather(gpu, self.input, inputs)?;
            let outputs = Strided { start: outputs.at(first * self.outputs), stride: self.outputs };
            self.chain.forward(&mut pass, inputs, outputs)?;
        }
        Ok(())
    }
}

/// A certificate is about the error of the weights themselves, so evaluation is always in full
/// precision.
fn evaluation<'a>(
    gpu: &'a Gpu,
    scratch: &'a mut Scratch,
    state: &DeviceState,
    examples: usize,
) -> Pass<'a> {
    Pass {
        gpu,
        scratch,
        examples,
        weights: state.weights.pointer(),
        statistics: state.statistics.pointer(),
        training: false,
        precision: Precision::Full,
        gradient: None,
        squared_norms: None,
    }
}

/// The most numbers that any buffer holds for one example.
fn widest(layers: &[Layer]) -> usize {
    let each = layers.iter().map(|layer| {
        let working = match &layer.operation {
            Operation::Convolution(affine, _) => affine
                .weight
                .len()
                .max(affine.weight.len() / layer.output.channels * layer.output.pixels()),
            Operation::Join(branches) => branches.iter().map(|branch| widest(branch)).sum(),
            _ => 0,
        };
        working.max(layer.input.len()).max(layer.output.len())
    });
    each.max().unwrap_or(1)
}

#[repr(C)]
#[derive(Clone, Copy)]
struct LossArguments {
    kind: u32,
    knee: f32,
    outputs: u32,
    regression: u32,
    other_class: f32,
}

// SAFETY: it is laid out as the kernels' `Loss`.
unsafe impl DeviceRepr for LossArguments {}

impl LossArguments {
    fn new(model: &Model) -> Self {
        let (kind, knee) = match model.loss {
            Loss::CrossEntropy => (0, 0.0),
            Loss::BoundedCrossEntropy { power } => (0, power),
            Loss::Logistic => (1, 0.0),
            Loss::Sigmoid => (2, 0.0),
            Loss::Hinge => (3, 0.0),
            Loss::SmoothHinge { width } => (4, width),
            Loss::Huber { threshold } => (5, threshold),
            Loss::Squared => (5, f64::INFINITY),
        };
        let outputs = model.outputs();
        Self {
            kind,
            knee: knee as f32,
            outputs: outputs as u32,
            regression: (model.task == Task::Regress).into(),
            other_class: model.loss.coded_target(model.task, outputs, outputs - 1, 0.0),
        }
    }
}
