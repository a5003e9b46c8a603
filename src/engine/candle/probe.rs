//! Tries a user's module on made-up examples before any training, to refuse what would void a bound
//! and to identify it.

use candle_core::{Device, Tensor};
use rand::RngExt;
use xxhash_rust::xxh3::Xxh3;

use super::Autograd;
use crate::base::error::Result;
use crate::base::random::Stream;
use crate::engine::Rule;
use crate::model::{CustomModule, Model};

const EXAMPLES: usize = 8;

/// A hash of the name, the parameters, the starting weights, and the outputs and gradient at
/// made-up weights.
pub fn probe(module: &CustomModule, model: &Model) -> Result<String> {
    let mut rng = Stream::new(0, "probe").rng();
    let start = model.initial_weights(1.0, Stream::new(0, "probe's start"));
    // A parameter that starts at zero would hide whatever it multiplies.
    let weights: Vec<f32> =
        start.iter().map(|weight| weight + rng.random_range(-0.1..0.1)).collect();
    // Half of the examples have no negative entry, in case the module is undefined on those.
    let lows =
        (0..EXAMPLES).flat_map(|row| std::iter::repeat_n(-((row % 2) as f32), model.input.len()));
    let inputs: Vec<f32> = lows.map(|low| rng.random_range(low..1.0)).collect();
    let inputs = Tensor::from_vec(inputs, (EXAMPLES, ()), &Device::Cpu)?;

    let mut autograd = Autograd::new(model.clone(), &Rule::plain(0), &Device::Cpu)?;
    autograd.load_slices([&weights, &model.initial_statistics()])?;
    let targets: Vec<f32> = (0..EXAMPLES).map(|row| (row / 2 % 2) as f32).collect();
    let sum = Tensor::cat(&autograd.differentiate(&inputs, &targets, None)?.gradient, 0)?;
    let gradient: Vec<f32> = (sum / EXAMPLES as f64)?.to_vec1()?;
    let mut outputs_of = |inputs: &Tensor| -> Result<Vec<f32>> {
        Ok(autograd.outputs(inputs)?.flatten_all()?.to_vec1()?)
    };
    let outputs = outputs_of(&inputs)?;
    if bytemuck::cast_slice::<f32, u8>(&outputs)
        != bytemuck::cast_slice::<f32, u8>(&outputs_of(&inputs)?)
    {
        return Err(module.fault(
            "its outputs change from one call to the next, so the weights name no one classifier; \
             leave out dropout, random constants and running statistics",
        ));
    }
    // Each example meets other neighbours at another place. The batch keeps its size, so rounding
    // hardly changes.
    let size = outputs
        .iter()
        .filter(|output| output.is_finite())
        .fold(0.0, |size, output| output.abs().max(size));
    for (row, expected) in outputs.chunks(model.outputs()).enumerate() {
        let found = outputs_of(&inputs.narrow(0, row, 1)?.repeat((EXAMPLES, 1))?)?;
        if found
            .iter()
            .zip(expected.iter().cycle())
            .any(|(found, expected)| (found - expected).abs() > 1e-4 * size)
        {
            return Err(module.fault(
                "an example's outputs depend on the rest of its batch, as under batch norm, and \
                 no bound allows that",
            ));
        }
    }

    let mut hash = Xxh3::new();
    let layout: Vec<_> =
        model.parameters.iter().map(|parameter| (&parameter.name, &parameter.shape)).collect();
    hash.update(serde_json::json!([module.name, layout]).to_string().as_bytes());
    [start, outputs, gradient]
        .iter()
        .for_each(|numbers| hash.update(bytemuck::cast_slice(numbers)));
    Ok(format!("{:032x}", hash.digest128()))
}
