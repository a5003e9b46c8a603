//! `gengap export`

use std::path::PathBuf;

use super::{DONE, Exit, print, print_json};
use crate::Result;
use crate::base::names::{printable, safe_for_files};

/// Write a run's examples, labels as corrupted, and first and last weights to an .npz file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gengap export runs/mine/seed=0 --out mine.npz")]
pub struct Args {
    /// A finished run's folder
    run: PathBuf,
    /// The file to write, which must not exist [default: the run's name, with .npz]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let name = self.run.file_name().map_or("run".into(), |name| name.to_string_lossy());
        let out = self.out.unwrap_or_else(|| format!("{}.npz", safe_for_files(&name)).into());
        crate::export(&self.run, &out)?;
        if json {
            print_json(&serde_json::json!({ "file": out.to_string_lossy() }))?;
        } else {
            print(format!("{}\n", printable(&out.to_string_lossy())))?;
        }
        Ok(DONE)
    }
}
