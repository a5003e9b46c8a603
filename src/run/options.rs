//! Where and how a plan is run, and who hears of it.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Shard;
use crate::plan::Run;
use crate::store::Summary;

/// Where and how a plan is run. Nothing here changes a result.
pub struct Options {
    /// The folder for the runs' folders.
    pub out: PathBuf,
    /// Threads in all. By default, one for each core.
    pub threads: Option<NonZero<usize>>,
    /// Runs side by side. By default, one for each thread.
    pub jobs: Option<NonZero<usize>>,
    /// The part of the plan to carry out.
    pub shard: Shard,
    /// Once this is set, each run saves a checkpoint and stops.
    pub stop: Arc<AtomicBool>,
    /// Hears how the runs are going.
    pub observer: Box<dyn Observer>,
}

impl Options {
    /// Every run, on every core, into the folder `out`.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self {
            out: out.into(),
            threads: None,
            jobs: None,
            shard: Shard::ALL,
            stop: Arc::default(),
            observer: Box::new(()),
        }
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
    }
}

/// Hears how the runs are going, from the threads that they run on.
pub trait Observer: Sync {
    /// Another process has the run's folder, and is waited for.
    fn waiting(&self, _run: &Run) {}
    /// Something stored cannot be used, and is made again.
    fn warning(&self, _run: &Run, _message: &str) {}
    /// So many steps of the run are done.
    fn advanced(&self, _run: &Run, _done: usize, _total: usize) {}
    /// A search has taken so many of the steps by which it selects among its settings.
    fn selecting(&self, _done: usize, _total: usize) {}
    /// `trained` is false for a run that was found complete.
    fn ended(&self, _run: &Run, _summary: &Summary, _trained: bool) {}
}

impl Observer for () {}
