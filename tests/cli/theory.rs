//! `gengap theory` as a command. Each topic's numbers are tested beside its code.

use serde_json::Value;

use crate::support::Sandbox;

fn json(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&sandbox.exits(0, &format!("theory {arguments} --json")).0).unwrap()
}

#[test]
fn every_listed_topic_runs_and_draws_its_figure() {
    let sandbox = Sandbox::new();
    let topics = json(&sandbox, "");
    assert_eq!(topics.as_array().unwrap().len(), 14);
    for name in topics.as_array().unwrap().iter().map(|topic| topic["name"].as_str().unwrap()) {
        let lesson = json(&sandbox, name);
        assert!(!lesson.to_string().contains("null"), "{lesson}");
        assert!(!lesson["conclusion"].as_str().unwrap().contains(['{', '(']), "{lesson}");
        assert!(sandbox.read(format!("runs/theory/{name}.svg")).starts_with(b"<svg"));
        if let Some(bound) = lesson["bound"].as_f64() {
            assert!(lesson["observed"].as_f64().unwrap() <= bound, "{lesson}");
        }
    }
}

#[test]
fn limits_are_printed_rounded_up_and_the_rest_to_the_nearest() {
    // By mpmath these are 0.333333, 0.000335463, 2.12068e-7 and 2.44511e-8.
    let (told, _) =
        Sandbox::new().exits(0, "theory tails --n 100 --p 0.1 --epsilon 0.2 --trials 1");
    let told = told.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in ["Markov 0.3334", "Hoeffding 3.355e-4", "Chernoff 2.121e-7", "or more 2.445e-8"] {
        assert!(told.contains(words), "{told}");
    }
}

#[test]
fn the_seed_fixes_the_simulation() {
    let sandbox = Sandbox::new();
    let observed = |seed: u64| {
        json(&sandbox, &format!("tails --seed {seed} --out tails.svg"))["observed"].clone()
    };
    assert!(observed(1) == observed(1) && observed(1) != observed(2));
    assert!(sandbox.path("tails.svg").is_file());
}

#[test]
fn input_out_of_range_is_named() {
    let sandbox = Sandbox::new();
    for line in [
        "rectangles --delta 0",
        "vc --delta 1",
        "tails --p nan",
        "tails --p 1e-300",
        "tails --epsilon -0.1",
        "tails --n 0",
        "growth --d 0",
        "srm --n 2.5",
        "finite-class --hypotheses 0",
        "langevin --chains 100 --step-size 1",
    ] {
        sandbox.refuses(&format!("theory {line}"), &[line.rsplit(' ').nth(1).unwrap()]);
    }
    let shattered = json(&sandbox, "vc --n 5 --d 50");
    assert!(
        shattered["bound"].as_f64().unwrap() > 1.0
            && shattered["notes"].to_string().contains("vacuous")
    );
}
