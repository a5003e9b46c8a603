//! Reads typed values from one run's settings, and records each with its default for `config.toml`.

use std::fmt::Display;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::keys;
use super::values::{Setting, Settings};
use crate::base::error::{Error, Result};

/// The values that a number may take. None admits NaN or an infinity.
#[derive(Clone, Copy, Debug)]
pub enum Allowed {
    Positive,
    NonNegative,
    /// From 0 to 1.
    Probability,
    /// From 0 up to, but not, 1.
    BelowOne,
    /// Between 0 and 1, and neither.
    Fraction,
}

impl Allowed {
    /// What a refused `value` should have been.
    pub fn refuse(self, value: f64) -> Option<&'static str> {
        let (admitted, wanted) = match self {
            Self::Positive => (value > 0.0, "a finite number above 0"),
            Self::NonNegative => (value >= 0.0, "a finite number, 0 or more"),
            Self::Probability => ((0.0..=1.0).contains(&value), "from 0 to 1"),
            Self::BelowOne => (value >= 0.0 && (value as f32) < 1.0, "at least 0 and below 1"),
            Self::Fraction => (value > 0.0 && value < 1.0, "above 0 and below 1"),
        };
        // Training is in f32, where anything larger is infinite.
        if admitted && value.is_finite() && value > f64::from(f32::MAX) {
            return Some("at most 3.4e38");
        }
        (!admitted || value.is_infinite()).then_some(wanted)
    }
}

pub struct Reader<'a> {
    settings: &'a Settings,
    resolved: Table,
}

impl<'a> Reader<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, resolved: Table::new() }
    }

    /// Everything read so far, defaults included.
    pub fn into_resolved(self) -> Table {
        self.resolved
    }

    /// The setting as written, unless this run has no use for it.
    pub fn given(&self, key: &str) -> Option<&'a Setting> {
        if keys::applies(key, self.settings) { self.settings.get(key) } else { None }
    }

    pub fn optional<T: DeserializeOwned + Serialize>(&mut self, key: &str) -> Result<Option<T>> {
        let Some(setting) = self.given(key) else { return Ok(None) };
        let value = self.convert(key, setting.value.clone())?;
        self.record(key, &value);
        Ok(Some(value))
    }

    pub fn or<T: DeserializeOwned + Serialize>(&mut self, key: &str, default: T) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or_else(|| self.default(key, default)))
    }

    /// `example` completes the message for a missing key.
    pub fn required<T: DeserializeOwned + Serialize>(
        &mut self,
        key: &str,
        example: &str,
    ) -> Result<T> {
        self.optional(key)?
            .ok_or_else(|| Error::Input(format!("{key} is missing; set it to {example}")))
    }

    pub fn optional_number(&mut self, key: &str, allowed: Allowed) -> Result<Option<f64>> {
        let number = self.optional::<f64>(key)?;
        match number.and_then(|number| allowed.refuse(number)) {
            Some(wanted) => Err(self.error(key, format!("it must be {wanted}"))),
            // Adding zero turns -0 into 0, so that both name the same run.
            None => Ok(number.map(|number| number + 0.0)),
        }
    }

    /// A number that switches something on, unless it is 0.
    pub fn unless_zero(&mut self, key: &str, allowed: Allowed) -> Result<Option<f64>> {
        Ok(self.optional_number(key, allowed)?.filter(|&number| number != 0.0))
    }

    pub fn number(&mut self, key: &str, allowed: Allowed, default: f64) -> Result<f64> {
        Ok(self.optional_number(key, allowed)?.unwrap_or_else(|| self.default(key, default)))
    }

    /// A whole number of at least `least`. `1e4` counts as one.
    pub fn optional_count(&mut self, key: &str, least: usize) -> Result<Option<usize>> {
        let Some(setting) = self.given(key) else { return Ok(None) };
        let count = whole_number(&setting.value).filter(|&count| count >= least);
        let count = count.ok_or_else(|| {
            self.error(key, format!("it must be a whole number, {least} or more"))
        })?;
        self.record(key, &count);
        Ok(Some(count))
    }

    pub fn count(&mut self, key: &str, least: usize, default: usize) -> Result<usize> {
        Ok(self.optional_count(key, least)?.unwrap_or_else(|| self.default(key, default)))
    }

    /// A list of whole numbers above 0.
    pub fn counts(&mut self, key: &str, default: &[usize]) -> Result<Vec<usize>> {
        let Some(setting) = self.given(key) else { return Ok(self.default(key, default.to_vec())) };
        let positive = |value| whole_number(value).filter(|&count| count > 0);
        let counts =
            setting.value.as_array().and_then(|values| values.iter().map(positive).collect());
        let counts = counts.ok_or_else(|| {
            self.error(key, "it must be a list of whole numbers above 0, like [100]")
        })?;
        self.record(key, &counts);
        Ok(counts)
    }

    /// A path, made absolute so that `config.toml` runs from anywhere.
    pub fn path(&mut self, key: &str) -> Result<Option<PathBuf>> {
        let (Some(setting), Some(written)) = (self.given(key), self.optional::<PathBuf>(key)?)
        else {
            return Ok(None);
        };
        let path = match (written.strip_prefix("~"), dirs::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => setting.origin.folder.join(written),
        };
        let path = std::path::absolute(path).map_err(|error| self.error(key, error))?;
        self.record(key, &path);
        Ok(Some(path))
    }

    /// Deserializes `value`, blaming `key` if it does not fit.
    pub fn convert<T: DeserializeOwned>(&self, key: &str, value: Value) -> Result<T> {
        value.try_into().map_err(|error: toml::de::Error| {
            self.error(key, error.message().replace("variant", "value"))
        })
    }

    /// Records and returns the value that a run takes for an unset key.
    pub fn default<T: Serialize>(&mut self, key: &str, value: T) -> T {
        if keys::applies(key, self.settings) {
            self.record(key, &value);
        }
        value
    }

    /// Sets what `config.toml` will say for `key`.
    pub fn record(&mut self, key: &str, value: &impl Serialize) {
        let Ok(value) = Value::try_from(value) else { return };
        let Some((section, name)) = key.split_once('.') else {
            self.resolved.insert(key.to_owned(), value);
            return;
        };
        if let Value::Table(section) =
            self.resolved.entry(section).or_insert_with(|| Table::new().into())
        {
            section.insert(name.to_owned(), value);
        }
    }

    /// An error that shows where `key` was set, and to what.
    pub fn error(&self, key: &str, problem: impl Display) -> Error {
        let written = self
            .settings
            .get(key)
            .map(|Setting { value, origin }| format!("{}: {key} = {value}", origin.place));
        Error::Setting { key: key.to_owned(), written, problem: problem.to_string() }
    }
}

/// `value` as a count. `1e4` is one.
pub fn whole_number(value: &Value) -> Option<usize> {
    match *value {
        Value::Integer(number) => usize::try_from(number).ok(),
        Value::Float(number) if number.fract() == 0.0 && (0.0..1e15).contains(&number) => {
            Some(number as usize)
        }
        _ => None,
    }
}
