//! The `[measure]` section. Measures are no bounds, and claim nothing.

use crate::base::error::{Result, nearest};
use crate::settings::Reader;

const KEY: &str = "measure.names";

pub struct Measure {
    pub id: &'static str,
    /// Whether it costs next to nothing, and so is on by default.
    pub is_cheap: bool,
    pub statement: &'static str,
}

const fn cheap(id: &'static str, statement: &'static str) -> Measure {
    Measure { id, is_cheap: true, statement }
}

const fn costly(id: &'static str, statement: &'static str) -> Measure {
    Measure { id, is_cheap: false, statement }
}

pub const ALL: &[Measure] = &[
    cheap("parameters", "√(p/n), for p parameters."),
    cheap("norm", "The Frobenius norm of all the weights, over √n."),
    cheap("distance", "The weights' distance from the start, over √n."),
    cheap("inverse-margin", "1/(γ√n), where γ is the tenth percentile of the training margins."),
    cheap("frobenius", "The product of the layers' Frobenius norms, over γ√n."),
    costly("spectral", "The product of the layers' spectral norms, over γ√n."),
    costly("spectral-distance", "The bound of Neyshabur et al. (2018) without its constants."),
    cheap("path-norm", "The root of the sum over all paths of their squared weights, over γ√n."),
    costly("flatness", "1/(σ√n), where noise of deviation σ adds 0.1 to the training error."),
    costly("flat-distance", "A PAC-Bayes term: the distance from the start in units of that σ."),
    cheap(
        "gradient-variance",
        "The variance of the examples' gradients in the last tenth of the run.",
    ),
    cheap("steps-to-fit", "The first evaluation at 99% training accuracy."),
    cheap("twin-distance", "The mean distance to a run with one example replaced."),
    costly("disagreement", "The share of test inputs on which two repeats differ."),
];

/// The ids of the measures that are asked for, in the order of [`ALL`].
pub fn read(reader: &mut Reader) -> Result<Vec<&'static str>> {
    let ids = |test: &dyn Fn(&Measure) -> bool| {
        ALL.iter().filter(|it| test(it)).map(|it| it.id).collect()
    };
    let names: Vec<String> = match reader.or(KEY, toml::Value::from("cheap"))? {
        word if word.as_str() == Some("cheap") => return Ok(ids(&|measure| measure.is_cheap)),
        word if word.as_str() == Some("all") => return Ok(ids(&|_| true)),
        toml::Value::String(name) => vec![name],
        list => reader.convert(KEY, list)?,
    };
    for name in &names {
        let closest = nearest(name, ALL.iter().map(|measure| measure.id)).unwrap_or_default();
        if closest != name {
            let problem = format!(
                "there is no measure `{name}`; the nearest is `{closest}`, and \"all\" gives all"
            );
            return Err(reader.error(KEY, problem));
        }
    }
    Ok(ids(&|measure| names.iter().any(|name| name == measure.id)))
}

/// Whether `ids` are those that a run has by default.
pub fn are_usual(ids: &[&str]) -> bool {
    ALL.iter().filter(|measure| measure.is_cheap).map(|measure| measure.id).eq(ids.iter().copied())
}
