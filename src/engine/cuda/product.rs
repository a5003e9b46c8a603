//! The weights of a dense layer or a convolution: a matrix product with each patch of the input.

use std::ops::Range;

use super::cudnn::Problem;
use super::gpu::{Grid, Pointer, launch};
use super::matrix::{Matrix, Precision};
use super::network::{Kernels, Pass, Strided, Target};
use super::windows::Sliding;
use crate::base::error::Result;
use crate::data::Shape;
use crate::model::{Affine, Layer, Operation, Window};

pub struct Product {
    weight: Range<usize>,
    input: Shape,
    output: Shape,
    /// `None` for a dense layer, whose one patch is its input.
    window: Option<Window>,
}

impl Product {
    pub fn new(layer: &Layer, affine: &Affine) -> Self {
        let window = if let Operation::Convolution(_, window) = layer.operation {
            Some(window)
        } else {
            None
        };
        Self { weight: affine.weight.clone(), input: layer.input, output: layer.output, window }
    }

    fn patch_len(&self) -> usize {
        self.weight.len() / self.output.channels
    }

    /// `None` where the input already is a list of its patches.
    fn sliding(&self) -> Option<Sliding> {
        let window = self.window.filter(|window| window.size > 1 || window.stride > 1)?;
        Some(Sliding::new(self.input, self.output, window))
    }

    fn precision(&self, pass: &Pass) -> Precision {
        if self.window.is_some() { pass.precision } else { Precision::Full }
    }

    fn cudnn_problem(&self, pass: &Pass) -> Option<Problem> {
        // Its fast kernels read the weights four at a time.
        let fit = pass.precision == Precision::Tf32 && self.weight.start.is_multiple_of(4);
        if fit { Problem::new(pass.examples, self.input, self.output, self.window?) } else { None }
    }

    fn reserve_patches(&self, pass: &mut Pass) -> Result<Pointer> {
        pass.scratch
            .patches
            .reserve(pass.gpu, pass.examples * self.output.pixels() * self.patch_len())
    }

    fn patches(&self, pass: &mut Pass, input: Pointer) -> Result<Pointer> {
        let Some(sliding) = self.sliding() else { return Ok(input) };
        let patches = self.reserve_patches(pass)?;
        let grid = Grid::lanes(pass.examples, self.output.pixels() * self.patch_len());
        launch!(pass.gpu, "unfold", grid, sliding, input, patches)?;
        Ok(patches)
    }

    /// A row of `width` for each output pixel of each example.
    fn rows(&self, examples: usize, start: Pointer, width: usize) -> Matrix {
        Matrix::new(start, examples * self.output.pixels(), width)
    }

    fn weights(&self, pass: &Pass) -> Matrix {
        Matrix::new(pass.weights.at(self.weight.start), self.output.channels, self.patch_len())
    }

    fn add_squared_norms(&self, pass: &mut Pass, patches: Pointer, slopes: Pointer) -> Result<()> {
        if self.output.pixels() == 1 {
            return pass.add_squared_norms(
                (slopes, self.output.channels),
                Some((patches, self.patch_len())),
            );
        }
        let gradients =
            pass.scratch.per_example.reserve(pass.gpu, pass.examples * self.weight.len())?;
        let slopes = self.rows(1, slopes, self.output.channels);
        let patches = self.rows(1, patches, self.patch_len());
        pass.gpu.multiply_each(pass.examples, slopes.transposed(), patches, gradients)?;
        pass.add_squared_norms((gradients, self.weight.len()), None)
    }
}

impl Kernels for Product {
    fn forward(&mut self, pass: &mut Pass, input: Pointer, output: Strided) -> Result<()> {
        let output = Target::fresh(output.start);
        if let Some(problem) = self.cudnn_problem(pass) {
            let filters = pass.weights.at(self.weight.start);
            return pass.scratch.convolver.forward(pass.gpu, problem, [input, filters], output);
        }
        let patches = self.rows(pass.examples, self.patches(pass, input)?, self.patch_len());
        pass.gpu.multiply(patches, self.weights(pass).transposed(), output, self.precision(pass))
    }

    fn backward(
        &mut self,
        pass: &mut Pass,
        input: Pointer,
        slopes: Strided,
        to: Option<Target>,
    ) -> Result<()> {
        let gradient = pass.gradient.map(|all| all.at(self.weight.start));
        if let Some(problem) = self.cudnn_problem(pass) {
            let convolver = &mut pass.scratch.convolver;
            let filters = pass.weights.at(self.weight.start);
            gradient.map_or(Ok(()), |to| {
                convolver.filter_gradient(pass.gpu, problem, [slopes.start, input], to)
            })?;
            return to.map_or(Ok(()), |to| {
                convolver.input_slopes(pass.gpu, problem, [slopes.start, filters], to)
            });
        }

        let patches = self.patches(pass, input)?;
        let precision = self.precision(pass);
        if pass.squared_norms.is_some() {
            self.add_squared_norms(pass, patches, slopes.start)?;
        }
        let slopes = self.rows(pass.examples, slopes.start, self.output.channels);
        if let Some(gradient) = gradient {
            let patches = self.rows(pass.examples, patches, self.patch_len());
            pass.gpu.multiply(slopes.transposed(), patches, gradient, precision)?;
        }
        let Some(to) = to else { return Ok(()) };
        let Some(sliding) = self.sliding() else {
            return pass.gpu.multiply(slopes, self.weights(pass), to, precision);
        };
        pass.gpu.multiply(slopes, self.weights(pass), Target::fresh(patches), precision)?;
        let grid = Grid::lanes(pass.examples, self.input.len());
        launch!(pass.gpu, "fold", grid, sliding, patches, to.start, i32::from(to.add))
    }
}
