//! Means over repeats: their intervals, their text, and a test of their sign.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::base::names::{limit, number};
use gengap_bounds::{BoundResult, Controls, Form, Holds};

/// A bound is called refuted only if a true one would look as bad this rarely.
pub(super) const SIGNIFICANCE: f64 = 0.001;

/// The values that a quantity can take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub least: f64,
    pub most: f64,
}

impl Range {
    pub const ANY: Self = Self { least: f64::NEG_INFINITY, most: f64::INFINITY };
    pub const NON_NEGATIVE: Self = Self { least: 0.0, most: f64::INFINITY };
    /// Of an error or an accuracy.
    pub const SHARE: Self = Self { least: 0.0, most: 1.0 };
    pub const ERROR_GAP: Self = Self { least: -1.0, most: 1.0 };

    /// Of the quantity that `bound` limits.
    pub fn limited_by(bound: &BoundResult) -> Self {
        match (bound.controls, bound.form) {
            (Controls::Error, Form::Risk) => Self::SHARE,
            (Controls::Error, Form::Gap) => Self::ERROR_GAP,
            (Controls::Loss, Form::Risk) => Self::NON_NEGATIVE,
            (Controls::Loss, Form::Gap) => Self::ANY,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mean {
    pub value: f64,
    /// Half the width of Student's 95% confidence interval. `None` for a single value.
    pub margin: Option<f64>,
    pub range: Range,
}

impl Mean {
    pub fn of(values: &[f64], range: Range) -> Option<Self> {
        let count = values.len() as f64;
        // Equal values have themselves as their mean, where a sum's rounding could raise a limit.
        let are_equal = values.iter().all(|value| *value == values[0]);
        let value = if are_equal { *values.first()? } else { values.iter().sum::<f64>() / count };
        let margin = match StudentsT::new(0.0, 1.0, count - 1.0) {
            Ok(student) if value.is_finite() => {
                Some(student.inverse_cdf(0.975) * standard_error(values))
            }
            _ => None,
        };
        Some(Self { value, margin, range })
    }

    /// What stands for a bound's `values` over repeats. A bound in expectation limits a mean. The
    /// other kind speaks of each run, and only the largest value is true of them all.
    pub fn of_bound(values: &[f64], holds: Holds) -> Option<Self> {
        match holds {
            Holds::Expectation => Self::of(values, Range::NON_NEGATIVE),
            Holds::Probability => {
                Self::of(&[values.iter().copied().reduce(f64::max)?], Range::NON_NEGATIVE)
            }
        }
    }

    /// The confidence interval, less the values that the quantity cannot take.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let margin = self.margin?;
        Some((
            (self.value - margin).max(self.range.least),
            (self.value + margin).min(self.range.most),
        ))
    }

    /// Such as `0.120 ±0.030`, or `0.120 [0, 0.420]` where `±` would leave the range.
    fn text(&self, write: fn(f64) -> String) -> String {
        let value = write(self.value);
        let margin = match self.margin {
            Some(margin) if margin <= 1e-9 * self.value.abs() => return value,
            Some(margin) if (0.0005..10.0).contains(&margin) => format!("{margin:.3}"),
            Some(margin) => format!("{margin:.0e}"),
            None => return value,
        };
        // It is the rounded numbers that a reader adds up.
        let read = |text: &str| text.parse().unwrap_or(f64::NAN);
        let leaves = read(&value) - read(&margin) < self.range.least
            || read(&value) + read(&margin) > self.range.most;
        match self.interval() {
            Some((low, high)) if leaves => format!("{value} [{}, {}]", number(low), write(high)),
            _ => format!("{value} ±{margin}"),
        }
    }
}

/// The estimated standard deviation of the mean of two or more `values`.
fn standard_error(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (variance / count).sqrt()
}

/// Student's one-sided test, at [`SIGNIFICANCE`], that independent `values` have a positive mean.
pub(super) fn mean_is_above_zero(values: &[f64]) -> bool {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let Ok(student) = StudentsT::new(0.0, 1.0, count - 1.0) else { return false };
    if !mean.is_finite() || mean <= 0.0 {
        return false;
    }
    let spread = standard_error(values);
    // Counts of errors often tie. With no spread to go by, each value is as good as a coin's toss.
    let chance = if spread > 1e-9 * mean { student.sf(mean / spread) } else { 0.5f64.powf(count) };
    chance < SIGNIFICANCE
}

/// A measured mean and its interval, as a table shows them.
pub fn cell(mean: Option<Mean>) -> String {
    mean.map_or("-".into(), |mean| mean.text(number))
}

/// The same for an upper limit, which rounds up.
pub fn limit_cell(mean: Option<Mean>) -> String {
    mean.map_or("-".into(), |mean| mean.text(limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        // The tabulated 97.5% point for four degrees of freedom is 2.7764.
        let mean = Mean::of(&[1.0, 2.0, 3.0, 4.0, 5.0], Range::ANY).unwrap();
        assert!(mean.value == 3.0 && (mean.margin.unwrap() - 2.7764 * 0.5f64.sqrt()).abs() < 1e-4);
        assert_eq!(
            Mean::of(&[2.0], Range::ANY),
            Some(Mean { value: 2.0, margin: None, range: Range::ANY })
        );
        assert_eq!(Mean::of(&[], Range::ANY), None);
    }

    #[test]
    fn an_interval_keeps_to_the_range() {
        // For two values the margin is 12.706 times half their distance.
        assert_eq!(cell(Mean::of(&[0.49, 0.51], Range::SHARE)), "0.500 ±0.127");
        assert_eq!(cell(Mean::of(&[0.01, 0.03], Range::SHARE)), "0.0200 [0, 0.147]");
        assert_eq!(cell(Mean::of(&[0.97, 0.99], Range::SHARE)), "0.980 [0.853, 1.000]");
        assert_eq!(cell(Mean::of(&[0.01, 0.03], Range::ERROR_GAP)), "0.0200 ±0.127");
        assert_eq!(Mean::of(&[0.0, 0.4], Range::ERROR_GAP).unwrap().interval(), Some((-1.0, 1.0)));
        // This margin is inside the range until it is rounded to 0.011.
        assert_eq!(
            cell(Some(Mean { value: 0.0108, margin: Some(0.0106), range: Range::SHARE })),
            "0.0108 [2.00e-4, 0.0214]"
        );
    }
}
