//! A training whose every constant is 1, for the tests to vary.

mod known_answers;
mod properties;
mod refusals;

use super::*;
use crate::Ingredient::{ShuffledBatches, UniformBatches};

/// `L`, `M`, `G`, `C` and every gradient norm are 1.
#[derive(Clone, Debug)]
struct Case {
    training: Training,
    observed: Observed,
    step_size: f64,
    /// Whether step `k` has `step_size / (k + 1)`.
    falling: bool,
    inverse_temperature: f64,
    drift_norm: f32,
}

impl Default for Case {
    fn default() -> Self {
        let supplied = Supplied {
            lipschitz: Some(1.0),
            smoothness: Some(1.0),
            loss_range: Some(1.0),
            convex: true,
        };
        let training = Training {
            ingredients: [Ingredient::Sgld, Ingredient::Dense].into(),
            supplied,
            test_size: 10_000,
            steps: 5000,
            drift_norms: DriftNorms::Measured,
            foreign: false,
            ..Training::foreign(10_000)
        };
        let score = |error| Score { loss: 0.5, error: Some(error) };
        let perturbed = Perturbed {
            std: 0.1,
            grid_size: 16,
            squared_distance: 4.0,
            draws: 1000,
            train_error: 0.1,
            with_repeats: None,
            test_error: Some(0.11),
            vote_error: None,
        };
        let observed = Observed {
            train: score(0.1),
            test: Some(score(0.125)),
            log_ratio: Some(100.0),
            measurements: Measurements::of(&perturbed),
            ..Observed::default()
        };
        let case = Self {
            training,
            observed,
            step_size: 0.01,
            falling: false,
            inverse_temperature: 100.0,
            drift_norm: 1.0,
        };
        case.batches(1, UniformBatches)
    }
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// A full batch counts as uniform.
    fn batches(mut self, size: usize, sampler: Ingredient) -> Self {
        self.training
            .ingredients
            .retain(|known| ![UniformBatches, ShuffledBatches].contains(known));
        self.training.ingredients.insert(if size == self.training.train_size {
            UniformBatches
        } else {
            sampler
        });
        self.with(|case| case.training.batch_size = Some(size))
    }

    fn history(&self) -> History {
        let mut history = History::default();
        for step in 0..self.training.steps {
            let step_size = self.step_size / if self.falling { step as f64 + 1.0 } else { 1.0 };
            let noise_std = (2.0 * step_size / self.inverse_temperature).sqrt();
            history.push(step_size, noise_std, self.drift_norm, Some((1.0, 1.0)));
        }
        history
    }

    fn results(&self) -> Vec<BoundResult> {
        evaluate(
            &self.training,
            &self.history(),
            &Observed { steps: self.training.steps, ..self.observed.clone() },
        )
    }

    fn result(&self, id: &str) -> BoundResult {
        self.results().into_iter().find(|result| result.id == id).unwrap()
    }

    #[track_caller]
    fn value(&self, id: &str) -> f64 {
        let result = self.result(id);
        result.value.unwrap_or_else(|| panic!("{id}: {:?}", result.reason))
    }
}
