//! Checks that every engine must pass. A build with the `cuda` feature runs them on the GPU as
//! well.

mod certificate;
mod gradients;
mod models;
mod noise;
mod update;

use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::base::random::Stream;
use crate::data::{Examples, Task};
use gengap_kernel::levels::at_each_level;

const fn config(kind: EngineKind, device: Device) -> EngineConfig {
    EngineConfig { kind, device, precision: Precision::F32 }
}

/// The one that the others are compared with.
const REFERENCE: EngineConfig = config(EngineKind::Candle, Device::Cpu);

/// Declares a module with a test for each engine.
macro_rules! on_every_engine {
    ($($check:ident),+ $(,)?) => {
        on_every_engine!(@each native_cpu, Native, Cpu: $($check),+);
        on_every_engine!(@each candle_cpu, Candle, Cpu: $($check),+);
        #[cfg(feature = "cuda")]
        on_every_engine!(@each native_cuda, Native, Cuda: $($check),+);
        #[cfg(feature = "cuda")]
        on_every_engine!(@each candle_cuda, Candle, Cuda: $($check),+);
    };
    (@each $name:ident, $kind:ident, $device:ident: $($check:ident),+) => {
        mod $name {
            use crate::engine::{Device, EngineKind};
            $(#[test]
            fn $check() {
                super::$check(crate::engine::tests::config(EngineKind::$kind, Device::$device));
            })+
        }
    };
}
use on_every_engine;

/// The same for what a GPU refuses.
macro_rules! on_the_cpu {
    ($($check:ident),+) => {
        on_every_engine!(@each native_cpu_only, Native, Cpu: $($check),+);
        on_every_engine!(@each candle_cpu_only, Candle, Cpu: $($check),+);
    };
}
use on_the_cpu;

fn normals(purpose: &str, len: usize) -> Vec<f32> {
    Stream::new(0, purpose).rng().sample_iter(StandardNormal).take(len).collect()
}

/// A model with random weights, biases and data.
#[derive(Clone)]
struct Case {
    name: String,
    model: Model,
    rule: Rule,
    data: TrainingSet,
    weights: Vec<f32>,
}

impl Case {
    fn new(name: &str, model: Model, examples: usize) -> Self {
        let mut rng = Stream::new(0, "targets").rng();
        let targets = (0..examples).map(|_| match model.task {
            Task::Classify { classes } => rng.random_range(0..classes) as f32,
            Task::Regress => rng.sample(StandardNormal),
        });
        let inputs = Arc::new(normals("inputs", examples * model.input.len()));
        let data = Examples { shape: model.input, inputs, targets: targets.collect() }.into();
        let mut weights = model.initial_weights(1.0, Stream::new(0, "weights"));
        for (weight, offset) in weights.iter_mut().zip(normals("biases", model.parameter_count())) {
            *weight = if *weight == 0.0 { 0.1 * offset } else { *weight };
        }
        Self { name: name.to_owned(), model, rule: Rule::plain(0), data, weights }
    }

    fn with(mut self, change: impl FnOnce(&mut Rule)) -> Self {
        change(&mut self.rule);
        self
    }

    fn start(&self) -> State {
        State::start(self.weights.clone(), self.model.initial_statistics(), &self.rule)
    }

    fn engine(&self, config: EngineConfig) -> Box<dyn Engine> {
        let Self { model, rule, data, .. } = self.clone();
        create(&config, Setup { model, rule, data, state: self.start() }).unwrap()
    }

    /// Every example, out of order.
    fn rows(&self) -> Vec<u32> {
        (0..self.data.examples.len() as u32).rev().collect()
    }
}

fn run<'a>(engine: &mut dyn Engine, steps: impl IntoIterator<Item = Step<'a>>) -> Measured {
    let mut block = Block::default();
    let mut measured = Measured::default();
    steps.into_iter().for_each(|step| block.push(step));
    engine.run(&block, &mut measured).unwrap();
    measured
}

fn plain_step(rows: &[u32], step_size: f32) -> Step<'_> {
    Step { index: 0, step_size, noise_std: 0.0, rows, shares: &[] }
}

fn dot<A: Copy + Into<f64>, B: Copy + Into<f64>>(one: &[A], other: &[B]) -> f64 {
    assert_eq!(one.len(), other.len());
    one.iter().zip(other).map(|(&one, &other)| one.into() * other.into()).sum()
}

/// The distance between the two must be at most `tolerance` times the length of `expected`, plus
/// `slack`.
#[track_caller]
fn assert_close<A: Copy + Into<f64>>(
    found: &[A],
    expected: &[A],
    [tolerance, slack]: [f64; 2],
    what: &str,
) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let errors: Vec<f64> = found
        .iter()
        .zip(expected)
        .map(|(&found, &expected)| found.into() - expected.into())
        .collect();
    let error = dot(&errors, &errors).sqrt();
    let size = dot(expected, expected).sqrt();
    assert!(error <= tolerance * size + slack, "{what}: off by {error:e} in {size:e}");
}
