//! Tests of the image features, on pictures whose answers are known.

use std::f32::consts::PI;

use super::filters::Filters;
use super::stack::{DEPTH, Pooling, Stack};
use crate::data::Shape;
use crate::data::features::find;

fn picture(shape: Shape, pixel: impl Fn(usize, f32, f32) -> f32) -> Vec<f32> {
    let at = |index| {
        pixel(
            index / shape.pixels(),
            (index / shape.width % shape.height) as f32,
            (index % shape.width) as f32,
        )
    };
    (0..shape.len()).map(at).collect()
}

fn mapped(name: &str, shape: Shape, image: &[f32]) -> Vec<f32> {
    let map = find(name).unwrap();
    let mut output = vec![f32::NAN; (map.shape)(shape).unwrap().len()];
    (map.build)(shape)(image, &mut output);
    output
}

fn distance(one: &[f32], other: &[f32]) -> f32 {
    one.iter().zip(other).map(|(one, other)| (one - other).powi(2)).sum::<f32>().sqrt()
}

#[test]
fn a_grating_excites_its_own_orientation_whatever_its_phase_and_brightness() {
    let shape = Shape { channels: 1, height: 11, width: 13 };
    for orientation in 0..DEPTH {
        let (sin, cos) = (PI * orientation as f32 / DEPTH as f32).sin_cos();
        let grating = picture(shape, |_, y, x| 5.0 + (2.0 * (x * cos + y * sin)).cos());
        let modulus = Filters::new().apply(&Stack::repeating(grating.into_iter(), 13), 0).modulus;
        for pixel in &modulus.pixels[5 * 13 + 3..5 * 13 + 10] {
            // A unit wave is two complex ones of size 1/2, and the filter passes one.
            assert!((pixel[orientation] - 0.5).abs() < 0.05, "{pixel:?}");
            assert!(pixel[(orientation + DEPTH / 2) % DEPTH] < 0.02, "{pixel:?}");
        }
    }
}

#[test]
fn pooling_a_ramp_gives_its_height_at_each_inner_cell() {
    let ramp = picture(Shape { channels: 1, height: 20, width: 30 }, |_, y, x| y + 100.0 * x);
    let pooled =
        Pooling::new([20, 30], [5, 5], 0.45).apply(&Stack::repeating(ramp.into_iter(), 30));
    assert!((pooled.pixels[2 * 5 + 1][3] - (9.5 + 100.0 * 8.5)).abs() < 0.01);
}

#[test]
fn any_image_gets_finite_features_within_the_declared_norm() {
    for (channels, height, width) in [(1, 8, 8), (3, 32, 32), (4, 9, 101), (1, 200, 41)] {
        let shape = Shape { channels, height, width };
        let busy = picture(shape, |channel, y, x| (channel as f32 + y * y + 0.7 * x).sin().abs());
        let dot = picture(shape, |_, y, x| f32::from(y + x == 0.0));
        for name in ["gabor", "scattering"] {
            for (image, least) in [(&busy, 0.99), (&dot, 0.0), (&vec![0.0; shape.len()], 0.0)] {
                let features = mapped(name, shape, image);
                let limit =
                    (find(name).unwrap().norm)(Shape::flat(features.len()), None).unwrap() as f32;
                let norm = distance(&features, &vec![0.0; features.len()]);
                assert!(
                    least * limit <= norm && norm <= limit,
                    "{name} on {shape}: {norm} against {limit}"
                );
                assert!(
                    mapped("deskew", shape, image)
                        .iter()
                        .all(|value| (0.0..=1.001).contains(value))
                );
            }
        }
    }
}

#[test]
fn colours_of_equal_brightness_are_told_apart() {
    let shape = Shape { channels: 3, height: 32, width: 32 };
    let disc = |colour: usize| {
        let inside =
            |channel, y: f32, x: f32| channel == colour && (y - 15.0).hypot(x - 15.0) < 9.0;
        mapped(
            "scattering",
            shape,
            &picture(shape, |channel, y, x| 0.3 + 0.3 * f32::from(inside(channel, y, x))),
        )
    };
    let [red, green, blue] = [0, 1, 2].map(disc);
    let norm = (red.len() as f32).sqrt();
    assert!(
        [distance(&red, &green), distance(&red, &blue), distance(&green, &blue)]
            .iter()
            .all(|&far| far > 0.1 * norm)
    );
}

#[test]
fn deskewing_undoes_a_shift_a_slant_and_a_change_of_size() {
    let shape = Shape { channels: 1, height: 40, width: 40 };
    let blob = |top: f32, slant: f32, size: f32| {
        picture(shape, |_, y, x| {
            let down = (y - top) / size;
            let across = (x - 19.0 - slant * (y - top)) / size;
            (-(down * down + 4.0 * across * across) / 2.0).exp()
        })
    };
    let plain = blob(20.0, 0.0, 5.0);
    let moved = blob(15.0, 0.6, 3.5);
    let upright = mapped("deskew", shape, &plain);
    assert!(distance(&upright, &mapped("deskew", shape, &moved)) < 0.1 * distance(&plain, &moved));
    assert!(upright[19 * 40 + 19] > 0.95);
}
