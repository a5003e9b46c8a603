//! Run folders: finding them by identity, and the files in them.

mod events;
mod folder;
mod log;
mod planned;
mod record;
mod steps;
mod tables;
mod tensorboard;
mod tensors;

use std::collections::HashMap;
use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

pub use folder::{Claim, RunFolder};
pub use log::Log;
pub use planned::{absent_runs, write_planned};
pub use record::Record;
pub use tensors::{read_weights, write_weights};

use crate::error::{AtPath, Result};
use crate::plan::Run;

/// The folder that holds an experiment's runs.
pub struct Store {
    path: PathBuf,
    known: HashMap<String, RunFolder>,
}

impl Store {
    /// Creates the folder if need be, and notes which runs it holds.
    pub fn open(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).at(path)?;
        let mut known = HashMap::new();
        for folder in RunFolder::all_under(path)? {
            if let Some(identity) = folder.identity() {
                known.entry(identity).or_insert(folder);
            }
        }
        Ok(Self { path: path.to_owned(), known })
    }

    /// The folder that held `run` when the store was opened.
    pub fn find(&self, run: &Run) -> Option<&RunFolder> {
        self.known.get(&run.identity)
    }

    /// Locks the folder of `run`, making one if it has none. `None` while another process holds the lock.
    pub fn claim(&self, run: &Run) -> Result<Option<Claim>> {
        let suffixed = |letters: usize| format!("{},{}", run.name, &run.identity[..letters]);
        let fresh = [run.name.clone(), suffixed(6), suffixed(32)].map(|name| RunFolder::new(self.path.join(name)));
        for folder in self.find(run).into_iter().chain(&fresh) {
            // Asked before locking so as to leave others' folders untouched, and again once nobody can change it.
            if folder.is_free_for(run) {
                match folder.lock()? {
                    Some(_) if !folder.is_free_for(run) => {}
                    claim => return Ok(claim),
                }
            }
        }
        Err(std::io::Error::other("it holds something else, as does every other name for this run")).at(fresh[2].path())
    }
}

/// Whether a file must be on the disk, and not only in its cache, before it replaces the old one.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Durability {
    Cached,
    Synced,
}

/// Replaces the file at `path` with `contents`, so that a reader or a crash finds the old or the new, never a part.
pub fn write_atomically(path: &Path, contents: &[u8], durability: Durability) -> Result<()> {
    stream_atomically(path, durability, |file| file.write_all(contents))
}

/// As [`write_atomically`], with contents that `write` need not hold whole.
pub(crate) fn stream_atomically(
    path: &Path,
    durability: Durability,
    write: impl FnOnce(&mut fs::File) -> std::io::Result<()>,
) -> Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(UNFINISHED);
    // A temporary file is private by default, but results are for the user's umask to hide or share.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(path.parent().unwrap_or(Path::new("."))).at(path)?;
    write(file.as_file_mut()).at(path)?;
    if durability == Durability::Synced {
        file.as_file().sync_data().at(path)?;
    }
    file.persist(path).map(drop).at(path)
}

/// Starts the name of a file that is being written.
const UNFINISHED: &str = ".unfinished-";

/// A buffered file that names itself in its errors.
struct Output {
    path: PathBuf,
    writer: BufWriter<fs::File>,
}

impl Output {
    fn create(path: PathBuf) -> Result<Self> {
        Ok(Self::over(fs::File::create(&path).at(&path)?, path))
    }

    fn over(file: fs::File, path: PathBuf) -> Self {
        Self { writer: BufWriter::with_capacity(1 << 16, file), path }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).at(&self.path)
    }

    fn flush(&mut self, durability: Durability) -> Result<()> {
        self.writer.flush().at(&self.path)?;
        if durability == Durability::Synced { self.writer.get_ref().sync_data().at(&self.path) } else { Ok(()) }
    }
}
