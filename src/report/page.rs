//! `report.html`. The template escapes everything but the tables and the figures, which have
//! escaped their own text.

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::json;

use super::Exhibit;
use super::study::{Study, distinct, text};
use super::tables;
use crate::store::Status;

const MOST_LINES: usize = 50;

pub fn render(study: &Study, exhibits: &[Exhibit], absent: &[String]) -> String {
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
        "results": tables::results(study),
        "figures": exhibits,
        "tables": [
            tables::bounds(study),
            tables::ranking(study),
            tables::reasons(study),
            tables::shared_settings(study),
        ],
        "version": env!("CARGO_PKG_VERSION"),
    });
    Environment::new()
        .render_named_str("page.html", include_str!("page.html"), Serde(page))
        .expect("the template is fixed")
}
