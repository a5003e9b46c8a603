//! What a run has measured, apart from its steps. Nothing here depends on δ, so the bounds can be
//! evaluated again.

use serde::{Deserialize, Serialize};

use super::Checksums;
use super::folder::kept_weights;
use crate::train::{Descent, Evaluation, Pick};
use gengap_bounds::{Extent, Measurements, Observed};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Steps done.
    pub steps: usize,
    pub diverged: bool,
    /// Whether it ended on reaching `optimizer.stop_at_loss`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stopped: bool,
    pub train_seconds: f64,
    pub majority_error: Option<f64>,
    pub extent: Option<Extent>,
    /// See [`crate::data::Dataset::preprocessing`].
    pub preprocessing: serde_json::Value,
    pub evaluations: Vec<Evaluation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub picks: Vec<Pick>,
    /// Of the steps done, and of the final weights. Empty in format 1.
    #[serde(default)]
    pub files: Checksums,
}

impl Record {
    /// What the bounds read of one of the evaluations. Only the last has any `measurements`.
    pub fn observed(&self, evaluation: &Evaluation, measurements: Measurements) -> Observed {
        Observed { extent: self.extent, measurements, ..evaluation.observed() }
    }

    /// The evaluations that `descent` asks for. An earlier `log.evals` may have left others.
    pub fn evaluations_of(&self, descent: &Descent) -> impl Iterator<Item = &Evaluation> {
        let mut wanted = descent.evaluation_steps();
        if self.stopped {
            wanted.retain(|&step| step < self.steps);
            wanted.push(self.steps);
        }
        self.evaluations
            .iter()
            .filter(move |evaluation| wanted.binary_search(&evaluation.step).is_ok())
    }

    /// Whether no evaluation that `descent` asks for was passed over, nor weights to keep.
    pub fn has_evaluations_of(&self, descent: &Descent) -> bool {
        let is_made =
            |step: usize| self.evaluations.binary_search_by_key(&step, |made| made.step).is_ok();
        let is_kept = |step: usize| self.files.contains_key(&kept_weights(step));
        let is_past = |step: &usize| *step < self.steps;
        descent.evaluation_steps().into_iter().take_while(is_past).all(is_made)
            && descent.keep.iter().copied().take_while(is_past).all(is_kept)
    }

    /// The steps before the last whose weights were kept, rising.
    pub fn kept_steps(&self) -> Vec<usize> {
        let step = |name: &String| name.strip_prefix("weights-")?.split('.').next()?.parse().ok();
        let mut steps: Vec<usize> = self.files.keys().filter_map(step).collect();
        steps.sort_unstable();
        steps
    }

    /// The first evaluation at 99% training accuracy.
    pub fn steps_to_fit(&self, descent: &Descent) -> Option<usize> {
        let fits =
            |evaluation: &&Evaluation| evaluation.train.error.is_some_and(|error| error <= 0.01);
        self.evaluations_of(descent).find(fits).map(|evaluation| evaluation.step)
    }
}
