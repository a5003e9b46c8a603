//! The candle engine: gradients by autograd. It shares no gradient code with the native engine, and
//! so checks it.

mod autograd;
pub mod drop_in;
mod layers;
mod loss;
mod probe;

use candle_core::utils::barrier_pool;
use candle_core::{Device, Tensor};
use gengap_kernel::pieces::{Crew, with_crew};

pub use autograd::Autograd;
use drop_in::values::with_all_values;
pub use probe::probe;

use super::batch::Batch;
use super::update::{Tile, Updater};
use super::{Block, Engine, ExampleNorms, Measured, Rule, Setup, State, Step};
use crate::base::error::Result;
use crate::data::TrainingSet;

/// Autograd on the CPU, followed by the update kernel that the native engine uses.
pub struct CandleEngine {
    autograd: Autograd,
    updater: Updater,
    rule: Rule,
    data: TrainingSet,
    state: State,
    /// Whether `autograd` has the weights that `state` scores with.
    holds_classifier: bool,
}

impl CandleEngine {
    pub fn new(Setup { model, rule, data, state }: Setup) -> Result<Self> {
        let updater = Updater::new(&model, &rule);
        Ok(Self {
            autograd: Autograd::new(model, &rule, &Device::Cpu)?,
            updater,
            rule,
            data,
            state,
            holds_classifier: false,
        })
    }

    fn step(&mut self, step: &Step, measured: &mut Measured) -> Result<()> {
        let width = self.data.examples.shape.len();
        let mut inputs = vec![0.0; step.rows.len() * width];
        let examples = Batch::new(&self.data, &self.rule, step);
        for (index, input) in inputs.chunks_exact_mut(width).enumerate() {
            examples.write(index, input);
        }
        let targets: Vec<f32> = examples.targets().collect();
        self.holds_classifier = false;
        self.autograd.load_slices([&self.state.weights, &self.state.statistics])?;
        let inputs = Tensor::from_vec(inputs, (targets.len(), width), &Device::Cpu)?;
        let batch = self.autograd.differentiate(&inputs, &targets, Some(&examples))?;
        self.state.statistics = self.autograd.statistics().to_vec1()?;
        let factor = 1.0 / targets.len() as f32;
        let parameters = &self.autograd.model.parameters;
        with_all_values(&batch.gradient, |sums| {
            let from = |tile: &Tile| {
                &sums[tile.parameter][tile.range.start - parameters[tile.parameter].range.start..]
            };
            self.updater.apply(step, &mut self.state, factor, from, measured)
        })?;

        let sums = measured.steps.last_mut().expect("the update records its step");
        sums.loss = mean(&batch.losses.to_vec1()?);
        sums.examples =
            batch.squared_norms.map(|norms| norms.to_vec1()).transpose()?.map(|norms| {
                ExampleNorms {
                    mean_squared: mean(&norms),
                    max_squared: norms.into_iter().fold(0.0, f32::max).into(),
                }
            });
        Ok(())
    }
}

/// Candle's own threads, unless they are more than this run may use. They spin for a while after
/// each of its large operations, and would otherwise take the cores from ours.
fn crew() -> Option<Crew> {
    let crew: Crew = |work| barrier_pool().execute(work);
    (1..rayon::current_num_threads()).contains(&barrier_pool().n_workers()).then_some(crew)
}

impl Engine for CandleEngine {
    fn run(&mut self, block: &Block, measured: &mut Measured) -> Result<()> {
        with_crew(crew(), || block.steps().try_for_each(|step| self.step(&step, measured)))
    }

    fn outputs(&mut self, inputs: &[f32]) -> Result<Vec<f32>> {
        if !self.holds_classifier {
            self.autograd.load_slices(self.state.classifier())?;
            self.holds_classifier = true;
        }
        let inputs =
            Tensor::from_slice(inputs, ((), self.data.examples.shape.len()), &Device::Cpu)?;
        Ok(with_crew(crew(), || self.autograd.outputs(&inputs))?.flatten_all()?.to_vec1()?)
    }

    fn state(&self) -> Result<State> {
        Ok(self.state.clone())
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.state.clone_from(state);
        self.holds_classifier = false;
        Ok(())
    }
}

fn mean(values: &[f32]) -> f64 {
    values.iter().copied().map(f64::from).sum::<f64>() / values.len() as f64
}
