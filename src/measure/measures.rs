//! The value of each measure, after Jiang et al. (2020) and Dziugaite et al. (2020).

use gengap_bounds::Measurements;
use serde_json::{Map, Value, json};

use super::disagreement::Disagreement;
use super::flatness::Tolerated;
use super::weights::Spectra;
use crate::plan::Run;
use crate::train::Sizes;

/// Those that each evaluation has enough for.
pub const AT_EVERY_EVALUATION: [&str; 5] =
    ["norm", "distance", "inverse-margin", "frobenius", "path-norm"];

/// What the measures are worked out from.
#[derive(Default)]
pub struct Material {
    pub sizes: Option<Sizes>,
    pub measurements: Measurements,
    pub gradient_variance: Option<f64>,
    pub steps_to_fit: Option<usize>,
    pub twin_distance: Option<f64>,
}

/// Every measure that `run` asks for, for its summary.
pub fn final_values(run: &Run, mut material: Material) -> Map<String, Value> {
    material.sizes = material.sizes.or_else(|| material.measurements.get());
    run.config.measures.iter().map(|&id| (id.to_owned(), json!(material.value(id, run)))).collect()
}

/// Those that follow the run, by their names in `evals.csv`.
pub fn along_the_way(run: &Run, sizes: Option<&Sizes>) -> Vec<(String, Option<f64>)> {
    let material = Material { sizes: sizes.cloned(), ..Material::default() };
    let followed = run.config.measures.iter().filter(|id| AT_EVERY_EVALUATION.contains(id));
    followed.map(|id| (format!("measure_{id}"), material.value(id, run))).collect()
}

impl Material {
    fn value(&self, id: &str, run: &Run) -> Option<f64> {
        let n = run.data.train_size as f64;
        let value = match id {
            "gradient-variance" => self.gradient_variance?,
            "steps-to-fit" => self.steps_to_fit? as f64,
            "twin-distance" => self.twin_distance?,
            "disagreement" => self.measurements.get::<Disagreement>()?.0?,
            "parameters" => (run.parameter_count() as f64 / n).sqrt(),
            _ => (self.complexity(id, n)? / n).sqrt(),
        };
        value.is_finite().then_some(value)
    }

    fn complexity(&self, id: &str, n: f64) -> Option<f64> {
        let sizes = self.sizes.as_ref()?;
        let over_margin =
            |value: f64| Some(value / sizes.margin.filter(|&margin| margin > 0.0)?.powi(2));
        if id == "inverse-margin" {
            return over_margin(1.0);
        } else if sizes.norms.is_empty() {
            return None;
        }
        let change: f64 = sizes.changes.iter().sum();
        let spectra = || Some(self.measurements.get::<Spectra>()?.0);
        let noise = || self.measurements.get::<Tolerated>()?.0;
        match id {
            "norm" => Some(sizes.norms.iter().sum()),
            "distance" => Some(change),
            "frobenius" => over_margin(sizes.norms.iter().product()),
            "spectral" => over_margin(spectra()?.iter().product()),
            "spectral-distance" => {
                let spectra = spectra()?;
                let relative: f64 = sizes
                    .changes
                    .iter()
                    .zip(&spectra)
                    .map(|(change, spectrum)| change / spectrum)
                    .sum();
                over_margin(spectra.iter().product::<f64>() * relative)
            }
            "path-norm" => over_margin(sizes.path?),
            "flatness" => Some(noise()?.powi(-2)),
            "flat-distance" => {
                noise().map(|noise| change / (4.0 * noise * noise) + (n / noise).ln() + 10.0)
            }
            _ => None,
        }
    }
}
