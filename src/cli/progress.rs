//! Progress on stderr: bars on a terminal, and a line for each run that is trained.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use crate::base::names::printable;
use crate::{Observer, Run, Status, Summary};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::tell;
use super::text::duration;

pub struct Progress {
    bars: MultiProgress,
    overall: ProgressBar,
    selection: OnceLock<ProgressBar>,
    /// By the identity of each run in progress.
    running: Mutex<HashMap<String, ProgressBar>>,
    /// Whether each run that goes well gets a line.
    lists_runs: bool,
}

impl Progress {
    pub fn new(runs: usize) -> Self {
        let bars = MultiProgress::new();
        let overall = bar(runs, "runs", "{elapsed}");
        Self {
            overall: if runs > 1 { bars.add(overall) } else { ProgressBar::hidden() },
            bars,
            selection: OnceLock::new(),
            running: Mutex::default(),
            lists_runs: true,
        }
    }

    /// For a search, whose runs are not the user's own.
    pub fn with_bars_only(self) -> Self {
        Self { lists_runs: false, ..self }
    }

    fn say(&self, line: String) {
        self.bars.suspend(|| tell(line));
    }
}

fn bar(len: usize, name: &str, time: &str) -> ProgressBar {
    let template = format!("{{msg:40!}} [{{bar:25}}] {{pos}}/{{len}} {time}");
    let style = ProgressStyle::with_template(&template)
        .expect("the template is valid")
        .progress_chars("=> ");
    let bar = ProgressBar::hidden()
        .with_style(style)
        .with_message(printable(name))
        .with_finish(ProgressFinish::AndClear);
    bar.set_length(len as u64);
    bar
}

impl Observer for Progress {
    fn waiting(&self, run: &Run) {
        self.say(format!("{}: waiting for another process that has this run's folder", run.name));
    }

    fn warning(&self, run: &Run, message: &str) {
        self.say(format!("warning: {}: {message}", run.name));
    }

    fn advanced(&self, run: &Run, done: usize, total: usize) {
        let mut running = self.running.lock().expect("no thread panics with the lock");
        let new = || {
            self.bars.insert_from_back(
                usize::from(!self.overall.is_hidden()),
                bar(total, &run.name, "{eta} left"),
            )
        };
        self.overall.tick();
        running.entry(run.identity.clone()).or_insert_with(new).set_position(done as u64);
    }

    fn selecting(&self, done: usize, total: usize) {
        let new = || self.bars.insert(0, bar(total, "selecting settings", "{eta} left"));
        let bar = self.selection.get_or_init(new);
        bar.set_position(done as u64);
        if done == total {
            bar.finish_and_clear();
        }
    }

    fn ended(&self, run: &Run, summary: &Summary, trained: bool) {
        if let Some(bar) =
            self.running.lock().expect("no thread panics with the lock").remove(&run.identity)
        {
            self.bars.remove(&bar);
        }
        self.overall.inc(1);
        let Summary { name, steps, status, .. } = summary;
        match status {
            Status::Failed => self.say(format!(
                "error: {name} failed: {}",
                summary.error.as_deref().unwrap_or_default()
            )),
            Status::Interrupted if *steps == 0 => {}
            Status::Finished if !self.lists_runs => {}
            _ if !trained => self.say(format!("{name}: {status} earlier")),
            Status::Finished => {
                self.say(format!("{name}: {steps} steps in {}", duration(summary.train_seconds)))
            }
            _ => self.say(format!("{name}: {status} after {steps} steps")),
        }
    }
}
