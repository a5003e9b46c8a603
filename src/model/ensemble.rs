//! Several nets of one architecture as one [`Model`], whose weights are theirs in turn.

use super::{Model, Parameter};
use crate::base::error::Result;

/// What a [`Model`] has in place of layers.
#[derive(Clone, Debug, PartialEq)]
pub struct Ensemble {
    /// The architecture that they share.
    pub member: Box<Model>,
    pub count: usize,
}

/// So many copies of `member`, named as in a PyTorch `ModuleList` called `members`.
pub fn build(member: Model, count: usize) -> Result<Model> {
    let mut model = Model::without_layers(member.input, member.task, member.loss);
    for index in 0..count {
        let named = |name: &str| format!("members.{index}.{name}");
        for Parameter { name, shape, role, scale, .. } in &member.parameters {
            model.add_parameter(named(name), shape.clone(), *role, *scale)?;
        }
        for (name, range) in &member.statistics {
            let start = model.statistics_len();
            model.statistics.push((named(name), start..start + range.len()));
        }
    }
    Ok(Model { ensemble: Some(Ensemble { member: Box::new(member), count }), ..model })
}
