//! `gengap._native`: the library, for the Python package to call. Structured values cross as JSON.

mod accounts;
mod data;
mod runs;
mod work;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(gengap, Error, PyException, "Bad input, or work that could not be done.");

fn raised(error: impl std::fmt::Display) -> PyErr {
    Error::new_err(error.to_string())
}

fn to_json(value: impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(&value).map_err(raised)
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> PyResult<T> {
    serde_json::from_str(text).map_err(raised)
}

/// Carries out a command line, and returns its exit status.
#[pyfunction]
fn command(py: Python, program: PathBuf, words: Vec<OsString>) -> u8 {
    py.detach(|| gengap::internal::command(Ok(program), words))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::accounts::{NoiseAccount, PickAccount, noise_seed};
    #[pymodule_export]
    use super::data::Examples;
    #[pymodule_export]
    use super::runs::{Experiment, Predictor, Runs};
    #[pymodule_export]
    use super::{Error, command};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
