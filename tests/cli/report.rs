//! The page, the tables and the figures that `run` and `report` write.

use std::collections::HashMap;
use std::process::Command;

use crate::support::{SMALL, Sandbox};

const MEMORIZING: &str = "
data = { source = 'fashion-mini', train_size = 40, test_size = 100, features = ['whiten'] }
model = { kind = 'mlp', hidden = [64] }
optimizer = { kind = 'sgd', steps = 200, batch_size = 'full', step_size = 0.2 }
";
const NOISE: &str = "--sweep data.label_noise=[0,0.3,0.6]";

fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

fn rows(sandbox: &Sandbox, name: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_path(sandbox.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
}

fn figures(sandbox: &Sandbox) -> Vec<String> {
    let entries = std::fs::read_dir(sandbox.path("out/figures")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_tables_hold_the_summaries_and_report_rebuilds_everything() {
    let sandbox = Sandbox::with(SMALL);
    let runs = sandbox.run(&format!("{NOISE} --set repeats=2"));
    let results = rows(&sandbox, "out/results.csv");
    let bounds = rows(&sandbox, "out/bounds.csv");
    assert_eq!((results.len(), bounds.len()), (6, 6 * runs[0].bounds.len()));
    for (run, row) in runs.iter().zip(&results) {
        assert_eq!((&row["name"], row["error_gap"].parse().ok()), (&run.name, run.error_gap()));
        assert_eq!(row["data.label_noise"].parse().ok(), run.swept["data.label_noise"].as_f64());
        let certificate = bounds
            .iter()
            .find(|row| row["name"] == run.name && row["id"] == "sgld-certificate")
            .unwrap();
        assert_eq!(certificate["value"].parse().ok(), run.bound("sgld-certificate").unwrap().value);
    }
    let expected = [
        "bounds-by-data-label_noise",
        "bounds-by-step",
        "bounds",
        "learning-curves",
        "memorization",
        "results-by-data-label_noise",
        "scoreboard",
    ];
    let files = expected.map(|name| [format!("{name}.pdf"), format!("{name}.svg")]);
    assert_eq!(figures(&sandbox), files.concat());

    let page = text(&sandbox, "out/report.html");
    assert!(page.contains("Kendall") && page.contains(">vacuous<") && !page.contains("Absent"));
    std::fs::remove_file(sandbox.path("out/report.html")).unwrap();
    sandbox.exits(0, "report out");
    assert_eq!(text(&sandbox, "out/report.html"), page);
}

/// The words that follow `id` in its row of the bounds that `run` printed.
fn printed<'a>(told: &'a str, id: &str) -> Vec<&'a str> {
    let row = told.lines().find_map(|line| line.strip_prefix(&format!("  {id} ")));
    row.unwrap_or_else(|| panic!("{told}"))
        .split("  ")
        .map(str::trim)
        .filter(|cell| !cell.is_empty())
        .collect()
}

#[test]
fn repeats_show_their_largest_limit_rounded_up() {
    let sandbox = Sandbox::with(SMALL);
    let flags = "--set repeats=4 --set bounds.trials=7";
    let runs = sandbox.run(flags);
    let (told, _) = sandbox.exits(0, &format!("run c.toml --out out {flags}"));
    let page = text(&sandbox, "out/report.html");
    for id in ["holdout", "sgld-certificate"] {
        let largest =
            runs.iter().map(|run| run.bound(id).unwrap().value.unwrap()).fold(0.0, f64::max);
        let shown = format!("{:.3}", (largest * 1e3).ceil() / 1e3);
        assert_eq!(printed(&told, id)[1], shown);
        assert!(
            page.contains(&format!(
                r#"{id}</a></td><td>true error</td><td class="number">{shown}<"#
            ))
        );
    }
    for text in [told.replace('\n', " "), page] {
        assert!(
            text.contains("shows its largest value") && text.contains("δ was divided among 7 runs")
        );
    }
    let figure = text(&sandbox, "out/figures/bounds-by-step.svg");
    assert!(
        figure.contains(">holdout (largest)<")
            && figure.contains("no better than the commonest class")
    );
}

#[test]
fn repeats_refute_a_bound_that_rests_on_a_false_constant() {
    // Twenty coin flips in 100 dimensions are memorized, with gradients far above the limit given.
    let sandbox = Sandbox::with(
        "repeats = 8
        data = { source = 'pure-noise', dimension = 100, train_size = 20, test_size = 200 }
        model = { kind = 'mlp', hidden = [8], activation = 'tanh', loss = 'sigmoid' }
        bounds = { lipschitz = 0.01, smoothness = 0.01 }
        [optimizer]
        kind = 'sgd'
        steps = 50
        batch_size = 1
        step_size = { schedule = 'inverse', start = 2.0 }",
    );
    let (told, _) = sandbox.exits(0, "run c.toml --out out");
    assert_eq!(printed(&told, "sgd-nonconvex").last(), Some(&"REFUTED"));
    assert!(text(&sandbox, "out/report.html").contains("Refuted bounds"));
    assert!(text(&sandbox, "out/figures/bounds-by-step.svg").contains("sgd-nonconvex (refuted)"));
}

#[test]
fn a_partial_sweep_says_what_is_absent() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.exits(
        1,
        "run c.toml --out out --set repeats=2 --sweep optimizer.step_size=[0.1,0.2,1e30]",
    );
    std::fs::remove_dir_all(sandbox.path("out/step_size=0.2,seed=1")).unwrap();
    sandbox.write("out/stray/summary.json", "{");
    let (told, _) = sandbox.exits(0, "report out");
    for words in ["step_size=0.2,seed=1: not run", "seed=0: diverged after", "is damaged"] {
        assert!(
            told.contains(words) && text(&sandbox, "out/report.html").contains(words),
            "{words}\n{told}"
        );
    }
    assert_eq!(rows(&sandbox, "out/results.csv").len(), 5);
    sandbox.refuses("report out/figures", &["no run"]);
    sandbox.refuses("report nowhere", &["not a folder"]);
}

#[test]
fn runs_from_separate_commands_are_told_apart() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.run("");
    sandbox.write("out/figures/mine.svg", "<svg/>");
    assert!(figures(&sandbox).contains(&"bounds-by-step.svg".into()));
    sandbox.run("--set optimizer.weight_decay=0.1");
    let settings: Vec<_> =
        rows(&sandbox, "out/results.csv").into_iter().map(|row| row["setting"].clone()).collect();
    assert_eq!(settings, ["weight_decay=0.0", "weight_decay=0.1"]);
    let has = |name: &str| figures(&sandbox).contains(&format!("{name}.svg"));
    assert!(has("results-by-optimizer-weight_decay") && has("mine") && has("bounds-by-step"));
}

#[test]
fn figure_one_finds_the_ends_of_a_sweep_that_other_cases_ran() {
    let cases = "
        [[case]]
        name = 'true'
        [[case]]
        name = 'shuffled'
        data.inputs = 'shuffled-pixels'
        [[case]]
        name = 'noisy'
        sweep.data.label_noise = [0, 0.5, 1]";
    let sandbox = Sandbox::with(&format!("{MEMORIZING}{cases}"));
    assert_eq!(sandbox.run("").len(), 4);
    let figure = text(&sandbox, "out/figures/randomization.svg");
    // Panel (b) has no point unless the run without noise, which belongs to another case, was
    // found.
    assert!(
        ["(a) Learning curves", ">shuffled<", "(b) Time to fit", "(c) Test error"]
            .iter()
            .all(|part| figure.contains(part))
    );
    assert!(!text(&sandbox, "out/report.html").contains("Absent"));
}

#[test]
fn twins_are_drawn_with_their_limit() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.run("--set model.kind=linear --set data.features=[unit-norm] --set twin.pairs=2");
    assert!(text(&sandbox, "out/figures/twins.svg").contains("limit on the mean"));
    assert!(rows(&sandbox, "out/results.csv")[0]["twin_distance"].parse::<f64>().unwrap() > 0.0);
}

#[test]
fn regression_without_a_test_set_has_losses_only() {
    let sandbox = Sandbox::with(
        "data = { source = 'line.csv', label = 'y', test_fraction = 0 }\nmodel.kind = \
         'linear'\noptimizer = { kind = 'sgd', steps = 50 }",
    );
    let lines =
        (0..60).map(|row| format!("{},{}\n", f64::from(row) / 7.0, f64::from(row * row) / 900.0));
    sandbox.write("line.csv", format!("x,y\n{}", lines.collect::<String>()));
    sandbox.run("--sweep optimizer.weight_decay=[0,0.1]");
    let page = text(&sandbox, "out/report.html");
    assert!(
        page.contains("train loss")
            && page.contains("no measured gap")
            && !page.contains("train error")
    );
    assert!(!text(&sandbox, "out/figures/learning-curves.svg").contains("error"));
}

/// Runs whose names and description would be markup, a formula or mathematics if they were not kept
/// as text.
fn with_awkward_names() -> Sandbox {
    let cases =
        "[[case]]\nname = '=1+1 <img src=x>'\n[[case]]\nname = '$5 & $6'\nmodel.hidden = [4]";
    let sandbox = Sandbox::with(&format!(
        "name = '<i>{{{{ 7 * 7 }}}}'\ndescription = '<script>a</script>'{SMALL}{cases}"
    ));
    sandbox.run(NOISE);
    sandbox
}

#[test]
fn names_stay_plain_text() {
    let sandbox = with_awkward_names();
    let page = text(&sandbox, "out/report.html");
    let figure = text(&sandbox, "out/figures/results-by-case.svg");
    assert!(
        ["<img", "<script", "<i>"].iter().all(|tag| !page.contains(tag))
            && page.contains("{{ 7 * 7 }}")
    );
    assert!(figure.contains(">=1+1 &lt;img src=x&gt;,") && figure.contains(">$5 &amp; $6,"));
    for table in ["out/results.csv", "out/bounds.csv"] {
        let rows = rows(&sandbox, table);
        assert!(rows.iter().flat_map(HashMap::values).all(|cell| !cell.starts_with('=')));
        assert!(rows.iter().any(|row| row["case"] == "'=1+1 <img src=x>"));
    }
}

/// The document at `name` as Chromium has parsed it.
fn in_chromium(sandbox: &Sandbox, name: &str) -> String {
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    let open = |program| {
        Command::new(program)
            .args([
                "--headless",
                "--dump-dom",
                "--disable-background-networking",
                "--host-resolver-rules=MAP * ~NOTFOUND",
            ])
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
            .arg(format!("file://{}", sandbox.path(name).display()))
            .output()
            .ok()
    };
    let output = ["chromium", "chromium-browser", "google-chrome"]
        .into_iter()
        .find_map(open)
        .expect("Chromium on the PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_opens_the_page_and_a_figure_offline() {
    let sandbox = with_awkward_names();
    let page = in_chromium(&sandbox, "out/report.html");
    // Each figure has an SVG file and a PDF.
    assert_eq!(2 * page.matches("<figure>\n<svg").count(), figures(&sandbox).len());
    assert!(
        page.contains("<h1>&lt;i&gt;{{ 7 * 7 }}</h1>")
            && page.contains(">sgld-certificate</a></td>")
    );
    assert!(["<img", "<script", "<link", "src=\""].iter().all(|tag| !page.contains(tag)));
    // Chromium reads a figure's own file as XML, which forgives nothing.
    let figure = in_chromium(&sandbox, "out/figures/results-by-case.svg");
    assert!(figure.contains("$5 &amp; $6") && !figure.contains("parsererror"));
}
