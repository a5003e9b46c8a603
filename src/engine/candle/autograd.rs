//! A batch's gradient, losses and per-example gradient norms, by candle's autograd on any device.

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var};
use candle_nn::VarBuilder;

use super::drop_in::values::Overwrite;
use super::layers::{Pass, Tap};
use super::loss::losses;
use crate::base::error::{Result, bad_input};
use crate::engine::Rule;
use crate::engine::batch::Batch;
use crate::model::Model;

/// Autograd keeps every layer's output, so larger batches are taken in pieces of this many
/// examples.
const PIECE: usize = 512;

pub struct Autograd {
    pub model: Model,
    /// One for each of the model's parameters.
    variables: Vec<Var>,
    statistics: Tensor,
    norms: Norms,
    clip: Option<f32>,
}

/// How per-example gradient norms are found.
#[derive(Clone, Copy, PartialEq)]
enum Norms {
    Unwanted,
    /// From each dense layer's inputs and the slopes in its outputs.
    OuterProducts,
    /// From a backward pass for each example.
    OneByOne,
}

pub struct Differentiated {
    /// The sum of the examples' gradients, after clipping, in each of the parameters.
    pub gradient: Vec<Tensor>,
    pub losses: Tensor,
    /// Of each example's gradient, after clipping.
    pub squared_norms: Option<Tensor>,
}

impl Autograd {
    pub fn new(model: Model, rule: &Rule, device: &Device) -> Result<Self> {
        let norms = match (model.is_dense(), model.has_example_norms(rule.needs_example_norms())) {
            (true, _) => Norms::OuterProducts,
            (false, true) => Norms::OneByOne,
            (false, false) => Norms::Unwanted,
        };
        let variables = model
            .parameters
            .iter()
            .map(|each| Var::zeros(each.shape.as_slice(), DType::F32, device));
        let variables = variables.collect::<Result<_, _>>()?;
        let statistics = Tensor::new(model.initial_statistics(), device)?;
        Ok(Self { model, variables, statistics, norms, clip: rule.clip })
    }

    /// Takes on weights and statistics that are on the device.
    #[cfg(feature = "cuda")]
    pub fn load(&mut self, weights: &Tensor, statistics: Tensor) -> Result<()> {
        for (variable, parameter) in self.variables.iter().zip(&self.model.parameters) {
            let values = weights.narrow(0, parameter.range.start, parameter.range.len())?;
            variable.set(&values.reshape(variable.shape())?)?;
        }
        self.statistics = statistics;
        Ok(())
    }

    /// On the CPU, takes on the flat vectors of a [`State`](crate::engine::State).
    pub fn load_slices(&mut self, [weights, statistics]: [&[f32]; 2]) -> Result<()> {
        for (variable, parameter) in self.variables.iter().zip(&self.model.parameters) {
            variable.inplace_op1(&Overwrite(&weights[parameter.range.clone()]))?;
        }
        self.statistics = Tensor::new(statistics, self.statistics.device())?;
        Ok(())
    }

    /// The running statistics, which [`Self::differentiate`] moves.
    pub fn statistics(&self) -> &Tensor {
        &self.statistics
    }

    /// A row of outputs for each row of `inputs`.
    pub fn outputs(&mut self, inputs: &Tensor) -> Result<Tensor> {
        let count = inputs.dim(0)?;
        let mut outputs =
            vec![Tensor::zeros((0, self.model.outputs()), DType::F32, inputs.device())?];
        for start in (0..count).step_by(PIECE) {
            outputs.push(
                self.forward(&inputs.narrow(0, start, PIECE.min(count - start))?, false, None)?
                    .0
                    .detach(),
            );
        }
        Ok(Tensor::cat(&outputs, 0)?)
    }

    /// Dropout, mixup and label smoothing come from `batch`, and without one there is none.
    pub fn differentiate(
        &mut self,
        inputs: &Tensor,
        targets: &[f32],
        batch: Option<&Batch>,
    ) -> Result<Differentiated> {
        let piece = match self.norms {
            Norms::OneByOne => 1,
            _ if self.model.statistics.is_empty() => PIECE,
            _ => targets.len(),
        };
        let mut total: Vec<Tensor> = Vec::new();
        let mut all_losses = Vec::new();
        let mut all_norms = Vec::new();
        let mut parts = batch.into_iter().flat_map(|batch| batch.parts(piece));
        for (index, targets) in targets.chunks(piece).enumerate() {
            let part = parts.next();
            let inputs = inputs.narrow(0, index * piece, targets.len())?;
            let (outputs, taps) = self.forward(&inputs, true, part.as_ref())?;
            let smoothing = batch.map_or(0.0, |batch| batch.rule.label_smoothing);
            let against = |targets: &[f32]| losses(&self.model, smoothing, &outputs, targets);
            let mut losses = against(targets)?;
            if let Some((share, targets)) = part.and_then(|part| part.partners()) {
                losses = (&losses + ((against(&targets)? - &losses)? * f64::from(share))?)?;
            }
            let (sum, squared_norms) = self.clipped_sum(&losses, &taps)?;
            let added = total.iter().zip(&sum).map(|(total, sum)| total + sum);
            total = if index == 0 { sum } else { added.collect::<Result<_, _>>()? };
            all_losses.push(losses.detach());
            all_norms.extend(squared_norms);
        }
        Ok(Differentiated {
            gradient: total,
            losses: Tensor::cat(&all_losses, 0)?,
            squared_norms: (self.norms != Norms::Unwanted)
                .then(|| Tensor::cat(&all_norms, 0))
                .transpose()?,
        })
    }

    fn forward(
        &mut self,
        inputs: &Tensor,
        training: bool,
        batch: Option<&Batch>,
    ) -> Result<(Tensor, Vec<Tap>)> {
        let Self { model, variables, statistics, .. } = self;
        if let Some(custom) = &model.custom {
            let names = model.parameters.iter().map(|parameter| parameter.name.clone());
            let tensors =
                names.zip(variables.iter().map(|variable| variable.as_tensor().clone())).collect();
            let variables = VarBuilder::from_tensors(tensors, DType::F32, inputs.device());
            return Ok((custom.module.outputs(model, variables, inputs)?, Vec::new()));
        }
        let mut pass = Pass { model, variables, statistics, training, batch, taps: Vec::new() };
        Ok((pass.outputs(inputs)?, pass.taps))
    }

    /// The sum of the examples' gradients and the squared norm of each, both after clipping.
    fn clipped_sum(&self, losses: &Tensor, taps: &[Tap]) -> Result<(Vec<Tensor>, Option<Tensor>)> {
        let slopes = losses.sum_all()?.backward()?;
        let sum = self.gradient(&slopes)?;
        let squared_norms = match self.norms {
            Norms::Unwanted => return Ok((sum, None)),
            Norms::OneByOne => Tensor::cat(&sum, 0)?
                .sqr()?
                .to_dtype(DType::F64)?
                .sum_keepdim(0)?
                .to_dtype(DType::F32)?,
            Norms::OuterProducts => taps.iter().try_fold(losses.zeros_like()?, |total, tap| {
                total + tap.squared_norms(&slopes)?
            })?,
        };
        let Some(clip) = self.clip else { return Ok((sum, Some(squared_norms))) };
        let factors = (squared_norms.sqrt()? / f64::from(clip))?.maximum(1f32)?.recip()?;
        let sum = match self.norms {
            Norms::OneByOne => {
                sum.iter().map(|part| part.broadcast_mul(&factors)).collect::<Result<_, _>>()?
            }
            _ => self.gradient(&(losses * &factors)?.sum_all()?.backward()?)?,
        };
        Ok((sum, Some((squared_norms * factors.sqr()?)?)))
    }

    fn gradient(&self, slopes: &GradStore) -> Result<Vec<Tensor>> {
        let mut parts = Vec::new();
        for (variable, parameter) in self.variables.iter().zip(&self.model.parameters) {
            let Some(slope) = slopes.get(variable) else {
                bad_input!(
                    "the parameter {} gets no gradient: the outputs do not use it, or an \
                     operation after it cuts the gradient, as candle's softmax_last_dim and layer \
                     norm do",
                    parameter.name
                );
            };
            parts.push(slope.detach().flatten_all()?);
        }
        Ok(parts)
    }
}
