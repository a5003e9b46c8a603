//! Experiments, the runs that they leave, and predictions from those.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use gengap::data::HeldData;
use gengap::internal::{comparison, default_folder};
use gengap::{Answer, Search, Summary, report};
use pyo3::prelude::*;
use serde_json::json;

use crate::data::Examples;
use crate::work::watched;
use crate::{from_json, raised, to_json};

#[pyclass(frozen)]
pub struct Experiment(gengap::Experiment);

/// `values` is JSON, and the result is the same in TOML.
pub fn as_config(values: &str) -> PyResult<String> {
    toml::to_string(&from_json::<toml::Table>(values)?).map_err(raised)
}

fn thread_count(threads: Option<i64>) -> PyResult<Option<NonZero<usize>>> {
    match threads {
        Some(count @ 1..=1024) => Ok(NonZero::new(count as usize)),
        Some(count) => Err(raised(format!("threads is {count}, and must be from 1 to 1024"))),
        None => Ok(None),
    }
}

impl Experiment {
    fn changed(
        &self,
        change: impl FnOnce(gengap::Experiment) -> gengap::Result<gengap::Experiment>,
    ) -> PyResult<Self> {
        change(self.0.clone()).map(Self).map_err(raised)
    }

    fn folder(&self, out: Option<PathBuf>) -> PyResult<PathBuf> {
        out.map_or_else(|| self.0.name().map(|name| default_folder(&name)).map_err(raised), Ok)
    }
}

fn assignment(key: &str, value: &str) -> PyResult<String> {
    let value: toml::Value =
        serde_json::from_str(value).map_err(|problem| raised(format!("{key}: {problem}")))?;
    Ok(format!("{key}={value}"))
}

#[pymethods]
impl Experiment {
    #[staticmethod]
    fn load(config: PathBuf) -> PyResult<Self> {
        gengap::Experiment::load(config).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn of_config_or_data(given: PathBuf) -> PyResult<Self> {
        gengap::Experiment::of_config_or_data(&given).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn of_values(values: &str) -> PyResult<Self> {
        gengap::Experiment::from_toml(&as_config(values)?).map(Self).map_err(raised)
    }

    fn set(&self, key: &str, value: &str) -> PyResult<Self> {
        let assignment = assignment(key, value)?;
        self.changed(|experiment| experiment.set(&assignment))
    }

    fn sweep(&self, key: &str, values: &str) -> PyResult<Self> {
        let assignment = assignment(key, values)?;
        self.changed(|experiment| experiment.sweep(&assignment))
    }

    fn unset(&self, key: &str) -> PyResult<Self> {
        self.changed(|experiment| experiment.unset(key))
    }

    fn case(&self, name: &str) -> PyResult<Self> {
        self.changed(|experiment| experiment.case(name))
    }

    fn with_data(&self, train: &Examples, test: Option<&Examples>) -> PyResult<Self> {
        let data = HeldData { train: train.0.clone(), test: test.map(|test| test.0.clone()) };
        self.changed(|experiment| experiment.with_data(data))
    }

    fn run(
        &self,
        out: Option<PathBuf>,
        threads: Option<i64>,
        show: Bound<PyAny>,
    ) -> PyResult<Runs> {
        let experiment = self.0.clone();
        let folder = self.folder(out)?;
        let threads = thread_count(threads)?;
        watched(&show, move |watch| {
            let plan = experiment.plan()?;
            watch.say(plan.remarks(usize::MAX));
            let summaries = plan.run(&watch.options(folder.clone(), plan.runs.len(), threads))?;
            let report = report::write(&folder, &summaries)?;
            watch.say(report.notes);
            Ok(Runs { folder, summaries, page: Some(report.page) })
        })
    }

    /// Returns the certificate as `--json` prints it, and the search's runs.
    fn certify(
        &self,
        out: Option<PathBuf>,
        threads: Option<i64>,
        test_set: bool,
        show: Bound<PyAny>,
    ) -> PyResult<(String, Runs)> {
        let experiment = self.0.clone();
        let folder = self.folder(out)?;
        let threads = thread_count(threads)?;
        watched(&show, move |watch| {
            let plan = if test_set { Search::new } else { Search::without_test_set };
            let mut search = plan(&experiment, &folder)?;
            watch.say(search.plan().remarks(1));
            let summaries =
                search.run(&watch.options(folder.clone(), search.run_count(), threads))?;
            let page = report::write(&folder, &summaries).ok().map(|report| report.page);
            let certificate = search.best(&summaries)?;
            let mut document = json!(certificate);
            document["sentence"] = certificate.to_string().into();
            Ok((document.to_string(), Runs { folder, summaries, page }))
        })
    }
}

#[pyclass(frozen)]
pub struct Runs {
    #[pyo3(get)]
    folder: PathBuf,
    summaries: Vec<Summary>,
    /// The report, if it was written with the runs.
    page: Option<PathBuf>,
}

#[pymethods]
impl Runs {
    #[staticmethod]
    fn load(py: Python, folder: PathBuf) -> PyResult<Self> {
        let summaries = py.detach(|| report::summaries(&folder)).map_err(raised)?;
        Ok(Self { folder, summaries, page: None })
    }

    fn summaries(&self) -> PyResult<String> {
        to_json(&self.summaries)
    }

    fn tables(&self, py: Python) -> PyResult<[Vec<u8>; 2]> {
        py.detach(|| report::tidy_tables(&self.folder, &self.summaries)).map_err(raised)
    }

    fn text(&self) -> String {
        comparison(&self.summaries)
    }

    fn page(&self, py: Python) -> PyResult<PathBuf> {
        let write = || py.detach(|| report::write(&self.folder, &[])).map(|report| report.page);
        self.page.clone().map_or_else(write, Ok).map_err(raised)
    }

    /// The path of a log of the run `name`, once it is found unchanged.
    fn log(&self, name: &str, file: &str) -> PyResult<PathBuf> {
        let folder = gengap::internal::RunFolder::new(self.folder.join(name));
        folder.check_log(file).map_err(raised)?;
        Ok(folder.path().join(file))
    }
}

#[pyclass(frozen)]
pub struct Predictor(Arc<gengap::Predictor>);

#[pymethods]
impl Predictor {
    #[new]
    fn open(run: PathBuf) -> PyResult<Self> {
        gengap::Predictor::open(&run).map(|predictor| Self(Arc::new(predictor))).map_err(raised)
    }

    #[getter]
    fn classes(&self) -> Vec<String> {
        self.0.classes().to_vec()
    }

    /// Returns the bytes of an f64 for each example, which is its value or the place of its class,
    /// and those of its f32 probabilities. `source` is examples, a path or a data set's name.
    fn predict(&self, source: Bound<PyAny>, show: Bound<PyAny>) -> PyResult<(Vec<u8>, Vec<u8>)> {
        let source = match source.cast::<Examples>() {
            Ok(examples) => Ok(examples.get().0.clone()),
            Err(_) => Err(source.extract::<String>()?),
        };
        let predictor = Arc::clone(&self.0);
        watched(&show, move |_| {
            let predictions = match &source {
                Ok(examples) => predictor.predict_held(examples)?,
                Err(name) => predictor.predict(name)?,
            };
            let places: std::collections::HashMap<_, u32> =
                predictor.classes().iter().zip(0..).collect();
            let answers = predictions.iter().map(|row| match &row.prediction {
                Answer::Class(name) => f64::from(places[name]),
                Answer::Value(value) => *value,
            });
            let probabilities = predictions.iter().flat_map(|row| &row.probabilities);
            Ok((
                answers.flat_map(f64::to_ne_bytes).collect(),
                probabilities.flat_map(|probability| probability.to_ne_bytes()).collect(),
            ))
        })
    }
}
