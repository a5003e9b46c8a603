//! Reads finished runs back for the configs that name them.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::base::memory;
use crate::data::{Loader, Memo};
use crate::engine::State;
use crate::model::{CustomModule, Model};
use crate::plan::{self, Archive, Finished};
use crate::settings::{Sweep, Variant};
use crate::store::{Record, RunFolder, Searches, Status, Summary, decode_weights};

/// A longer chain of runs that name each other can only be a circle.
const MOST_DEPTH: usize = 64;

pub struct Folders<'a> {
    loader: &'a Loader,
    modules: &'a [CustomModule],
    /// The runs under each folder, by their seeds.
    seeds: Memo<HashMap<u64, Vec<PathBuf>>>,
    weights: Memo<State>,
    runs: RefCell<HashMap<PathBuf, Arc<Finished>>>,
    depth: Cell<usize>,
}

/// A run that has its final weights.
pub struct StoredRun {
    pub folder: RunFolder,
    pub summary: Summary,
    pub record: Record,
}

impl StoredRun {
    /// `path` is a run's folder, or a folder that holds just one, or that of a search, whose
    /// certified run is then used.
    pub fn open(path: &Path) -> Result<Self> {
        let mut found = if path.is_dir() { RunFolder::all_under(path)? } else { Vec::new() };
        let place = match &*found {
            [] => bad_input!("{} is not a run's folder", path.display()),
            [first, rest @ ..] if rest.is_empty() || first.path() == path => 0,
            [first, ..] => {
                let certified = Searches::read(path)?.certified.map(|name| path.join(name));
                let place =
                    found.iter().position(|folder| Some(folder.path()) == certified.as_deref());
                let Some(place) = place else {
                    let example = first.path().display();
                    bad_input!(
                        "{} holds {} runs; name one, such as {example}",
                        path.display(),
                        found.len()
                    )
                };
                place
            }
        };
        Self::of(found.swap_remove(place))
    }

    pub fn of(folder: RunFolder) -> Result<Self> {
        let path = folder.path().display();
        let Some(summary) = folder.summary()? else { bad_input!("{path} is not a run's folder") };
        let Some(record) = folder.record()?.filter(|record| !record.diverged) else {
            bad_input!("{path} has no final weights: its status is `{}`", summary.status)
        };
        Ok(Self { folder, summary, record })
    }

    /// The summary's copy of the config, which is under its checksum, and which nobody edits.
    pub fn settings(&self) -> Result<Variant> {
        let text = toml::to_string(&self.summary.config).map_err(|problem| {
            Error::Input(format!(
                "{} has a damaged summary.json: {problem}",
                self.folder.path().display()
            ))
        })?;
        let sweep = Sweep::parse(&text, "summary.json", self.folder.path())?;
        Ok(sweep.variants()?.next().expect("a sweep has a point"))
    }
}

impl<'a> Folders<'a> {
    pub fn new(loader: &'a Loader, modules: &'a [CustomModule]) -> Self {
        Self {
            loader,
            modules,
            seeds: Memo::default(),
            weights: Memo::default(),
            runs: RefCell::default(),
            depth: Cell::new(0),
        }
    }

    /// Plans `stored` again, and checks that its data is what it was.
    pub fn plan(&self, stored: &StoredRun) -> Result<Finished> {
        let path = stored.folder.path().display();
        let summary = &stored.summary;
        if summary.status != Status::Finished {
            bad_input!("{path} has not finished; run its config again");
        } else if self.depth.get() >= MOST_DEPTH {
            bad_input!("{path} is one of a circle of runs that name each other");
        }
        let variant = stored.settings()?;
        self.depth.update(|depth| depth + 1);
        let planned = plan::runs("stored", [variant], self.loader, self.modules, self);
        self.depth.update(|depth| depth - 1);
        let run = planned?.swap_remove(0);
        let has_same_start = run.config.start.is_none() || run.identity == summary.identity;
        if run.data.sample != summary.sample
            || run.data.test_size != summary.test_size
            || !has_same_start
        {
            bad_input!("the data or the start of {path} has changed since it was trained");
        }
        Ok(Finished { run, bounds: summary.bounds.clone() })
    }
}

impl Archive for Folders<'_> {
    fn with_seed(&self, path: &Path, seed: u64) -> Result<Option<PathBuf>> {
        let seeds = self.seeds.get(format!("{path:?}"), || {
            let mut seeds: HashMap<u64, Vec<PathBuf>> = HashMap::new();
            if path.is_dir()
                && !RunFolder::new(path).holds_run()
                && Searches::read(path)?.certified.is_none()
            {
                for folder in RunFolder::all_under(path)? {
                    if let Some(seed) =
                        folder.summary()?.and_then(|run| run.setting("seed")?.as_u64())
                    {
                        seeds.entry(seed).or_default().push(folder.path().to_owned());
                    }
                }
            }
            Ok(seeds)
        })?;
        Ok(match seeds.get(&seed).map(Vec::as_slice) {
            Some([only]) if seeds.len() > 1 => Some(only.clone()),
            _ => None,
        })
    }

    fn weights(&self, path: &Path, model: &Model) -> Result<Arc<State>> {
        self.weights.get(format!("{path:?} {:?}", model.parameters), || {
            let file = if path.is_dir() {
                let StoredRun { folder, record, .. } = StoredRun::open(path)?;
                folder.check_weights(&record)?
            } else {
                path.to_owned()
            };
            memory::require(file.display(), 3.0 * file.metadata().reading(&file)?.len() as f64)?;
            decode_weights(&fs::read(&file).reading(&file)?, model).map_err(|problem| {
                Error::Input(format!("its weights do not fit the model: {problem}"))
            })
        })
    }

    fn run(&self, path: &Path) -> Result<Arc<Finished>> {
        if let Some(known) = self.runs.borrow().get(path) {
            return Ok(Arc::clone(known));
        }
        let stored = match (path.is_file(), path.parent(), path.file_name()) {
            (true, Some(folder), Some(name)) => {
                let stored = StoredRun::of(RunFolder::new(folder))?;
                if !stored.folder.vouches_for(&name.to_string_lossy(), &stored.record) {
                    bad_input!("{} is not a file that its run wrote", path.display());
                }
                stored
            }
            _ => StoredRun::open(path)?,
        };
        let finished = Arc::new(self.plan(&stored)?);
        self.runs.borrow_mut().insert(path.to_owned(), Arc::clone(&finished));
        Ok(finished)
    }
}
