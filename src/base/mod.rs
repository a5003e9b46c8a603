//! What every other module may use: errors, random streams, the memory at hand, and names.

pub mod error;
pub mod memory;
pub mod names;
pub mod random;
