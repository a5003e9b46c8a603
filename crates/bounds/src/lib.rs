//! Generalization bounds, as pure functions of a description of training and of what it measured.
//!
//! A [`Training`] lists every [`Ingredient`] of how the weights moved, and each bound says of every
//! ingredient whether it covers it. So a new one does not compile until all have answered.
//! gengap's `docs/bounds.md` has the statements and the proofs.
//!
//! ```
//! use gengap_bounds::{History, Observed, Score, Training, evaluate};
//!
//! // No mistake on 100 test examples, after training that nothing else is known of.
//! let training = Training { test_size: 100, ..Training::foreign(1000) };
//! let test = Some(Score { loss: 0.0, error: Some(0.0) });
//! let observed = Observed { test, ..Observed::default() };
//! let results = evaluate(&training, &History::default(), &observed);
//! let holdout = results.iter().find(|result| result.id == "holdout").unwrap();
//! assert!((holdout.value.unwrap() - (1.0 - 0.05_f64.powf(0.01))).abs() < 1e-9);
//! ```

#![deny(missing_docs, unsafe_code)]

mod arithmetic;
mod bound;
mod constants;
mod evidence;
mod history;
mod ledger;
mod observed;
mod reasons;
mod result;
#[cfg(test)]
mod tests;
mod theorems;
mod training;

pub use arithmetic::{Counted, binomial_upper_limit, compression_limit, kl, kl_inverse};
pub use bound::{
    Bound, before_training, distance_bound, evaluate, evaluate_without_steps, wanted_measurements,
};
pub use history::{History, Rates};
pub use ledger::{CertificateSums, Ledger, Terms};
pub use observed::{Compression, Extent, Measurement, Measurements, Observed, Score, WithRepeats};
pub use result::{BoundResult, Classifier, Controls, Form, Holds, Standing};
pub use theorems::*;
pub use training::{Architecture, DriftNorms, Ingredient, Loss, RowFacts, Supplied, Training};
