//! Small models that between them have every layer and loss.

use super::Case;
use crate::data::{Shape, Task};
use crate::engine::Rule;
use crate::model::ModelConfig;
use crate::model::{Activation, Loss, Model, ModelKind};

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

/// A net of three classes for small images that are not square, from entries of `model.layers`.
pub fn listed(entries: &str) -> Model {
    let config = format!(
        "data = {{ source = 'pure-noise', dimension = [2, 6, 5], class_count = 3 }}
optimizer.kind = 'sgd'
model.layers = [{entries}]"
    );
    let plan = crate::Experiment::from_toml(&config).unwrap().plan().unwrap();
    plan.runs[0].descent().unwrap().model.clone()
}

/// Each layer of the built-in nets, behind a convolution whose gradient passes through it.
pub fn convolutional() -> Vec<Case> {
    let lists = [
        "{ kind = 'conv', filters = 2, padding = 0 }",
        "{ kind = 'conv', filters = 2, size = 5 }",
        "{ kind = 'conv', filters = 2, stride = 2 }",
        "{ kind = 'conv', filters = 2, size = 1 }",
        "'max-pool'",
        "{ kind = 'max-pool', size = 3, stride = 2, padding = 'same' }",
        "'softplus', { kind = 'conv', filters = 2, size = 1 }, 'relu'",
        "{ kind = 'conv', filters = 11, size = 1 }, 'response-norm', 'mean-pool'",
        "{ kind = 'conv', filters = 3 }, 'batch-norm', 'tanh'",
        "{ kind = 'join', branches = [
            [{ kind = 'conv', filters = 3, size = 1 }, 'tanh'],
            [{ kind = 'conv', filters = 2 }, 'tanh'],
        ] }, 'mean-pool'",
        "{ kind = 'join', branches = [
            [{ kind = 'conv', filters = 3, stride = 2 }],
            [{ kind = 'max-pool', size = 3, stride = 2, padding = 'same' }],
        ] }, 'mean-pool'",
    ];
    let case = |list: &str| {
        let mut case = Case::new(
            list,
            listed(&format!(
                "{{ kind = 'conv', filters = 2 }},
         {list}"
            )),
            3,
        );
        if list.contains("response-norm") {
            // It is close to the identity until its inputs are large.
            let weights = &mut case.weights[case.model.parameters[2].range.clone()];
            weights.iter_mut().for_each(|weight| *weight *= 40.0);
        }
        case
    };
    lists.map(case).into()
}

/// What only `model.layers` can build, and the ways of training that only the CPU has.
pub fn for_the_cpu() -> Vec<Case> {
    let lists = [
        "{ kind = 'conv', filters = 2 },
         { kind = 'conv', filters = 3, size = 4, stride = 3, padding = 3 }",
        "{ kind = 'conv', filters = 2, size = 2 },
         { kind = 'conv', filters = 2, size = 1, stride = 4 }",
        "{ kind = 'conv', filters = 2 }, { kind = 'max-pool', size = 3, stride = 2, padding = 1 }",
        "'batch-norm', 'tanh', 'softplus'",
        "{ kind = 'conv', filters = 2 }, { kind = 'conv', filters = 2, size = 1, padding = 0 },
         { kind = 'join', branches = [['batch-norm'], [{ kind = 'conv', filters = 3 }]] }",
        "{ kind = 'conv', filters = 17 }, 'tanh',
         { kind = 'join', branches = [[{ kind = 'conv', filters = 16 }], [{ kind = 'conv', filters = 35 }]] }",
        "{ kind = 'conv', filters = 2 }, { kind = 'skip', layers = ['tanh',
         { kind = 'conv', filters = 2 }] }, 'tanh'",
        "{ kind = 'skip', layers = [{ kind = 'conv', filters = 3, stride = 2 }, 'batch-norm'],
         shortcut = [{ kind = 'conv', filters = 3, size = 1, stride = 2 }] }",
        "{ kind = 'dense', width = 4 }, 'batch-norm', 'tanh'",
        "'tanh', { kind = 'dense', width = 4 },
         { kind = 'skip', layers = [{ kind = 'dense', width = 4 }, 'tanh'] }",
        "{ kind = 'dropout', rate = 0.2 }, { kind = 'dense', width = 9 }, 'tanh',
         { kind = 'dropout', rate = 0.4 }",
        "{ kind = 'conv', filters = 3 }, { kind = 'dropout', rate = 0.3 },
         { kind = 'conv', filters = 2 }, { kind = 'dropout', rate = 0.5 }",
    ];
    let mut cases = Vec::from(lists.map(|list| Case::new(list, listed(list), 6)));
    let plain = || Case::new("soft labels", mlp(5, &[4], THREE_CLASSES, |_| {}), 7);
    cases.push(plain().with(|rule| rule.label_smoothing = 0.3));
    cases.push(
        plain().with(|rule| *rule = Rule { mixup: 0.9, label_smoothing: 0.1, ..Rule::plain(3) }),
    );
    cases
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
