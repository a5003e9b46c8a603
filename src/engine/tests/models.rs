//! Small models that between them have every layer and loss.

use super::Case;
use crate::base::error::Result;
use crate::data::{Shape, Task};
use crate::model::ModelConfig;
use crate::model::{Activation, Builder, Loss, Model, ModelKind, Padding};

pub const THREE_CLASSES: Task = Task::Classify { classes: 3 };

pub fn mlp(
    inputs: usize,
    hidden: &[usize],
    task: Task,
    change: impl FnOnce(&mut ModelConfig),
) -> Model {
    let mut config =
        ModelConfig { hidden: hidden.to_vec(), ..ModelConfig::of_kind(ModelKind::Mlp) };
    change(&mut config);
    Model::new(&config, Shape::flat(inputs), task).unwrap()
}

/// Every loss on every task that it does, and every activation with and without biases.
pub fn dense() -> Vec<Case> {
    let hinge = Loss::SmoothHinge { width: 0.7 };
    let huber = Loss::Huber { threshold: 0.6 };
    let bounded = Loss::BoundedCrossEntropy { power: 0.4 };
    let mut cases = Vec::new();
    for loss in [
        Loss::CrossEntropy,
        bounded,
        Loss::Logistic,
        Loss::Sigmoid,
        Loss::Hinge,
        hinge,
        Loss::Squared,
        huber,
    ] {
        let regression = loss.does_regression().then_some(Task::Regress);
        for task in [Task::Classify { classes: 2 }, THREE_CLASSES].into_iter().chain(regression) {
            cases.push(Case::new(
                &format!("{loss:?}, {task:?}"),
                mlp(5, &[], task, |model| model.loss = loss),
                9,
            ));
        }
    }
    for activation in [Activation::Relu, Activation::Tanh, Activation::Softplus] {
        for bias in [true, false] {
            let model = mlp(5, &[7, 4], THREE_CLASSES, |model| {
                (model.activation, model.bias) = (activation, bias)
            });
            cases.push(Case::new(&format!("{activation:?}, bias {bias}"), model, 5));
        }
    }
    cases
}

type Layers = fn(&mut Builder) -> Result<()>;

/// Each layer for images, behind a convolution whose gradient passes through it. The images are not
/// square.
pub fn convolutional() -> Vec<Case> {
    let layers: [(&str, Layers); 11] = [
        ("unpadded convolution", |net| net.convolution(2, 3, 1, Padding::None, true)),
        ("padded convolution", |net| net.convolution(2, 5, 1, Padding::Same, false)),
        ("strided convolution", |net| net.convolution(2, 3, 2, Padding::Same, true)),
        ("convolution of one pixel", |net| net.convolution(2, 1, 1, Padding::Same, true)),
        ("max-pool", |net| net.max_pool(2, 2, Padding::None)),
        ("overlapping max-pool", |net| net.max_pool(3, 2, Padding::Same)),
        ("activations", |net| {
            net.activation(Activation::Softplus);
            net.convolution(2, 1, 1, Padding::Same, true).map(|()| net.activation(Activation::Relu))
        }),
        ("response norm", |net| {
            net.convolution(11, 1, 1, Padding::Same, true).map(|()| net.response_norm())
        }),
        ("batch norm", |net| {
            net.convolution(3, 3, 1, Padding::Same, false)?;
            net.batch_norm().map(|()| net.activation(Activation::Tanh))
        }),
        ("join", |net| {
            let branch = |net: &mut Builder, filters, size| {
                net.convolution(filters, size, 1, Padding::Same, true)
                    .map(|()| net.activation(Activation::Tanh))
            };
            net.join([&|net| branch(net, 3, 1), &|net| branch(net, 2, 3)])
        }),
        ("join with a pool", |net| {
            net.join([&|net| net.convolution(3, 3, 2, Padding::Same, true), &|net| {
                net.max_pool(3, 2, Padding::Same)
            }])
        }),
    ];
    let case = |(name, layers): (&str, Layers)| {
        let image = Shape { channels: 2, height: 6, width: 5 };
        let mut net =
            Builder::new(Model::without_layers(image, THREE_CLASSES, Loss::CrossEntropy), &[]);
        net.convolution(2, 3, 1, Padding::Same, true)?;
        layers(&mut net)?;
        if name.starts_with("join") || name == "response norm" {
            net.mean_pool();
        }
        net.dense(3, true)?;
        let mut case = Case::new(name, net.finish()?, 3);
        if name == "response norm" {
            // It is close to the identity until its inputs are large.
            case.weights[case.model.parameters[2].range.clone()]
                .iter_mut()
                .for_each(|weight| *weight *= 40.0);
        }
        Result::<Case>::Ok(case)
    };
    layers.into_iter().map(|layers| case(layers).unwrap()).collect()
}

/// The built-in architectures on small images.
pub fn architectures() -> Vec<Case> {
    let case = |kind, batch_norm, side| {
        let config = ModelConfig { batch_norm, ..ModelConfig::of_kind(kind) };
        let model =
            Model::new(&config, Shape { channels: 3, height: side, width: side }, THREE_CLASSES)
                .unwrap();
        Case::new(&format!("{kind:?}, batch norm {batch_norm}"), model, 3)
    };
    vec![
        case(ModelKind::Mlp, false, 9),
        case(ModelKind::Cnn, false, 17),
        case(ModelKind::Alexnet, false, 10),
        case(ModelKind::Inception, false, 6),
        case(ModelKind::Inception, true, 6),
    ]
}
