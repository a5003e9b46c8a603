//! Carries out experiments: here or on a cluster, as a sweep or as a search, and predicts from
//! them.

mod archive;
mod certify;
mod estimate;
mod experiment;
mod export;
mod job;
mod log;
mod options;
mod plan;
mod predict;
mod session;
mod shard;
pub mod slurm;
mod solving;
mod threads;

pub use certify::{Certificate, ClassLimit, Guarantee, Search, certify};
pub use estimate::estimate_seconds;
pub use experiment::Experiment;
pub use export::export;
pub use options::{Observer, Options};
pub use plan::Plan;
pub use predict::{Answer, Prediction, Predictor};
pub use shard::Shard;
