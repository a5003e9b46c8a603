//! Engines supply gradients and one update kernel. Schedules, samplers, bounds and logs live
//! outside them.

mod batch;
mod candle;
#[cfg(feature = "cuda")]
#[allow(unsafe_code, reason = "it calls CUDA's libraries")]
mod cuda;
mod ensemble;
mod native;
mod step;
#[cfg(test)]
mod tests;
mod tile;
pub mod update;
mod views;

use serde::{Deserialize, Serialize};

pub use candle::drop_in;
pub(crate) use candle::probe;
pub(crate) use native::activate;
pub use step::*;

use crate::base::error::{Result, bad_input};
use crate::data::TrainingSet;
use crate::model::Model;
use crate::settings::Reader;

pub trait Engine: Send {
    /// Takes the steps of `block`, and appends what it measured to `measured`.
    fn run(&mut self, block: &Block, measured: &mut Measured) -> Result<()>;

    /// The outputs of [`State::classifier`] for `inputs`, one example after another. Batch norm
    /// uses its running statistics.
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

/// The `[engine]` section.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct EngineConfig {
    pub kind: EngineKind,
    pub device: Device,
    #[serde(skip_serializing_if = "Precision::is_full")]
    pub precision: Precision,
}

impl EngineConfig {
    /// Whichever engine on the CPU suits the model.
    pub const ON_CPU: Self =
        Self { kind: EngineKind::Auto, device: Device::Cpu, precision: Precision::F32 };

    pub fn read(reader: &mut Reader, custom: bool) -> Result<Self> {
        let kind = reader.or("engine.kind", EngineKind::Auto)?;
        let device = reader.or("engine.device", Device::Cpu)?;
        let kind = match kind {
            EngineKind::Native if custom => {
                return Err(reader.error("engine.kind", "only candle runs a custom model"));
            }
            EngineKind::Auto if custom => EngineKind::Candle,
            EngineKind::Auto => EngineKind::Native,
            _ => kind,
        };
        let precision = reader.optional("engine.precision")?.unwrap_or(Precision::F32);
        if !precision.is_full() && (kind, device) != (EngineKind::Native, Device::Cpu) {
            return Err(
                reader.error("engine.precision", "only the native engine on the CPU has bf16")
            );
        }
        Ok(Self { kind, device, precision })
    }

    /// Says why this machine cannot train with it, if it cannot.
    pub fn check_machine(&self) -> Result<()> {
        if !(self.precision.is_full() || gengap_kernel::rounded::is_supported()) {
            bad_input!(r#"engine.precision is "bf16", but this CPU lacks AVX-512 BF16; use "f32""#);
        }
        if self.device == Device::Cuda { cuda::check_gpu() } else { Ok(()) }
    }
}

/// What an engine is built from.
pub struct Setup {
    pub model: Model,
    pub rule: Rule,
    pub data: TrainingSet,
    pub state: State,
}

/// The engine that `config` asks for. It works on the threads of the rayon pool that it is called
/// from.
pub fn create(config: &EngineConfig, setup: Setup) -> Result<Box<dyn Engine>> {
    let shape = setup.model.input;
    let views = setup.model.views.clone();
    let engine = match setup.model.ensemble {
        Some(_) => Box::new(ensemble::Members::new(setup, |net| of_one_net(config, net))?),
        None => of_one_net(config, setup)?,
    };
    Ok(if views.is_empty() { engine } else { Box::new(views::Viewed::new(engine, shape, &views)) })
}

fn of_one_net(config: &EngineConfig, setup: Setup) -> Result<Box<dyn Engine>> {
    Ok(match (config.device, config.kind) {
        (Device::Cpu, EngineKind::Auto | EngineKind::Native) => {
            Box::new(native::Native::new(setup))
        }
        (Device::Cpu, EngineKind::Candle) => Box::new(candle::CandleEngine::new(setup)?),
        (Device::Cuda, kind) => cuda::create(kind, setup)?,
    })
}

/// Stands in for the GPU engines in a build without them.
#[cfg(not(feature = "cuda"))]
mod cuda {
    use crate::engine::{Engine, EngineKind, Result, Setup};

    const MISSING: &str = "engine.device is \"cuda\", but this build of gengap has no GPU \
                           support. To get one that has, install CUDA 13 and cuDNN 9, and run \
                           `CUDA_COMPUTE_CAP=90 cargo install --path . --locked --features cuda` \
                           in the source folder; docs/gpu.md has the details";

    pub fn check_gpu() -> Result<()> {
        Err(crate::base::error::Error::Input(MISSING.into()))
    }

    pub fn create(_: EngineKind, _: Setup) -> Result<Box<dyn Engine>> {
        Err(crate::base::error::Error::Input(MISSING.into()))
    }
}
