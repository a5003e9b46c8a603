//! Matrix products by cuBLAS, on matrices laid out row by row.

use cudarc::cublas::result::{gemm_ex, gemm_strided_batched_ex};
use cudarc::cublas::sys::cublasComputeType_t::{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32};
use cudarc::cublas::sys::cublasGemmAlgo_t::CUBLAS_GEMM_DFALT;
use cudarc::cublas::sys::cublasOperation_t::{self, CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::sys::cudaDataType::CUDA_R_32F;

use super::gpu::{Gpu, Pointer};
use super::network::Target;
use crate::base::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    Full,
    /// Factors are rounded to 10 bits, and products are summed in f32.
    Tf32,
}

#[derive(Clone, Copy)]
pub struct Matrix {
    start: Pointer,
    rows: i32,
    columns: i32,
    /// The length of a stored row.
    stride: i32,
    reading: cublasOperation_t,
}

impl Matrix {
    pub fn new(start: Pointer, rows: usize, columns: usize) -> Self {
        Self {
            start,
            rows: rows as i32,
            columns: columns as i32,
            stride: columns as i32,
            reading: CUBLAS_OP_N,
        }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, reading: CUBLAS_OP_T, ..self }
    }

    fn len(self) -> i64 {
        i64::from(self.rows) * i64::from(self.columns)
    }
}

// cuBLAS lays matrices out column by column, so it is asked for the transposed product.
#[rustfmt::skip]
impl Gpu {
    pub fn multiply(
        &self,
        left: Matrix,
        right: Matrix,
        target: Target,
        precision: Precision,
    ) -> Result<()> {
        let one = 1f32;
        let kept = f32::from(target.add);
        let compute = if precision == Precision::Tf32 {
            CUBLAS_COMPUTE_32F_FAST_TF32
        } else {
            CUBLAS_COMPUTE_32F
        };
        // SAFETY: the caller reserved each factor at its rows times its columns, and the target at
        // the product's size. cuBLAS reads `one` and `kept` before it returns.
        Ok(unsafe {
            gemm_ex(
                *self.blas.handle(), right.reading, left.reading,
                right.columns, left.rows, left.columns,
                (&raw const one).cast(),
                right.start.0 as _, CUDA_R_32F, right.stride,
                left.start.0 as _, CUDA_R_32F, left.stride,
                (&raw const kept).cast(),
                target.start.0 as _, CUDA_R_32F, right.columns,
                compute, CUBLAS_GEMM_DFALT,
            )
        }?)
    }

    /// `count` products in full precision, whose factors and results each lie one after another.
    pub fn multiply_each(
        &self,
        count: usize,
        left: Matrix,
        right: Matrix,
        results: Pointer,
    ) -> Result<()> {
        let one = 1f32;
        let kept = 0f32;
        // SAFETY: the caller reserved `count` of each factor and of the result, one after another.
        // cuBLAS reads `one` and `kept` before it returns.
        Ok(unsafe {
            gemm_strided_batched_ex(
                *self.blas.handle(), right.reading, left.reading,
                right.columns, left.rows, left.columns,
                (&raw const one).cast(),
                right.start.0 as _, CUDA_R_32F, right.stride, right.len(),
                left.start.0 as _, CUDA_R_32F, left.stride, left.len(),
                (&raw const kept).cast(),
                results.0 as _, CUDA_R_32F, right.columns,
                i64::from(left.rows) * i64::from(right.columns),
                count as i32, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DFALT,
            )
        }?)
    }
}
