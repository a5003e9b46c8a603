//! Looks for owners that no group accounts for: in a column of any name, in a part of an ID, in
//! several columns together, or in near-copies.
//!
//! This reads the labels of counted rows. So it may withhold a certificate, and must do no more.

use std::collections::HashMap;

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::columns::Column;
use super::formats::Rows;
use super::ids::{are_whole, count_distinct, parts_of, words};
use super::likeness::{
    LEAST_PAIRS, Pairs, count_traits, has_near_copies, label_changes, neighbours,
};
use crate::base::random::Stream;

/// With fewer owners than this, a column may well be an ordinary category.
const LEAST_OWNERS: usize = 8;
/// With this many, weaker evidence will do.
const MANY_OWNERS: usize = 21;
/// Two columns of one key are at most this far apart.
const MOST_APART: usize = 2;
/// An owner is looked for among this many of an ID's first parts.
const MOST_PARTS: usize = 10;

/// One way to read an owner off each row.
struct Candidate {
    /// Completes "rows that share".
    what: String,
    /// The columns that it is read from.
    columns: Vec<usize>,
    is_whole_column: bool,
    /// Whether keys that are close in size stand for values that are alike.
    is_ordered: bool,
    /// NaN for a row that has none.
    keys: Vec<f64>,
}

/// The candidates that act as owners, if each row is taken to stand alone.
#[derive(Default)]
pub struct Suspects {
    candidates: Vec<Candidate>,
    /// Whether [`has_near_copies`] holds.
    has_copies: bool,
    /// For each column, its cells in the first rows.
    cells: Vec<Vec<f64>>,
}

impl Suspects {
    pub fn find(rows: &Rows, cells: Vec<Vec<f64>>) -> Self {
        let alone = (0..cells.len())
            .into_par_iter()
            .flat_map_iter(|at| in_one_column(rows, at, &cells[at]));
        let together = sets_of_columns(rows, &cells)
            .into_par_iter()
            .map(|columns| in_several_columns(rows, columns, &cells));
        let acts =
            |candidate: &Candidate| candidate.acts_as_owner(rows, &cells, |row| Some(row as u32));
        let (candidates, has_copies) = rayon::join(
            || alone.chain(together).filter(acts).collect(),
            || has_near_copies(rows, &cells, |row| Some(row as u32)),
        );
        let suspects = Self { candidates, has_copies, cells };
        if suspects.is_empty() { Self::default() } else { suspects }
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty() && !self.has_copies
    }

    /// What to ask the user, if one of them still acts as an owner across groups.
    ///
    /// `group` gives each row's group, or `None` to pass the row over.
    pub fn question(&self, rows: &Rows, group: impl Fn(usize) -> Option<u32>) -> Option<String> {
        let acts = |candidate: &&Candidate| candidate.acts_as_owner(rows, &self.cells, &group);
        let (finding, has_column) = match self.candidates.iter().find(acts) {
            Some(owner) => {
                (format!("rows that share {} are alike", owner.what), owner.is_whole_column)
            }
            None if self.has_copies && has_near_copies(rows, &self.cells, &group) => {
                ("many rows are near-copies of others".into(), false)
            }
            None => return None,
        };
        let remedy = if has_column { "" } else { "give the owner a column and " };
        Some(format!(
            "{finding}, as one owner's rows would be, so {remedy}name it in \
             data.group, or set data.group = false if the rows are independent"
        ))
    }
}

/// A column's values, and if it may be an ID, the parts of them.
fn in_one_column(rows: &Rows, at: usize, cells: &[f64]) -> Vec<Candidate> {
    let column = &rows.columns[at];
    let name = &column.name;
    let candidate = |what: String, is_whole_column, keys| Candidate {
        what,
        columns: vec![at],
        is_whole_column,
        is_ordered: column.texts.is_none(),
        keys,
    };
    let mut candidates = Vec::new();
    if column.declared {
        return candidates;
    } else if !column.is_id {
        candidates.push(candidate(format!("a value of `{name}`"), true, cells.to_vec()));
    }
    let mut numbers = cells.to_vec();
    if let Some(texts) = &column.texts {
        let may_be_id = column.is_id || 10 * texts.names.len() > cells.len();
        let text = |&cell: &f64| if cell.is_nan() { None } else { texts.names.get(cell as usize) };
        let split = |cell| text(cell).map_or(Vec::new(), |text| parts_of(text));
        let parts: Vec<_> = if may_be_id { cells.iter().map(split).collect() } else { Vec::new() };
        let most = parts.iter().map(Vec::len).max().unwrap_or(0).min(MOST_PARTS);
        let starts = (1..=most).map(|end| 0..end);
        for range in starts.chain((1..most).map(|place| place..place + 1)) {
            let each = || parts.iter().map(|parts| parts.get(range.clone()));
            let Some((example, cell)) =
                each().zip(cells).find_map(|(part, cell)| part.zip(text(cell)))
            else {
                continue;
            };
            let example = example.last().map_or("", String::as_str);
            let which = if range.len() > 1 { "all up to " } else { "" };
            let what = format!("a part of `{name}`, such as {which}`{example}` in `{cell}`,");
            candidates.push(candidate(what, false, numbered(each())));
        }
        let last_number = |parts: &Vec<String>| parts.last()?.parse().ok();
        numbers = parts.iter().map(|parts| last_number(parts).unwrap_or(f64::NAN)).collect();
    }
    if let Some(keys) = restarts(&numbers) {
        candidates.push(candidate(format!("one count of `{name}` from its start"), false, keys));
    }
    // An owner's number may be followed by that of the visit, with nothing between.
    if column.is_id || 10 * count_distinct(&numbers) > 9 * cells.len() && are_whole(&numbers) {
        for unit in [10.0, 100.0, 1000.0] {
            let keys = numbers.iter().map(|number| (number / unit).floor()).collect();
            let what = format!("the first digits of `{name}`");
            candidates.push(Candidate { is_ordered: true, ..candidate(what, false, keys) });
        }
    }
    candidates
}

/// If `numbers` mostly count up, how often they have started again by each row.
fn restarts(numbers: &[f64]) -> Option<Vec<f64>> {
    let steps = numbers.windows(2).filter(|pair| pair[1] - pair[0] == 1.0).count();
    let counts = numbers.chunk_by(|one, next| one < next).zip(0_u32..);
    let keys = counts.flat_map(|(count, key)| std::iter::repeat_n(f64::from(key), count.len()));
    (3 * steps > 2 * numbers.len()).then(|| keys.collect())
}

/// A number for each different text, in the order that they first appear.
fn numbered<'a>(texts: impl Iterator<Item = Option<&'a [String]>>) -> Vec<f64> {
    let mut numbers = HashMap::new();
    let mut number = |text, row: u32| f64::from(*numbers.entry(text).or_insert(row));
    texts.zip(0..).map(|(text, row)| text.map_or(f64::NAN, |text| number(text, row))).collect()
}

/// Two columns that stand close together, such as a first and a last name, and the columns of one
/// dummy-coded category.
fn sets_of_columns(rows: &Rows, cells: &[Vec<f64>]) -> Vec<Vec<usize>> {
    let pairs =
        (1..=MOST_APART).flat_map(|apart| (apart..cells.len()).map(move |at| vec![at - apart, at]));
    let mut choices: Vec<Vec<usize>> = pairs.collect();
    let mut start = 0;
    for run in rows.columns.chunk_by(|one, next| words(&one.name) == words(&next.name)) {
        if run.len() >= LEAST_OWNERS {
            choices.push((start..start + run.len()).collect());
        }
        start += run.len();
    }
    let is_plain = |(column, cells): (&Column, &Vec<f64>)| {
        !column.declared && !column.is_id && are_whole(cells)
    };
    let is_plain: Vec<bool> = rows.columns.iter().zip(cells).map(is_plain).collect();
    choices.retain(|columns| columns.iter().all(|&at| is_plain[at]));
    choices
}

/// The keys rise as the values do, those of the first column first.
fn in_several_columns(rows: &Rows, columns: Vec<usize>, cells: &[Vec<f64>]) -> Candidate {
    let values = |row: usize| columns.iter().map(move |&at| cells[at][row] as i64);
    let mut order: Vec<usize> = (0..cells[0].len()).collect();
    order.sort_unstable_by(|&one, &other| values(one).cmp(values(other)));
    let mut keys = vec![0.0; order.len()];
    let sharing = order.chunk_by(|&one, &next| values(one).eq(values(next)));
    for (rank, rows) in sharing.enumerate() {
        rows.iter().for_each(|&row| keys[row] = rank as f64);
    }
    let [first, last] = [columns[0], columns[columns.len() - 1]].map(|at| &rows.columns[at].name);
    let joining = if columns.len() == 2 { "and" } else { "to" };
    let what = format!("their values of `{first}` {joining} `{last}`");
    Candidate { what, columns, is_whole_column: false, is_ordered: true, keys }
}

impl Candidate {
    /// Whether rows that share a key are alike in a way that rows with the next key are not.
    fn acts_as_owner(
        &self,
        rows: &Rows,
        cells: &[Vec<f64>],
        group: impl Fn(usize) -> Option<u32>,
    ) -> bool {
        let keys = &self.keys;
        let mut shuffled: Vec<usize> = (0..keys.len()).collect();
        shuffled.retain(|&row| !keys[row].is_nan() && group(row).is_some());
        // A file may be sorted by its label, so the order of its rows must not count.
        shuffled.shuffle(&mut Stream::new(0, "owners").rng());
        let mut order = shuffled.clone();
        order.sort_by(|&one, &other| keys[one].total_cmp(&keys[other]));
        let mut owners: Vec<&[usize]> = order.chunk_by(|&a, &b| keys[a] == keys[b]).collect();
        // A key that a seventh of the rows have is a class or a measurement's pile, and no owner.
        owners.retain(|rows| 7 * rows.len() < keys.len());

        let across_groups = |&(one, other): &(usize, usize)| group(one) != group(other);
        let within: Pairs = owners.iter().flat_map(|rows| neighbours(rows, &group)).collect();
        // Any two small categories have some combinations that are kinds of their own.
        let least = if self.columns.len() == 2 { MANY_OWNERS } else { LEAST_OWNERS };
        // As many keys of one size would meet as often. Rare ones hardly add to this.
        let sizes = || owners.iter().map(|rows| rows.len());
        let count =
            sizes().sum::<usize>().pow(2) / sizes().map(|size| size * size).sum::<usize>().max(1);
        if count < least || 3 * within.len() < shuffled.len() {
            return false;
        }
        let any = neighbours(&shuffled, &group);
        let next = owners.windows(2).flat_map(|pair| {
            pair[0].iter().copied().zip(pair[1].iter().copied().cycle()).filter(across_groups)
        });
        let next: Pairs = next.collect();

        let changes = |pairs| label_changes(rows, pairs);
        if changes(&any) * (within.len() as f64) < LEAST_PAIRS {
            return false;
        }
        let elsewhere = changes(if self.is_ordered { &next } else { &any });
        // Few owners must all but decide the label. Of many texts, it is enough that they mostly
        // do.
        let factor = if count >= MANY_OWNERS && !self.is_ordered { 2.0 } else { 8.0 };
        let decides_label = elsewhere * owners.len() as f64 >= LEAST_OWNERS as f64 / 2.0
            && 2.0 * elsewhere > changes(&any)
            && factor * changes(&within) < elsewhere;
        // Fractions are measurements, which rows share when they share what those derive from.
        let is_code = keys.iter().all(|key| key.is_nan() || key.fract() == 0.0);
        let sways_label = is_code && changes(&within) < 0.7 * changes(&any);
        // A model can tell an owner by such traits.
        let has_traits = || {
            let (traits, others) = count_traits(rows, cells, &self.columns, 2.0, [&within, &next]);
            traits >= (others / 10).max(2)
        };
        decides_label || (sways_label && has_traits())
    }
}
