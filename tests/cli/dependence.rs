//! Tables whose rows are not independent, and whose labels are coin flips: every true error is 0.5.

use gengap::Summary;
use gengap::bounds::{Form, Standing};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::support::{SMALL, Sandbox};

/// A net that memorizes these tables, with so little noise that it pays little for it.
const MEMORIZING: &str = r#"
data.source = "t.csv"
model = { kind = "mlp", hidden = [32] }
optimizer = { kind = "sgld", steps = 1500, batch_size = 16, prior_scale = 0.5, data_weight = "0.5n" }
log.evals = 1
"#;

/// For each of 30 owners, 50 rows that `row` makes from the owner's number, its 12 values and the
/// visit.
fn table(header: &str, mut row: impl FnMut(usize, [f64; 12], usize) -> String) -> String {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
    let mut table = format!(
        "{header}{},diagnosis\n",
        ('a'..='l').map(String::from).collect::<Vec<_>>().join(",")
    );
    for owner in 0..30 {
        let values = std::array::from_fn(|_| rng.random());
        let label = ["sick", "well"][rng.random_range(0..2)];
        (0..50).for_each(|visit| table += &format!("{},{label}\n", row(owner, values, visit)));
    }
    table
}

fn cells(values: [f64; 12]) -> String {
    values.map(|value| format!("{value:.6}")).join(",")
}

fn least_certified_error(run: &Summary) -> f64 {
    let certified = run
        .bounds
        .iter()
        .filter(|bound| bound.standing == Standing::Certified && bound.form == Form::Risk);
    certified.filter_map(|bound| bound.value).fold(f64::INFINITY, f64::min)
}

#[test]
fn visits_snapshots_and_copies_earn_no_false_certificate() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(8);
    let mut jittered =
        |values: [f64; 12]| cells(values.map(|value| value + 0.03 * rng.random::<f64>()));
    let tables = [
        table("patient_id,", |owner, values, _| format!("P{owner},{}", jittered(values))),
        table("month,", |_, values, visit| format!("{visit},{}", cells(values))),
        table("", |_, values, _| values.map(|value| if value < 0.5 { "Y" } else { "N" }).join(",")),
    ];
    for table in tables {
        let sandbox = Sandbox::with(MEMORIZING);
        sandbox.write("t.csv", &table);
        let least = least_certified_error(&sandbox.run("")[0]);
        assert!((0.5..=1.0).contains(&least), "{least} for {}", &table[..200]);
        // On the user's word the claim is made, so it is the rules that kept it back.
        let vouched = sandbox.run("--set data.duplicates=chance --set data.group=false");
        assert!(least_certified_error(&vouched[0]) < 0.1);
    }
}

#[test]
fn the_sentence_says_what_was_predicted_assumed_and_left_out() {
    let sandbox = Sandbox::new();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(9);
    let visits = table("patient_id,", |owner, _, _| {
        format!("{owner},{}", cells(std::array::from_fn(|_| rng.random())))
    });
    sandbox.write("visits.csv", format!("{visits}3,{},\n", cells([0.5; 12])));
    let (text, _) = sandbox.exits(0, "certify visits.csv --set optimizer.steps=50");
    let claim = "(a random row of a new `patient_id`) in predicting `diagnosis` among `sick`, \
                 `well`, assuming independent groups of rows and leaving out 1 row with no label";
    assert!(text.contains(claim) && text.contains("on 20 examples"), "{text}");
}

#[test]
fn a_search_shows_what_vouching_for_repeats_would_give() {
    let sandbox = Sandbox::new();
    let rows = (0..400)
        .chain(0..20)
        .map(|row| format!("{},{}\n", f64::from(row * 37 % 400) / 7.0, row * 37 % 400 / 200));
    sandbox.write("t.csv", "x,y\n".to_owned() + &rows.collect::<String>());
    let search = |flags: &str| -> Value {
        serde_json::from_str(
            &sandbox.exits(0, &format!("certify t.csv --json --set optimizer.steps=200 {flags}")).0,
        )
        .unwrap()
    };
    let by_default = search("--out default");
    let vouched = search("--out vouched --set data.duplicates=chance");
    assert_eq!(by_default["if_independent"], vouched["error_at_most"]);
    let extra =
        by_default["error_at_most"].as_f64().unwrap() - vouched["error_at_most"].as_f64().unwrap();
    // Of the 40 rows that repeat, about a third are among the test rows, which the bound counts.
    assert!(
        (8..=20).contains(&by_default["repeated"].as_u64().unwrap()) && extra > 0.08,
        "{by_default}"
    );
}

#[test]
fn runs_on_the_same_examples_share_delta() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.write("t.csv", table("", |_, values, _| cells(values)));
    let shares = |flags: &str| -> Vec<f64> {
        sandbox
            .run(flags)
            .iter()
            .map(|run| 0.05 / run.bound("holdout").unwrap().term("delta").unwrap())
            .map(f64::round)
            .collect()
    };
    let two = "--sweep optimizer.weight_decay=[0,0.1] --set repeats=2";
    assert_eq!(shares("--set repeats=3"), [1.0; 3]);
    assert_eq!(shares(two), [2.0; 4]);
    assert_eq!(shares(&format!("{two} --set data.seed=0")), [4.0; 4]);
    assert_eq!(shares(&format!("{two} --set data.source=t.csv")), [4.0; 4]);
    assert_eq!(shares(&format!("{two} --set data.source=t.csv --set bounds.trials=1")), [1.0; 4]);
    assert_eq!(shares("--sweep data.ignore=[['a'],['b']] --set data.source=t.csv"), [2.0; 2]);
    assert!((shares("--set bounds.trials=1e38")[0] / 1e38 - 1.0).abs() < 1e-12);
    // These are one training, judged three times.
    assert_eq!(shares("--sweep bounds.delta=[0.05,0.01,0.001]"), [1.0, 5.0, 50.0]);
}

#[test]
fn noise_too_small_for_f32_s_usual_range_still_reaches_the_weights() {
    let sandbox = Sandbox::with(
        r#"data = { source = "pure-noise", dimension = 2000, train_size = 20, test_size = 0 }
        model = { kind = "linear", loss = "logistic", bias = false }
        optimizer = { kind = "sgld", steps = 400, noise_std = 2e-19, step_size = 0.0 }"#,
    );
    sandbox.run("");
    let weights = sandbox.tensor("out/seed=0/weights.safetensors", "layers.0.weight");
    let variance = weights.iter().map(|&weight| f64::from(weight).powi(2)).sum::<f64>() / 2000.0;
    assert!((variance / (400.0 * 4e-38) - 1.0).abs() < 0.15, "{variance:e}");
}
