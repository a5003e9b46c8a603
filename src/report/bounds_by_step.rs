//! The bounds that are valid along the way.

use super::Exhibit;
use super::bound_figures::{SUBJECTS, Subject, axis, key_to};
use super::curves::{Curves, Row, time_axis};
use super::plotting::{MOST_LINES, heights, line_form, nth, some_of};
use super::study::{NamedSetting, Study};
use crate::analysis::{Pooled, Quantity, Range, subject};
use crate::figure::{Dash, Ink, Panel, Series};
use gengap_bounds::{self as bounds, Controls, Form, Standing};

pub fn figure(study: &Study) -> Option<Exhibit> {
    match &study.settings[..] {
        [setting] => of_one(study, setting),
        _ => of_several(study),
    }
}

fn marked(mut series: Series) -> Series {
    // Before the first step most bounds are zero, which a logarithmic axis cannot show.
    series.points.retain(|point| point.x > 0.0);
    series.style.form = line_form(series.points.len());
    series
}

/// A panel for each bound that has a curve, with a line for each setting.
fn of_several(study: &Study) -> Option<Exhibit> {
    let (settings, left_out) = some_of(study.settings.iter().collect(), MOST_LINES, "settings");
    let curves: Vec<Curves> = settings.iter().map(|setting| Curves::of(study, setting)).collect();
    let panel = |id: &str| {
        let mut series = Vec::new();
        let mut weakest: Option<Pooled> = None;
        for (index, (setting, curves)) in settings.iter().zip(&curves).enumerate() {
            let Some(bound) = Pooled::of(&setting.repeats, id).filter(|it| it.value.is_some())
            else {
                continue;
            };
            series.push(nth(marked(curves.bound(&curves.label, bound.weakest)), index));
            weakest = weakest.into_iter().chain([bound]).max_by_key(|bound| bound.standing);
        }
        let moves =
            |series: &Series| series.points.iter().any(|point| point.y != series.points[0].y);
        let Pooled { weakest, standing, .. } = weakest.filter(|_| series.iter().any(moves))?;
        let title =
            if standing == Standing::Certified { id.into() } else { format!("{id} ({standing})") };
        let limits = axis(&subject(weakest), weakest.controls, heights(&series));
        Some(Panel::new(title, time_axis(study), limits).with_all(series))
    };
    let caption = format!(
        "Each value holds for its own step, had that step been fixed in advance. A title has the \
         bound's weakest standing.{left_out}"
    );
    let panels = bounds::ALL.iter().filter_map(|bound| panel(bound.id)).collect();
    Exhibit::new("bounds-by-step", "Bounds during training", caption, panels)
}

/// A panel for each subject, with a line for each bound.
fn of_one(study: &Study, setting: &NamedSetting) -> Option<Exhibit> {
    let curves = Curves::of(study, setting);
    let majority = setting.repeats.mean(Quantity::share(|run| run.majority_error));
    let panel = |subject: &Subject| {
        let lines = subject.lines(&[setting]);
        let mut series: Vec<Series> = lines
            .iter()
            .map(|line| line.styled(marked(curves.bound(&line.label(), line.sample))))
            .collect();
        if let Some(majority) = majority
            && subject.controls == Controls::Error
            && heights(&series).any(f64::is_finite)
        {
            let edge = |row: &Row| {
                Some(
                    majority.value
                        - if subject.form == Form::Gap { row.get("train_error")? } else { 0.0 },
                )
            };
            let mut edge =
                curves.series("no better than the commonest class from here up", Range::ANY, edge);
            edge.points.retain(|point| point.x > 0.0);
            edge.points.iter_mut().for_each(|point| point.interval = None);
            series.push(edge.ink(Ink::Grey).dash(Dash::Dashed));
        }
        let measured = marked(curves.series("measured", subject.measured.range, subject.evaluated));
        subject.panel(series, measured, |axis, series| {
            Panel::new(subject.title, time_axis(study), axis).with_all(series)
        })
    };
    let caption = format!(
        "Each value holds for its own step, had that step been fixed in advance. {}",
        key_to(&[setting])
    );
    Exhibit::new(
        "bounds-by-step",
        "Bounds during training",
        caption,
        SUBJECTS.iter().filter_map(panel).collect(),
    )
}
