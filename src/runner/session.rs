//! One run's way from its folder as found to its summary: skipped, resumed or trained from the start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Job;
use crate::bounds::{Architecture, Extent};
use crate::engine::{self, Device, State};
use crate::error::{Error, Result};
use crate::plan::Run;
use crate::store::{Checksums, Claim, Durability, Log, Progress, Record, Recovery, RunFolder};
use crate::summary::{Status, Summary};
use crate::train::{Snapshot, Trainer, majority_error};
use crate::validity::TrueError;

/// How stale the logs of a run in progress may be.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
/// Checkpoints are this many times as far apart as one takes, so that they cost little however slow the disk is.
const CHECKPOINT_SPACING: u32 = 100;
const LEAST_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

impl Job<'_> {
    pub(super) fn carry_out(&self, run: &Run) -> Summary {
        let mut summary = Summary::pending(run, Status::Interrupted);
        let trained = self.bring_up_to_date(run, &mut summary).unwrap_or_else(|error| {
            (summary.status, summary.error) = (Status::Failed, Some(error.to_string()));
            true
        });
        self.options.observer.ended(run, &summary, trained);
        summary
    }

    /// Returns whether any training was called for.
    fn bring_up_to_date(&self, run: &Run, summary: &mut Summary) -> Result<bool> {
        if let Some(stored) = self.store.find(run).and_then(|folder| current_summary(folder, summary)) {
            *summary = stored;
            return Ok(false);
        }
        let Some(folder) = self.wait_for_folder(run)? else { return Ok(true) };
        summary.name = folder.name();
        // Another process may have finished the run meanwhile.
        if let Some(stored) = current_summary(&folder, summary) {
            *summary = stored;
            return Ok(false);
        }
        let warn = |message: &str| self.options.observer.warning(run, message);
        let recovery = Recovery { folder: &folder, run, warn: &warn };
        // A result stays in the folder until another replaces it, whatever happens meanwhile.
        let result = recovery.result()?;
        let outcome = match run.config.interpolation {
            Some(method) => self.solve(method, run, &folder, result.as_ref(), summary),
            None => self.fill(&recovery, result.as_ref(), summary),
        };
        if let Err(error) = &outcome
            && result.is_none()
        {
            let failed = Summary { status: Status::Failed, error: Some(error.to_string()), ..summary.clone() };
            // The first error is the one to report, and a disk that is full may well refuse this too.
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

    /// Trains what is missing, and writes all the files. `result` is what the run came to before.
    fn fill(&self, recovery: &Recovery, result: Option<&Summary>, summary: &mut Summary) -> Result<bool> {
        let Recovery { folder, run, .. } = *recovery;
        let progress = recovery.progress()?;
        let needs_training = !matches!(progress, Progress::Ended(_));
        let (record, snapshot) = match progress {
            Progress::Unstarted => (Record::default(), None),
            Progress::Interrupted(record, snapshot) => (record, Some(snapshot)),
            Progress::Ended(record) => (record, None),
        };
        if needs_training && run.config.engine.device == Device::Cuda {
            // Without a card, the logs must stay as they are.
            engine::check_gpu()?;
        }
        summary.status = Status::Running;
        summary.steps = record.steps;
        // The files are about to change, so the summary stops listing their checksums.
        let meanwhile = result.unwrap_or(summary);
        folder.write_summary(meanwhile, &Checksums::new(), Durability::after_training(meanwhile.train_seconds))?;
        let mut files = folder.write_config(run)?;
        let mut session = Session { job: self, run, folder, log: Log::open(folder, run, &record)?, record };
        let ended = !needs_training || session.train(snapshot)?;
        if ended && session.record.files.is_empty() {
            session.add_checksums()?;
        }

        let Session { mut log, record, .. } = session;
        summary.steps = record.steps;
        summary.train_seconds = record.train_seconds;
        summary.steps_to_fit = record.steps_to_fit(run);
        summary.majority_error = record.majority_error;
        summary.status = Status::Interrupted;
        if ended {
            folder.remove_checkpoint()?;
            summary.bounds = log.end(&record)?;
            summary.status = Status::Diverged;
            if let Some(last) = record.evaluations.last().filter(|_| !record.diverged) {
                (summary.train, summary.test, summary.test_clean) = (Some(last.train), last.test, last.test_clean);
                (summary.true_error, summary.twins) = (record.true_error, last.twins.clone());
                summary.status = Status::Finished;
            }
        }
        let durability = Durability::after_training(record.train_seconds);
        files.extend(log.close(durability)?);
        if ended || result.is_none() {
            folder.write_summary(summary, &files, durability)?;
        }
        Ok(needs_training)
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

struct Session<'a> {
    job: &'a Job<'a>,
    run: &'a Run,
    folder: &'a Claim,
    log: Log<'a>,
    record: Record,
}

impl Session<'_> {
    /// Trains until the run ends, and returns true, or until it is asked to stop.
    fn train(&mut self, resume: Option<Snapshot>) -> Result<bool> {
        let (job, run) = (self.job, self.run);
        self.log.go_on()?;
        let data = job.compute(|| job.loader.prepare(&run.config.data))?;
        self.record.majority_error = majority_error(run.data.task, &data.train.examples.targets);
        let linear = matches!(run.training().architecture, Architecture::Linear { .. });
        self.record.extent = linear.then(|| Extent::of(&data.train.examples));
        self.record.preprocessing = data.preprocessing.clone();
        let mut trainer = Trainer::new(run, data, resume)?.stopping_on(Arc::clone(&job.options.stop));

        let evaluated = self.record.evaluations.last().map(|evaluation| evaluation.step);
        let mut due = run.evaluation_steps();
        due.retain(|&step| step >= trainer.step() && Some(step) > evaluated);
        let mut due = due.into_iter().peekable();
        let fixed_interval = run.config.log.checkpoint_seconds.map(|seconds| Duration::from_secs_f64(seconds.min(1e9)));
        let mut next_checkpoint = Instant::now() + fixed_interval.unwrap_or(LEAST_CHECKPOINT_INTERVAL);
        let mut next_flush = Instant::now();
        while let Some(&evaluation_step) = due.peek().filter(|_| !self.record.diverged) {
            let stopping = job.should_stop();
            if stopping || Instant::now() >= next_checkpoint {
                let started = Instant::now();
                self.log.save_steps(&mut self.record, Durability::Synced)?;
                self.folder.write_checkpoint(&self.record, &trainer.snapshot()?)?;
                if stopping {
                    return Ok(false);
                }
                let spaced = (started.elapsed() * CHECKPOINT_SPACING).max(LEAST_CHECKPOINT_INTERVAL);
                next_checkpoint = Instant::now() + fixed_interval.unwrap_or(spaced);
            }
            if trainer.is_learning_prior() || trainer.step() < evaluation_step {
                self.take_steps(&mut trainer, evaluation_step)?;
            } else {
                match self.evaluate(&mut trainer) {
                    // The next turn saves a checkpoint, from which this evaluation is made again.
                    Err(Error::Interrupted) => continue,
                    evaluated => evaluated?,
                }
                due.next();
            }
            if Instant::now() >= next_flush {
                self.log.flush(Durability::Cached)?;
                next_flush = Instant::now() + FLUSH_INTERVAL;
            }
        }

        let weights = if self.record.diverged { None } else { Some(trainer.state()?) };
        self.save(weights)?;
        Ok(true)
    }

    /// Stores the end of training. A run that diverged has no `weights`.
    fn save(&mut self, weights: Option<State>) -> Result<()> {
        let durability = Durability::after_training(self.record.train_seconds);
        self.log.save_steps(&mut self.record, durability)?;
        if let Some(weights) = weights {
            self.folder.write_weights(&mut self.record, &self.run.model, &weights)?;
        }
        self.folder.write_record(&self.record)
    }

    /// Stores a run of format 1 again, which gives its files their checksums.
    fn add_checksums(&mut self) -> Result<()> {
        if self.record.diverged {
            return self.save(None);
        }
        let weights = self.folder.weights(&self.record, &self.run.model)?;
        self.save(Some(weights))
    }

    fn take_steps(&mut self, trainer: &mut Trainer, limit: usize) -> Result<()> {
        let (started, log) = (Instant::now(), &mut self.log);
        let finite = self.job.compute(|| {
            if trainer.is_learning_prior() {
                return trainer.learn_prior();
            }
            let steps = trainer.advance(limit)?;
            steps.iter().try_for_each(|step| log.step(step))?;
            Ok(steps.iter().all(|step| step.is_finite()))
        })?;
        (self.record.steps, self.record.diverged) = (trainer.step(), !finite);
        self.record.train_seconds += started.elapsed().as_secs_f64();
        let (done, total) = trainer.progress();
        self.job.options.observer.advanced(self.run, done, total);
        Ok(())
    }

    fn evaluate(&mut self, trainer: &mut Trainer) -> Result<()> {
        let Some(evaluation) = self.job.compute(|| trainer.evaluate())? else {
            self.record.diverged = true;
            return Ok(());
        };
        if evaluation.step == self.run.config.optimizer.steps {
            self.record.perturbed = self.job.compute(|| trainer.perturb())?;
            self.record.true_error = TrueError::of(self.run, &trainer.state()?.weights);
        }
        self.log.evaluation(&self.record, &evaluation)?;
        self.record.evaluations.push(evaluation);
        Ok(())
    }
}
