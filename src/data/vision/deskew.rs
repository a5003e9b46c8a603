//! Centres a bright shape on a dark ground, stands it upright and brings it to one size, all by its
//! moments.

use crate::data::examples::Shape;

/// The standard deviations that the shape is brought to, as shares of the image's height and width.
const SPREAD: [f32; 2] = [0.23, 0.18];
/// How far the width is set for itself rather than in step with the height. At 1 a thin stroke
/// would become a block.
const OWN_WIDTH: f32 = 0.6;

pub fn deskew(input: &[f32], shape: Shape, output: &mut [f32]) {
    let Shape { height, width, .. } = shape;
    let middle = [height, width].map(|side| (side - 1) as f32 / 2.0);
    let place = |row: usize, column: usize| [row as f32 - middle[0], column as f32 - middle[1]];
    let mut sums = [0.0; 6];
    for (line, values) in input.chunks_exact(width).enumerate() {
        for (column, &ink) in values.iter().enumerate().filter(|&(_, &ink)| ink > 0.0) {
            let [y, x] = place(line % height, column);
            for (sum, term) in sums.iter_mut().zip(&[1.0, y, x, y * y, x * y, x * x]) {
                *sum += ink * term;
            }
        }
    }
    let [_, centre_y, centre_x, yy, xy, xx] = sums.map(|sum| sum / sums[0].max(f32::MIN_POSITIVE));
    // A pixel has an extent of its own, which also keeps a single row or column from being
    // stretched without limit.
    let variance_y = (yy - centre_y * centre_y).max(0.0) + 1.0 / 12.0;
    let slant = (xy - centre_x * centre_y) / variance_y;
    let variance_x = (xx - centre_x * centre_x - slant * slant * variance_y).max(0.0) + 1.0 / 12.0;
    let step_y = variance_y.sqrt() / (SPREAD[0] * height as f32);
    let step_x = step_y * (variance_x.sqrt() / (SPREAD[1] * width as f32) / step_y).powf(OWN_WIDTH);

    for (line, values) in output.chunks_exact_mut(width).enumerate() {
        let plane = &input[line / height * shape.pixels()..][..shape.pixels()];
        for (column, value) in values.iter_mut().enumerate() {
            let [y, x] = place(line % height, column);
            let from = [
                middle[0] + centre_y + step_y * y,
                middle[1] + centre_x + step_x * x + slant * step_y * y,
            ];
            *value = interpolated(plane, shape, from);
        }
    }
}

/// Bilinear, and zero outside the image.
fn interpolated(plane: &[f32], shape: Shape, place: [f32; 2]) -> f32 {
    if !(place[0] > -1.0
        && place[1] > -1.0
        && place[0] < shape.height as f32
        && place[1] < shape.width as f32)
    {
        return 0.0;
    }
    // Counted from 1, so that a cast rounds down.
    let split = |at: f32| (at as i32, at - at as i32 as f32);
    let (row, down) = split(place[0] + 1.0);
    let (column, right) = split(place[1] + 1.0);
    let pixel = |row: i32, column: i32| {
        let row = (row - 1) as usize;
        let column = (column - 1) as usize;
        if row < shape.height && column < shape.width {
            plane[row * shape.width + column]
        } else {
            0.0
        }
    };
    let across = |row| (1.0 - right) * pixel(row, column) + right * pixel(row, column + 1);
    (1.0 - down) * across(row) + down * across(row + 1)
}
