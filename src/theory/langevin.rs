//! SGLD on a double well, against the Fokker-Planck equation and its Gibbs limit.

use serde::Serialize;

use super::Lesson;
use super::input::{check_range, whole};
use super::numerics::{histogram, share};
use crate::base::error::{Result, bad_input};
use crate::base::random::Stream;
use crate::data::{Shape, Task};
use crate::engine::update::Updater;
use crate::engine::{Measured, Rule, State, Step};
use crate::figure::{Axis, Dash, Panel, Series};
use crate::model::ModelConfig;
use crate::model::{Loss, Model, ModelKind};

const STATEMENT: &str = "\
As the step size η shrinks, the density ρ of SGLD's weight at time t = steps × η follows the \
                         Fokker-Planck
equation ∂ρ/∂t = ∂(ρ U')/∂w + (1/β) ∂²ρ/∂w², whose limit is the Gibbs density, in proportion to \
                         exp(-β U).
Here U = (w² - 1)² / 4 - w/10, and the chains start in the shallower well.";
const CONCLUSION: &str = "\
The chains ended {distance.equation} from the Fokker-Planck solution and {distance.gibbs} from \
the Gibbs density, which is what SGLD samples in the long run.";

const CELLS: usize = 1200;
/// Histograms and distances merge the cells into so many bins.
const BINS: usize = 60;
/// When the chains are looked at, as shares of the whole time.
const LOOKS: [f64; 3] = [0.02, 0.15, 1.0];
const START: f64 = -1.0;
const START_SPREAD: f64 = 0.1;

/// The inputs of `gengap theory langevin`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Langevin {
    /// The inverse temperature β
    #[arg(long, visible_alias = "beta", default_value_t = 5.0)]
    pub inverse_temperature: f64,
    /// The step size η
    #[arg(long, default_value_t = 0.005)]
    pub step_size: f64,
    /// How many steps each chain takes
    #[arg(long, default_value = "10000", value_parser = whole)]
    pub steps: usize,
    /// How many chains are run
    #[arg(long, default_value = "50000", value_parser = whole)]
    pub chains: usize,
}

fn well(w: f64) -> f64 {
    (w * w - 1.0).powi(2) / 4.0 - w / 10.0
}

fn well_slope(w: f32) -> f32 {
    (w * w - 1.0) * w - 0.1
}

/// The Gibbs law of cells that have these `energies`.
pub fn gibbs(energies: &[f64], inverse_temperature: f64) -> Vec<f64> {
    let lowest = energies.iter().copied().fold(f64::MAX, f64::min);
    let weights = energies.iter().map(|energy| (inverse_temperature * (lowest - energy)).exp());
    let total: f64 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}

/// Moves the `masses` in a row of cells of this `width` on by `time`, under the Fokker-Planck
/// equation.
pub fn fokker_planck(
    masses: &mut [f64],
    energies: &[f64],
    width: f64,
    inverse_temperature: f64,
    time: f64,
) {
    // Scharfetter and Gummel's rates keep the Gibbs law exactly, and implicit steps are stable at
    // any length.
    const STEPS: usize = 4000;
    let last = masses.len() - 1;
    let flow = |from: usize, to: usize| {
        let climb = inverse_temperature * (energies[to] - energies[from]);
        let ease = if climb == 0.0 { 1.0 } else { climb / climb.exp_m1() };
        time / STEPS as f64 / (inverse_temperature * width * width) * ease
    };
    let right: Vec<f64> = (0..last).map(|cell| flow(cell, cell + 1)).chain([0.0]).collect();
    let left: Vec<f64> =
        [0.0].into_iter().chain((1..=last).map(|cell| flow(cell, cell - 1))).collect();
    // Each step solves the same tridiagonal system, so it is eliminated once.
    let mut pivots = vec![1.0 + right[0]];
    for cell in 1..=last {
        pivots.push(1.0 + right[cell] + left[cell] * (1.0 - right[cell - 1] / pivots[cell - 1]));
    }
    for _ in 0..STEPS {
        (1..=last)
            .for_each(|cell| masses[cell] += masses[cell - 1] * right[cell - 1] / pivots[cell - 1]);
        masses[last] /= pivots[last];
        (0..last).rev().for_each(|cell| {
            masses[cell] = (masses[cell] + left[cell + 1] * masses[cell + 1]) / pivots[cell]
        });
    }
}

impl Langevin {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { inverse_temperature, step_size, steps, chains } = self;
        check_range("inverse-temperature", inverse_temperature, 0.1..=100.0)?;
        check_range("step-size", step_size, 1e-6..=1.0)?;
        check_range("steps", steps, 1..=10_000_000)?;
        check_range("chains", chains, 1..=10_000_000)?;

        // Beyond this the Gibbs density is below exp(-12) of its peak.
        let reach = (1.0 + 2.0 * (12.0 / inverse_temperature).sqrt()).sqrt() + 0.2;
        let width = 2.0 * reach / CELLS as f64;
        let centres: Vec<f64> =
            (0..CELLS).map(|cell| width * (cell as f64 + 0.5) - reach).collect();
        let energies: Vec<f64> = centres.iter().map(|&w| well(w)).collect();
        let limit = gibbs(&energies, inverse_temperature);
        let mut masses = gibbs(
            &centres.iter().map(|w| (w - START).powi(2) / 2.0).collect::<Vec<_>>(),
            START_SPREAD.powi(-2),
        );

        let looks = LOOKS.map(|share| (share * steps as f64).ceil() as usize);
        let snapshots = self.run_chains(looks, seed)?;
        let density = |label, masses: &[f64]| {
            Series::line(
                label,
                centres.iter().zip(masses).map(|(&w, mass)| (w, mass / width)).step_by(4),
            )
        };
        let mut panels = Vec::new();
        let mut farthest = 0f64;
        let mut from_limit = 0.0;
        let mut done = 0;
        for (look, weights) in looks.into_iter().zip(&snapshots) {
            fokker_planck(
                &mut masses,
                &energies,
                width,
                inverse_temperature,
                (look - done) as f64 * step_size,
            );
            done = look;
            let seen = histogram("SGLD", weights, (-reach, reach), BINS);
            let distance = |masses: &[f64]| {
                let bins = masses.chunks(CELLS / BINS).zip(&seen.points);
                1.0 - bins
                    .map(|(cells, bar)| {
                        cells.iter().sum::<f64>().min(bar.y * width * cells.len() as f64)
                    })
                    .sum::<f64>()
            };
            farthest = farthest.max(distance(&masses));
            from_limit = distance(&limit);
            panels.push(
                Panel::new(
                    format!("After {look} steps"),
                    Axis::linear("weight w"),
                    Axis::linear("density").starting_at(0.0),
                )
                .with_all([seen, density("Fokker-Planck", &masses).colour(0)])
                .with(density("Gibbs limit", &limit).colour(1).dash(Dash::Dashed)),
            );
        }

        let deeper = |masses: &[f64]| masses[CELLS / 2..].iter().sum();
        Ok(Lesson::new("langevin", [STATEMENT, CONCLUSION], self, panels)
            .with(
                "observed",
                share(&snapshots[LOOKS.len() - 1], |&w| w > 0.0),
                "share of chains in the deeper well at the end",
            )
            .with("equation", deeper(&masses), "by the equation")
            .with("gibbs", deeper(&limit), "in the Gibbs limit")
            .with(
                "distance.equation",
                farthest,
                "largest total variation between a histogram and the equation",
            )
            .with(
                "distance.gibbs",
                from_limit,
                "total variation between the last histogram and the limit",
            ))
    }

    /// The chains after each of `looks` steps. They are the weights of one model, moved by the
    /// update that trains every run.
    fn run_chains(&self, looks: [usize; LOOKS.len()], seed: u64) -> Result<Vec<Vec<f64>>> {
        let config = ModelConfig {
            loss: Loss::Squared,
            bias: false,
            ..ModelConfig::of_kind(ModelKind::Linear)
        };
        let model = Model::new(&config, Shape::flat(self.chains), Task::Regress)?;
        let rule = Rule::plain(seed);
        let spread = model.initial_weights(
            START_SPREAD * (self.chains as f64).sqrt(),
            Stream::new(seed, "start"),
        );
        let mut state =
            State::start(spread.iter().map(|w| w + START as f32).collect(), Vec::new(), &rule);
        let mut updater = Updater::new(&model, &rule);
        let mut gradient = vec![0.0; self.chains];
        let step_size = self.step_size as f32;
        let noise_std = (2.0 * self.step_size / self.inverse_temperature).sqrt() as f32;
        let mut snapshots = Vec::new();
        for index in 0..self.steps {
            gradient.iter_mut().zip(&state.weights).for_each(|(slope, &w)| *slope = well_slope(w));
            let step = Step { index, step_size, noise_std, rows: &[], shares: &[] };
            updater.apply(
                &step,
                &mut state,
                1.0,
                |tile| &gradient[tile.range.clone()],
                &mut Measured::default(),
            );
            for _ in looks.iter().filter(|&&look| look == index + 1) {
                if state.weights.iter().any(|w| !w.is_finite()) {
                    bad_input!("chains diverged on the well's steep walls; lower --step-size");
                }
                snapshots.push(state.weights.iter().map(|&w| f64::from(w)).collect());
            }
        }
        Ok(snapshots)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::theory::numerics::{dot, evenly};
    use crate::theory::testing::lesson;

    #[test]
    fn the_solver_follows_the_ornstein_uhlenbeck_solution() {
        let places: Vec<f64> = evenly(-4.0, 4.0, 801).collect();
        let mut masses = vec![0.0; 801];
        masses[500] = 1.0;
        fokker_planck(
            &mut masses,
            &places.iter().map(|w| w * w / 2.0).collect::<Vec<_>>(),
            0.01,
            4.0,
            0.7,
        );
        let mean = dot(&masses, &places);
        let variance = dot(&masses, &places.iter().map(|w| (w - mean).powi(2)).collect::<Vec<_>>());
        assert!(
            (mean - (-0.7f64).exp()).abs() < 1e-3
                && (variance + (-1.4f64).exp_m1() / 4.0).abs() < 1e-3
        );
    }

    #[test]
    fn sgld_follows_the_equation_to_the_gibbs_law() {
        let chains = lesson("langevin --chains 20000 --steps 5000 --step-size 0.01");
        // The integral of the Gibbs density over w > 0, by mpmath.
        assert!((chains["gibbs"] - 0.697371).abs() < 1e-5);
        assert!((chains["observed"] - chains["gibbs"]).abs() < 0.015);
        assert!(chains["distance.equation"] < 0.025 && chains["distance.gibbs"] < 0.025);
    }
}
