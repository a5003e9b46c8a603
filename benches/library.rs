//! Does through the library what one command does, and prints the seconds that took.
//!
//! `features.py` calls it with `run CONFIG OUT`, `certify DATA OUT` or `report FOLDER`.

use std::path::Path;
use std::time::Instant;

use gengap::{Experiment, Options, Result, certify, report};

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let started = Instant::now();
    match *Vec::from_iter(arguments.iter().map(String::as_str)) {
        ["run", config, out] => {
            Experiment::load(config)?.plan()?.run(&Options::new(out))?;
        }
        ["certify", data, out] => {
            certify(&Experiment::of_data(data), &Options::new(out))?;
        }
        ["report", folder] => {
            report::write(Path::new(folder), &[])?;
        }
        _ => return Ok(()),
    }
    println!("{}", started.elapsed().as_secs_f64());
    Ok(())
}
