//! Runs that differ only in their seed, and means over them.

use std::collections::HashMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::bounds::{BoundResult, Classifier, Form, Holds, Standing};
use crate::names::number;
use crate::summary::{Status, Summary};

/// The repeats of one setting. There is at least one.
#[derive(Clone, Debug)]
pub struct Repeats<'a> {
    pub runs: Vec<&'a Summary>,
}

impl<'a> Repeats<'a> {
    /// Groups `summaries`, in the order of each setting's first run.
    pub fn of(summaries: impl IntoIterator<Item = &'a Summary>) -> Vec<Self> {
        let (mut groups, mut places) = (Vec::new(), HashMap::new());
        for summary in summaries {
            let place = *places.entry(&summary.group).or_insert(groups.len());
            if place == groups.len() {
                groups.push(Self { runs: Vec::new() });
            }
            groups[place].runs.push(summary);
        }
        groups
    }

    pub fn finished(&self) -> impl Iterator<Item = &'a Summary> {
        self.runs.iter().copied().filter(|run| run.status == Status::Finished)
    }

    /// The mean over the finished runs that have the quantity.
    pub fn mean(&self, quantity: impl Fn(&Summary) -> Option<f64>) -> Option<Mean> {
        Mean::of(&self.finished().filter_map(quantity).collect::<Vec<_>>())
    }

    /// `None` unless every finished run fitted, since the mean of those that did would flatter.
    pub fn steps_to_fit(&self) -> Option<Mean> {
        self.mean(|run| run.steps_to_fit.map(|steps| steps as f64)).filter(|mean| mean.count == self.finished().count())
    }

    /// Such as `diverged`, or `2 of 5 interrupted`.
    pub fn unfinished(&self) -> String {
        let each = [Status::Diverged, Status::Failed, Status::Interrupted].into_iter().filter_map(|status| {
            match (self.runs.iter().filter(|run| run.status == status).count(), self.runs.len()) {
                (0, _) => None,
                (_, 1) => Some(status.to_string()),
                (count, all) => Some(format!("{count} of {all} {status}")),
            }
        });
        each.collect::<Vec<_>>().join(", ")
    }

    /// Whether the repeats train on one sample, so that their mean is over runs but not over samples.
    pub fn share_one_sample(&self) -> bool {
        self.runs.len() > 1 && self.runs.iter().all(|run| run.sample == self.runs[0].sample)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mean {
    pub value: f64,
    /// Half the width of Student's 95% confidence interval. `None` for a single value.
    pub margin: Option<f64>,
    pub count: usize,
}

impl Mean {
    pub fn of(values: &[f64]) -> Option<Self> {
        let count = values.len() as f64;
        let value = values.iter().sum::<f64>() / count;
        let margin = StudentsT::new(0.0, 1.0, count - 1.0).ok().filter(|_| value.is_finite()).map(|student| {
            let variance = values.iter().map(|each| (each - value).powi(2)).sum::<f64>() / (count - 1.0);
            student.inverse_cdf(0.975) * (variance / count).sqrt()
        });
        (!values.is_empty()).then_some(Self { value, margin, count: values.len() })
    }
}

/// A mean and its margin, as a table shows them.
pub fn cell(mean: Option<Mean>) -> String {
    let Some(Mean { value, margin, .. }) = mean else { return "-".into() };
    match margin.filter(|margin| *margin > 1e-9 * value.abs()) {
        Some(margin) if (0.0005..10.0).contains(&margin) => format!("{} ±{margin:.3}", number(value)),
        Some(margin) => format!("{} ±{margin:.0e}", number(value)),
        None => number(value),
    }
}

pub type Quantity = fn(&Summary) -> Option<f64>;

/// The results that a table of these settings shows, with their titles.
pub fn result_columns(settings: &[Repeats]) -> Vec<(&'static str, Quantity)> {
    let classifies = settings.iter().flat_map(Repeats::finished).all(|run| run.majority_error.is_some());
    let mut columns: Vec<(&str, Quantity)> = if classifies {
        vec![
            ("train error", |run| run.train?.error),
            ("test error", |run| run.test?.error),
            ("gap", Summary::error_gap),
        ]
    } else {
        vec![
            ("train loss", |run| Some(run.train?.loss)),
            ("test loss", |run| Some(run.test?.loss)),
            ("gap", Summary::loss_gap),
        ]
    };
    let published: [(&str, Quantity); 3] = [
        ("paper: train", |run| run.setting("published.train_error")?.as_f64()),
        ("paper: test", |run| run.setting("published.test_error")?.as_f64()),
        ("published certificate", |run| run.setting("published.certificate")?.as_f64()),
    ];
    let anywhere = |quantity: Quantity| settings.iter().any(|setting| setting.mean(quantity).is_some());
    columns.extend(published.into_iter().filter(|&(_, quantity)| anywhere(quantity)));
    columns
}

/// One bound over the repeats of a setting.
pub struct Pooled<'a> {
    /// From the repeat where it has the weakest standing.
    pub weakest: &'a BoundResult,
    pub value: Option<Mean>,
    pub measured: Option<Mean>,
    pub vacuous: bool,
}

impl<'a> Pooled<'a> {
    pub fn of(setting: &Repeats<'a>, id: &str) -> Option<Self> {
        let each = || setting.finished().filter_map(|run| run.bound(id));
        // Repeats may have been evaluated at different δ, and their mean is no surer than the least sure of them.
        let weakest = each().max_by_key(|bound| (bound.standing, bound.term("delta").map(f64::to_bits)))?;
        Some(Self {
            weakest,
            value: setting.mean(|run| run.bound(id)?.value).filter(|_| weakest.standing != Standing::NotApplicable),
            measured: setting.mean(|run| run.bound(id)?.measured),
            vacuous: each().all(BoundResult::says_nothing),
        })
    }

    pub fn says_something(&self) -> bool {
        self.value.is_some() && !self.vacuous
    }
}

/// What a bound limits, in words.
pub fn subject(bound: &BoundResult) -> String {
    let controls = bound.controls;
    match (bound.form, bound.classifier) {
        (Form::Gap, Classifier::Weights) if bound.holds == Holds::Probability => format!("{controls} gap"),
        (Form::Gap, _) => format!("mean {controls} gap"),
        (Form::Risk, Classifier::Weights) => format!("true {controls}"),
        (Form::Risk, Classifier::RunAverage) => format!("mean true {controls}"),
        (Form::Risk, Classifier::Stochastic) => format!("true {controls}, noisy weights"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        // The tabulated 97.5% point for four degrees of freedom is 2.7764.
        let mean = Mean::of(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        assert!(mean.value == 3.0 && (mean.margin.unwrap() - 2.7764 * 0.5f64.sqrt()).abs() < 1e-4);
        assert_eq!(Mean::of(&[2.0]), Some(Mean { value: 2.0, margin: None, count: 1 }));
        assert_eq!(Mean::of(&[]), None);
    }
}
