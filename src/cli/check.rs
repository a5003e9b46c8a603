//! `gengap check`

use gengap_bounds::BoundResult;
use serde_json::{Value, json};

use super::experiment::ExperimentArgs;
use super::text::{counted, duration};
use super::{DONE, Exit, print, print_json};
use crate::analysis::{Baseline, BoundColumn, Table, before_training, bounds_table};
use crate::base::error::Result;
use crate::base::names;
use crate::plan::{Run, footprint};
use crate::run::{Options, estimate_seconds};

/// Train nothing: list the runs, each bound's standing, the values known in advance, and the time
/// and memory needed
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gengap check quickstart\n  gengap check mine.toml --set \
                        optimizer.clip=1")]
pub struct Args {
    #[command(flatten)]
    experiment: ExperimentArgs,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let plan = self.experiment.plan()?;
        footprint::runs_that_fit(&plan.runs, Options::new("").thread_count())?;
        let seconds = estimate_seconds(&plan.runs)?;
        let runs: Vec<(&Run, f64)> = plan.runs.iter().zip(seconds.iter().copied()).collect();
        if json {
            print_json(
                &runs.iter().map(|&(run, seconds)| described(run, seconds)).collect::<Vec<_>>(),
            )?;
            return Ok(DONE);
        }
        let settings: Vec<_> =
            runs.chunk_by(|(one, _), (next, _)| one.group == next.group).collect();
        let mut bounds: Vec<Vec<BoundResult>> =
            settings.iter().map(|repeats| before_training(repeats[0].0)).collect();
        let shared = take_shared(&mut bounds);
        let mut text = String::new();
        for (place, repeats) in settings.iter().enumerate() {
            let (first, seconds) = repeats[0];
            let (last, _) = repeats[repeats.len() - 1];
            let more =
                if repeats.len() > 1 { format!(" to {}", last.config.seed) } else { String::new() };
            text += &format!(
                "{}{more}: {} parameters, {} examples, {} steps, about {} and {}\n",
                names::printable(&first.name),
                first.parameter_count(),
                first.data.train_size,
                first.steps(),
                duration(seconds),
                names::bytes(footprint::bytes(first))
            );
            if place > 0 && !bounds[place].is_empty() && bounds[place] == bounds[place - 1] {
                text += "bounds as above\n\n";
            } else if !bounds[place].is_empty() {
                text += &format!("{}\n", table(&bounds[place]));
            }
        }
        if !shared.is_empty() {
            text = format!("{}\n\nIn every setting:\n{}\n", text.trim_end(), table(&shared));
        }
        let total = duration(seconds.iter().sum());
        print(format!(
            "{text}{}, estimated to take about {total} here in all.\n",
            counted(runs.len(), "run")
        ))?;
        Ok(DONE)
    }
}

fn table(bounds: &[BoundResult]) -> Table {
    bounds_table(bounds, Baseline::default(), BoundColumn::PLANNED)
}

/// Takes out the rows that several settings all have, and returns one copy.
fn take_shared(settings: &mut [Vec<BoundResult>]) -> Vec<BoundResult> {
    let [first, _, ..] = &*settings else { return Vec::new() };
    let looks_like = |one: &BoundResult, other: &BoundResult| {
        (&one.id, one.standing, one.value, &one.reason)
            == (&other.id, other.standing, other.value, &other.reason)
    };
    let mut shared = first.clone();
    shared
        .retain(|row| settings.iter().all(|rows| rows.iter().any(|other| looks_like(row, other))));
    for rows in settings {
        rows.retain(|row| shared.iter().all(|other| other.id != row.id));
    }
    shared
}

fn described(run: &Run, seconds: f64) -> Value {
    json!({
        "name": run.name,
        "config": run.resolved_json(),
        "parameters": run.parameter_count(),
        "train_size": run.data.train_size,
        "steps": run.steps(),
        "estimated_seconds": seconds,
        "estimated_bytes": footprint::bytes(run).ceil() as u64,
        "notes": run.data.notes,
        "bounds": before_training(run),
    })
}
