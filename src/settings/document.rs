//! A TOML file taken apart into its layers: the settings of every run, the sweep, and the cases.

use std::collections::HashSet;
use std::path::Path;

use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::keys;
use super::values::{Origin, Setting, Settings, overrides};
use crate::base::error::{Error, Result, bad_input};

/// Settings, and lists of settings whose product is taken.
#[derive(Clone, Debug, Default)]
pub struct Overlay {
    pub settings: Settings,
    pub sweep: Vec<Axis>,
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub key: String,
    pub values: Vec<Setting>,
}

#[derive(Clone, Debug, Default)]
pub struct Document {
    pub base: Overlay,
    pub cases: Vec<(String, Overlay)>,
}

impl Document {
    /// `source` names the text in messages, and relative paths in it start from `folder`.
    pub fn parse(text: &str, source: &str, folder: &Path) -> Result<Self> {
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let parser = Parser { line_ends, source, folder };
        let syntax = |error: toml::de::Error| {
            let place = parser.origin(error.span().map_or(0, |span| span.start)).place;
            Error::Input(format!("{place}: not valid TOML\n{}", error.to_string().trim_end()))
        };
        let spanned = DeTable::parse(text).map_err(syntax)?.into_inner();
        let mut table: Table = text.parse().map_err(syntax)?;

        let mut cases: Vec<(String, Overlay)> = Vec::new();
        let mut names = HashSet::new();
        if let (Some(values), Some(list)) = (table.remove("case"), spanned.get("case")) {
            let origin = parser.origin(list.span().start);
            let not_cases = || {
                Error::Input(format!(
                    "{}: write each case under [[case]], with a name",
                    origin.place
                ))
            };
            let (Value::Array(values), DeValue::Array(list)) = (values, list.get_ref()) else {
                return Err(not_cases());
            };
            for (value, case) in values.into_iter().zip(list.iter()) {
                let (Value::Table(mut table), DeValue::Table(spanned)) = (value, case.get_ref())
                else {
                    return Err(not_cases());
                };
                let place = parser.origin(case.span().start).place;
                let name = match table.remove("name") {
                    Some(Value::String(name)) if !name.trim().is_empty() => name,
                    _ => bad_input!(r#"{place}: each case needs a name, like name = "wide""#),
                };
                if !names.insert(name.clone()) {
                    bad_input!("{place}: there is already a case named `{name}`");
                }
                cases.push((name, parser.overlay(table, spanned)?));
            }
        }
        Ok(Self { base: parser.overlay(table, &spanned)?, cases })
    }

    pub fn overlays(&self) -> impl Iterator<Item = &Overlay> {
        std::iter::once(&self.base).chain(self.cases.iter().map(|(_, layer)| layer))
    }
}

impl Overlay {
    /// Every key that the layer sets or sweeps, with where it does.
    pub fn keys(&self) -> impl Iterator<Item = (&str, &Origin)> {
        let set = self.settings.0.iter().map(|(key, setting)| (key.as_str(), &setting.origin));
        set.chain(self.sweep.iter().map(|axis| (axis.key.as_str(), &axis.values[0].origin)))
    }
}

impl Axis {
    pub fn new(key: String, list: Setting) -> Result<Self> {
        let place = &list.origin.place;
        if ["name", "description"].contains(&key.as_str()) {
            bad_input!("{place}: `{key}` cannot be swept");
        }
        let Some(values) = list.value.as_array().filter(|values| !values.is_empty()) else {
            bad_input!(
                "{place}: a sweep needs a list of one or more values for {key}, not {}",
                list.value
            );
        };
        let values = values
            .iter()
            .map(|value| Setting { value: value.clone(), origin: list.origin.clone() })
            .collect();
        Ok(Self { key, values })
    }
}

/// Checks that `key` is one that a config may hold.
pub fn check_key(key: &str, place: &str) -> Result<()> {
    match key.rsplit_once('.') {
        _ if keys::find(key).is_some() => Ok(()),
        Some((whole, _)) if keys::find(whole).is_some() => {
            bad_input!("{place}: `{key}` is part of a value; {whole} can only be replaced whole")
        }
        _ if keys::is_section(key) => {
            bad_input!("{place}: `{key}` is a section; set a key in it, as `{key}.KEY`")
        }
        _ => Err(keys::unknown(key, place)),
    }
}

struct Parser<'a> {
    line_ends: Vec<usize>,
    source: &'a str,
    folder: &'a Path,
}

impl Parser<'_> {
    fn origin(&self, offset: usize) -> Origin {
        let line = 1 + self.line_ends.partition_point(|&end| end < offset);
        Origin { place: format!("{}, line {line}", self.source), folder: self.folder.to_owned() }
    }

    fn overlay(&self, mut table: Table, spanned: &DeTable) -> Result<Overlay> {
        let mut layer = Overlay::default();
        if let (Some(values), Some(sweep)) = (table.remove("sweep"), spanned.get("sweep")) {
            let (Value::Table(values), DeValue::Table(spanned)) = (values, sweep.get_ref()) else {
                bad_input!(
                    "{}: write the sweep under [sweep], a list for each key",
                    self.origin(sweep.span().start).place
                );
            };
            let axes = self
                .entries("", values, spanned)?
                .into_iter()
                .map(|(key, list)| Axis::new(key, list));
            layer.sweep = axes.collect::<Result<_>>()?;
        }
        layer.settings.0.extend(self.entries("", table, spanned)?);
        Ok(layer)
    }

    /// The keys under `prefix`, in the order written.
    fn entries(
        &self,
        prefix: &str,
        table: Table,
        spanned: &DeTable,
    ) -> Result<Vec<(String, Setting)>> {
        let mut entries: Vec<(String, Setting)> = Vec::new();
        for (name, value) in table {
            let (written, inner) =
                spanned.get_key_value(name.as_str()).expect("both tables come from one text");
            let key = format!("{prefix}{name}");
            let origin = self.origin(written.span().start);
            let found = match (value, inner.get_ref()) {
                (Value::Table(table), DeValue::Table(spanned)) if keys::is_section(&key) => {
                    match keys::switched_on_by(&key) {
                        Some((key, value)) if table.is_empty() => {
                            vec![(key.to_owned(), Setting { value, origin })]
                        }
                        _ => self.entries(&format!("{key}."), table, spanned)?,
                    }
                }
                (value, _) => {
                    check_key(&key, &origin.place)?;
                    vec![(key, Setting { value, origin })]
                }
            };
            for (key, setting) in found {
                if let Some((other, _)) = entries.iter().find(|(other, _)| overrides(other, &key)) {
                    bad_input!(
                        "{}: {other} is set too; keep either that or {key}",
                        setting.origin.place
                    );
                }
                entries.push((key, setting));
            }
        }
        Ok(entries)
    }
}
