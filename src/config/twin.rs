//! The `[twin]` section.

use serde::{Deserialize, Serialize};

use super::reader::Reader;
use super::run::BoundsConfig;
use crate::data::DataFacts;
use crate::error::Result;

pub(super) const USUAL_PAIRS: usize = 8;
/// Each twin holds a whole model in memory.
const MOST_PAIRS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct TwinConfig {
    /// How many twins are trained beside the run. Each makes a pair with it.
    pub pairs: usize,
    pub meet: Meeting,
}

/// Which training example a twin has replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Meeting {
    /// Any, as the stability bounds assume.
    Random,
    /// One of the first that the batches hold.
    Early,
    /// One of those that the batches are the last to reach.
    Late,
}

impl TwinConfig {
    pub(super) fn read(reader: &mut Reader, data: &DataFacts, bounds: &BoundsConfig) -> Result<Option<Self>> {
        if reader.given("twin.pairs").or(reader.given("twin.meet")).is_none() {
            return Ok(None);
        }
        let pairs = reader.count("twin.pairs", 0, USUAL_PAIRS)?;
        let meet = reader.or("twin.meet", Meeting::Random)?;
        let problem = match pairs {
            0 => return Ok(None),
            _ if pairs > MOST_PAIRS => format!("the limit is {MOST_PAIRS}; use repeats for more"),
            _ if data.test_size == 0 => "a twin takes its changed example from the test set, and there is none".into(),
            _ if data.other_rows > 0 => "twins differ in one row, and here the rows are in groups".into(),
            _ if bounds.prior_fraction.is_some() => "twins need a blind start; unset bounds.prior_fraction".into(),
            _ => return Ok(Some(Self { pairs, meet })),
        };
        Err(reader.error("twin.pairs", problem))
    }
}
