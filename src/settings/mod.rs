//! What the user typed: TOML and flags, laid over each other, and a reader of checked values.
//!
//! It knows every key's name, but no key's meaning. Each other module reads its own section.

mod document;
pub mod keys;
mod presets;
mod reader;
mod sweep;
mod values;

pub use presets::Preset;
pub use reader::{Allowed, Reader, whole_number};
pub use sweep::{MAX_RUNS, Sweep, Variant};
pub use values::Settings;
#[cfg(test)]
pub use values::{Origin, Setting};
