//! The training loop against what can be worked out by hand, and the mistakes that are easy to make
//! in one.

use gengap::Experiment;
use gengap::internal::Trainer;

use crate::support::{SMALL, Sandbox};

const LINEAR: &str = r#"
data = { source = "pure-noise", dimension = 2000, class_count = 10, train_size = 50, test_size = 0 }
model = { kind = "linear", bias = false }
optimizer = { kind = "sgld", steps = 1, batch_size = 10, step_size = 0.3, inverse_temperature = 7 }
"#;

const ENGINES: [&str; 2] = ["--set engine.kind=native", "--set engine.kind=candle"];

fn weights(sandbox: &Sandbox, flags: &str) -> Vec<f32> {
    sandbox.tensor(
        format!("out/{}/weights.safetensors", sandbox.run(flags)[0].name),
        "layers.0.weight",
    )
}

fn mean_square(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>() / values.len() as f64
}

#[test]
fn the_noise_has_the_variance_that_the_temperature_calls_for() {
    let sandbox = Sandbox::with(LINEAR);
    for engine in ENGINES {
        // So tight a clip leaves no gradient. The variance of 20,000 weights has a standard error
        // of 1%.
        let one_step =
            mean_square(&weights(&sandbox, &format!("{engine} --set optimizer.clip=1e-9")));
        assert!((one_step / (2.0 * 0.3 / 7.0) - 1.0).abs() < 0.04, "{one_step}");
        // Weight decay alone is a quadratic of curvature 2.
        let flags = format!(
            "{engine} --set optimizer.clip=1e-9 --set optimizer.weight_decay=2 --set \
             optimizer.steps=20"
        );
        let stationary = mean_square(&weights(&sandbox, &flags));
        assert!(
            (stationary * 7.0 * 2.0 * (1.0 - 0.3 * 2.0 / 2.0) - 1.0).abs() < 0.04,
            "{stationary}"
        );
    }
}

#[test]
fn zero_noise_is_sgd_bit_for_bit() {
    let sandbox = Sandbox::with(SMALL);
    for engine in ENGINES {
        let flags = format!(
            "{engine} --set optimizer.momentum=0.9 --set optimizer.weight_decay=0.01 --set \
             optimizer"
        );
        assert_eq!(
            weights(&sandbox, &format!("{flags}.noise_std=0")),
            weights(&sandbox, &format!("{flags}.kind=sgd"))
        );
    }
}

#[test]
fn the_logged_step_size_times_the_gradient_norm_is_the_length_of_the_step() {
    for flags in ENGINES
        .map(|engine| [engine.to_owned(), format!("{engine} --set optimizer.clip=2")])
        .concat()
    {
        let sandbox = Sandbox::with(LINEAR);
        let moved = weights(&sandbox, &format!("{flags} --set optimizer.kind=sgd"));
        let length = (mean_square(&moved) * moved.len() as f64).sqrt();
        let trace = sandbox.columns("out/seed=0/trace.csv");
        assert!(
            (trace["step_size"][0] * trace["grad_norm"][0] / length - 1.0).abs() < 1e-5,
            "{flags}"
        );
    }
}

#[test]
fn the_training_scores_are_those_of_the_saved_weights_on_every_example() {
    // 700 examples leave a short last batch, and the labels are read from a second preparation of
    // the data.
    let settings = [
        "model.kind=linear",
        "data.train_size=700",
        "data.label_noise=0.5",
        "optimizer.sampler=shuffle",
    ];
    let sandbox = Sandbox::with(SMALL);
    let summary =
        sandbox.run(&settings.map(|setting| format!("--set {setting}")).join(" ")).remove(0);
    let plan = settings
        .into_iter()
        .try_fold(Experiment::from_toml(SMALL).unwrap(), Experiment::set)
        .unwrap()
        .plan()
        .unwrap();
    let data = plan.loader.prepare(&plan.runs[0].config.data).unwrap();
    let examples = &data.train.examples;
    let clean = data.clean_train_targets.as_ref().unwrap();
    let [matrix, bias] = ["weight", "bias"]
        .map(|name| sandbox.tensor("out/seed=0/weights.safetensors", &format!("layers.0.{name}")));

    let mut loss = 0.0;
    let mut tally = [[0.0; 2]; 2];
    for (row, &label) in examples.targets.iter().enumerate() {
        let score = |class: usize| {
            bias[class]
                + matrix[5 * class..]
                    .iter()
                    .zip(examples.input(row))
                    .map(|(w, x)| w * x)
                    .sum::<f32>()
        };
        let scores = [0, 1, 2].map(|class| f64::from(score(class)));
        loss += scores.iter().map(|score| score.exp()).sum::<f64>().ln() - scores[label as usize];
        tally[usize::from(label != clean[row])]
            [usize::from(scores.iter().all(|&score| score <= scores[label as usize]))] += 1.0;
    }
    let [[clean_wrong, clean_right], [changed_wrong, changed_right]] = tally;
    let train = summary.train.unwrap();
    assert!((train.loss - loss / 700.0).abs() < 1e-6);
    assert_eq!(train.error, Some((clean_wrong + changed_wrong) / 700.0));
    let evals = sandbox.columns("out/seed=0/evals.csv");
    assert!(
        (evals["train_clean_accuracy"][3] - clean_right / (clean_right + clean_wrong)).abs()
            < 1e-12
    );
    assert!(
        (evals["train_corrupted_accuracy"][3] - changed_right / (changed_right + changed_wrong))
            .abs()
            < 1e-12
    );
}

#[test]
fn a_learnt_start_does_not_depend_on_the_counted_examples() {
    let config =
        SMALL.replace("train_size = 200", "train_size = 20") + "bounds.prior_fraction = 0.25";
    let plan = Experiment::from_toml(&config).unwrap().plan().unwrap();
    let start_with = |changed: Option<usize>| {
        let mut data =
            std::sync::Arc::into_inner(plan.loader.prepare(&plan.runs[0].config.data).unwrap())
                .unwrap();
        changed.into_iter().for_each(|row| {
            data.train.examples.targets[row] = (data.train.examples.targets[row] + 1.0) % 3.0
        });
        let mut trainer = Trainer::new(plan.runs[0].descent().unwrap(), data.into(), None).unwrap();
        while trainer.is_learning_prior() {
            assert!(trainer.learn_prior().unwrap());
        }
        trainer.start().weights.clone()
    };
    let start = start_with(None);
    assert_eq!((0..20).filter(|&row| start_with(Some(row)) == start).count(), 15);
    assert_eq!(
        Sandbox::with(&config).run("")[0].bound("sgld-certificate").unwrap().term("n"),
        Some(15.0)
    );
}

#[test]
fn an_earlier_certificate_is_that_of_a_run_that_ends_there() {
    let sandbox = Sandbox::with(SMALL);
    // Two certificates in one run share δ.
    sandbox.run("--set bounds.certify_at=[25] --set optimizer.weight_decay=0.1");
    let shorter = sandbox
        .run("--set optimizer.steps=25 --set optimizer.weight_decay=0.1 --set bounds.trials=2")
        .remove(0);
    let evals = sandbox.columns("out/seed=0/evals.csv");
    assert_eq!(evals["step"][2], 25.0);
    assert_eq!(
        Some(evals["sgld-certificate"][2]),
        shorter.bound("sgld-certificate").unwrap().value
    );
}

#[test]
fn the_papers_models_have_its_parameter_counts() {
    let config = "data = { source = 'pure-noise', dimension = [3, 28, 28], class_count = 10 \
                  }\noptimizer.kind = 'sgd'";
    for (model, parameters) in [
        ("kind = 'mlp', hidden = [512]", 1_209_866),
        ("kind = 'mlp', hidden = [512, 512, 512]", 1_735_178),
        ("kind = 'alexnet'", 1_387_786),
        ("kind = 'inception'", 1_649_402),
        ("kind = 'inception', batch_norm = false", 1_649_402),
    ] {
        let plan = Experiment::from_toml(&format!("{config}\nmodel = {{ {model} }}"))
            .unwrap()
            .plan()
            .unwrap();
        assert_eq!(plan.runs[0].descent().unwrap().model.parameter_count(), parameters, "{model}");
    }
}

#[test]
fn noise_too_large_for_f32_to_account_for_earns_no_certificate() {
    let sandbox = Sandbox::with(LINEAR);
    let huge = "--set optimizer.step_size=1e29 --set optimizer.noise_std=1e27";
    let amplified =
        "--set optimizer.step_size=1 --set optimizer.weight_decay=3 --set optimizer.steps=50";
    for flags in [huge, amplified] {
        assert_eq!(sandbox.run(flags)[0].bound("sgld-certificate").unwrap().value, None, "{flags}");
    }
}
