//! Excel's `.xlsx`.

use std::borrow::Cow;
use std::io::{self, BufReader, Read, Seek};
use std::iter::zip;
use std::ops::Range;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxCellFormula, XlsxError};
use csv::StringRecord;
use zip::ZipArchive;

use super::Sheet;
use super::lines::{Lines, spelt, truth};
use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::base::memory;
use crate::data::columns::{folded, listed};
use crate::data::files::{Conversion, DataFile};
use crate::data::values::check_size;

/// Excel's own limits.
const MOST_ROWS: u32 = 1 << 20;
const MOST_COLUMNS: u32 = 1 << 14;
/// So few cells are no part of a table that ends over so many columns before them.
const STRAY_CELLS: usize = 10;
const WIDEST_GAP: usize = 100;
/// What a byte of a workbook's XML can come to in memory, as shared strings and as cells.
const BYTES_PER_BYTE: f64 = 4.0;

type Workbook = Xlsx<BufReader<std::fs::File>>;

pub(super) fn write(file: &DataFile, sheet: Sheet, lines: &mut Lines) -> Result<Conversion> {
    let mut packed = BufReader::new(file.seekable()?);
    check_unpacked_size(file, &mut packed)?;
    let mut workbook = Xlsx::new(packed).map_err(|error| damaged(file, error))?;
    let name = choose(file, &mut workbook, sheet)?;
    let rows = filled_rows(file, &mut workbook, &name)?;
    let columns = columns_in_use(&rows);
    check_size(file, rows.len(), columns.len())?;
    for (index, row) in &rows {
        lines.write(u64::from(*index) + 1, columns.clone().map(|at| row.get(at).unwrap_or("")))?;
    }
    Ok(Conversion { sheet: Some(name), ..Conversion::default() })
}

/// A table need not begin in column A, and stray cells far to its right must not widen every row.
fn columns_in_use(rows: &[(u32, StringRecord)]) -> Range<usize> {
    let mut filled = vec![0; rows.iter().map(|(_, row)| row.len()).max().unwrap_or(0)];
    for (_, row) in rows {
        zip(&mut filled, row).for_each(|(count, cell)| *count += usize::from(!cell.is_empty()));
    }
    let used = Vec::from_iter((0..filled.len()).filter(|&at| filled[at] > 0));
    let is_last = |&&[at, next]: &&[usize; 2]| {
        next > at + WIDEST_GAP && filled[next..].iter().sum::<usize>() <= STRAY_CELLS
    };
    let end = used.array_windows().find(is_last).map_or(filled.len(), |[at, _]| at + 1);
    used.first().copied().unwrap_or(0)..end
}

fn damaged(file: &DataFile, error: XlsxError) -> Error {
    Error::Input(format!("{file} is not a whole .xlsx workbook: {error}"))
}

/// The sizes that an archive states may be false, so its members are unpacked and counted.
fn check_unpacked_size(file: &DataFile, packed: &mut (impl Read + Seek)) -> Result<()> {
    const PIECE: u64 = 1 << 24;
    let mut archive = ZipArchive::new(&mut *packed).reading(&file.path)?;
    let mut bytes = 0;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).reading(&file.path)?;
        let mut unpacked = PIECE;
        while unpacked == PIECE {
            let mut piece = member.by_ref().take(PIECE);
            unpacked = io::copy(&mut piece, &mut io::sink()).reading(&file.path)?;
            bytes += unpacked;
            memory::require(format_args!("{file}, unpacked,"), BYTES_PER_BYTE * bytes as f64)?;
        }
    }
    packed.rewind().reading(&file.path)
}

fn choose(file: &DataFile, workbook: &mut Workbook, wanted: Sheet) -> Result<String> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let called = |name: &str| {
        let sheet = sheets.iter().find(|sheet| folded(&sheet.name) == folded(name));
        sheet.map(|sheet| sheet.name.clone())
    };
    if let Sheet::Named(name) = wanted {
        let names = listed(sheets.iter().map(|sheet| &sheet.name));
        let absent = || format!("data.sheet: {file} has no sheet `{name}`, only {names}");
        return called(name).ok_or_else(|| Error::Input(absent()));
    }
    let mut filled = Vec::new();
    for sheet in sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        if holds_anything(workbook, &sheet.name).map_err(|error| damaged(file, error))? {
            filled.push(&sheet.name);
        }
    }
    match (&*filled, wanted) {
        ([], _) => bad_input!("{file} is empty"),
        ([only], _) => Ok(only.to_string()),
        (_, Sheet::Preferably(name)) if let Some(name) = called(name) => Ok(name),
        _ => bad_input!("{file} has the sheets {}; name one in data.sheet", listed(filled)),
    }
}

fn holds_anything(workbook: &mut Workbook, name: &str) -> Result<bool, XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(name)?;
    while let Some(cell) = cells.next_cell()? {
        if *cell.get_value() != DataRef::Empty {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Each row that holds anything, with its index, up to its last cell that does.
fn filled_rows(
    file: &DataFile,
    workbook: &mut Workbook,
    name: &str,
) -> Result<Vec<(u32, StringRecord)>> {
    let damaged = |error| damaged(file, error);
    let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    let mut rows: Vec<(u32, StringRecord)> = Vec::new();
    let mut unchecked_bytes = 0;
    while let Some(cell) = cells.next_cell_with_formula().map_err(damaged)? {
        let XlsxCellFormula { pos: (index, column), value, formula } = cell;
        let fault = |problem: &str| Error::Row {
            path: file.path.clone(),
            line: u64::from(index) + 1,
            problem: format!("column {} {problem}", u64::from(column) + 1),
        };
        if value == DataRef::Empty && formula.is_some() {
            return Err(fault("has a formula but not its result; open the workbook and save it"));
        }
        let text = text_of(&value);
        if text.is_empty() {
            continue;
        }
        let is_in_order =
            rows.last().is_none_or(|(last, row)| (*last, row.len()) <= (index, column as usize));
        if !is_in_order || index >= MOST_ROWS || column >= MOST_COLUMNS {
            return Err(fault("is out of its place, so the workbook is damaged"));
        } else if rows.last().is_none_or(|(last, _)| *last < index) {
            rows.push((index, StringRecord::new()));
        }
        let (_, row) = rows.last_mut().expect("the cell's row was just added");
        let gap = column as usize - row.len();
        // One shared string, or one far cell in every row, can come to much more than its XML.
        unchecked_bytes += 2 * text.len() + 16 * (gap + 1);
        if unchecked_bytes > 1 << 25 {
            memory::require(format_args!("reading more of {file}"), 2.0 * unchecked_bytes as f64)?;
            unchecked_bytes = 0;
        }
        row.extend(std::iter::repeat_n("", gap).chain([&*text]));
    }
    Ok(rows)
}

fn text_of<'a>(value: &'a DataRef) -> Cow<'a, str> {
    match value {
        DataRef::Empty => "".into(),
        DataRef::Int(number) => spelt(number).into(),
        DataRef::Float(number) => spelt(number).into(),
        DataRef::Bool(value) => truth(*value).into(),
        DataRef::SharedString(value) => (*value).into(),
        DataRef::String(value) | DataRef::DateTimeIso(value) | DataRef::DurationIso(value) => {
            value.into()
        }
        DataRef::Error(error) => error.to_string().into(),
        DataRef::DateTime(moment) => match moment.as_datetime().filter(|_| moment.is_datetime()) {
            Some(moment) => moment.to_string().trim_end_matches(" 00:00:00").to_owned().into(),
            None => spelt(moment.as_f64()).into(),
        },
    }
}

#[cfg(test)]
#[test]
fn only_a_few_far_cells_are_left_out_of_the_table() {
    let in_use = |far: usize, far_rows: usize| {
        let row = |index: usize| {
            let is_filled = |at| (2..5).contains(&at) || (at == far && index < far_rows);
            (index as u32, (0..=far).map(|at| if is_filled(at) { "1" } else { "" }).collect())
        };
        columns_in_use(&Vec::from_iter((0..30).map(row)))
    };
    assert_eq!([in_use(9000, 1), in_use(9000, 30), in_use(50, 1)], [2..5, 2..9001, 2..51]);
}
