//! How much memory a run will take, worked out before it takes any.

use std::sync::LazyLock;

use super::{Method, Run};
use crate::base::error::{Error, Result};
use crate::base::{memory, names};
use crate::engine::{Device, EngineKind};
use crate::interpolation::{self, Interpolation};
use crate::model::{Layer, with_branches};
use crate::train::{Descent, rows_at_once};

/// What a command keeps of each run until it ends: its summary, and its share of the report.
const KEPT_PER_RUN: f64 = 30e3;
/// The most examples that an engine trains on at once, unless batch norm needs the whole batch.
const DENSE_ROWS: usize = 1024;
const IMAGE_ROWS: usize = 128;

/// Counting them reads files, which a sweep should not do again for each run.
static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// What a large part of the memory is for, with the keys that decide it, and its bytes.
type Part = (&'static str, f64);

/// About the bytes that `run` needs at its peak, besides its source. The estimate errs on the high
/// side.
pub fn bytes(run: &Run) -> f64 {
    parts(run).iter().map(|&(_, bytes)| bytes).sum()
}

fn parts(run: &Run) -> Vec<Part> {
    let data = &run.data;
    let grouped = if data.other_rows > 0 { data.train_size + data.other_rows } else { 0 };
    let rows = (data.train_size + data.test_size + grouped) as f64;
    let chains =
        1.0 + run.descent().and_then(|descent| descent.twin).map_or(0.0, |twin| twin.pairs as f64);
    // Beside its inputs, a row has its targets, its marks and its place in each chain's pool.
    let examples = rows * (4.0 * data.shape.len() as f64 + 16.0 + 16.0 * chains);
    let mut parts = vec![("the examples (data.train_size, data.test_size)", examples)];
    match &run.config.method {
        Method::Descent(descent) => parts.extend(parts_of_descent(descent, chains)),
        Method::Interpolation(Interpolation::TwoLayer) => {
            parts.push(("the net (data.train_size)", 100.0 * rows))
        }
        Method::Interpolation(Interpolation::Kernel { .. }) => {
            let solver = rows * (8e3 + 80.0 * interpolation::LOSS.outputs(data.task) as f64);
            parts.push((
                "the kernel's matrix (data.train_size)",
                2.0 * (data.train_size as f64).powi(2) + examples + solver,
            ));
        }
    }
    parts
}

/// `chains` counts the run and its twins.
fn parts_of_descent(descent: &Descent, chains: f64) -> [Part; 7] {
    let model = &descent.model;
    let optimizer = &descent.optimizer;
    let certificates = if optimizer.noise.is_some() { 1 + descent.certify_at.len() } else { 0 };
    let running = if optimizer.adam.is_some() { 2 } else { usize::from(optimizer.momentum != 0.0) };
    let state = (1 + running + usize::from(optimizer.average.is_some()) + certificates) as f64;
    let is_candle = descent.engine.kind == EngineKind::Candle;
    let gradients = if is_candle || optimizer.batch_size > IMAGE_ROWS { 4.0 } else { 1.0 };
    // A checkpoint holds the state twice more, and the start and the weights' file take three
    // copies.
    let weights = 4.0 * model.parameter_count() as f64 * (chains * (3.0 * state + gradients) + 3.0);

    let (member, members) = model.members();
    let most_rows = if member.is_dense() { DENSE_ROWS } else { IMAGE_ROWS };
    let trained = if model.statistics.is_empty() {
        optimizer.batch_size.min(most_rows)
    } else {
        optimizer.batch_size
    };
    let scored =
        rows_at_once(model).min(most_rows).min(descent.data.train_size + descent.data.test_size);
    // Training keeps a slope beside each value, and autograd every step between.
    let copies = if is_candle { 12.0 } else { 1.0 };
    let passing = copies * 4.0 * model.activations() as f64 * (2 * trained + scored) as f64;

    let trunk = with_branches(member.trunk_and_head().0);
    let working = if is_candle {
        // Autograd keeps each layer's windows, and their slopes.
        12.0 * trunk.iter().map(|layer| layer.patches()).sum::<f64>() * trained.max(scored) as f64
    } else {
        // Each thread gathers the windows of one image, or 128 windows, and may hold one example's
        // gradient. Winograd's method adds 64 tiles at 36 points, and a gradient at those. A layer
        // keeps its gradient in 8 parts, and its weights once more and at the points.
        let of_thread = |layer: &&Layer| {
            let tiles = if layer.patches() > 0.0 { 36.0 * 32.0 } else { 0.0 };
            layer.patches() * (128.0 / layer.output.pixels() as f64).ceil()
                + 2.5 * layer.weights() as f64
                + tiles * (layer.input.channels + layer.output.channels) as f64
        };
        let kept =
            13.0 * members as f64 * trunk.iter().map(|layer| layer.weights() as f64).sum::<f64>();
        4.0 * (kept + 2.0 * *CORES as f64 * trunk.iter().map(of_thread).fold(0.0, f64::max))
    };
    // A GPU holds both in its own memory.
    let chains_on_host = if descent.engine.device == Device::Cuda { 0.0 } else { chains };

    let evaluations = descent.evaluation_count() as f64
        * (1e3 + 600.0 * model.parameters.len() as f64 + 40.0 * chains);
    [
        ("the weights (the model's size, twin.pairs, bounds.certify_at)", weights),
        ("the layers' outputs (the model's size, optimizer.batch_size)", chains_on_host * passing),
        ("the convolutions' windows and gradients (the model's size)", chains_on_host * working),
        (
            "the members' labels (model.members)",
            4.0 * chains * (members - 1) as f64 * descent.data.train_size as f64,
        ),
        ("the steps' records (optimizer.steps)", 24.0 * optimizer.steps as f64),
        ("the evaluations (log.evals)", evaluations),
        (
            "the picks (data.train_size)",
            descent.pick.map_or(0.0, |_| 300.0 * descent.data.train_size as f64),
        ),
    ]
}

/// How many of `runs` fit in memory side by side, with `threads` threads in all.
///
/// They are refused if one does not fit even alone.
pub fn runs_that_fit(runs: &[Run], threads: usize) -> Result<usize> {
    let Some((largest, needed)) =
        runs.iter().map(|run| (run, bytes(run))).max_by(|one, other| one.1.total_cmp(&other.1))
    else {
        return Ok(1);
    };
    // Each job has a thread of its own and a share of the rest, beside the pool of all of them.
    let room = (memory::room(3 * threads) - KEPT_PER_RUN * runs.len() as f64).max(0.0);
    if needed > room {
        let (part, bytes) = parts(largest)
            .into_iter()
            .max_by(|one, other| one.1.total_cmp(&other.1))
            .unwrap_or_default();
        return Err(Error::Memory {
            what: format!("{}, with {} for {part},", largest.name, names::bytes(bytes)),
            needed,
            room,
        });
    }
    Ok((room / needed) as usize)
}
