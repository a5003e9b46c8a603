//! What must hold of the bounds at any setting. The seed is fixed, so that a failure repeats.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn powers_of_ten(least: f64, most: f64) -> impl Strategy<Value = f64> {
    (least..most).prop_map(|power| 10f64.powf(power))
}

/// Anything that a config admits, the absurd included.
fn extreme() -> impl Strategy<Value = f64> {
    prop_oneof![1 => Just(0.0), 1 => powers_of_ten(-320.0, 38.0), 4 => powers_of_ten(-4.0, 2.0)]
}

fn sampler() -> impl Strategy<Value = Ingredient> {
    prop_oneof![Just(UniformBatches), Just(ShuffledBatches)]
}

fn loss() -> impl Strategy<Value = Loss> {
    prop_oneof![
        proptest::sample::select(vec![
            Loss::CrossEntropy,
            Loss::Logistic,
            Loss::Sigmoid,
            Loss::Hinge,
            Loss::Squared
        ]),
        powers_of_ten(-300.0, 38.0).prop_map(|width| Loss::SmoothHinge { width }),
        powers_of_ten(-300.0, 38.0).prop_map(|threshold| Loss::Huber { threshold }),
    ]
}

prop_compose! {
    /// Settings at which most bounds apply.
    fn ordinary()(
        n in 100..100_000usize,
        batch_size in prop_oneof![Just(1usize), 1..50usize],
        steps in 1..300usize,
        step_size in powers_of_ten(-4.0, -0.5),
        falling in any::<bool>(),
        inverse_temperature in powers_of_ten(-2.0, 4.0),
        weight_decay in prop_oneof![Just(0.0), 0.0..0.5],
    ) -> Case {
        let mut case = Case { step_size, falling, inverse_temperature, ..Case::default() };
        case.training.train_size = n;
        case.training.steps = steps;
        case.training.weight_decay = weight_decay;
        case.training.architecture = Architecture::Linear { inputs: 5, bias: true };
        case.training.parameters = Some(6);
        case.batches(batch_size, UniformBatches)
    }
}

/// Asserts that no bound is higher for `lower` than for `higher`, and that some were compared.
fn assert_ordered(lower: &Case, higher: &Case, ids: impl Fn(&str) -> bool) {
    let mut compared = 0;
    for (low, high) in lower.results().iter().zip(higher.results()).filter(|(low, _)| ids(&low.id))
    {
        if let (Some(low), Some(value)) = (low.value, high.value) {
            assert!(low <= value * (1.0 + 1e-12), "{}: {low} > {value}", high.id);
            compared += 1;
        }
    }
    assert!(compared > 0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_setting_gives_a_panic_a_nan_or_a_negative_bound(
        (n, batch_share, prior_share, sampler) in (
            1..40usize,
            0.0..1.2,
            prop_oneof![Just(0.0), 0.0..1.0],
            sampler(),
        ),
        steps in proptest::collection::vec((extreme(), extreme(), extreme(), extreme()), 0..12),
        (weight_decay, clip, max_norm) in (
            extreme(),
            proptest::option::of(extreme()),
            proptest::option::of(extreme()),
        ),
        (loss, input_norm, outputs) in (loss(), extreme(), 1..4usize),
        (error, log_ratio, delta) in (0.0..=1.0, extreme(), powers_of_ten(-320.0, -1e-9)),
    ) {
        let mut case =
            Case::default().batches(((batch_share * n as f64) as usize).clamp(1, n), sampler);
        case.training = Training {
            train_size: n,
            prior_size: (prior_share * n as f64) as usize,
            test_size: n,
            architecture: Architecture::Linear { inputs: 3, bias: outputs == 2 },
            parameters: Some(4),
            loss: Some(loss),
            input_norm: Some(input_norm),
            target_norm: Some(1.0),
            outputs, weight_decay, clip, max_norm, delta,
            ..case.training
        };
        let score = Score { loss: 1.0, error: Some(error) };
        let observed = Observed {
            steps: steps.len(),
            train: score,
            test: Some(score),
            counted_error: Some(error),
            log_ratio: Some(log_ratio - 10.0),
            ..case.observed
        };
        let mut history = History::default();
        for (step_size, noise_std, drift, example) in steps {
            history.push(
                step_size,
                noise_std,
                drift as f32,
                Some((example as f32, example as f32)),
            );
        }
        for result in evaluate(&case.training, &history, &observed) {
            prop_assert!(
                result.value.is_none_or(|value| value >= 0.0 && value.is_sign_positive()),
                "{result:?}"
            );
            prop_assert_eq!(result.value.is_none(), result.standing == Standing::NotApplicable);
            prop_assert_eq!(result.reason.is_none(), result.standing == Standing::Certified);
            serde_json::from_str::<BoundResult>(&serde_json::to_string(&result)?)?;
        }
    }

    #[test]
    fn more_examples_lower_every_bound(case in ordinary()) {
        assert_ordered(&case.clone().with(|case| case.training.train_size *= 2), &case, |_| true);
    }

    #[test]
    fn more_trials_raise_every_bound(case in ordinary()) {
        assert_ordered(&case, &case.clone().with(|case| case.training.trials = 10.0), |_| true);
    }

    #[test]
    fn less_noise_raises_every_bound(case in ordinary()) {
        assert_ordered(&case, &case.clone().with(|case| case.inverse_temperature *= 3.0), |_| true);
    }

    #[test]
    fn more_steps_raise_every_bound_without_weight_decay(case in ordinary()) {
        let case = case.with(|case| case.training.weight_decay = 0.0);
        assert_ordered(&case, &case.clone().with(|case| case.training.steps += 17), |_| true);
    }

    #[test]
    fn a_larger_lipschitz_constant_raises_every_bound(case in ordinary()) {
        assert_ordered(
            &case,
            &case.clone().with(|case| case.training.supplied.lipschitz = Some(1.5)),
            |_| true,
        );
    }

    #[test]
    fn an_evaluation_does_not_see_later_steps(case in ordinary()) {
        let mut history = case.history();
        history.push(1e3, 0.0, f32::NAN, Some((1e3, 1e3)));
        let case = case.with(|case| case.training.supplied.lipschitz = None);
        let observed = Observed { steps: case.training.steps, ..case.observed.clone() };
        prop_assert_eq!(evaluate(&case.training, &history, &observed), case.results());
    }

    #[test]
    fn the_sharper_bounds_are_sharper(case in ordinary()) {
        let case = case.batches(1, UniformBatches).with(|case| case.training.weight_decay += 0.01);
        let strong = case.result("sgd-strongly-convex");
        prop_assert!(
            strong.value.unwrap() <= case.value("sgd-convex").min(strong.term("limit").unwrap())
        );
        prop_assert!(case.value("sgld-stability-sharp") <= case.value("sgld-stability").min(1.0));
    }

    #[test]
    fn stability_vanishes_with_the_step_size(case in ordinary()) {
        let results = Case { step_size: 1e-30, ..case }.results();
        for result in results.iter().filter(|result| result.holds == Holds::Expectation) {
            // Gradients that all agree have no incoherence, whatever the step size.
            let is_positive = |value| value > 0.0 || result.term("variance_sum") == Some(0.0);
            prop_assert!(
                result.value.is_none_or(|value| is_positive(value) && value < 1e-12),
                "{result:?}"
            );
        }
    }

    #[test]
    fn kl_inverse_inverts_and_lies_within_pinsker(
        q in 0.0..1.0,
        budget in powers_of_ten(-12.0, 1.0),
    ) {
        let p = kl_inverse(q, budget);
        prop_assert!(p == 1.0 || kl(q, p) >= budget);
        prop_assert!(kl(q, q + (p - q) * 0.999) < budget);
        prop_assert!(p <= q + (budget / 2.0).sqrt() + 1e-14);
        prop_assert!(
            p <= kl_inverse(q, budget * 1.1) && p <= kl_inverse((q + 0.01).min(1.0), budget)
        );
    }

    #[test]
    fn the_binomial_limit_lies_within_chernoff(
        trials in 1..5000usize,
        share in 0.0..1.0,
        delta in 1e-6..0.4,
    ) {
        let errors = (share * trials as f64) as usize;
        let rate = errors as f64 / trials as f64;
        let limit = binomial_upper_limit(errors, trials, delta);
        prop_assert!(
            rate < limit && limit <= kl_inverse(rate, -f64::ln(delta) / trials as f64) + 1e-10
        );
        prop_assert!(limit <= binomial_upper_limit(errors + 1, trials, delta));
    }
}
