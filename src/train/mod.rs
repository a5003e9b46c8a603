//! The training loop. It hands back plain records, and knows nothing of files.

pub mod chain;
mod evaluation;
mod gaussian;
pub mod ledger;
pub mod sampler;
mod twins;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

use chain::{Chain, Start};
pub use chain::{Position, StepRecord};
pub use evaluation::{Evaluation, Histogram, Marks, majority_error, rows_at_once, visit_outputs};
use gaussian::Gaussian;
pub use gaussian::work_per_draw;
use twins::Twins;
pub use twins::{Stability, twin_columns};

use crate::bounds::{Perturbed, WithRepeats};
use crate::data::{Dataset, Independence};
use crate::engine::State;
use crate::error::Result;
use crate::plan::Run;
use crate::random::Stream;

const MAIN_PHASE: u64 = 0;
const PRIOR_PHASE: u64 = 1;

/// All that a [`Trainer`] needs to go on from where it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    learning_prior: bool,
    /// The weights that the main phase started from, if they were learnt.
    #[serde(skip)]
    pub prior: Vec<f32>,
    pub chains: Vec<Position>,
}

/// Trains one run, a block of steps at a time.
///
/// With `prior_fraction`, it first trains on that share of the examples alone, with the same settings and other noise.
pub struct Trainer<'a> {
    run: &'a Run,
    data: Arc<Dataset>,
    chain: Chain,
    twins: Twins,
    learning_prior: bool,
    /// The weights that the main phase starts from.
    start: Vec<f32>,
    /// For each training example, whether the start is learnt on it.
    in_prior: Vec<bool>,
    stop: Arc<AtomicBool>,
}

impl<'a> Trainer<'a> {
    pub fn new(run: &'a Run, data: Arc<Dataset>, resume: Option<Snapshot>) -> Result<Self> {
        let config = &run.config;
        let in_prior = config.prior_split(run.data.train_size);
        let learning_prior = resume.as_ref().map_or(config.bounds.prior_fraction.is_some(), |at| at.learning_prior);
        let weights = match &resume {
            Some(snapshot) if !snapshot.prior.is_empty() => snapshot.prior.clone(),
            _ => run.model.initial_weights(config.model.init_scale, Stream::new(config.seed, "initial weights")),
        };
        let state = State { weights, statistics: run.model.initial_statistics(), ..State::default() };
        let mut chain = new_chain(run, &data, state, learning_prior.then_some(&in_prior))?;
        let start = chain.engine().state()?.weights;
        let twins = Twins::new(run, &data, &start, resume.as_ref().map(|snapshot| &snapshot.chains[1..]))?;
        if let Some(snapshot) = resume {
            chain.restore(&snapshot.chains[0])?;
        }
        Ok(Self { run, data, chain, twins, learning_prior, start, in_prior, stop: Arc::default() })
    }

    /// Makes each measurement end in [`crate::Error::Interrupted`] once `stop` is set.
    pub fn stopping_on(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    /// Steps done in the main phase.
    pub fn step(&self) -> usize {
        if self.learning_prior { 0 } else { self.chain.step() }
    }

    pub fn is_learning_prior(&self) -> bool {
        self.learning_prior
    }

    /// Steps done in both phases, and how many there are.
    pub fn progress(&self) -> (usize, usize) {
        let steps = self.run.config.optimizer.steps;
        let prior_steps = if self.run.config.bounds.prior_fraction.is_some() { steps } else { 0 };
        (self.chain.step() + if self.learning_prior { 0 } else { prior_steps }, steps + prior_steps)
    }

    /// Takes a block of the steps that learn the start, and returns whether they stayed finite.
    pub fn learn_prior(&mut self) -> Result<bool> {
        let steps = self.run.config.optimizer.steps;
        let finite = self.chain.advance(steps)?.iter().all(StepRecord::is_finite);
        if finite && self.chain.step() == steps {
            self.chain = new_chain(self.run, &self.data, self.chain.engine().state()?, None)?;
            self.start = self.chain.engine().state()?.weights;
            self.learning_prior = false;
        }
        Ok(finite)
    }

    /// Takes a block of steps towards `limit`. The records end early at a step that is not finite.
    pub fn advance(&mut self, limit: usize) -> Result<&[StepRecord]> {
        self.twins.advance(limit)?;
        self.chain.advance(limit)
    }

    /// Measures the present weights. `None` if they or their scores are not finite.
    pub fn evaluate(&mut self) -> Result<Option<Evaluation>> {
        let model = &self.run.model;
        let data = &*self.data;
        let labels = &data.train.examples.targets;
        let step = self.step();
        let engine = self.chain.engine();
        let weights = engine.state()?.weights;
        let mut train = Marks::new(model, labels);
        visit_outputs(engine, model, &data.train.examples, &self.stop, |outputs| train.add(outputs))?;
        let mut test = data.test.as_ref().map(|test| Marks::new(model, &test.targets));
        let mut test_clean = data.clean_test_targets.as_ref().map(|clean| Marks::new(model, clean));
        let mut twins = None;
        if let Some(examples) = &data.test {
            visit_outputs(engine, model, examples, &self.stop, |outputs| {
                test.iter_mut().chain(&mut test_clean).for_each(|marks| marks.add(outputs));
            })?;
            twins = self.twins.compare(self.run, &weights, engine, examples, &self.stop)?;
        }
        let by_label = |changed: bool| {
            let clean = data.clean_train_targets.as_ref()?;
            train.error(|row| (clean[row] != labels[row]) == changed)
        };
        let is_counted = |row: usize| !self.in_prior[row];
        let mut evaluation = Evaluation {
            step,
            counted_error: train.error(is_counted),
            with_repeats: None,
            train: train.score(),
            test: test.as_ref().map(Marks::score),
            test_clean: test_clean.as_ref().map(Marks::score),
            clean_error: by_label(false),
            corrupted_error: by_label(true),
            log_ratio: self.chain.log_ratio().filter(|log_ratio| log_ratio.is_finite()),
            twins,
            histograms: model
                .parameters
                .iter()
                .map(|parameter| Histogram::of(&weights[parameter.range.clone()]))
                .collect(),
        };
        let Independence { repeated, test_repeated, .. } = &self.run.data.independence;
        if !(repeated.is_empty() && test_repeated.is_empty()) {
            train.count_as_wrong(repeated.iter().map(|&(place, _)| place));
            test.iter_mut().for_each(|marks| marks.count_as_wrong(test_repeated.iter().copied()));
            let test = test.and_then(|marks| marks.error(|_| true));
            let repeated_rows = self.run.data.independence.repeated_rows();
            evaluation.with_repeats =
                train.error(is_counted).map(|counted| WithRepeats { counted, test, repeated_rows });
        }
        let scores = [Some(&evaluation.train), evaluation.test.as_ref(), evaluation.test_clean.as_ref()];
        let finite =
            scores.iter().flatten().all(|score| score.loss.is_finite()) && weights.iter().all(|w| w.is_finite());
        Ok(finite.then_some(evaluation))
    }

    /// Measures the present weights under Gaussian noise. `None` where `pac-bayes-gaussian` does not apply.
    pub fn perturb(&mut self) -> Result<Option<Perturbed>> {
        let counted: Vec<u32> = (0..self.in_prior.len() as u32).filter(|&row| !self.in_prior[row as usize]).collect();
        Gaussian::measure(self.run, self.chain.engine(), &self.data, &self.start, &counted, &self.stop)
    }

    /// The weights that the main phase started from.
    pub fn start(&self) -> &[f32] {
        &self.start
    }

    pub fn state(&mut self) -> Result<State> {
        self.chain.engine().state()
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let learnt = self.run.config.bounds.prior_fraction.is_some() && !self.learning_prior;
        let prior = if learnt { self.start.clone() } else { Vec::new() };
        let chains = [self.chain.position()].into_iter().chain(self.twins.positions()).collect::<Result<_>>()?;
        Ok(Snapshot { learning_prior: self.learning_prior, prior, chains })
    }
}

/// The chain that learns the start on the rows marked in `prior`, or without that the main chain.
fn new_chain(run: &Run, data: &Dataset, from: State, prior: Option<&Vec<bool>>) -> Result<Chain> {
    let rows = 0..run.data.train_size as u32;
    let (phase, pool, certify_at) = match prior {
        Some(in_prior) => (PRIOR_PHASE, rows.filter(|&row| in_prior[row as usize]).collect(), Vec::new()),
        None => {
            (MAIN_PHASE, rows.collect(), [&run.config.bounds.certify_at[..], &[run.config.optimizer.steps]].concat())
        }
    };
    let State { weights, statistics, .. } = from;
    let groups = data.groups.as_ref().map(|groups| Arc::clone(&groups.members));
    let data = data.groups.as_ref().map_or(&data.train, |groups| &groups.rows).clone();
    Chain::new(run, Start { phase, data, pool, groups, weights, statistics, certify_at })
}

impl Run {
    /// At least as many as [`Self::evaluation_steps`].
    pub fn evaluation_count(&self) -> usize {
        1 + self.config.log.evals.min(self.config.optimizer.steps) + self.config.bounds.certify_at.len()
    }

    /// The steps after which the weights are evaluated, rising: the start, `log.evals` evenly spaced ones that end with
    /// the last, and those with a certificate.
    pub fn evaluation_steps(&self) -> Vec<usize> {
        let steps = self.config.optimizer.steps;
        let evals = self.config.log.evals.min(steps);
        let spaced = (0..=evals).map(|index| index * steps / evals);
        let mut all: Vec<usize> = spaced.chain(self.config.bounds.certify_at.iter().copied()).collect();
        all.sort_unstable();
        all.dedup();
        all
    }
}
