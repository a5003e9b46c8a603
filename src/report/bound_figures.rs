//! Each bound against the quantity that it controls.
//!
//! Certified bounds are solid, estimates hollow and dashed, and refuted bounds crosses.

use super::curves::Row;
use super::plotting::{
    Along, heights, in_row, point, some_of_favouring, stem, value_axis, without_dust,
};
use super::study::{NamedSetting, Slice, Study};
use super::words::in_words;
use super::{Exhibit, bounds_by_step};
use crate::analysis::{Mean, Pooled, Quantity, subject};
use crate::figure::{self, Axis, Dash, Ink, Panel, Point, Series};
use gengap_bounds::{self as bounds, BoundResult, Classifier, Controls, Form, Holds, Standing};

const TRIVIAL: &str = "no better than the commonest class";
/// Up to this many settings, each gets a panel that lists its bounds.
const MOST_LISTED: usize = 2;
/// Three keys of three values each give nine along any one.
const MOST_SLICES: usize = 9;
/// An axis ends here, so that one huge bound does not flatten the rest.
const FARTHEST: f64 = 1e3;

/// What several bounds may limit, and so be drawn with.
#[derive(Clone, Copy)]
pub struct Subject {
    pub title: &'static str,
    label: &'static str,
    pub controls: Controls,
    pub form: Form,
    pub measured: Quantity,
    /// The same, at an evaluation.
    pub evaluated: fn(&Row) -> Option<f64>,
}

pub const SUBJECTS: [Subject; 4] = [
    Subject {
        title: "Bounds on the true error",
        label: "error",
        controls: Controls::Error,
        form: Form::Risk,
        measured: Quantity::TEST_ERROR,
        evaluated: |row| row.get("test_error"),
    },
    Subject {
        title: "Bounds on the error's gap",
        label: "true error − training error",
        controls: Controls::Error,
        form: Form::Gap,
        measured: Quantity::ERROR_GAP,
        evaluated: |row| Some(row.get("test_error")? - row.get("train_error")?),
    },
    Subject {
        title: "Bounds on the true loss",
        label: "loss",
        controls: Controls::Loss,
        form: Form::Risk,
        measured: Quantity::TEST_LOSS,
        evaluated: |row| row.get("test_loss"),
    },
    Subject {
        title: "Bounds on the loss's gap",
        label: "true loss − training loss",
        controls: Controls::Loss,
        form: Form::Gap,
        measured: Quantity::LOSS_GAP,
        evaluated: |row| Some(row.get("test_loss")? - row.get("train_loss")?),
    },
];

/// The caption's account of the marks that `settings` are drawn with.
pub fn key_to(settings: &[&NamedSetting]) -> String {
    let mut key = "Certified bounds are solid; estimates are hollow or dashed.".to_owned();
    if settings.iter().any(|setting| setting.has_refuted_bound()) {
        key += " A cross is a bound that the test set refutes.";
    }
    if settings.iter().any(|setting| setting.repeats.runs.len() > 1) {
        key += " Over repeats, a bound at level δ shows its largest value, and all else its mean.";
    }
    key + " An arrowhead marks a value beyond the axis, such as a gap below zero on a logarithmic \
           one."
}

/// Draws `series` as rings round the bounds that are trivial.
fn ringed(mut series: Series) -> Series {
    series.style.form = figure::Form::Rings;
    series.points.iter_mut().for_each(|point| point.interval = None);
    series.ink(Ink::Grey)
}

/// One bound in one standing, which is drawn as one series.
pub struct Line<'a> {
    pub sample: &'a BoundResult,
    standing: Standing,
    /// Whether its values are the largest over repeats.
    is_largest: bool,
    /// The same for a bound throughout the report.
    ink: usize,
}

impl Line<'_> {
    pub fn label(&self) -> String {
        let id = &self.sample.id;
        match (self.standing, self.is_largest) {
            (Standing::Certified, false) => id.clone(),
            (Standing::Certified, true) => format!("{id} (largest)"),
            (standing, false) => format!("{id} ({standing})"),
            (standing, true) => format!("{id} ({standing}, largest)"),
        }
    }

    pub fn styled(&self, mut series: Series) -> Series {
        match self.standing {
            Standing::Refuted => series.style.form = figure::Form::Crosses,
            Standing::Estimate => series = series.hollow().dash(Dash::Dashed),
            Standing::Certified | Standing::NotApplicable => {}
        }
        series.colour(self.ink)
    }

    fn pooled<'a>(&self, setting: &NamedSetting<'a>) -> Option<Pooled<'a>> {
        Pooled::of(&setting.repeats, &self.sample.id)
            .filter(|pooled| pooled.standing == self.standing)
    }

    /// A value that overflowed is still drawn, as an arrowhead.
    fn value(&self, setting: &NamedSetting) -> Option<Mean> {
        self.pooled(setting)?.value.map(|mean| Mean { value: mean.value.min(f64::MAX), ..mean })
    }

    /// The value, if it gets a ring. A vacuous one is in the shaded region already.
    fn trivial_value(&self, setting: &NamedSetting) -> Option<Mean> {
        self.pooled(setting).filter(Pooled::is_only_trivial)?.value
    }
}

impl Subject {
    pub fn lines<'a>(&self, settings: &[&NamedSetting<'a>]) -> Vec<Line<'a>> {
        let ours = bounds::ALL
            .iter()
            .filter(|bound| (bound.controls, bound.form) == (self.controls, self.form));
        let repeated = settings.iter().any(|setting| setting.repeats.runs.len() > 1);
        let mut lines = Vec::new();
        for (ink, bound) in ours.enumerate() {
            let is_largest = repeated && bound.holds == Holds::Probability;
            for standing in [Standing::Certified, Standing::Estimate, Standing::Refuted] {
                let mut each =
                    settings.iter().filter_map(|setting| Pooled::of(&setting.repeats, bound.id));
                let found =
                    each.find(|pooled| pooled.standing == standing && pooled.value.is_some());
                lines.extend(found.map(|pooled| Line {
                    sample: pooled.weakest,
                    standing,
                    is_largest,
                    ink,
                }));
            }
        }
        lines
    }

    /// A panel of `bounds` over `measured`, if there is a bound to draw.
    pub fn panel(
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

pub fn axis(label: &str, controls: Controls, values: impl Iterator<Item = f64> + Clone) -> Axis {
    let least = values.clone().filter(|value| *value > 0.0).fold(f64::MAX, f64::min);
    let axis = value_axis(label, values.clone());
    let end = FARTHEST * least.max(1.0);
    let axis = if controls == Controls::Error { axis.vacuous_from(1.0) } else { axis };
    if values.into_iter().any(|value| value > end) { axis.ending_at(end) } else { axis }
}

pub fn all(study: &Study) -> Vec<Exhibit> {
    let settings: Vec<&NamedSetting> = study.settings.iter().collect();
    let by_key = study.keys().into_iter().filter_map(|key| against(study, key));
    let overview =
        if settings.len() <= MOST_LISTED { listed(&settings) } else { scattered(&settings) };
    by_key.chain(overview).chain(bounds_by_step::figure(study)).collect()
}

fn listed(settings: &[&NamedSetting]) -> Option<Exhibit> {
    let panel = |setting: &NamedSetting, controls: Controls| {
        let subjects = SUBJECTS.iter().filter(|subject| subject.controls == controls);
        let lines: Vec<Line> = subjects.flat_map(|subject| subject.lines(&[setting])).collect();
        let marks = |label: &str, mean: &dyn Fn(&Line) -> Option<Mean>| {
            Series::markers(
                label,
                lines.iter().enumerate().map(|(row, line)| in_row(row as f64, mean(line))),
            )
        };
        let in_standing = |standing| {
            move |line: &Line| if line.standing == standing { line.value(setting) } else { None }
        };
        let mut refuted = marks("refuted", &in_standing(Standing::Refuted)).colour(1);
        refuted.style.form = figure::Form::Crosses;
        let series = [
            marks("certified", &in_standing(Standing::Certified)).colour(0),
            marks("estimate", &in_standing(Standing::Estimate)).colour(1).hollow(),
            refuted,
            ringed(marks(TRIVIAL, &|line| line.trivial_value(setting))),
            marks("measured", &|line| line.pooled(setting)?.measured),
        ];
        let values = series.iter().flat_map(|series| &series.points).map(|point| point.x);
        let row = |line: &Line| {
            let largest = if line.is_largest { " (largest)" } else { "" };
            format!("{}{largest}: {}", line.sample.id, subject(line.sample))
        };
        let rows = lines.iter().map(row).collect();
        Panel::new(&setting.label, axis(&controls.to_string(), controls, values), Axis::rows(rows))
            .with_all(series.clone())
    };
    let panels = [Controls::Error, Controls::Loss]
        .into_iter()
        .flat_map(|controls| settings.iter().map(move |setting| panel(setting, controls)));
    Exhibit::new("bounds", "Each bound beside what it limits", key_to(settings), panels.collect())
}

fn scattered(settings: &[&NamedSetting]) -> Option<Exhibit> {
    let (settings, left_out) = some_of_favouring(settings.to_vec(), 300, "settings", |setting| {
        setting.has_refuted_bound()
    });
    let panel = |subject: &Subject| {
        let form = if settings.len() > 40 { figure::Form::Dots } else { figure::Form::Markers };
        let cloud = |label: &str, line: &Line, value: fn(&Line, &NamedSetting) -> Option<Mean>| {
            let at = |setting: &&NamedSetting| {
                let measured = without_dust(line.pooled(setting)?.measured?.value);
                Some(Point { interval: None, ..point(measured, Some(value(line, setting)?)) })
            };
            Series::new(form, label, settings.iter().filter_map(at))
        };
        let mut clouds = Vec::new();
        let mut trivial = Vec::new();
        for line in subject.lines(&settings) {
            clouds.push(
                line.styled(cloud(&line.label(), &line, |line, setting| line.value(setting))),
            );
            trivial.extend(cloud("", &line, |line, setting| line.trivial_value(setting)).points);
        }
        let mut measured: Vec<f64> =
            clouds.iter().flat_map(|cloud| &cloud.points).map(|point| point.x).collect();
        measured.sort_by(f64::total_cmp);
        let diagonal = Series::line(
            "bound = measured",
            measured.iter().filter(|x| **x > 0.0).map(|&x| (x, x)),
        )
        .ink(Ink::Grey);
        let across = value_axis("measured", measured.iter().copied());
        if !trivial.is_empty() {
            clouds.push(ringed(Series::markers(TRIVIAL, trivial)));
        }
        subject.panel(clouds, diagonal, |axis, series| {
            Panel::new(subject.title, across.clone(), Axis { label: "bound".into(), ..axis })
                .with_all(series)
        })
    };
    let caption = format!("A point for each setting and bound. {}{left_out}", key_to(&settings));
    Exhibit::new(
        "bounds",
        "Each bound against what it limits",
        caption,
        SUBJECTS.iter().filter_map(panel).collect(),
    )
}

fn against(study: &Study, key: &str) -> Option<Exhibit> {
    let refuted = |slice: &Slice| slice.settings.iter().any(|setting| setting.has_refuted_bound());
    let (slices, left_out) = some_of_favouring(
        study.slices(key),
        MOST_SLICES,
        "combinations of the other settings",
        refuted,
    );
    let along = Along::new(key, &slices);
    let mut panels = Vec::new();
    let mut pairs: Vec<_> = (0..slices.len())
        .flat_map(|slice| (0..SUBJECTS.len()).map(move |subject| (subject, slice)))
        .collect();
    // A figure has three panels to a row, which should have one thing in common.
    if slices.len().is_multiple_of(3) {
        pairs.sort_unstable();
    }
    for (subject, slice) in
        pairs.into_iter().map(|(subject, slice)| (&SUBJECTS[subject], &slices[slice]))
    {
        let lines = subject.lines(&slice.settings);
        let mut series: Vec<_> = lines
            .iter()
            .map(|line| {
                line.styled(along.series(&line.label(), slice, |setting| line.value(setting)))
            })
            .collect();
        for line in &lines {
            series
                .push(ringed(along.series(TRIVIAL, slice, |setting| line.trivial_value(setting))));
        }
        for line in lines.iter().filter(|line| line.sample.classifier == Classifier::Stochastic) {
            let noisy = along
                .series("measured, noisy weights", slice, |setting| line.pooled(setting)?.measured);
            series.push(noisy.ink(Ink::Grey));
        }
        let measured =
            along.series("measured", slice, |setting| setting.repeats.mean(subject.measured));
        let title = if slices.len() > 1 { &slice.label } else { subject.title };
        panels.extend(
            subject.panel(series, measured, |axis, series| along.panel(title, axis, series)),
        );
    }
    let drawn: Vec<&NamedSetting> =
        slices.iter().flat_map(|slice| slice.settings.iter().copied()).collect();
    Exhibit::new(
        &format!("bounds-by-{}", stem(key)),
        format!("Bounds against {}", in_words(key)),
        key_to(&drawn) + &left_out,
        panels,
    )
}
