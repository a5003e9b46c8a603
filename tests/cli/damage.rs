//! With any stored file deleted, cut or zeroed, a command gives the same numbers or names the file.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gengap::internal::RunFolder;
use gengap::{Experiment, Observer, Options, Run, Status};

use crate::crashes::results;
use crate::support::{SMALL, Sandbox};

const RUN: &str = "out/seed=0";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    Deleted,
    Emptied,
    Cut,
    Zeroed,
    /// One bit is flipped. It is in a digit if there is one, so that a text file still parses.
    Altered,
}

const DAMAGES: [Damage; 5] =
    [Damage::Deleted, Damage::Emptied, Damage::Cut, Damage::Zeroed, Damage::Altered];

impl Damage {
    fn apply(self, sandbox: &Sandbox, file: &str) {
        let mut bytes = sandbox.read(file);
        let len = bytes.len();
        match self {
            Self::Deleted => return fs::remove_file(sandbox.path(file)).unwrap(),
            Self::Emptied => bytes.clear(),
            Self::Cut => bytes.truncate(len / 2),
            Self::Zeroed => bytes[len / 2..len * 3 / 4].fill(0),
            Self::Altered => {
                let digit = bytes[..len / 2].iter().rposition(u8::is_ascii_digit);
                bytes[digit.unwrap_or(len / 2)] ^= 1;
            }
        }
        sandbox.write(file, bytes);
    }
}

struct StopAtOnce(Arc<AtomicBool>);

impl Observer for StopAtOnce {
    fn advanced(&self, _run: &Run, _done: usize, _total: usize) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `SMALL` into `out`, and stops it after its first block of steps.
fn interrupt(sandbox: &Sandbox) {
    let options = Options::new(sandbox.path("out"));
    let observer = Box::new(StopAtOnce(options.stop.clone()));
    let plan = Experiment::load(sandbox.path("c.toml")).unwrap().plan().unwrap();
    assert_eq!(plan.run(&Options { observer, ..options }).unwrap()[0].status, Status::Interrupted);
}

/// A sandbox with a finished run in `whole`, and in `kept` a copy of it or of an interrupted one.
fn stored(status: Status) -> Sandbox {
    let sandbox = Sandbox::with(SMALL);
    sandbox.write("new.csv", "1,2,3,4,5\n-1,0,2,0,-3\n");
    sandbox.exits(0, "run c.toml --out whole");
    if status == Status::Interrupted {
        interrupt(&sandbox);
        sandbox.copy_files(RUN, "kept");
    } else {
        sandbox.copy_files("whole/seed=0", "kept");
    }
    restore(&sandbox);
    sandbox
}

fn restore(sandbox: &Sandbox) {
    fs::remove_dir_all(sandbox.path("out")).ok();
    sandbox.copy_files("kept", RUN);
}

/// Calls `check` with each damage done to each file of the run in turn.
fn for_each_damage(sandbox: &Sandbox, check: impl Fn(&str, Damage)) {
    let mut files = sandbox.names_in("kept");
    files.retain(|name| name != ".lock");
    assert!(files.len() >= 8, "{files:?}");
    for file in files {
        for damage in DAMAGES {
            restore(sandbox);
            damage.apply(sandbox, &format!("{RUN}/{file}"));
            check(&file, damage);
        }
    }
}

/// Checks that `command` gives what it gave before, in `files` too, or else names the damaged file.
fn is_the_same_or_names_the_file(status: Status, command: &str, files: &[&str]) {
    let sandbox = stored(status);
    let outcome = || {
        let output = sandbox.command(command).output().unwrap();
        assert!(matches!(output.status.code(), Some(0..=2)), "{output:?}");
        let written = files.iter().map(|file| fs::read(sandbox.path(file)).ok());
        (output, Vec::from_iter(written))
    };
    let before = outcome();
    assert!(before.0.status.success() || status == Status::Interrupted, "{:?}", before.0);
    for_each_damage(&sandbox, |file, damage| {
        let after = outcome();
        let told = String::from_utf8([&after.0.stdout[..], &after.0.stderr].concat()).unwrap();
        assert!(
            after == before || told.contains(&format!("{RUN}/{file}")),
            "{file} {damage:?}: {told}"
        );
    });
}

#[test]
fn predict_is_the_same_or_names_the_file() {
    for status in [Status::Finished, Status::Interrupted] {
        is_the_same_or_names_the_file(status, "predict out new.csv", &[]);
    }
}

#[test]
fn report_is_the_same_or_names_the_file() {
    for status in [Status::Finished, Status::Interrupted] {
        is_the_same_or_names_the_file(
            status,
            "report out",
            &["out/report.html", "out/results.csv", "out/bounds.csv"],
        );
    }
}

#[test]
fn bounds_is_the_same_or_names_the_file() {
    for status in [Status::Finished, Status::Interrupted] {
        is_the_same_or_names_the_file(status, "bounds out/seed=0/trace.csv", &[]);
    }
}

#[test]
fn the_library_names_a_damaged_trace_or_description() {
    let sandbox = stored(Status::Finished);
    let folder = RunFolder::new(sandbox.path(RUN));
    for_each_damage(&sandbox, |file, _| {
        let error = folder.training().and_then(|_| folder.check_log("trace.csv")).err();
        let is_read = ["training.json", "trace.csv", "summary.json"].contains(&file);
        assert_eq!(error.is_some_and(|error| error.to_string().contains(file)), is_read, "{file}");
    });
}

#[test]
fn run_mends_every_file_bit_for_bit() {
    for status in [Status::Finished, Status::Interrupted] {
        let sandbox = stored(status);
        let whole = results(&sandbox, "whole");
        for_each_damage(&sandbox, |file, damage| {
            let damaged = fs::read(sandbox.path(RUN).join(file)).ok();
            let (_, told) = sandbox.exits(0, "run c.toml --out out");
            let mut mended = results(&sandbox, "out");
            let kept = mended.remove(&format!("seed=0/{file}.replaced"));
            assert!(mended == whole, "{file} {damage:?}");
            assert!(
                kept == damaged || file == "steps.bin" || file.contains("tfevents"),
                "{file} {damage:?}"
            );
            // A run that is killed early has no checkpoint either.
            let is_usual = file == "checkpoint.safetensors" && damage == Damage::Deleted;
            assert!(
                is_usual || told.contains(&format!("{RUN}/{file}")),
                "{file} {damage:?}: {told}"
            );
            if status == Status::Finished {
                let trains = ["steps.bin", "record.json", "weights.safetensors"].contains(&file);
                assert_eq!(told.contains("finished earlier"), !trains, "{file} {damage:?}: {told}");
            }
        });
    }
}

#[test]
fn a_result_outlasts_a_repair_that_fails_or_is_interrupted() {
    let sandbox = stored(Status::Finished);
    let folder = RunFolder::new(sandbox.path(RUN));
    let result = folder.summary().unwrap();
    let (predicted, _) = sandbox.exits(0, "predict out new.csv");

    Damage::Deleted.apply(&sandbox, "out/seed=0/steps.bin");
    fs::create_dir(sandbox.path("out/seed=0/steps.bin")).unwrap();
    assert!(
        sandbox.exits(1, "run c.toml --out out --set bounds.delta=0.01").1.contains("steps.bin")
    );
    assert_eq!(folder.summary().unwrap(), result);

    fs::remove_dir(sandbox.path("out/seed=0/steps.bin")).unwrap();
    interrupt(&sandbox);
    assert_eq!(folder.summary().unwrap(), result);
    assert_eq!(sandbox.exits(0, "predict out new.csv").0, predicted);
    assert!(sandbox.exits(0, "report out").0.contains("evals.csv"));

    // The repair goes on from its checkpoint.
    let checkpoint = folder.checkpoint().unwrap().unwrap().0;
    assert!(checkpoint.steps > 0 && sandbox.run("")[0].train_seconds > checkpoint.train_seconds);
    assert!(results(&sandbox, "out") == results(&sandbox, "whole"));
}

#[test]
fn a_damaged_run_counts_as_unfinished() {
    let sandbox = stored(Status::Finished);
    let plan = Experiment::load(sandbox.path("c.toml")).unwrap().plan().unwrap();
    assert!(plan.unfinished(&sandbox.path("out")).unwrap().is_empty());
    for_each_damage(&sandbox, |file, _| {
        assert_eq!(plan.unfinished(&sandbox.path("out")).unwrap(), [0], "{file}")
    });
}
