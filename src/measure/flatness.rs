//! How much noise the final weights can take before their training error rises.

use std::sync::atomic::AtomicBool;

use gengap_bounds::Measurement;
use gengap_kernel::noise::Normals;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Measurer, Scope, Subject, key_for};
use crate::base::error::Result;
use crate::base::random::Stream;
use crate::data::{Examples, Task};
use crate::model::Folded;
use crate::train::{Marks, scorer};

pub(super) const MEASURER: Measurer = Measurer {
    name: Tolerated::NAME,
    scope: Scope::Run,
    on_request: false,
    key: |run, descent| {
        let is_defined = run.data.task != Task::Regress && !descent.model.layers.is_empty();
        key_for(&["flatness", "flat-distance"], run).filter(|_| is_defined)
    },
    take: |subjects, stop| Ok(json!(Tolerated(largest_noise(&subjects[0], stop)?))),
};

/// What the noise may add to the training error.
const RISE: f64 = 0.1;
/// Every standard deviation is tried on the same draws, each with about so many examples of its own.
const DRAWS: usize = 32;
const EXAMPLES_PER_DRAW: usize = 256;
/// The search runs between 2 to the power of these, and ends within 1%.
const EXPONENTS: [f64; 2] = [-20.0, 12.0];
const HALVINGS: usize = 11;

/// The largest standard deviation, if there is one.
#[derive(Default, Serialize, Deserialize)]
pub struct Tolerated(pub Option<f64>);

impl Measurement for Tolerated {
    const NAME: &str = "tolerated_noise";

    fn stand_in() -> Self {
        Self::default()
    }
}

fn largest_noise(subject: &Subject, stop: &AtomicBool) -> Result<Option<f64>> {
    let model = &subject.descent.model;
    let centre = &subject.weights;
    let train = &subject.data()?.train.examples;
    let stride = train.len().div_ceil(EXAMPLES_PER_DRAW);
    let parts: Vec<Examples> =
        (0..stride.min(DRAWS)).map(|part| train.select(|row| row % stride == part)).collect();
    // The noise is on the folded weights, and not on the biases.
    let mut spreads = vec![0.0; centre.weights.len()];
    for map in Folded::new(model, &centre.weights, &centre.statistics).maps {
        let width = (map.range.len() / map.scales.len()).max(1);
        let rows = spreads[map.range].chunks_exact_mut(width).zip(map.scales);
        rows.for_each(|(row, scale)| row.fill(scale.recip()));
    }
    let stream = Stream::new(subject.descent.seed, "flatness");
    let mut engine = scorer(model, centre, &parts[0])?;
    let mut state = engine.state()?;
    let mut error_at = |deviation: f32| -> Result<f64> {
        let mut sum = 0.0;
        for (draw, part) in (0..DRAWS).zip(parts.iter().cycle()) {
            Normals::new(stream.at(0, draw as u64)).fill(&mut state.weights);
            let each = state.weights.iter_mut().zip(&spreads).zip(&centre.weights);
            each.for_each(|((weight, spread), centre)| {
                *weight = centre + deviation * spread * *weight
            });
            engine.restore(&state)?;
            sum += Marks::of(engine.as_mut(), model, part, stop)?.score().error.unwrap_or(1.0);
        }
        Ok(sum / DRAWS as f64)
    };
    let allowed = error_at(0.0)? + RISE;
    let [mut low, mut high] = EXPONENTS;
    for _ in 0..HALVINGS {
        let middle = low.midpoint(high);
        if error_at(middle.exp2() as f32)? <= allowed { low = middle } else { high = middle }
    }
    Ok((low > EXPONENTS[0] && high < EXPONENTS[1]).then(|| low.midpoint(high).exp2()))
}
