//! Layers, sweeps and cases, and the messages for configs that are wrong.

use serde_json::{Value, json};

use crate::support::{SMALL, Sandbox};

fn planned(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    serde_json::from_str(&sandbox.exits(0, &format!("check c.toml --json {flags}")).0).unwrap()
}

fn names(runs: &[Value]) -> Vec<&str> {
    runs.iter().map(|run| run["name"].as_str().unwrap()).collect()
}

const CASES: &str = r#"
[sweep]
data.label_noise = [0.0, 0.5]

[[case]]
name = "wide"
model.hidden = [16]
data.label_noise = 0.9
optimizer.epochs = 2

[[case]]
name = "hot"
optimizer.noise_std = 0.5
[case.sweep]
optimizer.weight_decay = [0.0, 0.1]
"#;

#[test]
fn layers_override_in_order_and_evict_their_rivals() {
    let sandbox = Sandbox::with(&format!("{SMALL}{CASES}"));
    let runs = planned(&sandbox, "");
    assert_eq!(
        names(&runs)[..3],
        [
            "wide,label_noise=0.0,seed=0",
            "wide,label_noise=0.5,seed=0",
            "hot,label_noise=0.0,weight_decay=0.0,seed=0"
        ]
    );
    assert_eq!(runs.len(), 6);
    assert_eq!(
        (&runs[1]["config"]["data"]["label_noise"], &runs[1]["steps"]),
        (&json!(0.5), &json!(26))
    );
    assert!(runs[0]["config"]["optimizer"].get("steps").is_none());
    assert!(runs[2]["config"]["optimizer"].get("inverse_temperature").is_none());

    let runs = planned(
        &sandbox,
        "--case wide --set data.label_noise=0.2 --set repeats=2 --set seed=5 --set \
         optimizer.steps=7",
    );
    assert_eq!((names(&runs), &runs[0]["steps"]), (vec!["wide,seed=5", "wide,seed=6"], &json!(7)));
    assert_eq!(
        planned(&sandbox, "--case wide --unset data.label_noise",)[0]["config"]["data"]["label_noise"],
        0.0
    );
    assert_eq!(planned(&sandbox, "--case wide --sweep data.label_noise=[0.1,0.2,0.3]").len(), 3);
}

#[test]
fn identical_runs_are_listed_once() {
    let runs = planned(
        &Sandbox::with(SMALL),
        "--sweep optimizer.kind=[sgd,sgld] --sweep optimizer.inverse_temperature=[n,200,400]",
    );
    assert_eq!(
        names(&runs),
        [
            "kind=sgd,seed=0",
            "kind=sgld,inverse_temperature=n,seed=0",
            "kind=sgld,inverse_temperature=400,seed=0"
        ]
    );
}

#[test]
fn every_schedule_follows_its_formula() {
    let sandbox = Sandbox::with(SMALL);
    // Step 30 of 60, in the third epoch of 13 steps.
    for (schedule, expected) in [
        (r#"{schedule="linear",start=0.1,end=0.02}"#, 0.06),
        (r#"{schedule="cosine",start=0.2}"#, 0.1),
        (r#"{schedule="inverse",start=0.31}"#, 0.01),
        (r#"{schedule="polynomial",start=0.1,power=0.5,offset=10}"#, 0.05),
        (r#"{schedule="exponential",start=0.1,factor=0.5}"#, 0.025),
        (r#"{schedule="piecewise",values=[0.1,0.03,0.01],boundaries=[30,31]}"#, 0.03),
    ] {
        let name = &sandbox.run(&format!("--set optimizer.step_size={schedule}"))[0].name;
        let trace = sandbox.columns(format!("out/{name}/trace.csv"));
        assert!((trace["step_size"][30] - expected).abs() < 1e-12, "{schedule}");
        assert!(
            (trace["noise_std"][30].powi(2) - 2.0 * expected / 500.0).abs() < 1e-12,
            "{schedule}"
        );
    }
}

#[test]
fn bad_flags_are_refused_before_any_training() {
    let sandbox = Sandbox::with(SMALL);
    for (flags, words) in [
        ("--set optimizer.momentun=0.9", &["momentun", "optimizer.momentum"][..]),
        ("--set optimizer.lr=0.1", &["optimizer.step_size"]),
        ("--set optimizer.step_size=-1", &["optimizer.step_size", "0 or more"]),
        ("--set optimizer.step_size=nan", &["finite"]),
        ("--set optimizer.step_size.start=1", &["whole"]),
        ("--set optimizer.inverse_temperature=0", &["above 0"]),
        ("--set optimizer.batch_size=201", &["only 200"]),
        ("--set optimizer.steps=1e12", &["limit"]),
        ("--set optimizer.momentum=1", &["below 1"]),
        ("--set model.activation=rellu", &["rellu", "relu"]),
        ("--set model.hidden=[0]", &["model.hidden"]),
        ("--set model.hidden=[100000,100000]", &["limit"]),
        ("--set model.kind=cnn", &["images"]),
        ("--set bounds.delta=0", &["bounds.delta"]),
        ("--set repeats=1000000", &["limit"]),
        ("--sweep data.label_noise=[0,2]", &["label_noise = 2"]),
        ("--sweep data.label_noise=[]", &["list"]),
        ("--unset model.kind", &["model.kind is missing"]),
        ("--case wide", &["no cases"]),
    ] {
        sandbox.refuses(&format!("run c.toml {flags}"), words);
    }
    sandbox.refuses("run quickstar", &["quickstart"]);
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn bad_files_are_refused_with_their_line() {
    for (addition, words) in [
        ("[bounds]\ndelat = 0.1", &["c.toml, line 7", "bounds.delta"][..]),
        ("[bouns]\ndelta = 0.1", &["line 6", "`bounds`"]),
        ("delta = 0.1", &["line 6", "bounds.delta"]),
        ("[sweep]\nmodel.hiden = [[1]]", &["line 7", "model.hidden"]),
        ("[[case]]\nname = 'a'\nmodel.channels = [4]", &["line 8", "no run uses model.channels"]),
        (
            "[[case]]\nname = 'a'\noptimizer.steps = 1\noptimizer.epochs = 1",
            &["line 9", "keep either"],
        ),
        ("[[case]]\nname = 'a'\n[[case]]\nname = 'a'", &["already a case"]),
        ("seed = ", &["line 6", "TOML"]),
    ] {
        Sandbox::with(&format!("{SMALL}{addition}")).refuses("check c.toml", words);
    }
}

#[test]
fn a_flag_may_leave_a_key_of_the_file_unused() {
    let runs = planned(&Sandbox::with(SMALL), "--set optimizer.kind=sgd --set model.kind=linear");
    assert_eq!(runs[0]["parameters"], 18);
}

#[test]
fn configs_saved_on_windows_read_the_same() {
    let sandbox = Sandbox::with(SMALL);
    let text = format!("\u{feff}{}", SMALL.replace('\n', "\r\n"));
    let expected = planned(&sandbox, "")[0]["config"].clone();
    for bytes in
        [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        sandbox.write("c.toml", bytes);
        assert_eq!(planned(&sandbox, "")[0]["config"], expected);
    }
}

#[test]
fn a_printed_preset_is_a_config() {
    let sandbox = Sandbox::new();
    assert!(sandbox.exits(0, "init").0.contains("quickstart"));
    sandbox.write("c.toml", sandbox.exits(0, "init quickstart").0);
    assert_eq!(planned(&sandbox, "").len(), 8);
}
