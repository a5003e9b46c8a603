//! Generalization bounds, as functions of a plain description of training and of what it measured.
//!
//! Each bound is one file, which returns a value or the assumption that fails. `docs/bounds.md` has the statements
//! and the proofs.

mod arithmetic;
mod constants;
mod evidence;
mod finite_class;
mod history;
mod holdout;
mod log;
mod observed;
mod pac_bayes_gaussian;
mod result;
mod sgd_convex;
mod sgd_nonconvex;
mod sgd_strongly_convex;
mod sgld_bayes_stability;
mod sgld_certificate;
mod sgld_incoherence;
mod sgld_pac_bayes;
mod sgld_pac_bayes_kl;
mod sgld_stability;
mod sgld_stability_sharp;
#[cfg(test)]
mod tests;
mod training;
mod vc;

pub use arithmetic::{Counted, binomial_upper_limit, compression_limit, kl, kl_inverse};
pub use finite_class::finite_class_gap;
pub use history::History;
pub use log::{Log, LogFormat};
pub use observed::{Extent, Observed, Perturbed, Score, WithRepeats};
pub use result::{BoundResult, Classifier, Controls, Form, Holds, Standing};
pub use training::{Architecture, Batches, RowFacts, Supplied, Training};
pub use vc::{relu_vc_dimension, vc_gap};

use crate::config::RunConfig;
use evidence::{Doubt, Evidence, Finding, Verdict, advice_for};

/// A test set refutes a bound only if it would look as bad this rarely under a true one.
const SIGNIFICANCE: f64 = 0.001;

/// What a bound says, and the function that evaluates it.
pub struct Bound {
    pub id: &'static str,
    pub controls: Controls,
    pub form: Form,
    pub holds: Holds,
    pub classifier: Classifier,
    /// Whether the settings alone decide its value, once its constants are known.
    data_free: bool,
    evaluate: fn(&Evidence) -> Verdict,
}

/// Every bound, in the order that results list them.
pub const ALL: [Bound; 14] = [
    sgd_convex::BOUND,
    sgd_strongly_convex::BOUND,
    sgd_nonconvex::BOUND,
    sgld_stability::BOUND,
    sgld_stability_sharp::BOUND,
    sgld_bayes_stability::BOUND,
    sgld_incoherence::BOUND,
    sgld_pac_bayes::BOUND,
    sgld_pac_bayes_kl::BOUND,
    sgld_certificate::BOUND,
    pac_bayes_gaussian::BOUND,
    holdout::BOUND,
    finite_class::BOUND,
    vc::BOUND,
];

/// Every bound after the first `observed.steps` steps of `history`.
pub fn evaluate(training: &Training, history: &History, observed: &Observed) -> Vec<BoundResult> {
    let evidence = Evidence::new(training, history, observed);
    ALL.iter().map(|bound| bound.result(&evidence, bound.judge(&evidence))).collect()
}

/// The standing that each bound will have, with its value where the settings alone decide it.
pub fn foresee(training: &Training, config: &RunConfig) -> Vec<BoundResult> {
    // Made-up numbers stand in for every measurement, and no value that reads them is kept.
    let norm = training.supplied.lipschitz.unwrap_or(1.0) as f32;
    let mut history = History::with_capacity(training.steps);
    for step in 0..training.steps {
        let rates = config.optimizer.rates(step, training.train_size);
        history.push(rates.step_size, rates.noise_std, 0.0, training.example_norms.then_some((norm, norm)));
    }
    let perfect = Score { loss: 0.0, error: Some(0.0) };
    let drawn = Perturbed { std: 1.0, grid_size: 1, draws: 1, ..Perturbed::default() };
    let observed = Observed {
        steps: training.steps,
        train: perfect,
        counted_error: Some(0.0),
        test: (training.test_size > 0).then_some(perfect),
        with_repeats: None,
        log_ratio: Some(0.0),
        extent: Some(Extent::default()),
        perturbed: (config.bounds.draws != Some(0)).then_some(drawn),
    };
    let evidence = Evidence::new(training, &history, &observed);
    let each = ALL.iter().map(|bound| {
        let verdict = bound.judge(&evidence);
        let known = bound.data_free && matches!(verdict, Ok(Finding { doubt: None | Some(Doubt::Supplied), .. }));
        let result = BoundResult { measured: None, ..bound.result(&evidence, verdict) };
        if known { result } else { BoundResult { value: None, vacuous: false, terms: Default::default(), ..result } }
    });
    each.collect()
}

/// `Δ`: the least limit among `results` on the expected distance between two runs that differ in one example.
pub fn distance_bound(results: &[BoundResult]) -> Option<f64> {
    results.iter().filter_map(|result| result.term("distance")).reduce(f64::min)
}

impl Bound {
    /// Checks what all bounds assume, and then evaluates this one.
    fn judge(&self, evidence: &Evidence) -> Verdict {
        evidence.all_finite()?;
        if self.controls == Controls::Error && !evidence.training.classifies {
            return Err("it bounds the 0-1 error, and regression has none".into());
        }
        if evidence.training.batch_norm && self.id != holdout::BOUND.id {
            return Err("batch norm couples the examples; set model.batch_norm = false".into());
        }
        let finding = (self.evaluate)(evidence)?;
        if finding.value.is_nan() { Err("its arithmetic overflowed".into()) } else { Ok(finding) }
    }

    fn result(&self, evidence: &Evidence, verdict: Verdict) -> BoundResult {
        let training = evidence.training;
        let finding = match verdict {
            Ok(finding) => finding,
            Err(reason) => return self.refusal(advice_for(training, &reason)),
        };
        let leak = training.test_dependence.as_deref().filter(|_| self.id == holdout::BOUND.id);
        let doubt = finding.doubt.or(self.doubt_from_rows(training.rows));
        let doubt = doubt.or(training.foreign.then_some(Doubt::Foreign)).map(Doubt::reason);
        let mut reason = training.dependence.as_deref().or(leak).map(String::from);
        reason = reason.or(doubt.map(|reason| advice_for(training, reason)));
        let mut standing = if reason.is_some() { Standing::Estimate } else { Standing::Certified };
        if self.is_refuted(evidence, finding.value) {
            standing = Standing::Refuted;
            reason = Some("the test set contradicts it, so the training or the data broke an assumption".into());
        }
        let range = if self.controls == Controls::Error { Some(1.0) } else { training.loss_range() };
        BoundResult {
            standing,
            reason,
            value: Some(finding.value),
            measured: self.measured(evidence.observed),
            vacuous: finding.value >= range.unwrap_or(f64::INFINITY),
            terms: finding.terms,
            ..self.refusal(String::new())
        }
    }

    /// A bound on a gap has no training error in which to count a row as a mistake.
    fn doubt_from_rows(&self, rows: RowFacts) -> Option<Doubt> {
        match self.form {
            Form::Risk => None,
            Form::Gap if rows.repeated > 0 => Some(Doubt::Repeats),
            Form::Gap if rows.unforeseen_classes > 0 => Some(Doubt::UnforeseenClass),
            Form::Gap if rows.grouped && self.holds == Holds::Expectation => Some(Doubt::Groups),
            Form::Gap => None,
        }
    }

    /// Whether the test set errs too often for `value` to be true. One run cannot refute a mean.
    fn is_refuted(&self, evidence: &Evidence, value: f64) -> bool {
        let observed = evidence.observed;
        let Some(measured) = self.measured(observed) else { return false };
        if self.holds == Holds::Expectation || measured <= value {
            return false;
        }
        let train_error = if self.form == Form::Gap { observed.train.error.unwrap_or(0.0) } else { 0.0 };
        let mut size = evidence.training.test_size;
        if let (Classifier::Stochastic, Some(perturbed)) = (self.classifier, observed.perturbed) {
            // Both the draws and the examples are samples, and their variances add.
            size = (size * perturbed.draws).div_ceil(size + perturbed.draws);
        }
        let right = ((1.0 - measured - train_error) * size as f64).round() as usize;
        // A test error of unknown size is taken as it stands.
        size == 0 || 1.0 - binomial_upper_limit(right, size, SIGNIFICANCE) > value + train_error
    }

    fn refusal(&self, reason: String) -> BoundResult {
        BoundResult {
            id: self.id.to_owned(),
            standing: Standing::NotApplicable,
            reason: Some(reason),
            controls: self.controls,
            form: self.form,
            holds: self.holds,
            classifier: self.classifier,
            value: None,
            measured: None,
            vacuous: false,
            terms: Default::default(),
        }
    }

    /// The observed value of the very quantity that is bounded.
    fn measured(&self, observed: &Observed) -> Option<f64> {
        if self.classifier == Classifier::Stochastic {
            return observed.perturbed?.test_error;
        }
        let of = |score: Score| if self.controls == Controls::Error { score.error } else { Some(score.loss) };
        let test = of(observed.test?)?;
        Some(if self.form == Form::Gap { test - of(observed.train)? } else { test })
    }
}
