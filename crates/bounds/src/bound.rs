//! What all bounds share: the checks before a theorem is asked, and the standing of its answer.

use crate::evidence::{Evidence, Finding, Verdict, require};
use crate::reasons::{Doubt, Refusal};
use crate::{
    ALL, BoundResult, Classifier, Controls, Extent, Form, History, Holds, Ingredient, Measurements,
    Observed, Rates, RowFacts, Score, Standing, Training, binomial_upper_limit,
};

/// A test set refutes a bound only if it would look as bad this rarely under a true one.
const SIGNIFICANCE: f64 = 0.001;

/// What a bound says, what training it covers, and the function that evaluates it.
pub struct Bound {
    /// Such as `sgld-certificate`.
    pub id: &'static str,
    /// What it says, in a sentence or two.
    pub statement: &'static str,
    /// Whether it limits the error or the loss.
    pub controls: Controls,
    /// Whether it limits the true value or the gap.
    pub form: Form,
    /// Whether it holds with high probability or on average.
    pub holds: Holds,
    /// Whose error or loss it limits.
    pub classifier: Classifier,
    /// Whether the settings alone decide its value, once its constants are known.
    pub(crate) data_free: bool,
    /// The names of the [`crate::Measurement`]s that it reads.
    pub(crate) asks: &'static [&'static str],
    pub(crate) covers: fn(Ingredient) -> Result<(), Refusal>,
    pub(crate) evaluate: fn(&Evidence) -> Verdict,
}

/// The bounds that are listed for `training`. Those for steps say nothing of a run that took none.
fn listed(training: &Training) -> impl Iterator<Item = &'static Bound> + use<> {
    let is_solved = training.has(Ingredient::Interpolation);
    ALL.iter().filter(move |bound| !is_solved || (bound.covers)(Ingredient::Interpolation).is_ok())
}

/// Every bound after the first `observed.steps` steps of `history`.
pub fn evaluate(training: &Training, history: &History, observed: &Observed) -> Vec<BoundResult> {
    let evidence = Evidence::new(training, history, observed);
    listed(training).map(|bound| bound.result(&evidence, bound.judge(&evidence))).collect()
}

/// As [`evaluate`], in a time that does not grow with the steps. Bounds that read them get no
/// value.
pub fn evaluate_without_steps(training: &Training, observed: Observed) -> Vec<BoundResult> {
    let results = evaluate(training, &History::default(), &Observed { steps: 0, ..observed });
    // A bound that holds wherever the run stops has no use for its steps.
    let keep =
        |(bound, result): (&Bound, BoundResult)| match (bound.covers)(Ingredient::StoppedOnData) {
            Ok(()) => result,
            Err(_) => without_value(result),
        };
    listed(training).zip(results).map(keep).collect()
}

/// The names of the measurements that are asked for by the bounds that cover `training`.
pub fn wanted_measurements(training: &Training) -> Vec<&'static str> {
    let covering = ALL.iter().filter(|bound| bound.accept(training).is_ok());
    covering.flat_map(|bound| bound.asks).copied().collect()
}

/// The standing that each bound will have, with its value where the settings alone decide it.
///
/// `rates` gives those of each step, and `planned` names the measurements that will be made.
pub fn before_training(
    training: &Training,
    rates: impl Fn(usize) -> Rates,
    planned: &[&'static str],
) -> Vec<BoundResult> {
    // Made-up numbers stand in for every measurement, and no value that reads them is kept.
    let norm = training.supplied.lipschitz.unwrap_or(1.0) as f32;
    let mut history = History::with_capacity(training.steps);
    for Rates { step_size, noise_std } in (0..training.steps).map(rates) {
        history.push(step_size, noise_std, 0.0, training.example_norms.then_some((norm, norm)));
    }
    let perfect = Score { loss: 0.0, error: Some(0.0) };
    let observed = Observed {
        steps: training.steps,
        train: perfect,
        counted_error: Some(0.0),
        test: (training.test_size > 0).then_some(perfect),
        with_repeats: None,
        compression: Some(Default::default()),
        log_ratio: Some(0.0),
        extent: Some(Extent::default()),
        measurements: Measurements(planned.iter().map(|&name| (name, None)).collect()),
    };
    let evidence = Evidence::new(training, &history, &observed);
    let each = listed(training).map(|bound| {
        let verdict = bound.judge(&evidence);
        let known = bound.data_free
            && matches!(verdict, Ok(Finding { doubt: None | Some(Doubt::Supplied), .. }));
        let result = BoundResult { measured: None, ..bound.result(&evidence, verdict) };
        if known { result } else { without_value(result) }
    });
    each.collect()
}

fn without_value(result: BoundResult) -> BoundResult {
    BoundResult { value: None, vacuous: false, terms: Default::default(), ..result }
}

/// `Δ`: the least limit among `results` on the expected distance between two runs that differ in
/// one example.
pub fn distance_bound(results: &[BoundResult]) -> Option<f64> {
    results.iter().filter_map(|result| result.term("distance")).reduce(f64::min)
}

impl Bound {
    /// Refuses a `training` with any part that the theorem has not been shown to cover.
    fn accept(&self, training: &Training) -> Result<(), Refusal> {
        require(self.controls == Controls::Loss || training.classifies, Refusal::Regression)?;
        training.ingredients.iter().copied().try_for_each(self.covers)
    }

    fn judge(&self, evidence: &Evidence) -> Verdict {
        evidence.all_finite()?;
        self.accept(evidence.training)?;
        let finding = (self.evaluate)(evidence)?;
        require(!finding.value.is_nan(), Refusal::Overflowed)?;
        Ok(finding)
    }

    fn result(&self, evidence: &Evidence, verdict: Verdict) -> BoundResult {
        let training = evidence.training;
        let blank = BoundResult {
            id: self.id.to_owned(),
            standing: Standing::NotApplicable,
            reason: None,
            controls: self.controls,
            form: self.form,
            holds: self.holds,
            classifier: self.classifier,
            value: None,
            measured: None,
            vacuous: false,
            terms: Default::default(),
        };
        let finding = match verdict {
            Ok(finding) => finding,
            Err(refusal) => {
                return BoundResult {
                    reason: Some(refusal.message().text(training.foreign)),
                    ..blank
                };
            }
        };
        let measured = self.measured(evidence, &finding);
        let doubt = finding
            .doubt
            .or(self.doubt_from_rows(training.rows))
            .or(training.foreign.then_some(Doubt::Foreign));
        let leak = if finding.counts_test_set { training.test_dependence.clone() } else { None };
        let doubt = training
            .dependence
            .clone()
            .or(leak)
            .or(doubt.map(|doubt| doubt.message().text(training.foreign)));
        let (standing, reason) = match doubt {
            _ if measured
                .is_some_and(|measured| self.is_refuted(evidence, finding.value, measured)) =>
            {
                let reason =
                    "the test set contradicts it, so the training or the data broke an assumption";
                (Standing::Refuted, Some(reason.into()))
            }
            Some(reason) => (Standing::Estimate, Some(reason)),
            None => (Standing::Certified, None),
        };
        let range =
            if self.controls == Controls::Error { Some(1.0) } else { training.loss_range() };
        BoundResult {
            standing,
            reason,
            value: Some(finding.value),
            measured: measured.map(|(measured, _)| measured),
            vacuous: finding.value >= range.unwrap_or(f64::INFINITY),
            terms: finding.terms,
            ..blank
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

    /// The observed value of the very quantity that is bounded, and the test examples behind it.
    fn measured(&self, evidence: &Evidence, finding: &Finding) -> Option<(f64, usize)> {
        if self.classifier == Classifier::Stochastic {
            return finding.own_test;
        }
        let of = |score: Score| {
            if self.controls == Controls::Error { score.error } else { Some(score.loss) }
        };
        let test = of(evidence.observed.test?)?;
        let measured =
            if self.form == Form::Gap { test - of(evidence.observed.train)? } else { test };
        Some((measured, evidence.training.test_size))
    }

    /// Whether the test set errs too often for `value` to be true. One run cannot refute a mean.
    fn is_refuted(&self, evidence: &Evidence, value: f64, (measured, size): (f64, usize)) -> bool {
        if self.holds == Holds::Expectation || measured <= value {
            return false;
        }
        let train_error =
            if self.form == Form::Gap { evidence.observed.train.error.unwrap_or(0.0) } else { 0.0 };
        let right = ((1.0 - measured - train_error) * size as f64).round() as usize;
        // A test error of unknown size is taken as it stands.
        size == 0 || 1.0 - binomial_upper_limit(right, size, SIGNIFICANCE) > value + train_error
    }
}
