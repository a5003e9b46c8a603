//! Each assumption of each bound, set wrong in turn.

use gengap::bounds::{BoundResult, Standing};

use crate::support::Sandbox;

/// Every bound but `sgd-nonconvex` and `sgld-incoherence` applies to this.
const BASE: &str = r#"
data = { source = "gaussian-classes", dimension = 4, train_size = 60, test_size = 50, features = ["unit-norm"] }
model = { kind = "linear", loss = "logistic" }
optimizer = { kind = "sgld", steps = 10, batch_size = 1, step_size = 0.01, inverse_temperature = 0.2, weight_decay = 0.1 }
log.evals = 1
"#;

/// A row has the changes, the bounds that they affect, the standing that those get, and words from
/// the reason.
const TABLE: &str = "
| sgd-convex sgd-strongly-convex sgld-stability sgld-stability-sharp | certified |
| sgld-certificate pac-bayes-gaussian holdout finite-class vc | certified |
| sgld-bayes-stability sgld-pac-bayes sgld-pac-bayes-kl | estimate | expectation over runs
| sgd-nonconvex | not-applicable | bounded loss
| sgld-incoherence | not-applicable | optimizer.batch_size
optimizer.momentum=0.5 | sgd-convex sgd-strongly-convex sgd-nonconvex sgld-pac-bayes | \
                     not-applicable | optimizer.momentum
optimizer.momentum=0.5 | sgld-stability sgld-stability-sharp sgld-bayes-stability sgld-incoherence \
                     | not-applicable | momentum
optimizer.momentum=0.5 | sgld-certificate | certified |
optimizer.momentum=0.5 | sgld-pac-bayes-kl | estimate | expectation
optimizer.clip=0.1 | sgd-convex sgd-strongly-convex sgd-nonconvex | not-applicable | optimizer.clip
model.kind=mlp model.hidden=[3] | sgd-convex sgd-strongly-convex | not-applicable | not convex
model.kind=mlp model.hidden=[3] | sgd-nonconvex | not-applicable | ReLU
model.kind=mlp model.hidden=[3] | sgld-stability sgld-stability-sharp | estimate | optimizer.clip
model.kind=mlp model.hidden=[3] optimizer.clip=1 | sgld-stability sgld-stability-sharp vc | \
                     certified |
model.kind=mlp model.activation=tanh model.loss=sigmoid | sgd-nonconvex | not-applicable | \
                     bounds.lipschitz
model.kind=mlp model.activation=tanh model.loss=sigmoid | vc | not-applicable | ReLU nets
model.kind=mlp model.activation=tanh model.loss=sigmoid bounds.lipschitz=2 bounds.smoothness=2 | \
                     sgd-nonconvex | estimate | supplied
model.loss=sigmoid | sgd-nonconvex | certified |
model.loss=sigmoid | sgd-convex | not-applicable | not convex
model.loss=sigmoid optimizer.sampler=shuffle | sgd-nonconvex sgld-stability sgld-bayes-stability | \
                     not-applicable | optimizer.sampler
model.loss=hinge | sgd-convex sgd-strongly-convex | not-applicable | smooth-hinge
model.loss=hinge | sgld-stability-sharp | certified |
optimizer.step_size=3.33 | sgd-convex | certified |
optimizer.step_size=3.33 | sgd-strongly-convex | not-applicable | optimizer.step_size to 2.857
optimizer.step_size=3.34 | sgd-convex | not-applicable | optimizer.step_size to 3.333
optimizer.step_size=3.34 | sgld-bayes-stability | not-applicable | 0.01
optimizer.step_size=6 | sgld-pac-bayes | not-applicable | optimizer.weight_decay
optimizer.weight_decay=0 | sgd-strongly-convex | not-applicable | optimizer.weight_decay
data.features=[] | sgd-convex sgd-strongly-convex | estimate | unit-norm
data.features=[] | sgld-stability sgld-stability-sharp | estimate | largest gradient seen
data.class_count=3 | vc | not-applicable | one output
data.class_count=3 | sgd-convex | certified |
optimizer.max_norm=1 | sgld-certificate sgld-pac-bayes sgld-pac-bayes-kl | not-applicable | \
                     optimizer.max_norm
optimizer.max_norm=1 | sgd-convex sgld-stability-sharp pac-bayes-gaussian | certified |
optimizer.l1=0.1 | sgld-certificate sgld-pac-bayes sgld-pac-bayes-kl | not-applicable | \
                     optimizer.l1
optimizer.l1=0.1 | sgd-convex sgld-stability-sharp | certified |
bounds.prior_fraction=0.5 | sgd-convex sgd-strongly-convex sgd-nonconvex sgld-pac-bayes | \
                     not-applicable | prior_fraction
bounds.prior_fraction=0.5 | sgld-stability sgld-stability-sharp sgld-bayes-stability \
                     sgld-incoherence | not-applicable | prior_fraction
bounds.prior_fraction=0.5 | sgld-certificate pac-bayes-gaussian | certified |
bounds.prior_fraction=0.9 | sgld-certificate pac-bayes-gaussian sgld-pac-bayes-kl | not-applicable \
                     | 8 examples
model.layer_scales=[2] | sgd-convex sgld-stability sgld-stability-sharp sgld-bayes-stability | \
                     not-applicable | layer_scales
model.layer_scales=[2] | sgld-certificate pac-bayes-gaussian | certified |
optimizer.kind=sgd | sgld-stability sgld-stability-sharp sgld-pac-bayes sgld-pac-bayes-kl \
                     sgld-certificate | not-applicable | noise
optimizer.batch_size=2 | sgld-stability | not-applicable | optimizer.batch_size
optimizer.batch_size=31 | sgld-bayes-stability | not-applicable | at most half
optimizer.batch_size=full | sgld-bayes-stability sgld-incoherence | estimate | expectation
optimizer.inverse_temperature={schedule='inverse',start=1} | sgld-stability sgld-pac-bayes | \
                     not-applicable | constant
optimizer.noise_std={schedule='piecewise',values=[1,0],boundaries=[9]} | sgld-certificate | \
                     not-applicable | last step
optimizer.noise_std={schedule='piecewise',values=[0,1],boundaries=[1]} | sgld-pac-bayes-kl | \
                     not-applicable | every step
optimizer.noise_std={schedule='piecewise',values=[0,1],boundaries=[1]} | sgld-certificate | \
                     certified |
model.loss=squared | sgd-convex | not-applicable | optimizer.max_norm
model.loss=squared optimizer.max_norm=1 | sgd-convex | certified |
data.source=linear-teacher data.task=regress model.loss=squared optimizer.max_norm=1 | sgd-convex \
                     | estimate | target_limit
data.source=linear-teacher data.task=regress model.loss=squared optimizer.max_norm=1 \
                     data.target_limit=2 | sgd-convex | certified |
data.source=linear-teacher data.task=regress model.loss=huber | sgd-convex | certified |
data.source=linear-teacher data.task=regress model.loss=huber | sgld-stability sgld-certificate \
                     holdout vc | not-applicable | regression
data.test_size=0 | holdout | not-applicable | test set
bounds.draws=0 | pac-bayes-gaussian | not-applicable | bounds.draws
";

#[test]
fn each_broken_assumption_changes_the_standing_before_and_after_training() {
    let sandbox = Sandbox::with(BASE);
    for row in TABLE.trim().lines() {
        let [changes, ids, standing, words] = row.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{row}")
        };
        let flags: String =
            changes.split_whitespace().map(|change| format!(" --set {change}")).collect();
        let experiment = gengap::Experiment::from_toml(BASE);
        let experiment = changes
            .split_whitespace()
            .fold(experiment, |experiment, change| experiment?.set(change));
        let foreseen =
            gengap::internal::before_training(&experiment.unwrap().plan().unwrap().runs[0]);
        let trained = sandbox.run(&flags).remove(0).bounds;
        for id in ids.split_whitespace() {
            let find = |bounds: &[BoundResult]| {
                bounds.iter().find(|bound| bound.id == id).unwrap().clone()
            };
            let before = find(&foreseen);
            let after = find(&trained);
            assert_eq!(after.standing.to_string(), standing, "{changes}: {after:?}");
            assert!(
                after.reason.as_deref().unwrap_or_default().contains(words),
                "{changes}: {after:?}"
            );
            assert_eq!(
                after.value.is_none(),
                after.standing == Standing::NotApplicable,
                "{changes}: {id}"
            );
            assert_eq!(
                (before.standing, &before.reason),
                (after.standing, &after.reason),
                "{changes}: {id}"
            );
            assert!(before.value.is_none() || before.value == after.value, "{changes}: {id}");
        }
    }
}

#[test]
fn several_outputs_raise_the_lipschitz_constant() {
    let sandbox = Sandbox::with(BASE);
    // 2 L² Σ η / n, with L² = 2 for each output.
    for (flags, expected) in [("", 0.4 / 60.0), ("--set data.class_count=3", 1.2 / 60.0)] {
        assert!(
            (sandbox.run(flags)[0].bound("sgd-convex").unwrap().value.unwrap() - expected).abs()
                < 1e-8
        );
    }
}
