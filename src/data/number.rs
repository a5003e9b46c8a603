//! Numbers as spreadsheets write them: with either decimal mark, grouped digits, a unit and a sign.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// What a cell of a table holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// Never NaN, but it may be infinite.
    Number(f64),
    /// Such as `1,234` in a file that does not show its decimal mark.
    Ambiguous,
    Missing,
    Text,
}

const MISSING: [&str; 9] = ["", "na", "n/a", "#n/a", "<na>", "null", "?", "-", "."];

impl DecimalMark {
    /// Most cells are a few digits. Up to 15 of them are exact in f64, so one division rounds
    /// correctly.
    #[inline]
    fn read_short(self, text: &str) -> Option<f64> {
        let mark = if self == Self::Point { b'.' } else { b',' };
        let negative = text.starts_with('-');
        let digits =
            Some(&text.as_bytes()[usize::from(negative)..]).filter(|digits| digits.len() <= 15)?;
        let mut value = 0_i64;
        let mut divisor = 1_i64;
        let mut step = 1;
        for &byte in digits {
            match byte {
                b'0'..=b'9' => {
                    (value, divisor) = (10 * value + i64::from(byte - b'0'), divisor * step)
                }
                _ if byte == mark && step == 1 => step = 10,
                _ => return None,
            }
        }
        let sign = 1 - 2 * i64::from(negative);
        digits.last()?.is_ascii_digit().then(|| (sign * value) as f64 / divisor as f64)
    }

    fn read(self, text: &str) -> Option<f64> {
        let opposite = if self == Self::Point { Self::Comma } else { Self::Point };
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        if let Some(number) = self.read_short(text) {
            return Some(number);
        } else if opposite.read_short(text).is_some() && text.chars().nth_back(3) != Some(other) {
            // The other mark could only group digits, in threes.
            return None;
        }
        let text: String = text.nfkc().filter(|letter| !"$€£%".contains(*letter)).collect();
        let text = text.trim().replace('−', "-");
        // Accountants put a negative number in brackets, or its sign last.
        let negative = text
            .strip_prefix('(')
            .and_then(|text| text.strip_suffix(')'))
            .or(text.strip_suffix('-'));
        let text = negative.map_or_else(|| text.clone(), |size| format!("-{size}"));
        let (whole, fraction) = text.split_once(mark).unwrap_or((&text, ""));
        let groups: Vec<&str> = whole.split([other, ' ', '\'']).collect();
        let lead = groups[0].trim_start_matches(['-', '+']);
        let in_threes = (1..=3).contains(&lead.len())
            && !lead.starts_with('0')
            && groups[1..]
                .iter()
                .all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
        let point = if fraction.is_empty() { "" } else { "." };
        (groups.len() == 1 || in_threes)
            .then(|| format!("{}{point}{fraction}", groups.concat()).parse().ok())?
    }

    /// The mark that `text` can only be read with.
    pub(super) fn shown_by(text: &str) -> Option<Self> {
        match text.contains(['.', ',']).then(|| (Self::Point.read(text), Self::Comma.read(text)))? {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}

impl Cell {
    /// `mark` decides where `text` can be read both ways.
    #[inline]
    pub fn read(text: &str, mark: Option<DecimalMark>) -> Self {
        mark.and_then(|mark| mark.read_short(text))
            .map_or_else(|| Self::read_any(text.trim(), mark), Self::Number)
    }

    fn read_any(text: &str, mark: Option<DecimalMark>) -> Self {
        match Self::plain(text, mark) {
            Some(number) if number.is_nan() => Self::Missing,
            Some(number) => Self::Number(number),
            None if MISSING.iter().any(|missing| missing.eq_ignore_ascii_case(text)) => {
                Self::Missing
            }
            None if !text.contains(char::is_numeric) => Self::Text,
            None => match (DecimalMark::Point.read(text), DecimalMark::Comma.read(text), mark) {
                (Some(point), Some(comma), None) if point != comma => Self::Ambiguous,
                (_, Some(number), Some(DecimalMark::Comma))
                | (Some(number), _, _)
                | (_, Some(number), _) => Self::Number(number),
                (None, None, _) => Self::Text,
            },
        }
    }

    /// A bare number, read without allocating.
    fn plain(text: &str, mark: Option<DecimalMark>) -> Option<f64> {
        if mark == Some(DecimalMark::Point) {
            return text.parse().ok();
        }
        if text.contains('.') {
            return None;
        }
        let mut buffer = [0; 32];
        let copy = buffer.get_mut(..text.len())?;
        let swap = |byte| if byte == b',' && mark.is_some() { b'.' } else { byte };
        copy.iter_mut().zip(text.bytes()).for_each(|(to, byte)| *to = swap(byte));
        str::from_utf8(copy).ok()?.parse().ok()
    }
}

/// Currencies that are written before their number, besides those that any number may have.
const CURRENCIES: [&str; 12] =
    ["USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD", "INR", "R$", "¥", "₹", "₩"];

/// The number and the unit of a cell such as `12.5 kg`, `20°C` or `USD 30`.
pub(super) fn split_unit(text: &str) -> Option<(&str, &str)> {
    let text = text.trim();
    let priced =
        CURRENCIES.iter().find_map(|unit| Some((text.strip_prefix(unit)?, &text[..unit.len()])));
    let (number, unit) = match priced {
        Some(priced) => priced,
        None => text
            .split_at(text.find(|letter: char| letter.is_alphabetic() || "°¥₹₩".contains(letter))?),
    };
    // A digit may end a unit, as in m2, but one within it is part of a code or a date.
    let letters =
        unit.strip_suffix(['2', '3']).filter(|letters| letters.ends_with('m')).unwrap_or(unit);
    let is_unit =
        !letters.contains(|letter: char| letter.is_ascii_digit()) && unit.chars().count() <= 12;
    let is_number = matches!(Cell::read(number, None), Cell::Number(_) | Cell::Ambiguous);
    (is_unit && is_number && !number.ends_with('-')).then_some((number.trim(), unit))
}
