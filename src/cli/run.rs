//! `gengap run`

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::run::Shard;
use crate::{Error, Options, Result, Status};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::experiment::ExperimentArgs;
use super::progress::Progress;
use super::{DONE, Exit, FAILED, comparison, print, print_json, tell};

/// Train every run of a config, log it, evaluate the bounds and write the report
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap run quickstart
  gengap run mine.toml --set optimizer.steps=8000 --sweep 'data.label_noise=[0, 0.5, 1]'
  gengap run zhang/table1 --case mlp1 --case mlp1-random

Finished runs are skipped and interrupted ones resume, so the same command can always be given \
                        again.")]
pub struct Args {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// The folder for the runs and the report [default: runs/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    threads: ThreadArgs,
    /// Train only every Nth run, from the Ith, to share a sweep among machines; I counts from 0 or
    /// from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

#[derive(clap::Args)]
pub struct ThreadArgs {
    /// Threads in all [default: one for each core]
    #[arg(long, value_name = "N", value_parser = thread_count)]
    threads: Option<NonZero<usize>>,
    /// Runs side by side, sharing the threads [default: one for each thread]
    #[arg(long, value_name = "N", value_parser = thread_count)]
    jobs: Option<NonZero<usize>>,
}

impl ThreadArgs {
    /// Options that show `progress` and stop on a signal, and where that signal's number will be.
    pub fn options(&self, out: &Path, progress: Progress) -> Result<(Options, Arc<AtomicUsize>)> {
        let observer = Box::new(progress);
        let options =
            Options { threads: self.threads, jobs: self.jobs, observer, ..Options::new(out) };
        let signal = stop_on_signals(&options.stop)
            .map_err(|error| Error::Failed(format!("cannot catch signals: {error}")))?;
        Ok((options, signal))
    }
}

/// If a signal came, says so and returns the exit status for it.
pub fn interrupted(signal: &AtomicUsize) -> Option<Exit> {
    let signal = NonZero::new(signal.load(Ordering::Relaxed))?;
    tell("Interrupted. The same command goes on from here.");
    Some(128 + signal.get() as Exit)
}

fn thread_count(text: &str) -> Result<NonZero<usize>, &'static str> {
    text.parse()
        .ok()
        .filter(|count: &NonZero<usize>| count.get() <= 1024)
        .ok_or("it must be from 1 to 1024")
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let plan = self.experiment.plan()?;
        let out = self.out.unwrap_or_else(|| plan.default_folder());
        let shard = self.shard.unwrap_or(Shard::ALL);
        let (options, signal) =
            self.threads.options(&out, Progress::new(shard.of(&plan.runs).len()))?;
        let summaries = plan.run(&Options { shard, ..options })?;

        if json {
            print_json(&summaries)?;
        } else if !summaries.is_empty() {
            print(comparison::of(&summaries))?;
        }
        // Only the last shard reports: a thousand would each read every run, and a stale page could
        // land last.
        let is_last = self.shard.is_none() || plan.unfinished(&out)?.is_empty();
        let report = is_last.then(|| crate::report::write(&out, &summaries)).transpose();
        if let Some(exit) = interrupted(&signal) {
            return Ok(exit);
        }
        let report =
            report.map_err(|error| Error::Failed(format!("no report was written: {error}")))?;
        let is_brief = summaries.iter().all(|summary| summary.setting("log.brief").is_some());
        if let (Some(report), false) = (&report, json || is_brief) {
            print(super::report::scoreboard(report))?;
        }
        report.iter().flat_map(|report| &report.notes).for_each(tell);
        tell(match report.as_ref().map(|report| report.page.display()) {
            Some(page) => format!(
                "The report is {page}. `tensorboard --logdir` on its folder draws the curves."
            ),
            None => format!(
                "The sweep has runs left. `gengap report` on {} shows those so far.",
                out.display()
            ),
        });
        Ok(if summaries.iter().all(|summary| summary.status == Status::Finished) {
            DONE
        } else {
            FAILED
        })
    }
}

/// Sets `stop` on Ctrl-C or SIGTERM, and returns where the signal's number will be. A second Ctrl-C
/// exits at once.
fn stop_on_signals(stop: &Arc<AtomicBool>) -> std::io::Result<Arc<AtomicUsize>> {
    let received = Arc::default();
    flag::register_conditional_shutdown(SIGINT, 128 + SIGINT, Arc::clone(stop))?;
    for signal in [SIGINT, SIGTERM] {
        flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
        flag::register(signal, Arc::clone(stop))?;
    }
    Ok(received)
}
