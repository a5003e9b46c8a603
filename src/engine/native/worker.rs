//! The buffers for one part of a batch. A large batch passes through several workers side by side.

use super::network::{Mode, Network};
use crate::engine::batch::{Batch, blend};
use crate::engine::update::Updater;
use crate::model::Model;
use gengap_kernel::matrix::Write;

/// What all workers read during a step.
pub struct Shared<'a> {
    pub model: &'a Model,
    pub weights: &'a [f32],
    pub measures_examples: bool,
}

/// Sums over the examples that a worker has seen in this step.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub loss: f64,
    pub squared: f64,
    pub max_squared: f32,
}

pub struct Worker {
    pub network: Network,
    pub totals: Totals,
    /// The summed gradient of its parts. Empty for as long as a batch is one part.
    pub gradient: Vec<f32>,
    targets: Vec<f32>,
    /// For each example that is passing through, its squared gradient norm.
    squared_norms: Vec<f32>,
    /// For each, the factor that clips its gradient.
    clip_factors: Vec<f32>,
}

impl Worker {
    pub fn new(model: &Model) -> Self {
        Self {
            network: Network::new(model),
            totals: Totals::default(),
            gradient: Vec::new(),
            targets: Vec::new(),
            squared_norms: Vec::new(),
            clip_factors: Vec::new(),
        }
    }

    /// Passes `batch` forward and back, leaving the network ready to give its clipped gradient.
    pub fn differentiate(&mut self, shared: &Shared, statistics: &mut [f32], batch: &Batch) {
        let &Shared { model, weights, .. } = shared;
        let rule = batch.rule;
        let write = |index, input: &mut [f32]| batch.write(index, input);
        let outputs =
            self.network.forward(weights, statistics, Mode::Training(batch), batch.len(), write);
        self.targets.clear();
        self.targets.extend(batch.targets());
        let differentiate = |outputs: &mut [f32], targets: &[f32]| {
            model.loss.differentiate_smoothed(model.task, rule.label_smoothing, outputs, targets)
        };
        self.totals.loss += match batch.partners() {
            None => differentiate(outputs, &self.targets),
            Some((share, targets)) => {
                let mut slopes = outputs.to_vec();
                let partners = differentiate(&mut slopes, &targets);
                let own = differentiate(outputs, &self.targets);
                blend(outputs, share, &slopes);
                own + f64::from(share) * (partners - own)
            }
        };
        self.network.backward(weights);
        if shared.measures_examples {
            self.measure_and_clip(rule.clip);
        }
        self.network.sum_gradients();
    }

    fn measure_and_clip(&mut self, clip: Option<f32>) {
        self.network.example_norms(&mut self.squared_norms);
        let limit = clip.map_or(f32::INFINITY, |clip| clip * clip);
        for &squared in &self.squared_norms {
            let clipped = if squared > limit { limit } else { squared };
            self.totals.squared += f64::from(clipped);
            self.totals.max_squared = self.totals.max_squared.max(clipped);
        }
        if clip.is_some() {
            let factor =
                |&squared: &f32| if squared > limit { (limit / squared).sqrt() } else { 1.0 };
            self.clip_factors.clear();
            self.clip_factors.extend(self.squared_norms.iter().map(factor));
            self.network.scale_examples(&self.clip_factors);
        }
    }

    /// Sets [`Self::gradient`] to `factor` times the summed gradient of `parts`.
    pub fn accumulate<'a>(
        &mut self,
        shared: &Shared,
        updater: &Updater,
        factor: f32,
        parts: impl Iterator<Item = Batch<'a>>,
    ) {
        self.gradient.resize(shared.weights.len(), 0.0);
        for (index, part) in parts.enumerate() {
            self.differentiate(shared, &mut [], &part);
            let write = if index == 0 { Write::Replace } else { Write::Add };
            updater.for_each_tile(
                &mut self.gradient,
                part.len() * shared.weights.len(),
                |tile, gradient| {
                    self.network.write_gradient(tile, write, factor, gradient);
                },
            );
        }
    }
}
