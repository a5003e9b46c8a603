//! The `[model]` section.

use serde::{Deserialize, Serialize};

use super::list::read_list;
use super::{Activation, Listed, Loss, ModelKind};
use crate::base::error::Result;
use crate::data::{Shape, Task};
use crate::settings::{Allowed, Reader};

const MOST_MEMBERS: usize = 100;

/// The `[model]` section, checked.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ModelConfig {
    /// Which architecture it is.
    pub kind: ModelKind,
    /// The widths of the hidden dense layers.
    pub hidden: Vec<usize>,
    /// The filters of each of a CNN's convolutions.
    pub channels: Vec<usize>,
    /// What comes before the output layer, if the config lists it.
    pub layers: Vec<Listed>,
    /// The rate of the dropout after each hidden dense layer.
    pub dropout: Option<f64>,
    /// How many such nets are trained side by side, if more than one.
    pub members: Option<usize>,
    /// The copies of an image that are scored along with it.
    pub views: Vec<View>,
    /// The share of each label that training spreads over all classes.
    pub label_smoothing: Option<f64>,
    /// What follows each hidden layer.
    pub activation: Activation,
    /// Whether Inception's convolutions are normalised.
    pub batch_norm: bool,
    /// What training lowers.
    pub loss: Loss,
    /// Whether the layers have biases.
    pub bias: bool,
    /// The spread of the first weights, beside the usual one.
    pub init_scale: f64,
    /// One for each layer with weights, or none.
    pub layer_scales: Vec<f64>,
    /// For a custom model, the hash that tells its module from any other.
    pub module: Option<String>,
}

/// An image mirrored, or moved by a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum View {
    Flip,
    Left,
    Right,
    Up,
    Down,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum LossName {
    CrossEntropy,
    BoundedCrossEntropy,
    Logistic,
    Sigmoid,
    Hinge,
    SmoothHinge,
    Squared,
    Huber,
}

impl ModelConfig {
    /// A model of this kind with the default settings for classification.
    pub fn of_kind(kind: ModelKind) -> Self {
        Self {
            kind,
            hidden: match kind {
                ModelKind::Mlp => vec![100],
                ModelKind::Alexnet => vec![384, 192],
                _ => vec![],
            },
            channels: if kind == ModelKind::Cnn { vec![32, 64] } else { vec![] },
            layers: vec![],
            dropout: None,
            members: None,
            views: vec![],
            label_smoothing: None,
            activation: Activation::Relu,
            batch_norm: kind == ModelKind::Inception,
            loss: Loss::CrossEntropy,
            bias: true,
            init_scale: if kind == ModelKind::Linear { 0.0 } else { 1.0 },
            layer_scales: vec![],
            module: None,
        }
    }

    pub(crate) fn read(reader: &mut Reader, shape: Shape, task: Task) -> Result<Self> {
        let kind = if reader.given("model.layers").is_some() {
            reader.or("model.kind", ModelKind::Layers)?
        } else {
            reader.required(
                "model.kind",
                "linear, mlp, cnn, alexnet or inception, or list model.layers",
            )?
        };
        if kind == ModelKind::Layers && reader.given("model.layers").is_none() {
            return Err(reader.error("model.kind", "list them in model.layers"));
        }
        let mut usual = Self::of_kind(kind);
        // Two rounds of a 5x5 convolution and pooling need sides of 16.
        if shape.height.min(shape.width) < 16 {
            usual.channels.truncate(1);
        }
        let model = Self {
            kind,
            layers: read_list(reader)?,
            dropout: reader.unless_zero("model.dropout", Allowed::BelowOne)?,
            members: reader.optional_count("model.members", 1)?.filter(|&count| count > 1),
            views: reader.optional("model.views")?.unwrap_or_default(),
            label_smoothing: reader.unless_zero("model.label_smoothing", Allowed::BelowOne)?,
            channels: reader.counts("model.channels", &usual.channels)?,
            hidden: read_hidden(reader, &usual.hidden)?,
            activation: reader.or("model.activation", usual.activation)?,
            batch_norm: reader.or("model.batch_norm", usual.batch_norm)?,
            loss: read_loss(reader, task)?,
            bias: reader.or("model.bias", usual.bias)?,
            init_scale: reader.number(
                "model.init_scale",
                Allowed::NonNegative,
                usual.init_scale,
            )?,
            layer_scales: reader.optional("model.layer_scales")?.unwrap_or_default(),
            module: None,
        };
        if let Some(wanted) =
            model.layer_scales.iter().find_map(|&scale| Allowed::Positive.refuse(scale))
        {
            return Err(reader.error("model.layer_scales", format!("each must be {wanted}")));
        }
        if model.dropout.is_some() && model.hidden.is_empty() {
            return Err(reader
                .error("model.dropout", "it follows the hidden dense layers, and there is none"));
        } else if model.members > Some(MOST_MEMBERS) {
            return Err(reader.error("model.members", format!("the limit is {MOST_MEMBERS}")));
        } else if model.members.is_some() && model.init_scale == 0.0 {
            return Err(
                reader.error("model.members", "all would start alike; raise model.init_scale")
            );
        } else if !model.views.is_empty() && !shape.is_image() {
            return Err(reader.error("model.views", format!("it needs images, not {shape}")));
        } else if model.label_smoothing.is_some() && model.loss != Loss::CrossEntropy {
            return Err(reader.error("model.label_smoothing", "it needs the cross-entropy loss"));
        }
        Ok(model)
    }
}

/// A depth repeats the list, so that it and the width can be swept apart.
fn read_hidden(reader: &mut Reader, usual: &[usize]) -> Result<Vec<usize>> {
    const MOST_DEPTH: usize = 1000;
    let hidden = reader.counts("model.hidden", usual)?;
    match reader.optional_count("model.depth", 1)?.unwrap_or(1) {
        depth @ ..=MOST_DEPTH => Ok(hidden.repeat(depth)),
        _ => Err(reader.error("model.depth", format!("the limit is {MOST_DEPTH}"))),
    }
}

fn read_loss(reader: &mut Reader, task: Task) -> Result<Loss> {
    let usual = if task == Task::Regress { LossName::Squared } else { LossName::CrossEntropy };
    let loss = match reader.or("model.loss", usual)? {
        LossName::CrossEntropy => Loss::CrossEntropy,
        LossName::BoundedCrossEntropy => {
            let power = reader.number("model.loss_power", Allowed::Probability, 0.5)?;
            // The limit as the power falls to 0.
            if power as f32 >= f32::EPSILON {
                Loss::BoundedCrossEntropy { power }
            } else {
                Loss::CrossEntropy
            }
        }
        LossName::Logistic => Loss::Logistic,
        LossName::Sigmoid => Loss::Sigmoid,
        LossName::Hinge => Loss::Hinge,
        LossName::Squared => Loss::Squared,
        LossName::SmoothHinge => {
            Loss::SmoothHinge { width: reader.number("model.hinge_width", Allowed::Positive, 1.0)? }
        }
        LossName::Huber => Loss::Huber {
            threshold: reader.number("model.huber_threshold", Allowed::Positive, 1.0)?,
        },
    };
    if task == Task::Regress && !loss.does_regression() {
        return Err(reader
            .error("model.loss", "the targets are values, not classes, so use squared or huber"));
    }
    Ok(loss)
}
