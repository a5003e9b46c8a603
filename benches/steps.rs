//! Microseconds per training step through the real loop, with logging and bounds on, as one JSON
//! line per workload.
//!
//! `cargo bench --bench steps -- [WORKLOAD]...` times the cases of `workloads.toml`. The name
//! `peak` gives what all cores together can multiply and add.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use gengap::{Experiment, Options, Result};
use serde_json::json;

const SECONDS: f64 = 0.7;
const SITTINGS: usize = 5;

fn main() -> Result<()> {
    let experiment = Experiment::from_toml(include_str!("workloads.toml"))?;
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
        let workload = experiment.clone().case(&name)?;
        // The first sitting finds how many steps fill the time.
        let trial_steps = (1usize << 33)
            .div_ceil(workload.plan()?.runs[0].descent().expect("it takes steps").work_per_step())
            .clamp(2, 40_000);
        let steps = (SECONDS / seconds_per_step(&workload, trial_steps)?).ceil() as usize;
        let mut times = (0..SITTINGS)
            .map(|_| seconds_per_step(&workload, steps))
            .collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        println!("{}", json!({ "workload": name, "us_per_step": times[SITTINGS / 2] * 1e6 }));
    }
    Ok(())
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
