//! The columns of a table.

use super::texts::Texts;

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    /// `None` for a column of numbers. Otherwise each cell is stored as the number of its text.
    pub texts: Option<Box<Texts>>,
    /// What stands beside each of its numbers, such as `kg`.
    pub unit: Option<String>,
    /// Whether the user said what the column holds.
    pub declared: bool,
    /// Whether its name or `data.group` makes it an ID, which is never an input.
    pub is_id: bool,
    /// How many of its cells are missing.
    pub missing: usize,
}

/// Names compare without their case or padding.
pub fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

/// `a`, `b`, `c` and 20 more.
pub fn listed<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    first_few(names.into_iter().map(|name| format!("`{name}`")).collect())
}

/// As [`listed`], for entries that are written out already.
pub fn first_few(names: Vec<String>) -> String {
    match names.split_at_checked(12) {
        Some((first, rest)) if rest.len() > 1 => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

/// `names` as a list to paste into a config.
pub fn as_toml<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    toml::Value::from(names.into_iter().cloned().collect::<Vec<_>>()).to_string()
}
