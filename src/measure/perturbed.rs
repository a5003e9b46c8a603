//! Measures the classifier that adds Gaussian noise to the final weights, for `pac-bayes-gaussian`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gengap_bounds::{Counted, Measurement, Perturbed};
use gengap_kernel::matrix::{Matrix, MatrixMut, Write};
use gengap_kernel::noise::Normals;
use gengap_kernel::pieces::for_each_rows;
use gengap_kernel::simd::{add_scaled, dot, vectorized};
use gengap_kernel::sparse::multiply_sparse;
use rand::RngExt;
use serde_json::json;

use super::{Measurer, Scope, Subject};
use crate::base::error::{Error, Result};
use crate::base::random::{Rng, Stream};
use crate::data::{Dataset, Examples};
use crate::engine::{self, Engine, Rule, Setup, State, activate};
use crate::model::{Model, Operation, predicted_class};
use crate::plan::Run;
use crate::train::{Descent, rows_at_once};

pub(super) const MEASURER: Measurer = Measurer {
    name: Perturbed::NAME,
    scope: Scope::Run,
    on_request: true,
    key,
    take: |subjects, stop| Ok(json!(Gaussian::measure(&subjects[0], stop)?)),
};

/// The standard deviations to pick from are `2^(k/3)` for these `k`: from 0.00012 to 6.3.
const GRID: std::ops::Range<i32> = -39..9;
/// The pick is made for this δ whatever the run's, so that changing δ needs no new measurement.
const PICKING_DELTA: f64 = 0.05;
/// The draws in one vote.
const VOTERS: usize = 11;
/// The examples that share a draw, in models where a draw costs as much as a step.
const SHARED_BY: usize = 16;

fn key(run: &Run, _: &Descent) -> Option<String> {
    let mut key = key_of_draws(run.config.reporting.draws)?;
    if !run.data.independence.repeated.is_empty() {
        key += &format!(", repeats {}", run.data.independence.repeated_rows());
    }
    Some(key)
}

/// The key for this value of `bounds.draws`, if no row repeats.
pub fn key_of_draws(draws: Option<usize>) -> Option<String> {
    match draws {
        Some(0) => None,
        Some(draws) => Some(format!("{draws} draws")),
        None => Some("the usual draws".into()),
    }
}

/// The final weights of a run, and the means of perturbing them.
struct Gaussian<'a> {
    model: &'a Model,
    /// Only a model that is not dense needs one.
    engine: Option<Box<dyn Engine>>,
    centre: &'a State,
    stream: Stream,
    /// Counts the uses of `stream`, so that each is fresh.
    uses: u64,
    stop: &'a AtomicBool,
}

impl Gaussian<'_> {
    fn measure(subject: &Subject, stop: &Arc<AtomicBool>) -> Result<Perturbed> {
        let Subject { run, descent, weights, .. } = subject;
        let data = &subject.data()?;
        let model = &descent.model;
        let start = subject.start(stop)?.weights;
        let engine =
            if model.is_dense() { None } else { Some(engine_for(descent, data, weights)?) };
        let stream = Stream::new(descent.seed, "gaussian");
        let mut gaussian = Gaussian { model, engine, centre: weights, stream, uses: 0, stop };
        let base = Perturbed {
            grid_size: GRID.len(),
            squared_distance: gaussian.squared_distance(&start),
            draws: run.config.reporting.draws.unwrap_or_else(|| affordable_draws(descent)),
            ..Perturbed::default()
        };
        let in_prior = descent.prior_split();
        let counted: Vec<u32> =
            (0..in_prior.len() as u32).filter(|&row| !in_prior[row as usize]).collect();
        gaussian.complete(base, data, &counted, &run.data.independence.repeated)
    }

    /// Picks the noise for `base`, and measures its errors.
    fn complete(
        &mut self,
        base: Perturbed,
        data: &Dataset,
        counted: &[u32],
        repeated: &[(u32, u32)],
    ) -> Result<Perturbed> {
        let train = &data.train.examples;
        let std = self.pick_std(base, train, counted)?;
        let first_use = self.uses;
        let mut perturbed =
            Perturbed { std, train_error: self.error(std, train, counted, base.draws, 1)?, ..base };
        if !repeated.is_empty() {
            // The same draws again, against labels that no classifier names.
            let mut marked = train.clone();
            repeated.iter().for_each(|&(place, _)| marked.targets[place as usize] = f32::MAX);
            self.uses = first_use;
            perturbed.with_repeats = Some(self.error(std, &marked, counted, base.draws, 1)?);
        }
        if let Some(test) = &data.test {
            let rows: Vec<u32> = (0..test.len() as u32).collect();
            perturbed.test_error = Some(self.error(std, test, &rows, base.draws, 1)?);
            perturbed.vote_error =
                Some(self.error(std, test, &rows, base.draws.div_ceil(4), VOTERS)?);
        }
        Ok(perturbed)
    }

    /// In the coordinates where every layer has scale 1.
    fn squared_distance(&self, start: &[f32]) -> f64 {
        let each = self.model.parameters.iter().flat_map(|parameter| {
            let moved =
                |index: usize| f64::from(self.centre.weights[index]) - f64::from(start[index]);
            parameter
                .range
                .clone()
                .map(move |index| (moved(index) / f64::from(parameter.scale)).powi(2))
        });
        each.sum()
    }

    /// The grid's best, judged on few draws. Any pick is valid, so values that look hopeless are
    /// not tried.
    fn pick_std(&mut self, base: Perturbed, train: &Examples, counted: &[u32]) -> Result<f64> {
        let size = Counted { size: counted.len(), unforeseen_classes: 0 };
        let risk =
            |std, train_error| Perturbed { std, train_error, ..base }.risk(size, PICKING_DELTA);
        let grid = GRID.map(|power| (f64::from(power) / 3.0).exp2());
        let mut best = (f64::INFINITY, (f64::from(GRID.end - 1) / 3.0).exp2());
        // Every value meets the same rows and normals, so that their errors differ by little but
        // the value.
        let first_use = self.uses;
        for std in grid.filter(|&std| risk(std, 0.0) < 0.9) {
            self.uses = first_use;
            let error = self.error(std, train, counted, base.draws.div_ceil(8), 1)?;
            if risk(std, error) < best.0 {
                best = (risk(std, error), std);
            } else if risk(f64::INFINITY, error) > best.0 - 0.01 {
                break;
            }
        }
        Ok(best.1)
    }

    fn rng(&mut self) -> Rng {
        self.uses += 1;
        self.stream.at(self.uses, 0)
    }

    /// The mean over independent `draws` of the error on examples picked at random from `pool`,
    /// each classified by a majority of `voters`.
    fn error(
        &mut self,
        std: f64,
        examples: &Examples,
        pool: &[u32],
        draws: usize,
        voters: usize,
    ) -> Result<f64> {
        let dense = self.model.is_dense();
        let outputs = self.model.outputs();
        let (count, at_once) =
            if dense { (draws, rows_at_once(self.model)) } else { (draws * SHARED_BY, SHARED_BY) };
        let mut picker = self.rng();
        let mut wrong = 0;
        let mut inputs = Vec::new();
        let mut ballots = Vec::new();
        for first in (0..count).step_by(at_once) {
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            let pick = |_| pool[picker.random_range(0..pool.len())] as usize;
            let rows: Vec<usize> = (first..count.min(first + at_once)).map(pick).collect();
            inputs.clear();
            rows.iter().for_each(|&row| inputs.extend_from_slice(examples.input(row)));
            ballots.clear();
            ballots.resize(rows.len() * outputs.max(2), 0.0);
            for _ in 0..voters {
                let scores = if dense {
                    self.draw_each(std, &inputs)
                } else {
                    self.draw_once(std, &inputs)?
                };
                for (scores, ballots) in
                    scores.chunks(outputs).zip(ballots.chunks_mut(outputs.max(2)))
                {
                    ballots[predicted_class(scores)] += 1.0;
                }
            }
            let elected = ballots.chunks(outputs.max(2)).map(predicted_class);
            wrong += elected
                .zip(rows)
                .filter(|&(class, row)| class != examples.targets[row] as usize)
                .count();
        }
        Ok(wrong as f64 / count as f64)
    }

    /// The outputs under one draw of the weights.
    fn draw_once(&mut self, std: f64, inputs: &[f32]) -> Result<Vec<f32>> {
        let mut state = self.centre.clone();
        Normals::new(self.rng()).fill(&mut state.weights);
        for parameter in &self.model.parameters {
            let spread = std as f32 * parameter.scale;
            let centre = &self.centre.weights[parameter.range.clone()];
            let drawn = state.weights[parameter.range.clone()].iter_mut().zip(centre);
            drawn.for_each(|(weight, centre)| *weight = centre + spread * *weight);
        }
        let engine = self.engine.as_mut().expect("a model that is not dense has an engine");
        engine.restore(&state)?;
        engine.outputs(inputs)
    }

    /// The outputs of a dense model under a draw of the weights for each example.
    ///
    /// Given a layer's input `x`, noise on its weights is exactly noise of variance
    /// `std² (‖x‖² + 1)` on each output. So a draw costs a normal per unit, not one per weight.
    fn draw_each(&mut self, std: f64, inputs: &[f32]) -> Vec<f32> {
        self.uses += 1;
        let model = self.model;
        let weights = &self.centre.weights;
        let stream = self.stream;
        let uses = self.uses;
        let width = model.input.len();
        let rows = inputs.len() / model.input.len();
        let mut outputs = vec![0.0; rows * model.outputs()];
        for_each_rows([&mut outputs], rows, 128, rows * weights.len(), |rows, [outputs]| {
            let mut normals = Normals::new(stream.at(uses, rows.start as u64));
            let mut values = Vec::new();
            for (index, layer) in model.layers.iter().enumerate() {
                let read = if index == 0 {
                    &inputs[rows.start * width..rows.end * width]
                } else {
                    &values
                };
                match &layer.operation {
                    Operation::Dense(affine) => {
                        let fan_in = layer.input.len();
                        let fan_out = layer.output.len();
                        let tensor = model
                            .parameters
                            .iter()
                            .find(|parameter| parameter.range == affine.weight);
                        let spread = std as f32 * tensor.map_or(1.0, |tensor| tensor.scale);
                        let bias = &weights[affine.bias.clone()];
                        let [mut next, mut noise] =
                            [(); 2].map(|()| vec![0.0; rows.len() * fan_out]);
                        let matrix =
                            Matrix::new(&weights[affine.weight.clone()], fan_in).transposed();
                        let out = &mut MatrixMut::new(&mut next, fan_out);
                        multiply_sparse(
                            out,
                            Write::Replace,
                            1.0,
                            Matrix::new(read, fan_in),
                            matrix,
                        );
                        normals.fill(&mut noise);
                        vectorized!(|simd| for (row, (input, noise)) in
                            read.chunks(fan_in).zip(noise.chunks(fan_out)).enumerate()
                        {
                            let size = spread
                                * (dot(simd, input, input) + f32::from(!bias.is_empty())).sqrt();
                            add_scaled(simd, out.row(row), size, noise);
                            add_scaled(simd, &mut out.row(row)[..bias.len()], 1.0, bias);
                        });
                        values = next;
                    }
                    Operation::Activation(activation) => activate(*activation, &mut values),
                    Operation::Dropout(_) if index == 0 => values = read.to_vec(),
                    Operation::Dropout(_) => {}
                    _ => unreachable!("the model is dense"),
                }
            }
            outputs.copy_from_slice(&values);
        });
        outputs
    }
}

fn engine_for(descent: &Descent, data: &Dataset, state: &State) -> Result<Box<dyn Engine>> {
    let setup = Setup {
        model: descent.model.clone(),
        rule: Rule::plain(0),
        data: data.train.clone(),
        state: state.clone(),
    };
    engine::create(&descent.engine, setup)
}

/// As many draws as take about a sixteenth of the training's arithmetic, or a few milliseconds if
/// that is more. Past four for each example, more would tighten the bound by little.
fn affordable_draws(descent: &Descent) -> usize {
    let training = descent.work_per_step().saturating_mul(descent.optimizer.steps);
    ((training / 16).max(1 << 28) / work_per_draw(&descent.model))
        .clamp(8, (4 * descent.data.train_size).clamp(2000, 100_000))
}

/// Roughly the multiplications for each draw that the bound counts.
pub fn work_per_draw(model: &Model) -> usize {
    let forward = model.multiplications().max(model.parameter_count()) + 2000;
    let draw =
        if model.is_dense() { forward } else { SHARED_BY * forward + 48 * model.parameter_count() };
    // The pick, the test error and the vote take about five more.
    6 * draw
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Experiment;

    #[test]
    fn noise_on_each_unit_has_the_law_of_noise_on_each_weight() {
        let config = r#"
            data = { source = "pure-noise", dimension = 3, train_size = 8, test_size = 0 }
            model = { kind = "mlp", hidden = [4], loss = "logistic", layer_scales = [0.5, 2.0] }
            optimizer.kind = "sgd"
        "#;
        let plan = Experiment::from_toml(config).unwrap().plan().unwrap();
        let descent = plan.runs[0].descent().unwrap();
        let stream = Stream::new(0, "test");
        let mut centre =
            State { weights: vec![0.0; descent.model.parameter_count()], ..State::default() };
        Normals::new(stream.rng()).fill(&mut centre.weights);
        let engine =
            engine_for(descent, &plan.loader.prepare(&plan.runs[0].config.data).unwrap(), &centre)
                .ok();
        let stop = AtomicBool::new(false);
        let mut gaussian = Gaussian {
            model: &descent.model,
            engine,
            centre: &centre,
            stream,
            uses: 0,
            stop: &stop,
        };

        let input = [0.5, -1.0, 0.25];
        let count = 20_000;
        let mut by_weight: Vec<f32> =
            (0..count).map(|_| gaussian.draw_once(0.7, &input).unwrap()[0]).collect();
        by_weight.sort_unstable_by(f32::total_cmp);
        let mut kolmogorov = |std| {
            let mut by_unit = gaussian.draw_each(std, &input.repeat(count));
            by_unit.sort_unstable_by(f32::total_cmp);
            let ranks = by_unit
                .iter()
                .enumerate()
                .map(|(rank, value)| by_weight.partition_point(|x| x < value).abs_diff(rank));
            ranks.max().unwrap() as f64 / (2.0 * count as f64).sqrt()
        };
        // 1.95 is the 0.1% point of the two-sample statistic.
        assert!(kolmogorov(0.7) < 1.95 && kolmogorov(0.6) > 1.95);
    }
}
