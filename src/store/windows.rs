//! The numbers of each step, as TensorBoard gets them.

use super::events::EventFile;
use crate::base::error::Result;

/// Each per-step tag, and the tag of its maximum over a window where a spike would matter.
const STEP_TAGS: [(&str, Option<&str>); 8] = [
    ("step/step_size", None),
    ("step/noise_std", None),
    ("step/loss", Some("window_max/loss")),
    ("step/grad_norm", Some("window_max/grad_norm")),
    ("step/drift_norm", Some("window_max/drift_norm")),
    ("step/example_grad_norm", None),
    ("step/example_grad_norm_max", Some("window_max/example_grad_norm_max")),
    ("diagnostic/running_log_ratio_is_no_certificate", None),
];

/// The sum and the maximum of one tag over a window.
type Pooled = Option<(f64, f64)>;

pub struct Windows {
    steps: usize,
    window: usize,
    pooled: [Pooled; STEP_TAGS.len()],
}

impl Windows {
    /// More `steps` than `points` are logged as windows, each with its mean and its maximum.
    pub fn new(steps: usize, points: usize) -> Self {
        Self { steps, window: steps.div_ceil(points), pooled: Default::default() }
    }

    /// `values` are in the order of [`STEP_TAGS`].
    pub fn add(
        &mut self,
        file: &mut EventFile,
        step: usize,
        values: [Option<f64>; STEP_TAGS.len()],
    ) -> Result<()> {
        for (pooled, value) in self.pooled.iter_mut().zip(values) {
            *pooled = value.map(|value| {
                pooled.map_or((value, value), |(sum, max)| (sum + value, value.max(max)))
            });
        }
        let is_last = (step + 1).is_multiple_of(self.window) || step + 1 == self.steps;
        if is_last { self.end(file, step) } else { Ok(()) }
    }

    /// Logs the steps of the window that ends at `step`, unless that is done.
    pub fn end(&mut self, file: &mut EventFile, step: usize) -> Result<()> {
        let pooled = std::mem::take(&mut self.pooled);
        if pooled.iter().all(Option::is_none) {
            return Ok(());
        }
        let count = step % self.window + 1;
        let pooled =
            STEP_TAGS.iter().zip(pooled).filter_map(|(tags, pooled)| Some((tags, pooled?)));
        let scalars = pooled.flat_map(|(&(tag, max_tag), (sum, max))| {
            let largest = if self.window > 1 { max_tag.map(|tag| (tag, max)) } else { None };
            [Some((tag, sum / count as f64)), largest]
        });
        file.scalars(step, scalars.flatten())
    }
}
