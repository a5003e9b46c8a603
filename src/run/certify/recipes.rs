//! The settings that a search tries, as configs. They depend on the number and the shape of the
//! examples, and never on their values.

use super::methods::{Method, PLACE};
use crate::data::{DataConfig, DataFacts};
use crate::plan::Run;
use crate::settings::Variant;

/// Leaves no row of a table out of the training examples.
pub const EVERY_ROW: &str = "data.set_aside = 0\n";

/// Smaller images are searched as tables are.
const LEAST_SIDE: usize = 12;
/// Bins may multiply a table's inputs to about this many.
const MOST_BINNED_INPUTS: usize = 640;
/// A table with fewer training rows has recipes of its own.
const FEW_ROWS: usize = 1_400;
/// SGLD's grid, as multiples of each setting's own prior scale and data weight.
const PRIOR_SCALES: [f64; 4] = [0.5, 1.0, 2.0, 4.0];
const DATA_WEIGHTS: [f64; 3] = [0.4, 1.0, 2.5];
/// As a share of the number of examples, for a setting that has none.
const USUAL_DATA_WEIGHT: f64 = 0.35;

const FOR_ALL: &str = "bounds.draws = 0\nlog = { evals = 1, every = 20 }\n";

pub struct Recipe {
    pub shared: String,
    /// The models, for a user who has named none.
    pub cases: String,
}

/// The test sets for a source that has none: each size as a share, and how many disjoint ones.
///
/// An easy problem wants most of its rows tested, and a hard one most of them trained on. Dividing δ
/// among a few test sets costs less than the best of them gains.
pub fn splits(whole: &DataFacts) -> &'static [(f64, i64)] {
    match (whole.train_size, is_large_image(whole)) {
        (..2_000, true) => &[(0.4, 1)],
        (_, true) => &[(0.2, 1)],
        (..2_000, false) => &[(0.5, 2), (0.333, 3)],
        (2_000..10_000, false) => &[(0.25, 3), (0.7, 1)],
        (10_000..100_000, false) => &[(0.2, 3), (0.7, 1)],
        (_, false) => &[(0.1, 1), (0.7, 1)],
    }
}

fn is_large_image(facts: &DataFacts) -> bool {
    facts.shape.height.min(facts.shape.width) >= LEAST_SIDE
}

pub fn of(method: Method, config: &DataConfig, facts: &DataFacts) -> Recipe {
    let is_image = is_large_image(facts) && config.features.is_empty();
    let recipe = match (method, is_image) {
        (Method::Holdout, false) => holdout_for_tables(facts),
        (Method::Picking, false) => picking_for_tables(facts),
        (Method::Holdout, true) => holdout_for_images(facts),
        (Method::Picking, true) => picking_for_images(facts),
        (Method::Sgld, _) => sgld(facts, is_image),
    };
    Recipe { shared: recipe.shared + FOR_ALL, ..recipe }
}

pub fn for_own_optimizer() -> Recipe {
    let cases = r#"case = [{ name = "linear", model.kind = "linear" }, { name = "mlp", model.kind = "mlp" }]"#;
    Recipe { shared: FOR_ALL.into(), cases: cases.into() }
}

const ADAM: &str = "optimizer.kind = 'adam'\noptimizer.sampler = 'shuffle'\n";

/// So many `steps`, with a step size that falls from `start` to 0.
fn schedule(steps: usize, start: f64, weight_decay: f64) -> String {
    format!(
        "optimizer.steps = {steps}
        optimizer.step_size = {{ schedule = 'linear', start = {start:?} }}
        optimizer.weight_decay = {weight_decay:?}
        "
    )
}

fn batches_of(size: usize, facts: &DataFacts) -> String {
    format!("optimizer.batch_size = {}\n", size.min(facts.train_size))
}

fn mlp(hidden: &[usize], dropout: f64) -> String {
    format!("model.kind = 'mlp'\nmodel.hidden = {hidden:?}\nmodel.dropout = {dropout:?}\n")
}

/// From the most cautious to the closest fit.
fn holdout_for_tables(facts: &DataFacts) -> Recipe {
    let n = facts.train_size;
    let case = |name: &str, bins: usize, settings: &[&str]| {
        let bins = bins.min(MOST_BINNED_INPUTS / facts.shape.len());
        format!("[[case]]\nname = '{name}'\ndata.bins = {bins}\n{}", settings.concat())
    };
    let linear = "model.kind = 'linear'\n";
    let smoothed = "model.label_smoothing = 0.1\n";
    let mixed = "augment.mixup = 0.3\n";
    let long = (n / 3).clamp(1_500, 20_000);
    let cases = if n < FEW_ROWS {
        vec![
            case("linear", 16, &[linear, &schedule(300, 0.02, 5.0)]),
            case("brief-mlp", 6, &[&mlp(&[128], 0.5), &schedule(60, 0.003, 0.0)]),
            case("mlp", 10, &[&mlp(&[256], 0.5), &schedule(150.max(n / 2), 0.002, 3.0)]),
            case("deep-mlp", 6, &[&mlp(&[128, 128], 0.2), &schedule(300.max(n), 0.005, 0.1)]),
        ]
    } else {
        vec![
            case("linear", 24, &[linear, &schedule(long / 2, 0.01, 0.3)]),
            case("brief-mlp", 24, &[&mlp(&[128], 0.3), &schedule((n / 16).min(long), 0.003, 0.0)]),
            case("mlp", 32, &[&mlp(&[128, 128], 0.0), mixed, &schedule(long, 0.003, 0.1)]),
            case("deep-mlp", 10, &[&mlp(&[256, 256], 0.1), smoothed, &schedule(long, 0.004, 0.1)]),
        ]
    };
    let shared = ADAM.to_owned() + &batches_of(if n < FEW_ROWS { 64 } else { 128 }, facts);
    Recipe { shared: shared + &schedule(long, 0.003, 0.1), cases: cases.concat() }
}

fn picking_for_tables(facts: &DataFacts) -> Recipe {
    let n = facts.train_size;
    let slices = n.div_ceil(50).min(200);
    let shared = [
        ADAM,
        &batches_of(64, facts),
        &schedule((n / 2).clamp(2_000, 30_000), 0.005, 0.1),
        &format!("pick = {{ slices = {slices}, rounds = {} }}\n", 4 * slices),
    ];
    Recipe { shared: shared.concat(), cases: mlp(&[128, 128], 0.0) }
}

/// A small convolutional net, with as many halvings as bring the image's shorter side below 6.
fn convolutions(facts: &DataFacts) -> String {
    let side = facts.shape.height.min(facts.shape.width);
    let block = |halvings: u32| {
        let filters = 16 << halvings.min(2);
        format!("{{ kind = 'conv', filters = {filters} }}, 'max-pool', 'batch-norm', 'relu', ")
    };
    let blocks: String = (0..(side / 3).ilog2()).map(block).collect();
    let last = "{ kind = 'conv', filters = 64 }, 'batch-norm', 'relu'";
    format!("model.layers = [{blocks}{last}]\n")
}

/// Trains for so many `epochs`, within limits that keep a search to minutes.
fn for_images(facts: &DataFacts, epochs: usize) -> String {
    let side = facts.shape.height.min(facts.shape.width);
    let steps = (epochs * facts.train_size / 32).clamp(1_000, 40_000);
    let varied = format!(
        "augment = {{ shift = {}, warp = 0.1 }}
        model.label_smoothing = 0.1
        ",
        side / 12
    );
    [ADAM, &batches_of(32, facts), &schedule(steps, 0.004, 0.1), &varied].concat()
}

/// A mirrored photograph has the same class, and a mirrored letter has not.
fn holdout_for_images(facts: &DataFacts) -> Recipe {
    let cases = "[[case]]
        name = 'cnn'
        [[case]]
        name = 'mirrored-cnn'
        augment.flip = true
        model.views = ['flip']";
    Recipe { shared: for_images(facts, 30), cases: convolutions(facts) + cases }
}

fn picking_for_images(facts: &DataFacts) -> Recipe {
    // Each image is scored up to four times, and about a fifth of them may be picked.
    let slices = facts.train_size.div_ceil(100).min(100);
    let most = facts.train_size.div_ceil(20 * slices);
    let pick = format!("pick = {{ slices = {slices}, rounds = {}, most = {most} }}\n", 4 * slices);
    Recipe { shared: for_images(facts, 20) + &pick, cases: convolutions(facts) }
}

fn sgld(facts: &DataFacts, is_image: bool) -> Recipe {
    let steps = (facts.train_size / 5).clamp(2000, 50_000);
    let batch_size = facts.train_size.min(64);
    let shared = format!(
        r#"model.loss = "bounded-cross-entropy"
        optimizer = {{ kind = "sgld", sampler = "shuffle", steps = {steps}, batch_size = {batch_size} }}
        "#
    );
    let cases = match (is_image, facts.shape.channels) {
        (false, _) => {
            r#"[[case]]
            name = "linear"
            model.kind = "linear"
            [[case]]
            name = "mlp"
            model = { kind = "mlp", hidden = [16], init_scale = 0.1 }
            [[case]]
            name = "learnt-start"
            model = { kind = "mlp", hidden = [32] }
            data.set_aside = 0
            bounds.prior_fraction = 0.4"#
        }
        (true, 1) => {
            r#"model.kind = "linear"
            [[case]]
            name = "gabor"
            data.features = ["gabor"]
            [[case]]
            name = "deskewed-gabor"
            data.features = ["deskew", "gabor"]"#
        }
        (true, _) => {
            r#"model.kind = "linear"
            [[case]]
            name = "scattering"
            data.features = ["scattering"]"#
        }
    };
    Recipe { shared, cases: cases.into() }
}

/// The grid's points for `variant`, of which `run` is a repeat.
pub fn grid_around(variant: &Variant, run: &Run) -> Vec<Variant> {
    let Some(descent) = run.descent().filter(|descent| descent.optimizer.noise.is_some()) else {
        return vec![variant.clone()];
    };
    let (optimizer, size) = (&descent.optimizer, run.data.train_size);
    let variance: f64 =
        (0..optimizer.steps).map(|step| optimizer.rates(step, size).noise_std.powi(2)).sum();
    let data_weight = optimizer.data_weight.unwrap_or(USUAL_DATA_WEIGHT * size as f64);
    let with = |variant: &Variant, key, value: f64| {
        // Two figures keep the folders' names short.
        let value: f64 = format!("{value:.1e}").parse().expect("it was written as a number");
        let value: toml::Value =
            if (10.0..1e15).contains(&value) { (value as i64).into() } else { value.into() };
        let mut point = variant.clone();
        point.sweep(key, value, PLACE);
        point
    };
    let row = |scale: f64| {
        let scaled = with(variant, "optimizer.prior_scale", scale * variance.sqrt());
        // A GPU refuses a data weight.
        if run.is_on_gpu() {
            return vec![scaled];
        }
        DATA_WEIGHTS
            .map(|weight| with(&scaled, "optimizer.data_weight", weight * data_weight))
            .into()
    };
    PRIOR_SCALES.map(row).concat()
}
