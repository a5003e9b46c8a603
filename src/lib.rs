//! Trains small models with SGD and SGLD, and puts generalization bounds beside the measured gap.
//!
//! An [`Experiment`] is a config with any changes to it. Its [`Plan`] lists the checked runs, and
//! running that trains what is missing, measures it and returns a [`Summary`] of each run, with
//! every bound's value or the reason why it has none.
//!
//! ```
//! use gengap::bounds::Standing;
//! use gengap::{Experiment, Options};
//!
//! # fn main() -> gengap::Result<()> {
//! # let scratch = tempfile::tempdir().unwrap();
//! # let folder = scratch.path();
//! let config = r#"
//!     data = { source = "gaussian-classes", separation = 4.0 }
//!     model.kind = "linear"
//!     optimizer.kind = "sgld"
//! "#;
//! let plan = Experiment::from_toml(config)?.set("optimizer.steps=1000")?.plan()?;
//! let summaries = plan.run(&Options::new(folder))?;
//!
//! let certificate = summaries[0].bound("sgld-certificate").expect("every bound is listed");
//! assert_eq!(certificate.standing, Standing::Certified);
//! assert!(certificate.value.is_some_and(|error| error < 0.2));
//!
//! let report = gengap::report::write(folder, &summaries)?;
//! assert!(report.page.is_file());
//! # Ok(())
//! # }
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | Train a config or a preset | [`Experiment::load`], [`Plan::run`] |
//! | Train a candle module of your own | [`Experiment::module`], [`layers`] |
//! | Get a guarantee for your own data | [`Experiment::of_data`], [`certify`] |
//! | Apply a finished run to new examples | [`Predictor`] |
//! | Follow or stop a long run | [`Observer`], [`Options::stop`] |
//! | Evaluate a theorem on numbers of your own | [`bounds`] |
//! | Write the HTML report, or draw in its style | [`report`], [`figure`] |
//! | Try the classical results | [`theory`] |
//!
//! A config's keys and the bounds' statements are in the `docs` folder of the source.
//!
//! # Errors
//!
//! Bad input is an [`Error`] that names its cause, never a panic. A run that fails or diverges says
//! so in its [`Summary::status`], and does not stop the others.
//!
//! # Features
//!
//! `cuda` lets `engine.device = "cuda"` train on an NVIDIA card.

#![deny(missing_docs, unsafe_code)]

// Each module uses only those above it, and a test holds them to that.
mod base;

mod settings;

pub mod data;

mod model;

mod engine;

mod train;

mod interpolation;

mod plan;

mod measure;

mod store;

mod analysis;

pub mod figure;

pub mod report;

pub mod theory;

mod run;

mod wrapper;

mod cli;

#[cfg(test)]
mod source_checks;

pub use base::error::{Error, Result};
pub use engine::drop_in as layers;
pub use gengap_bounds as bounds;
pub use plan::{Run, RunConfig};
pub use run::{
    Answer, Certificate, ClassLimit, Experiment, Guarantee, Observer, Options, Plan, Prediction,
    Predictor, Search, Shard, certify, export,
};
pub use store::{FORMAT, Status, Summary};

/// For gengap's own command, Python package, tests and benchmarks. Anything here may change.
#[doc(hidden)]
pub mod internal {
    pub use crate::analysis::{Quantity, Repeats, Tally, before_training};
    pub use crate::base::names::default_folder;
    pub use crate::base::random::Stream;
    pub use crate::cli::comparison::of as comparison;
    pub use crate::cli::main as command;
    pub use crate::engine::update::Updater;
    pub use crate::engine::{Measured, Rule, State, Step};
    pub use crate::model::{Model, ModelConfig, ModelKind};
    pub use crate::store::RunFolder;
    pub use crate::train::Trainer;
    pub use crate::wrapper::{
        Errors, Fault, Level, NoiseAccount, NoisePlan, PickAccount, PickPlan, StepMeasures,
        StepTerms,
    };
}
