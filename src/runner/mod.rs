//! Carries out a plan: several runs at a time, each in its own folder.

mod estimate;
mod session;
mod solving;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::cluster::Shard;
use crate::data::Loader;
use crate::engine::{self, Device};
use crate::error::{Error, Result};
use crate::plan::{Plan, Run};
use crate::store::{Store, write_planned};
use crate::summary::Summary;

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
    pub observer: Box<dyn Observer>,
}

impl Options {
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

    pub fn thread_count(&self) -> usize {
        self.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
    }
}

/// Hears how the runs are going, from the threads that they run on.
pub trait Observer: Sync {
    /// Another process has the run's folder, and is waited for.
    fn waiting(&self, _run: &Run) {}
    /// Something stored cannot be used, and is made again.
    fn warning(&self, _run: &Run, _message: &str) {}
    fn advanced(&self, _run: &Run, _done: usize, _total: usize) {}
    /// `trained` is false for a run that was found complete.
    fn ended(&self, _run: &Run, _summary: &Summary, _trained: bool) {}
}

impl Observer for () {}

impl Plan {
    /// Trains what is missing under `options.out`, and returns a summary for each run, in the plan's order.
    ///
    /// A run that fails or diverges says so in its summary, and does not stop the others.
    pub fn run(&self, options: &Options) -> Result<Vec<Summary>> {
        let most_jobs = self.runs_that_fit(options.thread_count())?;
        let store = Store::open(&options.out)?;
        if self.runs.iter().any(|run| run.config.engine.device == Device::Cuda && store.find(run).is_none()) {
            engine::check_gpu()?;
        }
        write_planned(&options.out, &self.runs)?;
        let (runs, threads) = (self.runs_of(options.shard), options.thread_count());
        let jobs = options.jobs.map_or(threads, NonZero::get).min(runs.len()).min(most_jobs).max(1);
        let (next, busy, all_threads) = (AtomicUsize::new(0), AtomicUsize::new(jobs), pool(threads)?);
        let own_threads: Vec<_> = (0..jobs).map(|_| pool((threads / jobs).max(1))).collect::<Result<_>>()?;
        let work = |own_threads| {
            let job = Job {
                loader: &self.loader,
                store: &store,
                options,
                own_threads,
                all_threads: &all_threads,
                busy: &busy,
            };
            let claimed = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < runs.len());
            let summaries: Vec<_> = claimed.map(|index| (index, job.carry_out(runs[index]))).collect();
            busy.fetch_sub(1, Relaxed);
            summaries
        };
        let mut summaries: Vec<(usize, Summary)> = std::thread::scope(|scope| {
            let jobs: Vec<_> = own_threads.iter().map(|threads| scope.spawn(|| work(threads))).collect();
            jobs.into_iter()
                .flat_map(|job| job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        summaries.sort_by_key(|&(index, _)| index);
        Ok(summaries.into_iter().map(|(_, summary)| summary).collect())
    }
}

/// One of the lanes in which runs go side by side.
struct Job<'a> {
    loader: &'a Loader,
    store: &'a Store,
    options: &'a Options,
    own_threads: &'a ThreadPool,
    all_threads: &'a ThreadPool,
    /// How many jobs still have a run.
    busy: &'a AtomicUsize,
}

impl Job<'_> {
    /// Runs `work` on this job's share of the threads, or on all of them once it is the last job left.
    fn compute<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.busy.load(Relaxed) == 1 { self.all_threads } else { self.own_threads }.install(work)
    }

    fn should_stop(&self) -> bool {
        self.options.stop.load(Relaxed)
    }
}

fn pool(threads: usize) -> Result<ThreadPool> {
    let built = ThreadPoolBuilder::new().num_threads(threads).build();
    built.map_err(|error| Error::Failed(format!("cannot start {threads} threads: {error}")))
}
