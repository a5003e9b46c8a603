//! Settings as the user gave them: dotted keys, each with its value and where it was written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Value;

/// Keys of which a run has only one.
const EXCLUSIVE: [&[&str]; 3] = [
    &["optimizer.steps", "optimizer.epochs"],
    &["optimizer.inverse_temperature", "optimizer.noise_std", "optimizer.prior_scale"],
    &["data.test", "data.test_fraction"],
];

/// Whether `one` takes the place of `other`, by being the same key or by excluding it.
pub fn overrides(one: &str, other: &str) -> bool {
    one == other || EXCLUSIVE.iter().any(|keys| keys.contains(&one) && keys.contains(&other))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub value: Value,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// For messages: `mnist.toml, line 4`, or `--set`.
    pub place: String,
    /// What a relative path in the value is relative to.
    pub folder: PathBuf,
}

/// One layer of settings, or several laid over each other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(pub(super) BTreeMap<String, Setting>);

impl Origin {
    /// A place that is no file, so that a relative path starts from the current folder.
    pub fn named(place: impl Into<String>) -> Self {
        Self { place: place.into(), folder: PathBuf::new() }
    }
}

impl Settings {
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.0.get(key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.value.as_str()
    }

    /// Sets `key` as a stronger layer does: its value is replaced whole, and any that it excludes
    /// is evicted.
    pub fn set(&mut self, key: &str, setting: Setting) {
        self.0.retain(|other, _| !overrides(key, other));
        self.0.insert(key.to_owned(), setting);
    }

    pub fn lay(&mut self, stronger: &Self) {
        stronger.0.iter().for_each(|(key, setting)| self.set(key, setting.clone()));
    }
}
