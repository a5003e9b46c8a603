//! PAC-Bayes for a Gaussian around the last weights, against one around the first.

use super::arithmetic::{Counted, kl_inverse};
use super::evidence::{Evidence, Verdict};
use super::{Bound, Classifier, Controls, Form, Holds, Perturbed};

pub(super) const BOUND: Bound = Bound {
    id: "pac-bayes-gaussian",
    controls: Controls::Error,
    form: Form::Risk,
    holds: Holds::Probability,
    classifier: Classifier::Stochastic,
    data_free: false,
    evaluate,
};

fn evaluate(run: &Evidence) -> Verdict {
    run.counted()?;
    let perturbed = run.observed.perturbed.ok_or("it needs draws around the final weights; unset bounds.draws")?;
    let delta = run.delta();
    let risk = |counted, train_error| Perturbed { train_error, ..perturbed }.risk(counted, delta);
    let finding = run.on_counted(perturbed.train_error, run.with_repeats().and(perturbed.with_repeats), risk)?;
    let vote_bound = (2.0 * finding.value).min(1.0);
    Ok(finding
        .term("std", perturbed.std)
        .term("grid_size", perturbed.grid_size)
        .term("kl", perturbed.kl())
        .term("draws", perturbed.draws)
        .term("vote_bound", vote_bound)
        .term("vote_error", perturbed.vote_error)
        .term("delta", delta))
}

impl Perturbed {
    fn kl(&self) -> f64 {
        self.squared_distance / (2.0 * self.std.powi(2))
    }

    /// Half of `delta` covers the draws, and the grid shares the other half.
    pub fn risk(&self, counted: Counted, delta: f64) -> f64 {
        let error = kl_inverse(self.train_error, (2f64.ln() - delta.ln()) / self.draws as f64);
        counted.risk(error, self.kl(), delta / (2 * self.grid_size) as f64)
    }
}
