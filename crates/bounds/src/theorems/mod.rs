//! A file for each bound: what it says, what training it covers, and its value.

// A catch-all arm would let a new ingredient through unasked.
#![deny(clippy::wildcard_enum_match_arm)]

mod cmi;
mod finite_class;
mod holdout;
mod margin;
mod pac_bayes_gaussian;
mod sgd_compression;
mod sgd_convex;
mod sgd_convex_observed;
mod sgd_nonconvex;
mod sgd_strongly_convex;
mod sgld_bayes_stability;
mod sgld_certificate;
mod sgld_incoherence;
mod sgld_pac_bayes;
mod sgld_pac_bayes_kl;
mod sgld_stability;
mod sgld_stability_sharp;
mod surrogate;
mod vc;

pub use cmi::Information;
pub use finite_class::finite_class_gap;
pub use holdout::holdout_limit;
pub use margin::Margins;
pub use pac_bayes_gaussian::Perturbed;
pub use sgld_incoherence::gradient_variance;
#[cfg(test)]
pub(crate) use sgld_pac_bayes_kl::divergences;
pub use surrogate::{Differences, Surrogate, SurrogateFault};
pub use vc::{relu_vc_dimension, vc_gap};

use crate::Bound;

/// Every bound, in the order that results list them.
pub const ALL: &[Bound] = &[
    sgd_convex::BOUND,
    sgd_strongly_convex::BOUND,
    sgd_convex_observed::BOUND,
    sgd_nonconvex::BOUND,
    sgd_compression::BOUND,
    sgld_stability::BOUND,
    sgld_stability_sharp::BOUND,
    sgld_bayes_stability::BOUND,
    sgld_incoherence::BOUND,
    sgld_pac_bayes::BOUND,
    sgld_pac_bayes_kl::BOUND,
    sgld_certificate::BOUND,
    pac_bayes_gaussian::BOUND,
    holdout::BOUND,
    surrogate::BOUND,
    cmi::BOUND,
    margin::BOUND,
    finite_class::BOUND,
    vc::BOUND,
];
