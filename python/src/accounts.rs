//! The books that `gengap.torch` reports to. A fault comes as JSON.

use std::path::{Path, PathBuf};

use gengap::bounds::CertificateSums;
use gengap::internal::{self, Errors, Level, NoisePlan, PickPlan, StepMeasures, StepTerms};
use pyo3::prelude::*;

use crate::data::Lent;
use crate::runs::as_config;
use crate::{from_json, raised, to_json};

#[pyfunction]
pub fn noise_seed(seed: u64, start: Vec<Bound<PyAny>>) -> PyResult<u64> {
    let start = start.iter().map(Lent::of).collect::<PyResult<Vec<_>>>()?;
    Ok(internal::NoiseAccount::noise_seed(seed, start.iter().map(Lent::as_ref)))
}

#[pyclass]
pub struct NoiseAccount(internal::NoiseAccount);

#[pymethods]
impl NoiseAccount {
    #[new]
    fn new(
        noise_std: Vec<f64>,
        shrinkage: Vec<f64>,
        seed: u64,
        config: &str,
        parameters: usize,
        out: Option<PathBuf>,
    ) -> PyResult<Self> {
        let plan = NoisePlan { noise_std, shrinkage };
        internal::NoiseAccount::new(plan, seed, from_json(config)?, parameters, out)
            .map(Self)
            .map_err(raised)
    }

    fn folder(&self) -> Option<&Path> {
        self.0.folder()
    }

    fn shrink_by(&mut self, shrinkage: f64) -> PyResult<()> {
        self.0.shrink_by(shrinkage).map_err(raised)
    }

    fn steps_done(&self) -> usize {
        self.0.steps_done()
    }

    fn refuse(&mut self, fault: &str) -> PyResult<()> {
        from_json(fault).map(|fault| self.0.refuse(fault))
    }

    fn check_precision(&mut self, rounding: f64) {
        self.0.check_precision(rounding);
    }

    fn terms(&mut self) -> PyResult<(f64, f64, f64)> {
        let StepTerms { shrinkage, share, noise_std } = self.0.terms().map_err(raised)?;
        Ok((shrinkage, share, noise_std))
    }

    fn enter(&mut self, step_size: f64, measured: [f64; 4]) -> PyResult<()> {
        let [squared, along_noise, grad_norm, move_norm] = measured;
        let sums = CertificateSums { squared, along_noise };
        self.0.enter(StepMeasures { sums, step_size, grad_norm, move_norm }).map_err(raised)
    }

    fn certificate(
        &mut self,
        train: (f64, usize),
        test: Option<(f64, usize)>,
        delta: f64,
        trials: f64,
        fault: &str,
    ) -> PyResult<String> {
        let bound =
            self.0.certificate(Errors { train, test }, Level { delta, trials }, from_json(fault)?);
        to_json(bound.map_err(raised)?)
    }

    fn state(&self) -> String {
        self.0.state()
    }

    fn restore(&mut self, state: &str) -> PyResult<()> {
        self.0.restore(state).map_err(raised)
    }
}

#[pyclass]
pub struct PickAccount(internal::PickAccount);

/// Calls `work` with a scorer that asks `score` for the bytes of f32 outputs, given the places of
/// examples with -1 for none. What `score` raises is passed on.
fn scoring<T>(
    score: &Bound<PyAny>,
    work: impl FnOnce(&mut dyn FnMut(&[Option<u32>]) -> gengap::Result<Vec<f32>>) -> gengap::Result<T>,
) -> PyResult<T> {
    let mut exception = None;
    let outcome = work(&mut |lanes| {
        let places = Vec::from_iter(lanes.iter().map(|place| place.map_or(-1, i64::from)));
        let outputs = score.call1((places,)).and_then(|outputs| Lent::of(&outputs));
        outputs.map(|outputs| outputs.numbers(f32::from_ne_bytes)).map_err(|error| {
            exception = Some(error);
            gengap::Error::Interrupted
        })
    });
    outcome.map_err(|error| exception.unwrap_or_else(|| raised(error)))
}

#[pymethods]
impl PickAccount {
    #[new]
    fn new(
        steps: usize,
        batch_size: usize,
        config: &str,
        classes: Vec<u32>,
        seed: u64,
    ) -> PyResult<Self> {
        let plan = PickPlan { steps, batch_size, config: as_config(config)?, classes };
        internal::PickAccount::new(plan, seed).map(Self).map_err(raised)
    }

    fn refuse(&mut self, fault: &str) -> PyResult<()> {
        from_json(fault).map(|fault| self.0.refuse(fault))
    }

    fn is_done(&self) -> bool {
        self.0.is_done()
    }

    fn is_round_due(&self) -> bool {
        self.0.is_round_due()
    }

    fn pick(&mut self, score: Bound<PyAny>) -> PyResult<()> {
        scoring(&score, |score| self.0.pick(score))
    }

    fn probe(&mut self, score: Bound<PyAny>) -> PyResult<()> {
        scoring(&score, |score| self.0.probe(score))
    }

    fn next_batch(&mut self) -> Vec<u32> {
        self.0.next_batch()
    }

    fn picked(&self) -> Vec<u32> {
        self.0.picked()
    }

    fn certificate(
        &mut self,
        score: Bound<PyAny>,
        inputs: Option<Bound<PyAny>>,
        delta: f64,
        trials: f64,
        fault: &str,
    ) -> PyResult<String> {
        let inputs = inputs.as_ref().map(Lent::of).transpose()?;
        let inputs = inputs.as_ref().map(Lent::as_ref);
        let fault = from_json(fault)?;
        to_json(scoring(&score, |score| {
            self.0.certificate(score, inputs, Level { delta, trials }, fault)
        })?)
    }

    fn state(&self) -> String {
        self.0.state()
    }

    fn restore(&mut self, state: &str) -> PyResult<()> {
        self.0.restore(state).map_err(raised)
    }
}
