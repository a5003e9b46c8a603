//! Microseconds per training step through the real loop, with logging and bounds on, as one JSON
//! line per workload.
//!
//! `cargo bench --bench steps -- [WORKLOAD]...` times the cases of `workloads.toml`, or those of
//! `nets.toml` that are named. The name `peak` gives what all cores together can multiply and add,
//! and `scoring` a forward pass over the examples of the case `picking`.

use std::hint::black_box;
use std::time::Instant;

use candle_nn::{Activation, Sequential, VarBuilder, seq};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use gengap::internal::Trainer;
use gengap::layers::{conv2d, linear, max_pool2d};
use gengap::{Experiment, Options, Result};
use serde_json::json;

const SECONDS: f64 = 0.7;
const SITTINGS: usize = 5;
/// The first step also pays for its memory.
const LEAST_STEPS: usize = 16;

fn main() -> Result<()> {
    let experiment = Experiment::from_toml(include_str!("workloads.toml"))?;
    let nets = Experiment::from_toml(include_str!("nets.toml"))?
        .module("cnn", |variables, _, _| cnn(variables, true))
        .module("unfused", |variables, _, _| cnn(variables, false))
        .module("mlp", |variables, _, _| dense(seq(), variables, [784, 512]));
    let mut names: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if names.is_empty() {
        names = experiment.plan()?.runs.into_iter().filter_map(|run| run.case).collect();
    }
    for name in names {
        if name == "peak" {
            let best = (0..SITTINGS).map(|_| {
                rayon::broadcast(|_| dispatch!(Level::new(), simd => gflops(simd))).iter().sum()
            });
            println!("{}", json!({ "gflops": best.fold(0.0, f64::max) }));
            continue;
        }
        if name == "scoring" {
            let seconds = seconds_to_score(&nets.clone().case("picking")?)?;
            println!("{}", json!({ "workload": name, "us_per_step": seconds * 1e6 }));
            continue;
        }
        let workload = experiment.clone().case(&name).or_else(|_| nets.clone().case(&name))?;
        // The first sitting finds how many steps fill the time.
        let trial_steps = (1usize << 33)
            .div_ceil(workload.plan()?.runs[0].descent().expect("it takes steps").work_per_step())
            .clamp(2, 40_000);
        let steps = (SECONDS / seconds_per_step(&workload, trial_steps)?).ceil() as usize;
        let seconds = median(|| seconds_per_step(&workload, steps.max(LEAST_STEPS)))?;
        println!("{}", json!({ "workload": name, "us_per_step": seconds * 1e6 }));
    }
    Ok(())
}

fn median(mut seconds: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut times = (0..SITTINGS).map(|_| seconds()).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[SITTINGS / 2])
}

fn cnn(variables: VarBuilder, is_fused: bool) -> candle_core::Result<Sequential> {
    let mut net = seq();
    for (channels, filters) in [(1, 32), (32, 64)] {
        let layer = conv2d(channels, filters, 5, Default::default(), variables.pp(filters))?;
        net = match is_fused {
            true => net.add(layer.with_max_pool(2)),
            false => net.add(layer).add_fn(|images| max_pool2d(images, 2)),
        };
        net = net.add(Activation::Relu);
    }
    dense(net.add_fn(|images| images.flatten_from(1)), variables, [1024, 128])
}

fn dense(
    net: Sequential,
    variables: VarBuilder,
    [inputs, hidden]: [usize; 2],
) -> candle_core::Result<Sequential> {
    let net = net.add(linear(inputs, hidden, variables.pp("hidden"))?).add(Activation::Relu);
    Ok(net.add(linear(hidden, 10, variables.pp("output"))?))
}

fn seconds_to_score(workload: &Experiment) -> Result<f64> {
    let plan = workload.plan()?;
    let data = plan.loader.prepare(&plan.runs[0].config.data)?;
    let mut trainer = Trainer::new(plan.runs[0].descent().expect("it takes steps"), data, None)?;
    rayon::scope(|_| {
        median(|| {
            let started = Instant::now();
            trainer.train_loss().map(|_| started.elapsed().as_secs_f64())
        })
    })
}

fn seconds_per_step(workload: &Experiment, steps: usize) -> Result<f64> {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let plan = workload.clone().set(&format!("optimizer.steps={steps}"))?.plan()?;
    let summary = plan.run(&Options::new(folder.path()))?.remove(0);
    assert_eq!(summary.steps, steps, "the run is {}", summary.status);
    Ok(summary.train_seconds / steps as f64)
}

/// Multiplies and adds in enough independent registers to keep one core's units full.
#[inline(always)]
fn gflops<S: Simd>(simd: S) -> f64 {
    const ROUNDS: usize = 50_000_000;
    let mut sums = black_box([S::f32s::splat(simd, 1.0); 12]);
    let half = S::f32s::splat(simd, black_box(0.5));
    let started = Instant::now();
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = sum.mul_add(half, half);
        }
    }
    let operations = 2 * ROUNDS * S::f32s::LEN * black_box(sums).len();
    operations as f64 / started.elapsed().as_secs_f64() / 1e9
}
