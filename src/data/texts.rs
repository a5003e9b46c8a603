//! Numbers the texts of a column, so that the spellings of one category are one.

use ahash::HashMap;
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_64;

/// A column with more different texts than this is free text.
const MAX_TEXTS: usize = 100_000;
/// So is one whose different texts have more bytes than this.
const MAX_BYTES: usize = 20_000_000;

#[derive(Clone, Debug, Default)]
pub struct Texts {
    /// Whether texts that differ in case or by a final full stop are kept apart.
    pub exact: bool,
    /// Spellings of "missing", such as `NA`, that the user has declared to be categories.
    pub not_missing: Vec<String>,
    /// For each category, its commonest spelling.
    pub names: Vec<String>,
    /// How often that spelling was seen.
    counts: Vec<usize>,
    by_key: HashMap<String, usize>,
    /// Each spelling's category and count.
    spellings: HashMap<String, (usize, usize)>,
    bytes: usize,
}

impl Texts {
    /// `declared` are categories that the user has named.
    pub fn new(exact: bool, declared: &[String]) -> Box<Self> {
        let not_missing =
            declared.iter().filter(|name| super::formats::category(name, None).is_none());
        Box::new(Self { exact, not_missing: not_missing.cloned().collect(), ..Self::default() })
    }

    /// What the spellings of one category share.
    pub fn key(&self, text: &str) -> String {
        let key = text.nfkc().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ");
        if self.exact {
            return key;
        }
        let key =
            Some(key.trim_end_matches(['.', ' '])).filter(|rest| !rest.is_empty()).unwrap_or(&key);
        // In a code of a letter or two, such as a genotype, case is meant.
        let is_word = key.chars().filter(|letter| letter.is_alphabetic()).count() > 2
            || key.eq_ignore_ascii_case("no");
        if is_word { key.to_lowercase() } else { key.to_owned() }
    }

    pub fn find(&self, text: &str) -> Option<usize> {
        self.by_key.get(&self.key(text)).copied()
    }

    /// Past this, a new text gets a hash for its number, and no entry in `names`.
    pub fn is_full(&self) -> bool {
        self.spellings.len() > MAX_TEXTS || self.bytes > MAX_BYTES
    }

    /// About the bytes that it takes, and so the most that growing can ask for at once.
    pub fn memory(&self) -> f64 {
        (3 * self.bytes + 200 * self.spellings.len()) as f64
    }

    /// As [`Self::number`], if `text` was seen before.
    pub fn number_again(&mut self, text: &str) -> Option<usize> {
        let (number, count) = self.spellings.get_mut(text)?;
        *count += 1;
        if *count > self.counts[*number] {
            self.counts[*number] = *count;
            text.clone_into(&mut self.names[*number]);
        }
        Some(*number)
    }

    /// Counts one more cell with `text`, and returns the number of its category.
    pub fn number(&mut self, text: &str) -> usize {
        if let Some(number) = self.number_again(text) {
            return number;
        } else if self.is_full() {
            // Fifty bits are exact in the f64 that stores a cell.
            return (1 << 50 | xxh3_64(text.as_bytes()) >> 14) as usize;
        }
        self.bytes += text.len();
        let key = self.key(text);
        let next = self.names.len();
        let number = *self.by_key.entry(key).or_insert(next);
        if number == next {
            self.names.push(text.to_owned());
            self.counts.push(1);
        }
        self.spellings.insert(text.to_owned(), (number, 1));
        number
    }

    /// Says which spellings in the column `name` were taken for others, if any were.
    pub fn note(&self, name: &str) -> Option<String> {
        let others = self
            .spellings
            .iter()
            .filter(|&(spelling, &(number, _))| *spelling != self.names[number]);
        let (spelling, &(number, _)) = others.clone().min()?;
        Some(format!(
            "`{name}` has {} odd spellings, such as `{spelling}` for `{}`; as a \"category\" in \
             data.columns it keeps case",
            others.count(),
            self.names[number]
        ))
    }
}
