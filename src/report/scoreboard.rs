//! How well each bound and each measure follows the gap from one setting to another.

use gengap_bounds::{self as bounds, Classifier, Controls, Form, Standing};
use serde::Serialize;

use super::Exhibit;
use super::kendall::kendall_tau;
use super::plotting::{some_of, value_axis, without_dust};
use super::study::{LEVEL_KEYS, NamedSetting, Study};
use crate::analysis::{Cell, Pooled, Table};
use crate::figure::{self, Axis, Panel, Series};
use crate::plan::measures;
use crate::store::Summary;

pub const CAPTION: &str = "τ is Kendall's, over the settings' means: +1 if it puts them in the order \
    of their gaps, and −1 if in the opposite one. Granulated τ compares only settings that differ in \
    one key. The worst sign error is the largest share of pairs of seeds, over such pairs of \
    settings, in which it moves against the gap. A bound on the true error has the training error \
    taken off.";
/// Every pair of these is compared, so a larger sweep is represented by an even sample.
const MOST_COMPARED_SETTINGS: usize = 40;
const MOST_COMPARED_SEEDS: usize = 30;
const MOST_POINTS: usize = 300;

/// How well one bound or measure follows the gap.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// Such as `sgld-certificate` or `distance`.
    pub id: &'static str,
    /// Whether it is a bound, and no mere measure.
    pub is_bound: bool,
    /// How many settings have a value for it.
    pub settings: usize,
    /// Kendall's τ-b over those. `None` if it or the gap never changes.
    pub tau: Option<f64>,
    /// The mean of τ along each swept key.
    pub granulated_tau: Option<f64>,
    /// From 0 to 1, where a half is no better than a coin.
    pub worst_sign_error: Option<f64>,
    /// What else a reader should know, if anything.
    pub remark: String,
    /// Each setting's mean, and its mean gap.
    #[serde(skip)]
    points: Vec<(f64, f64)>,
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

/// What is scored.
#[derive(Clone, Copy)]
struct Contender {
    id: &'static str,
    is_bound: bool,
}

/// A contender's value and the gap, in each finished run of one setting.
struct Trials {
    pairs: Vec<(f64, f64)>,
    /// Of the mean gap.
    variance: f64,
}

impl Contender {
    fn trials(self, setting: &NamedSetting) -> Option<Trials> {
        let of = |run: &Summary| match self.is_bound {
            true => as_gap(run, self.id),
            false => run.measure(self.id).zip(run.error_gap().or(run.loss_gap())),
        };
        let pairs: Vec<_> = setting.repeats.finished().filter_map(of).collect();
        let count = pairs.len() as f64;
        let mut trials = Trials { pairs, variance: 0.0 };
        let (_, gap) = trials.means();
        trials.variance = match trials.pairs[..] {
            [] => return None,
            // One run shows no spread, but its test set has that of so many coins.
            [_] => {
                let run = setting.repeats.finished().next()?;
                run.test?.error.map_or(0.0, |error| error * (1.0 - error) / run.test_size as f64)
            }
            _ => {
                trials.pairs.iter().map(|pair| (pair.1 - gap).powi(2)).sum::<f64>()
                    / (count - 1.0)
                    / count
            }
        };
        Some(trials)
    }

    /// `lines` has, for each swept key, the lists of settings that differ in it alone.
    fn score(self, study: &Study, lines: &[Vec<Vec<&NamedSetting>>]) -> Option<Score> {
        let points: Vec<_> =
            study.settings.iter().filter_map(|it| Some(self.trials(it)?.means())).collect();
        if points.len() < 2 {
            return None;
        }
        let mut by_key = Vec::new();
        let mut sign_errors = Vec::new();
        for lines in lines {
            let mut taus = Vec::new();
            for line in lines {
                let line: Vec<Trials> =
                    line.iter().filter_map(|setting| self.trials(setting)).collect();
                let means: Vec<_> = line.iter().map(Trials::means).collect();
                // What does not move while the gap does has explained none of it.
                taus.extend(gap_changes(&means).then(|| kendall_tau(&means).unwrap_or(0.0)));
                let (line, _) = some_of(line, MOST_COMPARED_SETTINGS, "");
                for (place, one) in line.iter().enumerate() {
                    sign_errors
                        .extend(line[..place].iter().filter_map(|other| one.sign_error(other)));
                }
            }
            by_key.extend(mean(&taus));
        }
        let tau = kendall_tau(&points);
        Some(Score {
            id: self.id,
            is_bound: self.is_bound,
            settings: points.len(),
            tau,
            granulated_tau: mean(&by_key),
            worst_sign_error: sign_errors.into_iter().reduce(f64::max),
            remark: self.remark(study, tau, &points),
            points,
        })
    }

    fn remark(self, study: &Study, tau: Option<f64>, points: &[(f64, f64)]) -> String {
        let is_refuted = |setting: &&NamedSetting| {
            Pooled::of(&setting.repeats, self.id).is_some_and(|it| it.standing == Standing::Refuted)
        };
        let refuted = study.settings.iter().filter(is_refuted).count();
        let mut remarks =
            Vec::from_iter((refuted > 0).then(|| format!("REFUTED in {refuted} of the settings")));
        if !gap_changes(points) {
            remarks.push("the gap never changes".into());
        } else if tau.is_none() {
            remarks.push("the same in every setting".into());
        }
        remarks.join("; ")
    }
}

fn gap_changes(points: &[(f64, f64)]) -> bool {
    points.iter().any(|point| point.1 as f32 != points[0].1 as f32)
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

impl Trials {
    fn means(&self) -> (f64, f64) {
        let (values, gaps): (Vec<f64>, Vec<f64>) = self.pairs.iter().copied().unzip();
        (mean(&values).unwrap_or(f64::NAN), mean(&gaps).unwrap_or(f64::NAN))
    }

    /// `None` if the two gaps are within two standard errors.
    fn sign_error(&self, other: &Self) -> Option<f64> {
        if (self.means().1 - other.means().1).abs() <= 2.0 * (self.variance + other.variance).sqrt()
        {
            return None;
        }
        let mut errors = Vec::new();
        for one in self.pairs.iter().take(MOST_COMPARED_SEEDS) {
            for other in other.pairs.iter().take(MOST_COMPARED_SEEDS) {
                let is_tied = one.0 as f32 == other.0 as f32;
                let is_opposite = (one.0 - other.0) * (one.1 - other.1) < 0.0;
                errors.push(if is_tied { 0.5 } else { f64::from(is_opposite) });
            }
        }
        mean(&errors)
    }
}

/// The best first.
pub fn scores(study: &Study) -> Vec<Score> {
    let keys = study.keys().into_iter().filter(|key| !LEVEL_KEYS.contains(key));
    let lines: Vec<Vec<_>> = keys
        .map(|key| study.slices(key).into_iter().map(|slice| slice.settings).collect())
        .collect();
    let bounds = bounds::ALL.iter().map(|bound| Contender { id: bound.id, is_bound: true });
    let measures =
        measures::ALL.iter().map(|measure| Contender { id: measure.id, is_bound: false });
    let mut scores: Vec<Score> =
        bounds.chain(measures).filter_map(|it| it.score(study, &lines)).collect();
    scores.sort_by(|one, other| other.tau.unwrap_or(0.0).total_cmp(&one.tau.unwrap_or(0.0)));
    scores
}

pub fn table(scores: &[Score]) -> Table {
    let titles =
        ["name", "kind", ">settings", ">τ", ">granulated τ", ">worst sign error", "remark"];
    let mut table = Table::titled(titles);
    let signed = |tau: Option<f64>| Cell::optional(tau.map(|tau| format!("{tau:+.2}")));
    for score in scores {
        table.row([
            Cell::link(score.id),
            Cell::from(if score.is_bound { "bound" } else { "measure" }),
            Cell::value(score.settings),
            signed(score.tau),
            signed(score.granulated_tau),
            Cell::optional(score.worst_sign_error.map(|share| format!("{share:.2}"))),
            Cell::from(&score.remark),
        ]);
    }
    table
}

/// A scatter plot for each, if there are settings enough to show a trend.
pub fn figure(scores: &[Score]) -> Option<Exhibit> {
    let panel = |score: &Score| {
        let (points, _) = some_of(score.points.clone(), MOST_POINTS, "");
        let points =
            points.into_iter().map(|(value, gap)| (without_dust(value), without_dust(gap)));
        let form = if score.settings > 40 { figure::Form::Dots } else { figure::Form::Markers };
        let label = if score.is_bound { "the bound on the gap" } else { "the measure" };
        let across = value_axis(label, points.clone().map(|(value, _)| value));
        let tau = score.tau.map_or(String::new(), |tau| format!(", τ = {tau:+.2}"));
        Panel::new(format!("{}{tau}", score.id), across, Axis::linear("gap"))
            .with(Series::new(form, "", points).colour(usize::from(score.is_bound)))
    };
    let panels = scores.iter().filter(|score| score.settings > 2).map(panel).collect();
    Exhibit::new(
        "scoreboard",
        "Each bound and measure against the gap",
        "A point for each setting.",
        panels,
    )
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::*;
    use crate::analysis::repeats_with;

    #[test]
    fn a_measure_that_follows_one_key_and_opposes_another() {
        // The gap rises with both keys. The measure follows the first, and falls with the second
        // but for one seed.
        let mut runs = Vec::new();
        for (first, second, seed) in (0..8).map(|at| (at / 4, at / 2 % 2, at % 2)) {
            let mut run = repeats_with("holdout", &[(Standing::Certified, 0.9, 0.2)]).remove(0);
            run.group = format!("group {first}{second}");
            run.config["seed"] = json!(seed);
            run.config["model"] = json!({ "a": first, "b": second });
            run.swept = json!({ "model.a": first, "model.b": second }).as_object().unwrap().clone();
            run.test.as_mut().unwrap().error =
                Some(0.2 + f64::from(200 * first + 100 * second + seed) / 1e3);
            run.measures.insert("norm".into(), json!(100 * first - 4 * second + 5 * seed));
            runs.push(run);
        }
        let scores = scores(&Study::new(Path::new(""), &Vec::from_iter(&runs)));
        let norm = scores.iter().find(|score| score.id == "norm").unwrap();
        assert!((norm.tau.unwrap() - 1.0 / 3.0).abs() < 1e-12);
        assert_eq!((norm.granulated_tau, norm.worst_sign_error), (Some(0.0), Some(0.75)));
    }
}
