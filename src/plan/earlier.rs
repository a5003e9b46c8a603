//! What a run takes from one that has finished: its weights to start from, or its certificate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gengap_bounds::{BoundResult, Surrogate, SurrogateFault};

use super::identity::hash;
use super::{Run, RunConfig};
use crate::base::error::{Result, bad_input};
use crate::data::{DataFacts, Loader};
use crate::engine::State;
use crate::model::Model;

/// Reads finished runs back, by the paths that configs name them by.
pub trait Archive {
    /// If `path` holds several runs of which just one has this `seed`, that one's folder.
    fn with_seed(&self, path: &Path, seed: u64) -> Result<Option<PathBuf>>;
    /// The weights of a run's folder, or those of one of its files.
    fn weights(&self, path: &Path, model: &Model) -> Result<Arc<State>>;
    /// The run that those are of.
    fn run(&self, path: &Path) -> Result<Arc<Finished>>;
}

/// A stored run, planned again from its own config on data that has not changed.
#[derive(Debug)]
pub struct Finished {
    pub run: Run,
    pub bounds: Vec<BoundResult>,
}

/// The certified run that `bounds.surrogate` names.
#[derive(Clone, Debug)]
pub struct NamedSurrogate {
    /// The path as the config has it.
    pub named: PathBuf,
    pub run: Arc<Finished>,
    pub weights: Option<Arc<State>>,
    pub proof: Result<Surrogate, SurrogateFault>,
}

impl NamedSurrogate {
    pub(super) fn new(
        path: &Path,
        config: &RunConfig,
        facts: &DataFacts,
        loader: &Loader,
        archive: &dyn Archive,
    ) -> Result<Self> {
        if !path.is_dir() {
            bad_input!(
                "{} is not a run's folder; its certificate is for its final weights",
                path.display()
            );
        }
        let named = path.to_owned();
        let path = &archive.with_seed(path, config.seed)?.unwrap_or(path.to_owned());
        let finished = archive.run(path)?;
        let other = &finished.run;
        let proof = if !has_same_rows(other, config, facts)
            || other.data.classes != facts.classes
            || other.config.data.label_noise != config.data.label_noise
        {
            Err(SurrogateFault::OtherData)
        } else if loader.has_seen_test(&other.config.data, &config.data)? {
            Err(SurrogateFault::SawTestInputs)
        } else {
            Surrogate::of(&other.training(), &finished.bounds)
        };
        let weights =
            other.descent().map(|descent| archive.weights(path, &descent.model)).transpose()?;
        Ok(Self { named, run: finished, weights, proof })
    }

    /// Changes whenever the bound would, so that a summary which has it is never stale.
    pub fn note(&self) -> String {
        let run = &self.run.run;
        let mark = hash(&format!("{} {:?}", run.identity, self.proof));
        format!("the surrogate is a run of {} parameters ({mark:.8})", run.parameter_count())
    }
}

/// Among how many trainings the run that left `start` may have been chosen, with any that it started
/// from in turn. `None` unless all are known not to have trained on this run's test examples.
pub(super) fn blind_trials(
    start: &Path,
    config: &RunConfig,
    facts: &DataFacts,
    loader: &Loader,
    archive: &dyn Archive,
) -> Option<f64> {
    let other = &archive.run(start).ok()?.run;
    if !has_same_rows(other, config, facts)
        || loader.has_seen_test(&other.config.data, &config.data).unwrap_or(true)
    {
        return None;
    }
    let earlier = match &other.config.start {
        Some(start) => blind_trials(&start.path, config, facts, loader, archive)?,
        None => 1.0,
    };
    Some(earlier * other.config.reporting.trials)
}

fn has_same_rows(other: &Run, config: &RunConfig, facts: &DataFacts) -> bool {
    other.data.content == facts.content
        && other.data.independence.group == facts.independence.group
        && other.config.data.has_rows_of(&config.data)
}
