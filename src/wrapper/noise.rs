//! The books of `sgld-certificate`, for any optimizer whose moves are followed by noise.
//!
//! Step `k` takes the weights from `w` to `(1 − s) w − u + σ ξ`. The shrinkage `s` and the noise `σ`
//! are declared beforehand, and the move `u` is whatever else the optimizer did. So the step sizes
//! need not be known.

use std::path::{Path, PathBuf};
use std::time::Instant;

use gengap_bounds::{
    BoundResult, CertificateSums, DriftNorms, History, Ingredient, Ledger, Observed, Rates, Score,
    Training,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::{Fault, Level, judged, restored};
use crate::base::error::{Result, bad_input};
use crate::base::random::Stream;
use crate::store::{LoggedMove, LoopLog, Status, Summary};

/// The noise must be this many times what rounding does to the largest weight.
const LEAST_NOISE_OVER_ROUNDING: f64 = 100.0;

/// Since `E exp(−Λ) = 1`, noise that is new to the run takes `Λ` this low once in 500 million runs.
const LEAST_LOG_RATIO: f64 = -20.0;

/// What is declared before the first step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoisePlan {
    /// `σ`, for each step.
    pub noise_std: Vec<f64>,
    /// `s`, for each step.
    pub shrinkage: Vec<f64>,
}

/// What the wrapper needs to take one step.
#[derive(Clone, Copy, Debug)]
pub struct StepTerms {
    /// `s`
    pub shrinkage: f64,
    /// The multiple of `u` that is added to the vector `r`.
    pub share: f64,
    /// `σ`
    pub noise_std: f64,
}

/// What the wrapper measures of one step.
#[derive(Clone, Copy, Debug)]
pub struct StepMeasures {
    /// Of `r`, after it has taken in the move.
    pub sums: CertificateSums,
    /// For the log alone, as are the norms.
    pub step_size: f64,
    /// `‖∇‖`
    pub grad_norm: f64,
    /// `‖u‖`
    pub move_norm: f64,
}

/// The final weights' errors, as the user has measured them.
#[derive(Clone, Copy, Debug)]
pub struct Errors {
    /// The share of the training examples that are wrong, and their number.
    pub train: (f64, usize),
    /// The same for a test set, which can only refute the certificate.
    pub test: Option<(f64, usize)>,
}

/// All that is saved of an account.
#[derive(Serialize, Deserialize)]
struct Books {
    plan: NoisePlan,
    steps: Vec<LoggedMove>,
    fault: Option<Fault>,
}

/// One run's ledger and log.
pub struct NoiseAccount {
    books: Books,
    ledger: Ledger,
    summary: Summary,
    out: Option<PathBuf>,
    log: Option<LoopLog>,
    started: Instant,
}

impl NoisePlan {
    /// With a weight decay of 1, the ledger takes a step size for the shrinkage.
    fn rates(&self, step: usize) -> Rates {
        Rates { step_size: self.shrinkage[step], noise_std: self.noise_std[step] }
    }

    fn ledger(&self) -> Result<Ledger> {
        let steps = self.noise_std.len();
        let is_usable = |std: f64| std == 0.0 || (1e-12..=1e6).contains(&std);
        if steps == 0 || self.shrinkage.len() != steps {
            bad_input!(
                "noise_std and shrinkage need one value for each step, of which there must be some"
            );
        } else if let Some(std) = self.noise_std.iter().find(|&&std| !is_usable(std)) {
            bad_input!("noise_std is {std}, and must be 0 or from 1e-12 to 1e6");
        } else if let Some(share) = self.shrinkage.iter().find(|it| !(0.0..1.0).contains(*it)) {
            bad_input!("shrinkage is {share}, and must be 0 or more and less than 1");
        }
        match Ledger::new(steps, 1.0, |step| self.rates(step)) {
            Some(ledger) => Ok(ledger),
            None => {
                bad_input!("noise_std is 0 at the last step, which needs noise to pay for its move")
            }
        }
    }
}

impl NoiseAccount {
    /// `config` describes the run in its folder, which is made under `out` at the first step.
    pub fn new(
        plan: NoisePlan,
        seed: u64,
        mut config: Value,
        parameters: usize,
        out: Option<PathBuf>,
    ) -> Result<Self> {
        let ledger = plan.ledger()?;
        let hash = |of: Value| format!("{:032x}", xxh3_128(of.to_string().as_bytes()));
        let group = hash(json!([config, plan]));
        config["seed"] = seed.into();
        let summary = Summary {
            identity: hash(json!([group, seed])),
            // Nothing shows which examples the loop used, so its repeats may well share them.
            sample: group.clone(),
            group,
            config,
            parameters,
            ..Summary::blank(format!("seed={seed}"), Status::Running)
        };
        let books = Books { plan, steps: Vec::new(), fault: None };
        Ok(Self { books, ledger, summary, out, log: None, started: Instant::now() })
    }

    /// What to seed the noise with, given the bytes of the model's tensors. Weights that hold the
    /// noise of an earlier run with this `seed` must not meet that noise again.
    pub fn noise_seed<'a>(seed: u64, start: impl IntoIterator<Item = &'a [u8]>) -> u64 {
        let hash = start.into_iter().fold(0, |hash, bytes| xxh3_64_with_seed(bytes, hash));
        Stream::new(seed, "noise").in_phase(hash).rng().random()
    }

    /// Declares one `shrinkage` for every step. Once a step is done, this changes nothing.
    pub fn shrink_by(&mut self, shrinkage: f64) -> Result<()> {
        if self.books.steps.is_empty() {
            let shrinkage = vec![shrinkage; self.books.plan.noise_std.len()];
            let plan = NoisePlan { shrinkage, ..self.books.plan.clone() };
            self.ledger = plan.ledger()?;
            self.books.plan = plan;
        }
        Ok(())
    }

    /// How many steps have been entered.
    pub fn steps_done(&self) -> usize {
        self.books.steps.len()
    }

    /// The run's folder, once it has one.
    pub fn folder(&self) -> Option<&Path> {
        self.log.as_ref().map(LoopLog::path)
    }

    /// Withholds the certificate. The first fault is the one that is reported.
    pub fn refuse(&mut self, fault: Fault) {
        self.books.fault.get_or_insert(fault);
    }

    /// `rounding` is the most that storing a weight now changes it.
    pub fn check_precision(&mut self, rounding: f64) {
        let noisy = self.books.plan.noise_std.iter().copied().filter(|&std| std > 0.0);
        let noise_std = noisy.fold(f64::INFINITY, f64::min);
        if !rounding.is_finite() {
            self.refuse(Fault::Diverged(self.books.steps.len()));
        } else if noise_std < LEAST_NOISE_OVER_ROUNDING * rounding {
            self.refuse(Fault::LowPrecision { rounding, noise_std });
        }
    }

    /// The terms of the next step.
    pub fn terms(&mut self) -> Result<StepTerms> {
        let Books { plan, steps, .. } = &self.books;
        let step = steps.len();
        if step == plan.noise_std.len() {
            bad_input!(
                "all {step} steps that were declared are done; pass their true number as steps"
            );
        }
        let share = self.ledger.terms(step, |step| plan.rates(step)).share_of_move;
        Ok(StepTerms { shrinkage: plan.shrinkage[step], share, noise_std: plan.noise_std[step] })
    }

    /// Enters the step that [`Self::terms`] was asked for.
    pub fn enter(&mut self, measures: StepMeasures) -> Result<()> {
        let StepMeasures { sums, step_size, grad_norm, move_norm } = measures;
        let noise_std = self.terms()?.noise_std;
        self.open_log()?;
        let Books { plan, steps, .. } = &self.books;
        let step = steps.len();
        let charge = self.ledger.terms(step, |step| plan.rates(step)).charge(sums);
        let log_ratio = steps.last().map_or(0.0, |last| last.log_ratio) + charge;
        if !log_ratio.is_finite() {
            self.refuse(Fault::Diverged(step));
        }
        let drift_norm = if step_size > 0.0 { move_norm / step_size } else { 0.0 };
        // JSON, in which the state is saved, has only finite numbers.
        let [step_size, grad_norm, drift_norm, log_ratio] =
            [step_size, grad_norm, drift_norm, log_ratio]
                .map(|number| if number.is_finite() { number } else { f64::MAX });
        let logged = LoggedMove { step_size, noise_std, grad_norm, drift_norm, log_ratio };
        self.books.steps.push(logged);
        self.log.as_mut().map_or(Ok(()), |log| log.step(step, logged))
    }

    /// Starts the folder with the steps so far, unless there is none to write or that is done.
    fn open_log(&mut self) -> Result<()> {
        let (Some(out), None) = (&self.out, &self.log) else { return Ok(()) };
        let mut log = LoopLog::create(out, &self.summary, self.books.plan.noise_std.len())?;
        (0..).zip(&self.books.steps).try_for_each(|(step, &logged)| log.step(step, logged))?;
        self.log = Some(log);
        Ok(())
    }

    /// The certificate of the present weights, which also ends the run's folder. `fault` is one that
    /// shows only now, and may yet be undone.
    pub fn certificate(
        &mut self,
        errors: Errors,
        level: Level,
        fault: Option<Fault>,
    ) -> Result<BoundResult> {
        let train = score("train", errors.train)?;
        let test = errors.test.map(|test| score("test", test)).transpose()?;
        let Books { plan, steps: logged, .. } = &self.books;
        let steps = plan.noise_std.len();
        let done = logged.len();
        let mut training = Training {
            steps,
            test_size: errors.test.map_or(0, |(_, size)| size),
            drift_norms: DriftNorms::Measured,
            ..level.training(errors.train.1)?
        };
        training.ingredients.insert(Ingredient::Sgld);
        let mut history = History::with_capacity(done);
        logged.iter().for_each(|step| history.push(0.0, step.noise_std, 0.0, None));
        let log_ratio = logged.last().map(|last| last.log_ratio);
        let observed = Observed { steps: done, train, test, log_ratio, ..Observed::default() };
        let early = (done < steps).then_some(Fault::StoppedEarly { done, steps });
        let known = log_ratio.filter(|&it| it < LEAST_LOG_RATIO).map(|_| Fault::NoiseWasKnown);
        let fault = self.books.fault.clone().or(early).or(fault).or(known);
        let bound = judged("sgld-certificate", &training, &history, &observed, fault.as_ref());

        self.open_log()?;
        let mut summary = Summary {
            status: if done < steps { Status::Interrupted } else { Status::Finished },
            train_size: training.train_size,
            test_size: training.test_size,
            steps: done,
            train_seconds: self.started.elapsed().as_secs_f64(),
            train: Some(train),
            test,
            bounds: vec![bound.clone()],
            ..self.summary.clone()
        };
        summary.config["bounds"] = json!(level);
        self.log.as_mut().map_or(Ok(()), |log| log.summarise(&summary))?;
        Ok(bound)
    }

    /// All that [`Self::restore`] needs.
    pub fn state(&self) -> String {
        json!(self.books).to_string()
    }

    /// Goes on from a `state`. The steps so far are logged again, in a new folder.
    pub fn restore(&mut self, state: &str) -> Result<()> {
        let books: Books = restored(state)?;
        if books.plan.noise_std != self.books.plan.noise_std
            || books.steps.len() > books.plan.noise_std.len()
        {
            bad_input!("the state is of a run with other steps or another noise_std");
        }
        self.ledger = books.plan.ledger()?;
        let before = std::mem::replace(&mut self.books, books);
        self.log = None;
        if !self.books.steps.starts_with(&before.steps) || before.fault == Some(Fault::Rewound) {
            self.refuse(Fault::Rewound);
        }
        Ok(())
    }
}

/// A 0-1 error, which is also the loss that the run's folder reports.
fn score(part: &str, (error, size): (f64, usize)) -> Result<Score> {
    if !(0.0..=1.0).contains(&error) {
        bad_input!("{part}_error is {error}, and must be a share from 0 to 1");
    } else if size == 0 {
        bad_input!("{part}_size must be 1 or more");
    }
    Ok(Score { loss: error, error: Some(error) })
}
