//! The `[data]` section: its keys, and their checked values.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toml::Value;

use super::columns::folded;
use super::distortion::Distortion;
use super::examples::{Shape, Task};
use super::formats::{Reading, category};
use super::groups::GroupBy;
use super::matches::Duplicates;
use super::pipeline::{Inputs, Recipe};
use super::source::MAX_CLASSES;
use super::synthetic::{Law, Synthetic};
use super::values::check_size;
use super::{DecimalMark, Layout};
use crate::base::error::{Result, nearest};
use crate::base::memory;
use crate::settings::keys::{NAMED_SOURCES, SYNTHETIC_SOURCES};
use crate::settings::{Allowed, Reader};

const MOST_BINS: usize = 256;

/// The `[data]` section. It serializes to what identifies a run, so paths are skipped.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DataConfig {
    /// A name, or an absolute path.
    #[serde(skip)]
    pub source: String,
    /// Fixes the sample and its corruption: `data.seed`, or else the run's seed.
    pub seed: u64,
    /// The distribution, if the source is drawn from one.
    pub synthetic: Option<Synthetic>,
    /// `None` for all that there are.
    pub train_size: Option<usize>,
    /// Likewise.
    pub test_size: Option<usize>,
    /// The names of the classes to keep, or none for all.
    pub classes: Vec<String>,
    /// The names of the feature maps, in the order that they are applied.
    pub features: Vec<String>,
    /// The chance that a label is redrawn uniformly.
    pub label_noise: f64,
    /// How the inputs are randomized, if at all.
    pub inputs: Inputs,
    /// Whether training moves each image at random.
    pub random_crop: bool,
    #[serde(rename = "augment")]
    pub(crate) distortion: Distortion,
    /// Regression targets are clamped to this size.
    pub target_limit: Option<f64>,
    /// Under `[supersample]`, the seed of the coins that choose one example of each pair.
    pub(crate) coins: Option<u64>,
    pub(crate) duplicates: Option<Duplicates>,
    /// The groups that it makes are in the fingerprint.
    #[serde(skip)]
    pub(crate) group: GroupBy,
    #[serde(flatten)]
    pub(crate) table: TableConfig,
    /// What it changes is in the source's fingerprint.
    #[serde(skip)]
    pub(crate) reading: Reading,
}

/// How a file's rows are split, and its columns become inputs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TableConfig {
    pub test_fraction: Option<f64>,
    /// Which of the disjoint test sets of that size is used, unless it is the first.
    pub fold: Option<usize>,
    pub set_aside: Option<usize>,
    /// With no rows set aside, the share of the examples that the start is learnt on, if any.
    pub prior_fraction: Option<f64>,
    pub unscaled: bool,
    /// How many more inputs each column of numbers may get.
    pub bins: Option<usize>,
    /// By folded name.
    pub columns: BTreeMap<String, Declared>,
}

/// What the user says that a column holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Declared {
    Number,
    Range([f64; 2]),
    Category,
    Categories(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskName {
    Classify,
    Regress,
}

impl DataConfig {
    pub(super) fn read(reader: &mut Reader, seed: u64) -> Result<Self> {
        let source = read_source(reader)?;
        let synthetic = SYNTHETIC_SOURCES
            .contains(&&*source)
            .then(|| read_synthetic(reader, &source))
            .transpose()?;
        let mut size = |key, least, drawn| match synthetic {
            Some(_) => reader.count(key, least, drawn).map(Some),
            None => reader.optional_count(key, least),
        };
        let train_size = size("data.train_size", 1, 1_000)?;
        let test_size = size("data.test_size", 0, 10_000)?;
        let table = TableConfig::read(reader)?;
        let classes = categories(&read_list(reader, "data.classes")?);
        let group = match reader.optional("data.group")? {
            None => GroupBy::RepeatingId,
            Some(Value::Boolean(false)) => GroupBy::Nothing,
            Some(value @ (Value::String(_) | Value::Integer(_))) => GroupBy::Column(name(&value)),
            Some(_) => {
                return Err(reader
                    .error("data.group", "it must be a column's name, or false for no groups"));
            }
        };
        Ok(Self {
            reading: read_reading(reader, &table, &classes, &group)?,
            table,
            group,
            coins: reader.given("supersample.runs").map(|_| seed),
            duplicates: reader.optional("data.duplicates")?,
            source,
            synthetic,
            train_size,
            test_size,
            seed: reader.optional_count("data.seed", 0)?.map_or(seed, |seed| seed as u64),
            classes,
            features: reader.or("data.features", Vec::new())?,
            label_noise: reader.number("data.label_noise", Allowed::Probability, 0.0)?,
            inputs: match reader.given("data.inputs").map(|setting| &setting.value) {
                // `--set data.inputs=true` is a boolean to TOML.
                Some(Value::Boolean(true)) => reader.default("data.inputs", Inputs::True),
                _ => reader.or("data.inputs", Inputs::True)?,
            },
            random_crop: reader.or("data.random_crop", false)?,
            distortion: Distortion::read(reader)?,
            target_limit: reader.optional_number("data.target_limit", Allowed::Positive)?,
        })
    }

    pub(super) fn recipe(&self, shape: Shape) -> Recipe {
        let seed = if self.inputs == Inputs::True { 0 } else { self.seed };
        Recipe {
            shape,
            features: self.features.clone(),
            inputs: self.inputs,
            seed,
            moments: [0.0, 1.0],
        }
    }

    /// Whether an image is varied each time that it is in a batch.
    pub(super) fn is_augmented(&self) -> bool {
        self.random_crop || self.distortion.is_on()
    }

    pub(super) fn is_named(&self) -> bool {
        NAMED_SOURCES.contains(&&*self.source)
    }

    /// What repeated rows are taken for. The makers of a named set have vouched for it.
    pub(super) fn duplicates(&self) -> Duplicates {
        self.duplicates.unwrap_or(if self.is_named() {
            Duplicates::Chance
        } else {
            Duplicates::Mistakes
        })
    }

    /// Whether a row of this is the same example as that row of `other`, if both have one content.
    pub(crate) fn has_rows_of(&self, other: &Self) -> bool {
        let drawn_by = |config: &Self| {
            (config.synthetic.is_some() || config.inputs != Inputs::True).then_some(config.seed)
        };
        drawn_by(self) == drawn_by(other)
            && self.inputs == other.inputs
            && self.duplicates() == other.duplicates()
    }

    /// Whether the test examples are a share of the source's rows.
    pub fn is_split_at_random(&self) -> bool {
        self.table.test_fraction.is_some()
    }

    /// The exact true error of the classifier that names class 1 when
    /// `weights · features + bias > 0`.
    ///
    /// It is known for two synthetic classes with no feature map, or with `unit-norm` and no bias.
    pub fn true_error(&self, weights: &[f64], bias: f64) -> Option<f64> {
        let keeps_sign = self.features.iter().all(|map| map == "unit-norm" && bias == 0.0);
        if !keeps_sign || self.inputs != Inputs::True {
            return None;
        }
        let synthetic = self.synthetic?;
        Some(
            (1.0 - self.label_noise) * synthetic.true_error(weights, bias)?
                + self.label_noise / 2.0,
        )
    }
}

fn read_source(reader: &mut Reader) -> Result<String> {
    let names = || NAMED_SOURCES.into_iter().chain(SYNTHETIC_SOURCES);
    let name: String =
        reader.required("data.source", "fashion-mini, another named data set, or a path")?;
    if name == super::IN_MEMORY || names().any(|known| known == name) {
        return Ok(name);
    }
    let path: PathBuf = reader.path("data.source")?.unwrap_or_default();
    if !path.exists() {
        let hint = match nearest(&name.to_lowercase(), names()) {
            Some(closest) if !name.contains(['/', '.']) => {
                format!(", and the nearest named source is `{closest}`")
            }
            _ => String::new(),
        };
        return Err(reader.error("data.source", format!("{} does not exist{hint}", path.display())));
    }
    Ok(path.to_string_lossy().into_owned())
}

/// A name, which may be written as a number or a boolean.
fn name(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The categories that `values` name, spelt as those of a file are.
fn categories(values: &[Value]) -> Vec<String> {
    let spelt = |value| {
        category(&name(value), Some(DecimalMark::Point)).map_or_else(|| name(value), String::from)
    };
    let mut names: Vec<String> = values.iter().map(spelt).collect();
    names.sort();
    names.dedup();
    names
}

fn read_list(reader: &mut Reader, key: &str) -> Result<Vec<Value>> {
    Ok(match reader.optional(key)? {
        Some(Value::Array(values)) => values,
        one => one.into_iter().collect(),
    })
}

impl TableConfig {
    fn read(reader: &mut Reader) -> Result<Self> {
        let mut columns = BTreeMap::new();
        for (name, value) in reader.optional::<toml::Table>("data.columns")?.unwrap_or_default() {
            let range = value
                .clone()
                .try_into::<Vec<f64>>()
                .ok()
                .and_then(|ends| <[f64; 2]>::try_from(ends).ok());
            let declared = match (&value, range) {
                (Value::String(kind), _) if kind == "number" => Declared::Number,
                (Value::String(kind), _) if kind == "category" => Declared::Category,
                (_, Some([low, high])) if low < high && (high - low).is_finite() => {
                    Declared::Range([low, high])
                }
                (Value::Array(names), None) if !names.is_empty() => {
                    Declared::Categories(categories(names))
                }
                _ => {
                    let wanted = r#"must be "number", "category", a range like [0, 100] or a list like ["red", "blue"]"#;
                    return Err(reader.error("data.columns", format!("`{name}` {wanted}")));
                }
            };
            columns.insert(folded(&name), declared);
        }
        let set_aside = reader.optional_count("data.set_aside", 0)?;
        let mut prior_fraction = None;
        if set_aside == Some(0) {
            prior_fraction = reader.unless_zero("bounds.prior_fraction", Allowed::BelowOne)?;
        }
        let bins = reader.optional_count("data.bins", 0)?.filter(|&bins| bins > 1);
        if bins.is_some_and(|bins| bins > MOST_BINS) {
            return Err(reader.error("data.bins", format!("the limit is {MOST_BINS}")));
        }
        Ok(Self {
            fold: reader.optional_count("data.fold", 1)?.filter(|&fold| fold > 1),
            prior_fraction,
            bins,
            test_fraction: reader.optional_number("data.test_fraction", Allowed::BelowOne)?,
            set_aside,
            unscaled: reader.optional("data.scale")? == Some(false),
            columns,
        })
    }
}

fn read_reading(
    reader: &mut Reader,
    table: &TableConfig,
    classes: &[String],
    group: &GroupBy,
) -> Result<Reading> {
    let listed = |(name, declared): (&String, &Declared)| match declared {
        Declared::Categories(names) => Some((name.clone(), names.clone())),
        _ => None,
    };
    let like_missing = classes.iter().filter(|name| category(name, None).is_none());
    let holds_categories =
        |declared: &Declared| matches!(declared, Declared::Category | Declared::Categories(_));
    Ok(Reading {
        test: reader.path("data.test")?,
        label: reader.optional("data.label")?.as_ref().map(name),
        task: reader.optional("data.task")?,
        ignore: read_list(reader, "data.ignore")?.iter().map(name).collect(),
        declared: table
            .columns
            .iter()
            .map(|(name, declared)| (name.clone(), holds_categories(declared)))
            .collect(),
        categories: table.columns.iter().filter_map(listed).collect(),
        classes: (!classes.is_empty()).then(|| like_missing.cloned().collect()),
        group: if let GroupBy::Column(name) = group { Some(name.clone()) } else { None },
        sheet: reader.optional("data.sheet")?.as_ref().map(name),
        image_size: read_image_size(reader)?,
        layout: Layout {
            header: reader.optional("data.header")?,
            decimal: reader.optional("data.decimal")?,
        },
    })
}

fn read_image_size(reader: &mut Reader) -> Result<Option<[usize; 2]>> {
    const KEY: &str = "data.image_size";
    const LARGEST: usize = 800;
    let sides = match reader.given(KEY) {
        None => return Ok(None),
        Some(setting) if setting.value.is_array() => reader.counts(KEY, &[])?,
        Some(_) => vec![reader.count(KEY, 2, 2)?; 2],
    };
    match *sides {
        [height, width] if sides.iter().all(|side| (2..=LARGEST).contains(side)) => {
            Ok(Some([height, width]))
        }
        _ => {
            Err(reader
                .error(KEY, format!("it must be a side or [height, width], from 2 to {LARGEST}")))
        }
    }
}

fn read_synthetic(reader: &mut Reader, name: &str) -> Result<Synthetic> {
    let law = match name {
        "gaussian-classes" => Law::GaussianClasses {
            separation: reader.number("data.separation", Allowed::NonNegative, 2.0)?,
        },
        "linear-teacher" => Law::LinearTeacher {
            noise: reader.number("data.teacher_noise", Allowed::NonNegative, 0.1)?,
        },
        _ => Law::PureNoise,
    };
    let task = match reader.or("data.task", TaskName::Classify)? {
        TaskName::Classify => Task::Classify { classes: reader.count("data.class_count", 2, 2)? },
        TaskName::Regress if name == "gaussian-classes" => {
            return Err(reader.error(
                "data.task",
                "gaussian-classes has no values to predict; use linear-teacher",
            ));
        }
        TaskName::Regress => Task::Regress,
    };
    let sides = match reader.given("data.dimension") {
        Some(setting) if setting.value.is_array() => reader.counts("data.dimension", &[])?,
        _ => vec![reader.count("data.dimension", 1, 20)?, 1, 1],
    };
    let &[channels, height, width] = &*sides else {
        return Err(reader.error(
            "data.dimension",
            "it must be a number, or an image's [channels, height, width]",
        ));
    };
    let classes = if let Task::Classify { classes } = task { classes } else { 1 };
    if classes > MAX_CLASSES {
        return Err(reader.error("data.class_count", format!("the limit is {MAX_CLASSES}")));
    }
    check_size("data.dimension", classes, channels.saturating_mul(height).saturating_mul(width))?;
    let directions = 4.0 * (classes * channels * height * width) as f64;
    memory::require("data.dimension, with a direction for each class,", directions)?;
    Ok(Synthetic { law, shape: Shape { channels, height, width }, task })
}
