//! What a topic returns: its statement, its numbers and its figure.

use std::fmt;

use serde_json::{Value, json};

use crate::analysis::Table;
use crate::base::names::rounded_up;
use crate::figure::{Figure, Panel};

/// What a topic found. It displays as `gengap theory` prints it.
#[derive(Clone, Debug)]
pub struct Lesson {
    /// The result, in a few lines.
    pub statement: &'static str,
    /// The inputs, by their flags' names.
    pub inputs: Value,
    /// Its numbers, in the order that they are printed.
    pub findings: Vec<Finding>,
    /// What was left out or cut down for these inputs.
    pub notes: Vec<String>,
    /// What it showed, with the keys of findings in braces. [`Self::conclusion`] fills them in.
    template: &'static str,
    /// Named after the topic.
    pub figure: Figure,
}

/// One number of a lesson.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Its place in the JSON, with dots between the levels.
    pub key: String,
    /// What it is, in words.
    pub meaning: String,
    /// `None` if it was not simulated, does not apply, or is too large for a float.
    pub value: Option<f64>,
    /// Whether it is an upper limit, and so is printed rounded up.
    pub is_limit: bool,
}

impl Lesson {
    pub(super) fn new(
        topic: &str,
        [statement, template]: [&'static str; 2],
        inputs: &impl serde::Serialize,
        panels: Vec<Panel>,
    ) -> Self {
        let figure = Figure::new(topic, panels);
        Self {
            statement,
            inputs: json!(inputs),
            findings: Vec::new(),
            notes: Vec::new(),
            template,
            figure,
        }
    }

    pub(super) fn with(
        self,
        key: impl Into<String>,
        value: f64,
        meaning: impl Into<String>,
    ) -> Self {
        self.with_finding(key.into(), value, meaning.into(), false)
    }

    /// Adds a bound, or a number of examples that suffices.
    pub(super) fn with_limit(
        self,
        key: impl Into<String>,
        value: f64,
        meaning: impl Into<String>,
    ) -> Self {
        self.with_finding(key.into(), value, meaning.into(), true)
    }

    fn with_finding(mut self, key: String, value: f64, meaning: String, is_limit: bool) -> Self {
        let value = value.is_finite().then_some(value);
        self.findings.push(Finding { key, meaning, value, is_limit });
        self
    }

    pub(super) fn noting(mut self, applies: bool, note: impl Into<String>) -> Self {
        self.notes.extend(applies.then(|| note.into()));
        self
    }

    /// The value of the finding with this `key`.
    pub fn get(&self, key: &str) -> Option<f64> {
        self.findings.iter().find(|finding| finding.key == key)?.value
    }

    /// A sentence on what it showed.
    pub fn conclusion(&self) -> String {
        let fill = |sentence: String, finding: &Finding| {
            let text = finding.text().unwrap_or_else(|| "(not worked out)".into());
            sentence.replace(&format!("{{{}}}", finding.key), &text)
        };
        self.findings.iter().fold(self.template.to_owned(), fill)
    }

    /// What `--json` prints.
    pub fn to_json(&self) -> Value {
        let mut object = json!({ "topic": self.figure.name, "inputs": self.inputs });
        for Finding { key, value, .. } in &self.findings {
            let place = key.split('.').fold(&mut object, |object, level| &mut object[level]);
            *place = value.and_then(whole).map_or(json!(value), Value::from);
        }
        object["conclusion"] = json!(self.conclusion());
        object["notes"] = json!(self.notes);
        object
    }
}

#[cfg(test)]
impl std::ops::Index<&str> for Lesson {
    type Output = f64;

    fn index(&self, key: &str) -> &f64 {
        self.findings
            .iter()
            .find(|finding| finding.key == key)
            .and_then(|finding| finding.value.as_ref())
            .expect(key)
    }
}

impl fmt::Display for Lesson {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}\n", self.statement)?;
        let inputs = self.inputs.as_object().into_iter().flatten();
        let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let flags: Vec<_> = inputs
            .map(|(name, value)| format!("--{} {}", name.replace('_', "-"), shown(value)))
            .collect();
        writeln!(out, "With {}:\n", flags.join(" "))?;
        let width =
            self.findings.iter().map(|finding| finding.meaning.chars().count()).max().unwrap_or(0);
        for finding in &self.findings {
            let text = finding.text().unwrap_or_else(|| "-".into());
            writeln!(out, "  {:width$}  {text:>10}", finding.meaning)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "\n{note}"))?;
        let mut conclusion = Table::new("");
        conclusion.text(0, &self.conclusion());
        write!(out, "\n{conclusion}")
    }
}

impl Finding {
    fn text(&self) -> Option<String> {
        self.value.map(|value| {
            if self.is_limit { rounded_up(value, four_digits) } else { four_digits(value) }
        })
    }
}

fn whole(value: f64) -> Option<i64> {
    (value.fract() == 0.0 && value.abs() < 1e15).then_some(value as i64)
}

fn four_digits(value: f64) -> String {
    match whole(value) {
        Some(whole) => whole.to_string(),
        None if (1e-3..1e6).contains(&value.abs()) => {
            format!("{value:.*}", (3.0 - value.abs().log10().floor()).max(0.0) as usize)
        }
        None => format!("{value:.3e}"),
    }
}
