//! A user's own candle module, through the library.

#[path = "../../examples/attention.rs"]
#[expect(dead_code, reason = "its main is not called")]
mod attention;

use candle_core::{Module, Tensor};
use candle_nn::{VarBuilder, func, linear, ops};
use gengap::bounds::Standing;
use gengap::data::Shape;
use gengap::{Experiment, Options, Status, Summary};

use crate::support::{SMALL, Sandbox};

type Between = fn(&Tensor) -> candle_core::Result<Tensor>;

/// Two dense layers, named as the built-in MLP's, with `between` between them.
fn two_layers(
    between: Between,
) -> impl Fn(VarBuilder, Shape, usize) -> candle_core::Result<candle_nn::Func<'static>> {
    move |variables, input, outputs| {
        let first = linear(input.len(), 8, variables.pp("layers.0"))?;
        let second = linear(8, outputs, variables.pp("layers.1"))?;
        Ok(func(move |inputs| second.forward(&between(&first.forward(inputs)?)?)))
    }
}

fn small() -> Experiment {
    Experiment::from_toml(&SMALL.replace(r#"model = { kind = "mlp", hidden = [8] }"#, "")).unwrap()
}

fn train(experiment: Experiment, sandbox: &Sandbox) -> Vec<Summary> {
    experiment.plan().unwrap().run(&Options::new(sandbox.path("out"))).unwrap()
}

fn assert_attention_is_certified(device: &str) {
    let sandbox = Sandbox::new();
    let experiment =
        attention::experiment().unwrap().set(&format!("engine.device={device}")).unwrap();
    let summary = train(experiment.set("log.evals=1").unwrap(), &sandbox).remove(0);
    assert_eq!(summary.status, Status::Finished, "{:?}", summary.error);
    let certificate = summary.bound("sgld-certificate").unwrap();
    let value = certificate.value.unwrap();
    let test_error = summary.test.unwrap().error.unwrap();
    println!("certificate {value:.3}, test error {test_error:.3}, {:.1} s", summary.train_seconds);
    assert_eq!(certificate.standing, Standing::Certified);
    assert!(test_error < value && value < 0.6, "{value}");
    assert_eq!(sandbox.columns("out/seed=0/trace.csv")["grad_norm"].len(), summary.steps);
    assert_eq!(sandbox.tensor("out/seed=0/weights.safetensors", "query.weight").len(), 256);
}

#[test]
fn the_attention_example_earns_a_certificate() {
    assert_attention_is_certified("cpu");
}

#[cfg(feature = "cuda")]
#[test]
fn the_attention_example_earns_a_certificate_on_cuda() {
    assert_attention_is_certified("cuda");
}

/// From a start of zeros and with no noise, parameters in another order make no difference.
#[test]
fn a_module_trains_as_the_built_in_model_that_it_copies() {
    let config = r#"
        data = { source = "gaussian-classes", dimension = 5, class_count = 3, train_size = 200, test_size = 200 }
        optimizer = { kind = "sgd", steps = 40, batch_size = 16, step_size = 0.2, momentum = 0.5, clip = 1, l1 = 0.01 }
        model.init_scale = 0
        sweep.model.kind = ["linear", "custom"]
    "#;
    let module = |variables: VarBuilder, input: Shape, outputs| {
        linear(input.len(), outputs, variables.pp("layers.0"))
    };
    let sandbox = Sandbox::new();
    let summaries =
        train(Experiment::from_toml(config).unwrap().module("linear", module), &sandbox);
    let [built_in, custom] = [0, 1].map(|index| {
        let folder = sandbox.path("out").join(&summaries[index].name);
        let weights = sandbox
            .tensor(folder.join("weights.safetensors"), "layers.0.weight")
            .into_iter()
            .map(f64::from);
        weights
            .chain(sandbox.columns(folder.join("trace.csv"))["example_grad_norm"].clone())
            .collect::<Vec<_>>()
    });
    assert!(
        built_in.iter().zip(&custom).all(|(one, other)| (one - other).abs() < 1e-4),
        "{built_in:?}\n{custom:?}"
    );
}

#[test]
fn clipping_certifies_stability_and_convexity_is_never_assumed() {
    let experiment =
        small().module("net", two_layers(Tensor::tanh)).set("optimizer.clip=1").unwrap();
    let summary = train(experiment, &Sandbox::new()).remove(0);
    let standing = |id| summary.bound(id).unwrap().standing;
    assert_eq!([standing("sgld-stability-sharp"), standing("holdout")], [Standing::Certified; 2]);
    assert_eq!([standing("sgd-convex"), standing("vc")], [Standing::NotApplicable; 2]);
}

#[test]
fn a_run_is_found_again_only_by_the_same_module() {
    let identity = |name, between| {
        small().module(name, two_layers(between)).plan().unwrap().runs.remove(0).identity
    };
    let same = identity("net", Tensor::tanh);
    assert_eq!(same, identity("net", Tensor::tanh));
    assert_ne!(same, identity("other", Tensor::tanh));
    assert_ne!(same, identity("net", |values| (values * 1.0001)?.tanh()));
    // The outputs are the same, and only the gradient differs.
    assert_ne!(same, identity("net", |values| (values.tanh()? + values.detach().tanh()?)? / 2.0));

    let both = || {
        small().module("tanh", two_layers(Tensor::tanh)).module("relu", two_layers(Tensor::relu))
    };
    let [first, again] = [(); 2]
        .map(|()| train(both().sweep("model.module=[tanh, relu]").unwrap(), &Sandbox::new()));
    assert_ne!(first[0].train, first[1].train);
    assert_eq!([first[0].train, first[1].train], [again[0].train, again[1].train]);
}

#[test]
fn a_module_that_would_void_the_bounds_is_refused_before_training() {
    let refusal = |experiment: Experiment| match experiment.plan() {
        Err(error) if error.is_bad_input() => error.to_string(),
        _ => panic!("it was not refused as bad input"),
    };
    let faults: [(Between, &str); 5] = [
        (ops::softmax_last_dim, "layers.0.bias gets no gradient"),
        (|values| ops::dropout(values, 0.5), "change from one call to the next"),
        (|values| values.broadcast_sub(&values.mean_keepdim(0)?), "rest of its batch"),
        (|values| values.sum_keepdim(0), "[8, 3] of f32 is needed"),
        (|values| values.narrow(1, 0, 3), "shape mismatch"),
    ];
    for (between, expected) in faults {
        let message = refusal(small().module("net", two_layers(between)));
        assert!(message.contains(expected), "{message}");
    }
    assert!(
        refusal(small().module("net", |_, _, _| Ok(func(Tensor::tanh))))
            .contains("nothing to train")
    );
    let sound = || small().module("net", two_layers(Tensor::tanh));
    assert!(refusal(sound().set("engine.kind=native").unwrap()).contains("only candle"));
    assert!(refusal(sound().set("model.module=nett").unwrap()).contains("modules are net"));
    Sandbox::with(SMALL).refuses("run c.toml --set model.kind=custom", &["Experiment::module"]);
}

#[test]
fn a_module_picks_what_the_built_in_model_that_it_copies_does() {
    let config = r#"
        data = { source = "gaussian-classes", dimension = 5, separation = 4.0, train_size = 200 }
        optimizer = { kind = "adam", steps = 60, step_size = 0.05, average = 0.5 }
        pick = { rounds = 20, slices = 5, most = 2 }
        model.init_scale = 0
        sweep.model.kind = ["linear", "custom"]
    "#;
    let module = |variables: VarBuilder, input: Shape, outputs| {
        linear(input.len(), outputs, variables.pp("layers.0"))
    };
    let sandbox = Sandbox::new();
    let runs = train(Experiment::from_toml(config).unwrap().module("linear", module), &sandbox);
    let [built_in, custom] = [0, 1].map(|index| {
        let bound = runs[index].bound("sgd-compression").unwrap();
        assert!(bound.standing == Standing::Certified && bound.value.unwrap() < 0.3);
        sandbox.columns(format!("out/{}/picked.csv", runs[index].name))["row"].clone()
    });
    assert!(built_in.len() > 4 && built_in == custom, "{built_in:?}\n{custom:?}");
}
