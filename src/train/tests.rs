//! No example that is never picked may leave a trace in a run that picks.

use std::sync::Arc;

use rand::RngExt;

use super::*;
use crate::Experiment;
use crate::base::random::Stream;
use crate::data::{Augmentation, Examples, TrainingSet};

const IMAGES: &str = r#"
    data = { source = "fashion-mini", train_size = 400, test_size = 0 }
    optimizer = { kind = "sgd", steps = 90, batch_size = 12, step_size = 0.02 }
    pick = { rounds = 30, slices = 5, most = 4 }
"#;

const NET: &str = r#"model.layers=[
    { kind = "conv", filters = 4 }, "batch-norm", "relu", "max-pool",
    { kind = "skip", layers = [{ kind = "conv", filters = 4 }, "tanh"] },
    { kind = "dropout", rate = 0.2 },
]"#;

/// Wide enough for Winograd's method.
const WIDE_NET: &str = r#"model.layers=[
    { kind = "conv", filters = 16 }, "max-pool", "relu", { kind = "conv", filters = 16 }, "relu",
]"#;

/// Between them, all that a run which picks may use. The wide layers would skip zeros if they
/// could.
const VARIANTS: &[&[&str]] = &[
    &["model.kind=mlp", "model.hidden=[400, 200]", "pick.order=worst", "optimizer.average=0.9"],
    &["model.kind=mlp", "optimizer.kind=adam", "model.dropout=0.3", "optimizer.sampler=shuffle"],
    &["model.kind=linear", "optimizer.kind=sgld", "optimizer.clip=1", "optimizer.max_norm=3"],
    &["model.kind=mlp", "engine.kind=candle", "augment.mixup=0.4", "model.label_smoothing=0.1"],
    &[NET, "augment.shift=1", "augment.warp=0.1", "model.views=[flip, up]", "pick.margin=0.2"],
    &[NET, "model.members=2", "augment.flip=true", "optimizer.average=0.8", "pick.margin=-0.1"],
    &[NET, "model.members=3", "engine.kind=candle", "augment.mixup=0.3"],
    &[WIDE_NET, "augment.mixup=0.2"],
    &[NET, "data.random_crop=true", "optimizer.average=0.8", "engine.kind=candle"],
];

fn planned(changes: &[&str]) -> (Descent, TrainingSet) {
    let experiment = Experiment::from_toml(IMAGES).unwrap();
    let plan =
        changes.iter().try_fold(experiment, |it, change| it.set(change)).unwrap().plan().unwrap();
    let run = &plan.runs[0];
    (run.descent().unwrap().clone(), plan.loader.prepare(&run.config.data).unwrap().train.clone())
}

/// Trains on `data`, whose examples have these `keys`. Returns the picks' keys and the last state.
fn train(descent: &Descent, data: TrainingSet, keys: &[u64]) -> (Vec<u64>, State) {
    let examples = data.examples.clone();
    let data = Dataset {
        train: data,
        source_rows: Vec::new(),
        groups: None,
        pairs: Vec::new(),
        test: None,
        clean_train_targets: None,
        clean_test_targets: None,
        preprocessing: Default::default(),
    };
    let mut trainer = Trainer::new(descent, Arc::new(data), None).unwrap();
    let given = vec![false; keys.len()];
    trainer.picker = Some(Picker::new(
        descent.pick.unwrap(),
        descent.optimizer.steps,
        super::LANES,
        examples.targets.iter().map(|&class| class as u32).collect(),
        keys.to_vec(),
        &given,
        Picked::default(),
    ));
    while trainer.step() < descent.optimizer.steps {
        trainer.advance(descent.optimizer.steps).unwrap();
    }
    let picked = trainer.picks().iter().map(|pick| keys[pick.place as usize]).collect();
    (picked, trainer.chain.engine().state().unwrap())
}

/// The examples of `whole` at `places`, as a training set of their own.
struct Subset {
    whole: TrainingSet,
    places: Vec<usize>,
}

impl Augmentation for Subset {
    fn write(&self, row: usize, choice: u64, out: &mut [f32]) {
        self.whole.write(self.places[row], || choice, out);
    }
}

fn subset(whole: &TrainingSet, places: Vec<usize>) -> TrainingSet {
    let all = &whole.examples;
    let inputs = Arc::new(places.iter().flat_map(|&place| all.input(place)).copied().collect());
    let targets = places.iter().map(|&place| all.targets[place]).collect();
    TrainingSet {
        examples: Examples { shape: all.shape, inputs, targets },
        augmentation: Some(Arc::new(Subset { whole: whole.clone(), places })),
    }
}

#[test]
fn removing_unpicked_examples_changes_no_bit() {
    for changes in VARIANTS {
        let (descent, data) = planned(changes);
        let keys = descent.pick_keys();
        let whole = train(&descent, data.clone(), &keys);
        assert!((40..=120).contains(&whole.0.len()), "{changes:?}");
        for share in [0.1, 0.5, 1.0] {
            let mut rng = Stream::new(0, "removed").rng();
            let is_kept =
                |place: &usize| whole.0.contains(&keys[*place]) || !rng.random_bool(share);
            // The order of the rows must not matter either.
            let places: Vec<usize> = (0..keys.len()).rev().filter(is_kept).collect();
            let kept_keys: Vec<u64> = places.iter().map(|&place| keys[place]).collect();
            assert!(train(&descent, subset(&data, places), &kept_keys) == whole, "{changes:?}");
        }
    }
}

#[test]
fn changing_an_example_that_stays_unpicked_changes_no_bit() {
    for changes in VARIANTS {
        let (descent, data) = planned(changes);
        let keys = descent.pick_keys();
        let whole = train(&descent, data.clone(), &keys);
        let unpicked = |place: &usize| !whole.0.contains(&keys[*place]);
        let mut stayed = 0;
        for place in (0..keys.len()).filter(unpicked).take(6) {
            let mut changed = data.clone();
            let width = data.examples.shape.len();
            let inputs = &mut Arc::make_mut(&mut changed.examples.inputs)[place * width..][..width];
            // With no zero left, it would tip a choice between products that looked at the values.
            inputs.iter_mut().for_each(|value| *value += 0.01);
            let again = train(&descent, changed, &keys);
            if !again.0.contains(&keys[place]) {
                assert!(again == whole, "{changes:?}");
                stayed += 1;
            }
        }
        assert!(stayed >= 3, "{changes:?}");
    }
}

#[test]
fn a_round_picks_what_scoring_every_example_would() {
    for order in ["pick.order=any", "pick.order=worst"] {
        let (descent, data) = planned(&[
            "model.kind=mlp",
            "pick.rounds=1",
            "pick.slices=2",
            "pick.most=30",
            "pick.margin=0.1",
            order,
        ]);
        let keys = descent.pick_keys();
        let weights = descent.model.initial_weights(1.0, Stream::new(0, "initial weights"));
        let state = State { weights, ..State::default() };
        let setup = crate::engine::Setup {
            model: descent.model.clone(),
            rule: crate::engine::Rule::plain(0),
            data: data.clone(),
            state,
        };
        let outputs = crate::engine::create(&descent.engine, setup)
            .unwrap()
            .outputs(&data.examples.inputs)
            .unwrap();
        let mut wanted = Vec::new();
        for ((scores, &class), &key) in outputs.chunks(10).zip(&data.examples.targets).zip(&keys) {
            let mut others = scores.to_vec();
            let own = others.remove(class as usize);
            let margin = own - others.into_iter().fold(f32::MIN, f32::max);
            if key % 2 == 0 && margin <= 0.1 {
                wanted.push((if order.ends_with("worst") { margin } else { 0.0 }, key));
            }
        }
        assert!((40..200).contains(&wanted.len()));
        wanted.sort_by(|one, other| one.partial_cmp(other).unwrap());
        let mut wanted: Vec<u64> = wanted[..30].iter().map(|&(_, key)| key).collect();
        wanted.sort_unstable();
        assert_eq!(train(&descent, data, &keys).0, wanted);
    }
}

#[test]
fn a_margin_below_zero_holds_once_there_is_something_to_train_on() {
    // Its weights start at zero, and so do all its margins.
    let (descent, data) = planned(&["model.kind=linear", "pick.margin=-1e9"]);
    let (picked, state) = train(&descent, data, &descent.pick_keys());
    assert_eq!(Some(picked.len()), descent.pick.unwrap().most);
    assert!(state.weights.iter().any(|&weight| weight != 0.0));
}
