//! Finds the run folders under a folder.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use super::RunFolder;
use crate::base::error::{AtPath, Result};

/// Each run folder at or under `root` once, in the order of their paths.
pub(super) fn run_folders(root: &Path) -> Result<Vec<RunFolder>> {
    let real_root = fs::canonicalize(root).at(root)?;
    let mut search = Search::default();
    search.visit(root, real_root.clone())?;
    // Links come last, so that a run which has a path without a link is known by that one.
    while let Some(link) = search.links.pop_front() {
        // A link to a folder above the root would bring in every experiment beside this one.
        if let Ok(real) = fs::canonicalize(&link)
            && !real_root.starts_with(&real)
        {
            search.visit(&link, real).ok();
        }
    }
    search.runs.sort_by(|one, other| one.path().cmp(other.path()));
    Ok(search.runs)
}

#[derive(Default)]
struct Search {
    runs: Vec<RunFolder>,
    /// Links that are still to be followed.
    links: VecDeque<PathBuf>,
    /// The folders that were visited, by their paths without links.
    seen: HashSet<PathBuf>,
}

impl Search {
    /// `real` is `path` with every link resolved.
    fn visit(&mut self, path: &Path, real: PathBuf) -> Result<()> {
        if !self.seen.insert(real.clone()) {
            return Ok(());
        }
        let mut entries: Vec<_> = fs::read_dir(path).at(path)?.flatten().collect();
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        let runs_before = self.runs.len();
        for entry in entries {
            let Ok(kind) = entry.file_type() else { continue };
            if kind.is_symlink() {
                self.links.push_back(entry.path());
            } else if kind.is_dir() {
                // A folder that cannot be listed must not hide the others.
                self.visit(&entry.path(), real.join(entry.file_name())).ok();
            }
        }
        // A summary on its own is enough for a report. Above other runs, it is the user's copy.
        let folder = RunFolder::new(path);
        if folder.has_run_files() || (self.runs.len() == runs_before && folder.has_run_summary()) {
            self.runs.push(folder);
        }
        Ok(())
    }
}
