//! Run folders: finding them by identity, and the files in them.

mod checksum;
mod claim;
mod events;
mod folder;
mod format1;
mod loop_log;
mod output;
mod picked;
mod place;
mod planned;
mod record;
mod recovery;
mod search;
mod searches;
mod steps;
mod summary;
mod tables;
mod tensorboard;
mod tensors;
mod times;
mod windows;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

pub use checksum::Checksums;
pub use claim::Claim;
pub use events::EventFile;
pub use folder::RunFolder;
pub use loop_log::{LoggedMove, LoopLog};
use output::Output;
pub(crate) use output::stream_atomically;
pub use output::{Durability, write_atomically};
pub use picked::{GALLERY_CLASSES, GALLERY_COLUMNS, size_of_gallery};
pub(crate) use place::{end_of, start_of};
pub use place::{is_our_figure, place_for};
pub use planned::{absent_runs, write_planned};
pub use record::Record;
pub use recovery::{Recovery, Stored};
pub use searches::Searches;
pub use steps::StepFile;
pub use summary::{FORMAT, Status, Summary};
pub use tables::Tables;
pub use tensorboard::Board;
pub use tensors::{decode_weights, encode_weights};

use crate::base::error::{AtPath, Result};
use crate::plan::Run;

/// The folder that holds an experiment's runs.
pub struct Store {
    path: PathBuf,
    known: HashMap<String, RunFolder>,
    /// The values of `bounds.draws` among the runs of format 1, whose identities it was part of.
    draws_in_format_1: BTreeSet<Option<usize>>,
}

impl Store {
    /// Creates the folder if need be, and notes which runs it holds.
    pub fn open(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).at(path)?;
        let mut known = HashMap::new();
        let mut draws_in_format_1 = BTreeSet::new();
        for folder in RunFolder::all_under(path)? {
            draws_in_format_1.extend(format1::draws(&folder));
            if let Some(identity) = folder.identity() {
                known.entry(identity).or_insert(folder);
            }
        }
        Ok(Self { path: path.to_owned(), known, draws_in_format_1 })
    }

    /// The folder that held `run` when the store was opened.
    pub fn find(&self, run: &Run) -> Option<&RunFolder> {
        self.identities(run).iter().find_map(|identity| self.known.get(identity))
    }

    /// The folder that held the run of this `identity`.
    pub fn find_identity(&self, identity: &str) -> Option<&RunFolder> {
        self.known.get(identity)
    }

    /// The identities that `run` may be stored under, the likeliest first.
    fn identities(&self, run: &Run) -> Vec<String> {
        let mut draws = Vec::from_iter(&self.draws_in_format_1);
        draws.sort_by_key(|&&draws| draws != run.config.reporting.draws);
        let earlier = draws.into_iter().filter_map(|&draws| format1::identity(run, draws));
        [run.identity.clone()].into_iter().chain(earlier).collect()
    }

    /// Locks the folder of `run`, making one if it has none. `None` while another process holds the
    /// lock.
    pub fn claim(&self, run: &Run) -> Result<Option<Claim>> {
        let suffixed = |letters: usize| format!("{},{}", run.name, &run.identity[..letters]);
        let fresh = [run.name.clone(), suffixed(6), suffixed(32)]
            .map(|name| RunFolder::new(self.path.join(name)));
        let identities = self.identities(run);
        for folder in self.find(run).into_iter().chain(&fresh) {
            // Asked before locking so as to leave others' folders untouched, and again once nobody
            // can change it.
            if folder.is_free_for(&identities) {
                let Some(claim) = Claim::lock(folder)? else { return Ok(None) };
                if folder.is_free_for(&identities) {
                    format1::rename(&claim, run)?;
                    return Ok(Some(claim));
                }
            }
        }
        Err(std::io::Error::other("it holds something else, as does every other name for this run"))
            .at(fresh[2].path())
    }
}
