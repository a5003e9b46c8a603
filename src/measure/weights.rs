//! The norms of the final weights, layer by layer.

use gengap_bounds::Measurement;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Measurer, Scope, key_for};
use crate::model::Folded;
use crate::train::Sizes;

/// A run's last evaluation has these already, unless an older gengap made it.
pub(super) const SIZES: Measurer = Measurer {
    name: Sizes::NAME,
    scope: Scope::Run,
    on_request: false,
    key: |run, _| (!run.config.measures.is_empty()).then(String::new),
    take: |subjects, stop| {
        let subject = &subjects[0];
        let data = subject.data()?;
        let margins = subject.marks(&data.train.examples, stop)?.margins;
        Ok(json!(Sizes::of(
            &subject.descent.model,
            &subject.weights,
            &subject.start(stop)?,
            &margins
        )))
    },
};

impl Measurement for Sizes {
    const NAME: &str = "sizes";

    fn stand_in() -> Self {
        Self::default()
    }
}

pub(super) const SPECTRA: Measurer = Measurer {
    name: Spectra::NAME,
    scope: Scope::Run,
    on_request: false,
    key: |run, _| key_for(&["spectral", "spectral-distance"], run),
    take: |subjects, _| {
        let state = &subjects[0].weights;
        let folded = Folded::new(&subjects[0].descent.model, &state.weights, &state.statistics);
        Ok(json!(Spectra(folded.maps.par_iter().map(|map| map.squared_spectral_norm()).collect())))
    },
};

/// Each layer's squared spectral norm.
#[derive(Default, Serialize, Deserialize)]
pub struct Spectra(pub Vec<f64>);

impl Measurement for Spectra {
    const NAME: &str = "spectra";

    fn stand_in() -> Self {
        Self::default()
    }
}
