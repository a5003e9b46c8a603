//! Convolutions by cuDNN in TF32, with only the algorithms that give the same result every time.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use cudarc::cudnn::sys::cudnnConvolutionBwdDataAlgo_t::CUDNN_CONVOLUTION_BWD_DATA_ALGO_1 as INPUT_ALGORITHM;
use cudarc::cudnn::sys::cudnnConvolutionBwdFilterAlgo_t::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 as FILTER_ALGORITHM;
use cudarc::cudnn::sys::cudnnConvolutionFwdAlgo_t::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM as ALGORITHM;
use cudarc::cudnn::sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
use cudarc::cudnn::sys::cudnnMathType_t::CUDNN_TENSOR_OP_MATH;
use cudarc::cudnn::sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC;
use cudarc::cudnn::{
    ConvBackwardData, ConvBackwardFilter, ConvDescriptor, ConvForward, Cudnn, FilterDescriptor,
    TensorDescriptor,
};
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};

use super::gpu::{Buffer, Gpu, Pointer};
use super::network::Target;
use crate::base::error::Result;
use crate::data::Shape;
use crate::model::Window;

/// A convolution of stride 1 that is padded alike on every side, over a number of examples.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Problem {
    /// Each as examples, channels, rows, columns.
    input: [i32; 4],
    filters: [i32; 4],
    output: [i32; 4],
    padding: i32,
}

impl Problem {
    /// `None` where cuDNN cannot pad as `window` does, or a matrix product is as fast.
    pub fn new(examples: usize, input: Shape, output: Shape, window: Window) -> Option<Self> {
        let Window { size, stride, pad_top, .. } = window;
        let even = stride == 1 && input.height + 2 * pad_top == output.height + size - 1;
        let aligned = input.channels.is_multiple_of(8) && output.channels.is_multiple_of(8);
        let sides = |count, shape: Shape| {
            [count, shape.channels, shape.height, shape.width].map(|side| side as i32)
        };
        (even && aligned && size > 1).then(|| Self {
            input: sides(examples, input),
            filters: sides(output.channels, Shape { height: size, width: size, ..input }),
            output: sides(examples, output),
            padding: pad_top as i32,
        })
    }
}

struct Plan {
    convolution: ConvDescriptor<f32>,
    input: TensorDescriptor<f32>,
    filters: FilterDescriptor<f32>,
    output: TensorDescriptor<f32>,
    workspace_bytes: usize,
}

impl Plan {
    fn new(cudnn: &Arc<Cudnn>, problem: Problem) -> Result<Self> {
        let mut plan = Self {
            convolution: cudnn.create_conv2d(
                [problem.padding; 2],
                [1; 2],
                [1; 2],
                CUDNN_CROSS_CORRELATION,
            )?,
            input: cudnn.create_4d_tensor(CUDNN_TENSOR_NHWC, problem.input)?,
            filters: cudnn.create_4d_filter(CUDNN_TENSOR_NHWC, problem.filters)?,
            output: cudnn.create_4d_tensor(CUDNN_TENSOR_NHWC, problem.output)?,
            workspace_bytes: 0,
        };
        plan.convolution.set_math_type(CUDNN_TENSOR_OP_MATH)?;
        plan.workspace_bytes = (plan.forward().get_workspace_size(ALGORITHM)?)
            .max(plan.input_slopes().get_workspace_size(INPUT_ALGORITHM)?)
            .max(plan.filter_gradient().get_workspace_size(FILTER_ALGORITHM)?);
        Ok(plan)
    }

    fn forward(&self) -> ConvForward<'_, f32, f32, f32> {
        ConvForward { conv: &self.convolution, x: &self.input, w: &self.filters, y: &self.output }
    }

    fn input_slopes(&self) -> ConvBackwardData<'_, f32, f32, f32> {
        ConvBackwardData {
            conv: &self.convolution,
            dx: &self.input,
            w: &self.filters,
            dy: &self.output,
        }
    }

    fn filter_gradient(&self) -> ConvBackwardFilter<'_, f32, f32, f32> {
        ConvBackwardFilter {
            conv: &self.convolution,
            x: &self.input,
            dw: &self.filters,
            dy: &self.output,
        }
    }
}

#[derive(Default)]
pub struct Convolver {
    /// Opened at the first use, because loading cuDNN takes longer than many a dense model's run.
    cudnn: Option<Arc<Cudnn>>,
    plans: HashMap<Problem, Plan>,
    workspace: Buffer<u8>,
}

// SAFETY: a cuDNN handle may move between threads, and everything that shares this one moves with
// it.
unsafe impl Send for Convolver {}

impl Convolver {
    pub fn forward(
        &mut self,
        gpu: &Gpu,
        problem: Problem,
        [input, filters]: [Pointer; 2],
        to: Target,
    ) -> Result<()> {
        let (plan, mut room) = self.prepare(gpu, problem)?;
        let [input, filters, mut output] =
            [input, filters, to.start].map(|start| Lent { gpu, start, len: 0 });
        // SAFETY: the caller reserved the three tensors at the sizes in `problem`, which are those
        // that the plan describes to cuDNN. `room` is as large as the plan asked for.
        Ok(unsafe {
            plan.forward().launch(
                ALGORITHM,
                Some(&mut room),
                blend(to),
                &input,
                &filters,
                &mut output,
            )
        }?)
    }

    pub fn input_slopes(
        &mut self,
        gpu: &Gpu,
        problem: Problem,
        from: [Pointer; 2],
        to: Target,
    ) -> Result<()> {
        let (plan, mut room) = self.prepare(gpu, problem)?;
        let [slopes, filters, mut result] =
            [from[0], from[1], to.start].map(|start| Lent { gpu, start, len: 0 });
        let call = plan.input_slopes();
        // SAFETY: the caller reserved the three tensors at the sizes in `problem`, which are those
        // that the plan describes to cuDNN. `room` is as large as the plan asked for.
        Ok(unsafe {
            call.launch(INPUT_ALGORITHM, Some(&mut room), blend(to), &mut result, &filters, &slopes)
        }?)
    }

    pub fn filter_gradient(
        &mut self,
        gpu: &Gpu,
        problem: Problem,
        from: [Pointer; 2],
        to: Target,
    ) -> Result<()> {
        let (plan, mut room) = self.prepare(gpu, problem)?;
        let [slopes, input, mut result] =
            [from[0], from[1], to.start].map(|start| Lent { gpu, start, len: 0 });
        let call = plan.filter_gradient();
        // SAFETY: the caller reserved the three tensors at the sizes in `problem`, which are those
        // that the plan describes to cuDNN. `room` is as large as the plan asked for.
        Ok(unsafe {
            call.launch(FILTER_ALGORITHM, Some(&mut room), blend(to), &input, &mut result, &slopes)
        }?)
    }

    fn prepare<'a>(&mut self, gpu: &'a Gpu, problem: Problem) -> Result<(&Plan, Lent<'a, u8>)> {
        let cudnn = match &mut self.cudnn {
            Some(cudnn) => cudnn,
            closed => closed.insert(Cudnn::new(gpu.stream.clone())?),
        };
        let plan = match self.plans.entry(problem) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Plan::new(cudnn, problem)?),
        };
        // cuDNN picks its kernel by the room on offer, so a plan always gets its own size however
        // the buffer has grown.
        let len = plan.workspace_bytes;
        Ok((plan, Lent { gpu, start: self.workspace.reserve(gpu, len)?, len }))
    }
}

/// What the result and the target's content are multiplied by.
fn blend(target: Target) -> (f32, f32) {
    (1.0, f32::from(target.add))
}

/// A pointer in the form that cudarc takes. Only a workspace's length is read.
struct Lent<'a, T> {
    gpu: &'a Gpu,
    start: Pointer<T>,
    len: usize,
}

impl<T> DeviceSlice<T> for Lent<'_, T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        &self.gpu.stream
    }
}

impl<T> DevicePtr<T> for Lent<'_, T> {
    fn device_ptr<'a>(&'a self, _: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
        (self.start.0, SyncOnDrop::Sync(None))
    }
}

impl<T> DevicePtrMut<T> for Lent<'_, T> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
        self.device_ptr(stream)
    }
}
