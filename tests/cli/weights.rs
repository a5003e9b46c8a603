//! Keeping weights, starting from them, stopping at a loss, and averaging predictions.

use gengap::Summary;
use gengap::bounds::Standing;

use crate::support::Sandbox;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with(
        "data = { source = 't.csv', seed = 0 }
        model = { kind = 'mlp', hidden = [8] }
        optimizer = { kind = 'sgld', steps = 60, batch_size = 16, step_size = 0.2, noise_std = 0.01 }
        log.evals = 2",
    );
    let row = |row: u64| {
        let [a, b] = [7919, 104_729].map(|step| (row * row * step % 10_007) as f64 / 1e3);
        format!("{a},{b},{}\n", usize::from(a > b) + usize::from(a > 7.0))
    };
    sandbox.write("t.csv", "a,b,y\n".to_owned() + &String::from_iter((0..300).map(row)));
    sandbox
}

fn certified(run: &Summary) -> Vec<&str> {
    run.bounds.iter().filter(|it| it.standing == Standing::Certified).map(|it| &*it.id).collect()
}

#[test]
fn kept_weights_are_those_of_a_shorter_run_and_their_predictions_average() {
    let sandbox = sandbox();
    sandbox.run("--set bounds.certify_at=[20]");
    assert!(sandbox.path("out/seed=0/weights-20.safetensors").exists());
    sandbox.run("--set bounds.certify_at=[20] --set log.keep={every=25,from=15}");
    sandbox.exits(0, "run c.toml --out short --set optimizer.steps=40");
    assert_eq!(
        sandbox.read("out/seed=0/weights-40.safetensors"),
        sandbox.read("short/seed=0/weights.safetensors")
    );

    let predicted = |arguments: &str| {
        sandbox.write("p.csv", sandbox.exits(0, &format!("predict {arguments} t.csv")).0);
        sandbox.columns("p.csv")
    };
    let each = ["out --step 20", "out --step 40", "out"].map(predicted);
    let average = predicted("out --average --from-step 16");
    for row in 0..300 {
        let mean = each.iter().map(|it| it["p(1)"][row]).sum::<f64>() / 3.0;
        let all = ["p(0)", "p(1)", "p(2)"].map(|class| average[class][row]);
        assert!((all[1] - mean).abs() < 1e-6 && (all.iter().sum::<f64>() - 1.0).abs() < 1e-6);
        assert_eq!(all[average["prediction"][row] as usize], all.into_iter().fold(0.0, f64::max));
    }
    sandbox.refuses("predict out t.csv --step 21", &["15, 20, 40, 60"]);
}

#[test]
fn a_borrowed_start_keeps_only_the_bounds_that_it_cannot_break() {
    let sandbox = sandbox();
    sandbox.exits(0, "run c.toml --out first");
    let start = |from: &str, flags: &str| {
        sandbox.run(&format!("--set model.start={from} {flags}")).remove(0)
    };
    let second = start("first", "");
    assert_eq!(certified(&second), ["holdout", "finite-class"]);
    let ended = sandbox.columns("first/seed=0/evals.csv")["train_loss"][2];
    assert_eq!(sandbox.columns("out/seed=0/evals.csv")["train_loss"][0], ended);

    // Under another split, the first run has trained on test rows, at any remove.
    let leaked = start("first", "--set data.seed=1");
    assert_eq!(certified(&leaked), ["finite-class"]);
    assert_eq!(
        certified(&start(&format!("out/{}", leaked.name), "--set data.seed=1")),
        ["finite-class"]
    );
    sandbox.write("unknown.safetensors", sandbox.read("first/seed=0/weights.safetensors"));
    assert_eq!(certified(&start("unknown.safetensors", "--set seed=3")), ["finite-class"]);
    sandbox.refuses(
        "run c.toml --set model.start=first --set model.hidden=[9]",
        &["model.start", "do not fit"],
    );
}

#[test]
fn a_run_stops_at_its_loss_however_often_it_is_evaluated() {
    let sandbox = sandbox();
    let flags = "--set optimizer.steps=5000 --set optimizer.stop_at_loss=0.1";
    let run = sandbox.run(&format!("{flags} --set log.evals=100")).remove(0);
    let losses = &sandbox.columns("out/seed=0/evals.csv")["train_loss"];
    let (last, earlier) = losses.split_last().unwrap();
    assert!(
        *last <= 0.1 && earlier.iter().all(|&loss| loss > 0.1) && run.steps == 50 * earlier.len()
    );
    assert_eq!(certified(&run), ["pac-bayes-gaussian", "holdout", "finite-class"]);
    let judged_again = sandbox.run(&format!("{flags} --set log.evals=2")).remove(0);
    assert_eq!((judged_again.train_seconds, judged_again.train), (run.train_seconds, run.train));
    sandbox.exits(0, &format!("run c.toml --out rarely {flags}"));
    assert_eq!(
        sandbox.read("rarely/seed=0/weights.safetensors"),
        sandbox.read("out/seed=0/weights.safetensors")
    );
}

#[test]
fn an_export_reads_back_as_a_source_and_replaces_nothing() {
    let sandbox = sandbox();
    let run = sandbox.run("--set data.label_noise=0.5").remove(0);
    sandbox.exits(0, "export out --out saw.npz");
    let again = sandbox.run("--set data.source=saw.npz --set data.scale=false").remove(0);
    assert_eq!((again.train, again.test), (run.train, run.test));
    sandbox.refuses("export out/seed=0 --out t.csv", &["t.csv exists"]);
}
