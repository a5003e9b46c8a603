//! One run's sample of a source: its rows, their targets, and how their inputs are made.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::arrangement::Arrangement;
use super::columns::{first_few, listed};
use super::config::DataConfig;
use super::encoding::{Encoder, Encoding, Scale};
use super::examples::{Augmentation, Shape, Task};
use super::groups::GroupBy;
use super::independence::{Independence, Inspection};
use super::matches::Duplicates;
use super::pipeline::{Inputs, Pipeline, Recipe, Scratch};
use super::preprocessing::Preprocessing;
use super::selection::Selection;
use super::source::Source;
use super::synthetic::{Draws, Synthetic};
use super::values::{Values, check_size};
use super::{DataFacts, Pair};
use crate::base::error::{Error, Result, bad_input};
use crate::base::memory;
use crate::base::random::{Rng, Stream};

enum Origin {
    Stored {
        source: Arc<Source>,
        /// For each of the source's classes, its number in this run if it is kept.
        renumbered: Vec<Option<f32>>,
        arrangement: Arrangement,
    },
    Drawn(Draws),
}

pub struct Sample {
    config: DataConfig,
    origin: Origin,
    encoder: Option<Encoder>,
    fingerprint: String,
    task: Task,
    class_names: Vec<String>,
    pub rows: Selection,
    pub recipe: Recipe,
}

impl Sample {
    pub fn drawn(config: &DataConfig, synthetic: Synthetic) -> Result<Self> {
        check_size(
            "data.train_size and data.test_size",
            config.train_size.unwrap_or(0).saturating_add(
                config.coins.and(config.train_size).or(config.test_size).unwrap_or(0),
            ),
            synthetic.shape.len(),
        )?;
        let classes = if let Task::Classify { classes } = synthetic.task { classes } else { 0 };
        Self {
            config: config.clone(),
            encoder: None,
            origin: Origin::Drawn(Draws::new(synthetic, config.seed)),
            fingerprint: format!(
                "{:032x}",
                xxh3_128(serde_json::json!(synthetic).to_string().as_bytes())
            ),
            task: synthetic.task,
            class_names: (0..classes).map(|class| class.to_string()).collect(),
            rows: Selection::drawn(config),
            recipe: config.recipe(synthetic.shape),
        }
        .finish()
    }

    pub fn stored(config: &DataConfig, source: Arc<Source>) -> Result<Self> {
        // A class may be spelt in the config as any of the file's rows spell it.
        let key = |name: &String| {
            source.rows.label.texts.as_ref().map_or(name.clone(), |texts| texts.key(name))
        };
        let wanted: Vec<String> = config.classes.iter().map(key).collect();
        let present: HashSet<String> = source.classes.iter().map(key).collect();
        if let Some(absent) = config.classes.iter().find(|name| !present.contains(&key(name))) {
            bad_input!(
                "data.classes: there is no class `{absent}`; the classes are {}",
                listed(&source.classes)
            );
        }
        let kept = |name: &&String| wanted.is_empty() || wanted.contains(&key(name));
        let class_names: Vec<String> = source.classes.iter().filter(kept).cloned().collect();
        let regress = source.classes.is_empty();
        if class_names.len() == 1 {
            bad_input!(
                "{} leaves only the class {}, and two are needed",
                config.source,
                class_names.concat()
            );
        }
        let mut numbers = (0..).map(|number| number as f32);
        let renumbered: Vec<_> =
            source.classes.iter().map(|name| kept(&name).then(|| numbers.next())?).collect();
        let admitted = |row| regress || renumbered[source.class(row)].is_some();
        let (arrangement, rows) = Arrangement::new(config, &source, admitted)?;
        let encoding =
            Encoding::fit(&source.rows, &arrangement.inputs, &rows.aside, &config.table, regress)?;
        let mut fingerprint = source.fingerprint(&arrangement.inputs)?.to_string();
        if let Some((_, id)) = &arrangement.grouping.by {
            fingerprint +=
                &format!(" in groups {:032x}", xxh3_128(bytemuck::cast_slice(&id.first)));
        }
        Self {
            config: config.clone(),
            fingerprint,
            task: if regress {
                Task::Regress
            } else {
                Task::Classify { classes: class_names.len() }
            },
            class_names,
            rows,
            recipe: config.recipe(
                encoding
                    .as_ref()
                    .map_or(source.rows.shape, |encoding| Shape::flat(encoding.width())),
            ),
            encoder: encoding.map(|encoding| encoding.encoder(&source.rows)),
            origin: Origin::Stored { source, renumbered, arrangement },
        }
        .finish()
    }

    /// Checks the settings against the data, and takes statistics from the rows set aside.
    fn finish(mut self) -> Result<Self> {
        let config = &self.config;
        if config.is_augmented() && !self.recipe.shape.is_image() {
            let what =
                if config.random_crop { "data.random_crop" } else { "all of [augment] but mixup" };
            bad_input!("{what} needs images, and {} has none", config.source);
        } else if config.label_noise > 0.0 && self.task == Task::Regress {
            bad_input!(
                "data.label_noise needs classes, and the targets of {} are values",
                config.source
            );
        } else if config.target_limit.is_some() && self.task != Task::Regress {
            bad_input!(
                "data.target_limit needs values, and the targets of {} are classes",
                config.source
            );
        }
        if config.inputs == Inputs::Gaussian {
            let count = self.rows.aside.len() * self.recipe.shape.len();
            memory::require("data.inputs, to measure the rows set aside,", 4.0 * count as f64)?;
            let mut values = vec![0.0; count];
            self.read(&self.rows.aside, &mut values)?;
            let mean = |term: &dyn Fn(f64) -> f64| {
                values.iter().map(|&value| term(value.into())).sum::<f64>() / values.len() as f64
            };
            let centre = mean(&|value| value);
            self.recipe.moments =
                [centre as f32, mean(&|value| (value - centre).powi(2)).sqrt() as f32];
        }
        Ok(self)
    }

    pub fn facts(&self) -> Result<DataFacts> {
        let (shape, input_norm) = self
            .recipe
            .output()
            .map_err(|error| Error::Input(format!("data.features: {error}")))?;
        let train = &self.rows.train;
        let test = &self.rows.test;
        check_size(&self.config.source, train.len() + test.len(), shape.len())?;
        let mut notes = Vec::new();
        let mut independence = Independence::default();
        let mut content = self.fingerprint.clone();
        if let Origin::Stored { source, arrangement, .. } = &self.origin {
            let Arrangement { grouping, inputs, matches, .. } = arrangement;
            content = source.fingerprint(&source.offered())?.to_string();
            if self.config.group != GroupBy::RepeatingId {
                content += &format!(" {:?}", self.config.group);
            }
            notes.extend_from_slice(&source.rows.notes);
            notes.extend(self.note_on_classes());
            notes.extend_from_slice(&arrangement.notes);
            for at in source.patterns.distinct.iter().filter(|at| inputs.contains(at)) {
                let name = &source.rows.columns[*at].name;
                notes.push(format!(
                    "`{name}` is used, though its whole numbers never repeat; an ID belongs in \
                     data.ignore"
                ));
            }
            notes.extend(self.encoder.iter().flat_map(|it| it.notes(&source.rows, &self.rows)));
            let knows_classes = self.task == Task::Regress
                || source.rows.fixed_classes.is_some()
                || !self.config.classes.is_empty();
            let duplicates = self.config.duplicates();
            let rows = &self.rows;
            let finds_groups = self.config.group == GroupBy::RepeatingId;
            let inspection = Inspection {
                source,
                rows,
                grouping,
                matches,
                duplicates,
                inputs,
                finds_groups,
                knows_classes,
            };
            independence = inspection.independence(&mut notes);
        }
        if self.config.label_noise > 0.0 {
            let changed = train.iter().filter(|&&row| self.label_shift(row) > 0).count();
            let share = 100.0 * changed as f64 / train.len() as f64;
            notes.push(format!(
                "label noise changed {share:.1}% of the training labels ({changed} of {})",
                train.len()
            ));
        }
        if self.config.inputs == Inputs::Gaussian {
            let [mean, deviation] = self.recipe.moments;
            let rows = self.rows.aside.len();
            notes.push(format!(
                "inputs have the mean {mean:.3} and deviation {deviation:.3} of {rows} examples \
                 set aside"
            ));
        }
        Ok(DataFacts {
            fingerprint: self.fingerprint.clone(),
            content,
            sample: format!("{:032x}", xxh3_128(self.rows_key(train).as_bytes())),
            task: self.task,
            shape,
            train_size: train.len(),
            test_size: test.len(),
            input_norm,
            target_norm: self.config.target_limit.or(self.target_scale().limit),
            other_rows: self.rows.others.iter().map(Vec::len).sum(),
            independence,
            statistics: self.rows.statistics,
            label: self.label(),
            classes: self.class_names.as_slice().into(),
            left_out: self.left_out(),
            notes,
        })
    }

    /// Lists the classes of a user's own source, with how many rows each has.
    fn note_on_classes(&self) -> Option<String> {
        let Origin::Stored { source, renumbered, .. } = &self.origin else { return None };
        if self.config.is_named() || self.task == Task::Regress {
            return None;
        }
        let mut counts = vec![0; self.class_names.len()];
        let classes = source.rows.labels.iter().filter_map(|&label| renumbered[label as usize]);
        classes.for_each(|class| counts[class as usize] += 1);
        let each =
            self.class_names.iter().zip(counts).map(|(name, count)| format!("`{name}` ({count})"));
        Some(format!("the classes are {}", first_few(each.collect())))
    }

    /// The column that is predicted, if the source names its columns.
    fn label(&self) -> Option<String> {
        let Origin::Stored { source, .. } = &self.origin else { return None };
        source.rows.header.as_ref()?.label.clone()
    }

    /// Each kind of row that the source has and that no sample of it draws on.
    fn left_out(&self) -> Vec<String> {
        let Origin::Stored { source, renumbered, arrangement } = &self.origin else {
            return Vec::new();
        };
        let is_filtered = |label: &&f64| renumbered.get(**label as usize) == Some(&None);
        let drops = self.config.duplicates() == Duplicates::Drop;
        let kinds = [
            (source.rows.unlabelled.len(), "with no label"),
            (source.rows.labels.iter().filter(is_filtered).count(), "of other classes"),
            (if drops { arrangement.matches.later_rows().len() } else { 0 }, "dropped as copies"),
        ];
        let present = kinds.into_iter().filter(|&(count, _)| count > 0);
        present
            .map(|(count, kind)| {
                format!("{count} {} {kind}", if count == 1 { "row" } else { "rows" })
            })
            .collect()
    }

    /// Label noise adds this to a row's class, modulo their number. A uniform shift is a uniform
    /// redraw.
    fn label_shift(&self, row: u32) -> usize {
        let mut rng = Stream::new(self.config.seed, "label noise").at(0, row.into());
        if rng.random::<f64>() < self.config.label_noise {
            rng.random_range(0..self.class_names.len())
        } else {
            0
        }
    }

    /// The targets of `rows` as trained, and under label noise those before it.
    pub fn targets(&self, rows: &[u32]) -> (Vec<f32>, Option<Vec<f32>>) {
        let mut clean: Vec<f32> = match &self.origin {
            Origin::Stored { source, .. } if self.task == Task::Regress => {
                let scale = self.target_scale();
                rows.iter().map(|&row| scale.apply(source.rows.labels[row as usize])).collect()
            }
            Origin::Stored { source, renumbered, .. } => {
                rows.iter().filter_map(|&row| renumbered[source.class(row)]).collect()
            }
            Origin::Drawn(draws) => {
                let input = || vec![0.0; self.recipe.shape.len()];
                rows.par_iter().map_init(input, |input, &row| draws.draw(row, input)).collect()
            }
        };
        if let Some(limit) = self.config.target_limit {
            clean.iter_mut().for_each(|target| *target = target.clamp(-limit as f32, limit as f32));
        }
        if self.config.label_noise == 0.0 {
            return (clean, None);
        }
        let noisy = |(&row, &label)| {
            ((label as usize + self.label_shift(row)) % self.class_names.len()) as f32
        };
        (rows.iter().zip(&clean).map(noisy).collect(), Some(clean))
    }

    fn target_scale(&self) -> Scale {
        self.encoder.as_ref().and_then(|encoder| encoder.encoding.target).unwrap_or(Scale::NONE)
    }

    /// Writes the inputs of `rows` as they are before the pipeline.
    pub fn read(&self, rows: &[u32], inputs: &mut [f32]) -> Result<()> {
        match &self.origin {
            Origin::Stored { source, .. } => source.rows.read(rows, self.encoder.as_ref(), inputs),
            Origin::Drawn(draws) => {
                let each = rows.iter().zip(inputs.chunks_exact_mut(self.recipe.shape.len()));
                each.for_each(|(&row, input)| _ = draws.draw(row, input));
                Ok(())
            }
        }
    }

    /// The place of `row` in its source, where rows with no label count too.
    pub fn source_row(&self, row: u32) -> u32 {
        let Origin::Stored { source, .. } = &self.origin else { return row };
        row + source.rows.unlabelled.partition_point(|&next| next <= row) as u32
    }

    /// Under `[supersample]`, the pairs.
    pub fn pairs(&self) -> Vec<Pair> {
        let Selection { train, test, pairs, .. } = &self.rows;
        let pair = |rows: &[u32; 2]| {
            let trained = usize::from(train.binary_search(&rows[0]).is_err());
            let place = |part: &[u32], row| part.partition_point(|&other| other < row);
            Pair {
                rows: rows.map(|row| self.source_row(row)),
                trained,
                train_place: place(train, rows[trained]),
                test_place: place(test, rows[1 - trained]),
            }
        };
        pairs.iter().map(pair).collect()
    }

    /// Whether any of `rows`, or a row of its group, was trained on or set aside.
    pub fn has_seen_any(&self, rows: &[u32]) -> bool {
        let group = |&row: &u32| match &self.origin {
            Origin::Stored { arrangement, .. } => arrangement.grouping.group(row),
            Origin::Drawn(_) => row,
        };
        let seen: HashSet<u32> =
            self.rows.train.iter().chain(&self.rows.aside).map(group).collect();
        rows.iter().any(|row| seen.contains(&group(row)))
    }

    /// Equal for two samples only if `rows` are the same examples in both.
    fn rows_key(&self, rows: &[u32]) -> String {
        let drawn_by = matches!(self.origin, Origin::Drawn(_)).then_some(self.config.seed);
        format!("{} {drawn_by:?} {}", self.fingerprint, xxh3_128(bytemuck::cast_slice(rows)))
    }

    /// Equal for two samples only if they give `rows` the same inputs.
    pub fn inputs_key(&self, rows: &[u32]) -> String {
        format!(
            "{} {:?} {:?}",
            self.rows_key(rows),
            self.encoder.as_ref().map(|it| &it.encoding),
            self.recipe
        )
    }

    pub fn preprocessing(&self) -> Preprocessing {
        Preprocessing {
            encoding: self.encoder.as_ref().map(|encoder| encoder.encoding.clone()),
            bytes: matches!(
                &self.origin,
                Origin::Stored { source, .. } if matches!(source.rows.values, Values::Pixels(_)),
            ),
            recipe: self.recipe.clone(),
            classes: self.class_names.clone(),
        }
    }
}

/// Distorts and crops a training image afresh, before its feature maps.
pub struct Varied {
    pub sample: Sample,
    pub pipeline: Pipeline,
}

impl Augmentation for Varied {
    fn write(&self, row: usize, choice: u64, out: &mut [f32]) {
        thread_local!(static BUFFERS: RefCell<(Scratch, Scratch)> = RefCell::default());
        let Sample { config, recipe, rows, .. } = &self.sample;
        let row = rows.train[row];
        BUFFERS.with_borrow_mut(|([image, distorted], scratch)| {
            image.resize(recipe.shape.len(), 0.0);
            // A batch has no way to report an error, so a lost temporary file ends the run as
            // diverged.
            if self.sample.read(&[row], image).is_err() {
                image.fill(f32::NAN);
            }
            if config.distortion.is_on() {
                distorted.resize(image.len(), 0.0);
                let mut rng = Rng::seed_from_u64(choice);
                config.distortion.apply(&mut rng, recipe.shape, image, distorted);
                std::mem::swap(image, distorted);
            }
            let shift = if config.random_crop { self.pipeline.shift(choice) } else { [0, 0] };
            self.pipeline.apply(image, row, shift, scratch, out);
        });
    }
}
