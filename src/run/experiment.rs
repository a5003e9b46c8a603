//! Where a program starts: a config, its changes, and any modules of the program's own.

use std::fs::File;
use std::io::{Read, read_to_string};
use std::path::Path;

use candle_core::Module;
use candle_nn::VarBuilder;
use encoding_rs_io::DecodeReaderBytes;

use super::Plan;
use super::archive::Folders;
use crate::base::error::{AtPath, Result, bad_input};
use crate::data::{HeldData, IN_MEMORY, Loader, Shape};
use crate::model::CustomModule;
use crate::plan::{self, Run};
use crate::settings::{Preset, Reader, Sweep, Variant};

/// Parsing takes some hundred times a config's size in memory.
const MAX_BYTES: u64 = 10_000_000;

/// A config file or preset, with any changes on top.
#[derive(Clone, Debug)]
pub struct Experiment {
    default_name: String,
    pub(crate) sweep: Sweep,
    modules: Vec<CustomModule>,
    held: Option<HeldData>,
}

impl Experiment {
    /// Reads the TOML file at `config`, or else the preset of that name.
    pub fn load(config: impl AsRef<Path>) -> Result<Self> {
        let path = config.as_ref();
        let written = path.to_string_lossy();
        if let Some(preset) = Preset::find(&written)
            && !path.is_file()
        {
            return Self::parse(preset.text, preset.name, preset.name, Path::new(""));
        }
        if !path.exists() {
            let preset = Preset::nearest(&written);
            bad_input!(
                "`{written}` is neither a file nor a preset; the nearest preset is `{preset}`"
            );
        }
        Self::load_copy(path, path)
    }

    /// Reads the text of `copy` as if it were the file at `path`.
    pub(crate) fn load_copy(path: &Path, copy: &Path) -> Result<Self> {
        let file = File::open(copy).reading(copy)?.take(MAX_BYTES + 1);
        let text = read_to_string(DecodeReaderBytes::new(file)).reading(copy)?;
        if text.len() as u64 > MAX_BYTES {
            bad_input!("{} is past the limit of {MAX_BYTES} bytes for a config", copy.display());
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::parse(&text, &stem, &path.to_string_lossy(), path.parent().unwrap_or(Path::new("")))
    }

    /// Reads a config from text. Relative paths in it start from the current folder.
    pub fn from_toml(text: &str) -> Result<Self> {
        Self::parse(text, "experiment", "config", Path::new(""))
    }

    /// A config that names only its data, a path or a named source. That is enough for
    /// [`crate::certify`].
    pub fn of_data(source: impl AsRef<Path>) -> Self {
        let source = source.as_ref();
        let mut sweep = Sweep::default();
        sweep.set_default("data.source", &source.to_string_lossy(), "the data".into());
        let default_name =
            source.file_stem().map_or("data".into(), |stem| stem.to_string_lossy().into_owned());
        Self { default_name, sweep, modules: Vec::new(), held: None }
    }

    /// As [`Self::load`] for a `.toml` file or a preset, and otherwise as [`Self::of_data`].
    pub fn of_config_or_data(given: &Path) -> Result<Self> {
        let is_config =
            given.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
                || !given.exists() && Preset::find(&given.to_string_lossy()).is_some();
        if is_config { Self::load(given) } else { Ok(Self::of_data(given)) }
    }

    fn parse(text: &str, default_name: &str, source: &str, folder: &Path) -> Result<Self> {
        Ok(Self {
            default_name: default_name.to_owned(),
            sweep: Sweep::parse(text, source, folder)?,
            modules: Vec::new(),
            held: None,
        })
    }

    /// Sets a key in every run, from `KEY=VALUE` with a TOML value. A bare word is a string.
    pub fn set(self, assignment: &str) -> Result<Self> {
        Ok(Self { sweep: self.sweep.set(assignment)?, ..self })
    }

    /// Sweeps a key, from `KEY=[…]`, in place of any sweep of it in the config.
    pub fn sweep(self, assignment: &str) -> Result<Self> {
        Ok(Self { sweep: self.sweep.add_axis(assignment)?, ..self })
    }

    /// Takes a key or a whole section out of the config, its sweeps and its cases.
    pub fn unset(self, key: &str) -> Result<Self> {
        Ok(Self { sweep: self.sweep.unset(key)?, ..self })
    }

    /// Keeps this case, with any others chosen, and drops the rest.
    pub fn case(self, name: &str) -> Result<Self> {
        Ok(Self { sweep: self.sweep.case(name)?, ..self })
    }

    /// Adds a candle module of your own, for the runs whose `model.kind` is `custom`, as it now is
    /// by default.
    ///
    /// `build` is given the variables, an example's shape and the number of outputs. **Every number
    /// that depends on the data must come from those variables**: any other is hidden from the
    /// bounds, and voids them.
    pub fn module<M: Module + 'static>(
        mut self,
        name: &str,
        build: impl Fn(VarBuilder, Shape, usize) -> candle_core::Result<M> + Send + Sync + 'static,
    ) -> Self {
        self.sweep.set_default("model.kind", "custom", format!("the module `{name}`"));
        self.modules.retain(|module| module.name != name);
        self.modules.push(CustomModule::new(name, build));
        self
    }

    /// Trains every run on `data`, in place of any source in the config.
    pub fn with_data(self, data: HeldData) -> Result<Self> {
        Ok(Self { held: Some(data), ..self.set(&format!("data.source='{IN_MEMORY}'"))? })
    }

    pub(crate) fn loader(&self) -> Loader {
        Loader::holding(self.held.clone())
    }

    /// The config's `name`, or else that of its file or preset.
    pub fn name(&self) -> Result<String> {
        Reader::new(&self.sweep.shared()).or("name", self.default_name.clone())
    }

    /// Loads the data, and checks the settings of every run. Runs that come out identical are
    /// listed once.
    pub fn plan(&self) -> Result<Plan> {
        let loader = self.loader();
        let runs = self.runs_of(self.sweep.variants()?, &loader)?;
        // Last, since a misspelt kind is the better thing to hear of than the keys that it leaves
        // unused.
        Ok(Plan { name: self.name()?, runs, warnings: self.sweep.check_unused()?, loader })
    }

    pub(crate) fn runs_of(
        &self,
        variants: impl IntoIterator<Item = Variant>,
        loader: &Loader,
    ) -> Result<Vec<Run>> {
        plan::runs(
            &self.name()?,
            variants,
            loader,
            &self.modules,
            &Folders::new(loader, &self.modules),
        )
    }
}
