//! PAC-Bayes bounds for Gibbs posteriors over a finite class of thresholds.

use rand::RngExt;
use serde::Serialize;

use super::Lesson;
use super::input::{TRIALS, check_delta, check_range, whole};
use super::numerics::{affordable, dot, geometrically, least, mean, repeat, share};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::figure::{Axis, Dash, Ink, Panel, Series};
use gengap_bounds::kl_inverse;

const STATEMENT: &str = "\
Fix a prior P over the hypotheses. With probability 1 - δ, for every posterior Q at once, a \
                         hypothesis
drawn from Q has a true error R and a training error R̂ with
  R ≤ R̂ + sqrt((KL(Q ‖ P) + ln(3/δ)) / n),   and also, with that probability,
  kl(R̂ ‖ R) ≤ (KL(Q ‖ P) + ln(2√n/δ)) / n.
The vote of Q errs at most 2R. The Gibbs posterior weighs P by exp(-β R̂).";
const CONCLUSION: &str = "\
A posterior that lies {kl} nats from its prior is certified at {kl_bound} from its training \
error of {train_error}, and its true error is {observed}.";

/// The input falls in one of so many cells. Threshold `t` calls the cells from `t` on positive.
const CELLS: usize = 200;
const TRUE_THRESHOLD: usize = 120;

/// The inputs of `gengap theory pac-bayes`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct PacBayes {
    /// The size of the sample
    #[arg(long, default_value = "100", value_parser = whole)]
    pub n: usize,
    /// The chance that a bound may fail
    #[arg(long, default_value_t = 0.05)]
    pub delta: f64,
    /// The chance that a label is flipped
    #[arg(long, default_value_t = 0.25)]
    pub noise: f64,
    /// How many samples are drawn
    #[arg(long, default_value = "500", value_parser = whole)]
    pub trials: usize,
}

/// A PAC-Bayes limit on the true error, in the form with a square root.
pub fn square_root_bound(training_error: f64, divergence: f64, n: usize, delta: f64) -> f64 {
    training_error + ((divergence + (3.0 / delta).ln()) / n as f64).sqrt()
}

/// Maurer's form, for `n ≥ 8`.
pub fn kl_bound(training_error: f64, divergence: f64, n: usize, delta: f64) -> f64 {
    kl_inverse(training_error, (divergence + (2.0 * (n as f64).sqrt() / delta).ln()) / n as f64)
}

/// The Gibbs posterior, and its KL divergence from a `prior` without zeros.
pub fn gibbs(prior: &[f64], training_errors: &[f64], inverse_temperature: f64) -> (Vec<f64>, f64) {
    let best = training_errors[least(training_errors.iter().copied())];
    let weigh = |(prior, error): (&f64, &f64)| prior * (inverse_temperature * (best - error)).exp();
    let posterior = normalised(prior.iter().zip(training_errors).map(weigh).collect());
    let divergence: f64 =
        posterior.iter().zip(prior).filter(|(q, _)| **q > 0.0).map(|(q, p)| q * (q / p).ln()).sum();
    (posterior, divergence.max(0.0))
}

fn normalised(weights: Vec<f64>) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

/// A posterior's errors and bounds on one sample.
struct Assessed {
    training_error: f64,
    risk: f64,
    vote_risk: f64,
    divergence: f64,
    square_root_bound: f64,
    kl_bound: f64,
}

impl PacBayes {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, delta, noise, trials } = self;
        check_range("n", n, 8..=10_000_000)?;
        check_delta(delta)?;
        check_range("noise", noise, 0.001..=0.499)?;
        check_range("trials", trials, TRIALS)?;

        let place = |threshold: usize| threshold as f64 / CELLS as f64;
        let prior = normalised(
            (0..=CELLS)
                .map(|threshold| (-((place(threshold) - 0.5) / 0.1).powi(2) / 2.0).exp())
                .collect(),
        );
        // At this β, exp(-β R̂) is the likelihood, up to a constant.
        let bayes = n as f64 * ((1.0 - noise) / noise).ln();
        let betas: Vec<f64> = geometrically(1.0, 10.0 * n as f64, 14).chain([bayes]).collect();
        let trials = affordable(trials, 2.0 * n as f64 + 30_000.0);
        let samples = repeat(Stream::new(seed, "samples"), trials, |rng| self.training_errors(rng));
        let assess =
            |&beta: &f64| samples.iter().map(|errors| self.assess(&prior, errors, beta)).collect();
        let assessed: Vec<Vec<Assessed>> = betas.iter().map(assess).collect();
        let swept = &assessed[..betas.len() - 1];
        let at_bayes = &assessed[betas.len() - 1];

        let curve = |label, value: fn(&Assessed) -> f64| {
            Series::line(
                label,
                betas.iter().zip(swept).map(|(&beta, samples)| (beta, mean(samples, value))),
            )
        };
        let bounds = Panel::new(
            format!("Means over {trials} samples"),
            Axis::log("inverse temperature β"),
            Axis::linear("error").starting_at(0.0).vacuous_from(1.0),
        )
        .with(
            curve("square-root bound", |posterior| posterior.square_root_bound)
                .colour(1)
                .dash(Dash::Dashed),
        )
        .with(curve("kl bound", |posterior| posterior.kl_bound).colour(0))
        .with(curve("true error", |posterior| posterior.risk))
        .with(curve("training error", |posterior| posterior.training_error).dash(Dash::Dotted))
        .with(
            curve("the vote's true error", |posterior| posterior.vote_risk)
                .colour(2)
                .dash(Dash::Dashed),
        );

        let most_likely = |errors: &[f64]| least(errors.iter().copied());
        let most_probable =
            |errors: &[f64]| least(gibbs(&prior, errors, bayes).0.iter().map(|weight| -weight));
        let (posterior, _) = gibbs(&prior, &samples[0], bayes);
        let weights = |label, weights: &[f64]| {
            Series::line(label, (0..=CELLS).map(place).zip(weights.to_vec()))
        };
        let pick = |label, threshold: usize, height: f64| {
            Series::markers(label, [(place(threshold), height)])
        };
        let truth = [0.0, posterior[most_probable(&samples[0])]]
            .map(|height| (place(TRUE_THRESHOLD), height));
        let threshold = Axis::linear("threshold").starting_at(0.3).ending_at(0.8);
        let one = Panel::new("One sample", threshold, Axis::linear("weight").starting_at(0.0))
            .with_all([
                weights("prior", &prior).ink(Ink::Grey),
                weights("Bayes posterior", &posterior).colour(0),
            ])
            .with(Series::line("truth", truth).dash(Dash::Dotted))
            .with(pick("maximum likelihood", most_likely(&samples[0]), 0.0).colour(1))
            .with(pick("MAP", most_probable(&samples[0]), truth[1].1).hollow());

        let risk_of =
            |pick: &dyn Fn(&[f64]) -> usize| mean(&samples, |errors| self.risk(pick(errors)));
        let indices: Vec<usize> = (0..trials).collect();
        let fails = |bound: fn(&Assessed) -> f64| {
            share(&indices, |&sample| {
                assessed.iter().any(|each| each[sample].risk > bound(&each[sample]))
            })
        };
        Ok(Lesson::new("pac-bayes", [STATEMENT, CONCLUSION], self, vec![one, bounds])
            .with(
                "train_error",
                mean(at_bayes, |posterior| posterior.training_error),
                format!("the Bayes posterior's training error, mean of {trials} samples"),
            )
            .with(
                "kl",
                mean(at_bayes, |posterior| posterior.divergence),
                "its KL divergence from the prior",
            )
            .with_limit(
                "bound",
                mean(at_bayes, |posterior| posterior.square_root_bound),
                "the square-root bound",
            )
            .with_limit("kl_bound", mean(at_bayes, |posterior| posterior.kl_bound), "the kl bound")
            .with("observed", mean(at_bayes, |posterior| posterior.risk), "its true error")
            .with(
                "failure_rate",
                fails(|posterior| posterior.square_root_bound),
                "share of samples where the square-root bound fails at any β",
            )
            .with(
                "kl_failure_rate",
                fails(|posterior| posterior.kl_bound),
                "and where the kl bound does",
            )
            .with_limit(
                "vote.bound",
                2.0 * mean(at_bayes, |posterior| posterior.risk),
                "twice the true error, which bounds the vote's",
            )
            .with(
                "vote.observed",
                mean(at_bayes, |posterior| posterior.vote_risk),
                "the vote's true error",
            )
            .with(
                "maximum_likelihood",
                risk_of(&most_likely),
                "true error of the maximum-likelihood threshold",
            )
            .with("map", risk_of(&most_probable), "true error of the MAP threshold"))
    }

    fn risk(&self, threshold: usize) -> f64 {
        self.noise
            + (1.0 - 2.0 * self.noise) * threshold.abs_diff(TRUE_THRESHOLD) as f64 / CELLS as f64
    }

    /// Every threshold's error on a fresh sample.
    fn training_errors(&self, rng: &mut Rng) -> Vec<f64> {
        let mut counts = [[0usize; 2]; CELLS];
        for _ in 0..self.n {
            let cell = rng.random_range(0..CELLS);
            counts[cell][usize::from((cell >= TRUE_THRESHOLD) != rng.random_bool(self.noise))] += 1;
        }
        let mut mistakes = vec![counts.iter().map(|[negative, _]| negative).sum::<usize>()];
        for (cell, [negative, positive]) in counts.into_iter().enumerate() {
            mistakes.push(mistakes[cell] + positive - negative);
        }
        mistakes.iter().map(|&mistakes| mistakes as f64 / self.n as f64).collect()
    }

    fn assess(&self, prior: &[f64], training_errors: &[f64], inverse_temperature: f64) -> Assessed {
        let (posterior, divergence) = gibbs(prior, training_errors, inverse_temperature);
        let training_error = dot(&posterior, training_errors).min(1.0);
        // The vote of thresholds is their median.
        let mut below = 0.0;
        let median = posterior.iter().take_while(|&&weight| {
            below += weight;
            below < 0.5
        });
        Assessed {
            training_error,
            vote_risk: self.risk(median.count()),
            risk: posterior
                .iter()
                .enumerate()
                .map(|(threshold, weight)| weight * self.risk(threshold))
                .sum(),
            divergence,
            square_root_bound: square_root_bound(training_error, divergence, self.n, self.delta),
            kl_bound: kl_bound(training_error, divergence, self.n, self.delta),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn formulas_match_mpmath() {
        assert_close(square_root_bound(0.1, 5.0, 1000, 0.05), 0.19536427299);
        assert_close(kl_bound(0.1, 5.0, 1000, 0.05), 0.1531096282);
        let (posterior, divergence) = gibbs(&[0.25, 0.75], &[0.1, 0.3], 10.0);
        assert_close(posterior[0], 0.71123459423);
        assert_close(divergence, 0.46801059566);
    }

    #[test]
    fn the_bounds_hold_for_every_posterior_at_once() {
        let gibbs = lesson("pac-bayes --trials 200");
        assert!(gibbs["failure_rate"] <= 0.05 && gibbs["kl_failure_rate"] <= 0.05);
        assert!((0.25..0.28).contains(&gibbs["observed"]) && gibbs["observed"] < gibbs["kl_bound"]);
        assert!(gibbs["kl_bound"] < gibbs["bound"] && gibbs["vote.observed"] < gibbs["vote.bound"]);
    }
}
