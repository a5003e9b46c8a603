//! The CPU's inner loops: vector arithmetic, matrix products, noise, and sharing work between
//! threads. All of gengap's unsafe code for the CPU is here, behind safe functions: a size that
//! does not fit is a panic.
//!
//! On one kind of CPU, no result depends on the number of threads.
//!
//! ```
//! use gengap_kernel::matrix::{Matrix, MatrixMut, Write, multiply};
//!
//! let left = Matrix::new(&[1.0, 2.0, 3.0, 4.0], 2);
//! let mut product = [0.0; 4];
//! multiply(&mut MatrixMut::new(&mut product, 2), Write::Replace, 1.0, left, left.transposed());
//! assert_eq!(product, [5.0, 11.0, 11.0, 25.0]);
//! ```

#![deny(missing_docs, clippy::undocumented_unsafe_blocks)]

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
pub mod bands;
mod broadcast;
pub mod buffer;
mod dense;
mod dots;
pub mod levels;
pub mod matrix;
pub mod noise;
mod panel;
pub mod pieces;
pub mod rounded;
pub mod simd;
pub mod sparse;
pub mod transpose;
pub mod winograd;
