//! What a bound is given, what it answers, and the assumptions that several bounds share.

use serde_json::{Map, Value};

use super::arithmetic::Counted;
use super::history::{History, Record};
use super::{Batches, Observed, Training, WithRepeats};
use crate::config::Sampler;

/// A bound's value, or the assumption that fails.
pub(super) type Verdict = Result<Finding, String>;

pub(super) struct Finding {
    pub value: f64,
    pub doubt: Option<Doubt>,
    pub terms: Map<String, Value>,
}

/// Why a value is only an estimate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    OneRun,
    InputsSeen,
    TargetsSeen,
    GradientsSeen,
    Supplied,
    Foreign,
    Repeats,
    StartSawCopies,
    Groups,
    UnforeseenClass,
}

impl Doubt {
    pub fn reason(self) -> &'static str {
        match self {
            Self::OneRun => "one run stands in for the theorem's expectation over runs",
            Self::InputsSeen => "the inputs' norm is read off the data; end data.features with unit-norm",
            Self::TargetsSeen => "the targets' size is read off the data; set data.target_limit",
            Self::GradientsSeen => "the largest gradient seen stands in for a limit; set optimizer.clip",
            Self::Supplied => "its constants are supplied, not enforced",
            Self::Foreign => "a log cannot show that the training kept to the assumptions",
            Self::Repeats => "some training rows repeat; if they are independent set data.duplicates = \"chance\"",
            Self::StartSawCopies => {
                "the start was learnt on rows that counted ones repeat; unset bounds.prior_fraction"
            }
            Self::Groups => "it is stated for single rows, and these are in groups",
            Self::UnforeseenClass => "a class is known only from the training examples; declare data.classes",
        }
    }
}

impl Finding {
    pub fn new(value: f64, doubt: Option<Doubt>) -> Self {
        // Adding zero turns the -0 of an empty sum into 0.
        Self { value: value + 0.0, doubt, terms: Map::new() }
    }

    pub fn term(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.terms.insert(name.to_owned(), value.into());
        self
    }
}

/// A `reason` is a problem and then remedies, each after a semicolon. Those that start with `pass` name flags, and are
/// for a foreign log. The others name settings, and are for our own runs.
pub(super) fn advice_for(training: &Training, reason: &str) -> String {
    let parts = reason.split("; ").enumerate();
    let fitting = parts.filter(|(index, part)| *index == 0 || part.starts_with("pass ") == training.foreign);
    fitting.map(|(_, part)| part).collect::<Vec<_>>().join("; ")
}

/// Refuses with `reason` unless the assumption `holds`.
pub(super) fn require(holds: bool, reason: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason.to_owned()) }
}

pub(super) struct Evidence<'a> {
    pub training: &'a Training,
    pub observed: &'a Observed,
    /// The steps done.
    pub steps: &'a [Record],
    pub largest_example_norm: Option<f64>,
}

impl<'a> Evidence<'a> {
    pub fn new(training: &'a Training, history: &'a History, observed: &'a Observed) -> Self {
        let steps = history.first(observed.steps).unwrap_or_default();
        Self { training, observed, steps, largest_example_norm: history.largest_example_norm(observed.steps) }
    }

    /// The number of training examples.
    pub fn n(&self) -> f64 {
        self.training.train_size as f64
    }

    /// This run's share of δ.
    pub fn delta(&self) -> f64 {
        self.training.delta / self.training.trials
    }

    pub fn all_finite(&self) -> Result<(), String> {
        let Observed { train, test, counted_error, log_ratio, .. } = self.observed;
        let scores = [Some(train), test.as_ref()].into_iter().flatten();
        let mut numbers = scores.flat_map(|score| [Some(score.loss), score.error]).chain([*counted_error, *log_ratio]);
        let sound = self.steps.len() == self.observed.steps && numbers.all(|number| number.is_none_or(f64::is_finite));
        require(sound, "a step is missing, or a loss, norm or sum is not finite")
    }

    pub fn fixed_length(&self) -> Result<(), String> {
        require(!self.training.stopped_early, "the number of steps was not fixed in advance")
    }

    /// The start and the length are blind to the data, and the drift is the batch's gradient.
    pub fn plain_steps(&self) -> Result<(), String> {
        self.fixed_length()?;
        require(
            !self.training.momentum,
            "it does not cover momentum or any other change to the gradient; unset optimizer.momentum and optimizer.data_weight",
        )?;
        require(self.training.prior_size == 0, "the start was learnt on the data; unset bounds.prior_fraction")
    }

    pub fn unscaled(&self) -> Result<(), String> {
        require(!self.training.scaled, "it needs one step size for all layers; unset model.layer_scales")
    }

    pub fn noisy(&self) -> Result<(), String> {
        let noisy = self.steps.is_empty() || self.steps.iter().any(|step| step.noise_std > 0.0);
        require(noisy, "it needs noise; set optimizer.kind to sgld; pass --inverse-temperature if it had any")
    }

    /// Nothing touches the weights after the noise.
    pub fn unconstrained(&self) -> Result<(), String> {
        require(self.training.max_norm.is_none(), "it does not cover a projection; unset optimizer.max_norm")?;
        require(self.training.l1 == 0.0, "it does not cover a proximal step; unset optimizer.l1")
    }

    pub fn drift_norms(&self) -> Result<(), String> {
        require(self.training.drift_norms, "the log has no drift_norm column, nor a grad_norm that equals it")
    }

    /// The largest per-example gradient norm seen.
    pub fn example_norms(&self) -> Result<f64, String> {
        let reason = "it needs per-example gradient norms; set log.example_norms = true";
        self.largest_example_norm.ok_or_else(|| reason.into())
    }

    /// The batches, a full one counting as uniform.
    pub fn batches(&self) -> Result<Batches, String> {
        let batches = self.training.batches.ok_or("the batches are unknown; pass --batch-size and --sampler")?;
        let full = batches.size == self.training.train_size;
        Ok(if full { Batches { sampler: Sampler::Uniform, ..batches } } else { batches })
    }

    /// The size of batches that are drawn afresh at each step.
    pub fn uniform_batches(&self) -> Result<usize, String> {
        let batches = self.batches()?;
        require(batches.sampler == Sampler::Uniform, "it needs independent batches; set optimizer.sampler to uniform")?;
        Ok(batches.size)
    }

    /// The one β of all steps.
    pub fn inverse_temperature(&self) -> Result<f64, String> {
        // A log has rounded its numbers. Steps too small to square say nothing of β.
        let tolerance = if self.training.foreign { 1e-3 } else { 1e-9 };
        let (mut least, mut most) = (f64::INFINITY, 0.0_f64);
        for step in self.steps.iter().filter(|step| step.step_size.max(step.noise_std.powi(2)) > 1e-290) {
            let beta = 2.0 * step.step_size / step.noise_std.powi(2);
            (least, most) = (least.min(beta), most.max(beta));
            let constant = most.is_finite() && most <= least * (1.0 + tolerance);
            require(constant, "it needs a constant temperature; set optimizer.inverse_temperature to a number")?;
        }
        Ok(most)
    }

    pub fn largest_step(&self) -> f64 {
        self.steps.iter().map(|step| step.step_size).fold(0.0, f64::max)
    }

    /// The examples that the start was not learnt on: enough of them for Maurer's lemma.
    pub fn counted(&self) -> Result<Counted, String> {
        let size = self.training.train_size.saturating_sub(self.training.prior_size);
        let unforeseen_classes = self.training.rows.unforeseen_classes;
        require(size >= 8 + unforeseen_classes, "it needs at least 8 examples to count; raise data.train_size")?;
        Ok(Counted { size, unforeseen_classes })
    }

    /// What was measured with the repeated examples as mistakes, if they are still the same ones.
    pub fn with_repeats(&self) -> Option<WithRepeats> {
        self.observed.with_repeats.filter(|shares| shares.repeated_rows == self.training.rows.repeated_rows)
    }

    /// A PAC-Bayes bound, whose value for an error on the counted examples is `risk`.
    ///
    /// `error` is as measured, and `with_repeats` has each repeated example as a mistake.
    pub fn on_counted(&self, error: f64, with_repeats: Option<f64>, risk: impl Fn(Counted, f64) -> f64) -> Verdict {
        let counted = self.counted()?;
        let rows = self.training.rows;
        let charged = error_with_repeats(error, with_repeats, rows.counted_repeated, counted.size);
        let mut finding = Finding::new(risk(counted, charged), rows.start_saw_copies.then_some(Doubt::StartSawCopies))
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
        let error = self.observed.counted_error.or(on_all).ok_or("it needs the training error; pass --train-error")?;
        let with_repeats = self.with_repeats().map(|shares| shares.counted);
        Ok(self
            .on_counted(error, with_repeats, |counted, error| counted.risk(error, divergence, delta))?
            .term("delta", delta))
    }
}

/// The share of `size` examples that are wrong or among the `repeated`. Unless it was `measured`,
/// the repeated ones are taken to be none of the wrong ones.
pub(super) fn error_with_repeats(error: f64, measured: Option<f64>, repeated: usize, size: usize) -> f64 {
    if repeated == 0 { error } else { measured.unwrap_or((error + repeated as f64 / size as f64).min(1.0)) }
}
