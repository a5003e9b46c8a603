//! The data sets that are known by name: their files, their checksums and where they live.

use std::path::PathBuf;

use super::formats::images::{self, IDX_FILES};

pub const BUILT_IN: &str = "fashion-mini";

pub struct NamedSet {
    pub name: &'static str,
    pub description: &'static str,
    /// The folder that torchvision keeps it in.
    torchvision: &'static str,
    pub(super) mirrors: &'static [&'static str],
    pub(super) content: Content,
}

/// A set's downloads, with their SHA-256.
pub(super) enum Content {
    /// Copies differ in their gzip wrapping, so the sums are of the unpacked files.
    UnpackedIdx([&'static str; 4]),
    PackedIdx([&'static str; 4]),
    Archive {
        file: &'static str,
        sum: &'static str,
    },
}

/// The published address. It redirects to the one server that has the files.
const TORONTO: &[&str] = &["https://www.cs.toronto.edu/~kriz"];

pub const SETS: [NamedSet; 5] = [
    NamedSet {
        name: "mnist",
        description: "70,000 digits, 28x28 (LeCun, Cortes and Burges)",
        torchvision: "MNIST",
        mirrors: &[
            "https://ossci-datasets.s3.amazonaws.com/mnist",
            "https://storage.googleapis.com/cvdf-datasets/mnist",
        ],
        content: Content::UnpackedIdx([
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ]),
    },
    NamedSet {
        name: "fashion-mnist",
        description: "70,000 clothes, 28x28 (Xiao, Rasul and Vollgraf)",
        torchvision: "FashionMNIST",
        mirrors: &[
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
            // Keras's copy.
            "https://storage.googleapis.com/tensorflow/tf-keras-datasets",
        ],
        content: Content::UnpackedIdx([
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ]),
    },
    NamedSet {
        name: "kmnist",
        description: "70,000 cursive Japanese characters, 28x28 (Clanuwat et al., CODH)",
        torchvision: "KMNIST",
        mirrors: &["http://codh.rois.ac.jp/kmnist/dataset/kmnist"],
        content: Content::PackedIdx([
            "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
            "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
            "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
            "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
        ]),
    },
    NamedSet {
        name: "cifar10",
        description: "60,000 photographs in 10 classes, 3x32x32 (Krizhevsky)",
        torchvision: "cifar-10-batches-py",
        mirrors: TORONTO,
        content: Content::Archive {
            file: "cifar-10-binary.tar.gz",
            sum: "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        },
    },
    NamedSet {
        name: "cifar100",
        description: "60,000 photographs in 100 classes, 3x32x32 (Krizhevsky)",
        torchvision: "cifar-100-python",
        mirrors: TORONTO,
        content: Content::Archive {
            file: "cifar-100-binary.tar.gz",
            sum: "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
        },
    },
];

pub fn find(name: &str) -> Option<&'static NamedSet> {
    SETS.iter().find(|set| set.name == name)
}

/// `$GENGAP_DATA`, or else `gengap` in the user's cache folder.
pub fn home() -> PathBuf {
    let chosen = std::env::var_os("GENGAP_DATA").filter(|folder| !folder.is_empty());
    chosen.map_or_else(|| dirs::cache_dir().unwrap_or_default().join("gengap"), PathBuf::from)
}

/// One file to download.
pub(super) struct Download {
    pub file: String,
    pub sum: &'static str,
    /// Whether `sum` is of the content inside the gzip wrapping.
    pub unpacked: bool,
}

impl NamedSet {
    /// Where it is downloaded to.
    pub fn folder(&self) -> PathBuf {
        home().join(self.name)
    }

    /// The folder that has all of it: its own, or torchvision's.
    pub fn installed(&self) -> Option<PathBuf> {
        [self.folder(), home().join(self.torchvision)]
            .into_iter()
            .find(|folder| images::is_complete(folder))
    }

    /// Whether any of it is here.
    pub fn is_started(&self) -> bool {
        self.installed().is_some()
            || self.folder().read_dir().is_ok_and(|mut entries| entries.next().is_some())
    }

    pub(super) fn downloads(&self) -> Vec<Download> {
        let idx = |sums: [_; 4], unpacked| {
            IDX_FILES
                .iter()
                .zip(sums)
                .map(|(name, sum)| Download { file: format!("{name}.gz"), sum, unpacked })
                .collect()
        };
        match self.content {
            Content::UnpackedIdx(sums) => idx(sums, true),
            Content::PackedIdx(sums) => idx(sums, false),
            Content::Archive { file, sum } => {
                vec![Download { file: file.into(), sum, unpacked: false }]
            }
        }
    }
}
