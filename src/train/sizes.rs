//! The sizes of the weights and of the margins, which are cheap enough to take at each evaluation.

use serde::{Deserialize, Serialize};

use super::Histogram;
use crate::engine::State;
use crate::model::{Folded, Model};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    /// For each layer with weights, their squared Frobenius norm. A custom module has none.
    pub norms: Vec<f64>,
    /// The same of their change from the start.
    pub changes: Vec<f64>,
    /// The sum of the outputs with every weight squared, if that is finite.
    pub path: Option<f64>,
    /// The tenth percentile of the training margins.
    pub margin: Option<f64>,
    pub margins: Option<Histogram>,
}

impl Sizes {
    /// There are no `margins` for regression.
    pub fn of(model: &Model, classifier: &State, start: &State, margins: &[f32]) -> Self {
        let [now, then] =
            [classifier, start].map(|state| Folded::new(model, &state.weights, &state.statistics));
        let changes = now.maps.iter().zip(&then.maps).map(|(now, then)| now.squared_distance(then));
        let changes = changes.map(finite).collect();
        let has_margins = !margins.is_empty() && margins.iter().all(|margin| margin.is_finite());
        Self {
            norms: now.maps.iter().map(|map| finite(map.squared_norm())).collect(),
            changes,
            path: now.path_norm(),
            margin: has_margins.then(|| tenth_percentile(margins.to_vec())),
            margins: has_margins.then(|| Histogram::of(margins)),
        }
    }
}

/// JSON has no infinity.
fn finite(size: f64) -> f64 {
    size.min(f64::MAX)
}

/// Between the two nearest values, as NumPy has it.
fn tenth_percentile(mut values: Vec<f32>) -> f64 {
    let place = (values.len() - 1) as f64 / 10.0;
    let (_, &mut below, above) = values.select_nth_unstable_by(place as usize, f32::total_cmp);
    let above = above.iter().copied().reduce(f32::min).unwrap_or(below);
    f64::from(below) + place.fract() * (f64::from(above) - f64::from(below))
}
