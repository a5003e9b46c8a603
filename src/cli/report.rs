//! `gengap report`

use std::path::PathBuf;

use crate::{Result, report};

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
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let report = report::write(&self.folder, &[])?;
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
        print(table.to_string()).map(|()| DONE)
    }
}
