//! Sweeps in shards, and through a real Slurm.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use gengap::internal::RunFolder;
use serde_json::{Value, json};

use crate::crashes::{assert_same_results, wait_until};
use crate::support::{SMALL, Sandbox};

#[test]
fn shards_counted_from_0_or_1_cover_a_sweep_once() {
    for first in [0, 1] {
        let sandbox = Sandbox::with(&format!("repeats = 7\n{SMALL}"));
        sandbox.exits(0, "run c.toml --out whole");
        let mut absent = 7;
        for index in first..first + 3 {
            absent -= sandbox.run(&format!("--shard {index}/3")).len();
            let reported = sandbox.path("out/report.html").exists();
            assert_eq!(reported, absent == 0);
            let report: Value =
                serde_json::from_str(&sandbox.exits(0, "report out --json").0).unwrap();
            assert_eq!(report["absent"].as_array().unwrap().len(), absent);
            fs::remove_file(sandbox.path("out/report.html")).unwrap();
        }
        assert_same_results(&sandbox, "out", "whole");
        assert!(sandbox.exits(0, "run c.toml --out out --shard 8/9").0.trim().is_empty());
        sandbox.refuses("run c.toml --shard 4/3", &["I/N"]);
    }
}

#[test]
fn a_submission_takes_resources_from_config_and_flags_and_skips_what_is_done() {
    let sandbox = Sandbox::with(&format!(
        "repeats = 7\n{SMALL}[slurm]\ntime = 02:00:00\nmemory = '1G'\ncpus = 2"
    ));
    sandbox.run("--shard 2/7");
    let mut command = sandbox.command(
        "submit c.toml --out out --json --dry-run --memory 4G --at-once 3 --sbatch --qos=low",
    );
    let printed: Value =
        serde_json::from_slice(&command.env("PATH", "").output().unwrap().stdout).unwrap();
    for option in
        ["--array=0-1,3-6%3", "--time=02:00:00", "--mem=4G", "--cpus-per-task=2", "--qos=low"]
    {
        assert!(
            printed["submission"]["command"].as_array().unwrap().contains(&json!(option)),
            "{option}: {printed}"
        );
    }
    let refused = sandbox.command("submit c.toml --out out").env("PATH", "").output().unwrap();
    assert!(
        refused.status.code() == Some(2)
            && String::from_utf8(refused.stderr).unwrap().contains("no `sbatch`")
    );
}

/// Saves `body` as a shell script that can be run.
fn write_program(sandbox: &Sandbox, name: &str, body: &str) {
    sandbox.write(name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(sandbox.path(name), Permissions::from_mode(0o755)).unwrap();
}

/// The words of the command that a task would run, or else why it would not be submitted.
fn task_command(sandbox: &Sandbox, flags: &str) -> Result<Vec<String>, String> {
    let mut command = sandbox.command(&format!("submit c.toml --out out --json --dry-run {flags}"));
    let output = command.env("PATH", sandbox.path("bin")).output().unwrap();
    if output.status.code() == Some(2) {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    let script = printed["submission"]["script"].as_str().unwrap();
    Ok(shlex::split(script.lines().find(|line| line.contains("--shard=")).unwrap()).unwrap())
}

#[test]
fn tasks_run_this_binary_unless_another_is_named() {
    let sandbox = Sandbox::with(SMALL);
    let program = |flags| task_command(&sandbox, flags).map(|words| words[0].clone());
    assert_eq!(
        fs::canonicalize(program("").unwrap()).unwrap(),
        fs::canonicalize(env!("CARGO_BIN_EXE_gengap")).unwrap()
    );
    assert_eq!(program("--program on-each-node").unwrap(), "on-each-node");
    assert!(program("--program builds/other").unwrap_err().contains("there is no file"));
    write_program(&sandbox, "builds/other", "");
    let named = program("--program builds/other").unwrap();
    assert!(named.starts_with('/') && named.ends_with("/builds/other"), "{named}");
    assert!(program(r#"--set slurm.options=["\u0000"]"#).unwrap_err().contains("nul byte"));
}

#[cfg(not(feature = "cuda"))]
#[test]
fn gpu_runs_never_go_to_a_build_without_gpu_support() {
    let sandbox = Sandbox::with(SMALL);
    let flags = "--sweep engine.device=[cpu,cuda]";
    let refusal = task_command(&sandbox, flags).unwrap_err();
    assert!(refusal.contains("gengap-cuda") && refusal.contains("--program"), "{refusal}");
    write_program(&sandbox, "bin/gengap-cuda", "");
    assert_eq!(
        task_command(&sandbox, flags).unwrap()[0],
        sandbox.path("bin/gengap-cuda").to_str().unwrap()
    );
    assert!(task_command(&sandbox, "").unwrap()[0].ends_with("/gengap"));
}

#[test]
fn a_task_in_a_hidden_partition_is_not_sent_again() {
    let sandbox = Sandbox::with(&format!("repeats = 3\n{SMALL}"));
    // A real cluster hides nothing from the user who runs it, so these stand in for its commands.
    write_program(&sandbox, "bin/squeue", r#"case " $* " in *" --all "*) echo 1 PENDING;; esac"#);
    write_program(&sandbox, "bin/sbatch", "echo 7");
    let output = sandbox
        .command("submit c.toml --out out --json")
        .env("PATH", sandbox.path("bin"))
        .output()
        .unwrap();
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(printed["submission"]["tasks"], json!([0, 2]));
    assert_eq!(printed["submission"]["queued"], json!([1]));
}

/// A cluster that lasts until this is dropped.
struct Slurm {
    script: Child,
    config: String,
}

impl Slurm {
    fn start() -> Self {
        let mut script =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/local-slurm.sh"));
        let script = script
            .args(["sh", "-c", "echo $SLURM_CONF; cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut script = script.spawn().unwrap();
        let config = BufReader::new(script.stdout.as_mut().unwrap())
            .lines()
            .next()
            .expect("Slurm starts")
            .unwrap();
        Self { script, config }
    }

    fn output(&self, command: &mut Command) -> String {
        let output = command.env("SLURM_CONF", &self.config).output().unwrap();
        assert!(
            output.status.success(),
            "{command:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    fn call(&self, line: &str) -> String {
        let mut words = line.split(' ');
        self.output(Command::new(words.next().unwrap()).args(words))
    }

    /// The job's number, and its tasks.
    fn submit(&self, command: &mut Command) -> (String, Value) {
        let printed: Value = serde_json::from_str(&self.output(command.arg("--json"))).unwrap();
        (
            printed["job"].as_str().unwrap_or_default().to_owned(),
            printed["submission"]["tasks"].clone(),
        )
    }

    fn wait_for_an_empty_queue(&self) {
        wait_until("the queue is empty", || self.call("squeue --all --noheader").is_empty());
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        // This closes its input, which ends `cat`.
        self.script.wait().ok();
    }
}

#[test]
#[ignore = "needs Slurm"]
fn a_sweep_through_slurm_survives_a_cancelled_and_a_pre_empted_task() {
    let cases = "[[case]]\nname = 'long'\nrepeats = 2\noptimizer.steps = 300000\nlog.every = \
                 1000\n[[case]]\nname = 'short'\nrepeats = 19\nsweep.data.label_noise = [0.0, \
                 0.5]\n";
    let config = format!("{SMALL}log.checkpoint_seconds = 0.1\n{cases}");
    let sandbox = Sandbox::with(&config);
    let slurm = Slurm::start();
    let out = "it's 100% $(shared)";
    let submit = || {
        slurm.submit(
            sandbox
                .command("submit c.toml --partition local --set model.hidden=[4]")
                .args(["--out", out]),
        )
    };
    let (job, tasks) = submit();
    assert_eq!(tasks, json!(Vec::from_iter(0..40)));
    assert_eq!(submit().1, json!([]), "tasks in the queue are not sent again");
    sandbox.write("c.toml", "edited while tasks wait");

    let long =
        [0, 1].map(|seed| RunFolder::new(sandbox.path(out).join(format!("long,seed={seed}"))));
    wait_until("both have a checkpoint", || {
        long.iter().all(|folder| folder.checkpoint().unwrap().is_some())
    });
    slurm.call(&format!("scancel {job}_0"));
    slurm.call(&format!("scontrol requeue {job}_1"));
    slurm.wait_for_an_empty_queue();
    let cancelled = long[0].summary().unwrap().unwrap();
    assert!(!cancelled.status.is_final() && cancelled.steps > 0);
    let log = String::from_utf8(sandbox.read(format!("{out}/slurm/{job}_1.log"))).unwrap();
    assert!(log.contains("interrupted after"), "{log}");

    sandbox.write("c.toml", &config);
    assert_eq!(submit().1, json!([0]));
    slurm.wait_for_an_empty_queue();
    assert_eq!(submit().1, json!([]));
    assert_eq!(sandbox.run("--set model.hidden=[4]").len(), 40);
    assert_same_results(&sandbox, out, "out");
}

#[test]
#[ignore = "needs Slurm"]
fn a_task_that_runs_out_of_time_comes_back() {
    let sandbox = Sandbox::with(SMALL);
    let slurm = Slurm::start();
    // Holding the run's lock keeps the task waiting for its minute, without using a core.
    sandbox.write("out/seed=0/.lock", "");
    let lock = File::open(sandbox.path("out/seed=0/.lock")).unwrap();
    lock.lock().unwrap();
    let (job, _) = slurm.submit(&mut sandbox.command("submit c.toml --out out --time 1"));
    wait_until("it is requeued", || {
        slurm.call(&format!("scontrol show job {job}")).contains("Restarts=1")
    });
    drop(lock);
    slurm.wait_for_an_empty_queue();
    sandbox.exits(0, "run c.toml --out local");
    assert_same_results(&sandbox, "out", "local");
}

/// Stands in for a gengap that is slow to stop: it ignores SIGTERM, and ends once `go` exists.
const STUBBORN: &str = "trap '' TERM; echo >>started; while [ ! -e go ]; do sleep 0.1; done";

#[test]
#[ignore = "needs Slurm"]
fn a_task_that_runs_out_of_time_is_requeued_before_it_has_stopped() {
    let sandbox = Sandbox::with(SMALL);
    let slurm = Slurm::start();
    write_program(&sandbox, "stubborn", STUBBORN);
    slurm.submit(&mut sandbox.command("submit c.toml --out out --time 1 --program ./stubborn"));
    // Only SIGKILL ends the first try, and that ends the task's script too.
    wait_until("it starts again", || {
        fs::read(sandbox.path("started")).is_ok_and(|lines| lines.len() == 2)
    });
    sandbox.write("go", "");
    slurm.wait_for_an_empty_queue();
    assert_eq!(sandbox.read("started").len(), 2);
}

#[test]
#[ignore = "needs Slurm"]
fn of_two_tasks_that_are_ending_only_the_cancelled_one_is_sent_again() {
    let sandbox = Sandbox::with(&format!("repeats = 2\n{SMALL}"));
    let slurm = Slurm::start();
    write_program(&sandbox, "stubborn", STUBBORN);
    let submit =
        || sandbox.command("submit c.toml --out out --partition other --program ./stubborn");
    let (job, _) = slurm.submit(&mut submit());
    wait_until("both start", || {
        fs::read(sandbox.path("started")).is_ok_and(|lines| lines.len() == 2)
    });
    assert_eq!(slurm.submit(submit().env("SQUEUE_PARTITION", "local")).1, json!([]));

    slurm.call(&format!("scancel {job}_0"));
    slurm.call(&format!("scontrol requeue {job}_1"));
    assert_eq!(slurm.call("squeue --all --noheader --format=%T"), "COMPLETING\nCOMPLETING\n");
    assert_eq!(slurm.submit(&mut submit()).1, json!([0]));
    sandbox.write("go", "");
}

#[cfg(not(feature = "cuda"))]
#[test]
#[ignore = "needs Slurm"]
fn a_default_build_hands_gpu_runs_to_the_gpu_build() {
    let sandbox = Sandbox::with(SMALL);
    let slurm = Slurm::start();
    write_program(&sandbox, "it's a bin/gengap-cuda", r#"printf '%s\n' "$@" >arguments"#);
    let path =
        format!("{}:{}", sandbox.path("it's a bin").display(), std::env::var("PATH").unwrap());
    slurm.submit(
        sandbox.command("submit c.toml --out out --set engine.device=cuda").env("PATH", path),
    );
    slurm.wait_for_an_empty_queue();
    let arguments = String::from_utf8(sandbox.read("arguments")).unwrap();
    assert!(
        arguments.starts_with("run\n") && arguments.contains("\n--set=engine.device=cuda\n"),
        "{arguments}"
    );
}
