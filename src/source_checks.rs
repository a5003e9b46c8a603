//! Tests that read the source and the docs: the order of the modules, and the config's keys.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::settings::keys;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Each file of a module, with its code but not its comments or its tests.
fn code_of(module: &str) -> Vec<(PathBuf, String)> {
    let folder = root().join("src").join(module);
    let is_code = |path: &PathBuf| {
        let within = path.strip_prefix(&folder).unwrap();
        path.extension().is_some_and(|extension| extension == "rs")
            && !within.to_string_lossy().contains("tests")
    };
    let code = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.lines().take_while(|line| !line.ends_with("mod tests {"));
        (path, Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n"))
    };
    files_under(&folder).into_iter().filter(is_code).map(code).collect()
}

/// The library's modules, in the order that `lib.rs` declares them.
fn modules() -> Vec<String> {
    let text = fs::read_to_string(root().join("src/lib.rs")).unwrap();
    let declared = text
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
    declared.filter(|&name| name != "source_checks").map(String::from).collect()
}

/// The word that `text` starts with.
fn first_word(text: &str) -> &str {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap()
}

#[test]
fn a_module_uses_only_those_declared_before_it() {
    let modules = modules();
    assert!(modules.len() > 10);
    for (place, module) in modules.iter().enumerate() {
        for (path, code) in code_of(module) {
            // The names at the crate's root come from all over, so only the last module may use
            // them.
            let is_allowed = |used: &str| {
                modules[..=place].iter().any(|it| it == used) || place + 1 == modules.len()
            };
            for used in code.split("crate::").skip(1).map(first_word) {
                assert!(
                    is_allowed(used),
                    "{} uses crate::{used}, which is not before {module}",
                    path.display()
                );
            }
            let is_top = path.ends_with(Path::new(module).join("mod.rs"));
            assert!(
                !code.contains(if is_top { "super::" } else { "super::super" }),
                "{}",
                path.display()
            );
        }
    }
}

fn declared_keys() -> BTreeSet<String> {
    keys::ALL.iter().map(|key| key.name.to_owned()).collect()
}

#[test]
fn the_keys_that_are_read_are_those_that_are_declared() {
    let mut read = BTreeSet::new();
    // These only pass keys on, or look them up in a finished run. `theory` names its own functions
    // with dots.
    let readers = modules()
        .into_iter()
        .filter(|module| !["settings", "analysis", "report", "theory", "cli"].contains(&&**module));
    for (_, code) in readers.flat_map(|module| code_of(&module)) {
        let is_key = |text: &&str| {
            let dotted = text.split_once('.').is_some_and(|(section, name)| {
                keys::is_section(section) && name == first_word(name)
            });
            dotted || keys::find(text).is_some()
        };
        read.extend(code.split('"').filter(is_key).map(String::from));
    }
    assert_eq!(read, declared_keys());
}

#[test]
fn every_key_is_in_the_docs_and_the_docs_name_no_other() {
    let pages = files_under(&root().join("docs"))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    let pages: Vec<String> = pages.map(|path| fs::read_to_string(path).unwrap()).collect();
    let quoted = |page: &str| -> Vec<String> {
        let words = page.split('`').flat_map(|text| text.split([' ', '=', '\n', '\'']));
        words.map(|word| word.trim_end_matches([',', '.']).to_owned()).collect()
    };
    for key in declared_keys() {
        let (section, name) = key.split_once('.').unwrap_or(("", &key));
        // A page on the section may give the key's name alone.
        let is_on = |page: &String| {
            let has = |form: String| page.contains(&form);
            has(key.clone())
                || (has(section.into())
                    && [
                        format!("`{name}`"),
                        format!(".{name}`"),
                        format!("`{name} ="),
                        format!("\n{name} ="),
                    ]
                    .into_iter()
                    .any(has))
        };
        assert!(pages.iter().any(is_on), "{key} is not in the docs");
    }
    for word in pages.iter().flat_map(|page| quoted(page)) {
        if let Some((section, name)) = word.split_once('.')
            && keys::is_section(section)
            && name == first_word(name)
            && !["md", "csv", "toml"].contains(&name)
        {
            assert!(keys::find(&word).is_some(), "the docs name `{word}`, which is no key");
        }
    }
}

#[test]
fn the_named_sources_are_those_of_the_catalog() {
    use crate::data::catalog::{BUILT_IN, SETS};
    assert!([BUILT_IN].into_iter().chain(SETS.iter().map(|set| set.name)).eq(keys::NAMED_SOURCES));
}
