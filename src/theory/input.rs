//! Reads and checks the numbers that topics are given.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use crate::base::error::{Result, bad_input};
use crate::settings::Allowed;

/// Beyond this a float no longer holds every whole number.
pub(super) const MOST: usize = 1_000_000_000_000_000;
pub(super) const TRIALS: RangeInclusive<usize> = 1..=1_000_000;

/// Parses a whole number, which may be written as `1e6`.
pub(super) fn whole(text: &str) -> Result<usize, &'static str> {
    let number = text.parse::<f64>().ok().filter(|number| number.fract() == 0.0 && *number >= 0.0);
    number.map(|number| number as usize).ok_or("it must be a whole number, such as 500 or 1e6")
}

pub(super) fn check(flag: &str, value: f64, allowed: Allowed) -> Result<()> {
    match allowed.refuse(value) {
        Some(wanted) => bad_input!("--{flag} must be {wanted}"),
        None => Ok(()),
    }
}

pub(super) fn check_range<T: PartialOrd + Debug>(
    flag: &str,
    value: T,
    allowed: RangeInclusive<T>,
) -> Result<()> {
    if !allowed.contains(&value) {
        bad_input!("--{flag} must be from {:?} to {:?}", allowed.start(), allowed.end());
    }
    Ok(())
}

/// `ln(factor/δ)` must stay finite.
pub(super) fn check_delta(delta: f64) -> Result<()> {
    check("delta", delta, Allowed::Fraction)?;
    check_range("delta", delta, 1e-250..=1.0)
}
