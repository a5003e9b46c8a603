//! `gengap report`

use std::path::PathBuf;

use crate::Result;
use crate::report::{self, Report, Time};

use super::text::counted;
use super::{DONE, Exit, print, print_json, tell};
use crate::analysis::Table;

const MOST_ABSENT: usize = 20;

/// Rebuild the page, the tables and the figures from the runs under a folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gengap report runs/quickstart")]
pub struct Args {
    /// The folder that `run` wrote to, or any folder above it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Draw the curves against epochs, in place of steps
    #[arg(long)]
    epochs: bool,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let time = if self.epochs { Time::Epochs } else { Time::Steps };
        let report = report::write_by(time, &self.folder, &[])?;
        report.notes.iter().for_each(tell);
        if json {
            return print_json(&report).map(|()| DONE);
        }
        let mut table = Table::new("");
        let runs = counted(report.runs, "run");
        let figures = counted(report.figures.len(), "figure");
        table.text(0, &format!("{}: {runs}, {figures}", report.page.display()));
        if !report.absent.is_empty() {
            table.text(0, "Absent:");
            report.absent.iter().take(MOST_ABSENT).for_each(|line| table.text(2, line));
        }
        if report.absent.len() > MOST_ABSENT {
            table.text(
                2,
                &format!("and {} more, which --json lists", report.absent.len() - MOST_ABSENT),
            );
        }
        print(format!("{table}{}", scoreboard(&report))).map(|()| DONE)
    }
}

/// The scoreboard after a blank line, or nothing if there are too few settings for a ranking to mean
/// anything.
pub fn scoreboard(report: &Report) -> String {
    const LEAST_SETTINGS: usize = 4;
    if report.scoreboard.iter().all(|score| score.settings < LEAST_SETTINGS) {
        return String::new();
    }
    let mut table = report::scoreboard_table(&report.scoreboard).without_blank_columns();
    table.text(
        0,
        "τ is +1 for the order of the settings' gaps. The other two compare settings \
         that differ in one key.",
    );
    format!("\n{table}")
}
