//! Candle's tensors as slices, and images between its layout and ours.

use candle_core::{CpuStorage, Device, Layout, Result, Storage, Tensor, bail};
use gengap_kernel::matrix::{Matrix, MatrixMut};
use gengap_kernel::pieces::for_each_rows;
use gengap_kernel::transpose::transpose;

use crate::data::Shape;

pub fn slice<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    let Some((start, end)) = layout.contiguous_offsets() else { bail!("the tensor has gaps") };
    Ok(&storage.as_slice()?[start..end])
}

/// Lends `read` the values of a tensor on the CPU.
pub fn with_values<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let tensor = tensor.detach().contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { bail!("the tensor is not on the CPU") };
    slice(storage, layout).map(read)
}

/// The gradient in `tensor`, if anything that is trained comes before it.
pub fn gradient_in(tensor: &Tensor, values: impl FnOnce() -> Vec<f32>) -> Result<Option<Tensor>> {
    tensor.track_op().then(|| Tensor::from_vec(values(), tensor.shape(), &Device::Cpu)).transpose()
}

/// Of each of a batch of images.
pub fn shape_of(images: &Tensor) -> Result<Shape> {
    let (_, channels, height, width) = images.dims4()?;
    Ok(Shape { channels, height, width })
}

pub fn channels_last(images: &[f32], shape: Shape) -> Vec<f32> {
    each_transposed(images, shape.channels, shape.pixels())
}

pub fn channels_first(images: &[f32], shape: Shape) -> Vec<f32> {
    each_transposed(images, shape.pixels(), shape.channels)
}

fn each_transposed(matrices: &[f32], rows: usize, columns: usize) -> Vec<f32> {
    if rows == 1 || columns == 1 {
        return matrices.to_vec();
    }
    let mut transposed = vec![0.0; matrices.len()];
    let each = Matrix::new(matrices, rows * columns);
    for_each_rows([&mut transposed], each.rows, 1, 16 * matrices.len(), |index, [out]| {
        transpose(Matrix::new(each.row(index.start), columns), &mut MatrixMut::new(out, rows));
    });
    transposed
}
