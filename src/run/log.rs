//! Passes each step and evaluation of a run to the bounds and to every file that shows it.
//!
//! Those files are never patched. Opening a log writes them afresh from the stored steps, which is
//! how a resumed run shows each step once, and how a new δ reaches them without any training.

use gengap_bounds::{
    self as bounds, BoundResult, History, Measurements, Standing, Training, gradient_variance,
};

use crate::analysis::{Baseline, BoundColumn, before_training, bounds_table};
use crate::base::error::{AtPath, Result};
use crate::measure::{Material, along_the_way, final_values};
use crate::plan::Run;
use crate::store::{
    Board, Checksums, Claim, Durability, EventFile, Record, StepFile, Summary, Tables,
    size_of_gallery,
};
use crate::train::{Descent, Evaluation, StepRecord, twin_columns};

/// Most bounds read every step so far, which makes evaluating them all the time quadratic. They are
/// evaluated this many times at most, besides the start, the end and the steps with a certificate.
const MOST_FULL_EVALUATIONS: usize = 200;

pub struct Log<'a> {
    run: &'a Run,
    descent: &'a Descent,
    training: Training,
    history: History,
    /// The bounds that apply to the run. Others may seem to, until a step rules them out.
    applicable: Vec<String>,
    /// The steps after which every bound is evaluated, rising.
    full_evaluations: Vec<usize>,
    /// At each step, the variance of the examples' gradients, if that is known.
    variances: Vec<f32>,
    steps: StepFile,
    tables: Tables,
    board: Board<'a>,
}

impl<'a> Log<'a> {
    /// Brings the folder's logs up to what `record` has measured.
    pub fn open(
        folder: &Claim,
        run: &'a Run,
        descent: &'a Descent,
        record: &Record,
    ) -> Result<Self> {
        let mut applicable = before_training(run);
        applicable.retain(|bound| bound.standing != Standing::NotApplicable);
        let ids: Vec<_> = applicable.iter().map(|bound| bound.id.clone()).collect();
        let events = EventFile::create(folder, !record.evaluations.is_empty())?;
        let mut log = Self {
            run,
            variances: Vec::new(),
            descent,
            training: run.training(),
            history: History::with_capacity(descent.optimizer.steps),
            applicable: ids.clone(),
            full_evaluations: full_evaluations(descent),
            steps: StepFile::open(folder, record.steps)?,
            tables: Tables::create(folder.path(), run.config.reporting.every, ids)?,
            board: Board::create(events, run, descent, &applicable)?,
        };
        let mut stored = log.steps.stored(descent)?;
        let mut show_until = |log: &mut Self, end: usize| {
            stored.by_ref().take(end - log.history.len()).try_for_each(|step| log.show(&step?))
        };
        for evaluation in record.evaluations_of(descent) {
            show_until(&mut log, evaluation.step)?;
            log.evaluation(record, evaluation)?;
        }
        show_until(&mut log, record.steps)?;
        Ok(log)
    }

    /// Marks the end of what was stored. All that is logged from here on happens now.
    pub fn go_on(&mut self) -> Result<()> {
        self.board.file.stop_replaying();
        self.board.file.empty_replaced()
    }

    pub fn step(&mut self, step: &StepRecord) -> Result<()> {
        self.steps.append(step)?;
        self.show(step)
    }

    fn show(&mut self, step: &StepRecord) -> Result<()> {
        self.history.push(
            step.rates.step_size,
            step.rates.noise_std,
            step.drift_norm,
            step.example_norms,
        );
        let batch_size = self.descent.optimizer.batch_size;
        if let Some((root_mean_square, _)) = step.example_norms
            && batch_size > 1
            && self.descent.pick.is_none()
        {
            let [examples, mean] =
                [root_mean_square, step.grad_norm].map(|norm| f64::from(norm).powi(2));
            let n = self.training.train_size;
            self.variances.push(gradient_variance(examples, mean, batch_size, n) as f32);
        }
        self.tables.step(step)?;
        self.board.step(step)
    }

    /// Logs an evaluation, unless it is of the final weights, which wait to be measured.
    pub fn evaluation(&mut self, record: &Record, evaluation: &Evaluation) -> Result<()> {
        self.board.rounds(&record.picks, evaluation.step)?;
        let last_step = if record.stopped { record.steps } else { self.descent.optimizer.steps };
        if evaluation.step == last_step {
            return Ok(());
        }
        let observed = record.observed(evaluation, Measurements::default());
        if self.full_evaluations.binary_search(&evaluation.step).is_ok() {
            self.show_evaluation(
                evaluation,
                bounds::evaluate(&self.training, &self.history, &observed),
            )
        } else {
            self.show_evaluation(
                evaluation,
                bounds::evaluate_without_steps(&self.training, observed),
            )
        }
    }

    fn show_evaluation(
        &mut self,
        evaluation: &Evaluation,
        mut bounds: Vec<BoundResult>,
    ) -> Result<()> {
        bounds.retain(|bound| self.applicable.contains(&bound.id));
        let twins = twin_columns(self.descent, evaluation.twins.as_ref(), &bounds);
        let mut others: Vec<_> =
            twins.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        others.extend(along_the_way(self.run, evaluation.sizes.as_ref()));
        self.tables.evaluation(evaluation, &others, &bounds)?;
        self.board.evaluation(evaluation, &others, &bounds)
    }

    /// The mean over the last tenth of the steps.
    fn gradient_variance(&self) -> Option<f64> {
        let last = self.variances.rchunks(self.variances.len().div_ceil(10).max(1)).next()?;
        Some(last.iter().copied().map(f64::from).sum::<f64>() / last.len() as f64)
    }

    /// Lets readers see what is logged so far.
    pub fn flush(&mut self, durability: Durability) -> Result<()> {
        self.steps.output.flush(Durability::Cached)?;
        self.tables.flush(durability)?;
        self.board.file.flush(durability)
    }

    /// Stores the steps so far, from which the rest can be made again, and lists them in `record`.
    pub fn save_steps(&mut self, record: &mut Record, durability: Durability) -> Result<()> {
        self.steps.output.flush(durability)?;
        record.files.extend([self.steps.output.listing()]);
        Ok(())
    }

    /// Ends the logs of a run that has finished or diverged, and gives `summary` its bounds and
    /// measures.
    pub fn end(
        &mut self,
        folder: &Claim,
        record: &Record,
        measurements: Measurements,
        summary: &mut Summary,
    ) -> Result<()> {
        if let Some(gallery) = folder.gallery(record)? {
            let size = size_of_gallery(&gallery).at(folder.path())?;
            self.board.file.image(record.steps, "pick/by_class", gallery, size)?;
        }
        let mut bounds = Vec::new();
        let mut baseline = Baseline { train_error: None, majority_error: record.majority_error };
        if let (Some(last), false) = (record.evaluations.last(), record.diverged) {
            bounds = bounds::evaluate(
                &self.training,
                &self.history,
                &record.observed(last, measurements.clone()),
            );
            baseline.train_error = last.train.error;
            self.show_evaluation(last, bounds.clone())?;
            let material = Material {
                sizes: last.sizes.clone(),
                measurements,
                gradient_variance: self.gradient_variance(),
                steps_to_fit: summary.steps_to_fit,
                twin_distance: last.twins.as_ref().map(|twins| twins.distance),
            };
            summary.measures = final_values(self.run, material);
            self.board.measures(record.steps, &summary.measures)?;
        }
        self.steps.output.truncate()?;
        self.board.end(
            record.steps,
            !record.diverged,
            bounds_table(&bounds, baseline, BoundColumn::ALL).to_markdown(),
        )?;
        summary.bounds = bounds;
        self.board.file.empty_replaced()
    }

    /// Returns the checksums of the logs, for the summary to list.
    pub fn close(mut self, durability: Durability) -> Result<Checksums> {
        self.flush(durability)?;
        Ok(self.tables.listings().into_iter().chain([self.board.file.listing()]).collect())
    }
}

/// Every evaluation, or of very many the first in each equal stretch of the run.
fn full_evaluations(descent: &Descent) -> Vec<usize> {
    let mut steps = descent.evaluation_steps();
    if descent.evals > MOST_FULL_EVALUATIONS {
        steps.dedup_by_key(|step| *step * MOST_FULL_EVALUATIONS / descent.optimizer.steps);
        steps.extend(&descent.certify_at);
        steps.sort_unstable();
    }
    steps
}
