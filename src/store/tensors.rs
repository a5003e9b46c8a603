//! Weights and checkpoints, as safetensors files.

use std::collections::HashMap;
use std::io;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::{Deserialize, Serialize};

use super::{Record, checksum};
use crate::engine::{State, parts};
use crate::model::Model;
use crate::train::Snapshot;

const STATISTICS: [&str; 2] = ["running_mean", "running_var"];

/// A tensor's name, the type of its numbers, its shape and its bytes.
type Tensor<'a> = (String, Dtype, Vec<usize>, &'a [u8]);

/// The weights after so many `steps`, with the names, shapes and order that PyTorch would load.
pub fn encode_weights(model: &Model, state: &State, steps: usize) -> io::Result<Vec<u8>> {
    let reorder = |order: &mut dyn Iterator<Item = usize>| {
        order.map(|index| state.weights[index]).collect::<Vec<_>>()
    };
    let values: Vec<_> =
        model.parameters.iter().map(|parameter| reorder(&mut parameter.pytorch_order())).collect();
    let mut tensors = Vec::new();
    for (parameter, values) in model.parameters.iter().zip(&values) {
        let bytes = bytemuck::cast_slice(values);
        tensors.push((parameter.name.clone(), Dtype::F32, parameter.shape.clone(), bytes));
    }
    // Our batch norm learns no scale and counts no batches, but PyTorch's expects to load both.
    let ones = vec![1.0; model.statistics_len()];
    let batches = (steps as i64).to_le_bytes();
    for (name, range) in &model.statistics {
        let channels = range.len() / 2;
        for (kind, values) in
            STATISTICS.iter().zip(state.statistics[range.clone()].chunks(channels))
        {
            tensors.push(vector(format!("{name}.{kind}"), values));
        }
        tensors.push(vector(format!("{name}.weight"), &ones[..channels]));
        tensors.push((format!("{name}.num_batches_tracked"), Dtype::I64, Vec::new(), &batches));
    }
    encode(tensors)
}

/// The weights and running statistics in what [`encode_weights`] wrote, or what is wrong with it.
pub fn decode_weights(bytes: &[u8], model: &Model) -> Result<State, String> {
    let tensors = SafeTensors::deserialize(bytes).map_err(|error| error.to_string())?;
    let tensor = |name: &str, len: usize| match floats(&tensors, name) {
        Ok(values)
            if values.len() == len
                && tensors.tensor(name).is_ok_and(|it| it.dtype() == Dtype::F32) =>
        {
            Ok(values)
        }
        _ => Err(format!("{name} is missing or has another shape")),
    };
    let mut state = State { weights: vec![0.0; model.parameter_count()], ..State::default() };
    for parameter in &model.parameters {
        let values = tensor(&parameter.name, parameter.range.len())?;
        parameter
            .pytorch_order()
            .zip(values)
            .for_each(|(index, value)| state.weights[index] = value);
    }
    for (name, range) in &model.statistics {
        for kind in STATISTICS {
            state.statistics.extend(tensor(&format!("{name}.{kind}"), range.len() / 2)?);
        }
    }
    Ok(state)
}

/// What a checkpoint holds as JSON. Format 1 has the two in a list, which reads just as well.
#[derive(Serialize, Deserialize)]
struct Described<R, S> {
    record: R,
    snapshot: S,
}

/// The checkpoint ends with a blank checksum, since safetensors puts tensors of bytes last.
pub(super) fn encode_checkpoint(record: &Record, snapshot: &Snapshot) -> io::Result<Vec<u8>> {
    let mut vectors = vec![("prior".to_owned(), &snapshot.prior)];
    for (index, chain) in snapshot.chains.iter().enumerate() {
        vectors
            .extend(parts!(&chain.state).map(|(part, values)| (format!("{index}.{part}"), values)));
    }
    let mut tensors: Vec<_> =
        vectors.into_iter().map(|(name, values)| vector(name, values)).collect();
    // The JSON is a tensor, since the header that metadata belongs in has a size limit.
    let json = serde_json::to_vec(&checksum::with_blank(Described { record, snapshot }))?;
    tensors.push(("json".to_owned(), Dtype::U8, vec![json.len()], &json));
    encode(tensors)
}

pub(super) fn decode_checkpoint(
    bytes: &[u8],
) -> Result<(Record, Snapshot), Box<dyn std::error::Error>> {
    let tensors = SafeTensors::deserialize(bytes)?;
    let Described::<Record, Snapshot> { record, mut snapshot } =
        serde_json::from_slice(tensors.tensor("json")?.data())?;
    snapshot.prior = floats(&tensors, "prior")?;
    for (index, chain) in snapshot.chains.iter_mut().enumerate() {
        for (part, values) in parts!(&mut chain.state) {
            // A vector that is not there is empty. Recovery checks each one's size.
            *values = floats(&tensors, &format!("{index}.{part}")).unwrap_or_default();
        }
    }
    Ok((record, snapshot))
}

fn vector(name: String, values: &[f32]) -> Tensor<'_> {
    (name, Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))
}

fn encode(tensors: Vec<Tensor>) -> io::Result<Vec<u8>> {
    let views = tensors
        .into_iter()
        .map(|(name, kind, shape, data)| Ok((name, TensorView::new(kind, shape, data)?)));
    let format = HashMap::from([("format".to_owned(), "pt".to_owned())]);
    let views: Result<Vec<_>, SafeTensorError> = views.collect();
    views.and_then(|views| safetensors::serialize(views, Some(format))).map_err(io::Error::other)
}

fn floats(tensors: &SafeTensors, name: &str) -> Result<Vec<f32>, SafeTensorError> {
    Ok(tensors.tensor(name)?.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}
