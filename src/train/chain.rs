//! One sequence of weights: an engine, fed with batches, rates and each certificate's share of the
//! drift.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Descent;
use super::OptimizerConfig;
use super::sampler::Batches;
use crate::base::error::Result;
use crate::base::random::Stream;
use crate::data::TrainingSet;
use crate::engine::update::shrink_to;
use crate::engine::{self, Block, Device, Engine, Measured, Rule, Setup, State, Step, StepSums};
use gengap_bounds::Rates;
use gengap_bounds::{Ledger, Terms};

/// What is logged of one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepRecord {
    pub step: usize,
    pub rates: Rates,
    /// The batch's mean loss before the update.
    pub loss: f32,
    pub grad_norm: f32,
    pub drift_norm: f32,
    /// The root mean square and the largest of the per-example gradient norms.
    pub example_norms: Option<(f32, f32)>,
    /// The last step's `Λ`, as summed so far.
    pub log_ratio: Option<f64>,
}

impl StepRecord {
    pub fn is_finite(&self) -> bool {
        self.loss.is_finite() && self.grad_norm.is_finite()
    }
}

/// Where a chain stands: all that it needs to go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub step: usize,
    /// Each certificate's `Λ` so far, as bits so that any value survives JSON.
    log_ratio_bits: Vec<u64>,
    #[serde(skip)]
    pub state: State,
}

/// What sets a chain apart from the others of its run.
pub struct Start {
    /// Keys its noise and batches. Chains of one phase share them, and no others do.
    pub phase: u64,
    pub data: TrainingSet,
    /// The rows of `data` that it trains on, or the places among `groups`.
    pub pool: Vec<u32>,
    /// The rows of each group, of which a batch takes one at random.
    pub groups: Option<Arc<[Vec<u32>]>>,
    pub weights: Vec<f32>,
    pub statistics: Vec<f32>,
    /// The steps after which it has a certificate, rising.
    pub certify_at: Vec<usize>,
}

pub struct Chain {
    engine: Box<dyn Engine>,
    optimizer: OptimizerConfig,
    train_size: usize,
    has_example_norms: bool,
    batches: Batches,
    ledgers: Vec<Ledger>,
    log_ratios: Vec<f64>,
    step: usize,
    block_steps: usize,
    block: Block,
    terms: Vec<Terms>,
    shares: Vec<f32>,
    measured: Measured,
    records: Vec<StepRecord>,
}

impl Chain {
    pub fn new(descent: &Descent, start: Start) -> Result<Self> {
        let optimizer = descent.optimizer.clone();
        let train_size = descent.data.train_size;
        let stream = |purpose| Stream::new(descent.seed, purpose).in_phase(start.phase);
        let weight_decay = optimizer.weight_decay as f32;
        let ledger = |&end: &usize| {
            Ledger::new(end, weight_decay.into(), |step| applied(&optimizer, step, train_size))
        };
        let mut ledgers = Vec::new();
        // A projection or a proximal step moves the weights in a way that no ledger counts.
        if optimizer.l1 == 0.0 && optimizer.max_norm.is_none() {
            ledgers.extend(start.certify_at.iter().filter_map(ledger));
        }
        let rule = Rule {
            weight_decay,
            momentum: optimizer.momentum as f32,
            steering: match optimizer.data_weight {
                // A chain that learns the start has no certificate to steer by.
                Some(weight) if !ledgers.is_empty() => weight.recip() as f32,
                _ => 0.0,
            },
            clip: optimizer.clip.map(|clip| clip as f32),
            l1: optimizer.l1 as f32,
            max_norm: optimizer.max_norm.map(|radius| radius as f32),
            certificates: ledgers.len(),
            example_norms: descent.example_norms,
            noise: stream("noise"),
            augmentation: stream("augmentation"),
            adam: optimizer.adam,
            average: optimizer.average.unwrap_or(0.0) as f32,
            label_smoothing: descent.model_config.label_smoothing.unwrap_or(0.0) as f32,
            mixup: descent.mixup.unwrap_or(0.0) as f32,
            mixing: stream("mixup"),
            dropout: stream("dropout"),
            separates_examples: descent.pick.is_some(),
            precision: descent.engine.precision,
        };
        let mut weights = start.weights;
        if let Some(radius) = rule.max_norm {
            let squared = weights.iter().map(|&weight| f64::from(weight).powi(2)).sum();
            shrink_to(radius, squared, &mut weights);
        }
        let state = State::start(weights, start.statistics, &rule);
        let has_example_norms = descent.model.has_example_norms(rule.needs_example_norms());
        Ok(Self {
            engine: engine::create(
                &descent.engine,
                Setup { model: descent.model.clone(), rule, data: start.data, state },
            )?,
            batches: batches(descent, start.phase, start.pool).of_groups(start.groups),
            log_ratios: vec![0.0; ledgers.len()],
            step: 0,
            block_steps: block_steps(descent),
            optimizer,
            train_size,
            has_example_norms,
            ledgers,
            block: Block::default(),
            terms: Vec::new(),
            shares: Vec::new(),
            measured: Measured::default(),
            records: Vec::new(),
        })
    }

    /// Steps done.
    pub fn step(&self) -> usize {
        self.step
    }

    pub fn engine(&mut self) -> &mut dyn Engine {
        self.engine.as_mut()
    }

    /// Draws its batches from `pool` from now on.
    pub fn train_on(&mut self, pool: Vec<u32>) {
        self.batches.draw_from(pool);
    }

    /// `Λ`, if a certificate was declared for the present step.
    pub fn log_ratio(&self) -> Option<f64> {
        self.ledgers
            .iter()
            .position(|ledger| ledger.end() == self.step)
            .map(|index| self.log_ratios[index])
    }

    /// Takes one block of steps towards `limit`. The records end early at a step that is not
    /// finite.
    pub fn advance(&mut self, limit: usize) -> Result<&[StepRecord]> {
        let steps = self.step..limit.min(self.step + self.block_steps);
        self.block.clear();
        self.terms.clear();
        let rates = |step| applied(&self.optimizer, step, self.train_size);
        for index in steps.clone() {
            self.shares.clear();
            for ledger in &mut self.ledgers {
                let terms = ledger.terms(index, rates);
                self.terms.push(terms);
                self.shares.push(terms.share as f32);
            }
            let Rates { step_size, noise_std } = rates(index);
            let step_size = step_size as f32;
            let noise_std = noise_std as f32;
            let rows = self.batches.at(index);
            self.block.push(Step { index, step_size, noise_std, rows, shares: &self.shares });
        }
        self.measured.steps.clear();
        self.measured.certificates.clear();
        if self.block.rows().is_empty() {
            // With nothing picked yet, only the schedule moves on.
            let examples = self.has_example_norms.then(Default::default);
            self.measured.steps.resize(steps.len(), StepSums { examples, ..StepSums::default() });
        } else {
            self.engine.run(&self.block, &mut self.measured)?;
        }

        self.records.clear();
        let certifies_the_end =
            self.ledgers.last().is_some_and(|ledger| ledger.end() == self.optimizer.steps);
        let mut charges = self
            .terms
            .iter()
            .zip(&self.measured.certificates)
            .map(|(terms, &sums)| terms.charge(sums));
        for (step, sums) in steps.zip(&self.measured.steps) {
            self.log_ratios
                .iter_mut()
                .zip(&mut charges)
                .for_each(|(log_ratio, charge)| *log_ratio += charge);
            let record = StepRecord {
                step,
                rates: self.optimizer.rates(step, self.train_size),
                loss: sums.loss as f32,
                grad_norm: sums.gradient_squared.sqrt() as f32,
                drift_norm: sums.drift_squared.sqrt() as f32,
                example_norms: sums.examples.map(|norms| {
                    (norms.mean_squared.sqrt() as f32, norms.max_squared.sqrt() as f32)
                }),
                log_ratio: if certifies_the_end { self.log_ratios.last().copied() } else { None },
            };
            self.records.push(record);
            self.step += 1;
            if !record.is_finite() {
                break;
            }
        }
        Ok(&self.records)
    }

    pub fn position(&self) -> Result<Position> {
        let log_ratio_bits = self.log_ratios.iter().map(|log_ratio| log_ratio.to_bits()).collect();
        Ok(Position { step: self.step, log_ratio_bits, state: self.engine.state()? })
    }

    pub fn restore(&mut self, position: &Position) -> Result<()> {
        self.step = position.step;
        self.log_ratios = position.log_ratio_bits.iter().copied().map(f64::from_bits).collect();
        self.engine.restore(&position.state)
    }
}

/// The batches that a chain of this phase draws from `pool`.
pub(super) fn batches(descent: &Descent, phase: u64, pool: Vec<u32>) -> Batches {
    let optimizer = &descent.optimizer;
    Batches::new(
        optimizer.sampler,
        optimizer.batch_size,
        pool,
        Stream::new(descent.seed, "batches").in_phase(phase),
    )
}

/// The rates rounded as the engines apply them, so that the certificate accounts for the steps
/// really taken.
fn applied(optimizer: &OptimizerConfig, step: usize, train_size: usize) -> Rates {
    let Rates { step_size, noise_std } = optimizer.rates(step, train_size);
    Rates { step_size: f64::from(step_size as f32), noise_std: f64::from(noise_std as f32) }
}

/// Enough steps to hide the cost of handing them over, and few enough that an interruption is
/// answered promptly.
fn block_steps(descent: &Descent) -> usize {
    let budget: usize = if descent.engine.device == Device::Cuda { 1 << 40 } else { 1 << 32 };
    let ledgers = descent.certify_at.len() * (16 * descent.model.parameter_count() + 20_000);
    (budget / descent.work_per_step().saturating_add(ledgers))
        .min((1 << 20) / descent.optimizer.batch_size)
        .clamp(1, 2048)
}
