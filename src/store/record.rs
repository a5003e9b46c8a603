//! What a run has measured, apart from its steps. Nothing here depends on δ, so the bounds can be evaluated again.

use serde::{Deserialize, Serialize};

use super::Checksums;
use crate::bounds::{Extent, Observed, Perturbed};
use crate::plan::Run;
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
    /// Of the steps done, and of the final weights. Empty in format 1.
    #[serde(default)]
    pub files: Checksums,
}

impl Record {
    /// What the bounds read of one of the evaluations.
    pub fn observed(&self, evaluation: &Evaluation) -> Observed {
        let perturbed = if evaluation.step == self.steps { self.perturbed } else { None };
        Observed { extent: self.extent, perturbed, ..evaluation.observed() }
    }

    /// The evaluations that `run` asks for. An earlier `log.evals` may have left others.
    pub fn evaluations_of(&self, run: &Run) -> impl Iterator<Item = &Evaluation> {
        let wanted = run.evaluation_steps();
        self.evaluations.iter().filter(move |evaluation| wanted.binary_search(&evaluation.step).is_ok())
    }

    /// Whether no evaluation that `run` asks for was passed over.
    pub fn has_evaluations_of(&self, run: &Run) -> bool {
        let is_made = |step: usize| self.evaluations.binary_search_by_key(&step, |made| made.step).is_ok();
        run.evaluation_steps().into_iter().take_while(|&step| step < self.steps).all(is_made)
    }

    /// The first evaluation at 99% training accuracy.
    pub fn steps_to_fit(&self, run: &Run) -> Option<usize> {
        let fits = |evaluation: &&Evaluation| evaluation.train.error.is_some_and(|error| error <= 0.01);
        self.evaluations_of(run).find(fits).map(|evaluation| evaluation.step)
    }
}
