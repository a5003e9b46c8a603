//! The exact true error of a run's weights, on the problems where it can be known.

use crate::data::{Law, Task};
use crate::model::Operation;
use crate::plan::Run;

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
