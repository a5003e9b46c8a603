//! How long a plan will take on this machine, from a moment's work on made-up examples.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::base::random::Stream;
use crate::data::Examples;
use crate::measure::work_per_draw;
use crate::plan::{Method, Run};
use crate::train::chain::{Chain, Start};
use crate::train::{Descent, Schedule};
use gengap_kernel::noise::Normals;

const TRIAL_TIME: Duration = Duration::from_millis(60);
/// A batch is cut down until a step costs no more multiplications than this.
const MOST_TRIAL_WORK: usize = 1 << 33;

/// For each run, roughly the seconds that it takes with every core to itself. Loading is not
/// counted.
pub fn estimate_seconds(runs: &[Run]) -> Result<Vec<f64>> {
    // Runs of one kind and similar size go at about the same rate, so only one of them is timed.
    let mut rates = HashMap::new();
    let each = runs.iter().map(|run| {
        let descent = match &run.config.method {
            Method::Interpolation(method) => return Ok(method.estimate_seconds(&run.data)),
            Method::Descent(descent) => descent,
        };
        let kind = format!(
            "{:?} {:?} {}",
            descent.model_config.kind,
            descent.engine,
            descent.work_per_step().ilog2()
        );
        let rate = match rates.get(&kind) {
            Some(&rate) => rate,
            None => *rates.entry(kind).or_insert(rayon::scope(|_| seconds_per_work(descent))?),
        };
        let model = &descent.model;
        let others = usize::from(descent.prior_fraction.is_some())
            + descent.twin.map_or(0, |twin| twin.pairs);
        let scored =
            descent.pick.map_or(0, |pick| pick.rounds * run.data.train_size.div_ceil(pick.slices));
        let evaluated = scored as f64
            + descent.evaluation_count() as f64 * (run.data.train_size + run.data.test_size) as f64;
        let steps =
            (1 + others) as f64 * descent.optimizer.steps as f64 * descent.work_per_step() as f64;
        let ledgers =
            8.0 * descent.certify_at.iter().sum::<usize>() as f64 * model.parameter_count() as f64;
        // Unless they are set, the draws are few enough not to matter.
        let draws = run.config.reporting.draws.unwrap_or(0) as f64 * work_per_draw(model) as f64;
        Ok(rate
            * (steps
                + ledgers
                + draws
                + evaluated * ((1 + model.views.len()) * model.multiplications()) as f64))
    });
    each.collect()
}

fn seconds_per_work(descent: &Descent) -> Result<f64> {
    let mut trial = descent.clone();
    let rows = descent
        .optimizer
        .batch_size
        .div_ceil(descent.work_per_step().div_ceil(MOST_TRIAL_WORK))
        .min(4096);
    let steps = descent.optimizer.steps.clamp(2, 10_000);
    trial.optimizer.batch_size = rows;
    trial.optimizer.steps = steps;
    let stream = Stream::new(0, "estimate");

    let mut inputs = vec![0.0; rows * descent.data.shape.len()];
    Normals::new(stream.rng()).fill(&mut inputs);
    let examples =
        Examples { shape: descent.data.shape, inputs: Arc::new(inputs), targets: vec![0.0; rows] };
    let weights = descent.model.initial_weights(1.0, stream);
    let statistics = descent.model.initial_statistics();
    let pool = (0..rows as u32).collect();
    // The weights stay put, since fitting so few examples would leave zeros that make later steps
    // cheap.
    trial.optimizer.step_size = Schedule::Constant { value: 1e-9 };
    let mut chain = Chain::new(
        &trial,
        Start {
            phase: 0,
            data: examples.into(),
            pool,
            groups: None,
            weights,
            statistics,
            certify_at: vec![steps],
        },
    )?;
    // The quickest of ever longer stretches counts, since the first ones also fault in the memory.
    let started = Instant::now();
    let mut quickest = f64::INFINITY;
    while chain.step() < 2 || chain.step() < steps && started.elapsed() < TRIAL_TIME {
        let first = chain.step();
        let stretch_started = Instant::now();
        chain.advance(steps.min(first + 1 + first / 2))?;
        quickest =
            quickest.min(stretch_started.elapsed().as_secs_f64() / (chain.step() - first) as f64);
    }
    Ok(quickest / trial.work_per_step() as f64)
}
