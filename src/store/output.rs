//! The two ways to write a file: whole at once, or as a log that grows.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use super::checksum::Checksum;
use crate::base::error::{AtPath, Result};

/// Starts the name of a file that is being written. Random letters end it.
const UNFINISHED: &str = ".unfinished-";
const RANDOM_LETTERS: usize = 6;

/// Whether a file must be on the disk, and not only in its cache, before it replaces the old one.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Durability {
    Cached,
    Synced,
}

impl Durability {
    /// For the results of training. Waiting for the disk takes longer than a small run does.
    pub fn after_training(seconds: f64) -> Self {
        if seconds > 1.0 { Self::Synced } else { Self::Cached }
    }
}

/// Replaces the file at `path` with `contents`, so that a reader or a crash finds the old or the
/// new, never a part.
pub fn write_atomically(path: &Path, contents: &[u8], durability: Durability) -> Result<()> {
    stream_atomically(path, durability, |file| file.write_all(contents))
}

/// As [`write_atomically`], with contents that `write` need not hold whole.
pub(crate) fn stream_atomically(
    path: &Path,
    durability: Durability,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(UNFINISHED).rand_bytes(RANDOM_LETTERS);
    // A temporary file is private by default, but results are for the umask to hide or share.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(path.parent().unwrap_or(Path::new("."))).at(path)?;
    write(file.as_file_mut()).at(path)?;
    if durability == Durability::Synced {
        file.as_file().sync_data().at(path)?;
    }
    file.persist(path).map(drop).at(path)
}

/// Whether a file of this name is what a crash leaves of [`write_atomically`].
pub(super) fn is_unfinished(name: &str) -> bool {
    name.strip_prefix(UNFINISHED).is_some_and(|letters| letters.len() == RANDOM_LETTERS)
}

/// A buffered file that keeps its checksum, and names itself in its errors.
pub struct Output {
    pub path: PathBuf,
    pub writer: BufWriter<SummedFile>,
}

pub struct SummedFile {
    file: File,
    checksum: Checksum,
}

impl Write for SummedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.checksum.add(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Output {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = File::create(&path).at(&path)?;
        Ok(Self::over(SummedFile { file, checksum: Checksum::default() }, path))
    }

    /// Keeps the first `kept` bytes of the file, and writes over any that follow.
    pub fn resume(path: PathBuf, kept: u64) -> Result<Self> {
        // Windows cannot shorten a file that was opened for appending.
        let opened =
            File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = opened.at(&path)?;
        let checksum = Checksum::of_reader((&file).take(kept)).at(&path)?;
        Ok(Self::over(SummedFile { file, checksum }, path))
    }

    fn over(file: SummedFile, path: PathBuf) -> Self {
        Self { writer: BufWriter::with_capacity(1 << 16, file), path }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).at(&self.path)
    }

    pub fn flush(&mut self, durability: Durability) -> Result<()> {
        self.writer.flush().at(&self.path)?;
        if durability == Durability::Synced {
            self.writer.get_ref().file.sync_data().at(&self.path)?;
        }
        Ok(())
    }

    /// Drops whatever the file holds beyond what was flushed.
    pub fn truncate(&mut self) -> Result<()> {
        let file = &mut self.writer.get_mut().file;
        let end = file.stream_position().at(&self.path)?;
        file.set_len(end).at(&self.path)
    }

    /// The file's name, and the checksum of what was flushed.
    pub fn listing(&self) -> (String, String) {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        (name.into_owned(), self.writer.get_ref().checksum.text())
    }
}
