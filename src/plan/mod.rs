//! The runs of an experiment, each checked and named before any work starts.

mod config;
mod describe;
mod earlier;
pub mod footprint;
pub mod identity;
pub mod measures;
mod sharing;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gengap_bounds::Training;
use serde_json::{Map, Value, json};

pub use config::{Method, RunConfig};
pub use earlier::{Archive, Finished};
use identity::{hash, identify};
use sharing::Sharing;

use crate::base::error::{Result, bad_input, nearest};
use crate::base::names;
use crate::data::{DataFacts, Loader};
use crate::engine::Device;
use crate::model::CustomModule;
use crate::settings::{Allowed, MAX_RUNS, Reader, Variant};
use crate::train::Descent;

/// The usual `log.points` of a run that is alone, and the least of one among very many.
pub const MOST_POINTS: usize = 20_000;
const LEAST_POINTS: usize = 250;

/// One training, fully described.
#[derive(Clone, Debug)]
pub struct Run {
    /// Such as `wide,label_noise=0.5,seed=3`.
    pub name: String,
    /// A hash of its training settings, its seed and its data's content.
    pub identity: String,
    /// The same for all repeats of one setting.
    pub group: String,
    /// The `[[case]]` that it belongs to.
    pub case: Option<String>,
    /// The swept keys, with this run's values.
    pub swept: Map<String, Value>,
    /// Its checked settings.
    pub config: RunConfig,
    /// The text of `config.toml`.
    pub(crate) resolved: String,
    pub(crate) data: Arc<DataFacts>,
    /// The identity of an earlier run of the plan that trains alike, and is only reported
    /// differently.
    pub(crate) same_training: Option<String>,
    /// A hash of which runs of the plan are in its group.
    pub(crate) group_members: String,
    /// The most points that TensorBoard gets of a number that each step has.
    pub(crate) points: usize,
}

/// The runs of `variants` and their repeats, for the experiment called `name`.
pub fn runs(
    name: &str,
    variants: impl IntoIterator<Item = Variant>,
    loader: &Loader,
    modules: &[CustomModule],
    archive: &dyn Archive,
) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    let mut count = 0usize;
    // For each training, the ways in which it is reported.
    let mut views: HashMap<String, HashSet<String>> = HashMap::new();
    let mut members: HashMap<String, String> = HashMap::new();
    let mut sharing = Sharing::default();
    for mut variant in variants {
        let mut reader = Reader::new(&variant.settings);
        let seed = reader.count("seed", 0, 0)?;
        let mut repeats = reader.count("repeats", 1, 1)?;
        let on_one_supersample = reader.optional_count("supersample.runs", 1)?;
        if let Some(runs) = on_one_supersample {
            if repeats > 1 {
                return Err(reader.error("repeats", "supersample.runs takes its place"));
            }
            repeats = runs;
        }
        count = count.saturating_add(repeats);
        if count > MAX_RUNS {
            bad_input!("with its repeats, the sweep has more than the limit of {MAX_RUNS} runs");
        }
        if i64::try_from(seed + repeats - 1).is_err() {
            return Err(reader.error("seed", "with its repeats, that is more than TOML can hold"));
        }
        let are_default = ["bounds.trials", "log.points"].map(|key| reader.given(key).is_none());
        if on_one_supersample.is_some() && reader.given("data.seed").is_none() {
            variant.set("data.seed", seed as i64, "[supersample]");
        }
        for repeat in 0..repeats {
            let mut run =
                Run::new(name, &variant, (seed + repeat) as u64, loader, modules, archive)?;
            let view = run.view();
            let known = views.entry(run.identity.clone()).or_default();
            if !known.insert(hash(&view)) {
                continue;
            } else if known.len() == 1 {
                sharing.add(&run);
            } else {
                // Each surrogate is another chance for the same training.
                if run.config.surrogate.is_some() {
                    sharing.add(&run);
                }
                // A folder holds one summary, so a second δ for one training needs its own.
                let own = hash(&format!("{} {view}", run.identity));
                run.same_training = Some(std::mem::replace(&mut run.identity, own));
                run.group = hash(&format!("{} {view}", run.group));
            }
            let group = members.entry(run.group.clone()).or_default();
            *group = hash(&format!("{group} {}", run.identity));
            runs.push((run, are_default));
        }
    }
    // Events are most of what a small run writes, and nobody follows hundreds of runs step by step.
    let points = (10 * MOST_POINTS / runs.len().max(1)).clamp(LEAST_POINTS, MOST_POINTS);
    let finish = |(mut run, [has_default_trials, has_default_points]): (Run, [bool; 2])| {
        if has_default_points {
            run.points = points;
        }
        if has_default_trials {
            run.set_trials(sharing.count(&run));
        }
        run.group_members.clone_from(&members[&run.group]);
        run
    };
    Ok(runs.into_iter().map(finish).collect())
}

impl Run {
    fn new(
        experiment: &str,
        variant: &Variant,
        seed: u64,
        loader: &Loader,
        modules: &[CustomModule],
        archive: &dyn Archive,
    ) -> Result<Self> {
        let mut reader = Reader::new(&variant.settings);
        reader.record("name", &experiment);
        reader.optional::<String>("description")?;
        reader.record("seed", &seed);
        reader.record("repeats", &1);
        if reader.given("supersample.runs").is_some() {
            reader.record("supersample.runs", &1);
        }
        let (config, data) = RunConfig::read(&mut reader, loader, seed, modules, archive)?;
        for id in reader.optional::<Vec<String>>("log.brief")?.unwrap_or_default() {
            let closest =
                nearest(&id, gengap_bounds::ALL.iter().map(|bound| bound.id)).unwrap_or_default();
            if closest != id {
                return Err(reader.error(
                    "log.brief",
                    format!("there is no bound `{id}`; the nearest is `{closest}`"),
                ));
            }
        }
        reader.optional::<String>("published.source")?;
        for key in ["published.train_error", "published.test_error", "published.certificate"] {
            reader.optional_number(key, Allowed::Probability)?;
        }
        let points = reader.optional_count("log.points", 1)?.unwrap_or(MOST_POINTS);
        let settings = identity::settings(&config);
        let mut without_seeds = settings.clone();
        without_seeds["seed"] = json!(0);
        if reader.given("data.seed").is_none() {
            without_seeds["data"]["seed"] = json!(u64::MAX);
        }
        if let Some(folder) = config.start.as_ref().and_then(|start| start.repeats.as_ref()) {
            without_seeds["start"] = json!(folder.to_string_lossy());
        }
        if config.data.coins.is_some() {
            without_seeds["data"]["coins"] = json!(0);
        }
        let swept = variant.swept.iter().map(|(key, value)| (key.clone(), json!(value))).collect();
        Ok(Self {
            name: names::folder(&names::label(variant.case.as_deref(), &swept), seed),
            identity: identify(settings, &data.fingerprint),
            group: identify(without_seeds, &data.content),
            case: variant.case.clone(),
            swept,
            resolved: reader.into_resolved().to_string(),
            config,
            data,
            same_training: None,
            group_members: String::new(),
            points,
        })
    }

    /// How it is measured, judged and logged. Stored runs are found by this, so what is new must add
    /// nothing by default.
    fn view(&self) -> String {
        let RunConfig { reporting, measures, surrogate, .. } = &self.config;
        let mut view = format!("{reporting:?} {:?}", self.descent().map(|descent| descent.evals));
        if let Some(descent) = self.descent()
            && !(measures::are_usual(measures) && surrogate.is_none() && descent.keep.is_empty())
        {
            let surrogate = surrogate.as_ref().map(|surrogate| &surrogate.named);
            view += &format!(" {measures:?} {surrogate:?} {:?}", descent.keep);
        }
        view
    }

    /// What was done to the data, and what else the config alone does not show.
    pub(crate) fn notes(&self) -> Vec<String> {
        let surrogate = self.config.surrogate.as_ref().map(|surrogate| surrogate.note());
        self.data.notes.iter().cloned().chain(surrogate).collect()
    }

    fn set_trials(&mut self, trials: usize) {
        if trials > 1 {
            self.config.reporting.trials = trials as f64;
            let mut resolved = self.resolved_table();
            resolved["bounds"]["trials"] = (trials as i64).into();
            self.resolved = resolved.to_string();
        }
    }

    /// The name without the seed.
    pub fn label(&self) -> String {
        names::label(self.case.as_deref(), &self.swept)
    }

    /// The run as the bounds see it.
    pub fn training(&self) -> Training {
        describe::describe(&self.config, &self.data)
    }

    /// How many numbers its classifier is made of.
    pub fn parameter_count(&self) -> usize {
        match &self.config.method {
            Method::Descent(descent) => descent.model.parameter_count(),
            Method::Interpolation(method) => method.parameter_count(&self.data),
        }
    }

    /// Its steps, unless it is solved in one go.
    #[doc(hidden)]
    pub fn descent(&self) -> Option<&Descent> {
        match &self.config.method {
            Method::Descent(descent) => Some(descent),
            Method::Interpolation(_) => None,
        }
    }

    pub(crate) fn steps(&self) -> usize {
        self.descent().map_or(0, |descent| descent.optimizer.steps)
    }

    pub(crate) fn is_on_gpu(&self) -> bool {
        self.descent().is_some_and(|descent| descent.engine.device == Device::Cuda)
    }

    /// `config.toml` as JSON.
    pub(crate) fn resolved_json(&self) -> Value {
        json!(self.resolved_table())
    }

    fn resolved_table(&self) -> toml::Table {
        self.resolved.parse().expect("it was written from a table")
    }
}
