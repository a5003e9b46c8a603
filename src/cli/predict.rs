//! `gengap predict`

use std::path::PathBuf;

use crate::analysis::{Cell, Table};
use crate::{Answer, Prediction, Predictor, Result};

use super::{DONE, Exit, print_json, print_with};

/// Apply a run's final weights, feature maps and label names to new examples
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap predict runs/pets/seed=0 new.csv > predictions.csv
  gengap predict runs/digits images.npy --json

The output is CSV, with a row for each example in the order given.")]
pub struct Args {
    /// A finished run's folder
    run: PathBuf,
    /// Examples in the format that the run learnt from; labels are not needed. Of a data set, its
    /// test part is used
    data: String,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let predictions = Predictor::open(&self.run)?.predict(&self.data)?;
        if json {
            print_json(&predictions)?;
        } else {
            let row = |row: &Prediction| {
                let answer = match &row.prediction {
                    // A class such as -1 is a number to a spreadsheet, and no formula.
                    Answer::Class(name) if name.parse().is_ok_and(f64::is_finite) => {
                        Cell::value(name)
                    }
                    Answer::Class(name) => Cell::from(name),
                    Answer::Value(value) => Cell::exact(Some(*value)),
                };
                [answer]
                    .into_iter()
                    .chain(row.probability.map(|chance| Cell::value(format!("{chance:?}"))))
                    .chain(row.file.as_ref().map(Cell::from))
                    .collect()
            };
            let titles = ["prediction"]
                .into_iter()
                .chain(predictions[0].probability.map(|_| "probability"))
                .chain(predictions[0].file.as_ref().map(|_| "file"));
            print_with(|out| Table::titled(titles).write_csv(out, predictions.iter().map(row)))?;
        }
        Ok(DONE)
    }
}
