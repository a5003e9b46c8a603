//! The run folder of a training loop that is the user's own: its summary, its trace and its events.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Instant;

use gengap_bounds::BoundResult;
use serde::{Deserialize, Serialize};

use super::folder::TRACE;
use super::tables::{push, start_line};
use super::windows::Windows;
use super::{Checksums, Claim, Durability, EventFile, Output, RunFolder, Summary};
use crate::base::error::{AtPath, Result};
use crate::plan::MOST_POINTS;

/// What is known of one step of such a loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoggedMove {
    pub step_size: f64,
    pub noise_std: f64,
    pub grad_norm: f64,
    pub drift_norm: f64,
    /// `Λ`, as summed so far.
    pub log_ratio: f64,
}

pub struct LoopLog {
    folder: Claim,
    trace: Output,
    events: EventFile,
    windows: Windows,
    flushed: Instant,
    line: Vec<u8>,
}

impl LoopLog {
    /// Makes a folder under `out` that nothing else has used, for a run of so many `steps`.
    pub fn create(out: &Path, summary: &Summary, steps: usize) -> Result<Self> {
        let path = new_folder(out, &summary.name)?;
        let claim = Claim::lock(&RunFolder::new(&path))?;
        let folder = claim.ok_or(io::Error::other("another process has it")).at(&path)?;
        let trace = Output::create(path.join(TRACE))?;
        let events = EventFile::create(&folder, false)?;
        let windows = Windows::new(steps, MOST_POINTS);
        let mut log =
            Self { folder, trace, events, windows, flushed: Instant::now(), line: Vec::new() };
        log.trace.write(b"step,step_size,noise_std,grad_norm,drift_norm,log_ratio\n")?;
        log.summarise(summary)?;
        Ok(log)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn step(&mut self, step: usize, logged: LoggedMove) -> Result<()> {
        let LoggedMove { step_size, noise_std, grad_norm, drift_norm, log_ratio } = logged;
        let numbers = [step_size, noise_std, grad_norm, drift_norm, log_ratio];
        let line = start_line(&mut self.line, step);
        numbers.into_iter().for_each(|number| push(line, number));
        line.push(b'\n');
        self.trace.write(line)?;
        let [step_size, noise_std, gradient, drift, log_ratio] = numbers.map(Some);
        let values = [step_size, noise_std, None, gradient, drift, None, None, log_ratio];
        self.windows.add(&mut self.events, step, values)?;
        if self.flushed.elapsed().as_secs() > 0 { self.flush() } else { Ok(()) }
    }

    /// Brings the summary and TensorBoard up to what is now known.
    pub fn summarise(&mut self, summary: &Summary) -> Result<()> {
        let errors = [("train/error", summary.train), ("test/error", summary.test)];
        let errors =
            errors.into_iter().filter_map(|(tag, score)| Some((tag.to_owned(), score?.error?)));
        let limit = |bound: &BoundResult| Some((format!("bound/{}", bound.id), bound.value?));
        let scalars: Vec<_> = errors.chain(summary.bounds.iter().filter_map(limit)).collect();
        self.events
            .scalars(summary.steps, scalars.iter().map(|(tag, value)| (tag.as_str(), *value)))?;
        self.flush()?;
        let files = Checksums::from_iter(summary.status.is_final().then(|| self.trace.listing()));
        let summary = Summary { name: self.folder.name(), ..summary.clone() };
        self.folder.write_summary(&summary, &files, Durability::Cached)
    }

    fn flush(&mut self) -> Result<()> {
        self.flushed = Instant::now();
        self.trace.flush(Durability::Cached)?;
        self.events.flush(Durability::Cached)
    }
}

fn new_folder(out: &Path, name: &str) -> Result<PathBuf> {
    fs::create_dir_all(out).at(out)?;
    let mut path = out.join(name);
    for number in 2.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                path = out.join(format!("{name},{number}"));
            }
            made => {
                made.at(&path)?;
                break;
            }
        }
    }
    Ok(path)
}
