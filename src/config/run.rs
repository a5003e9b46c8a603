//! The settings of one run, typed and checked.

use rand::seq::SliceRandom;
use serde::Serialize;

use super::model::ModelConfig;
use super::optimizer::OptimizerConfig;
use super::reader::{Allowed, Reader};
use super::twin::TwinConfig;
use crate::data::{DataConfig, DataFacts, Loader};
use crate::engine::{Device, EngineKind};
use crate::error::{Result, bad_input};
use crate::interpolation::Interpolation;
use crate::model::{Loss, ModelKind};
use crate::random::Stream;

/// Past this, a run's share of δ could be too small for an f64.
const MOST_TRIALS: f64 = 1e200;
const MOST_DRAWS: usize = 100_000_000;
/// Each certificate keeps a vector as long as the weights, and updates it at every step.
const MOST_CERTIFICATES: usize = 1_000;

/// Serializes to what identifies a run, so whatever does not change its training is skipped.
///
/// Null, `false` and empty entries do not count towards the identity. A new field must be one of those by default, or
/// stored runs will no longer be found.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunConfig {
    pub seed: u64,
    pub data: DataConfig,
    pub model: ModelConfig,
    pub optimizer: OptimizerConfig,
    pub bounds: BoundsConfig,
    pub twin: Option<TwinConfig>,
    pub log: LogConfig,
    pub engine: EngineConfig,
    /// For a run that is solved. Its model then only codes the targets, and its optimizer takes no step.
    pub interpolation: Option<Interpolation>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BoundsConfig {
    #[serde(skip)]
    pub delta: f64,
    /// How many settings were tried on this data; δ is divided among them.
    #[serde(skip)]
    pub trials: f64,
    /// The share of the examples that the starting weights are learnt on.
    pub prior_fraction: Option<f64>,
    /// Steps before the last that get a certificate of their own, rising.
    pub certify_at: Vec<usize>,
    /// Draws of the weights for `pac-bayes-gaussian`. `None` for as many as cost little beside the training.
    pub draws: Option<usize>,
    /// What the user says of the loss's constants.
    #[serde(skip)]
    pub lipschitz: Option<f64>,
    #[serde(skip)]
    pub smoothness: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogConfig {
    /// Steps per row of `trace.csv`.
    #[serde(skip)]
    pub every: usize,
    #[serde(skip)]
    pub evals: usize,
    /// `None` to space checkpoints by what they cost.
    #[serde(skip)]
    pub checkpoint_seconds: Option<f64>,
    /// Measure per-example gradient norms even for convolutions, where they cost extra.
    pub example_norms: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct EngineConfig {
    pub kind: EngineKind,
    pub device: Device,
}

impl RunConfig {
    /// Reads every section. Some defaults depend on the data, which is loaded for that.
    pub fn read(reader: &mut Reader, loader: &Loader, seed: u64) -> Result<(Self, DataFacts)> {
        let (data, facts) = loader.resolve(reader, seed)?;
        if let Some(interpolation) = Interpolation::read(reader, &facts)? {
            return Ok((Self::solved(reader, seed, data, interpolation)?, facts));
        }
        let model = ModelConfig::read(reader, facts.shape, facts.task)?;
        let optimizer = OptimizerConfig::read(reader, &facts, &model)?;
        if model.batch_norm && optimizer.clip.is_some() {
            return Err(reader.error("optimizer.clip", "batch norm leaves no gradient per example to clip"));
        }
        let bounds = BoundsConfig::read(reader, optimizer.steps, facts.train_size)?;
        let twin = TwinConfig::read(reader, &facts, &bounds)?;
        let log = LogConfig {
            every: reader.count("log.every", 1, 1)?,
            evals: reader.count("log.evals", 1, 20)?,
            checkpoint_seconds: reader.optional_number("log.checkpoint_seconds", Allowed::NonNegative)?,
            example_norms: reader.or("log.example_norms", false)?,
        };
        let engine = EngineConfig::read(reader, model.kind == ModelKind::Custom)?;
        Ok((Self { seed, data, model, optimizer, bounds, twin, log, engine, interpolation: None }, facts))
    }

    /// For each training example, whether the start is learnt on it.
    pub fn prior_split(&self, train_size: usize) -> Vec<bool> {
        let mut in_prior = vec![false; train_size];
        if self.bounds.prior_fraction.is_some() {
            in_prior[..self.bounds.prior_size(train_size)].fill(true);
            in_prior.shuffle(&mut Stream::new(self.data.seed, "prior split").rng());
        }
        in_prior
    }

    fn solved(reader: &mut Reader, seed: u64, data: DataConfig, interpolation: Interpolation) -> Result<Self> {
        Ok(Self {
            seed,
            data,
            model: ModelConfig { loss: Loss::Squared, ..ModelConfig::of_kind(ModelKind::Linear) },
            optimizer: OptimizerConfig::IDLE,
            bounds: BoundsConfig::read(reader, 0, 0)?,
            twin: None,
            log: LogConfig { every: 1, evals: 1, checkpoint_seconds: None, example_norms: false },
            engine: EngineConfig { kind: EngineKind::Native, device: Device::Cpu },
            interpolation: Some(interpolation),
        })
    }
}

impl BoundsConfig {
    fn read(reader: &mut Reader, steps: usize, train_size: usize) -> Result<Self> {
        let mut bounds = Self {
            delta: reader.number("bounds.delta", Allowed::Fraction, 0.05)?,
            trials: read_trials(reader)?,
            prior_fraction: reader.optional_number("bounds.prior_fraction", Allowed::BelowOne)?.filter(|&f| f > 0.0),
            certify_at: reader.counts("bounds.certify_at", &[])?,
            draws: reader.optional_count("bounds.draws", 0)?,
            lipschitz: reader.optional_number("bounds.lipschitz", Allowed::Positive)?,
            smoothness: reader.optional_number("bounds.smoothness", Allowed::NonNegative)?,
        };
        if bounds.draws.is_some_and(|draws| draws > MOST_DRAWS) {
            return Err(reader.error("bounds.draws", format!("the limit is {MOST_DRAWS}")));
        }
        if bounds.prior_fraction.is_some() && !(1..train_size).contains(&bounds.prior_size(train_size)) {
            let problem =
                format!("of {train_size} examples, that leaves none to learn the start on or none to certify");
            return Err(reader.error("bounds.prior_fraction", problem));
        }
        if bounds.certify_at.iter().any(|&step| step > steps) {
            return Err(reader.error("bounds.certify_at", format!("the run has only {steps} steps")));
        }
        bounds.certify_at.retain(|&step| step < steps);
        bounds.certify_at.sort_unstable();
        bounds.certify_at.dedup();
        if bounds.certify_at.len() > MOST_CERTIFICATES {
            let count = bounds.certify_at.len();
            bad_input!("bounds.certify_at has {count} steps, past the limit of {MOST_CERTIFICATES}");
        }
        Ok(bounds)
    }

    /// How many of the training examples the start is learnt on.
    pub fn prior_size(&self, train_size: usize) -> usize {
        (self.prior_fraction.unwrap_or(0.0) * train_size as f64).round() as usize
    }
}

/// Paying for every setting that a search might have reached takes more than a whole number holds.
fn read_trials(reader: &mut Reader) -> Result<f64> {
    const KEY: &str = "bounds.trials";
    let Some(toml::Value::Float(trials @ 1e15..)) = reader.given(KEY).map(|setting| &setting.value) else {
        return Ok(reader.count(KEY, 1, 1)? as f64);
    };
    if *trials > MOST_TRIALS {
        return Err(reader.error(KEY, format!("the limit is {MOST_TRIALS:e}")));
    }
    Ok(reader.default(KEY, *trials))
}

impl EngineConfig {
    fn read(reader: &mut Reader, custom: bool) -> Result<Self> {
        let kind = reader.or("engine.kind", EngineKind::Auto)?;
        let device = reader.or("engine.device", Device::Cpu)?;
        let kind = match kind {
            EngineKind::Native if custom => return Err(reader.error("engine.kind", "only candle runs a custom model")),
            EngineKind::Auto if custom => EngineKind::Candle,
            EngineKind::Auto => EngineKind::Native,
            _ => kind,
        };
        Ok(Self { kind, device })
    }
}
