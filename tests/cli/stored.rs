//! Run folders that an earlier build wrote, which every later one must open whole.

use std::fs;
use std::path::Path;

use gengap::bounds::BoundResult;
use gengap::{FORMAT, Status, Summary};
use safetensors::SafeTensors;
use safetensors::tensor::TensorView;

use crate::support::Sandbox;

/// Copies a stored run to `out`, with its config as `c.toml`.
fn restored(name: &str) -> (Sandbox, Summary) {
    restored_from(1, name)
}

fn restored_from(format: u32, name: &str) -> (Sandbox, Summary) {
    let sandbox = Sandbox::new();
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{format}"));
    sandbox.copy_files(folder.join(name), &format!("out/{name}"));
    sandbox.write("c.toml", sandbox.read(format!("out/{name}/config.toml")));
    let summary =
        serde_json::from_slice(&sandbox.read(format!("out/{name}/summary.json"))).unwrap();
    (sandbox, summary)
}

#[test]
fn a_finished_run_is_found_reported_and_evaluated_again() {
    let (sandbox, stored) = restored("finished,seed=0");
    let files = || {
        ["weights.safetensors", "trace.csv"]
            .map(|file| sandbox.read(format!("out/{}/{file}", stored.name)))
    };
    let before = files();
    sandbox.exits(0, "report out");
    // The same δ in all, but spelt differently, so that everything is rebuilt from the stored
    // measurements.
    let again = sandbox.run("--set bounds.delta=0.1 --set bounds.trials=2").remove(0);
    assert_eq!(
        (&again.name, again.train_seconds, again.test),
        (&stored.name, stored.train_seconds, stored.test)
    );
    assert!(files() == before);
    assert!(stored.bound("sgld-certificate").unwrap().value.is_some());
    for bound in &stored.bounds {
        let [then, now] =
            [bound, again.bound(&bound.id).unwrap()].map(|bound| bound.value.unwrap_or(-1.0));
        assert!((then - now).abs() < 1e-9, "{}: {then} became {now}", bound.id);
    }
}

#[test]
fn an_interrupted_run_goes_on_from_its_checkpoint() {
    let (sandbox, stored) = restored("interrupted,seed=0");
    assert_eq!((stored.status, stored.steps), (Status::Interrupted, 20));
    let steps = || sandbox.read("out/interrupted,seed=0/steps.bin");
    let before = steps();
    let resumed = sandbox.run("").remove(0);
    assert!(
        resumed.name == stored.name
            && resumed.train_seconds > stored.train_seconds
            && steps().starts_with(&before)
    );
    // The finished run differs only in its test set. Another CPU may round the remaining steps
    // differently.
    let log_ratio =
        |run: &Summary| run.bound("sgld-certificate").unwrap().term("log_ratio").unwrap();
    assert!((log_ratio(&resumed) / log_ratio(&restored("finished,seed=0").1) - 1.0).abs() < 1e-3);
}

#[test]
fn a_finished_run_predicts_and_is_judged_again_without_training() {
    let (sandbox, stored) = restored("finished,seed=0");
    let rows = (0..30).map(|row| format!("{},{},1,-1,0.5\n", row % 7 - 3, row % 5 - 2));
    sandbox.write("new.csv", rows.collect::<String>());
    let (predicted, _) = sandbox.exits(0, "predict out new.csv");
    assert_eq!(predicted.lines().count(), 31);
    let folder = format!("out/{}", stored.name);
    let first_time = sandbox.events(&folder)[0].wall_time;

    // Only judging the run again can bring back a bound that its summary has lost.
    let summary = format!("{folder}/summary.json");
    let emptied = Summary { bounds: Vec::new(), ..stored.clone() };
    sandbox.write(&summary, serde_json::to_vec_pretty(&emptied).unwrap());
    let again = sandbox.run("").remove(0);
    assert_eq!((stored.format, again.format), (1, FORMAT));
    assert_eq!(again.train_seconds, stored.train_seconds);
    assert!(again.bound("sgld-certificate").unwrap().value.is_some());
    assert_eq!(sandbox.exits(0, "predict out new.csv").0, predicted);
    assert_eq!(sandbox.events(&folder)[0].wall_time, first_time);

    // Its files now have checksums.
    let weights = format!("{folder}/weights.safetensors");
    let mut bytes = sandbox.read(&weights);
    *bytes.last_mut().unwrap() ^= 1;
    sandbox.write(&weights, bytes);
    assert!(sandbox.exits(1, "predict out new.csv").1.contains("weights.safetensors"));
}

#[test]
fn a_finished_run_that_lacks_a_file_is_trained_again() {
    for file in ["steps.bin", "weights.safetensors", "record.json"] {
        let (sandbox, stored) = restored("finished,seed=0");
        let path = format!("out/{}/{file}", stored.name);
        fs::remove_file(sandbox.path(&path)).unwrap();
        let (_, told) = sandbox.exits(0, "run c.toml --out out");
        assert!(told.contains(&format!("{path}: it is missing")), "{told}");
        assert!(sandbox.path(&path).exists());
    }
}

#[test]
fn a_short_checkpoint_is_named_and_the_run_starts_over() {
    let file = "out/interrupted,seed=0/checkpoint.safetensors";
    let whole = restored("interrupted,seed=0").0.read(file);
    let tensors = SafeTensors::deserialize(&whole).unwrap();
    let without_last_of = |short: &str| {
        let views = tensors.iter().map(|(name, view)| {
            let len = view.shape()[0] - usize::from(name == short);
            let bytes = &view.data()[..len * view.dtype().bitsize() / 8];
            (name, TensorView::new(view.dtype(), vec![len], bytes).unwrap())
        });
        safetensors::serialize(views, None).unwrap()
    };
    let shortened = ["0.weights", "0.velocity", "0.debts", "json"].map(without_last_of);
    let cut = [0, 7, whole.len() / 2].map(|len| whole[..len].to_vec());
    for bytes in shortened.iter().chain(&cut) {
        let (sandbox, _) = restored("interrupted,seed=0");
        sandbox.write(file, bytes);
        let (_, told) = sandbox.exits(0, "run c.toml --out out");
        assert!(told.contains(&format!("{file}: it is damaged")), "{told}");
        sandbox.exits(0, "run c.toml --out fresh");
        let weights = |folder| sandbox.read(format!("{folder}/weights.safetensors"));
        assert!(weights("out/interrupted,seed=0") == weights("fresh/seed=0"));
    }
}

#[test]
fn a_run_of_a_newer_format_is_left_alone() {
    let (sandbox, stored) = restored("finished,seed=0");
    let path = format!("out/{}/summary.json", stored.name);
    let newer = serde_json::to_vec(&Summary { format: FORMAT + 1, ..stored }).unwrap();
    sandbox.write(&path, &newer);
    assert!(sandbox.exits(1, "run c.toml --out out").1.contains("newer gengap"));
    assert_eq!(sandbox.read(&path), newer);
}

#[test]
fn a_run_whose_identity_held_its_draws_keeps_its_results() {
    let values = |bounds: &[BoundResult]| {
        Vec::from_iter(bounds.iter().filter_map(|bound| Some((bound.id.clone(), bound.value?))))
    };
    let (sandbox, stored) = restored("drawn,seed=0");
    let from_log = sandbox.exits(0, "bounds --json out/drawn,seed=0/trace.csv").0;
    assert_eq!(
        values(&serde_json::from_str::<Vec<BoundResult>>(&from_log).unwrap()),
        values(&stored.bounds)
    );
    for _ in 0..2 {
        let again = sandbox.run("").remove(0);
        assert_eq!(
            (&again.name, again.train_seconds, again.true_error),
            (&stored.name, stored.train_seconds, stored.true_error)
        );
        assert!(values(&stored.bounds).iter().all(|it| values(&again.bounds).contains(it)));
    }

    // Its start was not kept, so measuring again has to work it out.
    let (sandbox, stored) = restored("drawn,seed=0");
    let again = sandbox.run("--set bounds.draws=900").remove(0);
    let distance = |run: &Summary| {
        let bound = run.bound("pac-bayes-gaussian").unwrap();
        (
            bound.term("kl").unwrap() * bound.term("std").unwrap().powi(2),
            bound.term("draws").unwrap(),
        )
    };
    assert_eq!(
        (&again.name, again.train_seconds, distance(&again).1),
        (&stored.name, stored.train_seconds, 900.0)
    );
    assert!((distance(&again).0 / distance(&stored).0 - 1.0).abs() < 1e-3);
}

#[test]
fn a_solved_run_is_not_solved_again() {
    let (sandbox, stored) = restored("solved,seed=0");
    let again = sandbox.run("").remove(0);
    assert_eq!(
        (&again.name, again.train_seconds, again.format),
        (&stored.name, stored.train_seconds, FORMAT)
    );
    assert_eq!(again.bound("holdout"), stored.bound("holdout"));
}

#[test]
fn a_run_of_format_2_passes_its_checksums_and_is_judged_again_without_training() {
    let (sandbox, stored) = restored_from(2, "seed=0");
    sandbox.exits(0, "bounds out/seed=0/trace.csv");
    let again = sandbox.run("--set bounds.delta=0.1 --set bounds.trials=2").remove(0);
    assert_eq!(
        (stored.format, &again.name, again.train_seconds),
        (2, &stored.name, stored.train_seconds)
    );
    let [then, now] =
        [&stored, &again].map(|run| run.bound("pac-bayes-gaussian").unwrap().value.unwrap());
    assert!((then - now).abs() < 1e-9, "{then} became {now}");
}

#[test]
fn an_interrupted_run_of_format_2_goes_on_from_its_checkpoint() {
    let (sandbox, stored) = restored_from(2, "interrupted,seed=0");
    assert!(stored.status == Status::Interrupted && stored.steps > 0);
    let steps = || sandbox.read("out/interrupted,seed=0/steps.bin");
    let before = steps();
    let (printed, told) = sandbox.exits(0, "run c.toml --out out --json");
    let resumed = serde_json::from_str::<Vec<Summary>>(&printed).unwrap().remove(0);
    assert!(!told.contains("damaged") && steps().starts_with(&before), "{told}");
    assert!(resumed.name == stored.name && resumed.train_seconds > stored.train_seconds);
}
