//! The tuned CPU engine: hand-written gradients, with each tile's update fused to the product that
//! gives its gradient.

mod activation;
pub(super) mod convolution;
mod dropout;
pub(super) mod head;
mod network;
pub(super) mod patches;
mod pointwise;
pub(super) mod pool;
mod response;
pub(super) mod rows;
mod trunk;
mod worker;

pub(crate) use activation::activate;
use rayon::prelude::*;
use worker::{Shared, Totals, Worker};

use super::batch::Batch;
use super::update::Updater;
use super::{Block, Engine, ExampleNorms, Measured, Rule, Setup, State, Step};
use crate::base::error::Result;
use crate::data::TrainingSet;
use crate::model::Model;
use gengap_kernel::matrix::Write;
use gengap_kernel::pieces::with_threads_awake;
use gengap_kernel::simd::{add_scaled, vectorized};
use network::Mode;

/// Larger batches pass through the model this many examples at a time, so that memory does not grow
/// with them.
const MOST_ROWS: usize = 256;
const MOST_IMAGES: usize = 128;
/// Scoring keeps nothing for a way back, so it takes few enough images for them to stay in cache.
const SCORED_IMAGES: usize = 32;
/// A dense model has this many workers. A convolution has one: it has work enough to share within
/// one part, and buffers too large to have twice.
const WORKERS: usize = 4;

pub struct Native {
    model: Model,
    rule: Rule,
    data: TrainingSet,
    state: State,
    updater: Updater,
    workers: Vec<Worker>,
    most_rows: usize,
    measures_examples: bool,
}

impl Native {
    pub fn new(Setup { model, rule, data, state }: Setup) -> Self {
        let count = if model.is_dense() { WORKERS } else { 1 };
        let most_rows = if model.is_dense() { MOST_ROWS } else { MOST_IMAGES };
        let measures_examples = model.has_example_norms(rule.needs_example_norms());
        let workers = (0..count).map(|_| Worker::new(&model)).collect();
        let updater = Updater::new(&model, &rule);
        Self { model, rule, data, state, updater, workers, most_rows, measures_examples }
    }

    fn step(&mut self, step: &Step, measured: &mut Measured) {
        let Self { model, rule, data, state, updater, .. } = self;
        let batch = step.rows.len();
        let len = state.weights.len();
        let shared =
            Shared { model, weights: &state.weights, measures_examples: self.measures_examples };
        let whole = Batch::new(data, rule, step);
        let factor = 1.0 / batch as f32;
        self.workers.iter_mut().for_each(|worker| worker.totals = Totals::default());
        // Batch norm needs the whole batch at once.
        if batch <= self.most_rows || !model.statistics.is_empty() {
            self.workers[0].differentiate(&shared, &mut state.statistics, &whole);
            updater.apply_with(step, state, measured, batch * len, |tile, gradient| {
                self.workers[0].network.write_gradient(tile, Write::Replace, factor, gradient);
            });
        } else {
            let part_len = batch.div_ceil(batch.div_ceil(self.most_rows).next_multiple_of(2));
            let count = self.workers.len().min(whole.parts(part_len).len());
            self.workers[..count].par_iter_mut().enumerate().for_each(|(index, worker)| {
                let parts = whole.parts(part_len).skip(index).step_by(count);
                worker.accumulate(&shared, updater, factor, parts);
            });
            updater.apply_with(step, state, measured, 8 * count * len, |tile, gradient| {
                gradient.fill(0.0);
                vectorized!(|simd| for worker in &self.workers[..count] {
                    add_scaled(simd, gradient, 1.0, &worker.gradient[tile.range.clone()]);
                });
            });
        }
        let totals = || self.workers.iter().map(|worker| worker.totals);
        let sums = measured.steps.last_mut().expect("the update was applied");
        sums.loss = totals().map(|totals| totals.loss).sum::<f64>() / batch as f64;
        sums.examples = self.measures_examples.then(|| ExampleNorms {
            mean_squared: totals().map(|totals| totals.squared).sum::<f64>() / batch as f64,
            max_squared: totals().map(|totals| totals.max_squared).fold(0.0, f32::max).into(),
        });
    }
}

impl Engine for Native {
    fn run(&mut self, block: &Block, measured: &mut Measured) -> Result<()> {
        let work = block.rows().len() / block.steps().len().max(1) * self.model.multiplications();
        with_threads_awake(work, || block.steps().for_each(|step| self.step(&step, measured)));
        Ok(())
    }

    fn outputs(&mut self, inputs: &[f32]) -> Result<Vec<f32>> {
        let width = self.model.input.len();
        let count = self.model.outputs();
        let [weights, statistics] = self.state.classifier();
        let mode = Mode::Scoring { separately: self.rule.separates_examples };
        let mut outputs = vec![0.0; inputs.len() / width * count];
        let share = (inputs.len() / width).div_ceil(self.workers.len()).max(self.most_rows);
        let at_once = if self.model.is_dense() { self.most_rows } else { SCORED_IMAGES };
        let shares = inputs.par_chunks(share * width).zip(outputs.par_chunks_mut(share * count));
        shares.zip(&mut self.workers).for_each(|((inputs, outputs), worker)| {
            let mut statistics = statistics.to_vec();
            for (inputs, outputs) in
                inputs.chunks(at_once * width).zip(outputs.chunks_mut(at_once * count))
            {
                let write = |row: usize, input: &mut [f32]| {
                    input.copy_from_slice(&inputs[row * width..][..width])
                };
                let rows = inputs.len() / width;
                outputs.copy_from_slice(worker.network.forward(
                    weights,
                    &mut statistics,
                    mode,
                    rows,
                    write,
                ));
            }
        });
        Ok(outputs)
    }

    fn state(&self) -> Result<State> {
        Ok(self.state.clone())
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.state.clone_from(state);
        self.workers.iter_mut().for_each(|worker| worker.network.has_scored = false);
        Ok(())
    }
}
