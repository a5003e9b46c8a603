//! Assumptions that no config can break. Those that one can are tested through the command.

use super::*;

fn ids(results: Vec<BoundResult>, standing: impl Fn(Standing) -> bool) -> Vec<String> {
    results.into_iter().filter(|result| standing(result.standing)).map(|result| result.id).collect()
}

fn with_a_value(results: Vec<BoundResult>) -> Vec<String> {
    ids(results, |standing| standing != Standing::NotApplicable)
}

fn certified(case: Case) -> Vec<String> {
    ids(case.results(), |standing| standing == Standing::Certified)
}

#[test]
fn a_number_that_is_not_finite_leaves_no_bound() {
    let changes: [fn(&mut Case); 6] = [
        |case| case.observed.log_ratio = Some(f64::NAN),
        |case| case.observed.log_ratio = Some(f64::NEG_INFINITY),
        |case| case.observed.train.loss = f64::INFINITY,
        |case| case.observed.counted_error = Some(f64::NAN),
        |case| case.drift_norm = f32::NAN,
        |case| case.step_size = -1.0,
    ];
    for change in changes {
        assert_eq!(with_a_value(Case::default().with(change).results()), [""; 0]);
    }
}

#[test]
fn missing_steps_leave_no_bound() {
    let case = Case::default();
    let observed = Observed { steps: case.training.steps + 1, ..case.observed.clone() };
    assert_eq!(with_a_value(evaluate(&case.training, &case.history(), &observed)), [""; 0]);
}

#[test]
fn stopping_on_the_data_keeps_only_the_bounds_for_any_optimizer() {
    let mut case = Case::default();
    case.training.architecture = Architecture::Linear { inputs: 2, bias: true };
    case.training.parameters = Some(3);
    case.training.ingredients.insert(Ingredient::StoppedOnData);
    assert_eq!(
        with_a_value(case.results()),
        ["pac-bayes-gaussian", "holdout", "finite-class", "vc"]
    );
}

#[test]
fn batch_norm_keeps_only_holdout() {
    assert_eq!(
        with_a_value(
            Case::default()
                .with(|case| _ = case.training.ingredients.insert(Ingredient::BatchNorm))
                .results()
        ),
        ["holdout"]
    );
}

#[test]
fn dependent_examples_and_foreign_logs_are_not_certified() {
    assert_eq!(certified(Case::default()), ["sgld-certificate", "pac-bayes-gaussian", "holdout"]);
    let leaky =
        Case::default().with(|case| case.training.test_dependence = Some("rows repeat".into()));
    assert_eq!(certified(leaky), ["sgld-certificate", "pac-bayes-gaussian"]);
    assert_eq!(
        certified(
            Case::default().with(|case| case.training.dependence = Some("rows repeat".into()))
        ),
        [""; 0]
    );
    assert_eq!(certified(Case::default().with(|case| case.training.foreign = true)), [""; 0]);
}

#[test]
fn rows_that_are_not_plainly_independent_leave_no_gap_certified() {
    let with = |rows| {
        let mut case = Case::default().with(|case| case.training.rows = rows);
        case.training.clip = Some(1.0);
        case.training.parameters = Some(3);
        certified(case)
    };
    let on_the_error = ["sgld-certificate", "pac-bayes-gaussian", "holdout"];
    assert!(with(RowFacts::default()).contains(&"sgld-stability".into()));
    assert_eq!(
        with(RowFacts { repeated: 2, counted_repeated: 2, ..RowFacts::default() }),
        on_the_error
    );
    assert_eq!(with(RowFacts { unforeseen_classes: 1, ..RowFacts::default() }), on_the_error);
    assert_eq!(
        with(RowFacts { grouped: true, ..RowFacts::default() }),
        [&on_the_error[..], &["finite-class"]].concat()
    );
    assert_eq!(
        with(RowFacts { repeated: 2, start_saw_copies: true, ..RowFacts::default() }),
        ["holdout"]
    );
}

#[test]
fn a_test_error_far_above_a_bound_refutes_it() {
    let limit = Case::default().value("sgld-certificate");
    // 10,000 test examples have a standard error of 0.0035 here, and the 0.1% point is 3.1 of
    // those.
    let standing = |excess: f64| {
        let test = Some(Score { loss: 0.5, error: Some(limit + excess) });
        Case::default().with(|case| case.observed.test = test).result("sgld-certificate").standing
    };
    assert_eq!([standing(0.009), standing(0.013)], [Standing::Certified, Standing::Refuted]);
}

#[test]
fn a_supplied_limit_that_the_run_exceeded_is_not_used() {
    let result = Case::default()
        .with(|case| case.training.supplied.lipschitz = Some(0.1))
        .result("sgld-stability");
    assert_eq!(result.term("gradient_limit"), Some(1.0));
}

#[test]
fn each_way_of_training_keeps_only_the_bounds_that_were_shown_to_cover_it() {
    use Ingredient::*;
    let of_any = ["pac-bayes-gaussian", "holdout", "finite-class", "vc"];
    let of_drift = ["sgld-pac-bayes-kl", "sgld-certificate"];
    let with = |ingredient| {
        let mut case = Case::default();
        case.training.architecture = Architecture::Linear { inputs: 2, bias: true };
        case.training.parameters = Some(3);
        case.training.ingredients.insert(ingredient);
        case.observed.compression = Some(Compression { picked: 2000, wrong: 0 });
        with_a_value(case.results())
    };
    assert_eq!(with(Picking), [&["sgd-compression"][..], &of_any].concat());
    assert_eq!(with(Averaging), of_any);
    assert_eq!(with(Views), [of_drift, ["holdout", "finite-class"]].concat());
    assert_eq!(with(Ensemble), ["holdout", "finite-class"]);
    for ingredient in [Adam, LabelSmoothing, Dropout, Mixup, RoundedProducts] {
        assert_eq!(with(ingredient), [&of_drift[..], &of_any].concat());
    }
}
