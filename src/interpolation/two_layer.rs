//! A two-layer ReLU net with `2n + d` weights that fits any labels (Zhang et al., 2017, Theorem 1).

use rand_distr::{Distribution, StandardNormal};
use rayon::prelude::*;

use super::Solved;
use crate::base::random::Stream;
use crate::data::{Dataset, Examples, Task};
use gengap_bounds::Score;

/// `x ↦ Σⱼ weights[j] · max(⟨direction, x⟩ - offsets[j], 0)`. It is in f64, since close points need
/// steep slopes.
#[derive(Clone, Debug, PartialEq)]
pub struct TwoLayerNet {
    pub direction: Vec<f64>,
    pub offsets: Vec<f64>,
    pub weights: Vec<f64>,
}

impl TwoLayerNet {
    /// Fits the targets of `examples`. Of those that `direction` does not tell apart, it fits the
    /// first.
    pub fn fit(examples: &Examples, direction: Vec<f64>) -> Self {
        let mut net = Self { direction, offsets: Vec::new(), weights: Vec::new() };
        let point =
            |(row, &target): (usize, &f32)| (net.project(examples.input(row)), f64::from(target));
        let mut points: Vec<(f64, f64)> = examples.targets.iter().enumerate().map(point).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points.dedup_by_key(|point| point.0);
        // Each unit starts halfway between two points, so it leaves the earlier ones alone and can
        // be set to fit the next.
        let mut last = points.first().map_or((0.0, 0.0), |first| (first.0 - 1.0, 0.0));
        let mut slope = 0.0;
        for (place, target) in points {
            let offset = last.0.midpoint(place);
            let weight = (target - last.1 - slope * (place - last.0)) / (place - offset);
            net.offsets.push(offset);
            net.weights.push(weight);
            last = (place, target);
            slope += weight;
        }
        net
    }

    pub fn output(&self, input: &[f32]) -> f64 {
        let place = self.project(input);
        self.offsets
            .iter()
            .zip(&self.weights)
            .map(|(offset, weight)| weight * (place - offset).max(0.0))
            .sum()
    }

    fn project(&self, input: &[f32]) -> f64 {
        self.direction.iter().zip(input).map(|(along, &value)| along * f64::from(value)).sum()
    }
}

/// The net's one output is the class's number, and names the nearest class.
pub fn solve(seed: u64, task: Task, data: &Dataset) -> Solved {
    // A random direction tells distinct points apart with probability 1.
    let direction = StandardNormal.sample_iter(Stream::new(seed, "direction").rng());
    let train = &data.train.examples;
    let net = TwoLayerNet::fit(train, direction.take(train.shape.len()).collect());
    let outputs = |examples: &Examples| -> Vec<f64> {
        (0..examples.len()).into_par_iter().map(|row| net.output(examples.input(row))).collect()
    };
    let score = |outputs: &[f64], targets: &[f32]| {
        let mean = |each: &dyn Fn(f64, f64) -> f64| {
            outputs
                .iter()
                .zip(targets)
                .map(|(&output, &target)| each(output, target.into()))
                .sum::<f64>()
                / targets.len() as f64
        };
        let error = match task {
            Task::Classify { classes } => Some(mean(&|output, target| {
                f64::from(output.round().clamp(0.0, classes as f64 - 1.0) != target)
            })),
            Task::Regress => None,
        };
        Score { loss: mean(&|output, target| (output - target).powi(2) / 2.0), error }
    };
    let on_test = data.test.as_ref().map(outputs).unwrap_or_default();
    Solved::new(0, score(&outputs(train), &train.targets), data, |targets| score(&on_test, targets))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Shape;

    #[test]
    fn three_points_give_the_weights_worked_out_by_hand() {
        let examples = Examples {
            shape: Shape::flat(1),
            inputs: vec![3.0, 1.0, 2.0, 1.0].into(),
            targets: vec![4.0, 5.0, -1.0, 7.0],
        };
        let net = TwoLayerNet::fit(&examples, vec![1.0]);
        assert_eq!(
            (&net.offsets[..], &net.weights[..]),
            (&[0.5, 1.5, 2.5][..], &[10.0, -32.0, 54.0][..])
        );
    }
}
