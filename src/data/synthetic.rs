//! Sources that draw their examples from a known distribution. The seed chooses the sample, never
//! the distribution.

use std::f64::consts::{PI, SQRT_2};

use rand::RngExt;
use rand_distr::{Distribution, StandardNormal};
use serde::Serialize;
use statrs::function::erf::erfc;

use super::examples::{Shape, Task};
use crate::base::random::{Rng, Stream};

/// Inputs are standard normal, about the class's mean where it has one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Synthetic {
    pub law: Law,
    pub shape: Shape,
    pub task: Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Law {
    /// Equally likely classes, each with its mean `separation / 2` along its direction.
    GaussianClasses { separation: f64 },
    /// A score is the input's component along a direction, plus normal noise of this standard
    /// deviation.
    LinearTeacher { noise: f64 },
    /// Uniform labels or standard normal values, whatever the input.
    PureNoise,
}

fn normal(rng: &mut Rng) -> f32 {
    StandardNormal.sample(rng)
}

fn normal_cdf(value: f64) -> f64 {
    erfc(-value / SQRT_2) / 2.0
}

impl Synthetic {
    /// Fixed unit vectors: one for values, one for two classes (class 1 lies along it and class 0
    /// against it), and otherwise one for each class.
    pub fn directions(&self) -> Vec<Vec<f32>> {
        let count = match (self.law, self.task) {
            (Law::PureNoise, _) => 0,
            (_, Task::Classify { classes }) if classes > 2 => classes,
            _ => 1,
        };
        let direction = |index| {
            let mut rng = Stream::new(0, "synthetic directions").at(0, index as u64);
            let values: Vec<f32> = (0..self.shape.len()).map(|_| normal(&mut rng)).collect();
            let norm = values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            values.iter().map(|&value| (f64::from(value) / norm) as f32).collect()
        };
        (0..count).map(direction).collect()
    }

    /// The true error of the classifier that names class 1 when `weights · input + bias > 0`, for
    /// two classes.
    pub(super) fn true_error(&self, weights: &[f64], bias: f64) -> Option<f64> {
        if self.task != (Task::Classify { classes: 2 }) || weights.len() != self.shape.len() {
            return None;
        }
        let norm = weights.iter().map(|weight| weight * weight).sum::<f64>().sqrt();
        let along = || {
            self.directions()[0].iter().zip(weights).map(|(&u, w)| f64::from(u) * w).sum::<f64>()
                / norm
        };
        Some(match self.law {
            Law::GaussianClasses { separation } if norm > 0.0 => {
                let margin = separation / 2.0 * along();
                let offset = bias / norm;
                (normal_cdf(-margin - offset) + normal_cdf(offset - margin)) / 2.0
            }
            Law::LinearTeacher { noise } if norm > 0.0 => {
                // Two correlated normals differ in sign with chance 1/2 - 2T, where T is Owen's
                // function.
                const POINTS: u32 = 20_000;
                let width =
                    (along() / noise.hypot(1.0)).clamp(-1.0, 1.0).asin() / f64::from(POINTS);
                let height = |point| {
                    (-(bias / norm / ((f64::from(point) + 0.5) * width).cos()).powi(2) / 2.0).exp()
                };
                0.5 - (0..POINTS).map(height).sum::<f64>() * width / PI
            }
            _ => 0.5,
        })
    }
}

/// The endless sample that one seed draws.
pub struct Draws {
    synthetic: Synthetic,
    directions: Vec<Vec<f32>>,
    stream: Stream,
}

impl Draws {
    pub fn new(synthetic: Synthetic, seed: u64) -> Self {
        Self {
            synthetic,
            directions: synthetic.directions(),
            stream: Stream::new(seed, "synthetic sample"),
        }
    }

    /// Writes the input of example `row`, and returns its target.
    pub fn draw(&self, row: u32, input: &mut [f32]) -> f32 {
        let mut rng = self.stream.at(0, row.into());
        input.fill_with(|| normal(&mut rng));
        match (self.synthetic.law, self.synthetic.task) {
            (Law::LinearTeacher { noise }, task) => {
                let scores = self.directions.iter().map(|direction| {
                    direction.iter().zip(&*input).map(|(u, x)| u * x).sum::<f32>()
                        + noise as f32 * normal(&mut rng)
                });
                let (best, score) =
                    scores.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
                match task {
                    Task::Regress => score,
                    Task::Classify { classes: 2 } => f32::from(score > 0.0),
                    Task::Classify { .. } => best as f32,
                }
            }
            (_, Task::Regress) => normal(&mut rng),
            (Law::PureNoise, Task::Classify { classes }) => rng.random_range(0..classes) as f32,
            (Law::GaussianClasses { separation }, Task::Classify { classes }) => {
                let class = rng.random_range(0..classes);
                let (index, sign) =
                    if classes == 2 { (0, 2.0 * class as f32 - 1.0) } else { (class, 1.0) };
                let distance = sign * separation as f32 / 2.0;
                input.iter_mut().zip(&self.directions[index]).for_each(|(x, u)| *x += distance * u);
                class as f32
            }
        }
    }
}
