//! Writes one run's folder, while holding its lock.

use std::fs::{self, File, TryLockError};
use std::ops::Deref;
use std::path::PathBuf;

use serde::Serialize;

use super::checksum::{self, Checksum, Checksums};
use super::folder::{
    CHECKPOINT, CONFIG, GALLERY, MEASUREMENTS, PICKED, RECORD, START, SUMMARY, TRAINING, WEIGHTS,
    kept_weights,
};
use super::output::is_unfinished;
use super::{Durability, Record, RunFolder, picked, tensors, write_atomically};
use crate::base::error::{AtPath, Result};
use crate::data::Dataset;
use crate::engine::State;
use crate::measure::Cache;
use crate::model::Model;
use crate::plan::Run;
use crate::store::Summary;
use crate::train::Snapshot;
use gengap_bounds::Training;

/// A run's folder, locked against other processes until this is dropped. The lock dies with its
/// process.
pub struct Claim {
    folder: RunFolder,
    _lock: File,
}

impl Deref for Claim {
    type Target = RunFolder;

    fn deref(&self) -> &RunFolder {
        &self.folder
    }
}

impl Claim {
    /// `None` while another process holds the lock.
    pub(super) fn lock(folder: &RunFolder) -> Result<Option<Self>> {
        fs::create_dir_all(folder.path()).at(folder.path())?;
        let path = folder.path().join(".lock");
        // Windows cannot lock a file that was opened only for appending.
        let lock =
            File::options().write(true).create(true).truncate(false).open(&path).at(&path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.at(&path)?,
        }
        let claim = Self { folder: folder.clone(), _lock: lock };
        for entry in fs::read_dir(folder.path()).at(folder.path())?.flatten() {
            if is_unfinished(&entry.file_name().to_string_lossy()) {
                fs::remove_file(entry.path()).at(&entry.path())?;
            }
        }
        Ok(Some(claim))
    }

    /// Stores the fields of `value` with a checksum, for [`RunFolder::read_json`] to read back.
    /// Returns the checksum of the whole file.
    fn write_json(
        &self,
        name: &str,
        value: impl Serialize,
        durability: Durability,
    ) -> Result<String> {
        let json = serde_json::to_vec_pretty(&checksum::with_blank(value));
        self.write_sealed(name, json, durability)
    }

    /// `files` are the config and the logs that go with `summary`, once they are written.
    pub fn write_summary(
        &self,
        summary: &Summary,
        files: &Checksums,
        durability: Durability,
    ) -> Result<()> {
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(flatten)]
            summary: &'a Summary,
            files: &'a Checksums,
        }
        self.write_json(SUMMARY, Stored { summary, files }, durability).map(drop)
    }

    /// Returns the checksum of `config.toml`, for the summary to list.
    pub fn write_config(&self, run: &Run) -> Result<Checksums> {
        #[derive(Serialize)]
        struct Stored<'a> {
            identity: &'a str,
            #[serde(flatten)]
            training: Training,
        }
        let training = Stored { identity: &run.identity, training: run.training() };
        self.write_json(TRAINING, training, Durability::Cached)?;
        let config = run.resolved.as_bytes();
        write_atomically(&self.path().join(CONFIG), config, Durability::Cached)?;
        Ok([(CONFIG.to_owned(), Checksum::of(config).text())].into())
    }

    /// Returns the file's checksum, for the summary to list. With no measurement there is no file.
    pub fn write_measurements(&self, cache: &Cache, durability: Durability) -> Result<Checksums> {
        if cache.measurements.is_empty() {
            return self.remove_file(MEASUREMENTS).map(|()| Checksums::new());
        }
        Ok([(MEASUREMENTS.to_owned(), self.write_json(MEASUREMENTS, cache, durability)?)].into())
    }

    /// Copies what training left in `other`, whose `record` it is.
    pub fn copy_training(&self, other: &RunFolder, record: &Record) -> Result<()> {
        for name in record.files.keys() {
            let path = self.path().join(name);
            fs::copy(other.path().join(name), &path).at(&path)?;
        }
        self.write_record(record)
    }

    pub fn write_checkpoint(&self, record: &Record, snapshot: &Snapshot) -> Result<()> {
        let path = self.path().join(CHECKPOINT);
        let mut bytes = tensors::encode_checkpoint(record, snapshot).at(&path)?;
        checksum::seal(&mut bytes);
        write_atomically(&path, &bytes, Durability::Synced)
    }

    /// Writes the final weights, and lists them in `record`.
    pub fn write_weights(&self, record: &mut Record, model: &Model, state: &State) -> Result<()> {
        self.write_tensors(WEIGHTS, record, model, state)
    }

    /// Writes the weights as they are now, beside the final ones that are to come.
    pub fn keep_weights(&self, record: &mut Record, model: &Model, state: &State) -> Result<()> {
        self.write_tensors(&kept_weights(record.steps), record, model, state)
    }

    /// Writes the weights that a run started from, if they were not random.
    pub fn write_start(&self, record: &mut Record, model: &Model, state: &State) -> Result<()> {
        self.write_tensors(START, record, model, state)
    }

    fn write_tensors(
        &self,
        name: &str,
        record: &mut Record,
        model: &Model,
        state: &State,
    ) -> Result<()> {
        let bytes =
            tensors::encode_weights(model, state, record.steps).at(&self.path().join(name))?;
        self.write_listed(name, record, &bytes)
    }

    /// Writes which examples of `data` were picked, with a picture of some, among so many
    /// `classes`.
    pub fn write_picks(&self, record: &mut Record, data: &Dataset, classes: usize) -> Result<()> {
        let table = picked::table(&record.picks, data);
        self.write_listed(PICKED, record, table.as_bytes())?;
        let gallery =
            picked::gallery(&record.picks, data, classes).at(&self.path().join(GALLERY))?;
        gallery.map_or(Ok(()), |bytes| self.write_listed(GALLERY, record, &bytes))
    }

    fn write_listed(&self, name: &str, record: &mut Record, bytes: &[u8]) -> Result<()> {
        let path = self.path().join(name);
        let checksum = Checksum::of(bytes).text();
        // Another file of that name may be the user's, or what another machine arrived at.
        if self.has(name) && self.check_file(name, &checksum, u64::MAX).is_err() {
            self.set_aside(name)?;
        }
        record.files.insert(name.to_owned(), checksum);
        write_atomically(&path, bytes, Durability::after_training(record.train_seconds))
    }

    /// Marks the end of training. All else in the folder can be written again from this, the steps
    /// and the weights.
    pub fn write_record(&self, record: &Record) -> Result<()> {
        let json = serde_json::to_vec(&checksum::with_blank(record));
        self.write_sealed(RECORD, json, Durability::after_training(record.train_seconds)).map(drop)
    }

    pub fn remove_checkpoint(&self) -> Result<()> {
        self.remove_file(CHECKPOINT)
    }

    fn remove_file(&self, name: &str) -> Result<()> {
        let path = self.path().join(name);
        if self.has(name) { fs::remove_file(&path).at(&path) } else { Ok(()) }
    }

    /// Moves a file out of the way of the one that will replace it, and returns its new path.
    pub(super) fn set_aside(&self, name: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        let mut aside = self.path().join(format!("{name}.replaced"));
        let mut copies = 1;
        while fs::symlink_metadata(&aside).is_ok() {
            copies += 1;
            aside.set_extension(format!("replaced-{copies}"));
        }
        fs::rename(&path, &aside).at(&path)?;
        Ok(aside)
    }

    fn write_sealed(
        &self,
        name: &str,
        json: serde_json::Result<Vec<u8>>,
        durability: Durability,
    ) -> Result<String> {
        let path = self.path().join(name);
        let mut bytes = json.at(&path)?;
        bytes.push(b'\n');
        checksum::seal(&mut bytes);
        write_atomically(&path, &bytes, durability)?;
        Ok(Checksum::of(&bytes).text())
    }
}
