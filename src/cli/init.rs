//! `gengap init`

use crate::settings::Preset;
use crate::{Error, Result};
use serde_json::json;

use super::{DONE, Exit, print, print_json};
use crate::analysis::Table;

/// Print a preset as commented TOML to start from, or list the presets
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gengap init\n  gengap init starter > mine.toml")]
pub struct Args {
    preset: Option<String>,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let described = |preset: &Preset| {
            json!({
                "name": preset.name,
                "title": preset.title(),
                "toml": preset.text,
            })
        };
        match self.preset {
            Some(name) => {
                let missing = || {
                    Error::Input(format!(
                        "there is no preset `{name}`; the nearest is `{}`",
                        Preset::nearest(&name)
                    ))
                };
                let preset = Preset::find(&name).ok_or_else(missing)?;
                if json { print_json(&described(&preset)) } else { print(preset.text) }
            }
            None if json => print_json(&Preset::all().iter().map(described).collect::<Vec<_>>()),
            None => {
                let mut table = Table::new("<<");
                Preset::all().iter().for_each(|preset| table.row([preset.name, preset.title()]));
                print(table.to_string())
            }
        }?;
        Ok(DONE)
    }
}
