//! Chooses the examples that a run trains on: those that its model gets wrong.
//!
//! `sgd-compression` rests on one fact, which every change here must keep: take away any examples
//! that are never picked, and not a bit of the run changes. So nothing may go by an example's
//! position among the others. Each has a random key, and all order comes from that.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Order, PickConfig};
use crate::base::error::{Error, Result};
use crate::base::random::Stream;
use crate::model::margin;

/// Examples are scored so many at a time. Each has a lane of its own among them, so the arithmetic
/// that it meets is the same whichever others there are.
pub const LANES: usize = 16;

/// Returns the present model's outputs for each lane in turn. A lane has the place of an example, or
/// is empty and then has an input of zeros.
pub type Scorer<'a> = dyn FnMut(&[Option<u32>]) -> Result<Vec<f32>> + 'a;

/// The random key of each of `count` examples.
pub fn pick_keys(seed: u64, count: usize) -> Vec<u64> {
    Stream::new(seed, "pick keys").rng().random_iter().take(count).collect()
}

/// One picked example.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pick {
    /// Its place among the training examples.
    pub place: u32,
    /// The number of its class, as trained.
    pub class: u32,
    /// The steps that were done before it was picked.
    pub step: usize,
    /// Its margin then, within the finite numbers.
    pub margin: f32,
}

/// How far picking has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Picked {
    rounds: usize,
    /// By round, and then by key.
    pub picks: Vec<Pick>,
}

pub struct Picker {
    config: PickConfig,
    steps: usize,
    lanes: usize,
    classes: Vec<u32>,
    keys: Vec<u64>,
    /// The places of each slice's unpicked examples, by key.
    slices: Vec<Vec<u32>>,
    /// The places of the examples that are always trained on.
    given: Vec<u32>,
    pub picked: Picked,
}

impl Picker {
    /// Goes on from `picked`. Each example has one of `classes` and of `keys`, and `is_given` if
    /// it needs no picking.
    pub fn new(
        config: PickConfig,
        steps: usize,
        lanes: usize,
        classes: Vec<u32>,
        keys: Vec<u64>,
        is_given: &[bool],
        picked: Picked,
    ) -> Self {
        let (given, mut others): (Vec<u32>, Vec<u32>) =
            (0..keys.len() as u32).partition(|&place| is_given[place as usize]);
        let is_picked = picked.marks(keys.len());
        others.retain(|&place| !is_picked[place as usize]);
        others.sort_by_key(|&place| keys[place as usize]);
        let mut slices = vec![Vec::new(); config.slices];
        for place in others {
            slices[(keys[place as usize] % config.slices as u64) as usize].push(place);
        }
        Self { config, steps, lanes, classes, keys, slices, given, picked }
    }

    /// The step with which the next round begins, or the end of the run.
    pub fn next_round(&self) -> usize {
        self.picked.rounds * self.steps / self.config.rounds
    }

    /// The places of the examples to train on, in the order that batches are drawn from.
    pub fn pool(&self) -> Vec<u32> {
        let picked = self.picked.picks.iter().map(|pick| pick.place);
        self.given.iter().copied().chain(picked).collect()
    }

    /// Begins the next round, with the classifier behind `score`. An error leaves it unbegun.
    pub fn pick(&mut self, score: &mut Scorer, stop: &AtomicBool) -> Result<()> {
        let slice = self.picked.rounds % self.config.slices;
        let mut picks = self.choose(&self.slices[slice], score, stop)?;
        picks.sort_by_key(|pick| self.key(pick.place));
        let places: HashSet<u32> = picks.iter().map(|pick| pick.place).collect();
        self.slices[slice].retain(|place| !places.contains(place));
        self.picked.picks.extend(picks);
        self.picked.rounds += 1;
        Ok(())
    }

    fn key(&self, place: u32) -> u64 {
        self.keys[place as usize]
    }

    /// The picks among the examples of one `slice`.
    fn choose(&self, slice: &[u32], score: &mut Scorer, stop: &AtomicBool) -> Result<Vec<Pick>> {
        let PickConfig { slices, most, order, .. } = self.config;
        let most = most.unwrap_or(usize::MAX);
        let mut lanes = vec![Vec::new(); self.lanes];
        for &place in slice {
            lanes[(self.key(place) / slices as u64 % self.lanes as u64) as usize].push(place);
        }
        let mut picks: Vec<Pick> = Vec::new();
        for depth in 0.. {
            let piece: Vec<Option<u32>> =
                lanes.iter().map(|lane| lane.get(depth).copied()).collect();
            let Some(next_key) = piece.iter().flatten().map(|&place| self.key(place)).min() else {
                break;
            };
            if order == Order::Any && picks.len() >= most {
                picks.sort_by_key(|pick| self.key(pick.place));
                if self.key(picks[most - 1].place) < next_key {
                    break;
                }
            }
            if stop.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            picks.extend(self.qualifying(&piece, score)?);
        }
        picks.sort_by_key(|pick| self.key(pick.place));
        if order == Order::Worst {
            picks.sort_by(|one, other| one.margin.total_cmp(&other.margin));
        }
        picks.truncate(most);
        Ok(picks)
    }

    /// Scores the example in each lane of `piece`, and returns those whose margin is small enough.
    fn qualifying(&self, piece: &[Option<u32>], score: &mut Scorer) -> Result<Vec<Pick>> {
        let outputs = score(piece)?;
        let scored = piece.iter().zip(outputs.chunks_exact(outputs.len() / piece.len()));
        let picks = scored.filter_map(|(&place, outputs)| {
            let class = self.classes[place? as usize];
            let margin = margin(outputs, class as usize).clamp(f32::MIN, f32::MAX);
            Some(Pick { place: place?, class, step: self.next_round(), margin })
        });
        // An untrained model may make no clear mistake, and would then never be trained.
        let is_idle = self.given.is_empty() && self.picked.picks.is_empty();
        let limit = if is_idle { self.config.margin.max(0.0) } else { self.config.margin };
        Ok(picks.filter(|pick| f64::from(pick.margin) <= limit).collect())
    }
}

impl Picked {
    /// For each of `count` training examples, whether it is picked.
    pub fn marks(&self, count: usize) -> Vec<bool> {
        let mut is_picked = vec![false; count];
        self.picks.iter().for_each(|pick| is_picked[pick.place as usize] = true);
        is_picked
    }
}
