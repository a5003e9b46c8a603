//! Fixed features of one image. Every constant is written here, and none is worked out from a data
//! set.

mod deskew;
mod filters;
mod scattering;
mod stack;
#[cfg(test)]
mod tests;

pub use deskew::deskew;
pub use scattering::{GABOR, SCATTERING};
