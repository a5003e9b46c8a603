//! Reads PNG and JPEG files from a folder that has a subfolder for each class.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Limits};
use rayon::prelude::*;

use super::Rows;
use crate::base::error::{AtPath, Error, Result, bad_input};
use crate::base::memory;
use crate::data::Shape;
use crate::data::texts::Texts;
use crate::data::values::{Values, check_size};

const READ: [&str; 4] = ["png", "jpg", "jpeg", "jfif"];
/// Passing over these would lose examples without a word.
const UNREAD: [&str; 11] =
    ["avif", "bmp", "dcm", "gif", "heic", "heif", "pgm", "ppm", "tif", "tiff", "webp"];
/// The folders that may hold a test set beside `train`, the likeliest first.
const TEST_PARTS: [&str; 5] = ["test", "testing", "val", "valid", "validation"];
const TRAINING_PARTS: [&str; 2] = ["train", "training"];
/// Images that share one size keep it, up to this side. Others get the usual side.
const LARGEST_KEPT_SIDE: usize = 64;
const USUAL_SIDE: usize = 32;
/// Deeper folders can only be links that go round in a circle.
const MOST_DEPTH: usize = 16;
/// What a pixel can take while it is decoded, turned and resized.
const BYTES_PER_PIXEL: f64 = 32.0;

/// Reads the classes of `folder`, at `size` if that is given, as height and width.
pub fn read(folder: &Path, size: Option<[usize; 2]>) -> Result<Rows> {
    let mut listing = Listing::default();
    let part = |names: &[&str]| -> Result<Option<PathBuf>> {
        let entries = entries(folder)?;
        let called =
            |name: &&str| entries.iter().find(|entry| name_of(entry).eq_ignore_ascii_case(name));
        // A class may be called `train` too, but it holds images and no classes.
        let holds_folders = |part: &&PathBuf| {
            self::entries(part).is_ok_and(|inner| inner.iter().any(|it| it.is_dir()))
        };
        Ok(names.iter().filter_map(called).find(holds_folders).cloned())
    };
    let mut test_from = None;
    let mut notes = Vec::new();
    if let Some(training) = part(&TRAINING_PARTS)? {
        listing.add_classes(&training)?;
        let mut note = format!("the training images are those in `{}`", name_of(&training));
        if let Some(test) = part(&TEST_PARTS)? {
            test_from = Some(listing.files.len());
            listing.add_classes(&test)?;
            note += &format!(", and the test images those in `{}`", name_of(&test));
        }
        notes.push(note + "; no other folder is read");
    } else {
        listing.add_classes(folder)?;
    }
    if listing.files.is_empty() {
        bad_input!(
            "{} holds no data set; it needs a subfolder of PNG or JPEG images for each class, or \
             the files of MNIST or CIFAR",
            folder.display()
        );
    }
    if let Some(first) = listing.others.first() {
        let count = listing.others.len();
        notes.push(format!(
            "passed over {count} files that are no images, such as {}",
            first.display()
        ));
    }
    let shapes = shapes_of(&listing.files)?;
    let first = shapes[0];
    let has_size = |[height, width]: [usize; 2]| {
        shapes.iter().all(|shape| (shape.height, shape.width) == (height, width))
    };
    let own = [first.height, first.width];
    let keeps_own = has_size(own) && first.height.max(first.width) <= LARGEST_KEPT_SIDE;
    let [height, width] = size.unwrap_or(if keeps_own { own } else { [USUAL_SIDE; 2] });
    if !has_size([height, width]) {
        notes.push(format!("the images are brought to {height}x{width}; data.image_size decides"));
    }
    let channels = shapes.iter().map(|shape| shape.channels).max().unwrap_or(1);
    let mut rows = decode_all(listing.files, &shapes, Shape { channels, height, width })?;
    rows.label.texts = Some(Box::new(listing.classes));
    Ok(Rows { labels: listing.labels, test_from, notes, ..rows })
}

/// Reads the image at `path`, or all those under it, in the `shape` that a run learnt from.
pub fn read_new(path: &Path, shape: Shape) -> Result<Rows> {
    if ![1, 3].contains(&shape.channels) {
        bad_input!("the run learnt from images of {shape}, which PNG and JPEG do not hold");
    }
    let mut listing = Listing::default();
    if path.is_dir() {
        listing.add(path, 0)?;
    } else {
        listing.files.push(path.to_owned());
    }
    let shapes = shapes_of(&listing.files)?;
    decode_all(listing.files, &shapes, shape)
}

#[derive(Default)]
struct Listing {
    files: Vec<PathBuf>,
    labels: Vec<f64>,
    classes: Texts,
    others: Vec<PathBuf>,
}

impl Listing {
    fn add_classes(&mut self, folder: &Path) -> Result<()> {
        for entry in entries(folder)? {
            self.add(&entry, 0)?;
            if self.files.len() == self.labels.len() {
                continue;
            } else if !entry.is_dir() {
                bad_input!(
                    "{} has no class; put it in a subfolder that is named for one",
                    entry.display()
                );
            }
            self.labels.resize(self.files.len(), self.classes.number(&name_of(&entry)) as f64);
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, depth: usize) -> Result<()> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if depth > MOST_DEPTH {
            bad_input!(
                "{} is over {MOST_DEPTH} folders deep; does a link lead back?",
                path.display()
            );
        } else if path.is_dir() {
            return entries(path)?.iter().try_for_each(|entry| self.add(entry, depth + 1));
        } else if UNREAD.contains(&&*extension) {
            bad_input!(
                "{} is a {} image, which gengap does not read; convert it to PNG or JPEG",
                path.display(),
                extension.to_uppercase()
            );
        }
        let list = if READ.contains(&&*extension) { &mut self.files } else { &mut self.others };
        list.push(path.to_owned());
        Ok(())
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// What is in `folder`, by name, without what file managers hide there.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).reading(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<std::io::Result<Vec<_>>>().reading(folder)?;
    let is_hidden = |name: &str| {
        name.starts_with('.') || ["__MACOSX", "Thumbs.db", "desktop.ini"].contains(&name)
    };
    paths.retain(|path| !is_hidden(&name_of(path)));
    paths.sort();
    Ok(paths)
}

/// Many files that end in `.jpg` hold a PNG, so the content decides.
fn decoder(path: &Path) -> ImageResult<impl ImageDecoder + use<>> {
    let mut reader = ImageReader::new(BufReader::new(File::open(path)?)).with_guessed_format()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(1 << 26);
    reader.limits(limits);
    reader.into_decoder()
}

fn unreadable(path: &Path, problem: image::ImageError) -> Error {
    Error::Input(format!("{} is not a whole PNG or JPEG image: {problem}", path.display()))
}

/// From the headers alone.
fn shapes_of(files: &[PathBuf]) -> Result<Vec<Shape>> {
    let shape = |path: &PathBuf| {
        let decoder = decoder(path).map_err(|problem| unreadable(path, problem))?;
        let (width, height) = decoder.dimensions();
        let channels = if decoder.color_type().has_color() { 3 } else { 1 };
        Ok(Shape { channels, height: height as usize, width: width as usize })
    };
    // In two steps, so that the error is always that of the first bad file.
    files.par_iter().map(shape).collect::<Vec<_>>().into_iter().collect()
}

fn decode_all(files: Vec<PathBuf>, own_shapes: &[Shape], shape: Shape) -> Result<Rows> {
    check_size("the images", files.len(), shape.len())?;
    let bytes = files.len() * shape.len();
    memory::require(format_args!("{} images of {shape}", files.len()), bytes as f64)?;
    if let Some((path, own)) = files.iter().zip(own_shapes).max_by_key(|(_, own)| own.pixels()) {
        let at_once = rayon::current_num_threads().min(files.len());
        let decoding = BYTES_PER_PIXEL * own.pixels() as f64 * at_once as f64;
        memory::require(format_args!("{}, of {own},", path.display()), decoding + bytes as f64)?;
    }
    let mut pixels = vec![0; bytes];
    let each = files.par_iter().zip(pixels.par_chunks_exact_mut(shape.len()));
    let failure = each.find_map_first(|(path, pixels)| {
        decode(path, shape, pixels).err().map(|problem| unreadable(path, problem))
    });
    let labels = vec![f64::NAN; files.len()];
    failure.map_or(Ok(Rows { files, ..Rows::new(shape, Values::Pixels(pixels), labels) }), Err)
}

/// Writes the image upright, stretched to `shape`, and one channel after another.
fn decode(path: &Path, shape: Shape, pixels: &mut [u8]) -> ImageResult<()> {
    let mut decoder = decoder(path)?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    if image.color().has_alpha() {
        image = on_grey(image);
    }
    let image = image.resize_exact(shape.width as u32, shape.height as u32, FilterType::Triangle);
    let mixed = if shape.channels == 1 {
        image.into_luma8().into_raw()
    } else {
        image.into_rgb8().into_raw()
    };
    for (channel, plane) in pixels.chunks_exact_mut(shape.pixels()).enumerate() {
        let values = mixed[channel..].iter().step_by(shape.channels);
        plane.iter_mut().zip(values).for_each(|(pixel, &value)| *pixel = value);
    }
    Ok(())
}

/// A drawing on nothing may be in black or in white, and both show on grey.
fn on_grey(image: DynamicImage) -> DynamicImage {
    let mut image = image.into_rgba8();
    for pixel in image.pixels_mut() {
        let cover = u32::from(pixel[3]);
        pixel.0 =
            pixel.0.map(|value| ((u32::from(value) * cover + 128 * (255 - cover)) / 255) as u8);
    }
    DynamicImage::from(image).into_rgb8().into()
}
