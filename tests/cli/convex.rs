//! The convex models, against what is known of their solutions.

use gengap::Experiment;
use gengap::data::Examples;

use crate::support::Sandbox;

const REGRESSION: &str = r#"
data = { source = "linear-teacher", task = "regress", dimension = 12, teacher_noise = 0.5, train_size = 40, test_size = 40 }
model = { kind = "linear", bias = false }
optimizer = { kind = "sgd", steps = 1500, batch_size = "full", step_size = 0.2 }
log.evals = 1
"#;

/// The training examples and the final weights.
fn solve(changes: &[&str]) -> (Examples, Vec<f64>) {
    let sandbox = Sandbox::with(REGRESSION);
    sandbox.run(&changes.iter().map(|change| format!(" --set {change}")).collect::<String>());
    let experiment = changes
        .iter()
        .fold(Experiment::from_toml(REGRESSION), |experiment, change| experiment?.set(change));
    let plan = experiment.unwrap().plan().unwrap();
    let examples = plan.loader.prepare(&plan.runs[0].config.data).unwrap().train.examples.clone();
    let weights = sandbox.tensor(
        "out/seed=0/weights.safetensors",
        &plan.runs[0].descent().unwrap().model.parameters[0].name,
    );
    (examples, weights.into_iter().map(f64::from).collect())
}

/// The gradient of the mean loss, whose `slope` in the output is a function of the output and the
/// target.
fn gradient(examples: &Examples, weights: &[f64], slope: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let mut sum = vec![0.0; weights.len()];
    for (row, &target) in examples.targets.iter().enumerate() {
        let input = || examples.input(row).iter().map(|&value| f64::from(value));
        let slope = slope(input().zip(weights).map(|(x, w)| x * w).sum(), target.into());
        sum.iter_mut().zip(input()).for_each(|(sum, x)| *sum += slope * x / examples.len() as f64);
    }
    sum
}

fn residual(output: f64, target: f64) -> f64 {
    output - target
}

#[track_caller]
fn assert_balanced(gradient: &[f64], weights: &[f64], pull: f64, tolerance: f64) {
    let worst = gradient.iter().zip(weights).map(|(g, w)| (g + pull * w).abs()).fold(0.0, f64::max);
    assert!(worst < tolerance && weights.iter().any(|weight| weight.abs() > 0.05), "{worst}");
}

#[test]
fn least_squares_and_ridge_solve_their_normal_equations() {
    for decay in [0.0, 0.3] {
        let (examples, weights) = solve(&[&format!("optimizer.weight_decay={decay}")]);
        assert_balanced(&gradient(&examples, &weights, residual), &weights, decay, 1e-5);
    }
}

#[test]
fn ridge_in_one_dimension_is_the_closed_form() {
    let (examples, weights) = solve(&["data.dimension=1", "optimizer.weight_decay=0.3"]);
    let mean = |other: &[f32]| {
        examples.inputs.iter().zip(other).map(|(x, y)| f64::from(x * y)).sum::<f64>() / 40.0
    };
    assert!((weights[0] - mean(&examples.targets) / (mean(&examples.inputs) + 0.3)).abs() < 1e-6);
}

#[test]
fn huber_balances_its_clamped_residuals() {
    let (examples, weights) =
        solve(&["model.loss=huber", "model.huber_threshold=0.2", "optimizer.weight_decay=0.05"]);
    let slope = |output, target| residual(output, target).clamp(-0.2, 0.2);
    assert_balanced(&gradient(&examples, &weights, slope), &weights, 0.05, 1e-5);
}

#[test]
fn lasso_has_exact_zeros_where_optimality_calls_for_them() {
    let (examples, weights) = solve(&["optimizer.l1=0.15"]);
    assert!(
        (3..10).contains(&weights.iter().filter(|&&weight| weight == 0.0).count()),
        "{weights:?}"
    );
    for (slope, &weight) in gradient(&examples, &weights, residual).into_iter().zip(&weights) {
        assert!(if weight == 0.0 {
            slope.abs() <= 0.15
        } else {
            (slope + 0.15 * weight.signum()).abs() < 1e-5
        });
    }
}

#[test]
fn a_projected_solution_lies_on_the_ball_with_its_gradient_pointing_inward() {
    let (examples, weights) = solve(&["optimizer.max_norm=0.5"]);
    let gradient = gradient(&examples, &weights, residual);
    let norm = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>().sqrt();
    assert!((norm(&weights) - 0.5).abs() < 1e-6);
    assert_balanced(&gradient, &weights, norm(&gradient) / 0.5, 1e-5);
}

#[test]
fn a_smooth_svm_balances_its_margins_and_a_narrow_one_nears_the_hinge() {
    let svm = |loss: &[&str]| {
        let shared = [
            "data.task=classify",
            "optimizer.weight_decay=0.2",
            "optimizer.step_size={schedule='linear',start=0.1}",
        ];
        solve(&[&shared, loss].concat())
    };
    let (examples, weights) = svm(&["model.loss=smooth-hinge", "model.hinge_width=0.5"]);
    let slope = |output: f64, class: f64| {
        let sign = 2.0 * class - 1.0;
        -sign * ((1.0 - sign * output) / 0.5).clamp(0.0, 1.0)
    };
    assert_balanced(&gradient(&examples, &weights, slope), &weights, 0.2, 1e-4);
    let (_, narrow) = svm(&["model.loss=smooth-hinge", "model.hinge_width=0.002"]);
    let (_, hinge) = svm(&["model.loss=hinge"]);
    assert!(
        narrow.iter().zip(&hinge).all(|(narrow, hinge)| (narrow - hinge).abs() < 0.005),
        "{narrow:?} {hinge:?}"
    );
}

#[test]
fn regression_has_no_error_anywhere() {
    let sandbox = Sandbox::with(REGRESSION);
    let (table, _) =
        sandbox.exits(0, "run c.toml --out out --set model.loss=huber --set twin.pairs=1");
    assert!(table.contains("train loss") && !table.contains("train error"), "{table}");
    assert!(sandbox.columns("out/seed=0/evals.csv").keys().all(|name| !name.contains("error")));
    let summary: serde_json::Value =
        serde_json::from_slice(&sandbox.read("out/seed=0/summary.json")).unwrap();
    assert!(summary["train"].get("error").is_none() && summary["test"]["loss"].is_f64());
}
