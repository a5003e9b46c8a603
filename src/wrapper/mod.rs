//! The books of a certificate for a training loop that is the user's own.
//!
//! The Python package moves the tensors, and reports what it sees of them. Everything that a
//! theorem rests on is decided here.

mod fault;
mod noise;
mod picking;

use gengap_bounds::{self as bounds, BoundResult, History, Observed, Standing, Training};
use serde::{Deserialize, Serialize};

pub use fault::Fault;
pub use noise::{Errors, NoiseAccount, NoisePlan, StepMeasures, StepTerms};
pub use picking::{PickAccount, PickPlan};

use crate::base::error::{Result, bad_input};

/// The confidence that is asked of a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    /// The chance that it may fail.
    pub delta: f64,
    /// How many settings and seeds share that.
    pub trials: f64,
}

impl Level {
    /// A training of so many examples, which the wrapper has watched.
    fn training(self, train_size: usize) -> Result<Training> {
        let Self { delta, trials } = self;
        if !(delta > 1e-100 && delta < 1.0) {
            bad_input!("delta is {delta}, and must lie between 0 and 1");
        } else if !(1.0..=1e200).contains(&trials) {
            bad_input!("trials is {trials}, and must be from 1 to 1e200");
        }
        Ok(Training { delta, trials, foreign: false, ..Training::foreign(train_size) })
    }
}

/// The bound `id`, withheld if there is a `fault`. The wrapper has not watched for what any other
/// bound assumes.
fn judged(
    id: &str,
    training: &Training,
    history: &History,
    observed: &Observed,
    fault: Option<&Fault>,
) -> BoundResult {
    let results = bounds::evaluate(training, history, observed);
    let result = results.into_iter().find(|result| result.id == id).expect("the bound exists");
    let Some(fault) = fault else { return result };
    BoundResult {
        standing: Standing::NotApplicable,
        reason: Some(fault.to_string()),
        value: None,
        measured: None,
        vacuous: false,
        terms: Default::default(),
        ..result
    }
}

/// Reads what an account's `state` returned.
fn restored<T: serde::de::DeserializeOwned>(state: &str) -> Result<T> {
    serde_json::from_str(state).or_else(|problem| bad_input!("the state is damaged: {problem}"))
}
