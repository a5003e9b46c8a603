//! What a figure calls the keys of a config.

/// Those whose own last part would not do.
const WORDS: [(&str, &str); 17] = [
    ("data.train_size", "training examples"),
    ("data.test_size", "test examples"),
    ("data.label_noise", "share of labels redrawn"),
    ("data.dimension", "number of inputs"),
    ("data.class_count", "number of classes"),
    ("data.source", "data set"),
    ("data.seed", "seed of the data"),
    ("model.kind", "model"),
    ("model.hidden", "hidden units"),
    ("model.depth", "hidden layers"),
    ("model.init_scale", "scale of the first weights"),
    ("optimizer.kind", "optimizer"),
    ("optimizer.noise_std", "standard deviation of the noise"),
    ("optimizer.clip", "limit on the gradients' norm"),
    ("optimizer.l1", "L1 penalty"),
    ("bounds.delta", "chance of failure, δ"),
    ("pick.most", "most picks in a round"),
];

pub fn in_words(key: &str) -> String {
    match WORDS.iter().find(|(known, _)| *known == key) {
        Some((_, words)) => (*words).into(),
        None => key.rsplit('.').next().unwrap_or(key).replace('_', " "),
    }
}
