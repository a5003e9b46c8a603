//! Which examples make up each step's batch. A batch depends on the step alone, so a run can resume
//! anywhere.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::Sampler;
use crate::base::random::Stream;

pub struct Batches {
    sampler: Sampler,
    size: usize,
    stream: Stream,
    /// The rows that batches are drawn from.
    pool: Vec<u32>,
    /// For `shuffle`, the order of `epoch`. For `uniform`, the latest batch.
    drawn: Vec<u32>,
    epoch: Option<usize>,
    /// For `uniform`, which places of the pool are in the batch being drawn.
    taken: Vec<bool>,
    /// The rows of each group, if the pool holds groups, and the latest batch's pick of them.
    groups: Option<Arc<[Vec<u32>]>>,
    members: Vec<u32>,
}

impl Batches {
    pub fn new(sampler: Sampler, size: usize, pool: Vec<u32>, stream: Stream) -> Self {
        let taken = vec![false; pool.len()];
        Self {
            sampler,
            size,
            stream,
            pool,
            drawn: Vec::new(),
            epoch: None,
            taken,
            groups: None,
            members: Vec::new(),
        }
    }

    pub fn draw_from(&mut self, pool: Vec<u32>) {
        self.taken.resize(pool.len(), false);
        self.pool = pool;
        self.epoch = None;
    }

    /// Takes the pool for places among `groups`, if there are any.
    pub fn of_groups(self, groups: Option<Arc<[Vec<u32>]>>) -> Self {
        Self { groups, ..self }
    }

    pub fn at(&mut self, step: usize) -> &[u32] {
        let Some(groups) = self.groups.clone() else { return self.examples_at(step) };
        let mut rng = self.stream.at(step as u64, 1);
        let member = |&group: &u32| {
            groups[group as usize][rng.random_range(0..groups[group as usize].len())]
        };
        self.members = self.examples_at(step).iter().map(member).collect();
        &self.members
    }

    fn examples_at(&mut self, step: usize) -> &[u32] {
        match self.sampler {
            _ if self.size >= self.pool.len() => &self.pool,
            Sampler::Uniform => self.fresh_set(step),
            Sampler::Shuffle => self.part_of_epoch(step),
        }
    }

    /// Floyd's algorithm, which takes one draw per member.
    fn fresh_set(&mut self, step: usize) -> &[u32] {
        let mut rng = self.stream.at(step as u64, 0);
        self.drawn.clear();
        for last in (self.pool.len() - self.size) as u32..self.pool.len() as u32 {
            let candidate = rng.random_range(0..=last);
            let place = if self.taken[candidate as usize] { last } else { candidate };
            self.taken[place as usize] = true;
            self.drawn.push(place);
        }
        for place in &mut self.drawn {
            self.taken[*place as usize] = false;
            *place = self.pool[*place as usize];
        }
        &self.drawn
    }

    fn part_of_epoch(&mut self, step: usize) -> &[u32] {
        let per_epoch = self.pool.len().div_ceil(self.size);
        let epoch = step / per_epoch;
        let start = step % per_epoch * self.size;
        if self.epoch.replace(epoch) != Some(epoch) {
            self.drawn.clone_from(&self.pool);
            self.drawn.shuffle(&mut self.stream.at(epoch as u64, 0));
        }
        &self.drawn[start..self.pool.len().min(start + self.size)]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn batches(sampler: Sampler, size: usize, pool: u32) -> Batches {
        Batches::new(sampler, size, (10..10 + pool).collect(), Stream::new(0, "test"))
    }

    #[test]
    fn uniform_draws_every_set_of_distinct_examples_equally_often() {
        let mut batches = batches(Sampler::Uniform, 3, 5);
        let mut counts = HashMap::new();
        for step in 0..10_000 {
            let mut batch = batches.at(step).to_vec();
            batch.sort_unstable();
            assert!(batch.is_sorted_by(|one, next| one < next));
            *counts.entry(batch).or_insert(0.0) += 1.0;
        }
        let chi_squared: f64 =
            counts.values().map(|count: &f64| (count - 1000.0).powi(2) / 1000.0).sum();
        assert!(counts.len() == 10 && chi_squared < 27.9, "{counts:?}");
    }

    #[test]
    fn shuffle_covers_each_epoch_in_a_fresh_order_wherever_it_starts() {
        let mut from_start = batches(Sampler::Shuffle, 4, 10);
        let steps: Vec<Vec<u32>> = (0..6).map(|step| from_start.at(step).to_vec()).collect();
        assert_eq!(steps.iter().map(Vec::len).collect::<Vec<_>>(), [4, 4, 2, 4, 4, 2]);
        assert_ne!(steps[..3], steps[3..]);
        let mut epoch = steps[3..].concat();
        epoch.sort_unstable();
        assert_eq!(epoch, (10..20).collect::<Vec<_>>());
        assert_eq!(batches(Sampler::Shuffle, 4, 10).at(4), steps[4]);
    }
}
