//! Fetches and verifies the named data sets. A file gets its name only once its checksum is right.

mod client;
mod lock;
mod partial;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use self::lock::FolderLock;
use self::partial::{Failure, Partial};
use super::catalog::{Download, NamedSet};
use super::files;
use super::formats::images;
use crate::base::error::{AtPath, Result, bad_input};

/// A mirror that is silent for this long is given up.
const PATIENCE: Duration = Duration::from_secs(20);
/// Above the size of any set's file, packed or not.
const MAX_BYTES: u64 = 500_000_000;

/// The folder that has `set`, which is fetched first if need be.
pub fn locate(set: &NamedSet) -> Result<PathBuf> {
    set.installed().map_or_else(|| fetch(set), Ok)
}

/// Downloads the files of `set` that are missing or wrong, from `$GENGAP_MIRROR` if it is set.
pub fn fetch(set: &NamedSet) -> Result<PathBuf> {
    let chosen = std::env::var("GENGAP_MIRROR").unwrap_or_default();
    let mut mirrors: Vec<String> =
        chosen.split_whitespace().map(|mirror| mirror.replace("{name}", set.name)).collect();
    if mirrors.is_empty() {
        mirrors.extend(set.mirrors.iter().map(|&mirror| mirror.to_owned()));
    }
    let folder = set.folder();
    fetch_into(&folder, &set.downloads(), &mirrors, PATIENCE)?;
    Ok(folder)
}

pub(super) fn fetch_into(
    folder: &Path,
    downloads: &[Download],
    mirrors: &[String],
    patience: Duration,
) -> Result<()> {
    // A folder that needs no change may well be one that this user cannot write to.
    if downloads.iter().all(|download| !download.is_archive() && download.is_sound_in(folder)) {
        return Ok(());
    }
    let _lock = FolderLock::take(folder)?;
    for download in downloads {
        let path = folder.join(&download.file);
        if download.is_sound_in(folder) {
            // The user may have brought the file after a download broke off.
            fs::remove_file(part_of(&path)).ok();
        } else if let Some(failures) = download.get(folder, mirrors, patience)? {
            let names: Vec<&str> = downloads.iter().map(|download| &*download.file).collect();
            bad_input!(
                "cannot download {}:{failures}\nTo work offline, put {} in {}; or set \
                 GENGAP_MIRROR to another address",
                download.file,
                names.join(", "),
                folder.display()
            );
        }
        if download.is_archive() {
            unpack(&path, folder)?;
        }
    }
    Ok(())
}

/// Where `path` is written until it is whole. The name is fixed, so that the next command takes
/// over what a killed one left.
fn part_of(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

/// Shows `visit` the name and content of each batch in `archive`.
fn visit_batches(
    archive: &Path,
    mut visit: impl FnMut(&str, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    for entry in tar::Archive::new(files::open(archive)?).entries().reading(archive)? {
        let mut entry = entry.reading(archive)?;
        let name = entry
            .path()
            .reading(archive)?
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        if name.ends_with(".bin") {
            visit(&name, &mut entry)?;
        }
    }
    Ok(())
}

fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    visit_batches(archive, |name, content| {
        let path = folder.join(name);
        let part = part_of(&path);
        let written = File::create(&part).and_then(|mut file| {
            io::copy(content, &mut file)?;
            file.sync_all()
        });
        if written.is_err() {
            fs::remove_file(&part).ok();
        }
        written.and_then(|()| fs::rename(&part, &path)).at(&path)
    })
}

pub(super) fn sha256(content: impl Read) -> Option<String> {
    let mut content = content.take(MAX_BYTES);
    let mut hash = Sha256::new();
    let mut block = vec![0; 1 << 16];
    loop {
        match content.read(&mut block).ok()? {
            0 => return Some(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            len => hash.update(&block[..len]),
        }
    }
}

impl Download {
    fn is_archive(&self) -> bool {
        self.file.ends_with(".tar.gz")
    }

    /// Whether `folder` has a copy that is not known to be damaged.
    fn is_sound_in(&self, folder: &Path) -> bool {
        self.find(folder).is_some_and(|path| self.matches(&path) != Some(false))
    }

    fn find(&self, folder: &Path) -> Option<PathBuf> {
        let packed = Some(folder.join(&self.file)).filter(|path| !self.unpacked && path.is_file());
        packed.or_else(|| {
            images::find(
                folder,
                self.file.strip_suffix(".gz").filter(|name| !name.ends_with(".tar"))?,
            )
        })
    }

    /// Whether the file at `path` has this download's sum. `None` if it was unpacked, and the sum
    /// is of the packed file.
    fn matches(&self, path: &Path) -> Option<bool> {
        let comparable = self.unpacked || path.file_name().is_some_and(|name| *name == *self.file);
        comparable.then(|| self.has_sum(path))
    }

    fn has_sum(&self, path: &Path) -> bool {
        File::open(path).is_ok_and(|file| self.is_content(BufReader::new(file)))
    }

    fn is_content(&self, content: impl BufRead + Send + 'static) -> bool {
        let sum = if self.unpacked {
            files::unpacked(content).ok().and_then(sha256)
        } else {
            sha256(content)
        };
        sum.is_some_and(|sum| sum == self.sum)
    }

    /// Tries each mirror in turn. If none has the file, returns a line for each that says why.
    fn get(&self, folder: &Path, mirrors: &[String], patience: Duration) -> Result<Option<String>> {
        let mut partial = Partial::open(self, folder)?;
        let mut failures = String::new();
        for mirror in mirrors {
            let address = format!("{}/{}", mirror.trim_end_matches('/'), self.file);
            match partial.complete(&address, patience) {
                Ok(()) => return self.install(&partial.path, folder).map(|()| None),
                Err(Failure::Mirror(cause)) => failures += &format!("\n  {address}: {cause}"),
                Err(Failure::Here(error)) => return Err(error),
            }
        }
        if partial.len > 0 {
            let place = partial.path.display();
            failures +=
                &format!("\nThe same command goes on from the {} bytes in {place}.", partial.len);
        }
        Ok(Some(failures))
    }

    /// Gives the file at `fetched` its name.
    fn install(&self, fetched: &Path, folder: &Path) -> Result<()> {
        // A damaged copy under another spelling would hide the new one.
        if let Some(damaged) = self.find(folder) {
            fs::rename(&damaged, folder.join(format!("{}.damaged", self.file))).at(&damaged)?;
        }
        let path = folder.join(&self.file);
        fs::rename(fetched, &path).at(&path)
    }
}

/// Checks the installed copy of `set`. `false` if it reads well, but is in a form whose checksums
/// are not known.
pub fn verify(set: &NamedSet) -> Result<bool> {
    let name = set.name;
    let Some(folder) = set.installed() else {
        bad_input!("{name} is missing or incomplete; `gengap data fetch {name}` gets it")
    };
    let folder = images::innermost(&folder);
    let mut summed = true;
    let damaged = |path: &Path| {
        bad_input!(
            "{} has the wrong checksum; `gengap data fetch {name}` replaces it",
            path.display()
        )
    };
    for download in set.downloads() {
        match download.find(&folder).and_then(|path| Some((download.matches(&path)?, path))) {
            None => summed = false,
            Some((false, path)) => damaged(&path)?,
            Some((true, archive)) if download.is_archive() => {
                visit_batches(&archive, |name, content| {
                    let path = folder.join(name);
                    if sha256(content) == sha256(files::open(&path)?) {
                        Ok(())
                    } else {
                        damaged(&path)
                    }
                })?
            }
            Some(_) => {}
        }
    }
    images::read_folder(&folder)?;
    Ok(summed)
}
