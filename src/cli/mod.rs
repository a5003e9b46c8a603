//! The command line: flags in, text and an exit status out. Results go to stdout and progress to
//! stderr.

mod bounds;
mod brief;
mod certify;
mod check;
pub mod comparison;
mod completions;
mod data;
mod experiment;
mod export;
mod init;
mod predict;
mod progress;
mod report;
mod run;
mod submit;
mod text;
mod theory;
mod trials;

use std::ffi::OsString;
use std::io::{self, BufWriter, ErrorKind, Stdout, Write};
use std::path::PathBuf;

use crate::{Error, Result};
use clap::{Parser, Subcommand};

/// Train small models with SGD and SGLD, and put generalization bounds beside the measured gap
#[derive(Parser)]
#[command(version, after_help = "Start with:\n  gengap run quickstart")]
struct Cli {
    /// Print one JSON document in place of the text
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Certify(certify::Args),
    Check(check::Args),
    Init(init::Args),
    Predict(predict::Args),
    Export(export::Args),
    Data(data::Args),
    Submit(submit::Args),
    Completions(completions::Args),
    Bounds(Box<bounds::Args>),
    Report(report::Args),
    Theory(theory::Args),
}

/// The exit status of a command that ran to its end.
type Exit = u8;
const DONE: Exit = 0;
const FAILED: Exit = 1;
const BAD_INPUT: Exit = 2;

/// Carries out a command. `program` is the file that gives it, which a cluster's tasks run too.
pub fn main(program: io::Result<PathBuf>, words: impl IntoIterator<Item = OsString>) -> Exit {
    let Cli { json, command } = Cli::parse_from(words);
    let outcome = match command {
        Command::Run(args) => args.execute(json),
        Command::Certify(args) => args.execute(json),
        Command::Check(args) => args.execute(json),
        Command::Init(args) => args.execute(json),
        Command::Predict(args) => args.execute(json),
        Command::Export(args) => args.execute(json),
        Command::Data(args) => args.execute(json),
        Command::Submit(args) => args.execute(program, json),
        Command::Completions(args) => args.execute(),
        Command::Bounds(args) => args.execute(json),
        Command::Report(args) => args.execute(json),
        Command::Theory(args) => args.execute(json),
    };
    outcome.unwrap_or_else(|error| {
        tell(format!("error: {error}"));
        if error.is_bad_input() { BAD_INPUT } else { FAILED }
    })
}

/// Writes a result to stdout. A reader that has had enough, as `head` does, is no error.
fn print_with(write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(source) if source.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Io { path: "stdout".into(), source })
        }
        _ => Ok(()),
    }
}

fn print(text: impl AsRef<str>) -> Result<()> {
    print_with(|out| out.write_all(text.as_ref().as_bytes()))
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print_with(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// Writes a line to stderr. Training goes on even if nobody is listening.
fn tell(line: impl AsRef<str>) {
    let lines: Vec<String> = line.as_ref().lines().map(crate::base::names::printable).collect();
    writeln!(io::stderr(), "{}", lines.join("\n")).ok();
}
