//! Trains several nets on the same batches, each by its own loss, and scores with their mean.

use std::iter::zip;

use super::{Block, Engine, Measured, Rule, Setup, State, StepSums, parts};
use crate::base::error::Result;

pub struct Members(Vec<Box<dyn Engine>>);

impl Members {
    /// `create` makes the engine of one member.
    pub fn new(
        Setup { model, rule, data, state }: Setup,
        create: impl Fn(Setup) -> Result<Box<dyn Engine>>,
    ) -> Result<Self> {
        let (member, count) = model.members();
        let engine = |index: usize| {
            // Members that see different variants of a batch err less alike.
            let rule = Rule {
                augmentation: rule.augmentation.branch(index as u64),
                mixing: rule.mixing.branch(index as u64),
                dropout: rule.dropout.branch(index as u64),
                ..rule.clone()
            };
            let state = share(&state, index, count);
            create(Setup { model: member.clone(), rule, data: data.clone(), state })
        };
        (0..count).map(engine).collect::<Result<_>>().map(Self)
    }
}

/// The part of `state` that belongs to member `index` of `count`.
fn share(state: &State, index: usize, count: usize) -> State {
    let mut share = State::default();
    for ((_, part), (_, whole)) in zip(parts!(&mut share), parts!(state)) {
        let len = whole.len() / count;
        part.extend_from_slice(&whole[index * len..][..len]);
    }
    share
}

impl Engine for Members {
    /// The loss is the members' mean, and the norms are over all their weights.
    fn run(&mut self, block: &Block, measured: &mut Measured) -> Result<()> {
        let count = self.0.len() as f64;
        let mut totals = vec![StepSums::default(); block.steps().len()];
        for member in &mut self.0 {
            let mut own = Measured::default();
            member.run(block, &mut own)?;
            for (total, own) in zip(&mut totals, own.steps) {
                total.loss += own.loss / count;
                total.gradient_squared += own.gradient_squared;
                total.drift_squared += own.drift_squared;
            }
        }
        measured.steps.extend(totals);
        Ok(())
    }

    fn outputs(&mut self, inputs: &[f32]) -> Result<Vec<f32>> {
        let mut sums = self.0[0].outputs(inputs)?;
        for member in &mut self.0[1..] {
            zip(&mut sums, member.outputs(inputs)?).for_each(|(sum, score)| *sum += score);
        }
        Ok(sums.into_iter().map(|sum| sum / self.0.len() as f32).collect())
    }

    fn state(&self) -> Result<State> {
        let mut state = State::default();
        for member in &self.0 {
            for ((_, whole), (_, part)) in zip(parts!(&mut state), parts!(member.state()?)) {
                whole.extend(part);
            }
        }
        Ok(state)
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        let count = self.0.len();
        let mut members = self.0.iter_mut().enumerate();
        members.try_for_each(|(index, member)| member.restore(&share(state, index, count)))
    }
}
