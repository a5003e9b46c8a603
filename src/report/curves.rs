//! Learning curves, from the `evals.csv` of a setting's runs.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use super::plotting::{MOST_LINES, heights, nth, point, some_of, value_axis};
use super::study::{NamedSetting, Study};
use super::{Exhibit, Time};
use crate::analysis::{Mean, Range};
use crate::figure::{Axis, COLOURS, Dash, Form, Panel, Point, Series};
use crate::store::RunFolder;
use crate::store::Summary;
use gengap_bounds::BoundResult;

const MOST_POINTS: usize = 400;

/// One row of `evals.csv`.
pub struct Row {
    names: Rc<csv::StringRecord>,
    /// NaN for an empty cell.
    cells: Box<[f64]>,
}

impl Row {
    pub fn get(&self, name: &str) -> Option<f64> {
        let column = self.names.iter().position(|each| each == name)?;
        self.cells.get(column).copied().filter(|cell| !cell.is_nan())
    }
}

/// One setting's evaluations.
pub struct Curves {
    pub label: String,
    /// How many steps make one unit of the horizontal axis.
    unit: f64,
    /// For each step, a row from each run.
    steps: Vec<(usize, Vec<Row>)>,
}

/// A file that is still being written gives the rows that it has, and a damaged one none.
fn read_rows(folder: &Path) -> Option<Vec<Row>> {
    RunFolder::new(folder).check_log("evals.csv").ok()?;
    let mut reader = csv::Reader::from_path(folder.join("evals.csv")).ok()?;
    let names = Rc::new(reader.headers().ok()?.clone());
    let row = |cells: csv::StringRecord| Row {
        names: Rc::clone(&names),
        cells: cells.iter().map(|cell| cell.parse().unwrap_or(f64::NAN)).collect(),
    };
    Some(reader.records().map_while(Result::ok).map(row).collect())
}

fn steps_per_epoch(run: &Summary) -> f64 {
    // A full batch is written as a word.
    let batch_size = run.setting("optimizer.batch_size").and_then(|size| size.as_f64());
    batch_size.map_or(1.0, |size| (run.train_size as f64 / size).ceil())
}

pub fn time_axis(study: &Study) -> Axis {
    Axis::linear(if study.time == Time::Epochs { "epoch" } else { "step" })
}

impl Curves {
    /// Of the finished runs. If there are none, of the first run, as far as it got.
    pub fn of(study: &Study, setting: &NamedSetting) -> Self {
        let mut runs: Vec<&Summary> = setting.repeats.finished().collect();
        let mut label = setting.label.clone();
        if runs.is_empty() {
            runs.push(setting.repeats.runs[0]);
            label += &format!(" ({})", runs[0].status);
        }
        let mut steps: BTreeMap<usize, Vec<Row>> = BTreeMap::new();
        for row in runs.iter().filter_map(|run| read_rows(&study.folder.join(&run.name))).flatten()
        {
            steps.entry(row.get("step").map_or(0, |step| step as usize)).or_default().push(row);
        }
        // Of very many evaluations only some have every bound, and those are the ones to draw.
        let filled = |rows: &Vec<Row>| rows[0].cells.iter().filter(|cell| !cell.is_nan()).count();
        if steps.len() > MOST_POINTS
            && let Some(least) = steps.values().map(filled).min()
            && steps.values().filter(|rows| filled(rows) > least).count() >= MOST_POINTS / 4
        {
            steps.retain(|_, rows| filled(rows) > least);
        }
        let unit = if study.time == Time::Epochs { steps_per_epoch(runs[0]) } else { 1.0 };
        Self { label, unit, steps: some_of(steps.into_iter().collect(), MOST_POINTS, "steps").0 }
    }

    /// What `pool` makes of the runs' values of `quantity`, at each step that has it.
    fn pooled(
        &self,
        label: &str,
        quantity: impl Fn(&Row) -> Option<f64>,
        pool: impl Fn(&[f64]) -> Option<Mean>,
    ) -> Series {
        let at = |(step, rows): &(usize, Vec<Row>)| {
            let values: Vec<f64> = rows.iter().filter_map(&quantity).collect();
            Some(point(*step as f64 / self.unit, Some(pool(&values)?)))
        };
        let points: Vec<_> = self.steps.iter().filter_map(at).collect();
        Series::new(if points.len() == 1 { Form::Markers } else { Form::Line }, label, points)
    }

    /// The mean over the runs of `quantity`, which lies in `range`.
    pub fn series(
        &self,
        label: &str,
        range: Range,
        quantity: impl Fn(&Row) -> Option<f64>,
    ) -> Series {
        self.pooled(label, quantity, |values| Mean::of(values, range))
    }

    /// The mean of a column of errors, accuracies, losses or distances.
    pub fn line(&self, label: &str, column: &str) -> Series {
        let is_share = column.ends_with("_error") || column.ends_with("_accuracy");
        self.series(label, if is_share { Range::SHARE } else { Range::NON_NEGATIVE }, |row| {
            row.get(column)
        })
    }

    pub fn bound(&self, label: &str, bound: &BoundResult) -> Series {
        self.pooled(label, |row| row.get(&bound.id), |values| Mean::of_bound(values, bound.holds))
    }
}

pub fn figures(study: &Study) -> Vec<Exhibit> {
    learning(study).into_iter().chain(memorization(study)).chain(twins(study)).collect()
}

fn by_step(study: &Study, title: &str, axis: Axis, series: Vec<Series>) -> Panel {
    Panel::new(title, time_axis(study), axis).with_all(series)
}

fn each(curves: &[Curves], column: &str) -> Vec<Series> {
    curves
        .iter()
        .enumerate()
        .map(|(index, curves)| nth(curves.line(&curves.label, column), index))
        .collect()
}

fn learning(study: &Study) -> Option<Exhibit> {
    let (settings, left_out) = some_of(study.settings.iter().collect(), MOST_LINES, "settings");
    let curves: Vec<_> = settings.into_iter().map(|setting| Curves::of(study, setting)).collect();
    let loss = |title, series: Vec<Series>| {
        by_step(study, title, value_axis("loss", heights(&series)), series.clone())
    };
    let error =
        |title, series| by_step(study, title, Axis::linear("error").starting_at(0.0), series);
    let panels = if let [curves] = &curves[..] {
        let both = |name: &str| {
            vec![
                curves.line("training", &format!("train_{name}")).colour(0).dash(Dash::Dashed),
                curves.line("test", &format!("test_{name}")),
            ]
        };
        vec![loss("Loss", both("loss")), error("Error", both("error"))]
    } else {
        vec![
            loss("Training loss", each(&curves, "train_loss")),
            loss("Test loss", each(&curves, "test_loss")),
            error("Training error", each(&curves, "train_error")),
            error("Test error", each(&curves, "test_error")),
        ]
    };
    Exhibit::new(
        "learning-curves",
        "Learning curves",
        format!("On the whole training and test sets, at each evaluation.{left_out}"),
        panels,
    )
}

fn twins(study: &Study) -> Option<Exhibit> {
    // Dashed lines are the limits here.
    let most = 2 * COLOURS;
    let twinned = study.settings.iter().filter(|setting| !setting.value("twin.pairs").is_null());
    let (settings, left_out) = some_of(twinned.collect(), most, "settings with twins");
    let curves: Vec<_> = settings.into_iter().map(|setting| Curves::of(study, setting)).collect();
    let mut distances = each(&curves, "twin_distance");
    for (index, curves) in curves.iter().enumerate() {
        let limit = curves.line("", "twin_distance_bound");
        if !limit.points.is_empty() {
            distances.extend(
                [limit.colour(index), Series::line("limit on the mean, Δ", Vec::<Point>::new())]
                    .map(|series| series.dash(Dash::Dashed)),
            );
        }
    }
    let gap = |row: &Row| Some(row.get("test_loss")? - row.get("train_loss")?);
    let gaps = curves
        .iter()
        .enumerate()
        .map(|(index, curves)| nth(curves.series(&curves.label, Range::ANY, gap), index));
    // A limit may be far above the distances. Without one, a linear axis shows better how they
    // grow.
    let axis = if distances.len() > curves.len() {
        value_axis("‖w − w′‖", heights(&distances))
    } else {
        Axis::linear("‖w − w′‖")
    };
    let panels = vec![
        by_step(study, "Distance", axis, distances),
        by_step(
            study,
            "Normalised distance",
            Axis::linear("‖w − w′‖ / √(‖w‖² + ‖w′‖²)"),
            each(&curves, "twin_normalised_distance"),
        ),
        by_step(
            study,
            "Largest difference in loss",
            Axis::linear("on a test example"),
            each(&curves, "twin_loss_difference"),
        ),
        by_step(study, "Gap", Axis::linear("test loss − training loss"), gaps.collect()),
    ];
    let caption = format!(
        "A twin trains with one example replaced, from the same start, batches and noise. These \
         are means over the pairs.{left_out}"
    );
    Exhibit::new("twins", "Measured stability", caption, panels)
}

fn memorization(study: &Study) -> Option<Exhibit> {
    let noisy = study
        .settings
        .iter()
        .filter(|setting| setting.value("data.label_noise").as_f64() > Some(0.0));
    let (settings, left_out) = some_of(noisy.collect(), MOST_LINES, "settings with label noise");
    let curves: Vec<_> = settings.into_iter().map(|setting| Curves::of(study, setting)).collect();
    let panel = |title, column| {
        by_step(
            study,
            title,
            Axis::linear("training accuracy").starting_at(0.0).ending_at(1.02),
            each(&curves, column),
        )
    };
    let panels = vec![
        panel("Clean examples", "train_clean_accuracy"),
        panel("Corrupted examples", "train_corrupted_accuracy"),
    ];
    let caption = format!(
        "An example is corrupted if the noise changed its label. Only memorizing can get it right \
         more often than by chance.{left_out}"
    );
    Exhibit::new("memorization", "Memorization", caption, panels)
}
