//! The built-in architectures, each as the list of layers that it stands for.

use serde::{Deserialize, Serialize};

use super::builder::Builder;
use super::{Listed, Model, ModelConfig, Padding};
use crate::base::error::{Result, bad_input};
use crate::data::{Shape, Task};

/// What `model.kind` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ModelKind {
    /// One dense layer.
    Linear,
    /// Dense layers with activations between.
    Mlp,
    /// Convolutions with pools, and then dense layers.
    Cnn,
    /// The small Alexnet of Zhang et al. (2017).
    Alexnet,
    /// The small Inception of Zhang et al. (2017).
    Inception,
    /// Whatever `model.layers` lists.
    Layers,
    /// A candle module that a program has added to its experiment.
    Custom,
}

pub fn build(config: &ModelConfig, input: Shape, task: Task) -> Result<Model> {
    let mut list = match config.kind {
        ModelKind::Linear | ModelKind::Mlp => Vec::new(),
        ModelKind::Cnn => cnn(config),
        ModelKind::Alexnet => alexnet(config),
        ModelKind::Inception => inception(config),
        ModelKind::Layers => config.layers.clone(),
        ModelKind::Custom => bad_input!(
            "a custom model exists only in the program that adds its module with \
             `Experiment::module`; see docs/custom-models.md"
        ),
    };
    for &width in &config.hidden {
        list.extend([Listed::Dense { width }, config.activation.into()]);
        list.extend(config.dropout.map(|rate| Listed::Dropout { rate }));
    }
    list.push(Listed::Dense { width: config.loss.outputs(task) });
    Builder::build(Model::without_layers(input, task, config.loss), &list, config)
}

fn conv(filters: usize, size: usize, stride: usize, padding: Padding) -> Listed {
    Listed::Conv { filters, size, stride, padding }
}

const OVERLAPPING_POOL: Listed =
    Listed::MaxPool { size: 3, stride: Some(2), padding: Padding::Same };

// Every activation here rises, so pooling before it gives the same result as pooling after it, for
// a quarter of the work.

fn cnn(config: &ModelConfig) -> Vec<Listed> {
    let stage = |&filters| {
        let pool = Listed::MaxPool { size: 2, stride: None, padding: Padding::NONE };
        [conv(filters, 5, 1, Padding::NONE), pool, config.activation.into()]
    };
    config.channels.iter().flat_map(stage).collect()
}

fn alexnet(config: &ModelConfig) -> Vec<Listed> {
    let stage = [
        conv(64, 5, 1, Padding::Same),
        OVERLAPPING_POOL,
        config.activation.into(),
        Listed::ResponseNorm {},
    ];
    [stage.clone(), stage].concat()
}

fn inception(config: &ModelConfig) -> Vec<Listed> {
    let unit = |filters, size, stride| {
        let mut list = vec![conv(filters, size, stride, Padding::Same)];
        if config.batch_norm {
            list.push(Listed::BatchNorm {});
        }
        list.push(config.activation.into());
        list
    };
    // The filters of each block's 1x1 and 3x3 branch, and of the downsampling that follows the
    // blocks.
    let stages = [
        (&[(32, 32), (32, 48)][..], Some(80)),
        (&[(112, 48), (96, 64), (80, 80), (48, 96)], Some(96)),
        (&[(176, 160), (176, 160)], None),
    ];
    let mut list = unit(96, 3, 1);
    for (blocks, downsampling) in stages {
        for &(narrow, wide) in blocks {
            list.push(Listed::Join { branches: vec![unit(narrow, 1, 1), unit(wide, 3, 1)] });
        }
        if let Some(filters) = downsampling {
            list.push(Listed::Join { branches: vec![unit(filters, 3, 2), vec![OVERLAPPING_POOL]] });
        }
    }
    list.push(Listed::MeanPool {});
    list
}
