//! Tests of the loader, from settings and files to examples.

mod columnar;
mod converted;
mod damage;
mod download;
mod formats;
mod groups;
mod pictures;
mod repeats;
mod sampling;
mod tables;

use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::*;
use crate::settings::{Origin, Setting, Settings};

struct Loaded {
    config: DataConfig,
    facts: DataFacts,
    data: Arc<Dataset>,
}

impl Loaded {
    fn train(&self) -> &Examples {
        &self.data.train.examples
    }

    fn test(&self) -> &Examples {
        self.data.test.as_ref().unwrap()
    }

    fn preprocessing(&self) -> Preprocessing {
        serde_json::from_value(self.data.preprocessing.clone()).unwrap()
    }

    #[track_caller]
    fn assert_note(&self, part: &str) {
        assert!(
            self.facts.notes.iter().any(|note| note.contains(part)),
            "no `{part}` in {:#?}",
            self.facts.notes
        );
    }

    #[track_caller]
    fn assert_same_examples(&self, other: &Self, what: &str) {
        for (one, other) in [(self.train(), other.train()), (self.test(), other.test())] {
            assert!(one.inputs == other.inputs && one.targets == other.targets, "{what}");
        }
    }
}

/// Loads the `[data]` section whose body is `section`.
fn try_load_with(loader: &Loader, source: impl AsRef<Path>, section: &str) -> Result<Loaded> {
    let mut table: toml::Table = section.parse().unwrap();
    table.insert("source".into(), source.as_ref().to_str().unwrap().into());
    let origin =
        Origin { place: "test".into(), folder: source.as_ref().parent().unwrap().to_owned() };
    let mut settings = Settings::default();
    for (key, value) in table {
        settings.set(&format!("data.{key}"), Setting { value, origin: origin.clone() });
    }
    let (config, facts) = loader.resolve(&mut Reader::new(&settings), 0)?;
    let data = loader.prepare(&config).expect("what resolves can be prepared");
    assert_eq!(
        (data.train.examples.len(), data.train.examples.shape),
        (facts.train_size, facts.shape)
    );
    Ok(Loaded { config, facts: DataFacts::clone(&facts), data })
}

#[track_caller]
fn load(source: impl AsRef<Path>, section: &str) -> Loaded {
    try_load_with(&Loader::default(), source, section).unwrap()
}

#[track_caller]
fn assert_refused(source: impl AsRef<Path>, section: &str, parts: &[&str]) {
    match try_load_with(&Loader::default(), source, section) {
        Err(error) if error.is_bad_input() => {
            assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}")
        }
        Err(other) => panic!("not an input error: {other}"),
        Ok(loaded) => panic!("accepted, with {:#?}", loaded.facts),
    }
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }
}

fn gzipped(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/data").join(name)
}

fn idx(sides: &[u32], body: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = [0, 0, 8, sides.len() as u8]
        .into_iter()
        .chain(sides.iter().flat_map(|side| side.to_be_bytes()));
    header.chain(body).collect()
}

/// Six training and three test images of 2x2, whose pixels count up, in three classes.
fn idx_files() -> Vec<(&'static str, Vec<u8>)> {
    let content = [
        idx(&[6, 2, 2], 0..24),
        idx(&[6], [0, 1, 2, 0, 1, 2]),
        idx(&[3, 2, 2], 24..36),
        idx(&[3], [2, 1, 0]),
    ];
    super::formats::images::IDX_FILES.into_iter().zip(content).collect()
}

/// A row of the sample table: a weight, an income, a colour and a species.
fn sample_row(row: usize) -> [String; 4] {
    let scatter = |salt: usize| (row * row * 7919 + row * salt) % 9973;
    [
        format!("{:.2}", scatter(31) as f64 / 100.0),
        format!("{:.1}", 1e6 + scatter(577) as f64 * 100.5),
        ["red", "green", "dark blue"][scatter(13) % 3].into(),
        ["cat", "dog"][scatter(101) % 2].into(),
    ]
}

fn sample_table(rows: impl IntoIterator<Item = usize>) -> String {
    let lines = rows.into_iter().map(|row| sample_row(row).join(",") + "\n");
    lines.fold("weight,income,colour,species\n".to_owned(), |table, line| table + &line)
}
