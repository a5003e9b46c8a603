//! Folders of PNG and JPEG images.

use image::{DynamicImage, ImageFormat, Luma, Rgb, Rgba};

use super::*;

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// Of 3 by 2 pixels, whose red counts up from `first` along the rows.
fn counting(first: u8) -> Vec<u8> {
    let pixel = |x: u32, y: u32| Rgb([first + (3 * y + x) as u8, 100, 200]);
    encoded(image::RgbImage::from_fn(3, 2, pixel), ImageFormat::Png)
}

fn bytes_of(examples: &Examples, row: usize) -> Vec<u8> {
    examples.input(row).iter().map(|input| (input * 255.0).round() as u8).collect()
}

#[test]
fn subfolders_are_classes_and_pixels_keep_their_places() {
    let folder = Folder::new();
    folder.file("set/dog/a.PNG", counting(0));
    folder.file("set/cat/inner/named-wrongly.jpg", counting(10));
    for litter in ["cat/._a.png", "cat/Thumbs.db", ".ipynb_checkpoints/a.png", "README.txt"] {
        folder.file(&format!("set/{litter}"), "no image");
    }
    let source = folder.path().join("set");
    let loaded = load(&source, "test_fraction = 0.0");
    assert_eq!(*loaded.facts.classes, ["cat", "dog"]);
    assert_eq!(loaded.train().targets, [0.0, 1.0]);
    assert_eq!(
        bytes_of(loaded.train(), 0),
        [[10, 11, 12, 13, 14, 15], [100; 6], [200; 6]].concat()
    );
    loaded.assert_note("passed over 1 files");
    let (examples, files) = loaded.preprocessing().examples(source.to_str().unwrap()).unwrap();
    assert!(examples.inputs == loaded.train().inputs && files[1].ends_with("dog/a.PNG"));
}

#[test]
fn mixed_images_get_one_size_and_a_test_folder_is_the_test_set() {
    let folder = Folder::new();
    let grey = image::GrayImage::from_pixel(50, 9, Luma([80]));
    let clear = image::RgbaImage::from_pixel(7, 7, Rgba([255, 0, 0, 0]));
    folder.file("set/train/a/1.jpeg", encoded(grey, ImageFormat::Jpeg));
    folder.file("set/train/b/1.png", encoded(clear, ImageFormat::Png));
    folder.file("set/test/b/1.png", counting(0));
    let source = folder.path().join("set");
    assert_eq!(load(&source, "").facts.shape, Shape { channels: 3, height: 32, width: 32 });
    let loaded = load(&source, "image_size = [4, 5]");
    assert_eq!([0, 1].map(|row| bytes_of(loaded.train(), row)), [[80; 60], [128; 60]]);
    assert_eq!(loaded.test().targets, [1.0]);
}

#[test]
fn no_image_is_lost_without_a_word() {
    for (name, content, words) in [
        ("a/2.webp", counting(0), "WEBP"),
        ("loose.png", counting(0), "has no class"),
        ("a/cut.png", counting(0)[..50].to_vec(), "cut.png is not a whole"),
    ] {
        let folder = Folder::new();
        folder.file("set/a/1.png", counting(0));
        folder.file("set/b/1.png", counting(1));
        folder.file(&format!("set/{name}"), content);
        assert_refused(folder.path().join("set"), "", &[words]);
    }
}
