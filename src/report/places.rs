//! Where the report's files go, so that none replaces a file that gengap did not write.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::analysis::LATEX_MARK;
use crate::store::Summary;
use crate::store::{end_of, is_our_figure, place_for, start_of};

pub struct Places<'a> {
    folder: &'a Path,
    /// The files that the runs learnt from. One may be an earlier report's table.
    data: HashSet<PathBuf>,
    /// What to tell the user of each file that got another name.
    pub notes: Vec<String>,
}

impl<'a> Places<'a> {
    pub fn new(folder: &'a Path, runs: &[Cow<Summary>]) -> Self {
        let sections = runs.iter().filter_map(|run| run.setting("data")?.as_object());
        let texts: HashSet<&str> =
            sections.flat_map(|data| data.values()).filter_map(|value| value.as_str()).collect();
        let data = texts.into_iter().filter_map(|text| fs::canonicalize(text).ok()).collect();
        Self { folder, data, notes: Vec::new() }
    }

    pub fn page(&mut self) -> PathBuf {
        self.place("report.html", |path| end_of(path).contains("<footer>Written by gengap "))
    }

    pub fn table(&mut self, name: &str) -> PathBuf {
        self.place(name, |path| start_of(path).starts_with("name,case,seed,status,setting,"))
    }

    /// Changes `name` to that of the file, since the page links to it.
    pub fn figure(&mut self, name: &mut String) -> PathBuf {
        let path = self.place(&format!("figures/{name}.svg"), is_our_figure);
        *name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        path
    }

    pub fn pdf(&mut self, name: &str) -> PathBuf {
        self.place(&format!("figures/{name}.pdf"), is_our_figure)
    }

    pub fn latex(&mut self, name: &str) -> PathBuf {
        self.place(&format!("tables/{name}.tex"), |path| start_of(path).starts_with(LATEX_MARK))
    }

    pub fn memorization(&mut self) -> PathBuf {
        self.place("memorization.csv", |path| start_of(path).starts_with("setting,row,class,"))
    }

    fn place(&mut self, name: &str, looks_ours: fn(&Path) -> bool) -> PathBuf {
        let is_data =
            |path: &Path| fs::canonicalize(path).is_ok_and(|real| self.data.contains(&real));
        let wanted = self.folder.join(name);
        let path = place_for(&wanted, |path| looks_ours(path) && !is_data(path));
        if path != wanted {
            let theirs = wanted.display();
            let ours = path.display();
            self.notes.push(format!("{theirs} was left alone, and gengap wrote {ours} instead."));
        }
        path
    }
}
