//! Run folders: finding them by identity, and the files in them.

mod checksum;
mod claim;
mod events;
mod folder;
mod log;
mod output;
mod place;
mod planned;
mod record;
mod recovery;
mod search;
mod steps;
mod tables;
mod tensorboard;
mod tensors;
mod times;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

pub use checksum::Checksums;
pub use claim::Claim;
pub use folder::RunFolder;
pub use log::Log;
use output::Output;
pub(crate) use output::stream_atomically;
pub use output::{Durability, write_atomically};
pub(crate) use place::{end_of, start_of};
pub use place::{is_our_figure, place_for};
pub use planned::{absent_runs, write_planned};
pub use record::Record;
pub(crate) use recovery::{Progress, Recovery};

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
                match Claim::lock(folder)? {
                    Some(_) if !folder.is_free_for(run) => {}
                    claim => return Ok(claim),
                }
            }
        }
        Err(std::io::Error::other("it holds something else, as does every other name for this run")).at(fresh[2].path())
    }
}
