//! The few numbers of each step that the bounds read.

/// The step size and the noise's standard deviation at one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    /// `η`
    pub step_size: f64,
    /// `σ`
    pub noise_std: f64,
}

/// Every step of a run, in 24 bytes each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    steps: Vec<LoggedStep>,
    /// Each step that set a record for a per-example gradient norm, with that norm.
    peaks: Vec<(usize, f32)>,
    lacks_example_norms: bool,
    first_unsound: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LoggedStep {
    pub step_size: f64,
    pub noise_std: f64,
    drift_norm: f32,
    example_norm: f32,
}

impl History {
    /// An empty history with room for so many `steps`.
    pub fn with_capacity(steps: usize) -> Self {
        Self { steps: Vec::with_capacity(steps), ..Self::default() }
    }

    /// Adds the next step. `example_norms` is the root mean square and the largest of its
    /// per-example gradient norms.
    pub fn push(
        &mut self,
        step_size: f64,
        noise_std: f64,
        drift_norm: f32,
        example_norms: Option<(f32, f32)>,
    ) {
        let (example_norm, largest) = example_norms.unwrap_or_default();
        let numbers =
            [step_size, noise_std, drift_norm.into(), example_norm.into(), largest.into()];
        if !numbers.iter().all(|number| (0.0..f64::INFINITY).contains(number)) {
            self.first_unsound.get_or_insert(self.steps.len());
        }
        if self.peaks.last().is_none_or(|&(_, peak)| largest > peak) {
            self.peaks.push((self.steps.len(), largest));
        }
        self.lacks_example_norms |= example_norms.is_none();
        self.steps.push(LoggedStep { step_size, noise_std, drift_norm, example_norm });
    }

    /// The steps so far.
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// Whether it has no step.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The first `steps` steps, if all are there and hold only finite numbers of 0 or more.
    pub(crate) fn first(&self, steps: usize) -> Option<&[LoggedStep]> {
        if self.first_unsound.is_some_and(|unsound| unsound < steps) {
            return None;
        }
        self.steps.get(..steps)
    }

    /// The largest per-example gradient norm in the first `steps` steps, if those were measured.
    pub(crate) fn largest_example_norm(&self, steps: usize) -> Option<f64> {
        let peaks = &self.peaks[..self.peaks.partition_point(|&(step, _)| step < steps)];
        (!self.lacks_example_norms).then(|| peaks.last().map_or(0.0, |&(_, peak)| peak.into()))
    }
}

impl LoggedStep {
    /// `‖g‖²`
    pub fn drift_squared(&self) -> f64 {
        f64::from(self.drift_norm).powi(2)
    }

    /// The mean of the squared per-example gradient norms.
    pub fn example_squared(&self) -> f64 {
        f64::from(self.example_norm).powi(2)
    }

    /// `η / σ`: how many standard deviations a drift of norm 1 moves the weights. It is 0 where
    /// nothing moves.
    pub fn signal(&self) -> f64 {
        if self.step_size == 0.0 { 0.0 } else { self.step_size / self.noise_std }
    }

    /// `β η`
    pub fn tempered_step(&self) -> f64 {
        2.0 * self.signal().powi(2)
    }
}
