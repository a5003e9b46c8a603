//! How much memory a run will take, worked out before it takes any.

use crate::engine::{Device, EngineKind};
use crate::error::{Result, bad_input};
use crate::interpolation::Interpolation;
use crate::memory::{room, size};
use crate::plan::{Plan, Run};
use crate::train::rows_at_once;

/// What a command keeps of each run until it ends: its summary, and its share of the report.
const KEPT_PER_RUN: f64 = 30e3;
/// The most examples that an engine trains on at once, unless batch norm needs the whole batch.
const DENSE_ROWS: usize = 1024;
const IMAGE_ROWS: usize = 128;

impl Run {
    /// The bytes that it needs at its peak, by large part. The estimate errs on the high side.
    fn memory_by_part(&self) -> [(&'static str, f64); 5] {
        let config = &self.config;
        let model = &self.model;
        let grouped = if self.data.other_rows > 0 { self.data.train_size + self.data.other_rows } else { 0 };
        let rows = (self.data.train_size + self.data.test_size + grouped) as f64;
        let chains = 1.0 + config.twin.map_or(0.0, |twin| twin.pairs as f64);
        // Beside its inputs, a row has its targets, its marks and its place in each chain's pool.
        let data = rows * (4.0 * self.data.shape.len() as f64 + 16.0 + 16.0 * chains);
        let examples = ("the examples (data.train_size, data.test_size)", data);
        if let Some(method) = config.interpolation {
            let n = self.data.train_size as f64;
            let solver = match method {
                Interpolation::Kernel { .. } => 2.0 * n * n + data + rows * (8e3 + 80.0 * model.outputs() as f64),
                Interpolation::TwoLayer => 100.0 * rows,
            };
            return [examples, ("the kernel's matrix (data.train_size)", solver), ("", 0.0), ("", 0.0), ("", 0.0)];
        }

        let optimizer = &config.optimizer;
        let certificates = if optimizer.noise.is_some() { 1 + config.bounds.certify_at.len() } else { 0 };
        let state = (1 + usize::from(optimizer.momentum != 0.0) + certificates) as f64;
        let is_candle = config.engine.kind == EngineKind::Candle;
        let gradients = if is_candle || optimizer.batch_size > IMAGE_ROWS { 4.0 } else { 1.0 };
        // A checkpoint holds the state twice more, and the start and the weights' file take three copies.
        let weights = 4.0 * model.parameter_count() as f64 * (chains * (3.0 * state + gradients) + 3.0);

        let most_rows = if model.is_dense() { DENSE_ROWS } else { IMAGE_ROWS };
        let trained =
            if model.statistics.is_empty() { optimizer.batch_size.min(most_rows) } else { optimizer.batch_size };
        let scored = rows_at_once(model).min(most_rows).min(rows as usize);
        // Training keeps a slope beside each value, and autograd every step between.
        let copies = if is_candle { 12.0 } else { 1.0 };
        let passing = copies * 4.0 * model.activations() as f64 * (2 * trained + scored) as f64;
        let passing = if config.engine.device == Device::Cuda { 0.0 } else { chains * passing };

        let evaluations =
            self.evaluation_count() as f64 * (1e3 + 600.0 * model.parameters.len() as f64 + 40.0 * chains);
        [
            examples,
            ("the weights (the model's size, twin.pairs, bounds.certify_at)", weights),
            ("the layers' outputs (the model's size, optimizer.batch_size)", passing),
            ("the steps' records (optimizer.steps)", 24.0 * optimizer.steps as f64),
            ("the evaluations (log.evals)", evaluations),
        ]
    }

    /// About the bytes that it needs at its peak, besides its source.
    pub fn memory(&self) -> f64 {
        self.memory_by_part().iter().map(|&(_, bytes)| bytes).sum()
    }
}

impl Plan {
    /// How many of its runs fit in memory side by side, with `threads` threads in all.
    ///
    /// A plan is refused if one of its runs does not fit even alone.
    pub fn runs_that_fit(&self, threads: usize) -> Result<usize> {
        let Some(largest) = self.runs.iter().max_by(|one, other| one.memory().total_cmp(&other.memory())) else {
            return Ok(1);
        };
        // Each job has a thread of its own and a share of the rest, beside the pool of all of them.
        let room = room(3 * threads) - KEPT_PER_RUN * self.runs.len() as f64;
        if largest.memory() > room {
            let parts = largest.memory_by_part().into_iter();
            let (part, bytes) = parts.max_by(|one, other| one.1.total_cmp(&other.1)).unwrap_or_default();
            bad_input!(
                "{} needs about {} of memory, and there is room for {}; {} of it is for {part}",
                largest.name,
                size(largest.memory()),
                size(room.max(0.0)),
                size(bytes)
            );
        }
        Ok((room / largest.memory()) as usize)
    }
}
