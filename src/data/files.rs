//! Opens the files that users bring, gzipped or not, as bytes or as text.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use tempfile::NamedTempFile;

use super::formats::Columnar;
use super::formats::npy::Array;
use crate::base::error::{AtPath, Result, bad_input};

pub type Bytes = Box<dyn Read + Send>;

/// A row of text may be this long: 32 bytes for each of the most values that one can have.
pub const MAX_ROW_BYTES: u64 = 64_000_000;
/// The most that a temporary copy may hold. A pipe that sends more is taken to be endless.
pub const MAX_COPIED_BYTES: u64 = 16_000_000_000;

fn is_gzipped(content: &mut impl BufRead) -> io::Result<bool> {
    Ok(content.fill_buf()?.starts_with(&[0x1f, 0x8b]))
}

pub fn unpacked(mut packed: impl BufRead + Send + 'static) -> io::Result<Bytes> {
    Ok(if is_gzipped(&mut packed)? {
        Box::new(MultiGzDecoder::new(packed))
    } else {
        Box::new(packed)
    })
}

pub fn open(path: &Path) -> Result<Bytes> {
    open_unpacked(path).reading(path)
}

fn open_unpacked(path: &Path) -> io::Result<Bytes> {
    unpacked(BufReader::with_capacity(1 << 16, File::open(path)?))
}

/// A user's file, which can be read from its start any number of times. It displays as its path.
pub struct DataFile {
    pub path: PathBuf,
    /// What a pipe sent, since a pipe can be read only once, or what the file was converted to.
    copy: Option<NamedTempFile>,
    pub conversion: Option<Conversion>,
    /// The inputs and any labels, if they are in memory and there is no file.
    pub arrays: Option<(Array, Option<Array>)>,
}

/// What a table's own format said of it, before it was written out as text.
#[derive(Default)]
pub struct Conversion {
    pub header: Option<bool>,
    /// The places of the columns that hold categories, even if those are numbers.
    pub categories: Vec<usize>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// All the rows, if the text has only the first.
    pub columnar: Option<Columnar>,
}

impl Conversion {
    pub const DELIMITER: u8 = b'\t';
}

impl DataFile {
    pub fn new(path: &Path) -> Result<Self> {
        let mut file = Self::in_memory(path.to_owned(), None);
        if is_pipe(path) {
            file.copy = Some(file.copy_of(File::open(path).reading(path)?)?);
        }
        Ok(file)
    }

    /// `name` is for messages.
    pub fn in_memory(name: PathBuf, arrays: Option<(Array, Option<Array>)>) -> Self {
        Self { path: name, copy: None, conversion: None, arrays }
    }

    /// The same file to the user, but read from `text`.
    pub fn converted(&self, text: NamedTempFile, conversion: Conversion) -> Self {
        Self {
            path: self.path.clone(),
            copy: Some(text),
            conversion: Some(conversion),
            arrays: None,
        }
    }

    fn copy_of(&self, content: impl Read) -> Result<NamedTempFile> {
        let mut copy = NamedTempFile::new().at(&std::env::temp_dir())?;
        let copied =
            io::copy(&mut content.take(MAX_COPIED_BYTES), &mut copy).reading(&self.path)?;
        if copied == MAX_COPIED_BYTES {
            bad_input!("{self} comes to more than the limit of {MAX_COPIED_BYTES} bytes");
        }
        Ok(copy)
    }

    fn stored(&self) -> &Path {
        self.copy.as_ref().map_or(&*self.path, NamedTempFile::path)
    }

    pub fn bytes(&self) -> Result<Bytes> {
        open_unpacked(self.stored()).reading(&self.path)
    }

    /// For a format that is read from its end, which a gzipped file cannot be.
    pub fn seekable(&self) -> Result<File> {
        let mut file = File::open(self.stored()).reading(&self.path)?;
        if is_gzipped(&mut BufReader::new(&file)).reading(&self.path)? {
            file = self.copy_of(self.bytes()?)?.into_file();
        }
        file.rewind().reading(&self.path)?;
        Ok(file)
    }

    /// UTF-8 without a byte-order mark.
    pub fn text(&self) -> Result<Bytes> {
        Ok(Box::new(
            DecodeReaderBytesBuilder::new()
                .utf8_passthru(true)
                .strip_bom(true)
                .build(self.bytes()?),
        ))
    }
}

impl fmt::Display for DataFile {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.path.display().fmt(formatter)
    }
}

#[cfg(unix)]
fn is_pipe(path: &Path) -> bool {
    use std::io::IsTerminal;
    use std::os::unix::fs::FileTypeExt;
    let Ok(kind) = path.metadata().map(|metadata| metadata.file_type()) else { return false };
    kind.is_fifo()
        || (kind.is_char_device() && File::open(path).is_ok_and(|file| file.is_terminal()))
}

#[cfg(not(unix))]
fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}
