//! Engines supply gradients and one update kernel. Schedules, samplers, bounds and logs live outside them.

mod candle;
#[cfg(feature = "cuda")]
#[allow(unsafe_code, reason = "it calls CUDA's libraries")]
mod cuda;
mod native;
mod step;
#[cfg(test)]
mod tests;
pub mod update;

use serde::{Deserialize, Serialize};

pub(crate) use candle::probe;
pub(crate) use cuda::check_gpu;
pub(crate) use native::activate;
pub use step::*;

use crate::config::EngineConfig;
use crate::data::TrainingSet;
use crate::error::Result;
use crate::model::Model;

pub trait Engine: Send {
    /// Takes the steps of `block`, and appends what it measured to `measured`.
    fn run(&mut self, block: &Block, measured: &mut Measured) -> Result<()>;

    /// The model's outputs for `inputs`, one example after another. Batch norm uses its running statistics.
    fn outputs(&mut self, inputs: &[f32]) -> Result<Vec<f32>>;

    fn state(&self) -> Result<State>;

    fn restore(&mut self, state: &State) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EngineKind {
    /// Candle for a custom model, otherwise native.
    Auto,
    Native,
    Candle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Device {
    Cpu,
    Cuda,
}

/// What an engine is built from.
pub struct Setup {
    pub model: Model,
    pub rule: Rule,
    pub data: TrainingSet,
    pub state: State,
}

impl Rule {
    /// Whether an engine reports per-example gradient norms for `model`. Batch norm leaves none.
    pub fn reports_example_norms(&self, model: &Model) -> bool {
        model.is_dense() || model.statistics.is_empty() && (self.example_norms || self.clip.is_some())
    }
}

/// The engine that `config` asks for. It works on the threads of the rayon pool that it is called from.
pub fn create(config: &EngineConfig, setup: Setup) -> Result<Box<dyn Engine>> {
    match (config.device, config.kind) {
        (Device::Cpu, EngineKind::Auto | EngineKind::Native) => Ok(Box::new(native::Native::new(setup))),
        (Device::Cpu, EngineKind::Candle) => Ok(Box::new(candle::CandleEngine::new(setup)?)),
        (Device::Cuda, kind) => cuda::create(kind, setup),
    }
}

/// Stands in for the GPU engines in a build without them.
#[cfg(not(feature = "cuda"))]
mod cuda {
    use super::{Engine, EngineKind, Result, Setup};

    const MISSING: &str = "engine.device is \"cuda\", but this build of gengap has no GPU support. To get one that has, \
        install CUDA 13 and cuDNN 9, and run `CUDA_COMPUTE_CAP=90 cargo install --path . --locked --features cuda` in \
        the source folder; docs/gpu.md has the details";

    pub fn check_gpu() -> Result<()> {
        Err(crate::Error::Input(MISSING.into()))
    }

    pub fn create(_: EngineKind, _: Setup) -> Result<Box<dyn Engine>> {
        Err(crate::Error::Input(MISSING.into()))
    }
}
