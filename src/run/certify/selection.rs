//! Selects among the settings for the test set by cross-validation within the training examples,
//! which costs no δ.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rand::seq::SliceRandom;

use super::methods::slot;
use crate::base::error::Result;
use crate::base::random::Stream;
use crate::data::Loader;
use crate::plan::{Run, footprint};
use crate::run::Options;
use crate::run::threads::side_by_side;
use crate::train::validate;

const FOLDS: usize = 5;
/// Folds are tried until they have held out so many examples, or all.
const ENOUGH_EXAMPLES: usize = 600;
/// A margin this large counts as wholly right or wrong. Counting those between by degrees tells
/// settings apart on fewer examples than counting mistakes does.
const SURE_MARGIN: f32 = 0.5;

/// The places among `runs` of the best in each slot, rising.
pub fn best_of_each_slot(runs: &[Run], loader: &Loader, options: &Options) -> Result<Vec<usize>> {
    let rivals = |place: usize| {
        (0..runs.len()).filter(move |&other| slot(&runs[other]) == slot(&runs[place]))
    };
    let folds = |place: usize| match runs[place].data.train_size {
        size if size < FOLDS || runs[place].descent().is_none() || rivals(place).count() == 1 => 0,
        size => (ENOUGH_EXAMPLES * FOLDS).div_ceil(size).min(FOLDS),
    };
    let tasks = (0..runs.len()).flat_map(|place| (0..folds(place)).map(move |fold| (place, fold)));
    let tasks: Vec<(usize, usize)> = tasks.collect();
    let total = tasks.iter().map(|&(place, _)| runs[place].steps()).sum();
    let done = AtomicUsize::new(0);
    let advanced =
        |steps| options.observer.selecting(done.fetch_add(steps, Relaxed) + steps, total);
    let most_jobs = footprint::runs_that_fit(runs, options.thread_count())?;
    let results = side_by_side(&tasks, options, most_jobs, |threads, &(place, fold)| {
        let run = &runs[place];
        let descent = run.descent().expect("only a run with steps has folds");
        let mut is_trained: Vec<bool> =
            (0..run.data.train_size).map(|row| row % FOLDS != fold).collect();
        is_trained.shuffle(&mut Stream::new(descent.data_seed, "folds").rng());
        threads.compute(|| {
            validate(
                descent,
                &*loader.prepare(&run.config.data)?,
                &is_trained,
                &options.stop,
                advanced,
            )
        })
    })?;
    let mut margins = vec![Vec::new(); runs.len()];
    for (&(place, _), result) in tasks.iter().zip(results) {
        margins[place].extend(result?);
    }
    let scores: Vec<f64> = margins.iter().map(|margins| score(margins)).collect();
    let best = |place| rivals(place).min_by(|&one, &other| scores[one].total_cmp(&scores[other]));
    Ok((0..runs.len()).filter(|&place| best(place) == Some(place)).collect())
}

/// From -1 if all are surely right to 1 if all are surely wrong, or if there are none.
fn score(margins: &[f32]) -> f64 {
    let wrongness = |&margin: &f32| f64::from(-margin / SURE_MARGIN).clamp(-1.0, 1.0);
    if margins.is_empty() {
        1.0
    } else {
        margins.iter().map(wrongness).sum::<f64>() / margins.len() as f64
    }
}
