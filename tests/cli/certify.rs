//! `gengap certify`, the levers that it uses, and SGLD's defaults.

use std::fmt::Write;

use gengap::bounds::Standing;
use gengap::{Experiment, Options, Search, Summary};
use serde_json::Value;
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::support::{SMALL, Sandbox};

const QUICK: &str = "--set optimizer.steps=200";

/// Loans that default when the debt is over half of the income, in columns of very different
/// scales.
fn loans(rows: u64) -> Sandbox {
    let mut table = String::from("income,debt,region,defaulted\n");
    for row in 0..rows {
        let income = 20_000 + row * 7919 % 60_000;
        let debt = row * 104_729 % 50_021;
        let region = ["north", "south"][row as usize % 2];
        let defaulted = if 2 * debt > income { "yes" } else { "no" };
        writeln!(table, "{income}.50,{debt}.25,{region},{defaulted}").unwrap();
    }
    let sandbox = Sandbox::new();
    sandbox.write("loans.csv", table);
    sandbox
}

fn certificate(summary: &Summary) -> f64 {
    let bound = summary.bound("sgld-certificate").unwrap();
    assert_eq!(bound.standing, Standing::Certified);
    bound.value.unwrap()
}

fn certify(sandbox: &Sandbox, flags: &str) -> Value {
    let command = format!("certify loans.csv --json {QUICK} {flags}");
    serde_json::from_str(&sandbox.exits(0, &command).0).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// The chance of at most `k` heads in `n` tosses of a coin with chance `p`.
fn binomial_tail(k: f64, n: f64, p: f64) -> f64 {
    Binomial::new(p, n as u64).unwrap().cdf(k as u64)
}

#[test]
fn a_table_ends_in_a_sentence_and_predict_uses_its_run() {
    let sandbox = loans(2000);
    let found = certify(&sandbox, "--label defaulted");
    let (text, notes) = sandbox.exits(0, &format!("certify loans.csv --label defaulted {QUICK}"));
    assert_eq!(text.lines().last(), found["sentence"].as_str());
    assert!(notes.contains("the classes are `no` (") && notes.lines().count() < 10, "{notes}");
    let claimed = text.split_once("With 95% confidence these weights err on at most ").unwrap().1;
    let rest = "% of new examples from this distribution in predicting `defaulted` among `no`, \
                `yes`, assuming independent rows.\n";
    let claimed: f64 = claimed.strip_suffix(rest).unwrap().parse().unwrap();
    let proved = 100.0 * number(&found["error_at_most"]);
    assert!(proved <= claimed && claimed < proved + 0.1 && claimed < 4.0, "{text}");
    assert!(
        text.contains(&format!("{:.3}, by holdout", claimed / 100.0))
            && text.contains("with no test set")
    );
    assert!(found["bound"] == "holdout" && found["label"] == "defaulted");
    let predict = |folder: &str| sandbox.exits(0, &format!("predict {folder} loans.csv")).0;
    assert_eq!(predict("runs/loans"), predict(found["folder"].as_str().unwrap()));

    let alone = certify(&sandbox, "--no-test-set --out alone");
    assert!(alone["run"]["test_size"] == 0 && alone["from_training"]["bound"] == alone["bound"]);
    assert!(number(&alone["error_at_most"]) <= number(&found["from_training"]["error_at_most"]));
}

#[test]
fn all_that_the_searches_of_a_folder_may_claim_shares_one_delta() {
    let sandbox = loans(600);
    let table = String::from_utf8(sandbox.read("loans.csv")).unwrap();
    sandbox.write("loans.csv", table.replace("north,yes", "north,no"));
    let found = certify(&sandbox, "");
    // Each limit for a class is where its count of mistakes has just so much chance.
    let level = |class: &Value| {
        binomial_tail(
            number(&class["mistakes"]),
            number(&class["tested"]),
            number(&class["error_at_most"]),
        )
    };
    let for_classes: f64 = found["class_limits"].as_array().unwrap().iter().map(level).sum();
    let folders =
        || sandbox.names_in("runs/loans").into_iter().filter(|name| name.contains("seed="));
    let spent = || -> f64 {
        let of_run = |name: String| {
            let summary: Value =
                serde_json::from_slice(&sandbox.read(format!("runs/loans/{name}/summary.json")))
                    .unwrap();
            let classes = if name.starts_with("holdout") { for_classes } else { 0.0 };
            (0.05 / number(&summary["config"]["bounds"]["trials"]), classes)
        };
        folders().map(of_run).map(|(own, classes)| own + classes).sum()
    };
    let first = spent();
    assert!(for_classes > 0.0 && (0.044..=0.045).contains(&first), "{first}");
    assert_eq!(certify(&sandbox, "")["trials"], found["trials"]);
    let trials = |flags| number(&certify(&sandbox, flags)["trials"]) / number(&found["trials"]);
    assert!((trials("--set seed=1") - 18.0).abs() < 0.1);
    assert!((trials("--set bounds.trials=1000") - 1000.0).abs() < 2.0);
}

#[test]
fn the_test_rows_have_no_say_in_the_settings_or_the_weights() {
    let sandbox = loans(400);
    let flags = "--set data.test_fraction=0.5 --set optimizer.steps=40";
    let tested_run = |code: i32, out: &str| {
        sandbox.exits(code, &format!("certify loans.csv {flags} --out {out}"));
        let name =
            sandbox.names_in(out).into_iter().find(|name| name.starts_with("holdout")).unwrap();
        (sandbox.read(format!("{out}/{name}/weights.safetensors")), name)
    };
    let before = tested_run(0, "before");
    let plan = Experiment::load(sandbox.path(format!("before/{}/config.toml", before.1)))
        .unwrap()
        .plan()
        .unwrap();
    let trained = &plan.loader.prepare(&plan.runs[0].config.data).unwrap().source_rows;
    let table = String::from_utf8(sandbox.read("loans.csv")).unwrap();
    let changed = |(line, text): (usize, &str)| match line.checked_sub(1) {
        Some(row) if !trained.contains(&(row as u32)) => {
            format!("1{}\n", text.replace("north", "west"))
        }
        _ => format!("{text}\n"),
    };
    sandbox.write("loans.csv", String::from_iter(table.lines().enumerate().map(changed)));
    // Test rows so unlike the others refute the SGLD run's certificate, which ends the search.
    assert!(tested_run(1, "after") == before);
}

#[test]
fn scaling_by_training_rows_leaves_only_the_bounds_that_count_others() {
    let sandbox = loans(300);
    let config = "data = { source = 'loans.csv', set_aside = 0 }
        model = { kind = 'linear', loss = 'logistic' }
        optimizer = { kind = 'sgld', steps = 20, clip = 1.0 }";
    sandbox.write("c.toml", config);
    let certified = |flags| {
        let bounds = sandbox.run(flags).remove(0).bounds.into_iter();
        Vec::from_iter(bounds.filter(|it| it.standing == Standing::Certified).map(|it| it.id))
    };
    assert_eq!(certified(""), ["holdout"]);
    assert_eq!(
        certified("--set bounds.prior_fraction=0.3"),
        ["sgld-certificate", "pac-bayes-gaussian", "holdout"]
    );
}

#[test]
fn nothing_is_claimed_without_a_certified_bound() {
    let sandbox = loans(300);
    sandbox.refuses("certify loans.csv --label income", &["classes", "data.label"]);
    sandbox.refuses(
        "certify loans.csv --label defaulted --set optimizer.kind=sgd --no-test-set",
        &["nothing can be certified"],
    );
    sandbox.refuses("certify loans.csv --label defaulted --set optimizer.l1=0.1 --set optimizer.kind=sgld --no-test-set", &["l1"]);
    sandbox.refuses(
        "certify loans.csv --set data.ignore=[income,debt,region]",
        &["error: the column `defaulted` was taken for the label"],
    );
    sandbox.refuses(
        "certify loans.csv --label defaulted --sweep data.label_noise=[0,0.5]",
        &["different data"],
    );
    assert!(!sandbox.path("runs").exists());
    let diverging = "--set model.kind=linear --set optimizer.kind=sgld --set model.loss=squared --set optimizer.step_size=1e6";
    let (text, message) =
        sandbox.exits(1, &format!("certify loans.csv --label defaulted {diverging}"));
    assert!(text.is_empty() && message.contains("nothing is certified"), "{message}");
}

fn search(sandbox: &Sandbox, table: &str, change: &str) -> gengap::Result<Search> {
    let experiment =
        Experiment::of_data(sandbox.path(table)).set("data.label=defaulted")?.set(change)?;
    Search::new(&experiment, &sandbox.path("runs"))
}

#[test]
fn repeats_count_no_row_that_chose_the_grid() {
    let runs = search(&loans(300), "loans.csv", "repeats=3").unwrap().plan().runs.clone();
    assert!(runs.iter().any(|run| run.config.seed == 2));
    assert!(runs.iter().all(|run| run.config.data.seed == runs[0].config.data.seed));
}

#[test]
fn a_class_with_one_row_does_not_stop_it() {
    let sandbox = loans(300);
    sandbox.write(
        "loans.csv",
        [sandbox.read("loans.csv"), b"1.5,2.5,north,unsure\n".to_vec()].concat(),
    );
    let found: Value = serde_json::from_str(
        &sandbox
            .exits(
                0,
                &format!(
                    "certify loans.csv --json --no-test-set --set optimizer.kind=sgld {QUICK}"
                ),
            )
            .0,
    )
    .unwrap();
    let run: Summary = serde_json::from_value(found["run"].clone()).unwrap();
    assert_eq!(run.bound("sgld-certificate").unwrap().term("unforeseen_classes"), Some(1.0));
    assert!(certificate(&run) < 0.4);
}

#[test]
fn a_test_file_that_contradicts_the_certificate_leaves_none() {
    let sandbox = loans(2000);
    let table = String::from_utf8(sandbox.read("loans.csv")).unwrap().replace(".25,", ".75,");
    sandbox.write(
        "flipped.csv",
        table.replace(",yes", ",was").replace(",no\n", ",yes\n").replace(",was", ",no"),
    );
    let (text, message) =
        sandbox.exits(1, &format!("certify loans.csv --set data.test=flipped.csv {QUICK}"));
    assert!(text.is_empty() && message.contains("refuted"), "{message}");
}

#[test]
fn the_library_searches_images_and_says_when_it_has_learnt_nothing() {
    let search = |noise: f64| {
        let changes = [
            "data.train_size=1000",
            "data.test_size=500",
            "optimizer.steps=150",
            "model.kind=linear",
            "bounds.trials=1",
            "data.features=[gabor]",
        ];
        let experiment = changes
            .into_iter()
            .try_fold(Experiment::of_data("fashion-mini"), Experiment::set)
            .unwrap();
        let experiment = experiment.set(&format!("data.label_noise={noise}")).unwrap();
        let sandbox = Sandbox::new();
        gengap::certify(&experiment, &Options::new(sandbox.path("out"))).unwrap()
    };
    let real = search(0.0);
    let random = search(1.0);
    assert!(
        real.run.test.unwrap().error.unwrap() < real.error_at_most && real.error_at_most < 0.6,
        "{real}"
    );
    assert!(
        random.error_at_most > 0.9 && random.to_string().contains("no better than"),
        "{random}"
    );
}

#[test]
fn a_data_weight_settles_where_the_prior_and_the_loss_balance() {
    // Half the squared error of one weight on inputs of ±1, whose targets are those inputs, is (w -
    // 1)² / 2. Under the prior N(0, s²) the posterior at weight β has the mean β s² / (1 + β s²)
    // and the variance s² / (1 + β s²).
    let sandbox = Sandbox::with(
        r#"repeats = 200
        data = { source = "signs.csv", task = "regress", scale = false, test_fraction = 0.0, duplicates = "chance" }
        model = { kind = "linear", bias = false }
        optimizer = { kind = "sgld", steps = 400, prior_scale = 0.5, data_weight = 12 }
        log = { evals = 1, every = 400 }"#,
    );
    sandbox.write("signs.csv", "x,y\n".to_owned() + &"1,1\n-1,-1\n".repeat(5));
    let weight = |run: &Summary| {
        let bytes = sandbox.read(format!("out/{}/weights.safetensors", run.name));
        f64::from(f32::from_le_bytes(*bytes.last_chunk().unwrap()))
    };
    let weights: Vec<f64> = sandbox.run("").iter().map(weight).collect();
    let mean = weights.iter().sum::<f64>() / 200.0;
    let deviation =
        (weights.iter().map(|weight| (weight - mean).powi(2)).sum::<f64>() / 199.0).sqrt();
    assert!((mean - 0.75).abs() < 0.06 && (deviation - 0.25).abs() < 0.05, "{mean} ± {deviation}");
}

#[test]
fn a_data_weight_rules_out_the_bounds_that_need_a_plain_gradient() {
    let sandbox = Sandbox::with(SMALL);
    let standing =
        |flags: &str| sandbox.run(flags)[0].bound("sgld-stability-sharp").unwrap().standing;
    assert_eq!(standing("--set optimizer.clip=1"), Standing::Certified);
    assert_eq!(
        standing("--set optimizer.clip=1 --set optimizer.data_weight=0.5n"),
        Standing::NotApplicable
    );
    sandbox.refuses(
        "check c.toml --set optimizer.data_weight=9 --set optimizer.noise_std=0",
        &["data_weight", "noise"],
    );
}

#[test]
fn the_defaults_certify_data_of_any_size_and_scale() {
    let sandbox = Sandbox::with(
        r#"data = { source = "gaussian-classes", separation = 4.0, test_size = 0 }
        optimizer.kind = "sgld"
        bounds.draws = 0
        log = { evals = 1, every = 4000 }
        [sweep]
        data.train_size = [300, 30000]
        data.dimension = [2, 100]
        data.features = [[], ["unit-norm"]]
        model.kind = ["linear", "mlp"]"#,
    );
    for run in sandbox.run("--set model.hidden=[16]") {
        let limit = if run.train_size == 300 { 0.45 } else { 0.08 };
        assert!(certificate(&run) < limit, "{}: {}", run.name, certificate(&run));
    }
}
