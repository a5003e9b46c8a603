//! What happens to one input on its way to the model: a crop, then any randomization, then the
//! other feature maps.

use std::mem::swap;

use rand::seq::SliceRandom;
use rand_distr::{Distribution, StandardNormal};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::examples::Shape;
use super::features::{self, Apply, CROP, FeatureMap};
use crate::base::error::{Error, Result, nearest};
use crate::base::memory;
use crate::base::random::Stream;

/// How far a random crop moves an image that no `crop28` leaves a margin around.
const SHIFT: usize = 2;
/// About how many values a thread maps at a time.
const PIECE: usize = 1 << 16;

/// The input randomizations of Zhang et al. (2017).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Inputs {
    True,
    /// One permutation for all examples.
    ShuffledPixels,
    /// A permutation for each example.
    RandomPixels,
    Gaussian,
}

/// All that decides a [`Pipeline`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// Before any map.
    pub shape: Shape,
    pub features: Vec<String>,
    pub inputs: Inputs,
    /// Of the randomization, or 0 with none.
    pub seed: u64,
    /// The mean and standard deviation of Gaussian inputs.
    pub moments: [f32; 2],
}

struct Stage {
    map: &'static FeatureMap,
    input: Shape,
    output: Shape,
}

impl Recipe {
    fn stages(&self) -> Result<Vec<Stage>> {
        let mut shape = self.shape;
        let stage = |name: &String| {
            let map = features::find(name).ok_or_else(|| {
                let closest =
                    nearest(name, features::MAPS.iter().map(|map| map.name)).unwrap_or_default();
                Error::Input(format!(
                    "there is no feature map `{name}`; the nearest is `{closest}`"
                ))
            })?;
            let input = shape;
            shape = (map.shape)(input)
                .map_err(|needs| Error::Input(format!("{name} needs {needs}, not {input}")))?;
            Ok(Stage { map, input, output: shape })
        };
        self.features.iter().map(stage).collect()
    }

    /// The shape of the finished features, and the bound that the maps enforce on their norm.
    pub fn output(&self) -> Result<(Shape, Option<f64>)> {
        let after = |(_, norm), stage: &Stage| (stage.output, (stage.map.norm)(stage.output, norm));
        Ok(self.stages()?.iter().fold((self.shape, None), after))
    }

    pub fn build(&self) -> Result<Pipeline> {
        let stages = self.stages()?;
        let crop = stages.first().filter(|stage| stage.map.name == CROP);
        let window = crop.map_or(self.shape, |crop| crop.output);
        let stream = Stream::new(self.seed, "inputs");
        let mut permutation = Vec::new();
        if self.inputs == Inputs::ShuffledPixels {
            permutation.extend(0..window.len());
            permutation.shuffle(&mut stream.rng());
        }
        let maps = stages[usize::from(crop.is_some())..].iter();
        Ok(Pipeline {
            recipe: self.clone(),
            window,
            output: self.output()?.0,
            stream,
            permutation,
            maps: maps.map(|stage| ((stage.map.build)(stage.input), stage.output.len())).collect(),
        })
    }
}

pub struct Pipeline {
    recipe: Recipe,
    /// The shape after a leading crop.
    window: Shape,
    pub output: Shape,
    stream: Stream,
    permutation: Vec<usize>,
    /// Each with the length of its output.
    maps: Vec<(Apply, usize)>,
}

/// Room for an example between stages.
pub type Scratch = [Vec<f32>; 2];

impl Pipeline {
    /// Where a random crop lies, from the centre, for a uniformly random `choice`.
    pub fn shift(&self, choice: u64) -> [isize; 2] {
        let along = |side: usize, kept: usize, choice: u32| {
            let margin = if side > kept { side - kept } else { 2 * SHIFT };
            (choice as usize % (margin + 1)) as isize - (margin / 2) as isize
        };
        let from = self.recipe.shape;
        let to = self.window;
        [
            along(from.height, to.height, choice as u32),
            along(from.width, to.width, (choice >> 32) as u32),
        ]
    }

    /// The features of `rows`, whose inputs `read` writes a piece at a time.
    pub fn apply_all(
        &self,
        rows: &[u32],
        read: impl Fn(&[u32], &mut [f32]) -> Result<()> + Sync,
    ) -> Result<Vec<f32>> {
        let from = self.recipe.shape.len();
        let to = self.output.len();
        let piece = PIECE.div_ceil(from);
        memory::require(
            format_args!("holding {} examples of {to} values", rows.len()),
            4.0 * (rows.len() * to) as f64,
        )?;
        let mut features = vec![0.0; rows.len() * to];
        gengap_kernel::buffer::ask_for_huge_pages(&mut features);
        let pieces = rows.par_chunks(piece).zip(features.par_chunks_mut(piece * to));
        pieces.try_for_each_init(
            <(Vec<f32>, Scratch)>::default,
            |(inputs, scratch), (rows, outputs)| {
                inputs.resize(rows.len() * from, 0.0);
                read(rows, inputs)?;
                for ((&row, input), output) in
                    rows.iter().zip(inputs.chunks_exact(from)).zip(outputs.chunks_exact_mut(to))
                {
                    self.apply(input, row, [0, 0], scratch, output);
                }
                Ok::<_, Error>(())
            },
        )?;
        Ok(features)
    }

    /// Writes the features of the example that is row `row` of its source.
    pub fn apply(
        &self,
        input: &[f32],
        row: u32,
        shift: [isize; 2],
        scratch: &mut Scratch,
        output: &mut [f32],
    ) {
        let [current, next] = scratch;
        current.resize(self.window.len(), 0.0);
        if self.window == self.recipe.shape && shift == [0, 0] {
            current.copy_from_slice(input);
        } else {
            features::crop(input, self.recipe.shape, shift, current, self.window);
        }
        match self.recipe.inputs {
            Inputs::True => {}
            Inputs::ShuffledPixels => {
                next.clear();
                next.extend(self.permutation.iter().map(|&from| current[from]));
                swap(current, next);
            }
            Inputs::RandomPixels => current.shuffle(&mut self.stream.at(0, row.into())),
            Inputs::Gaussian => {
                let [mean, deviation] = self.recipe.moments;
                let mut rng = self.stream.at(0, row.into());
                current.fill_with(|| {
                    mean + deviation * Distribution::<f32>::sample(&StandardNormal, &mut rng)
                });
            }
        }
        for (map, len) in &self.maps {
            next.resize(*len, 0.0);
            map(current, next);
            swap(current, next);
        }
        output.copy_from_slice(current);
    }
}
