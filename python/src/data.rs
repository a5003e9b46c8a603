//! Arrays and DataFrames, as the library takes them.

use std::sync::Arc;

use gengap::data::{FrameCells, FrameColumn, InMemory, LentArray};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

use crate::raised;

/// The bytes of a Python object, which stays alive and in place until this is dropped.
pub struct Lent(PyBuffer<u8>);

impl Lent {
    pub fn of(object: &Bound<PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(object)?;
        if buffer.is_c_contiguous() { Ok(Self(buffer)) } else { Err(raised("the bytes have gaps")) }
    }

    /// The numbers of `N` bytes each that it holds.
    pub fn numbers<const N: usize, T>(&self, decode: fn([u8; N]) -> T) -> Vec<T> {
        self.as_ref().as_chunks().0.iter().copied().map(decode).collect()
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        if self.0.len_bytes() == 0 {
            return &[];
        }
        // SAFETY: the buffer is contiguous, and its owner may not free or move it while it is held.
        // As with any NumPy call that releases the interpreter, no other thread may write to it.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

/// An array's type, its shape, whether it is in Fortran's order, and its bytes.
type Array<'py> = (String, Vec<usize>, bool, Bound<'py, PyAny>);

/// A column's name, whether it holds categories, and its cells' bytes: f64s, or places among its texts.
type Column<'py> = (String, bool, Bound<'py, PyAny>, Option<Vec<String>>);

fn lent((dtype, shape, by_column, bytes): Array) -> PyResult<LentArray> {
    Ok(LentArray { dtype, shape, by_column, bytes: Arc::new(Lent::of(&bytes)?) })
}

#[pyclass(frozen)]
pub struct Examples(pub InMemory);

#[pymethods]
impl Examples {
    #[staticmethod]
    fn arrays(inputs: Array, labels: Option<Array>) -> PyResult<Self> {
        InMemory::arrays(lent(inputs)?, labels.map(lent).transpose()?).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn frame(py: Python, columns: Vec<Column>) -> PyResult<Self> {
        let column = |(name, is_category, bytes, texts): Column| {
            let bytes = Lent::of(&bytes)?;
            let cells = match texts {
                Some(texts) => {
                    FrameCells::Texts { texts, places: bytes.numbers(u32::from_ne_bytes) }
                }
                None => FrameCells::Numbers(bytes.numbers(f64::from_ne_bytes)),
            };
            Ok(FrameColumn { name, cells, is_category })
        };
        let columns = columns.into_iter().map(column).collect::<PyResult<Vec<_>>>()?;
        py.detach(|| InMemory::frame(columns)).map(Self).map_err(raised)
    }
}
