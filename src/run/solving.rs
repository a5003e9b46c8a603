//! A run that is solved in one go. Its folder holds no weights and no logs.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use gengap_bounds::{History, Observed, evaluate};

use super::job::Job;
use crate::base::error::Result;
use crate::interpolation::Interpolation;
use crate::measure::Cache;
use crate::store::{Checksums, Durability, Recovery};
use crate::store::{Status, Summary};
use crate::train::majority_error;

/// A kernel's matrix may take most of the memory, so runs take turns, each with all the threads.
static TURN: Mutex<()> = Mutex::new(());

/// Returns whether any solving was called for. `result` is what the run came to before.
pub fn solve(
    job: &Job,
    method: Interpolation,
    recovery: &Recovery,
    result: Option<&Summary>,
    summary: &mut Summary,
) -> Result<bool> {
    let Recovery { run, folder, .. } = *recovery;
    let stored = result.filter(|stored| stored.status == Status::Finished);
    let needs_solving = stored.is_none();
    let mut cache = if needs_solving { Cache::default() } else { recovery.measurements()? };
    if let Some(&Summary {
        steps, train_seconds, train, test, test_clean, majority_error, ..
    }) = stored
    {
        *summary = Summary {
            steps,
            train_seconds,
            train,
            test,
            test_clean,
            majority_error,
            ..summary.clone()
        };
    } else {
        let running = Summary { status: Status::Running, ..summary.clone() };
        folder.write_summary(&running, &Checksums::new(), Durability::Cached)?;
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let data = job.threads.all.install(|| job.loader.prepare(&run.config.data))?;
        let progress = |share: f64| {
            job.options.observer.advanced(run, (100.0 * share) as usize, 100);
            !job.should_stop()
        };
        let started = Instant::now();
        if let Some(solved) = job
            .threads
            .all
            .install(|| method.solve(run.config.seed, &run.data, &data, &progress))?
        {
            summary.train = Some(solved.train);
            summary.test = solved.test;
            summary.test_clean = solved.test_clean;
            summary.steps = solved.steps;
            solved.margins.iter().for_each(|margins| cache.insert(margins));
            summary.train_seconds = started.elapsed().as_secs_f64();
            summary.majority_error = majority_error(run.data.task, &data.train.examples.targets);
        }
    }
    if let Some(train) = summary.train {
        let observed = Observed {
            train,
            test: summary.test,
            measurements: cache.values(),
            ..Observed::default()
        };
        summary.status = Status::Finished;
        summary.bounds = evaluate(&run.training(), &History::default(), &observed);
    }
    let mut files = folder.write_config(run)?;
    files.extend(folder.write_measurements(&cache, Durability::Synced)?);
    folder.write_summary(summary, &files, Durability::Synced)?;
    Ok(needs_solving)
}
