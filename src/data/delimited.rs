//! Opens a delimited text table as people save it, and finds its delimiter, header and decimal
//! mark.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{Cursor, Read, Take};
use std::path::PathBuf;

use csv::{ErrorKind, ReaderBuilder, StringRecord};

use super::files::{Bytes, Conversion, DataFile, MAX_ROW_BYTES};
use super::number::{Cell, DecimalMark};
use super::values::MAX_WIDTH;
use crate::base::error::{AtPath, Error, Result, bad_input};

/// The layout is judged from this many bytes and rows at the file's start.
pub const PREVIEW_BYTES: u64 = 4 << 20;
pub const PREVIEW_ROWS: usize = 1_000;

/// What the user says of a table's layout. The rest is found from the file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    pub header: Option<bool>,
    pub decimal: Option<DecimalMark>,
}

pub struct Delimited {
    /// Trimmed. Without a header they count from `1`.
    pub names: Vec<String>,
    pub has_header: bool,
    /// For [`Cell::read`]; `None` when the file shows both marks, or leaves it open.
    pub decimal: Option<DecimalMark>,
    /// The first rows, which [`Self::next_row`] gives again.
    pub preview: Vec<StringRecord>,
    path: PathBuf,
    reader: csv::Reader<Take<Bytes>>,
    /// Whether lines end in CR LF, where the reader counts a line only as it begins the next row.
    crlf: bool,
    is_aligned: bool,
    /// How many cells a row needs: the columns after those have no name.
    least_width: usize,
}

fn is_blank(row: &StringRecord) -> bool {
    row.iter().all(|cell| cell.trim().is_empty())
}

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// Drops the empty cells that runs of spaces leave.
fn close_gaps(row: &mut StringRecord) {
    let mut closed: StringRecord = row.iter().filter(|cell| !cell.is_empty()).collect();
    closed.set_position(row.position().cloned());
    *row = closed;
}

/// The first rows under one guess at the delimiter.
struct Guess {
    delimiter: u8,
    /// Whether a run of delimiters is one.
    is_aligned: bool,
    rows: Vec<StringRecord>,
    /// The commonest number of cells, and how many rows have it.
    width: usize,
    agreeing: usize,
}

impl Guess {
    /// The likeliest for a file that begins with `start`.
    fn best(start: &[u8]) -> Self {
        // The last of equals wins: decimal commas make a semicolon table look regular under commas
        // too.
        let marks = b",|;\t".iter().filter(|&mark| *mark == b',' || start.contains(mark));
        let marks = marks.map(|&delimiter| Self::new(start, delimiter, false));
        let rank = |guess: &Self| match guess.width {
            2.. => (true, guess.agreeing),
            _ => (false, usize::from(guess.delimiter == b',')),
        };
        let marked = marks.max_by_key(rank).expect("there are guesses");
        if (marked.width > 1 && marked.delimiter != b',') || !start.contains(&b' ') {
            return marked;
        }
        let spaces = [false, true].map(|is_aligned| Self::new(start, b' ', is_aligned));
        let spaced = spaces.into_iter().max_by_key(rank).expect("there are guesses");
        // Spaces also occur within cells, so they delimit only where nothing else does.
        if spaced.width > 1 && (marked.width < 2 || spaced.has_only_decimal_commas()) {
            spaced
        } else {
            marked
        }
    }

    /// Whether its rows agree, and every comma in them is part of a number with digits after it.
    fn has_only_decimal_commas(&self) -> bool {
        let with_comma = self.rows.iter().flatten().filter(|cell| cell.contains(','));
        self.agreeing == self.rows.len() && { with_comma }
            .all(|cell| is_number(cell) && !cell.ends_with(','))
    }

    fn new(start: &[u8], delimiter: u8, is_aligned: bool) -> Self {
        let records = reader(start, delimiter)
            .into_byte_records()
            .flatten()
            .map(StringRecord::from_byte_record_lossy);
        let mut rows: Vec<_> = records.filter(|row| !is_blank(row)).take(PREVIEW_ROWS).collect();
        if start.len() as u64 == PREVIEW_BYTES && rows.len() > 1 {
            rows.pop();
        }
        if is_aligned {
            rows.iter_mut().for_each(close_gaps);
        }
        let mut widths = BTreeMap::new();
        rows.iter().for_each(|row| *widths.entry(row.len()).or_insert(0) += 1);
        let (width, agreeing) =
            widths.into_iter().max_by_key(|&(_, rows)| rows).unwrap_or_default();
        Self { delimiter, is_aligned, rows, width, agreeing }
    }

    /// How many rows of titles and comments stand above the table.
    fn title_rows(&self) -> usize {
        // Spreadsheets pad a title with empty cells. R leaves out the header's cell above the row
        // names.
        let is_title = |(index, row): &(usize, &StringRecord)| {
            let alone = self.width > 1 && row.iter().skip(1).all(|cell| cell.trim().is_empty());
            let next = self.rows.get(index + 1);
            let before_header = next.is_some_and(|next| next.iter().all(|cell| !is_number(cell)));
            let short = row.len() + 1 < self.width || (row.len() < self.width && before_header);
            next.is_some()
                && !is_number(&row[0])
                && (alone || short || (row[0].starts_with('#') && before_header))
        };
        self.rows.iter().enumerate().take_while(is_title).count()
    }

    /// Whether the rows from `first` on have nothing in column `at`.
    fn is_empty_column(&self, first: usize, at: usize) -> bool {
        self.rows[first..].iter().all(|row| row.get(at).is_none_or(|cell| cell.trim().is_empty()))
    }

    /// A converted file's own numbers say nothing of how its texts are spelt.
    fn decimal(&self, is_converted: bool) -> Option<DecimalMark> {
        // A column of texts, such as addresses, may have a few that read as numbers by accident.
        let column = |at: usize| self.rows.iter().filter_map(move |row| row.get(at)).map(str::trim);
        let is_text = |cell: &&str| Cell::read(cell, None) == Cell::Text;
        let of_numbers: Vec<usize> = (0..self.width)
            .filter(|&at| 2 * column(at).filter(is_text).count() <= self.rows.len())
            .collect();
        let cells = || of_numbers.iter().flat_map(|&at| column(at));
        let shown = |mark| cells().any(|cell| DecimalMark::shown_by(cell) == Some(mark));
        let open =
            || cells().any(|cell| cell.contains(',') && Cell::read(cell, None) == Cell::Ambiguous);
        match (shown(DecimalMark::Point), shown(DecimalMark::Comma), self.delimiter) {
            (true, true, _) => None,
            (true, false, _) if is_converted && open() => None,
            (false, true, _) => Some(DecimalMark::Comma),
            // Semicolons speak for a comma, and no single cell may turn every other's meaning
            // round.
            (true, false, b';') if open() => None,
            (false, false, b';') if open() => Some(DecimalMark::Comma),
            (false, false, b'\t' | b'|' | b' ') if open() => None,
            _ => Some(DecimalMark::Point),
        }
    }
}

/// Whether the first line is a JSON list, as in a file of one for each row.
fn opens_list(start: &[u8]) -> bool {
    let line = start.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    serde_json::from_slice::<Vec<serde::de::IgnoredAny>>(line).is_ok()
}

fn is_number(cell: &str) -> bool {
    matches!(Cell::read(cell, None), Cell::Number(_) | Cell::Ambiguous)
}

fn is_header(first: &StringRecord, rest: &[StringRecord]) -> bool {
    let is_text = |cell: &str| Cell::read(cell, None) == Cell::Text;
    let below = |column: usize| rest.iter().filter_map(move |row| row.get(column));
    let texts = || first.iter().enumerate().filter(|(_, cell)| is_text(cell));
    let names_numbers = texts()
        .any(|(column, _)| 2 * below(column).filter(|cell| is_number(cell)).count() > rest.len());
    let recurs =
        |(column, cell): (usize, &str)| below(column).any(|other| other.trim() == cell.trim());
    // pandas numbers the columns that have no names.
    let numbers = || first.iter().filter(|cell| is_number(cell));
    let counts = numbers().count() > 1
        && numbers().enumerate().all(|(index, cell)| cell.trim() == index.to_string());
    match numbers().count() {
        0 => names_numbers || 2 * texts().filter(|&text| recurs(text)).count() <= texts().count(),
        _ => names_numbers || (counts && !texts().any(recurs)),
    }
}

impl Delimited {
    pub fn open(file: &DataFile, layout: Layout) -> Result<Self> {
        let path = &file.path;
        let mut text = file.text()?;
        let mut start = Vec::new();
        text.by_ref().take(PREVIEW_BYTES).read_to_end(&mut start).reading(path)?;
        if start.contains(&0) {
            bad_input!(
                "{} is not text in UTF-8, or in UTF-16 with its mark; save it as CSV UTF-8",
                path.display()
            );
        }
        let opening: Vec<u8> =
            start.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(3).collect();
        if opening.starts_with(b"{\"")
            || opening.starts_with(b"[{\"")
            || opening.starts_with(b"[[")
            || opens_list(&start)
        {
            bad_input!("{file} is JSON or JSON Lines, which gengap does not read; save it as CSV");
        }
        let conversion = file.conversion.as_ref();
        let guess = match conversion {
            Some(_) => Guess::new(&start, Conversion::DELIMITER, false),
            None => Guess::best(&start),
        };
        if guess.rows.is_empty() {
            bad_input!("{} is empty", path.display());
        }
        let own_header = conversion.and_then(|conversion| conversion.header);
        let titles = if own_header.is_some() { 0 } else { guess.title_rows() };
        let first = &guess.rows[titles];
        let rest = &guess.rows[titles + 1..];
        let has_header = own_header.or(layout.header).unwrap_or_else(|| is_header(first, rest));
        let mut names: Vec<String> = if has_header {
            first.iter().map(|name| name.trim().to_owned()).collect()
        } else {
            (1..=guess.width).map(|column| column.to_string()).collect()
        };
        // numpy.savetxt writes its header as a comment.
        if names.len() == guess.width + 1 && names[0] == "#" {
            names.remove(0);
        }
        if names.len() + 1 == guess.width
            && !rest.iter().all(|row| row.iter().next_back() == Some(""))
        {
            names.insert(0, String::new());
        }
        let skipped = titles + usize::from(has_header);
        // A separator at the end of each line makes no column.
        while !has_header && names.len() > 1 && guess.is_empty_column(skipped, names.len() - 1) {
            names.pop();
        }
        let mut table = Self {
            least_width: names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            is_aligned: guess.is_aligned,
            names,
            has_header,
            decimal: layout.decimal.or_else(|| guess.decimal(conversion.is_some())),
            preview: guess.rows[skipped..].to_vec(),
            path: path.to_owned(),
            crlf: start.windows(2).take(1 << 16).any(|pair| pair == b"\r\n"),
            reader: reader(
                (Box::new(Cursor::new(start).chain(text)) as Bytes).take(0),
                guess.delimiter,
            ),
        };
        for _ in 0..skipped {
            table.next_filled(&mut StringRecord::new())?;
        }
        Ok(table)
    }

    /// The column called `name`, whatever its case unless only that tells two apart.
    pub fn column(&self, name: &str) -> Option<usize> {
        let name = name.trim();
        let folded = name.to_lowercase();
        let exact = self.names.iter().position(|other| other == name);
        exact.or_else(|| self.names.iter().position(|other| other.to_lowercase() == folded))
    }

    /// Reads the next row that is not blank, which has a cell for each name. `false` at the end.
    pub fn next_row(&mut self, row: &mut StringRecord) -> Result<bool> {
        let found = self.next_filled(row)?;
        let width = self.names.len();
        if found
            && (row.len() < self.least_width
                || (row.len() > width
                    && row.iter().skip(width).any(|cell| !cell.trim().is_empty())))
        {
            return Err(self.error(
                row,
                format!("the row has {} cells, and the table has {width} columns", row.len()),
            ));
        }
        while found && row.len() < width {
            row.push_field("");
        }
        Ok(found)
    }

    fn next_filled(&mut self, row: &mut StringRecord) -> Result<bool> {
        loop {
            // The limit is renewed for each row, so that an endless one is never read whole.
            self.reader.get_mut().set_limit(MAX_ROW_BYTES);
            let read = self.reader.read_record(row);
            if self.reader.get_ref().limit() == 0 || row.len() > MAX_WIDTH + 1 {
                let limit = format!("{MAX_WIDTH} values and {MAX_ROW_BYTES} bytes");
                return Err(self.error(
                    row,
                    format!("the row is past the limit of {limit}; is a quote left open?"),
                ));
            }
            match read {
                Ok(true) if is_blank(row) => {}
                Ok(found) => {
                    if self.is_aligned {
                        close_gaps(row);
                    }
                    return Ok(found);
                }
                Err(error) if matches!(error.kind(), ErrorKind::Utf8 { .. }) => {
                    return Err(
                        self.error(row, "the text is not UTF-8; save the table as CSV UTF-8")
                    );
                }
                Err(error) => return Err(error).reading(&self.path),
            }
        }
    }

    /// The line of the file that `row` starts on.
    pub fn line(&self, row: &StringRecord) -> u64 {
        row.position().map_or(0, |at| at.line() + u64::from(self.crlf && at.byte() > 0))
    }

    /// An error that names the file and the line of `row`.
    pub fn error(&self, row: &StringRecord, problem: impl Display) -> Error {
        Error::Row { path: self.path.clone(), line: self.line(row), problem: problem.to_string() }
    }
}
