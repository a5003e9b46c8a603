//! Stability of SGD on a convex loss, with the gradients that the run met in place of their limit
//! (ours, after Lei and Ying, 2020).

use super::sgd_convex::covers;
use crate::evidence::{Evidence, Finding, Verdict};
use crate::history::LoggedStep;
use crate::reasons::Doubt;
use crate::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "sgd-convex-observed",
    statement: "As the two bounds for convex losses, with the gradient norms that the run met \
                in place of one factor L, so that it follows the labels (after Lei and Ying, \
                2020).",
    controls: Controls::Loss,
    form: Form::Gap,
    holds: Holds::Expectation,
    classifier: Classifier::Weights,
    data_free: false,
    asks: &[],
    covers,
    evaluate,
};

fn evaluate(run: &Evidence) -> Verdict {
    let decay = run.training.weight_decay;
    run.convex()?;
    let loss = run.smooth_loss()?;
    run.steps_within(2.0 / (loss.smoothness + decay), "2/(M + λ)")?;
    run.example_norms()?;
    let contracts = run.steps_within(2.0 / (loss.smoothness + 2.0 * decay), "2/(M + 2λ)").is_ok();
    let kept = |step: &LoggedStep| if contracts { 1.0 - step.step_size * decay } else { 1.0 };
    // The root mean square of the examples' gradient norms is no smaller than their mean.
    let push = |step: &LoggedStep| 2.0 * step.step_size * step.example_squared().sqrt() / run.n();
    let distance = run.steps.iter().fold(0.0, |distance, step| kept(step) * distance + push(step));
    Ok(Finding::new(loss.lipschitz * distance, Some(Doubt::OneRun))
        .term("lipschitz", loss.lipschitz)
        .term("observed_distance", distance)
        .term("n", run.training.train_size))
}
