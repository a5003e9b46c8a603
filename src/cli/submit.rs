//! `gengap submit`

use std::path::PathBuf;

use crate::Result;
use crate::run::slurm::Submission;
use serde_json::json;

use super::experiment::ExperimentArgs;
use super::text::counted;
use super::{DONE, Exit, print, print_json};

/// Submit the missing runs of a config to Slurm, as a job array
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap submit sweep.toml --partition cpu --time 2:00:00 --cpus 4 --memory 8G
  gengap submit zhang/table1 --out /shared/table1 --at-once 10 --sbatch=--qos=low

Each flag from --partition on is also a key of the config's [slurm] section. Submit again at any \
                        time:
only the tasks that have a run left, and are not in the queue, are sent.")]
pub struct Args {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// The folder for the runs, which every node must see [default: runs/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the sbatch command and its script, without calling Slurm
    #[arg(long)]
    dry_run: bool,
    /// The partition to run in
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// The account to charge
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// A task's time limit, as sbatch takes it; a task that reaches it is queued again, and resumes
    #[arg(long)]
    time: Option<String>,
    /// A task's memory, such as 4G
    #[arg(long, visible_alias = "mem", value_name = "SIZE")]
    memory: Option<String>,
    /// A task's cores [default: 1]
    #[arg(long, value_name = "N")]
    cpus: Option<u32>,
    /// A task's GPUs, such as 1 or a100:1
    #[arg(long)]
    gpus: Option<String>,
    /// The most tasks to share the runs among [default: 1000]
    #[arg(long, value_name = "N")]
    tasks: Option<u32>,
    /// The most tasks to run at a time
    #[arg(long, value_name = "N")]
    at_once: Option<u32>,
    /// Any other option for sbatch; in the config, slurm.options
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// The gengap that tasks run [default: this one, or gengap-cuda if it cannot use their GPU]
    #[arg(long, value_name = "PATH")]
    program: Option<String>,
}

impl Args {
    pub fn execute(self, program: std::io::Result<PathBuf>, json: bool) -> Result<Exit> {
        let resources: [(&str, Option<toml::Value>); 10] = [
            ("partition", self.partition.map(Into::into)),
            ("account", self.account.map(Into::into)),
            ("time", self.time.map(Into::into)),
            ("memory", self.memory.map(Into::into)),
            ("cpus", self.cpus.map(Into::into)),
            ("gpus", self.gpus.map(Into::into)),
            ("tasks", self.tasks.map(Into::into)),
            ("at_once", self.at_once.map(Into::into)),
            ("options", (!self.sbatch.is_empty()).then(|| self.sbatch.into())),
            ("program", self.program.map(Into::into)),
        ];
        let mut settings = resources
            .into_iter()
            .filter_map(|(key, value)| Some(format!("slurm.{key}={}", value?)));
        let experiment = settings
            .try_fold(self.experiment.experiment()?, |experiment, setting| {
                experiment.set(&setting)
            })?;
        let plan = self.experiment.plan()?;
        let out = self.out.unwrap_or_else(|| plan.default_folder());
        let config = &self.experiment.config;
        let flags = self.experiment.flags();
        let program =
            program.map_err(|source| crate::Error::Io { path: "gengap".into(), source })?;
        let submission =
            Submission::new(&experiment, &plan, config, &flags, &out, self.dry_run, program)?;
        let Submission { unfinished, tasks, queued, ending, command_line, script, .. } =
            &submission;
        let job = (!self.dry_run && !tasks.is_empty())
            .then(|| submission.submit(&plan, &out))
            .transpose()?;
        if json {
            print_json(&json!({
                "job": job,
                "out": out,
                "runs": plan.runs.len(),
                "submission": submission,
            }))?;
            return Ok(DONE);
        }
        let mut text =
            format!("{unfinished} of {} left to train.\n", counted(plan.runs.len(), "run"));
        if !queued.is_empty() {
            text += &format!("Already in the queue: {}.\n", counted(queued.len(), "task"));
        }
        if !ending.is_empty() {
            let count = counted(ending.len(), "task");
            text +=
                &format!("Of those, Slurm is still ending {count}. Submit again once it has.\n");
        }
        text += &match job {
            Some(job) => format!(
                "Submitted job {job}, of {}. Its logs go to {}.\n",
                counted(tasks.len(), "task"),
                out.join("slurm").display()
            ),
            None if tasks.is_empty() => "There is nothing to submit.\n".into(),
            None => format!("\n{command_line}\n\n{script}\n"),
        };
        print(text + &format!("`gengap report` on {} shows the results so far.\n", out.display()))?;
        Ok(DONE)
    }
}
