//! `gengap certify`

use std::path::PathBuf;

use crate::base::names::{number, printable};
use crate::settings::Preset;
use crate::{Certificate, Experiment, Result, Search};

use super::experiment::{ExperimentArgs, tell_of};
use super::run::{ThreadArgs, interrupted};
use super::text::counted;
use super::{DONE, Exit, print, print_json, tell};
use crate::analysis::Table;

/// Train on your data, and prove a limit on the true error of the best weights found
#[derive(clap::Args)]
#[command(
    mut_arg("config", |arg| arg.value_name("DATA").help(
        "A table, a file or folder of images, a named data set, or a config (.toml) or preset"
    )),
    after_help = "Examples:
  gengap certify loans.csv --label defaulted
  gengap certify fashion-mini --set bounds.delta=0.01
  gengap certify mine.toml

It tries a grid of prior scales and data weights. All the searches in one folder share one δ.
The guarantee needs rows that are independent draws from the distribution that you will meet."
)]
pub struct Args {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// The table's column to predict; short for --set data.label=COLUMN
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// The folder for the runs and the report [default: runs/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    threads: ThreadArgs,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let given = &self.experiment.config;
        let is_config =
            given.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
                || !given.exists() && Preset::find(&given.to_string_lossy()).is_some();
        let loaded = if is_config { Experiment::load(given)? } else { Experiment::of_data(given) };
        let mut experiment = self.experiment.applied_to(loaded)?;
        if let Some(label) = self.label {
            experiment = experiment.set(&format!("data.label={}", toml::Value::from(label)))?;
        }
        let out = match self.out {
            Some(out) => out,
            None => crate::base::names::default_folder(&experiment.name()?),
        };
        let search = Search::new(&experiment, &out)?;
        tell_of(&search.plan);
        let (options, signal) = self.threads.options(&out, search.plan.runs.len())?;
        let summaries = search.plan.run(&options)?;
        drop(options);
        if let Some(exit) = interrupted(&signal) {
            return Ok(exit);
        }
        match crate::report::write(&out, &summaries) {
            Ok(report) => tell(format!("The report is {}.", report.page.display())),
            Err(error) => tell(format!("warning: no report was written: {error}")),
        }

        let certificate = search.best(&summaries)?;
        if json {
            let mut document = serde_json::json!(certificate);
            document["sentence"] = certificate.to_string().into();
            print_json(&document)?;
        } else {
            print(format!("{}\n{}\n", details(&certificate), printable(&certificate.to_string())))?;
        }
        Ok(DONE)
    }
}

fn details(certificate: &Certificate) -> Table {
    let Certificate { run, folder, trials, .. } = certificate;
    let mut table = Table::new("<<");
    table.row(["best run".into(), folder.display().to_string()]);
    table.row([
        "δ divided by".into(),
        if *trials < 1e9 { trials.to_string() } else { format!("{trials:e}") },
    ]);
    for (title, score, size) in
        [("training error", run.train, run.train_size), ("test error", run.test, run.test_size)]
    {
        if let Some(error) = score.and_then(|score| score.error) {
            table.row([title.into(), format!("{} on {}", number(error), counted(size, "example"))]);
        }
    }
    table.row(["certificate".into(), format!("{:.3}", certificate.rounded_up())]);
    if let Some(vouched) = certificate.if_independent {
        let rows = counted(certificate.repeated, "row");
        table.row(["counted as mistakes".into(), format!("{rows} that match another")]);
        let how = "if you vouch for them with --set data.duplicates=chance";
        table.row([
            "certificate without that".into(),
            format!("{:.3}, {how}", (vouched * 1e3).ceil() / 1e3),
        ]);
    }
    run.majority_error
        .into_iter()
        .for_each(|error| table.row(["commonest class's error".into(), number(error)]));
    table
}
