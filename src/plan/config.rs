//! The settings of one run, typed and checked.

use std::path::PathBuf;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use super::earlier::{Archive, NamedSurrogate, blind_trials};
use super::measures;
use crate::base::error::Result;
use crate::data::{DataConfig, DataFacts, Loader};
use crate::interpolation::Interpolation;
use crate::model::CustomModule;
use crate::settings::{Allowed, Reader, whole_number};
use crate::train::Descent;

/// Past this, a run's share of δ could be too small for an f64.
const MOST_TRIALS: f64 = 1e200;
const MOST_DRAWS: usize = 100_000_000;

/// The checked settings of one run.
#[derive(Clone, Debug)]
pub struct RunConfig {
    /// With the repeat's number added.
    pub seed: u64,
    /// The `[data]` section.
    pub data: DataConfig,
    pub(crate) method: Method,
    pub(crate) reporting: Reporting,
    /// The ids of the measures that it reports.
    pub(crate) measures: Vec<&'static str>,
    pub(crate) start: Option<BorrowedStart>,
    pub(crate) surrogate: Option<NamedSurrogate>,
}

/// Where `model.start` takes the first weights from.
#[derive(Clone, Debug)]
pub struct BorrowedStart {
    pub path: PathBuf,
    /// The folder that the user named, if each repeat takes the run of its own seed there.
    pub repeats: Option<PathBuf>,
    /// A hash of those weights.
    pub fingerprint: String,
    /// If they were trained without this run's test examples, the trials of which those may have
    /// chosen them.
    pub blind_trials: Option<f64>,
}

/// How a run comes by its classifier.
#[derive(Clone, Debug)]
pub enum Method {
    Descent(Box<Descent>),
    Interpolation(Interpolation),
}

/// How a run is measured, judged and logged. None of it changes the training or its identity.
#[derive(Clone, Copy, Debug)]
pub struct Reporting {
    pub delta: f64,
    /// How many settings were tried on this data; δ is divided among them.
    pub trials: f64,
    /// Draws of the weights for `pac-bayes-gaussian`. `None` for as many as cost little beside the
    /// training.
    pub draws: Option<usize>,
    /// What the user says of the loss's constants.
    pub lipschitz: Option<f64>,
    pub smoothness: Option<f64>,
    /// Steps per row of `trace.csv`.
    pub every: usize,
    /// `None` to space checkpoints by what they cost.
    pub checkpoint_seconds: Option<f64>,
}

impl RunConfig {
    /// Reads every section. Some defaults depend on the data, which is loaded for that.
    pub(super) fn read(
        reader: &mut Reader,
        loader: &Loader,
        seed: u64,
        modules: &[CustomModule],
        archive: &dyn Archive,
    ) -> Result<(Self, Arc<DataFacts>)> {
        let (data, facts) = loader.resolve(reader, seed)?;
        let method = match Interpolation::read(reader, &facts)? {
            Some(interpolation) => Method::Interpolation(interpolation),
            None => Method::Descent(Box::new(Descent::read(
                reader,
                seed,
                data.seed,
                Arc::clone(&facts),
                modules,
            )?)),
        };
        let reporting = Reporting {
            delta: reader.number("bounds.delta", Allowed::Fraction, 0.05)?,
            trials: read_trials(reader)?,
            draws: reader.optional_count("bounds.draws", 0)?,
            lipschitz: reader.optional_number("bounds.lipschitz", Allowed::Positive)?,
            smoothness: reader.optional_number("bounds.smoothness", Allowed::NonNegative)?,
            every: if matches!(method, Method::Descent(_)) {
                reader.count("log.every", 1, 1)?
            } else {
                1
            },
            checkpoint_seconds: reader
                .optional_number("log.checkpoint_seconds", Allowed::NonNegative)?,
        };
        if reporting.draws.is_some_and(|draws| draws > MOST_DRAWS) {
            return Err(reader.error("bounds.draws", format!("the limit is {MOST_DRAWS}")));
        }
        let mut config = Self {
            seed,
            data,
            method,
            reporting,
            measures: Vec::new(),
            start: None,
            surrogate: None,
        };
        if let Method::Descent(_) = config.method {
            config.measures = measures::read(reader)?;
            config.borrow_start(reader, &facts, loader, archive)?;
        }
        if let Some(path) = reader.path("bounds.surrogate")? {
            let surrogate = NamedSurrogate::new(&path, &config, &facts, loader, archive);
            config.surrogate =
                Some(surrogate.map_err(|error| reader.error("bounds.surrogate", error))?);
        }
        Ok((config, facts))
    }

    fn borrow_start(
        &mut self,
        reader: &mut Reader,
        facts: &DataFacts,
        loader: &Loader,
        archive: &dyn Archive,
    ) -> Result<()> {
        let (Some(path), Method::Descent(descent)) =
            (reader.path("model.start")?, &mut self.method)
        else {
            return Ok(());
        };
        let of_seed = archive.with_seed(&path, self.seed)?;
        let repeats = of_seed.is_some().then(|| path.clone());
        let path = of_seed.unwrap_or(path);
        let state = archive
            .weights(&path, &descent.model)
            .map_err(|error| reader.error("model.start", error))?;
        let [weights, statistics] = [&state.weights, &state.statistics]
            .map(|values| xxh3_128(bytemuck::cast_slice(values)));
        descent.start = Some(state);
        let blind_trials = blind_trials(&path, self, facts, loader, archive);
        self.start = Some(BorrowedStart {
            path,
            repeats,
            fingerprint: format!("{weights:x} {statistics:x}"),
            blind_trials,
        });
        Ok(())
    }
}

/// It need not be whole: a search gives its runs unequal shares, and pays for more settings than a
/// whole number holds.
fn read_trials(reader: &mut Reader) -> Result<f64> {
    const KEY: &str = "bounds.trials";
    let given = reader.given(KEY).map(|setting| &setting.value);
    let Some(trials) =
        given.filter(|value| whole_number(value).is_none()).and_then(toml::Value::as_float)
    else {
        return Ok(reader.count(KEY, 1, 1)? as f64);
    };
    if !(1.0..=MOST_TRIALS).contains(&trials) {
        return Err(reader.error(KEY, format!("it must be from 1 to the limit of {MOST_TRIALS:e}")));
    }
    Ok(reader.default(KEY, trials))
}
