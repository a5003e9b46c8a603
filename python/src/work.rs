//! Long work on a thread of its own, while Python's thread shows progress and listens for Ctrl-C.

use std::collections::HashMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gengap::{Observer, Options, Run, Summary};
use pyo3::prelude::*;

use crate::raised;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// After Ctrl-C, the runs get this long to save their checkpoints before Python goes on.
const TO_STOP: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Progress {
    /// Lines for the user that have not been shown yet.
    lines: Vec<String>,
    runs: usize,
    ended: usize,
    /// The share that is done of each run in progress, by its identity.
    running: HashMap<String, f64>,
    selected: Option<f64>,
}

impl Progress {
    fn status(&self) -> String {
        let done = self.ended as f64 + self.running.values().sum::<f64>();
        match self.selected {
            _ if self.runs == 0 => "reading the data".into(),
            Some(share) if done == 0.0 => format!("selecting settings: {:.0}%", 100.0 * share),
            _ => {
                let percent = 100.0 * done / self.runs as f64;
                format!("training: {percent:.0}%, {} of {} runs done", self.ended, self.runs)
            }
        }
    }
}

/// The worker's side of [`watched`].
#[derive(Clone, Default)]
pub struct Watch {
    progress: Arc<Mutex<Progress>>,
    stop: Arc<AtomicBool>,
}

impl Watch {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn say(&self, lines: impl IntoIterator<Item = String>) {
        self.progress().lines.extend(lines);
    }

    /// Options for so many `runs` that report here.
    pub fn options(&self, out: PathBuf, runs: usize, threads: Option<NonZero<usize>>) -> Options {
        self.progress().runs = runs;
        let observer = Box::new(self.clone());
        Options { threads, stop: Arc::clone(&self.stop), observer, ..Options::new(out) }
    }
}

impl Observer for Watch {
    fn waiting(&self, run: &Run) {
        self.say([format!("{}: waiting for another process that has this run's folder", run.name)]);
    }

    fn warning(&self, run: &Run, message: &str) {
        self.say([format!("warning: {}: {message}", run.name)]);
    }

    fn advanced(&self, run: &Run, done: usize, total: usize) {
        self.progress().running.insert(run.identity.clone(), done as f64 / total.max(1) as f64);
    }

    fn selecting(&self, done: usize, total: usize) {
        self.progress().selected = Some(done as f64 / total.max(1) as f64);
    }

    fn ended(&self, run: &Run, summary: &Summary, _trained: bool) {
        let mut progress = self.progress();
        progress.running.remove(&run.identity);
        progress.ended += 1;
        if let Some(error) = &summary.error {
            progress.lines.push(format!("error: {} failed: {error}", run.name));
        }
    }
}

/// Does `work` without the interpreter. `show` is called now and then with any new lines and with
/// how far the work has come, which at the end is empty.
pub fn watched<T: Send + 'static>(
    show: &Bound<PyAny>,
    work: impl FnOnce(&Watch) -> gengap::Result<T> + Send + 'static,
) -> PyResult<T> {
    let py = show.py();
    let watch = Watch::default();
    let (sender, receiver) = mpsc::channel();
    let theirs = watch.clone();
    std::thread::Builder::new()
        .stack_size(8 << 20)
        .spawn(move || sender.send(work(&theirs)).ok())?;
    let receiver = Mutex::new(receiver);
    let wait = |time| {
        py.detach(|| receiver.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(time))
    };
    loop {
        let outcome = wait(BETWEEN_LOOKS);
        let lines = std::mem::take(&mut watch.progress().lines);
        let is_working = matches!(outcome, Err(RecvTimeoutError::Timeout));
        let status = if is_working { watch.progress().status() } else { String::new() };
        if let Err(interruption) = py.check_signals().and_then(|()| show.call1((lines, status))) {
            watch.stop.store(true, Ordering::Relaxed);
            wait(TO_STOP).ok();
            return Err(interruption);
        }
        if !is_working {
            return outcome.map_err(|_| raised("the work ended in a panic"))?.map_err(raised);
        }
    }
}
