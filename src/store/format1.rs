//! Reads what format 1 stored in another way. Running such a run again writes it in today's format.

use gengap_bounds::{Measurement, Perturbed, Training};
use serde_json::{Value, json};

use super::folder::{RECORD, SUMMARY, TRAINING};
use super::{Claim, Durability, RunFolder, write_atomically};
use crate::base::error::{AtPath, Result};
use crate::measure::{Cache, Cached, TrueError, key_of_draws};
use crate::plan::identity::{identify, settings};
use crate::plan::{Method, Run};

/// The folder's `summary.json`, if it is of format 1.
fn summary(folder: &RunFolder) -> Option<Value> {
    // Only later formats name the run in `training.json`, which is the smaller file.
    if folder.identity_in(TRAINING).is_some() {
        return None;
    }
    folder.read_json::<Value>(SUMMARY).ok()?.filter(|summary| summary["format"] == 1)
}

/// What a run of format 1 has for `bounds.draws`.
pub fn draws(folder: &RunFolder) -> Option<Option<usize>> {
    summary(folder).map(|summary| draws_in(&summary))
}

fn draws_in(summary: &Value) -> Option<usize> {
    summary["config"]["bounds"]["draws"].as_u64().map(|draws| draws as usize)
}

/// The identity that `run` had with these `draws`. An interpolant's included a model that took no
/// step.
pub fn identity(run: &Run, draws: Option<usize>) -> Option<String> {
    let mut settings = settings(&run.config);
    settings["bounds"]["draws"] = json!(draws);
    if let Method::Interpolation(_) = run.config.method {
        settings["model"] = json!({
            "kind": "linear",
            "activation": "relu",
            "loss": "squared",
            "bias": true,
            "init_scale": 0.0,
        });
        settings["optimizer"] = json!({
            "steps": 0, "batch_size": 1, "sampler": "uniform", "weight_decay": 0.0,
            "momentum": 0.0, "l1": 0.0,
            "step_size": { "schedule": "constant", "value": 0.0 },
        });
        settings["engine"] = json!({ "kind": "native", "device": "cpu" });
    }
    run.same_training.is_none().then(|| identify(settings, &run.data.fingerprint))
}

/// Gives a folder that was found by such an identity the one that `run` has now.
pub fn rename(folder: &Claim, run: &Run) -> Result<()> {
    let Some(mut summary) = summary(folder).filter(|summary| summary["identity"] != *run.identity)
    else {
        return Ok(());
    };
    summary["identity"] = json!(run.identity);
    let path = folder.path().join(SUMMARY);
    write_atomically(&path, &serde_json::to_vec_pretty(&summary).at(&path)?, Durability::Synced)
}

/// The measurements, which were part of `record.json`.
pub fn measurements(folder: &RunFolder) -> Result<Cache> {
    let mut cache = Cache::default();
    let Some(summary) = summary(folder) else { return Ok(cache) };
    let record: Value = folder.read_json(RECORD)?.unwrap_or_default();
    for (name, key) in [
        (Perturbed::NAME, key_of_draws(draws_in(&summary))),
        (TrueError::NAME, Some(String::new())),
    ] {
        if let (Some(key), false) = (key, record[name].is_null()) {
            cache.measurements.insert(name.to_owned(), Cached { key, value: record[name].clone() });
        }
    }
    Ok(cache)
}

/// Reads `training.json`, which had a field for each ingredient.
pub fn training(mut stored: Value) -> serde_json::Result<Training> {
    let is_set =
        |name: &str| ![Value::Null, json!(false), json!(0), json!(0.0)].contains(&stored[name]);
    let layers = match &stored["architecture"] {
        layers if layers == "convolutional" => "max-pool",
        layers if layers == "unknown" => "unknown-layers",
        layers if layers["dense"]["activation"] == "relu" => "relu",
        layers if layers["dense"].is_object() => "smooth-activation",
        _ => "dense",
    };
    let is_shuffled = stored["batches"]["sampler"] == "shuffle"
        && stored["batches"]["size"] != stored["train_size"];
    let mut ingredients =
        vec![layers, if is_shuffled { "shuffled-batches" } else { "uniform-batches" }];
    let fields = [
        ("batch_norm", "batch-norm"),
        ("scaled", "layer-scales"),
        ("prior_size", "learnt-start"),
        ("weight_decay", "weight-decay"),
        ("momentum", "momentum"),
        ("clip", "clipping"),
        ("l1", "l1"),
        ("max_norm", "max-norm"),
    ];
    ingredients.extend(
        fields.into_iter().filter(|(field, _)| is_set(field)).map(|(_, ingredient)| ingredient),
    );
    let mut training = json!(Training::foreign(0));
    training["ingredients"] = json!(ingredients);
    training["batch_size"] = stored["batches"]["size"].clone();
    stored["drift_norms"] = json!("measured");
    for (name, value) in stored.as_object().into_iter().flatten() {
        training[name] = value.clone();
    }
    serde_json::from_value(training)
}
