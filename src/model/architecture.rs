//! The built-in architectures, each as the layers it stacks.

use serde::{Deserialize, Serialize};

use super::builder::{Builder, Padding};
use super::{Activation, Model, ModelConfig};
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
    /// A candle module that a program has added to its experiment.
    Custom,
}

pub fn build(config: &ModelConfig, input: Shape, task: Task) -> Result<Model> {
    let convolutional =
        !matches!(config.kind, ModelKind::Linear | ModelKind::Mlp | ModelKind::Custom);
    if convolutional && !input.is_image() {
        bad_input!(
            "a convolutional model needs images, but each example here is a row of {}",
            input.len()
        );
    }
    let mut net =
        Builder::new(Model::without_layers(input, task, config.loss), &config.layer_scales);
    match config.kind {
        ModelKind::Linear | ModelKind::Mlp => {}
        ModelKind::Custom => bad_input!(
            "a custom model exists only in the program that adds its module with \
             `Experiment::module`; see docs/custom-models.md"
        ),
        ModelKind::Cnn => cnn(&mut net, config)?,
        ModelKind::Alexnet => alexnet(&mut net, config)?,
        ModelKind::Inception => inception(&mut net, config)?,
    }
    for &width in &config.hidden {
        net.dense(width, config.bias)?;
        net.activation(config.activation);
    }
    net.dense(config.loss.outputs(task), config.bias)?;
    net.finish()
}

// Every activation here rises, so pooling before it gives the same result as pooling after it, for
// a quarter of the work.

fn cnn(net: &mut Builder, config: &ModelConfig) -> Result<()> {
    for &filters in &config.channels {
        net.convolution(filters, 5, 1, Padding::None, config.bias)?;
        net.max_pool(2, 2, Padding::None)?;
        net.activation(config.activation);
    }
    Ok(())
}

fn alexnet(net: &mut Builder, config: &ModelConfig) -> Result<()> {
    for _ in 0..2 {
        net.convolution(64, 5, 1, Padding::Same, config.bias)?;
        net.max_pool(3, 2, Padding::Same)?;
        net.activation(config.activation);
        net.response_norm();
    }
    Ok(())
}

fn inception(net: &mut Builder, config: &ModelConfig) -> Result<()> {
    let unit = |net: &mut Builder, filters, size, stride, activation: Activation| {
        net.convolution(filters, size, stride, Padding::Same, config.bias && !config.batch_norm)?;
        if config.batch_norm {
            net.batch_norm()?;
        }
        net.activation(activation);
        Ok(())
    };
    let activation = config.activation;
    // The filters of each block's 1x1 and 3x3 branch, and of the downsampling that follows the
    // blocks.
    let stages = [
        (&[(32, 32), (32, 48)][..], Some(80)),
        (&[(112, 48), (96, 64), (80, 80), (48, 96)], Some(96)),
        (&[(176, 160), (176, 160)], None),
    ];
    unit(net, 96, 3, 1, activation)?;
    for (blocks, downsampling) in stages {
        for &(narrow, wide) in blocks {
            net.join([&|net| unit(net, narrow, 1, 1, activation), &|net| {
                unit(net, wide, 3, 1, activation)
            }])?;
        }
        if let Some(filters) = downsampling {
            net.join([&|net| unit(net, filters, 3, 2, activation), &|net| {
                net.max_pool(3, 2, Padding::Same)
            }])?;
        }
    }
    net.mean_pool();
    Ok(())
}
