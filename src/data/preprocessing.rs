//! What a run did to its inputs and labels, kept so that new examples are treated alike.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::encoding::Encoding;
use super::examples::{Examples, Shape, Task};
use super::formats::{self, Header, Rows, numbered_columns};
use super::pipeline::Recipe;
use super::values::Values;
use super::{DataFile, NewExamples, catalog, download};
use crate::base::error::{Result, bad_input};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    pub(super) encoding: Option<Encoding>,
    /// Whether the source's values were bytes, divided by 255.
    pub(super) bytes: bool,
    pub(super) recipe: Recipe,
    /// The name of each of the model's classes, or none for regression.
    pub classes: Vec<String>,
}

impl Preprocessing {
    /// Of the finished features.
    pub fn shape(&self) -> Result<Shape> {
        Ok(self.recipe.output()?.0)
    }

    pub fn task(&self) -> Task {
        if self.classes.is_empty() {
            Task::Regress
        } else {
            Task::Classify { classes: self.classes.len() }
        }
    }

    /// The features of every row of `source`, or of its test part if it has one. The targets mean
    /// nothing. Images that have a file each come with its path.
    pub fn examples<'a>(
        &self,
        source: impl Into<NewExamples<'a>>,
    ) -> Result<(Examples, Vec<PathBuf>)> {
        let source = source.into();
        let shape = self.recipe.shape;
        let rows = match source {
            NewExamples::Held(examples) => self.read(&examples.0)?,
            NewExamples::Named(catalog::BUILT_IN) => formats::images::fashion_mini()?,
            NewExamples::Named(name) => match catalog::find(name) {
                Some(set) if !Path::new(name).exists() => {
                    formats::images::read_folder(&download::locate(set)?)?
                }
                _ => self.read(&DataFile::new(Path::new(name))?)?,
            },
        };
        let fits = match &self.encoding {
            Some(encoding) => {
                rows.header.is_some()
                    || rows.sparse.is_some()
                    || rows.columns.len() == encoding.header.names.len()
            }
            None => rows.shape == shape,
        };
        if rows.labels.is_empty() {
            bad_input!("{source} has no rows");
        } else if !fits {
            bad_input!(
                "{source} has examples of {}, which are not those that the run learnt from",
                rows.shape
            );
        } else if self.bytes != matches!(rows.values, Values::Pixels(_)) {
            let wanted = if self.bytes { "whole numbers from 0 to 255" } else { "floats" };
            bad_input!(
                "the run learnt from pixels that were {wanted}, and those of {source} are not"
            );
        }
        let chosen = Vec::from_iter(rows.test_from.unwrap_or(0) as u32..rows.labels.len() as u32);
        let encoder = self.encoding.as_ref().map(|encoding| encoding.encoder(&rows));
        let pipeline = self.recipe.build()?;
        let inputs = pipeline
            .apply_all(&chosen, |chosen, inputs| rows.read(chosen, encoder.as_ref(), inputs))?;
        if inputs.par_iter().any(|input| !input.is_finite()) {
            bad_input!("{source} has missing values, which the run's data never had");
        }
        let targets = vec![0.0; chosen.len()];
        Ok((Examples { shape: pipeline.output, inputs: inputs.into(), targets }, rows.files))
    }

    fn read(&self, file: &DataFile) -> Result<Rows> {
        let shape = self.recipe.shape;
        if let Some(encoding) = &self.encoding {
            let columns = encoding.needed();
            return formats::read_new(file, &encoding.header, columns, encoding.sparse(), shape);
        }
        let columns = numbered_columns(1, if shape.is_image() { 0 } else { shape.len() });
        formats::read_new(file, &Header::unnamed(&columns), columns, None, shape)
    }

    /// A regression's output in the units of the source's targets.
    pub fn target(&self, output: f32) -> f64 {
        let scale = self.encoding.as_ref().and_then(|encoding| encoding.target);
        scale.map_or(output.into(), |scale| f64::from(output) * scale.unit + scale.centre)
    }
}
