//! A source once it is read and checked: its values, its classes, and what runs ask of all its
//! rows.

use std::collections::{BTreeSet, HashMap};
use std::iter::zip;
use std::sync::Arc;

use rayon::prelude::*;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::columns::{folded, listed};
use super::config::TaskName;
use super::formats::Rows;
use super::groups::Identifier;
use super::matches::Matches;
use super::memo::Memo;
use super::patterns::Patterns;
use super::values::Values;
use crate::base::error::{Result, bad_input};
use crate::base::memory;

pub const MAX_CLASSES: usize = 10_000;

pub struct Source {
    /// With classes, each label is now a place in `classes`.
    pub rows: Rows,
    /// None for regression.
    pub classes: Vec<String>,
    pub patterns: Patterns,
    fingerprints: Memo<String>,
    identifiers: Memo<Identifier>,
    matches: Memo<Matches>,
}

impl Source {
    /// `name` is for messages.
    pub fn new(name: &str, mut rows: Rows, task: Option<TaskName>) -> Result<Self> {
        if rows.test_from == Some(0) || rows.labels.is_empty() {
            bad_input!("{name} has no rows with a label");
        }
        for column in rows.columns.iter().chain([&rows.label]).filter(|column| !column.is_id) {
            rows.notes.extend(column.texts.as_ref().and_then(|texts| texts.note(&column.name)));
            if let Some(unit) = &column.unit {
                rows.notes.push(format!("`{}` is read as numbers, in `{unit}`", column.name));
            }
        }
        let classes = number_classes(name, &mut rows, task)?;
        check_test_classes(name, &rows, &classes)?;
        let (missing, patterns) = rayon::join(|| count_missing(&rows), || Patterns::find(&rows));
        zip(&mut rows.columns, missing?).for_each(|(column, missing)| column.missing = missing);
        Ok(Self {
            patterns: patterns?,
            rows,
            classes,
            fingerprints: Memo::default(),
            identifiers: Memo::default(),
            matches: Memo::default(),
        })
    }

    pub fn class(&self, row: u32) -> usize {
        self.rows.labels[row as usize] as usize
    }

    /// The places of the values in a row that could be inputs: all but the IDs by name.
    pub fn offered(&self) -> Vec<usize> {
        let is_offered = |&at: &usize| self.rows.columns.get(at).is_none_or(|column| !column.is_id);
        (0..self.rows.shape.len()).filter(is_offered).collect()
    }

    pub fn identifier(&self, at: usize) -> Result<Arc<Identifier>> {
        self.identifiers.get(at.to_string(), || {
            memory::require(
                "finding the rows that share an ID",
                80.0 * self.rows.labels.len() as f64,
            )?;
            Identifier::of(&self.rows, at)
        })
    }

    /// The rows that match, for a model that reads `inputs`.
    pub fn matches(&self, inputs: &[usize]) -> Result<Arc<Matches>> {
        self.matches.get(key_of(inputs), || {
            let named = self.rows.columns.iter().enumerate().filter(|(_, column)| column.is_id);
            let ids = named.map(|(at, _)| self.identifier(at)).collect::<Result<Vec<_>>>()?;
            let telling: Vec<&Identifier> =
                ids.iter().map(|id| &**id).filter(|id| id.tells_rows_apart()).collect();
            Matches::find(&self.rows, inputs, &telling)
        })
    }

    /// A hash of the labels and of `inputs`, whatever the file's path or packing.
    pub fn fingerprint(&self, inputs: &[usize]) -> Result<Arc<String>> {
        self.fingerprints.get(key_of(inputs), || {
            let rows = &self.rows;
            let used = inputs.iter().filter_map(|&at| rows.columns.get(at));
            let columns = used.map(|column| {
                (folded(&column.name), column.texts.as_ref().map(|texts| &texts.names))
            });
            let shape = rows.columns.is_empty().then_some(rows.shape);
            let outline = serde_json::json!([
                shape,
                rows.test_from,
                self.classes,
                columns.collect::<Vec<_>>()
            ]);
            let mut hash = Xxh3::new();
            hash.update(outline.to_string().as_bytes());
            let of_rows = match &rows.values {
                Values::Pixels(pixels) => {
                    pixels.par_chunks_exact(rows.shape.len()).map(halves_hashed).collect()
                }
                Values::Numbers(_) => rows.map_all(|cells, row| {
                    let plain = |cell: f64| if cell.is_nan() { f64::NAN } else { cell + 0.0 };
                    row.extend(inputs.iter().map(|&at| plain(cells[at])));
                    halves_hashed(row)
                })?,
            };
            hash.update(bytemuck::cast_slice(&of_rows));
            hash.update(bytemuck::cast_slice(&rows.labels));
            Ok(format!("{:032x}", hash.digest128()))
        })
    }
}

fn key_of(inputs: &[usize]) -> String {
    xxh3_64(bytemuck::cast_slice(inputs)).to_string()
}

/// A row enters by the hashes of its two halves. Stored runs are found by this, so it cannot
/// change.
fn halves_hashed<T: bytemuck::Pod>(row: &[T]) -> [u64; 2] {
    let (first, second) = row.split_at(row.len() / 2);
    [first, second].map(|half| xxh3_64(bytemuck::cast_slice(half)))
}

/// How many cells of each column are missing.
fn count_missing(rows: &Rows) -> Result<Vec<usize>> {
    let mut missing = vec![0; rows.columns.len()];
    if !missing.is_empty() {
        rows.visit_all(|cells| {
            zip(&mut missing, cells).for_each(|(count, cell)| *count += usize::from(cell.is_nan()));
        })?;
    }
    Ok(missing)
}

/// A test file that shares no class with the training file must be spelling them another way.
fn check_test_classes(name: &str, rows: &Rows, classes: &[String]) -> Result<()> {
    if classes.is_empty()
        || rows.fixed_classes.is_some()
        || rows.training_rows() == rows.labels.len()
    {
        return Ok(());
    }
    let (train, test) = rows.labels.split_at(rows.training_rows());
    let [train, test] = [train, test]
        .map(|labels| labels.iter().map(|&label| label as usize).collect::<BTreeSet<_>>());
    if train.is_disjoint(&test) {
        let [train, test] =
            [train, test].map(|places| listed(places.into_iter().map(|place| &classes[place])));
        bad_input!("{name} has the classes {train}, but its test set has {test}; spell them alike");
    }
    Ok(())
}

/// Decides the task. For classes, returns their names in order and turns each label into a place
/// among them.
fn number_classes(name: &str, rows: &mut Rows, task: Option<TaskName>) -> Result<Vec<String>> {
    let fixed = (0..rows.fixed_classes.unwrap_or(0)).map(f64::from);
    let mut distinct = ahash::HashSet::default();
    for label in fixed.chain(rows.labels.iter().copied()) {
        if distinct.len() <= MAX_CLASSES {
            distinct.insert((label + 0.0).to_bits());
        }
    }
    let mut values: Vec<f64> = distinct.into_iter().map(f64::from_bits).collect();
    values.sort_by(f64::total_cmp);
    let count = values.len();
    let whole = values.iter().all(|value| value.fract() == 0.0);
    // Many whole numbers are classes only if they count up from 0 or 1, with several rows to each.
    let counted = [0.0, 1.0].contains(&values[0]) && values[count - 1] - values[0] < count as f64;
    let plenty = rows.labels.len() >= 2 * count || counted;
    let of_classes =
        whole && ((count <= 20 && plenty) || (counted && rows.labels.len() >= 5 * count));
    let surely_classes = rows.label.texts.is_some() || (rows.columns.is_empty() && whole);
    let label = format!("{name}: the label `{}`", rows.label.name);
    match task {
        Some(TaskName::Regress) if rows.label.texts.is_some() => {
            bad_input!("{label} is text, so it cannot be regressed")
        }
        Some(TaskName::Regress) => return Ok(Vec::new()),
        None if !surely_classes && !of_classes => {
            rows.notes.push(format!(
                "the label `{}` is read as values to regress; data.task decides",
                rows.label.name
            ));
            return Ok(Vec::new());
        }
        None if !surely_classes && count > 2 => {
            rows.notes.push(format!(
                "the label `{}` is read as {count} classes; data.task decides",
                rows.label.name
            ));
        }
        _ if count > MAX_CLASSES
            || rows.label.texts.as_ref().is_some_and(|texts| texts.is_full()) =>
        {
            bad_input!("{label} has more than the limit of {MAX_CLASSES} classes")
        }
        _ => {}
    }
    let name_of = |value: &f64| match &rows.label.texts {
        Some(texts) => texts.names[*value as usize].clone(),
        None => value.to_string(),
    };
    let mut classes: Vec<String> = values.iter().map(name_of).collect();
    classes.sort_by_cached_key(|name| rows.label.texts.as_ref().map(|texts| texts.key(name)));
    let rank = |name: &String| name.parse().unwrap_or(f64::INFINITY);
    classes.sort_by(|one, other| f64::total_cmp(&rank(one), &rank(other)));
    let place_of: HashMap<&String, usize> = classes.iter().zip(0..).collect();
    let places: Vec<usize> = values.iter().map(|value| place_of[&name_of(value)]).collect();
    rows.labels
        .iter_mut()
        .for_each(|label| *label = places[values.partition_point(|value| value < label)] as f64);
    Ok(classes)
}
