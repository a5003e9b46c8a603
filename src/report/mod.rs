//! The report on a folder of runs: `report.html`, tables in CSV and LaTeX, and figures in SVG and
//! PDF.

mod bound_figures;
mod bounds_by_step;
mod curves;
mod gallery;
mod kendall;
mod least_norm;
mod page;
mod places;
mod plotting;
mod randomization;
mod result_figures;
mod scoreboard;
mod study;
mod tables;
#[cfg(test)]
mod tests;
mod tidy;
mod words;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Serialize, Serializer};

use self::page::MainTables;
use self::places::Places;
pub use self::scoreboard::Score;
pub(crate) use self::scoreboard::table as scoreboard_table;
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
    /// The figures as PDF, the tables in LaTeX, and any table of memorization.
    #[serde(serialize_with = "paths_as_text")]
    pub other_files: Vec<PathBuf>,
    /// How well each bound and measure ranks the gap, the best first.
    pub scoreboard: Vec<Score>,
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
    /// What was drawn, unless it is a picture.
    #[serde(skip)]
    figure: Option<Figure>,
    /// The name of its PDF file, once it has one.
    pdf: Option<String>,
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
        let figure = (!panels.is_empty()).then(|| Figure::new(name, panels))?;
        let svg = figure.to_svg();
        Some(Self {
            name: name.into(),
            title: title.into(),
            caption: caption.into(),
            svg,
            figure: Some(figure),
            pdf: None,
        })
    }
}

/// What the horizontal axis of a curve counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Time {
    /// Steps of the optimizer.
    #[default]
    Steps,
    /// Passes over the training examples.
    Epochs,
}

/// Reports on every run under `folder`. Of two copies of a run, one among `planned` is preferred.
pub fn write(folder: &Path, planned: &[Summary]) -> Result<Report> {
    write_by(Time::Steps, folder, planned)
}

/// As [`write`], with curves against this `time`.
pub fn write_by(time: Time, folder: &Path, planned: &[Summary]) -> Result<Report> {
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
    let study =
        Study { time, ..Study::new(folder, &runs.iter().map(AsRef::as_ref).collect::<Vec<_>>()) };
    let absent = [unreadable, study.absent(unstarted)].concat();
    write_files(&study, absent, Places::new(folder, &runs))
}

fn write_files(study: &Study, absent: Vec<String>, mut places: Places) -> Result<Report> {
    let scoreboard = scoreboard::scores(study);
    let exhibits = (randomization::figure(study).into_iter())
        .chain(least_norm::figure(study))
        .chain(bound_figures::all(study))
        .chain(result_figures::all(study))
        .chain(scoreboard::figure(&scoreboard))
        .chain(gallery::all(study))
        .chain(curves::figures(study));
    let mut exhibits: Vec<Exhibit> = exhibits.collect();
    let main = MainTables::new(study, &scoreboard);
    let others = other_files(study, &main, &mut exhibits, &mut places)?;
    let report = Report {
        page: places.page(),
        tables: TABLES.map(|name| places.table(name)),
        figures: exhibits.iter_mut().map(|exhibit| places.figure(&mut exhibit.name)).collect(),
        other_files: others.iter().map(|(path, _)| path.clone()).collect(),
        scoreboard,
        runs: study.runs().count(),
        absent,
        notes: places.notes,
    };
    let mut page = page::render(study, &main, &exhibits, &report.absent);
    for (usual, path) in TABLES.iter().zip(&report.tables) {
        let link = |name: &str| format!(r#"<a href="{name}">{name}</a>"#);
        page = page.replacen(&link(usual), &link(&file_name(path)), 1);
    }

    remove_stale_figures(&report, &study.folder.join("figures"));
    stream_atomically(&report.tables[0], Durability::Cached, |file| tidy::results(study, file))?;
    stream_atomically(&report.tables[1], Durability::Cached, |file| tidy::bounds(study, file))?;
    save(&report.page, page.as_bytes())?;
    // The page has its own copy of each figure and table, so it is whole even if these cannot be
    // written.
    for (path, exhibit) in report.figures.iter().zip(&exhibits) {
        save(path, exhibit.svg.as_bytes())?;
    }
    others.iter().try_for_each(|(path, contents)| save(path, contents))?;
    Ok(report)
}

/// The place and the contents of each of [`Report::other_files`].
fn other_files(
    study: &Study,
    main: &MainTables,
    exhibits: &mut [Exhibit],
    places: &mut Places,
) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = Vec::new();
    let pdfs: Vec<_> =
        exhibits.par_iter().map(|exhibit| exhibit.figure.as_ref().map(Figure::to_pdf)).collect();
    for (exhibit, pdf) in exhibits.iter_mut().zip(pdfs) {
        let Some(pdf) = pdf.transpose()? else { continue };
        let path = places.pdf(&exhibit.name);
        exhibit.pdf = Some(file_name(&path));
        files.push((path, pdf));
    }
    for (name, table) in
        [("results", &main.results), ("bounds", &main.bounds), ("scoreboard", &main.scoreboard)]
    {
        files.extend(
            table.as_ref().map(|table| (places.latex(name), table.latex.clone().into_bytes())),
        );
    }
    files.extend(tidy::memorization(study).map(|table| (places.memorization(), table)));
    Ok(files)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn save(path: &Path, contents: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).at(folder)?;
    write_atomically(path, contents, Durability::Cached)
}

/// The runs under `folder` that a report would cover, each named by its path from there. A
/// damaged one is an error.
pub fn summaries(folder: &Path) -> Result<Vec<Summary>> {
    let (runs, unreadable) =
        if folder.is_dir() { read_runs(folder, &[])? } else { Default::default() };
    match unreadable.first() {
        Some(problem) => bad_input!("{problem}"),
        None if runs.is_empty() => bad_input!("there is no run under {}", folder.display()),
        None => Ok(runs.into_iter().map(Cow::into_owned).collect()),
    }
}

/// The text of `results.csv` and of `bounds.csv` for just these `runs` of `folder`.
pub fn tidy_tables(folder: &Path, runs: &[Summary]) -> Result<[Vec<u8>; 2]> {
    let study = Study::new(folder, &Vec::from_iter(runs));
    let mut tables = [Vec::new(), Vec::new()];
    tidy::results(&study, &mut tables[0]).at(folder)?;
    tidy::bounds(&study, &mut tables[1]).at(folder)?;
    Ok(tables)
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
        let is_current = report.figures.contains(&path) || report.other_files.contains(&path);
        if !is_current && last_page.contains(&link) && is_our_figure(&path) {
            // Another process that is reporting on the same folder may have been first.
            fs::remove_file(path).ok();
        }
    }
}
