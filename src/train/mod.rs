//! The training loop. It hands back plain records, and knows nothing of files.

pub mod chain;
mod descent;
mod evaluation;
mod optimizer;
mod pick_config;
mod picker;
mod rates;
pub mod sampler;
mod schedule;
mod sizes;
mod stops;
#[cfg(test)]
mod tests;
mod twin_config;
mod twins;
mod validation;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gengap_bounds::{Compression, WithRepeats};
use serde::{Deserialize, Serialize};

use chain::{Chain, Start};
pub use chain::{Position, StepRecord};
pub use descent::Descent;
pub use evaluation::{
    Evaluation, Histogram, Marks, classes, extent, majority_error, rows_at_once, scorer,
    visit_outputs,
};
pub use optimizer::{Noise, OptimizerConfig, Sampler};
pub use pick_config::{Order, PickConfig};
pub use picker::{LANES, Pick, Picked, Picker, Scorer, pick_keys};
pub use schedule::Schedule;
pub use sizes::Sizes;
pub use stops::Stops;
pub use twin_config::{Meeting, TwinConfig};
use twins::Twins;
pub use twins::{Stability, twin_columns};
pub use validation::validate;

use crate::base::error::{Error, Result};
use crate::data::{Dataset, Examples, Independence};
use crate::engine::State;

const MAIN_PHASE: u64 = 0;
const PRIOR_PHASE: u64 = 1;

/// All that a [`Trainer`] needs to go on from where it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    learning_prior: bool,
    /// The weights that the main phase started from and then their statistics, if they were learnt.
    #[serde(skip)]
    pub prior: Vec<f32>,
    pub chains: Vec<Position>,
    #[serde(default)]
    pub picked: Picked,
}

/// Trains one run, a block of steps at a time.
///
/// With `prior_fraction`, it first trains on that share of the examples alone, with the same
/// settings and other noise.
pub struct Trainer<'a> {
    descent: &'a Descent,
    data: Arc<Dataset>,
    chain: Chain,
    twins: Twins,
    picker: Option<Picker>,
    learning_prior: bool,
    /// The weights that the main phase starts from.
    start: State,
    /// For each training example, whether the start is learnt on it.
    in_prior: Vec<bool>,
    stop: Arc<AtomicBool>,
}

impl<'a> Trainer<'a> {
    /// A trainer at the first step, or where `resume` was taken.
    pub fn new(descent: &'a Descent, data: Arc<Dataset>, resume: Option<Snapshot>) -> Result<Self> {
        let in_prior = descent.prior_split();
        let learning_prior =
            resume.as_ref().map_or(descent.prior_fraction.is_some(), |at| at.learning_prior);
        let mut state = descent.initial_state();
        if let Some(snapshot) = &resume {
            let stored = state.weights.iter_mut().chain(&mut state.statistics).zip(&snapshot.prior);
            stored.for_each(|(value, stored)| *value = *stored);
        }
        let mut chain = new_chain(descent, &data, state, learning_prior.then_some(&in_prior))?;
        let start = chain.engine().state()?.into_classifier();
        let twins = Twins::new(
            descent,
            &data,
            &start,
            resume.as_ref().map(|snapshot| &snapshot.chains[1..]),
        )?;
        let mut picked = Picked::default();
        if let Some(snapshot) = resume {
            chain.restore(&snapshot.chains[0])?;
            picked = snapshot.picked;
        }
        let picker = descent.pick.map(|config| {
            // A user's module may round one example's outputs by what the others hold.
            let lanes = if descent.model.custom.is_some() { 1 } else { LANES };
            let classes = data.train.examples.targets.iter().map(|&class| class as u32).collect();
            let steps = descent.optimizer.steps;
            Picker::new(config, steps, lanes, classes, descent.pick_keys(), &in_prior, picked)
        });
        Ok(Self {
            descent,
            data,
            chain,
            twins,
            picker,
            learning_prior,
            start,
            in_prior,
            stop: Arc::default(),
        })
    }

    /// Makes each measurement end in an `Interrupted` error once `stop` is set.
    pub fn stopping_on(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    /// Steps done in the main phase.
    pub fn step(&self) -> usize {
        if self.learning_prior { 0 } else { self.chain.step() }
    }

    /// Whether it is still in the phase that learns the start.
    pub fn is_learning_prior(&self) -> bool {
        self.learning_prior
    }

    /// Steps done in both phases, and how many there are.
    pub fn progress(&self) -> (usize, usize) {
        let steps = self.descent.optimizer.steps;
        let prior_steps = if self.descent.prior_fraction.is_some() { steps } else { 0 };
        (self.chain.step() + if self.learning_prior { 0 } else { prior_steps }, steps + prior_steps)
    }

    /// Takes a block of the steps that learn the start, and returns whether they stayed finite.
    pub fn learn_prior(&mut self) -> Result<bool> {
        let steps = self.descent.optimizer.steps;
        let finite = self.chain.advance(steps)?.iter().all(StepRecord::is_finite);
        if finite && self.chain.step() == steps {
            let learnt = self.state()?;
            self.chain = new_chain(self.descent, &self.data, learnt, None)?;
            self.start = self.state()?;
            self.learning_prior = false;
        }
        Ok(finite)
    }

    /// Takes a block of steps towards `limit`. The records end early at a step that is not finite.
    pub fn advance(&mut self, mut limit: usize) -> Result<&[StepRecord]> {
        if let Some(picker) = &mut self.picker {
            while picker.next_round() <= self.chain.step() && self.chain.step() < limit {
                let engine = self.chain.engine();
                let examples = &self.data.train.examples;
                picker.pick(&mut |lanes| engine.outputs(&in_lanes(examples, lanes)), &self.stop)?;
            }
            self.chain.train_on(picker.pool());
            limit = limit.min(picker.next_round());
        }
        self.twins.advance(limit)?;
        self.chain.advance(limit)
    }

    /// The mean loss of the present weights on the training examples.
    pub fn train_loss(&mut self) -> Result<f64> {
        let examples = &self.data.train.examples;
        Ok(Marks::of(self.chain.engine(), &self.descent.model, examples, &self.stop)?.score().loss)
    }

    /// Measures the present weights. `None` if they or their scores are not finite.
    pub fn evaluate(&mut self) -> Result<Option<Evaluation>> {
        let model = &self.descent.model;
        let data = &*self.data;
        let labels = &data.train.examples.targets;
        let step = self.step();
        let engine = self.chain.engine();
        let classifier = engine.state()?.into_classifier();
        let weights = &classifier.weights;
        let mut train = Marks::of(engine, model, &data.train.examples, &self.stop)?;
        let mut test =
            data.test.as_ref().map(|test| Marks::new(model.loss, model.task, &test.targets));
        let mut test_clean =
            data.clean_test_targets.as_ref().map(|clean| Marks::new(model.loss, model.task, clean));
        let mut twins = None;
        if let Some(examples) = &data.test {
            visit_outputs(engine, model, examples, &self.stop, |outputs| {
                test.iter_mut().chain(&mut test_clean).for_each(|marks| marks.add(outputs));
            })?;
            twins = self.twins.compare(self.descent, weights, engine, examples, &self.stop)?;
        }
        let by_label = |changed: bool| {
            let clean = data.clean_train_targets.as_ref()?;
            train.error(|row| (clean[row] != labels[row]) == changed)
        };
        let is_counted = |row: usize| !self.in_prior[row];
        let is_picked = self.picker.as_ref().map(|picker| picker.picked.marks(labels.len()));
        let unpicked_mistakes = |train: &Marks| {
            let is_picked = is_picked.as_ref()?;
            Some(train.mistakes(|row| is_counted(row) && !is_picked[row]))
        };
        let picked = self.picks().len();
        let mut evaluation = Evaluation {
            step,
            counted_error: train.error(is_counted),
            with_repeats: None,
            compression: unpicked_mistakes(&train).map(|wrong| Compression { picked, wrong }),
            train: train.score(),
            test: test.as_ref().map(Marks::score),
            test_clean: test_clean.as_ref().map(Marks::score),
            clean_error: by_label(false),
            corrupted_error: by_label(true),
            log_ratio: self.chain.log_ratio().filter(|log_ratio| log_ratio.is_finite()),
            twins,
            sizes: Some(Sizes::of(model, &classifier, &self.start, &train.margins)),
            histograms: model
                .parameters
                .iter()
                .map(|parameter| Histogram::of(&weights[parameter.range.clone()]))
                .collect(),
        };
        let Independence { repeated, test_repeated, .. } = &self.descent.data.independence;
        if !(repeated.is_empty() && test_repeated.is_empty()) {
            train.count_as_wrong(repeated.iter().map(|&(place, _)| place));
            test.iter_mut().for_each(|marks| marks.count_as_wrong(test_repeated.iter().copied()));
            let test = test.and_then(|marks| marks.error(|_| true));
            let repeated_rows = self.descent.data.independence.repeated_rows();
            evaluation.with_repeats = train.error(is_counted).map(|counted| WithRepeats {
                counted,
                test,
                unpicked: unpicked_mistakes(&train),
                repeated_rows,
            });
        }
        let scores =
            [Some(&evaluation.train), evaluation.test.as_ref(), evaluation.test_clean.as_ref()];
        let finite = scores.iter().flatten().all(|score| score.loss.is_finite())
            && weights.iter().all(|w| w.is_finite());
        Ok(finite.then_some(evaluation))
    }

    /// The weights that the main phase started from.
    pub fn start(&self) -> &State {
        &self.start
    }

    /// Those weights, which are learnt first if need be.
    pub fn into_start(mut self) -> Result<State> {
        while self.learning_prior {
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            } else if !self.learn_prior()? {
                return Err(Error::Failed("learning the start diverged".into()));
            }
        }
        Ok(self.start)
    }

    /// The classifier as it is now.
    pub fn state(&mut self) -> Result<State> {
        Ok(self.chain.engine().state()?.into_classifier())
    }

    /// The examples picked so far, in order.
    pub fn picks(&self) -> &[Pick] {
        self.picker.as_ref().map_or(&[], |picker| &picker.picked.picks)
    }

    /// What a checkpoint must hold to go on from here.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let learnt = self.descent.prior_fraction.is_some() && !self.learning_prior;
        let prior = if learnt {
            [&self.start.weights[..], &self.start.statistics].concat()
        } else {
            Vec::new()
        };
        let chains = [self.chain.position()]
            .into_iter()
            .chain(self.twins.positions())
            .collect::<Result<_>>()?;
        let picked = self.picker.as_ref().map(|picker| picker.picked.clone()).unwrap_or_default();
        Ok(Snapshot { learning_prior: self.learning_prior, prior, chains, picked })
    }
}

/// The input of the example in each of the `lanes`, or else zeros.
fn in_lanes(examples: &Examples, lanes: &[Option<u32>]) -> Vec<f32> {
    let width = examples.shape.len();
    let mut inputs = vec![0.0; lanes.len() * width];
    for (place, input) in lanes.iter().zip(inputs.chunks_exact_mut(width)) {
        if let Some(place) = *place {
            input.copy_from_slice(examples.input(place as usize));
        }
    }
    inputs
}

/// The chain that learns the start on the rows marked in `prior`, or without that the main chain.
fn new_chain(
    descent: &Descent,
    data: &Dataset,
    from: State,
    prior: Option<&[bool]>,
) -> Result<Chain> {
    let rows = 0..descent.data.train_size as u32;
    let (phase, pool, certify_at) = match prior {
        Some(in_prior) => {
            (PRIOR_PHASE, rows.filter(|&row| in_prior[row as usize]).collect(), Vec::new())
        }
        // The picker supplies the rows, and the certificate does not hold.
        None if descent.pick.is_some() => (MAIN_PHASE, Vec::new(), Vec::new()),
        None => (
            MAIN_PHASE,
            rows.collect(),
            [&descent.certify_at[..], &[descent.optimizer.steps]].concat(),
        ),
    };
    let State { weights, statistics, .. } = from;
    let groups = data.groups.as_ref().map(|groups| Arc::clone(&groups.members));
    let data = data.groups.as_ref().map_or(&data.train, |groups| &groups.rows).clone();
    Chain::new(descent, Start { phase, data, pool, groups, weights, statistics, certify_at })
}
