//! Names the common formats that gengap does not read, and says what to do with each.

const UNPACK: &str = "unpack it first, or compress it with gzip";
const AS_TABLE: &str = "save the table as CSV or Parquet";
const AS_ARRAYS: &str = "save its arrays with numpy.savez(file, x=x, y=y)";
const AS_XLSX: &str = "save it as .xlsx or CSV, with no password";

/// Where a format's mark stands, the mark, the format, and the way out.
const MARKS: &[(usize, &[u8], &str, &str)] = &[
    (0, b"\xD0\xCF\x11\xE0", "an .xls workbook, or one with a password", AS_XLSX),
    (4, b"1AY&SY", "compressed with bzip2", UNPACK),
    (0, b"\xFD7zXZ\0", "compressed with xz", UNPACK),
    (0, b"\x28\xB5\x2F\xFD", "compressed with zstd", UNPACK),
    (0, b"\x04\x22\x4D\x18", "compressed with LZ4", UNPACK),
    (0, b"\x1F\x9D", "compressed with compress (.Z)", UNPACK),
    (0, b"\x1F\x8B", "gzipped twice", UNPACK),
    (0, b"7z\xBC\xAF", "a 7z archive", UNPACK),
    (0, b"Rar!\x1A", "a RAR archive", UNPACK),
    (257, b"ustar\0", "a tar archive", "unpack it, and name the file or the folder"),
    (257, b"ustar  \0", "a tar archive", "unpack it, and name the file or the folder"),
    (0, b"\x89HDF", "HDF5", AS_ARRAYS),
    (0, b"MATLAB ", "a MATLAB file", AS_ARRAYS),
    (0, b"CDF\x01", "NetCDF", AS_ARRAYS),
    (0, b"\x80\x02", "a Python pickle", AS_TABLE),
    (0, b"\x80\x03", "a Python pickle", AS_TABLE),
    (0, b"\x80\x04", "a Python pickle", AS_TABLE),
    (0, b"\x80\x05", "a Python pickle", AS_TABLE),
    (0, b"ARROW1\0", "Feather or Arrow", AS_TABLE),
    (0, b"\xFF\xFF\xFF\xFF", "an Arrow stream", AS_TABLE),
    (0, b"ORC\x11", "ORC", AS_TABLE),
    (0, b"Obj\x01", "Avro", AS_TABLE),
    (0, b"SQLite format", "an SQLite database", AS_TABLE),
    (0, b"<stata_dta>", "a Stata file", AS_TABLE),
    (0, b"r\x02\x01\0", "a Stata file", AS_TABLE),
    (0, b"$FL2@", "an SPSS file", AS_TABLE),
    (0, b"$FL3@", "an SPSS file", AS_TABLE),
    (12, b"\xC2\xEA\x81\x60", "a SAS file", AS_TABLE),
    (0, b"HEADER RECORD*", "a SAS transport file", AS_TABLE),
    (0, b"RDX2\n", "an R data file", AS_TABLE),
    (0, b"RDX3\n", "an R data file", AS_TABLE),
    (0, b"X\n\0\0", "an R data file", AS_TABLE),
    (0, b"%PDF-", "a PDF document", AS_TABLE),
    (0, b"<?xml", "XML", AS_TABLE),
    (0, b"<!DOCTYPE", "a web page", "download the file that it links to"),
    (0, b"<!doctype", "a web page", "download the file that it links to"),
    (0, b"<html", "a web page", AS_TABLE),
    (0, b"<table", "an HTML table", AS_TABLE),
    (0, b"version https://git-lfs", "a Git LFS pointer", "fetch the file with git lfs pull"),
];

/// What is said of a file that begins with `start`, if it is in one of these formats.
pub fn by_start(start: &[u8]) -> Option<String> {
    let has = |offset: usize, mark| start.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    let found = MARKS.iter().find(|&&(offset, mark, ..)| has(offset, mark));
    found.map(|(_, _, format, remedy)| refusal(format, remedy))
}

/// What is said of a zip archive with these members, which is neither `.xlsx` nor `.npz`.
pub fn zip(members: &[String]) -> String {
    let has = |ending| members.iter().any(|member| member.ends_with(ending));
    if has("xl/workbook.bin") {
        refusal("an .xlsb workbook", AS_XLSX)
    } else if has("content.xml") {
        refusal("an OpenDocument file", AS_XLSX)
    } else if has(".iwa") {
        refusal("a Numbers document", AS_XLSX)
    } else if has("/data.pkl") {
        refusal("a PyTorch file", AS_ARRAYS)
    } else {
        refusal("a zip archive", "unzip it, and name the file or the folder")
    }
}

fn refusal(format: &str, remedy: &str) -> String {
    format!("is {format}, which gengap does not read; {remedy}")
}
