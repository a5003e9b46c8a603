//! The update kernel of both CPU engines: momentum, decay, noise, the certificates, and the sums
//! that are logged.

use std::cell::RefCell;
use std::ops::Range;

use super::{CertificateSums, Measured, Rule, State, Step, StepSums};
use crate::model::{Model, Role};
use gengap_kernel::bands::Bands;
use gengap_kernel::buffer::Buffer;
use gengap_kernel::matrix::MatrixMut;
use gengap_kernel::noise::Normals;
use gengap_kernel::simd::*;

/// About how many weights make a tile. Its gradient should still be in the second-level cache when
/// it is applied.
const TILE: usize = 1 << 16;
/// Long rows make larger tiles, since the product for each tile copies the whole of the layer's
/// input.
const LEAST_ROWS: usize = 64;
/// The passes over a tile are made this many weights at a time, so that all but the first read the
/// nearest cache.
const STRIP: usize = 1024;
/// Velocities, and weights without noise, that decay below this become zero, since denormal numbers
/// are slow.
const VANISHED: f32 = 1e-18;

thread_local! {
    /// A tile's gradient, and a strip's noise.
    static SCRATCH: RefCell<[Buffer; 2]> = RefCell::default();
}

/// Whole rows of one parameter, updated as one piece of work with its own stream of noise.
#[derive(Clone, Debug)]
pub struct Tile {
    /// Its place in the flat vector of weights.
    pub range: Range<usize>,
    /// Which of the model's parameters it is part of.
    pub parameter: usize,
    scale: f32,
    is_bias: bool,
}

#[derive(Clone, Default)]
struct TileSums {
    gradient_squared: f64,
    drift_squared: f64,
    weights_squared: f64,
    certificates: Vec<CertificateSums>,
}

impl TileSums {
    fn clear(&mut self) {
        self.gradient_squared = 0.0;
        self.drift_squared = 0.0;
        self.weights_squared = 0.0;
        self.certificates.fill(CertificateSums::default());
    }
}

/// Applies a [`Rule`] to one model's weights, a tile at a time.
pub struct Updater {
    rule: Rule,
    tiles: Vec<Tile>,
    /// The tiles' ranges. They are shared out by their place within their parameter, so that each
    /// thread updates the rows that it multiplied with.
    bands: Bands,
    sums: Vec<TileSums>,
}

impl Updater {
    /// Cuts the weights of `model` into tiles.
    pub fn new(model: &Model, rule: &Rule) -> Self {
        let mut tiles = Vec::new();
        for (index, parameter) in model.parameters.iter().enumerate() {
            let all = &parameter.range;
            let row = parameter.range.len() / parameter.shape.first().unwrap_or(&1).max(&1);
            // A power of two of tiles divides evenly among the usual numbers of threads.
            let most = (all.len() / row.max(1)).div_ceil(LEAST_ROWS).max(2);
            let count = all.len().div_ceil(TILE).min(most).next_power_of_two();
            let len = all.len().div_ceil(count).next_multiple_of(row.max(1)).max(1);
            tiles.extend(all.clone().step_by(len).map(|start| Tile {
                range: start..all.end.min(start + len),
                parameter: index,
                scale: parameter.scale,
                is_bias: parameter.role == Role::Bias,
            }));
        }
        let bands = Bands::new(tiles.iter().map(|tile| tile.range.clone()).collect(), |index| {
            let tile = &tiles[index].range;
            let all = &model.parameters[tiles[index].parameter].range;
            1024 * (tile.start + tile.end - 2 * all.start) as u64 / all.len() as u64
        });
        let certificates = vec![CertificateSums::default(); rule.certificates];
        let sums = vec![TileSums { certificates, ..TileSums::default() }; tiles.len()];
        Self { rule: rule.clone(), tiles, bands, sums }
    }

    /// Calls `each` with every tile and its part of `gradient`, for `work` multiplications in all.
    pub fn for_each_tile(
        &self,
        gradient: &mut [f32],
        work: usize,
        each: impl Fn(&Tile, &mut [f32]) + Sync,
    ) {
        let count = gradient.len();
        let gradient = MatrixMut::new(gradient, count);
        let no_records = &mut vec![(); self.tiles.len()];
        self.bands.for_each([gradient], no_records, work, |index, [mut part], ()| {
            each(&self.tiles[index], part.row(0))
        });
    }

    /// Takes `step` along `gradient`, and appends its sums to `measured` with no loss and no
    /// per-example norms.
    pub fn apply(
        &mut self,
        step: &Step,
        state: &mut State,
        gradient: &[f32],
        measured: &mut Measured,
    ) {
        self.apply_with(step, state, measured, 0, |tile, out| {
            out.copy_from_slice(&gradient[tile.range.clone()])
        });
    }

    /// As [`Self::apply`], with `gradient` writing each tile's just before it is used, for `work`
    /// multiplications in all.
    pub fn apply_with(
        &mut self,
        step: &Step,
        state: &mut State,
        measured: &mut Measured,
        work: usize,
        gradient: impl Fn(&Tile, &mut [f32]) + Sync,
    ) {
        let rule = &self.rule;
        let count = state.weights.len();
        let is_noisy = step.noise_std > 0.0;
        // With a column for each weight, there is a row of velocities only under momentum, and a
        // row of `drift_sums` for each certificate.
        let vectors = [&mut state.weights, &mut state.velocity, &mut state.drift_sums];
        let matrices = vectors.map(|values| MatrixMut::new(values, count.max(1)));
        let work = work + count * if is_noisy { 32 } else { 8 };
        self.bands.for_each(
            matrices,
            &mut self.sums,
            work,
            |index, [mut weights, mut velocity, mut drift_sums], sums| {
                SCRATCH.with_borrow_mut(|[scratch, noise]| {
                    let tile = &self.tiles[index];
                    let drift = scratch.sized(tile.range.len());
                    let noise = noise.sized(STRIP);
                    gradient(tile, drift);
                    sums.clear();
                    let mut normals = is_noisy
                        .then(|| Normals::new(rule.noise.at(step.index as u64, index as u64)));
                    for (start, drift) in (0..).step_by(STRIP).zip(drift.chunks_mut(STRIP)) {
                        let range = start..start + drift.len();
                        normals
                            .iter_mut()
                            .for_each(|normals| normals.fill(&mut noise[..range.len()]));
                        let noise = &if is_noisy { &*noise } else { &[0.0; STRIP] }[..range.len()];
                        let weights = &mut weights.row(0)[range.clone()];
                        let velocity = if rule.momentum == 0.0 {
                            &mut []
                        } else {
                            &mut velocity.row(0)[range.clone()]
                        };
                        let mut strip = Strip {
                            weights,
                            velocity,
                            drift,
                            drift_factor: tile.scale.powi(2),
                            noise,
                        };
                        vectorized!(|simd| {
                            let mut steering_by = None;
                            if rule.steering > 0.0 {
                                steering_by =
                                    Some(&drift_sums.row(rule.certificates - 1)[range.clone()]);
                            }
                            strip.advance(simd, rule, step, tile, steering_by, sums);
                            for (row, (sums, &share)) in
                                sums.certificates.iter_mut().zip(step.shares).enumerate()
                            {
                                strip.charge(
                                    simd,
                                    &mut drift_sums.row(row)[range.clone()],
                                    share / tile.scale,
                                    sums,
                                );
                            }
                        });
                    }
                })
            },
        );
        self.report(measured);
        if let Some(radius) = self.rule.max_norm {
            shrink_to(
                radius,
                self.sums.iter().map(|sums| sums.weights_squared).sum(),
                &mut state.weights,
            );
        }
    }

    fn report(&self, measured: &mut Measured) {
        measured.steps.push(StepSums {
            gradient_squared: self.sums.iter().map(|sums| sums.gradient_squared).sum(),
            drift_squared: self.sums.iter().map(|sums| sums.drift_squared).sum(),
            ..StepSums::default()
        });
        measured.certificates.extend((0..self.rule.certificates).map(|certificate| {
            let tiles = || self.sums.iter().map(|sums| sums.certificates[certificate]);
            CertificateSums {
                squared: tiles().map(|sums| sums.squared).sum(),
                along_noise: tiles().map(|sums| sums.along_noise).sum(),
            }
        }));
    }
}

/// Projects `weights`, whose squared norm is `squared`, onto the ball of `radius`.
pub fn shrink_to(radius: f32, squared: f64, weights: &mut [f32]) {
    let factor = (f64::from(radius) / squared.sqrt()) as f32;
    if factor < 1.0 {
        weights.iter_mut().for_each(|weight| *weight *= factor);
    }
}

/// The same stretch of each vector.
struct Strip<'a> {
    weights: &'a mut [f32],
    /// Empty without momentum.
    velocity: &'a mut [f32],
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
        if rule.momentum != 0.0 {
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
