//! A certificate from one run of SGLD, for the weights that it returns. It is proved in `docs/bounds.md`.

use super::evidence::{Evidence, Verdict, require};
use super::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgld-certificate",
    controls: Controls::Error,
    form: Form::Risk,
    holds: Holds::Probability,
    classifier: Classifier::Weights,
    data_free: false,
    evaluate,
};

/// `r` shrinks as the noise grows. Past this total, `‖r‖²` can underflow while `τ² ‖r‖²` still matters, leaving `Λ` too small.
const MOST_VARIANCE: f64 = 1e20;

fn evaluate(run: &Evidence) -> Verdict {
    let training = run.training;
    run.noisy()?;
    run.fixed_length()?;
    run.unconstrained()?;
    // Training is in f32, where a smaller number is no noise at all.
    let ends_noisy = run.steps.last().is_some_and(|step| step.noise_std >= f64::from(f32::MIN_POSITIVE));
    require(ends_noisy, "it needs noise at the last step; keep optimizer.noise_std above 0")?;
    let decayed = |variance: f64, step_size: f64| variance * (1.0 - step_size * training.weight_decay).powi(2);
    let variance =
        run.steps.iter().fold(0.0, |variance, step| decayed(variance, step.step_size) + step.noise_std.powi(2));
    let overgrown = "the noise grows past what f32 can account for; lower optimizer.step_size or optimizer.noise_std";
    require(variance <= MOST_VARIANCE, overgrown)?;
    // The gradient's norm would not show that the loop ever looked at the update that it really made.
    let unmeasured = "the log has no drift_norm column, so Λ may not be that of the steps really taken";
    require(!training.foreign || training.logs_drift, unmeasured)?;
    let log_ratio = run.observed.log_ratio.ok_or(match training.foreign {
        true => "the log has no log_ratio column",
        false => "no certificate was declared for this step; add it to bounds.certify_at",
    })?;
    Ok(run.pac_bayes(log_ratio, run.delta() / training.certificates as f64)?.term("log_ratio", log_ratio))
}
