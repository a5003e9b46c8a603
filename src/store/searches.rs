//! `searches.json`: the searches made in one folder, which share one δ however many there are.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{AtPath, Result, bad_input};
use crate::store::{Durability, write_atomically};

const NAME: &str = "searches.json";
/// The first search's share of δ. Most folders see no other.
const FIRST_SHARE: f64 = 0.9;
const LATER_SHARES: f64 = 0.1;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Searches {
    searches: Vec<Entry>,
    /// The folder of the run that was certified last, from the searches' own.
    pub certified: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// A hash of its runs' identities.
    runs: String,
    /// Its place in the order of searches, from 1.
    place: usize,
}

impl Searches {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        let bytes = match fs::read(&path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Self::default());
            }
            read => read.at(&path)?,
        };
        match serde_json::from_slice(&bytes) {
            Ok(searches) => Ok(searches),
            Err(problem) => bad_input!(
                "{} is damaged, or is not gengap's ({problem}); move it away",
                path.display()
            ),
        }
    }

    /// Reads, changes and writes the list, while no other process can.
    pub fn update<T>(folder: &Path, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let lock_path = folder.join(".searches.lock");
        let lock = File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(&lock_path)
            .at(&lock_path)?;
        lock.lock().at(&lock_path)?;
        let mut searches = Self::read(folder)?;
        let answer = change(&mut searches);
        let path = folder.join(NAME);
        write_atomically(
            &path,
            &serde_json::to_vec_pretty(&searches).at(&path)?,
            Durability::Synced,
        )?;
        Ok(answer)
    }

    /// The share of δ for the search of these `runs`, which is entered if it is new. All shares add
    /// up to less than 1.
    ///
    /// With no list, each of the `other_runs` in the folder may have been a search.
    pub fn share(&mut self, runs: String, other_runs: usize) -> f64 {
        let known = self.searches.iter().find(|entry| entry.runs == runs).map(|entry| entry.place);
        let place = known.unwrap_or_else(|| {
            let place = 1 + self.searches.last().map_or(other_runs, |entry| entry.place);
            self.searches.push(Entry { runs, place });
            place
        });
        if place <= 1 { FIRST_SHARE } else { LATER_SHARES / (place as f64 * (place - 1) as f64) }
    }
}
