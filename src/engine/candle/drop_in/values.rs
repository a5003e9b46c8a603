//! Candle's tensors as slices, and images between its layout and ours.

use candle_core::{CpuStorage, Device, InplaceOp1, Layout, Result, Storage, Tensor, bail};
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
    with_all_values(std::slice::from_ref(tensor), |all| read(all[0]))
}

/// The same for several.
pub fn with_all_values<T>(tensors: &[Tensor], read: impl FnOnce(&[&[f32]]) -> T) -> Result<T> {
    let tensors = tensors.iter().map(|tensor| tensor.detach().contiguous());
    let tensors = tensors.collect::<Result<Vec<_>>>()?;
    let held = Vec::from_iter(tensors.iter().map(Tensor::storage_and_layout));
    let slices = held.iter().map(|(storage, layout)| match &**storage {
        Storage::Cpu(storage) => slice(storage, layout),
        _ => bail!("the tensor is not on the CPU"),
    });
    Ok(read(&slices.collect::<Result<Vec<_>>>()?))
}

/// Gives a variable these values. Each thread copies those that it is about to multiply with.
pub struct Overwrite<'a>(pub &'a [f32]);

impl InplaceOp1 for Overwrite<'_> {
    fn name(&self) -> &'static str {
        "gengap's overwrite"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> Result<()> {
        const PIECE: usize = 1 << 14;
        let CpuStorage::F32(values) = storage else { bail!("the variable is not of f32") };
        let len = self.0.len();
        for_each_rows([values], len, PIECE, 8 * len, |range, [values]| {
            values.copy_from_slice(&self.0[range])
        });
        Ok(())
    }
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
