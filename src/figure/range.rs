//! The stretch of values that an axis shows, and the text of its ticks.

use std::sync::Arc;

use kuva::render::layout::TickFormat;
use kuva::render::render_utils::compute_tick_step;

use super::{Axis, Scale};

pub(super) const TICKS: usize = 5;
/// The share of the data's extent that is left free at each end.
const MARGIN: f64 = 0.05;
/// Larger values lie off a linear axis, so that differences between its ends stay finite.
const LARGEST: f64 = 1e300;

/// How values become the coordinates that kuva draws.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mapping {
    Linear,
    /// Kuva's logarithmic axis, which has ticks at 1, 2 and 5.
    Log,
    /// A linear axis of exponents, since kuva's own stops at 1e-10 and labels every decade.
    Exponents,
    /// The first row on top.
    Rows(usize),
}

pub(super) struct Range {
    pub mapping: Mapping,
    /// In kuva's coordinates.
    pub start: f64,
    pub end: f64,
    whole_numbers: bool,
}

impl Range {
    pub fn new(axis: &Axis, values: &[f64]) -> Self {
        let whole_numbers = values.iter().all(|value| value.is_nan() || value.fract() == 0.0);
        let (mapping, (start, end)) = match &axis.scale {
            Scale::Rows(names) => (Mapping::Rows(names.len()), (0.4, names.len() as f64 + 0.6)),
            Scale::Linear => {
                (Mapping::Linear, ends(axis, values, |value| value.clamp(-LARGEST, LARGEST)))
            }
            Scale::Log => match ends(axis, values, f64::log10) {
                (start, end) if end - start < 2.0 && start > -9.0 && end < 9.0 => {
                    // A narrower axis might hold fewer than two ticks.
                    let short = (0.75 - (end - start)).max(0.0) / 2.0;
                    (Mapping::Log, (10f64.powf(start - short), 10f64.powf(end + short)))
                }
                (start, end) => (Mapping::Exponents, (start, end.max(start + 2.0))),
            },
        };
        Self { mapping, start, end, whole_numbers }
    }

    /// Far-off values are drawn in, to keep pixels finite. On a logarithmic axis zero and below lie
    /// under the start.
    pub fn coordinate(&self, value: f64) -> f64 {
        let reach = 100.0 * (self.end - self.start);
        match self.mapping {
            Mapping::Rows(count) => count as f64 - value,
            Mapping::Log => value.clamp(1e-10, LARGEST),
            Mapping::Linear => value.clamp(self.start - reach, self.end + reach),
            Mapping::Exponents => {
                value.max(0.0).log10().clamp(self.start - reach, self.end + reach)
            }
        }
    }

    /// `None` leaves the ticks to kuva.
    pub fn tick_step(&self) -> Option<f64> {
        let step = compute_tick_step(self.start, self.end, TICKS);
        let whole = if step == 2.5 { 2.0 } else { step.max(1.0) };
        match self.mapping {
            Mapping::Exponents => Some(whole),
            Mapping::Linear if self.whole_numbers && self.end - self.start > 2.0 => Some(whole),
            _ => None,
        }
    }

    pub fn tick_format(&self) -> TickFormat {
        match self.mapping {
            Mapping::Exponents if self.start < -4.0 || self.end > 5.0 => {
                TickFormat::Custom(Arc::new(|exponent| {
                    format!("10{}", superscript(exponent.round() as i32))
                }))
            }
            Mapping::Exponents => {
                TickFormat::Custom(Arc::new(|exponent| tick_text(10f64.powf(exponent))))
            }
            _ => TickFormat::Custom(Arc::new(tick_text)),
        }
    }
}

/// The axis's ends after `transform`, which leaves the values that cannot be shown not finite.
fn ends(axis: &Axis, values: &[f64], transform: fn(f64) -> f64) -> (f64, f64) {
    let fixed = |end: Option<f64>| end.map(transform).filter(|end| end.is_finite());
    let start = fixed(axis.start);
    let end = fixed(axis.end);
    let shown = values.iter().filter(|value| value.is_finite()).map(|&value| transform(value));
    let shown = shown.filter(|value| value.is_finite()).chain(start).chain(end);
    let (low, high) =
        shown.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let is_empty = low > high;
    let low = if is_empty { 0.0 } else { start.unwrap_or(low) };
    let high = if is_empty { 1.0 } else { end.unwrap_or(high) };
    let size = low.abs().max(high.abs());
    if high - low <= 1e-4 * size + 1e-200 {
        let room = if size > 1e-200 { size / 4.0 } else { 1.0 };
        return (start.unwrap_or(low - room), high.max(low) + room);
    }
    let margin = MARGIN * (high - low);
    // A vacuous region that is in view needs room for its label, clear of the data.
    let in_view = axis.vacuous_from.map(transform).filter(|&edge| edge < high + margin);
    let top = in_view.map_or(high + margin, |edge| edge.max(high) + 2.0 * margin);
    (start.unwrap_or(low - margin), end.unwrap_or(top))
}

fn tick_text(value: f64) -> String {
    let rounded: f64 = format!("{value:.7e}").parse().unwrap_or(value);
    let plain = rounded == 0.0 || (1e-4..1e6).contains(&rounded.abs());
    if plain { format!("{}", rounded + 0.0) } else { format!("{rounded:e}") }.replace('-', "−")
}

fn superscript(exponent: i32) -> String {
    const DIGITS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    exponent
        .to_string()
        .chars()
        .map(|c| c.to_digit(10).map_or('⁻', |digit| DIGITS[digit as usize]))
        .collect()
}
