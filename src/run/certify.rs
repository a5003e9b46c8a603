//! A search for the best `sgld-certificate` on some data, ending in one plain sentence.
//!
//! Every run is chosen before any is trained. A search that followed its results would have to
//! divide δ among all the settings that it might have reached.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_128;

use super::Plan;
use crate::analysis::before_training;
use crate::base::error::{Error, Result, bad_input};
use crate::data::{DataConfig, DataFacts, Loader, Task, listed};
use crate::plan::{Run, footprint};
use crate::run::Experiment;
use crate::run::Options;
use crate::settings::{Origin, Reader, Setting, Variant};
use crate::store::Searches;
use crate::store::{RunFolder, Store};
use crate::store::{Status, Summary};
use gengap_bounds::Standing;

const BOUND: &str = "sgld-certificate";
/// The grid, as multiples of each setting's own prior scale and data weight.
const PRIOR_SCALES: [f64; 4] = [0.5, 1.0, 2.0, 4.0];
const DATA_WEIGHTS: [f64; 3] = [0.4, 1.0, 2.5];
/// As a share of the number of examples, for a setting that has none.
const USUAL_DATA_WEIGHT: f64 = 0.35;

const FOR_ALL: &str = r#"
model.loss = "bounded-cross-entropy"
optimizer = { kind = "sgld", sampler = "shuffle" }
bounds.draws = 0
log = { evals = 2, every = 20 }
"#;
const FOR_TABLES: &str = r#"case = [
    { name = "linear", model.kind = "linear" },
    { name = "mlp", model = { kind = "mlp", hidden = [16], init_scale = 0.1 } },
]"#;
const FOR_GREY_IMAGES: &str = r#"case = [
    { name = "gabor", model.kind = "linear", data.features = ["gabor"] },
    { name = "deskewed-gabor", model.kind = "linear", data.features = ["deskew", "gabor"] },
]"#;
const FOR_COLOUR_IMAGES: &str =
    r#"case = [{ name = "scattering", model.kind = "linear", data.features = ["scattering"] }]"#;
/// The filters and the grid were tuned on these sets, so there a search pays for that as the
/// presets do.
const TUNED_ON: [&str; 4] = ["mnist", "fashion-mnist", "fashion-mini", "cifar10"];
const FOR_TUNING: &str = "bounds.trials = 1e38";
/// Smaller images are searched as tables are.
const LEAST_SIDE: usize = 12;

/// The best run of a search, and what it proves. It displays as that sentence.
#[derive(Clone, Debug, Serialize)]
pub struct Certificate {
    /// The most that the true error of the run's weights can be.
    pub error_at_most: f64,
    /// `1 - δ`, for the search as a whole.
    pub confidence: f64,
    /// What δ was divided by: the runs, and a margin that is kept for later searches in the folder.
    #[serde(serialize_with = "as_whole")]
    pub trials: f64,
    /// The column that is predicted, if the source names its columns.
    pub label: Option<String>,
    /// The classes that it chooses among.
    pub classes: Vec<String>,
    /// The column whose values are groups, if the claim is for a row of a new group.
    pub group: Option<String>,
    /// Each kind of row that was left out, such as `3 rows with no label`.
    pub left_out: Vec<String>,
    /// How many of the counted rows repeat, and so count as mistakes.
    pub repeated: usize,
    /// If any do, the least limit for a user who vouches that they are independent draws.
    pub if_independent: Option<f64>,
    /// The run's folder, which has the weights.
    #[serde(serialize_with = "as_text")]
    pub folder: PathBuf,
    /// What the run came to.
    pub run: Summary,
}

fn as_whole<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if *number < 1e15 {
        serializer.serialize_u64(*number as u64)
    } else {
        serializer.serialize_f64(*number)
    }
}

/// JSON cannot hold a name that is not Unicode.
fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

impl Certificate {
    /// [`Self::error_at_most`], rounded up to three decimals for display.
    pub fn rounded_up(&self) -> f64 {
        (self.error_at_most * 1e3).ceil() / 1e3
    }

    /// Whether it promises less error than always naming the commonest class has on the training
    /// examples.
    pub fn beats_majority(&self) -> bool {
        self.run.majority_error.is_some_and(|majority| self.error_at_most < majority)
    }
}

impl fmt::Display for Certificate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // Both are rounded towards the weaker claim. The allowance keeps 1 - 0.05 from becoming
        // 94.9999%.
        let confidence = (self.confidence * 1e6 + 1e-6).floor().min(999_999.0) / 1e4;
        let error = 100.0 * self.rounded_up();
        write!(
            formatter,
            "With {confidence}% confidence these weights err on at most {error:.1}% of new \
             examples from this distribution"
        )?;
        if let Some(group) = &self.group {
            write!(formatter, " (a random row of a new {group})")?;
        }
        let label = self.label.as_ref().map_or("the class".into(), |label| format!("`{label}`"));
        write!(formatter, " in predicting {label} among {}", listed(&self.classes))?;
        write!(
            formatter,
            ", assuming independent {}",
            if self.group.is_some() { "groups of rows" } else { "rows" }
        )?;
        if !self.left_out.is_empty() {
            write!(formatter, " and leaving out {}", self.left_out.join(" and "))?;
        }
        if let (Some(majority), false) = (self.run.majority_error, self.beats_majority()) {
            write!(
                formatter,
                ", which is no better than always naming the commonest class (wrong on {:.1}% of \
                 the training examples)",
                100.0 * majority
            )?;
        }
        write!(formatter, ".")
    }
}

/// The runs that a search tries, each charged its share of δ.
pub struct Search {
    /// Running it gives the summaries for [`Self::best`].
    pub plan: Plan,
    out: PathBuf,
}

/// Searches around the settings of `experiment`, which need name no more than its data, and returns
/// the best run.
pub fn certify(experiment: &Experiment, options: &Options) -> Result<Certificate> {
    let search = Search::new(experiment, &options.out)?;
    search.best(&search.plan.run(options)?)
}

impl Search {
    /// Plans the runs for the folder `out`. Settings or data that can give no certificate are
    /// refused.
    pub fn new(experiment: &Experiment, out: &Path) -> Result<Self> {
        let loader = Loader::default();
        let experiment = completed(experiment, &loader)?;
        let mut grid = Vec::new();
        let mut plan = experiment.plan_of([], loader)?;
        for mut variant in experiment.sweep.variants()? {
            plan = experiment.plan_of([variant.clone()], plan.loader)?;
            // The grid rests on the rows that the first repeat sets aside, so no other repeat may
            // count those.
            if plan.runs.len() > 1 {
                set(&mut variant, "data.seed", (plan.runs[0].config.data.seed as i64).into());
            }
            grid.extend(grid_around(&variant, &plan.runs[0]));
        }
        let plan = experiment.plan_of(grid.clone(), plan.loader)?;
        footprint::runs_that_fit(&plan.runs, 1)?;
        plan.runs.iter().try_for_each(|run| check(run, &plan.runs[0]))?;

        let store = Store::open(out)?;
        let own_runs = plan.runs.iter().filter(|run| store.find(run).is_some()).count();
        let other_runs = RunFolder::all_under(out)?.len().saturating_sub(own_runs);
        let identities: String = plan.runs.iter().map(|run| run.identity.as_str()).collect();
        let runs = format!("{:032x}", xxh3_128(identities.as_bytes()));
        let share = Searches::update(out, |searches| searches.share(runs, other_runs))?;
        let declared = plan.runs.iter().map(|run| run.config.reporting.trials);
        let trials = declared.fold((plan.runs.len() as f64 / share).ceil(), f64::max);
        grid.iter_mut().for_each(|variant| set(variant, "bounds.trials", trials.into()));
        Ok(Self { plan: experiment.plan_of(grid, plan.loader)?, out: out.to_owned() })
    }

    /// The least certificate among the `summaries` that running the plan returned.
    pub fn best(&self, summaries: &[Summary]) -> Result<Certificate> {
        if summaries.iter().any(|summary| summary.status == Status::Interrupted) {
            return Err(Error::NotCertified("the search was interrupted".into()));
        }
        // The runs share their assumptions, so what refutes one puts all in doubt.
        let is_refuted = |summary: &&Summary| {
            summary.bound(BOUND).is_some_and(|it| it.standing == Standing::Refuted)
        };
        if let Some(refuted) = summaries.iter().find(is_refuted) {
            return Err(Error::NotCertified(format!(
                "the test set has refuted the certificate of {}, so its examples are not like the \
                 training ones, or those are not independent",
                refuted.name
            )));
        }
        let certified = self.plan.runs.iter().zip(summaries).filter_map(|(run, summary)| {
            let bound =
                summary.bound(BOUND).filter(|bound| bound.standing == Standing::Certified)?;
            Some((bound.value?, run, summary))
        });
        let Some((error_at_most, run, summary)) =
            certified.min_by(|one, other| one.0.total_cmp(&other.0))
        else {
            let mut reasons = summaries
                .iter()
                .filter_map(|run| run.error.as_deref().or(run.bound(BOUND)?.reason.as_deref()));
            let reason = reasons.next().unwrap_or("every run diverged; lower optimizer.step_size");
            return Err(Error::NotCertified(reason.to_owned()));
        };
        let delta = self.plan.runs.iter().map(|run| run.config.reporting.delta).fold(0.0, f64::max);
        let folder = Store::open(&self.out)?.find(run).map(|folder| folder.path().to_owned());
        let folder = folder
            .ok_or_else(|| Error::Failed(format!("the folder of {} is gone", summary.name)))?;
        let within = folder.strip_prefix(&self.out).ok().and_then(Path::to_str).map(PathBuf::from);
        Searches::update(&self.out, |searches| searches.certified = within)?;
        let term = |summary: &Summary, name| summary.bound(BOUND)?.term(name);
        Ok(Certificate {
            error_at_most,
            confidence: 1.0 - delta,
            trials: run.config.reporting.trials,
            label: run.data.label.clone(),
            classes: run.data.classes.to_vec(),
            group: run.data.independence.group.clone(),
            left_out: run.data.left_out.clone(),
            repeated: term(summary, "repeated").unwrap_or(0.0) as usize,
            if_independent: summaries
                .iter()
                .filter_map(|summary| term(summary, "if_independent"))
                .reduce(f64::min),
            folder,
            run: summary.clone(),
        })
    }
}

/// `experiment` with whatever it leaves unsaid chosen from the size and the shape of its data.
fn completed(experiment: &Experiment, loader: &Loader) -> Result<Experiment> {
    let data_of = |experiment: &Experiment| -> Result<(Variant, DataConfig, Arc<DataFacts>)> {
        let variant = experiment.sweep.variants()?.next().expect("a sweep has a point");
        let mut reader = Reader::new(&variant.settings);
        let seed = reader.count("seed", 0, 0)?;
        let (config, facts) = loader.resolve(&mut reader, seed as u64)?;
        Ok((variant, config, facts))
    };
    let mut experiment = experiment.clone().with_defaults(FOR_ALL)?;
    let (variant, config, mut facts) = data_of(&experiment)?;
    if facts.task == Task::Regress {
        bad_input!(
            "a certificate is for classes, and the targets are values; choose the column with \
             data.label, or set data.task = \"classify\""
        );
    }
    if TUNED_ON.contains(&&*config.source) {
        experiment = experiment.with_defaults(FOR_TUNING)?;
    }
    // The certificate needs no test rows.
    if config.is_split_at_random() {
        experiment = experiment.with_defaults("data.test_fraction = 0.0")?;
        facts = data_of(&experiment)?.2;
    }
    let steps = (facts.train_size / 5).clamp(2000, 50_000);
    let batch_size = facts.train_size.min(64);
    experiment = experiment
        .with_defaults(&format!("optimizer = {{ steps = {steps}, batch_size = {batch_size} }}"))?;
    if variant.settings.get("model.kind").is_some() {
        return Ok(experiment);
    }
    experiment.with_defaults(match facts.shape {
        shape if shape.height.min(shape.width) < LEAST_SIDE || !config.features.is_empty() => {
            FOR_TABLES
        }
        shape if shape.channels == 1 => FOR_GREY_IMAGES,
        _ => FOR_COLOUR_IMAGES,
    })
}

/// The grid's points for `variant`, of which `run` is a repeat.
fn grid_around(variant: &Variant, run: &Run) -> Vec<Variant> {
    let Some(optimizer) = run.descent().map(|descent| &descent.optimizer) else {
        return vec![variant.clone()];
    };
    let size = run.data.train_size;
    let variance: f64 =
        (0..optimizer.steps).map(|step| optimizer.rates(step, size).noise_std.powi(2)).sum();
    let data_weight = optimizer.data_weight.unwrap_or(USUAL_DATA_WEIGHT * size as f64);
    let point = |scale: f64, weight: f64| {
        let mut point = variant.clone();
        for (key, value) in [("optimizer.prior_scale", scale), ("optimizer.data_weight", weight)] {
            // Two figures keep the folders' names short.
            let value: f64 = format!("{value:.1e}").parse().expect("it was written as a number");
            let value: toml::Value =
                if (10.0..1e15).contains(&value) { (value as i64).into() } else { value.into() };
            set(&mut point, key, value.clone());
            point.swept.retain(|(other, _)| other != key);
            point.swept.push((key.to_owned(), value));
        }
        point
    };
    let row = |scale: f64| {
        DATA_WEIGHTS.map(|weight| point(scale * variance.sqrt(), weight * data_weight))
    };
    if optimizer.noise.is_some() { PRIOR_SCALES.map(row).concat() } else { vec![variant.clone()] }
}

fn set(variant: &mut Variant, key: &str, value: toml::Value) {
    let origin = Origin::named("the search");
    variant.settings.set(key, Setting { value, origin });
}

/// Refuses a run that cannot be certified, or whose error would not be on the same examples as that
/// of `first`.
fn check(run: &Run, first: &Run) -> Result<()> {
    if let Some(reason) = before_training(run)
        .into_iter()
        .find(|bound| bound.id == BOUND)
        .and_then(|bound| bound.reason)
    {
        bad_input!("nothing can be certified: {reason}");
    }
    let distribution = |run: &Run| {
        let DataConfig { classes, label_noise, inputs, .. } = run.config.data.clone();
        (
            run.data.content.clone(),
            run.data.independence.group.clone(),
            classes,
            label_noise,
            inputs,
        )
    };
    if distribution(run) != distribution(first) {
        bad_input!(
            "{} and {} learn from different data, so neither is the better; choose one with \
             --case or --set",
            first.name,
            run.name
        );
    }
    Ok(())
}
