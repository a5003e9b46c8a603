//! Chooses the rows that a run trains on, tests on and sets aside. The choice is blind to their
//! content.

use std::collections::BTreeMap;
use std::ops::Range;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::config::DataConfig;
use super::groups::Grouping;
use super::pipeline::Inputs;
use super::source::Source;
use super::values::MAX_ROWS;
use crate::base::error::{Result, bad_input};
use crate::base::random::Stream;

/// How many examples are set aside to give Gaussian inputs their mean and variance.
const MOMENT_ROWS: usize = 200;
/// The most rows that a table sets aside by default.
const STATISTICS_ROWS: usize = 1_000;
/// The most that it looks at if they cost nothing, being trained on too.
const TRAINED_STATISTICS_ROWS: usize = 5_000;

/// Rows of a source, each list rising. Where rows are in groups, one random row stands for each.
pub struct Selection {
    pub train: Vec<u32>,
    pub test: Vec<u32>,
    /// The only rows that a statistic may come from. They are never tested on.
    pub aside: Vec<u32>,
    /// Which of the training examples those may be.
    pub statistics: Statistics,
    /// Under `[supersample]`, the pairs of which one row is trained on and the other tested.
    pub pairs: Vec<[u32; 2]>,
    /// Under groups, the other rows of each training example's group.
    pub others: Vec<Vec<u32>>,
}

/// Where the preprocessing takes its statistics from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistics {
    /// Rows that are not trained on, if it takes any.
    SetAside,
    /// The training examples that the start is learnt on.
    Prior,
    /// Any training examples.
    Training,
}

/// For each of `count` training examples, whether it is in the `share` that the start is learnt on.
pub fn prior_split(count: usize, share: f64, seed: u64) -> Vec<bool> {
    let mut in_prior = vec![false; count];
    in_prior[..(share * count as f64).round() as usize].fill(true);
    in_prior.shuffle(&mut Stream::new(seed, "prior split").rng());
    in_prior
}

/// Deals rows at random, so that a smaller hand lies within a larger one.
struct Deck {
    rows: Vec<u32>,
    stream: Stream,
}

impl Deck {
    fn deal(&mut self, count: usize) -> Vec<u32> {
        let kept = self.rows.len() - count;
        if kept > 0 {
            let mut rng = self.stream.at(0, self.rows.len() as u64);
            (kept..self.rows.len())
                .rev()
                .for_each(|last| self.rows.swap(last, rng.random_range(0..=last)));
        }
        let mut hand =
            if kept > 0 { self.rows.split_off(kept) } else { std::mem::take(&mut self.rows) };
        // A stable sort is quick where most are in order already.
        hand.sort();
        hand
    }

    /// Deals the hand numbered `fold`, from 1, of disjoint hands that each hold this `share`.
    fn deal_fold(&mut self, share: f64, fold: usize) -> Result<Vec<u32>> {
        // 0.33 and 0.334 both mean thirds.
        if share * fold as f64 > 1.01 {
            bad_input!(
                "data.fold = {fold}, but so many test sets of {share} of the rows do not fit"
            );
        }
        let size = (share * self.rows.len() as f64).round() as usize;
        let mut deal = || self.deal(size.min(self.rows.len()));
        let earlier: Vec<u32> =
            (1..fold).map(|_| deal()).take_while(|hand| !hand.is_empty()).flatten().collect();
        let hand = deal();
        if hand.is_empty() && fold > 1 {
            bad_input!(
                "data.fold = {fold}, but no rows are left for that test set; see data.test_fraction"
            );
        }
        self.rows.extend(earlier);
        Ok(hand)
    }

    /// Deals the rows of so many `pairs`, or of as many as there can be.
    fn deal_pairs(&mut self, pairs: Option<usize>) -> Result<Vec<u32>> {
        let count = self.rows.len();
        match pairs.unwrap_or(count / 2).max(1) {
            pairs if pairs > count / 2 => bad_input!(
                "[supersample] needs twice data.train_size = {pairs} rows, but there are only {count}"
            ),
            pairs => Ok(self.deal(2 * pairs)),
        }
    }

    /// Deals `size`, which is the setting `key`, or else all that is left.
    fn deal_setting(&mut self, key: &str, size: Option<usize>) -> Result<Vec<u32>> {
        match size.unwrap_or(self.rows.len()) {
            size if size > self.rows.len() => {
                bad_input!("{key} = {size}, but there are only {}", self.rows.len())
            }
            size => Ok(self.deal(size)),
        }
    }
}

/// Pairs `rows` at random by `seed`, and tosses a coin for each pair by `coins`. Returns the rows to
/// train on, those to test on, and the pairs.
fn paired(mut rows: Vec<u32>, seed: u64, coins: u64) -> (Vec<u32>, Vec<u32>, Vec<[u32; 2]>) {
    rows.shuffle(&mut Stream::new(seed, "pairs").rng());
    let pairs = rows.as_chunks().0.to_vec();
    let mut rng = Stream::new(coins, "coins").rng();
    let toss = |&[one, other]: &[u32; 2]| if rng.random() { (one, other) } else { (other, one) };
    let (mut train, mut test): (Vec<u32>, Vec<u32>) = pairs.iter().map(toss).unzip();
    train.sort_unstable();
    test.sort_unstable();
    (train, test, pairs)
}

impl Selection {
    /// Rows of an endless sample. Each part has its own range, so that none changes with another's
    /// size.
    pub fn drawn(config: &DataConfig) -> Self {
        let part = |index: usize, size: usize| {
            (index * MAX_ROWS..).take(size).map(|row| row as u32).collect()
        };
        let size = config.train_size.unwrap_or(0);
        let (train, test, pairs) = match config.coins {
            Some(coins) => paired(part(0, 2 * size), config.seed, coins),
            None => (part(0, size), part(1, config.test_size.unwrap_or(0)), Vec::new()),
        };
        Self {
            train,
            test,
            pairs,
            aside: part(2, if config.inputs == Inputs::Gaussian { MOMENT_ROWS } else { 0 }),
            statistics: Statistics::SetAside,
            others: Vec::new(),
        }
    }

    /// Chooses among the rows of `source` that `kept` admits.
    pub fn stored(
        config: &DataConfig,
        source: &Source,
        grouping: &Grouping,
        kept: impl Fn(u32) -> bool,
    ) -> Result<Self> {
        // For the row that stands for each group, the group's other rows.
        let mut others = BTreeMap::new();
        let mut deck = |rows: Range<usize>, purpose| {
            let mut rows: Vec<u32> = rows.map(|row| row as u32).filter(|&row| kept(row)).collect();
            if grouping.by.is_some() {
                rows.sort_by_key(|&row| grouping.group(row));
                let groups =
                    rows.chunk_by(|&one, &next| grouping.group(one) == grouping.group(next));
                let stand_in = |group: &[u32]| {
                    let mut rng = Stream::new(config.seed, "counted rows").at(0, group[0].into());
                    let mut rest = group.to_vec();
                    let counted = rest.remove(rng.random_range(0..group.len()));
                    others.insert(counted, rest);
                    counted
                };
                rows = groups.map(stand_in).collect();
            }
            Deck { rows, stream: Stream::new(config.seed, purpose) }
        };
        let table = &config.table;
        let total = source.rows.labels.len();
        let test_from = source.rows.test_from.unwrap_or(total);
        let mut train = deck(0..test_from, "training rows");
        let mut test = deck(test_from..total, "test rows");
        match table.test_fraction {
            Some(0.0) => test.rows.clear(),
            Some(_) if test_from < total => {
                bad_input!("data.test_fraction: {} has its own test set", config.source)
            }
            Some(share) => test.rows = train.deal_fold(share, table.fold.unwrap_or(1))?,
            None if table.fold.is_some() => {
                bad_input!("data.fold: {} has its own test set", config.source)
            }
            None => {}
        }
        let mut aside = Vec::new();
        let needs_statistics = table.needs_statistics(&source.rows, source.classes.is_empty());
        let trains_on_them = needs_statistics && table.set_aside == Some(0);
        if needs_statistics {
            let rows = train.rows.len();
            let usual = (rows / 10).max((rows / 4).clamp(1, 20)).min(STATISTICS_ROWS).min(rows);
            aside = train.deal_setting("data.set_aside", table.set_aside.or(Some(usual)))?;
        } else if config.inputs == Inputs::Gaussian {
            let from = if test.rows.is_empty() { &mut train } else { &mut test };
            aside = from.deal(from.rows.len().div_ceil(10).min(MOMENT_ROWS));
        }
        if train.rows.is_empty() {
            bad_input!("{} leaves no example to train on", config.source);
        }
        let (train, test, pairs) = match config.coins {
            Some(coins) => paired(train.deal_pairs(config.train_size)?, config.seed, coins),
            None => (
                train.deal_setting("data.train_size", config.train_size)?,
                test.deal_setting("data.test_size", config.test_size)?,
                Vec::new(),
            ),
        };
        let others = train.iter().filter_map(|row| others.remove(row)).collect();
        let mut statistics = Statistics::SetAside;
        if trains_on_them {
            let mut rows = train.clone();
            statistics = Statistics::Training;
            if let Some(share) = table.prior_fraction {
                let mut in_prior = prior_split(rows.len(), share, config.seed).into_iter();
                rows.retain(|_| in_prior.next() == Some(true));
                statistics = Statistics::Prior;
            }
            let count = rows.len().min(TRAINED_STATISTICS_ROWS);
            aside = Deck { rows, stream: Stream::new(config.seed, "statistics") }.deal(count);
        }
        Ok(Self { train, test, aside, statistics, pairs, others })
    }
}
