//! Reads LIBSVM files: on each line a label, then `index:value` for the inputs that are not zero.

use std::io::{BufRead, BufReader, Read};

use super::{Rows, numbered_columns};
use crate::base::error::{Error, Result, bad_input};
use crate::base::memory;
use crate::data::Shape;
use crate::data::files::{DataFile, MAX_ROW_BYTES};
use crate::data::values::{Numbers, Values, check_size};

/// The rows are held dense, with at most this many values for each one that the file gives.
const MAX_EXPANSION: usize = 1_000;
/// So few values are held, however sparse they are.
const ALWAYS_HELD: usize = 10_000_000;

/// The indices that a file uses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sparse {
    /// One more than the highest.
    pub width: usize,
    /// The share of the rows that have the index 0.
    pub zero_share: f64,
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split('#')
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .filter(|word| !word.starts_with("qid:"))
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.abs() <= f32::MAX.into())
}

fn entry(word: &str) -> Option<(usize, f64)> {
    let (index, value) = word.split_once(':')?;
    Some((index.parse::<u32>().ok()? as usize, number(value)?))
}

/// Whether a file that begins with `start` is in this format.
pub fn recognises(start: &str) -> bool {
    let are_labels = |word: &str| word.split(',').all(|label| number(label).is_some());
    let labelled = |line: &&str| {
        words(line).next().is_none_or(|word| are_labels(word) || entry(word).is_some())
    };
    start.lines().take_while(labelled).find_map(|line| words(line).nth(1)).and_then(entry).is_some()
}

/// Shows `visit` each row's line, its label, which is NaN if it has none, and its entries.
fn visit_rows(
    file: &DataFile,
    mut visit: impl FnMut(u32, f64, &[(usize, f64)]) -> Result<()>,
) -> Result<()> {
    let mut text = BufReader::with_capacity(1 << 16, file.text()?);
    let mut line = String::new();
    let mut entries = Vec::new();
    for line_number in 1..u32::MAX {
        let error = |problem: String| Error::Row {
            path: file.path.clone(),
            line: line_number.into(),
            problem,
        };
        line.clear();
        match text
            .by_ref()
            .take(MAX_ROW_BYTES)
            .read_line(&mut line)
            .map_err(|cause| error(cause.to_string()))? as u64
        {
            0 => break,
            MAX_ROW_BYTES => {
                return Err(error(format!("the row is past the limit of {MAX_ROW_BYTES} bytes")));
            }
            _ if line.trim_end().contains('\r') => {
                return Err(error(
                    "its lines end in a bare carriage return; save it with line feeds".into(),
                ));
            }
            _ => {}
        }
        let mut words = words(&line).peekable();
        if words.peek().is_none() {
            continue;
        }
        let label = match words.next_if(|word| !word.contains(':')) {
            None => f64::NAN,
            Some(word) if word.contains(',') => {
                return Err(error(format!(
                    "the row has several labels, `{word}`, and gengap predicts one"
                )));
            }
            Some(word) => {
                number(word).ok_or_else(|| error(format!("the label `{word}` is not a number")))?
            }
        };
        entries.clear();
        for word in words {
            entries.push(entry(word).ok_or_else(|| error(format!("`{word}` is not INDEX:VALUE")))?);
        }
        entries.sort_by_key(|&(index, _)| index);
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(error(format!("the index {} appears twice", pair[0].0)));
        }
        visit(line_number, label, &entries)?;
    }
    Ok(())
}

impl Sparse {
    /// Refuses a `file` of so many `rows` if it counts its indices from another number than the
    /// `training` data does.
    fn check_base(self, training: Self, file: &DataFile, rows: usize) -> Result<()> {
        let chance_of_no_zero = (1.0 - training.zero_share).powf(rows as f64);
        if self.zero_share > 0.0 && training.zero_share == 0.0 {
            bad_input!(
                "{file} counts its indices from 0, and the training data from 1; add 1 to each"
            );
        } else if self.zero_share == 0.0
            && training.zero_share > 0.0
            && (self.width == training.width + 1 || (rows >= 20 && chance_of_no_zero < 1e-9))
        {
            bad_input!(
                "{file} seems to count its indices from 1, and the training data counts from 0; \
                 take 1 from each, or if they are right write 0:0 in one row"
            );
        }
        Ok(())
    }
}

/// An index is its column's name, so files that go together must count from one number.
///
/// `trained` is what a run learnt from, for new examples. Otherwise every row needs a label.
pub fn read(file: &DataFile, test: Option<&DataFile>, trained: Option<Sparse>) -> Result<Rows> {
    let files = || [file].into_iter().chain(test);
    let mut labels = Vec::new();
    let mut lines = Vec::new();
    let mut training = trained;
    let mut test_from = None;
    let mut width = trained.map_or(1, |trained| trained.width);
    let mut given = 0;
    for file in files() {
        let first = labels.len();
        test_from = test.map(|_| first);
        let mut found = Sparse::default();
        let mut with_zero = 0;
        visit_rows(file, |line, label, entries| {
            if label.is_nan() && trained.is_none() {
                bad_input!("{file}, line {line}: the row has no label");
            }
            labels.push(label);
            lines.push(line);
            given += entries.len();
            with_zero += usize::from(entries.first().is_some_and(|&(index, _)| index == 0));
            found.width = found.width.max(entries.last().map_or(0, |&(index, _)| index + 1));
            if labels.len().is_multiple_of(1 << 20) {
                check_size(file, labels.len(), found.width)
            } else {
                Ok(())
            }
        })?;
        let rows = labels.len() - first;
        found.zero_share = with_zero as f64 / rows.max(1) as f64;
        found.check_base(*training.get_or_insert(found), file, rows)?;
        width = width.max(found.width);
    }
    check_size(file, labels.len(), width)?;
    if trained.is_none() && labels.len() * width > ALWAYS_HELD.max(MAX_EXPANSION * given) {
        bad_input!(
            "{file} is too sparse: its {given} values would fill {} rows of {width}, past the \
             limit of {MAX_EXPANSION} for each; number its indices without gaps",
            labels.len()
        );
    }
    // A run has no weight for an index past its own.
    let width = trained.map_or(width, |trained| trained.width);
    memory::require(format_args!("{file}, with {width} columns,"), 600.0 * width as f64)?;
    let mut numbers = Numbers::default();
    let mut batch = Vec::new();
    for file in files() {
        visit_rows(file, |_, _, entries| {
            if batch.len() >= 1 << 16 {
                numbers.append(&batch)?;
                batch.clear();
            }
            let start = batch.len();
            batch.resize(start + width, 0.0);
            entries
                .iter()
                .filter(|entry| entry.0 < width)
                .for_each(|&(index, value)| batch[start + index] = value);
            Ok(())
        })?;
    }
    numbers.append(&batch)?;
    let rows = Rows::new(Shape::flat(width), Values::Numbers(numbers), labels);
    Ok(Rows { columns: numbered_columns(0, width), sparse: training, lines, test_from, ..rows })
}
