//! The ways in which a search tries for a guarantee, and how they share δ.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use gengap_bounds::Standing;

use super::recipes;
use crate::analysis::before_training;
use crate::base::error::{Error, Result, bad_input};
use crate::data::{DataConfig, DataFacts, Loader, Task};
use crate::plan::Run;
use crate::run::Experiment;
use crate::settings::{Reader, Sweep, Variant, keys};

/// Where messages say that the search's own settings come from.
pub const PLACE: &str = "the search";
/// Beside [`Method::weight`], that of the limits for each class.
pub const CLASSES_WEIGHT: f64 = 1.0;
/// The recipes were tuned on these sets, so there a search pays for that as the presets do.
const TUNED_ON: [&str; 4] = ["mnist", "fashion-mnist", "fashion-mini", "cifar10"];
const TRIALS_FOR_TUNING: f64 = 1e38;
/// A user who sets one of these has chosen how to train.
const OWN_TRAINING: [&str; 5] =
    ["optimizer.kind", "optimizer.data_weight", "bounds.certify_at", "twin.pairs", "engine.device"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Holdout,
    Picking,
    Sgld,
}

impl Method {
    pub const ALL: [Self; 3] = [Self::Holdout, Self::Picking, Self::Sgld];

    /// What the cases of its runs begin with.
    fn name(self) -> &'static str {
        match self {
            Self::Holdout => "holdout",
            Self::Picking => "picking",
            Self::Sgld => "sgld",
        }
    }

    /// That of a run of the search, by its `case`.
    pub fn of(case: &Option<String>) -> Self {
        let begins =
            |method: &Self| case.as_ref().is_some_and(|case| case.starts_with(method.name()));
        Self::ALL.into_iter().find(begins).unwrap_or(Self::Sgld)
    }

    pub fn bound(self) -> &'static str {
        match self {
            Self::Holdout => "holdout",
            Self::Picking => "sgd-compression",
            Self::Sgld => "sgld-certificate",
        }
    }

    /// Its share of δ is in proportion to this. The others' bounds hardly move with δ.
    pub fn weight(self) -> f64 {
        if self == Self::Holdout { 18.0 } else { 0.5 }
    }
}

/// The same for the settings of which a search trains only one: candidates for a test set that
/// have the same training examples.
pub fn slot(run: &Run) -> &str {
    if Method::of(&run.case) == Method::Holdout { &run.data.sample } else { &run.identity }
}

/// What a search will train.
pub struct Tried {
    /// Each with what δ must be divided by for it, if the search has all of δ.
    pub variants: Vec<(Variant, f64)>,
    pub warnings: Vec<String>,
}

/// Lays each of `methods` under the settings of `experiment`, and keeps what can be certified.
pub fn tried(methods: &[Method], experiment: &Experiment, loader: &Loader) -> Result<Tried> {
    let own: Vec<Variant> = experiment.sweep.variants()?.collect();
    let (config, whole) = facts(&under(recipes::EVERY_ROW, &own[0])?[0], loader)?;
    if whole.task == Task::Regress {
        bad_input!(
            "a certificate is for classes, and the targets are values; choose the column with \
             data.label, or set data.task = \"classify\""
        );
    } else if whole.classes.len() > 2 && 2 * whole.classes.len() > whole.train_size {
        let count = whole.classes.len();
        bad_input!("its {count} classes have fewer than two rows each, so none can be learnt");
    }
    if own.iter().any(|variant| variant.settings.get("supersample.runs").is_some()) {
        bad_input!(
            "under [supersample] the rows that select one run's settings would test the others; \
             use `gengap run`, or --unset supersample"
        );
    }
    let planner = Planner {
        experiment,
        loader,
        whole,
        data_seed: config.seed,
        splits: config.is_split_at_random(),
    };
    let mut methods = methods.to_vec();
    methods.retain(|&method| own.iter().any(|variant| suits(method, variant)));
    let classes = if methods.contains(&Method::Holdout) { CLASSES_WEIGHT } else { 0.0 };
    let total_weight = classes + methods.iter().map(|method| method.weight()).sum::<f64>();
    let least_trials = if TUNED_ON.contains(&&*config.source) { TRIALS_FOR_TUNING } else { 1.0 };

    let mut variants = Vec::new();
    let mut all = Vec::new();
    let mut refusals = Vec::new();
    for method in methods {
        let planned = match planner.plan(method, &own) {
            // The rows that one method sets aside may be too few to read a column by.
            Err(Error::Input(reason)) => {
                refusals.push((method, reason));
                continue;
            }
            planned => planned?,
        };
        check_same_data(all.iter().chain(&planned))?;
        // Of the candidates for one test set, only the one that is selected is tested.
        let mut counts = HashMap::new();
        for (_, runs) in &planned {
            let count = counts.entry(slot(&runs[0])).or_insert(0);
            *count = runs.len().max(*count);
        }
        let count: usize = counts.values().sum();
        let kept = variants.len();
        let mut refusal = None;
        for (variant, runs) in &planned {
            let is_declared = variant.settings.get("bounds.trials").is_some();
            let declared = if is_declared { runs[0].config.reporting.trials } else { least_trials };
            match planner.refusal(method, &runs[0]) {
                None => variants.push((
                    variant.clone(),
                    declared * count as f64 * total_weight / method.weight(),
                )),
                Some(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        refusals.extend(refusal.filter(|_| variants.len() == kept).map(|reason| (method, reason)));
        all.extend(planned);
    }
    if variants.is_empty() {
        let reason =
            refusals.first().map_or("it needs a test set, picking or noise", |(_, reason)| reason);
        bad_input!("nothing can be certified: {reason}");
    }
    let all: Vec<Variant> = all.into_iter().map(|(variant, _)| variant).collect();
    let mut warnings = experiment.sweep.unused_among(&all);
    warnings.extend(
        refusals
            .iter()
            .map(|(method, reason)| format!("{} is not tried: {reason}", method.bound())),
    );
    Ok(Tried { variants, warnings })
}

fn has_own_training(variant: &Variant) -> bool {
    OWN_TRAINING.iter().any(|key| variant.settings.get(key).is_some())
}

/// Whether the user's settings leave room for `method`.
fn suits(method: Method, variant: &Variant) -> bool {
    let settings = &variant.settings;
    let picks = keys::in_section("pick").any(|key| settings.get(key).is_some());
    let is_zero = |key| settings.get(key).is_some_and(|it| it.value.clone().try_into() == Ok(0.0));
    match method {
        Method::Holdout => !is_zero("data.test_fraction") && !is_zero("data.test_size"),
        Method::Picking => picks || !has_own_training(variant),
        Method::Sgld => !picks && settings.text("optimizer.kind") != Some("sgd"),
    }
}

struct Planner<'a> {
    experiment: &'a Experiment,
    loader: &'a Loader,
    /// Of the source with no row left out. No setting may depend on more of it than its size.
    whole: Arc<DataFacts>,
    /// Whether the source has no test set of its own.
    splits: bool,
    /// Settings rest on the rows that a run does not count, so no repeat of it may count those.
    data_seed: u64,
}

impl Planner<'_> {
    /// The variants of `method` around the user's `own`, each with its repeats.
    fn plan(&self, method: Method, own: &[Variant]) -> Result<Vec<(Variant, Vec<Run>)>> {
        let mut planned: Vec<(Variant, Vec<Run>)> = Vec::new();
        for own in own.iter().filter(|variant| suits(method, variant)) {
            for mut variant in self.completed(method, own)? {
                let case = variant.case.iter().map(|case| format!("-{case}"));
                variant.case = Some(method.name().to_owned() + &case.collect::<String>());
                let first = self.experiment.runs_of([variant.clone()], self.loader)?.swap_remove(0);
                let points = if method == Method::Sgld {
                    recipes::grid_around(&variant, &first)
                } else {
                    vec![variant]
                };
                for point in points {
                    let runs = self.experiment.runs_of([point.clone()], self.loader)?;
                    if planned.iter().all(|(_, known)| known[0].identity != runs[0].identity) {
                        planned.push((point, runs));
                    }
                }
            }
        }
        Ok(planned)
    }

    /// `own`, with whatever it leaves unsaid chosen from the size and the shape of the data.
    fn completed(&self, method: Method, own: &Variant) -> Result<Vec<Variant>> {
        let mut own = under(if method == Method::Holdout { recipes::EVERY_ROW } else { "" }, own)?
            .swap_remove(0);
        own.set("data.seed", self.data_seed as i64, PLACE);
        let is_split =
            ["data.test_fraction", "data.fold"].iter().any(|key| own.settings.get(key).is_some());
        if !self.splits || is_split {
            return self.with_recipe(method, own);
        } else if method != Method::Holdout {
            own.set("data.test_fraction", 0.0, PLACE);
            return self.with_recipe(method, own);
        }
        let mut variants = Vec::new();
        for &(share, folds) in recipes::splits(&self.whole) {
            for fold in 1..=folds {
                own.sweep("data.test_fraction", share, PLACE);
                own.sweep("data.fold", fold, PLACE);
                variants.extend(self.with_recipe(method, own.clone())?);
            }
        }
        Ok(variants)
    }

    fn with_recipe(&self, method: Method, own: Variant) -> Result<Vec<Variant>> {
        let (config, facts) = facts(&own, self.loader)?;
        let recipe = match own.settings.text("optimizer.kind") {
            _ if !has_own_training(&own) => recipes::of(method, &config, &facts),
            None | Some("sgld") => recipes::of(Method::Sgld, &config, &facts),
            Some(_) => recipes::for_own_optimizer(),
        };
        let has_model =
            ["model.kind", "model.layers"].iter().any(|key| own.settings.get(key).is_some());
        under(&if has_model { recipe.shared } else { recipe.shared + &recipe.cases }, &own)
    }

    /// Why `run` cannot be certified by `method`, if it cannot.
    fn refusal(&self, method: Method, run: &Run) -> Option<String> {
        if run.data.independence.group != self.whole.independence.group {
            return Some(
                "its rows do not show which column makes the groups; set data.group".into(),
            );
        }
        match before_training(run).into_iter().find(|bound| bound.id == method.bound()) {
            Some(bound) if bound.standing == Standing::Certified => None,
            bound => Some(
                bound.and_then(|bound| bound.reason).unwrap_or("the run takes no steps".into()),
            ),
        }
    }
}

/// Each case of the config `defaults`, with the settings of `own` laid over it.
fn under(defaults: &str, own: &Variant) -> Result<Vec<Variant>> {
    let lay = |mut variant: Variant| {
        variant.settings.lay(&own.settings);
        let cases: Vec<_> = own.case.iter().chain(&variant.case).cloned().collect();
        let case = (!cases.is_empty()).then(|| cases.join("-"));
        Variant { case, swept: own.swept.clone(), ..variant }
    };
    Ok(Sweep::parse(defaults, PLACE, Path::new(""))?.variants()?.map(lay).collect())
}

fn facts(variant: &Variant, loader: &Loader) -> Result<(DataConfig, Arc<DataFacts>)> {
    let mut reader = Reader::new(&variant.settings);
    let seed = reader.count("seed", 0, 0)?;
    loader.resolve(&mut reader, seed as u64)
}

/// Refuses runs whose errors would not be on the same examples.
fn check_same_data<'a>(planned: impl Iterator<Item = &'a (Variant, Vec<Run>)>) -> Result<()> {
    let distribution = |run: &Run| {
        let DataConfig { classes, label_noise, inputs, .. } = run.config.data.clone();
        (run.data.content.clone(), classes, label_noise, inputs)
    };
    let runs: Vec<&Run> = planned.map(|(_, runs)| &runs[0]).collect();
    if let Some(other) = runs.iter().find(|run| distribution(run) != distribution(runs[0])) {
        bad_input!(
            "{} and {} learn from different data, so neither is the better; choose one with \
             --case or --set",
            runs[0].name,
            other.name
        );
    }
    Ok(())
}
