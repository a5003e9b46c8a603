//! Runs that pick their examples, and what they leave to be seen.

use std::collections::HashSet;

use gengap::Summary;
use gengap::bounds::{BoundResult, Standing};

use crate::support::{SMALL, Sandbox};

const IMAGES: &str = r#"
data = { source = "fashion-mini", train_size = 300, test_size = 300 }
model.kind = "mlp"
optimizer = { kind = "sgd", steps = 1500, batch_size = 32, step_size = 0.02 }
pick = {}
log.evals = 3
"#;

fn compression(run: &Summary) -> &BoundResult {
    run.bound("sgd-compression").unwrap()
}

/// The left side of the equation that the limit solves, summed term by term.
fn left_side(k: usize, n: usize, delta: f64, limit: f64) -> f64 {
    let ln_choose = |m: usize| (0..k).map(|i| ((m - i) as f64 / (k - i) as f64).ln()).sum::<f64>();
    let term = |m: usize| (ln_choose(m) - ln_choose(n) - (n - m) as f64 * (1.0 - limit).ln()).exp();
    delta / n as f64 * (k..n).map(term).sum::<f64>()
}

/// 400 rows whose label is nearly the sign of `x`. Every 50th has none.
fn table(copies: usize) -> String {
    let row = |row: usize| {
        let x = (row * 7919 % 1000) as f64 / 500.0 - 0.9991;
        let label = if row % 50 == 7 {
            ""
        } else {
            ["no", "yes"][usize::from((x > 0.0) != row.is_multiple_of(23))]
        };
        format!("{x},{},{label}\n", (row * 104_729 % 997) as f64 / 997.0)
    };
    format!("x,z,label\n{}", String::from_iter((0..400).chain(100..100 + copies).map(row)))
}

const OF_TABLE: &str = r#"
data = { source = "t.csv", test_fraction = 0.0, columns = { x = [-1, 1], z = [0, 1] }, classes = ["no", "yes"] }
model.kind = "linear"
optimizer = { kind = "sgd", steps = 300 }
pick = { rounds = 12, slices = 6, most = 2 }
"#;

#[test]
fn the_limit_counts_the_listed_rows_and_what_predict_gets_wrong() {
    for copies in [0, 5] {
        let sandbox = Sandbox::with(OF_TABLE);
        let table = table(copies);
        sandbox.write("t.csv", &table);
        let run = sandbox.run("").remove(0);
        let listed = sandbox.columns("out/seed=0/picked.csv");
        let picked: HashSet<usize> = listed["row"].iter().map(|&row| row as usize).collect();
        let labels: Vec<&str> =
            table.lines().skip(1).map(|row| row.rsplit(',').next().unwrap()).collect();
        for (&row, &class) in listed["row"].iter().zip(&listed["class"]) {
            assert_eq!(labels[row as usize], ["no", "yes"][class as usize]);
        }
        let (predicted, _) = sandbox.exits(0, "predict out t.csv");
        let predicted: Vec<&str> =
            predicted.lines().skip(1).map(|row| row.split(',').next().unwrap()).collect();
        let counts = |row: &usize| {
            let repeats = (100..100 + copies).contains(row) || *row >= 400;
            !labels[*row].is_empty()
                && (picked.contains(row) || repeats || predicted[*row] != labels[*row])
        };
        let k = (0..labels.len()).filter(counts).count();
        let bound = compression(&run);
        assert_eq!(
            (bound.standing, bound.term("picked")),
            (Standing::Certified, Some(picked.len() as f64))
        );
        assert!((10..=24).contains(&picked.len()) && k > picked.len());
        assert!((left_side(k, 392 + copies, 0.05, bound.value.unwrap()) - 1.0).abs() < 1e-6);
    }
}

#[test]
fn a_share_that_the_start_was_learnt_on_is_neither_picked_nor_counted() {
    let sandbox = Sandbox::with(IMAGES);
    let [alone, shared] = [0.0, 0.5]
        .map(|share| sandbox.run(&format!("--set bounds.prior_fraction={share}")).remove(0));
    let term = |run, name| compression(run).term(name).unwrap();
    assert_eq!([term(&alone, "n"), term(&shared, "n")], [300.0, 150.0]);
    assert!(term(&shared, "picked") < 0.6 * term(&alone, "picked"));
    assert!(shared.train.unwrap().error.unwrap() < 0.05);
}

#[test]
fn no_other_bound_on_the_steps_applies() {
    let sandbox = Sandbox::with(SMALL);
    let run = sandbox.run("--set pick={} --set optimizer.clip=1").remove(0);
    let applying = run.bounds.iter().filter(|bound| bound.value.is_some()).map(|bound| &*bound.id);
    assert_eq!(
        Vec::from_iter(applying),
        ["sgd-compression", "pac-bayes-gaussian", "holdout", "finite-class"]
    );
    assert_eq!(compression(&sandbox.run("")[0]).standing, Standing::NotApplicable);
    for (flags, word) in [
        ("twin.pairs=1", "twin.pairs"),
        ("bounds.certify_at=[5]", "certify_at"),
        ("pick.most=0", "1 or more"),
        ("pick.margin=nan", "finite"),
        ("pick.slices=1e9", "limit"),
        ("engine.device=cuda", "only the CPU"),
    ] {
        sandbox.refuses(&format!("check c.toml --set pick={{}} --set {flags}"), &[word]);
    }
    sandbox.refuses("check c.toml --set pick={} --set data.source=pure-noise --set data.task=regress --unset data.class_count", &["needs classes"]);
}

#[test]
fn with_nothing_picked_the_weights_stay_where_they_began() {
    let sandbox = Sandbox::with(SMALL);
    // The one slice that is scored is empty.
    let flags = "--set pick.rounds=1 --set pick.slices=1000000 --set optimizer.weight_decay=0.1";
    let run = sandbox.run(flags).remove(0);
    let errors = &sandbox.columns("out/seed=0/evals.csv")["train_loss"];
    assert!(errors.len() == 4 && errors.iter().all(|loss| *loss == errors[0]));
    assert_eq!(
        compression(&run).term("wrong"),
        Some((run.train.unwrap().error.unwrap() * 200.0).round())
    );
}

#[test]
fn the_picks_are_shown_with_their_corrupted_labels_marked() {
    let sandbox = Sandbox::with(IMAGES);
    let run = sandbox.run("--set data.label_noise=0.3").remove(0);
    let listed = sandbox.columns("out/seed=0/picked.csv");
    let picked = compression(&run).term("picked").unwrap();
    let corrupted: f64 = listed["corrupted"].iter().sum();
    // About 81 labels were changed, and nearly all of those are needed.
    assert!(
        (60.0..100.0).contains(&corrupted) && listed["margin"].iter().all(|&margin| margin <= 0.0)
    );

    let picture = sandbox.read("out/seed=0/picked.png");
    let pixels = image::load_from_memory(&picture).unwrap().into_rgb8();
    let is_framed = |class: usize, column: usize| {
        pixels[(18 * column as u32, 18 * class as u32)].0 == [0xD5, 0x5E, 0]
    };
    for class in 0..10 {
        let first = listed["class"].iter().position(|&each| each == class as f64).unwrap();
        assert_eq!(is_framed(class, 0), listed["corrupted"][first] == 1.0);
    }
    assert!((0..10).any(|class| (0..24).any(|column| is_framed(class, column))));

    // Judging the run again writes the same.
    for flags in ["", "--set bounds.delta=0.01"] {
        sandbox.run(&format!("--set data.label_noise=0.3 {flags}"));
        let events = sandbox.events("out/seed=0");
        let values = || events.iter().flat_map(|event| event.get_summary().value.iter());
        let last = |tag: &str| values().rfind(|value| value.tag == tag).unwrap();
        assert_eq!(last("pick/by_class").get_image().encoded_image_string, picture);
        assert_eq!(
            ["round/picked_so_far", "pick/count"].map(|tag| last(tag).get_simple_value()),
            [picked as f32; 2]
        );
    }
    let page = String::from_utf8(sandbox.read("out/report.html")).unwrap();
    assert!(page.contains("data:image/png;base64,") && page.contains(&format!("{picked} of 300")));
}
