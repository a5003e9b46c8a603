//! A smaller `bounds/validity`, and proof that it would catch a wrong bound.

use gengap::bounds::{self, BoundResult, kl_inverse};
use gengap::internal::{Quantity, Repeats, Tally};
use gengap::{Experiment, Options, Summary};

use crate::support::Sandbox;

/// Whether the trials of `case` refute bound `id` once `variant` has replaced its value.
fn refuted(runs: &[Summary], case: &str, id: &str, variant: fn(&BoundResult) -> f64) -> bool {
    let mut runs: Vec<Summary> =
        runs.iter().filter(|run| run.case.as_deref() == Some(case)).cloned().collect();
    for bound in runs.iter_mut().flat_map(|run| &mut run.bounds).filter(|bound| bound.id == id) {
        bound.value = Some(variant(bound));
    }
    Tally::of(&Repeats::of(&runs)[0], id).unwrap().refutes()
}

/// The certificate with `log_ratio` in place of its `Λ`.
fn certificate_with(bound: &BoundResult, log_ratio: f64) -> f64 {
    let [error, n, delta] = ["train_error", "n", "delta"].map(|name| bound.term(name).unwrap());
    kl_inverse(error, (log_ratio + (2.0 * n.sqrt() / delta).ln()) / n)
}

#[test]
fn every_certified_bound_stands_and_wrong_variants_do_not() {
    let sandbox = Sandbox::new();
    let plan = Experiment::load("bounds/validity")
        .and_then(|preset| preset.set("repeats=100")?.plan())
        .unwrap();
    let runs = plan.run(&Options::new(sandbox.path("out"))).unwrap();
    let mut tried = Vec::new();
    for setting in Repeats::of(&runs) {
        let label = setting.runs[0].label();
        for (id, tally) in
            bounds::ALL.iter().filter_map(|bound| Some((bound.id, Tally::of(&setting, bound.id)?)))
        {
            assert!(!tally.refutes(), "{label}: {id} {tally:?}");
            tried.extend(
                setting.runs.iter().all(|run| !run.bound(id).unwrap().vacuous).then_some(id),
            );
        }
        if let Some(distance) = setting.mean(Quantity::TWIN_DISTANCE) {
            assert!(
                Some(distance.value) < bounds::distance_bound(&setting.runs[0].bounds),
                "{label}"
            );
        }
    }
    tried.sort_unstable();
    tried.dedup();
    assert_eq!(tried.len(), 12, "{tried:?}");

    // One output's Lipschitz constant used for four; a lost factor of n; Λ with its sign flipped;
    // no margin at all.
    assert!(refuted(&runs, "strongly-convex", "sgd-strongly-convex", |bound| bound.value.unwrap()
        / 4.0));
    assert!(
        refuted(&runs, "sgld-single", "sgld-stability-sharp", |bound| bound.value.unwrap() / 20.0)
    );
    let flipped = |bound: &BoundResult| certificate_with(bound, -bound.term("log_ratio").unwrap());
    assert!(refuted(&runs, "momentum", "sgld-certificate", flipped));
    // The share of examples that were needed, with nothing added.
    let bare = |bound: &BoundResult| {
        let [picked, wrong, n] = ["picked", "wrong", "n"].map(|name| bound.term(name).unwrap());
        (picked + wrong) / n
    };
    assert!(refuted(&runs, "picking", "sgd-compression", bare));
    assert!(refuted(&runs, "signal", "holdout", |bound| bound.measured.unwrap()));
}

#[test]
fn the_surrogate_bound_stands_and_the_surrogate_s_certificate_alone_does_not() {
    let sandbox = Sandbox::new();
    let run = |flags: &str| -> Vec<Summary> {
        let command = format!("run bounds/validity --json --set repeats=100 {flags}");
        serde_json::from_str(&sandbox.exits(0, &command).0).unwrap()
    };
    run("--case surrogate --out surrogates");
    let runs = run("--case compared --set bounds.surrogate=surrogates");
    assert!(!refuted(&runs, "compared", "surrogate", |bound| bound.value.unwrap()));
    assert!(refuted(&runs, "compared", "surrogate", |bound| bound.term("certificate").unwrap()));
}

#[test]
fn the_true_error_is_what_a_large_test_set_finds() {
    let sandbox = Sandbox::with(
        r#"
        data = { source = "gaussian-classes", dimension = 3, train_size = 10, test_size = 100000, label_noise = 0.2 }
        model.kind = "linear"
        optimizer = { kind = "sgd", steps = 20, step_size = 0.5 }
        log.evals = 1
        sweep.model.loss = ["logistic", "cross-entropy"]
        "#,
    );
    for run in sandbox.run("") {
        assert!(
            (run.true_error.unwrap().value - run.test.unwrap().error.unwrap()).abs() < 0.006,
            "{}",
            run.name
        );
    }
}
