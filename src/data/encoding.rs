//! Turns a table's columns into inputs of one scale. Every statistic comes from the rows set aside,
//! or from the user.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

mod notes;

use super::columns::{Column, folded};
use super::config::{Declared, TableConfig};
use super::formats::{Header, Rows, Sparse};
use super::texts::Texts;
use crate::base::error::{Result, bad_input};

/// A standardised input is clamped to this, so that an outlier that the rows set aside missed
/// cannot wreck training.
const DEVIATIONS: f64 = 10.0;
/// Only this many of a column's commonest categories get an input.
const MAX_CATEGORIES: usize = 200;

/// `(value - centre) / unit`, clamped to `±limit`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub centre: f64,
    pub unit: f64,
    pub limit: Option<f64>,
}

impl Scale {
    pub const NONE: Self = Self { centre: 0.0, unit: 1.0, limit: None };

    fn of_range([low, high]: [f64; 2]) -> Self {
        Self { centre: (low + high) / 2.0, unit: (high - low) / 2.0, limit: Some(1.0) }
    }

    fn standardising(values: &[f64], limit: Option<f64>) -> Self {
        let known = || values.iter().filter(|value| !value.is_nan());
        let count = known().count().max(1) as f64;
        let centre = known().sum::<f64>() / count;
        let deviation = (known().map(|value| (value - centre).powi(2)).sum::<f64>() / count).sqrt();
        let varies = known().any(|value| Some(value) != known().next()) && deviation > 0.0;
        Self { centre, unit: if varies { deviation } else { centre.abs().max(1.0) }, limit }
    }

    pub fn apply(self, value: f64) -> f32 {
        let limit = self.limit.unwrap_or(f32::MAX.into());
        ((value - self.centre) / self.unit).clamp(-limit, limit) as f32
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Rule {
    /// A missing value becomes 0, and with `flag_missing` a second input says so.
    Number {
        scale: Scale,
        flag_missing: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unit: Option<String>,
        /// Rising values. Between each and the next, one more input climbs from -1 to 1.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        knots: Vec<f64>,
    },
    /// An input for each. Any other text, or none, leaves them all 0.
    Categories { names: Vec<String>, exact: bool },
}

impl Rule {
    fn width(&self) -> usize {
        match self {
            Self::Number { flag_missing, knots, .. } => {
                1 + usize::from(*flag_missing) + knots.len().saturating_sub(1)
            }
            Self::Categories { names, .. } => names.len(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoding {
    pub header: Header,
    sparse: bool,
    /// For a sparse source, the share of its rows that have the index 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    zero_share: Option<f64>,
    /// By column name, in the order of the model's inputs.
    columns: Vec<(String, Rule)>,
    /// Of a regression's targets.
    pub target: Option<Scale>,
}

impl TableConfig {
    fn declared(&self, column: &Column) -> Option<&Declared> {
        self.columns.get(&folded(&column.name))
    }

    /// Whether the encoding of `rows` needs any statistic.
    pub(super) fn needs_statistics(&self, rows: &Rows, regress: bool) -> bool {
        let needs = |column: &Column| match self.declared(column) {
            Some(Declared::Range(_) | Declared::Categories(_)) => false,
            _ => !column.is_id && (column.texts.is_some() || !self.unscaled),
        };
        !rows.columns.is_empty()
            && (rows.sparse.is_some()
                || self.bins.is_some()
                || rows.columns.iter().any(needs)
                || (regress && needs(&rows.label)))
    }

    fn scale(&self, column: &Column, aside: &[f64], limit: Option<f64>) -> Scale {
        match self.declared(column) {
            Some(&Declared::Range(range)) => Scale::of_range(range),
            _ if self.unscaled => Scale::NONE,
            _ => Scale::standardising(aside, limit),
        }
    }

    fn rule(&self, column: &Column, aside: &[f64]) -> Rule {
        match (self.declared(column), &column.texts) {
            (Some(Declared::Categories(names)), _) => {
                Rule::Categories { names: names.clone(), exact: true }
            }
            (_, Some(texts)) => {
                Rule::Categories { names: commonest(texts, aside), exact: texts.exact }
            }
            (_, None) => Rule::Number {
                scale: self.scale(column, aside, Some(DEVIATIONS)),
                flag_missing: aside.iter().any(|value| value.is_nan()),
                unit: column.unit.clone(),
                knots: self.bins.map_or(Vec::new(), |bins| knots(aside, bins)),
            },
        }
    }
}

/// The edges of up to so many `bins` that hold about equally many of `cells`. None if one bin would do.
fn knots(cells: &[f64], bins: usize) -> Vec<f64> {
    let mut sorted: Vec<f64> = cells.iter().copied().filter(|cell| !cell.is_nan()).collect();
    sorted.sort_by(f64::total_cmp);
    // A value that most rows share, as 0 often is, must leave bins for the others.
    let runs = sorted.chunk_by(|one, next| one == next);
    let distinct = runs.clone().count();
    let thinned: Vec<f64> =
        runs.flat_map(|run| run.iter().take(sorted.len().div_ceil(4 * bins))).copied().collect();
    if distinct < 3 {
        return Vec::new();
    }
    let mut knots: Vec<f64> =
        (0..=bins).map(|bin| thinned[bin * (thinned.len() - 1) / bins]).collect();
    knots.dedup();
    knots
}

fn commonest(texts: &Texts, cells: &[f64]) -> Vec<String> {
    let mut counts = BTreeMap::new();
    for &cell in cells.iter().filter(|cell| !cell.is_nan()) {
        *counts.entry(texts.key(&texts.names[cell as usize])).or_insert(0) += 1;
    }
    let mut names: Vec<&String> = counts.keys().collect();
    names.sort_by_key(|name| std::cmp::Reverse(counts[*name]));
    names.truncate(MAX_CATEGORIES);
    names.sort();
    names.into_iter().cloned().collect()
}

impl Encoding {
    /// Encodes the columns `inputs`. `None` for images, which need no encoding.
    pub fn fit(
        rows: &Rows,
        inputs: &[usize],
        aside: &[u32],
        config: &TableConfig,
        regress: bool,
    ) -> Result<Option<Self>> {
        if rows.columns.is_empty() {
            return Ok(None);
        }
        let is_column = |name: &&String| {
            rows.columns.iter().chain([&rows.label]).any(|it| folded(&it.name) == **name)
        };
        if let Some(name) = config.columns.keys().find(|name| !is_column(name)) {
            bad_input!("data.columns declares `{name}`, which is not a column in use");
        }
        let cells = rows.cells(aside)?;
        // A sparse file's width is a statistic too.
        let shown =
            |cells: &Vec<f64>| rows.sparse.is_none() || cells.iter().any(|&cell| cell != 0.0);
        let kept = cells.iter().position(shown).unwrap_or(0)
            ..cells.iter().rposition(shown).map_or(0, |last| last + 1);
        let used =
            inputs.iter().filter(|at| kept.contains(at)).map(|&at| (&rows.columns[at], &cells[at]));
        let targets: Vec<f64> = aside.iter().map(|&row| rows.labels[row as usize]).collect();
        let encoding = Self {
            columns: used
                .map(|(column, cells)| (column.name.clone(), config.rule(column, cells)))
                .collect(),
            target: regress.then(|| config.scale(&rows.label, &targets, None)),
            header: rows.header.clone().unwrap_or_else(|| Header::unnamed(&rows.columns)),
            sparse: rows.sparse.is_some(),
            zero_share: rows.sparse.map(|sparse| sparse.zero_share),
        };
        if encoding.width() == 0 {
            bad_input!(
                "the {} rows set aside show no input to learn from; raise data.set_aside",
                aside.len()
            );
        }
        Ok(Some(encoding))
    }

    pub fn width(&self) -> usize {
        self.columns.iter().map(|(_, rule)| rule.width()).sum()
    }

    /// The columns that new rows need.
    pub fn needed(&self) -> Vec<Column> {
        let column = |(name, rule): &(String, Rule)| {
            let named = Column { name: name.clone(), ..Column::default() };
            match rule {
                Rule::Number { unit, .. } => Column { unit: unit.clone(), ..named },
                Rule::Categories { names, exact } => {
                    Column { texts: Some(Texts::new(*exact, names)), ..named }
                }
            }
        };
        self.columns.iter().map(column).collect()
    }

    /// The indices of a sparse source.
    pub fn sparse(&self) -> Option<Sparse> {
        // Format 1 shows only whether the index 0 was in use.
        let uses_zero = self.columns.first().is_some_and(|(name, _)| name == "0");
        let zero_share = self.zero_share.unwrap_or(if uses_zero { f64::EPSILON } else { 0.0 });
        self.sparse.then_some(Sparse { width: self.header.names.len(), zero_share })
    }

    /// `rows` have all the columns that are [`Self::needed`].
    pub fn encoder(&self, rows: &Rows) -> Encoder {
        let places: BTreeMap<&String, usize> =
            rows.columns.iter().map(|column| &column.name).zip(0..).collect();
        let bind = |(name, rule): &(String, Rule)| {
            let at = places[name];
            let mut inputs = Vec::new();
            if let (Rule::Categories { names, .. }, Some(texts)) = (rule, &rows.columns[at].texts) {
                inputs.resize(texts.names.len(), None);
                let found = names
                    .iter()
                    .enumerate()
                    .filter_map(|(input, name)| Some((texts.find(name)?, input)));
                found.for_each(|(text, input)| inputs[text] = Some(input));
            }
            (at, inputs)
        };
        Encoder { bound: self.columns.iter().map(bind).collect(), encoding: self.clone() }
    }
}

/// An encoding, matched to the columns of one source.
pub struct Encoder {
    pub encoding: Encoding,
    /// For each rule, its column's place in a row and the input that each of the column's texts
    /// sets.
    bound: Vec<(usize, Vec<Option<usize>>)>,
}

impl Encoder {
    pub fn encode(&self, cells: &[f64], inputs: &mut [f32]) {
        inputs.fill(0.0);
        let mut first = 0;
        for ((_, rule), (at, places)) in self.encoding.columns.iter().zip(&self.bound) {
            match (rule, cells[*at]) {
                (Rule::Number { flag_missing: true, .. }, cell) if cell.is_nan() => {
                    inputs[first + 1] = 1.0
                }
                (_, cell) if cell.is_nan() => {}
                (Rule::Number { scale, flag_missing, knots, .. }, cell) => {
                    inputs[first] = scale.apply(cell);
                    let ramps = &mut inputs[first + 1 + usize::from(*flag_missing)..];
                    for (input, &ends) in ramps.iter_mut().zip(knots.array_windows()) {
                        *input = Scale::of_range(ends).apply(cell);
                    }
                }
                (Rule::Categories { .. }, cell) => {
                    places
                        .get(cell as usize)
                        .into_iter()
                        .flatten()
                        .for_each(|place| inputs[first + place] = 1.0);
                }
            }
            first += rule.width();
        }
    }
}
