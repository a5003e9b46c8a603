//! Shares the threads among tasks that go side by side.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Options;
use crate::base::error::{Error, Result};

/// The threads of one of the jobs that take the tasks in turn.
pub struct Threads<'a> {
    own: &'a ThreadPool,
    pub all: &'a ThreadPool,
    /// How many jobs still have a task.
    busy: &'a AtomicUsize,
}

impl Threads<'_> {
    /// Runs `work` on this job's share of the threads, or on all of them once it is the last job
    /// left.
    pub fn compute<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.busy.load(Relaxed) == 1 { self.all } else { self.own }.install(work)
    }
}

/// Does `work` for each of `tasks`, at most `most_jobs` at once, and returns the results in order.
pub fn side_by_side<T: Sync, R: Send>(
    tasks: &[T],
    options: &Options,
    most_jobs: usize,
    work: impl Fn(&Threads, &T) -> R + Sync,
) -> Result<Vec<R>> {
    let threads = options.thread_count();
    let jobs = options.jobs.map_or(threads, NonZero::get).min(tasks.len()).min(most_jobs).max(1);
    let next = AtomicUsize::new(0);
    let busy = AtomicUsize::new(jobs);
    let all = pool(threads)?;
    let own: Vec<_> = (0..jobs).map(|_| pool((threads / jobs).max(1))).collect::<Result<_>>()?;
    let job = |own| {
        let threads = Threads { own, all: &all, busy: &busy };
        let places = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let results: Vec<_> =
            places.map_while(|place| Some((place, work(&threads, tasks.get(place)?)))).collect();
        busy.fetch_sub(1, Relaxed);
        results
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        // A job that is one of its own threads need not wake another for each block of steps.
        let jobs: Vec<_> = own.iter().map(|own| scope.spawn(|| own.install(|| job(own)))).collect();
        jobs.into_iter()
            .flat_map(|job| job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|&(place, _)| place);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

pub fn pool(threads: usize) -> Result<ThreadPool> {
    let built = ThreadPoolBuilder::new().num_threads(threads).build();
    built.map_err(|error| Error::Failed(format!("cannot start {threads} threads: {error}")))
}
