//! A config with the caller's changes to it, and the points that its cases and sweeps spell out.

use std::collections::HashSet;
use std::path::Path;

use toml::Value;

use super::document::{Axis, Document, Overlay, check_key};
use super::keys;
use super::values::{Origin, Setting, Settings, overrides};
use crate::base::error::{Result, bad_input, nearest};

/// Larger sweeps are refused before any of their runs is planned.
pub const MAX_RUNS: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct Sweep {
    /// Before any key was unset.
    as_written: Document,
    document: Document,
    changes: Overlay,
    /// Empty for all of them.
    chosen_cases: Vec<String>,
}

/// One point of the sweep: the settings that its repeats share.
#[derive(Clone, Debug)]
pub struct Variant {
    pub case: Option<String>,
    /// The swept keys that this variant uses, with their values.
    pub swept: Vec<(String, Value)>,
    pub settings: Settings,
}

impl Sweep {
    /// `source` names the text in messages, and relative paths in it start from `folder`.
    pub fn parse(text: &str, source: &str, folder: &Path) -> Result<Self> {
        let document = Document::parse(text, source, folder)?;
        Ok(Self { as_written: document.clone(), document, ..Self::default() })
    }

    /// Gives `key` this value, unless the config sets it. `place` says who did, for messages.
    pub fn set_default(&mut self, key: &str, value: &str, place: String) {
        let setting = Setting { value: value.into(), origin: Origin::named(place) };
        self.document.base.settings.0.entry(key.to_owned()).or_insert(setting);
    }

    pub fn set(mut self, assignment: &str) -> Result<Self> {
        let (key, setting) = parse_assignment(assignment, "--set")?;
        self.changes.settings.set(&key, setting);
        Ok(self)
    }

    pub fn add_axis(mut self, assignment: &str) -> Result<Self> {
        let (key, list) = parse_assignment(assignment, "--sweep")?;
        replace_axis(&mut self.changes.sweep, Axis::new(key, list)?);
        Ok(self)
    }

    pub fn unset(mut self, key: &str) -> Result<Self> {
        if !(keys::is_section(key) || ["sweep", "case"].contains(&key)) {
            check_key(key.strip_prefix("sweep.").unwrap_or(key), "--unset")?;
        }
        let kept = |other: &str| {
            !other.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let Document { base, cases } = &mut self.document;
        cases.retain(|_| kept("case"));
        for layer in std::iter::once(base).chain(cases.iter_mut().map(|(_, layer)| layer)) {
            layer.settings.0.retain(|other, _| kept(other));
            layer.sweep.retain(|axis| kept(&axis.key) && kept(&format!("sweep.{}", axis.key)));
        }
        Ok(self)
    }

    pub fn case(mut self, name: &str) -> Result<Self> {
        match nearest(name, self.document.cases.iter().map(|(case, _)| case.as_str())) {
            Some(case) if case == name => self.chosen_cases.push(name.to_owned()),
            Some(case) => bad_input!("--case: there is no case `{name}`; the nearest is `{case}`"),
            None => bad_input!("--case: there is no case `{name}`, since the config has no cases"),
        }
        Ok(self)
    }

    /// The settings outside any case or sweep.
    pub fn shared(&self) -> Settings {
        let mut settings = self.document.base.settings.clone();
        settings.lay(&self.changes.settings);
        settings
    }

    /// Every point of every chosen case. They are made one at a time, since there may be very many.
    pub fn variants(&self) -> Result<impl Iterator<Item = Variant>> {
        expand(&self.document, &self.changes, &self.chosen_cases)
    }

    /// Refuses a key of the file that no run uses, and returns a warning for each such key among
    /// the changes.
    pub fn check_unused(&self) -> Result<Vec<String>> {
        let unchanged = Overlay::default();
        // A file is not at fault for a key that only the caller's changes or choice of cases leave
        // unused.
        let of_the_file = [(&self.document, &self.changes), (&self.as_written, &unchanged)];
        let mut seen = HashSet::new();
        for (key, origin) in
            self.document.overlays().flat_map(Overlay::keys).filter(|&(key, _)| seen.insert(key))
        {
            let variants = of_the_file
                .iter()
                .flat_map(|(document, changes)| expand(document, changes, &[]))
                .flatten();
            if let Some(complaint) = unused(key, origin, variants) {
                bad_input!("{complaint}");
            }
        }
        let warning = |(key, origin)| unused(key, origin, self.variants().into_iter().flatten());
        Ok(self.changes.keys().filter_map(warning).collect())
    }

    /// A warning for each key that none of `variants` uses, for a caller that has made its own.
    pub fn unused_among(&self, variants: &[Variant]) -> Vec<String> {
        let keys = self.document.overlays().chain([&self.changes]).flat_map(Overlay::keys);
        keys.filter_map(|(key, origin)| unused(key, origin, variants.iter().cloned())).collect()
    }
}

/// What to say if none of `variants` uses `key`.
fn unused(
    key: &str,
    origin: &Origin,
    mut variants: impl Iterator<Item = Variant>,
) -> Option<String> {
    let only = keys::find(key)?.only.as_ref()?;
    let used = variants.any(|variant| (only.test)(&variant.settings));
    (!used)
        .then(|| format!("{}: no run uses {key}; it applies only to {}", origin.place, only.runs))
}

fn expand<'a>(
    Document { base, cases }: &'a Document,
    changes: &'a Overlay,
    chosen: &[String],
) -> Result<impl Iterator<Item = Variant> + use<'a>> {
    let mut grids: Vec<Grid> =
        (cases.iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(name)))
            .map(|(name, case)| Grid::new(Some(name), &[base, case], changes))
            .collect();
    if cases.is_empty() {
        grids.push(Grid::new(None, &[base], changes));
    }
    if grids.iter().fold(0usize, |points, grid| points.saturating_add(grid.points())) > MAX_RUNS {
        bad_input!("the sweep has more than the limit of {MAX_RUNS} runs");
    }
    Ok(grids.into_iter().flat_map(|grid| (0..grid.points()).map(move |point| grid.variant(point))))
}

/// One case crossed with its sweeps.
struct Grid<'a> {
    case: Option<&'a String>,
    weaker: Settings,
    axes: Vec<Axis>,
    stronger: &'a Settings,
}

impl<'a> Grid<'a> {
    fn new(case: Option<&'a String>, layers: &[&Overlay], changes: &'a Overlay) -> Self {
        let mut weaker = Settings::default();
        let mut axes = Vec::new();
        layers.iter().for_each(|layer| weaker.lay(&layer.settings));
        for axis in layers.iter().chain([&changes]).flat_map(|layer| &layer.sweep) {
            replace_axis(&mut axes, axis.clone());
        }
        axes.retain(|axis| !changes.settings.0.keys().any(|key| overrides(key, &axis.key)));
        Self { case, weaker, axes, stronger: &changes.settings }
    }

    fn points(&self) -> usize {
        self.axes.iter().fold(1, |points, axis| points.saturating_mul(axis.values.len()))
    }

    /// The last axis changes fastest.
    fn variant(&self, point: usize) -> Variant {
        let mut settings = self.weaker.clone();
        let mut swept = Vec::new();
        let mut stride = self.points();
        for axis in &self.axes {
            stride /= axis.values.len();
            let setting = &axis.values[point / stride % axis.values.len()];
            settings.set(&axis.key, setting.clone());
            swept.push((axis.key.clone(), setting.value.clone()));
        }
        settings.lay(self.stronger);
        swept.retain(|(key, _)| key != "seed" && keys::applies(key, &settings));
        Variant { case: self.case.cloned(), swept, settings }
    }
}

impl Variant {
    /// As [`Self::set`], and names the runs by it.
    pub fn sweep(&mut self, key: &str, value: impl Into<Value>, place: &str) {
        let value = value.into();
        self.set(key, value.clone(), place);
        self.swept.retain(|(other, _)| other != key);
        self.swept.push((key.to_owned(), value));
    }

    /// Overrides `key`. `place` says who did, for messages.
    pub fn set(&mut self, key: &str, value: impl Into<Value>, place: &str) {
        self.settings.set(key, Setting { value: value.into(), origin: Origin::named(place) });
    }
}

fn replace_axis(axes: &mut Vec<Axis>, axis: Axis) {
    axes.retain(|other| !overrides(&axis.key, &other.key));
    axes.push(axis);
}

fn parse_assignment(assignment: &str, flag: &str) -> Result<(String, Setting)> {
    let Some((key, text)) = assignment.split_once('=').map(|(key, text)| (key.trim(), text.trim()))
    else {
        bad_input!("{flag} {assignment}: write KEY=VALUE");
    };
    if let Some((key, value)) = keys::switched_on_by(key)
        && text == "{}"
    {
        return Ok((key.to_owned(), Setting { value, origin: Origin::named(flag) }));
    }
    check_key(key, flag)?;
    let word = |text: &str| text.parse::<Value>().unwrap_or_else(|_| text.into());
    // A shell strips the quotes from ["sgd", "sgld"], so bare words are strings inside a flat list
    // too.
    let flat_list = text
        .strip_prefix('[')
        .and_then(|text| text.strip_suffix(']'))
        .filter(|text| !text.contains(['[', '{']));
    let value = match (text.parse::<Value>(), flat_list) {
        (Ok(value), _) => value,
        (Err(_), Some(items)) => Value::Array(items.split(',').map(str::trim).map(word).collect()),
        (Err(error), None) if text.starts_with(['[', '{']) => {
            bad_input!("{flag} {assignment}: {}", error.message())
        }
        (Err(_), None) => text.into(),
    };
    Ok((key.to_owned(), Setting { value, origin: Origin::named(flag) }))
}
