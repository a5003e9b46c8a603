//! Trains small models with SGD and SGLD, and puts generalization bounds beside the measured gap.

pub mod bounds;
mod certify;
pub mod cluster;
pub mod config;
pub mod data;
pub mod engine;
mod error;
pub mod figure;
pub mod interpolation;
pub mod model;
pub mod names;
mod plan;
mod predict;
pub mod random;
pub mod repeats;
pub mod report;
mod runner;
pub mod store;
mod summary;
pub mod theory;
pub mod train;
pub mod validity;

use gengap_kernel as kernel;

pub use certify::{Certificate, Search, certify};
pub use config::Experiment;
pub use error::{Error, Result};
pub use plan::{Plan, Run};
pub use predict::{Answer, Prediction, Predictor};
pub use runner::{Observer, Options};
pub use summary::{FORMAT, Status, Summary};
