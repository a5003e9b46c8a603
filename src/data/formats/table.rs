//! Reads a table as examples: which column is the label, which are used, and what each holds.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::contents::{holds_text, unit_of};
use super::filler::Filler;
use super::{Reading, Rows};
use crate::base::error::{Error, Result, bad_input, nearest};
use crate::base::memory;
use crate::data::columns::{Column, folded};
use crate::data::config::TaskName;
use crate::data::ids::{names_an_id, names_an_index};
use crate::data::texts::Texts;
use crate::data::{DataFile, DecimalMark, Delimited, Layout};

const LABEL_NAMES: [&str; 4] = ["label", "target", "class", "y"];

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
    let mut filler = Filler::new(columns, label);
    filler.append(table, file, &places, Some(label_at))?;
    let test_from = test.map(|_| filler.labels.len());
    if let Some(test) = test {
        append_alike(&mut filler, test, &header, true)?;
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
    let mut filler = Filler::new(columns, Column::default());
    append_alike(&mut filler, file, header, false)?;
    Ok(Rows { header: Some(header.clone()), ..filler.into_rows() })
}

/// Appends another table: by name when both have names, and otherwise by position, with or
/// without the label.
fn append_alike(
    filler: &mut Filler,
    file: &DataFile,
    header: &Header,
    labelled: bool,
) -> Result<()> {
    let open = |forced| Delimited::open(file, Layout { header: forced, decimal: header.decimal });
    let mut table = open(Some(true))?;
    let is_absent = |column: &Column| column.is_id || table.column(&column.name).is_none();
    if !header.named || filler.columns.iter().all(is_absent) {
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
    let place = |column: &Column| require(&table, file, &column.name, "the training data has one");
    let optional = |column: &Column| {
        if column.is_id { Ok(table.column(&column.name)) } else { place(column).map(Some) }
    };
    let places = filler.columns.iter().map(optional).collect::<Result<Vec<_>>>()?;
    let label_at = labelled.then(|| place(&filler.label)).transpose()?;
    filler.append(table, file, &places, label_at)
}
