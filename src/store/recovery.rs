//! Decides what of a run's folder can be used. What cannot is named, and the run makes it again.

use super::folder::{CHECKPOINT, Listing, RECORD, STEPS, SUMMARY, WEIGHTS};
use super::{Claim, Record, events, steps};
use crate::base::error::{Error, Result};
use crate::measure::Cache;
use crate::plan::Run;
use crate::store::Summary;
use crate::train::{Descent, Snapshot};
use gengap_bounds::Training;

/// How far a run has been trained.
pub enum Stored {
    Unstarted,
    Interrupted(Record, Snapshot),
    /// It has finished or diverged.
    Ended(Record),
}

pub struct Recovery<'a> {
    pub folder: &'a Claim,
    pub run: &'a Run,
    /// Hears of each file that cannot be used.
    pub warn: &'a dyn Fn(&str),
}

impl Recovery<'_> {
    /// The stored summary, if the run had ended. Checks the files that go with it, too.
    pub fn result(&self) -> Result<Option<Summary>> {
        let Some(summary) = self.unless_damaged(self.folder.summary())?.flatten() else {
            return Ok(None);
        };
        let files = self.folder.require_json::<Listing>(SUMMARY)?.files.unwrap_or_default();
        for (name, listed) in &files {
            self.unless_damaged(self.folder.check_file(name, listed, u64::MAX))?;
        }
        if !files.is_empty() {
            self.unless_damaged::<Option<Training>>(self.folder.training())?;
        }
        let is_result = summary.status.is_final() && summary.identity == self.run.identity;
        Ok(is_result.then_some(summary))
    }

    pub fn stored(&self, descent: &Descent) -> Result<Stored> {
        let ended = self.unless_damaged(self.record(descent))?.flatten();
        let stored_any = ended.is_some();
        if let Some(record) = ended.filter(|record| record.has_evaluations_of(descent)) {
            return Ok(Stored::Ended(record));
        }
        match self.unless_damaged(self.checkpoint(descent))?.flatten() {
            Some((record, snapshot)) if record.has_evaluations_of(descent) => {
                return Ok(Stored::Interrupted(record, snapshot));
            }
            None if !stored_any => {}
            _ => (self.warn)("log.evals or log.keep asks for more, so the run trains again"),
        }
        Ok(Stored::Unstarted)
    }

    pub fn measurements(&self) -> Result<Cache> {
        Ok(self.unless_damaged(self.folder.measurements())?.unwrap_or_default())
    }

    /// The record of a run that has ended, with its steps and its weights checked.
    fn record(&self, descent: &Descent) -> Result<Option<Record>> {
        let Some(record) = self.folder.record()? else { return Ok(None) };
        self.check_steps(descent, &record, RECORD)?;
        if !record.diverged && !record.files.contains_key(WEIGHTS) {
            self.folder.weights(&record, &descent.model)?;
        }
        Ok(Some(record))
    }

    fn checkpoint(&self, descent: &Descent) -> Result<Option<(Record, Snapshot)>> {
        let Some((record, snapshot)) = self.folder.checkpoint()? else { return Ok(None) };
        if !self.fits(descent, &snapshot) {
            return Err(self.folder.damaged(CHECKPOINT, "its tensors do not fit the run"));
        }
        self.check_steps(descent, &record, CHECKPOINT)?;
        Ok(Some((record, snapshot)))
    }

    /// Checks `record`, which was read from the file `name`, and the files that it lists. In
    /// format 1 it lists none, and only their sizes can be checked.
    fn check_steps(&self, descent: &Descent, record: &Record, name: &str) -> Result<()> {
        let evaluated = record.evaluations.iter().map(|evaluation| evaluation.step);
        if !evaluated.chain([record.steps, descent.optimizer.steps]).is_sorted() {
            return Err(self.folder.damaged(name, "its steps do not fit the run"));
        }
        self.folder.check_files(&record.files, record.steps)?;
        match self.folder.path().join(STEPS).metadata() {
            Ok(file) if file.len() >= steps::bytes_of(record.steps) => Ok(()),
            Ok(_) => Err(self.folder.damaged(STEPS, "it is too short")),
            Err(_) => Err(self.folder.missing(STEPS)),
        }
    }

    /// Whether each tensor has the size that the engines take for granted.
    fn fits(&self, descent: &Descent, snapshot: &Snapshot) -> bool {
        let model = &descent.model;
        let weights = model.parameter_count();
        let optimizer = &descent.optimizer;
        let squares = if optimizer.adam.is_some() { weights } else { 0 };
        let velocity = if optimizer.momentum as f32 == 0.0 { squares } else { weights };
        let averages = usize::from(optimizer.average.is_some_and(|kept| kept as f32 > 0.0));
        let most_chains = 1 + descent.twin.map_or(0, |twin| twin.pairs);
        let chains_fit = snapshot.chains.iter().all(|chain| {
            let certificates = serde_json::json!(chain)["log_ratio_bits"].as_array().map(Vec::len);
            chain.step <= descent.optimizer.steps
                && chain.state.weights.len() == weights
                && chain.state.velocity.len() == velocity
                && chain.state.squares.len() == squares
                && chain.state.average.len() == averages * weights
                && chain.state.average_statistics.len() == averages * model.statistics_len()
                && chain.state.statistics.len() == model.statistics_len()
                && chain.state.drift_sums.len() == certificates.unwrap_or(0) * weights
        });
        let picks_fit = snapshot
            .picked
            .picks
            .iter()
            .all(|pick| (pick.place as usize) < descent.data.train_size);
        chains_fit
            && picks_fit
            && (1..=most_chains).contains(&snapshot.chains.len())
            && [0, weights, weights + model.statistics_len()].contains(&snapshot.prior.len())
    }

    /// What was `read`, or `None` after a warning if a file is missing or damaged.
    ///
    /// What looks like damage may be the user's edit, so the file is kept under another name.
    fn unless_damaged<T>(&self, read: Result<T>) -> Result<Option<T>> {
        let error = match read {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        let name = match &error {
            Error::Damaged { path, .. } => path.file_name().unwrap_or_default().to_string_lossy(),
            _ => return Err(error),
        };
        // A checkpoint may still need the first steps, and TensorBoard would load a second copy of
        // the events. Nobody edits either.
        if self.folder.has(&name) && name != STEPS && !events::is_event_file(&name) {
            let aside = self.folder.set_aside(&name)?;
            (self.warn)(&format!("{error}, and keeps this one as {}", aside.display()));
        } else {
            (self.warn)(&error.to_string());
        }
        Ok(None)
    }
}
