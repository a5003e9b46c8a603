//! Dropout, for the trunk and the head alike.

use gengap_kernel::pieces::for_each_rows;

use crate::engine::batch::Batch;
use crate::model::Dropout;

/// A dropout layer, with what it multiplied the latest batch by.
pub struct Mask {
    dropout: Dropout,
    factors: Vec<f32>,
}

impl Mask {
    pub fn new(dropout: Dropout) -> Self {
        Self { dropout, factors: Vec::new() }
    }

    /// Draws the mask of `batch`, and applies it to `values`, which have a row for each example.
    pub fn forward(&mut self, batch: &Batch, values: &mut [f32]) {
        self.factors.resize(values.len(), 0.0);
        let work = 32 * values.len();
        for_each_rows(
            [values, &mut self.factors],
            batch.len(),
            1,
            work,
            |example, [values, factors]| {
                batch.write_mask(self.dropout, example.start, factors);
                multiply(values, factors);
            },
        );
    }

    /// Turns the gradient in the output into that in the input.
    pub fn backward(&self, delta: &mut [f32]) {
        multiply(delta, &self.factors);
    }
}

fn multiply(values: &mut [f32], factors: &[f32]) {
    values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
}
