//! One example's loss, its gradient in the outputs, and the class that the outputs name.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use crate::data::Task;
use gengap_kernel::simd::{Simd, exp, largest, sum, vectorized, zip};

/// Smaller slopes are dropped: they move no f32 weight, and their squares would be denormal, which
/// is slow.
const NEGLIGIBLE_SLOPE: f32 = 1e-12;

/// The loss of one example. All but the cross-entropies are summed over the outputs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// Softmax cross-entropy.
    CrossEntropy,
    /// `(1 - p^power) / power` of the softmax's probability `p` for the true class (Zhang and
    /// Sabuncu, 2018). It gives up on examples that are far wrong, as the 0-1 error does.
    BoundedCrossEntropy { power: f64 },
    /// `ln(1 + exp(-m))` of the margin `m`.
    Logistic,
    /// `1 / (1 + exp(m))`.
    Sigmoid,
    /// `max(0, 1 - m)`.
    Hinge,
    /// The hinge, with its corner replaced by a parabola over margins from `1 - width` to 1.
    SmoothHinge { width: f64 },
    /// Half the squared error. Classes are coded ±1 for one output and one-hot for several.
    Squared,
    /// Half the squared error up to `threshold`, linear beyond it.
    Huber { threshold: f64 },
}

impl Loss {
    pub fn does_regression(self) -> bool {
        matches!(self, Self::Squared | Self::Huber { .. })
    }

    pub fn uses_softmax(self) -> bool {
        matches!(self, Self::CrossEntropy | Self::BoundedCrossEntropy { .. })
    }

    /// How many outputs a model needs for `task`.
    pub fn outputs(self, task: Task) -> usize {
        match task {
            Task::Classify { classes } if classes > 2 || self.uses_softmax() => classes,
            _ => 1,
        }
    }

    /// Returns the summed loss of the examples, and overwrites each one's `outputs` with its loss's
    /// gradient in them.
    pub fn differentiate(self, task: Task, outputs: &mut [f32], targets: &[f32]) -> f64 {
        let count = self.outputs(task);
        let loss = if self == Self::CrossEntropy {
            vectorized!(|simd| softmax_cross_entropy(simd, outputs, count, targets))
        } else if let Self::BoundedCrossEntropy { power } = self {
            let each = outputs.chunks_exact_mut(count).zip(targets).map(|(outputs, &target)| {
                let factor = (-power
                    * vectorized!(|simd| softmax_cross_entropy(simd, outputs, count, &[target])))
                .exp();
                outputs.iter_mut().for_each(|slope| *slope *= factor as f32);
                (1.0 - factor) / power
            });
            each.sum()
        } else {
            let mut total = 0.0;
            for (outputs, &target) in outputs.chunks_exact_mut(count).zip(targets) {
                for (index, output) in outputs.iter_mut().enumerate() {
                    let (loss, slope) =
                        self.of_output(*output, self.coded_target(task, count, index, target));
                    total += f64::from(loss);
                    *output = slope;
                }
            }
            total
        };
        for slope in outputs {
            *slope = if slope.abs() < NEGLIGIBLE_SLOPE { 0.0 } else { *slope };
        }
        loss
    }

    /// As [`Self::differentiate`], with `smoothing` of each label spread over all classes. Only the
    /// cross-entropy may have any.
    pub fn differentiate_smoothed(
        self,
        task: Task,
        smoothing: f32,
        outputs: &mut [f32],
        targets: &[f32],
    ) -> f64 {
        if smoothing == 0.0 {
            return self.differentiate(task, outputs, targets);
        }
        let classes = self.outputs(task);
        let lead = |(outputs, &target): (&[f32], &f32)| {
            f64::from(outputs[target as usize] - outputs.iter().sum::<f32>() / classes as f32)
        };
        let leads: f64 = outputs.chunks_exact(classes).zip(targets).map(lead).sum();
        let loss = self.differentiate(task, outputs, targets);
        for (slopes, &target) in outputs.chunks_exact_mut(classes).zip(targets) {
            slopes.iter_mut().for_each(|slope| *slope -= smoothing / classes as f32);
            slopes[target as usize] += smoothing;
        }
        loss + f64::from(smoothing) * leads
    }

    /// What output `index` of `outputs` is compared with: a value, a sign, or a one-hot entry.
    pub fn coded_target(self, task: Task, outputs: usize, index: usize, target: f32) -> f32 {
        let named_class = if outputs == 1 { 1 } else { index };
        match task {
            Task::Regress => target,
            _ if target as usize == named_class => 1.0,
            _ if outputs > 1 && (self.does_regression() || self.uses_softmax()) => 0.0,
            _ => -1.0,
        }
    }

    fn of_output(self, output: f32, coded: f32) -> (f32, f32) {
        let margin = coded * output;
        match self {
            Self::CrossEntropy | Self::BoundedCrossEntropy { .. } => {
                unreachable!("a softmax joins the outputs")
            }
            Self::Logistic => {
                ((-margin.abs()).exp().ln_1p() - margin.min(0.0), -coded / (1.0 + margin.exp()))
            }
            Self::Sigmoid => {
                let tail = (-margin.abs()).exp();
                (1.0 / (1.0 + margin.exp()), -coded * tail / (1.0 + tail).powi(2))
            }
            Self::Hinge | Self::SmoothHinge { .. } if margin >= 1.0 => (0.0, 0.0),
            Self::Hinge => (1.0 - margin, -coded),
            Self::SmoothHinge { width } => {
                let (loss, slope) = huber(1.0 - margin, width as f32);
                (loss / width as f32, -coded * slope / width as f32)
            }
            Self::Squared => ((output - coded).powi(2) / 2.0, output - coded),
            Self::Huber { threshold } => huber(output - coded, threshold as f32),
        }
    }
}

fn huber(residual: f32, threshold: f32) -> (f32, f32) {
    let slope = residual.clamp(-threshold, threshold);
    (slope * (residual - slope / 2.0), slope)
}

#[inline(always)]
fn softmax_cross_entropy<S: Simd>(
    simd: S,
    outputs: &mut [f32],
    classes: usize,
    targets: &[f32],
) -> f64 {
    let mut loss = 0.0;
    for (outputs, &target) in outputs.chunks_exact_mut(classes).zip(targets) {
        let top = largest(simd, outputs);
        outputs.iter_mut().for_each(|output| *output -= top);
        loss -= f64::from(outputs[target as usize]);
    }
    // All rows at once, since one of ten classes would not fill a vector.
    zip(
        simd,
        [],
        [outputs],
        #[inline(always)]
        |_, [output]| *output = exp(*output),
    );
    // Each total is from 1 to the number of classes, so sixteen can share one logarithm.
    for (outputs, targets) in outputs.chunks_mut(16 * classes).zip(targets.chunks(16)) {
        let mut product = 1.0;
        for (outputs, &target) in outputs.chunks_exact_mut(classes).zip(targets) {
            let total = sum(simd, outputs);
            let share = total.recip();
            outputs.iter_mut().for_each(|output| *output *= share);
            outputs[target as usize] -= 1.0;
            product *= f64::from(total);
        }
        loss += product.ln();
    }
    loss
}

/// The class that a model's outputs name: the sign of a single output, otherwise the first of the
/// largest.
pub fn predicted_class(outputs: &[f32]) -> usize {
    match outputs {
        [score] => usize::from(*score > 0.0),
        _ => {
            let (mut best, mut top) = (0, outputs[0]);
            for (index, &score) in outputs.iter().enumerate() {
                // Which score is larger is a coin flip to the CPU, so this must not become a branch.
                (best, top) = (select_unpredictable(score > top, index, best), larger(top, score));
            }
            best
        }
    }
}

/// `top`, unless `score` is above it.
fn larger(top: f32, score: f32) -> f32 {
    if score > top { score } else { top }
}

/// How far the score of `class` leads the best other. If any is NaN, that is -∞.
pub fn margin(outputs: &[f32], class: usize) -> f32 {
    let margin = match outputs {
        [score] if class == 1 => *score,
        [score] => -score,
        _ => {
            let mut top = f32::NEG_INFINITY;
            for (index, &score) in outputs.iter().enumerate() {
                top = larger(top, select_unpredictable(index == class, f32::NEG_INFINITY, score));
            }
            outputs[class] - top
        }
    };
    if margin.is_nan() || outputs.iter().any(|score| score.is_nan()) {
        f32::NEG_INFINITY
    } else {
        margin + 0.0
    }
}
