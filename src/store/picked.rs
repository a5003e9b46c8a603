//! What a run picked: `picked.csv`, and `picked.png` with some of the images.

use std::fmt::Write;
use std::io;

use image::codecs::png::{PngDecoder, PngEncoder};
use image::{ExtendedColorType, ImageDecoder, ImageEncoder};

use crate::data::{Dataset, Shape};
use crate::train::Pick;

/// The gallery has a row for each of the first classes, with some of its picks in their order.
pub const GALLERY_CLASSES: usize = 20;
pub const GALLERY_COLUMNS: usize = 24;
/// A larger image is thinned out to at most this many pixels a side.
const LARGEST_SIDE: usize = 64;
/// Round each image, in pixels. It is coloured if label noise changed the label.
const FRAME: usize = 2;
const CORRUPTED: [u8; 3] = [0xD5, 0x5E, 0x00];

fn is_corrupted(pick: &Pick, data: &Dataset) -> bool {
    let clean = data.clean_train_targets.as_ref();
    clean.is_some_and(|clean| clean[pick.place as usize] as u32 != pick.class)
}

pub(super) fn table(picks: &[Pick], data: &Dataset) -> String {
    let mut text = String::from("row,step,margin,class,corrupted\n");
    for pick @ Pick { place, class, step, margin } in picks {
        let row = data.source_rows[*place as usize];
        let corrupted = u8::from(is_corrupted(pick, data));
        writeln!(text, "{row},{step},{margin:?},{class},{corrupted}").expect("a string has room");
    }
    text
}

/// A PNG file. `None` unless the model reads images, and some were picked.
pub(super) fn gallery(
    picks: &[Pick],
    data: &Dataset,
    classes: usize,
) -> io::Result<Option<Vec<u8>>> {
    let examples = &data.train.examples;
    let shape = examples.shape;
    if !shape.is_image() || picks.is_empty() {
        return Ok(None);
    }
    let stride = shape.height.max(shape.width).div_ceil(LARGEST_SIDE);
    let [cell_height, cell_width] =
        [shape.height, shape.width].map(|side| side.div_ceil(stride) + 2 * FRAME);
    let classes = classes.min(GALLERY_CLASSES);
    let width = GALLERY_COLUMNS * cell_width;
    let mut pixels = vec![[u8::MAX; 3]; classes * cell_height * width];
    for (class, band) in pixels.chunks_exact_mut(cell_height * width).enumerate() {
        let of_class: Vec<&Pick> =
            picks.iter().filter(|pick| pick.class as usize == class).collect();
        let shown = of_class.len().min(GALLERY_COLUMNS);
        for column in 0..shown {
            let pick = of_class[column * of_class.len() / shown];
            let image = colours(examples.input(pick.place as usize), shape, stride);
            let mut rows = image.chunks_exact(cell_width - 2 * FRAME);
            for (row, line) in band.chunks_exact_mut(width).enumerate() {
                let cell = &mut line[column * cell_width..][..cell_width];
                if is_corrupted(pick, data) {
                    cell.fill(CORRUPTED);
                }
                if row >= FRAME
                    && let Some(row) = rows.next()
                {
                    cell[FRAME..][..row.len()].copy_from_slice(row);
                }
            }
        }
    }
    let mut bytes = Vec::new();
    let size = [width, classes * cell_height].map(|side| side as u32);
    PngEncoder::new(&mut bytes)
        .write_image(pixels.as_flattened(), size[0], size[1], ExtendedColorType::Rgb8)
        .map_err(io::Error::other)?;
    Ok(Some(bytes))
}

/// Every `stride`th pixel of `image`, from black at its least value to white at its largest.
fn colours(image: &[f32], shape: Shape, stride: usize) -> Vec<[u8; 3]> {
    let least = image.iter().copied().fold(f32::MAX, f32::min);
    let range = image.iter().copied().fold(f32::MIN, f32::max) - least;
    let channels = if shape.channels == 3 { [0, 1, 2] } else { [0; 3] };
    let colour = |pixel: usize| {
        channels.map(|channel| {
            (255.0 * (image[channel * shape.pixels() + pixel] - least) / range) as u8
        })
    };
    let rows = (0..shape.height).step_by(stride);
    rows.flat_map(|row| {
        (0..shape.width).step_by(stride).map(move |column| row * shape.width + column)
    })
    .map(colour)
    .collect()
}

/// The width and the height of a gallery.
pub fn size_of_gallery(bytes: &[u8]) -> io::Result<[u32; 2]> {
    let decoder = PngDecoder::new(io::Cursor::new(bytes)).map_err(io::Error::other)?;
    Ok(decoder.dimensions().into())
}
