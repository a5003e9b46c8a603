//! `gengap check`

use gengap::bounds::BoundResult;
use gengap::names::limit;
use gengap::{Options, Result, Run, memory};
use serde_json::{Value, json};

use super::experiment::ExperimentArgs;
use super::text::{Table, counted, duration};
use super::{DONE, Exit, print, print_json};

/// Train nothing: list the runs, each bound's standing, the values known in advance, and the time and memory needed
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gengap check quickstart\n  gengap check mine.toml --set optimizer.clip=1")]
pub struct Args {
    #[command(flatten)]
    experiment: ExperimentArgs,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let plan = self.experiment.plan()?;
        plan.runs_that_fit(Options::new("").thread_count())?;
        let seconds = plan.estimate_seconds()?;
        let runs: Vec<(&Run, f64)> = plan.runs.iter().zip(seconds.iter().copied()).collect();
        if json {
            print_json(&runs.iter().map(|&(run, seconds)| described(run, seconds)).collect::<Vec<_>>())?;
            return Ok(DONE);
        }
        let mut table = Table::new("<<><");
        let mut shown: Vec<BoundResult> = Vec::new();
        for repeats in runs.chunk_by(|(one, _), (next, _)| one.group == next.group) {
            let ((first, seconds), (last, _)) = (repeats[0], repeats[repeats.len() - 1]);
            let more = if repeats.len() > 1 { format!(" to {}", last.config.seed) } else { String::new() };
            let (parameters, examples) = (first.parameter_count(), first.data.train_size);
            let (steps, time) = (first.config.optimizer.steps, duration(seconds));
            table.text(
                0,
                &format!(
                    "{}{more}: {parameters} parameters, {examples} examples, {steps} steps, about {time} and {}",
                    first.name,
                    memory::size(first.memory())
                ),
            );
            let bounds = first.foresee();
            if bounds == shown {
                table.text(2, "bounds as above");
            } else {
                bounds.iter().for_each(|bound| table.row(cells(bound)));
                shown = bounds;
            }
            table.text(0, "");
        }
        let total = duration(seconds.iter().sum());
        table.text(0, &format!("{}, estimated to take about {total} here in all.", counted(runs.len(), "run")));
        print(table.to_string())?;
        Ok(DONE)
    }
}

fn cells(bound: &BoundResult) -> [String; 4] {
    let remarks = [bound.vacuous.then_some("vacuous"), bound.reason.as_deref()];
    let remarks: Vec<&str> = remarks.into_iter().flatten().collect();
    [
        format!("  {}", bound.id),
        bound.standing.to_string(),
        bound.value.map(limit).unwrap_or_default(),
        remarks.join("; "),
    ]
}

fn described(run: &Run, seconds: f64) -> Value {
    json!({
        "name": run.name,
        "config": run.resolved_json(),
        "parameters": run.parameter_count(),
        "train_size": run.data.train_size,
        "steps": run.config.optimizer.steps,
        "estimated_seconds": seconds,
        "estimated_bytes": run.memory().ceil() as u64,
        "notes": run.data.notes,
        "bounds": run.foresee(),
    })
}
