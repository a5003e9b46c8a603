//! Run folders: what they hold, and how runs are found in them again.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use gengap::internal::RunFolder;
use gengap::{Status, Summary};
use serde_json::Value;

use crate::support::{SMALL, Sandbox};

const RESULTS: [&str; 3] = ["weights.safetensors", "trace.csv", "evals.csv"];

fn results(sandbox: &Sandbox, folder: &str) -> [Vec<u8>; 3] {
    RESULTS.map(|file| sandbox.read(format!("{folder}/{file}")))
}

fn certificate(summary: &Summary) -> f64 {
    summary.bound("sgld-certificate").unwrap().value.unwrap()
}

#[test]
fn a_run_leaves_its_logs_and_a_config_that_repeats_it() {
    let sandbox = Sandbox::with(SMALL);
    let summary = &sandbox.run("")[0];
    assert_eq!((summary.name.as_str(), summary.parameters, summary.steps), ("seed=0", 75, 60));
    let trace = sandbox.columns("out/seed=0/trace.csv");
    let evals = sandbox.columns("out/seed=0/evals.csv");
    assert_eq!(trace["step"], (0..60).map(f64::from).collect::<Vec<_>>());
    assert_eq!(evals["step"], [0.0, 20.0, 40.0, 60.0]);
    assert_eq!(Some(evals["test_error"][3]), summary.test.unwrap().error);
    assert!(
        evals["sgld-certificate"][2].is_nan()
            && evals["sgld-certificate"][3] == certificate(summary)
    );

    sandbox.exits(0, "run out/seed=0/config.toml --out again");
    assert_eq!(results(&sandbox, "again/seed=0"), results(&sandbox, "out/seed=0"));
}

#[test]
fn only_what_is_missing_is_trained() {
    let sandbox = Sandbox::with(SMALL);
    let first = sandbox.run("").remove(0);
    let wider = sandbox.run("--set repeats=2 --sweep data.label_noise=[0,0.5] --set name=other");
    assert_eq!((&wider[0].name, wider[0].train_seconds), (&first.name, first.train_seconds));
    assert_eq!(wider[3].name, "label_noise=0.5,seed=1");

    let before = results(&sandbox, "out/seed=0");
    let other = sandbox.run("--set optimizer.steps=61").remove(0);
    assert!(other.name.starts_with("seed=0,") && other.steps == 61);
    assert_eq!(results(&sandbox, "out/seed=0"), before);
}

#[test]
fn a_new_delta_trains_nothing_and_reaches_every_file() {
    let sandbox = Sandbox::with(SMALL);
    let fresh = Sandbox::with(SMALL);
    let first = sandbox.run("").remove(0);
    let flags = "--set bounds.delta=0.01 --set bounds.trials=10 --set log.every=7";
    let second = sandbox.run(flags).remove(0);
    assert!(
        second.train_seconds == first.train_seconds && certificate(&second) > certificate(&first)
    );
    assert_eq!(second.bounds, fresh.run(flags)[0].bounds);
    assert_eq!(results(&sandbox, "out/seed=0"), results(&fresh, "out/seed=0"));
    assert_eq!(sandbox.columns("out/seed=0/trace.csv")["step"].len(), 9);
    assert_eq!(sandbox.run("")[0].bounds, first.bounds);
}

#[test]
fn a_change_of_evaluations_gives_what_a_fresh_folder_would() {
    let sandbox = Sandbox::with(SMALL);
    let evaluated = |evals: usize| {
        let flags = format!("--set data.separation=12 --set log.evals={evals}");
        let summary = sandbox.run(&flags).remove(0);
        let fresh = Sandbox::with(SMALL);
        fresh.write("c.toml", sandbox.read("out/seed=0/config.toml"));
        assert_eq!(summary.steps_to_fit, fresh.run("")[0].steps_to_fit);
        assert_eq!(results(&sandbox, "out/seed=0"), results(&fresh, "out/seed=0"));
        summary
    };
    let once = evaluated(1);
    let often = evaluated(30);
    assert!(once.steps_to_fit == Some(60) && often.steps_to_fit.unwrap() < 60);
    // These evaluations are all among those that were made.
    assert_eq!(evaluated(2).train_seconds, often.train_seconds);
    assert_eq!(evaluated(30), often);
}

#[test]
fn the_bounds_that_read_every_step_are_evaluated_a_limited_number_of_times() {
    let flags = "--set optimizer.steps=1000 --set bounds.certify_at=[333] --set log.evals";
    let [dense, sparse] = [1000, 200].map(|evals| {
        let sandbox = Sandbox::with(SMALL);
        sandbox.run(&format!("{flags}={evals}"));
        sandbox.columns("out/seed=0/evals.csv")
    });
    let valued = |id: &str| Vec::from_iter((0..=1000).filter(|&step| !dense[id][step].is_nan()));
    assert_eq!(valued("sgld-certificate"), [333, 1000]);
    assert_eq!(
        valued("sgld-pac-bayes"),
        Vec::from_iter(sparse["step"].iter().map(|&step| step as usize))
    );
    for id in ["holdout", "finite-class"] {
        assert_eq!(valued(id).len(), 1001);
    }
    for id in ["holdout", "finite-class", "sgld-pac-bayes"] {
        let picked = sparse["step"].iter().map(|&step| dense[id][step as usize]);
        assert_eq!(Vec::from_iter(picked), sparse[id], "{id}");
    }
    // The exact limit depends on nothing but the count of errors, whichever way it was evaluated.
    for step in 1..=1000 {
        let same_error = dense["test_error"][step] == dense["test_error"][step - 1];
        assert_eq!(dense["holdout"][step] == dense["holdout"][step - 1], same_error);
    }
}

fn found_under(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let root = sandbox.path(folder);
    let name = |run: RunFolder| run.path().strip_prefix(&root).unwrap().display().to_string();
    RunFolder::all_under(&root).unwrap().into_iter().map(name).collect()
}

#[test]
fn a_summary_of_the_user_s_hides_no_run() {
    let sandbox = Sandbox::with(SMALL);
    let first = sandbox.run("").remove(0);
    let printed = serde_json::to_vec(&[&first]).unwrap();
    let copied = sandbox.read("out/seed=0/summary.json");
    for theirs in [&b""[..], b"{", b"{\"run\": {}}", b"notes", &printed, &copied] {
        sandbox.write("out/summary.json", theirs);
        assert_eq!(found_under(&sandbox, "out"), ["seed=0"]);
        assert_eq!(sandbox.run("")[0], first);
        assert!(!sandbox.exits(0, "report .").0.contains("Absent"));
        assert_eq!(sandbox.read("out/summary.json"), theirs);
    }
    sandbox.write("new/summary.json", "");
    assert!(found_under(&sandbox, "new").is_empty());
}

#[test]
fn linked_and_nested_runs_are_found_once() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.exits(0, "run c.toml --out far --set repeats=2");
    sandbox.exits(0, "run c.toml --out out --set seed=2");
    sandbox.exits(0, "run c.toml --out out/seed=2 --set seed=3");
    let links = [
        ("../far/seed=0", "linked"),
        ("seed=2", "alias"),
        (".", "here"),
        ("..", "up"),
        ("loop", "loop"),
    ];
    for (target, name) in links {
        symlink(target, sandbox.path("out").join(name)).unwrap();
    }
    symlink("../../out", sandbox.path("far/seed=0/back")).unwrap();
    assert_eq!(found_under(&sandbox, "out"), ["linked", "seed=2", "seed=2/seed=3"]);
    assert!(sandbox.exits(0, "run c.toml --out out").1.contains("linked: finished earlier"));
    assert!(sandbox.exits(0, "report out").0.contains("3 runs"));
    sandbox.write("new.csv", "1,2,3,4,5\n");
    sandbox.exits(0, "predict out/seed=2 new.csv");
}

#[test]
fn a_folder_s_name_need_not_be_utf_8() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.write("new.csv", "1,2,3,4,5\n");
    let json = |before: &str, after: &[&str]| -> Value {
        let output =
            sandbox.command(before).arg(OsStr::from_bytes(b"d\xff")).args(after).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    };
    assert_eq!(json("run c.toml --json --out", &[])[0]["status"], "finished");
    assert_eq!(json("report --json", &[])["page"], "d\u{fffd}/report.html");
    assert!(json("predict --json", &["new.csv"])[0]["prediction"].is_string());
}

#[test]
fn predictions_are_no_formulas_and_numbers_stay_numbers() {
    let predicted = |labels: [&str; 4], task: &str| {
        let sandbox = Sandbox::with(&format!(
            "data = {{ source = 't.csv', task = '{task}' }}
            model.kind = 'linear'
            optimizer.kind = 'sgd'"
        ));
        let corners = ["-9,-9", "-9,9", "9,-9", "9,9"];
        let row = |row: usize| format!("{}.{row:03},{}\n", corners[row % 4], labels[row % 4]);
        sandbox.write("t.csv", format!("a,b,label\n{}", (0..400).map(row).collect::<String>()));
        sandbox.run("");
        let first_cell = |line: &str| line.split(',').next().unwrap().to_owned();
        let table = sandbox.exits(0, "predict out t.csv").0;
        let json: Value =
            serde_json::from_str(&sandbox.exits(0, "predict out t.csv --json").0).unwrap();
        (
            Vec::from_iter(table.lines().skip(1).take(4).map(first_cell)),
            json[0]["prediction"].clone(),
        )
    };
    let (classes, in_json) = predicted(["=1+1", "@SUM(1)", "-1", "-2+3"], "classify");
    assert_eq!(classes, ["'=1+1", "'@SUM(1)", "-1", "'-2+3"]);
    assert_eq!(in_json, "=1+1");
    let (values, _) = predicted(["-4.5", "-3.5", "-2.5", "-1.5"], "regress");
    assert!(values.iter().all(|value| value.parse::<f64>().unwrap() < 0.0), "{values:?}");
}

#[test]
#[ignore = "needs Python with torch"]
fn pytorch_loads_every_batch_norm() {
    let sandbox = Sandbox::with(
        "data = { source = 'fashion-mini', train_size = 8, test_size = 8 }
        model = { kind = 'inception', batch_norm = true }
        optimizer = { kind = 'sgd', steps = 2, batch_size = 4, step_size = 0.01 }
        log.evals = 1",
    );
    sandbox.run("");
    let script = "
import torch
from safetensors.torch import load_file
stored = load_file('out/seed=0/weights.safetensors')
names = [key[:-len('running_mean')] for key in stored if key.endswith('running_mean')]
assert len(names) > 10
for name in names:
    own = {key[len(name):]: value for key, value in stored.items() if key.startswith(name)}
    norm = torch.nn.BatchNorm2d(len(own['bias'])).eval()
    assert own.keys() == norm.state_dict().keys()
    norm.load_state_dict(own, strict=True)
    assert norm.num_batches_tracked == 2
    expected = (1 - own['running_mean']) / (own['running_var'] + 1e-5).sqrt() + own['bias']
    assert torch.allclose(norm(torch.ones(1, len(expected), 1, 1)).flatten(), expected, atol=1e-5)
";
    let output =
        Command::new("python").args(["-c", script]).current_dir(sandbox.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_folder_that_is_not_ours_is_left_alone() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.write("out/seed=0/trace.csv", "mine");
    assert_ne!(sandbox.run("")[0].name, "seed=0");
    assert_eq!(sandbox.read("out/seed=0/trace.csv"), b"mine");
}

#[test]
fn a_name_cannot_leave_the_output_folder() {
    let sandbox = Sandbox::with(&format!("name = '../up'\n{SMALL}[[case]]\nname = '../../a/b'"));
    sandbox.exits(0, "run c.toml");
    assert!(sandbox.path("runs/_./up/_._.._a_b,seed=0/summary.json").exists());
}

#[test]
fn a_diverged_run_keeps_its_log_and_does_not_stop_the_sweep() {
    let sandbox = Sandbox::with(SMALL);
    let arguments = "run c.toml --json --out out --set model.loss=squared --sweep \
                     optimizer.step_size=[1000,0.01]";
    let summaries: Vec<Summary> = serde_json::from_str(&sandbox.exits(1, arguments).0).unwrap();
    assert_eq!([summaries[0].status, summaries[1].status], [Status::Diverged, Status::Finished]);
    assert!(summaries[0].bounds.is_empty() && summaries[0].steps < 60);
    assert_eq!(
        sandbox.columns("out/step_size=1000,seed=0/trace.csv")["step"].len(),
        summaries[0].steps
    );
    assert!(sandbox.exits(1, arguments).1.contains("diverged earlier"));
}

#[test]
fn threads_and_jobs_do_not_change_a_bit() {
    let sandbox = Sandbox::with(SMALL);
    let large = "--set model.hidden=[300,300] --set optimizer.batch_size=150 --set \
                 optimizer.steps=4 --set repeats=2";
    let outcomes = ["--threads 1", "--threads 3 --jobs 1", "--threads 4 --jobs 2"].map(|flags| {
        std::fs::remove_dir_all(sandbox.path("out")).ok();
        sandbox.run(&format!("{large} {flags}"));
        results(&sandbox, "out/seed=1")
    });
    assert!(outcomes[0] == outcomes[1] && outcomes[0] == outcomes[2]);
}

#[test]
fn the_quickstart_tells_its_story() {
    let sandbox = Sandbox::new();
    let (table, _) = sandbox.exits(0, "run quickstart");
    assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
    let runs: Vec<Summary> =
        serde_json::from_str(&sandbox.exits(0, "run quickstart --json").0).unwrap();
    let run = |label: &str| runs.iter().find(|run| run.label() == label).unwrap();
    let memorized = run("sgd-net,label_noise=1.0");
    assert!(
        memorized.train.unwrap().error.unwrap() < 0.1
            && memorized.test.unwrap().error.unwrap() > 0.87
    );
    for (label, limits) in
        [("picking-net,label_noise=0.0", 0.0..0.45), ("picking-net,label_noise=1.0", 0.9..1.0)]
    {
        assert!(run(label).train.unwrap().error.unwrap() < 0.02);
        assert!(limits.contains(&run(label).bound("sgd-compression").unwrap().value.unwrap()));
    }
    assert!(table.lines().count() < 36 && table.contains(" test  clean "), "{table}");
    assert!(certificate(run("sgld-net,label_noise=0.0")) < 0.42);
    assert!(
        certificate(run("sgld-net,label_noise=1.0"))
            .min(certificate(run("sgld-linear,label_noise=1.0")))
            > 0.85
    );
    for id in ["sgd-convex", "sgld-stability-sharp", "sgld-pac-bayes"] {
        assert!(
            runs.iter().any(|run| run.bound(id).unwrap().value.is_some_and(|value| value < 1.0)),
            "{id}"
        );
    }
}

#[test]
fn the_table_says_when_repeats_share_their_sample() {
    let sandbox = Sandbox::with(
        "repeats = 2\ndata.source = 'fashion-mini'\nmodel.kind = 'linear'\noptimizer.kind = 'sgd'",
    );
    for (flags, shared) in [("12000", true), ("500", false), ("500 --set data.seed=1", true)] {
        let (table, _) = sandbox
            .exits(0, &format!("run c.toml --set optimizer.steps=1 --set data.train_size={flags}"));
        assert_eq!(
            table.replace('\n', " ").contains("share one training sample"),
            shared,
            "{flags}"
        );
    }
}
