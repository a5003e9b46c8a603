//! Opens the files that users bring, gzipped or not, as bytes or as text.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use tempfile::NamedTempFile;

use crate::base::error::{AtPath, Result, bad_input};

pub type Bytes = Box<dyn Read + Send>;

/// A row of text may be this long: 32 bytes for each of the most values that one can have.
pub const MAX_ROW_BYTES: u64 = 64_000_000;
/// A pipe that sends more than this is taken to be endless.
const MAX_PIPED_BYTES: u64 = 16_000_000_000;

pub fn unpacked(mut packed: impl BufRead + Send + 'static) -> io::Result<Bytes> {
    let gzipped = packed.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    Ok(if gzipped { Box::new(MultiGzDecoder::new(packed)) } else { Box::new(packed) })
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
    /// What a pipe sent, since a pipe can be read only once.
    copy: Option<NamedTempFile>,
}

impl DataFile {
    pub fn new(path: &Path) -> Result<Self> {
        let mut file = Self { path: path.to_owned(), copy: None };
        if is_pipe(path) {
            let folder = std::env::temp_dir();
            let mut copy = NamedTempFile::new().at(&folder)?;
            let mut pipe = File::open(path).reading(path)?.take(MAX_PIPED_BYTES);
            if io::copy(&mut pipe, &mut copy).at(&folder)? == MAX_PIPED_BYTES {
                bad_input!("{file} sent more than the limit of {MAX_PIPED_BYTES} bytes");
            }
            file.copy = Some(copy);
        }
        Ok(file)
    }

    pub fn bytes(&self) -> Result<Bytes> {
        let stored = self.copy.as_ref().map_or(&*self.path, NamedTempFile::path);
        open_unpacked(stored).reading(&self.path)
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
