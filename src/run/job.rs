//! Takes one run from its folder as found to its summary: skipped, or trained, measured and judged.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::session::Session;
use super::threads::Threads;
use super::{Options, solving};
use crate::base::error::{Error, Result};
use crate::data::{Dataset, Loader};
use crate::measure::{Cache, Subject};
use crate::plan::{Method, Run};
use crate::store::{Checksums, Claim, Durability, Recovery, RunFolder, Status, Store, Summary};

/// One of the lanes in which runs go side by side.
pub struct Job<'a> {
    pub loader: &'a Loader,
    pub store: &'a Store,
    pub options: &'a Options,
    pub threads: &'a Threads<'a>,
}

impl Job<'_> {
    pub fn should_stop(&self) -> bool {
        self.options.stop.load(Relaxed)
    }

    /// `of_group` has new measurements of the run's group.
    pub fn carry_out(&self, run: &Run, of_group: Option<&Cache>) -> Summary {
        let mut summary = Summary::pending(run, Status::Interrupted);
        let trained = self.bring_up_to_date(run, of_group, &mut summary).unwrap_or_else(|error| {
            summary.status = Status::Failed;
            summary.error = Some(error.to_string());
            true
        });
        if of_group.is_none() {
            self.options.observer.ended(run, &summary, trained);
        }
        summary
    }

    /// Returns whether any training was called for.
    fn bring_up_to_date(
        &self,
        run: &Run,
        of_group: Option<&Cache>,
        summary: &mut Summary,
    ) -> Result<bool> {
        let current = |folder: &RunFolder, summary: &Summary| {
            if of_group.is_none() { current_summary(folder, summary) } else { None }
        };
        if let Some(stored) = self.store.find(run).and_then(|folder| current(folder, summary)) {
            *summary = stored;
            return Ok(false);
        }
        let Some(folder) = self.wait_for_folder(run)? else { return Ok(true) };
        summary.name = folder.name();
        // Another process may have finished the run meanwhile.
        if let Some(stored) = current(&folder, summary) {
            *summary = stored;
            return Ok(false);
        }
        let warn = |message: &str| self.options.observer.warning(run, message);
        let recovery = Recovery { folder: &folder, run, warn: &warn };
        // A result stays in the folder until another replaces it, whatever happens meanwhile.
        let result = recovery.result()?;
        let outcome = match &run.config.method {
            Method::Interpolation(method) => {
                solving::solve(self, *method, &recovery, result.as_ref(), summary)
            }
            Method::Descent(descent) => {
                Session { job: self, run, descent, folder: &folder, result: result.as_ref() }
                    .fill(&recovery, of_group, summary)
            }
        };
        if let Err(error) = &outcome
            && result.is_none()
        {
            let failed = Summary {
                status: Status::Failed,
                error: Some(error.to_string()),
                ..summary.clone()
            };
            // The first error is the one to report, and a disk that is full may well refuse this
            // too.
            folder.write_summary(&failed, &Checksums::new(), Durability::Cached).ok();
        }
        outcome
    }

    fn wait_for_folder(&self, run: &Run) -> Result<Option<Claim>> {
        let mut told = false;
        while !self.should_stop() {
            if let Some(folder) = self.store.claim(run)? {
                return Ok(Some(folder));
            }
            if !std::mem::replace(&mut told, true) {
                self.options.observer.waiting(run);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(None)
    }
}

/// The summary in `folder`, if it already says what `pending` would come to and no file is damaged.
fn current_summary(folder: &RunFolder, pending: &Summary) -> Option<Summary> {
    let stored = folder.summary().ok()??;
    let is_current = stored.status.is_final()
        && stored.name == folder.name()
        && stored.format == pending.format
        && stored.version == pending.version
        && stored.identity == pending.identity
        && stored.group == pending.group
        && stored.case == pending.case
        && stored.config == pending.config
        && stored.notes == pending.notes
        && stored.swept == pending.swept;
    (is_current && folder.is_whole()).then_some(stored)
}

/// Reads back a finished `run` for measuring. Its `data` may be at hand.
pub fn subject<'a>(
    run: &'a Run,
    folder: &RunFolder,
    loader: &'a Loader,
    data: Option<Arc<Dataset>>,
) -> Result<Subject<'a>> {
    let (Some(descent), Some(record)) = (run.descent(), folder.record()?) else {
        return Err(Error::Failed(format!("{} has no weights to measure", run.name)));
    };
    Ok(Subject {
        run,
        descent,
        weights: folder.weights(&record, &descent.model)?,
        start: folder.start(&record, &descent.model)?,
        measured: folder.measurements()?.values(),
        loader,
        data,
    })
}
