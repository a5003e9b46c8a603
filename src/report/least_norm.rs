//! Double descent in linear regression, against its exact curve.

use super::Exhibit;
use super::plotting::{Along, nth};
use super::study::{NamedSetting, Study};
use crate::analysis::Quantity;
use crate::figure::{Axis, Form, Panel, Point, Series};

const KEY: &str = "data.dimension";

/// The noise and the number of examples, if gradient descent in this setting heads for the
/// least-squares solution of least norm.
fn problem(setting: &NamedSetting) -> Option<(f64, f64)> {
    let words = [
        ("data.source", "linear-teacher"),
        ("data.task", "regress"),
        ("data.inputs", "true"),
        ("model.kind", "linear"),
        ("model.loss", "squared"),
        ("optimizer.kind", "sgd"),
    ];
    let zeros = ["model.init_scale", "optimizer.weight_decay", "optimizer.l1"];
    let unset = ["optimizer.max_norm", "optimizer.clip", "model.start", "data.target_limit"];
    let is_plain = words.iter().all(|(key, word)| setting.value(key) == word)
        && zeros.iter().all(|key| setting.value(key) == 0.0)
        && unset.iter().all(|key| setting.value(key).is_null())
        && setting.value("model.bias") == false
        && setting.value("data.features").as_array().is_some_and(Vec::is_empty);
    let noise = setting.value("data.teacher_noise").as_f64()?;
    is_plain.then_some((noise, setting.repeats.runs[0].train_size as f64))
}

/// Half the expected squared error on a new example, for a teacher of norm 1 on `d` standard normal
/// inputs. Within one of `n` it is infinite.
fn exact_loss(d: f64, n: f64, noise: f64) -> f64 {
    let variance = noise * noise;
    let excess = if d > n + 1.0 {
        1.0 - n / d + variance * n / (d - n - 1.0)
    } else if d < n - 1.0 {
        variance * d / (n - d - 1.0)
    } else {
        f64::INFINITY
    };
    (excess + variance) / 2.0
}

pub fn figure(study: &Study) -> Option<Exhibit> {
    let mut slices = study.slices(KEY);
    slices.retain(|slice| {
        slice.settings.iter().all(|it| problem(it).is_some() && it.value(KEY).is_number())
    });
    slices.truncate(crate::figure::COLOURS);
    let along = Along::new(KEY, &slices);
    let mut series = Vec::new();
    for (index, slice) in slices.iter().enumerate() {
        let (noise, n) = problem(slice.settings[0])?;
        let label = if slices.len() > 1 { &slice.label } else { "measured" };
        let mut measured = along.series(label, slice, |it| it.repeats.mean(Quantity::TEST_LOSS));
        measured.style.form = Form::Markers;
        let first = measured.points.first()?.x;
        let last = measured.points.last()?.x;
        let exact = (0..=600).map(|step| first * (last / first).powf(f64::from(step) / 600.0));
        series.push(Series::line("", exact.map(|d| (d, exact_loss(d, n, noise)))).colour(index));
        series.push(nth(measured, index));
    }
    let measured = series.iter().skip(1).step_by(2).flat_map(|series| &series.points);
    let top = 1.5 * measured.map(|point| point.y).reduce(f64::max)?;
    series
        .push(Series::line("exact, for the solution of least norm", Vec::<Point>::new()).colour(0));
    let panel: Panel = along.panel(
        "Test loss",
        Axis::linear("half the squared error").starting_at(0.0).ending_at(top),
        series,
    );
    let caption = "The line is the expected loss of the least-squares solution of least norm, which \
                   gradient descent reaches if it runs long enough. It is infinite where \
                   there are as many inputs as examples.";
    Exhibit::new("double-descent", "Double descent", caption, vec![panel])
}
