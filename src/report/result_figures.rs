//! Errors, gaps, losses and time to fit: by case, and against each swept key.

use super::Exhibit;
use super::plotting::{Along, MOST_ROWS, heights, in_row, nth, some_of, stem, value_axis};
use super::study::{LEVEL_KEYS, NamedSetting, Slice, Study};
use super::words::in_words;
use crate::analysis::{Mean, Quantity};
use crate::figure::{Axis, COLOURS, Dash, Ink, Panel, Point, Series};

pub fn all(study: &Study) -> Vec<Exhibit> {
    by_case(study)
        .into_iter()
        .chain(study.keys().into_iter().filter_map(|key| against(study, key)))
        .collect()
}

/// A line for each slice: solid for `main`, and dashed with hollow markers for `other`.
pub fn paired(
    along: &Along,
    slices: &[Slice],
    main: (&str, Quantity),
    other: (&str, Quantity),
) -> Vec<Series> {
    let secondary = |series: Series| series.hollow().dash(Dash::Dashed);
    let line = |label, slice, quantity: Quantity| {
        along.series(label, slice, |setting| setting.repeats.mean(quantity))
    };
    if let [slice] = slices {
        return vec![
            secondary(line(other.0, slice, other.1).colour(0)),
            line(main.0, slice, main.1).colour(0),
        ];
    }
    let mut series = Vec::new();
    for (index, slice) in slices.iter().enumerate() {
        series.extend([
            secondary(line("", slice, other.1).colour(index)),
            nth(line(&slice.label, slice, main.1), index),
        ]);
    }
    let key = |label| Series::marked_line(label, Vec::<Point>::new());
    series.into_iter().chain([key(main.0), secondary(key(other.0))]).collect()
}

pub fn each_slice(
    along: &Along,
    slices: &[Slice],
    mean: impl Fn(&NamedSetting) -> Option<Mean>,
) -> Vec<Series> {
    let line = |(index, slice): (usize, &Slice)| {
        nth(along.series(if slices.len() > 1 { &slice.label } else { "" }, slice, &mean), index)
    };
    slices.iter().enumerate().map(line).collect()
}

fn against(study: &Study, key: &str) -> Option<Exhibit> {
    let (slices, left_out) = some_of(study.slices(key), COLOURS, "lines");
    if slices.is_empty() || LEVEL_KEYS.contains(&key) {
        return None;
    }
    let along = Along::new(key, &slices);
    let classifies = study.runs().any(|run| (Quantity::TRAIN_ERROR.of)(run).is_some());
    let gap = if classifies { Quantity::ERROR_GAP } else { Quantity::LOSS_GAP };
    let losses =
        paired(&along, &slices, ("test", Quantity::TEST_LOSS), ("training", Quantity::TRAIN_LOSS));
    let fits = each_slice(&along, &slices, |setting| setting.repeats.steps_to_fit());
    let twins =
        each_slice(&along, &slices, |setting| setting.repeats.mean(Quantity::TWIN_NORMALISED));
    let panels = vec![
        along.panel(
            "Error",
            Axis::linear("error").starting_at(0.0),
            paired(
                &along,
                &slices,
                ("test", Quantity::TEST_ERROR),
                ("training", Quantity::TRAIN_ERROR),
            ),
        ),
        along.panel(
            "Gap",
            Axis::linear(if classifies {
                "test error − training error"
            } else {
                "test loss − training loss"
            }),
            each_slice(&along, &slices, |setting| setting.repeats.mean(gap)),
        ),
        along.panel(
            "Error on clean test labels",
            Axis::linear("error").starting_at(0.0),
            each_slice(&along, &slices, |setting| setting.repeats.mean(Quantity::CLEAN_TEST_ERROR)),
        ),
        along.panel("Loss", value_axis("loss", heights(&losses)), losses.clone()),
        along.panel(
            "Time to fit",
            value_axis("steps to 99% training accuracy", heights(&fits)),
            fits.clone(),
        ),
        along.panel("Twins", value_axis("normalised distance", heights(&twins)), twins.clone()),
    ];
    Exhibit::new(
        &format!("results-by-{}", stem(key)),
        format!("Results against {}", in_words(key)),
        format!("At the final weights.{left_out}"),
        panels,
    )
}

/// Our errors for each case, beside the published ones.
fn by_case(study: &Study) -> Option<Exhibit> {
    let published = [Quantity::PUBLISHED_TRAIN, Quantity::PUBLISHED_TEST];
    if study.settings.len() == 1 {
        return None;
    }
    let has_reference =
        study.runs().any(|run| published.iter().any(|quantity| (quantity.of)(run).is_some()));
    if !has_reference
        && study.settings.iter().all(|setting| setting.family == study.settings[0].family)
    {
        return None;
    }
    let (settings, left_out) = some_of(study.settings.iter().collect(), MOST_ROWS, "settings");
    let marks = |label: &str, quantity: Quantity| {
        Series::markers(
            label,
            settings
                .iter()
                .enumerate()
                .map(|(row, setting)| in_row(row as f64, setting.repeats.mean(quantity))),
        )
    };
    let rows = || Axis::rows(settings.iter().map(|setting| setting.label.clone()).collect());
    let panel = if study.runs().any(|run| (Quantity::TRAIN_ERROR.of)(run).is_some()) {
        Panel::new("Error", Axis::linear("error").starting_at(0.0), rows())
            .with_all(
                [
                    marks("published: training", published[0]).hollow(),
                    marks("published: test", published[1]),
                ]
                .map(|series| nudged(series.ink(Ink::Nth(1)))),
            )
            .with_all(
                [
                    marks("training", Quantity::TRAIN_ERROR).hollow(),
                    marks("test", Quantity::TEST_ERROR),
                ]
                .map(|series| series.colour(0)),
            )
    } else {
        let losses = [
            marks("training", Quantity::TRAIN_LOSS).hollow().colour(0),
            marks("test", Quantity::TEST_LOSS).colour(0),
        ];
        let values = losses.iter().flat_map(|series| &series.points).map(|point| point.x);
        Panel::new("Loss", value_axis("loss", values), rows()).with_all(losses.clone())
    };
    Exhibit::new(
        "results-by-case",
        "Results by case",
        format!("At the final weights.{left_out}"),
        vec![panel],
    )
}

/// Moved a little down its row, so that a figure that we reproduce does not hide.
fn nudged(mut series: Series) -> Series {
    series.points.iter_mut().for_each(|point| point.y += 0.25);
    series
}
