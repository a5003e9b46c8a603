//! The `[optimizer]` section.

use gengap_bounds::Rates;
use serde::{Deserialize, Serialize};

use super::rates::read_rates;
use super::schedule::{Horizon, Schedule};
use crate::base::error::Result;
use crate::data::DataFacts;
use crate::engine::Adam;
use crate::model::ModelConfig;
use crate::settings::{Allowed, Reader, whole_number};

/// Longer runs are refused: the bounds keep some bytes of every step in memory.
const MAX_STEPS: usize = 1_000_000_000;

const USUAL_STEPS: usize = 4000;
/// The steps that a run which picks takes by default, for each training example.
const PICKING_STEPS: usize = 3;
const USUAL_BATCH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OptimizerKind {
    Sgd,
    Sgld,
    Adam,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sampler {
    /// Each step draws a fresh set of distinct examples.
    Uniform,
    /// Each epoch is a fresh permutation cut into batches; the last one may be short.
    Shuffle,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Noise {
    InverseTemperature(Schedule),
    NoiseStd(Schedule),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OptimizerConfig {
    pub steps: usize,
    /// The training loss at which the run ends before its steps are done.
    pub stop_at_loss: Option<f64>,
    /// At most the size of the training set.
    pub batch_size: usize,
    pub sampler: Sampler,
    pub step_size: Schedule,
    /// For how many steps the step size rises evenly to its schedule.
    pub warmup: Option<usize>,
    /// `None` without noise.
    pub noise: Option<Noise>,
    /// Steers the run towards the least of the certificate's `Λ` plus this times the training loss.
    pub data_weight: Option<f64>,
    pub weight_decay: f64,
    pub momentum: f64,
    pub adam: Option<Adam>,
    /// The share of the running average of the weights that a step keeps, if there is one.
    pub average: Option<f64>,
    pub clip: Option<f64>,
    pub l1: f64,
    pub max_norm: Option<f64>,
}

impl OptimizerConfig {
    /// The rates at `step` of a run on `train_size` examples.
    pub fn rates(&self, step: usize, train_size: usize) -> Rates {
        let horizon =
            Horizon { steps: self.steps, steps_per_epoch: train_size.div_ceil(self.batch_size) };
        let mut step_size = self.step_size.at(step, horizon);
        if let Some(warmup) = self.warmup
            && step < warmup
        {
            step_size *= (step + 1) as f64 / warmup as f64;
        }
        let noise_std = match &self.noise {
            None => 0.0,
            Some(Noise::NoiseStd(schedule)) => schedule.at(step, horizon),
            Some(Noise::InverseTemperature(schedule)) => {
                (2.0 * step_size / schedule.at(step, horizon)).sqrt()
            }
        };
        Rates { step_size, noise_std }
    }

    /// A run that `picks` has other defaults, since it must fit each example that it picks.
    pub(super) fn read(
        reader: &mut Reader,
        data: &DataFacts,
        model: &ModelConfig,
        picks: bool,
    ) -> Result<Self> {
        let n = data.train_size;
        let kind = reader.required("optimizer.kind", "sgd, sgld or adam")?;
        let batch_size = read_batch_size(reader, n)?;
        let steps_per_epoch = n.div_ceil(batch_size);
        let usual_steps = if picks { (PICKING_STEPS * n).max(USUAL_STEPS) } else { USUAL_STEPS };
        let usual_momentum = if picks && kind == OptimizerKind::Sgd { 0.9 } else { 0.0 };
        let horizon =
            Horizon { steps: read_steps(reader, steps_per_epoch, usual_steps)?, steps_per_epoch };
        let sampler = reader.or("optimizer.sampler", Sampler::Uniform)?;
        let data_weight = read_data_weight(reader, horizon, n)?;
        let (step_size, noise) = read_rates(reader, kind, horizon, data_weight, data, model)?;
        let optimizer = Self {
            steps: horizon.steps,
            stop_at_loss: reader.optional_number("optimizer.stop_at_loss", Allowed::Positive)?,
            batch_size,
            sampler,
            step_size,
            noise,
            data_weight,
            weight_decay: reader.number("optimizer.weight_decay", Allowed::NonNegative, 0.0)?,
            momentum: reader.number("optimizer.momentum", Allowed::BelowOne, usual_momentum)?,
            adam: (kind == OptimizerKind::Adam).then(|| read_adam(reader)).transpose()?,
            warmup: reader.optional_count("optimizer.warmup", 0)?.filter(|&steps| steps > 1),
            average: reader.unless_zero("optimizer.average", Allowed::BelowOne)?,
            clip: reader.optional_number("optimizer.clip", Allowed::Positive)?,
            l1: reader.number("optimizer.l1", Allowed::NonNegative, 0.0)?,
            max_norm: reader.optional_number("optimizer.max_norm", Allowed::Positive)?,
        };
        let certifiable = optimizer.l1 == 0.0
            && optimizer.max_norm.is_none()
            && optimizer.rates(horizon.steps - 1, n).noise_std as f32 > 0.0;
        if data_weight.is_some() && !certifiable {
            let problem = "it steers by the certificate, which needs noise at the last step and \
                           neither l1 nor max_norm";
            return Err(reader.error("optimizer.data_weight", problem));
        }
        Ok(optimizer)
    }
}

fn read_adam(reader: &mut Reader) -> Result<Adam> {
    const KEY: &str = "optimizer.betas";
    let betas = <[f64; 2]>::try_from(reader.or(KEY, vec![0.9, 0.999])?).ok();
    let betas = betas.filter(|betas| betas.iter().all(|beta| (0.0..1.0).contains(beta)));
    let betas = betas
        .ok_or_else(|| reader.error(KEY, "it must be two numbers, each at least 0 and below 1"))?;
    let epsilon = reader.number("optimizer.epsilon", Allowed::Positive, 1e-8)?;
    if !(epsilon as f32).is_normal() {
        return Err(reader
            .error("optimizer.epsilon", "it must be at least 1.2e-38, since training is in f32"));
    }
    Ok(Adam { betas, epsilon })
}

fn read_batch_size(reader: &mut Reader, n: usize) -> Result<usize> {
    const KEY: &str = "optimizer.batch_size";
    let Some(setting) = reader.given(KEY) else {
        return Ok(reader.default(KEY, USUAL_BATCH.min(n)));
    };
    reader.record(KEY, &setting.value);
    match whole_number(&setting.value) {
        _ if setting.value.as_str() == Some("full") => Ok(n),
        Some(size) if size > n => {
            Err(reader.error(KEY, format!(r#"there are only {n} training examples; try "full""#)))
        }
        Some(size) if size > 0 => Ok(size),
        _ => Err(reader.error(KEY, r#"it must be a whole number above 0, or "full""#)),
    }
}

fn read_steps(reader: &mut Reader, steps_per_epoch: usize, usual: usize) -> Result<usize> {
    let (key, steps) = match reader.optional_number("optimizer.epochs", Allowed::Positive)? {
        Some(epochs) => {
            ("optimizer.epochs", ((epochs * steps_per_epoch as f64).round() as usize).max(1))
        }
        None => ("optimizer.steps", reader.count("optimizer.steps", 1, usual)?),
    };
    if steps > MAX_STEPS {
        return Err(reader.error(key, format!("that is more than the limit of {MAX_STEPS} steps")));
    }
    Ok(steps)
}

fn read_data_weight(reader: &mut Reader, horizon: Horizon, n: usize) -> Result<Option<f64>> {
    const KEY: &str = "optimizer.data_weight";
    match Schedule::read(reader, KEY, Allowed::Positive, horizon, Some(n)) {
        Ok(None) => Ok(None),
        Ok(Some(Schedule::Constant { value })) => Ok(Some(value)),
        _ => Err(reader.error(
            KEY,
            r#"it must be a number above 0, or a multiple of the data's size like "0.5n""#,
        )),
    }
}
