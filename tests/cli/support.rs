//! A scratch folder to run the command in, and readers for what it leaves there.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use gengap::Summary;
use protobuf::Message;
use tempfile::TempDir;
use tensorboard_proto::event::Event;

/// A config that trains in a few milliseconds.
pub const SMALL: &str = r#"
data = { source = "gaussian-classes", dimension = 5, class_count = 3, train_size = 200, test_size = 200 }
model = { kind = "mlp", hidden = [8] }
optimizer = { kind = "sgld", steps = 60, batch_size = 16, step_size = 0.1, inverse_temperature = 500 }
log.evals = 3
"#;

pub fn events_in(mut bytes: &[u8]) -> Vec<Event> {
    let mut events = Vec::new();
    while let Some((len, rest)) = bytes.split_first_chunk() {
        let (record, rest) = rest[4..].split_at(u64::from_le_bytes(*len) as usize);
        events.push(Event::parse_from_bytes(record).unwrap());
        bytes = &rest[4..];
    }
    events
}

pub struct Sandbox(TempDir);

impl Sandbox {
    /// An empty folder.
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder with `config` saved as `c.toml`.
    pub fn with(config: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("c.toml", config);
        sandbox
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        std::fs::read(self.path(&name))
            .unwrap_or_else(|error| panic!("{}: {error}", name.as_ref().display()))
    }

    /// Copies the files of the folder `from`, which may lie anywhere, to the folder `to`.
    pub fn copy_files(&self, from: impl AsRef<Path>, to: &str) {
        for file in std::fs::read_dir(self.path(from)).unwrap().flatten() {
            self.write(&format!("{to}/{}", file.file_name().display()), self.read(file.path()));
        }
    }

    /// The names in a folder, in order.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// What TensorBoard would load from a run's folder.
    pub fn events(&self, folder: &str) -> Vec<Event> {
        let files = self.names_in(folder).into_iter().filter(|name| name.contains("tfevents"));
        files.flat_map(|name| events_in(&self.read(format!("{folder}/{name}")))).collect()
    }

    /// `gengap` with `arguments`, which are split at spaces. Its named data sets are under `data`.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gengap"));
        command
            .current_dir(self.0.path())
            .env("GENGAP_DATA", self.path("data"))
            .env("GENGAP_MIRROR", "http://127.0.0.1:9/")
            .args(arguments.split_whitespace());
        command
    }

    /// Checks the exit status, and returns stdout and stderr.
    #[track_caller]
    pub fn exits(&self, code: i32, arguments: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(status.code(), Some(code), "gengap {arguments}\n{stdout}\n{stderr}");
        (stdout, stderr)
    }

    /// Runs `c.toml` into `out` with `flags`, and returns the summaries.
    #[track_caller]
    pub fn run(&self, flags: &str) -> Vec<Summary> {
        serde_json::from_str(&self.exits(0, &format!("run c.toml --json --out out {flags}")).0)
            .unwrap()
    }

    /// Checks that the input is refused with a message that has each of `words`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        let (_, message) = self.exits(2, arguments);
        assert!(
            words.iter().all(|word| message.contains(word)),
            "gengap {arguments} should say {words:?}:\n{message}"
        );
    }

    /// The columns of a table of numbers. An empty cell is NaN.
    pub fn columns(&self, name: impl AsRef<Path>) -> HashMap<String, Vec<f64>> {
        let text = String::from_utf8(self.read(name)).unwrap();
        let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split(',').collect()).collect();
        assert!(rows.iter().all(|row| row.len() == rows[0].len()));
        let number = |cell: &str| if cell.is_empty() { f64::NAN } else { cell.parse().unwrap() };
        let column = |index: usize| rows[1..].iter().map(|row| number(row[index])).collect();
        rows[0].iter().enumerate().map(|(index, name)| (name.to_string(), column(index))).collect()
    }

    /// One tensor of a safetensors file.
    pub fn tensor(&self, file: impl AsRef<Path>, name: &str) -> Vec<f32> {
        let bytes = self.read(file);
        let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
        tensors
            .tensor(name)
            .unwrap()
            .data()
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(f32::from_le_bytes)
            .collect()
    }
}
