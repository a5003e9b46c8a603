//! Runs that are solved in place of trained.

use gengap::Summary;

use crate::support::Sandbox;

fn preset(sandbox: &Sandbox, arguments: &str) -> Summary {
    let (json, _) = sandbox.exits(0, &format!("run {arguments} --out out --json"));
    serde_json::from_str::<Vec<Summary>>(&json).unwrap().remove(0)
}

/// Points on a curve in the plane, with values that no smooth function has.
fn table(rows: std::ops::Range<u32>) -> String {
    let row = |row: u32| {
        let angle = f64::from(row);
        let value = f64::from(row * row % 17) / 16.0 - 0.5;
        format!(
            "{:.4},{:.4},{:.4},{value}\n",
            (1.7 * angle).sin(),
            (0.9 * angle).cos(),
            (2.3 * angle).sin()
        )
    };
    format!("a,b,c,y\n{}", rows.map(row).collect::<String>())
}

#[test]
fn the_two_layer_net_fits_a_thousand_random_labels_exactly() {
    let sandbox = Sandbox::new();
    let run = preset(&sandbox, "zhang/expressivity");
    let train = run.train.unwrap();
    let test = run.test.unwrap();
    assert!(run.train_size == 1000 && train.error == Some(0.0) && train.loss < 1e-12, "{train:?}");
    assert!(test.error.unwrap() > 0.85);
    assert_eq!(
        run.bounds.iter().map(|bound| bound.id.as_str()).collect::<Vec<_>>(),
        ["holdout", "margin"]
    );

    let (told, _) = sandbox.exits(0, "check out/seed=0/config.toml");
    assert!(told.contains(&format!("{} parameters", run.parameters)));
    let stricter = preset(&sandbox, "zhang/expressivity --set bounds.delta=0.001");
    assert_eq!(stricter.train_seconds, run.train_seconds);
    assert!(stricter.bound("holdout").unwrap().value > run.bound("holdout").unwrap().value);
}

#[test]
fn the_kernel_fits_its_labels_and_generalizes_whatever_the_threads() {
    let solve = |threads: usize| {
        preset(
            &Sandbox::new(),
            &format!(
                "zhang/kernel --set data.source=fashion-mini --set data.train_size=700 --threads \
                 {threads}"
            ),
        )
    };
    let run = solve(2);
    let alone = solve(1);
    assert!(
        run.train.unwrap().error == Some(0.0)
            && run.train.unwrap().loss < 1e-7
            && run.test.unwrap().error.unwrap() < 0.3
    );
    assert_eq!((run.train, run.test), (alone.train, alone.test));
}

#[test]
fn the_kernel_matches_a_direct_solve_or_says_that_it_cannot() {
    let sandbox = Sandbox::with(
        "data = { source = 'train.csv', test = 'test.csv', label = 'y', task = 'regress', scale = \
         false, duplicates = 'chance' }\ninterpolate = { kind = 'kernel', gamma = 100 }",
    );
    sandbox.write("train.csv", table(0..600) + table(0..5).split_once('\n').unwrap().1);
    sandbox.write("test.csv", table(600..700));
    // From numpy.linalg.solve in f64, without the repeated rows.
    let loss = sandbox.run("")[0].test.unwrap().loss;
    assert!((loss / 0.110_791_62 - 1.0).abs() < 1e-3, "{loss}");
    // At 30 the matrix as rounded can still be solved, but its solution is far from the true one.
    for gamma in ["30", "1e-4"] {
        let (_, message) = sandbox.exits(1, &format!("run c.toml --set interpolate.gamma={gamma}"));
        assert!(message.contains("raise interpolate.gamma"), "{message}");
    }
    sandbox.refuses("run c.toml --set optimizer.steps=5", &["optimizer.steps", "solved"]);
}
