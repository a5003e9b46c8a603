//! What one run's rows show of whether they are independent draws, as the bounds assume.

use std::collections::HashSet;
use std::sync::Arc;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::columns::as_toml;
use super::groups::Grouping;
use super::matches::{Duplicates, Matches};
use super::selection::Selection;
use super::source::Source;

/// How many sets of matching rows a note gives the lines of.
const SETS_SHOWN: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Independence {
    /// Evidence against it that no bound can allow for, which leaves none certified.
    pub doubt: Option<String>,
    /// The same for the test examples, which leaves `holdout` uncertified.
    pub test_doubt: Option<String>,
    /// The column whose values are the groups, as messages show it.
    pub group: Option<String>,
    /// The training examples that count as mistakes: each one's place among them, and a number
    /// that it shares with those that it matches.
    pub repeated: Arc<[(u32, u32)]>,
    /// The places of the test examples that count as mistakes.
    pub test_repeated: Arc<[u32]>,
    /// How many classes no row shows but those that are trained on.
    pub unforeseen_classes: usize,
}

impl Independence {
    /// A hash of which examples count as mistakes.
    pub fn repeated_rows(&self) -> u64 {
        let places: Vec<u32> = self.repeated.iter().map(|&(place, _)| place).collect();
        let [train, test] = [&places[..], &self.test_repeated].map(bytemuck::cast_slice);
        xxh3_64_with_seed(train, xxh3_64(test))
    }
}

/// The rows of one run, and what was found of their source.
pub struct Inspection<'a> {
    pub source: &'a Source,
    pub rows: &'a Selection,
    pub grouping: &'a Grouping,
    pub matches: &'a Matches,
    pub duplicates: Duplicates,
    /// The columns that the model reads.
    pub inputs: &'a [usize],
    /// Whether the user has left `data.group` unset.
    pub finds_groups: bool,
    /// Whether the format or the user fixed the list of classes.
    pub knows_classes: bool,
}

impl Inspection<'_> {
    /// Adds to `notes` what the user should know.
    pub fn independence(&self, notes: &mut Vec<String>) -> Independence {
        let mut found = Independence {
            doubt: self.grouping.doubt.clone().or_else(|| self.used_numbering()),
            test_doubt: self.grouping.test_doubt.clone(),
            group: self.grouping.by.as_ref().map(|(_, id)| id.title()),
            ..Independence::default()
        };
        if let Some(group) = &found.group {
            notes.push(format!(
                "rows with one value of {group} are a group: the {} training groups have {} rows, \
                 and sizes, errors and bounds count one random row of each; data.group decides",
                self.rows.train.len(),
                self.rows.train.len() + self.rows.others.iter().map(Vec::len).sum::<usize>()
            ));
        }
        let dropped = self.dropped(&mut found, notes);
        let sets = self.repeating_sets(&dropped);
        let mut test_repeated = self.test_groups_also_in_training(notes);
        if self.duplicates != Duplicates::Chance {
            let mut repeated = Vec::new();
            for set in &sets {
                let places = |part: &[u32]| -> Vec<u32> {
                    set.iter()
                        .filter_map(|row| part.binary_search(row).ok())
                        .map(|place| place as u32)
                        .collect()
                };
                repeated.extend(places(&self.rows.train).into_iter().map(|place| (place, set[0])));
                test_repeated.extend(places(&self.rows.test));
            }
            repeated.sort_unstable();
            found.repeated = repeated.into();
        }
        found.doubt = found.doubt.take().or_else(|| self.unnamed_owner(&sets));
        test_repeated.sort_unstable();
        test_repeated.dedup();
        found.test_repeated = test_repeated.into();
        notes.extend(self.note_on(&sets, &found));
        self.add_classes(&dropped, &mut found, notes);
        notes.extend(found.doubt.iter().map(|doubt| format!("nothing is certified: {doubt}")));
        found
    }

    fn used_numbering(&self) -> Option<String> {
        let at = self.source.patterns.numbering.iter().find(|at| self.inputs.contains(at))?;
        let name = &self.source.rows.columns[*at].name;
        Some(format!(
            "`{name}` numbers the rows, so list it in data.ignore, or call it a \"number\" in \
             data.columns"
        ))
    }

    /// Asks about a column that acts as an ID in rows that neither a group nor the `repeating` sets
    /// explain.
    fn unnamed_owner(&self, repeating: &[Vec<u32>]) -> Option<String> {
        let rows = &self.source.rows;
        let suspects = &self.source.patterns.suspects;
        if suspects.is_empty() || !self.finds_groups || self.duplicates == Duplicates::Chance {
            return None;
        }
        let explained: HashSet<u32> =
            repeating.iter().chain(&self.matches.equal).flatten().copied().collect();
        let group = |row: usize| {
            (!explained.contains(&(row as u32))).then(|| self.grouping.group(row as u32))
        };
        suspects.question(rows, group)
    }

    /// The rows that `data.duplicates` drops, rising.
    fn dropped(&self, found: &mut Independence, notes: &mut Vec<String>) -> Vec<u32> {
        if self.duplicates != Duplicates::Drop || self.matches.equal.is_empty() {
            return Vec::new();
        }
        let dropped = self.matches.later_rows();
        notes.push(format!(
            "dropped {} duplicate rows ({})",
            dropped.len(),
            self.lines(&self.matches.equal)
        ));
        if !self.matches.can_be_dropped() {
            let skewed = "some rows repeat more than others, so dropping them may skew the \
                          sample; unset data.duplicates";
            found.doubt.get_or_insert_with(|| skewed.into());
        }
        dropped
    }

    /// The sets of matching rows that are left, and that no one group holds.
    fn repeating_sets(&self, dropped: &[u32]) -> Vec<Vec<u32>> {
        let mut sets = self.matches.all.clone();
        sets.iter_mut().for_each(|set| set.retain(|row| dropped.binary_search(row).is_err()));
        sets.retain(|set| {
            set.iter().any(|&row| self.grouping.group(row) != self.grouping.group(set[0]))
        });
        sets
    }

    /// The places of the test file's examples whose group has rows in the training file.
    fn test_groups_also_in_training(&self, notes: &mut Vec<String>) -> Vec<u32> {
        let Some(test_from) = self.source.rows.test_from else { return Vec::new() };
        // Under `[supersample]` the test examples are rows of the training file themselves.
        let is_shared = |&(&row, _): &(&u32, u32)| {
            row as usize >= test_from && (self.grouping.group(row) as usize) < test_from
        };
        let shared: Vec<u32> =
            self.rows.test.iter().zip(0..).filter(is_shared).map(|(_, place)| place).collect();
        if !shared.is_empty() {
            let count = shared.len();
            notes.push(format!(
                "{count} test groups are in the training file too, so holdout counts them as \
                 mistakes"
            ));
        }
        shared
    }

    fn note_on(&self, sets: &[Vec<u32>], found: &Independence) -> Option<String> {
        let rows: usize = sets.iter().map(Vec::len).sum();
        let verdict = match self.duplicates {
            Duplicates::Chance => "data.duplicates says that this is chance".into(),
            _ => format!(
                "the bounds count the {} among the training examples and the {} among the test \
                 examples as mistakes, unless data.duplicates = \"chance\" vouches that they are \
                 independent draws",
                found.repeated.len(),
                found.test_repeated.len()
            ),
        };
        (rows > 0).then(|| format!("{rows} rows repeat ({}): {verdict}", self.lines(sets)))
    }

    /// Such as `line 4 = line 90, line 7 = line 31, …`.
    fn lines(&self, sets: &[Vec<u32>]) -> String {
        let place = |row: u32| self.source.rows.place(row);
        let pairs = sets
            .iter()
            .take(SETS_SHOWN)
            .map(|set| format!("{} = {}", place(set[0]), place(set[1])));
        let more = sets.len() > SETS_SHOWN || sets.iter().any(|set| set.len() > 2);
        pairs.chain(more.then(|| "…".to_owned())).collect::<Vec<_>>().join(", ")
    }

    /// The list of classes shapes the model, so it matters which rows show them.
    fn add_classes(&self, dropped: &[u32], found: &mut Independence, notes: &mut Vec<String>) {
        if self.knows_classes {
            return;
        }
        let declare = || format!("data.classes = {}", as_toml(&self.source.classes));
        let unforeseen = self.classes_only_in(&self.rows.train, dropped);
        found.unforeseen_classes = unforeseen.len();
        if let Some(class) = unforeseen.first() {
            notes.push(format!(
                "the class `{class}` is known only from the training examples, for which the \
                 bounds pay a little; if you knew the classes beforehand, say so in data.classes"
            ));
        }
        if let Some(class) = self.classes_only_in(&self.rows.test, dropped).first() {
            let shown_by =
                if found.group.is_some() { "groups that are tested on" } else { "test examples" };
            let doubt = format!(
                "the class `{class}` is known only from the {shown_by}, so declare {}",
                declare()
            );
            found.test_doubt.get_or_insert(doubt);
        }
    }

    /// The classes that no row shows outside the groups of `part`, but for `dropped` copies.
    fn classes_only_in(&self, part: &[u32], dropped: &[u32]) -> Vec<&String> {
        let count = self.source.rows.labels.len();
        let mut in_part = vec![false; count];
        part.iter().for_each(|&row| in_part[self.grouping.group(row) as usize] = true);
        let mut elsewhere = vec![false; self.source.classes.len()];
        for row in (0..count as u32).filter(|&row| !in_part[self.grouping.group(row) as usize]) {
            elsewhere[self.source.class(row)] |= dropped.binary_search(&row).is_err();
        }
        self.source
            .classes
            .iter()
            .zip(elsewhere)
            .filter(|(_, elsewhere)| !elsewhere)
            .map(|(name, _)| name)
            .collect()
    }
}
