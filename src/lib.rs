//! Trains small models with SGD and SGLD, and puts generalization bounds beside the measured gap.

pub mod analysis;
pub mod bounds;
mod certify;
pub mod cluster;
pub mod config;
pub mod data;
pub mod engine;
mod error;
pub mod figure;
mod footprint;
pub mod interpolation;
pub mod memory;
pub mod model;
pub mod names;
mod plan;
mod predict;
pub mod random;
pub mod report;
mod runner;
mod searches;
pub mod store;
mod summary;
pub mod theory;
pub mod train;
pub mod validity;

pub use analysis as repeats;
use gengap_kernel as kernel;

pub use certify::{Certificate, Search, certify};
pub use config::Experiment;
pub use error::{Error, Result};
pub use plan::{Plan, Run};
pub use predict::{Answer, Prediction, Predictor};
pub use runner::{Observer, Options};
pub use summary::{FORMAT, Status, Summary};
