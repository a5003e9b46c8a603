//! `report.html`. The template escapes everything but the tables and the figures, which have
//! escaped their own text.

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::json;

use super::study::{Study, distinct, text};
use super::tables::{self, Section};
use super::{Exhibit, Score};
use crate::plan::measures;
use crate::store::Status;

const MOST_LINES: usize = 50;

/// The tables that are also written in LaTeX.
pub struct MainTables {
    pub results: Option<Section>,
    pub bounds: Option<Section>,
    pub scoreboard: Option<Section>,
}

impl MainTables {
    pub fn new(study: &Study, scores: &[Score]) -> Self {
        Self {
            results: tables::results(study),
            bounds: tables::bounds(study),
            scoreboard: tables::scoreboard(scores),
        }
    }
}

pub fn render(study: &Study, main: &MainTables, exhibits: &[Exhibit], absent: &[String]) -> String {
    let of_bounds = gengap_bounds::ALL.iter().map(|bound| [bound.id, bound.statement]);
    let of_measures = measures::ALL.iter().map(|measure| [measure.id, measure.statement]);
    let texts = |key| distinct(study.runs().filter_map(|run| text(run, key)));

    let notes = distinct(study.settings.iter().flat_map(|setting| &setting.repeats.runs[0].notes));
    let page = json!({
        "title": texts("name").join(", "),
        "descriptions": texts("description"),
        "sources": texts("published.source"),
        "runs": study.runs().count(),
        "finished": study.runs().filter(|run| run.status == Status::Finished).count(),
        "settings": study.settings.len(),
        "absent": absent,
        "notes": notes,
        "most_lines": MOST_LINES,
        "refuted": tables::refuted(study),
        "results": main.results,
        "figures": exhibits,
        "tables": [
            main.bounds,
            main.scoreboard,
            tables::reasons(study),
            tables::shared_settings(study),
        ],
        "statements": [
            ["What the bounds say", Vec::from_iter(of_bounds)],
            ["What the measures are", Vec::from_iter(of_measures)],
        ],
        "version": env!("CARGO_PKG_VERSION"),
    });
    Environment::new()
        .render_named_str("page.html", include_str!("page.html"), Serde(page))
        .expect("the template is fixed")
}
