//! Names for runs and their folders.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

/// Leaves room for the seed and a suffix within the 255 bytes that file systems allow.
const LONGEST: usize = 180;

/// A case and the values of the swept keys, such as `wide,label_noise=0.5`. Empty if there is
/// neither.
pub fn label(case: Option<&str>, swept: &Map<String, Value>) -> String {
    let leaf = |key: &'_ str| key.rsplit('.').next().unwrap_or_default().to_owned();
    let settings = swept.iter().map(|(key, value)| {
        let ambiguous = leaf(key) == "seed"
            || swept.keys().filter(|other| leaf(other) == leaf(key)).count() > 1;
        format!("{}={}", if ambiguous { key.clone() } else { leaf(key) }, short(value))
    });
    case.map(str::to_owned).into_iter().chain(settings).collect::<Vec<_>>().join(",")
}

/// A value without commas, quotes or brackets.
pub fn short(value: &Value) -> String {
    match value {
        Value::String(text) => {
            Path::new(text).file_name().map_or(text.clone(), |name| name.to_string_lossy().into())
        }
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items
            .iter()
            .map(short)
            .collect::<Vec<_>>()
            .join(if items[0].is_number() { "x" } else { "+" }),
        Value::Object(entries) => entries.values().map(short).collect::<Vec<_>>().join("_"),
        other => other.to_string(),
    }
}

pub fn folder(label: &str, seed: u64) -> String {
    if label.is_empty() {
        format!("seed={seed}")
    } else {
        format!("{},seed={seed}", safe_for_files(label))
    }
}

/// `runs/NAME`, for the experiment of that name.
pub fn default_folder(name: &str) -> PathBuf {
    std::iter::once("runs".to_owned()).chain(name.split('/').map(safe_for_files)).collect()
}

/// `text` as one component of a path that is neither hidden nor special on any system.
pub fn safe_for_files(text: &str) -> String {
    let kept = text.char_indices().take_while(|&(index, _)| index < LONGEST);
    let replaced = kept.map(|(index, letter)| match letter {
        '/' | '\\' | ':' | '*' | '?' | '"' | '<' | '>' | '|' => '_',
        '.' | '-' if index == 0 => '_',
        _ if letter.is_control() => '_',
        _ => letter,
    });
    if text.is_empty() { "_".into() } else { replaced.collect() }
}

/// `text` with its control characters spelt out, so that it cannot move a terminal's cursor or
/// break a line.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|letter| {
            if letter.is_control() {
                letter.escape_default().collect()
            } else {
                String::from(letter)
            }
        })
        .collect()
}

/// A result to about three figures.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        0.1..10.0 => format!("{value:.3}"),
        0.001..0.1 => format!("{value:.4}"),
        10.0..1000.0 => format!("{value:.1}"),
        _ => format!("{value:.2e}"),
    }
}

/// Such as `120 MB`.
pub fn bytes(bytes: f64) -> String {
    match bytes {
        ..1e9 => format!("{:.0} MB", (bytes / 1e6).ceil()),
        ..1e12 => format!("{:.1} GB", bytes / 1e9),
        _ => format!("{:.1} TB", bytes / 1e12),
    }
}

/// An upper limit to about three figures. It is rounded up, so that the printed claim holds too.
pub fn limit(value: f64) -> String {
    rounded_up(value, number)
}

/// What `nearest` writes for `value`, raised by one in its last digit if it came out lower.
pub(crate) fn rounded_up(value: f64, nearest: fn(f64) -> String) -> String {
    let text = nearest(value);
    let shown: f64 = text.parse().unwrap_or(value);
    if shown >= value || value.is_nan() {
        return text;
    }
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32);
    let last_place = exponent.parse().unwrap_or(0) - decimals;
    // A power of ten is read from text, since `powi` underflows before the smallest floats.
    let unit = format!("1e{last_place}").parse().unwrap_or(f64::INFINITY);
    nearest(shown.max(f64::MIN) + unit)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_limit_rounds_up_in_every_range() {
        for (value, text) in [
            (0.0, "0"),
            (0.25, "0.250"),
            (0.1, "0.100"),
            (0.1231, "0.124"),
            (0.01231, "0.0124"),
            (0.9991, "1.000"),
            (12.31, "12.4"),
            (999.91, "1.00e3"),
            (1231.0, "1.24e3"),
            (1.231e-7, "1.24e-7"),
            (9.991e-7, "1.00e-6"),
            (-0.1239, "-0.123"),
            (f64::INFINITY, "inf"),
        ] {
            assert_eq!(limit(value), text);
        }
        for value in (0..20_000).map(f64::from_bits).chain([1.791e308, f64::MAX, f64::MIN]) {
            assert!(limit(value).parse::<f64>().unwrap() >= value, "{value:e}");
        }
    }

    proptest! {
        #[test]
        fn a_limit_is_within_a_last_digit_above(value in 1.0..10.0, exponent in -8..8, far: bool) {
            let value = value * 10f64.powi(if far { 37 * exponent } else { exponent });
            let shown: f64 = limit(value).parse().unwrap();
            let most = if (0.001..0.01).contains(&value) { value + 1e-4 } else { 1.01 * value };
            prop_assert!(value <= shown && shown <= most, "{value} as {shown}");
        }
    }
}
