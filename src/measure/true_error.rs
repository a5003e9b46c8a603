//! The exact true error of a run's weights, where its source makes that possible.

use gengap_bounds::Measurement;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Measurer, Scope, Subject};
use crate::data::{Law, Task};
use crate::model::Operation;

pub(super) const MEASURER: Measurer = Measurer {
    name: TrueError::NAME,
    scope: Scope::Run,
    on_request: false,
    key: |run, descent| {
        let data = &run.config.data;
        let is_linear = descent.model.layers.len() == 1 && descent.model.views.is_empty();
        let may_be_known = data.label_noise == 1.0
            || data.synthetic.is_some_and(|it| is_linear || it.law == Law::PureNoise);
        may_be_known.then(String::new)
    },
    take: |subjects, _| Ok(json!(TrueError::of(&subjects[0]))),
};

/// The exact true error of a run's weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrueError {
    /// The chance that they misclassify a new example.
    pub value: f64,
    /// Whether the labels are pure noise, so that no classifier does better or worse.
    pub of_any_classifier: bool,
}

impl Measurement for TrueError {
    const NAME: &str = "true_error";

    fn stand_in() -> Self {
        Self { value: 0.0, of_any_classifier: false }
    }
}

impl TrueError {
    /// It is known for random labels, and for a linear model of two synthetic classes.
    fn of(Subject { run, descent, weights, .. }: &Subject) -> Option<Self> {
        let data = &run.config.data;
        let weights = &weights.weights;
        let Task::Classify { classes } = run.data.task else { return None };
        if data.label_noise == 1.0
            || data.synthetic.is_some_and(|synthetic| synthetic.law == Law::PureNoise)
        {
            return Some(Self { value: 1.0 - 1.0 / classes as f64, of_any_classifier: true });
        }
        let ([layer], 2) = (&descent.model.layers[..], classes) else { return None };
        let (Operation::Dense(affine), []) = (&layer.operation, &descent.model.views[..]) else {
            return None;
        };
        // With an output for each class, it is their difference that decides.
        let deciding = |values: &[f32]| -> Vec<f64> {
            let (against, in_favour) =
                values.split_at(values.len() - values.len() / descent.model.outputs());
            let against = against.iter().chain(std::iter::repeat(&0.0));
            in_favour
                .iter()
                .zip(against)
                .map(|(&one, &zero)| f64::from(one) - f64::from(zero))
                .collect()
        };
        let bias = deciding(&weights[affine.bias.clone()]).pop().unwrap_or_default();
        let value = data.true_error(&deciding(&weights[affine.weight.clone()]), bias)?;
        Some(Self { value, of_any_classifier: false })
    }
}
