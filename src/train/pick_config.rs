//! The `[pick]` section.

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::data::Task;
use crate::settings::{Reader, keys};

/// The limit on the rounds, and on the slices.
const MOST: usize = 1_000_000;
/// A slice has about this many examples by default. The first is picked nearly whole, by a model
/// that knows nothing yet.
const USUAL_SLICE: usize = 50;
const MOST_USUAL_SLICES: usize = 200;
/// How often each example is scored by default.
const USUAL_PASSES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PickConfig {
    /// The run's steps are divided evenly among so many rounds, each of which begins by picking.
    pub rounds: usize,
    /// The examples are dealt at random into so many slices, of which a round scores the next.
    pub slices: usize,
    /// The most that one round picks. `None` for all that qualify.
    pub most: Option<usize>,
    /// An example qualifies if its class leads all others by no more than this.
    pub margin: f64,
    pub order: Order,
}

/// Which examples a round picks, if more than `most` qualify.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// The first by their random keys.
    Any,
    /// Those with the least margins.
    Worst,
}

impl PickConfig {
    pub fn read(reader: &mut Reader, task: Task, train_size: usize) -> Result<Option<Self>> {
        let Some(given) = keys::in_section("pick").find(|key| reader.given(key).is_some()) else {
            return Ok(None);
        };
        if task == Task::Regress {
            return Err(reader.error(given, "picking needs classes, and the targets are values"));
        }
        let usual_slices = train_size.div_ceil(USUAL_SLICE).min(MOST_USUAL_SLICES);
        let slices = reader.count("pick.slices", 1, usual_slices)?;
        let config = Self {
            slices,
            rounds: reader.count(
                "pick.rounds",
                1,
                slices.saturating_mul(USUAL_PASSES).min(MOST),
            )?,
            most: reader.optional_count("pick.most", 1)?,
            margin: reader.or("pick.margin", 0.0)? + 0.0,
            order: reader.or("pick.order", Order::Any)?,
        };
        for (key, count) in [("pick.slices", slices), ("pick.rounds", config.rounds)] {
            if count > MOST {
                return Err(reader.error(key, format!("the limit is {MOST}")));
            }
        }
        if !config.margin.is_finite() {
            return Err(reader.error("pick.margin", "it must be a finite number"));
        }
        Ok(Some(config))
    }
}
