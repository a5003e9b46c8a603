//! Holds a bound against the truth, over independent trials on a problem whose true error is known.

use statrs::distribution::{Binomial, DiscreteCDF};

use super::mean::{Mean, Range, SIGNIFICANCE, mean_is_above_zero};
use super::repeats::Repeats;
use crate::store::Summary;
use gengap_bounds::{BoundResult, Classifier, Controls, Form, Holds, Standing};

/// Fewer repeats would say nothing of a failure rate.
const LEAST_TRIALS: usize = 100;

/// One certified bound over the repeats of a setting.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    /// In what sense the bound is true.
    pub holds: Holds,
    /// Each trial's bound, and the true value of what it limits.
    pub trials: Vec<(f64, f64)>,
    /// The chance that a high-probability bound may fail.
    pub delta: f64,
    /// Of what the bound limits.
    range: Range,
}

impl Tally {
    /// `None` unless there are enough independent trials, each with the bound certified and its
    /// truth known.
    pub fn of(setting: &Repeats, id: &str) -> Option<Self> {
        let first = setting.runs[0].bound(id)?;
        let trial = |run: &&Summary| {
            // A trial that its test set refuted may be one of the failures that are to be counted.
            let bound = run.bound(id).filter(|bound| {
                matches!(bound.standing, Standing::Certified | Standing::Refuted)
            })?;
            Some((bound.value?, truth(run, bound)?))
        };
        let trials: Vec<_> = setting.runs.iter().map(trial).collect::<Option<_>>()?;
        let enough = trials.len() >= LEAST_TRIALS && !setting.share_one_sample();
        let delta =
            setting.runs.iter().filter_map(|run| run.bound(id)?.term("delta")).fold(0.0, f64::max);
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

    /// The truth as a share of the bound: in the worst trial, or for a bound in expectation on
    /// average.
    pub fn nearness(&self) -> f64 {
        match self.holds {
            Holds::Probability => {
                self.trials.iter().map(|(bound, truth)| truth / bound).fold(f64::MIN, f64::max)
            }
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
                failures
                    .zip(fewer)
                    .is_some_and(|(failures, fewer)| failures.sf(fewer) < SIGNIFICANCE)
            }
            Holds::Expectation => {
                let excess: Vec<f64> =
                    self.trials.iter().map(|(bound, truth)| truth - bound).collect();
                mean_is_above_zero(&excess)
            }
        }
    }
}

fn truth(run: &Summary, bound: &BoundResult) -> Option<f64> {
    let true_error = run.true_error?;
    match (bound.controls, bound.classifier, bound.form) {
        // These bounds are on a mean over trials, for which each fresh test set is unbiased.
        (Controls::Loss, ..) => bound.measured,
        (_, Classifier::Weights, Form::Risk) => Some(true_error.value),
        (_, Classifier::Weights, Form::Gap) => Some(true_error.value - run.train?.error?),
        _ => true_error.of_any_classifier.then_some(true_error.value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::repeats_with;
    use crate::measure::TrueError;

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
