//! Lets one process at a time write to a data set's folder.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use crate::base::error::{AtPath, Result};

/// Held until it is dropped, which also removes its file.
pub struct FolderLock {
    file: File,
    path: PathBuf,
}

impl FolderLock {
    /// Waits for any other process that has `folder`.
    pub fn take(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).at(folder)?;
        let path = folder.join(".lock");
        loop {
            let file =
                File::options().write(true).create(true).truncate(false).open(&path).at(&path)?;
            // A file system that has no locks answers with another error, and we do without.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                eprintln!("waiting for another download into {}", folder.display());
                file.lock().at(&path)?;
            }
            // A file that its last holder removed keeps nobody out, so start again with a new one.
            let was_removed = file.metadata().map_or(true, |metadata| metadata.len() > 0);
            if !was_removed {
                return Ok(Self { file, path });
            }
            // Anything else that filled the file must not keep us here for ever.
            if fs::metadata(&path).is_ok_and(|metadata| metadata.len() > 0) {
                file.set_len(0).at(&path)?;
            }
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // The length tells those who are waiting on this file that it has been removed.
        if fs::remove_file(&self.path).is_ok() {
            self.file.set_len(1).ok();
        }
    }
}
