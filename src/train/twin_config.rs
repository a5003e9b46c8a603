//! The `[twin]` section.

use gengap_bounds::{BoundResult, distance_bound};
use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::data::DataFacts;
use crate::settings::Reader;
use crate::settings::keys::USUAL_TWINS;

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
    /// The least limit among `bounds` on the twins' mean distance.
    pub fn distance_bound(self, bounds: &[BoundResult]) -> Option<f64> {
        // An example that is picked for when it is met is not the random one that the limit
        // averages over.
        if self.meet == Meeting::Random { distance_bound(bounds) } else { None }
    }

    pub(super) fn read(
        reader: &mut Reader,
        data: &DataFacts,
        learns_start: bool,
    ) -> Result<Option<Self>> {
        if reader.given("twin.pairs").or(reader.given("twin.meet")).is_none() {
            return Ok(None);
        }
        let pairs = reader.count("twin.pairs", 0, USUAL_TWINS)?;
        let meet = reader.or("twin.meet", Meeting::Random)?;
        let problem = match pairs {
            0 => return Ok(None),
            _ if pairs > MOST_PAIRS => format!("the limit is {MOST_PAIRS}; use repeats for more"),
            _ if data.test_size == 0 => {
                "a twin takes its changed example from the test set, and there is none".into()
            }
            _ if data.other_rows > 0 => {
                "twins differ in one row, and here the rows are in groups".into()
            }
            _ if learns_start => "twins need a blind start; unset bounds.prior_fraction".into(),
            _ => return Ok(Some(Self { pairs, meet })),
        };
        Err(reader.error("twin.pairs", problem))
    }
}
