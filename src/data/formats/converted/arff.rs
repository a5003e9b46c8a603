//! Weka's ARFF, dense or sparse.

use std::io::{BufRead, BufReader, Read};

use super::lines::{Lines, spelt};
use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::data::files::{Conversion, DataFile, MAX_ROW_BYTES};
use crate::data::values::{MAX_WIDTH, check_size};

/// Whether the first line of `start` that is no comment declares a relation.
pub fn recognises(start: &str) -> bool {
    start
        .lines()
        .map(str::trim)
        .find(|line| is_content(line))
        .is_some_and(|line| after("@relation", line).is_some())
}

fn is_content(line: &str) -> bool {
    !line.is_empty() && !line.starts_with('%')
}

/// What follows `keyword`, if `line` begins with it in any case.
fn after<'a>(keyword: &str, line: &'a str) -> Option<&'a str> {
    let (start, rest) = line.split_at_checked(keyword.len())?;
    start.eq_ignore_ascii_case(keyword).then(|| rest.trim())
}

struct Attribute {
    name: String,
    /// The values of a nominal attribute.
    listed: Vec<String>,
}

pub(super) fn write(file: &DataFile, lines: &mut Lines) -> Result<Conversion> {
    let mut text = BufReader::new(file.text()?);
    let mut attributes = Vec::new();
    let mut is_in_data = false;
    let mut rows = 0;
    let mut bytes = Vec::new();
    for number in 1.. {
        let fault = |problem: String| Error::Row { path: file.path.clone(), line: number, problem };
        bytes.clear();
        let read = text.by_ref().take(MAX_ROW_BYTES).read_until(b'\n', &mut bytes);
        match read.reading(&file.path)? as u64 {
            0 => break,
            MAX_ROW_BYTES => {
                return Err(fault(format!("it is past the limit of {MAX_ROW_BYTES} bytes")));
            }
            // Published files have comments in older encodings.
            _ if bytes.trim_ascii_start().starts_with(b"%") => continue,
            _ => {}
        }
        let line = str::from_utf8(&bytes)
            .map_err(|_| fault("the text is not UTF-8; save it so".into()))?
            .trim();
        if !is_content(line) {
            continue;
        } else if is_in_data {
            rows += 1;
            check_size(file, rows, attributes.len())?;
            lines.write(number, row(line, &attributes).map_err(fault)?)?;
        } else if let Some(declaration) = after("@attribute", line) {
            attributes.push(attribute(declaration).map_err(fault)?);
            check_size(file, 0, attributes.len())?;
        } else if after("@data", line).is_some() {
            is_in_data = true;
            lines.write(number, attributes.iter().map(|attribute| &*attribute.name))?;
        } else if after("@relation", line).is_none() {
            return Err(fault("ARFF has only @relation and @attribute lines before @data".into()));
        }
    }
    if !is_in_data {
        bad_input!("{file} is ARFF with no @data line");
    }
    // Two numbers are one input either way, and that is how a text table gives them.
    let has_categories = |at: &usize| attributes[*at].listed.len() > 2;
    let categories = (0..attributes.len()).filter(has_categories).collect();
    Ok(Conversion { header: Some(true), categories, ..Conversion::default() })
}

fn attribute(declaration: &str) -> Result<Attribute, String> {
    let (name, kind) = word(declaration, &[' ', '\t', '{'])?;
    if after("relational", kind).is_some() {
        return Err(format!("`{name}` is relational; give each value its own attribute"));
    }
    let inside = kind.strip_prefix('{').and_then(|kind| Some(kind.rsplit_once('}')?.0));
    Ok(Attribute { name, listed: inside.map(list).transpose()?.unwrap_or_default() })
}

/// Splits off a value that is quoted, or that runs up to one of `ends`.
fn word<'a>(text: &'a str, ends: &[char]) -> Result<(String, &'a str), String> {
    let text = text.trim_start();
    let Some(quote @ ('\'' | '"')) = text.chars().next() else {
        let (value, rest) = text.split_at(text.find(ends).unwrap_or(text.len()));
        return Ok((value.trim_end().to_owned(), rest.trim_start()));
    };
    let mut value = String::new();
    let mut letters = text[1..].chars();
    loop {
        match letters.next().ok_or("a quote is left open")? {
            '\\' => value
                .extend(letters.next().map(|next| if "nrt".contains(next) { ' ' } else { next })),
            letter if letter == quote => return Ok((value, letters.as_str().trim_start())),
            letter => value.push(letter),
        }
    }
}

/// Values with commas or tabs between, up to any comment.
fn list(mut text: &str) -> Result<Vec<String>, String> {
    let mut values = Vec::new();
    while !text.is_empty() && !text.starts_with('%') && values.len() <= MAX_WIDTH {
        let (value, rest) = word(text, &[',', '\t', '%'])?;
        values.push(value);
        text = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    }
    Ok(values)
}

fn row(line: &str, attributes: &[Attribute]) -> Result<Vec<String>, String> {
    let mut values = match line.strip_prefix('{') {
        Some(entries) => sparse_row(entries, attributes)?,
        None => list(line)?,
    };
    if values.len() != attributes.len() {
        let counts = format!("{} values for {} attributes", values.len(), attributes.len());
        return Err(format!("the row has {counts}; a row's weight is not read"));
    }
    for value in values.iter_mut().filter(|value| value.parse::<f64>().is_ok()) {
        *value = spelt(&value);
    }
    Ok(values)
}

/// What a sparse row leaves out is 0, or the first of an attribute's listed values.
fn sparse_row(mut entries: &str, attributes: &[Attribute]) -> Result<Vec<String>, String> {
    let absent = |attribute: &Attribute| attribute.listed.first().cloned().unwrap_or("0".into());
    let mut values: Vec<String> = attributes.iter().map(absent).collect();
    loop {
        entries = entries.trim_start_matches([',', ' ', '\t']);
        if let Some(rest) = entries.strip_prefix('}') {
            values.extend(list(rest.trim_start_matches([',', ' ']))?);
            return Ok(values);
        }
        let (index, rest) = word(entries, &[' ', '\t'])?;
        let place = index.parse().ok().and_then(|index: usize| values.get_mut(index));
        let place = place.ok_or_else(|| format!("`{index}` is not the index of an attribute"))?;
        (*place, entries) = word(rest, &[',', '}'])?;
    }
}
