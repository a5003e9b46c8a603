//! Every key that a config may hold, and which runs have a use for it.

use super::values::Settings;
use crate::base::error::{Error, nearest};

pub struct Key {
    pub name: &'static str,
    /// `None` when every run uses it.
    pub only: Option<Only>,
}

/// The runs that use a key.
pub struct Only {
    /// Completes "it applies only to".
    pub runs: &'static str,
    pub test: fn(&Settings) -> bool,
}

const fn always(name: &'static str) -> Key {
    Key { name, only: None }
}

const fn only(name: &'static str, runs: Only) -> Key {
    Key { name, only: Some(runs) }
}

fn is(settings: &Settings, key: &str, values: &[&str]) -> bool {
    settings.text(key).is_some_and(|value| values.contains(&value))
}

pub const NAMED_SOURCES: [&str; 6] =
    ["fashion-mini", "mnist", "fashion-mnist", "kmnist", "cifar10", "cifar100"];
pub const SYNTHETIC_SOURCES: [&str; 3] = ["gaussian-classes", "linear-teacher", "pure-noise"];
/// The twins of an empty `[twin]` section.
pub const USUAL_TWINS: usize = 8;

fn is_synthetic(run: &Settings) -> bool {
    is(run, "data.source", &SYNTHETIC_SOURCES)
}

fn is_named(run: &Settings) -> bool {
    is(run, "data.source", &NAMED_SOURCES)
}

const PATHS: Only =
    Only { runs: "a source that is a path", test: |run| !is_synthetic(run) && !is_named(run) };
const UNPAIRED: Only =
    Only { runs: "runs without [supersample]", test: |run| run.get("supersample.runs").is_none() };
const UNPAIRED_PATHS: Only = Only {
    runs: "a source that is a path, without [supersample]",
    test: |run| (PATHS.test)(run) && (UNPAIRED.test)(run),
};
const UNNAMED: Only = Only { runs: "synthetic sources and paths", test: |run| !is_named(run) };
const SYNTHETIC: Only = Only { runs: "synthetic sources", test: is_synthetic };
const STORED: Only =
    Only { runs: "sources that are not synthetic", test: |run| !is_synthetic(run) };
const SYNTHETIC_CLASSES: Only = Only {
    runs: "synthetic sources of classes",
    test: |run| is_synthetic(run) && run.text("data.task") != Some("regress"),
};
const GAUSSIAN_CLASSES: Only =
    Only { runs: "gaussian-classes", test: |run| is(run, "data.source", &["gaussian-classes"]) };
const LINEAR_TEACHER: Only =
    Only { runs: "linear-teacher", test: |run| is(run, "data.source", &["linear-teacher"]) };
const KERNEL: Only =
    Only { runs: "kernel interpolation", test: |run| is(run, "interpolate.kind", &["kernel"]) };
const SGLD: Only = Only { runs: "SGLD", test: |run| is(run, "optimizer.kind", &["sgld"]) };
const BUILT_IN: Only =
    Only { runs: "built-in models", test: |run| !is(run, "model.kind", &["custom"]) };
const CUSTOM: Only = Only { runs: "custom models", test: |run| is(run, "model.kind", &["custom"]) };
const NETS: Only = Only {
    runs: "mlp, cnn, alexnet and inception models",
    test: |run| is(run, "model.kind", &["mlp", "cnn", "alexnet", "inception"]),
};
const LISTED: Only = Only {
    runs: "models whose kind is layers, or is unset",
    test: |run| run.text("model.kind").is_none_or(|kind| kind == "layers"),
};
const ADAM: Only = Only { runs: "Adam", test: |run| is(run, "optimizer.kind", &["adam"]) };
const NOT_ADAM: Only =
    Only { runs: "SGD and SGLD", test: |run| !is(run, "optimizer.kind", &["adam"]) };
const NOISY: Only =
    Only { runs: "SGLD and Adam", test: |run| is(run, "optimizer.kind", &["sgld", "adam"]) };
const WIDTHS: Only =
    Only { runs: "mlp and cnn models", test: |run| is(run, "model.kind", &["mlp", "cnn"]) };
const CNN: Only = Only { runs: "cnn models", test: |run| is(run, "model.kind", &["cnn"]) };
const INCEPTION: Only =
    Only { runs: "inception models", test: |run| is(run, "model.kind", &["inception"]) };
const HUBER: Only = Only { runs: "the huber loss", test: |run| is(run, "model.loss", &["huber"]) };
const SMOOTH_HINGE: Only =
    Only { runs: "the smooth-hinge loss", test: |run| is(run, "model.loss", &["smooth-hinge"]) };
const BOUNDED: Only = Only {
    runs: "the bounded-cross-entropy loss",
    test: |run| is(run, "model.loss", &["bounded-cross-entropy"]),
};

pub const ALL: &[Key] = &[
    always("name"),
    always("description"),
    always("seed"),
    always("repeats"),
    always("model.kind"),
    only("model.layers", LISTED),
    only("model.hidden", WIDTHS),
    only("model.dropout", NETS),
    only("model.depth", WIDTHS),
    always("model.start"),
    only("model.members", BUILT_IN),
    always("model.views"),
    always("model.label_smoothing"),
    only("model.channels", CNN),
    only("model.activation", NETS),
    only("model.batch_norm", INCEPTION),
    always("model.loss"),
    only("model.huber_threshold", HUBER),
    only("model.hinge_width", SMOOTH_HINGE),
    only("model.loss_power", BOUNDED),
    only("model.module", CUSTOM),
    only("model.bias", BUILT_IN),
    always("model.init_scale"),
    only("model.layer_scales", BUILT_IN),
    always("optimizer.kind"),
    always("optimizer.steps"),
    always("optimizer.epochs"),
    always("optimizer.stop_at_loss"),
    always("optimizer.batch_size"),
    always("optimizer.sampler"),
    always("optimizer.step_size"),
    only("optimizer.inverse_temperature", NOISY),
    only("optimizer.noise_std", NOISY),
    only("optimizer.prior_scale", NOISY),
    only("optimizer.data_weight", SGLD),
    always("optimizer.weight_decay"),
    only("optimizer.momentum", NOT_ADAM),
    only("optimizer.betas", ADAM),
    only("optimizer.epsilon", ADAM),
    always("optimizer.warmup"),
    always("optimizer.average"),
    always("optimizer.clip"),
    always("optimizer.l1"),
    always("optimizer.max_norm"),
    always("bounds.delta"),
    always("bounds.trials"),
    always("bounds.prior_fraction"),
    only("bounds.certify_at", NOISY),
    always("bounds.draws"),
    always("bounds.surrogate"),
    always("bounds.lipschitz"),
    always("bounds.smoothness"),
    always("pick.rounds"),
    always("pick.slices"),
    always("pick.most"),
    always("pick.margin"),
    always("pick.order"),
    always("augment.shift"),
    always("augment.flip"),
    always("augment.warp"),
    always("augment.elastic"),
    always("augment.tint"),
    always("augment.cutout"),
    always("augment.mixup"),
    always("supersample.runs"),
    always("measure.names"),
    always("twin.pairs"),
    always("twin.meet"),
    always("log.every"),
    always("log.points"),
    always("log.evals"),
    always("log.keep"),
    always("log.brief"),
    always("log.example_norms"),
    always("log.checkpoint_seconds"),
    always("published.source"),
    always("published.train_error"),
    always("published.test_error"),
    always("published.certificate"),
    always("engine.kind"),
    always("engine.device"),
    always("engine.precision"),
    always("data.source"),
    always("data.seed"),
    always("data.train_size"),
    only("data.test_size", UNPAIRED),
    always("data.features"),
    always("data.label_noise"),
    always("data.inputs"),
    always("data.random_crop"),
    always("data.target_limit"),
    only("data.classes", STORED),
    only("data.duplicates", STORED),
    only("data.task", UNNAMED),
    only("data.label", PATHS),
    only("data.test", PATHS),
    only("data.test_fraction", UNPAIRED_PATHS),
    only("data.fold", UNPAIRED_PATHS),
    only("data.ignore", PATHS),
    only("data.group", PATHS),
    only("data.columns", PATHS),
    only("data.scale", PATHS),
    only("data.set_aside", PATHS),
    only("data.header", PATHS),
    only("data.decimal", PATHS),
    only("data.sheet", PATHS),
    only("data.image_size", PATHS),
    only("data.bins", PATHS),
    only("data.dimension", SYNTHETIC),
    only("data.class_count", SYNTHETIC_CLASSES),
    only("data.separation", GAUSSIAN_CLASSES),
    only("data.teacher_noise", LINEAR_TEACHER),
    always("interpolate.kind"),
    only("interpolate.gamma", KERNEL),
    always("slurm.partition"),
    always("slurm.account"),
    always("slurm.time"),
    always("slurm.memory"),
    always("slurm.cpus"),
    always("slurm.gpus"),
    always("slurm.tasks"),
    always("slurm.at_once"),
    always("slurm.options"),
    always("slurm.program"),
];

pub fn find(name: &str) -> Option<&'static Key> {
    ALL.iter().find(|key| key.name == name)
}

/// Whether the run with `settings` has a use for `name`.
pub fn applies(name: &str, settings: &Settings) -> bool {
    find(name).is_some_and(|key| key.only.as_ref().is_none_or(|only| (only.test)(settings)))
}

/// The names of the keys of `section`.
pub fn in_section(section: &str) -> impl Iterator<Item = &'static str> {
    let names = ALL.iter().map(|key| key.name);
    names.filter(move |name| name.split_once('.').is_some_and(|(first, _)| first == section))
}

pub fn is_section(name: &str) -> bool {
    in_section(name).next().is_some()
}

/// The setting that an empty `section` stands for, where writing the section at all switches
/// something on.
pub fn switched_on_by(section: &str) -> Option<(&'static str, toml::Value)> {
    match section {
        "twin" => Some(("twin.pairs", (USUAL_TWINS as i64).into())),
        "supersample" => Some(("supersample.runs", 30.into())),
        "pick" => Some(("pick.order", "any".into())),
        _ => None,
    }
}

/// Names that other tools give to the same settings, which no spelling distance would find.
const ELSEWHERE: &[(&str, &str)] = &[
    ("lr", "optimizer.step_size"),
    ("learning_rate", "optimizer.step_size"),
    ("eta", "optimizer.step_size"),
    ("beta", "optimizer.inverse_temperature"),
    ("temperature", "optimizer.inverse_temperature"),
    ("sigma", "optimizer.noise_std"),
    ("dataset", "data.source"),
];

/// The error for the unknown key `name`, written at `place`.
pub fn unknown(name: &str, place: &str) -> Error {
    let leaf = |key: &'_ str| key.rsplit('.').next().unwrap_or_default().to_owned();
    let names = || ALL.iter().map(|key| key.name);
    let known_elsewhere =
        ELSEWHERE.iter().find(|(other, _)| *other == leaf(name)).map(|&(_, ours)| ours);
    let misplaced = || nearest(name, names().filter(|key| leaf(key) == leaf(name)));
    let sections = names().filter_map(|key| Some(key.split_once('.')?.0)).chain(["sweep", "case"]);
    let misspelt = || nearest(name, names().chain(sections));
    let suggestion = known_elsewhere.or_else(misplaced).or_else(misspelt).unwrap_or_default();
    Error::UnknownKey { key: name.to_owned(), place: place.to_owned(), nearest: suggestion }
}
