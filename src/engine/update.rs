//! The update kernel of both CPU engines: momentum, decay, noise, the certificates, and the sums
//! that are logged.

use std::cell::RefCell;
use std::ops::Range;

use super::batch::blend;
use super::tile::{STRIP, TileStep, averaged_share};
use super::{CertificateSums, Measured, Rule, State, Step, StepSums};
use crate::model::{Model, Role};
use gengap_kernel::bands::Bands;
use gengap_kernel::buffer::Buffer;
use gengap_kernel::matrix::MatrixMut;

/// About how many weights make a tile. Its gradient should still be in the second-level cache when
/// it is applied.
const TILE: usize = 1 << 16;
/// Long rows make larger tiles, since the product for each tile copies the whole of the layer's
/// input.
const LEAST_ROWS: usize = 64;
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
    pub(super) scale: f32,
    pub(super) is_bias: bool,
}

#[derive(Clone, Default)]
pub(super) struct TileSums {
    pub(super) gradient_squared: f64,
    pub(super) drift_squared: f64,
    pub(super) weights_squared: f64,
    pub(super) certificates: Vec<CertificateSums>,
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

    /// Takes `step` along `factor` times the gradient, and appends its sums to `measured` with no
    /// loss and no per-example norms. `gradient` gives its values from a tile's start on.
    pub fn apply<'a>(
        &mut self,
        step: &Step,
        state: &mut State,
        factor: f32,
        gradient: impl Fn(&Tile) -> &'a [f32] + Sync,
        measured: &mut Measured,
    ) {
        self.apply_with(step, state, measured, 0, |tile, out| {
            out.iter_mut().zip(gradient(tile)).for_each(|(out, sum)| *out = factor * sum)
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
        // With a column for each weight, a vector that the rule does not keep has no row, and
        // `drift_sums` has one for each certificate.
        let State { weights, velocity, squares, drift_sums, average, .. } = state;
        let matrices = [weights, velocity, squares, drift_sums, average]
            .map(|values| MatrixMut::new(values, count.max(1)));
        let work = work + count * if step.noise_std > 0.0 { 32 } else { 8 };
        self.bands.for_each(matrices, &mut self.sums, work, |index, vectors, sums| {
            SCRATCH.with_borrow_mut(|[scratch, noise]| {
                let tile = &self.tiles[index];
                let drift = scratch.sized(tile.range.len());
                gradient(tile, drift);
                sums.clear();
                TileStep { rule, step, tile, index }.take(vectors, drift, noise.sized(STRIP), sums);
            })
        });
        self.report(measured);
        let share = averaged_share(rule, step);
        if let Some(radius) = rule.max_norm {
            let squared = self.sums.iter().map(|sums| sums.weights_squared).sum();
            shrink_to(radius, squared, &mut state.weights);
            blend(&mut state.average, share, &state.weights);
        }
        blend(&mut state.average_statistics, share, &state.statistics);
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
