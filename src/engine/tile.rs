//! The arithmetic of one step on one tile of the weights.

use std::ops::Range;

use gengap_kernel::matrix::MatrixMut;
use gengap_kernel::noise::Normals;
use gengap_kernel::simd::*;

use super::update::{Tile, TileSums};
use super::{Adam, CertificateSums, Rule, Step};

/// The passes over a tile are made this many weights at a time, so that all but the first read the
/// nearest cache.
pub const STRIP: usize = 1024;
/// Velocities, and weights without noise, that decay below this become zero, since denormal numbers
/// are slow.
const VANISHED: f32 = 1e-18;

pub struct TileStep<'a> {
    pub rule: &'a Rule,
    pub step: &'a Step<'a>,
    pub tile: &'a Tile,
    /// The tile's place among all, which keys its noise.
    pub index: usize,
}

impl TileStep<'_> {
    /// Moves the tile's part of the state's `vectors` along `gradient`. `room` is for a strip's
    /// noise.
    #[inline]
    pub fn take(
        &self,
        vectors: [MatrixMut; 5],
        gradient: &mut [f32],
        room: &mut [f32],
        sums: &mut TileSums,
    ) {
        let Self { rule, step, tile, index } = *self;
        let [mut weights, mut velocity, mut squares, mut drift_sums, mut average] = vectors;
        let is_noisy = step.noise_std > 0.0;
        let mut normals =
            is_noisy.then(|| Normals::new(rule.noise.at(step.index as u64, index as u64)));
        let adam = rule.adam.map(|adam| AdamStep::new(adam, step));
        for (start, drift) in (0..).step_by(STRIP).zip(gradient.chunks_mut(STRIP)) {
            let range = start..start + drift.len();
            let mut noise = &[0.0; STRIP][..range.len()];
            if let Some(normals) = &mut normals {
                normals.fill(&mut room[..range.len()]);
                noise = &room[..range.len()];
            }
            let mut strip = Strip {
                weights: part(&mut weights, &range),
                velocity: part(&mut velocity, &range),
                squares: part(&mut squares, &range),
                adam,
                drift,
                drift_factor: tile.scale.powi(2),
                noise,
            };
            vectorized!(|simd| {
                let mut steering_by = None;
                if rule.steering > 0.0 {
                    steering_by = Some(&drift_sums.row(rule.certificates - 1)[range.clone()]);
                }
                strip.advance(simd, rule, step, tile, steering_by, sums);
                for (row, sums) in sums.certificates.iter_mut().enumerate() {
                    let drift_sum = &mut drift_sums.row(row)[range.clone()];
                    strip.charge(simd, drift_sum, step.shares[row] / tile.scale, sums);
                }
                // A projection is still to move the weights, and the average then waits for it.
                if rule.average > 0.0 && rule.max_norm.is_none() {
                    strip.add_to_average(
                        simd,
                        part(&mut average, &range),
                        averaged_share(rule, step),
                    );
                }
            });
        }
    }
}

/// The `range` of a vector, or nothing if it is not kept.
#[inline(always)]
fn part<'a>(vector: &'a mut MatrixMut, range: &Range<usize>) -> &'a mut [f32] {
    if vector.height() == 0 { &mut [] } else { &mut vector.row(0)[range.clone()] }
}

/// The share that the weights after `step` get in their average. The start has none.
pub fn averaged_share(rule: &Rule, step: &Step) -> f32 {
    if step.index == 0 { 1.0 } else { 1.0 - rule.average }
}

/// Adam's constants at one step. Each pair is for the gradient and for its square.
#[derive(Clone, Copy)]
struct AdamStep {
    shares: [f32; 2],
    corrections: [f32; 2],
    epsilon: f32,
}

impl AdamStep {
    fn new(Adam { betas, epsilon }: Adam, step: &Step) -> Self {
        let correction = |beta: f64| (1.0 - beta.powf(step.index as f64 + 1.0)).recip() as f32;
        Self {
            shares: betas.map(|beta| (1.0 - beta) as f32),
            corrections: betas.map(correction),
            epsilon: epsilon as f32,
        }
    }
}

/// The same stretch of each vector.
struct Strip<'a> {
    weights: &'a mut [f32],
    /// Empty without momentum or Adam.
    velocity: &'a mut [f32],
    squares: &'a mut [f32],
    adam: Option<AdamStep>,
    /// Times `drift_factor`. It starts as the gradient, which saves a pass when there is no
    /// momentum.
    drift: &'a mut [f32],
    drift_factor: f32,
    noise: &'a [f32],
}

impl Strip<'_> {
    #[inline(always)]
    fn advance<S: Simd>(
        &mut self,
        simd: S,
        rule: &Rule,
        step: &Step,
        tile: &Tile,
        drift_sum: Option<&[f32]>,
        sums: &mut TileSums,
    ) {
        let mut gradient_squared = None;
        if let Some(drift_sum) = drift_sum {
            gradient_squared = Some(f64::from(dot(simd, self.drift, self.drift)));
            add_scaled(simd, self.drift, -rule.steering / tile.scale, drift_sum);
        }
        if let Some(adam) = self.adam {
            gradient_squared.get_or_insert(self.adapt(simd, adam));
        } else if rule.momentum != 0.0 {
            gradient_squared.get_or_insert(self.add_momentum(simd, rule));
        }
        let factor = self.drift_factor;
        let decay = rule.weight_decay;
        let noise_std = step.noise_std * tile.scale;
        let mut squares = Floats::splat(simd, 0.0);
        if decay == 0.0 && noise_std == 0.0 {
            zip(
                simd,
                [self.drift],
                [self.weights],
                #[inline(always)]
                |[drift], [weight]| {
                    squares = drift.mul_add(drift, squares);
                    *weight = drift.mul_add(-step.step_size * factor, *weight);
                },
            );
        } else {
            // The bounds count on every bit of the noise staying in the weights.
            let least = if noise_std > 0.0 || rule.certificates > 0 { 0.0 } else { VANISHED };
            zip(
                simd,
                [self.drift, self.noise],
                [self.weights],
                #[inline(always)]
                |[drift, noise], [weight]| {
                    squares = drift.mul_add(drift, squares);
                    let velocity = drift.mul_add(factor, *weight * decay);
                    // The two small terms are added first, so that the weight is rounded once.
                    *weight = flushed(
                        *weight + noise.mul_add(noise_std, velocity * -step.step_size),
                        least,
                    );
                },
            );
        }
        let squared = f64::from(squares.reduce_sum());
        sums.gradient_squared += gradient_squared.unwrap_or(squared);
        sums.drift_squared += squared * f64::from(factor / tile.scale).powi(2);

        if rule.l1 > 0.0 && !tile.is_bias {
            let threshold = step.step_size * rule.l1;
            self.weights
                .iter_mut()
                .for_each(|weight| *weight -= weight.clamp(-threshold, threshold));
        }
        if rule.max_norm.is_some() {
            sums.weights_squared += f64::from(dot(simd, self.weights, self.weights));
        }
    }

    /// Turns the gradient into the drift, and returns the gradient's squared norm.
    #[inline(always)]
    fn add_momentum<S: Simd>(&mut self, simd: S, rule: &Rule) -> f64 {
        let factor = std::mem::replace(&mut self.drift_factor, 1.0);
        let mut squares = Floats::splat(simd, 0.0);
        zip(
            simd,
            [self.weights],
            [self.drift, self.velocity],
            #[inline(always)]
            |[weight], [drift, velocity]| {
                squares = drift.mul_add(*drift, squares);
                *drift = velocity.mul_add(rule.momentum, *drift * factor);
                *velocity = flushed(weight.mul_add(rule.weight_decay, *drift), VANISHED);
            },
        );
        f64::from(squares.reduce_sum())
    }

    /// The same for Adam.
    #[inline(always)]
    fn adapt<S: Simd>(
        &mut self,
        simd: S,
        AdamStep { shares, corrections, epsilon }: AdamStep,
    ) -> f64 {
        let mut total = Floats::splat(simd, 0.0);
        zip(
            simd,
            [],
            [self.drift, self.velocity, self.squares],
            #[inline(always)]
            |_, [drift, mean, square]| {
                let squared = *drift * *drift;
                total += squared;
                *mean = flushed((*drift - *mean).mul_add(shares[0], *mean), VANISHED);
                *square =
                    flushed((squared - *square).mul_add(shares[1], *square), VANISHED * VANISHED);
                *drift = *mean * corrections[0] / ((*square * corrections[1]).sqrt() + epsilon);
            },
        );
        f64::from(total.reduce_sum())
    }

    #[inline(always)]
    fn add_to_average<S: Simd>(&self, simd: S, average: &mut [f32], share: f32) {
        zip(
            simd,
            [self.weights],
            [average],
            #[inline(always)]
            |[weight], [average]| {
                *average = flushed((weight - *average).mul_add(share, *average), VANISHED)
            },
        );
    }

    /// Adds `share` times the drift to one certificate's `r`.
    #[inline(always)]
    fn charge<S: Simd>(
        &self,
        simd: S,
        drift_sum: &mut [f32],
        share: f32,
        sums: &mut CertificateSums,
    ) {
        let share = share * self.drift_factor;
        let [mut squares, mut products] = [Floats::splat(simd, 0.0); 2];
        zip(
            simd,
            [self.drift, self.noise],
            [drift_sum],
            #[inline(always)]
            |[drift, noise], [drift_sum]| {
                *drift_sum = drift.mul_add(share, *drift_sum);
                squares = drift_sum.mul_add(*drift_sum, squares);
                products = drift_sum.mul_add(noise, products);
            },
        );
        sums.squared += f64::from(squares.reduce_sum());
        sums.along_noise += f64::from(products.reduce_sum());
    }
}

/// Values smaller than `least` become zero. NaN is kept, so that a diverged run stays visible.
#[inline(always)]
fn flushed<S: Simd>(values: Floats<S>, least: f32) -> Floats<S> {
    masked(!values.abs().simd_lt(least), values)
}
