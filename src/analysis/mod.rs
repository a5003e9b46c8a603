//! Judges runs before and after training, alone and over repeats, and sets the verdicts out in
//! tables.

mod bounds_table;
mod foreign_log;
mod mean;
mod pooled;
mod repeats;
mod table;
mod validity;

pub use bounds_table::{BoundColumn, bound_notes, bounds_table, subject};
pub(crate) use bounds_table::{CSV_COLUMNS, csv_rows};
pub use foreign_log::{ForeignLog, LogFormat};
pub use mean::{Mean, Range, cell, limit_cell};
#[cfg(test)]
pub(crate) use pooled::tests::repeats_with;
pub use pooled::{Baseline, Pooled};
pub use repeats::{Quantity, Repeats, result_columns};
pub use table::{Cell, LATEX_MARK, Table};
pub use validity::Tally;

use gengap_bounds::{BoundResult, Rates};

use crate::measure;
use crate::plan::Run;

/// Each bound's standing before training, with its value if that is known in advance.
pub fn before_training(run: &Run) -> Vec<BoundResult> {
    let planned: Vec<_> = measure::requests(run).iter().map(measure::Request::name).collect();
    let still = Rates { step_size: 0.0, noise_std: 0.0 };
    let rates = |step| run.descent().map_or(still, |descent| descent.rates(step));
    gengap_bounds::before_training(&run.training(), rates, &planned)
}
