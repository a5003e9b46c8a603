//! Passes each step and evaluation of a run to the bounds and to every file that shows it.
//!
//! Those files are never patched. Opening a log writes them afresh from the stored steps, which is how a resumed run
//! shows each step once, and how a new δ reaches them without any training.

use super::events::EventFile;
use super::steps::StepFile;
use super::tables::Tables;
use super::tensorboard::Board;
use super::{Checksums, Claim, Durability, Record};
use crate::bounds::{self, BoundResult, History, Observed, Standing, Training};
use crate::error::Result;
use crate::plan::Run;
use crate::train::{Evaluation, StepRecord, twin_columns};

/// Most bounds read every step so far, which makes evaluating them all the time quadratic. They are
/// evaluated this many times at most, besides the start, the end and the steps with a certificate.
const MOST_FULL_EVALUATIONS: usize = 200;
/// The bounds that read no step, and so are cheap enough for every evaluation.
const READ_NO_STEPS: [&str; 3] = ["holdout", "finite-class", "vc"];

pub struct Log<'a> {
    run: &'a Run,
    training: Training,
    history: History,
    /// The bounds that apply to the run. Others may seem to, until a step rules them out.
    applicable: Vec<String>,
    /// The steps after which every bound is evaluated, rising.
    full_evaluations: Vec<usize>,
    /// At the latest of those.
    bounds: Vec<BoundResult>,
    steps: StepFile,
    tables: Tables,
    board: Board<'a>,
}

impl<'a> Log<'a> {
    /// Brings the folder's logs up to what `record` has measured.
    pub fn open(folder: &Claim, run: &'a Run, record: &Record) -> Result<Self> {
        let mut applicable = run.foresee();
        applicable.retain(|bound| bound.standing != Standing::NotApplicable);
        let ids: Vec<_> = applicable.iter().map(|bound| bound.id.clone()).collect();
        let events = EventFile::create(folder, !record.evaluations.is_empty())?;
        let mut log = Self {
            run,
            training: run.training(),
            history: History::with_capacity(run.config.optimizer.steps),
            applicable: ids.clone(),
            full_evaluations: full_evaluations(run),
            bounds: Vec::new(),
            steps: StepFile::open(folder, record.steps)?,
            tables: Tables::create(folder.path(), run.config.log.every, ids)?,
            board: Board::create(events, run, &applicable)?,
        };
        let mut stored = log.steps.stored(run)?;
        let mut show_until = |log: &mut Self, end: usize| {
            stored.by_ref().take(end - log.history.len()).try_for_each(|step| log.show(&step?))
        };
        for evaluation in record.evaluations_of(run) {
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
        self.history.push(step.rates.step_size, step.rates.noise_std, step.drift_norm, step.example_norms);
        self.tables.step(step)?;
        self.board.step(step)
    }

    pub fn evaluation(&mut self, record: &Record, evaluation: &Evaluation) -> Result<()> {
        let observed = record.observed(evaluation);
        let mut bounds;
        if self.full_evaluations.binary_search(&evaluation.step).is_ok() {
            self.bounds = bounds::evaluate(&self.training, &self.history, &observed);
            bounds = self.bounds.clone();
        } else {
            bounds = self.bounds_that_read_no_steps(observed);
        }
        bounds.retain(|bound| self.applicable.contains(&bound.id));
        let twins = twin_columns(self.run, evaluation.twins.as_ref(), &bounds);
        self.tables.evaluation(evaluation, &twins, &bounds)?;
        self.board.evaluation(evaluation, &twins, &bounds)
    }

    /// Every bound, with no value for those that would have to read the steps.
    fn bounds_that_read_no_steps(&self, observed: Observed) -> Vec<BoundResult> {
        let observed = Observed { steps: 0, ..observed };
        let mut bounds = bounds::evaluate(&self.training, &self.history, &observed);
        for bound in bounds.iter_mut().filter(|bound| !READ_NO_STEPS.contains(&&*bound.id)) {
            bound.value = None;
            bound.terms.clear();
        }
        bounds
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

    /// Ends the logs of a run that has finished or diverged, and returns its bounds.
    pub fn end(&mut self, record: &Record) -> Result<Vec<BoundResult>> {
        if record.diverged {
            self.bounds.clear();
        }
        self.steps.output.truncate()?;
        self.board.end(record.steps, !record.diverged, &self.bounds)?;
        self.board.file.empty_replaced()?;
        Ok(std::mem::take(&mut self.bounds))
    }

    /// Returns the checksums of the logs, for the summary to list.
    pub fn close(mut self, durability: Durability) -> Result<Checksums> {
        self.flush(durability)?;
        Ok(self.tables.listings().into_iter().chain([self.board.file.listing()]).collect())
    }
}

/// Every evaluation, or of very many the first in each equal stretch of the run.
fn full_evaluations(run: &Run) -> Vec<usize> {
    let mut steps = run.evaluation_steps();
    if run.config.log.evals > MOST_FULL_EVALUATIONS {
        steps.dedup_by_key(|step| *step * MOST_FULL_EVALUATIONS / run.config.optimizer.steps);
        steps.extend(&run.config.bounds.certify_at);
        steps.sort_unstable();
    }
    steps
}
