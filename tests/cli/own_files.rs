//! No command replaces or removes a file that gengap did not write.

use crate::support::{SMALL, Sandbox};

fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

#[test]
fn the_report_and_the_plan_go_beside_files_that_have_their_names() {
    let sandbox = Sandbox::with(SMALL);
    let names = ["report.html", "results.csv", "bounds.csv", "planned.json", "figures/bounds.svg"];
    sandbox.exits(0, "run c.toml --out usual");
    for name in names {
        sandbox.write(&format!("out/{name}"), "[]");
    }
    sandbox.write("out/bounds-gengap.csv", "");
    let (_, told) = sandbox.exits(0, "run c.toml --out out");
    assert!(
        told.contains("out/results.csv was left alone") && told.contains("out/report-gengap.html"),
        "{told}"
    );
    assert_eq!(sandbox.read("out/bounds-gengap-2.csv"), sandbox.read("usual/bounds.csv"));
    let page = text(&sandbox, "out/report-gengap.html");
    for name in ["results-gengap.csv", "bounds-gengap-2.csv", "figures/bounds-gengap.svg"] {
        assert!(
            page.contains(&format!("href=\"{name}\"")) && sandbox.path("out").join(name).exists(),
            "{name}"
        );
    }

    // The next report knows these files for its own, and finds the plan.
    let before = sandbox.names_in("out");
    sandbox.run("--set repeats=2");
    std::fs::remove_dir_all(sandbox.path("out/seed=1")).unwrap();
    assert!(sandbox.exits(0, "report out").0.contains("seed=1: not run"));
    assert_eq!(sandbox.names_in("out"), before);
    assert!(names.iter().all(|name| text(&sandbox, &format!("out/{name}")) == "[]"));
    assert_eq!(text(&sandbox, "out/bounds-gengap.csv"), "");
}

#[test]
fn a_run_s_own_data_survives_even_if_it_looks_like_a_report_s_table() {
    for header in ["a,b,c,d,e,label", "name,case,seed,status,setting,label"] {
        let sandbox = Sandbox::with(
            "data.source = 'results.csv'
            model.kind = 'linear'
            optimizer.kind = 'sgd'",
        );
        let row = |row: u32| {
            format!(
                "{}.5,{},{},{},{},{}\n",
                row * 7 % 101,
                row % 3,
                row % 5,
                row % 7,
                row % 11,
                row % 2
            )
        };
        let table = format!("{header}\n{}", (0..100).map(row).collect::<String>());
        sandbox.write("results.csv", &table);
        sandbox.exits(0, "run c.toml --out . --set optimizer.steps=5");
        sandbox.exits(0, "report .");
        assert_eq!(text(&sandbox, "results.csv"), table);
        assert_eq!(text(&sandbox, "results-gengap.csv").lines().count(), 2);
    }
}

#[test]
fn a_report_of_the_first_release_is_replaced() {
    let sandbox = Sandbox::with(SMALL);
    let figure = r#"<svg viewBox="0 0 1056 338" role="img" stroke-linejoin="round"></svg>"#;
    let link = r#"<a href="figures/stale.svg">SVG</a> <a href="figures/redrawn.svg">SVG</a>"#;
    let page = format!("{link:999}\n<footer>Written by gengap 0.1.0.</footer>\n</body>\n</html>");
    let old = [
        ("report.html", &*page),
        ("results.csv", "name,case,seed,status,setting,parameters\n"),
        ("bounds.csv", "name,case,seed,status,setting,id\n"),
        ("planned.json", r#"[{ "name": "seed=7", "identity": "0" }]"#),
        ("figures/bounds.svg", figure),
    ];
    for (name, contents) in old {
        sandbox.write(&format!("out/{name}"), contents);
    }
    sandbox.write("out/figures/stale.svg", figure);
    sandbox.write("out/figures/redrawn.svg", "<svg/>");
    sandbox.run("");
    assert!(old.iter().all(|(name, contents)| text(&sandbox, &format!("out/{name}")) != *contents));
    assert!(!sandbox.path("out/figures/stale.svg").exists());
    assert_eq!(text(&sandbox, "out/figures/redrawn.svg"), "<svg/>");
}

#[test]
fn a_lesson_s_figure_replaces_only_its_like() {
    let sandbox = Sandbox::new();
    sandbox.write("tails.svg", "<svg/>");
    for out in [".", "tails.svg"] {
        assert!(
            sandbox.exits(0, &format!("theory tails --out {out}")).1.contains("tails-gengap.svg")
        );
        assert_eq!(sandbox.names_in(""), ["tails-gengap.svg", "tails.svg"]);
    }
    assert_eq!(text(&sandbox, "tails.svg"), "<svg/>");
}

#[test]
fn files_in_a_run_s_folder_are_kept() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.run("");
    let others = ["notes.txt", ".unfinished-thoughts", "events.out.tfevents.1.mine"];
    for round in ["first", "second"] {
        for name in
            others.iter().chain(&["evals.csv", "config.toml", "weights.safetensors", "record.json"])
        {
            sandbox.write(&format!("out/seed=0/{name}"), round);
        }
        sandbox.run("");
    }
    assert!(others.iter().all(|name| text(&sandbox, &format!("out/seed=0/{name}")) == "second"));
    for name in ["evals.csv", "config.toml", "weights.safetensors", "record.json"] {
        assert_eq!(text(&sandbox, &format!("out/seed=0/{name}.replaced")), "first");
        assert_eq!(text(&sandbox, &format!("out/seed=0/{name}.replaced-2")), "second");
    }
}
