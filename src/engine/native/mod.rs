//! The tuned CPU engine: hand-written gradients, with each tile's update fused to the product that gives its gradient.

mod activation;
mod convolution;
mod head;
mod lane;
mod network;
mod norm;
mod patches;
mod pool;
mod rows;
mod trunk;

pub(crate) use activation::activate;
use lane::{Lane, Shared, Totals};
use rayon::prelude::*;

use super::update::Updater;
use super::{Block, Engine, ExampleNorms, Measured, Rule, Setup, State, Step};
use crate::data::TrainingSet;
use crate::error::Result;
use crate::kernel::matrix::Write;
use crate::kernel::pieces::with_threads_awake;
use crate::kernel::simd::{add_scaled, vectorized};
use crate::model::Model;

/// Larger batches pass through the model this many examples at a time, so that memory does not grow with them.
const MOST_ROWS: usize = 256;
const MOST_IMAGES: usize = 128;
/// For a dense model. A convolution has work enough to share within one part, and buffers too large to have twice.
const LANES: usize = 4;

pub struct Native {
    model: Model,
    rule: Rule,
    data: TrainingSet,
    state: State,
    updater: Updater,
    lanes: Vec<Lane>,
    most_rows: usize,
    measures_examples: bool,
}

impl Native {
    pub fn new(Setup { model, rule, data, state }: Setup) -> Self {
        let (lanes, most_rows) = if model.is_dense() { (LANES, MOST_ROWS) } else { (1, MOST_IMAGES) };
        let measures_examples = rule.reports_example_norms(&model);
        let (lanes, updater) = ((0..lanes).map(|_| Lane::new(&model)).collect(), Updater::new(&model, &rule));
        Self { model, rule, data, state, updater, lanes, most_rows, measures_examples }
    }

    fn step(&mut self, step: &Step, measured: &mut Measured) {
        let Self { model, rule, data, state, updater, .. } = self;
        let (batch, len) = (step.rows.len(), state.weights.len());
        let shared = Shared {
            model,
            rule,
            data,
            weights: &state.weights,
            step: step.index,
            measures_examples: self.measures_examples,
        };
        let factor = 1.0 / batch as f32;
        self.lanes.iter_mut().for_each(|lane| lane.totals = Totals::default());
        // Batch norm needs the whole batch at once.
        if batch <= self.most_rows || !model.statistics.is_empty() {
            self.lanes[0].differentiate(&shared, &mut state.statistics, step.rows);
            updater.apply_with(step, state, measured, batch * len, |tile, gradient| {
                self.lanes[0].network.write_gradient(tile, Write::Replace, factor, gradient);
            });
        } else {
            let parts = step.rows.chunks(batch.div_ceil(batch.div_ceil(self.most_rows).next_multiple_of(2)));
            let count = self.lanes.len().min(parts.len());
            self.lanes[..count].par_iter_mut().enumerate().for_each(|(index, lane)| {
                lane.accumulate(&shared, updater.tiles(), factor, parts.clone().skip(index).step_by(count));
            });
            updater.apply_with(step, state, measured, 8 * count * len, |tile, gradient| {
                gradient.fill(0.0);
                vectorized!(simd => for lane in &self.lanes[..count] {
                    add_scaled(simd, gradient, 1.0, &lane.gradient[tile.range.clone()]);
                });
            });
        }
        let totals = || self.lanes.iter().map(|lane| lane.totals);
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
        let (width, count, state) = (self.model.input.len(), self.model.outputs(), &self.state);
        let mut outputs = vec![0.0; inputs.len() / width * count];
        let share = (inputs.len() / width).div_ceil(self.lanes.len()).max(self.most_rows);
        let shares = inputs.par_chunks(share * width).zip(outputs.par_chunks_mut(share * count));
        shares.zip(&mut self.lanes).for_each(|((inputs, outputs), lane)| {
            let mut statistics = state.statistics.clone();
            for (inputs, outputs) in
                inputs.chunks(self.most_rows * width).zip(outputs.chunks_mut(self.most_rows * count))
            {
                let write = |row: usize, input: &mut [f32]| input.copy_from_slice(&inputs[row * width..][..width]);
                outputs.copy_from_slice(lane.network.forward(
                    &state.weights,
                    &mut statistics,
                    false,
                    inputs.len() / width,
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
        Ok(())
    }
}
