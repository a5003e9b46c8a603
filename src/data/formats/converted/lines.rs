//! The delimited text that a table is converted to.

use std::borrow::Cow;
use std::fmt::Display;

use tempfile::NamedTempFile;

use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::data::files::{Conversion, DataFile, MAX_COPIED_BYTES};

/// The text while it is being written.
pub struct Lines<'a> {
    file: &'a DataFile,
    writer: csv::Writer<NamedTempFile>,
    pub count: u64,
    pub bytes: u64,
}

impl<'a> Lines<'a> {
    /// `file`, as the text that `write` gives it.
    pub fn collect(
        file: &'a DataFile,
        write: impl FnOnce(&mut Self) -> Result<Conversion>,
    ) -> Result<DataFile> {
        let folder = std::env::temp_dir();
        let mut builder = csv::WriterBuilder::new();
        builder.delimiter(Conversion::DELIMITER).flexible(true).buffer_capacity(1 << 16);
        let writer = builder.from_writer(NamedTempFile::new().at(&folder)?);
        let mut lines = Self { file, writer, count: 0, bytes: 0 };
        let conversion = write(&mut lines)?;
        let text = lines.writer.into_inner().map_err(|error| error.into_error()).at(&folder)?;
        Ok(file.converted(text, conversion))
    }

    /// Writes `cells` as line `number`, which counts from 1.
    pub fn write(&mut self, number: u64, cells: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        let failed =
            |error: csv::Error| Error::Io { path: std::env::temp_dir(), source: error.into() };
        for _ in self.count + 1..number {
            self.writer.write_record([""]).map_err(failed)?;
        }
        for cell in cells {
            self.bytes += cell.as_ref().len() as u64 + 1;
            check_text_size(self.file, self.bytes)?;
            self.writer.write_field(&*unbroken(cell.as_ref())).map_err(failed)?;
        }
        self.count = number;
        self.writer.write_record(None::<&[u8]>).map_err(failed)
    }
}

pub fn check_text_size(file: &DataFile, bytes: u64) -> Result<()> {
    if bytes > MAX_COPIED_BYTES {
        bad_input!("{file} unpacks to more than the limit of {MAX_COPIED_BYTES} bytes");
    }
    Ok(())
}

/// A break within a cell would move every later row's line.
pub fn unbroken(cell: &str) -> Cow<'_, str> {
    const BREAKS: [char; 3] = ['\n', '\r', '\0'];
    if cell.contains(BREAKS) { cell.replace(BREAKS, " ").into() } else { cell.into() }
}

/// `number`, so that it reads the same under either decimal mark.
pub fn spelt(number: impl Display) -> String {
    let mut cell = number.to_string();
    // 1.234 could also be a thousand and more.
    if cell.len() > 4 && cell.as_bytes()[cell.len() - 4] == b'.' {
        cell.push('0');
    }
    cell
}

/// As pandas writes them.
pub fn truth(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

#[cfg(test)]
mod tests {
    use crate::data::Cell;

    proptest::proptest! {
        #[test]
        fn a_number_reads_back_with_no_mark_known(digits: i32, exponent in -20..20) {
            let number = f64::from(digits) / 10f64.powi(exponent);
            proptest::prop_assert_eq!(Cell::read(&super::spelt(number), None), Cell::Number(number));
        }
    }
}
