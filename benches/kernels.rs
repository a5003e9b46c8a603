//! The kernels under a step, on one core: `cargo bench --bench kernels`. Each figure is the best of
//! many tries.

use std::hint::black_box;
use std::time::{Duration, Instant};

use gengap::data::{Shape, Task};
use gengap::internal::ModelConfig;
use gengap::internal::Stream;
use gengap::internal::Updater;
use gengap::internal::{Measured, Rule, State, Step};
use gengap::internal::{Model, ModelKind};
use gengap_kernel::matrix::{Matrix, MatrixMut, Product, Write, multiply};
use gengap_kernel::noise::Normals;
use gengap_kernel::sparse::multiply_sparse;
use rand_distr::{Distribution, StandardNormal};

fn main() {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().expect("no pool exists yet");
    forward_product();
    backward_products();
    noise();
    update();
}

fn best_seconds(mut work: impl FnMut()) -> f64 {
    let end = Instant::now() + Duration::from_millis(300);
    let mut best = Duration::MAX;
    while Instant::now() < end {
        let started = Instant::now();
        work();
        best = best.min(started.elapsed());
    }
    best.as_secs_f64()
}

fn normals(len: usize) -> Vec<f32> {
    let mut values = vec![0.0; len];
    Normals::new(Stream::new(len as u64, "bench").rng()).fill(&mut values);
    values
}

/// A batch of 128 through a 784-512 layer.
fn forward_product() {
    let inputs = normals(128 * 784);
    let weights = normals(512 * 784);
    let mut out = vec![0.0; 128 * 512];
    let left = Matrix::new(&inputs, 784);
    let right = Matrix::new(&weights, 784).transposed();
    let seconds = best_seconds(|| {
        multiply(&mut MatrixMut::new(&mut out, 512), Write::Replace, 1.0, left, right)
    });
    println!("forward product: {:.0} GFLOP/s", 2e-9 * (128 * 784 * 512) as f64 / seconds);
}

/// One tile of the gradient of a 784-512 layer, for a batch of 128.
fn backward_products() {
    let inputs = normals(128 * 784);
    let mut out = vec![0.0; 64 * 784];
    let mut rate = |product: Product, least: f32| {
        let deltas: Vec<f32> = normals(128 * 512)
            .iter()
            .map(|&delta| if delta > least { delta } else { 0.0 })
            .collect();
        let left = Matrix::new(&deltas, 512).transposed().rows(0..64);
        let right = Matrix::new(&inputs, 784);
        2e-9 * (64 * 128 * 784) as f64
            / best_seconds(|| {
                product(&mut MatrixMut::new(&mut out, 784), Write::Replace, 1.0, left, right)
            })
    };
    println!("backward product, dense: {:.0} GFLOP/s", rate(multiply, 0.0));
    println!(
        "backward product, half zeros: {:.0} GFLOP/s, counting the zeros",
        rate(multiply_sparse, 0.0)
    );
    println!(
        "backward product, nine tenths zeros: {:.0} GFLOP/s, counting the zeros",
        rate(multiply_sparse, 1.28)
    );
}

fn noise() {
    let stream = Stream::new(0, "bench");
    let mut values = vec![0.0; 4096];
    let mut ours = Normals::new(stream.rng());
    let mut rng = stream.rng();
    let bulk = best_seconds(|| ours.fill(black_box(&mut values)));
    let scalar =
        best_seconds(|| black_box(&mut values).fill_with(|| StandardNormal.sample(&mut rng)));
    println!(
        "noise: {:.2} ns per normal; rand_distr takes {:.2}",
        bulk * 1e9 / 4096.0,
        scalar * 1e9 / 4096.0
    );
}

fn update() {
    let config = ModelConfig { hidden: vec![512], ..ModelConfig::of_kind(ModelKind::Mlp) };
    let model = Model::new(&config, Shape::flat(784), Task::Classify { classes: 10 })
        .expect("the model is valid");
    for (name, momentum, noise_std, shares) in [
        ("plain", 0.0, 0.0, &[][..]),
        ("with momentum", 0.9, 0.0, &[]),
        ("with noise", 0.0, 1e-4, &[]),
        ("with noise and certificate", 0.0, 1e-4, &[0.1]),
    ] {
        let rule = Rule { momentum, certificates: shares.len(), ..Rule::plain(0) };
        let count = model.parameter_count();
        let mut updater = Updater::new(&model, &rule);
        let mut state = State::start(normals(count), Vec::new(), &rule);
        let step = Step { index: 0, step_size: 1e-3, noise_std, rows: &[], shares };
        let gradient = normals(count);
        let seconds = best_seconds(|| {
            updater.apply(
                &step,
                &mut state,
                1.0,
                |tile| &gradient[tile.range.clone()],
                &mut Measured::default(),
            )
        });
        println!("update, {name}: {:.2} ns per weight", seconds * 1e9 / count as f64);
    }
}
