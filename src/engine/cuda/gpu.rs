//! The card: its memory, its one queue of work for this engine, and the launch of a kernel.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::cublas::CudaBlas;
use cudarc::driver::{
    CudaFunction, CudaModule, CudaSlice, CudaStream, DevicePtr, DeviceRepr, LaunchConfig,
    ValidAsZeroBits, result,
};

use crate::base::error::{Error, Result};
use crate::data::Shape;

const KERNELS: &str = include_str!(concat!(env!("OUT_DIR"), "/all.ptx"));

/// The threads in a block of one dimension, as in `common.cuh`.
pub const THREADS: usize = 256;

macro_rules! failures {
    ($($library:literal: $error:ty),*) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::Failed(format!("{}: {error}", $library))
            }
        }
    )*};
}
failures!(
    "CUDA": cudarc::driver::DriverError,
    "cuBLAS": cudarc::cublas::result::CublasError,
    "cuDNN": cudarc::cudnn::CudnnError
);

/// Queues the kernel of this name. The arguments must match its declaration in `kernels/`.
macro_rules! launch {
    ($gpu:expr, $name:literal, $grid:expr, $($argument:expr),+ $(,)?) => {{
        use cudarc::driver::PushKernelArg;
        let function = $gpu.function($name)?;
        let grid = $grid;
        // Matching keeps the arguments alive until the launch has copied them.
        match $gpu.stream.launch_builder(&function)$(.arg(&$argument))+ {
            // SAFETY: every pointer comes from a buffer that was reserved at the size which the
            // kernel reaches.
            call => unsafe { call.launch(grid.0) }
                .map(drop)
                .map_err($crate::base::error::Error::from),
        }
    }};
}
pub(super) use launch;

pub struct Gpu {
    /// Candle's view of the same card and queue.
    pub device: candle_core::Device,
    pub stream: Arc<CudaStream>,
    pub blas: Arc<CudaBlas>,
    module: Arc<CudaModule>,
    functions: RefCell<HashMap<&'static str, CudaFunction>>,
}

impl Gpu {
    /// The first visible card. Each engine has a queue of its own, so that runs side by side
    /// overlap.
    pub fn open() -> Result<Self> {
        let device = candle_core::Device::new_cuda_with_stream(0).map_err(|error| {
            Error::Input(format!(r#"engine.device is "cuda", but no GPU can be used: {error}"#))
        })?;
        let cuda = device.as_cuda_device()?;
        // SAFETY: all of this device's work goes through one queue, which orders it.
        unsafe { cuda.disable_event_tracking() };
        let stream = cuda.cuda_stream();
        let blas = cuda.cublas_handle();
        let module = stream.context().load_module(KERNELS.into())?;
        Ok(Self { device, stream, blas, module, functions: RefCell::default() })
    }

    /// To be called before any other work, since an engine may move between threads.
    pub fn enter(&self) -> Result<()> {
        Ok(self.stream.context().bind_to_thread()?)
    }

    pub fn function(&self, name: &'static str) -> Result<CudaFunction> {
        let mut functions = self.functions.borrow_mut();
        if !functions.contains_key(name) {
            functions.insert(name, self.module.load_function(name)?);
        }
        Ok(functions[name].clone())
    }

    pub fn copy<T>(&self, from: Pointer<T>, to: Pointer<T>, len: usize) -> Result<()> {
        if len > 0 {
            // SAFETY: the caller reserved `len` numbers at both addresses on the card. Buffers are
            // freed through this same queue, so only after the copy.
            unsafe {
                result::memcpy_dtod_async(
                    to.0,
                    from.0,
                    len * size_of::<T>(),
                    self.stream.cu_stream(),
                )
            }?;
        }
        Ok(())
    }

    /// Waits for the queue, and reads `len` numbers.
    pub fn download<T: Copy + Default>(&self, from: Pointer<T>, len: usize) -> Result<Vec<T>> {
        let mut values = vec![T::default(); len];
        if len > 0 {
            // SAFETY: the caller reserved `len` numbers at `from`. `values` has room for them, and
            // is not touched until we have waited for the queue.
            unsafe { result::memcpy_dtoh_async(&mut values, from.0, self.stream.cu_stream()) }?;
        }
        self.stream.synchronize()?;
        Ok(values)
    }
}

/// An address on the card.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Pointer<T = f32>(pub u64, PhantomData<T>);

// SAFETY: it is laid out as a C pointer.
unsafe impl<T> DeviceRepr for Pointer<T> {}

impl<T> Pointer<T> {
    pub const NULL: Self = Self(0, PhantomData);

    pub fn to(slice: &CudaSlice<T>) -> Self {
        Self(slice.device_ptr(slice.stream()).0, PhantomData)
    }

    pub fn is_null(&self) -> bool {
        self.0 == 0
    }

    pub fn at(self, index: usize) -> Self {
        Self(self.0 + (index * size_of::<T>()) as u64, PhantomData)
    }
}

/// Memory on the card that grows to the largest size asked of it, so that later steps allocate
/// nothing.
#[derive(Default)]
pub struct Buffer<T = f32>(Option<CudaSlice<T>>);

impl<T: DeviceRepr + ValidAsZeroBits> Buffer<T> {
    /// Null until something has been reserved.
    pub fn pointer(&self) -> Pointer<T> {
        self.0.as_ref().map_or(Pointer::NULL, Pointer::to)
    }

    /// Room for `len` numbers. Growing loses the content, and ends the use of earlier pointers.
    pub fn reserve(&mut self, gpu: &Gpu, len: usize) -> Result<Pointer<T>> {
        if len > self.0.as_ref().map_or(0, CudaSlice::len) {
            self.0 = None;
            let megabytes = len * size_of::<T>() / 1_000_000;
            let failure = |error| {
                Error::Failed(format!(
                    "cannot get {megabytes} MB more of the GPU's memory: {error}"
                ))
            };
            self.0 = Some(gpu.stream.alloc_zeros(len).map_err(failure)?);
        }
        Ok(self.pointer())
    }

    pub fn upload(&mut self, gpu: &Gpu, values: &[T]) -> Result<Pointer<T>> {
        self.reserve(gpu, values.len())?;
        if let Some(slice) = &mut self.0 {
            gpu.stream.memcpy_htod(values, slice)?;
        }
        Ok(self.pointer())
    }
}

/// How a kernel's threads are laid over its work.
#[derive(Clone, Copy)]
pub struct Grid(pub LaunchConfig);

impl Grid {
    /// CUDA's limit on a grid's second side.
    const MAX_ROWS: usize = 65_535;

    fn new(blocks: [usize; 2], threads: [usize; 2]) -> Self {
        let [grid_dim, block_dim] = [blocks, threads].map(|[x, y]| (x as u32, y as u32, 1));
        Self(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 })
    }

    pub fn blocks(count: usize) -> Self {
        Self::new([count, 1], [THREADS, 1])
    }

    pub fn threads(count: usize) -> Self {
        Self::blocks(count.div_ceil(THREADS))
    }

    /// For kernels that use `FOR_ENTRIES` on `len` entries of each example.
    pub fn entries(examples: usize, len: usize) -> Self {
        Self::new([examples, len.div_ceil(THREADS).min(Self::MAX_ROWS)], [THREADS, 1])
    }

    /// For those among them that take four entries at a time where they can.
    pub fn lanes(examples: usize, len: usize) -> Self {
        Self::entries(examples, len.div_ceil(4))
    }

    /// For the kernels of `pointwise.cu`.
    pub fn channels(examples: usize, shape: Shape) -> Self {
        Self::new(
            [examples, shape.channels.div_ceil(32)],
            [32, shape.pixels().div_ceil(12).min(32)],
        )
    }

    /// For those among them that add up the examples' sums.
    pub fn channel_totals(shape: Shape) -> Self {
        Self::new([1, shape.channels.div_ceil(32)], [32, 32])
    }
}
