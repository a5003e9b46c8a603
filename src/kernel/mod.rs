//! The CPU's inner loops: vector arithmetic, matrix products, noise, and the sharing of work between threads.

pub mod buffer;
mod dense;
mod dots;
pub mod matrix;
pub mod noise;
pub mod pieces;
pub mod simd;
pub mod sparse;
pub mod transpose;
