//! The runs of a folder as settings with repeats, and the keys that tell those settings apart.
//!
//! A folder may gather runs from several commands, so this goes by the runs' configs as well as by
//! what was swept.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use serde_json::{Map, Value};

use super::Time;
use crate::analysis::{Pooled, Repeats};
use crate::base::names;
use crate::store::{Status, Summary};

pub struct Study<'a> {
    pub folder: &'a Path,
    pub time: Time,
    /// By case, then by the values of their axes.
    pub settings: Vec<NamedSetting<'a>>,
}

/// A setting, with the name and the place that it has among the others.
pub struct NamedSetting<'a> {
    pub repeats: Repeats<'a>,
    /// Its case, after its experiment's name if the folder has several.
    pub family: String,
    /// The keys that vary within its family, with its values.
    pub axes: Map<String, Value>,
    /// No two settings have the same.
    pub label: String,
    /// The dotted keys of its config that bear on its results.
    pub config: Map<String, Value>,
}

/// Settings that differ only in one key, in the order of its values.
pub struct Slice<'a> {
    pub label: String,
    pub settings: Vec<&'a NamedSetting<'a>>,
}

/// `config` by dotted keys. A schedule stays one value.
pub fn flattened(config: &Value) -> impl Iterator<Item = (String, &Value)> {
    config.as_object().into_iter().flatten().flat_map(|(section, value)| match value.as_object() {
        Some(entries) => {
            entries.iter().map(|(name, value)| (format!("{section}.{name}"), value)).collect()
        }
        None => vec![(section.clone(), value)],
    })
}

/// The keys that set the bounds' level, and have no effect on training.
pub const LEVEL_KEYS: [&str; 2] = ["bounds.delta", "bounds.trials"];

/// Whether `key` is part of the setting that `runs` are the repeats of.
fn describes(runs: &[&Summary], key: &str) -> bool {
    match key {
        // A data seed that follows the run's differs between repeats.
        "data.seed" => runs.iter().any(|run| run.setting(key) != run.setting("seed")),
        // Unless it is swept, this follows the number of runs in whichever command came last.
        "bounds.trials" => runs[0].swept.contains_key(key),
        "bounds.delta" => runs.iter().all(|run| run.setting(key) == runs[0].setting(key)),
        _ => bears_on_results(key),
    }
}

fn bears_on_results(key: &str) -> bool {
    key.split_once('.')
        .is_some_and(|(section, _)| !["log", "measure", "published"].contains(&section))
}

pub fn seed(run: &Summary) -> u64 {
    run.setting("seed").and_then(Value::as_u64).unwrap_or(0)
}

pub fn text<'a>(run: &'a Summary, key: &str) -> Option<&'a str> {
    run.setting(key)?.as_str()
}

/// The first of each of `items` that are equal.
pub fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// Numbers by size, lists entry by entry, and all else by its text.
pub fn compare(one: &Value, other: &Value) -> Ordering {
    match (one, other) {
        (Value::Number(a), Value::Number(b)) => {
            a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(Ordering::Equal)
        }
        (Value::Array(a), Value::Array(b)) => compare_in_turn(a, b),
        _ => (!one.is_number(), one.to_string()).cmp(&(!other.is_number(), other.to_string())),
    }
}

fn compare_in_turn<'a>(
    one: impl IntoIterator<Item = &'a Value>,
    other: impl IntoIterator<Item = &'a Value>,
) -> Ordering {
    let mut one = one.into_iter();
    let mut other = other.into_iter();
    loop {
        match (one.next(), other.next()) {
            (Some(a), Some(b)) if compare(a, b).is_eq() => {}
            (Some(a), Some(b)) => return compare(a, b),
            (a, b) => return a.is_some().cmp(&b.is_some()),
        }
    }
}

impl<'a> Study<'a> {
    pub fn new(folder: &'a Path, runs: &[&'a Summary]) -> Self {
        let several = runs.iter().any(|run| text(run, "name") != text(runs[0], "name"));
        let setting = |mut repeats: Repeats<'a>| {
            repeats.runs.sort_by_key(|run| seed(run));
            let first = repeats.runs[0];
            let experiment = if several { text(first, "name") } else { None };
            let family: Vec<&str> = experiment.into_iter().chain(first.case.as_deref()).collect();
            let config = flattened(&first.config).filter(|(key, _)| describes(&repeats.runs, key));
            let config = config.map(|(key, value)| (key, value.clone())).collect();
            NamedSetting {
                family: family.join(": "),
                axes: Map::new(),
                label: String::new(),
                config,
                repeats,
            }
        };
        let mut settings: Vec<NamedSetting> =
            Repeats::of(runs.iter().copied()).into_iter().map(setting).collect();
        settings.sort_by(|a, b| a.family.cmp(&b.family));
        settings.chunk_by_mut(|a, b| a.family == b.family).for_each(arrange);
        Self { folder, time: Time::Steps, settings }
    }

    pub fn runs(&self) -> impl Iterator<Item = &'a Summary> {
        self.settings.iter().flat_map(|setting| setting.repeats.runs.iter().copied())
    }

    /// Every key that is an axis of some family.
    pub fn keys(&self) -> Vec<&str> {
        distinct(self.settings.iter().flat_map(|setting| setting.axes.keys().map(String::as_str)))
    }

    /// The lines that can be drawn along `key`.
    pub fn slices(&self, key: &str) -> Vec<Slice<'_>> {
        let without = |values: &Map<String, Value>| -> Map<String, Value> {
            values
                .iter()
                .filter(|(other, _)| *other != key)
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        };
        let mut slices: Vec<Slice> = Vec::new();
        let mut by_axes = HashMap::new();
        let mut by_config = HashMap::new();
        // Defaults may move with the key, so a sweep's points go by their axes. A point that the
        // sweep shares with another case was run only there, and joins by its config.
        let (swept, others): (Vec<_>, Vec<_>) =
            self.settings.iter().partition(|setting| setting.axes.contains_key(key));
        for setting in
            swept.into_iter().chain(others).filter(|setting| !setting.value(key).is_null())
        {
            let axes = without(&setting.axes);
            let config = without(&setting.config);
            let label = setting.label_for(&axes);
            let place = if setting.axes.contains_key(key) {
                let place = *by_axes.entry((&setting.family, axes)).or_insert(slices.len());
                by_config.entry(config).or_insert(place);
                place
            } else {
                *by_config.entry(config).or_insert(slices.len())
            };
            if place == slices.len() {
                slices.push(Slice { label, settings: Vec::new() });
            }
            slices[place].settings.push(setting);
        }
        slices.retain(|slice| {
            slice.settings.iter().any(|setting| setting.value(key) != slice.settings[0].value(key))
        });
        slices
            .iter_mut()
            .for_each(|slice| slice.settings.sort_by(|a, b| compare(a.value(key), b.value(key))));
        slices
    }

    /// Runs that did not finish, planned runs that never began, and holes in the sweep.
    pub fn absent(&self, unstarted: Vec<String>) -> Vec<String> {
        let unfinished =
            self.runs().filter(|run| run.status != Status::Finished).map(|run| match &run.error {
                Some(error) => format!("{}: {}: {error}", run.name, run.status),
                None => format!("{}: {} after {} steps", run.name, run.status, run.steps),
            });
        let holes = self
            .settings
            .chunk_by(|a, b| a.family == b.family)
            .flat_map(|family| self.holes(family));
        unfinished
            .chain(
                distinct(unstarted.into_iter().chain(holes))
                    .into_iter()
                    .map(|name| format!("{name}: not run")),
            )
            .collect()
    }

    /// The combinations of a family's swept values and seeds that have no run.
    fn holes(&self, family: &[NamedSetting]) -> Vec<String> {
        const MOST: usize = 10_000;
        let runs = || family.iter().flat_map(|setting| &setting.repeats.runs);
        let seeds: BTreeSet<u64> = runs().map(|run| seed(run)).collect();
        let present: HashSet<_> = runs().map(|run| (&run.swept, seed(run))).collect();
        let case = family[0].repeats.runs[0].case.as_deref();
        let mut holes = Vec::new();
        // A key that only some of the runs use splits the sweep into several grids.
        for keys in distinct(runs().map(|run| run.swept.keys().collect::<Vec<_>>())) {
            let mut points = vec![Map::new()];
            for &key in &keys {
                let on_grid = runs().filter(|run| run.swept.keys().eq(keys.iter().copied()));
                let values = distinct(on_grid.map(|run| &run.swept[key]));
                let extended = |point: &Map<_, _>, value: &Value| {
                    point.clone().into_iter().chain([(key.clone(), value.clone())]).collect()
                };
                points = points
                    .iter()
                    .flat_map(|point| values.iter().map(|value| extended(point, value)))
                    .take(MOST)
                    .collect();
            }
            for point in &points {
                let missing: Vec<u64> = seeds
                    .iter()
                    .copied()
                    .filter(|&seed| !present.contains(&(point, seed)))
                    .collect();
                if !missing.is_empty() && !self.ran_otherwise(family, point) {
                    holes.extend(
                        missing
                            .into_iter()
                            .map(|seed| names::folder(&names::label(case, point), seed)),
                    );
                }
            }
        }
        holes
    }

    /// Whether this point of `family` came out identical to a run with another name, and so was run
    /// only as that.
    fn ran_otherwise(&self, family: &[NamedSetting], point: &Map<String, Value>) -> bool {
        let agrees = |setting: &NamedSetting| {
            let expected =
                family[0].config.iter().map(|(key, value)| (key, point.get(key).unwrap_or(value)));
            expected.into_iter().all(|(key, value)| compare(setting.value(key), value).is_eq())
        };
        let renamed = |setting: &&NamedSetting| setting.family != family[0].family;
        self.settings.iter().filter(renamed).any(agrees)
    }
}

impl NamedSetting<'_> {
    /// Its family, if it has one, and the values of `axes`.
    fn label_for(&self, axes: &Map<String, Value>) -> String {
        names::label(if self.family.is_empty() { None } else { Some(&self.family) }, axes)
    }

    pub fn has_refuted_bound(&self) -> bool {
        Pooled::all(&self.repeats).iter().any(Pooled::is_refuted)
    }

    /// Null if the setting has no use for `key`.
    pub fn value(&self, key: &str) -> &Value {
        self.config.get(key).unwrap_or(&Value::Null)
    }
}

/// Gives the settings of one family their axes, their labels and their order.
fn arrange(family: &mut [NamedSetting]) {
    let runs = family.iter().flat_map(|setting| &setting.repeats.runs);
    let mut keys: Vec<String> =
        distinct(runs.flat_map(|run| run.swept.keys())).into_iter().cloned().collect();
    keys.retain(|key| bears_on_results(key));
    let kinds = |keys: &[String]| {
        family
            .iter()
            .map(|setting| keys.iter().map(|key| setting.value(key)).collect::<Vec<_>>())
            .collect::<HashSet<_>>()
            .len()
    };
    // Settings may also differ by a `--set`, or by an edit to the config. Defaults follow the keys
    // that precede them.
    while let told_apart = kinds(&keys)
        && told_apart < family.len()
    {
        let candidates = distinct(family.iter().flat_map(|setting| setting.config.keys()));
        let with = |key: &String| [&keys[..], std::slice::from_ref(key)].concat();
        match candidates.into_iter().map(with).min_by_key(|keys| Reverse(kinds(keys))) {
            Some(more) if kinds(&more) > told_apart => keys = more,
            _ => break,
        }
    }
    family.sort_by(|a, b| {
        compare_in_turn(keys.iter().map(|key| a.value(key)), keys.iter().map(|key| b.value(key)))
    });
    let mut uses = HashMap::new();
    for setting in family.iter_mut() {
        setting.axes = keys
            .iter()
            .filter_map(|key| Some((key.clone(), setting.config.get(key)?.clone())))
            .collect();
        setting.label = setting.label_for(&setting.axes);
        if setting.label.is_empty() {
            setting.label = text(setting.repeats.runs[0], "name").unwrap_or_default().to_owned();
        }
        *uses.entry(setting.label.clone()).or_insert(0) += 1;
    }
    // The same config on data that has changed.
    for setting in family.iter_mut().filter(|setting| uses[&setting.label] > 1) {
        setting.label += &format!(" ({:.6})", setting.repeats.runs[0].group);
    }
}
