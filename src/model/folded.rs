//! A net's linear maps with batch norm folded into them, as the measures of its size see it.

use std::ops::Range;

use gengap_kernel::simd::{add_scaled, dot, vectorized};
use rand_distr::{Distribution, StandardNormal};

use super::{BATCH_NORM_EPSILON, Layer, Model, Operation, Window};
use crate::base::random::Stream;

/// Power iteration ends after so many steps, or once one gains less than this share.
const MOST_ITERATIONS: usize = 500;
const LEAST_GAIN: f64 = 1e-6;

pub struct Folded<'a> {
    layers: &'a [Layer],
    /// In the order of the layers, and of the branches within them.
    pub maps: Vec<Map<'a>>,
}

/// A dense layer, a convolution, or a batch norm that follows neither.
pub struct Map<'a> {
    layer: &'a Layer,
    /// A row for each output channel. For a batch norm that is one number.
    weights: Vec<f32>,
    bias: Vec<f32>,
    /// Where the weights lie in the model's own, and what folding has multiplied each row by.
    pub range: Range<usize>,
    pub scales: Vec<f32>,
}

impl<'a> Folded<'a> {
    pub fn new(model: &'a Model, weights: &[f32], statistics: &[f32]) -> Self {
        let mut folded = Self { layers: &model.layers, maps: Vec::new() };
        folded.add(&model.layers, weights, statistics);
        folded
    }

    fn add(&mut self, layers: &'a [Layer], weights: &[f32], statistics: &[f32]) {
        // Pooling, and dropout outside training, let a channel's scale and shift pass through.
        let mut follows_map = false;
        for layer in layers {
            let channels = layer.output.channels;
            let map = |range: Range<usize>, weights, bias| Map {
                layer,
                weights,
                bias,
                range,
                scales: vec![1.0; channels],
            };
            match &layer.operation {
                Operation::Dense(affine) | Operation::Convolution(affine, _) => {
                    let mut bias = weights[affine.bias.clone()].to_vec();
                    bias.resize(channels, 0.0);
                    self.maps.push(map(
                        affine.weight.clone(),
                        weights[affine.weight.clone()].to_vec(),
                        bias,
                    ));
                    follows_map = true;
                }
                Operation::BatchNorm { shift, statistics: range } => {
                    if !std::mem::replace(&mut follows_map, true) {
                        self.maps.push(map(0..0, vec![1.0; channels], vec![0.0; channels]));
                    }
                    let last = self.maps.last_mut().expect("there is a map to fold into");
                    last.fold(&statistics[range.clone()], &weights[shift.clone()]);
                }
                Operation::MaxPool(_) | Operation::MeanPool | Operation::Dropout(_) => {}
                Operation::Activation(_) | Operation::ResponseNorm => follows_map = false,
                Operation::Join(branches) | Operation::Sum(branches) => {
                    branches.iter().for_each(|branch| self.add(branch, weights, statistics));
                    follows_map = false;
                }
            }
        }
    }

    /// The summed outputs for an input of ones, with every weight and bias squared and no activation.
    pub fn path_norm(mut self) -> Option<f64> {
        let ones = vec![1.0; self.layers.first()?.input.len()];
        for map in &mut self.maps {
            map.weights.iter_mut().chain(&mut map.bias).for_each(|value| *value *= *value);
        }
        let sum: f64 = self.pass(self.layers, ones).into_iter().map(f64::from).sum();
        sum.is_finite().then_some(sum)
    }

    fn pass(&self, layers: &[Layer], input: Vec<f32>) -> Vec<f32> {
        layers.iter().fold(input, |input, layer| self.pass_one(layer, input))
    }

    fn pass_one(&self, layer: &Layer, input: Vec<f32>) -> Vec<f32> {
        let mut output = vec![0.0; layer.output.len()];
        let channels = layer.output.channels;
        if let Some(map) = self.maps.iter().find(|map| std::ptr::eq(map.layer, layer)) {
            output.chunks_exact_mut(channels).for_each(|pixel| pixel.copy_from_slice(&map.bias));
            map.apply(&input, &mut output);
            return output;
        }
        match &layer.operation {
            Operation::MaxPool(window) => for_each_run(layer, *window, |pixel, run, _| {
                // No value here is below the zeros that the output starts from.
                for (at, &value) in input[run].iter().enumerate() {
                    let largest = &mut output[pixel * channels + at % channels];
                    *largest = value.max(*largest);
                }
            }),
            Operation::MeanPool => {
                let share = 1.0 / layer.input.pixels() as f32;
                input
                    .iter()
                    .enumerate()
                    .for_each(|(at, value)| output[at % channels] += share * value);
            }
            Operation::Sum(branches) => {
                for part in branches.iter().map(|branch| self.pass(branch, input.clone())) {
                    output.iter_mut().zip(part).for_each(|(sum, value)| *sum += value);
                }
            }
            Operation::Join(branches) => {
                let parts: Vec<_> =
                    branches.iter().map(|branch| self.pass(branch, input.clone())).collect();
                let pixels = layer.output.pixels();
                let of_pixel = |pixel| {
                    parts.iter().flat_map(move |part| {
                        &part[part.len() / pixels * pixel..][..part.len() / pixels]
                    })
                };
                output = (0..pixels).flat_map(of_pixel).copied().collect();
            }
            _ => return input,
        }
        output
    }
}

impl Map<'_> {
    fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.weights.chunks_exact(self.weights.len() / self.bias.len())
    }

    fn fold(&mut self, statistics: &[f32], shifts: &[f32]) {
        let (means, variances) = statistics.split_at(shifts.len());
        let width = self.weights.len() / shifts.len();
        for (channel, row) in self.weights.chunks_exact_mut(width).enumerate() {
            let scale = (variances[channel] + BATCH_NORM_EPSILON).sqrt().recip();
            row.iter_mut().for_each(|weight| *weight *= scale);
            self.bias[channel] = (self.bias[channel] - means[channel]) * scale + shifts[channel];
            self.scales[channel] *= scale;
        }
    }

    pub fn squared_norm(&self) -> f64 {
        self.rows().map(squared_norm).sum()
    }

    pub fn squared_distance(&self, other: &Self) -> f64 {
        let change: Vec<f32> =
            self.weights.iter().zip(&other.weights).map(|(now, then)| now - then).collect();
        change.chunks(self.weights.len() / self.bias.len()).map(squared_norm).sum()
    }

    /// The largest squared singular value of the map on its whole input, from below.
    pub fn squared_spectral_norm(&self) -> f64 {
        if let Operation::BatchNorm { .. } = self.layer.operation {
            return self.rows().map(squared_norm).fold(0.0, f64::max);
        }
        let rng = Stream::new(0, "power iteration").rng();
        let mut input: Vec<f32> =
            StandardNormal.sample_iter(rng).take(self.layer.input.len()).collect();
        let mut best = 0.0;
        for _ in 0..MOST_ITERATIONS {
            let norm = squared_norm(&input).sqrt() as f32;
            input.iter_mut().for_each(|value| *value /= norm);
            let mut output = vec![0.0; self.layer.output.len()];
            self.apply(&input, &mut output);
            let last = std::mem::replace(&mut best, squared_norm(&output));
            if best <= last * (1.0 + LEAST_GAIN) {
                break;
            }
            input.fill(0.0);
            self.for_each_product(|to, from, weights| {
                vectorized!(|simd| add_scaled(simd, &mut input[from], output[to], weights))
            });
        }
        best
    }

    /// Adds the map of `input`, without the bias, to `output`.
    fn apply(&self, input: &[f32], output: &mut [f32]) {
        self.for_each_product(|to, from, weights| {
            output[to] += vectorized!(|simd| dot(simd, &input[from], weights))
        });
    }

    /// Calls `each` with an output's place, some inputs' places, and the weights between them.
    fn for_each_product(&self, mut each: impl FnMut(usize, Range<usize>, &[f32])) {
        let channels = self.bias.len();
        match self.layer.operation {
            Operation::Convolution(_, window) => {
                for_each_run(self.layer, window, |pixel, run, within| {
                    for (channel, row) in self.rows().enumerate() {
                        each(pixel * channels + channel, run.clone(), &row[within..][..run.len()]);
                    }
                })
            }
            Operation::BatchNorm { .. } => {
                let places = 0..self.layer.output.len();
                places.zip(self.rows().cycle()).for_each(|(at, row)| each(at, at..at + 1, row));
            }
            _ => self.rows().enumerate().for_each(|(to, row)| each(to, 0..row.len(), row)),
        }
    }
}

fn squared_norm(values: &[f32]) -> f64 {
    vectorized!(|simd| dot(simd, values, values)).into()
}

/// Calls `each` for every row of every window: with the output's pixel, the places of the inputs
/// that the row covers, and where they begin within a whole window.
fn for_each_run(layer: &Layer, window: Window, mut each: impl FnMut(usize, Range<usize>, usize)) {
    let Window { size, stride, pad_top, pad_left } = window;
    let input = layer.input;
    // In the padded image's coordinates, those that a window shares with the real one.
    let covered = |index: usize, before: usize, side: usize| {
        (index * stride).max(before)..(index * stride + size).min(before + side)
    };
    for pixel in 0..layer.output.pixels() {
        let down = pixel / layer.output.width;
        let across = pixel % layer.output.width;
        let columns = covered(across, pad_left, input.width);
        for row in covered(down, pad_top, input.height) {
            let start = ((row - pad_top) * input.width + columns.start - pad_left) * input.channels;
            let within =
                ((row - down * stride) * size + columns.start - across * stride) * input.channels;
            each(pixel, start..start + columns.len() * input.channels, within);
        }
    }
}
