//! Workbooks, Parquet, ARFF, aligned text, and the formats that are refused by name.

use super::*;

const ARFF_HEADER: &str = "% Made up.\n@RELATION pets\n@attribute weight real\n\
    @attribute 'income' NUMERIC\n@attribute colour {red, green, 'dark blue'}\n\
    @attribute species{cat,dog}\n\n@data\n";

fn sample_as(header: &str, line: impl Fn([String; 4]) -> String) -> String {
    (0..60).fold(header.to_owned(), |text, row| text + &line(sample_row(row)) + "\n")
}

fn sample_arff() -> String {
    sample_as(ARFF_HEADER, |[a, b, c, d]| format!("{a}, {b},'{c}',{d} % a remark"))
}

#[test]
fn one_table_gives_the_same_examples_in_every_format() {
    let folder = Folder::new();
    let csv = folder.file("plain.csv", sample_table(0..60));
    let plain = load(&csv, "");
    let sparse = sample_as(ARFF_HEADER, |[a, b, c, d]| {
        format!("{{0 {a}, 1 {b}, 2 \"{c}\"{}}}", if d == "cat" { "" } else { ", 3 dog" })
    });
    let aligned =
        |[a, b, c, d]: [String; 4]| format!("{a:>7} {b:>12}  {:<12} {d}", format!("{c:?}"));
    let texts = [
        sample_arff(),
        sparse,
        sample_as("# weight income colour species\n", aligned),
        sample_as(" weight  income  colour  species\n", |row| aligned(row).replace('.', ",")),
        sample_as("weight,income,colour,species,\n", |row| row.join(",")),
        sample_as("weight,income,colour,species,\n", |row| row.join(",") + ","),
    ];
    let mut files = Vec::from_iter(["table.xlsx", "snappy.parquet", "zstd.parquet"].map(fixture));
    files.push(folder.file("packed", gzipped(std::fs::read(&files[0]).unwrap())));
    files.extend(texts.iter().enumerate().map(|(at, text)| folder.file(&at.to_string(), text)));
    let inputs =
        |file: &Path| plain.preprocessing().examples(file.to_str().unwrap()).unwrap().0.inputs;
    for file in files {
        let loaded = load(&file, "");
        loaded.assert_same_examples(&plain, &file.to_string_lossy());
        assert_eq!(loaded.facts.fingerprint, plain.facts.fingerprint);
        assert_eq!(inputs(&file), inputs(&csv));
    }
    let bare = folder.file("bare.csv", sample_as("", |row| row.join(";") + ";"));
    load(bare, "").assert_same_examples(&plain, "a last separator and no header");
}

#[test]
fn dates_truths_and_gaps_read_as_their_text_does() {
    let plain = load(fixture("kinds.csv"), "set_aside = 0");
    for name in ["kinds.xlsx", "kinds.parquet"] {
        assert_eq!(
            load(fixture(name), "set_aside = 0").facts.fingerprint,
            plain.facts.fingerprint,
            "{name}"
        );
    }
}

#[test]
fn a_workbook_with_several_sheets_needs_one_named() {
    let sheets = fixture("sheets.xlsx");
    assert_refused(&sheets, "", &["`Read me`, `Pets`", "data.sheet"]);
    assert_refused(&sheets, "sheet = 'Cats'", &["no sheet `Cats`"]);
    let loaded = load(&sheets, "sheet = 'pets'");
    loaded.assert_same_examples(&load(fixture("table.xlsx"), ""), "a table below a title");
    assert_eq!(loaded.preprocessing().examples(sheets.to_str().unwrap()).unwrap().0.len(), 60);
}

#[test]
fn faults_are_named_with_their_line() {
    let folder = Folder::new();
    assert_refused(fixture("formula.xlsx"), "", &["line 3", "formula"]);
    assert_refused(fixture("nested.parquet"), "", &["`x`", "lists"]);
    assert_refused(fixture("brotli.parquet"), "", &["Brotli"]);
    for (row, problem) in [("1,2,red", "3 values for 4"), ("1,heavy,red,cat", "`heavy`")] {
        assert_refused(folder.file("t.arff", sample_arff() + row), "", &["line 69", problem]);
    }
}

#[test]
fn numbers_that_arff_calls_nominal_are_categories() {
    let header = "@relation r\n@attribute zone {1,2,3}\n@attribute c {a,b}\n@data\n";
    let rows: String =
        (0..90).map(|row| format!("{},{}\n", 1 + row % 3, ["a", "b"][row % 2])).collect();
    let loaded = load(Folder::new().file("t.arff", header.to_owned() + &rows), "set_aside = 0");
    assert_eq!(loaded.facts.shape.len(), 3);
}

#[test]
fn codes_that_are_mostly_digits_are_text_and_a_slip_is_not() {
    let folder = Folder::new();
    let table = |odd: &str| {
        let code =
            |row: usize| if row % 9 == 4 { odd.to_owned() } else { (410 + row % 3).to_string() };
        let rows = (0..200).map(|row| format!("{},{row}.5,{}\n", code(row), row % 2));
        folder.file("t.csv", rows.fold("diagnosis,x,y\n".to_owned(), |text, row| text + &row))
    };
    load(table("V45"), "set_aside = 0").assert_note("`diagnosis` has 4 one-hot categories");
    assert_refused(table("about 5"), "", &["`about 5`", "among numbers"]);
}

#[test]
fn other_formats_are_refused_by_name() {
    let folder = Folder::new();
    let tar = [&[b'a'; 257][..], b"ustar\0"].concat();
    for (start, name) in [
        (&b"BZh91AY&SY"[..], "bzip2"),
        (b"\xFD7zXZ\0", "xz"),
        (b"\xD0\xCF\x11\xE0", ".xls workbook"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"<!DOCTYPE html>", "web page"),
        (&gzipped(&tar), "tar archive"),
    ] {
        assert_refused(folder.file("t.csv", start), "", &[name, "does not read"]);
    }
}
