//! Values worked out apart from this code: by hand, with mpmath at 40 digits or more, or with
//! SciPy.

use super::*;

#[track_caller]
fn assert_digits(actual: f64, expected: f64, digits: i32) {
    assert!(
        (actual - expected).abs() <= 5.0 * 10f64.powi(-digits) * expected.abs(),
        "{actual} is not {expected}"
    );
}

fn at_temperature(inverse_temperature: f64) -> Case {
    Case { inverse_temperature, ..Case::default() }
}

fn falling_from(step_size: f64) -> Case {
    Case { step_size, falling: true, ..Case::default() }
}

fn decaying() -> Case {
    Case::default().with(|case| case.training.weight_decay = 0.1)
}

#[test]
fn kl_keeps_its_digits_near_the_ends() {
    assert_digits(kl(0.5, 1e-20), 22.33270374938051, 14);
    assert_digits(kl(0.01, 1e-12), 0.22030867680542815, 14);
    assert_digits(kl(0.3, 5e-324), 222.72115727435948, 14);
    assert_digits(kl(0.5, 1.0 - 2f64.powi(-50)), 16.63553233343869, 14);
    assert_eq!([kl(0.5, 0.0), kl(0.5, 1.0)], [f64::INFINITY; 2]);
}

#[test]
fn kl_inverse_is_never_below_the_true_value() {
    // Each is the least float that is not below the true value.
    for (q, budget, expected) in [
        (0.0, 0.01, 0.009950166250831947),
        (0.03, 0.1, 0.1708495130391343),
        (0.9, 0.001, 0.9128820725678015),
        (0.02, 1e-9, 0.020006261630350224),
        (1.0, 0.5, 1.0),
        (0.5, 1e-20, 0.5000000000707108),
        (0.0, 1e-18, 1e-18),
        (1e-12, 1e-10, 1.0566022854932076e-10),
        (0.999999, 1e-7, 0.99999938318305),
        (0.3, 5.0, 0.9996696569283668),
    ] {
        assert!(kl_inverse(q, budget) >= expected, "{q}, {budget}");
        assert_digits(kl_inverse(q, budget), expected, 14);
    }
}

#[test]
fn kl_inverse_at_its_edges() {
    assert_eq!(
        [kl_inverse(0.3, 0.0), kl_inverse(0.3, -5.0), kl_inverse(0.0, f64::INFINITY)],
        [0.3, 0.3, 1.0]
    );
    assert!(
        [kl_inverse(0.3, f64::NAN), kl_inverse(f64::NAN, 0.1), kl_inverse(1.5, 0.1)]
            .iter()
            .all(|p| p.is_nan())
    );
}

#[test]
fn the_certificate_of_perez_ortiz_et_al() {
    assert_digits(
        Counted { size: 60_000, unforeseen_classes: 0 }.risk(0.0951, 0.1383 * 60_000.0, 0.025),
        0.315423,
        6,
    );
}

#[test]
fn sgd_on_convex_losses() {
    assert_digits(Case::default().value("sgd-convex"), 0.01, 12);
    assert_digits(decaying().value("sgd-strongly-convex"), 0.00198656, 6);
}

#[test]
fn sgd_on_a_nonconvex_loss() {
    let long = falling_from(0.1).with(|case| case.training.steps = 100_000).result("sgd-nonconvex");
    assert_digits(long.value.unwrap(), 0.000464798, 6);
    assert_digits(long.term("closed_form").unwrap(), 0.000725361, 6);
    let bold = falling_from(1.0).result("sgd-nonconvex");
    assert_digits(bold.value.unwrap(), 0.0196536, 6);
    assert_eq!(bold.term("first_step"), Some(100.0));
    assert_eq!(Case::default().result("sgd-nonconvex").term("closed_form"), None);
}

#[test]
fn sgld_stability() {
    assert_digits(at_temperature(10.0).value("sgld-stability"), 0.00894427, 6);
    let hot = at_temperature(100.0).result("sgld-stability");
    assert_eq!((hot.value, hot.vacuous), (Some(1.0), true));
    let falling = falling_from(0.5).result("sgld-stability");
    assert_digits(falling.value.unwrap(), 0.0623771, 6);
    assert_eq!(falling.term("first_step"), Some(288.0));
}

#[test]
fn sharp_sgld_stability() {
    let huge = at_temperature(0.01).with(|case| case.training.train_size = 1_000_000);
    for (case, expected) in [
        (at_temperature(10.0), 0.00170472),
        (at_temperature(100.0), 0.0108062),
        (Case::default().batches(100, UniformBatches), 0.00502553),
        (Case::default().batches(10_000, UniformBatches), 0.00499997),
        (Case::default().batches(10_000, ShuffledBatches), 0.00499997),
        (Case::default().batches(128, ShuffledBatches), 0.0367710),
        (falling_from(0.5), 0.00427774),
        (huge.batches(1_000_000, UniformBatches), 5.0e-7),
    ] {
        assert_digits(case.value("sgld-stability-sharp"), expected, 6);
    }
    assert_eq!(falling_from(0.5).result("sgld-stability-sharp").term("first_step"), Some(21.0));
}

#[test]
fn bounds_from_per_example_gradients() {
    // Σ β η m is 5000 at β = 100, and 50 at β = 1. A drift of 1/2 leaves a variance of 3/4.
    let full = Case { drift_norm: 0.5, ..Case::default() }.batches(10_000, UniformBatches);
    assert_digits(full.value("sgld-bayes-stability"), 0.01, 9);
    assert_digits(at_temperature(1.0).value("sgld-bayes-stability"), 0.00287085353, 9);
    assert_digits(full.value("sgld-incoherence"), 0.00216528004, 9);
    // With batches of 100, V is 0.9999 · 100/99 · 3/4.
    let batched = Case { drift_norm: 0.5, ..Case::default() }.batches(100, UniformBatches);
    assert_digits(batched.value("sgld-incoherence"), 0.0217607951, 9);
}

#[test]
fn observed_stability_is_hardt_s_where_every_gradient_is_at_its_limit() {
    assert_digits(Case::default().value("sgd-convex-observed"), 0.01, 9);
    // 2 Σ η (1 - ηλ)^k / n
    let decayed = Case::default().with(|case| case.training.weight_decay = 0.1);
    assert_digits(decayed.value("sgd-convex-observed"), 0.00198655778, 9);
}

#[test]
fn margins_of_one_output_and_of_several() {
    let bound = |outputs| {
        // Nine in ten lie just beyond γ = 1, where the ratio ‖W‖/γ is 2.
        let margins = [[1.001; 9].as_slice(), &[-1.0]].concat().repeat(1000);
        let case = Case::default().with(|case| {
            case.training.architecture = Architecture::Linear { inputs: 2, bias: false };
            case.observed.measurements =
                Measurements::of(&Margins::new(margins, 2.0, 100.0, outputs));
        });
        case.value("margin")
    };
    assert_digits(bound(1), 0.201995237, 9);
    assert_digits(bound(4), 0.321995237, 9);
}

#[test]
fn information_limits_the_mean_of_the_two_errors() {
    // kl(0.1 ‖ 0.2) is this many nats.
    let information = Information {
        nats: 0.0366900140347506,
        train_error: 0.1,
        runs: 20,
        ..Information::default()
    };
    let case =
        Case::default().with(|case| case.observed.measurements = Measurements::of(&information));
    assert_digits(case.value("cmi"), 0.3, 9);
}

#[test]
fn a_surrogate_halves_delta() {
    // ε(300) of 30,000 is 0.011950 at δ = 0.05, and no difference in 10,000 allows 1 - 0.05^0.0001.
    let picking = Case::default().with(|case| {
        case.training.train_size = 30_000;
        case.training.ingredients.insert(Ingredient::Picking);
        case.observed.compression = Some(Compression { picked: 200, wrong: 100 });
        case.observed.test = None;
    });
    let case = Case::default().with(|case| {
        case.training.delta = 0.1;
        case.training.surrogate = Some(Surrogate::of(&picking.training, &picking.results()));
        case.observed.measurements = Measurements::of(&Differences(0));
    });
    assert!((case.value("surrogate") - 0.011950 - 0.00029953).abs() < 1e-6);
}

#[test]
fn a_bounded_cross_entropy_has_a_smaller_slope() {
    let case = Case::default().with(|case| {
        case.training.architecture = Architecture::Linear { inputs: 2, bias: false };
        case.training.input_norm = Some(1.0);
        case.training.loss = Some(Loss::BoundedCrossEntropy { power: 0.5 });
    });
    let slope = |p: f64| 2f64.sqrt() * p.sqrt() * (1.0 - p);
    let steepest = (0..=30_000).map(|at| slope(f64::from(at) / 3e4)).fold(0.0, f64::max);
    assert_digits(case.result("sgd-nonconvex").term("lipschitz").unwrap(), steepest, 9);
}

#[test]
fn pac_bayes_for_sgld() {
    assert_digits(decaying().value("sgld-pac-bayes"), 0.494715, 6);
    // 0.01 (1 - exp(-2.5)) / (1 - exp(-0.0005))
    assert_digits(
        decaying().result("sgld-pac-bayes").term("continuous_time_sum").unwrap(),
        18.3628900,
        8,
    );
    let kls = divergences(decaying().history().first(5000).unwrap(), 0.1);
    for (actual, expected) in kls.into_iter().zip([1250.0, 605.863, 494.485, 664.866, 1386.087]) {
        assert_digits(actual, expected, 6);
    }
    assert_digits(decaying().value("sgld-pac-bayes-kl"), 0.220475, 6);
}

#[test]
fn the_certificate_counts_only_unseen_examples_and_shares_delta() {
    let mut case = Case::default();
    case.training.train_size = 60_000;
    case.observed.train.error = Some(0.058);
    case.observed.log_ratio = Some(3486.0);
    assert_digits(case.value("sgld-certificate"), 0.171739478781115, 13);

    case.training.prior_size = 54_000;
    case.training.trials = 4.0;
    case.training.certificates = 3;
    case.observed.train.error = Some(0.01);
    case.observed.counted_error = Some(0.058);
    case.observed.log_ratio = Some(300.0);
    assert_digits(case.value("sgld-certificate"), 0.163466027542992, 13);
}

#[test]
fn pac_bayes_for_a_gaussian() {
    let result = Case::default().result("pac-bayes-gaussian");
    assert_digits(result.value.unwrap(), 0.206443973318386, 13);
    assert_eq!(result.measured, Some(0.11));
}

#[test]
fn the_binomial_limit_is_never_below_scipy() {
    for (errors, trials, delta, expected) in [
        (0, 100, 0.05, 0.029513049607039932),
        (5, 100, 0.05, 0.10225337764327451),
        (590, 10_000, 0.05, 0.06302178733218564),
        (9000, 10_000, 1e-6, 0.913690250202687),
        (99, 100, 0.05, 0.9994871985837377),
        (100, 100, 0.05, 1.0),
        (400_000, 1_000_000, 0.025, 0.40096097082777643),
    ] {
        assert!(binomial_upper_limit(errors, trials, delta) >= expected, "{errors} of {trials}");
        assert_digits(binomial_upper_limit(errors, trials, delta), expected, 10);
    }
    let case = Case::default()
        .with(|case| case.observed.test = Some(Score { loss: 0.2, error: Some(0.059) }));
    assert_digits(case.value("holdout"), 0.06302178733218564, 10);
}

#[test]
fn uniform_convergence() {
    assert_eq!(relu_vc_dimension(&[784, 600, 1]).round(), 15_290_713.0);
    let mut case = Case::default();
    case.training.architecture = Architecture::Linear { inputs: 20, bias: true };
    case.training.parameters = Some(21);
    assert_digits(case.value("finite-class"), 0.153212888620768, 13);
    assert_digits(case.value("vc"), 0.185721976352360, 13);
    case.training.train_size = 20;
    assert!(case.result("vc").vacuous);
}

#[test]
fn constants_of_linear_models_count_the_bias_and_the_outputs() {
    // Unit inputs and a bias make R² = 2. The ball has radius 3 and targets are at most 1.
    let root = f64::sqrt;
    for (loss, outputs, lipschitz, smoothness) in [
        (Loss::CrossEntropy, 10, 2.0, 1.0),
        (Loss::Logistic, 1, root(2.0), 0.5),
        (Loss::Logistic, 8, 4.0, 0.5),
        (Loss::SmoothHinge { width: 0.5 }, 8, 4.0, 4.0),
        (Loss::Huber { threshold: 3.0 }, 8, 12.0, 2.0),
        (Loss::Squared, 8, 6.0 + root(2.0), 2.0),
        (Loss::Sigmoid, 8, 1.0, 1.0 / root(27.0)),
    ] {
        let mut case = Case::default();
        case.training = Training {
            architecture: Architecture::Linear { inputs: 20, bias: true },
            loss: Some(loss),
            outputs,
            input_norm: Some(1.0),
            target_norm: Some(1.0),
            max_norm: Some(3.0),
            supplied: Supplied::default(),
            ..case.training
        };
        let result =
            case.result(if loss == Loss::Sigmoid { "sgd-nonconvex" } else { "sgd-convex" });
        assert_eq!(result.standing, Standing::Certified, "{loss:?}");
        assert_digits(result.term("lipschitz").unwrap(), lipschitz, 12);
        assert_digits(result.term("smoothness").unwrap(), smoothness, 12);
        assert_eq!(result.term("loss_range"), (loss == Loss::Sigmoid).then_some(8.0));
    }
}

#[test]
fn each_bound_is_measured_against_its_own_quantity() {
    let case = Case::default()
        .with(|case| case.observed.test = Some(Score { loss: 0.75, error: Some(0.35) }));
    for (id, expected) in
        [("sgd-convex", 0.25), ("sgld-stability", 0.35 - 0.1), ("sgld-certificate", 0.35)]
    {
        assert_eq!(case.result(id).measured, Some(expected), "{id}");
    }
}

#[test]
fn the_compression_limit_matches_its_table() {
    let table = [
        (0, 100, 0.05, 0.043_865),
        (10, 100, 0.05, 0.205_132),
        (50, 1_000, 0.05, 0.073_232),
        (300, 30_000, 0.05, 0.011_950),
        (1_179, 43_200, 0.005, 0.030_554),
        (7, 7, 0.05, 1.0),
    ];
    for (k, n, delta, expected) in table {
        assert!((compression_limit(k, n, delta) - expected).abs() < 1e-6, "{k} of {n}");
    }
}

#[test]
fn repeated_rows_are_mistakes() {
    let mut case = Case::default();
    case.training.test_size = 1_000;
    case.observed.test = Some(Score { loss: 0.5, error: Some(0.03) });
    case.training.rows =
        RowFacts { repeated: 500, counted_repeated: 500, test_repeated: 20, ..RowFacts::default() };
    // With no measurement of which were wrong anyway, none is taken to be.
    assert!((case.value("holdout") - 0.073_232).abs() < 1e-6);
    let budget = (100.0 + (200.0_f64 / 0.05).ln()) / 1e4;
    assert!((kl(0.15, case.value("sgld-certificate")) - budget).abs() < 1e-12);
    case.observed.with_repeats =
        Some(WithRepeats { unpicked: None, counted: 0.12, test: Some(0.04), repeated_rows: 0 });
    let result = case.result("sgld-certificate");
    assert!((kl(0.12, result.value.unwrap()) - budget).abs() < 1e-12);
    assert!((kl(0.1, result.term("if_independent").unwrap()) - budget).abs() < 1e-12);
    case.training.rows.repeated_rows = 1;
    assert_eq!(case.result("sgld-certificate").term("train_error"), Some(0.1 + 0.05));
}

#[test]
fn an_unforeseen_class_costs_one_example_and_its_choice() {
    let value = Case::default()
        .with(|case| case.training.rows.unforeseen_classes = 2)
        .value("sgld-certificate");
    let budget = (100.0 + 2.0 * 1e6_f64.ln() + (2.0 * 9998_f64.sqrt() / 0.05).ln()) / 9998.0;
    assert!((kl(1000.0 / 9998.0, value) - budget).abs() < 1e-12);
}

#[test]
fn compression_counts_the_picked_the_wrong_and_the_repeated() {
    let picking = |picked, wrong, n, delta| {
        Case::default().with(|case| {
            case.training.ingredients.insert(Ingredient::Picking);
            case.training.train_size = n;
            case.training.delta = delta;
            case.observed.test = None;
            case.observed.compression = Some(Compression { picked, wrong });
        })
    };
    let assert_limit = |case: Case, expected: f64| {
        let value = case.value("sgd-compression");
        assert!((value - expected).abs() < 1e-6, "{value} is not {expected}");
    };
    assert_limit(picking(0, 0, 100, 0.05), 0.043_865);
    assert_limit(picking(7, 3, 100, 0.05), 0.205_132);
    assert_limit(picking(0, 50, 1000, 0.05), 0.073_232);
    assert_limit(picking(300, 0, 30_000, 0.05), 0.011_950);
    assert_limit(picking(1000, 179, 43_200, 0.005), 0.030_554);
    // Each of these is 10 of 100 at δ = 0.05 again.
    assert_limit(picking(7, 3, 100, 0.5).with(|case| case.training.trials = 10.0), 0.205_132);
    assert_limit(picking(7, 3, 150, 0.05).with(|case| case.training.prior_size = 50), 0.205_132);
    assert_limit(
        picking(7, 2, 100, 0.05).with(|case| case.training.rows.unforeseen_classes = 1),
        0.205_132,
    );
    let repeats =
        |count| picking(4, 2, 100, 0.05).with(|case| case.training.rows.counted_repeated = count);
    assert_limit(repeats(4), 0.205_132);
    let counted_once = Some(WithRepeats { unpicked: Some(6), ..WithRepeats::default() });
    assert_limit(repeats(7).with(|case| case.observed.with_repeats = counted_once), 0.205_132);
}
