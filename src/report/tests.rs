//! What the page and the CSV files make of summaries that no quick run would give.

use std::path::Path;

use serde_json::json;

use super::study::Study;
use super::{bound_figures, page, result_figures, scoreboard, tidy};
use crate::analysis::repeats_with;
use crate::store::Summary;
use gengap_bounds::Standing::{self, Certified, Refuted};

/// A sweep of `key` over 1, 2, …, with one run at each value. See [`repeats_with`].
fn sweep(key: &str, id: &str, each: &[(Standing, f64, f64)]) -> Vec<Summary> {
    let (section, name) = key.split_once('.').unwrap();
    let mut runs = repeats_with(id, each);
    for (value, run) in (1..).zip(&mut runs) {
        run.group = format!("group {value}");
        run.swept.insert(key.into(), json!(value));
        run.config[section][name] = json!(value);
        run.config["seed"] = json!(0);
    }
    runs
}

fn study(runs: &[Summary]) -> Study<'_> {
    Study::new(Path::new("no-such-folder"), &runs.iter().collect::<Vec<_>>())
}

/// The page without its figures, with `|` between the cells of a row.
fn tables(runs: &[Summary]) -> String {
    let study = study(runs);
    let page =
        page::render(&study, &page::MainTables::new(&study, &scoreboard::scores(&study)), &[], &[]);
    let unlinked = |piece: &str| piece.split_once('>').unwrap().1.replacen("</a>", "", 1);
    let mut pieces = page.split("<a href=\"#");
    let page = pieces.next().unwrap().to_owned() + &pieces.map(unlinked).collect::<String>();
    page.replace(r#" class="number""#, "").replace("</td><td>", "|")
}

fn csv(runs: &[Summary]) -> String {
    let mut bytes = Vec::new();
    tidy::bounds(&study(runs), &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_refuted_bound_is_in_every_table_and_figure() {
    // These sizes get each kind of table and figure. The last is too large to draw whole.
    for settings in [2, 5, 601] {
        let mut each = vec![(Certified, 0.3, 0.2); settings];
        each[1] = (Refuted, 0.0141, 0.5);
        let runs = sweep("optimizer.steps", "holdout", &each);
        let page = tables(&runs);
        assert!(page.contains("steps=2|holdout|REFUTED|a made-up reason"), "{page}");
        assert!(
            page.contains("holdout|refuted|steps=2|")
                && page.contains("REFUTED in 1 of the settings")
        );
        let row = if settings > 12 {
            "|0.0141 to 0.300|0.200 to 0.500|600|0|1|0|0<"
        } else {
            "|0.0141|0.500|REFUTED|"
        };
        assert!(page.contains(row), "{page}");
        assert_eq!(csv(&runs).matches("holdout,refuted,").count(), 1);
        let figures = bound_figures::all(&study(&runs));
        assert_eq!(figures.len(), 2);
        assert!(
            figures
                .iter()
                .all(|figure| figure.svg.contains("refuted") && figure.caption.contains("cross"))
        );
    }
}

#[test]
fn repeats_that_refute_a_bound_mark_each_of_its_rows() {
    let runs = repeats_with(
        "sgd-convex",
        &[(Certified, 0.1, 0.5), (Certified, 0.1, 0.51), (Certified, 0.1, 0.52)],
    );
    assert_eq!(csv(&runs).matches("sgd-convex,refuted,").count(), 3);
    assert!(
        tables(&runs).contains("sgd-convex|REFUTED|the mean measured on 3 independent samples")
    );
}

#[test]
fn a_trivial_bound_is_marked_and_no_other() {
    for settings in [2, 5, 20] {
        for (value, marked) in [(0.39, false), (0.41, true)] {
            let runs = sweep("optimizer.steps", "vc", &vec![(Certified, value, 0.1); settings]);
            let mark = if settings > 12 { "|20|0|0|0|20<" } else { "certified, trivial" };
            assert_eq!(tables(&runs).contains(mark), marked);
            assert_eq!(csv(&runs).matches(&format!("0.1,false,{},", !marked)).count(), settings);
            let figures = bound_figures::all(&study(&runs));
            let ringed = figures.iter().filter(|figure| figure.svg.contains("commonest class"));
            assert_eq!(ringed.count(), if marked { 2 } else { 0 });
        }
    }
}

#[test]
fn noisy_weights_are_ranked_by_their_own_gap() {
    // Less the returned weights' 0.1, the two agree in order. Less their own error, they do not:
    // the bounds are 0.3, 0.2 and 0.1, and the gaps 0.01, 0.02 and 0.03.
    let each = [(Certified, 0.4, 0.11), (Certified, 0.5, 0.32), (Certified, 0.6, 0.53)];
    let mut runs = sweep("optimizer.steps", "pac-bayes-gaussian", &each);
    for term in ["train_error", "plain_train_error"] {
        for (run, error) in runs.iter_mut().zip([0.1, 0.3, 0.5]) {
            run.bounds[0].terms.insert("train_error".into(), json!(0.1));
            run.bounds[0].terms.insert(term.into(), json!(error));
        }
        assert!(tables(&runs).contains("pac-bayes-gaussian|bound|3|-1.00"));
    }
}

#[test]
fn the_level_names_a_setting_only_where_the_user_varied_it() {
    let labels = |runs: &[Summary]| {
        study(runs).settings.into_iter().map(|setting| setting.label).collect::<Vec<_>>()
    };
    let each = [(Certified, 0.3, 0.2); 3];
    for name in ["delta", "trials"] {
        let runs = sweep(&format!("bounds.{name}"), "holdout", &each);
        assert_eq!(labels(&runs), [1, 2, 3].map(|value| format!("{name}={value}")));
        assert!(result_figures::all(&study(&runs)).is_empty());
    }

    // Three commands, of which each had its own number of runs.
    let mut runs = sweep("optimizer.steps", "holdout", &each);
    for (run, trials) in runs.iter_mut().zip([2, 6, 4]) {
        run.swept.clear();
        run.config["bounds"]["trials"] = json!(trials);
    }
    assert_eq!(labels(&runs), ["steps=1", "steps=2", "steps=3"]);
    assert_eq!(study(&runs).slices("optimizer.steps").len(), 1);
    assert!(tables(&runs).contains("δ was divided among 2 to 6 runs"));
}

#[test]
fn a_sweep_of_three_by_three_by_three_loses_no_panel_and_shares_no_style() {
    let mut runs = sweep("model.a", "holdout", &[(Certified, 0.3, 0.2); 27]);
    for (place, run) in runs.iter_mut().enumerate() {
        for (name, value) in [("a", place / 9), ("b", place / 3 % 3), ("c", place % 3)] {
            run.swept.insert(format!("model.{name}"), json!(value));
            run.config["model"][name] = json!(value);
        }
    }
    let study = study(&runs);
    let exhibits = bound_figures::all(&study).into_iter().chain(result_figures::all(&study));
    let figures: Vec<_> = exhibits.filter_map(|exhibit| exhibit.figure).collect();
    let panels = |name: &str| &figures.iter().find(|figure| figure.name == name).unwrap().panels;
    assert_eq!(
        (panels("bounds-by-model-c").len(), panels("results-by-model-a")[1].series.len()),
        (9, 9)
    );
    assert_eq!(panels("results-by-model-a")[0].x.label, "a");
    let style = |index| {
        let style =
            super::plotting::nth(crate::figure::Series::line("", [(0.0, 0.0)]), index).style;
        format!("{} {:?}", index % crate::figure::COLOURS, style.dash)
    };
    assert_eq!(super::study::distinct((0..27).map(style)).len(), 27);
}
