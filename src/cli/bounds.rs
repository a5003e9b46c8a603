//! `gengap bounds`

use std::path::{Path, PathBuf};

use gengap_bounds::{self as bounds, BoundResult, Ingredient, Observed, Score, Standing, Training};

use super::text::counted;
use super::{DONE, Exit, FAILED, print, print_json};
use crate::analysis::{Baseline, BoundColumn, ForeignLog, LogFormat, bounds_table};
use crate::base::error::{Error, Result};
use crate::settings::Allowed;
use crate::store::{RunFolder, Status};
use crate::train::Sampler;

/// Evaluate the bounds on a log from any training loop
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "The log has a row for every step, with these columns. A bound whose column is \
                  absent is left out.
  step                   from 0, or from 1 if --steps is given
  step_size              η, or use --step-size
  noise_std              σ, or use --inverse-temperature or --noise-std; with none of them it is \
                  SGD
  grad_norm              the norm of the batch's mean gradient, without weight decay
  drift_norm             the norm of the update really made, over η, without weight decay and noise
  example_grad_norm      the root mean square of the per-example gradient norms,
  example_grad_norm_max  and the largest of them
  log_ratio              Λ of the certificate, read from the last row; it needs drift_norm

A trace.csv in one of gengap's run folders needs no flags. Every value is an estimate, since a log
cannot show that the training kept to the assumptions. If the test error refutes one, the exit
status is 1.

Examples:
  gengap bounds runs/starter/seed=0/trace.csv --delta 0.01
  gengap bounds log.csv -n 60000 --beta 30000 --train-error 0.058 --column step_size=rate"
)]
pub struct Args {
    /// A CSV file with a row for each step
    trace: PathBuf,
    /// Read one of the columns below from another, as in step_size=lr
    #[arg(long, value_name = "OURS=THEIRS", value_parser = renaming)]
    column: Vec<(String, String)>,

    /// The number of training examples
    #[arg(
        short = 'n',
        long,
        alias = "n",
        value_name = "N",
        value_parser = count,
        help_heading = "Training",
    )]
    train_size: Option<usize>,
    /// How many steps were taken, to catch a log that was cut short
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Training")]
    steps: Option<usize>,
    /// Examples in a batch
    #[arg(long, value_name = "B", value_parser = count, help_heading = "Training")]
    batch_size: Option<usize>,
    /// uniform (a fresh batch at each step) or shuffle (a permutation for each epoch, its short
    /// last batch kept)
    #[arg(long, value_parser = sampler, help_heading = "Training")]
    sampler: Option<Sampler>,
    /// A constant η
    #[arg(
        long,
        value_name = "ETA",
        value_parser = within(Allowed::NonNegative),
        help_heading = "Training",
    )]
    step_size: Option<f64>,
    /// A constant β, for noise of variance 2η/β beside the gradient of the mean loss
    #[arg(
        long,
        visible_alias = "beta",
        value_name = "BETA",
        value_parser = within(Allowed::Positive),
    )]
    #[arg(help_heading = "Training")]
    inverse_temperature: Option<f64>,
    /// A constant σ
    #[arg(
        long,
        value_name = "SIGMA",
        value_parser = within(Allowed::NonNegative),
        help_heading = "Training",
    )]
    #[arg(conflicts_with = "inverse_temperature")]
    noise_std: Option<f64>,
    /// λ, which shrinks the weights by 1 - ηλ at each step [default: 0]
    #[arg(
        long,
        visible_alias = "lambda",
        value_name = "LAMBDA",
        value_parser = within(Allowed::NonNegative),
    )]
    #[arg(help_heading = "Training")]
    weight_decay: Option<f64>,
    /// The momentum, or Adam's β₁ [default: 0]
    #[arg(
        long,
        value_name = "MU",
        value_parser = within(Allowed::BelowOne),
        help_heading = "Training",
    )]
    momentum: Option<f64>,
    /// The norm that each single example's gradient was clipped to
    #[arg(
        long,
        value_name = "NORM",
        value_parser = within(Allowed::Positive),
        help_heading = "Training",
    )]
    clip: Option<f64>,
    /// The weight of an L1 penalty, applied by a proximal step
    #[arg(
        long,
        value_name = "WEIGHT",
        value_parser = within(Allowed::NonNegative),
        help_heading = "Training",
    )]
    l1: Option<f64>,
    /// The radius of a ball that the weights were projected onto
    #[arg(
        long,
        value_name = "RADIUS",
        value_parser = within(Allowed::Positive),
        help_heading = "Training",
    )]
    max_norm: Option<f64>,
    /// How many of the training examples the start was learnt on; give --train-error on the others
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Training")]
    prior_size: Option<usize>,
    /// The last step was chosen by looking at the training data
    #[arg(long, help_heading = "Training")]
    stopped_early: bool,

    /// L: a limit on any example's gradient norm
    #[arg(long, value_name = "L", value_parser = within(Allowed::Positive), help_heading = "Model")]
    lipschitz: Option<f64>,
    /// M: a limit on the curvature of any example's loss
    #[arg(
        long,
        value_name = "M",
        value_parser = within(Allowed::NonNegative),
        help_heading = "Model",
    )]
    smoothness: Option<f64>,
    /// C: the loss lies between 0 and this
    #[arg(long, value_name = "C", value_parser = within(Allowed::Positive), help_heading = "Model")]
    loss_range: Option<f64>,
    /// The loss is convex in the weights
    #[arg(long, help_heading = "Model")]
    convex: bool,
    /// The number of trained weights, each of 32 bits
    #[arg(long, value_name = "P", value_parser = count, help_heading = "Model")]
    parameters: Option<usize>,
    /// The model has batch norm
    #[arg(long, help_heading = "Model")]
    batch_norm: bool,

    /// The final weights' 0-1 error on the whole training set
    #[arg(
        long,
        value_name = "SHARE",
        value_parser = within(Allowed::Probability),
        help_heading = "Results",
    )]
    train_error: Option<f64>,
    /// Their 0-1 error on the test set
    #[arg(
        long,
        value_name = "SHARE",
        value_parser = within(Allowed::Probability),
        help_heading = "Results",
    )]
    test_error: Option<f64>,
    /// The number of test examples
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Results")]
    test_size: Option<usize>,
    /// Their mean loss on the training set
    #[arg(
        long,
        value_name = "LOSS",
        value_parser = within(Allowed::NonNegative),
        help_heading = "Results",
    )]
    #[arg(requires = "test_loss")]
    train_loss: Option<f64>,
    /// Their mean loss on the test set
    #[arg(
        long,
        value_name = "LOSS",
        value_parser = within(Allowed::NonNegative),
        help_heading = "Results",
    )]
    #[arg(requires = "train_loss")]
    test_loss: Option<f64>,
    /// The chance that a high-probability bound may fail [default: 0.05]
    #[arg(long, value_parser = within(Allowed::Fraction), help_heading = "Results")]
    delta: Option<f64>,
    /// How many settings were tried on this data; δ is divided among them [default: 1]
    #[arg(long, value_name = "N", value_parser = trials, help_heading = "Results")]
    trials: Option<f64>,
}

fn within(allowed: Allowed) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().unwrap_or(f64::NAN);
        allowed.refuse(number).map_or(Ok(number), |wanted| Err(format!("it must be {wanted}")))
    }
}

fn count(text: &str) -> Result<usize, &'static str> {
    let whole = |number: &f64| number.fract() == 0.0 && (1.0..1e15).contains(number);
    text.parse()
        .ok()
        .filter(whole)
        .map(|number| number as usize)
        .ok_or("it must be a whole number, 1 or more")
}

fn trials(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|trials| (1.0..=1e200).contains(trials))
        .ok_or("it must be a number from 1 to 1e200")
}

fn sampler(text: &str) -> Result<Sampler, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "it must be uniform or shuffle")
}

fn renaming(text: &str) -> Result<(String, String), &'static str> {
    let (ours, theirs) =
        text.split_once('=').ok_or("write it as OURS=THEIRS, like step_size=lr")?;
    Ok((ours.trim().to_owned(), theirs.to_owned()))
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let own_run = own_run(&self.trace)?;
        let is_own = own_run.is_some();
        let knows_losses = is_own || self.train_loss.is_some();
        let steps = own_run.as_ref().map(|(training, _)| training.steps).or(self.steps);
        let (mut training, mut observed) = match (own_run, self.train_size) {
            (Some(own_run), _) => own_run,
            (None, Some(train_size)) => (Training::foreign(train_size), Observed::default()),
            (None, None) => {
                return Err(Error::Input(
                    "pass the number of training examples as --train-size".into(),
                ));
            }
        };
        self.describe(&mut training)?;
        self.add_results(&training, &mut observed);

        let Self { step_size, noise_std, inverse_temperature, .. } = self;
        let momentum = training.has(Ingredient::Momentum) || training.has(Ingredient::DataWeight);
        let format = LogFormat {
            columns: self.column,
            steps,
            step_size,
            noise_std,
            inverse_temperature,
            momentum,
        };
        let log = ForeignLog::read(&self.trace, &format)?;
        if is_own {
            folder_of(&self.trace).check_log("trace.csv")?;
            folder_of(&self.trace).check_log("measurements.json")?;
        }
        training.steps = log.history.len();
        training.drift_norms = log.drift_norms;
        training.ingredients.insert(if log.is_noisy { Ingredient::Sgld } else { Ingredient::Sgd });
        if log.shows_momentum && !momentum && !training.has(Ingredient::LayerScales) {
            training.ingredients.insert(Ingredient::Momentum);
        }
        observed.steps = training.steps;
        observed.log_ratio = log.log_ratio;

        let mut results = bounds::evaluate(&training, &log.history, &observed);
        for result in results.iter_mut().filter(|result| result.controls == bounds::Controls::Loss)
        {
            result.measured.take_if(|_| !knows_losses);
        }
        if json { print_json(&results) } else { print(table(&training, &observed, &results)) }?;
        Ok(if results.iter().any(|result| result.standing == Standing::Refuted) {
            FAILED
        } else {
            DONE
        })
    }

    /// Lays the flags over what is known of the training.
    fn describe(&self, training: &mut Training) -> Result<()> {
        let n = self.train_size.unwrap_or(training.train_size);
        training.batch_size = self.batch_size.or(training.batch_size);
        if training.batch_size.is_some_and(|size| size > n)
            || self.prior_size.is_some_and(|size| size >= n)
        {
            return Err(Error::Input(format!(
                "--batch-size and --prior-size must fit within the {n} examples"
            )));
        }
        if let Some(sampler) =
            if training.batch_size == Some(n) { Some(Sampler::Uniform) } else { self.sampler }
        {
            let samplers = [Ingredient::UniformBatches, Ingredient::ShuffledBatches];
            training.ingredients.retain(|ingredient| !samplers.contains(ingredient));
            training.ingredients.insert(samplers[usize::from(sampler == Sampler::Shuffle)]);
        }
        let is_positive = |flag: Option<f64>| flag.is_some_and(|value| value > 0.0);
        let flagged = [
            (is_positive(self.weight_decay), Ingredient::WeightDecay),
            (is_positive(self.momentum), Ingredient::Momentum),
            (is_positive(self.clip), Ingredient::Clipping),
            (is_positive(self.l1), Ingredient::L1),
            (is_positive(self.max_norm), Ingredient::MaxNorm),
            (self.prior_size.is_some(), Ingredient::LearntStart),
            (self.stopped_early, Ingredient::StoppedOnData),
            (self.batch_norm, Ingredient::BatchNorm),
        ];
        training.ingredients.extend(
            flagged.into_iter().filter(|&(is_used, _)| is_used).map(|(_, ingredient)| ingredient),
        );
        training.foreign = true;
        training.train_size = n;
        training.prior_size = self.prior_size.unwrap_or(training.prior_size);
        training.test_size = self.test_size.unwrap_or(training.test_size);
        training.weight_decay = self.weight_decay.unwrap_or(training.weight_decay);
        training.clip = self.clip.or(training.clip);
        training.max_norm = self.max_norm.or(training.max_norm);
        training.parameters = self.parameters.or(training.parameters);
        training.delta = self.delta.unwrap_or(training.delta);
        training.trials = self.trials.unwrap_or(training.trials);
        let supplied = &mut training.supplied;
        supplied.lipschitz = self.lipschitz.or(supplied.lipschitz);
        supplied.smoothness = self.smoothness.or(supplied.smoothness);
        supplied.loss_range = self.loss_range.or(supplied.loss_range);
        supplied.convex |= self.convex;
        Ok(())
    }

    fn add_results(&self, training: &Training, observed: &mut Observed) {
        let laid_over = |known: Score, loss: Option<f64>, error: Option<f64>| Score {
            loss: loss.unwrap_or(known.loss),
            error: error.or(known.error),
        };
        let on_all = if training.prior_size == 0 { self.train_error } else { None };
        observed.train = laid_over(observed.train, self.train_loss, on_all);
        if self.train_error.or(self.test_error).is_some() {
            observed.with_repeats = None;
        }
        observed.counted_error = self.train_error.or(observed.counted_error);
        if self.test_error.or(self.test_loss).is_some() {
            observed.test =
                Some(laid_over(observed.test.unwrap_or_default(), self.test_loss, self.test_error));
        }
    }
}

/// The settings and results of the run whose folder `trace` lies in, if it is one of gengap's.
fn own_run(trace: &Path) -> Result<Option<(Training, Observed)>> {
    let folder = folder_of(trace);
    let training = if trace.ends_with("trace.csv") { folder.training()? } else { None };
    let Some(training) = training else { return Ok(None) };
    let record = folder.record()?.filter(|record| !record.diverged);
    let measurements = folder.measurements()?.values();
    match record
        .as_ref()
        .and_then(|record| Some(record.observed(record.evaluations.last()?, measurements)))
    {
        Some(observed) => Ok(Some((training, observed))),
        None => {
            let status = folder.summary()?.map_or(Status::Interrupted, |summary| summary.status);
            Err(Error::Input(format!(
                "{}: only a finished run gets bounds; this one's status is {status}",
                trace.display()
            )))
        }
    }
}

fn folder_of(trace: &Path) -> RunFolder {
    RunFolder::new(trace.parent().unwrap_or(trace))
}

fn table(training: &Training, observed: &Observed, results: &[BoundResult]) -> String {
    let (refused, valued): (Vec<_>, Vec<_>) =
        results.iter().partition(|result| result.standing == Standing::NotApplicable);
    let baseline = Baseline { train_error: observed.train.error, majority_error: None };
    let mut table = bounds_table(valued, baseline, BoundColumn::BRIEF);
    table.text(0, "");
    let refuted = results.iter().filter(|result| result.standing == Standing::Refuted);
    for result in refuted.chain(refused) {
        table.text(2, &format!("{}: {}", result.id, result.reason.as_deref().unwrap_or_default()));
    }
    table.text(0, "");
    table.text(
        0,
        "Each value is an estimate: a log cannot show that the training kept to the assumptions. \
         A bound on a mean holds over samples and runs, so a single run may exceed it.",
    );
    let steps = counted(training.steps, "step");
    format!(
        "{steps} on {}, δ = {}\n\n{table}",
        counted(training.train_size, "example"),
        training.delta
    )
}
