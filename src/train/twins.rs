//! Twin runs: copies of a run that share its start, batches and noise, each on a sample with one
//! example replaced.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Descent;
use super::MAIN_PHASE;
use super::Meeting;
use super::chain::{self, Chain, Position, Start, StepRecord};
use super::evaluation::losses;
use crate::base::error::Result;
use crate::base::random::Stream;
use crate::data::{Augmentation, Dataset, Examples, TrainingSet};
use crate::engine::{Engine, State};
use gengap_bounds::BoundResult;

/// How far the twins are from their run. Each number is a mean over the pairs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stability {
    /// `‖w - w'‖`
    pub distance: f64,
    /// `‖w - w'‖ / sqrt(‖w‖² + ‖w'‖²)`
    pub normalised_distance: f64,
    /// The largest difference in loss on a test example.
    pub loss_difference: f64,
    /// Each pair's distance.
    pub distances: Vec<f64>,
    /// What the bounds allow the mean distance to be. Only a summary has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distance_bound: Option<f64>,
}

/// What the twins add to an evaluation, by its name in `evals.csv`. A run has the same names at
/// every step.
pub fn twin_columns(
    descent: &Descent,
    twins: Option<&Stability>,
    bounds: &[BoundResult],
) -> Vec<(&'static str, Option<f64>)> {
    let Some(config) = descent.twin else { return Vec::new() };
    vec![
        ("twin_distance", twins.map(|twins| twins.distance)),
        ("twin_normalised_distance", twins.map(|twins| twins.normalised_distance)),
        ("twin_loss_difference", twins.map(|twins| twins.loss_difference)),
        ("twin_distance_bound", config.distance_bound(bounds)),
    ]
}

/// Empty without `[twin]`, and once a twin has diverged.
pub struct Twins(Vec<Chain>);

impl Twins {
    /// Twins that start `from` these weights, and then move to the positions of `resume`.
    pub fn new(
        descent: &Descent,
        data: &Dataset,
        from: &State,
        resume: Option<&[Position]>,
    ) -> Result<Self> {
        let (Some(twin), Some(test)) = (descent.twin, &data.test) else {
            return Ok(Self(Vec::new()));
        };
        let pool: Vec<u32> = (0..descent.data.train_size as u32).collect();
        let mut rng = Stream::new(descent.seed, "twins").rng();
        let rows: Vec<u32> = match twin.meet {
            Meeting::Random => {
                (0..twin.pairs).map(|_| rng.random_range(0..pool.len() as u32)).collect()
            }
            Meeting::Early => {
                order_of_meeting(descent, &pool).into_iter().cycle().take(twin.pairs).collect()
            }
            Meeting::Late => order_of_meeting(descent, &pool)
                .into_iter()
                .rev()
                .cycle()
                .take(twin.pairs)
                .collect(),
        };
        let mut chains = Vec::new();
        for (index, row) in rows.into_iter().take(resume.map_or(twin.pairs, <[_]>::len)).enumerate()
        {
            let start = Start {
                phase: MAIN_PHASE,
                data: replaced(&data.train, row as usize, test, rng.random_range(0..test.len())),
                pool: pool.clone(),
                groups: None,
                weights: from.weights.clone(),
                statistics: from.statistics.clone(),
                // A data weight steers by the certificate's accounts, so the twin must keep them
                // too.
                certify_at: Vec::from_iter(
                    descent.optimizer.data_weight.map(|_| descent.optimizer.steps),
                ),
            };
            let mut chain = Chain::new(descent, start)?;
            resume.map(|positions| chain.restore(&positions[index])).transpose()?;
            chains.push(chain);
        }
        Ok(Self(chains))
    }

    /// Takes the block of steps that the run itself is about to.
    pub fn advance(&mut self, limit: usize) -> Result<()> {
        let advance =
            |chain: &mut Chain| Ok(chain.advance(limit)?.iter().all(StepRecord::is_finite));
        if self.0.par_iter_mut().map(advance).collect::<Result<Vec<bool>>>()?.contains(&false) {
            self.0.clear();
        }
        Ok(())
    }

    pub fn positions(&self) -> impl Iterator<Item = Result<Position>> {
        self.0.iter().map(Chain::position)
    }

    /// Compares each twin with the run, whose `engine` has these `weights`.
    pub fn compare(
        &mut self,
        descent: &Descent,
        weights: &[f32],
        engine: &mut dyn Engine,
        test: &Examples,
        stop: &AtomicBool,
    ) -> Result<Option<Stability>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let our_losses = losses(engine, &descent.model, test, stop)?;
        let squared =
            |values: &[f32]| values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
        let compare = |chain: &mut Chain| {
            let theirs = chain.engine().state()?.into_classifier().weights;
            let apart: Vec<f32> =
                weights.iter().zip(&theirs).map(|(ours, theirs)| ours - theirs).collect();
            let distance = squared(&apart).sqrt();
            let size = (squared(weights) + squared(&theirs)).sqrt().max(f64::MIN_POSITIVE);
            let their_losses = losses(chain.engine(), &descent.model, test, stop)?;
            let differences =
                their_losses.iter().zip(&our_losses).map(|(theirs, ours)| (theirs - ours).abs());
            Ok([
                distance,
                distance / size,
                differences.max_by(f32::total_cmp).unwrap_or_default().into(),
            ])
        };
        let pairs: Vec<[f64; 3]> = self.0.par_iter_mut().map(compare).collect::<Result<_>>()?;
        let mean =
            |index: usize| pairs.iter().map(|pair| pair[index]).sum::<f64>() / pairs.len() as f64;
        Ok(pairs.as_flattened().iter().all(|number| number.is_finite()).then(|| Stability {
            distance: mean(0),
            normalised_distance: mean(1),
            loss_difference: mean(2),
            distances: pairs.iter().map(|pair| pair[0]).collect(),
            distance_bound: None,
        }))
    }
}

/// The rows that the run's batches ever hold, in the order that they first do.
fn order_of_meeting(descent: &Descent, pool: &[u32]) -> Vec<u32> {
    let mut batches = chain::batches(descent, MAIN_PHASE, pool.to_vec());
    let mut met = vec![false; pool.len()];
    let mut order = Vec::new();
    for step in 0..descent.optimizer.steps {
        order.extend(
            batches
                .at(step)
                .iter()
                .filter(|&&row| !std::mem::replace(&mut met[row as usize], true)),
        );
        if order.len() == pool.len() {
            break;
        }
    }
    order
}

/// `sample` with its `row` replaced by example `other` of `others`. The other inputs are shared,
/// not copied.
fn replaced(sample: &TrainingSet, row: usize, others: &Examples, other: usize) -> TrainingSet {
    let mut examples = sample.examples.clone();
    examples.targets[row] = others.targets[other];
    let replacement =
        Replacement { sample: sample.clone(), row, input: others.input(other).to_vec() };
    TrainingSet { examples, augmentation: Some(Arc::new(replacement)) }
}

struct Replacement {
    sample: TrainingSet,
    row: usize,
    input: Vec<f32>,
}

impl Augmentation for Replacement {
    fn write(&self, row: usize, choice: u64, out: &mut [f32]) {
        if row == self.row {
            out.copy_from_slice(&self.input)
        } else {
            self.sample.write(row, || choice, out)
        }
    }
}
