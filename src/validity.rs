//! Holds a bound against the truth, over independent trials on a problem whose true error is known.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};

use crate::bounds::{BoundResult, Classifier, Controls, Form, Holds, Standing};
use crate::data::{Law, Task};
use crate::model::Operation;
use crate::plan::Run;
use crate::repeats::{Mean, Range, Repeats, standard_error};
use crate::summary::Summary;

/// Fewer repeats would say nothing of a failure rate.
const LEAST_TRIALS: usize = 100;
/// A bound is called refuted only if a true one would look as bad this rarely.
const SIGNIFICANCE: f64 = 0.001;

/// One certified bound over the repeats of a setting.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub holds: Holds,
    /// Each trial's bound, and the true value of what it limits.
    pub trials: Vec<(f64, f64)>,
    /// The chance that a high-probability bound may fail.
    pub delta: f64,
    /// Of what the bound limits.
    range: Range,
}

impl Tally {
    /// `None` unless there are enough independent trials, each with the bound certified and its truth known.
    pub fn of(setting: &Repeats, id: &str) -> Option<Self> {
        let first = setting.runs[0].bound(id)?;
        let trial = |run: &&Summary| {
            // A trial that its test set refuted may be one of the failures that are to be counted.
            let bound =
                run.bound(id).filter(|bound| matches!(bound.standing, Standing::Certified | Standing::Refuted))?;
            Some((bound.value?, truth(run, bound)?))
        };
        let trials: Vec<_> = setting.runs.iter().map(trial).collect::<Option<_>>()?;
        let enough = trials.len() >= LEAST_TRIALS && !setting.share_one_sample();
        let delta = setting.runs.iter().filter_map(|run| run.bound(id)?.term("delta")).fold(0.0, f64::max);
        enough.then(|| Self { holds: first.holds, trials, delta, range: Range::limited_by(first) })
    }

    /// The bound as [`Mean::of_bound`] has it, and the mean of the truth.
    pub fn means(&self) -> [Option<Mean>; 2] {
        let (bounds, truths): (Vec<f64>, Vec<f64>) = self.trials.iter().copied().unzip();
        [Mean::of_bound(&bounds, self.holds), Mean::of(&truths, self.range)]
    }

    /// The trials in which the truth exceeded the bound.
    pub fn exceeded(&self) -> usize {
        self.trials.iter().filter(|(bound, truth)| truth > bound).count()
    }

    /// The truth as a share of the bound: in the worst trial, or for a bound in expectation on average.
    pub fn nearness(&self) -> f64 {
        match self.holds {
            Holds::Probability => self.trials.iter().map(|(bound, truth)| truth / bound).fold(f64::MIN, f64::max),
            Holds::Expectation => {
                self.trials.iter().map(|(_, truth)| truth).sum::<f64>()
                    / self.trials.iter().map(|(bound, _)| bound).sum::<f64>()
            }
        }
    }

    /// Whether the trials are evidence against the bound, beyond what chance explains.
    pub fn refutes(&self) -> bool {
        match self.holds {
            Holds::Probability => {
                let failures = Binomial::new(self.delta, self.trials.len() as u64).ok();
                let fewer = (self.exceeded() as u64).checked_sub(1);
                failures.zip(fewer).is_some_and(|(failures, fewer)| failures.sf(fewer) < SIGNIFICANCE)
            }
            Holds::Expectation => {
                let excess: Vec<f64> = self.trials.iter().map(|(bound, truth)| truth - bound).collect();
                mean_is_above_zero(&excess)
            }
        }
    }
}

/// Student's one-sided test, at [`SIGNIFICANCE`], that independent `values` have a positive mean.
pub(crate) fn mean_is_above_zero(values: &[f64]) -> bool {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let Ok(student) = StudentsT::new(0.0, 1.0, count - 1.0) else { return false };
    if !mean.is_finite() || mean <= 0.0 {
        return false;
    }
    let spread = standard_error(values);
    // Counts of errors often tie. With no spread to go by, each value is as good as a coin's toss.
    let chance = if spread > 1e-9 * mean { student.sf(mean / spread) } else { 0.5f64.powf(count) };
    chance < SIGNIFICANCE
}

fn truth(run: &Summary, bound: &BoundResult) -> Option<f64> {
    let true_error = run.true_error?;
    match (bound.controls, bound.classifier, bound.form) {
        // These bounds are on a mean over trials, for which each trial's fresh test set is unbiased.
        (Controls::Loss, ..) => bound.measured,
        (_, Classifier::Weights, Form::Risk) => Some(true_error.value),
        (_, Classifier::Weights, Form::Gap) => Some(true_error.value - run.train?.error?),
        _ => true_error.of_any_classifier.then_some(true_error.value),
    }
}

/// The exact true error of a run's weights.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct TrueError {
    pub value: f64,
    /// Whether the labels are pure noise, so that no classifier does better or worse.
    pub of_any_classifier: bool,
}

impl TrueError {
    /// It is known for random labels, and for a linear model of two synthetic classes.
    pub fn of(run: &Run, weights: &[f32]) -> Option<Self> {
        let (data, Task::Classify { classes }) = (&run.config.data, run.data.task) else { return None };
        if data.label_noise == 1.0 || data.synthetic.is_some_and(|synthetic| synthetic.law == Law::PureNoise) {
            return Some(Self { value: 1.0 - 1.0 / classes as f64, of_any_classifier: true });
        }
        let ([layer], 2) = (&run.model.layers[..], classes) else { return None };
        let Operation::Dense(affine) = &layer.operation else { return None };
        // With an output for each class, it is their difference that decides.
        let deciding = |values: &[f32]| -> Vec<f64> {
            let (against, in_favour) = values.split_at(values.len() - values.len() / run.model.outputs());
            let against = against.iter().chain(std::iter::repeat(&0.0));
            in_favour.iter().zip(against).map(|(&one, &zero)| f64::from(one) - f64::from(zero)).collect()
        };
        let bias = deciding(&weights[affine.bias.clone()]).pop().unwrap_or_default();
        let value = data.true_error(&deciding(&weights[affine.weight.clone()]), bias)?;
        Some(Self { value, of_any_classifier: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repeats::tests::repeats_with;

    #[test]
    fn a_refuted_trial_is_counted_by_its_truth() {
        let mut each = vec![(Standing::Certified, 0.6, 0.5); 100];
        each[0] = (Standing::Refuted, 0.4, 0.9);
        each[1] = (Standing::Refuted, 0.55, 0.9);
        let mut runs = repeats_with("holdout", &each);
        for run in &mut runs {
            run.true_error = Some(TrueError { value: 0.5, of_any_classifier: true });
        }
        let tally = Tally::of(&Repeats::of(&runs)[0], "holdout").unwrap();
        assert_eq!((tally.trials.len(), tally.exceeded()), (100, 1));
    }
}
