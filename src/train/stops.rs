//! The steps at which training pauses: to evaluate, to keep the weights, or to see if it may end.

use serde::Deserialize;

use super::Descent;
use crate::base::error::Result;
use crate::settings::Reader;

const MOST_KEPT: usize = 10_000;
/// The training loss is checked once an epoch, but no more often than this.
const LEAST_STEPS_BETWEEN_CHECKS: usize = 50;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spaced {
    every: std::num::NonZero<usize>,
    from: Option<usize>,
}

/// `log.keep`, for a run of so many `steps`. The last step's weights are kept anyway.
pub(super) fn read_keep(reader: &mut Reader, steps: usize) -> Result<Vec<usize>> {
    const KEY: &str = "log.keep";
    let Some(setting) = reader.given(KEY) else { return Ok(Vec::new()) };
    reader.record(KEY, &setting.value);
    let mut kept: Vec<usize> =
        match (setting.value.clone().try_into(), setting.value.clone().try_into()) {
            (Ok(listed), _) => listed,
            (_, Ok(Spaced { every, from })) => (from.unwrap_or(every.get())..steps)
                .step_by(every.get())
                .take(MOST_KEPT + 1)
                .collect(),
            _ => {
                let forms = "a list of steps, or a table like { every = 100, from = 2000 }";
                return Err(reader.error(KEY, format!("it must be {forms}")));
            }
        };
    if kept.iter().any(|&step| step > steps) {
        return Err(reader.error(KEY, format!("the run has only {steps} steps")));
    } else if kept.len() > MOST_KEPT {
        return Err(reader.error(KEY, format!("the limit is {MOST_KEPT} steps")));
    }
    kept.retain(|&step| step < steps);
    kept.sort_unstable();
    kept.dedup();
    Ok(kept)
}

/// The pauses of one run.
pub struct Stops<'a> {
    descent: &'a Descent,
    evaluations: Vec<usize>,
    steps_between_checks: Option<usize>,
}

impl<'a> Stops<'a> {
    pub fn of(descent: &'a Descent) -> Self {
        let epoch = descent.data.train_size.div_ceil(descent.optimizer.batch_size);
        let between = epoch.max(LEAST_STEPS_BETWEEN_CHECKS);
        let steps_between_checks = descent.optimizer.stop_at_loss.map(|_| between);
        Self { descent, evaluations: descent.evaluation_steps(), steps_between_checks }
    }

    /// The first at or after `step`, unless the run is over by then.
    pub fn first_from(&self, step: usize) -> Option<usize> {
        let next = |steps: &[usize]| steps.get(steps.partition_point(|&it| it < step)).copied();
        let check = self.steps_between_checks.map(|between| step.next_multiple_of(between));
        let evaluation = next(&self.evaluations)?;
        Some(next(&self.descent.keep).into_iter().chain(check).fold(evaluation, usize::min))
    }

    pub fn evaluates(&self, step: usize) -> bool {
        self.evaluations.binary_search(&step).is_ok()
    }

    /// The training loss that ends the run at `step`, if that is checked there.
    pub fn loss_to_end(&self, step: usize) -> Option<f64> {
        let is_checked = step > 0 && step.is_multiple_of(self.steps_between_checks?);
        if is_checked { self.descent.optimizer.stop_at_loss } else { None }
    }
}
