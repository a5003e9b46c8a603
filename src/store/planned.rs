//! `planned.json`: the runs that the latest command wanted in a folder, so that a report can say
//! which are absent.

use std::collections::HashSet;
use std::fs;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Durability, RunFolder, place_for, write_atomically};
use crate::base::error::{AtPath, Result};
use crate::plan::Run;

const NAME: &str = "planned.json";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Planned {
    name: String,
    identity: String,
}

pub fn write_planned(folder: &Path, runs: &[Run]) -> Result<()> {
    let planned =
        runs.iter().map(|run| Planned { name: run.name.clone(), identity: run.identity.clone() });
    let path = place(folder);
    let json = serde_json::to_vec_pretty(&planned.collect::<Vec<_>>()).at(&path)?;
    // Every shard of a sweep has the same list.
    if fs::read(&path).is_ok_and(|stored| stored == json) {
        Ok(())
    } else {
        write_atomically(&path, &json, Durability::Cached)
    }
}

/// The names of the runs that were planned for `folder` and have not started.
pub fn absent_runs(folder: &Path) -> Result<Vec<String>> {
    let planned = read(&place(folder));
    let started: HashSet<String> =
        RunFolder::all_under(folder)?.iter().filter_map(RunFolder::identity).collect();
    Ok(planned
        .into_iter()
        .flatten()
        .filter(|run| !started.contains(&run.identity))
        .map(|run| run.name)
        .collect())
}

fn place(folder: &Path) -> PathBuf {
    place_for(&folder.join(NAME), |path| read(path).is_some())
}

/// `None` unless gengap wrote the file. A plan always has a run.
fn read(path: &Path) -> Option<Vec<Planned>> {
    let file = BufReader::new(fs::File::open(path).ok()?);
    serde_json::from_reader(file).ok().filter(|planned: &Vec<Planned>| !planned.is_empty())
}
