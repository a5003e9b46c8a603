//! Fixed maps from one example to its features. None may look at any other example.

use super::examples::Shape;
use super::vision::{GABOR, SCATTERING, deskew};

/// Reads one example and writes its features, both laid out channel, row, column.
pub type Apply = Box<dyn Fn(&[f32], &mut [f32]) + Send + Sync>;

pub struct FeatureMap {
    pub name: &'static str,
    /// The output's shape for an input's, or what the map needs instead.
    pub shape: fn(Shape) -> Result<Shape, &'static str>,
    /// The bound that the map enforces on its output's norm, given the output's shape and any bound
    /// on its input's.
    pub norm: fn(Shape, Option<f64>) -> Option<f64>,
    /// Sets the map up for inputs of one shape. Filters are computed here, once.
    pub build: fn(Shape) -> Apply,
}

pub const CROP: &str = "crop28";
const CROP_SIDE: usize = 28;

pub const MAPS: &[FeatureMap] = &[
    FeatureMap {
        name: CROP,
        shape: cropped,
        norm: |_, input| input,
        build: |from| {
            let to = Shape { height: CROP_SIDE, width: CROP_SIDE, ..from };
            Box::new(move |input, output| crop(input, from, [0, 0], output, to))
        },
    },
    FeatureMap { name: "whiten", shape: Ok, norm: root_of_len, build: |_| Box::new(whiten) },
    FeatureMap {
        name: "unit-norm",
        shape: Ok,
        norm: |_, _| Some(1.0),
        build: |_| Box::new(unit_norm),
    },
    FeatureMap {
        name: "deskew",
        shape: |shape| shape.is_image().then_some(shape).ok_or("images"),
        norm: |_, _| None,
        build: |shape| Box::new(move |input, output| deskew(input, shape, output)),
    },
    FeatureMap {
        name: "gabor",
        shape: |image| GABOR.shape(image),
        norm: root_of_len,
        build: |image| GABOR.build(image),
    },
    FeatureMap {
        name: "scattering",
        shape: |image| SCATTERING.shape(image),
        norm: root_of_len,
        build: |image| SCATTERING.build(image),
    },
];

pub fn find(name: &str) -> Option<&'static FeatureMap> {
    MAPS.iter().find(|map| map.name == name)
}

fn root_of_len(output: Shape, _: Option<f64>) -> Option<f64> {
    Some((output.len() as f64).sqrt())
}

fn cropped(shape: Shape) -> Result<Shape, &'static str> {
    let fits = shape.height.min(shape.width) >= CROP_SIDE;
    fits.then_some(Shape { height: CROP_SIDE, width: CROP_SIDE, ..shape })
        .ok_or("images of at least 28x28")
}

/// Copies the window of shape `to` that lies `shift` down and right of the centre. Outside the
/// image it is zero.
pub fn crop(input: &[f32], from: Shape, shift: [isize; 2], output: &mut [f32], to: Shape) {
    let top = (from.height - to.height) as isize / 2 + shift[0];
    let left = (from.width - to.width) as isize / 2 + shift[1];
    for (index, line) in output.chunks_exact_mut(to.width).enumerate() {
        let channel = index / to.height;
        let row = top + (index % to.height) as isize;
        line.fill(0.0);
        if (0..from.height as isize).contains(&row) {
            let source =
                &input[(channel * from.height + row as usize) * from.width..][..from.width];
            let inside = line.iter_mut().skip((-left).max(0) as usize);
            inside.zip(source.iter().skip(left.max(0) as usize)).for_each(|(to, from)| *to = *from);
        }
    }
}

/// The sum of `term` over `values`, in lanes so that it vectorises.
fn sum(values: &[f32], term: impl Fn(f64) -> f64) -> f64 {
    let (blocks, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for block in blocks {
        lanes.iter_mut().zip(block).for_each(|(lane, &value)| *lane += term(value.into()));
    }
    lanes.iter().sum::<f64>() + rest.iter().map(|&value| term(value.into())).sum::<f64>()
}

fn shift_and_scale(input: &[f32], centre: f64, scale: f64, output: &mut [f32]) {
    output
        .iter_mut()
        .zip(input)
        .for_each(|(to, &from)| *to = ((f64::from(from) - centre) * scale) as f32);
}

fn whiten(input: &[f32], output: &mut [f32]) {
    let len = input.len() as f64;
    let mean = sum(input, |value| value) / len;
    let variance = sum(input, |value| (value - mean) * (value - mean)) / len;
    shift_and_scale(input, mean, variance.max(len.recip()).sqrt().recip(), output);
}

fn unit_norm(input: &[f32], output: &mut [f32]) {
    let norm = sum(input, |value| value * value).sqrt();
    shift_and_scale(input, 0.0, if norm > 0.0 { norm.recip() } else { 0.0 }, output);
}
