//! The measures, and the bounds that are worked out from stored weights.

use std::collections::BTreeMap;
use std::process::Command;

use gengap::Summary;
use gengap::bounds::{BoundResult, Standing};
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::support::{SMALL, Sandbox};

fn value(run: &Summary, id: &str) -> f64 {
    run.bound(id).unwrap().value.unwrap()
}

#[track_caller]
fn assert_refuses(bound: &BoundResult, words: &str) {
    assert!(
        bound.standing == Standing::NotApplicable && bound.reason.as_ref().unwrap().contains(words),
        "{bound:?}"
    );
}

#[test]
#[ignore = "it needs python3 with torch"]
fn every_measure_is_what_pytorch_finds_from_the_export() {
    let block = |filters| {
        format!("{{ kind = 'conv', filters = {filters} }}, 'batch-norm', 'max-pool', 'relu'")
    };
    for model in [
        "kind = 'mlp'\nhidden = [48, 24]".into(),
        format!("layers = [{}, {}]", block(6), block(16)),
    ] {
        let sandbox = Sandbox::with(&format!(
            "repeats = 2
            data = {{ source = 'fashion-mini', train_size = 200, test_size = 500, seed = 1, label_noise = 0.1 }}
            optimizer = {{ kind = 'sgd', steps = 1500, batch_size = 50 }}
            measure.names = 'all'
            [model]\n{model}"
        ));
        let run = sandbox.run("").remove(0);
        (0..2).for_each(|seed| {
            _ = sandbox.exits(0, &format!("export out/seed={seed} --out {seed}.npz"))
        });
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference/measures.py");
        let output = Command::new("python3")
            .args([script, "0.npz", "1.npz", "out/seed=0"])
            .current_dir(sandbox.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let expected: BTreeMap<String, f64> = serde_json::from_slice(&output.stdout).unwrap();
        assert!(expected.len() >= 12);
        for (id, expected) in expected {
            let tolerance = match &*id {
                "flatness" | "flat-distance" | "gradient-variance" => 0.1,
                "spectral" | "spectral-distance" => 2e-3,
                _ => 1e-4,
            };
            let found = run.measure(&id).unwrap();
            println!("{id}: {found} for {expected}");
            assert!((found / expected - 1.0).abs() < tolerance, "{id}: {found} for {expected}");
        }
    }
}

#[test]
fn cheap_measures_follow_the_run_and_asking_for_more_trains_nothing() {
    let sandbox = Sandbox::with(SMALL);
    let run = sandbox.run("--set repeats=2").remove(0);
    let distances = &sandbox.columns("out/seed=0/evals.csv")["measure_distance"];
    assert_eq!((distances[0], Some(distances[3])), (0.0, run.measure("distance")));
    assert!(!run.measures.contains_key("flatness"));
    let events = sandbox.events("out/seed=0");
    let tags: Vec<&str> =
        events.iter().flat_map(|it| it.get_summary().get_value()).map(|it| it.get_tag()).collect();
    for tag in ["measure/norm", "measure/gradient-variance", "layer_norm/1", "margins"] {
        assert!(tags.contains(&tag), "{tag}");
    }

    let again = sandbox.run("--set repeats=2 --set measure.names=all").remove(0);
    assert_eq!(again.train_seconds, run.train_seconds);
    assert!(again.measure("flatness").is_some() && again.measure("disagreement").is_some());
    assert!(
        String::from_utf8(sandbox.read("out/results.csv")).unwrap().contains(",measure_flatness,")
    );
    sandbox.refuses("run c.toml --set measure.names=[flatnes]", &["`flatness`"]);
}

#[test]
fn observed_stability_follows_the_labels() {
    let sandbox = Sandbox::with(
        "data = { source = 'gaussian-classes', dimension = 3, separation = 8.0, features = ['unit-norm'] }
        model = { kind = 'linear', loss = 'logistic' }
        optimizer = { kind = 'sgd', steps = 500, step_size = 1.0 }
        sweep.data.label_noise = [0.0, 1.0]",
    );
    let runs = sandbox.run("");
    let [fixed, observed] =
        ["sgd-convex", "sgd-convex-observed"].map(|id| [0, 1].map(|at| value(&runs[at], id)));
    assert!(fixed[0] == fixed[1] && 2.0 * observed[0] < observed[1]);
    // At chance every slope is a half, where L allows 1.
    assert!((observed[1] / fixed[1] - 0.5).abs() < 0.01);
}

#[test]
fn the_margin_bound_reads_the_weights_and_the_inputs() {
    let sandbox = Sandbox::with(
        "data = { source = 't.csv', scale = false, test_fraction = 0.0, duplicates = 'chance' }
        model = { kind = 'linear', loss = 'hinge', bias = false }
        optimizer = { kind = 'sgd', steps = 20 }",
    );
    sandbox.write("t.csv", "x,y\n".to_owned() + &"3.5,1\n-3.5,0\n".repeat(5000));
    // Every margin is 3.5 ‖W‖, so the best ratio is the first on the grid above 1/3.5.
    let expected =
        2.0 * 2f64.powf(-1.75) * 350.0 / 1e4 + 3.0 * ((256.0_f64 / 0.05).ln() / 2e4).sqrt();
    assert!((value(&sandbox.run("")[0], "margin") - expected).abs() < 1e-9);
    assert_refuses(sandbox.run("--set model.kind=mlp")[0].bound("margin").unwrap(), "linear");

    // Two points so far apart that the kernel's matrix is the identity: ‖W‖² is 2, and each margin 1.
    let kernel = "--unset model --unset optimizer --set interpolate.kind=kernel";
    for delta in [0.05, 0.1] {
        let run = sandbox.run(&format!("{kernel} --set bounds.delta={delta}")).remove(0);
        let bound = run.bound("margin").unwrap();
        assert!((bound.term("weight_norm").unwrap() - 2f64.sqrt()).abs() < 1e-3);
        assert_eq!(bound.term("input_norm"), Some(100.0));
    }
}

/// Two classes in a file, a run that picks in `h`, and a config for plain SGD that names it.
fn with_surrogate() -> Sandbox {
    let row = |row: u64| {
        let [a, b] = [7919, 104_729].map(|step| (row * row * step % 10_007) as f64 / 1e3);
        format!("{a},{b},{}\n", u8::from(a > b + 0.3 * (row % 3) as f64))
    };
    let sandbox = Sandbox::with(
        "data = { source = 't.csv', seed = 4 }
        model.layers = [{ kind = 'dense', width = 8 }, 'batch-norm', 'relu']
        optimizer = { kind = 'sgd', steps = 200 }",
    );
    sandbox.write("t.csv", "a,b,y\n".to_owned() + &String::from_iter((0..2000).map(row)));
    sandbox.exits(0, "run c.toml --out h --set pick={} --set bounds.trials=5");
    sandbox
}

#[test]
fn a_surrogate_certifies_plain_sgd_at_its_own_limit_plus_their_differences() {
    let sandbox = with_surrogate();
    let run = sandbox.run("--set bounds.surrogate=h --set bounds.trials=2").remove(0);
    let bound = run.bound("surrogate").unwrap();
    assert!(bound.standing == Standing::Certified && !bound.vacuous);
    let [differences, limit, certificate] =
        ["differences", "disagreement", "certificate"].map(|name| bound.term(name).unwrap());
    let level = Binomial::new(limit, 400).unwrap().cdf(differences as u64);
    assert!((level / (0.05 / 2.0 / 10.0) - 1.0).abs() < 1e-6);
    let halved = sandbox.run("--set pick={} --set bounds.trials=10 --set bounds.delta=0.025");
    assert_eq!(certificate, value(&halved[0], "sgd-compression"));

    let plan = gengap::Experiment::load(sandbox.path("c.toml")).unwrap().plan().unwrap();
    let trained = &plan.loader.prepare(&plan.runs[0].config.data).unwrap().source_rows;
    let named = |run: &str| sandbox.exits(0, &format!("predict {run} t.csv")).0;
    let [ours, theirs] = ["out/seed=0", "h"].map(named);
    let rows = ours.lines().zip(theirs.lines()).skip(1).zip(0..);
    let untrained =
        rows.filter(|((ours, theirs), row)| !trained.contains(row) && ours[..1] != theirs[..1]);
    // Those are the test rows and the rows set aside.
    assert!((1.0..=untrained.count() as f64).contains(&differences));
}

#[test]
fn a_surrogate_that_cannot_serve_is_refused() {
    let sandbox = with_surrogate();
    let bound = |flags: &str| sandbox.run(flags)[0].bound("surrogate").unwrap().clone();
    assert_refuses(&bound(""), "bounds.surrogate");
    assert_refuses(&bound("--set bounds.surrogate=out/seed=0 --set seed=1"), "no certified");
    for (flags, words) in [
        ("--set data.seed=5", "trained on test inputs"),
        ("--set data.test_fraction=0.25", "trained on test inputs"),
        ("--set data.label_noise=0.1", "not this run's"),
    ] {
        assert_refuses(&bound(&format!("--set bounds.surrogate=h {flags}")), words);
    }
    sandbox.write("t.csv", [sandbox.read("t.csv"), b"1.5,2.5,0\n".to_vec()].concat());
    sandbox.refuses("run c.toml --set bounds.surrogate=h", &["bounds.surrogate", "has changed"]);
}

#[test]
fn a_net_that_memorizes_coin_flips_gives_its_sample_away() {
    let sandbox = Sandbox::with(
        "supersample.runs = 60
        data = { source = 'pure-noise', dimension = 400, train_size = 20 }
        model.kind = 'linear'
        optimizer = { kind = 'sgd', steps = 20 }
        log.evals = 1",
    );
    let runs = sandbox.run("");
    let bound = runs[59].bound("cmi").unwrap();
    // The held-out example is wrong half of the time, and only then is the coin revealed.
    let [information, bias] = ["information", "bias"].map(|name| bound.term(name).unwrap());
    assert!(
        (information - 2f64.ln() / 2.0).abs() < 0.1 && (0.005..0.04).contains(&bias),
        "{bound:?}"
    );
    assert!((value(&runs[0], "cmi") - 2.0 * (1.0 - (-information).exp())).abs() < 1e-9);
    assert_eq!((bound.standing, runs[0].test_size), (Standing::Estimate, 20));
    let table = String::from_utf8(sandbox.read("out/memorization.csv")).unwrap();
    let gains: Vec<f64> = table
        .lines()
        .skip(1)
        .map(|line| line.rsplit(',').next().unwrap().parse().unwrap())
        .collect();
    assert!(gains.len() == 40 && (gains.iter().sum::<f64>() / 40.0 - 0.5).abs() < 0.15);
    // A run's own config repeats it.
    let (_, told) = sandbox.exits(0, "run out/seed=7/config.toml --out out");
    assert!(told.contains("finished earlier"), "{told}");
}

#[test]
fn a_start_that_was_the_best_of_many_trials_shares_delta_with_them() {
    let sandbox = with_surrogate();
    let run = sandbox.run("--set model.start=h --set bounds.trials=3").remove(0);
    let holdout = run.bound("holdout").unwrap();
    assert_eq!((holdout.standing, holdout.term("delta")), (Standing::Certified, Some(0.05 / 15.0)));
}

#[test]
fn each_surrogate_of_a_sweep_is_a_trial_and_a_search_takes_no_supersample() {
    let sandbox = with_surrogate();
    sandbox.exits(0, "run c.toml --out other --set pick.most=2");
    for run in sandbox.run("--sweep bounds.surrogate=[h,other]") {
        assert_eq!(run.bound("surrogate").unwrap().term("delta"), Some(0.025));
    }
    sandbox.refuses("certify c.toml --set supersample.runs=3", &["[supersample]"]);
}
