//! The report on a folder of runs: `report.html`, `results.csv`, `bounds.csv` and `figures/*.svg`.

mod bound_figures;
mod curves;
mod gallery;
mod page;
mod places;
mod plotting;
mod randomization;
mod ranking;
mod result_figures;
mod study;
mod tables;
#[cfg(test)]
mod tests;
mod tidy;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Serialize, Serializer};

use self::places::Places;
use self::study::Study;
use crate::base::error::{AtPath, Result, bad_input};
use crate::figure::{Figure, Panel};
use crate::store::Summary;
use crate::store::{
    Durability, RunFolder, absent_runs, is_our_figure, stream_atomically, write_atomically,
};

const TABLES: [&str; 2] = ["results.csv", "bounds.csv"];

/// What was written.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The HTML page.
    #[serde(serialize_with = "path_as_text")]
    pub page: PathBuf,
    /// The CSV files of results and of bounds.
    #[serde(serialize_with = "paths_as_text")]
    pub tables: [PathBuf; 2],
    /// The SVG files.
    #[serde(serialize_with = "paths_as_text")]
    pub figures: Vec<PathBuf>,
    /// How many runs it covers.
    pub runs: usize,
    /// Runs that did not finish, could not be read or are missing from the sweep, a line each.
    pub absent: Vec<String>,
    /// Each file that got another name because the user has a file of the usual one, a line each.
    pub notes: Vec<String>,
}

/// JSON has no way to write a path that is not UTF-8, so this writes the nearest text.
fn path_as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn paths_as_text<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// A figure with what the page says of it.
#[derive(Serialize)]
struct Exhibit {
    name: String,
    title: String,
    caption: String,
    svg: String,
}

impl Exhibit {
    /// Leaves out panels with nothing to draw. `None` if that is all of them.
    fn new(
        name: &str,
        title: impl Into<String>,
        caption: impl Into<String>,
        mut panels: Vec<Panel>,
    ) -> Option<Self> {
        panels.retain(|panel| !panel.is_empty());
        let svg = (!panels.is_empty()).then(|| Figure::new(name, panels).to_svg())?;
        Some(Self { name: name.into(), title: title.into(), caption: caption.into(), svg })
    }
}

/// Reports on every run under `folder`. Of two copies of a run, one among `planned` is preferred.
pub fn write(folder: &Path, planned: &[Summary]) -> Result<Report> {
    if !folder.is_dir() {
        bad_input!("{} is not a folder", folder.display());
    }
    let (runs, unreadable) = read_runs(folder, planned)?;
    let unstarted = absent_runs(folder)?;
    if runs.is_empty() && unreadable.is_empty() && !unstarted.is_empty() {
        bad_input!(
            "none of the {} runs planned for {} has started",
            unstarted.len(),
            folder.display()
        );
    } else if runs.is_empty() {
        bad_input!(
            "there is no run under {} to report on{}",
            folder.display(),
            unreadable.first().map_or(String::new(), |why| format!(": {why}"))
        );
    }
    let study = Study::new(folder, &runs.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    let absent = [unreadable, study.absent(unstarted)].concat();

    let exhibits = (randomization::figure(&study).into_iter())
        .chain(bound_figures::all(&study))
        .chain(result_figures::all(&study))
        .chain(gallery::all(&study))
        .chain(curves::figures(&study));
    let mut exhibits: Vec<Exhibit> = exhibits.collect();

    let mut places = Places::new(folder, &runs);
    let report = Report {
        page: places.page(),
        tables: TABLES.map(|name| places.table(name)),
        figures: exhibits.iter_mut().map(|exhibit| places.figure(&mut exhibit.name)).collect(),
        runs: runs.len(),
        absent,
        notes: places.notes,
    };
    let mut page = page::render(&study, &exhibits, &report.absent);
    for (usual, path) in TABLES.iter().zip(&report.tables) {
        let link = |name: &str| format!(r#"<a href="{name}">{name}</a>"#);
        page = page.replacen(
            &link(usual),
            &link(&path.file_name().unwrap_or_default().to_string_lossy()),
            1,
        );
    }

    let save = |path: &Path, contents: &[u8]| write_atomically(path, contents, Durability::Cached);
    let figures = folder.join("figures");
    remove_stale_figures(&report, &figures);
    stream_atomically(&report.tables[0], Durability::Cached, |file| tidy::results(&study, file))?;
    stream_atomically(&report.tables[1], Durability::Cached, |file| tidy::bounds(&study, file))?;
    save(&report.page, page.as_bytes())?;
    // The page has its own copy of each figure, so it is whole even if these cannot be written.
    fs::create_dir_all(&figures).at(&figures)?;
    report
        .figures
        .iter()
        .zip(&exhibits)
        .try_for_each(|(path, exhibit)| save(path, exhibit.svg.as_bytes()))?;
    Ok(report)
}

/// Each run once, named by its path from `folder`; and what could not be read.
fn read_runs<'a>(
    folder: &Path,
    planned: &'a [Summary],
) -> Result<(Vec<Cow<'a, Summary>>, Vec<String>)> {
    let current: HashMap<_, _> = planned.iter().map(|run| (&run.name, run)).collect();
    // A long sweep's summaries are most of its memory, so none is held twice.
    let shared = |run: Summary| {
        current
            .get(&run.name)
            .filter(|&&held| *held == run)
            .map_or(Cow::Owned(run), |&held| Cow::Borrowed(held))
    };
    let read = |run: &RunFolder| {
        let path = run.path().strip_prefix(folder).unwrap_or(run.path()).to_string_lossy();
        let name = if path.is_empty() { ".".into() } else { path.into_owned() };
        let summary = run.summary()?.map(|summary| shared(Summary { name, ..summary }));
        Ok((summary, run.check_log("evals.csv").err()))
    };
    let mut runs = Vec::new();
    let mut unreadable = Vec::new();
    for outcome in RunFolder::all_under(folder)?.par_iter().map(read).collect::<Vec<Result<_>>>() {
        match outcome {
            Ok((summary, damaged_log)) => {
                runs.extend(summary);
                unreadable.extend(damaged_log.map(|error| error.to_string()));
            }
            Err(error) => unreadable.push(error.to_string()),
        }
    }
    // A copy of a run is no second repeat. The plan's own copy comes first, and has the latest δ.
    let mut seen = HashSet::new();
    runs.sort_by_key(|run| (!run.status.is_final(), !current.contains_key(&run.name)));
    runs.retain(|run| seen.insert(run.identity.clone()));
    Ok((runs, unreadable))
}

/// Removes the figures that the last report linked to and this one does not. Any other file there
/// is the user's.
fn remove_stale_figures(report: &Report, figures: &Path) {
    let last_page = fs::read_to_string(&report.page).unwrap_or_default();
    for path in fs::read_dir(figures).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let link = format!(r#"href="figures/{}""#, path.file_name().unwrap_or_default().display());
        if !report.figures.contains(&path) && last_page.contains(&link) && is_our_figure(&path) {
            // Another process that is reporting on the same folder may have been first.
            fs::remove_file(path).ok();
        }
    }
}
