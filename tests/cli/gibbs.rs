//! SGLD's long-run law against the Gibbs density `exp(-β U)`, with the real schedule and update
//! kernel.

use gengap::internal::Trainer;
use gengap::internal::Updater;
use gengap::internal::{Measured, Rule, State, Step};
use gengap::{Experiment, Plan};

/// The 0.1% point of Kolmogorov's statistic.
const CRITICAL: f64 = 1.95;

fn plan(config: &str) -> Plan {
    Experiment::from_toml(config).unwrap().plan().unwrap()
}

/// Kolmogorov's statistic for `draws` against the density in proportion to `exp(-energy)` between
/// -6 and 6.
fn kolmogorov(mut draws: Vec<f64>, energy: impl Fn(f64) -> f64) -> f64 {
    draws.sort_unstable_by(f64::total_cmp);
    let count = draws.len() as f64;
    let width = 0.001;
    let edges = || (-6000..6000).map(|index| f64::from(index) * width);
    let mass = |edge: f64| (-energy(edge - width / 2.0)).exp();
    let total: f64 = edges().map(mass).sum();
    let distances = edges().scan(0.0, |below, edge| {
        *below += mass(edge) / total;
        Some((*below - draws.partition_point(|&draw| draw < edge) as f64 / count).abs())
    });
    distances.fold(0.0, f64::max) * count.sqrt()
}

#[test]
fn at_an_inverse_temperature_of_n_it_samples_the_posterior_of_linear_regression() {
    let plan = plan(
        r#"
        data = { source = "linear-teacher", task = "regress", dimension = 2, teacher_noise = 1.0, train_size = 8 }
        model = { kind = "linear", bias = false }
        optimizer = { kind = "sgld", steps = 600000, batch_size = "full", step_size = 0.015, inverse_temperature = "n", weight_decay = 0.5 }
        "#,
    );
    let data = plan.loader.prepare(&plan.runs[0].config.data).unwrap();
    // With unit noise and a prior of precision n λ = 4, the posterior's precision is XᵀX + 4 I.
    let mut precision = [[4.0, 0.0], [0.0, 4.0]];
    let mut pull = [0.0; 2];
    for (input, &target) in data.train.examples.inputs.chunks(2).zip(&data.train.examples.targets) {
        for row in 0..2 {
            pull[row] += f64::from(input[row] * target);
            (0..2)
                .for_each(|column| precision[row][column] += f64::from(input[row] * input[column]));
        }
    }
    let [[a, b], [_, d]] = precision;
    let solve =
        |[x, y]: [f64; 2]| [(d * x - b * y) / (a * d - b * b), (a * y - b * x) / (a * d - b * b)];
    let dot = |one: [f64; 2], other: [f64; 2]| one[0] * other[0] + one[1] * other[1];

    // Three hundred steps are several times the chain's memory.
    let mut trainer = Trainer::new(plan.runs[0].descent().unwrap(), data, None).unwrap();
    let mut draws = Vec::new();
    for limit in (300..=600_000).step_by(300) {
        while trainer.step() < limit {
            trainer.advance(limit).unwrap();
        }
        let weights = trainer.state().unwrap().weights;
        draws.push([weights[0], weights[1]].map(f64::from));
    }
    for direction in [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0], [1.0, -1.0]] {
        let mean = dot(direction, solve(pull));
        let variance = dot(direction, solve(direction));
        let along: Vec<f64> = draws.iter().map(|&draw| dot(draw, direction)).collect();
        let energy = |x: f64| (x - mean).powi(2) / (2.0 * variance);
        assert!(kolmogorov(along.clone(), energy) < CRITICAL, "{direction:?}");
        assert!(
            kolmogorov(along, |x| 2.0 * energy(x)) > CRITICAL,
            "the test cannot tell β from 2β"
        );
    }
}

#[test]
fn it_crosses_a_double_well_and_fills_each_side_in_proportion() {
    // Every weight of this model is a chain of its own, and all start in the higher well.
    let plan = plan(
        r#"
        data = { source = "pure-noise", dimension = 8192, train_size = 1, test_size = 0 }
        model = { kind = "linear", loss = "logistic", bias = false }
        optimizer = { kind = "sgld", steps = 6000, step_size = 0.005, inverse_temperature = 2 }
        "#,
    );
    let run = &plan.runs[0];
    let rule = Rule::plain(0);
    let mut state = State::start(vec![1.0; 8192], Vec::new(), &rule);
    let mut updater = Updater::new(&run.descent().unwrap().model, &rule);
    let mut measured = Measured::default();
    for index in 0..run.descent().unwrap().optimizer.steps {
        let rates = run.descent().unwrap().optimizer.rates(index, 1);
        let step_size = rates.step_size as f32;
        let noise_std = rates.noise_std as f32;
        let gradient: Vec<f32> =
            state.weights.iter().map(|w| 4.0 * w * (w * w - 1.0) + 0.25).collect();
        updater.apply(
            &Step { index, step_size, noise_std, rows: &[], shares: &[] },
            &mut state,
            1.0,
            |tile| &gradient[tile.range.clone()],
            &mut measured,
        );
    }
    let draws: Vec<f64> = state.weights.into_iter().map(f64::from).collect();
    let potential = |w: f64| (w * w - 1.0).powi(2) + 0.25 * w;
    assert!(kolmogorov(draws.clone(), |w| 2.0 * potential(w)) < CRITICAL);
    for wrong in [1.5, 2.5] {
        assert!(
            kolmogorov(draws.clone(), |w| wrong * potential(w)) > CRITICAL,
            "the test cannot tell β = {wrong}"
        );
    }
}
