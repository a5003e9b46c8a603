//! Every preset is planned, and each of its settings takes a step.

use gengap::{Status, Summary};
use serde_json::Value;

use crate::support::Sandbox;

/// Made-up files in the layouts of the sets that the presets would download.
fn add_named_sets(sandbox: &Sandbox) {
    let pixels = |count: usize, salt: usize| {
        Vec::from_iter((0..count).map(|at| ((at + salt) * (at + salt) / 7 % 251) as u8))
    };
    let idx = |sides: &[u32], body: Vec<u8>| {
        [
            vec![0, 0, 8, sides.len() as u8],
            sides.iter().flat_map(|side| side.to_be_bytes()).collect(),
            body,
        ]
        .concat()
    };
    for set in ["mnist", "fashion-mnist"] {
        for (salt, part) in ["train", "t10k"].into_iter().enumerate() {
            sandbox.write(
                &format!("data/{set}/{part}-images-idx3-ubyte"),
                idx(&[40, 28, 28], pixels(40 * 784, salt)),
            );
            sandbox.write(
                &format!("data/{set}/{part}-labels-idx1-ubyte"),
                idx(&[40], (0..40).map(|at| at % 10).collect()),
            );
        }
    }
    let batches =
        (1..=5).map(|batch| format!("data_batch_{batch}.bin")).chain(["test_batch.bin".into()]);
    for (salt, name) in batches.enumerate() {
        let records =
            (0..10).flat_map(|label| [vec![label as u8], pixels(3072, 10 * salt + label)].concat());
        sandbox.write(&format!("data/cifar10/{name}"), Vec::from_iter(records));
    }
}

#[test]
fn every_preset_trains() {
    let sandbox = Sandbox::new();
    add_named_sets(&sandbox);
    let presets: Vec<Value> = serde_json::from_str(&sandbox.exits(0, "init --json").0).unwrap();
    assert!(presets.len() >= 24);
    for preset in presets {
        let name = preset["name"].as_str().unwrap();
        let text = preset["toml"].as_str().unwrap();
        let mut flags =
            "--set repeats=1 --set data.train_size=16 --set data.test_size=8".to_owned();
        if !text.contains("[interpolate]") {
            flags += " --set optimizer.steps=2 --set optimizer.batch_size=2 --set log.evals=1 \
                      --set bounds.draws=8";
        }
        if name.starts_with("pick/") {
            flags += " --set pick.rounds=2 --set pick.slices=2";
        }
        if text.contains("[supersample]") {
            flags += " --set supersample.runs=2 --set data.train_size=4";
        }
        if text.contains("certify_at") {
            flags += " --set bounds.certify_at=[1]";
        }
        if !["mnist\"", "cifar10\""].iter().any(|named| text.contains(named)) {
            // With its own data at hand, the preset is also planned as it is written.
            let repeats = gengap::Experiment::load(name).unwrap().set("repeats=1").unwrap();
            assert!(!repeats.plan().unwrap().runs.is_empty());
        }
        let runs: Vec<Summary> =
            serde_json::from_str(&sandbox.exits(0, &format!("run {name} --json {flags}")).0)
                .unwrap();
        assert!(
            !runs.is_empty() && runs.iter().all(|run| run.status == Status::Finished),
            "{name}"
        );
    }
}
