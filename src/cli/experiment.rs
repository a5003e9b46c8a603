//! The flags that choose a config and change it.

use std::path::PathBuf;

use crate::{Experiment, Plan, Result};

#[derive(clap::Args)]
pub struct ExperimentArgs {
    /// A TOML file, or the name of a preset (`gengap init` lists them)
    pub config: PathBuf,
    /// Set a dotted key to a TOML value in every run; a bare word is a string
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Take a key or a section out of the config
    #[arg(long, value_name = "KEY")]
    pub unset: Vec<String>,
    /// Run each of these values of a key
    #[arg(long, value_name = "KEY=[…]")]
    pub sweep: Vec<String>,
    /// Run only this case
    #[arg(long, value_name = "NAME")]
    pub case: Vec<String>,
    /// The config's text as it was when `submit` queued this task
    #[arg(long, hide = true)]
    frozen: Option<PathBuf>,
}

impl ExperimentArgs {
    pub fn experiment(&self) -> Result<Experiment> {
        self.applied_to(match &self.frozen {
            Some(copy) => Experiment::load_copy(&self.config, copy)?,
            None => Experiment::load(&self.config)?,
        })
    }

    /// `loaded`, with the flags' changes.
    pub fn applied_to(&self, loaded: Experiment) -> Result<Experiment> {
        type Change = fn(Experiment, &str) -> Result<Experiment>;
        let changes: [(&[String], Change); 4] = [
            (&self.unset, Experiment::unset),
            (&self.case, Experiment::case),
            (&self.sweep, Experiment::sweep),
            (&self.set, Experiment::set),
        ];
        let mut each = changes
            .iter()
            .flat_map(|(values, change)| values.iter().map(move |value| (value, change)));
        each.try_fold(loaded, |experiment, (value, change)| change(experiment, value))
    }

    /// The flags that make another command change the config alike.
    pub fn flags(&self) -> Vec<String> {
        let lists = [
            ("set", &self.set),
            ("unset", &self.unset),
            ("sweep", &self.sweep),
            ("case", &self.case),
        ];
        lists
            .iter()
            .flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag}={value}")))
            .collect()
    }

    pub fn plan(&self) -> Result<Plan> {
        self.experiment()?
            .plan()
            .inspect(|plan| plan.remarks(usize::MAX).iter().for_each(super::tell))
    }
}
