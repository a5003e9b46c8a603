//! Where to write a file in a folder that may also hold the user's own.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// So much of either end of a file shows who wrote it.
const ENOUGH: u64 = 512;

/// `wanted`, unless something that is not ours has that name. Then `results.csv` becomes
/// `results-gengap.csv`, then `results-gengap-2.csv`, and so on.
///
/// `is_ours` is asked only about plain files, since gengap writes no link, pipe or folder.
pub fn place_for(wanted: &Path, is_ours: impl Fn(&Path) -> bool) -> PathBuf {
    let is_taken = |path: &Path| {
        fs::symlink_metadata(path).is_ok_and(|found| !found.is_file() || !is_ours(path))
    };
    let mut path = wanted.to_owned();
    let mut tries = 0;
    while is_taken(&path) {
        tries += 1;
        let mut name = wanted.file_stem().unwrap_or_default().to_owned();
        name.push(if tries == 1 { "-gengap.".into() } else { format!("-gengap-{tries}.") });
        name.push(wanted.extension().unwrap_or_default());
        path.set_file_name(name);
    }
    path
}

/// Whether gengap drew the SVG or PDF file at `path`. An editor that saves it changes its first tag,
/// or its producer.
pub fn is_our_figure(path: &Path) -> bool {
    if path.extension().is_some_and(|extension| extension == "pdf") {
        const MARK: &[u8] = b"(kuva ";
        let is_small = path.metadata().is_ok_and(|file| file.len() < 1 << 26);
        let mentions =
            |bytes: Vec<u8>| bytes.windows(MARK.len()).filter(|part| *part == MARK).count();
        // Both the creator and the producer.
        return is_small && fs::read(path).is_ok_and(|bytes| mentions(bytes) >= 2);
    }
    let start = start_of(path);
    start.starts_with("<svg viewBox=") && start.contains(r#"role="img" stroke-linejoin="round""#)
}

/// The first few lines of a file, or nothing if it cannot be read.
pub(crate) fn start_of(path: &Path) -> String {
    excerpt(path, SeekFrom::Start(0)).unwrap_or_default()
}

/// The last few lines of a file, or nothing if it is short or cannot be read.
pub(crate) fn end_of(path: &Path) -> String {
    excerpt(path, SeekFrom::End(-(ENOUGH as i64))).unwrap_or_default()
}

fn excerpt(path: &Path, from: SeekFrom) -> std::io::Result<String> {
    let mut file = File::open(path)?;
    file.seek(from)?;
    let mut bytes = Vec::new();
    file.take(ENOUGH).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
