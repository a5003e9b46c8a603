//! Spreads a sweep over machines that share its folder. The scheduling is left to their launcher.

use std::str::FromStr;

/// Every `count`th run of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// The whole plan.
    pub const ALL: Self = Self { index: 0, count: 1 };

    pub(crate) fn of<T>(self, runs: &[T]) -> Vec<&T> {
        runs.iter().skip(self.index).step_by(self.count).collect()
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    /// `I/N`. Shard N is shard 0, so a launcher may count from 0 or from 1.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let numbers =
            numbers.filter(|&(index, count): &(usize, usize)| count > 0 && index <= count);
        numbers
            .map(|(index, count)| Self { index: index % count, count })
            .ok_or("write I/N, with I from 0 to N-1 or from 1 to N")
    }
}
