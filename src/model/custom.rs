//! A user's own candle module, as a [`Model`] whose parameters are whatever the module asks its
//! `VarBuilder` for.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use candle_core::{DType, Device, Module, Tensor};
use candle_nn::init::NormalOrUniform;
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Loss, Model, Role};
use crate::base::error::{Error, Result, bad_input};
use crate::base::random::Rng;
use crate::data::{Shape, Task};

type Build = dyn Fn(VarBuilder, Shape, usize) -> candle_core::Result<Box<dyn Module>> + Send + Sync;

/// A named way to build a module, given its variables, an example's shape and the number of
/// outputs.
#[derive(Clone)]
pub struct CustomModule {
    pub name: String,
    build: Arc<Build>,
}

impl CustomModule {
    pub fn new<M: Module + 'static>(
        name: &str,
        build: impl Fn(VarBuilder, Shape, usize) -> candle_core::Result<M> + Send + Sync + 'static,
    ) -> Self {
        let boxed = move |variables: VarBuilder, input, outputs| {
            Ok(Box::new(build(variables, input, outputs)?) as _)
        };
        Self { name: name.to_owned(), build: Arc::new(boxed) }
    }

    /// A row of `model`'s outputs for each row of `inputs`.
    ///
    /// The module is built afresh, so that it carries nothing over, and what it derives from its
    /// variables is current.
    pub fn outputs(&self, model: &Model, variables: VarBuilder, inputs: &Tensor) -> Result<Tensor> {
        let count = inputs.dim(0)?;
        let Shape { channels, height, width } = model.input;
        let inputs = if model.input.is_image() {
            inputs.reshape((count, channels, height, width))?
        } else {
            inputs.clone()
        };
        let outputs = (self.build)(variables, model.input, model.outputs())
            .and_then(|module| module.forward(&inputs));
        let outputs = outputs.map_err(|error| self.fault(error))?;
        let wanted = [count, model.outputs()];
        if outputs.dims() != wanted || outputs.dtype() != DType::F32 {
            let given = inputs.dims();
            let found = outputs.dims();
            let kind = outputs.dtype().as_str();
            return Err(self.fault(format!(
                "it maps {given:?} to {found:?} of {kind}, where {wanted:?} of f32 is needed"
            )));
        }
        Ok(outputs)
    }

    pub(crate) fn fault(&self, problem: impl fmt::Display) -> Error {
        Error::Input(format!("the module `{}`: {problem}", self.name))
    }
}

impl fmt::Debug for CustomModule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("CustomModule").field(&self.name).finish()
    }
}

/// What a [`Model`] has in place of layers.
#[derive(Clone, Debug)]
pub struct Custom {
    pub module: CustomModule,
    /// How each of the model's parameters asked to start.
    starts: Vec<Init>,
}

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.module.build, &other.module.build)
    }
}

/// Builds `module` once to learn its parameters. They are laid out in the order of their names.
pub fn build(module: &CustomModule, input: Shape, task: Task, loss: Loss) -> Result<Model> {
    let mut model = Model::without_layers(input, task, loss);
    let requests = Requests::default();
    let variables = VarBuilder::from_backend(Box::new(&requests), DType::F32, Device::Cpu);
    (module.build)(variables, input, model.outputs()).map_err(|error| module.fault(error))?;
    let mut starts = Vec::new();
    for (name, (shape, start)) in requests.0.into_inner().expect("no request panics") {
        let role = match shape.dims() {
            [_, row @ ..] if !row.is_empty() => {
                Role::Weight { seen: Shape::flat(row.iter().product()) }
            }
            _ => Role::Bias,
        };
        model.add_parameter(name, shape.into_dims(), role, 1.0)?;
        starts.push(start);
    }
    if model.parameter_count() == 0 {
        bad_input!(
            "the module `{}` takes no parameter from its VarBuilder, so there is nothing to train",
            module.name
        );
    }
    Ok(Model { custom: Some(Custom { module: module.clone(), starts }), ..model })
}

impl Custom {
    /// The start that each parameter asked for, with its spread times `scale`. Candle's own
    /// generator takes no seed.
    pub(super) fn initial_weights(&self, model: &Model, scale: f64, mut rng: Rng) -> Vec<f32> {
        let mut weights = Vec::new();
        for (parameter, start) in model.parameters.iter().zip(&self.starts) {
            let (mean, deviation, family) = match *start {
                Init::Const(value) => (value, 0.0, NormalOrUniform::Normal),
                Init::Randn { mean, stdev } => (mean, stdev, NormalOrUniform::Normal),
                Init::Uniform { lo, up } => {
                    ((lo + up) / 2.0, (up - lo) / 12f64.sqrt(), NormalOrUniform::Uniform)
                }
                Init::Kaiming { dist, fan, non_linearity } => {
                    let fan = fan.for_shape(&parameter.shape.as_slice().into());
                    (0.0, non_linearity.gain() / (fan as f64).sqrt(), dist)
                }
            };
            let mut standard = || match family {
                NormalOrUniform::Normal => rng.sample(StandardNormal),
                NormalOrUniform::Uniform => 3f64.sqrt() * rng.random_range(-1.0..1.0),
            };
            weights.extend(
                parameter.range.clone().map(|_| (mean + scale * deviation * standard()) as f32),
            );
        }
        weights
    }
}

/// Notes each tensor that a module asks for.
#[derive(Default)]
struct Requests(Mutex<BTreeMap<String, (candle_core::Shape, Init)>>);

impl SimpleBackend for &Requests {
    fn get(
        &self,
        shape: candle_core::Shape,
        name: &str,
        start: Init,
        kind: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        let mut requests = self.0.lock().expect("no request panics");
        let (first, _) = requests.entry(name.to_owned()).or_insert((shape.clone(), start));
        if *first != shape || shape.elem_count() == 0 {
            candle_core::bail!(
                "the parameter {name} must have one shape, and not an empty one, but it has \
                 {shape:?}"
            );
        }
        Tensor::zeros(shape, kind, device)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        candle_core::bail!("the parameter {name} is asked for without a shape")
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0.lock().expect("no request panics").contains_key(name)
    }
}
