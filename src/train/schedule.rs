//! A number that changes from step to step.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};
use toml::Value;

use crate::base::error::Result;
use crate::settings::{Allowed, Reader};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "schedule", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Schedule {
    Constant {
        value: f64,
    },
    /// Step `k` of `N` gets `start + (end - start) k/N`.
    Linear {
        start: f64,
        #[serde(default)]
        end: f64,
        /// The share of the steps that stay at `start` first.
        #[serde(default, skip_serializing_if = "is_zero")]
        hold: f64,
    },
    /// Half a cosine wave from `start` towards `end`.
    Cosine {
        start: f64,
        #[serde(default)]
        end: f64,
        /// The share of the steps that stay at `start` first.
        #[serde(default, skip_serializing_if = "is_zero")]
        hold: f64,
    },
    /// `start / (k + 1)`.
    Inverse {
        start: f64,
    },
    /// `start / (1 + k / offset)^power`.
    Polynomial {
        start: f64,
        power: f64,
        #[serde(default = "one")]
        offset: f64,
    },
    /// `start`, times `factor` after each epoch.
    Exponential {
        start: f64,
        factor: f64,
    },
    /// `values[0]`, and `values[i + 1]` from step `boundaries[i]` on.
    Piecewise {
        values: Vec<f64>,
        boundaries: Vec<usize>,
    },
}

fn is_zero(share: &f64) -> bool {
    *share == 0.0
}

fn one() -> f64 {
    1.0
}

/// The lengths that a schedule is laid over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Horizon {
    pub steps: usize,
    pub steps_per_epoch: usize,
}

impl Schedule {
    pub fn at(&self, step: usize, horizon: Horizon) -> f64 {
        let progress =
            |hold: f64| (step as f64 / horizon.steps as f64 - hold).max(0.0) / (1.0 - hold);
        match self {
            Self::Constant { value } => *value,
            Self::Linear { start, end, hold } => start + (end - start) * progress(*hold),
            Self::Cosine { start, end, hold } => {
                end + (start - end) * (PI * progress(*hold) / 2.0).cos().powi(2)
            }
            Self::Inverse { start } => start / (step + 1) as f64,
            Self::Polynomial { start, power, offset } => {
                start / (1.0 + step as f64 / offset).powf(*power)
            }
            Self::Exponential { start, factor } => {
                start * factor.powf((step / horizon.steps_per_epoch) as f64)
            }
            Self::Piecewise { values, boundaries } => {
                values[boundaries.partition_point(|&first| first <= step)]
            }
        }
    }

    /// Reads `key`, whose numbers may be multiples of `n` such as `"0.5n"` if an `n` is given.
    pub(super) fn read(
        reader: &mut Reader,
        key: &str,
        allowed: Allowed,
        horizon: Horizon,
        n: Option<usize>,
    ) -> Result<Option<Self>> {
        let Some(setting) = reader.given(key) else { return Ok(None) };
        let schedule = match n
            .map_or_else(|| setting.value.clone(), |n| expand_multiples(&setting.value, n as f64))
        {
            value @ (Value::Integer(_) | Value::Float(_)) => {
                Self::Constant { value: reader.convert(key, value)? }
            }
            Value::Table(table) if table.contains_key("schedule") => {
                reader.convert(key, table.into())?
            }
            _ => {
                let multiple =
                    if n.is_some() { r#", a multiple of the data's size like "0.5n""# } else { "" };
                let example = r#"{ schedule = "linear", start = 0.1, end = 0.0 }"#;
                return Err(reader.error(
                    key,
                    format!("it must be a number{multiple} or a whole schedule, like {example}"),
                ));
            }
        };
        schedule.validate(allowed, horizon).map_err(|problem| reader.error(key, problem))?;
        Ok(Some(schedule.recorded(reader, key)))
    }

    /// Writes the schedule to `config.toml` as `key`.
    pub(super) fn recorded(self, reader: &mut Reader, key: &str) -> Self {
        match &self {
            Self::Constant { value } => reader.record(key, value),
            _ => reader.record(key, &self),
        }
        self
    }

    fn validate(&self, allowed: Allowed, horizon: Horizon) -> Result<(), String> {
        // Every schedule is monotone between these steps.
        let mut turning_points = vec![0, horizon.steps - 1];
        let mut shape = vec![];
        match self {
            Self::Piecewise { values, boundaries } => {
                if values.len() != boundaries.len() + 1
                    || !boundaries.is_sorted_by(|one, next| one < next)
                {
                    return Err("`boundaries` must be rising step numbers, one fewer than \
                                `values`"
                        .into());
                }
                turning_points.extend(boundaries);
            }
            Self::Linear { end, hold, .. } | Self::Cosine { end, hold, .. } => {
                shape.extend([
                    ("end", Allowed::NonNegative, end),
                    ("hold", Allowed::BelowOne, hold),
                ]);
            }
            Self::Exponential { factor, .. } => shape.push(("factor", Allowed::Positive, factor)),
            Self::Polynomial { power, offset, .. } => {
                shape.extend([
                    ("power", Allowed::NonNegative, power),
                    ("offset", Allowed::Positive, offset),
                ]);
            }
            Self::Constant { .. } | Self::Inverse { .. } => {}
        }
        for (name, allowed, value) in shape {
            if let Some(wanted) = allowed.refuse(*value) {
                return Err(format!("`{name}` must be {wanted}"));
            }
        }
        for step in turning_points {
            let value = self.at(step, horizon);
            if let Some(wanted) = allowed.refuse(value) {
                return Err(match self {
                    Self::Constant { .. } => format!("it must be {wanted}"),
                    _ => format!("it is {value} at step {step}, and must be {wanted}"),
                });
            }
        }
        Ok(())
    }
}

fn expand_multiples(value: &Value, n: f64) -> Value {
    match value {
        Value::String(text) => {
            match text.strip_suffix('n').map(|factor| factor.trim_end_matches([' ', '*'])) {
                Some("") => n.into(),
                Some(factor) => {
                    factor.parse().map_or_else(|_| value.clone(), |factor: f64| (factor * n).into())
                }
                None => value.clone(),
            }
        }
        Value::Array(values) => {
            Value::Array(values.iter().map(|value| expand_multiples(value, n)).collect())
        }
        Value::Table(table) => Value::Table(
            table.iter().map(|(name, value)| (name.clone(), expand_multiples(value, n))).collect(),
        ),
        _ => value.clone(),
    }
}
