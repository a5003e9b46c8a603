//! Parquet files that are longer than the rows that they are judged by, and than a batch.

use std::sync::Arc;

use parquet::basic::Encoding;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, FloatType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use super::*;

const SCHEMA: &str = "message table { optional double size; optional float share; \
    optional int64 count; optional binary colour (ENUM); optional binary label (STRING); }";
const ROWS: usize = 70_000;
const GROUP_ROWS: usize = 40_000;

fn line(row: usize) -> [String; 5] {
    let scatter = |salt: usize| (row * row * 7919 + row * salt) % 99_991;
    let cells = [
        (scatter(31) as f64 / 1000.0).to_string(),
        (scatter(57) as f32 / 7.0).to_string(),
        (scatter(11) % 50).to_string(),
        ["red", "green", "dark blue"][scatter(13) % 3].into(),
        ["cat", "dog"][scatter(101) % 2].into(),
    ];
    let mut gaps = [17, 19, 23, 29, 31].into_iter().map(|period| row % period == 5);
    cells.map(|cell| if gaps.next() == Some(true) { String::new() } else { cell })
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<Vec<u8>>,
    cells: Vec<&str>,
    value: impl Fn(&str) -> T::T,
) {
    let levels = Vec::from_iter(cells.iter().map(|cell| i16::from(!cell.is_empty())));
    let values = Vec::from_iter(cells.into_iter().filter(|cell| !cell.is_empty()).map(value));
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(&values, Some(&levels), None).unwrap();
    column.close().unwrap();
}

fn as_parquet(lines: &[[String; 5]]) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_column_dictionary_enabled("label".into(), false)
        .set_column_encoding("label".into(), Encoding::DELTA_BYTE_ARRAY);
    let schema = Arc::new(parse_message_type(SCHEMA).unwrap());
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema, properties.build().into()).unwrap();
    for lines in lines.chunks(GROUP_ROWS) {
        let cells = |at: usize| Vec::from_iter(lines.iter().map(|line| line[at].as_str()));
        let mut group = file.next_row_group().unwrap();
        write_column::<DoubleType>(&mut group, cells(0), |cell| cell.parse().unwrap());
        write_column::<FloatType>(&mut group, cells(1), |cell| cell.parse().unwrap());
        write_column::<Int64Type>(&mut group, cells(2), |cell| cell.parse().unwrap());
        write_column::<ByteArrayType>(&mut group, cells(3), |cell| ByteArray::from(cell));
        write_column::<ByteArrayType>(&mut group, cells(4), |cell| ByteArray::from(cell));
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

#[test]
fn a_long_file_with_gaps_gives_the_examples_of_its_text() {
    let folder = Folder::new();
    let lines = Vec::from_iter((0..ROWS).map(line));
    let text: String = lines.iter().map(|line| line.join(",") + "\n").collect();
    let csv = folder.file("t.csv", "size,share,count,colour,label\n".to_owned() + &text);
    let parquet = folder.file("t.parquet", as_parquet(&lines));
    for settings in ["", "columns.count = 'category'"] {
        let [csv, parquet] = [&csv, &parquet].map(|file| load(file, settings));
        parquet.assert_same_examples(&csv, settings);
        assert_eq!(parquet.facts.fingerprint, csv.facts.fingerprint);
    }
}

#[test]
fn a_late_fault_is_named_with_its_line() {
    let mut lines = Vec::from_iter((0..ROWS).map(line));
    lines[69_000][0] = "inf".into();
    let folder = Folder::new();
    assert_refused(folder.file("t", as_parquet(&lines)), "", &["line 69002", "`size`", "`inf`"]);
}
