//! The three stages of a run that takes steps: train, measure, judge. Each stores what the next
//! reads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gengap_bounds::{Measurement, Measurements};

use super::job::{Job, subject};
use super::log::Log;
use crate::base::error::{Error, Result};
use crate::data::Dataset;
use crate::measure::{self, Cache, Scope};
use crate::plan::Run;
use crate::store::{Checksums, Claim, Durability, Record, Recovery, Status, Stored, Summary};
use crate::train::{Descent, Sizes, Snapshot, Stops, Trainer, extent, majority_error};

/// How stale the logs of a run in progress may be.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
/// Checkpoints are this many times as far apart as one takes, so that they cost little however slow
/// the disk is.
const CHECKPOINT_SPACING: u32 = 100;
const LEAST_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Session<'a> {
    pub job: &'a Job<'a>,
    pub run: &'a Run,
    pub descent: &'a Descent,
    pub folder: &'a Claim,
    /// What the run came to before. It stays in the folder until another result replaces it.
    pub result: Option<&'a Summary>,
}

/// The logs of a run while they are being written, and the checksums of its other files.
struct Writing<'a> {
    log: Log<'a>,
    files: Checksums,
}

impl<'a> Session<'a> {
    /// Does the stages that are missing, and writes all the files. Returns whether it had to train.
    pub fn fill(
        &self,
        recovery: &Recovery,
        of_group: Option<&Cache>,
        summary: &mut Summary,
    ) -> Result<bool> {
        self.copy_same_training(summary)?;
        let (mut record, snapshot) = match recovery.stored(self.descent)? {
            Stored::Unstarted => (Record::default(), None),
            Stored::Interrupted(record, snapshot) => (record, Some(snapshot)),
            Stored::Ended(mut record) => {
                let mut cache = recovery.measurements()?;
                cache
                    .measurements
                    .extend(of_group.into_iter().flat_map(|cache| cache.measurements.clone()));
                summary.steps = record.steps;
                if self.measure(&record, &mut cache, None)? {
                    let mut writing = self.begin(&record, &cache, summary)?;
                    self.add_checksums(&mut writing.log, &mut record)?;
                    self.judge(writing, &record, Some(&cache), summary)?;
                }
                return Ok(false);
            }
        };
        // On a machine that cannot train it, the logs must stay as they are.
        self.descent.check_device()?;
        self.descent.engine.check_machine()?;
        let mut cache = Cache::default();
        let mut writing = self.begin(&record, &cache, summary)?;
        let data = self.job.threads.compute(|| self.job.loader.prepare(&self.run.config.data))?;
        let has_ended = self.train(&mut writing.log, &mut record, Arc::clone(&data), snapshot)?
            && self.measure(&record, &mut cache, Some(data))?;
        writing.files.extend(
            self.folder
                .write_measurements(&cache, Durability::after_training(record.train_seconds))?,
        );
        self.judge(writing, &record, has_ended.then_some(&cache), summary)?;
        Ok(true)
    }

    /// A new folder takes the training of a run that differs only in how it is reported.
    fn copy_same_training(&self, summary: &Summary) -> Result<()> {
        let other = self
            .run
            .same_training
            .as_ref()
            .and_then(|identity| self.job.store.find_identity(identity));
        if let Some(other) = other
            && !self.folder.holds_run()
            && let Ok(Some(record)) = other.record()
            && record.has_evaluations_of(self.descent)
            && other.is_whole()
        {
            self.folder.write_summary(summary, &Checksums::new(), Durability::Cached)?;
            self.folder.copy_training(other, &record)?;
        }
        Ok(())
    }

    /// Writes the config and the logs of what is stored so far.
    fn begin(&self, record: &Record, cache: &Cache, summary: &mut Summary) -> Result<Writing<'a>> {
        summary.status = Status::Running;
        summary.steps = record.steps;
        // The files are about to change, so the summary stops listing their checksums.
        let meanwhile = self.result.unwrap_or(summary);
        let durability = Durability::after_training(meanwhile.train_seconds);
        self.folder.write_summary(meanwhile, &Checksums::new(), durability)?;
        let mut files = self.folder.write_measurements(cache, durability)?;
        files.extend(self.folder.write_config(self.run)?);
        Ok(Writing { log: Log::open(self.folder, self.run, self.descent, record)?, files })
    }

    /// Trains until the run ends, and returns true, or until it is asked to stop.
    fn train(
        &self,
        log: &mut Log,
        record: &mut Record,
        data: Arc<Dataset>,
        resume: Option<Snapshot>,
    ) -> Result<bool> {
        let Self { job, descent, folder, .. } = *self;
        log.go_on()?;
        record.majority_error = majority_error(descent.data.task, &data.train.examples.targets);
        record.extent = (descent.model.layers.len() == 1).then(|| extent(&data.train.examples));
        record.preprocessing = data.preprocessing.clone();
        let mut trainer = Trainer::new(descent, Arc::clone(&data), resume)?
            .stopping_on(Arc::clone(&job.options.stop));

        let evaluated = record.evaluations.last().map(|evaluation| evaluation.step);
        let stops = Stops::of(descent);
        let mut due = stops.first_from(trainer.step().max(evaluated.map_or(0, |step| step + 1)));
        let seconds = self.run.config.reporting.checkpoint_seconds;
        let fixed_interval = seconds.map(|seconds| Duration::from_secs_f64(seconds.min(1e9)));
        let mut next_checkpoint =
            Instant::now() + fixed_interval.unwrap_or(LEAST_CHECKPOINT_INTERVAL);
        let mut next_flush = Instant::now();
        while !(record.diverged || record.stopped)
            && let Some(stop) = due
        {
            let stopping = job.should_stop();
            if stopping || Instant::now() >= next_checkpoint {
                let started = Instant::now();
                log.save_steps(record, Durability::Synced)?;
                folder.write_checkpoint(record, &trainer.snapshot()?)?;
                if stopping {
                    return Ok(false);
                }
                let spaced =
                    (started.elapsed() * CHECKPOINT_SPACING).max(LEAST_CHECKPOINT_INTERVAL);
                next_checkpoint = Instant::now() + fixed_interval.unwrap_or(spaced);
            }
            let done = if trainer.is_learning_prior() || trainer.step() < stop {
                self.take_steps(log, record, &mut trainer, stop)
            } else {
                self.pause(log, record, &mut trainer, &stops)
                    .map(|()| due = stops.first_from(stop + 1))
            };
            match done {
                // The next turn saves a checkpoint, from which this round or pause is begun again.
                Err(Error::Interrupted) => continue,
                done => done?,
            }
            if Instant::now() >= next_flush {
                log.flush(Durability::Cached)?;
                next_flush = Instant::now() + FLUSH_INTERVAL;
            }
        }

        log.save_steps(record, Durability::after_training(record.train_seconds))?;
        if !record.diverged {
            folder.write_weights(record, &descent.model, &trainer.state()?)?;
            if descent.pick.is_some() {
                folder.write_picks(record, &data, descent.data.classes.len())?;
            }
            if descent.prior_fraction.is_some() || descent.start.is_some() {
                folder.write_start(record, &descent.model, trainer.start())?;
            }
        }
        folder.write_record(record)?;
        folder.remove_checkpoint()?;
        Ok(true)
    }

    /// Does what is due at the present step.
    fn pause(
        &self,
        log: &mut Log,
        record: &mut Record,
        trainer: &mut Trainer,
        stops: &Stops,
    ) -> Result<()> {
        let threads = self.job.threads;
        let step = trainer.step();
        let has_fitted = match stops.loss_to_end(step) {
            Some(enough) => threads.compute(|| trainer.train_loss())? <= enough,
            None => false,
        };
        if has_fitted || stops.evaluates(step) {
            let Some(evaluation) = threads.compute(|| trainer.evaluate())? else {
                record.diverged = true;
                return Ok(());
            };
            record.stopped = has_fitted;
            log.evaluation(record, &evaluation)?;
            record.evaluations.push(evaluation);
        }
        if self.descent.keeps(step) && !has_fitted {
            self.folder.keep_weights(record, &self.descent.model, &trainer.state()?)?;
        }
        Ok(())
    }

    fn take_steps(
        &self,
        log: &mut Log,
        record: &mut Record,
        trainer: &mut Trainer,
        limit: usize,
    ) -> Result<()> {
        let started = Instant::now();
        let finite = self.job.threads.compute(|| {
            if trainer.is_learning_prior() {
                return trainer.learn_prior();
            }
            let steps = trainer.advance(limit)?;
            steps.iter().try_for_each(|step| log.step(step))?;
            Ok(steps.iter().all(|step| step.is_finite()))
        })?;
        record.steps = trainer.step();
        record.picks.extend_from_slice(&trainer.picks()[record.picks.len()..]);
        record.diverged = !finite;
        record.train_seconds += started.elapsed().as_secs_f64();
        let (done, total) = trainer.progress();
        self.job.options.observer.advanced(self.run, done, total);
        Ok(())
    }

    /// Gives the files of a run of format 1 their checksums.
    fn add_checksums(&self, log: &mut Log, record: &mut Record) -> Result<()> {
        if record.files.is_empty() {
            log.save_steps(record, Durability::after_training(record.train_seconds))?;
            if !record.diverged {
                let weights = self.folder.weights(record, &self.descent.model)?;
                self.folder.write_weights(record, &self.descent.model, &weights)?;
            }
            self.folder.write_record(record)?;
        }
        self.folder.remove_checkpoint()
    }

    /// Makes the measurements that `cache` lacks, from the stored weights. False if it was asked to
    /// stop.
    fn measure(
        &self,
        record: &Record,
        cache: &mut Cache,
        data: Option<Arc<Dataset>>,
    ) -> Result<bool> {
        let mut requests = if record.diverged { Vec::new() } else { measure::requests(self.run) };
        if record.evaluations.last().is_some_and(|last| last.sizes.is_some()) {
            requests.retain(|request| request.name() != Sizes::NAME);
        }
        cache.keep_only(&requests);
        let load = || Ok(vec![subject(self.run, self.folder, self.job.loader, data)?]);
        match self
            .job
            .threads
            .compute(|| cache.complete(&requests, Scope::Run, load, &self.job.options.stop))
        {
            Err(Error::Interrupted) => Ok(false),
            completed => completed.map(|()| true),
        }
    }

    /// Evaluates the bounds and writes the summary. A run that was interrupted has no `cache`.
    fn judge(
        &self,
        writing: Writing,
        record: &Record,
        cache: Option<&Cache>,
        summary: &mut Summary,
    ) -> Result<()> {
        let Writing { mut log, mut files } = writing;
        summary.steps = record.steps;
        summary.train_seconds = record.train_seconds;
        summary.steps_to_fit = record.steps_to_fit(self.descent);
        summary.majority_error = record.majority_error;
        summary.status = Status::Interrupted;
        if let Some(measurements) = cache.map(Cache::values) {
            log.end(self.folder, record, measurements.clone(), summary)?;
            self.add_results(record, &measurements, summary);
        }
        let durability = Durability::after_training(record.train_seconds);
        files.extend(log.close(durability)?);
        if cache.is_some() || self.result.is_none() {
            self.folder.write_summary(summary, &files, durability)?;
        }
        Ok(())
    }

    fn add_results(&self, record: &Record, measurements: &Measurements, summary: &mut Summary) {
        summary.status = Status::Diverged;
        if let (Some(last), false) = (record.evaluations.last(), record.diverged) {
            summary.status = Status::Finished;
            summary.train = Some(last.train);
            summary.test = last.test;
            summary.test_clean = last.test_clean;
            summary.true_error = measurements.get();
            summary.twins = last.twins.clone();
            if let (Some(twins), Some(config)) = (&mut summary.twins, self.descent.twin) {
                twins.distance_bound = config.distance_bound(&summary.bounds);
            }
        }
    }
}
