//! Submits what is missing of a sweep as a Slurm job array, whose tasks are shards of `gengap run`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde::Serialize;
use toml::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::Plan;
use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::run::Experiment;
use crate::settings::Reader;
use crate::settings::keys::{self, Key};
use crate::store::{Durability, write_atomically, write_planned};

/// Slurm's own default limit on an array is 1,001.
const TASKS: usize = 1_000;
/// How often a task puts itself back after its time limit. One that cannot even load in time would
/// never stop.
const RESTARTS: usize = 50;
/// The name under which a build without GPU support looks for one that has it.
const GPU_BUILD: &str = "gengap-cuda";
/// How long to wait for tasks that are ending. By default Slurm kills them after 30 seconds.
const LONGEST_ENDING: Duration = Duration::from_secs(60);

/// The `[slurm]` section.
struct Resources {
    /// For `sbatch`.
    options: Vec<String>,
    cpus: usize,
    tasks: usize,
    at_once: Option<usize>,
    program: Option<PathBuf>,
}

impl Resources {
    fn read(reader: &mut Reader) -> Result<Self> {
        let cpus = reader.count("slurm.cpus", 1, 1)?;
        let mut options = vec![format!("--cpus-per-task={cpus}")];
        let named = [
            ("slurm.partition", "partition"),
            ("slurm.account", "account"),
            ("slurm.time", "time"),
            ("slurm.memory", "mem"),
            ("slurm.gpus", "gpus-per-node"),
        ];
        for (key, option) in named {
            let text =
                |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let value = reader.given(key).map(|setting| text(setting.value.clone()));
            options.extend(value.map(|value| format!("--{option}={value}")));
        }
        options.extend(reader.or("slurm.options", Vec::<String>::new())?);
        let tasks = reader.count("slurm.tasks", 1, TASKS)?;
        let at_once = reader.optional_count("slurm.at_once", 1)?;
        Ok(Self { options, cpus, tasks, at_once, program: read_program(reader)? })
    }
}

/// A bare name is left for each node to find on its `PATH`.
fn read_program(reader: &mut Reader) -> Result<Option<PathBuf>> {
    const KEY: &str = "slurm.program";
    let Some(written) = reader.optional::<String>(KEY)? else { return Ok(None) };
    if !written.is_empty() && !written.contains('/') {
        return Ok(Some(written.into()));
    }
    match reader.path(KEY)? {
        Some(path) if !path.is_file() => {
            Err(reader.error(KEY, format!("there is no file {}", path.display())))
        }
        path => Ok(path),
    }
}

/// What the tasks run by default: this binary, unless it cannot train their runs.
fn default_program(this: PathBuf, needs_gpu: bool) -> Result<PathBuf> {
    if !needs_gpu || cfg!(feature = "cuda") {
        return Ok(this);
    }
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&search_path).map(|folder| folder.join(GPU_BUILD));
    let beside = this.with_file_name(GPU_BUILD);
    match std::iter::once(beside.clone()).chain(on_path).find(|path| path.is_file()) {
        Some(found) => std::path::absolute(&found).at(&found),
        None => bad_input!(
            "engine.device is \"cuda\", and this build of gengap has no GPU support, so the tasks \
             need another. Copy one built with `--features cuda` to {}, or name it with \
             --program; docs/gpu.md has the details",
            beside.display()
        ),
    }
}

/// A job array that is ready to submit.
#[derive(Serialize)]
pub struct Submission {
    /// The runs that have neither finished nor diverged.
    pub unfinished: usize,
    /// The tasks that have such a run, and are not in the queue already.
    pub tasks: Vec<usize>,
    /// The tasks that are.
    pub queued: Vec<usize>,
    /// Those of them that Slurm is slow to end, and that it may or may not run again.
    pub ending: Vec<usize>,
    pub command: Vec<String>,
    /// The command as a shell would take it.
    #[serde(skip)]
    pub command_line: String,
    pub script: String,
    #[serde(skip)]
    script_path: PathBuf,
    /// The config's text, and where the tasks will read it.
    #[serde(skip)]
    frozen: Option<(Vec<u8>, PathBuf)>,
}

impl Submission {
    /// `config` is the file or preset behind `experiment`, and `flags` are those of `gengap run`
    /// that changed it. A `dry` one does not ask Slurm what is in its queue.
    pub fn new(
        experiment: &Experiment,
        plan: &Plan,
        config: &Path,
        flags: &[String],
        out: &Path,
        dry: bool,
        this_program: PathBuf,
    ) -> Result<Self> {
        let resources = resources(experiment)?;
        let mut unfinished = plan.unfinished(out)?;
        let out = fs::canonicalize(out).at(out)?;
        let count = resources.tasks.min(plan.runs.len());
        let here = std::env::current_dir().at(Path::new("."))?;

        // Jobs of one name split the same runs alike, so a task that is in the queue need not be
        // submitted again.
        let identities: String = plan.runs.iter().map(|run| run.identity.as_str()).collect();
        let name = format!(
            "gengap-{:08x}",
            xxh3_64(format!("{out:?} {count} {identities}").as_bytes()) as u32
        );
        let mut queue = Queue::default();
        if !dry && !unfinished.is_empty() {
            queue = Queue::settled(&name)?;
            // A task may have finished its runs and left the queue since we looked at them.
            unfinished = plan.unfinished(&out)?;
        }
        let needed: BTreeSet<usize> = unfinished.iter().map(|run| run % count).collect();
        let ending = needed.intersection(&queue.ending).copied().collect();
        let (queued, tasks): (Vec<_>, Vec<_>) =
            needed.into_iter().partition(|task| queue.tasks.contains(task));

        let on_gpu = |&run: &usize| plan.runs[run].is_on_gpu();
        let program = match resources.program {
            Some(program) => program,
            None => {
                default_program(this_program, !tasks.is_empty() && unfinished.iter().any(on_gpu))?
            }
        };

        // Tasks may start days later, by when the file may well have been edited.
        let folder = out.join("slurm");
        let text = config.is_file().then(|| fs::read(config).reading(config)).transpose()?;
        let frozen =
            text.map(|text| (folder.join(format!("config-{:016x}.toml", xxh3_64(&text))), text));
        let mut words = vec![text_of(&program)?, "run".into(), format!("--out={}", text_of(&out)?)];
        words.extend(frozen.iter().map(|(path, _)| format!("--frozen={}", path.display())));
        words.extend(flags.iter().cloned().chain([format!("--threads={}", resources.cpus)]));
        let script = script(&text_of(&here)?, &words, count, &text_of(config)?)?;

        let script_path = folder.join(format!("{name}.sh"));
        let limit = resources.at_once.map(|tasks| format!("%{tasks}")).unwrap_or_default();
        let mut command =
            ["sbatch", "--parsable", "--requeue", "--open-mode=append"].map(String::from).to_vec();
        command.push(format!("--job-name={name}"));
        command.push(format!("--array={}{limit}", ranges(&tasks)));
        command.push(format!("--output={}/%A_%a.log", text_of(&folder)?.replace('%', "%%")));
        command.extend(resources.options.into_iter().chain([text_of(&script_path)?]));
        let frozen = frozen.map(|(path, text)| (text, path));
        let command_line = quoted(&command)?;
        Ok(Self {
            unfinished: unfinished.len(),
            tasks,
            queued,
            ending,
            command,
            command_line,
            script,
            script_path,
            frozen,
        })
    }

    /// Hands the array to Slurm, and returns its job's number.
    pub fn submit(&self, plan: &Plan, out: &Path) -> Result<String> {
        let folder = out.join("slurm");
        fs::create_dir_all(&folder).at(&folder)?;
        write_planned(out, &plan.runs)?;
        write_atomically(&self.script_path, self.script.as_bytes(), Durability::Synced)?;
        self.frozen
            .iter()
            .try_for_each(|(text, path)| write_atomically(path, text, Durability::Synced))?;
        let Some(answer) = call(&self.command)? else {
            bad_input!(
                "there is no `sbatch` here; submit from a login node, or give another launcher \
                 `gengap run --shard`"
            )
        };
        Ok(answer.trim().split(';').next().unwrap_or_default().to_owned())
    }
}

fn resources(experiment: &Experiment) -> Result<Resources> {
    let mut variants = experiment.sweep.variants()?.map(|variant| variant.settings);
    let first = variants.next().unwrap_or_default();
    for other in variants {
        let value = |settings: &crate::settings::Settings, key: &Key| {
            settings.get(key.name).map(|it| it.value.clone())
        };
        if let Some(key) = keys::ALL
            .iter()
            .find(|key| key.name.starts_with("slurm") && value(&first, key) != value(&other, key))
        {
            bad_input!(
                "{} differs between runs, and an array has one; submit each case with --case",
                key.name
            );
        }
    }
    Resources::read(&mut Reader::new(&first))
}

fn script(folder: &str, command: &[String], tasks: usize, config: &str) -> Result<String> {
    let folder = quoted(&[folder])?;
    let command = quoted(command)?;
    let config = quoted(&[config])?;
    Ok(format!(
        r#"#!/bin/sh
# Slurm ends a task with SIGTERM, and soon after with SIGKILL. It requeues a pre-empted task by
# itself, but not one that ran out of time. So ask for that first: gengap's checkpoint may be slow.
stop() {{
  trap '' TERM
  kill $! 2>/dev/null
  task="${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID"
  if [ "${{SLURM_RESTART_COUNT:-0}}" -lt {RESTARTS} ] && scontrol show job "$task" | grep -q Reason=TimeLimit; then
    scontrol requeue "$task"
  fi
  wait
  exit 143
}}
trap stop TERM
cd {folder} || exit
# A shell runs no trap while a command is in the foreground.
{command} --shard="$SLURM_ARRAY_TASK_ID/{tasks}" -- {config} &
wait $!
status=$?
# The signal may end gengap before it reaches this script.
if [ $status = 143 ]; then stop; fi
exit $status
"#
    ))
}

fn text_of(path: &Path) -> Result<String> {
    path.to_str()
        .map(str::to_owned)
        .ok_or_else(|| Error::Input(format!("{} is not UTF-8", path.display())))
}

fn quoted(words: &[impl AsRef<str>]) -> Result<String> {
    let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
    shlex::try_join(words.iter().copied())
        .map_err(|error| Error::Input(format!("{error}: {words:?}")))
}

/// Such as `0-3,7`.
fn ranges(tasks: &[usize]) -> String {
    let each = tasks.chunk_by(|one, next| one + 1 == *next).map(|range| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range[0].to_string(),
    });
    each.collect::<Vec<_>>().join(",")
}

/// What one of Slurm's commands printed, or `None` if it is not installed.
fn call(command: &[impl AsRef<str>]) -> Result<Option<String>> {
    let program = command[0].as_ref();
    let mut process = Command::new(program);
    // A user's defaults for `squeue`, such as SQUEUE_PARTITION, would hide tasks from us.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SQUEUE_"))
    {
        process.env_remove(name);
    }
    let output = match process.args(command[1..].iter().map(AsRef::as_ref)).output() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        output => output.at(Path::new(program))?,
    };
    if !output.status.success() {
        bad_input!("{program} refused:\n{}", String::from_utf8_lossy(&output.stderr).trim_end());
    }
    Ok(Some(String::from_utf8_lossy(&output.stdout).into_owned()))
}

/// The tasks that Slurm holds under one job name.
#[derive(Default)]
struct Queue {
    tasks: BTreeSet<usize>,
    /// Those that have been told to end, and have not yet.
    ending: BTreeSet<usize>,
}

impl Queue {
    /// Requeued and cancelled tasks look alike while they end, so this waits to see which stay.
    fn settled(name: &str) -> Result<Self> {
        let start = Instant::now();
        let mut queue = Self::now(name)?;
        if !queue.ending.is_empty() {
            eprintln!("waiting for tasks that are ending, to see whether Slurm runs them again");
        }
        while !queue.ending.is_empty() && start.elapsed() < LONGEST_ENDING {
            std::thread::sleep(Duration::from_secs(2));
            queue = Self::now(name)?;
        }
        Ok(queue)
    }

    fn now(name: &str) -> Result<Self> {
        // `--all` takes in hidden partitions. With no `--states`, every live task is listed.
        let command = [
            "squeue",
            "--all",
            "--noheader",
            "--array",
            "--format=%K %T",
            &format!("--name={name}"),
        ];
        let mut queue = Self::default();
        for line in call(&command)?.unwrap_or_default().lines() {
            let Some((task, state)) = line.trim().split_once(' ') else { continue };
            let Ok(task) = task.parse() else { continue };
            queue.tasks.insert(task);
            if state == "COMPLETING" {
                queue.ending.insert(task);
            }
        }
        Ok(queue)
    }
}
