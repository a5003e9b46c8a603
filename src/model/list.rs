//! A net as `model.layers` lists it, before its shapes are known.

use serde::{Deserialize, Serialize};
use toml::Value;

use super::Activation;
use crate::base::error::Result;
use crate::settings::Reader;

const KEY: &str = "model.layers";

/// One entry of the list. `docs/config.md` says what each does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
#[serde(expecting = "a word, or a table with a kind")]
pub enum Listed {
    Conv {
        filters: usize,
        #[serde(default = "whole::<3>")]
        size: usize,
        #[serde(default = "whole::<1>")]
        stride: usize,
        #[serde(default = "Padding::same")]
        padding: Padding,
    },
    MaxPool {
        #[serde(default = "whole::<2>")]
        size: usize,
        /// By default the windows just touch.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stride: Option<usize>,
        #[serde(default = "Padding::none")]
        padding: Padding,
    },
    MeanPool {},
    BatchNorm {},
    ResponseNorm {},
    Relu {},
    Tanh {},
    Softplus {},
    Dropout {
        rate: f64,
    },
    Dense {
        width: usize,
    },
    Skip {
        layers: Vec<Listed>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        shortcut: Vec<Listed>,
    },
    Join {
        branches: Vec<Vec<Listed>>,
    },
}

fn whole<const N: usize>() -> usize {
    N
}

/// What lies round an image, for a window to slide over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", expecting = r#"padding must be "same" or a whole number"#)]
pub enum Padding {
    /// As TensorFlow pads: the output's side is the input's divided by the stride, rounded up.
    Same,
    /// So many on every side.
    #[serde(untagged)]
    Pixels(usize),
}

impl Padding {
    pub const NONE: Self = Self::Pixels(0);

    fn same() -> Self {
        Self::Same
    }

    fn none() -> Self {
        Self::NONE
    }
}

impl From<Activation> for Listed {
    fn from(activation: Activation) -> Self {
        match activation {
            Activation::Relu => Self::Relu {},
            Activation::Tanh => Self::Tanh {},
            Activation::Softplus => Self::Softplus {},
        }
    }
}

pub(super) fn read_list(reader: &mut Reader) -> Result<Vec<Listed>> {
    let Some(setting) = reader.given(KEY) else { return Ok(Vec::new()) };
    let Value::Array(entries) = &setting.value else {
        let example = r#"[{ kind = "conv", filters = 16 }, "relu", "max-pool"]"#;
        return Err(reader.error(KEY, format!("it must be a list, like {example}")));
    };
    let mut list = Vec::new();
    for (entry, number) in entries.iter().zip(1..) {
        if entry.is_array() {
            return Err(reader.error(KEY, format!("entry {number} is a list, and not a layer")));
        }
        list.push(spelt_out(entry).try_into().map_err(|error: toml::de::Error| {
            let problem = error.message().replace("variant", "kind").replace("field", "key");
            reader.error(KEY, format!("entry {number}: {problem}"))
        })?);
    }
    reader.record(KEY, &list);
    Ok(list)
}

/// `entry`, with each bare word in a list as the table that it stands for.
fn spelt_out(entry: &Value) -> Value {
    match entry {
        Value::String(_) => toml::Table::from_iter([("kind".into(), entry.clone())]).into(),
        Value::Array(entries) => Value::Array(entries.iter().map(spelt_out).collect()),
        Value::Table(table) => {
            let inner =
                |value: &Value| if value.is_array() { spelt_out(value) } else { value.clone() };
            Value::Table(table.iter().map(|(key, value)| (key.clone(), inner(value))).collect())
        }
        _ => entry.clone(),
    }
}
