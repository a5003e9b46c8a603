//! Scores an image together with fixed copies of it, whichever engine runs the model.

use super::{Block, Engine, Measured, State};
use crate::base::error::Result;
use crate::data::Shape;
use crate::model::View;

/// Copies are made of about this many values at a time.
const PIECE: usize = 1 << 20;

pub struct Viewed {
    engine: Box<dyn Engine>,
    shape: Shape,
    /// For each view, the pixel that each of its own is taken from.
    sources: Vec<Vec<usize>>,
}

impl Viewed {
    pub fn new(engine: Box<dyn Engine>, shape: Shape, views: &[View]) -> Self {
        let Shape { height, width, .. } = shape;
        let source = |view: View, pixel: usize| {
            let row = pixel / width;
            let column = pixel % width;
            // An edge that a move uncovers stays as it was.
            match view {
                View::Flip => row * width + width - 1 - column,
                View::Left => row * width + (column + 1).min(width - 1),
                View::Right => row * width + column.saturating_sub(1),
                View::Up => (row + 1).min(height - 1) * width + column,
                View::Down => row.saturating_sub(1) * width + column,
            }
        };
        let sources = views
            .iter()
            .map(|&view| (0..shape.pixels()).map(|pixel| source(view, pixel)).collect());
        Self { engine, shape, sources: sources.collect() }
    }
}

impl Engine for Viewed {
    fn run(&mut self, block: &Block, measured: &mut Measured) -> Result<()> {
        self.engine.run(block, measured)
    }

    /// The mean over the image and its views, which names the class that their sum does.
    fn outputs(&mut self, inputs: &[f32]) -> Result<Vec<f32>> {
        let mut means = Vec::new();
        let mut copies = Vec::new();
        for inputs in inputs.chunks(PIECE.next_multiple_of(self.shape.len())) {
            let mut sums = self.engine.outputs(inputs)?;
            for sources in &self.sources {
                copies.clear();
                for plane in inputs.chunks_exact(self.shape.pixels()) {
                    copies.extend(sources.iter().map(|&pixel| plane[pixel]));
                }
                let scores = self.engine.outputs(&copies)?;
                sums.iter_mut().zip(scores).for_each(|(sum, score)| *sum += score);
            }
            means.extend(sums.iter().map(|sum| sum / (1 + self.sources.len()) as f32));
        }
        Ok(means)
    }

    fn state(&self) -> Result<State> {
        self.engine.state()
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.engine.restore(state)
    }
}
