//! The step size and the noise, with defaults for SGLD that suit the certificate whatever the
//! inputs' scale.

use super::optimizer::{Noise, OptimizerKind};
use super::schedule::{Horizon, Schedule};
use crate::base::error::Result;
use crate::data::DataFacts;
use crate::model::ModelConfig;
use crate::model::{Model, Role};
use crate::settings::{Allowed, Reader};

const STEP_SIZE: &str = "optimizer.step_size";
const INVERSE_TEMPERATURE: &str = "optimizer.inverse_temperature";
const NOISE_STD: &str = "optimizer.noise_std";

/// About how large a model's outputs are with weights drawn from the default prior.
const OUTPUT_SCALE: f64 = 2.5;
/// For a model whose layers are not known.
const USUAL_PRIOR_SCALE: f64 = 0.1;
/// The default step size is at most this times the prior's variance, since a larger one overshoots.
const STEP_PER_VARIANCE: f64 = 10.0;
/// How many times over a run with a data weight forgets its earlier gradients, if the step size
/// allows.
const RENEWALS: f64 = 8.0;

pub(super) fn read_rates(
    reader: &mut Reader,
    kind: OptimizerKind,
    horizon: Horizon,
    data_weight: Option<f64>,
    data: &DataFacts,
    model: &ModelConfig,
) -> Result<(Schedule, Option<Noise>)> {
    let step_size = Schedule::read(reader, STEP_SIZE, Allowed::NonNegative, horizon, None)?;
    let beta = Schedule::read(
        reader,
        INVERSE_TEMPERATURE,
        Allowed::Positive,
        horizon,
        Some(data.train_size),
    )?;
    let sigma = Schedule::read(reader, NOISE_STD, Allowed::NonNegative, horizon, None)?;
    let prior_scale = reader.optional_number("optimizer.prior_scale", Allowed::Positive)?;
    let falling = |reader: &mut Reader, start: f64| {
        Schedule::Linear { start, end: 0.0, hold: 0.0 }.recorded(reader, STEP_SIZE)
    };
    let steps = horizon.steps as f64;
    let adding_up_to = |scale: f64| Schedule::Constant { value: scale / steps.sqrt() };
    let sigma = sigma.or(prior_scale.map(adding_up_to));
    let noise = beta.map(Noise::InverseTemperature).or(sigma.map(Noise::NoiseStd));
    match kind {
        OptimizerKind::Sgd => return Ok((step_size.unwrap_or_else(|| falling(reader, 0.1)), None)),
        OptimizerKind::Adam => {
            return Ok((step_size.unwrap_or_else(|| falling(reader, 0.001)), noise));
        }
        OptimizerKind::Sgld => {}
    }

    let usual_beta = 0.5 * data.train_size as f64;
    let usual_scale = usual_prior_scale(data, model);
    let noise = match noise {
        Some(noise) => noise,
        _ if step_size.is_some() && data_weight.is_none() => Noise::InverseTemperature(
            Schedule::Constant { value: usual_beta }.recorded(reader, INVERSE_TEMPERATURE),
        ),
        _ => Noise::NoiseStd(adding_up_to(usual_scale).recorded(reader, NOISE_STD)),
    };
    // A step size that falls from β σ² to zero averages the β σ² / 2 of a chain at that
    // temperature.
    let (beta, variance) = match &noise {
        Noise::InverseTemperature(beta) => (beta.at(0, horizon), usual_scale.powi(2) / steps),
        Noise::NoiseStd(sigma) => (usual_beta, sigma.at(0, horizon).powi(2)),
    };
    let start = match data_weight {
        None => (beta * variance).min(STEP_PER_VARIANCE * usual_scale.powi(2)),
        Some(weight) => (RENEWALS.min(steps) * weight).min(STEP_PER_VARIANCE * steps) * variance,
    };
    Ok((step_size.unwrap_or_else(|| falling(reader, start)), Some(noise)))
}

/// The standard deviation of weights that make outputs of about [`OUTPUT_SCALE`]. It looks at no
/// example: inputs are taken to be of size 1, unless a feature map fixes their norm.
fn usual_prior_scale(data: &DataFacts, model: &ModelConfig) -> f64 {
    let Ok(model) = Model::new(model, data.shape, data.task) else { return USUAL_PRIOR_SCALE };
    let gains = model.parameters.iter().filter_map(|parameter| match parameter.role {
        Role::Weight { seen } => Some(f64::from(parameter.scale) * (seen.len() as f64).sqrt()),
        Role::Bias => None,
    });
    let (layers, log_gain) =
        gains.fold((0.0, 0.0), |(layers, sum), gain| (layers + 1.0, sum + gain.ln()));
    let input_size = data.input_norm.map_or(1.0, |norm| norm / (data.shape.len() as f64).sqrt());
    // Each activation passes on about half of the variance.
    let log_gain = log_gain + input_size.ln() - (layers - 1.0) * 2f64.ln() / 2.0;
    ((OUTPUT_SCALE.ln() - log_gain) / layers).exp()
}
