//! What tells one training from another, so that a stored run is found again.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::{Method, RunConfig};
use crate::train::Descent;

/// The settings that change the training.
///
/// Null, `false` and empty entries do not count. A new one must be one of those by default, or
/// stored runs will no longer be found.
pub fn settings(config: &RunConfig) -> Value {
    let RunConfig { seed, data, method, start, reporting: _, measures: _, surrogate: _ } = config;
    let mut settings = match method {
        Method::Interpolation(interpolation) => json!({ "interpolation": interpolation }),
        Method::Descent(descent) => {
            let Descent {
                model_config,
                optimizer,
                prior_fraction,
                certify_at,
                twin,
                pick,
                mixup,
                example_norms,
                engine,
                // These follow from the rest, or only say when the weights are looked at.
                seed: _,
                data_seed: _,
                data: _,
                model: _,
                evals: _,
                keep: _,
                start: _,
            } = &**descent;
            json!({
                "model": model_config,
                "optimizer": optimizer,
                "bounds": { "prior_fraction": prior_fraction, "certify_at": certify_at },
                "twin": twin,
                "pick": pick,
                "mixup": mixup,
                "log": { "example_norms": example_norms },
                "engine": engine,
            })
        }
    };
    settings["seed"] = json!(seed);
    settings["start"] = json!(start.as_ref().map(|start| &start.fingerprint));
    settings["data"] = json!(data);
    settings
}

/// The identity of a run with these `settings`, on data with this `fingerprint`.
pub fn identify(mut settings: Value, fingerprint: &str) -> String {
    drop_unset(&mut settings);
    hash(&format!("{settings}{fingerprint}"))
}

pub fn hash(text: &str) -> String {
    format!("{:032x}", xxh3_128(text.as_bytes()))
}

fn drop_unset(value: &mut Value) {
    if let Value::Object(entries) = value {
        entries.values_mut().for_each(drop_unset);
        entries.retain(|_, value| match value {
            Value::Null | Value::Bool(false) => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => !entries.is_empty(),
            _ => true,
        });
        entries.sort_keys();
    }
}
