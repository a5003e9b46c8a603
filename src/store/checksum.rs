//! How damage to a stored file is noticed.
//!
//! A JSON file is *sealed*: its last entry is the checksum of all its other bytes, so the two are
//! replaced together. A file of any other kind has its checksum listed in a sealed file.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Range;

use serde::Serialize;
use xxhash_rust::xxh3::Xxh3Default;

/// The checksums of files, by their names.
pub type Checksums = BTreeMap<String, String>;

const PREFIX: &str = "xxh3:";
const BLANK: &str = "xxh3:0000000000000000";

/// The checksum of all the bytes that were written to it.
#[derive(Default)]
pub(super) struct Checksum(Xxh3Default);

impl Checksum {
    pub fn of(bytes: &[u8]) -> Self {
        let mut checksum = Self::default();
        checksum.add(bytes);
        checksum
    }

    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        let mut checksum = Self::default();
        io::copy(&mut io::BufReader::with_capacity(1 << 16, reader), &mut checksum)?;
        Ok(checksum)
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn text(&self) -> String {
        format!("{PREFIX}{:016x}", self.0.digest())
    }
}

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The entries of `value`, and then a blank `checksum` for [`seal`] to fill in.
pub(super) fn with_blank(value: impl Serialize) -> impl Serialize {
    #[derive(Serialize)]
    struct Blank<T> {
        #[serde(flatten)]
        value: T,
        checksum: &'static str,
    }
    Blank { value, checksum: BLANK }
}

/// Fills in the checksum of a file that ends with the JSON of [`with_blank`].
pub(super) fn seal(bytes: &mut [u8]) {
    let place = place_of_seal(bytes).expect("the file ends with a blank checksum");
    let checksum = checksum_around(bytes, &place);
    bytes[place].copy_from_slice(checksum.as_bytes());
}

/// Whether a sealed file is as it was written. Format 1 has no checksums, so its files pass.
pub(super) fn is_intact(bytes: &[u8]) -> bool {
    match place_of_seal(bytes) {
        Some(place) => checksum_around(bytes, &place).as_bytes() == &bytes[place],
        // A checksum anywhere else shows that the file was sealed once.
        None => !bytes.windows(PREFIX.len() + 1).any(opens_a_checksum),
    }
}

/// Where the last string of the JSON is, if that is a checksum.
fn place_of_seal(bytes: &[u8]) -> Option<Range<usize>> {
    let end = bytes.iter().rposition(|&byte| byte == b'"')?;
    let quote = end.checked_sub(BLANK.len() + 1)?;
    opens_a_checksum(&bytes[quote..]).then_some(quote + 1..end)
}

fn opens_a_checksum(bytes: &[u8]) -> bool {
    bytes.strip_prefix(b"\"").is_some_and(|text| text.starts_with(PREFIX.as_bytes()))
}

fn checksum_around(bytes: &[u8], place: &Range<usize>) -> String {
    let mut checksum = Checksum::of(&bytes[..place.start]);
    checksum.add(&bytes[place.end..]);
    checksum.text()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_checksum_is_that_of_the_xxhash_specification() {
        assert_eq!(Checksum::of(b"").text(), "xxh3:2d06800538d394c2");
    }

    #[test]
    fn no_flipped_bit_changes_a_number_unnoticed() {
        let mut sealed = serde_json::to_vec(&with_blank(json!({ "value": 0.125 }))).unwrap();
        seal(&mut sealed);
        assert!(is_intact(&sealed));
        for bit in 0..8 * sealed.len() {
            let mut bytes = sealed.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            let changed = |json: Value| json["value"] != 0.125;
            assert!(!(is_intact(&bytes) && serde_json::from_slice(&bytes).is_ok_and(changed)));
        }
    }
}
