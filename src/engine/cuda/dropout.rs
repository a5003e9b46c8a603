//! Dropout as a node. The host draws its masks, which are therefore those of the CPU's engines.

use rayon::prelude::*;

use super::gpu::{Buffer, Pointer};
use super::network::{Kernels, Pass, Strided, Target};
use crate::base::error::Result;
use crate::data::Shape;
use crate::model::Dropout;

pub struct Mask {
    dropout: Dropout,
    len: usize,
    drawn: Vec<f32>,
    factors: Buffer,
}

impl Mask {
    pub fn new(dropout: Dropout, shape: Shape) -> Self {
        Self { dropout, len: shape.len(), drawn: Vec::new(), factors: Buffer::default() }
    }
}

impl Kernels for Mask {
    fn forward(&mut self, pass: &mut Pass, input: Pointer, output: Strided) -> Result<()> {
        let mut factors = Pointer::NULL;
        if let Some(batch) = pass.training {
            let dropout = self.dropout;
            self.drawn.resize(pass.examples * self.len, 0.0);
            let masks = self.drawn.par_chunks_exact_mut(self.len).enumerate().with_min_len(8);
            masks.for_each(|(index, mask)| batch.write_mask(dropout, index, mask));
            factors = self.factors.upload(pass.gpu, &self.drawn)?;
        }
        pass.pass_on(Target::fresh(output.start), input, factors, self.len)
    }

    fn backward(
        &mut self,
        pass: &mut Pass,
        _: Pointer,
        slopes: Strided,
        to: Option<Target>,
    ) -> Result<()> {
        to.map_or(Ok(()), |to| pass.pass_on(to, slopes.start, self.factors.pointer(), self.len))
    }
}
