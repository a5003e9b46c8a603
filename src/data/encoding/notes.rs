//! Says what is done with each column, in a few lines however many there are.

use super::{DEVIATIONS, Encoder, Rule, Scale};
use crate::data::columns::listed;
use crate::data::formats::Rows;
use crate::data::selection::{Selection, Statistics};

/// More columns than this of one kind share a line.
const MOST_LINES: usize = 4;

impl Encoder {
    pub fn notes(&self, rows: &Rows, selection: &Selection) -> Vec<String> {
        let encoding = &self.encoding;
        let mut notes = Vec::new();
        let count = selection.aside.len();
        let what = "the columns' scales and categories";
        match selection.statistics {
            Statistics::SetAside if count == 0 => {}
            Statistics::SetAside => {
                notes.push(format!("set aside {count} rows for {what}; they are not counted"))
            }
            Statistics::Prior => {
                notes.push(format!("{what} come from rows that the start is learnt on"))
            }
            Statistics::Training => notes.push(format!("{what} come from the training rows")),
        }
        for (limit, what) in [
            (Some(DEVIATIONS), "standardised"),
            (Some(1.0), "mapped from their declared ranges to [-1, 1]"),
            (None, "used as they are"),
        ] {
            let is_so =
                |rule: &Rule| matches!(rule, Rule::Number { scale, .. } if scale.limit == limit);
            let columns = encoding.columns.iter().filter(|(_, rule)| is_so(rule));
            let names = listed(columns.map(|(name, _)| name));
            notes.extend((!names.is_empty()).then(|| format!("numbers {what}: {names}")));
        }
        notes.extend(self.notes_on_gaps_and_categories(rows));
        if let (true, Some((first, _)), Some((last, _))) =
            (encoding.sparse, encoding.columns.first(), encoding.columns.last())
        {
            notes.push(format!(
                "the inputs are the indices {first} to {last}, which the rows set aside span"
            ));
        }
        if let Some(Scale { centre, unit, .. }) =
            encoding.target.filter(|&scale| scale != Scale::NONE)
        {
            notes.push(format!("losses are of (target - {:?}) / {:?}", centre as f32, unit as f32));
        }
        notes
    }

    fn notes_on_gaps_and_categories(&self, rows: &Rows) -> Vec<String> {
        let mut of_categories = Vec::new();
        let mut of_gaps = Vec::new();
        for ((name, rule), (at, places)) in self.encoding.columns.iter().zip(&self.bound) {
            let missing = rows.columns[*at].missing;
            match rule {
                Rule::Categories { names, .. } => {
                    let others = places.iter().filter(|place| place.is_none()).count();
                    let mut note = format!(
                        "`{name}` has {} one-hot categories: {}",
                        names.len(),
                        listed(names)
                    );
                    if others + missing > 0 {
                        note += &format!(
                            "; {others} other texts and {missing} missing values are all zeros"
                        );
                    }
                    of_categories.push((name, note));
                }
                Rule::Number { flag_missing, .. } if missing > 0 => {
                    let flagged = if *flag_missing { " and flagged by one more input" } else { "" };
                    let note = format!(
                        "`{name}` has {missing} missing values, which are 0 after scaling{flagged}"
                    );
                    of_gaps.push((name, note));
                }
                Rule::Number { .. } => {}
            }
        }
        let mut notes = folded(of_categories, "one-hot categories");
        notes.extend(folded(of_gaps, "numbers with missing values, which are 0 after scaling"));
        notes
    }
}

/// Each column's note, or if there are many one line that lists the columns after `title`.
fn folded(notes: Vec<(&String, String)>, title: &str) -> Vec<String> {
    if notes.len() > MOST_LINES {
        return vec![format!("{title}: {}", listed(notes.iter().map(|(name, _)| name)))];
    }
    notes.into_iter().map(|(_, note)| note).collect()
}
