//! A download in progress. It lives in `NAME.part`, from which a later try or command goes on.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body};

use super::{Download, MAX_BYTES, client, part_of};
use crate::base::error::{AtPath, Error, Result};

/// A mirror that has sent something is given up after this many tries in a row that add nothing.
const TRIES: usize = 3;
const WRONG_SUM: &str = "what came back has the wrong checksum";

/// Why a try ended without the file.
pub enum Failure {
    /// Another try or another mirror may do better.
    Mirror(String),
    /// The fault is on this machine, as when the disk is full.
    Here(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Here(error)
    }
}

fn blame_mirror(cause: impl ToString) -> Failure {
    Failure::Mirror(cause.to_string())
}

pub struct Partial<'a> {
    download: &'a Download,
    file: File,
    pub path: PathBuf,
    /// How many bytes have arrived.
    pub len: u64,
}

impl<'a> Partial<'a> {
    /// The caller must hold the folder's lock for as long as this lives.
    pub fn open(download: &'a Download, folder: &Path) -> Result<Self> {
        let path = part_of(&folder.join(&download.file));
        let mut file =
            File::options().write(true).create(true).truncate(false).open(&path).at(&path)?;
        let len = file.seek(io::SeekFrom::End(0)).at(&path)?;
        Ok(Self { download, file, path, len })
    }

    /// Gets the rest from `address`, and checks the sum of the whole.
    pub fn complete(&mut self, address: &str, patience: Duration) -> Result<(), Failure> {
        let agent = client::agent(address, patience)?;
        let had_earlier_bytes = self.len > 0;
        self.receive_patiently(&agent, address, patience)?;
        if had_earlier_bytes && !self.download.has_sum(&self.path) {
            // They may be damaged, or from a mirror whose copy is packed differently.
            self.clear()?;
            self.receive_patiently(&agent, address, patience)?;
        }
        if !self.download.has_sum(&self.path) {
            self.clear()?;
            return Err(blame_mirror(WRONG_SUM));
        }
        Ok(self.file.sync_all().at(&self.path)?)
    }

    /// Connects again each time that the transfer breaks off, for as long as that gets further.
    fn receive_patiently(
        &mut self,
        agent: &Agent,
        address: &str,
        patience: Duration,
    ) -> Result<(), Failure> {
        let mut tries_left = 1;
        loop {
            let before = self.len;
            let outcome = self.receive(agent, address);
            tries_left = if self.len > before { TRIES } else { tries_left - 1 };
            if tries_left == 0 || !matches!(outcome, Err(Failure::Mirror(_))) {
                return outcome;
            }
            if self.len == before {
                std::thread::sleep(patience / 10);
            }
        }
    }

    /// Asks once for what is missing, and succeeds if the server has no more to send.
    fn receive(&mut self, agent: &Agent, address: &str) -> Result<(), Failure> {
        let mut request = agent.get(address);
        if self.len == 0 {
            eprintln!("downloading {address}");
        } else {
            eprintln!("resuming {address} after {} bytes", self.len);
            request = request.header("Range", format!("bytes={}-", self.len));
        }
        let response = match request.call() {
            // Nothing lies past what we have. The checksum will tell whether that is the file.
            Err(ureq::Error::StatusCode(416)) if self.len > 0 => return Ok(()),
            response => response.map_err(blame_mirror)?,
        };
        if response.status() != StatusCode::PARTIAL_CONTENT {
            return self.replace(response.into_body());
        }
        match content_range(&response) {
            Some((start, total)) if start == self.len => {
                self.append(response.into_body().into_reader(), total)
            }
            _ => self.replace(agent.get(address).call().map_err(blame_mirror)?.into_body()),
        }
    }

    /// Takes a `body` that starts at the file's first byte.
    fn replace(&mut self, body: Body) -> Result<(), Failure> {
        let total = body.content_length();
        let mut rest = body.into_reader();
        // What we have stays until the body has caught up with it. Otherwise a network's page for
        // signing in would wipe out an hour's download.
        let mut start = Vec::new();
        rest.by_ref().take(self.len).read_to_end(&mut start).map_err(blame_mirror)?;
        if (start.len() as u64) < self.len && !self.download.is_content(Cursor::new(start.clone()))
        {
            return Err(blame_mirror(WRONG_SUM));
        }
        self.clear()?;
        self.append(start.as_slice().chain(rest), total)
    }

    /// `total` is the length of the whole file, if the server gave it.
    fn append(&mut self, content: impl Read, total: Option<u64>) -> Result<(), Failure> {
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
        let bar =
            total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_position(self.len);
        let bar = bar.with_style(style.expect("the template is valid"));
        bar.reset_eta();
        let mut content = content.take(MAX_BYTES.saturating_sub(self.len));
        let mut block = vec![0; 1 << 16];
        loop {
            let count = content.read(&mut block).map_err(blame_mirror)?;
            if count == 0 {
                break;
            }
            self.file.write_all(&block[..count]).at(&self.path)?;
            self.len += count as u64;
            bar.set_position(self.len);
        }
        match total {
            Some(total) if self.len < total.min(MAX_BYTES) => {
                Err(blame_mirror(format!("it stopped after {} of {total} bytes", self.len)))
            }
            _ => Ok(()),
        }
    }

    fn clear(&mut self) -> Result<()> {
        self.file.set_len(0).and_then(|()| self.file.rewind()).at(&self.path)?;
        self.len = 0;
        Ok(())
    }
}

impl Drop for Partial<'_> {
    fn drop(&mut self) {
        if self.len == 0 {
            fs::remove_file(&self.path).ok();
        }
    }
}

/// The first byte and the file's length, from a header like `bytes 10-19/20` or `bytes 10-19/*`.
fn content_range(response: &Response<Body>) -> Option<(u64, Option<u64>)> {
    let range = response.headers().get("Content-Range")?.to_str().ok()?.strip_prefix("bytes ")?;
    let (start, rest) = range.split_once('-')?;
    let (_, total) = rest.split_once('/')?;
    Some((start.parse().ok()?, total.parse().ok()))
}
