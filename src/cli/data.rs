//! `gengap data`

use crate::data::catalog::{self, NamedSet};
use crate::data::download;
use crate::{Error, Result};
use serde_json::json;

use super::{DONE, Exit, print, print_json};
use crate::analysis::Table;

/// List, fetch and verify the named data sets
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap data
  gengap data fetch mnist cifar10
  gengap data verify

The sets live in $GENGAP_DATA, by default in your cache folder. A run fetches the one that it \
                        needs.
$GENGAP_MIRROR replaces their addresses; in it, {name} stands for a set's name.")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the sets, and which of them are here (the default)
    List,
    /// Download the files that are missing or damaged, going on from where a download broke off
    Fetch {
        #[arg(
            required = true,
            value_name = "NAME",
            value_parser = catalog::SETS.map(|set| set.name),
        )]
        names: Vec<String>,
    },
    /// Check the files against their checksums
    Verify {
        /// By default, every set that is here
        #[arg(value_name = "NAME", value_parser = catalog::SETS.map(|set| set.name))]
        names: Vec<String>,
    },
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let action = self.action.unwrap_or(Action::List);
        let chosen = |set: &&NamedSet| match &action {
            Action::List => true,
            Action::Verify { names } if names.is_empty() => set.is_started(),
            Action::Fetch { names } | Action::Verify { names } => {
                names.iter().any(|name| name == set.name)
            }
        };
        let mut rows = Vec::new();
        let mut problems = Vec::new();
        if matches!(action, Action::List) {
            rows.push((
                catalog::BUILT_IN,
                "built in",
                "16,000 of Fashion-MNIST's clothes, 14x14",
                None,
            ));
        }
        for set in catalog::SETS.iter().filter(chosen) {
            let state = match action {
                Action::List if set.installed().is_some() => Ok("here"),
                Action::List if set.is_started() => Ok("partly fetched"),
                Action::List => Ok("not fetched"),
                Action::Fetch { .. } => download::fetch(set).map(|_| "here"),
                Action::Verify { .. } => download::verify(set)
                    .map(|summed| if summed { "verified" } else { "readable, with no checksum" }),
            };
            let state = state.map_err(|error| problems.push(error.to_string())).unwrap_or("failed");
            rows.push((set.name, state, set.description, set.installed()));
        }
        if json {
            let each = rows.iter().map(|(name, state, about, folder)| {
                json!({
                    "name": name,
                    "state": state,
                    "description": about,
                    "folder": folder,
                })
            });
            print_json(&each.collect::<Vec<_>>())?;
        } else {
            let mut table = Table::new("<<<");
            rows.iter().for_each(|&(name, state, about, _)| table.row([name, state, about]));
            let lead = if rows.is_empty() { "There is no data set in" } else { "The folder is" };
            print(format!("{table}{lead} {}\n", catalog::home().display()))?;
        }
        if problems.is_empty() { Ok(DONE) } else { Err(Error::Input(problems.join("\n"))) }
    }
}
