//! Reads folders of images in MNIST's IDX layout and in CIFAR's binary and Python ones.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Rows, pickle};
use crate::base::error::{AtPath, Result, bad_input};
use crate::base::memory;
use crate::data::Shape;
use crate::data::files::{self, Bytes};
use crate::data::values::{Values, check_size};

pub const IDX_FILES: [&str; 4] = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
];
const CIFAR10_FILES: [&str; 6] = [
    "data_batch_1.bin",
    "data_batch_2.bin",
    "data_batch_3.bin",
    "data_batch_4.bin",
    "data_batch_5.bin",
    "test_batch.bin",
];
const CIFAR10_PICKLES: [&str; 6] =
    ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"];

#[derive(Clone, Copy)]
enum Packing {
    Idx,
    Binary { classes: u8 },
    Pickled { classes: u8, label_key: &'static str },
}

/// Each layout's files, with the test set's last.
const LAYOUTS: [(&[&str], Packing); 5] = [
    (&IDX_FILES, Packing::Idx),
    (&CIFAR10_FILES, Packing::Binary { classes: 10 }),
    (&["train.bin", "test.bin"], Packing::Binary { classes: 100 }),
    (&CIFAR10_PICKLES, Packing::Pickled { classes: 10, label_key: "labels" }),
    (&["train", "test"], Packing::Pickled { classes: 100, label_key: "fine_labels" }),
];

/// The folders that archives and torchvision put the files in.
const INNER_FOLDERS: [&str; 8] = [
    "raw",
    "MNIST/raw",
    "FashionMNIST/raw",
    "KMNIST/raw",
    "cifar-10-batches-bin",
    "cifar-10-batches-py",
    "cifar-100-binary",
    "cifar-100-python",
];

const CIFAR: Shape = Shape { channels: 3, height: 32, width: 32 };

/// The file that is called `name` in `folder`, under any of the names that unpackers leave.
pub fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    let names = [name.to_owned(), name.replace("-idx", ".idx")];
    let spellings = names
        .iter()
        .flat_map(|name| [name.clone(), format!("{name}.gz"), format!("{name}/{name}")]);
    spellings.map(|name| folder.join(name)).find(|path| path.is_file())
}

fn layout_of(folder: &Path) -> Option<(&'static [&'static str], Packing)> {
    LAYOUTS.into_iter().find(|(names, _)| names.iter().any(|name| find(folder, name).is_some()))
}

/// `folder` if it has a set's files, and otherwise the folders inside it that have.
fn holders(folder: &Path) -> Vec<PathBuf> {
    match layout_of(folder) {
        Some(_) => vec![folder.to_owned()],
        None => INNER_FOLDERS
            .iter()
            .map(|inner| folder.join(inner))
            .filter(|inner| layout_of(inner).is_some())
            .collect(),
    }
}

/// Whether `folder` has, or holds a folder that has, any file of one of these layouts.
pub fn recognises(folder: &Path) -> bool {
    !holders(folder).is_empty()
}

pub fn innermost(folder: &Path) -> PathBuf {
    holders(folder).into_iter().next().unwrap_or_else(|| folder.to_owned())
}

pub fn is_complete(folder: &Path) -> bool {
    let folder = innermost(folder);
    layout_of(&folder)
        .is_some_and(|(names, _)| names.iter().all(|name| find(&folder, name).is_some()))
}

pub fn read_folder(folder: &Path) -> Result<Rows> {
    if let [one, other, ..] = &*holders(folder) {
        bad_input!(
            "both {} and {} hold a data set; name one of them",
            one.display(),
            other.display()
        );
    }
    let folder = innermost(folder);
    let Some((names, packing)) = layout_of(&folder) else {
        let firsts = LAYOUTS.map(|(names, _)| names[0]).join(", ");
        bad_input!("{} holds no IDX or CIFAR data set: it has none of {firsts}", folder.display())
    };
    let open = |name: &&str| match find(&folder, name) {
        Some(path) => Ok((files::open(&path)?, path)),
        None => bad_input!(
            "{} has no {name}; it needs {}, gzipped or not",
            folder.display(),
            names.join(", ")
        ),
    };
    let files = names.iter().map(open).collect::<Result<_>>()?;
    match packing {
        Packing::Idx => read_idx(files),
        Packing::Binary { classes } => read_cifar(files, classes, None),
        Packing::Pickled { classes, label_key } => read_cifar(files, classes, Some(label_key)),
    }
}

pub fn fashion_mini() -> Result<Rows> {
    let packed: [&'static [u8]; 4] = [
        include_bytes!("../../../assets/fashion-mini/train-images-idx3-ubyte.gz"),
        include_bytes!("../../../assets/fashion-mini/train-labels-idx1-ubyte.gz"),
        include_bytes!("../../../assets/fashion-mini/t10k-images-idx3-ubyte.gz"),
        include_bytes!("../../../assets/fashion-mini/t10k-labels-idx1-ubyte.gz"),
    ];
    let name = Path::new("fashion-mini");
    let open = |packed| Ok((files::unpacked(packed).reading(name)?, name.to_owned()));
    read_idx(packed.into_iter().map(open).collect::<Result<_>>()?)
}

/// Appends an IDX file's bytes to `body`, and returns its `RANK` dimensions.
fn read_idx_file<const RANK: usize>(
    (file, path): &mut (Bytes, PathBuf),
    body: &mut Vec<u8>,
) -> Result<[usize; RANK]> {
    let mut header = Vec::new();
    let name = path.display();
    file.take(4 + 4 * RANK as u64).read_to_end(&mut header).reading(path)?;
    if header.len() < 4 + 4 * RANK || header[..4] != [0, 0, 8, RANK as u8] {
        bad_input!("{name} is not an IDX file of {}", if RANK == 1 { "labels" } else { "images" });
    }
    let sides: [usize; RANK] =
        std::array::from_fn(|at| u32::from_be_bytes(header.as_chunks().0[at + 1]) as usize);
    let width = sides[1..].iter().product();
    if sides.contains(&0) {
        bad_input!("{name} is empty: its dimensions are {sides:?}");
    }
    check_size(&name, sides[0], width)?;
    // The body grows only as bytes arrive, so a header that lies allocates nothing.
    let claimed = sides[0] * width;
    memory::require(&name, 2.0 * (body.len() + claimed) as f64)?;
    let found = file.take(claimed as u64 + 1).read_to_end(body).reading(path)?;
    if found < claimed {
        bad_input!(
            "{name} is truncated: its header claims {claimed} bytes of data, and it holds {found}"
        );
    } else if found > claimed {
        bad_input!("{name} holds more than the {claimed} bytes of data that its header claims");
    }
    Ok(sides)
}

/// `files` are in the order of [`IDX_FILES`].
fn read_idx(mut files: Vec<(Bytes, PathBuf)>) -> Result<Rows> {
    let mut pixels = Vec::new();
    let mut labels = Vec::new();
    let mut parts = Vec::new();
    for [images, label_file] in files.as_chunks_mut().0 {
        let [count, height, width] = read_idx_file(images, &mut pixels)?;
        let [labelled] = read_idx_file(label_file, &mut labels)?;
        if labelled != count {
            bad_input!(
                "{} has {count} images, but {} has {labelled} labels",
                images.1.display(),
                label_file.1.display()
            );
        }
        parts.push((count, Shape { channels: 1, height, width }));
    }
    let (test_from, shape) = parts[0];
    let (_, test_shape) = parts[1];
    if shape != test_shape {
        bad_input!(
            "{} has images of {test_shape}, but the training images are {shape}",
            files[2].1.display()
        );
    }
    let labels = labels.into_iter().map(f64::from).collect();
    Ok(Rows { test_from: Some(test_from), ..Rows::new(shape, Values::Pixels(pixels), labels) })
}

/// The files are pickles if there is a `label_key`.
fn read_cifar(files: Vec<(Bytes, PathBuf)>, classes: u8, label_key: Option<&str>) -> Result<Rows> {
    let mut pixels = Vec::new();
    let mut labels = Vec::new();
    let mut test_from = 0;
    let mut bytes = Vec::new();
    for (mut file, path) in files {
        let name = path.display();
        test_from = labels.len();
        bytes.clear();
        // A batch does not say how long it is, so it is taken a piece at a time.
        while file.by_ref().take(1 << 24).read_to_end(&mut bytes).reading(&path)? > 0 {
            memory::require(&name, 2.0 * (pixels.len() + bytes.len()) as f64)?;
        }
        if let Some(key) = label_key {
            let whole =
                |batch: &pickle::Batch| batch.pixels.len() == batch.labels.len() * CIFAR.len();
            let Some(batch) = pickle::scan(&bytes, key).filter(whole) else {
                bad_input!("{name} is truncated, or is not a pickled batch of CIFAR-{classes}")
            };
            pixels.extend(batch.pixels);
            labels.extend(batch.labels.into_iter().map(|label| label as f64));
        } else {
            // CIFAR-100 has a coarse label before the fine one.
            let head = if classes == 100 { 2 } else { 1 };
            if bytes.len() % (head + CIFAR.len()) != 0 {
                bad_input!(
                    "{name} is truncated: {} bytes are not whole records of {}",
                    bytes.len(),
                    head + CIFAR.len()
                );
            }
            for record in bytes.chunks_exact(head + CIFAR.len()) {
                labels.push(record[head - 1].into());
                pixels.extend_from_slice(&record[head..]);
            }
        }
        if labels.len() == test_from {
            bad_input!("{name} is truncated: it holds no image");
        } else if let Some(label) =
            labels[test_from..].iter().find(|&&label| label >= classes.into())
        {
            bad_input!("{name} is not a batch of CIFAR-{classes}: it has the label {label}");
        }
    }
    let rows = Rows::new(CIFAR, Values::Pixels(pixels), labels);
    Ok(Rows { test_from: Some(test_from), fixed_classes: Some(classes), ..rows })
}
