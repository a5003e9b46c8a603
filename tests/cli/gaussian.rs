//! The measurement behind `pac-bayes-gaussian`.

use gengap::Experiment;
use gengap::data::Examples;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::support::Sandbox;

const LINEAR: &str = r#"
data = { source = "gaussian-classes", dimension = 10, train_size = 300, test_size = 2000 }
model = { kind = "linear", loss = "logistic", layer_scales = [2.0] }
optimizer = { kind = "sgd", steps = 100, batch_size = 30, step_size = 0.05 }
bounds.draws = 100000
"#;

#[test]
fn a_noisy_linear_classifier_errs_as_its_closed_form_says() {
    let sandbox = Sandbox::with(LINEAR);
    let summary = sandbox.run("").remove(0);
    let bound = summary.bound("pac-bayes-gaussian").unwrap();
    let plan = Experiment::from_toml(LINEAR).unwrap().plan().unwrap();
    let run = &plan.runs[0];
    let file = "out/seed=0/weights.safetensors";
    let weights: Vec<f32> = run
        .descent()
        .unwrap()
        .model
        .parameters
        .iter()
        .flat_map(|tensor| sandbox.tensor(file, &tensor.name))
        .collect();
    let dot = |one: &[f32], other: &[f32]| {
        one.iter().zip(other).map(|(x, y)| f64::from(x * y)).sum::<f64>()
    };

    let std = 2.0 * bound.term("std").unwrap();
    let exact = |examples: &Examples| {
        let each = examples.targets.iter().enumerate().map(|(row, &class)| {
            let input = [examples.input(row), &[1.0]].concat();
            let margin = f64::from(2.0 * class - 1.0) * dot(&input, &weights);
            Normal::standard().cdf(-margin / (std * dot(&input, &input).sqrt()))
        });
        each.sum::<f64>() / examples.len() as f64
    };
    let data = plan.loader.prepare(&run.config.data).unwrap();
    // 100,000 draws have a standard error of 0.0013.
    assert!((bound.term("train_error").unwrap() - exact(&data.train.examples)).abs() < 0.005);
    assert!((bound.measured.unwrap() - exact(data.test.as_ref().unwrap())).abs() < 0.005);
    assert!(
        (bound.term("kl").unwrap() * 2.0 * std * std / dot(&weights, &weights) - 1.0).abs() < 1e-5
    );
    // The exact vote is the classifier without noise, and a vote of a few draws lies between the
    // two.
    let vote = bound.term("vote_error").unwrap();
    assert!(
        summary.test.unwrap().error.unwrap() - 0.01 < vote && vote < bound.measured.unwrap() - 0.01
    );
}

#[test]
fn measuring_a_convolutional_model_leaves_its_weights_alone() {
    let config = r#"
        data = { source = "gaussian-classes", dimension = [1, 6, 6], separation = 6.0, train_size = 400, test_size = 200 }
        model = { kind = "cnn", channels = [4] }
        optimizer = { kind = "sgd", steps = 60, batch_size = 16, step_size = 0.1 }
    "#;
    let measured = Sandbox::with(config);
    let plain = Sandbox::with(config);
    let summary = measured.run("--set bounds.draws=200").remove(0);
    let bound = summary.bound("pac-bayes-gaussian").unwrap();
    assert!(
        bound.measured.unwrap() < bound.value.unwrap() && bound.value.unwrap() < 0.5,
        "{bound:?}"
    );
    plain.run("--set bounds.draws=0");
    assert_eq!(
        measured.read("out/seed=0/weights.safetensors"),
        plain.read("out/seed=0/weights.safetensors")
    );
}

#[test]
fn a_learnt_start_is_the_centre_of_the_prior_and_its_examples_are_not_counted() {
    // Forty random labels in 200 dimensions are memorized, but a start that saw half of them knows
    // nothing of the rest.
    let sandbox = Sandbox::with(LINEAR);
    let flags = "--set data.label_noise=1 --set data.dimension=200 --set data.train_size=40 --set \
                 bounds.draws=2000";
    let summary = sandbox.run(&format!("{flags} --set bounds.prior_fraction=0.5")).remove(0);
    let bound = summary.bound("pac-bayes-gaussian").unwrap();
    assert_eq!((summary.train.unwrap().error, bound.term("n")), (Some(0.0), Some(20.0)));
    assert!(bound.value > Some(0.5), "{bound:?}");
}

#[test]
fn changing_the_draws_measures_again_and_trains_nothing() {
    for start in ["", "--set bounds.prior_fraction=0.5"] {
        let sandbox = Sandbox::with(crate::support::SMALL);
        let first = sandbox.run(&format!("{start} --set bounds.draws=100")).remove(0);
        let again = sandbox.run(&format!("{start} --set bounds.draws=300")).remove(0);
        assert_eq!((&again.identity, again.train_seconds), (&first.identity, first.train_seconds));
        let fresh = Sandbox::with(crate::support::SMALL)
            .run(&format!("{start} --set bounds.draws=300"))
            .remove(0);
        assert_eq!(again.bounds, fresh.bounds);
        assert_eq!(again.bound("pac-bayes-gaussian").unwrap().term("draws"), Some(300.0));

        let swept = sandbox.run(&format!(
            "{start} --sweep bounds.draws=[300,0,50] --sweep bounds.delta=[0.05,0.01]"
        ));
        assert!(
            swept.len() == 6 && swept.iter().all(|run| run.train_seconds == first.train_seconds)
        );
        let draws = |run: &gengap::Summary| run.bound("pac-bayes-gaussian").unwrap().term("draws");
        assert_eq!(
            Vec::from_iter(swept.iter().step_by(2).map(draws)),
            [Some(300.0), None, Some(50.0)]
        );
    }
}
