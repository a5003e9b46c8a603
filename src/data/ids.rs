//! Tells which columns identify a row or its owner, rather than describe it.

use std::collections::HashSet;

use super::columns::{Column, folded};
use super::formats::Rows;

/// What the writers of tables call a row's own number.
const INDEX_NAMES: [&str; 8] = ["", "index", "idx", "row", "rownames", "#", "no", "no."];
const ID_WORDS: &[&str] = &[
    "cusip",
    "eid",
    "guid",
    "gvkey",
    "iban",
    "id",
    "identifier",
    "imei",
    "isin",
    "mrn",
    "msisdn",
    "patid",
    "permno",
    "pid",
    "ptid",
    "rid",
    "seqn",
    "ssn",
    "uid",
    "usubjid",
    "uuid",
];
/// Those who tend to have several rows each.
const OWNERS: &[&str] = &[
    "account",
    "acct",
    "animal",
    "author",
    "case",
    "child",
    "client",
    "company",
    "cust",
    "customer",
    "device",
    "donor",
    "driver",
    "email",
    "employee",
    "firm",
    "fullname",
    "individual",
    "kunden",
    "member",
    "mouse",
    "name",
    "participant",
    "patient",
    "person",
    "player",
    "respondent",
    "serial",
    "speaker",
    "student",
    "subj",
    "subject",
    "ticker",
    "user",
    "writer",
];
/// After an owner, these make the name of an ID.
const ID_ENDINGS: &[&str] = &[
    "#", "code", "email", "id", "key", "name", "nbr", "no", "nr", "num", "number", "nummer", "ref",
];

/// With fewer cells, a column's values show nothing.
pub const LEAST_CELLS: usize = 10;
/// A column that is named for an owner and has fewer values, such as `student`, is a category.
pub const LEAST_OWNERS: usize = 4;
/// With fewer values, codes such as `A11` are categories.
const LEAST_CODES: usize = 13;

/// Whether a header is that of the rows' own numbers, which start afresh in each file.
pub fn names_an_index(name: &str) -> bool {
    let lower = folded(name);
    INDEX_NAMES.contains(&&*lower) || lower.starts_with("unnamed: ")
}

/// Whether a header such as `id`, `user_id`, `PassengerId` or `patient no` names an ID.
pub fn names_an_id(name: &str) -> bool {
    let words = words(name);
    let is_owners = |owner: &&str| {
        words.concat().strip_prefix(owner).is_some_and(|ending| ID_ENDINGS.contains(&ending))
    };
    names_an_index(name)
        || words.iter().any(|word| ID_WORDS.contains(&&**word))
        || OWNERS.iter().any(is_owners)
}

/// Whether a header such as `subject` names those whom the rows are about. Its values decide the
/// rest.
pub fn names_an_owner(name: &str) -> bool {
    OWNERS.contains(&&*words(name).concat())
}

/// The words of a header in lower case, whether signs or capitals part them.
pub fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let is_word = |letter: char| letter.is_alphabetic() || letter == '#';
    let words = letters.chunk_by(|&one, &next| {
        is_word(one) && is_word(next) && !(one.is_lowercase() && next.is_uppercase())
    });
    words
        .filter(|word| is_word(word[0]))
        .map(|word| String::from_iter(word).to_lowercase())
        .collect()
}

/// The words and numbers of `id`, without punctuation or leading zeros. Both `p-7` and `p007` give
/// `p` and `7`.
pub fn parts_of(id: &str) -> Vec<String> {
    let letters: Vec<char> = id.to_lowercase().chars().collect();
    let kind = |letter: char| (letter.is_alphanumeric(), letter.is_ascii_digit());
    let parts = letters
        .chunk_by(|&one, &next| kind(one) == kind(next))
        .filter(|part| part[0].is_alphanumeric());
    parts.map(|part| String::from_iter(part).trim_start_matches('0').to_owned()).collect()
}

/// Why `column` is an ID, if its `cells` in the rows `aside` show that it is.
pub fn judge(rows: &Rows, column: &Column, aside: &[u32], cells: &[f64]) -> Option<&'static str> {
    let known: Vec<f64> = cells.iter().copied().filter(|cell| !cell.is_nan()).collect();
    if column.declared || known.len() < LEAST_CELLS || !are_whole(&known) {
        return None;
    }
    let distinct = count_distinct(&known);
    if distinct >= LEAST_OWNERS && names_an_owner(&column.name) {
        return Some("its name and its many values are an ID's");
    }
    let Some(texts) = &column.texts else {
        let steps_with = |place: &dyn Fn(u32) -> f64| {
            in_step(cells, &aside.iter().map(|&row| place(row)).collect::<Vec<_>>())
        };
        let counts_up = steps_with(&|row| row.into()) || steps_with(&|row| rows.line(row) as f64);
        // So many different draws would reach near both ends of the numbers from 1 to the last
        // row's.
        let least_span = rows.training_rows() as f64 * (1.0 - 10.0 / known.len() as f64).max(0.5);
        let is_shuffled = distinct == known.len()
            && (least_span..rows.labels.len() as f64).contains(&span(&known));
        return (counts_up || is_shuffled || repeat_too_seldom(&known))
            .then_some("it numbers the rows");
    };
    let cells = || known.iter().map(|&cell| &texts.names[cell as usize]);
    let without_digits = |text: &String| text.replace(|letter: char| letter.is_ascii_digit(), "");
    let are_serial =
        !texts.is_full() && cells().map(without_digits).collect::<HashSet<_>>().len() == 1;
    // A short code with letters of its own, such as a diagnosis, is a category.
    let is_code = |text: &String| {
        let is_mixed = text.contains(|letter: char| letter.is_ascii_digit())
            && text.contains(char::is_alphabetic);
        text.contains('@') || (is_mixed && (are_serial || text.len() >= 8))
    };
    if 5 * distinct >= 4 * known.len() {
        Some("its texts hardly repeat")
    } else if distinct >= LEAST_CODES && !texts.is_full() && cells().all(is_code) {
        Some("it holds many different codes")
    } else {
        None
    }
}

pub fn are_whole(cells: &[f64]) -> bool {
    cells.iter().all(|cell| cell.fract() == 0.0)
}

pub fn count_distinct(cells: &[f64]) -> usize {
    cells.iter().map(|cell| cell.to_bits()).collect::<HashSet<_>>().len()
}

/// The largest of `cells` less the least.
pub fn span(cells: &[f64]) -> f64 {
    cells.iter().copied().fold(f64::MIN, f64::max) - cells.iter().copied().fold(f64::MAX, f64::min)
}

/// Whether `cells` rise or fall in proportion to `places`.
fn in_step(cells: &[f64], places: &[f64]) -> bool {
    let slope = |at: usize| (cells[at] - cells[0]) / (places[at] - places[0]);
    slope(1) != 0.0 && (1..cells.len()).all(|at| slope(at) == slope(1))
}

/// Whether whole numbers repeat far less than independent draws from their range must.
pub fn repeat_too_seldom(cells: &[f64]) -> bool {
    let count = cells.len() as f64;
    let distinct = count_distinct(cells) as f64;
    let values = span(cells) + 1.0;
    let expected = count + values * (-count / values).exp_m1();
    let too_few = count - distinct < expected - 3.5 * expected.sqrt();
    distinct >= 0.8 * count && (too_few || (distinct == count && values <= count))
}
