//! A sweep's event files, as real TensorBoard serves them with each of its two loaders.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tensorboard_proto::event::Event;

use crate::support::{SMALL, Sandbox};

struct TensorBoard {
    server: Child,
    address: String,
}

impl TensorBoard {
    fn serve(sandbox: &Sandbox, load_fast: &str) -> Self {
        let mut command = Command::new("tensorboard");
        command.args([
            "--host=127.0.0.1",
            "--port=0",
            "--reload_interval=1",
            "--load_fast",
            load_fast,
            "--logdir",
        ]);
        let mut server = command
            .arg(sandbox.path("out"))
            .stderr(Stdio::piped())
            .spawn()
            .expect("tensorboard is on PATH");
        let mut lines = BufReader::new(server.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| {
            Some(line[line.find("http://127.0.0.1")?..].split(' ').next()?.to_owned())
        });
        std::thread::spawn(|| lines.for_each(drop));
        Self { server, address: address.expect("tensorboard names its address") }
    }

    fn get(&self, route: &str, query: &[(&str, &str)]) -> Option<Value> {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let request = agent
            .get(format!("{}data/plugin/{route}", self.address))
            .query_pairs(query.iter().copied());
        serde_json::from_reader(request.call().ok()?.into_body().into_reader()).ok()
    }

    /// Waits for an answer that is `ready`, since the files are loaded in the background.
    #[track_caller]
    fn wait_for(
        &self,
        route: &str,
        query: &[(&str, &str)],
        ready: impl Fn(&Value) -> bool,
    ) -> Value {
        let deadline = Instant::now() + Duration::from_secs(90);
        loop {
            match self.get(route, query) {
                Some(answer) if ready(&answer) => return answer,
                answer => assert!(Instant::now() < deadline, "{route} {query:?} gave {answer:?}"),
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Waits until a tag's points are `expected`, in f32, at `steps`.
    #[track_caller]
    fn shows(&self, run: &str, tag: &str, steps: &[f64], expected: &[f64]) {
        let expected: Vec<_> =
            steps.iter().zip(expected).map(|(&step, &value)| (step, value as f32)).collect();
        let point = |point: &Value| (point[1].as_f64().unwrap(), point[2].as_f64().unwrap() as f32);
        self.wait_for("scalars/scalars", &[("run", run), ("tag", tag)], |points| {
            points
                .as_array()
                .is_some_and(|points| points.iter().map(point).eq(expected.iter().copied()))
        });
    }
}

impl Drop for TensorBoard {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

fn has(count: usize) -> impl Fn(&Value) -> bool {
    move |answer| answer.as_array().is_some_and(|items| items.len() == count)
}

/// The steps and values of a scalar.
fn points(events: &[Event], tag: &str) -> Vec<(i64, f32)> {
    let point = |event: &Event| {
        let value = event.get_summary().value.iter().find(|value| value.tag == tag)?;
        Some((event.step, value.get_simple_value()))
    };
    events.iter().filter_map(point).collect()
}

#[test]
fn a_bound_s_chart_has_nothing_of_a_run_that_it_does_not_apply_to() {
    let sandbox = Sandbox::with(
        "data = { source = 'gaussian-classes', train_size = 200, features = ['unit-norm'] }
        optimizer = { kind = 'sgd', steps = 60, batch_size = 1, step_size = 0.1 }
        twin.pairs = 1
        case = [{ name = 'convex', model.kind = 'linear' }, { name = 'net', model.kind = 'mlp' }]",
    );
    sandbox.run("");
    let [convex, net] = ["out/convex,seed=0", "out/net,seed=0"].map(|run| sandbox.events(run));
    assert_eq!(points(&convex, "bound/sgd-convex").len(), 21);
    let copies = [
        ("measured/sgd-convex", "gap/loss"),
        ("measured/sgd-convex/twins", "twin/loss_difference"),
        ("measured/twin_distance", "twin/distance"),
    ];
    for (copy, original) in copies {
        assert_eq!(points(&convex, copy), points(&convex, original), "{copy}");
        assert!(points(&net, copy).is_empty() && points(&net, original).len() == 21, "{copy}");
    }
    let mut values = convex.iter().chain(&net).flat_map(|event| &event.get_summary().value);
    assert!(values.all(|value| !value.tag.contains("sgld")));
}

#[test]
fn events_that_are_written_again_keep_their_times() {
    let sandbox = Sandbox::with(SMALL);
    let times = || Vec::from_iter(sandbox.events("out/seed=0").iter().map(|event| event.wall_time));
    sandbox.run("");
    let first = times();
    sandbox.run("--set bounds.delta=0.001");
    // The first two events only open the file, and may share a time.
    assert!(first.len() > 60 && first[2] < first[60]);
    assert_eq!(times()[2..], first[2..]);

    // Training again is new work.
    std::fs::remove_file(sandbox.path("out/seed=0/steps.bin")).unwrap();
    sandbox.run("");
    assert!(times()[0] > first[first.len() - 1]);
}

#[test]
#[ignore = "needs tensorboard"]
fn both_loaders_serve_every_view_of_a_sweep() {
    for load_fast in ["true", "false"] {
        let sandbox = Sandbox::with(&format!(
            "name = '<b>mine</b>'\nrepeats = 2\nsweep.data.label_noise = [0.0, 1.0]\n{SMALL}"
        ));
        let run = &sandbox.run("")[3].name;
        let board = TensorBoard::serve(&sandbox, load_fast);
        let matches_the_tables = || {
            let [trace, evals] =
                ["trace", "evals"].map(|name| sandbox.columns(format!("out/{run}/{name}.csv")));
            board.shows(run, "bound/holdout", &evals["step"], &evals["holdout"]);
            board.shows(run, "bound/sgld-certificate", &[60.0], &evals["sgld-certificate"][3..]);
            board.shows(run, "measured/sgld-certificate", &evals["step"], &evals["test_error"]);
            board.shows(run, "test/error", &evals["step"], &evals["test_error"]);
            for name in ["loss", "grad_norm", "step_size", "noise_std"] {
                board.shows(run, &format!("step/{name}"), &trace["step"], &trace[name]);
            }
        };
        matches_the_tables();

        let histograms = board.wait_for(
            "histograms/histograms",
            &[("run", run), ("tag", "weights/layers.0.weight")],
            has(4),
        );
        assert_eq!(
            histograms[3][2]
                .as_array()
                .unwrap()
                .iter()
                .map(|bucket| bucket[2].as_f64().unwrap())
                .sum::<f64>(),
            40.0
        );
        let text = |tag| {
            board.wait_for("text/text", &[("run", run), ("tag", tag)], has(1))[0]["text"]
                .to_string()
        };
        assert!(
            text("config").contains("&lt;b&gt;mine")
                && text("bounds").contains("<td>sgld-certificate</td>")
        );

        let layout =
            board.wait_for("custom_scalars/layout", &[], |layout| layout["category"].is_array());
        let categories = layout["category"].as_array().unwrap();
        let charts: Vec<_> = categories
            .iter()
            .filter_map(|category| category["chart"].as_array())
            .flatten()
            .collect();
        assert_eq!(charts[0]["title"], "sgld-certificate against test/error");
        assert_eq!(charts.last().unwrap()["title"], "finite-class against gap/error");
        for bound in ["sgld-certificate", "sgld-stability-sharp"] {
            let tags = json!([format!("^bound/{bound}$"), format!("^measured/{bound}$")]);
            assert!(charts.iter().any(|chart| chart["multiline"]["tag"] == tags), "{layout}");
        }
        for tag in charts.iter().flat_map(|chart| chart["multiline"]["tag"].as_array().unwrap()) {
            let found = board
                .get("custom_scalars/scalars", &[("run", run), ("tag", tag.as_str().unwrap())])
                .unwrap();
            assert_eq!(found["tag_to_events"].as_object().unwrap().len(), 1, "{tag}");
        }

        let request = json!({ "allowedStatuses": ["STATUS_SUCCESS"], "sliceSize": 10 }).to_string();
        let complete = |groups: &Value| {
            (0..2).all(|group| has(2)(&groups["sessionGroups"][group]["sessions"]))
        };
        let groups = &board.wait_for("hparams/session_groups", &[("request", &request)], complete)
            ["sessionGroups"];
        assert_eq!(groups[1]["hparams"]["data.label_noise"], 1.0);
        assert!(
            groups[1]["metricValues"]
                .as_array()
                .unwrap()
                .iter()
                .any(|metric| metric["name"]["tag"] == "gap/error")
        );

        // A new δ writes the logs afresh, exactly as resuming does. Each step must still be there
        // once.
        sandbox.run("--set bounds.delta=0.001");
        matches_the_tables();
    }
}
