//! Reads the steps of anyone's training from a table with a row for each.

use std::path::Path;

use csv::StringRecord;

use gengap_bounds::{DriftNorms, History};

use crate::base::error::{Error, Result, bad_input, nearest};
use crate::data::{Cell, DataFile, Delimited, Layout};

/// Each column that is read, and then the names that other tools give it.
const COLUMNS: [&[&str]; 9] = [
    &["step", "global_step", "iteration", "iter", "_step"],
    &["step_size", "lr", "learning_rate"],
    &["noise_std"],
    &["grad_norm", "gradient_norm"],
    &["drift_norm"],
    &["example_grad_norm"],
    &["example_grad_norm_max"],
    &["log_ratio"],
    &["loss", "train_loss"],
];

/// Logged numbers are rounded, so two that should be equal may differ by this share.
const ROUNDING: f64 = 1e-3;

/// What the user says of a log.
#[derive(Clone, Debug, Default)]
pub struct LogFormat {
    /// Our name for a column, and the log's.
    pub columns: Vec<(String, String)>,
    /// How many steps were taken.
    pub steps: Option<usize>,
    /// Constants that stand in for the columns of step sizes and of noise, and must agree with
    /// those that are there.
    pub step_size: Option<f64>,
    pub noise_std: Option<f64>,
    pub inverse_temperature: Option<f64>,
    /// Whether the drift differs from the gradient, so that `grad_norm` cannot stand in for
    /// `drift_norm`.
    pub momentum: bool,
}

pub struct ForeignLog {
    pub history: History,
    pub drift_norms: DriftNorms,
    /// Whether any step has noise.
    pub is_noisy: bool,
    /// Whether `drift_norm` and `grad_norm` differ, as they do under momentum.
    pub shows_momentum: bool,
    /// From the last row.
    pub log_ratio: Option<f64>,
}

impl ForeignLog {
    /// Refuses a log with a step missing or repeated, since every sum would then be wrong.
    pub fn read(path: &Path, format: &LogFormat) -> Result<Self> {
        let mut table = Delimited::open(
            &DataFile::new(path)?,
            Layout { header: Some(true), ..Layout::default() },
        )?;
        let [step, step_size, noise_std, gradient, drift, example, example_max, log_ratio, loss] =
            locate(&table, format)?;
        let lacks = |name: &str, otherwise: &str| {
            let path = path.display();
            let names = table.names.join(", ");
            Error::Input(format!(
                "{path} has no `{name}` column among {names}; pass --column {name}=NAME, or \
                 {otherwise}"
            ))
        };
        if step.is_none() && format.steps.is_none() {
            return Err(lacks("step", "--steps N to show that no row is missing"));
        } else if step_size.is_none() && format.step_size.is_none() {
            return Err(lacks("step_size", "--step-size if it is constant"));
        }
        let [gradient, drift, example, example_max] =
            [gradient, drift, example, example_max].map(|column| {
                column.filter(|&column| {
                    table.preview.iter().any(|row| row.get(column).is_some_and(is_filled))
                })
            });
        let (drift, drift_norms) = match (drift, gradient) {
            (Some(_), _) => (drift, DriftNorms::Measured),
            (None, Some(_)) if !format.momentum => (gradient, DriftNorms::OfTheGradient),
            (None, _) => (None, DriftNorms::Missing),
        };

        let mut log = Self {
            history: History::default(),
            drift_norms,
            is_noisy: false,
            shows_momentum: false,
            log_ratio: None,
        };
        let mut cells = StringRecord::new();
        let mut next_step = None;
        let of_a_step =
            [step_size, noise_std, gradient, drift, example, example_max, log_ratio, loss];
        let of_a_step: Vec<usize> = of_a_step.into_iter().flatten().collect();
        while table.next_row(&mut cells)? {
            // Loggers give a validation's results a row of their own.
            let is_empty = |column: &usize| cells[*column].trim().is_empty();
            if !of_a_step.is_empty() && of_a_step.iter().all(is_empty) {
                continue;
            }
            let row = Row { table: &table, cells: &cells };
            next_step =
                row.size(step)?.map(|step| row.follow(step, next_step, format)).transpose()?;
            let step_size = row.agreed(step_size, format.step_size, "--step-size")?;
            let tempered = format.inverse_temperature.map(|beta| (2.0 * step_size / beta).sqrt());
            let flag = if tempered.is_some() { "--inverse-temperature" } else { "--noise-std" };
            let noise_std = row.agreed(noise_std, tempered.or(format.noise_std), flag)?;
            log.is_noisy |= noise_std > 0.0;
            // The loss enters no bound, but may show that the run diverged.
            let diverged = |&column: &usize| {
                cells[column].trim().parse().is_ok_and(|loss: f64| !loss.is_finite())
            };
            row.size(loss.filter(diverged))?;
            let drift_norm = row.size(drift)?.unwrap_or_default();
            log.shows_momentum |= row.size(gradient)?.is_some_and(|norm| differ(norm, drift_norm));
            let examples = row.size(example)?.zip(row.size(example_max)?);
            log.history.push(
                step_size,
                noise_std,
                drift_norm as f32,
                examples.map(|(rms, max)| (rms as f32, max as f32)),
            );
            let log_ratio = log_ratio.filter(|&column| is_filled(&cells[column]));
            log.log_ratio = log_ratio.map(|column| row.number(column)).transpose()?;
        }
        match (log.history.len(), format.steps) {
            (0, _) => bad_input!("{} has no steps", path.display()),
            (rows, Some(steps)) if rows != steps => {
                bad_input!(
                    "{} has {rows} rows, but {steps} steps were taken; the bounds need one for \
                     each",
                    path.display()
                )
            }
            _ => Ok(log),
        }
    }
}

fn is_filled(cell: &str) -> bool {
    // A NaN is a measurement that went wrong, not one that was left out.
    Cell::read(cell, None) != Cell::Missing || cell.trim().parse::<f64>().is_ok()
}

fn differ(one: f64, other: f64) -> bool {
    (one - other).abs() > ROUNDING * one.max(other)
}

/// The place of each of [`COLUMNS`].
fn locate(table: &Delimited, format: &LogFormat) -> Result<[Option<usize>; 9]> {
    let spellings = |name: &&str| {
        ["_", " ", "-"].into_iter().find_map(|gap| table.column(&name.replace('_', gap)))
    };
    let mut places = COLUMNS.map(|names| names.iter().find_map(spellings));
    for (ours, theirs) in &format.columns {
        let Some(index) = COLUMNS.iter().position(|names| names[0] == ours) else {
            bad_input!(
                "--column {ours}={theirs}: the part before = must be one of {}",
                COLUMNS.map(|names| names[0]).join(", ")
            )
        };
        let Some(place) = table.column(theirs) else {
            let closest =
                nearest(theirs, table.names.iter().map(String::as_str)).unwrap_or_default();
            bad_input!(
                "--column {ours}={theirs}: the log has no such column; the nearest is `{closest}`"
            )
        };
        places[index] = Some(place);
    }
    Ok(places)
}

struct Row<'a> {
    table: &'a Delimited,
    cells: &'a StringRecord,
}

impl Row<'_> {
    fn error(&self, column: usize, problem: &str) -> Error {
        let name = &self.table.names[column];
        let cell = self.cells[column].trim();
        self.table.error(self.cells, format!("{name} is `{cell}`, {problem}"))
    }

    fn number(&self, column: usize) -> Result<f64> {
        let text = &self.cells[column];
        match Cell::read(text, self.table.decimal) {
            Cell::Number(number) if number.abs() <= f32::MAX.into() => Ok(number),
            Cell::Ambiguous => {
                Err(self.error(column, "which reads two ways; write numbers with a decimal point"))
            }
            Cell::Text if text.contains("tensor(") => {
                Err(self.error(column, "not a number; log the tensor's .item()"))
            }
            Cell::Text => Err(self.error(column, "not a number")),
            Cell::Missing if !is_filled(text) => {
                Err(self.error(column, "but the bounds need a number at every step"))
            }
            _ => {
                Err(self.error(column, "and a run whose numbers are not all finite gets no bounds"))
            }
        }
    }

    /// The number in a column that cannot be negative, if the log has it.
    fn size(&self, column: Option<usize>) -> Result<Option<f64>> {
        let Some(column) = column else { return Ok(None) };
        let number = self.number(column)?;
        if number < 0.0 {
            Err(self.error(column, "and cannot be negative"))
        } else {
            Ok(Some(number))
        }
    }

    /// The number in `column`, or else the one `stated` by `flag`, or else 0.
    fn agreed(&self, column: Option<usize>, stated: Option<f64>, flag: &str) -> Result<f64> {
        match (column.zip(self.size(column)?), stated) {
            (Some((column, logged)), Some(stated)) if differ(logged, stated) => Err(self.error(
                column,
                &format!("but {flag} makes it {stated:.3e}; drop the flag to go by the log"),
            )),
            (logged, _) => Ok(logged.map(|(_, number)| number).or(stated).unwrap_or_default()),
        }
    }

    /// Checks that this row's `step` is the `expected` one, and returns the next.
    fn follow(&self, step: f64, expected: Option<f64>, format: &LogFormat) -> Result<f64> {
        let problem = match expected {
            None if step == 1.0 && format.steps.is_none() => {
                "step 0 is missing; if the steps count from 1, pass their number as --steps"
                    .to_owned()
            }
            None if step == 1.0 => return Ok(2.0),
            _ if step == expected.unwrap_or(0.0) => return Ok(step + 1.0),
            Some(expected) if step < expected => {
                format!(
                    "step {step} follows step {}; the bounds need each step once, in order",
                    expected - 1.0
                )
            }
            _ => {
                format!(
                    "step {} is missing, which would understate every sum; log every step (in \
                     gengap, log.every = 1)",
                    expected.unwrap_or(0.0)
                )
            }
        };
        Err(self.table.error(self.cells, problem))
    }
}
