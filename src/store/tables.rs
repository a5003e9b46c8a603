//! `trace.csv` and `evals.csv`. They hold only numbers under fixed names, so nothing needs quoting.

use std::path::Path;

use super::folder::TRACE;
use super::{Durability, Output};
use crate::base::error::Result;
use crate::train::{Evaluation, StepRecord};
use gengap_bounds::BoundResult;

pub struct Tables {
    trace: Output,
    evals: Output,
    every: usize,
    /// The bounds that have a column.
    bounds: Vec<String>,
    has_header: bool,
    line: Vec<u8>,
}

impl Tables {
    pub fn create(folder: &Path, every: usize, bounds: Vec<String>) -> Result<Self> {
        let trace = Output::create(folder.join(TRACE))?;
        let evals = Output::create(folder.join("evals.csv"))?;
        Ok(Self { trace, evals, every, bounds, has_header: false, line: Vec::new() })
    }

    pub fn step(&mut self, record: &StepRecord) -> Result<()> {
        if record.step == 0 {
            let examples =
                record.example_norms.map_or("", |_| ",example_grad_norm,example_grad_norm_max");
            let log_ratio = record.log_ratio.map_or("", |_| ",log_ratio");
            self.trace.write(
                format!(
                    "step,step_size,noise_std,loss,grad_norm,drift_norm{examples}{log_ratio}\n"
                )
                .as_bytes(),
            )?;
        }
        // The step at which a run diverged is the one that its user will want to see.
        if !record.step.is_multiple_of(self.every) && record.is_finite() {
            return Ok(());
        }
        let line = start_line(&mut self.line, record.step);
        [record.rates.step_size, record.rates.noise_std]
            .into_iter()
            .for_each(|rate| push(line, rate));
        [record.loss, record.grad_norm, record.drift_norm]
            .into_iter()
            .for_each(|value| push(line, value));
        record
            .example_norms
            .into_iter()
            .flat_map(<[f32; 2]>::from)
            .for_each(|norm| push(line, norm));
        record.log_ratio.into_iter().for_each(|log_ratio| push(line, log_ratio));
        line.push(b'\n');
        self.trace.write(line)
    }

    pub fn evaluation(
        &mut self,
        evaluation: &Evaluation,
        others: &[(String, Option<f64>)],
        bounds: &[BoundResult],
    ) -> Result<()> {
        let value =
            |id: &str| bounds.iter().find(|bound| bound.id == id).and_then(|bound| bound.value);
        let measured = evaluation
            .columns()
            .map(|(name, value)| (name, Some(value)))
            .chain(others.iter().map(|(name, value)| (name.as_str(), *value)));
        let cells: Vec<_> =
            measured.chain(self.bounds.iter().map(|id| (id.as_str(), value(id)))).collect();
        if !std::mem::replace(&mut self.has_header, true) {
            let names: Vec<&str> = cells.iter().map(|&(name, _)| name).collect();
            self.evals.write(format!("step,{}\n", names.join(",")).as_bytes())?;
        }
        let line = start_line(&mut self.line, evaluation.step);
        for (_, value) in cells {
            match value {
                Some(value) => push(line, value),
                None => line.push(b','),
            }
        }
        line.push(b'\n');
        self.evals.write(line)
    }

    pub fn flush(&mut self, durability: Durability) -> Result<()> {
        self.trace.flush(durability)?;
        self.evals.flush(durability)
    }

    pub fn listings(&self) -> [(String, String); 2] {
        [self.trace.listing(), self.evals.listing()]
    }
}

pub(super) fn start_line(line: &mut Vec<u8>, step: usize) -> &mut Vec<u8> {
    line.clear();
    line.extend_from_slice(itoa::Buffer::new().format(step).as_bytes());
    line
}

/// Appends the shortest text that reads back as the same number.
pub(super) fn push(line: &mut Vec<u8>, number: impl zmij::Float) {
    line.push(b',');
    line.extend_from_slice(zmij::Buffer::new().format(number).as_bytes());
}
