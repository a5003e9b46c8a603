//! The page's tables: results, bounds, how well they rank the gap, and the settings that all runs
//! share.

use serde::Serialize;

use super::plotting::some_of;
use super::scoreboard::{self, Score};
use super::study::{NamedSetting, Study, distinct};
use crate::analysis::{
    BoundColumn, Cell, Mean, Pooled, Repeats, Table, bound_notes, result_columns, subject,
};
use crate::base::names::{limit, number};
use gengap_bounds::{self as bounds, Standing};

const MOST_ROWS: usize = 500;
/// With more settings than this, each bound gets one row for all of them.
const MOST_LISTED: usize = 12;

/// A table with what the page says of it.
#[derive(Serialize)]
pub struct Section {
    title: &'static str,
    caption: String,
    rows: usize,
    html: String,
    #[serde(skip)]
    pub latex: String,
}

impl Section {
    /// `None` if the table is empty.
    fn new(title: &'static str, caption: impl Into<String>, table: Table) -> Option<Self> {
        let rows = table.rows().count();
        let table = table.without_blank_columns();
        (rows > 0).then(|| Self {
            title,
            caption: caption.into(),
            rows,
            html: table.to_html(),
            latex: table.to_latex(),
        })
    }
}

pub fn results(study: &Study) -> Option<Section> {
    let (settings, left_out) = some_of(study.settings.iter().collect(), MOST_ROWS, "settings");
    let repeats: Vec<Repeats> = settings.iter().map(|setting| setting.repeats.clone()).collect();
    let columns = result_columns(&repeats);
    let titles = columns.iter().map(|&(title, _)| title);
    let mut table =
        Table::titled(["setting", ">runs"].into_iter().chain(titles).chain(["not finished"]));
    for (index, NamedSetting { label, repeats, .. }) in settings.into_iter().enumerate() {
        let start = [label.clone(), repeats.finished().count().to_string()];
        let means = columns.iter().map(|(_, cells)| cells[index].clone());
        table.row(start.into_iter().chain(means).chain([repeats.unfinished()]));
    }
    let sentences = [
        (
            repeats.iter().any(|repeats| repeats.runs.len() > 1),
            "Measured numbers are means over the finished repeats. ±, brackets, whiskers and \
             bands are 95% confidence intervals, less the values that a quantity cannot take.",
        ),
        (
            repeats.iter().any(Repeats::share_one_sample),
            "The repeats share one training sample, so the intervals cover the runs' randomness \
             but not the sample's.",
        ),
        (
            study.runs().any(|run| run.test_size == 0),
            "Without a test set there is no measured gap.",
        ),
    ];
    let caption: Vec<&str> = sentences
        .into_iter()
        .filter_map(|(applies, sentence)| applies.then_some(sentence))
        .collect();
    Section::new("Results", caption.join(" ") + &left_out, table)
}

/// A bound in each setting that has a finished run.
fn everywhere<'a>(
    study: &'a Study,
    id: &'a str,
) -> impl Iterator<Item = (&'a NamedSetting<'a>, Pooled<'a>)> {
    study
        .settings
        .iter()
        .filter_map(move |setting| Some((setting, Pooled::of(&setting.repeats, id)?)))
}

pub fn bounds(study: &Study) -> Option<Section> {
    let mut caption = "A bound at level δ fails for at most that share of samples and runs. One \
                       in expectation limits a mean, so a single run may exceed it. An estimate \
                       rests on something that the run observed but did not enforce."
        .to_owned();
    let repeats: Vec<Repeats> =
        study.settings.iter().map(|setting| setting.repeats.clone()).collect();
    for note in bound_notes(&repeats) {
        caption += &format!(" {note}");
    }
    if study.settings.len() > MOST_LISTED {
        caption += " The last columns count settings; bounds.csv has each run.";
        return Section::new("Bounds", caption, counted_bounds(study));
    }
    let columns = [BoundColumn::BRIEF, &[BoundColumn::Holds]].concat();
    let table =
        listed_bounds(study, study.settings.len() > 1, &columns, |pooled| pooled.value.is_some());
    Section::new("Bounds", caption, table)
}

/// Each bound that is refuted, in each setting where it is.
pub fn refuted(study: &Study) -> Option<Section> {
    let columns = [BoundColumn::Id, BoundColumn::Standing, BoundColumn::Reason];
    let table = listed_bounds(study, true, &columns, |pooled| pooled.is_refuted());
    Section::new(
        "Refuted bounds",
        "The test set contradicts these bounds: do not rely on them.",
        table,
    )
}

/// A row for each setting and each of its bounds that is `shown`.
fn listed_bounds(
    study: &Study,
    with_labels: bool,
    columns: &[BoundColumn],
    shown: fn(&Pooled) -> bool,
) -> Table {
    let mut table =
        Table::titled(["setting"].into_iter().chain(columns.iter().map(BoundColumn::title)));
    for setting in &study.settings {
        let label = if with_labels { setting.label.as_str() } else { "" };
        for pooled in Pooled::all(&setting.repeats).into_iter().filter(shown) {
            let cell = |column: &BoundColumn| match column {
                BoundColumn::Id => Cell::link(&column.cell(&pooled)),
                _ => column.cell(&pooled).into(),
            };
            table.row([label.into()].into_iter().chain(columns.iter().map(cell)));
        }
    }
    table
}

/// A row for each bound, which counts the settings in each standing.
fn counted_bounds(study: &Study) -> Table {
    let titles = [BoundColumn::Id, BoundColumn::Subject, BoundColumn::Limit, BoundColumn::Measured];
    let counts = [">certified", ">estimate", ">refuted", ">vacuous", ">trivial"];
    let mut table = Table::titled(titles.iter().map(BoundColumn::title).chain(counts));
    for bound in bounds::ALL {
        let applicable: Vec<Pooled> = everywhere(study, bound.id)
            .map(|(_, pooled)| pooled)
            .filter(|pooled| pooled.value.is_some())
            .collect();
        let Some(Pooled { weakest: first, .. }) = applicable.first() else { continue };
        let range = |mean: fn(&Pooled) -> Option<Mean>, write: fn(f64) -> String| {
            let values = || applicable.iter().filter_map(mean).map(|mean| mean.value);
            let ends =
                values().reduce(f64::min).into_iter().chain(values().reduce(f64::max)).map(write);
            distinct(ends).join(" to ")
        };
        let count = |test: fn(&Pooled) -> bool| {
            applicable.iter().filter(|pooled| test(pooled)).count().to_string()
        };
        let cells = [
            subject(first),
            range(|pooled| pooled.value, limit),
            range(|pooled| pooled.measured, number),
            count(|pooled| pooled.standing == Standing::Certified),
            count(|pooled| pooled.standing == Standing::Estimate),
            count(|pooled| pooled.is_refuted()),
            count(|pooled| pooled.vacuous),
            count(|pooled| pooled.is_only_trivial()),
        ];
        table.row([Cell::link(bound.id)].into_iter().chain(cells.map(Cell::from)));
    }
    table
}

pub fn scoreboard(scores: &[Score]) -> Option<Section> {
    Section::new("What ranks the gap", scoreboard::CAPTION, scoreboard::table(scores))
}

/// Why a bound is not certified, for each standing that it has somewhere.
pub fn reasons(study: &Study) -> Option<Section> {
    let mut table = Table::titled(["bound", "standing", "only in", "reason"]);
    for bound in bounds::ALL {
        let each: Vec<_> = everywhere(study, bound.id).collect();
        for standing in [Standing::Refuted, Standing::Estimate, Standing::NotApplicable] {
            let mut alike = each.iter().filter(|(_, pooled)| pooled.standing == standing);
            let Some((setting, pooled)) = alike.next() else { continue };
            let place = match alike.count() {
                others if others + 1 == each.len() => String::new(),
                0 => setting.label.clone(),
                others => format!("{} and {others} more", setting.label),
            };
            let reason = BoundColumn::Reason.cell(pooled);
            table.row([Cell::link(bound.id), Cell::value(standing), place.into(), reason.into()]);
        }
    }
    Section::new("Why the others are not certified", "", table)
}

pub fn shared_settings(study: &Study) -> Option<Section> {
    let mut table = Table::titled(["key", "value"]);
    for (key, value) in &study.settings[0].config {
        if study.settings.iter().all(|setting| setting.value(key) == value) {
            table.row([
                key.clone(),
                value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            ]);
        }
    }
    Section::new("Settings of every run", "Each run's config.toml has the rest.", table)
}
