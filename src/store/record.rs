//! What a run has measured, apart from its steps. Nothing here depends on δ, so the bounds can be evaluated again.

use serde::{Deserialize, Serialize};

use crate::bounds::{Extent, Observed, Perturbed};
use crate::train::Evaluation;
use crate::validity::TrueError;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Steps done.
    pub steps: usize,
    pub diverged: bool,
    pub train_seconds: f64,
    pub majority_error: Option<f64>,
    pub extent: Option<Extent>,
    /// Measured of the final weights.
    pub perturbed: Option<Perturbed>,
    pub true_error: Option<TrueError>,
    /// See [`crate::data::Dataset::preprocessing`].
    pub preprocessing: serde_json::Value,
    pub evaluations: Vec<Evaluation>,
}

impl Record {
    /// What the bounds read of one of the evaluations.
    pub fn observed(&self, evaluation: &Evaluation) -> Observed {
        let perturbed = if evaluation.step == self.steps { self.perturbed } else { None };
        Observed { extent: self.extent, perturbed, ..evaluation.observed() }
    }

    /// The first evaluation at 99% training accuracy.
    pub fn steps_to_fit(&self) -> Option<usize> {
        let fits = |evaluation: &&Evaluation| evaluation.train.error.is_some_and(|error| error <= 0.01);
        self.evaluations.iter().find(fits).map(|evaluation| evaluation.step)
    }
}
