//! The page's tables: results, bounds, how well they rank the gap, and the settings that all runs share.

use serde::Serialize;

use super::plotting::some_of;
use super::ranking::kendall_tau;
use super::study::{Setting, Study, distinct};
use crate::bounds::{self, BoundResult, Classifier, Controls, Form, Holds, Standing};
use crate::names::{limit, number};
use crate::repeats::{Mean, Pooled, Range, Repeats, bound_notes, cell, limit_cell, result_columns, subject};
use crate::summary::Summary;

const MOST_ROWS: usize = 500;
/// With more settings than this, each bound gets one row for all of them.
const MOST_LISTED: usize = 12;

#[derive(Serialize)]
pub struct Table {
    title: &'static str,
    caption: String,
    /// Each one's title, and whether it holds numbers.
    columns: Vec<(String, bool)>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A title that starts with `#` is of a column of numbers. Columns that are blank throughout are left out.
    fn new(
        title: &'static str,
        caption: impl Into<String>,
        titles: &[&str],
        mut rows: Vec<Vec<String>>,
    ) -> Option<Self> {
        let used: Vec<bool> =
            (0..titles.len()).map(|column| rows.iter().any(|row| !["", "-"].contains(&&*row[column]))).collect();
        for row in &mut rows {
            let mut used = used.iter();
            row.retain(|_| used.next() == Some(&true));
        }
        let columns = titles
            .iter()
            .zip(used)
            .filter(|&(_, used)| used)
            .map(|(title, _)| (title.replace('#', ""), title.starts_with('#')));
        (!rows.is_empty()).then(|| Self { title, caption: caption.into(), columns: columns.collect(), rows })
    }
}

pub fn results(study: &Study) -> Option<Table> {
    let (settings, left_out) = some_of(study.settings.iter().collect(), MOST_ROWS, "settings");
    let repeats: Vec<Repeats> = settings.iter().map(|setting| setting.repeats.clone()).collect();
    let columns = result_columns(&repeats);
    let row = |(index, Setting { label, repeats, .. }): (usize, &Setting)| {
        let means = columns.iter().map(|(_, cells)| cells[index].clone());
        let fit = repeats.steps_to_fit().map(|mean| format!("{:.0}", mean.value)).unwrap_or_default();
        [label.clone(), repeats.finished().count().to_string()]
            .into_iter()
            .chain(means)
            .chain([fit, repeats.unfinished()])
            .collect()
    };
    let numeric: Vec<String> = columns.iter().map(|(title, _)| format!("#{title}")).collect();
    let titles: Vec<&str> = ["setting", "#runs"]
        .into_iter()
        .chain(numeric.iter().map(String::as_str))
        .chain(["#steps to fit", "not finished"])
        .collect();
    let sentences = [
        (
            repeats.iter().any(|repeats| repeats.runs.len() > 1),
            "Measured numbers are means over the finished repeats. ±, brackets, whiskers and bands \
             are 95% confidence intervals, less the values that a quantity cannot take.",
        ),
        (
            repeats.iter().any(Repeats::share_one_sample),
            "The repeats share one training sample, so the intervals cover the runs' randomness but not the sample's.",
        ),
        (study.runs().any(|run| run.test_size == 0), "Without a test set there is no measured gap."),
    ];
    let caption: Vec<&str> =
        sentences.into_iter().filter_map(|(applies, sentence)| applies.then_some(sentence)).collect();
    Table::new("Results", caption.join(" ") + &left_out, &titles, settings.into_iter().enumerate().map(row).collect())
}

/// A chance of failure, which is a limit too, without the zeros that would follow 0.05.
fn level(delta: f64) -> String {
    let text = limit(delta);
    if text.contains('e') { text } else { text.trim_end_matches('0').to_owned() }
}

fn holds(bound: &BoundResult) -> String {
    match (bound.holds, bound.term("delta")) {
        (Holds::Expectation, _) => "in expectation".into(),
        (Holds::Probability, Some(delta)) => format!("at δ = {}", level(delta)),
        (Holds::Probability, None) => "with probability 1 − δ".into(),
    }
}

/// A bound in each setting that has a finished run.
fn everywhere<'a>(study: &'a Study, id: &'a str) -> impl Iterator<Item = (&'a Setting<'a>, Pooled<'a>)> {
    study.settings.iter().filter_map(move |setting| Some((setting, Pooled::of(&setting.repeats, id)?)))
}

pub fn bounds(study: &Study) -> Option<Table> {
    let mut caption = "A bound at level δ fails for at most that share of samples and runs. One in expectation limits a mean, so a single \
        run may exceed it. An estimate rests on something that the run observed but did not enforce.".to_owned();
    let repeats: Vec<Repeats> = study.settings.iter().map(|setting| setting.repeats.clone()).collect();
    for note in bound_notes(&repeats) {
        caption += &format!(" {note}");
    }
    let mut rows = Vec::new();
    if study.settings.len() <= MOST_LISTED {
        for setting in &study.settings {
            for pooled in Pooled::all(&setting.repeats).into_iter().filter(|pooled| pooled.value.is_some()) {
                let label = if study.settings.len() > 1 { setting.label.clone() } else { String::new() };
                let weakest = pooled.weakest;
                rows.push(vec![
                    label,
                    weakest.id.clone(),
                    subject(weakest),
                    limit_cell(pooled.value),
                    cell(pooled.measured),
                    pooled.verdict(),
                    holds(weakest),
                ]);
            }
        }
        return Table::new(
            "Bounds",
            caption,
            &["setting", "bound", "on the", "#at most", "#measured", "standing", "holds"],
            rows,
        );
    }
    for bound in bounds::ALL {
        let applicable: Vec<Pooled> =
            everywhere(study, bound.id).map(|(_, pooled)| pooled).filter(|pooled| pooled.value.is_some()).collect();
        let Some(Pooled { weakest: first, .. }) = applicable.first() else { continue };
        let range = |mean: fn(&Pooled) -> Option<Mean>, write: fn(f64) -> String| {
            let values = || applicable.iter().filter_map(mean).map(|mean| mean.value);
            let ends = values().reduce(f64::min).into_iter().chain(values().reduce(f64::max)).map(write);
            distinct(ends).join(" to ")
        };
        let count = |test: fn(&Pooled) -> bool| applicable.iter().filter(|pooled| test(pooled)).count().to_string();
        rows.push(vec![
            first.id.clone(),
            subject(first),
            range(|pooled| pooled.value, limit),
            range(|pooled| pooled.measured, number),
            count(|pooled| pooled.standing == Standing::Certified),
            count(|pooled| pooled.standing == Standing::Estimate),
            count(|pooled| pooled.is_refuted()),
            count(|pooled| pooled.vacuous),
            count(|pooled| pooled.is_only_trivial()),
        ]);
    }
    caption += " The last columns count settings; bounds.csv has each run.";
    Table::new(
        "Bounds",
        caption,
        &["bound", "on the", "#at most", "#measured", "#certified", "#estimate", "#refuted", "#vacuous", "#trivial"],
        rows,
    )
}

/// Each bound that is refuted, in each setting where it is.
pub fn refuted(study: &Study) -> Option<Table> {
    let mut rows = Vec::new();
    for setting in &study.settings {
        for pooled in Pooled::all(&setting.repeats).into_iter().filter(Pooled::is_refuted) {
            let id = pooled.weakest.id.clone();
            rows.push(vec![setting.label.clone(), id, pooled.verdict(), pooled.reason.unwrap_or_default()]);
        }
    }
    let caption = "The test set contradicts these bounds: do not rely on them.";
    Table::new("Refuted bounds", caption, &["setting", "bound", "standing", "reason"], rows)
}

/// The bound as one on the gap of the classifier that it describes, and that gap.
fn as_gap(run: &Summary, id: &str) -> Option<(f64, f64)> {
    let bound = run.bound(id)?;
    let trained = match (bound.form, bound.controls) {
        (Form::Gap, _) => 0.0,
        // Noisy weights have a training error of their own. The plain one counts no repeated row
        // as a mistake.
        (Form::Risk, Controls::Error) if bound.classifier == Classifier::Stochastic => {
            bound.term("plain_train_error").or(bound.term("train_error"))?
        }
        (Form::Risk, Controls::Error) => run.train?.error?,
        (Form::Risk, Controls::Loss) => run.train?.loss,
    };
    Some((bound.value? - trained, bound.measured? - trained))
}

pub fn ranking(study: &Study) -> Option<Table> {
    let row = |id: &str| {
        let pair = |Setting { repeats, .. }: &Setting| {
            Some((
                repeats.mean_in(Range::ANY, |run| Some(as_gap(run, id)?.0))?.value,
                repeats.mean_in(Range::ANY, |run| Some(as_gap(run, id)?.1))?.value,
            ))
        };
        let pairs: Vec<_> = study.settings.iter().filter_map(pair).collect();
        let (tau, remark) = match kendall_tau(&pairs) {
            Some(tau) => (format!("{tau:+.2}"), ""),
            None if pairs.iter().all(|pair| pair.1 as f32 == pairs[0].1 as f32) => {
                (String::new(), "the gap never changes")
            }
            None => (String::new(), "the same in every setting"),
        };
        let remark = match everywhere(study, id).filter(|(_, pooled)| pooled.is_refuted()).count() {
            0 => remark.to_owned(),
            refuted if remark.is_empty() => format!("REFUTED in {refuted} of the settings"),
            refuted => format!("REFUTED in {refuted} of the settings; {remark}"),
        };
        (pairs.len() > 1).then(|| vec![id.to_owned(), pairs.len().to_string(), tau, remark])
    };
    let caption = "Kendall's τ between each bound and the measured gap, over the settings' means: +1 \
        if the bound puts them in the same order, and −1 if in the opposite one. A bound on the \
        true error has the training error taken off. For noisy weights, both that error and the \
        gap are their own.";
    let rows = bounds::ALL.iter().filter_map(|bound| row(bound.id)).collect();
    Table::new("How well each bound ranks the gap", caption, &["bound", "#settings", "#Kendall's τ", "remark"], rows)
}

/// Why a bound is not certified, for each standing that it has somewhere.
pub fn reasons(study: &Study) -> Option<Table> {
    let mut rows = Vec::new();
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
            rows.push(vec![
                bound.id.to_owned(),
                standing.to_string(),
                place,
                pooled.reason.clone().unwrap_or_default(),
            ]);
        }
    }
    Table::new("Why the others are not certified", "", &["bound", "standing", "only in", "reason"], rows)
}

pub fn shared_settings(study: &Study) -> Option<Table> {
    let shared = study.settings[0]
        .config
        .iter()
        .filter(|&(key, value)| study.settings.iter().all(|setting| setting.value(key) == value));
    let rows =
        shared.map(|(key, value)| vec![key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)]);
    Table::new("Settings of every run", "Each run's config.toml has the rest.", &["key", "value"], rows.collect())
}
