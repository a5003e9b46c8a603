//! A user's own table from training to prediction, and `gengap data`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use gengap::bounds::Standing;
use serde_json::Value;

use crate::support::Sandbox;

/// Rows of an ID, two numbers twelve orders of magnitude apart and a colour, all of which the last
/// two columns need.
fn table(rows: std::ops::Range<u64>) -> Vec<[String; 6]> {
    let row = |row: u64| {
        let unit = |salt: u64| (row * row * 7_919 + row * salt) % 10_007;
        let [income, dose] = [31, 577].map(|salt| unit(salt) as f64 / 10_007.0);
        let (colour, shift) = [("red", -0.4), ("blue", 0.4), ("green", 0.0)][unit(13) as usize % 3];
        let score = income - dose + shift;
        let verdict = if score > 0.0 { "\"yes, \"\"sure\"\"\"" } else { "no" };
        let [income, dose, price] =
            [5e6 + 1e6 * income, 1e-6 * dose, 3e5 + 1e5 * score].map(|value| value.to_string());
        [row.to_string(), income, dose, colour.into(), price, verdict.into()]
    };
    [["id", "income", "dose", "colour", "price", "verdict"].map(String::from)]
        .into_iter()
        .chain(rows.map(row))
        .collect()
}

fn csv(rows: &[[String; 6]], columns: &[usize]) -> String {
    rows.iter()
        .map(|row| columns.iter().map(|&at| &*row[at]).collect::<Vec<_>>().join(",") + "\n")
        .collect()
}

fn trained_on(columns: &[usize], optimizer: &str) -> Sandbox {
    let sandbox = Sandbox::with(&format!(
        "data.source = 't.csv'\nmodel.kind = 'linear'\noptimizer.kind = '{optimizer}'"
    ));
    sandbox.write("t.csv", csv(&table(0..3_000), columns));
    sandbox.write("new.csv", csv(&table(3_000..3_200), &[3, 2, 1]));
    sandbox
}

#[test]
fn a_raw_table_trains_well_by_default_and_predicts_by_name() {
    let sandbox = trained_on(&[0, 1, 2, 3, 5], "sgld");
    let summary = &sandbox.run("")[0];
    let certificate = summary.bound("sgld-certificate").unwrap();
    assert!(
        summary.test.unwrap().error.unwrap() < 0.1 && certificate.standing == Standing::Certified,
        "{summary:?}"
    );
    assert!(summary.notes.iter().any(|note| note.contains("ignored `id`")));

    std::fs::remove_file(sandbox.path("t.csv")).unwrap();
    let (predicted, _) = sandbox.exits(0, "predict out new.csv");
    assert_eq!(
        (predicted.lines().next(), predicted.lines().count()),
        (Some(r#"prediction,probability,p(no),"p(yes, ""sure"")""#), 201)
    );
    let rows = predicted.lines().zip(table(3_000..3_200)).skip(1);
    let right = rows.filter(|(line, row)| line.rsplitn(4, ',').last().unwrap() == row[5]).count();
    assert!(right > 180, "{right}");
    sandbox.write("short.csv", "income,colour\n1,red\n");
    sandbox.refuses("predict out short.csv", &["no column `dose`"]);
    sandbox.refuses("predict nowhere new.csv", &["nowhere"]);
}

#[test]
fn a_regression_predicts_in_the_units_of_its_table() {
    let sandbox = trained_on(&[0, 1, 2, 3, 4], "sgd");
    sandbox.run("");
    let predicted: Vec<Value> =
        serde_json::from_str(&sandbox.exits(0, "predict out/seed=0 new.csv --json").0).unwrap();
    assert_eq!(predicted.len(), 200);
    for (predicted, row) in predicted.iter().zip(&table(3_000..3_200)[1..]) {
        let error = predicted["prediction"].as_f64().unwrap() - row[4].parse::<f64>().unwrap();
        assert!(error.abs() < 2_000.0, "{predicted} for {row:?}");
    }
}

#[test]
fn predicting_the_test_set_repeats_the_run_s_test_error() {
    let sandbox = trained_on(&[0, 1, 2, 3, 5], "sgd");
    let test = table(3_000..3_200);
    sandbox.write("test.csv", csv(&test, &[0, 1, 2, 3, 5]));
    let flags = "--set data.test=test.csv --set data.features=[whiten] --set \
                 data.inputs=shuffled-pixels --set model.kind=mlp --set optimizer.steps=5";
    let error = sandbox.run(flags)[0].test.unwrap().error.unwrap();
    let (predicted, _) = sandbox.exits(0, "predict out test.csv");
    let wrong = predicted
        .lines()
        .zip(&test)
        .skip(1)
        .filter(|(line, row)| !line.starts_with(&row[5]))
        .count();
    assert!(error > 0.0 && wrong as f64 / 200.0 == error, "{wrong} against {error}");
}

#[test]
fn a_named_set_that_cannot_be_fetched_says_what_to_put_where() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mirror = format!("http://{}/{{name}}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            stream.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
    });
    let sandbox =
        Sandbox::with("data.source = 'mnist'\nmodel.kind = 'linear'\noptimizer.kind = 'sgd'");
    for arguments in ["run c.toml", "data fetch mnist"] {
        let output = sandbox
            .command(arguments)
            .env("GENGAP_MIRROR", &mirror)
            .env("NO_PROXY", "*")
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        let parts = [
            "/mnist/train-images-idx3-ubyte.gz",
            "403",
            "t10k-labels-idx1-ubyte.gz in",
            "data/mnist",
        ];
        assert!(
            output.status.code() == Some(2) && parts.iter().all(|part| message.contains(part)),
            "{message}"
        );
    }
}

#[test]
fn verifying_finds_a_file_that_is_not_the_published_one() {
    let sandbox = Sandbox::new();
    let state = || {
        let sets: Vec<Value> = serde_json::from_str(&sandbox.exits(0, "data --json").0).unwrap();
        sets.iter().find(|set| set["name"] == "fashion-mnist").unwrap()["state"].clone()
    };
    assert_eq!(state(), "not fetched");
    sandbox.refuses("data verify fashion-mnist", &["missing"]);
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/fashion-mini"))
        .unwrap()
        .flatten()
    {
        let name = format!("data/FashionMNIST/raw/{}", file.file_name().display());
        sandbox.write(&name, std::fs::read(file.path()).unwrap());
    }
    assert_eq!(state(), "here");
    sandbox.refuses("data verify", &["train-images-idx3-ubyte.gz", "wrong checksum"]);
}

#[test]
fn every_command_has_completions_and_examples() {
    let sandbox = Sandbox::new();
    let help = sandbox.exits(0, "--help").0;
    let completions = sandbox.exits(0, "completions fish").0;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands: Vec<&str> =
        listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.contains(&"predict"));
    for command in commands.into_iter().filter(|command| !["", "help"].contains(command)) {
        assert!(completions.contains(&format!("\"{command}\"")), "{command}");
        assert!(
            sandbox
                .exits(0, &format!("{command} --help"))
                .0
                .contains(&format!("  gengap {command}")),
            "{command}"
        );
    }
}
