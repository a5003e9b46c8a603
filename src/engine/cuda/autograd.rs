//! Gradients by candle's autograd on the card, handed to the fused update without leaving it.

use candle_core::{DType, Storage, Tensor};

use super::gpu::{Gpu, Pointer};
use super::update::DeviceState;
use super::{Batch, Differentiator, Inputs, Results};
use crate::base::error::Result;
use crate::data::Shape;
use crate::engine::candle::Autograd;

impl Differentiator for Autograd {
    fn differentiate(
        &mut self,
        gpu: &Gpu,
        state: &DeviceState,
        batch: &Batch,
        results: &Results,
    ) -> Result<f32> {
        load(self, gpu, state)?;
        let found = self.differentiate(&gather(gpu, batch.inputs)?, &batch.host_targets(), None)?;
        store(gpu, &Tensor::cat(&found.gradient, 0)?, results.gradient)?;
        store(gpu, &found.losses, results.losses)?;
        found.squared_norms.map_or(Ok(()), |norms| store(gpu, &norms, results.squared_norms))?;
        store(gpu, self.statistics(), state.statistics.pointer())?;
        Ok(1.0 / batch.inputs.count as f32)
    }

    fn outputs(
        &mut self,
        gpu: &Gpu,
        state: &DeviceState,
        inputs: Inputs,
        outputs: Pointer,
    ) -> Result<()> {
        load(self, gpu, state)?;
        store(gpu, &self.outputs(&gather(gpu, inputs)?)?, outputs)
    }
}

fn load(autograd: &mut Autograd, gpu: &Gpu, state: &DeviceState) -> Result<()> {
    let fetch = |from: Pointer, len| -> Result<Tensor> {
        let tensor = Tensor::zeros(len, DType::F32, &gpu.device)?;
        gpu.copy(from, address(&tensor)?, len)?;
        Ok(tensor)
    };
    let statistics = fetch(state.statistics.pointer(), state.statistics_len)?;
    autograd.load(&fetch(state.weights.pointer(), state.weights_len)?, statistics)
}

fn gather(gpu: &Gpu, inputs: Inputs) -> Result<Tensor> {
    let tensor = Tensor::zeros((inputs.count, inputs.width), DType::F32, &gpu.device)?;
    inputs.gather(gpu, Shape::flat(inputs.width), address(&tensor)?)?;
    Ok(tensor)
}

fn store(gpu: &Gpu, tensor: &Tensor, to: Pointer) -> Result<()> {
    let tensor = tensor.contiguous()?;
    gpu.copy(address(&tensor)?, to, tensor.elem_count())
}

fn address(tensor: &Tensor) -> Result<Pointer> {
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cuda(storage) = &*storage else { unreachable!("the tensor was made on the card") };
    Ok(Pointer::to(storage.as_cuda_slice()?).at(layout.start_offset()))
}
