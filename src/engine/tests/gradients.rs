//! Each engine's gradients against finite differences, against its own per-example gradients, and
//! against candle's.

use std::sync::Arc;

use super::models::{self, THREE_CLASSES};
use super::*;
use crate::data::{Augmentation, Shape};
use crate::model::{Activation, Listed, Loss, ModelConfig, ModelKind, Padding};

on_every_engine!(
    gradients_match_finite_differences,
    clipping_holds_each_example_and_norms_are_the_applied_ones,
    a_tie_in_a_pool_goes_to_the_first_and_relu_is_flat_at_zero,
    large_outputs_give_finite_losses_and_gradients,
    a_large_batch_is_the_mean_of_its_parts,
    augmentation_is_keyed_by_step_and_row,
);
on_the_cpu!(an_examples_outputs_owe_nothing_to_those_beside_it);

/// A step of size 1 from the start shows the gradient.
fn gradient(engine: &mut dyn Engine, case: &Case, rows: &[u32]) -> (Vec<f32>, StepSums) {
    engine.restore(&case.start()).unwrap();
    let sums = run(engine, [plain_step(rows, 1.0)]).steps[0];
    (
        case.weights
            .iter()
            .zip(engine.state().unwrap().weights)
            .map(|(before, after)| before - after)
            .collect(),
        sums,
    )
}

/// Asking for per-example norms also keeps the GPU's convolutions in full precision.
fn small_cases() -> impl Iterator<Item = Case> {
    models::dense()
        .into_iter()
        .chain(models::convolutional())
        .map(|case| case.with(|rule| rule.example_norms = true))
}

fn gradients_match_finite_differences(config: EngineConfig) {
    let more = if config.device == Device::Cpu { models::for_the_cpu() } else { Vec::new() };
    for case in small_cases().chain(more) {
        let mut engine = case.engine(config);
        let rows = case.rows();
        let (found, sums) = gradient(engine.as_mut(), &case, &rows);
        let mut loss_at = |index: usize, offset: f32| {
            let mut state = case.start();
            state.weights[index] += offset;
            engine.restore(&state).unwrap();
            run(engine.as_mut(), [plain_step(&rows, 0.0)]).steps[0].loss
        };
        for parameter in &case.model.parameters {
            let chosen = parameter.range.clone().step_by(parameter.range.len() / 12 * 2 + 1);
            let pairs = chosen.map(|index| {
                let offset = 1e-3 * case.weights[index].abs().max(1.0);
                (
                    (loss_at(index, offset) - loss_at(index, -offset)) as f32 / (2.0 * offset),
                    found[index],
                )
            });
            let (expected, found): (Vec<f32>, Vec<f32>) = pairs.unzip();
            let rounding = 4e-4 * sums.loss.max(1.0);
            assert_close(
                &found,
                &expected,
                [5e-3, rounding],
                &format!("{}: {}", case.name, parameter.name),
            );
        }
    }
}

fn clipping_holds_each_example_and_norms_are_the_applied_ones(config: EngineConfig) {
    for case in small_cases().filter(|case| case.model.statistics.is_empty()) {
        let mut engine = case.engine(config);
        let rows = case.rows();
        let each: Vec<Vec<f32>> =
            rows.iter().map(|&row| gradient(engine.as_mut(), &case, &[row]).0).collect();
        let norms: Vec<f64> = each.iter().map(|gradient| dot(gradient, gradient).sqrt()).collect();
        let count = rows.len() as f64;
        for clip in [None, Some(norms.iter().sum::<f64>() / count)] {
            let limit = clip.unwrap_or(f64::INFINITY);
            let mut mean = vec![0.0; case.weights.len()];
            for (gradient, norm) in each.iter().zip(&norms) {
                let factor = ((limit / norm).min(1.0) / count) as f32;
                mean.iter_mut().zip(gradient).for_each(|(mean, slope)| *mean += factor * slope);
            }
            let squares = || norms.iter().map(|norm| norm.min(limit).powi(2));
            let expected =
                [dot(&mean, &mean), squares().sum::<f64>() / count, squares().fold(0.0, f64::max)];

            let case = case.clone().with(|rule| {
                (rule.clip, rule.example_norms) = (clip.map(|c| c as f32), clip.is_none())
            });
            let (found, sums) = gradient(case.engine(config).as_mut(), &case, &rows);
            let examples = sums.examples.unwrap();
            let what = format!("{}, clip {clip:?}", case.name);
            assert_close(&found, &mean, [1e-4, 0.0], &what);
            assert_close(
                &[sums.gradient_squared, examples.mean_squared, examples.max_squared],
                &expected,
                [1e-4, 0.0],
                &what,
            );
        }
    }
}

fn a_tie_in_a_pool_goes_to_the_first_and_relu_is_flat_at_zero(config: EngineConfig) {
    let image = Shape { channels: 2, height: 2, width: 2 };
    let layers = vec![
        Listed::Conv { filters: 2, size: 1, stride: 1, padding: Padding::NONE },
        Listed::MaxPool { size: 2, stride: None, padding: Padding::NONE },
        Listed::Relu {},
    ];
    let model = ModelConfig {
        layers,
        bias: false,
        loss: Loss::Squared,
        ..ModelConfig::of_kind(ModelKind::Layers)
    };
    let mut case = Case::new("tie", Model::new(&model, image, Task::Regress).unwrap(), 1);
    // The first filter copies the first channel, where the pixels 1 and 2 tie. The second filter
    // gives zeros.
    case.weights = vec![1.0, 0.0, 0.0, 0.0, 1.0, 1.0];
    case.data.examples.inputs = Arc::new(vec![1.0, 2.0, 2.0, 0.0, 3.0, 5.0, 7.0, 9.0]);
    case.data.examples.targets = vec![1.0];
    assert_eq!(
        gradient(case.engine(config).as_mut(), &case, &[0]).0,
        [2.0, 5.0, 0.0, 0.0, 2.0, 0.0]
    );
}

fn large_outputs_give_finite_losses_and_gradients(config: EngineConfig) {
    for mut case in models::dense() {
        case.weights.iter_mut().for_each(|weight| *weight *= 300.0);
        let mut engine = case.engine(config);
        let examples = &case.data.examples;
        let mut outputs = engine.outputs(&examples.inputs).unwrap();
        let total = case.model.loss.differentiate(case.model.task, &mut outputs, &examples.targets);
        let (_, sums) = gradient(engine.as_mut(), &case, &case.rows());
        assert_close(&[sums.loss], &[total / examples.len() as f64], [1e-5, 0.0], &case.name);
        assert!(sums.gradient_squared.is_finite(), "{}", case.name);
    }
}

/// The batch is larger than the pieces that any engine works in.
fn a_large_batch_is_the_mean_of_its_parts(config: EngineConfig) {
    let convolutional = models::convolutional().swap_remove(2).model;
    for model in [models::mlp(3, &[4], THREE_CLASSES, |_| {}), convolutional] {
        let dense = model.is_dense();
        let case = Case::new("large", model, 8400).with(|rule| rule.clip = dense.then_some(1.0));
        let mut engine = case.engine(config);
        let rows = case.rows();
        let (whole, sums) = gradient(engine.as_mut(), &case, &rows);
        let mut mean = vec![0.0; whole.len()];
        let mut loss = 0.0;
        for part in rows.chunks(200) {
            let (gradient, sums) = gradient(engine.as_mut(), &case, part);
            mean.iter_mut().zip(gradient).for_each(|(mean, slope)| *mean += slope / 42.0);
            loss += sums.loss / 42.0;
        }
        assert_close(&whole, &mean, [2e-3, 0.0], "gradient");
        assert_close(&[sums.loss], &[loss], [1e-4, 0.0], "loss");
        let inputs = &case.data.examples.inputs;
        let parts = inputs
            .chunks(197 * case.model.input.len())
            .flat_map(|part| engine.outputs(part).unwrap());
        let parts: Vec<f32> = parts.collect();
        assert_close(&engine.outputs(inputs).unwrap(), &parts, [1e-5, 0.0], "outputs");
    }
}

fn augmentation_is_keyed_by_step_and_row(config: EngineConfig) {
    struct Ramp;
    impl Augmentation for Ramp {
        fn write(&self, row: usize, choice: u64, out: &mut [f32]) {
            out.iter_mut()
                .zip(row as u64..)
                .for_each(|(value, index)| *value = ((choice % 97 + index) % 7) as f32 / 7.0);
        }
    }
    for mut case in [models::dense().pop().unwrap(), models::convolutional().swap_remove(0)] {
        let rows = case.rows();
        let width = case.model.input.len();
        let step = Step { index: 5, ..plain_step(&rows, 1.0) };
        let mut written = case.clone();
        for (row, input) in
            Arc::make_mut(&mut written.data.examples.inputs).chunks_exact_mut(width).enumerate()
        {
            Ramp.write(row, case.rule.augmentation_choice(step.index, row), input);
        }
        case.data.augmentation = Some(Arc::new(Ramp));
        let [found, expected] =
            [case, written].map(|case| run(case.engine(config).as_mut(), [step]).steps);
        assert_eq!(found, expected);
    }
}

/// Picking rests on this, to the bit.
fn an_examples_outputs_owe_nothing_to_those_beside_it(config: EngineConfig) {
    for case in models::architectures().into_iter().chain(models::for_the_cpu()) {
        let case = case.with(|rule| rule.separates_examples = true);
        let mut engine = case.engine(config);
        let (width, count) = (case.model.input.len(), case.model.outputs());
        let inputs = normals("lanes", 16 * width);
        let together = engine.outputs(&inputs).unwrap();
        for (lane, others) in [(0, 0.0), (7, 1e6), (15, f32::INFINITY)] {
            let mut alone = vec![others; inputs.len()];
            alone[lane * width..][..width].copy_from_slice(&inputs[lane * width..][..width]);
            let found = engine.outputs(&alone).unwrap();
            assert_eq!(
                found[lane * count..][..count],
                together[lane * count..][..count],
                "{}",
                case.name
            );
        }
    }
}

/// Compares an engine with candle on the CPU: the gradient, the sums, the running statistics and
/// the outputs after.
fn assert_parity(config: EngineConfig, case: &Case, tolerance: f64) {
    let [found, expected] = [config, REFERENCE].map(|config| {
        let mut engine = case.engine(config);
        let (gradient, sums) = gradient(engine.as_mut(), case, &case.rows());
        let statistics = engine.state().unwrap().statistics;
        let norms = sums.examples.iter().flat_map(|norms| [norms.mean_squared, norms.max_squared]);
        let sums: Vec<f64> = [sums.loss, sums.gradient_squared].into_iter().chain(norms).collect();
        (gradient, sums, statistics)
    });
    let slack = 1e-7 * dot(&case.weights, &case.weights).sqrt();
    for parameter in &case.model.parameters {
        let [found, expected] = [&found, &expected].map(|each| &each.0[parameter.range.clone()]);
        assert_close(
            found,
            expected,
            [tolerance, slack],
            &format!("{}: {}", case.name, parameter.name),
        );
    }
    assert_eq!(found.1.len(), expected.1.len(), "{}: per-example norms", case.name);
    for (found, expected) in found.1.iter().zip(&expected.1) {
        assert_close(&[*found], &[*expected], [tolerance, 0.0], &format!("{}: sums", case.name));
    }
    assert_close(&found.2, &expected.2, [tolerance, 0.0], &format!("{}: statistics", case.name));

    // Evaluation gets no allowance for TF32, which would be off by ten times this.
    let [found, expected] = [config, REFERENCE].map(|config| {
        let mut engine = case.engine(config);
        engine.restore(&State { statistics: expected.2.clone(), ..case.start() }).unwrap();
        engine.outputs(&case.data.examples.inputs).unwrap()
    });
    assert_close(&found, &expected, [1e-5, 0.0], &format!("{}: outputs", case.name));
}

fn assert_parity_in_full_precision(config: EngineConfig) {
    let architectures =
        models::architectures().into_iter().map(|case| case.with(|rule| rule.example_norms = true));
    small_cases().chain(architectures).for_each(|case| assert_parity(config, &case, 1e-4));
}

#[test]
fn the_cpu_engines_agree() {
    at_each_level(|| assert_parity_in_full_precision(config(EngineKind::Native, Device::Cpu)));
}

#[test]
fn the_cpu_engines_agree_on_listed_nets_and_soft_labels() {
    let config = config(EngineKind::Native, Device::Cpu);
    for case in models::for_the_cpu() {
        let clip = case.model.statistics.is_empty().then_some(0.5);
        assert_parity(
            config,
            &case.with(|rule| (rule.clip, rule.example_norms) = (clip, true)),
            1e-4,
        );
    }
    // A batch that is cut into parts has the masks and the partners of the whole.
    let model = models::mlp(5, &[6], THREE_CLASSES, |model| model.dropout = Some(0.5));
    assert_parity(config, &Case::new("large", model, 1100).with(|rule| rule.mixup = 0.5), 1e-4);
}

/// Rounding may tip a ReLU, hence tanh.
#[test]
fn bf16_rounds_the_gradient_a_little_and_the_scores_not_at_all() {
    if !gengap_kernel::rounded::is_supported() {
        return;
    }
    let native = config(EngineKind::Native, Device::Cpu);
    let dense = models::mlp(261, &[300, 33], THREE_CLASSES, |it| it.activation = Activation::Tanh);
    let strided =
        "{ kind = 'conv', filters = 9 }, 'tanh', { kind = 'conv', filters = 20, stride = 2 }";
    for model in [dense, models::listed(strided)] {
        let full = Case::new("bf16", model, 45);
        let rounded = full.clone().with(|rule| rule.precision = Precision::Bf16);
        assert_parity(native, &rounded, 0.02);
        let [full, rounded] = [full, rounded]
            .map(|case| gradient(case.engine(native).as_mut(), &case, &case.rows()).0);
        assert_ne!(full, rounded);
    }
}

/// The native engine cuts such layers both ways, and chooses their products by the batch and by the
/// share of zeros.
#[test]
fn the_cpu_engines_agree_on_wide_layers() {
    for (activation, batch) in
        [(Activation::Relu, 7), (Activation::Relu, 140), (Activation::Tanh, 45)]
    {
        let classes = Task::Classify { classes: 20 };
        let model =
            models::mlp(261, &[300, 330, 120], classes, |model| model.activation = activation);
        assert_parity(
            config(EngineKind::Native, Device::Cpu),
            &Case::new("wide", model, batch),
            1e-4,
        );
    }
}

#[cfg(feature = "cuda")]
mod parity {
    use super::*;

    #[test]
    fn native_cuda_agrees_with_the_cpu() {
        assert_parity_in_full_precision(config(EngineKind::Native, Device::Cuda));
    }

    #[test]
    fn candle_cuda_agrees_with_the_cpu() {
        assert_parity_in_full_precision(config(EngineKind::Candle, Device::Cuda));
    }

    /// Rounding may tip a ReLU or a pool, which says nothing about a kernel. Hence tanh, and the
    /// wide allowance.
    #[test]
    fn native_cuda_in_tf32_is_close_to_the_cpu() {
        for kind in [ModelKind::Cnn, ModelKind::Alexnet, ModelKind::Inception] {
            let model = ModelConfig { activation: Activation::Tanh, ..ModelConfig::of_kind(kind) };
            let model =
                Model::new(&model, Shape { channels: 3, height: 16, width: 18 }, THREE_CLASSES)
                    .unwrap();
            assert_parity(
                config(EngineKind::Native, Device::Cuda),
                &Case::new(&format!("{kind:?}"), model, 4),
                0.1,
            );
        }
    }
}
