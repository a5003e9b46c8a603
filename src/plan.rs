//! The runs of an experiment, each checked and named before any work starts.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::bounds::{self, BoundResult, Training};
use crate::config::{Allowed, Experiment, MAX_RUNS, Reader, RunConfig, Variant};
use crate::data::{DataFacts, Loader};
use crate::engine;
use crate::error::{Result, bad_input};
use crate::interpolation::only_holdout;
use crate::model::{CustomModule, Model, ModelKind};
use crate::names;

/// Every run of an experiment, with its data loaded and its settings checked.
pub struct Plan {
    pub name: String,
    pub runs: Vec<Run>,
    /// Changes to the config that had no effect.
    pub warnings: Vec<String>,
    pub loader: Loader,
}

/// One training, fully described.
#[derive(Clone, Debug)]
pub struct Run {
    /// Such as `wide,label_noise=0.5,seed=3`.
    pub name: String,
    /// A hash of its training settings, its seed and its data's content.
    pub identity: String,
    /// The same for all repeats of one setting.
    pub group: String,
    pub case: Option<String>,
    pub swept: Map<String, Value>,
    pub config: RunConfig,
    /// The text of `config.toml`.
    pub resolved: String,
    pub data: DataFacts,
    pub model: Model,
}

impl Experiment {
    /// Loads the data, and checks the settings of every run. Runs that come out identical are listed once.
    pub fn plan(&self) -> Result<Plan> {
        self.plan_of(self.variants()?, Loader::default())
    }

    pub(crate) fn plan_of(&self, variants: impl IntoIterator<Item = Variant>, loader: Loader) -> Result<Plan> {
        let mut plan = Plan { name: self.name()?, runs: Vec::new(), warnings: Vec::new(), loader };
        let mut count = 0usize;
        // For each training, the ways in which it is judged and logged.
        let mut views: HashMap<String, HashSet<String>> = HashMap::new();
        let mut sharing = Sharing::default();
        let mut has_default_trials = Vec::new();
        for variant in variants {
            let mut reader = Reader::new(&variant.settings);
            let (seed, repeats) = (reader.count("seed", 0, 0)?, reader.count("repeats", 1, 1)?);
            count = count.saturating_add(repeats);
            if count > MAX_RUNS {
                bad_input!("with its repeats, the sweep has more than the limit of {MAX_RUNS} runs");
            }
            if i64::try_from(seed + repeats - 1).is_err() {
                return Err(reader.error("seed", "with its repeats, that is more than TOML can hold"));
            }
            for repeat in 0..repeats {
                let mut run = Run::new(&plan.name, &variant, (seed + repeat) as u64, &plan.loader, &self.modules)?;
                let view = run.view();
                let known = views.entry(run.identity.clone()).or_default();
                if !known.insert(view.clone()) {
                    continue;
                } else if known.len() == 1 {
                    sharing.add(&run);
                } else {
                    // A folder holds one summary, so a second δ for one training needs its own.
                    run.identity = hash(format!("{} {view}", run.identity));
                    run.group = hash(format!("{} {view}", run.group));
                }
                has_default_trials.push(reader.given("bounds.trials").is_none());
                plan.runs.push(run);
            }
        }
        for (run, _) in plan.runs.iter_mut().zip(has_default_trials).filter(|&(_, is_default)| is_default) {
            run.set_trials(sharing.count(run));
        }
        // Last, since a misspelt kind is the better thing to hear of than the keys that it leaves unused.
        plan.warnings = self.check_unused()?;
        Ok(plan)
    }
}

/// Counts the trainings that draw on the same examples, of which a reader may pick the best.
#[derive(Default)]
struct Sharing {
    by_content: HashMap<String, usize>,
    by_source: HashMap<String, usize>,
    by_both: HashMap<[String; 2], usize>,
}

impl Sharing {
    /// Two runs share data if either key is the same: one file may be read in two ways, or copied.
    fn keys(run: &Run) -> [String; 2] {
        let data = &run.config.data;
        match data.synthetic {
            Some(_) => [(); 2].map(|()| format!("{} {}", run.data.content, data.seed)),
            None => [run.data.content.clone(), data.source.clone()],
        }
    }

    fn add(&mut self, run: &Run) {
        let [content, source] = Self::keys(run);
        *self.by_both.entry([content.clone(), source.clone()]).or_default() += 1;
        *self.by_content.entry(content).or_default() += 1;
        *self.by_source.entry(source).or_default() += 1;
    }

    fn count(&self, run: &Run) -> usize {
        let keys = Self::keys(run);
        let count = |counts: &HashMap<String, usize>, key| counts.get(key).copied().unwrap_or(0);
        count(&self.by_content, &keys[0]) + count(&self.by_source, &keys[1]) - self.by_both.get(&keys).unwrap_or(&0)
    }
}

impl Plan {
    /// `runs/NAME`.
    pub fn default_folder(&self) -> PathBuf {
        names::default_folder(&self.name)
    }
}

impl Run {
    fn new(experiment: &str, variant: &Variant, seed: u64, loader: &Loader, modules: &[CustomModule]) -> Result<Self> {
        let mut reader = Reader::new(&variant.settings);
        reader.record("name", &experiment);
        reader.optional::<String>("description")?;
        reader.record("seed", &seed);
        reader.record("repeats", &1);
        let (mut config, data) = RunConfig::read(&mut reader, loader, seed)?;
        reader.optional::<String>("published.source")?;
        for key in ["published.train_error", "published.test_error", "published.certificate"] {
            reader.optional_number(key, Allowed::Probability)?;
        }
        let model = match config.model.kind {
            ModelKind::Custom if !modules.is_empty() => {
                let module = choose_module(&mut reader, modules)?;
                let model = Model::custom(module, data.shape, data.task, config.model.loss)?;
                config.model.module = Some(engine::probe(module, &model)?);
                model
            }
            _ => Model::new(&config.model, data.shape, data.task)?,
        };

        let mut shared = config.clone();
        shared.seed = 0;
        shared.data.seed = if reader.given("data.seed").is_some() { config.data.seed } else { u64::MAX };
        let swept = variant.swept.iter().map(|(key, value)| (key.clone(), serde_json::json!(value))).collect();
        let label = names::label(variant.case.as_deref(), &swept);
        Ok(Self {
            name: names::folder(&label, seed),
            identity: identify(&config, &data.fingerprint),
            group: identify(&shared, &data.content),
            case: variant.case.clone(),
            swept,
            resolved: reader.into_resolved().to_string(),
            config,
            data,
            model,
        })
    }

    /// The settings that change what is reported of a training, but not the training.
    fn view(&self) -> String {
        let RunConfig { bounds, log, .. } = &self.config;
        format!("{:?}", (bounds.delta, bounds.trials, bounds.lipschitz, bounds.smoothness, log.every, log.evals))
    }

    fn set_trials(&mut self, trials: usize) {
        if trials > 1 {
            self.config.bounds.trials = trials as f64;
            let mut resolved: toml::Table = self.resolved.parse().expect("it was written from a table");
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
        Training::of(&self.config, &self.data, &self.model)
    }

    /// Each bound's standing before training, with its value if that is known in advance.
    pub fn foresee(&self) -> Vec<BoundResult> {
        let bounds = bounds::foresee(&self.training(), &self.config);
        if self.config.interpolation.is_some() { only_holdout(bounds) } else { bounds }
    }

    pub fn parameter_count(&self) -> usize {
        self.config.interpolation.map_or(self.model.parameter_count(), |method| method.parameter_count(self))
    }

    /// `config.toml` as JSON.
    pub fn resolved_json(&self) -> Value {
        serde_json::json!(self.resolved.parse::<toml::Table>().expect("it was written from a table"))
    }
}

fn choose_module<'a>(reader: &mut Reader, modules: &'a [CustomModule]) -> Result<&'a CustomModule> {
    let name = reader.or("model.module", modules[0].name.clone())?;
    modules.iter().find(|module| module.name == name).ok_or_else(|| {
        let names: Vec<&str> = modules.iter().map(|module| module.name.as_str()).collect();
        reader.error("model.module", format!("the program's modules are {}", names.join(", ")))
    })
}

fn identify(config: &RunConfig, fingerprint: &str) -> String {
    fn drop_unset(value: &mut Value) {
        if let Value::Object(entries) = value {
            entries.values_mut().for_each(drop_unset);
            entries.retain(|_, value| match value {
                Value::Null | Value::Bool(false) => false,
                Value::Array(items) => !items.is_empty(),
                Value::Object(entries) => !entries.is_empty(),
                _ => true,
            });
            entries.sort_keys();
        }
    }
    let mut settings = serde_json::json!(config);
    drop_unset(&mut settings);
    hash(format!("{settings}{fingerprint}"))
}

fn hash(text: String) -> String {
    format!("{:032x}", xxh3_128(text.as_bytes()))
}
