//! From a source's files to the examples that a run trains and tests on.

mod arrangement;
pub(crate) mod catalog;
mod columns;
mod config;
mod delimited;
mod distortion;
pub(crate) mod download;
mod encoding;
mod examples;
mod features;
mod files;
mod fine;
mod formats;
mod groups;
mod ids;
mod in_memory;
mod independence;
mod likeness;
mod matches;
mod memo;
mod number;
mod owners;
mod patterns;
mod pipeline;
mod preprocessing;
mod profiles;
mod sample;
mod selection;
mod source;
mod synthetic;
mod texts;
mod values;
mod vision;

use std::path::Path;
use std::sync::Arc;

pub(crate) use columns::{first_few, listed};
pub use config::DataConfig;
pub(crate) use delimited::{Delimited, Layout};
pub(crate) use examples::Augmentation;
pub use examples::{Examples, Shape, Task, TrainingSet};
pub(crate) use files::DataFile;
pub use formats::npy::SharedBytes;
pub use formats::{FrameCells, FrameColumn};
pub use in_memory::{HeldData, InMemory, LentArray};
pub(crate) use in_memory::{IN_MEMORY, NewExamples};
pub(crate) use independence::Independence;
pub(crate) use number::{Cell, DecimalMark};
pub(crate) use preprocessing::Preprocessing;
pub(crate) use selection::{Statistics, prior_split};
pub(crate) use synthetic::Law;

use crate::base::error::{Result, bad_input};
use crate::settings::Reader;
pub(crate) use memo::Memo;
use sample::{Sample, Varied};
use source::Source;

/// What is known of a run's data before it is prepared.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DataFacts {
    /// A hash of the source's content, whatever its path or packing.
    pub content: String,
    /// The same for what this run uses of it: the columns that are inputs, and the groups.
    pub fingerprint: String,
    /// A hash of which of its examples are trained on.
    pub sample: String,
    pub task: Task,
    /// After the last feature map.
    pub shape: Shape,
    pub train_size: usize,
    pub test_size: usize,
    /// A bound on the norm of every input that could be drawn, when a feature map enforces one.
    pub input_norm: Option<f64>,
    /// A bound on the size of every regression target that could be drawn, when something enforces
    /// one.
    pub target_norm: Option<f64>,
    /// Under groups, how many rows are trained on besides the one that is counted of each.
    pub other_rows: usize,
    pub independence: Independence,
    pub statistics: Statistics,
    /// The column that is predicted, if the source names its columns.
    pub label: Option<String>,
    /// The name of each class, or none for regression.
    pub classes: Arc<[String]>,
    /// Each kind of row that was left out, such as `3 rows with no label`.
    pub left_out: Vec<String>,
    /// What was done to the data, for the user to read.
    pub notes: Vec<String>,
}

/// The prepared data of one run.
pub struct Dataset {
    /// With the labels as trained. They are in the source's order, which may be sorted: split them
    /// only at random.
    pub train: TrainingSet,
    /// Each training example's place in its source, from 0.
    pub source_rows: Vec<u32>,
    /// Under `[supersample]`, the pairs that the training and the test examples make.
    pub(crate) pairs: Vec<Pair>,
    /// Under groups, every row of the training examples' groups.
    pub(crate) groups: Option<WholeGroups>,
    /// Follows the training distribution, corruption included.
    pub test: Option<Examples>,
    /// Under label noise, the training labels before it.
    pub clean_train_targets: Option<Vec<f32>>,
    /// Under label noise, the test labels before it.
    pub clean_test_targets: Option<Vec<f32>>,
    /// What `gengap predict` needs to treat new examples alike. It is stored with the run.
    pub preprocessing: serde_json::Value,
}

/// Two examples, of which a coin chose the one to train on.
pub(crate) struct Pair {
    /// Their places in the source, in the same order for every run.
    pub rows: [u32; 2],
    /// Which of them is trained on.
    pub trained: usize,
    /// Its place among the training examples, and the other's among the test examples.
    pub train_place: usize,
    pub test_place: usize,
}

/// The rows that batches are made of when each training example stands for a group.
pub(crate) struct WholeGroups {
    pub rows: TrainingSet,
    /// For each training example, the places of its group's rows.
    pub members: Arc<[Vec<u32>]>,
}

/// Loads each source once, and lets runs with the same data settings share their examples.
#[derive(Default)]
pub struct Loader {
    held: Option<HeldData>,
    files: Memo<DataFile>,
    sources: Memo<Source>,
    facts: Memo<DataFacts>,
    // Apart, since runs on different subsets still share their test set.
    train_inputs: Memo<Vec<f32>>,
    test_inputs: Memo<Vec<f32>>,
}

impl Loader {
    /// One that finds the examples in `held` for the runs whose source is in memory.
    pub(crate) fn holding(held: Option<HeldData>) -> Self {
        Self { held, ..Self::default() }
    }

    /// Reads the `[data]` section, and loads and checks the source that it names.
    pub(crate) fn resolve(
        &self,
        reader: &mut Reader,
        seed: u64,
    ) -> Result<(DataConfig, Arc<DataFacts>)> {
        let mut config = DataConfig::read(reader, seed)?;
        if config.synthetic.is_none()
            && config.coins.is_none()
            && self.source(&config)?.rows.test_from.is_none()
        {
            config
                .table
                .test_fraction
                .get_or_insert_with(|| reader.default("data.test_fraction", 0.2));
        }
        let facts = self.facts.get(format!("{config:?}"), || self.sample(&config)?.facts())?;
        Ok((config, facts))
    }

    /// The examples of a section of one of a plan's runs.
    pub fn prepare(&self, config: &DataConfig) -> Result<Arc<Dataset>> {
        let sample = self.sample(config)?;
        let pipeline = sample.recipe.build()?;
        let part = |rows: &[u32], shared: &Memo<Vec<f32>>| -> Result<_> {
            let inputs = shared.replace(sample.inputs_key(rows), || {
                pipeline.apply_all(rows, |rows, inputs| sample.read(rows, inputs))
            })?;
            let (targets, clean) = sample.targets(rows);
            Ok((Examples { shape: pipeline.output, inputs, targets }, clean))
        };
        let (train, clean_train_targets) = part(&sample.rows.train, &self.train_inputs)?;
        let (test, clean_test_targets) = part(&sample.rows.test, &self.test_inputs)?;
        let mut groups = None;
        if sample.rows.others.iter().any(|others| !others.is_empty()) {
            let mut rows = [sample.rows.train.clone(), sample.rows.others.concat()].concat();
            rows.sort_unstable();
            let place = |row: &u32| rows.partition_point(|other| other < row) as u32;
            let group = |(counted, others): (&u32, &Vec<u32>)| {
                [counted].into_iter().chain(others).map(place).collect()
            };
            let members = sample.rows.train.iter().zip(&sample.rows.others).map(group).collect();
            groups = Some(WholeGroups { rows: part(&rows, &self.train_inputs)?.0.into(), members });
        }
        let source_rows = sample.rows.train.iter().map(|&row| sample.source_row(row)).collect();
        let pairs = sample.pairs();
        let preprocessing = serde_json::json!(sample.preprocessing());
        let augmentation =
            config.is_augmented().then(|| Arc::new(Varied { sample, pipeline }) as _);
        Ok(Arc::new(Dataset {
            train: TrainingSet { examples: train, augmentation },
            groups,
            source_rows,
            pairs,
            clean_train_targets,
            clean_test_targets: clean_test_targets.filter(|targets| !targets.is_empty()),
            test: Some(test).filter(|test| !test.is_empty()),
            preprocessing,
        }))
    }

    /// Whether a run with `other` trained on or set aside any test example of `config`. Both must
    /// have the same rows.
    pub(crate) fn has_seen_test(&self, other: &DataConfig, config: &DataConfig) -> Result<bool> {
        Ok(self.sample(other)?.has_seen_any(&self.sample(config)?.rows.test))
    }

    /// The test examples of `config`, as a run with `other` reads them. Their targets mean nothing.
    pub(crate) fn test_as_read_by(
        &self,
        other: &DataConfig,
        config: &DataConfig,
    ) -> Result<Examples> {
        let rows = &self.sample(config)?.rows.test;
        let sample = self.sample(other)?;
        let pipeline = sample.recipe.build()?;
        let inputs = pipeline.apply_all(rows, |rows, inputs| sample.read(rows, inputs))?;
        Ok(Examples {
            shape: pipeline.output,
            inputs: inputs.into(),
            targets: vec![0.0; rows.len()],
        })
    }

    /// The column that is taken for the label, if the source is a table and the user named none.
    pub(crate) fn guessed_label(&self, reader: &mut Reader) -> Option<String> {
        let config = DataConfig::read(reader, 0).ok()?;
        if config.is_named() || config.synthetic.is_some() {
            return None;
        }
        formats::guessed_label(&*self.file(Path::new(&config.source)).ok()?, &config.reading)
    }

    fn sample(&self, config: &DataConfig) -> Result<Sample> {
        match config.synthetic {
            Some(synthetic) => Sample::drawn(config, synthetic),
            None => Sample::stored(config, self.source(config)?),
        }
    }

    fn file(&self, path: &Path) -> Result<Arc<DataFile>> {
        match &self.held {
            _ if path != IN_MEMORY => self.files.get(format!("{path:?}"), || DataFile::new(path)),
            Some(held) => Ok(Arc::clone(&held.train.0)),
            None => bad_input!("the run's examples were passed in memory, and are not stored"),
        }
    }

    fn source(&self, config: &DataConfig) -> Result<Arc<Source>> {
        let DataConfig { source: name, reading, .. } = config;
        self.sources.get(format!("{name} {reading:?}"), || {
            let rows = match catalog::find(name) {
                Some(set) => formats::images::read_folder(&download::locate(set)?)?,
                None if name == catalog::BUILT_IN => formats::images::fashion_mini()?,
                None => {
                    let file = self.file(Path::new(name))?;
                    let test = reading.test.as_ref().map(|test| self.file(test)).transpose()?;
                    let held = self.held.iter().filter(|_| name == IN_MEMORY);
                    let held_test = held.flat_map(|held| &held.test).map(|test| &*test.0).next();
                    formats::read(&file, held_test.or(test.as_deref()), reading)?
                }
            };
            Source::new(name, rows, reading.task)
        })
    }
}

#[cfg(test)]
mod tests;
