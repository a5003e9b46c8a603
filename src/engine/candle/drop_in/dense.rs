//! The native engine's dense products, as an operation of candle's.

use candle_core::{CpuStorage, CustomOp3, Layout, Result, Shape, Tensor, bail};
use gengap_kernel::matrix::{Matrix, MatrixMut, Write};

use super::values::{gradient_in, slice, with_values};
use crate::engine::Precision;
use crate::engine::native::head::plan_product;
use crate::engine::native::rows::{add_to_rows, sum_rows};

pub fn apply(input: &Tensor, weight: &Tensor, bias: &Tensor) -> Result<Tensor> {
    let (outputs, inputs) = weight.dims2()?;
    if input.dims().last() != Some(&inputs) {
        bail!("a dense layer of {inputs} inputs was given the shape {:?}", input.dims());
    }
    let operation = Dense { inputs, outputs };
    input.contiguous()?.apply_op3(&weight.contiguous()?, &bias.contiguous()?, operation)
}

struct Dense {
    inputs: usize,
    outputs: usize,
}

impl CustomOp3 for Dense {
    fn name(&self) -> &'static str {
        "gengap's linear"
    }

    fn cpu_fwd(
        &self,
        input: &CpuStorage,
        of_input: &Layout,
        weight: &CpuStorage,
        of_weight: &Layout,
        bias: &CpuStorage,
        of_bias: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let input = Matrix::new(slice(input, of_input)?, self.inputs);
        let weight = Matrix::new(slice(weight, of_weight)?, self.inputs);
        let mut output = product(input, weight.transposed());
        add_to_rows(&mut output, slice(bias, of_bias)?);
        let mut sides = of_input.dims().to_vec();
        sides.pop();
        sides.push(self.outputs);
        Ok((CpuStorage::F32(output), sides.into()))
    }

    fn bwd(
        &self,
        input: &Tensor,
        weight: &Tensor,
        bias: &Tensor,
        _: &Tensor,
        delta: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        with_values(delta, |delta| {
            let delta = Matrix::new(delta, self.outputs);
            let gradient = |of: &Tensor, left: Matrix, right: &Tensor| {
                with_values(right, |right| {
                    gradient_in(of, || product(left, Matrix::new(right, self.inputs)))
                })?
            };
            let of_bias = gradient_in(bias, || {
                let mut sums = vec![0.0; self.outputs];
                sum_rows(&mut sums, Write::Replace, 1.0, delta, 0);
                sums
            })?;
            Ok((
                gradient(input, delta, weight)?,
                gradient(weight, delta.transposed(), input)?,
                of_bias,
            ))
        })?
    }
}

fn product(left: Matrix, right: Matrix) -> Vec<f32> {
    let mut values = vec![0.0; left.rows * right.columns];
    let (block, product) = plan_product(left, right, Precision::F32, true);
    let work = values.len() * left.columns;
    MatrixMut::new(&mut values, right.columns).for_each_block(block, work, |rows, columns, out| {
        product(out, Write::Replace, 1.0, left.rows(rows), right.columns(columns))
    });
    values
}
