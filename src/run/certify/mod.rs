//! A search for the tightest guarantee on some data, ending in one plain sentence.
//!
//! The methods and their shares of δ are fixed before any is trained. A search that followed its
//! results would have to divide δ among all the settings that it might have reached. Only the
//! method with test sets chooses among settings, for each set without looking at it.

mod certificate;
mod classes;
mod methods;
mod recipes;
mod selection;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gengap_bounds::{BoundResult, Standing};
use xxhash_rust::xxh3::xxh3_128;

pub use certificate::{Certificate, ClassLimit, Guarantee};
use methods::{CLASSES_WEIGHT, Method, Tried, slot};

use super::{Experiment, Options, Plan};
use crate::base::error::{Error, Result};
use crate::data::Loader;
use crate::plan::{Run, footprint};
use crate::settings::{Reader, Variant};
use crate::store::{RunFolder, Searches, Status, Store, Summary};

/// The runs that a search tries, each charged its share of δ.
pub struct Search {
    experiment: Experiment,
    /// The settings of the runs. Until one is selected, all the candidates are among them.
    variants: Vec<Variant>,
    plan: Plan,
    out: PathBuf,
}

/// Searches around the settings of `experiment`, which need name no more than its data, and returns
/// the best run.
pub fn certify(experiment: &Experiment, options: &Options) -> Result<Certificate> {
    let mut search = Search::new(experiment, &options.out)?;
    let summaries = search.run(options)?;
    search.best(&summaries)
}

/// A run of the search, with the bound that it was tried for.
struct Proof<'a> {
    run: &'a Run,
    summary: &'a Summary,
    bound: &'a BoundResult,
    value: f64,
}

impl Search {
    /// Plans the runs for the folder `out`. Settings or data that can give no guarantee are refused.
    pub fn new(experiment: &Experiment, out: &Path) -> Result<Self> {
        Self::among(&Method::ALL, experiment, out)
    }

    /// As [`Self::new`], but only with the bounds that need no test set.
    pub fn without_test_set(experiment: &Experiment, out: &Path) -> Result<Self> {
        Self::among(&[Method::Picking, Method::Sgld], experiment, out)
    }

    fn among(methods: &[Method], experiment: &Experiment, out: &Path) -> Result<Self> {
        let loader = experiment.loader();
        let Tried { mut variants, warnings } = methods::tried(methods, experiment, &loader)
            .map_err(|error| with_label(error, experiment, &loader))?;
        let runs =
            experiment.runs_of(variants.iter().map(|(variant, _)| variant.clone()), &loader)?;
        footprint::runs_that_fit(&runs, 1)?;

        let store = Store::open(out)?;
        let own_runs = runs.iter().filter(|run| store.find(run).is_some()).count();
        let other_runs = RunFolder::all_under(out)?.len().saturating_sub(own_runs);
        let identities: String = runs.iter().map(|run| run.identity.as_str()).collect();
        let hash = format!("{:032x}", xxh3_128(identities.as_bytes()));
        let share = Searches::update(out, |searches| searches.share(hash, other_runs))?;
        for (variant, trials) in &mut variants {
            variant.set("bounds.trials", (*trials / share * 100.0).ceil() / 100.0, methods::PLACE);
        }
        let variants: Vec<Variant> = variants.into_iter().map(|(variant, _)| variant).collect();
        let runs = experiment.runs_of(variants.clone(), &loader)?;
        let plan = Plan { name: experiment.name()?, runs, warnings, loader };
        Ok(Self { experiment: experiment.clone(), variants, plan, out: out.to_owned() })
    }

    /// Its runs. Until [`Self::run`] has selected, those for test sets are all candidates.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// How many runs it will train, once it has selected among the candidates.
    pub fn run_count<'a>(&'a self) -> usize {
        let mut chosen = HashMap::new();
        let is_chosen =
            |&run: &&'a Run| *chosen.entry(slot(run)).or_insert(&run.group) == &run.group;
        self.plan.runs.iter().filter(is_chosen).count()
    }

    /// Selects among the candidates, trains the runs, and returns the summaries for [`Self::best`].
    pub fn run(&mut self, options: &Options) -> Result<Vec<Summary>> {
        let loader = &self.plan.loader;
        let first_run = |variant: &Variant| {
            Ok(self.experiment.runs_of([variant.clone()], loader)?.swap_remove(0))
        };
        let runs = self.variants.iter().map(first_run).collect::<Result<Vec<_>>>()?;
        let chosen = selection::best_of_each_slot(&runs, loader, options)?;
        self.variants = chosen.into_iter().map(|place| self.variants[place].clone()).collect();
        self.plan.runs = self.experiment.runs_of(self.variants.clone(), loader)?;
        self.plan.run(options)
    }

    /// The least guarantee among the `summaries` that [`Self::run`] returned.
    pub fn best(&self, summaries: &[Summary]) -> Result<Certificate> {
        let proofs = self.proofs(summaries);
        let proofs =
            proofs.map_err(|error| with_label(error, &self.experiment, &self.plan.loader))?;
        let store = Store::open(&self.out)?;
        let folder = |proof: &Proof| {
            let gone = || Error::Failed(format!("the folder of {} is gone", proof.summary.name));
            store.find(proof.run).ok_or_else(gone)
        };
        let guarantee = |proof: &Proof| -> Result<Guarantee> {
            let folder = folder(proof)?.path().to_owned();
            Ok(Guarantee { error_at_most: proof.value, bound: proof.bound.id.clone(), folder })
        };
        let is_tested = |proof: &&Proof| Method::of(&proof.run.case) == Method::Holdout;
        let mut class_limits = Vec::new();
        if let Some(tested) = proofs.iter().find(is_tested) {
            let training = tested.run.training();
            let delta =
                training.delta / training.trials * CLASSES_WEIGHT / Method::Holdout.weight();
            class_limits = classes::limits(tested.run, folder(tested)?, &self.plan.loader, delta)?;
        }
        let Proof { run, summary, bound, .. } = proofs[0];
        let best = guarantee(&proofs[0])?;
        let within =
            best.folder.strip_prefix(&self.out).ok().and_then(Path::to_str).map(PathBuf::from);
        Searches::update(&self.out, |searches| searches.certified = within)?;
        let delta = self.plan.runs.iter().map(|run| run.config.reporting.delta).fold(0.0, f64::max);
        let if_independent = proofs.iter().filter_map(|proof| proof.bound.term("if_independent"));
        Ok(Certificate {
            error_at_most: best.error_at_most,
            bound: best.bound,
            confidence: 1.0 - delta,
            trials: run.config.reporting.trials,
            label: run.data.label.clone(),
            classes: run.data.classes.to_vec(),
            group: run.data.independence.group.clone(),
            left_out: run.data.left_out.clone(),
            repeated: bound.term("repeated").unwrap_or(0.0) as usize,
            if_independent: if_independent
                .reduce(f64::min)
                .filter(|&limit| limit < best.error_at_most),
            from_training: proofs
                .iter()
                .find(|proof| !is_tested(proof))
                .map(guarantee)
                .transpose()?,
            class_limits,
            folder: best.folder,
            run: summary.clone(),
        })
    }

    /// The runs that are certified, the tightest first. There is at least one.
    fn proofs<'a>(&'a self, summaries: &'a [Summary]) -> Result<Vec<Proof<'a>>> {
        let mut proofs = Vec::new();
        let mut reason = None;
        for summary in summaries {
            if summary.status == Status::Interrupted {
                return Err(Error::NotCertified("the search was interrupted".into()));
            }
            let run = self.plan.runs.iter().find(|run| run.identity == summary.identity);
            let bound = summary.bound(Method::of(&summary.case).bound());
            match (run, bound) {
                // The runs share their assumptions, so what refutes one puts all in doubt.
                (_, Some(BoundResult { standing: Standing::Refuted, .. })) => {
                    return Err(Error::NotCertified(format!(
                        "the test set has refuted the certificate of {}, so its examples are not \
                         like the training ones, or those are not independent",
                        summary.name
                    )));
                }
                (
                    Some(run),
                    Some(
                        bound @ &BoundResult {
                            standing: Standing::Certified,
                            value: Some(value),
                            ..
                        },
                    ),
                ) => {
                    proofs.push(Proof { run, summary, bound, value });
                }
                _ => {
                    reason = reason
                        .or(summary.error.as_deref())
                        .or(bound.and_then(|bound| bound.reason.as_deref()))
                }
            }
        }
        if proofs.is_empty() {
            let reason = reason.unwrap_or("every run diverged; lower optimizer.step_size");
            return Err(Error::NotCertified(reason.to_owned()));
        }
        proofs.sort_by(|one, other| one.value.total_cmp(&other.value));
        Ok(proofs)
    }
}

/// Says first which column was taken for the label, since a wrong one is the commonest cause.
fn with_label(error: Error, experiment: &Experiment, loader: &Loader) -> Error {
    let first = experiment.sweep.variants().into_iter().flatten().next();
    match first.and_then(|variant| loader.guessed_label(&mut Reader::new(&variant.settings))) {
        Some(label) => Error::GuessedLabel { label, source: Box::new(error) },
        None => error,
    }
}
