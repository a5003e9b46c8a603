//! `gengap certify`

use std::path::PathBuf;

use crate::base::names::{number, printable};
use crate::{Certificate, ClassLimit, Experiment, Result, Search};

use super::experiment::ExperimentArgs;
use super::progress::Progress;
use super::run::{ThreadArgs, interrupted};
use super::text::counted;
use super::{DONE, Exit, print, print_json, tell};
use crate::analysis::Table;

/// Train on your data, and prove a limit on the true error of the best weights found
#[derive(clap::Args)]
#[command(
    mut_arg("config", |arg| arg.value_name("DATA").help(
        "A table (CSV, .xlsx, Parquet, ARFF), a folder of images, an .npz file, a named data set, \
         or a config (.toml) or preset"
    )),
    after_help = "Examples:
  gengap certify loans.csv --label defaulted
  gengap certify fashion-mini --set bounds.delta=0.01
  gengap certify photos --no-test-set
  gengap certify mine.toml

It tries a test set, picking and SGLD, which share one δ, as do all the searches in one folder.
The guarantee needs rows that are independent draws from the distribution that you will meet."
)]
pub struct Args {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// The table's column to predict; short for --set data.label=COLUMN
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// Use only the bounds that need no test set
    #[arg(long)]
    no_test_set: bool,
    /// The folder for the runs and the report [default: runs/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    threads: ThreadArgs,
}

impl Args {
    pub fn execute(self, json: bool) -> Result<Exit> {
        let given = &self.experiment.config;
        let loaded = Experiment::of_config_or_data(given)?;
        let mut experiment = self.experiment.applied_to(loaded)?;
        if let Some(label) = self.label {
            experiment = experiment.set(&format!("data.label={}", toml::Value::from(label)))?;
        }
        let out = match self.out {
            Some(out) => out,
            None => crate::base::names::default_folder(&experiment.name()?),
        };
        let plan = if self.no_test_set { Search::without_test_set } else { Search::new };
        let mut search = plan(&experiment, &out)?;
        search.plan().remarks(1).iter().for_each(tell);
        let progress = Progress::new(search.run_count()).with_bars_only();
        let (options, signal) = self.threads.options(&out, progress)?;
        let summaries = search.run(&options);
        drop(options);
        if let Some(exit) = interrupted(&signal) {
            return Ok(exit);
        }
        let summaries = summaries?;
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

/// Rounded up, as the sentence is.
fn limit(error: f64) -> String {
    format!("{:.3}", (error * 1e3).ceil() / 1e3)
}

fn details(certificate: &Certificate) -> Table {
    let Certificate { run, folder, trials, bound, .. } = certificate;
    let mut table = Table::new("<<");
    table.row(["best run".into(), folder.display().to_string()]);
    for (title, score, size) in
        [("training error", run.train, run.train_size), ("test error", run.test, run.test_size)]
    {
        if let Some(error) = score.and_then(|score| score.error) {
            table.row([title.into(), format!("{} on {}", number(error), counted(size, "example"))]);
        }
    }
    if let Some(error) = run.majority_error {
        table.row(["commonest class's error".into(), number(error)]);
    }
    let trials = if *trials < 1e9 { trials.to_string() } else { format!("{trials:.1e}") };
    let proof =
        format!("{}, by {bound} with δ divided by {trials}", limit(certificate.error_at_most));
    table.row(["guarantee".into(), proof]);
    if let Some(alone) = certificate.from_training.as_ref().filter(|alone| alone.folder != *folder)
    {
        let proof = format!("{}, by {}", limit(alone.error_at_most), alone.bound);
        table.row(["with no test set".into(), format!("{proof} for {}", alone.folder.display())]);
    }
    if certificate.repeated > 0 {
        let rows = counted(certificate.repeated, "row");
        table.row(["counted as mistakes".into(), format!("{rows} that match another")]);
    }
    if let Some(vouched) = certificate.if_independent {
        let how = "if you vouch for them with --set data.duplicates=chance";
        table.row(["not counting repeats".into(), format!("{}, {how}", limit(vouched))]);
    }
    add_classes(&mut table, certificate);
    table
}

fn add_classes(table: &mut Table, certificate: &Certificate) {
    const MOST_SHOWN: usize = 12;
    let limits = &certificate.class_limits;
    if let Some(first) = limits.first().filter(|first| first.folder != certificate.folder) {
        table.row(["by class, for the run".into(), first.folder.display().to_string()]);
    }
    for class in limits.iter().take(MOST_SHOWN) {
        let ClassLimit { class, error_at_most, mistakes, tested, .. } = class;
        let evidence = format!("{} in {tested} tested", counted(*mistakes, "mistake"));
        table.row([
            format!("error on `{class}`"),
            format!("at most {}, from {evidence}", limit(*error_at_most)),
        ]);
    }
    if limits.len() > MOST_SHOWN {
        table.row(["other classes", "in --json"].map(String::from));
    }
}
