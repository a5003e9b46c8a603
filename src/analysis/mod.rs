//! Judges finished runs, alone and over repeats, and sets the verdicts out in tables.
//!
//! It reads summaries only: no file, and nothing of how a run was trained or stored.

mod bounds_table;
mod mean;
mod pooled;
mod repeats;
mod table;
mod validity;

pub use bounds_table::{BoundColumn, bound_notes, bounds_table, subject};
pub(crate) use bounds_table::{CSV_COLUMNS, csv_rows};
pub use mean::{Mean, Range, cell, limit_cell};
#[cfg(test)]
pub(crate) use pooled::tests::repeats_with;
pub use pooled::{Baseline, Pooled};
pub use repeats::{Quantity, Repeats, result_columns};
pub use table::{Cell, Table};
pub use validity::Tally;
