//! The crate's one error type.

use std::io;
use std::path::{Path, PathBuf};

use super::names::bytes;

/// Anything that can go wrong. Each displays as a message that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key has a value that cannot be used.
    #[error("{}: {problem}", written.as_ref().unwrap_or(key))]
    Setting {
        /// Such as `optimizer.steps`.
        key: String,
        /// Where it was set and to what, unless it has its default.
        written: Option<String>,
        /// What is wrong with it.
        problem: String,
    },
    /// A config or a flag has a key that does not exist.
    #[error("{place}: unknown key `{key}`; the nearest valid one is `{nearest}`")]
    UnknownKey {
        /// As it was written.
        key: String,
        /// A file and its line, or a flag.
        place: String,
        /// The key that was most likely meant.
        nearest: &'static str,
    },
    /// A row of one of the user's files cannot be read.
    #[error("{}, line {line}: {problem}", path.display())]
    Row {
        /// The file.
        path: PathBuf,
        /// From 1.
        line: u64,
        /// What is wrong with it.
        problem: String,
    },
    /// One of the user's files cannot be opened or unpacked.
    #[error("cannot read {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The work would not fit in memory, and was not started.
    #[error(
        "{what} needs about {} of memory, and there is room for {}",
        bytes(*needed),
        bytes(*room),
    )]
    Memory {
        /// What needs it.
        what: String,
        /// In bytes.
        needed: f64,
        /// In bytes.
        room: f64,
    },
    /// The settings or the data are at fault in another way.
    #[error("{0}")]
    Input(String),
    /// A result could not be written or read back.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A file of a run's folder is missing, or is not as it was written.
    #[error("{}: {problem}; `gengap run` makes it again", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A search ended with no run certified, for this reason.
    #[error("nothing is certified: {0}")]
    NotCertified(String),
    /// A search failed on a table whose label the user had not named.
    #[error("the column `{label}` was taken for the label (--label names another), and {source}")]
    GuessedLabel {
        /// The column.
        label: String,
        /// What went wrong.
        source: Box<Error>,
    },
    /// Candle could not carry out a model's operation.
    #[error("candle: {0}")]
    Candle(Box<candle_core::Error>),
    /// The caller asked for the work to stop.
    #[error("interrupted")]
    Interrupted,
    /// The input was sound, but the work could not be done for another reason.
    #[error("{0}")]
    Failed(String),
}

/// The result of anything here that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Whether the caller's settings or data are at fault, for which the command exits with 2.
    pub fn is_bad_input(&self) -> bool {
        use Error::*;
        if let GuessedLabel { source, .. } = self {
            return source.is_bad_input();
        }
        matches!(
            self,
            Setting { .. }
                | UnknownKey { .. }
                | Row { .. }
                | Unreadable { .. }
                | Memory { .. }
                | Input(_)
        )
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Candle(Box::new(error))
    }
}

/// Returns early with an [`Error::Input`].
macro_rules! bad_input {
    ($($message:tt)*) => { return Err($crate::base::error::Error::Input(format!($($message)*))) };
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
        self.map_err(|error| Error::Unreadable { path: path.to_owned(), source: error.into() })
    }
}

/// The candidate closest in spelling to `name`.
pub(crate) fn nearest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    candidates.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(name, candidate))
}
