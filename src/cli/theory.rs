//! `gengap theory`

use std::path::PathBuf;

use crate::store::{Durability, is_our_figure, place_for, write_atomically};
use crate::theory::Topic;
use crate::{Error, Result};
use clap::{Command, Subcommand};
use serde_json::json;

use super::{DONE, Exit, print, print_json, tell};
use crate::analysis::Table;

/// A classical result: its numbers for your inputs, and a simulation drawn against it
#[derive(clap::Args)]
#[command(
    subcommand_value_name = "TOPIC",
    subcommand_help_heading = "Topics",
    after_help = "Examples:\n  gengap theory tails --n 500 --epsilon 0.05\n  gengap theory \
                  finite-class --hypotheses 2^100"
)]
pub struct Args {
    #[command(subcommand)]
    topic: Option<Topic>,
    /// The seed of the simulation
    #[arg(long, global = true, default_value_t = 0, display_order = 100)]
    seed: u64,
    /// The folder for the figure, or its own name if that ends in .svg
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        default_value = "runs/theory",
        display_order = 100
    )]
    out: PathBuf,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let Some(topic) = self.topic else { return list(json).map(|()| DONE) };
        let lesson = topic.run(self.seed)?;
        let names_file = self.out.extension().is_some_and(|extension| extension == "svg");
        let wanted = if names_file {
            self.out
        } else {
            self.out.join(format!("{}.svg", lesson.figure.name))
        };
        let path = place_for(&wanted, is_our_figure);
        if json {
            let mut document = lesson.to_json();
            document["figure"] = json!(path.to_string_lossy());
            print_json(&document)?;
        } else {
            print(lesson.to_string())?;
        }
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)
            .map_err(|source| Error::Io { path: folder.to_owned(), source })?;
        write_atomically(&path, lesson.figure.to_svg().as_bytes(), Durability::Cached)?;
        if path != wanted {
            tell(format!("\n{} is not gengap's, and was left alone.", wanted.display()));
        }
        tell(format!("\nThe figure is {}.", path.display()));
        Ok(DONE)
    }
}

fn list(json: bool) -> Result<()> {
    let command = Topic::augment_subcommands(Command::new("theory"));
    let topics = command.get_subcommands().map(|topic| {
        [topic.get_name().to_owned(), topic.get_about().unwrap_or_default().to_string()]
    });
    if json {
        return print_json(
            &topics
                .map(|[name, title]| json!({ "name": name, "title": title }))
                .collect::<Vec<_>>(),
        );
    }
    let mut table = Table::new("<<");
    topics.for_each(|topic| table.row(topic));
    print(format!(
        "{table}\n`gengap theory TOPIC` runs one, and `gengap theory TOPIC --help` lists its \
         inputs.\n"
    ))
}
