//! A model, described once as a list of layers over one flat vector of weights.

mod architecture;
mod builder;
mod config;
mod custom;
mod ensemble;
mod folded;
mod layer;
mod list;
mod loss;

use std::ops::Range;

use rand_distr::{Distribution, StandardNormal};

pub use architecture::ModelKind;
pub use config::{ModelConfig, View};
pub use custom::{Custom, CustomModule};
pub use ensemble::Ensemble;
pub use folded::Folded;
pub use layer::*;
pub use list::{Listed, Padding};
pub use loss::{Loss, margin, predicted_class};

use crate::base::error::{Result, bad_input};
use crate::base::random::Stream;
use crate::data::{Shape, Task};

/// Models with more weights are refused before anything is allocated.
pub const MAX_PARAMETERS: usize = 500_000_000;

/// What the engines need to know of a model. Its weights are kept apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The shape of one example.
    pub input: Shape,
    /// What it predicts.
    pub task: Task,
    /// What training lowers.
    pub loss: Loss,
    /// From the input to the outputs. The last is dense.
    pub layers: Vec<Layer>,
    /// The tensors that make up the flat vector of weights, in order.
    pub parameters: Vec<Parameter>,
    /// Each batch norm's name, and the place of its running means and variances. They are not
    /// trained.
    pub statistics: Vec<(String, Range<usize>)>,
    /// A user's own module, which takes the place of the layers.
    pub custom: Option<Custom>,
    /// Several nets, which also take the place of the layers.
    pub ensemble: Option<Ensemble>,
    /// The copies of an image that are scored along with it, outside training.
    pub views: Vec<View>,
}

/// One trained tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// Its name in `weights.safetensors`.
    pub name: String,
    /// Its shape as PyTorch has it.
    pub shape: Vec<usize>,
    pub range: Range<usize>,
    pub role: Role,
    /// Its gradient step is multiplied by the square of this, and its noise by this.
    pub scale: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A row per output. Each row reads an image of shape `seen`, with the channels innermost.
    Weight {
        seen: Shape,
    },
    Bias,
}

impl Model {
    /// The model that `config` describes, for inputs of shape `input`.
    pub fn new(config: &ModelConfig, input: Shape, task: Task) -> Result<Self> {
        let mut model = architecture::build(config, input, task)?;
        if let Some(count) = config.members {
            model = ensemble::build(model, count)?;
        }
        Ok(Self { views: config.views.clone(), ..model })
    }

    /// A user's own `module`.
    pub fn custom(module: &CustomModule, input: Shape, task: Task, loss: Loss) -> Result<Self> {
        custom::build(module, input, task, loss)
    }

    /// Appends a tensor to the flat vector of weights, and returns its place there.
    pub fn add_parameter(
        &mut self,
        name: String,
        shape: Vec<usize>,
        role: Role,
        scale: f32,
    ) -> Result<Range<usize>> {
        let start = self.parameter_count();
        let end = shape
            .iter()
            .fold(1usize, |count, &side| count.saturating_mul(side))
            .saturating_add(start);
        if end > MAX_PARAMETERS {
            bad_input!("the model has more than the limit of {} parameters", MAX_PARAMETERS);
        }
        self.parameters.push(Parameter { name, shape, range: start..end, role, scale });
        Ok(start..end)
    }

    /// A model to add layers to.
    pub fn without_layers(input: Shape, task: Task, loss: Loss) -> Self {
        Self {
            input,
            task,
            loss,
            layers: Vec::new(),
            parameters: Vec::new(),
            statistics: Vec::new(),
            custom: None,
            ensemble: None,
            views: Vec::new(),
        }
    }

    /// The net that it is made of, and how many of those it has.
    pub fn members(&self) -> (&Self, usize) {
        self.ensemble.as_ref().map_or((self, 1), |ensemble| (&ensemble.member, ensemble.count))
    }

    /// The length of the flat vector of weights.
    pub fn parameter_count(&self) -> usize {
        self.parameters.last().map_or(0, |parameter| parameter.range.end)
    }

    /// The length of the flat vector of running statistics.
    pub fn statistics_len(&self) -> usize {
        self.statistics.last().map_or(0, |(_, range)| range.end)
    }

    /// How many outputs one example gets.
    pub fn outputs(&self) -> usize {
        self.loss.outputs(self.task)
    }

    /// The head is the dense layers at the end, each with any dropout before it and activation
    /// after it. The trunk is all that comes first.
    pub fn trunk_and_head(&self) -> (&[Layer], &[Layer]) {
        let mut start = self.layers.len();
        loop {
            let before = |back: usize| start.checked_sub(back).map(|at| &self.layers[at].operation);
            let dense = 1 + usize::from(matches!(before(1), Some(Operation::Activation(_))));
            if !matches!(before(dense), Some(Operation::Dense(_))) {
                return self.layers.split_at(start);
            }
            start -= dense + usize::from(matches!(before(dense + 1), Some(Operation::Dropout(_))));
        }
    }

    /// Whether it is a linear model or an MLP. A custom model is not, since its layers are unknown.
    pub fn is_dense(&self) -> bool {
        matches!(self.trunk_and_head(), ([], [_, ..]))
    }

    /// Whether an engine measures each example's gradient norm. That is free in dense layers, and
    /// is otherwise done if it is `needed`. Batch norm leaves no such gradient, and an ensemble
    /// has one for each member.
    pub fn has_example_norms(&self, needed: bool) -> bool {
        self.is_dense() || (needed && self.statistics.is_empty() && self.ensemble.is_none())
    }

    /// Multiplications in one example's forward pass.
    pub fn multiplications(&self) -> usize {
        // A custom module is taken to use each weight once.
        if self.custom.is_some() {
            return self.parameter_count();
        }
        let (member, count) = self.members();
        let each = |layer: &Layer| count * layer.weights() * layer.output.pixels();
        with_branches(&member.layers).into_iter().map(each).fold(0, usize::saturating_add)
    }

    /// How many values one example has on its way through, the input included.
    pub fn activations(&self) -> usize {
        let (member, count) = self.members();
        let outputs = with_branches(&member.layers).into_iter().map(|layer| layer.output.len());
        count * (self.input.len() + self.outputs() + outputs.sum::<usize>())
    }

    /// Weights drawn from `N(0, init_scale² / fan_in)`, and biases of zero. A custom module names
    /// its own start.
    pub fn initial_weights(&self, init_scale: f64, stream: Stream) -> Vec<f32> {
        if let Some(custom) = &self.custom {
            return custom.initial_weights(self, init_scale, stream.rng());
        }
        let mut weights = vec![0.0; self.parameter_count()];
        if init_scale == 0.0 {
            return weights;
        }
        let mut rng = stream.rng();
        for parameter in &self.parameters {
            if let Role::Weight { seen } = parameter.role {
                let deviation = (init_scale / (seen.len() as f64).sqrt()) as f32;
                weights[parameter.range.clone()].fill_with(|| {
                    deviation * Distribution::<f32>::sample(&StandardNormal, &mut rng)
                });
            }
        }
        weights
    }

    /// Running means of 0 and variances of 1.
    pub fn initial_statistics(&self) -> Vec<f32> {
        let each =
            |range: &Range<usize>| [0.0, 1.0].map(|value| vec![value; range.len() / 2]).concat();
        self.statistics.iter().flat_map(|(_, range)| each(range)).collect()
    }
}

impl Parameter {
    /// For each entry of the tensor in PyTorch's order, its index in the flat vector of weights.
    pub fn pytorch_order(&self) -> impl Iterator<Item = usize> + use<> {
        let seen = match self.role {
            Role::Weight { seen } => seen,
            Role::Bias => Shape::flat(1),
        };
        let start = self.range.start;
        (0..self.range.len()).map(move |index| {
            let row = index / seen.len();
            let within = index % seen.len();
            start
                + row * seen.len()
                + within % seen.pixels() * seen.channels
                + within / seen.pixels()
        })
    }
}
