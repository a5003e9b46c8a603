//! Reads one run's folder, and checks what it reads.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::checksum::{self, Checksum, Checksums};
use super::place::start_of;
use super::{Record, format1, search, steps, tensors};
use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::engine::State;
use crate::measure::Cache;
use crate::model::Model;
use crate::store::{FORMAT, Status, Summary};
use crate::train::Snapshot;
use gengap_bounds::Training;

pub(super) const SUMMARY: &str = "summary.json";
pub(super) const CONFIG: &str = "config.toml";
pub(super) const RECORD: &str = "record.json";
pub(super) const TRAINING: &str = "training.json";
pub(super) const STEPS: &str = "steps.bin";
pub(super) const TRACE: &str = "trace.csv";
pub(super) const WEIGHTS: &str = "weights.safetensors";
pub(super) const START: &str = "start.safetensors";
pub(super) const PICKED: &str = "picked.csv";
pub(super) const GALLERY: &str = "picked.png";
pub(super) const MEASUREMENTS: &str = "measurements.json";
pub(super) const CHECKPOINT: &str = "checkpoint.safetensors";

/// The file of the weights that were kept after `step`.
pub(super) fn kept_weights(step: usize) -> String {
    format!("weights-{step}.safetensors")
}

const CHANGED: &str = "its checksum does not match";

/// Where one run is stored.
#[derive(Clone, Debug)]
pub struct RunFolder {
    path: PathBuf,
}

/// Which run a folder holds. Both `summary.json` and `training.json` say so, in case one is lost.
#[derive(Deserialize)]
struct Identity {
    identity: String,
}

/// The entry of `summary.json` that says how to read the others.
#[derive(Deserialize)]
struct Format {
    format: u32,
}

/// The entries of `summary.json` and of `record.json` that other files are checked against.
#[derive(Deserialize)]
pub(super) struct Listing {
    status: Option<Status>,
    steps: usize,
    /// `None` in format 1. A summary lists nothing while those files are being written.
    pub files: Option<Checksums>,
}

impl RunFolder {
    /// The folder at `path`, which need not exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// The run folders at or under `path`, through links too, in the order of their paths.
    pub fn all_under(path: &Path) -> Result<Vec<Self>> {
        search::run_folders(path)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The last part of its path.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Whether the folder itself holds a run, even a damaged one.
    pub fn holds_run(&self) -> bool {
        self.has_run_files() || self.has_run_summary()
    }

    /// `None` if no run has started here.
    pub fn summary(&self) -> Result<Option<Summary>> {
        let started = self.has_run_files();
        let Some(bytes) = self.read(SUMMARY)? else {
            return if started { Err(self.missing(SUMMARY)) } else { Ok(None) };
        };
        if let Ok(Format { format }) = serde_json::from_slice(&bytes)
            && format > FORMAT
        {
            let path = self.path.join(SUMMARY);
            bad_input!(
                "{} has format {format}, from a newer gengap; this one reads {FORMAT}",
                path.display()
            );
        }
        let mut summary: Summary = self.parse(SUMMARY, &bytes)?;
        // JSON has no infinity, so a bound that overflowed was written as null.
        for bound in summary.bounds.iter_mut().filter(|bound| bound.vacuous) {
            bound.value.get_or_insert(f64::INFINITY);
        }
        Ok(Some(summary))
    }

    /// The run as the bounds see it. `None` if no run has started here.
    pub fn training(&self) -> Result<Option<Training>> {
        if !self.holds_run() {
            return Ok(None);
        }
        let stored: serde_json::Value = self.require_json(TRAINING)?;
        let is_current = stored.get("ingredients").is_some();
        let training =
            if is_current { serde_json::from_value(stored) } else { format1::training(stored) };
        training.map(Some).map_err(|problem| self.damaged(TRAINING, problem))
    }

    /// What was worked out from the final weights.
    pub fn measurements(&self) -> Result<Cache> {
        self.read_json(MEASUREMENTS)?.map_or_else(|| format1::measurements(self), Ok)
    }

    /// What was measured, once a run that takes steps has finished or diverged.
    pub fn record(&self) -> Result<Option<Record>> {
        if let Some(record) = self.read_json(RECORD)? {
            return Ok(Some(record));
        }
        let summary = self.summary().ok().flatten();
        if self.takes_steps() && summary.is_some_and(|summary| summary.status.is_final()) {
            // The run may have ended since the first attempt.
            return self.require_json(RECORD).map(Some);
        }
        Ok(None)
    }

    /// The final weights of the run that `record` is of.
    pub fn weights(&self, record: &Record, model: &Model) -> Result<State> {
        self.tensors(WEIGHTS, record, model)
    }

    /// The weights that it started from, if they were learnt and kept.
    pub fn start(&self, record: &Record, model: &Model) -> Result<Option<State>> {
        if !record.files.contains_key(START) {
            return Ok(None);
        }
        Ok(Some(self.tensors(START, record, model)?))
    }

    /// The weights after `step`: the last, or one of [`Record::kept_steps`].
    pub fn weights_at(&self, step: usize, record: &Record, model: &Model) -> Result<State> {
        if step == record.steps {
            self.weights(record, model)
        } else {
            self.tensors(&kept_weights(step), record, model)
        }
    }

    /// The path of the final weights, once they are found unchanged.
    pub fn check_weights(&self, record: &Record) -> Result<PathBuf> {
        self.listed(WEIGHTS, record).map(|_| self.path.join(WEIGHTS))
    }

    /// Whether training left the file `name`, and it is unchanged.
    pub fn vouches_for(&self, name: &str, record: &Record) -> bool {
        record.files.contains_key(name) && self.listed(name, record).is_ok()
    }

    /// The PNG file of some images that it picked, if it has one.
    pub fn gallery(&self, record: &Record) -> Result<Option<Vec<u8>>> {
        record.files.contains_key(GALLERY).then(|| self.listed(GALLERY, record)).transpose()
    }

    fn tensors(&self, name: &str, record: &Record, model: &Model) -> Result<State> {
        tensors::decode_weights(&self.listed(name, record)?, model)
            .map_err(|problem| self.damaged(name, problem))
    }

    /// The bytes of a file that training left, checked against `record`.
    fn listed(&self, name: &str, record: &Record) -> Result<Vec<u8>> {
        let bytes = self.read(name)?.ok_or_else(|| self.missing(name))?;
        if record.files.get(name).is_some_and(|listed| *listed != Checksum::of(&bytes).text()) {
            return Err(self.damaged(name, CHANGED));
        }
        Ok(bytes)
    }

    /// What was measured up to the last checkpoint, and the state to go on from.
    pub fn checkpoint(&self) -> Result<Option<(Record, Snapshot)>> {
        let Some(bytes) = self.read(CHECKPOINT)? else { return Ok(None) };
        self.check_seal(CHECKPOINT, &bytes)?;
        let decoded = tensors::decode_checkpoint(&bytes);
        decoded.map(Some).map_err(|problem| self.damaged(CHECKPOINT, problem))
    }

    /// Checks a log, such as `evals.csv`, before it is read. That of a run in progress passes.
    pub fn check_log(&self, name: &str) -> Result<()> {
        let Listing { status, files, .. } = self.require_json(SUMMARY)?;
        let Some(files) = files else { return Ok(()) };
        if files.is_empty() && status.is_some_and(Status::is_final) {
            return Err(self.damaged(name, "writing it again has not finished"));
        }
        files.get(name).map_or(Ok(()), |listed| self.check_file(name, listed, u64::MAX))
    }

    /// Whether every file of a run that has ended is there, and is as it was written.
    pub fn is_whole(&self) -> bool {
        let lists_whole_files = |name: &str| match self.require_json(name) {
            Ok(Listing { steps, files: Some(files), .. }) => {
                !files.is_empty() && self.check_files(&files, steps).is_ok()
            }
            // Format 1 has nothing to check against.
            Ok(Listing { files: None, .. }) => true,
            Err(_) => false,
        };
        lists_whole_files(SUMMARY)
            && self.require_json::<IgnoredAny>(TRAINING).is_ok()
            && (!self.takes_steps() || lists_whole_files(RECORD))
    }

    /// Reads a file that [`super::Claim::write_json`] wrote. `None` if there is none.
    pub fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.read(name)?.map(|bytes| self.parse(name, &bytes)).transpose()
    }

    /// Whether the folder has files that only a run's does. A summary may be a copy of the user's.
    pub(super) fn has_run_files(&self) -> bool {
        let is_ours = |name| self.has(name) && self.identity_in(name).is_some();
        (self.has(STEPS) && self.has(CONFIG)) || is_ours(TRAINING)
    }

    /// Whether `summary.json` is a run's, or what is left of one. What `--json` prints is neither.
    pub(super) fn has_run_summary(&self) -> bool {
        if !self.has(SUMMARY) || !start_of(&self.path.join(SUMMARY)).starts_with('{') {
            return false;
        }
        let bytes = self.read(SUMMARY).ok().flatten().unwrap_or_default();
        serde_json::from_slice::<Identity>(&bytes).is_ok()
            || serde_json::from_slice::<IgnoredAny>(&bytes).is_err()
    }

    /// False for a run that is solved in one go, which has none of these files.
    fn takes_steps(&self) -> bool {
        [STEPS, RECORD, WEIGHTS, TRACE].iter().any(|name| self.has(name))
    }

    pub(super) fn identity(&self) -> Option<String> {
        self.identity_in(TRAINING).or_else(|| self.identity_in(SUMMARY))
    }

    pub(super) fn identity_in(&self, name: &str) -> Option<String> {
        self.read_json(name).ok()?.map(|found: Identity| found.identity)
    }

    /// Whether the folder holds nothing, or a run with one of these `identities`.
    pub(super) fn is_free_for(&self, identities: &[String]) -> bool {
        let visible = |entry: fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        // The summary is the first visible file, so listing before reading it leaves no moment
        // with neither true.
        let empty = match fs::read_dir(&self.path) {
            Ok(entries) => !entries.flatten().any(visible),
            Err(_) => fs::symlink_metadata(&self.path).is_err(),
        };
        empty || self.identity().is_some_and(|identity| identities.contains(&identity))
    }

    /// Checks the `files` that were listed after so many `steps`. Later steps may follow those.
    pub(super) fn check_files(&self, files: &Checksums, steps: usize) -> Result<()> {
        files.iter().try_for_each(|(name, listed)| {
            let len = if name == STEPS { steps::bytes_of(steps) } else { u64::MAX };
            self.check_file(name, listed, len)
        })
    }

    /// Compares the first `len` bytes of a file with the checksum that was `listed` for them.
    pub(super) fn check_file(&self, name: &str, listed: &str, len: u64) -> Result<()> {
        if !self.has(name) {
            return Err(self.missing(name));
        }
        let path = self.path.join(name);
        let found = Checksum::of_reader(File::open(&path).at(&path)?.take(len)).at(&path)?;
        if found.text() == listed { Ok(()) } else { Err(self.damaged(name, CHANGED)) }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.path.join(name).is_file()
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).at(&path),
        }
    }

    pub(super) fn require_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.read_json(name)?.ok_or_else(|| self.missing(name))
    }

    fn parse<T: DeserializeOwned>(&self, name: &str, bytes: &[u8]) -> Result<T> {
        self.check_seal(name, bytes)?;
        serde_json::from_slice(bytes).map_err(|problem| self.damaged(name, problem))
    }

    fn check_seal(&self, name: &str, bytes: &[u8]) -> Result<()> {
        if checksum::is_intact(bytes) { Ok(()) } else { Err(self.damaged(name, CHANGED)) }
    }

    pub(super) fn missing(&self, name: &str) -> Error {
        Error::Damaged { path: self.path.join(name), problem: "it is missing".into() }
    }

    pub(super) fn damaged(&self, name: &str, problem: impl Display) -> Error {
        Error::Damaged { path: self.path.join(name), problem: format!("it is damaged ({problem})") }
    }
}
