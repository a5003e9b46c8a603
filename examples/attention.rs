//! Trains a model that gengap does not ship, one attention block, and prints its certificate.
//!
//! `cargo run --release --example attention
//! [KEY=VALUE]...`, for instance with `engine.device=cuda`.

use candle_core::{D, Module, Tensor};
use candle_nn::{Linear, VarBuilder, linear, linear_no_bias, ops};
use gengap::data::Shape;
use gengap::{Experiment, Options};

const CONFIG: &str = r#"
name = "attention"

[data]
source = "fashion-mini"
features = ["whiten"]

[model]
init_scale = 0.3

[optimizer]
kind = "sgld"
steps = 1000
batch_size = 64
"#;

const WIDTH: usize = 16;

/// Treats each row of an image as a token.
struct Attention {
    embed: Linear,
    positions: Tensor,
    query: Linear,
    key: Linear,
    value: Linear,
    classify: Linear,
}

impl Attention {
    /// Every number that training may change comes from `variables`.
    fn new(variables: VarBuilder, image: Shape, outputs: usize) -> candle_core::Result<Self> {
        let tokens = image.channels * image.height;
        let square = |name| linear_no_bias(WIDTH, WIDTH, variables.pp(name));
        Ok(Self {
            embed: linear_no_bias(image.width, WIDTH, variables.pp("embed"))?,
            positions: variables.get((tokens, WIDTH), "positions")?,
            query: square("query")?,
            key: square("key")?,
            value: square("value")?,
            classify: linear(tokens * WIDTH, outputs, variables.pp("classify"))?,
        })
    }
}

impl Module for Attention {
    fn forward(&self, images: &Tensor) -> candle_core::Result<Tensor> {
        let tokens = self.embed.forward(&images.flatten(1, 2)?)?.broadcast_add(&self.positions)?;
        let scores = self.query.forward(&tokens)?.matmul(&self.key.forward(&tokens)?.t()?)?;
        // `softmax_last_dim` would cut the gradient.
        let attention = ops::softmax(&(scores / (WIDTH as f64).sqrt())?, D::Minus1)?;
        let mixed = (attention.matmul(&self.value.forward(&tokens)?)? + tokens)?;
        self.classify.forward(&mixed.flatten_from(1)?)
    }
}

pub fn experiment() -> gengap::Result<Experiment> {
    Ok(Experiment::from_toml(CONFIG)?.module("attention", Attention::new))
}

fn main() -> gengap::Result<()> {
    let plan = std::env::args()
        .skip(1)
        .try_fold(experiment()?, |experiment, change| experiment.set(&change))?
        .plan()?;
    let summaries = plan.run(&Options::new(plan.default_folder()))?;
    for summary in &summaries {
        match summary.bound("sgld-certificate").and_then(|bound| bound.value.zip(bound.measured)) {
            Some((value, measured)) => {
                println!("certified error: at most {value:.3}; test error: {measured:.3}")
            }
            None => println!("no certificate; the run is {}", summary.status),
        }
    }
    println!(
        "The report is {}",
        gengap::report::write(&plan.default_folder(), &summaries)?.page.display()
    );
    Ok(())
}
