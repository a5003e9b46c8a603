//! Twin runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gengap::{Experiment, Observer, Options, Run, Status};

use crate::support::{SMALL, Sandbox};

/// In one dimension a unit input is ±1. While every margin is below 1/2, an example's gradient is
/// ±1 too.
const ON_A_LINE: &str = r#"
data = { source = "pure-noise", dimension = 1, train_size = 20, test_size = 50, features = ["unit-norm"] }
model = { kind = "linear", loss = "smooth-hinge", hinge_width = 0.5, bias = false }
optimizer = { kind = "sgld", epochs = 1, batch_size = 1, sampler = "shuffle", step_size = 0.01, noise_std = 0.01 }
twin.pairs = 4
log.evals = 5
"#;

#[test]
fn a_twin_differs_by_its_one_example_and_can_reach_the_limit() {
    let sandbox = Sandbox::with(ON_A_LINE);
    let twins =
        sandbox.run("--set twin.pairs=40 --set optimizer.batch_size=full").remove(0).twins.unwrap();
    // One step moves a twin by 2η/n if its example pulls the other way, and otherwise not at all.
    let moved = twins.distances.iter().filter(|&&distance| (distance - 0.001).abs() < 1e-7).count();
    let unmoved = twins.distances.iter().filter(|&&distance| distance < 1e-7).count();
    assert!(moved + unmoved == 40 && moved > 8 && unmoved > 8, "{twins:?}");
    let evals = sandbox.columns("out/seed=0/evals.csv");
    assert!((evals["twin_distance_bound"][1] - 0.001).abs() < 1e-9);
    assert!((evals["twin_distance"][1] - moved as f64 * 0.001 / 40.0).abs() < 1e-7);
    assert!((evals["twin_loss_difference"][1] - evals["twin_distance"][1]).abs() < 1e-6);
    assert!(twins.normalised_distance > 0.0);
}

#[test]
fn the_changed_example_can_be_met_early_or_late() {
    let sandbox = Sandbox::with(ON_A_LINE);
    sandbox.run("--set data.dimension=30 --sweep twin.meet=['early','late']");
    let [early, late] =
        ["early", "late"].map(|meet| sandbox.columns(format!("out/meet={meet},seed=0/evals.csv")));
    // Four examples are met between evaluations.
    assert!(
        early["twin_distance"][1] > 0.01
            && (early["twin_distance"][1] - early["twin_distance"][5]).abs() < 1e-6
    );
    assert!(late["twin_distance"][4] == 0.0 && late["twin_distance"][5] > 0.01);
    assert!(late["twin_distance_bound"].iter().all(|bound| bound.is_nan()));
}

#[test]
fn twins_leave_their_run_as_it_was() {
    let alone = Sandbox::with(SMALL);
    let twinned = Sandbox::with(&format!("{SMALL}[twin]"));
    let without = alone.run("").remove(0);
    let with = twinned.run("").remove(0);
    assert_eq!((without.bounds, with.twins.unwrap().distances.len()), (with.bounds, 8));
    assert_eq!(
        alone.read("out/seed=0/weights.safetensors"),
        twinned.read("out/seed=0/weights.safetensors")
    );
}

#[test]
fn twins_resume_bit_for_bit() {
    struct StopAfterEachBlock(Arc<AtomicBool>);
    impl Observer for StopAfterEachBlock {
        fn advanced(&self, _: &Run, _: usize, _: usize) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let sandbox = Sandbox::new();
    let experiment = Experiment::from_toml(SMALL)
        .and_then(|small| small.set("twin.pairs=3")?.set("optimizer.momentum=0.5"));
    let plan = experiment.unwrap().plan().unwrap();
    let attempt = || {
        let options = Options::new(sandbox.path("resumed"));
        let observer = Box::new(StopAfterEachBlock(options.stop.clone()));
        plan.run(&Options { observer, ..options }).unwrap()[0].status
    };
    assert_eq!(
        std::iter::repeat_with(attempt)
            .take(9)
            .take_while(|&status| status == Status::Interrupted)
            .count(),
        3
    );
    let whole = plan.run(&Options::new(sandbox.path("whole"))).unwrap();
    assert!(whole[0].twins.as_ref().unwrap().distance > 0.0);
    assert_eq!(sandbox.read("resumed/seed=0/evals.csv"), sandbox.read("whole/seed=0/evals.csv"));
}

#[test]
fn twins_need_a_test_set_and_a_blind_start() {
    let sandbox = Sandbox::with(ON_A_LINE);
    sandbox.refuses("run c.toml --set data.test_size=0", &["twin.pairs", "test set"]);
    sandbox
        .refuses("run c.toml --set bounds.prior_fraction=0.5", &["twin.pairs", "prior_fraction"]);
}
