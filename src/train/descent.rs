//! One training by gradient steps, fully described.

use std::sync::Arc;

use gengap_bounds::Rates;

use super::stops::read_keep;
use super::{OptimizerConfig, PickConfig, TwinConfig};
use crate::base::error::{Result, bad_input};
use crate::base::random::Stream;
use crate::data::{DataFacts, prior_split};
use crate::engine::{self, Device, EngineConfig, State};
use crate::model::{CustomModule, Model, ModelConfig, ModelKind};
use crate::settings::{Allowed, Reader};

/// Each certificate keeps a vector as long as the weights, and updates it at every step.
const MOST_CERTIFICATES: usize = 1_000;

#[derive(Clone, Debug)]
pub struct Descent {
    pub seed: u64,
    /// Fixes which examples the start is learnt on.
    pub data_seed: u64,
    pub(crate) data: Arc<DataFacts>,
    pub model_config: ModelConfig,
    pub model: Model,
    pub optimizer: OptimizerConfig,
    /// The share of the examples that the starting weights are learnt on.
    pub prior_fraction: Option<f64>,
    /// Steps before the last that get a certificate of their own, rising.
    pub certify_at: Vec<usize>,
    /// The weights of another run, to start from.
    pub(crate) start: Option<Arc<State>>,
    /// The steps before the last whose weights the user asked to keep, rising.
    pub keep: Vec<usize>,
    pub twin: Option<TwinConfig>,
    pub pick: Option<PickConfig>,
    /// The largest share of another example that one is blended with.
    pub mixup: Option<f64>,
    /// How many evenly spaced evaluations follow the one at the start.
    pub evals: usize,
    /// Measure per-example gradient norms even for convolutions, where they cost extra.
    pub example_norms: bool,
    pub engine: EngineConfig,
}

impl Descent {
    /// Reads every key that shapes the steps. `modules` are the program's own models.
    pub(crate) fn read(
        reader: &mut Reader,
        seed: u64,
        data_seed: u64,
        data: Arc<DataFacts>,
        modules: &[CustomModule],
    ) -> Result<Self> {
        let mut model_config = ModelConfig::read(reader, data.shape, data.task)?;
        let pick = PickConfig::read(reader, data.task, data.train_size)?;
        let optimizer = OptimizerConfig::read(reader, &data, &model_config, pick.is_some())?;
        let mixup = reader.unless_zero("augment.mixup", Allowed::Probability)?;
        let prior_fraction = reader.unless_zero("bounds.prior_fraction", Allowed::BelowOne)?;
        let certify_at = read_certify_at(reader, optimizer.steps)?;
        let keep = read_keep(reader, optimizer.steps)?;
        let twin = TwinConfig::read(reader, &data, prior_fraction.is_some())?;
        let evals = reader.count("log.evals", 1, 20)?;
        let example_norms = reader.or("log.example_norms", false)?;
        let is_custom = model_config.kind == ModelKind::Custom;
        let engine = EngineConfig::read(reader, is_custom)?;
        let model = if is_custom && !modules.is_empty() {
            let module = choose_module(reader, modules)?;
            let model = Model::custom(module, data.shape, data.task, model_config.loss)?;
            model_config.module = Some(engine::probe(module, &model)?);
            Model { views: model_config.views.clone(), ..model }
        } else {
            Model::new(&model_config, data.shape, data.task)?
        };
        let descent = Self {
            seed,
            data_seed,
            data,
            model_config,
            model,
            optimizer,
            prior_fraction,
            certify_at,
            start: None,
            keep,
            twin,
            pick,
            mixup,
            evals,
            example_norms,
            engine,
        };
        descent.check(reader)?;
        Ok(descent)
    }

    /// Refuses settings that are sound alone, but not together.
    fn check(&self, reader: &Reader) -> Result<()> {
        let Self { model_config: config, optimizer, .. } = self;
        let n = self.data.train_size;
        if self.prior_fraction.is_some() && !(1..n).contains(&self.prior_size()) {
            let problem = format!(
                "of {n} examples, that leaves none to learn the start on or none to certify"
            );
            return Err(reader.error("bounds.prior_fraction", problem));
        } else if optimizer.clip.is_some() && !self.model.statistics.is_empty() {
            return Err(
                reader.error("optimizer.clip", "batch norm leaves no gradient per example to clip")
            );
        }
        let refuse_any = |keys: &[(bool, &str)], problem: &str| {
            let used = keys.iter().find(|(is_used, _)| *is_used);
            used.map_or(Ok(()), |(_, key)| Err(reader.error(key, problem)))
        };
        if self.pick.is_some() {
            let for_other_bounds = [
                (self.twin.is_some(), "twin.pairs"),
                (!self.certify_at.is_empty(), "bounds.certify_at"),
                (optimizer.data_weight.is_some(), "optimizer.data_weight"),
            ];
            refuse_any(&for_other_bounds, "it serves bounds that do not hold under [pick]")?;
        }
        if config.members.is_some() {
            let of_one_net = [
                (optimizer.noise.is_some(), "optimizer.kind"),
                (optimizer.clip.is_some(), "optimizer.clip"),
                (optimizer.max_norm.is_some(), "optimizer.max_norm"),
            ];
            refuse_any(&of_one_net, "model.members trains with no noise, clipping or projection")?;
        }
        if self.engine.device == Device::Cuda {
            let on_cpu_only = [
                (self.pick.is_some(), "[pick]"),
                (self.mixup.is_some(), "augment.mixup"),
                (optimizer.adam.is_some(), "optimizer.kind"),
                (optimizer.average.is_some(), "optimizer.average"),
                (config.kind == ModelKind::Layers, "model.layers"),
                (config.dropout.is_some(), "model.dropout"),
                (config.label_smoothing.is_some(), "model.label_smoothing"),
                (config.members.is_some(), "model.members"),
                (!config.views.is_empty(), "model.views"),
            ];
            refuse_any(&on_cpu_only, r#"only the CPU has it, so set engine.device = "cpu""#)?;
        }
        Ok(())
    }

    /// Says why its device cannot train it, if it cannot. A run that is stored opens all the same.
    pub fn check_device(&self) -> Result<()> {
        if self.engine.device == Device::Cuda && self.optimizer.data_weight.is_some() {
            bad_input!(
                "the certificate under optimizer.data_weight has not been checked on a GPU; set \
                 engine.device = \"cpu\""
            );
        }
        Ok(())
    }

    pub fn rates(&self, step: usize) -> Rates {
        self.optimizer.rates(step, self.data.train_size)
    }

    /// The weights and statistics that a run begins with, before any start is learnt.
    pub fn initial_state(&self) -> State {
        self.start.as_deref().cloned().unwrap_or_else(|| {
            let stream = Stream::new(self.seed, "initial weights");
            let weights = self.model.initial_weights(self.model_config.init_scale, stream);
            State { weights, statistics: self.model.initial_statistics(), ..State::default() }
        })
    }

    /// How many of the training examples the start is learnt on.
    pub fn prior_size(&self) -> usize {
        (self.prior_fraction.unwrap_or(0.0) * self.data.train_size as f64).round() as usize
    }

    /// For each training example, whether the start is learnt on it.
    pub fn prior_split(&self) -> Vec<bool> {
        prior_split(self.data.train_size, self.prior_fraction.unwrap_or(0.0), self.data_seed)
    }

    /// A random key for each training example, which picking goes by.
    pub fn pick_keys(&self) -> Vec<u64> {
        super::pick_keys(self.seed, self.data.train_size)
    }

    /// At least as many as [`Self::evaluation_steps`].
    pub fn evaluation_count(&self) -> usize {
        1 + self.evals.min(self.optimizer.steps) + self.certify_at.len()
    }

    /// The steps after which the weights are evaluated, rising: the start, the evenly spaced ones
    /// that end with the last, and those with a certificate.
    pub fn evaluation_steps(&self) -> Vec<usize> {
        let steps = self.optimizer.steps;
        let evals = self.evals.min(steps);
        let spaced = (0..=evals).map(|index| index * steps / evals);
        let mut all: Vec<usize> = spaced.chain(self.certify_at.iter().copied()).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Whether the weights after `step` are kept. Those with a certificate always are.
    pub fn keeps(&self, step: usize) -> bool {
        [&self.keep, &self.certify_at].iter().any(|steps| steps.binary_search(&step).is_ok())
    }

    /// Roughly what a step costs, in multiplications.
    pub fn work_per_step(&self) -> usize {
        let update = if self.optimizer.noise.is_some() { 48 } else { 16 };
        let per_example = 3 * self.model.multiplications() + 2000;
        self.optimizer
            .batch_size
            .saturating_mul(per_example)
            .saturating_add(update * self.model.parameter_count())
    }
}

fn read_certify_at(reader: &mut Reader, steps: usize) -> Result<Vec<usize>> {
    let mut certify_at = reader.counts("bounds.certify_at", &[])?;
    if certify_at.iter().any(|&step| step > steps) {
        return Err(reader.error("bounds.certify_at", format!("the run has only {steps} steps")));
    }
    certify_at.retain(|&step| step < steps);
    certify_at.sort_unstable();
    certify_at.dedup();
    if certify_at.len() > MOST_CERTIFICATES {
        bad_input!(
            "bounds.certify_at has {} steps, past the limit of {MOST_CERTIFICATES}",
            certify_at.len()
        );
    }
    Ok(certify_at)
}

fn choose_module<'a>(reader: &mut Reader, modules: &'a [CustomModule]) -> Result<&'a CustomModule> {
    let name = reader.or("model.module", modules[0].name.clone())?;
    modules.iter().find(|module| module.name == name).ok_or_else(|| {
        let names: Vec<&str> = modules.iter().map(|module| module.name.as_str()).collect();
        reader.error("model.module", format!("the program's modules are {}", names.join(", ")))
    })
}
