//! Structural risk minimization over nested classes, against plain ERM and the L2 and L1
//! regularization paths.

use std::sync::Arc;

use rand::RngExt;
use serde::Serialize;

use super::Lesson;
use super::input::{check_delta, check_range, whole};
use super::numerics::{geometrically, least, mean, quantile, repeat, share};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::data::{Examples, Shape, Task};
use crate::engine::EngineConfig;
use crate::engine::{self, Block, Measured, Rule, Setup, State, Step};
use crate::figure::{Axis, Dash, Panel, Series};
use crate::model::ModelConfig;
use crate::model::{Loss, Model, ModelKind};
use gengap_bounds::finite_class_gap;

const STATEMENT: &str = "\
Class k labels each of 2ᵏ equal bins of [0, 1] freely, and so holds the classes before it. Give it \
                         the share
1 / ((k + 1)(k + 2)) of δ, and the finite-class bound holds in all of them at once. Structural risk
minimization (SRM) returns the hypothesis with the least bound; plain ERM takes the largest class.
A penalty on the weights' L2 or L1 norm moves through nested classes too.";
const CONCLUSION: &str = "\
Choosing the class by its bound gave a true error of {observed}, where choosing by the \
training error gave {erm.risk}.";

const LEVELS: usize = 7;
const CELLS: usize = 1 << LEVELS;
/// The true labels of eight equal bins.
const TRUTH: [bool; 8] = [true, true, false, true, false, false, false, true];
const SAMPLES: usize = 1000;
/// Steps of gradient descent for each penalty, starting from the weights of the one before.
const STEPS: usize = 400;

/// The inputs of `gengap theory srm`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Srm {
    /// The size of the sample
    #[arg(long, default_value = "300", value_parser = whole)]
    pub n: usize,
    /// The chance that a label is flipped
    #[arg(long, default_value_t = 0.2)]
    pub noise: f64,
    /// The chance that the bound may fail
    #[arg(long, default_value_t = 0.05)]
    pub delta: f64,
}

/// What is added to the training error in class `level` of a sequence, if it has `exp(ln_size)`
/// hypotheses.
pub fn penalty(level: usize, ln_size: f64, n: usize, delta: f64) -> f64 {
    finite_class_gap(ln_size, n as f64, delta / ((level + 1) * (level + 2)) as f64)
}

/// Each example's cell, and whether it is positive.
type Sample = [(usize, bool)];

#[derive(Clone, Copy)]
struct Errors {
    training: f64,
    risk: f64,
}

fn truth(cell: usize) -> bool {
    TRUTH[cell * TRUTH.len() / CELLS]
}

/// The Haar wavelets at `cell`. With a bias, the first `2ᵏ - 1` span class `k`.
fn wavelets(cell: usize) -> Vec<f32> {
    let mut values = vec![0.0; CELLS - 1];
    for level in 0..LEVELS {
        let half_bin = cell >> (LEVELS - level - 1);
        values[(1 << level) - 1 + half_bin / 2] =
            if half_bin.is_multiple_of(2) { 1.0 } else { -1.0 };
    }
    values
}

impl Srm {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, noise, delta } = self;
        check_range("n", n, 1..=20_000)?;
        check_range("noise", noise, 0.0..=0.5)?;
        check_delta(delta)?;

        let bound = |fits: &[Errors], level: usize| {
            fits[level].training + penalty(level, (1 << level) as f64 * 2f64.ln(), n, delta)
        };
        let choice = |fits: &[Errors]| least((0..=LEVELS).map(|level| bound(fits, level)));
        let many = repeat(Stream::new(seed, "samples"), SAMPLES, |rng| {
            self.fit_each_class(&self.draw(rng))
        });
        let sample = self.draw(&mut Stream::new(seed, "shown").rng());
        let fits = self.fit_each_class(&sample);
        let (ridge, lasso) = rayon::join(
            || {
                self.path(&sample, geometrically(3.0, 1e-3, 14), |weight_decay| Rule {
                    weight_decay,
                    ..Rule::plain(seed)
                })
            },
            || {
                self.path(&sample, geometrically(0.3, 3e-4, 14), |l1| Rule {
                    l1,
                    ..Rule::plain(seed)
                })
            },
        );
        let ridge = ridge?;
        let lasso = lasso?;

        let panel = |title, x, path: &[(f64, Errors)]| {
            Panel::new(title, x, Axis::linear("error").starting_at(0.0).ending_at(0.7))
                .with(Series::marked_line(
                    "true error",
                    path.iter().map(|(x, errors)| (*x, errors.risk)),
                ))
                .with(
                    Series::marked_line(
                        "training error",
                        path.iter().map(|(x, errors)| (*x, errors.training)),
                    )
                    .hollow()
                    .dash(Dash::Dashed),
                )
        };
        let by_level: Vec<_> = (0..).map(f64::from).zip(fits.clone()).collect();
        let classes = panel("Nested classes", Axis::linear("class k"), &by_level)
            .with(
                Series::line(
                    "bound",
                    (0..=LEVELS).map(|level| (level as f64, bound(&fits, level))),
                )
                .colour(1),
            )
            .with(
                Series::markers(
                    "SRM's choice",
                    [(choice(&fits) as f64, bound(&fits, choice(&fits)))],
                )
                .colour(1),
            );
        let panels = vec![
            classes,
            panel("The L2 path", Axis::log("weight decay"), &ridge),
            panel("The L1 path", Axis::log("L1 penalty"), &lasso),
        ];

        let best = |path: &[(f64, Errors)]| path[least(path.iter().map(|(_, errors)| errors.risk))];
        let fails =
            |fits: &Vec<Errors>| (0..=LEVELS).any(|level| fits[level].risk > bound(fits, level));
        Ok(Lesson::new("srm", [STATEMENT, CONCLUSION], self, panels)
            .with(
                "class",
                quantile(&many, 0.5, |fits| choice(fits) as f64),
                format!("the class that SRM picks, median of {SAMPLES} samples"),
            )
            .with_limit(
                "bound",
                mean(&many, |fits| bound(fits, choice(fits))),
                "mean bound on its true error",
            )
            .with("observed", mean(&many, |fits| fits[choice(fits)].risk), "its mean true error")
            .with(
                "failure_rate",
                share(&many, fails),
                "share of samples where any class's bound fails",
            )
            .with(
                "erm.train",
                mean(&many, |fits| fits[LEVELS].training),
                "plain ERM's mean training error",
            )
            .with("erm.risk", mean(&many, |fits| fits[LEVELS].risk), "its mean true error")
            .with(
                "l2.risk",
                best(&ridge).1.risk,
                "least true error on one sample's L2 path, in hindsight",
            )
            .with("l2.penalty", best(&ridge).0, "the weight decay there")
            .with("l1.risk", best(&lasso).1.risk, "least true error on its L1 path")
            .with("l1.penalty", best(&lasso).0, "the L1 penalty there"))
    }

    fn draw(&self, rng: &mut Rng) -> Vec<(usize, bool)> {
        let example = |_| {
            let cell = rng.random_range(0..CELLS);
            (cell, truth(cell) != rng.random_bool(self.noise))
        };
        (0..self.n).map(example).collect()
    }

    fn errors(&self, sample: &Sample, is_positive: impl Fn(usize) -> bool) -> Errors {
        let wrong = (0..CELLS).filter(|&cell| is_positive(cell) != truth(cell)).count() as f64
            / CELLS as f64;
        let training = share(sample, |&(cell, positive)| is_positive(cell) != positive);
        Errors { training, risk: self.noise + (1.0 - 2.0 * self.noise) * wrong }
    }

    /// Exact ERM in each class: every bin takes its majority's label.
    fn fit_each_class(&self, sample: &Sample) -> Vec<Errors> {
        let fit = |level: usize| {
            let mut votes = vec![0; 1 << level];
            let bin = |cell: usize| cell >> (LEVELS - level);
            sample
                .iter()
                .for_each(|&(cell, positive)| votes[bin(cell)] += if positive { 1 } else { -1 });
            self.errors(sample, |cell| votes[bin(cell)] > 0)
        };
        (0..=LEVELS).map(fit).collect()
    }

    /// Least squares on the wavelets, trained by the engine under each penalty in turn.
    fn path(
        &self,
        sample: &Sample,
        penalties: impl Iterator<Item = f64>,
        rule: impl Fn(f32) -> Rule,
    ) -> Result<Vec<(f64, Errors)>> {
        let shape = Shape::flat(CELLS - 1);
        let config = ModelConfig { loss: Loss::Squared, ..ModelConfig::of_kind(ModelKind::Linear) };
        let model = Model::new(&config, shape, Task::Classify { classes: 2 })?;
        let inputs = Arc::new(sample.iter().flat_map(|&(cell, _)| wavelets(cell)).collect());
        let examples = Examples {
            shape,
            inputs,
            targets: sample.iter().map(|&(_, positive)| f32::from(positive)).collect(),
        };
        let everywhere: Vec<f32> = (0..CELLS).flat_map(wavelets).collect();
        let rows: Vec<u32> = (0..self.n as u32).collect();
        // The curvature is at most an input's squared norm, and near 1 once the sample fills the
        // cells.
        let curvature = (1.5 + CELLS as f32 / self.n as f32).min(LEVELS as f32 + 1.0);

        let mut weights = vec![0.0; model.parameter_count()];
        let train = |penalty: f64| {
            let rule = rule(penalty as f32);
            let mut block = Block::default();
            let step_size = 1.0 / (curvature + rule.weight_decay);
            (0..STEPS).for_each(|index| {
                block.push(Step { index, step_size, noise_std: 0.0, rows: &rows, shares: &[] })
            });
            let state = State::start(std::mem::take(&mut weights), Vec::new(), &rule);
            let setup = Setup { model: model.clone(), rule, data: examples.clone().into(), state };
            let mut engine = engine::create(&EngineConfig::ON_CPU, setup)?;
            engine.run(&block, &mut Measured::default())?;
            weights = engine.state()?.weights;
            let scores = engine.outputs(&everywhere)?;
            Ok((penalty, self.errors(sample, |cell| scores[cell] > 0.0)))
        };
        penalties.map(train).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn srm_finds_the_true_class_and_each_penalty_beats_erm() {
        assert_close(super::penalty(3, 256f64.ln(), 300, 0.05), 0.14276898106);
        let srm = lesson("srm");
        assert_eq!(srm["class"], 3.0);
        assert!(srm["failure_rate"] <= 0.05 && srm["observed"] < srm["bound"]);
        assert!(srm["erm.train"] < 0.2 && srm["erm.risk"] > 0.3);
        assert!(srm["observed"] < 0.21 && srm["l2.risk"] < 0.24 && srm["l1.risk"] < 0.21);
    }
}
