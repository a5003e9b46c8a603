//! Spreads a sweep over machines that share its folder. The scheduling is left to their launcher.

pub mod slurm;

use std::path::Path;
use std::str::FromStr;

use crate::error::Result;
use crate::plan::{Plan, Run};
use crate::store::{RunFolder, Store};

/// Every `count`th run of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    pub const ALL: Self = Self { index: 0, count: 1 };
}

impl FromStr for Shard {
    type Err = &'static str;

    /// `I/N`. Shard N is shard 0, so a launcher may count from 0 or from 1.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let numbers = numbers.filter(|&(index, count): &(usize, usize)| count > 0 && index <= count);
        numbers
            .map(|(index, count)| Self { index: index % count, count })
            .ok_or("write I/N, with I from 0 to N-1 or from 1 to N")
    }
}

impl Plan {
    pub fn runs_of(&self, shard: Shard) -> Vec<&Run> {
        self.runs.iter().skip(shard.index).step_by(shard.count).collect()
    }

    /// The places of the runs that have neither finished nor diverged under `out`. Once all have,
    /// those of the runs with a damaged file.
    pub fn unfinished(&self, out: &Path) -> Result<Vec<usize>> {
        let store = Store::open(out)?;
        let those_without = |quality: fn(&RunFolder) -> bool| -> Vec<usize> {
            (0..self.runs.len()).filter(|&index| !store.find(&self.runs[index]).is_some_and(quality)).collect()
        };
        let unfinished = those_without(has_ended);
        // Every shard asks this as it ends, and only the last can afford to read every file.
        Ok(if unfinished.is_empty() { those_without(RunFolder::is_whole) } else { unfinished })
    }
}

fn has_ended(folder: &RunFolder) -> bool {
    folder.summary().ok().flatten().is_some_and(|summary| summary.status.is_final())
}
