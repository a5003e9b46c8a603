//! Each bound against the quantity that it controls. Certified bounds are solid, and estimates hollow and dashed.

use super::Exhibit;
use super::curves::{Curves, Row};
use super::plotting::{Along, heights, in_row, line_form, point, some_of, stem, value_axis, without_dust};
use super::result_figures::{TEST_ERROR, TEST_LOSS};
use super::study::{Setting, Study};
use crate::bounds::{self, BoundResult, Classifier, Controls, Form, Standing};
use crate::figure::{self, Axis, Dash, Ink, Panel, Point, Series};
use crate::repeats::{Mean, Pooled, Quantity, subject};
use crate::summary::Summary;

const KEY: &str = "Certified bounds are solid; estimates are hollow or dashed. An arrowhead marks a value beyond the \
    axis, such as a gap below zero on a logarithmic one.";
/// Up to this many settings, each gets a panel that lists its bounds.
const MOST_LISTED: usize = 2;
const MOST_SLICES: usize = 3;
/// An axis ends here, so that one huge bound does not flatten the rest.
const FARTHEST: f64 = 1e3;

/// What several bounds may limit, and so be drawn with.
#[derive(Clone, Copy)]
struct Subject {
    title: &'static str,
    label: &'static str,
    controls: Controls,
    form: Form,
    measured: Quantity,
    /// The same, at an evaluation.
    evaluated: fn(&Row) -> Option<f64>,
}

const SUBJECTS: [Subject; 4] = [
    Subject {
        title: "Bounds on the true error",
        label: "error",
        controls: Controls::Error,
        form: Form::Risk,
        measured: TEST_ERROR,
        evaluated: |row| row.get("test_error"),
    },
    Subject {
        title: "Bounds on the error's gap",
        label: "true error − training error",
        controls: Controls::Error,
        form: Form::Gap,
        measured: Summary::error_gap,
        evaluated: |row| Some(row.get("test_error")? - row.get("train_error")?),
    },
    Subject {
        title: "Bounds on the true loss",
        label: "loss",
        controls: Controls::Loss,
        form: Form::Risk,
        measured: TEST_LOSS,
        evaluated: |row| row.get("test_loss"),
    },
    Subject {
        title: "Bounds on the loss's gap",
        label: "true loss − training loss",
        controls: Controls::Loss,
        form: Form::Gap,
        measured: Summary::loss_gap,
        evaluated: |row| Some(row.get("test_loss")? - row.get("train_loss")?),
    },
];

/// One bound in one standing, which is drawn as one series.
struct Line<'a> {
    sample: &'a BoundResult,
    /// The same for a bound throughout the report.
    ink: usize,
}

impl Line<'_> {
    fn label(&self) -> String {
        format!("{}{}", self.sample.id, if self.sample.standing == Standing::Estimate { " (estimate)" } else { "" })
    }

    fn styled(&self, series: Series) -> Series {
        let series = series.colour(self.ink);
        if self.sample.standing == Standing::Estimate { series.hollow().dash(Dash::Dashed) } else { series }
    }

    fn pooled<'a>(&self, setting: &Setting<'a>) -> Option<Pooled<'a>> {
        Pooled::of(&setting.repeats, &self.sample.id).filter(|pooled| pooled.weakest.standing == self.sample.standing)
    }

    /// A value that overflowed is still drawn, as an arrowhead.
    fn value(&self, setting: &Setting) -> Option<Mean> {
        self.pooled(setting)?.value.map(|mean| Mean { value: mean.value.min(f64::MAX), ..mean })
    }
}

impl Subject {
    fn lines<'a>(&self, settings: &[&Setting<'a>]) -> Vec<Line<'a>> {
        let ours = bounds::ALL.iter().filter(|bound| (bound.controls, bound.form) == (self.controls, self.form));
        let mut lines = Vec::new();
        for (ink, bound) in ours.enumerate() {
            for standing in [Standing::Certified, Standing::Estimate] {
                let mut each = settings.iter().filter_map(|setting| Pooled::of(&setting.repeats, bound.id));
                let found = each.find(|pooled| pooled.weakest.standing == standing && pooled.value.is_some());
                lines.extend(found.map(|pooled| Line { sample: pooled.weakest, ink }));
            }
        }
        lines
    }

    /// A panel of `bounds` over `measured`, if there is a bound to draw.
    fn panel(
        &self,
        mut bounds: Vec<Series>,
        measured: Series,
        panel: impl Fn(Axis, Vec<Series>) -> Panel,
    ) -> Option<Panel> {
        let drawn = heights(&bounds).any(f64::is_finite);
        drawn.then(|| {
            bounds.push(measured);
            panel(axis(self.label, self.controls, heights(&bounds)), bounds.clone())
        })
    }
}

fn axis(label: &str, controls: Controls, values: impl Iterator<Item = f64> + Clone) -> Axis {
    let least = values.clone().filter(|value| *value > 0.0).fold(f64::MAX, f64::min);
    let (axis, end) = (value_axis(label, values.clone()), FARTHEST * least.max(1.0));
    let axis = if controls == Controls::Error { axis.vacuous_from(1.0) } else { axis };
    if values.into_iter().any(|value| value > end) { axis.ending_at(end) } else { axis }
}

pub fn all(study: &Study) -> Vec<Exhibit> {
    let settings: Vec<&Setting> = study.settings.iter().collect();
    let by_key = study.keys().into_iter().filter_map(|key| against(study, key));
    let overview = if settings.len() <= MOST_LISTED { listed(&settings) } else { scattered(&settings) };
    by_key.chain(overview).chain(by_step(study)).collect()
}

fn listed(settings: &[&Setting]) -> Option<Exhibit> {
    let panel = |setting: &Setting, controls: Controls| {
        let subjects = SUBJECTS.iter().filter(|subject| subject.controls == controls);
        let lines: Vec<Line> = subjects.flat_map(|subject| subject.lines(&[setting])).collect();
        let marks = |label: &str, mean: &dyn Fn(&Line) -> Option<Mean>| {
            Series::markers(label, lines.iter().enumerate().map(|(row, line)| in_row(row as f64, mean(line))))
        };
        let in_standing =
            |standing| move |line: &Line| line.value(setting).filter(|_| line.sample.standing == standing);
        let series = [
            marks("certified", &in_standing(Standing::Certified)).colour(0),
            marks("estimate", &in_standing(Standing::Estimate)).colour(1).hollow(),
            marks("measured", &|line| line.pooled(setting)?.measured),
        ];
        let values = series.iter().flat_map(|series| &series.points).map(|point| point.x);
        let rows = lines.iter().map(|line| format!("{}: {}", line.sample.id, subject(line.sample))).collect();
        Panel::new(&setting.label, axis(&controls.to_string(), controls, values), Axis::rows(rows))
            .with_all(series.clone())
    };
    let panels = [Controls::Error, Controls::Loss]
        .into_iter()
        .flat_map(|controls| settings.iter().map(move |setting| panel(setting, controls)));
    Exhibit::new("bounds", "Each bound beside what it limits", KEY, panels.collect())
}

fn scattered(settings: &[&Setting]) -> Option<Exhibit> {
    let (settings, left_out) = some_of(settings.to_vec(), 300, "settings");
    let panel = |subject: &Subject| {
        let cloud = |line: &Line| {
            let at = |setting: &&Setting| {
                Some(Point {
                    interval: None,
                    ..point(without_dust(line.pooled(setting)?.measured?.value), line.value(setting))
                })
            };
            let form = if settings.len() > 40 { figure::Form::Dots } else { figure::Form::Markers };
            line.styled(Series::new(form, line.label(), settings.iter().filter_map(at)))
        };
        let clouds: Vec<Series> = subject.lines(&settings).iter().map(cloud).collect();
        let mut measured: Vec<f64> = clouds.iter().flat_map(|cloud| &cloud.points).map(|point| point.x).collect();
        measured.sort_by(f64::total_cmp);
        let diagonal =
            Series::line("bound = measured", measured.iter().filter(|x| **x > 0.0).map(|&x| (x, x))).ink(Ink::Grey);
        let across = value_axis("measured", measured.iter().copied());
        subject.panel(clouds, diagonal, |axis, series| {
            Panel::new(subject.title, across.clone(), Axis { label: "bound".into(), ..axis }).with_all(series)
        })
    };
    let caption = format!("A point for each setting and bound. {KEY}{left_out}");
    Exhibit::new("bounds", "Each bound against what it limits", caption, SUBJECTS.iter().filter_map(panel).collect())
}

fn against(study: &Study, key: &str) -> Option<Exhibit> {
    let (slices, left_out) = some_of(study.slices(key), MOST_SLICES, "combinations of the other settings");
    let (along, mut panels) = (Along::new(key, &slices), Vec::new());
    let mut pairs: Vec<_> =
        (0..slices.len()).flat_map(|slice| (0..SUBJECTS.len()).map(move |subject| (subject, slice))).collect();
    // A figure has three panels to a row, which should have one thing in common.
    if slices.len() == 3 {
        pairs.sort_unstable();
    }
    for (subject, slice) in pairs.into_iter().map(|(subject, slice)| (&SUBJECTS[subject], &slices[slice])) {
        let lines = subject.lines(&slice.settings);
        let mut series: Vec<_> = lines
            .iter()
            .map(|line| line.styled(along.series(&line.label(), slice, |setting| line.value(setting))))
            .collect();
        for line in lines.iter().filter(|line| line.sample.classifier == Classifier::Stochastic) {
            let noisy = along.series("measured, noisy weights", slice, |setting| line.pooled(setting)?.measured);
            series.push(noisy.ink(Ink::Grey));
        }
        let measured = along.series("measured", slice, |setting| setting.repeats.mean(subject.measured));
        let title = if slices.len() > 1 { &slice.label } else { subject.title };
        panels.extend(subject.panel(series, measured, |axis, series| along.panel(title, axis, series)));
    }
    Exhibit::new(
        &format!("bounds-by-{}", stem(key)),
        format!("Bounds against {key}"),
        format!("{KEY}{left_out}"),
        panels,
    )
}

/// For a single setting, the bounds that are valid along the way.
fn by_step(study: &Study) -> Option<Exhibit> {
    let [setting] = &study.settings[..] else { return None };
    let curves = Curves::of(study, setting);
    let marked = |mut series: Series| {
        // Before the first step most bounds are zero, which a logarithmic axis cannot show.
        series.points.retain(|point| point.x > 0.0);
        series.style.form = line_form(series.points.len());
        series
    };
    let panel = |subject: &Subject| {
        let series = subject
            .lines(&[setting])
            .into_iter()
            .map(|line| line.styled(marked(curves.line(&line.label(), &line.sample.id))));
        let panel = |axis, series| Panel::new(subject.title, Axis::linear("step"), axis).with_all(series);
        subject.panel(series.collect(), marked(curves.series("measured", subject.evaluated)), panel)
    };
    let caption = format!("Each value holds for its own step, had that step been fixed in advance. {KEY}");
    Exhibit::new("bounds-by-step", "Bounds during training", caption, SUBJECTS.iter().filter_map(panel).collect())
}
