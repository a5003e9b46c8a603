//! Works out numbers from stored weights, for the bounds and the measures that ask.
//! Nothing here is part of a run's
//! identity: each measurement is cached under a key of its own.

mod disagreement;
mod flatness;
mod margins;
mod measures;
mod pairs;
mod perturbed;
#[cfg(test)]
mod tests;
mod true_error;
mod weights;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gengap_bounds::{Measurement, Measurements, wanted_measurements};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use measures::{AT_EVERY_EVALUATION, Material, along_the_way, final_values};
pub use pairs::{Memorization, PairLosses};
pub use perturbed::{key_of_draws, work_per_draw};
pub use true_error::TrueError;

use crate::base::error::Result;
use crate::data::{Dataset, Examples, Loader};
use crate::engine::State;
use crate::plan::Run;
use crate::train::{Descent, Marks, Trainer, scorer};

/// Every measurement that can be made.
const ALL: &[Measurer] = &[
    perturbed::MEASURER,
    true_error::MEASURER,
    margins::MEASURER,
    weights::SIZES,
    weights::SPECTRA,
    flatness::MEASURER,
    pairs::LOSSES,
    pairs::INFORMATION,
    disagreement::WITH_SURROGATE,
    disagreement::AMONG_REPEATS,
];

/// How one kind of measurement is made.
struct Measurer {
    /// See [`gengap_bounds::Measurement::NAME`].
    name: &'static str,
    scope: Scope,
    /// Whether it is made only when a bound that covers the run asks for it.
    on_request: bool,
    /// The settings that its value depends on, as text. `None` if it is off or impossible for this
    /// run.
    key: fn(&Run, &Descent) -> Option<String>,
    /// Makes it of one run, or of every run of a group. It ends in an error once `stop` is set.
    take: fn(subjects: &[Subject], stop: &Arc<AtomicBool>) -> Result<Value>,
}

/// What a measurement is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Run,
    /// The repeats of one setting, once all have finished. Each of them gets the value.
    Group,
}

/// A finished run, as it was stored.
pub struct Subject<'a> {
    pub run: &'a Run,
    pub descent: &'a Descent,
    pub weights: State,
    /// The weights that it started from, if they were learnt and have been kept.
    pub start: Option<State>,
    /// What has been measured of it before.
    pub measured: Measurements,
    pub loader: &'a Loader,
    /// Its examples, if they are at hand. A group's would not all fit in memory.
    pub data: Option<Arc<Dataset>>,
}

impl Subject<'_> {
    pub fn data(&self) -> Result<Arc<Dataset>> {
        self.data.clone().map_or_else(|| self.loader.prepare(&self.run.config.data), Ok)
    }

    /// The weights that it started from, which are learnt again if they were not kept.
    pub fn start(&self, stop: &Arc<AtomicBool>) -> Result<State> {
        match &self.start {
            Some(start) => Ok(start.clone()),
            None => Trainer::new(self.descent, self.data()?, None)?
                .stopping_on(Arc::clone(stop))
                .into_start(),
        }
    }

    /// How its final weights do on `examples`.
    pub fn marks<'a>(&self, examples: &'a Examples, stop: &AtomicBool) -> Result<Marks<'a>> {
        let model = &self.descent.model;
        Marks::of(scorer(model, &self.weights, examples)?.as_mut(), model, examples, stop)
    }
}

/// One measurement that a run should have.
pub struct Request {
    measurer: &'static Measurer,
    key: String,
}

/// The key of a measurement that `run` needs if it reports any of these `measures`.
fn key_for(measures: &[&str], run: &Run) -> Option<String> {
    run.config.measures.iter().any(|id| measures.contains(id)).then(String::new)
}

/// The measurements that `run` should have.
pub fn requests(run: &Run) -> Vec<Request> {
    requests_among(ALL, run)
}

fn requests_among(measurers: &'static [Measurer], run: &Run) -> Vec<Request> {
    let Some(descent) = run.descent() else { return Vec::new() };
    let asked = wanted_measurements(&run.training());
    let request = |measurer: &'static Measurer| {
        let mut key = (measurer.key)(run, descent)?;
        if measurer.scope == Scope::Group {
            key += &run.group_members;
        }
        Some(Request { measurer, key })
    };
    measurers
        .iter()
        .filter(|measurer| !measurer.on_request || asked.contains(&measurer.name))
        .filter_map(request)
        .collect()
}

impl Request {
    pub fn name(&self) -> &'static str {
        self.measurer.name
    }
}

/// `measurements.json`: the measurements that a run has, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cache {
    pub measurements: BTreeMap<String, Cached>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cached {
    pub key: String,
    pub value: Value,
}

impl Cache {
    fn answers(&self, request: &Request) -> bool {
        self.measurements.get(request.name()).is_some_and(|cached| cached.key == request.key)
    }

    /// Adds a measurement that was made on the way, and depends on no setting.
    pub fn insert<M: Measurement>(&mut self, measurement: &M) {
        self.measurements
            .insert(M::NAME.to_owned(), Cached { key: String::new(), value: json!(measurement) });
    }

    /// Forgets what none of `requests` asks for.
    pub fn keep_only(&mut self, requests: &[Request]) {
        self.measurements.retain(|name, cached| {
            requests.iter().any(|it| it.name() == name && it.key == cached.key)
        });
    }

    /// Makes those of `requests` in this `scope` that it lacks. `load` is called only if there is
    /// one.
    pub fn complete<'a>(
        &mut self,
        requests: &[Request],
        scope: Scope,
        load: impl FnOnce() -> Result<Vec<Subject<'a>>>,
        stop: &Arc<AtomicBool>,
    ) -> Result<()> {
        let missing: Vec<&Request> = self.missing(requests, scope).collect();
        if !missing.is_empty() {
            let subjects = load()?;
            for Request { measurer, key } in missing {
                let value = (measurer.take)(&subjects, stop)?;
                self.measurements
                    .insert(measurer.name.to_owned(), Cached { key: key.clone(), value });
            }
        }
        Ok(())
    }

    /// Those of `requests` in this `scope` that it lacks.
    pub fn missing<'a>(
        &self,
        requests: &'a [Request],
        scope: Scope,
    ) -> impl Iterator<Item = &'a Request> {
        requests
            .iter()
            .filter(move |request| request.measurer.scope == scope && !self.answers(request))
    }

    /// As the bounds read them.
    pub fn values(&self) -> Measurements {
        let value = |measurer: &Measurer| {
            Some((measurer.name, Some(self.measurements.get(measurer.name)?.value.clone())))
        };
        Measurements(ALL.iter().filter_map(value).collect())
    }
}
