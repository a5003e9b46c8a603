//! The three checks of `sgld-certificate` on each engine, with momentum, weight decay, a steering
//! and the real noise.

use super::models;
use super::update::Noise;
use super::*;
use crate::model::{Loss, predicted_class};
use gengap_bounds::Ledger;
use gengap_bounds::Rates;
use gengap_bounds::kl_inverse;

on_every_engine!(
    the_end_point_and_the_log_ratio_are_those_of_the_proof,
    it_covers_and_its_faulty_variants_do_not
);

const WEIGHT_DECAY: f32 = 0.125;
const MOMENTUM: f32 = 0.875;
const PULL: f32 = 1.0 / 256.0;

/// One step, as seen from outside the engine.
struct Seen {
    rates: Rates,
    share: f64,
    surviving_noise: f64,
    /// What the engine's sums add to `Λ`.
    charge: f64,
    noise: Vec<f32>,
    after: State,
}

fn with_certificate(case: Case) -> Case {
    case.with(|rule| {
        (rule.weight_decay, rule.momentum, rule.steering, rule.certificates) =
            (WEIGHT_DECAY, MOMENTUM, PULL, 1)
    })
}

/// Trains from the start on `rows`, with the noise of the steps from `first`.
fn watch(
    engine: &mut dyn Engine,
    noise: &mut Noise,
    case: &Case,
    rows: &[u32],
    first: usize,
    all: &[Rates],
) -> Vec<Seen> {
    let mut ledger = Ledger::new(all.len(), WEIGHT_DECAY.into(), |step| all[step]).unwrap();
    engine.restore(&case.start()).unwrap();
    let each = all.iter().enumerate().map(|(step, &rates)| {
        let terms = ledger.terms(step, |step| all[step]);
        let index = first + step;
        let step_size = rates.step_size as f32;
        let noise_std = rates.noise_std as f32;
        let measured = run(
            engine,
            [Step { index, step_size, noise_std, rows, shares: &[terms.share as f32] }],
        );
        let charge = terms.charge(measured.certificates[0]);
        let after = engine.state().unwrap();
        Seen {
            rates,
            share: terms.share,
            surviving_noise: terms.surviving_noise,
            charge,
            noise: noise.at(index),
            after,
        }
    });
    each.collect()
}

fn the_end_point_and_the_log_ratio_are_those_of_the_proof(config: EngineConfig) {
    let scaled =
        models::mlp(30, &[40], models::THREE_CLASSES, |model| model.layer_scales = vec![0.5, 2.0]);
    for case in [Case::new("dense", scaled, 8), models::convolutional().pop().unwrap()]
        .map(with_certificate)
    {
        let rates = |step: u8| Rates {
            step_size: 0.05 - 0.002 * f64::from(step),
            noise_std: 0.02 + 0.001 * f64::from(step),
        };
        let rates: Vec<Rates> = (0..20).map(rates).collect();
        let seen = watch(
            case.engine(config).as_mut(),
            &mut Noise::new(config, &case),
            &case,
            &case.rows(),
            0,
            &rates,
        );

        // The prior's own chain, driven by the shifted noise ζ and by no gradient.
        let scales = case
            .model
            .parameters
            .iter()
            .flat_map(|each| each.range.clone().map(|_| f64::from(each.scale)));
        let scales: Vec<f64> = scales.collect();
        let (mut weights, mut log_ratio): (Vec<f64>, _) =
            (case.weights.iter().map(|&w| w.into()).collect(), 0.0);
        for Seen { rates, surviving_noise, noise, after, .. } in &seen {
            for (index, weight) in weights.iter_mut().enumerate() {
                let noise = f64::from(noise[index]);
                let shifted = noise - surviving_noise * f64::from(after.drift_sums[index]);
                *weight *= 1.0 - rates.step_size * f64::from(WEIGHT_DECAY);
                *weight += scales[index] * rates.noise_std * shifted;
                log_ratio += (shifted * shifted - noise * noise) / 2.0;
            }
        }
        let found: Vec<f64> = seen[19].after.weights.iter().map(|&weight| weight.into()).collect();
        assert_close(&found, &weights, [1e-5, 0.0], "the end point");
        assert!(log_ratio > 10.0, "the gradient must matter");
        assert_close(
            &[seen.iter().map(|step| step.charge).sum()],
            &[log_ratio],
            [1e-5, 0.0],
            "the log ratio",
        );
    }
}

/// `Λ` as it would be with its sign flipped, with the raw gradient for the drift, and with `r`
/// updated after it.
fn faulty_log_ratios(start: &State, seen: &[Seen]) -> [f64; 3] {
    let mut totals = [0.0; 3];
    let mut before = start;
    let mut raw_debts = start.drift_sums.clone();
    for Seen { share, surviving_noise, noise, after, .. } in seen {
        for (index, drift_sum) in raw_debts.iter_mut().enumerate() {
            let carried = MOMENTUM * before.velocity[index] + WEIGHT_DECAY * before.weights[index];
            *drift_sum += *share as f32 * (after.velocity[index] - carried);
        }
        for (total, (drift_sums, sign)) in totals.iter_mut().zip([
            (&after.drift_sums, -1.0),
            (&raw_debts, 1.0),
            (&before.drift_sums, 1.0),
        ]) {
            *total += surviving_noise
                * (surviving_noise * dot(drift_sums, drift_sums) / 2.0
                    - sign * dot(drift_sums, noise));
        }
        before = after;
    }
    totals
}

/// On random labels the true error is 1/2, so a certificate below that is a failure. A share δ may
/// fail.
fn it_covers_and_its_faulty_variants_do_not(config: EngineConfig) {
    let trials = 400;
    let count = 30;
    let width = 400;
    let delta = 0.05;
    let model =
        models::mlp(width, &[], Task::Classify { classes: 2 }, |model| model.loss = Loss::Logistic);
    let mut case = with_certificate(Case::new("coverage", model, trials * count));
    case.weights.fill(0.0);
    let mut engine = case.engine(config);
    let mut noise = Noise::new(config, &case);
    let examples = &case.data.examples;
    let mut failures = [0; 4];
    // The flipped sign shows in a single step, and the raw gradient only once momentum has built
    // up.
    for (steps, step_size, noise_std) in [(1, 0.5, 0.2), (4, 0.05, 0.05)] {
        let mut failed = [0; 4];
        for trial in 0..trials {
            let rows: Vec<u32> =
                (trial * count..(trial + 1) * count).map(|row| row as u32).collect();
            let rates = vec![Rates { step_size, noise_std }; steps];
            let seen = watch(engine.as_mut(), &mut noise, &case, &rows, trial * steps, &rates);
            let outputs =
                engine.outputs(&examples.inputs[trial * count * width..][..count * width]).unwrap();
            let right = |&(&output, &row): &(&f32, &u32)| {
                predicted_class(&[output]) == examples.targets[row as usize] as usize
            };
            let error = 1.0 - outputs.iter().zip(&rows).filter(right).count() as f64 / count as f64;
            let [flipped, raw, late] = faulty_log_ratios(&case.start(), &seen);
            for (failed, log_ratio) in failed.iter_mut().zip([
                seen.iter().map(|step| step.charge).sum(),
                flipped,
                raw,
                late,
            ]) {
                let budget =
                    (log_ratio + (2.0 * (count as f64).sqrt() / delta).ln()) / count as f64;
                *failed += usize::from(kl_inverse(error, budget) < 0.5);
            }
        }
        println!(
            "failures in {trials} runs, of the certificate and of its three faulty variants: \
             {failed:?}"
        );
        failures = std::array::from_fn(|index| failures[index].max(failed[index]));
    }
    let allowed = (delta * trials as f64) as usize;
    assert!(
        failures[0] <= allowed && failures[1..].iter().all(|&failed| failed > allowed),
        "{failures:?}"
    );
}
