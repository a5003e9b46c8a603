//! What the report's figures share: points with intervals, axes for swept keys, and how many lines
//! fit in a panel.

use std::collections::HashSet;

use serde_json::Value;

use super::study::{NamedSetting, Slice, compare, distinct};
use super::words::in_words;
use crate::analysis::Mean;
use crate::base::names;
use crate::figure::{Axis, COLOURS, Dash, Form, Panel, Point, Series};

/// Each colour solid, dotted and dashed.
pub const MOST_LINES: usize = 3 * COLOURS;
pub const MOST_ROWS: usize = 40;

pub fn point(x: f64, mean: Option<Mean>) -> Point {
    let interval = mean.and_then(|mean| mean.interval());
    Point { x, y: mean.map_or(f64::NAN, |mean| without_dust(mean.value)), interval }
}

/// Gaps that cancel leave a rounding error, which would stretch a logarithmic axis over fifteen
/// decades.
pub fn without_dust(value: f64) -> f64 {
    if value.abs() < 1e-14 { 0.0 } else { value }
}

/// `mean` along the horizontal axis, in row `row`.
pub fn in_row(row: f64, mean: Option<Mean>) -> Point {
    let Point { x, y, interval } = point(row, mean);
    Point { x: y, y: x, interval }
}

/// Markers tell lines apart without colour, where there is room for them.
pub fn line_form(points: usize) -> Form {
    if points <= 30 { Form::MarkedLine } else { Form::Line }
}

/// The style of line `index` out of [`MOST_LINES`].
pub fn nth(series: Series, index: usize) -> Series {
    series.colour(index).dash([Dash::Solid, Dash::Dotted, Dash::Dashed][index / COLOURS % 3])
}

/// At most `most` of `items`, evenly spread, and a sentence for the caption if that is not all of
/// them.
pub fn some_of<T>(items: Vec<T>, most: usize, noun: &str) -> (Vec<T>, String) {
    some_of_favouring(items, most, noun, |_| false)
}

/// The same, but no item is kept in place of a `favoured` one.
pub fn some_of_favouring<T>(
    items: Vec<T>,
    most: usize,
    noun: &str,
    favoured: impl Fn(&T) -> bool,
) -> (Vec<T>, String) {
    let count = items.len();
    if count <= most {
        return (items, String::new());
    }
    let (first, others): (Vec<usize>, Vec<usize>) =
        (0..count).partition(|&index| favoured(&items[index]));
    let mut kept = HashSet::new();
    for places in [first, others] {
        let room = places.len().min(most - kept.len());
        kept.extend((0..room).map(|turn| places[turn * (places.len() - 1) / (room - 1).max(1)]));
    }
    let items = items
        .into_iter()
        .enumerate()
        .filter(|(index, _)| kept.contains(index))
        .map(|(_, item)| item);
    (
        items.collect(),
        format!(" {most} of the {count} {noun} are drawn; the CSV files have them all."),
    )
}

/// Whether the positive `values` span more than this `ratio`.
fn spans(ratio: f64, values: impl Iterator<Item = f64>) -> bool {
    let positive = values.filter(|value| *value > 0.0 && value.is_finite());
    let (low, high) =
        positive.fold((f64::MAX, 0f64), |(low, high), value| (low.min(value), high.max(value)));
    high / low > ratio
}

/// An axis for `values`: logarithmic if a linear one would flatten the small ones, and otherwise
/// from zero.
pub fn value_axis(label: &str, values: impl Iterator<Item = f64> + Clone) -> Axis {
    if spans(30.0, values.clone()) {
        Axis::log(label)
    } else if values.clone().any(|value| value < 0.0) {
        Axis::linear(label)
    } else {
        Axis::linear(label).starting_at(0.0)
    }
}

pub fn heights(series: &[Series]) -> impl Iterator<Item = f64> + Clone {
    series.iter().flat_map(|series| &series.points).map(|point| point.y)
}

/// The values of a swept key as an axis. Numbers run across, and other values are rows.
pub struct Along<'a> {
    key: &'a str,
    values: Vec<&'a Value>,
    numeric: bool,
}

impl<'a> Along<'a> {
    pub fn new(key: &'a str, slices: &[Slice<'a>]) -> Self {
        let mut values = distinct(
            slices.iter().flat_map(|slice| &slice.settings).map(|setting| setting.value(key)),
        );
        values.sort_by(|a, b| compare(a, b));
        let numeric = values.iter().all(|value| number(value).is_some());
        values.truncate(if numeric { usize::MAX } else { MOST_ROWS });
        Self { key, values, numeric }
    }

    pub fn series(
        &self,
        label: &str,
        slice: &Slice,
        mean: impl Fn(&NamedSetting) -> Option<Mean>,
    ) -> Series {
        let place = |setting: &&NamedSetting| {
            let value = setting.value(self.key);
            let row = || self.values.iter().position(|other| *other == value).map(|row| row as f64);
            point(
                if self.numeric { number(value) } else { row() }.unwrap_or(f64::NAN),
                mean(setting),
            )
        };
        let form = if self.numeric { line_form(slice.settings.len()) } else { Form::Markers };
        Series::new(form, label, slice.settings.iter().map(place))
    }

    /// A panel of lines from [`Self::series`], whose heights `values` is the axis for.
    pub fn panel(&self, title: &str, values: Axis, mut series: Vec<Series>) -> Panel {
        if !self.numeric {
            for point in series.iter_mut().flat_map(|series| &mut series.points) {
                std::mem::swap(&mut point.x, &mut point.y);
            }
            let rows = Axis::rows(self.values.iter().map(|value| names::short(value)).collect());
            return Panel::new(title, values, rows).with_all(series);
        }
        let numbers: Vec<f64> = self.values.iter().filter_map(|value| number(value)).collect();
        let least = numbers[0];
        let middle = numbers[(numbers.len() - 1) / 2];
        let most = numbers[numbers.len() - 1];
        let geometric = least > 0.0 && most >= 8.0 * least && middle < 0.35 * most;
        Panel::new(
            title,
            if geometric { Axis::log } else { Axis::linear }(in_words(self.key)),
            values,
        )
        .with_all(series)
    }
}

/// A number, or the only one in a list, such as the width of a single hidden layer.
fn number(value: &Value) -> Option<f64> {
    value.as_array().filter(|items| items.len() == 1).map_or(value, |items| &items[0]).as_f64()
}

/// `key` as part of a file's name and of a link. A summary from elsewhere may hold any key.
pub fn stem(key: &str) -> String {
    key.chars()
        .map(|letter| if letter.is_ascii_alphanumeric() || letter == '_' { letter } else { '-' })
        .collect()
}
