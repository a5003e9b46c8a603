//! Each engine's update: its formula, its noise, and that a restored state goes on exactly as the
//! first would have.

use statrs::function::erf::erfc;

use super::models::{self, THREE_CLASSES};
use super::*;

on_every_engine!(
    a_step_follows_the_rule,
    noise_is_standard_normal_and_independent,
    a_restored_state_goes_on_bit_for_bit
);
on_the_cpu!(adam_and_the_average_follow_their_formulas);

/// The `ξ` that an engine draws for `case` at each step.
pub struct Noise {
    engine: Box<dyn Engine>,
    case: Case,
}

impl Noise {
    pub fn new(config: EngineConfig, case: &Case) -> Self {
        let mut case =
            case.clone().with(|rule| *rule = Rule { noise: rule.noise, ..Rule::plain(0) });
        case.weights.fill(0.0);
        case.model.parameters.iter_mut().for_each(|parameter| parameter.scale = 1.0);
        Self { engine: case.engine(config), case }
    }

    pub fn at(&mut self, index: usize) -> Vec<f32> {
        self.engine.restore(&self.case.start()).unwrap();
        run(self.engine.as_mut(), [Step { index, noise_std: 1.0, ..plain_step(&[0], 0.0) }]);
        self.engine.state().unwrap().weights
    }
}

fn a_step_follows_the_rule(config: EngineConfig) {
    let model = models::mlp(50, &[43], THREE_CLASSES, |model| model.layer_scales = vec![0.5, 3.0]);
    let plain = Case::new("rule", model, 6);
    let rows = plain.rows();
    let len = plain.weights.len();
    let mut reference = plain.engine(REFERENCE);
    run(reference.as_mut(), [plain_step(&rows, 1.0)]);
    let stepped = reference.state().unwrap().weights;
    let noise = Noise::new(config, &plain).at(7);

    for (momentum, steering, l1, max_norm) in [
        (0.0, 0.0, 0.0, None),
        (0.0, 0.4, 0.0, None),
        (0.9, 0.4, 0.0, Some(1e3)),
        (0.5, 0.0, 0.3, Some(2.0)),
    ] {
        let case = plain.clone().with(|rule| {
            *rule = Rule {
                momentum,
                steering,
                l1,
                max_norm,
                weight_decay: 0.2,
                certificates: 2,
                ..rule.clone()
            };
        });
        let mut state = case.start();
        state.velocity = normals("velocity", state.velocity.len());
        state.drift_sums = normals("debts", 2 * len);
        let step =
            Step { index: 7, step_size: 0.1, noise_std: 0.05, rows: &rows, shares: &[0.7, 2.0] };
        let mut engine = case.engine(config);
        engine.restore(&state).unwrap();
        let measured = run(engine.as_mut(), [step]);

        let mut gradients = Vec::new();
        let mut drifts = Vec::new();
        for parameter in &case.model.parameters {
            let threshold = if parameter.name.ends_with("bias") { 0.0 } else { 0.1 * l1 };
            for index in parameter.range.clone() {
                let weight = state.weights[index];
                let scaled_gradient = state.weights[index] - stepped[index];
                let steering_by =
                    scaled_gradient - parameter.scale * steering * state.drift_sums[len + index];
                let drift = steering_by
                    + state.velocity.get(index).map_or(0.0, |velocity| momentum * velocity);
                state
                    .velocity
                    .get_mut(index)
                    .into_iter()
                    .for_each(|velocity| *velocity = drift + 0.2 * weight);
                let moved =
                    weight - 0.1 * (drift + 0.2 * weight) + parameter.scale * 0.05 * noise[index];
                state.weights[index] = moved.signum() * (moved.abs() - threshold).max(0.0);
                state.drift_sums[index] += 0.7 * drift / parameter.scale;
                state.drift_sums[len + index] += 2.0 * drift / parameter.scale;
                gradients.push(scaled_gradient / parameter.scale.powi(2));
                drifts.push(drift / parameter.scale);
            }
        }
        let shrinkage = max_norm
            .map_or(1.0, |radius| radius / dot(&state.weights, &state.weights).sqrt() as f32);
        state.weights.iter_mut().for_each(|weight| *weight *= shrinkage.min(1.0));

        let found = engine.state().unwrap();
        let close = [2e-5, 0.0];
        assert_close(&found.weights, &state.weights, close, "weights");
        assert_close(&found.velocity, &state.velocity, close, "velocity");
        assert_close(&found.drift_sums, &state.drift_sums, close, "debts");
        assert_close(
            &[measured.steps[0].gradient_squared],
            &[dot(&gradients, &gradients)],
            close,
            "gradient",
        );
        assert_close(&[measured.steps[0].drift_squared], &[dot(&drifts, &drifts)], close, "drift");
        assert_eq!(measured.certificates.len(), 2);
        for (sums, drift_sum) in measured.certificates.iter().zip(found.drift_sums.chunks(len)) {
            assert_close(
                &[sums.squared],
                &[dot(drift_sum, drift_sum)],
                close,
                "the drift_sum's norm",
            );
            assert_close(
                &[sums.along_noise],
                &[dot(drift_sum, &noise)],
                [2e-5, 1e-4],
                "the drift_sum along the noise",
            );
        }
    }
}

fn adam_and_the_average_follow_their_formulas(config: EngineConfig) {
    let plain = Case::new("adam", models::listed("{ kind = 'dense', width = 9 }, 'batch-norm'"), 6);
    let rows = plain.rows();
    let mut reference = plain.engine(REFERENCE);
    run(reference.as_mut(), [plain_step(&rows, 1.0)]);
    let stepped = reference.state().unwrap();
    let noise = Noise::new(config, &plain).at(1);
    let case = plain.with(|rule| {
        rule.adam = Some(Adam { betas: [0.5, 0.75], epsilon: 0.01 });
        (rule.average, rule.weight_decay, rule.certificates) = (0.75, 0.2, 1);
    });
    let mut state = case.start();
    state.velocity = normals("means", noise.len());
    state.squares.fill(2.0);
    let mut engine = case.engine(config);
    engine.restore(&state).unwrap();
    let step = Step { index: 1, step_size: 0.1, noise_std: 0.05, rows: &rows, shares: &[3.0] };
    run(engine.as_mut(), [step]);

    for (index, weight) in state.weights.iter_mut().enumerate() {
        let gradient = *weight - stepped.weights[index];
        state.velocity[index] = 0.5 * state.velocity[index] + 0.5 * gradient;
        state.squares[index] = 0.75 * 2.0 + 0.25 * gradient * gradient;
        let drift = state.velocity[index] / 0.75 / ((state.squares[index] / 0.4375).sqrt() + 0.01);
        *weight += 0.05 * noise[index] - 0.1 * (drift + 0.2 * *weight);
        state.drift_sums[index] = 3.0 * drift;
        state.average[index] = 0.75 * state.average[index] + 0.25 * *weight;
    }
    for (average, statistic) in state.average_statistics.iter_mut().zip(&stepped.statistics) {
        *average = 0.75 * *average + 0.25 * statistic;
    }
    let found = engine.state().unwrap();
    let vectors = |state: &State| {
        let State { weights, velocity, squares, drift_sums, average, average_statistics, .. } =
            state;
        [weights, velocity, squares, drift_sums, average, average_statistics].map(Vec::clone)
    };
    for (index, (found, expected)) in vectors(&found).iter().zip(vectors(&state)).enumerate() {
        assert_close(found, &expected, [2e-5, 0.0], &format!("vector {index}"));
    }
    reference.restore(&state.into_classifier()).unwrap();
    let [found, expected] =
        [engine, reference].map(|mut each| each.outputs(&case.data.examples.inputs).unwrap());
    assert_close(&found, &expected, [1e-4, 0.0], "the average's outputs");
}

#[test]
fn a_step_follows_the_rule_at_each_simd_level() {
    at_each_level(|| a_step_follows_the_rule(config(EngineKind::Native, Device::Cpu)));
}

fn noise_is_standard_normal_and_independent(config: EngineConfig) {
    let case =
        Case::new("noise", models::mlp(1 << 16, &[], Task::Classify { classes: 4 }, |_| {}), 1);
    let mut noise = Noise::new(config, &case);
    // The CPU's generator has tests of its own. The card's is quick enough to be sampled out to 6σ.
    let steps =
        if config.device == Device::Cuda && config.kind == EngineKind::Native { 8192 } else { 8 };
    let mut count = 0.0;
    let mut powers = [0.0; 4];
    let mut beyond = [0u64; 6];
    for step in 0..steps {
        for value in noise.at(step) {
            let square = f64::from(value * value);
            let value = f64::from(value);
            powers = [
                powers[0] + value,
                powers[1] + square,
                powers[2] + square * value,
                powers[3] + square * square,
            ];
            beyond[(value.abs() as usize).min(6).saturating_sub(1)] += u64::from(square >= 1.0);
            count += 1.0;
        }
    }
    // The first four moments of a standard normal, and the variance of each power.
    for (sum, (mean, variance)) in
        powers.into_iter().zip([(0.0, 1.0), (1.0, 2.0), (0.0, 15.0), (3.0, 96.0)])
    {
        assert!(
            (sum / count - mean).abs() < 4.5 * (variance / count).sqrt(),
            "a moment is {}",
            sum / count
        );
    }
    for sigmas in 1..=6 {
        let found = beyond[sigmas - 1..].iter().sum::<u64>();
        let expected = count * erfc(sigmas as f64 / 2f64.sqrt());
        println!("beyond {sigmas}σ: {found} of {count}, where {expected:.1} are expected");
        assert!((found as f64 - expected).abs() < 4.5 * expected.sqrt() + 1.0);
    }

    let base = noise.at(0);
    let len = 1 << 17;
    assert_eq!(base, noise.at(0));
    let from =
        |stream: Stream| Noise::new(config, &case.clone().with(|rule| rule.noise = stream)).at(0);
    let others = [
        noise.at(1),
        noise.at(1 << 32),
        from(Stream::new(1, "noise")),
        from(case.rule.noise.in_phase(1)),
    ];
    let lagged = [1, 2, 3, 4, 16, 32, 256, 512, 768, 1024, 65_536].map(|lag| base[lag..].to_vec());
    // Squares are compared too, since the two normals of a pair share their radius.
    let centred: [fn(&f32) -> f32; 2] =
        [|x| *x, |x| (x * x - 1.0) * std::f32::consts::FRAC_1_SQRT_2];
    for (index, other) in others.iter().chain(&lagged).enumerate() {
        for map in centred {
            let [one, other] =
                [&base, other].map(|values| values[..len].iter().map(map).collect::<Vec<_>>());
            assert!(
                dot(&one, &other).abs() < 4.5 * (len as f64).sqrt(),
                "stream {index} is correlated"
            );
        }
    }
}

fn a_restored_state_goes_on_bit_for_bit(config: EngineConfig) {
    for case in models::architectures() {
        let case = case
            .with(|rule| (rule.momentum, rule.weight_decay, rule.certificates) = (0.9, 0.01, 1));
        let rows = case.rows();
        let step = |index| Step {
            index,
            step_size: 0.01,
            noise_std: 1e-3,
            rows: &rows[index % 2..],
            shares: &[0.5],
        };
        let mut whole = case.engine(config);
        let mut first = case.engine(config);
        let mut second = case.engine(config);
        let expected = run(whole.as_mut(), (0..3).map(step));
        run(first.as_mut(), [step(0)]);
        first.outputs(&case.data.examples.inputs).unwrap();
        second.restore(&first.state().unwrap()).unwrap();
        let found = run(second.as_mut(), (1..3).map(step));
        assert_eq!(
            (&found.steps[..], &found.certificates[..]),
            (&expected.steps[1..], &expected.certificates[1..])
        );
        assert!(second.state().unwrap() == whole.state().unwrap(), "{}", case.name);
    }
}
