//! What a wrapper can see a loop do that its theorem does not cover.

use serde::{Deserialize, Serialize};

/// Why a loop gets no certificate. Each text is the name of a tensor or of a layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each has its message")]
pub enum Fault {
    #[error("`{0}` changed outside step(); only the wrapper may move the weights")]
    ChangedOutsideStep(String),
    #[error("`{0}` changed outside the loop over the picker's batches")]
    ChangedOutsideLoop(String),
    #[error("`{0}` changed while examples were scored, so unpicked ones had a say in it")]
    ChangedInScoring(String),
    #[error(
        "`{0}` changed but is no parameter, so no noise covers it; use GroupNorm for batch norm, \
         parametrizations for weight norm, and keep activations outside the model"
    )]
    BufferChanged(String),
    #[error("`{0}` was trained but got no noise; give it to the optimizer before wrapping that")]
    Unnoised(String),
    #[error("`{0}` makes an example's output depend on the others in its batch")]
    CouplesExamples(String),
    #[error("in eval mode, an example's output depends on chance or on the others in its batch")]
    UnsteadyOutputs,
    #[error(
        "`{0}` shows earlier training; start afresh, or pass pretrained=True if that saw none of \
         these examples"
    )]
    TrainedBefore(String),
    #[error("the optimizer has state from earlier steps; wrap a new one")]
    UsedOptimizer,
    #[error(
        "the precision is too low to hold the noise: weights are rounded by {rounding:.1e}, and \
         the least noise_std is {noise_std:.1e}; use a wider type or more noise"
    )]
    LowPrecision { rounding: f64, noise_std: f64 },
    #[error("the run stopped after {done} of the {steps} steps that were declared")]
    StoppedEarly { done: usize, steps: usize },
    #[error("an earlier state was loaded, so the steps after it were chosen by their outcome")]
    Rewound,
    #[error(
        "the model's one output never changes sign; return a logit, which is positive for class \
         1, and not a probability"
    )]
    OutputOfOneSign,
    #[error("the moves knew the noise that was still to come; give the wrapper a seed of its own")]
    NoiseWasKnown,
    #[error("the weights stopped being finite at step {0}")]
    Diverged(usize),
}
