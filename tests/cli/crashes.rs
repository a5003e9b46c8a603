//! Whatever stops a run, the same command ends with the results of one that was never stopped.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use gengap::internal::RunFolder;
use gengap::internal::Stream;
use gengap::{Status, Summary};
use rand::RngExt;

use crate::support::{SMALL, Sandbox, events_in};

/// Epochs end within a batch, and checkpoints are so frequent that kills land inside them too.
const BASE: &str = r#"
data = { source = "gaussian-classes", dimension = 20, class_count = 3, train_size = 203, test_size = 50, label_noise = 0.2 }
model = { kind = "mlp", hidden = [32] }
log = { evals = 7, checkpoint_seconds = 0.005 }
optimizer = { steps = 9000, batch_size = 16, step_size = { schedule = "linear", start = 0.05, end = 0.0 } }
"#;

const KINDS: [&str; 8] = [
    "--set optimizer.kind=sgd --set optimizer.sampler=shuffle",
    "--set optimizer.kind=sgld --set optimizer.clip=1 --set bounds.certify_at=[2500]",
    "--set optimizer.kind=sgd --set optimizer.momentum=0.9 --set optimizer.weight_decay=0.001",
    "--set optimizer.kind=sgld --set bounds.prior_fraction=0.5",
    "--set optimizer.kind=sgld --set twin.pairs=2",
    "--set optimizer.kind=sgd --set pick.rounds=170 --set pick.most=1 --set optimizer.average=0.99",
    "--set optimizer.kind=adam --set pick={} --set bounds.prior_fraction=0.2 \
     --set model.dropout=0.1 --set augment.mixup=0.2",
    "--set optimizer.kind=adam --set pick={} --set model.members=2 --set optimizer.average=0.9",
];

/// The tag, step and value of each scalar in an event file.
fn scalars(bytes: &[u8]) -> Vec<u8> {
    let mut listed = String::new();
    for event in events_in(bytes) {
        for value in event.get_summary().value.iter().filter(|value| value.has_simple_value()) {
            listed += &format!("{} {} {:?}\n", value.tag, event.step, value.get_simple_value());
        }
    }
    listed.into_bytes()
}

/// Every file of every run under `out`, less what depends on the clock.
pub fn results(sandbox: &Sandbox, out: &str) -> BTreeMap<String, Vec<u8>> {
    let mut results = BTreeMap::new();
    for folder in RunFolder::all_under(&sandbox.path(out)).unwrap() {
        for file in fs::read_dir(folder.path()).unwrap().flatten() {
            let name = file.file_name().into_string().unwrap();
            let bytes = fs::read(file.path()).unwrap();
            let (name, bytes) = match &*name {
                "summary.json" | "record.json" => {
                    let mut json: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
                    json["train_seconds"].take();
                    json["checksum"].take();
                    json["files"]
                        .as_object_mut()
                        .unwrap()
                        .retain(|name, _| !name.contains("tfevents"));
                    (&*name, json.to_string().into_bytes())
                }
                _ if name.contains("tfevents") && bytes.is_empty() => continue,
                _ if name.contains("tfevents") => ("events", scalars(&bytes)),
                _ => (&*name, bytes),
            };
            assert!(
                results.insert(format!("{}/{name}", folder.name()), bytes).is_none(),
                "two event files"
            );
        }
    }
    results
}

#[track_caller]
pub fn assert_same_results(sandbox: &Sandbox, out: &str, reference: &str) {
    let found = results(sandbox, out);
    let expected = results(sandbox, reference);
    assert!(expected.keys().any(|name| name.ends_with("weights.safetensors")));
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    found
        .iter()
        .for_each(|(name, bytes)| assert!(*bytes == expected[name], "{out}/{name} differs"));
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(240);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn start(sandbox: &Sandbox, arguments: &str) -> Child {
    sandbox.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Kills each kind of run at random moments, `kills` times, often more than once on its way to the
/// end.
fn survives_kills(kills: usize) {
    let mut rng = Stream::new(0, "kills").rng();
    let mut after_checkpoint = 0;
    for flags in KINDS {
        let sandbox = Sandbox::with(BASE);
        let started = Instant::now();
        sandbox.exits(0, &format!("run c.toml --out whole {flags}"));
        let command = format!("run c.toml --out out {flags}");
        let mut killed = 0;
        let mut took = started.elapsed();
        while killed < kills {
            let mut child = start(&sandbox, &command);
            std::thread::sleep(took.mul_f64(rng.random_range(0.0..0.8)));
            child.kill().unwrap();
            let status = child.wait().unwrap();
            if status.signal().is_some() {
                killed += 1;
                after_checkpoint +=
                    usize::from(sandbox.path("out/seed=0/checkpoint.safetensors").exists());
            }
            if status.signal().is_none() || killed == kills {
                sandbox.exits(0, &command);
                assert_same_results(&sandbox, "out", "whole");
                fs::remove_dir_all(sandbox.path("out")).unwrap();
                // The first timing may have been slowed by other work.
                took = took.mul_f64(0.97);
            }
        }
    }
    println!(
        "{after_checkpoint} of {} kills left a checkpoint to resume from",
        kills * KINDS.len()
    );
    assert!(after_checkpoint > 0);
}

#[test]
fn killed_runs_resume_bit_identically() {
    survives_kills(3);
}

#[test]
#[ignore = "needs a minute"]
fn two_hundred_killed_runs_resume_bit_identically() {
    survives_kills(200 / KINDS.len());
}

#[test]
fn a_signal_saves_a_checkpoint_and_sets_the_exit_status() {
    let sandbox = Sandbox::with(BASE);
    let flags =
        "--set optimizer.kind=sgld --set optimizer.steps=40000 --set log.checkpoint_seconds=1e6";
    sandbox.exits(0, &format!("run c.toml --out whole {flags}"));
    for (signal, code) in [("INT", 130), ("TERM", 143)] {
        let command = format!("run c.toml --out {signal} {flags}");
        let folder = RunFolder::new(sandbox.path(signal).join("seed=0"));
        let mut child = start(&sandbox, &command);
        wait_until("it trains", || {
            fs::metadata(folder.path().join("steps.bin")).is_ok_and(|file| file.len() > 0)
        });
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(code));
        let Summary { status, steps, .. } = folder.summary().unwrap().unwrap();
        assert!(
            status == Status::Interrupted
                && steps > 0
                && folder.checkpoint().unwrap().unwrap().0.steps == steps
        );
        sandbox.refuses(&format!("predict {signal} fashion-mini"), &["interrupted"]);
        sandbox.exits(0, &command);
        assert_same_results(&sandbox, signal, "whole");
    }
}

#[test]
fn a_disk_that_fills_is_a_clear_error_and_loses_nothing() {
    let sandbox = Sandbox::with(BASE);
    let command = "run c.toml --set optimizer.kind=sgld --set log.checkpoint_seconds=1e-9";
    sandbox.exits(0, &format!("{command} --out whole"));
    let mut saved = 0;
    // A limit on file size fails a write halfway, as a full disk does, and needs no privileges.
    for blocks in [0, 1, 8, 600, 2000] {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {command} --out out");
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_gengap")])
            .current_dir(sandbox.path(""))
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1)
                && message.contains("out/")
                && message.contains("too large"),
            "{message}"
        );
        let checkpoint = RunFolder::new(sandbox.path("out/seed=0")).checkpoint().unwrap();
        let steps = checkpoint.map_or(0, |(record, _)| record.steps);
        assert!(steps >= std::mem::replace(&mut saved, steps));
    }
    assert!(saved > 0);
    sandbox.exits(0, &format!("{command} --out out"));
    assert_same_results(&sandbox, "out", "whole");
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    // Permissions would not stop a test that runs as root.
    let sandbox = Sandbox::with(SMALL);
    sandbox.write("taken", "mine");
    assert!(sandbox.exits(1, "run c.toml --out taken/runs").1.contains("taken/runs"));
    assert_eq!(sandbox.read("taken"), b"mine");
}

#[test]
fn processes_that_share_a_folder_leave_what_one_would() {
    let sandbox = Sandbox::with(SMALL);
    let command = "run c.toml --set repeats=12 --set optimizer.steps=1500";
    sandbox.exits(0, &format!("{command} --out alone"));
    let children = [(); 3].map(|()| start(&sandbox, &format!("{command} --out shared")));
    assert!(children.map(|mut child| child.wait().unwrap().success()) == [true; 3]);
    assert_same_results(&sandbox, "shared", "alone");
}
