//! What a bound is given, what it answers, and the assumptions that several bounds share.

use serde_json::{Map, Value};

use crate::arithmetic::Counted;
use crate::history::{History, LoggedStep};
use crate::reasons::{Doubt, Refusal};
use crate::{DriftNorms, Ingredient, Observed, Training, WithRepeats};

/// A bound's value, or the assumption that fails.
pub(crate) type Verdict = Result<Finding, Refusal>;

pub(crate) struct Finding {
    pub value: f64,
    pub doubt: Option<Doubt>,
    pub terms: Map<String, Value>,
    /// For a classifier other than the returned weights: its test error, and as many examples as
    /// would give that its precision.
    pub own_test: Option<(f64, usize)>,
    /// Whether the value rests on the test examples being independent of the training.
    pub counts_test_set: bool,
}

impl Finding {
    pub fn new(value: f64, doubt: Option<Doubt>) -> Self {
        // Adding zero turns the -0 of an empty sum into 0.
        Self {
            value: value + 0.0,
            doubt,
            terms: Map::new(),
            own_test: None,
            counts_test_set: false,
        }
    }

    pub fn term(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.terms.insert(name.to_owned(), value.into());
        self
    }
}

/// Refuses unless the assumption `holds`.
pub(crate) fn require(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub(crate) struct Evidence<'a> {
    pub training: &'a Training,
    pub observed: &'a Observed,
    /// The steps done.
    pub steps: &'a [LoggedStep],
    pub largest_example_norm: Option<f64>,
}

impl<'a> Evidence<'a> {
    pub fn new(training: &'a Training, history: &'a History, observed: &'a Observed) -> Self {
        let steps = history.first(observed.steps).unwrap_or_default();
        Self {
            training,
            observed,
            steps,
            largest_example_norm: history.largest_example_norm(observed.steps),
        }
    }

    /// The number of training examples.
    pub fn n(&self) -> f64 {
        self.training.train_size as f64
    }

    /// This run's share of δ.
    pub fn delta(&self) -> f64 {
        self.training.delta / self.training.trials
    }

    pub fn all_finite(&self) -> Result<(), Refusal> {
        let Observed { train, test, counted_error, log_ratio, .. } = self.observed;
        let scores = [Some(train), test.as_ref()].into_iter().flatten();
        let mut numbers = scores
            .flat_map(|score| [Some(score.loss), score.error])
            .chain([*counted_error, *log_ratio]);
        let sound = self.steps.len() == self.observed.steps
            && numbers.all(|number| number.is_none_or(f64::is_finite));
        require(sound, Refusal::NotFinite)
    }

    pub fn noisy(&self) -> Result<(), Refusal> {
        let noisy = self.steps.is_empty() || self.steps.iter().any(|step| step.noise_std > 0.0);
        require(noisy, Refusal::NoNoise)
    }

    pub fn drift_norms(&self) -> Result<(), Refusal> {
        require(self.training.drift_norms != DriftNorms::Missing, Refusal::NoDriftNorms)
    }

    /// The largest per-example gradient norm seen.
    pub fn example_norms(&self) -> Result<f64, Refusal> {
        self.largest_example_norm.ok_or(Refusal::NoExampleNorms)
    }

    /// `b`, if the sampler is known too.
    pub fn batch_size(&self) -> Result<usize, Refusal> {
        let samplers = [Ingredient::UniformBatches, Ingredient::ShuffledBatches];
        require(
            samplers.iter().any(|&sampler| self.training.has(sampler)),
            Refusal::BatchesUnknown,
        )?;
        self.training.batch_size.ok_or(Refusal::BatchesUnknown)
    }

    /// The one β of all steps.
    pub fn inverse_temperature(&self) -> Result<f64, Refusal> {
        // A log has rounded its numbers. Steps too small to square say nothing of β.
        let tolerance = if self.training.foreign { 1e-3 } else { 1e-9 };
        let mut least = f64::INFINITY;
        let mut most = 0.0_f64;
        for step in
            self.steps.iter().filter(|step| step.step_size.max(step.noise_std.powi(2)) > 1e-290)
        {
            let beta = 2.0 * step.step_size / step.noise_std.powi(2);
            least = least.min(beta);
            most = most.max(beta);
            let constant = most.is_finite() && most <= least * (1.0 + tolerance);
            require(constant, Refusal::ChangingTemperature)?;
        }
        Ok(most)
    }

    pub fn largest_step(&self) -> f64 {
        self.steps.iter().map(|step| step.step_size).fold(0.0, f64::max)
    }

    /// The examples that the start was not learnt on: enough of them for Maurer's lemma.
    pub fn counted(&self) -> Result<Counted, Refusal> {
        let size = self.training.train_size.saturating_sub(self.training.prior_size);
        let unforeseen_classes = self.training.rows.unforeseen_classes;
        require(
            size >= 8 + unforeseen_classes,
            Refusal::TooFewExamples { least: 8 + unforeseen_classes },
        )?;
        Ok(Counted { size, unforeseen_classes })
    }

    /// What was measured with the repeated examples as mistakes, if they are still the same ones.
    pub fn with_repeats(&self) -> Option<WithRepeats> {
        self.observed
            .with_repeats
            .filter(|shares| shares.repeated_rows == self.training.rows.repeated_rows)
    }

    /// A PAC-Bayes bound, whose value for an error on the counted examples is `risk`.
    ///
    /// `error` is as measured, and `with_repeats` has each repeated example as a mistake.
    pub fn on_counted(
        &self,
        error: f64,
        with_repeats: Option<f64>,
        risk: impl Fn(Counted, f64) -> f64,
    ) -> Verdict {
        let counted = self.counted()?;
        let rows = self.training.rows;
        let charged = error_with_repeats(error, with_repeats, rows.counted_repeated, counted.size);
        let mut finding = Finding::new(
            risk(counted, charged),
            rows.start_saw_copies.then_some(Doubt::StartSawCopies),
        )
        .term("train_error", charged)
        .term("n", counted.size);
        if rows.counted_repeated > 0 {
            finding = finding
                .term("repeated", rows.counted_repeated)
                .term("plain_train_error", error)
                .term("if_independent", risk(counted, error));
        }
        if rows.unforeseen_classes > 0 {
            finding = finding.term("unforeseen_classes", rows.unforeseen_classes);
        }
        Ok(finding)
    }

    /// [`Self::on_counted`] for the returned weights, at this `divergence` from the prior.
    pub fn pac_bayes(&self, divergence: f64, delta: f64) -> Verdict {
        self.counted()?;
        let on_all = if self.training.prior_size == 0 { self.observed.train.error } else { None };
        let error = self.observed.counted_error.or(on_all).ok_or(Refusal::NoTrainError)?;
        let with_repeats = self.with_repeats().map(|shares| shares.counted);
        Ok(self
            .on_counted(error, with_repeats, |counted, error| {
                counted.risk(error, divergence, delta)
            })?
            .term("delta", delta))
    }
}

/// The share of `size` examples that are wrong or among the `repeated`. Unless it was `measured`,
/// the repeated ones are taken to be none of the wrong ones.
pub(crate) fn error_with_repeats(
    error: f64,
    measured: Option<f64>,
    repeated: usize,
    size: usize,
) -> f64 {
    if repeated == 0 {
        error
    } else {
        measured.unwrap_or((error + repeated as f64 / size as f64).min(1.0))
    }
}
