//! Carries out a plan: several runs at a time, each in its own folder.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Options;
use super::job::{Job, subject};
use super::threads::{pool, side_by_side};
use crate::base::error::{Error, Result};
use crate::base::names;
use crate::data::Loader;
use crate::measure::{self, Cache, Scope};
use crate::plan::{Run, footprint};
use crate::store::{RunFolder, Status, Store, Summary, write_planned};

/// Every run of an experiment, with its data loaded and its settings checked.
pub struct Plan {
    /// The experiment's name.
    pub name: String,
    /// In the order of the cases, their sweeps and their repeats.
    pub runs: Vec<Run>,
    /// Changes to the config that had no effect.
    pub warnings: Vec<String>,
    /// Holds the sources, and prepares any run's examples.
    pub loader: Loader,
}

/// A run to bring up to date, with any measurements of its group that it should take in.
type Task<'a> = (&'a Run, Option<&'a Cache>);

impl Plan {
    /// `runs/NAME`.
    pub fn default_folder(&self) -> PathBuf {
        names::default_folder(&self.name)
    }

    /// A line for each change that had no effect, and for what was done to the data of the first `runs`.
    pub fn remarks(&self, runs: usize) -> Vec<String> {
        const MOST_NOTES: usize = 12;
        let mut lines = Vec::from_iter(self.warnings.iter().map(|text| format!("warning: {text}")));
        let mut seen = HashSet::new();
        let first_seed = self.runs.first().map(|run| run.config.seed);
        let runs = self.runs.iter().take(runs).filter(|run| Some(run.config.seed) == first_seed);
        let notes: Vec<_> =
            runs.flat_map(|run| &run.data.notes).filter(|note| seen.insert(*note)).collect();
        // One run's notes are all shown, since they say what became of each column.
        let shown = MOST_NOTES.max(self.runs.first().map_or(0, |run| run.data.notes.len()));
        lines.extend(notes.iter().take(shown).map(|note| format!("data: {note}")));
        if notes.len() > shown {
            lines.push("data: each run's summary.json has its own notes".into());
        }
        lines
    }

    /// Trains what is missing under `options.out`, and returns a summary for each run, in the
    /// plan's order.
    ///
    /// A run that fails or diverges says so in its summary, and does not stop the others.
    pub fn run(&self, options: &Options) -> Result<Vec<Summary>> {
        let most_jobs = footprint::runs_that_fit(&self.runs, options.thread_count())?;
        let store = Store::open(&options.out)?;
        let unstarted = self.runs.iter().filter(|run| store.find(run).is_none());
        // Opening a GPU is slow, so each engine is checked once.
        let mut checked = Vec::new();
        for descent in unstarted.filter_map(Run::descent) {
            descent.check_device()?;
            if !checked.contains(&descent.engine) {
                descent.engine.check_machine()?;
                checked.push(descent.engine);
            }
        }
        write_planned(&options.out, &self.runs)?;
        let runs = options.shard.of(&self.runs);
        let (trained, copied): (Vec<Task>, Vec<Task>) =
            runs.iter().map(|&run| (run, None)).partition(|(run, _)| run.same_training.is_none());
        let mut summaries = self.carry_out(&trained, &store, options, most_jobs)?;
        if !copied.is_empty() {
            summaries.extend(self.carry_out(
                &copied,
                &Store::open(&options.out)?,
                options,
                most_jobs,
            )?);
        }
        let of_groups = self.measure_groups(options)?;
        if !of_groups.is_empty() {
            let tasks =
                self.runs.iter().filter_map(|run| Some((run, Some(of_groups.get(&run.group)?))));
            summaries.extend(self.carry_out(
                &Vec::from_iter(tasks),
                &Store::open(&options.out)?,
                options,
                most_jobs,
            )?);
        }
        Ok(runs.iter().filter_map(|run| summaries.remove(&run.identity)).collect())
    }

    /// Returns each task's summary, by its run's identity.
    fn carry_out(
        &self,
        tasks: &[Task],
        store: &Store,
        options: &Options,
        most_jobs: usize,
    ) -> Result<HashMap<String, Summary>> {
        let summaries = side_by_side(tasks, options, most_jobs, |threads, &(run, of_group)| {
            let job = Job { loader: &self.loader, store, options, threads };
            (run.identity.clone(), job.carry_out(run, of_group))
        })?;
        Ok(summaries.into_iter().collect())
    }

    /// Makes the measurements that a group lacks, for each group whose runs have all finished.
    fn measure_groups(&self, options: &Options) -> Result<HashMap<String, Cache>> {
        let mut groups: HashMap<&String, Vec<&Run>> = HashMap::new();
        self.runs.iter().for_each(|run| groups.entry(&run.group).or_default().push(run));
        groups.retain(|_, runs| {
            Cache::default().missing(&measure::requests(runs[0]), Scope::Group).next().is_some()
        });
        let mut measured = HashMap::new();
        if groups.is_empty() {
            return Ok(measured);
        }
        let store = Store::open(&options.out)?;
        let threads = pool(options.thread_count())?;
        for (group, runs) in groups {
            let finished = |run: &&Run| {
                store.find(run).filter(|folder| status(folder) == Some(Status::Finished))
            };
            let Some(folders) = runs.iter().map(finished).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let requests = measure::requests(runs[0]);
            let has_all = |cache: Cache| cache.missing(&requests, Scope::Group).next().is_none();
            if folders.iter().all(|folder| folder.measurements().is_ok_and(has_all)) {
                continue;
            }
            let load = || {
                runs.iter()
                    .zip(folders)
                    .map(|(run, folder)| subject(run, folder, &self.loader, None))
                    .collect()
            };
            let mut cache = Cache::default();
            match threads.install(|| cache.complete(&requests, Scope::Group, load, &options.stop)) {
                Err(Error::Interrupted) => break,
                completed => completed?,
            }
            measured.insert(group.clone(), cache);
        }
        Ok(measured)
    }

    /// The places of the runs that have neither finished nor diverged under `out`. Once all have,
    /// those of the runs with a damaged file.
    pub fn unfinished(&self, out: &Path) -> Result<Vec<usize>> {
        let store = Store::open(out)?;
        let those_without = |quality: fn(&RunFolder) -> bool| -> Vec<usize> {
            (0..self.runs.len())
                .filter(|&index| !store.find(&self.runs[index]).is_some_and(quality))
                .collect()
        };
        let unfinished = those_without(|folder| status(folder).is_some_and(Status::is_final));
        // Every shard asks this as it ends, and only the last can afford to read every file.
        Ok(if unfinished.is_empty() { those_without(RunFolder::is_whole) } else { unfinished })
    }
}

fn status(folder: &RunFolder) -> Option<Status> {
    Some(folder.summary().ok()??.status)
}
