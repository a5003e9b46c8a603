//! The configs that are built into the binary.

use include_dir::{Dir, DirEntry, include_dir};

static CONFIGS: Dir = include_dir!("$CARGO_MANIFEST_DIR/configs");

#[derive(Clone, Copy, Debug)]
pub struct Preset {
    /// Such as `zhang/table1`.
    pub name: &'static str,
    /// Commented TOML.
    pub text: &'static str,
}

impl Preset {
    /// Every preset, those outside any group first.
    pub fn all() -> Vec<Self> {
        fn collect(folder: &'static Dir) -> Vec<Preset> {
            let each = |entry: &'static DirEntry| match entry {
                DirEntry::Dir(folder) => collect(folder),
                DirEntry::File(file) => {
                    let name = file.path().to_str().and_then(|path| path.strip_suffix(".toml"));
                    name.zip(file.contents_utf8())
                        .map(|(name, text)| Preset { name, text })
                        .into_iter()
                        .collect()
                }
            };
            folder.entries().iter().flat_map(each).collect()
        }
        let mut presets = collect(&CONFIGS);
        presets.sort_by_key(|preset| (preset.name.contains('/'), preset.name));
        presets
    }

    pub fn find(name: &str) -> Option<Self> {
        Self::all().into_iter().find(|preset| preset.name == name)
    }

    /// The name of the preset that is spelt most like `name`.
    pub fn nearest(name: &str) -> &'static str {
        crate::base::error::nearest(name, Self::all().iter().map(|preset| preset.name))
            .unwrap_or_default()
    }

    /// The comment on its first line.
    pub fn title(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches(['#', ' '])
    }
}
