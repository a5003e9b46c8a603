//! `gengap predict`

use std::path::PathBuf;

use gengap::report::as_spreadsheet_text;
use gengap::{Answer, Error, Predictor, Result};

use super::{DONE, Exit, print, print_json};

/// Apply a run's final weights, feature maps and label names to new examples
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap predict runs/pets/seed=0 new.csv > predictions.csv
  gengap predict runs/digits images.npy --json

The output is CSV, with a row for each example in the order given.")]
pub struct Args {
    /// A finished run's folder
    run: PathBuf,
    /// Examples in the format that the run learnt from; labels are not needed. Of a data set, its test part is used
    data: String,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let mut predictions = Predictor::open(&self.run)?.predict(&self.data)?;
        if json {
            print_json(&predictions)?;
        } else {
            for row in &mut predictions {
                // A class such as -1 is a number to a spreadsheet, and no formula.
                if let Answer::Class(name) = &mut row.prediction
                    && !name.parse().is_ok_and(f64::is_finite)
                {
                    *name = as_spreadsheet_text(name);
                }
            }
            let mut text = Vec::new();
            let mut table = csv::Writer::from_writer(&mut text);
            predictions
                .iter()
                .try_for_each(|row| table.serialize(row))
                .map_err(|error| Error::Failed(error.to_string()))?;
            drop(table);
            print(String::from_utf8_lossy(&text))?;
        }
        Ok(DONE)
    }
}
