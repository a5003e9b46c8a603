//! `steps.bin`: every step's measurements, from which the logs and the bounds can be made again.
//!
//! A step is five little-endian f32 and an f64: loss, gradient norm, drift norm, the root mean
//! square and the largest per-example norm, and `Λ`. What was not measured is -1 for a norm and -∞
//! for `Λ`.

use std::fs::File;
use std::io::{BufReader, Read};

use super::folder::STEPS;
use super::{Claim, Output};
use crate::base::error::{AtPath, Result};
use crate::train::{Descent, StepRecord};

/// How much of the file so many steps take.
pub fn bytes_of(steps: usize) -> u64 {
    (steps as u64).saturating_mul(28)
}

pub struct StepFile {
    pub output: Output,
}

impl StepFile {
    /// Goes on after the first `steps` steps. Later ones stay until they are written over, so a run
    /// that trains again can still fall back on its old record.
    pub fn open(folder: &Claim, steps: usize) -> Result<Self> {
        Output::resume(folder.path().join(STEPS), bytes_of(steps)).map(|output| Self { output })
    }

    /// Reads the steps back, for as long as the caller takes them.
    pub fn stored<'a>(
        &self,
        descent: &'a Descent,
    ) -> Result<impl Iterator<Item = Result<StepRecord>> + use<'a>> {
        let path = self.output.path.clone();
        let mut reader = BufReader::new(File::open(&path).at(&path)?);
        Ok((0..).map(move |step| {
            let mut singles = [[0; 4]; 5];
            let mut double = [0; 8];
            reader
                .read_exact(singles.as_flattened_mut())
                .and_then(|()| reader.read_exact(&mut double))
                .at(&path)?;
            let [loss, grad_norm, drift_norm, mean, max] = singles.map(f32::from_le_bytes);
            Ok(StepRecord {
                step,
                rates: descent.rates(step),
                loss,
                grad_norm,
                drift_norm,
                example_norms: (mean != -1.0).then_some((mean, max)),
                log_ratio: Some(f64::from_le_bytes(double))
                    .filter(|&log_ratio| log_ratio != f64::NEG_INFINITY),
            })
        }))
    }

    pub fn append(&mut self, record: &StepRecord) -> Result<()> {
        let (mean, max) = record.example_norms.unwrap_or((-1.0, -1.0));
        let singles =
            [record.loss, record.grad_norm, record.drift_norm, mean, max].map(f32::to_le_bytes);
        self.output.write(singles.as_flattened())?;
        self.output.write(&record.log_ratio.unwrap_or(f64::NEG_INFINITY).to_le_bytes())
    }
}
