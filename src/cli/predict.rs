//! `gengap predict`

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use crate::analysis::{Cell, Table};
use crate::{Answer, Prediction, Predictor, Result};

use super::{DONE, Exit, print_json, print_with};

/// Apply a run's final weights, feature maps and label names to new examples
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap predict runs/pets/seed=0 new.csv > predictions.csv
  gengap predict runs/digits images.npy --json
  gengap predict runs/sampler new.csv --average --from-step 2000

The output is CSV, with a row for each example in the order given.")]
pub struct Args {
    /// A finished run's folder
    run: PathBuf,
    /// Examples in the format that the run learnt from; labels are not needed. Of a data set, its
    /// test part is used
    data: String,
    /// Use the weights that log.keep or bounds.certify_at kept after this step
    #[arg(long, conflicts_with = "average")]
    step: Option<usize>,
    /// Average over every run in the folder, and over all the weights that each has kept
    #[arg(long)]
    average: bool,
    /// Leave the weights before this step out of the average
    #[arg(long, value_name = "STEP", requires = "average", default_value_t = 0)]
    from_step: usize,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let predictor = match self.step {
            Some(step) => Predictor::at_step(&self.run, step)?,
            None if self.average => Predictor::averaging(&self.run, self.from_step)?,
            None => Predictor::open(&self.run)?,
        };
        let predictions = predictor.predict(&self.data)?;
        let first = &predictions[0];
        let classes = &predictor.classes()[..first.probabilities.len()];
        if json {
            let with_names = |prediction| WithNames { prediction, classes };
            print_json(&Vec::from_iter(predictions.iter().map(with_names)))?;
            return Ok(DONE);
        }
        let mut titles = vec!["prediction".to_owned()];
        titles.extend(first.probability.map(|_| "probability".into()));
        titles.extend(classes.iter().map(|class| format!("p({class})")));
        titles.extend(first.file.as_ref().map(|_| "file".into()));
        print_with(|out| Table::titled(titles).write_csv(out, predictions.iter().map(cells)))?;
        Ok(DONE)
    }
}

fn cells(row: &Prediction) -> Vec<Cell> {
    let answer = match &row.prediction {
        // A class such as -1 is a number to a spreadsheet, and no formula.
        Answer::Class(name) if name.parse().is_ok_and(f64::is_finite) => Cell::value(name),
        Answer::Class(name) => Cell::from(name),
        Answer::Value(value) => Cell::exact(Some(*value)),
    };
    let chances = row.probability.iter().chain(&row.probabilities);
    let chances = chances.map(|chance| Cell::value(format!("{chance:?}")));
    [answer].into_iter().chain(chances).chain(row.file.as_ref().map(Cell::from)).collect()
}

/// A prediction in JSON, where each probability goes by its class.
struct WithNames<'a> {
    prediction: &'a Prediction,
    classes: &'a [String],
}

impl Serialize for WithNames<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            prediction: &'a Prediction,
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            probabilities: BTreeMap<&'a String, &'a f32>,
        }
        let probabilities = self.classes.iter().zip(&self.prediction.probabilities).collect();
        Shown { prediction: self.prediction, probabilities }.serialize(serializer)
    }
}
