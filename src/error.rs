//! The crate's one error type, split by what the caller should do about it.

use std::io;
use std::path::{Path, PathBuf};

/// Anything that can go wrong.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A config, flag or data file is at fault. The message names the cause.
    #[error("{0}")]
    Input(String),
    /// A result could not be written or read back.
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    /// The input was sound, but the work could not be done.
    #[error("{0}")]
    Failed(String),
    /// The caller asked for the work to stop.
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Failed(format!("candle: {error}"))
    }
}

/// Returns early with an [`Error::Input`].
macro_rules! bad_input {
    ($($message:tt)*) => { return Err($crate::Error::Input(format!($($message)*))) };
}
pub(crate) use bad_input;

/// Names the file behind an I/O error.
pub(crate) trait AtPath<T> {
    /// For files that gengap writes.
    fn at(self, path: &Path) -> Result<T>;
    /// For files that the user brings.
    fn reading(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> AtPath<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Io { path: path.to_owned(), source: error.into() })
    }

    fn reading(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Input(format!("cannot read {}: {}", path.display(), error.into())))
    }
}

/// The candidate closest in spelling to `name`.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(name, candidate))
}
