//! Tries a setting on part of the training examples, and leaves no trace of it.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Descent, Marks, StepRecord, new_chain};
use crate::base::error::{Error, Result};
use crate::data::Dataset;

/// Trains on the examples marked in `is_trained`, and returns the margins of the others. All are -∞
/// if it diverges. `advanced` hears of each block of steps.
pub fn validate(
    descent: &Descent,
    data: &Dataset,
    is_trained: &[bool],
    stop: &AtomicBool,
    advanced: impl Fn(usize),
) -> Result<Vec<f32>> {
    let model = &descent.model;
    let steps = descent.optimizer.steps;
    let others = data.train.examples.select(|row| !is_trained[row]);

    let mut chain = new_chain(descent, data, descent.initial_state(), Some(is_trained))?;
    while chain.step() < steps {
        if stop.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        let taken = chain.advance(steps)?;
        advanced(taken.len());
        if !taken.iter().all(StepRecord::is_finite) {
            advanced(steps - chain.step());
            return Ok(vec![f32::NEG_INFINITY; others.len()]);
        }
    }
    Ok(Marks::of(chain.engine(), model, &others, stop)?.margins)
}
