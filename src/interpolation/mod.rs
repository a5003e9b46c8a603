//! Runs that fit their labels by solving for them, in place of training: the `[interpolate]`
//! section.

mod conjugate_gradient;
mod gram;
mod kernel;
mod preconditioner;
mod two_layer;

use serde::{Deserialize, Serialize};

use gengap_bounds::{Margins, Score};

use crate::base::error::Result;
use crate::data::{DataFacts, Dataset};
use crate::model::Loss;
use crate::settings::{Allowed, Reader, keys};

/// How an interpolant's targets are coded, and its outputs scored.
pub const LOSS: Loss = Loss::Squared;

/// Half of the kernel's matrix is kept in memory, which for this many examples takes 14.5 GB.
const MOST_EXAMPLES: usize = 85_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interpolation {
    /// The function of least norm that fits, for the kernel `exp(-gamma ‖x - x'‖²)`.
    Kernel { gamma: f64 },
    /// The ReLU net with `2n + d` weights of Zhang et al. (2017), Theorem 1.
    TwoLayer,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Kernel,
    TwoLayer,
}

/// How an interpolant does.
pub struct Solved {
    /// The solver's iterations.
    pub steps: usize,
    pub train: Score,
    pub test: Option<Score>,
    pub test_clean: Option<Score>,
    /// Of a kernel that classifies.
    pub margins: Option<Margins>,
}

/// Hears what share of the work is done, and returns whether to go on.
pub type Progress<'a> = &'a (dyn Fn(f64) -> bool + Sync);

impl Interpolation {
    /// `None` for a run that trains.
    pub(crate) fn read(reader: &mut Reader, data: &DataFacts) -> Result<Option<Self>> {
        let Some(kind) = reader.optional("interpolate.kind")? else { return Ok(None) };
        let used = |key: &str| {
            let section = key.split_once('.').map_or("", |(section, _)| section);
            ![
                "model",
                "optimizer",
                "bounds",
                "twin",
                "pick",
                "augment",
                "log",
                "engine",
                "measure",
                "supersample",
            ]
            .contains(&section)
                && key != "data.random_crop"
                || ["bounds.delta", "bounds.trials"].contains(&key)
        };
        let is_off = |value: &toml::Value| {
            value.as_bool() == Some(false) || value.as_array().is_some_and(Vec::is_empty)
        };
        let is_set = |key: &str| reader.given(key).is_some_and(|setting| !is_off(&setting.value));
        if let Some(key) = keys::ALL.iter().find(|key| !used(key.name) && is_set(key.name)) {
            return Err(reader.error(
                key.name,
                "a run with interpolate.kind is solved, not trained, and has no use for it",
            ));
        }
        if data.train_size > MOST_EXAMPLES {
            let problem = format!(
                "{} examples are too many; set data.train_size to {MOST_EXAMPLES} or less",
                data.train_size
            );
            return Err(reader.error("interpolate.kind", problem));
        }
        // Squared distances grow with the number of inputs. This is 0.02 for MNIST.
        let usual_gamma = 0.02 * (784.0 / data.shape.len() as f64);
        Ok(Some(match kind {
            Kind::Kernel => Self::Kernel {
                gamma: reader.number("interpolate.gamma", Allowed::Positive, usual_gamma)?,
            },
            Kind::TwoLayer => Self::TwoLayer,
        }))
    }

    pub fn parameter_count(self, facts: &DataFacts) -> usize {
        match self {
            Self::Kernel { .. } => facts.train_size * LOSS.outputs(facts.task),
            Self::TwoLayer => 2 * facts.train_size + facts.shape.len(),
        }
    }

    /// Roughly the seconds that solving takes here.
    pub(crate) fn estimate_seconds(self, facts: &DataFacts) -> f64 {
        let n = facts.train_size as f64;
        let evaluated = facts.test_size as f64;
        match self {
            Self::Kernel { .. } => kernel::estimate_seconds(facts),
            Self::TwoLayer => 1e-9 * (n + evaluated) * (n + facts.shape.len() as f64),
        }
    }

    /// `None` if `progress` asked it to stop.
    pub fn solve(
        self,
        seed: u64,
        facts: &DataFacts,
        data: &Dataset,
        progress: Progress,
    ) -> Result<Option<Solved>> {
        match self {
            Self::Kernel { gamma } => kernel::solve(gamma as f32, seed, facts.task, data, progress),
            Self::TwoLayer => Ok(Some(two_layer::solve(seed, facts.task, data))),
        }
    }
}

impl Solved {
    /// `score` judges the outputs on the test set against one set of its labels.
    fn new<'a>(
        steps: usize,
        train: Score,
        data: &'a Dataset,
        score: impl Fn(&'a [f32]) -> Score,
    ) -> Self {
        let test = data.test.as_ref().map(|test| score(&test.targets));
        Self {
            steps,
            train,
            test,
            test_clean: data.clean_test_targets.as_deref().map(score),
            margins: None,
        }
    }
}
