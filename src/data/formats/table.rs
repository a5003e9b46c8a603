//! Reads a text table as examples: which column is the label, which are used, and what each holds.

use std::borrow::Cow;
use std::collections::HashSet;

use csv::StringRecord;
use serde::{Deserialize, Serialize};

use super::contents::{holds_text, unit_key, unit_of};
use super::{Reading, Rows};
use crate::base::error::{Error, Result, bad_input, nearest};
use crate::base::memory;
use crate::data::columns::{Column, as_toml, folded};
use crate::data::config::TaskName;
use crate::data::ids::{names_an_id, names_an_index};
use crate::data::number::split_unit;
use crate::data::texts::Texts;
use crate::data::values::{Numbers, Values, check_size};
use crate::data::{Cell, DataFile, DecimalMark, Delimited, Layout, Shape};

const LABEL_NAMES: [&str; 4] = ["label", "target", "class", "y"];
/// About how many cells are split while the batch before them is converted.
const BATCH_CELLS: usize = 1 << 17;
/// A batch also ends at this many bytes, in case the cells are long.
const BATCH_BYTES: usize = 1 << 24;
/// The training table's columns, by which another table's are matched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub names: Vec<String>,
    /// Whether the file gave the names.
    pub named: bool,
    pub label: Option<String>,
    /// As the user set it.
    pub decimal: Option<DecimalMark>,
    /// The sheet of a workbook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
}

impl Header {
    pub fn unnamed(columns: &[Column]) -> Self {
        Self {
            names: columns.iter().map(|column| column.name.clone()).collect(),
            ..Self::default()
        }
    }
}

fn require(table: &Delimited, file: &DataFile, name: &str, context: &str) -> Result<usize> {
    table.column(name).ok_or_else(|| {
        let closest = nearest(name, table.names.iter().map(String::as_str)).unwrap_or_default();
        Error::Input(format!(
            "{} has no column `{name}` ({context}); the nearest is `{closest}`",
            file
        ))
    })
}

fn find_label(
    table: &Delimited,
    file: &DataFile,
    reading: &Reading,
    notes: &mut Vec<String>,
) -> Result<usize> {
    if let Some(name) = &reading.label {
        return require(table, file, name, "data.label");
    }
    let last = table.names.iter().rposition(|name| !name.is_empty()).unwrap_or_default();
    // Beside an `x`, a `y` before the last column is a coordinate.
    let is_label =
        |&at: &usize| folded(&table.names[at]) != "y" || at == last || table.column("x").is_none();
    let at = match *Vec::from_iter(
        LABEL_NAMES.iter().filter_map(|name| table.column(name)).filter(is_label),
    ) {
        [] => last,
        [at] => at,
        [one, other, ..] => {
            let one = &table.names[one];
            let other = &table.names[other];
            bad_input!(
                "{}: both `{one}` and `{other}` could be the label; data.label decides",
                file
            )
        }
    };
    notes
        .push(format!("the label is the column `{}`; data.label chooses another", table.names[at]));
    Ok(at)
}

fn open(file: &DataFile, reading: &Reading) -> Result<Delimited> {
    let by_name = reading.label.as_ref().is_some_and(|label| label.parse::<usize>().is_err());
    let header = reading.layout.header.or(by_name.then_some(true));
    let table = Delimited::open(file, Layout { header, ..reading.layout })?;
    if table.names.len() < 2 {
        bad_input!("{} has one column; separate them with commas, semicolons or tabs", file);
    }
    Ok(table)
}

pub fn label_name(file: &DataFile, reading: &Reading) -> Result<String> {
    let table = open(file, reading)?;
    Ok(table.names[find_label(&table, file, reading, &mut Vec::new())?].clone())
}

pub fn read(file: &DataFile, test: Option<&DataFile>, reading: &Reading) -> Result<Rows> {
    let table = open(file, reading)?;
    let mut notes = Vec::new();
    if !table.has_header && reading.layout.header.is_none() {
        notes.push(
            "the first row is read as data, with the columns named 1, 2, …; data.header decides"
                .into(),
        );
    }
    let label_at = find_label(&table, file, reading, &mut notes)?;
    let ignored = reading.ignore.iter().map(|name| require(&table, file, name, "data.ignore"));
    let ignored = ignored.collect::<Result<Vec<_>>>()?;
    let declared = reading
        .declared
        .iter()
        .map(|(name, text)| Ok((require(&table, file, name, "data.columns")?, *text)));
    let declared = declared.collect::<Result<Vec<_>>>()?;
    let group_at =
        reading.group.as_ref().map(|name| require(&table, file, name, "data.group")).transpose()?;
    if group_at == Some(label_at) {
        bad_input!("data.group names `{}`, which is the label", table.names[label_at]);
    }
    memory::require(
        format_args!("{file}, with {} columns,", table.names.len()),
        600.0 * table.names.len() as f64,
    )?;
    let declared_as =
        |at: usize| declared.iter().find(|&&(other, _)| other == at).map(|&(_, text)| text);
    let column = |at: usize| -> Result<Column> {
        let name = table.names[at].clone();
        let is_label = at == label_at;
        let declared = declared_as(at);
        let is_nominal = file.conversion.as_ref().is_some_and(|it| it.categories.contains(&at));
        let has_classes = match reading.task.filter(|_| is_label) {
            Some(task) => task == TaskName::Classify,
            None => is_nominal,
        };
        let said = declared.or(has_classes.then_some(true));
        let has_text = said != Some(true) && holds_text(&table, at);
        let unit = if has_text { unit_of(&table, file, at, is_label)? } else { None };
        let mut listed = reading.categories.get(&folded(&name)).cloned().unwrap_or_default();
        if is_label {
            listed.extend(reading.classes.iter().flatten().cloned());
        }
        let names_missing =
            is_label && reading.classes.as_ref().is_some_and(|names| !names.is_empty());
        let of_text = said.unwrap_or(names_missing || (has_text && unit.is_none()));
        let texts = of_text.then(|| Texts::new(declared.is_some(), &listed));
        // A file's own statement counts as the user's, if it is all that makes categories of numbers.
        let declared = declared.is_some() || (is_nominal && !is_label && !holds_text(&table, at));
        Ok(Column { name, texts, unit, declared, ..Column::default() })
    };
    let mut columns = Vec::new();
    let mut places = Vec::new();
    let mut seen = HashSet::new();
    for (at, name) in table.names.iter().enumerate() {
        if !name.is_empty() && !seen.insert(name) {
            bad_input!("{file} has two columns called `{name}`; rename one");
        } else if at == label_at {
            continue;
        }
        let is_named_id =
            names_an_id(name) && declared_as(at).is_none() && (at == 0 || !name.is_empty());
        let is_id = is_named_id || group_at == Some(at);
        if ignored.contains(&at) {
            notes.push(format!("ignored `{name}`, as data.ignore says"));
        } else if name.is_empty() {
            notes.push(format!("ignored column {}, which has no name, as an index", at + 1));
        } else if is_named_id {
            let kind = if names_an_index(name) { "an index" } else { "an ID" };
            notes.push(format!(
                "ignored `{name}`: it is named like {kind}; data.columns can keep it"
            ));
        } else if !is_id {
            columns.push(column(at)?);
            places.push(Some(at));
        }
        // An ID is no input, but its values show which rows belong together.
        if is_id {
            columns.push(Column {
                name: name.clone(),
                texts: Some(Box::default()),
                is_id,
                ..Column::default()
            });
            places.push(Some(at));
        }
    }
    if columns.iter().all(|column| column.is_id) {
        bad_input!("{file} has no column to learn from: {}", notes.join("; "));
    }
    let label = column(label_at)?;
    let header = Header {
        names: table.names.clone(),
        named: table.has_header,
        label: Some(label.name.clone()),
        decimal: reading.layout.decimal,
        sheet: file.conversion.as_ref().and_then(|conversion| conversion.sheet.clone()),
    };
    let mut filler = Filler { columns, label, ..Filler::default() };
    filler.append(table, file, &places, Some(label_at))?;
    let test_from = test.map(|_| filler.labels.len());
    if let Some(test) = test {
        filler.append_alike(test, &header, true)?;
    }
    if reading.classes.is_none() && !reading.categories.contains_key(&folded(&filler.label.name)) {
        filler.ask_about_missing_label()?;
    }
    if !filler.unlabelled.is_empty() {
        notes.push(format!("dropped {} rows whose label is missing", filler.unlabelled.len()));
    }
    Ok(Rows { header: Some(header), test_from, notes, ..filler.into_rows() })
}

pub fn read_new(file: &DataFile, header: &Header, columns: Vec<Column>) -> Result<Rows> {
    let mut filler = Filler { columns, ..Filler::default() };
    filler.append_alike(file, header, false)?;
    Ok(Rows { header: Some(header.clone()), ..filler.into_rows() })
}

/// Gathers the rows of one or more tables.
#[derive(Default)]
struct Filler {
    columns: Vec<Column>,
    label: Column,
    numbers: Numbers,
    labels: Vec<f64>,
    lines: Vec<u32>,
    unlabelled: Vec<u32>,
    /// The first label that is a word for "missing" and not simply empty, and where it stands.
    doubtful_label: Option<(String, String)>,
}

impl Filler {
    fn into_rows(self) -> Rows {
        let rows =
            Rows::new(Shape::flat(self.columns.len()), Values::Numbers(self.numbers), self.labels);
        Rows {
            columns: self.columns,
            label: self.label,
            lines: self.lines,
            unlabelled: self.unlabelled,
            ..rows
        }
    }

    /// Among labels that are text, `NA` may as well be North America as missing.
    fn ask_about_missing_label(&self) -> Result<()> {
        let (Some((word, place)), Some(texts)) = (&self.doubtful_label, &self.label.texts) else {
            return Ok(());
        };
        if texts.names.iter().all(|name| Cell::read(name, Some(DecimalMark::Point)) != Cell::Text) {
            return Ok(());
        }
        let mut names: Vec<&String> = texts.names.iter().take(50).collect();
        names.sort();
        bad_input!(
            "{place}: the label `{}` is `{word}`, which may be a class or may mean missing; to \
             keep those rows set data.classes = {}, or to leave them out data.classes = {}",
            self.label.name,
            as_toml(names.iter().copied().chain([word])),
            as_toml(names.iter().copied())
        )
    }

    /// Appends another table: by name when both have names, and otherwise by position, with or
    /// without the label.
    fn append_alike(&mut self, file: &DataFile, header: &Header, labelled: bool) -> Result<()> {
        let open =
            |forced| Delimited::open(file, Layout { header: forced, decimal: header.decimal });
        let mut table = open(Some(true))?;
        let is_absent = |column: &Column| column.is_id || table.column(&column.name).is_none();
        if !header.named || self.columns.iter().all(is_absent) {
            table = open(None)?;
        }
        if !(header.named && table.has_header) {
            let index = usize::from(table.names[0].is_empty());
            let width = table.names.len() - index;
            let mut names = header.names.clone();
            names.retain(|name| width == header.names.len() || Some(name) != header.label.as_ref());
            if names.len() != width {
                bad_input!(
                    "{} has {width} columns, and the training data had {}",
                    file,
                    header.names.len()
                );
            }
            table.names.splice(index.., names);
        }
        let place =
            |column: &Column| require(&table, file, &column.name, "the training data has one");
        let optional = |column: &Column| {
            if column.is_id { Ok(table.column(&column.name)) } else { place(column).map(Some) }
        };
        let places = self.columns.iter().map(optional).collect::<Result<Vec<_>>>()?;
        let label_at = labelled.then(|| place(&self.label)).transpose()?;
        self.append(table, file, &places, label_at)
    }

    /// `places` has each column's place in `table`. An ID may have none.
    fn append(
        &mut self,
        mut table: Delimited,
        file: &DataFile,
        places: &[Option<usize>],
        label_at: Option<usize>,
    ) -> Result<()> {
        let reading = RowReading { file, places, label_at, decimal: table.decimal };
        let size = BATCH_CELLS.div_ceil(table.names.len());
        let mut ready: Vec<(u64, StringRecord)> = Vec::new();
        let mut next = Vec::new();
        let [mut values, mut unstored] = [Vec::new(), Vec::new()];
        let mut numbers = std::mem::take(&mut self.numbers);
        loop {
            // Converting is the slowest part, so the other thread also stores the batch before.
            let (split, converted) = rayon::join(
                || numbers.append(&unstored).and_then(|()| split_rows(&mut table, &mut next, size)),
                || {
                    ready.iter().try_for_each(|(line, row)| {
                        self.convert(&reading, *line, row, &mut values)
                            .map_err(|problem| (row, problem))
                    })
                },
            );
            converted.map_err(|(row, problem)| table.error(row, problem))?;
            split?;
            check_size(file, self.labels.len(), places.len())?;
            let texts = self.columns.iter().filter_map(|column| column.texts.as_ref());
            memory::require(
                format_args!("the text in {file}"),
                texts.map(|texts| texts.memory()).sum(),
            )?;
            if next.is_empty() {
                self.numbers = numbers;
                return self.numbers.append(&values);
            }
            std::mem::swap(&mut values, &mut unstored);
            values.clear();
            std::mem::swap(&mut ready, &mut next);
        }
    }

    fn convert(
        &mut self,
        reading: &RowReading,
        line: u64,
        row: &StringRecord,
        values: &mut Vec<f64>,
    ) -> Result<(), String> {
        let mut label = f64::NAN;
        if let Some(at) = reading.label_at {
            let written = row[at].trim();
            if self.label.name == written && self.repeats_header(row, reading.places) {
                return Ok(());
            }
            label = stored(&mut self.label, written, reading.decimal).map_err(|problem| {
                format!("{problem}; for classes, set data.task = \"classify\"")
            })?;
            if label.is_nan() {
                self.unlabelled.push(self.labels.len() as u32);
                if !written.is_empty() && self.doubtful_label.is_none() {
                    self.doubtful_label =
                        Some((written.to_owned(), format!("{}, line {line}", reading.file)));
                }
                return Ok(());
            }
        }
        self.labels.push(label);
        self.lines.push(line as u32);
        for (column, at) in self.columns.iter_mut().zip(reading.places) {
            let fix = |problem| {
                format!(
                    "{problem}; or call it a \"category\" in data.columns, or list it in \
                     data.ignore"
                )
            };
            values
                .push(stored(column, at.map_or("", |at| &row[at]), reading.decimal).map_err(fix)?);
        }
        Ok(())
    }

    /// Files joined end to end have their header again.
    fn repeats_header(&self, row: &StringRecord, places: &[Option<usize>]) -> bool {
        let is_name = |(column, at): (&Column, &Option<usize>)| {
            at.is_some_and(|at| column.name == row[at].trim())
        };
        self.columns.iter().zip(places).filter(|(column, _)| !column.is_id).all(is_name)
    }
}

/// Where the cells of one file's rows lie, and how its numbers are spelt.
struct RowReading<'a> {
    file: &'a DataFile,
    places: &'a [Option<usize>],
    label_at: Option<usize>,
    decimal: Option<DecimalMark>,
}

/// Fills `rows` with up to `size` of the table's next rows and their lines.
fn split_rows(
    table: &mut Delimited,
    rows: &mut Vec<(u64, StringRecord)>,
    size: usize,
) -> Result<()> {
    let bytes_of = |row: &StringRecord| row.as_slice().len() + 8 * row.len();
    // A record keeps the room that it once needed, so a long one is not used again.
    rows.retain(|(_, row)| bytes_of(row) * size <= 4 * BATCH_BYTES);
    rows.resize_with(size, Default::default);
    let mut count = 0;
    let mut bytes = 0;
    while count < size && bytes < BATCH_BYTES && table.next_row(&mut rows[count].1)? {
        rows[count].0 = table.line(&rows[count].1);
        bytes += bytes_of(&rows[count].1);
        count += 1;
    }
    rows.truncate(count);
    Ok(())
}

/// The name of the category that `text` spells, so that `1`, `+1` and `1.0` are one. `None` if it
/// is missing.
pub fn category(text: &str, decimal: Option<DecimalMark>) -> Option<Cow<'_, str>> {
    let text = text.trim();
    match Cell::read(text, decimal) {
        Cell::Number(number) if number.abs() < 1e15 => Some((number + 0.0).to_string().into()),
        // A dash stands for a missing number, but is a fine name for a class.
        Cell::Missing if text != "-" && text != "." => None,
        _ => Some(text.into()),
    }
}

/// The number that stands for the cell `text` of `column`.
#[inline]
fn stored(column: &mut Column, text: &str, decimal: Option<DecimalMark>) -> Result<f64, String> {
    if let Some(texts) = &mut column.texts {
        // A word that has named a category once does so again. A number is spelt anew first.
        if text.starts_with(|letter: char| letter.is_ascii_alphabetic())
            && let Some(number) = texts.number_again(text)
        {
            return Ok(number as f64);
        }
        let declared =
            || texts.not_missing.iter().any(|name| name == text.trim()).then(|| text.trim().into());
        return Ok(category(text, decimal)
            .or_else(declared)
            .map_or(f64::NAN, |name| texts.number(&name) as f64));
    }
    let mut number = text;
    if let Some(unit) = &column.unit
        && let Some((bare, written)) = split_unit(text)
        && (written == unit || unit_key(written) == unit_key(unit))
    {
        number = bare;
    }
    let problem = match Cell::read(number, decimal) {
        Cell::Number(number) if number.abs() <= f32::MAX.into() => return Ok(number),
        Cell::Missing => return Ok(f64::NAN),
        Cell::Number(_) => "which is too large to train on; correct it",
        Cell::Ambiguous => "which depends on the decimal mark; set data.decimal to \".\" or \",\"",
        Cell::Text => "among numbers; correct it",
    };
    Err(format!("the column `{}` has `{}`, {problem}", column.name, text.trim()))
}
