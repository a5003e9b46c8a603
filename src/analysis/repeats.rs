//! Runs that differ only in their seed, and what they measured.

use std::collections::{HashMap, HashSet};

use super::mean::{Mean, Range, cell};
use crate::base::names::limit;
use crate::store::{Status, Summary};

/// The repeats of one setting. There is at least one.
#[derive(Clone, Debug)]
pub struct Repeats<'a> {
    /// In the order that they were given.
    pub runs: Vec<&'a Summary>,
}

impl<'a> Repeats<'a> {
    /// Groups `summaries`, in the order of each setting's first run.
    pub fn of(summaries: impl IntoIterator<Item = &'a Summary>) -> Vec<Self> {
        let mut groups = Vec::new();
        let mut places = HashMap::new();
        for summary in summaries {
            let place = *places.entry(&summary.group).or_insert(groups.len());
            if place == groups.len() {
                groups.push(Self { runs: Vec::new() });
            }
            groups[place].runs.push(summary);
        }
        groups
    }

    /// Those of the runs that finished.
    pub fn finished(&self) -> impl Iterator<Item = &'a Summary> {
        self.runs.iter().copied().filter(|run| run.status == Status::Finished)
    }

    /// The mean over the finished runs that have the quantity.
    pub fn mean(&self, quantity: Quantity) -> Option<Mean> {
        self.mean_in(quantity.range, quantity.of)
    }

    /// The same, for any number of a run that lies in `range`.
    pub fn mean_in(&self, range: Range, of: impl Fn(&Summary) -> Option<f64>) -> Option<Mean> {
        Mean::of(&self.finished().filter_map(of).collect::<Vec<_>>(), range)
    }

    /// `None` unless every finished run fitted, since the mean of those that did would flatter.
    pub fn steps_to_fit(&self) -> Option<Mean> {
        let steps: Option<Vec<f64>> =
            self.finished().map(|run| Some(run.steps_to_fit? as f64)).collect();
        Mean::of(&steps?, Range::NON_NEGATIVE)
    }

    /// Such as `diverged`, or `2 of 5 interrupted`.
    pub fn unfinished(&self) -> String {
        let each = [Status::Diverged, Status::Failed, Status::Interrupted].into_iter().filter_map(
            |status| match (
                self.runs.iter().filter(|run| run.status == status).count(),
                self.runs.len(),
            ) {
                (0, _) => None,
                (_, 1) => Some(status.to_string()),
                (count, all) => Some(format!("{count} of {all} {status}")),
            },
        );
        each.collect::<Vec<_>>().join(", ")
    }

    /// Whether the repeats train on one sample, so that their mean is over runs, not samples.
    pub fn share_one_sample(&self) -> bool {
        self.runs.len() > 1 && self.runs.iter().all(|run| run.sample == self.runs[0].sample)
    }

    /// Whether each repeat drew its own examples from a synthetic source, the only kind that has a
    /// `data.dimension`. Subsets and splits of one file share that file's luck.
    pub(super) fn are_independent(&self) -> bool {
        let mut samples = HashSet::new();
        self.finished()
            .all(|run| run.setting("data.dimension").is_some() && samples.insert(&run.sample))
    }
}

/// A number that a run may have measured.
#[derive(Clone, Copy)]
pub struct Quantity {
    /// Reads it from a summary.
    pub of: fn(&Summary) -> Option<f64>,
    /// The values that it can take.
    pub range: Range,
}

impl Quantity {
    /// On the training examples.
    pub const TRAIN_ERROR: Self = Self::share(|run| run.train?.error);
    /// On the test examples.
    pub const TEST_ERROR: Self = Self::share(|run| run.test?.error);
    /// Under label noise, against the test labels as they were before it.
    pub const CLEAN_TEST_ERROR: Self = Self::share(|run| run.test_clean?.error);
    /// The test error less the training error.
    pub const ERROR_GAP: Self = Self { of: Summary::error_gap, range: Range::ERROR_GAP };
    /// The mean over the training examples.
    pub const TRAIN_LOSS: Self = Self::non_negative(|run| Some(run.train?.loss));
    /// The mean over the test examples.
    pub const TEST_LOSS: Self = Self::non_negative(|run| Some(run.test?.loss));
    /// The test loss less the training loss.
    pub const LOSS_GAP: Self = Self { of: Summary::loss_gap, range: Range::ANY };
    /// How far the twins ended from their run.
    pub const TWIN_DISTANCE: Self = Self::non_negative(|run| Some(run.twins.as_ref()?.distance));
    /// The same, over the size of the weights.
    pub const TWIN_NORMALISED: Self =
        Self::non_negative(|run| Some(run.twins.as_ref()?.normalised_distance));
    /// The twins' largest difference in loss.
    pub const TWIN_LOSS: Self = Self::non_negative(|run| Some(run.twins.as_ref()?.loss_difference));
    /// Someone else's training error.
    pub const PUBLISHED_TRAIN: Self =
        Self::share(|run| run.setting("published.train_error")?.as_f64());
    /// Someone else's test error.
    pub const PUBLISHED_TEST: Self =
        Self::share(|run| run.setting("published.test_error")?.as_f64());

    /// A quantity from 0 to 1.
    pub const fn share(of: fn(&Summary) -> Option<f64>) -> Self {
        Self { of, range: Range::SHARE }
    }

    const fn non_negative(of: fn(&Summary) -> Option<f64>) -> Self {
        Self { of, range: Range::NON_NEGATIVE }
    }
}

/// The results that a table of these settings shows: each column's title, and its cell for each.
pub fn result_columns(settings: &[Repeats]) -> Vec<(&'static str, Vec<String>)> {
    let column =
        |quantity| settings.iter().map(|setting| cell(setting.mean(quantity))).collect::<Vec<_>>();
    let classifies =
        settings.iter().flat_map(Repeats::finished).all(|run| run.majority_error.is_some());
    let measured = if classifies {
        [
            (">train error", Quantity::TRAIN_ERROR),
            (">test error", Quantity::TEST_ERROR),
            (">gap", Quantity::ERROR_GAP),
        ]
    } else {
        [
            (">train loss", Quantity::TRAIN_LOSS),
            (">test loss", Quantity::TEST_LOSS),
            (">gap", Quantity::LOSS_GAP),
        ]
    };
    let certificate = |setting: &Repeats| {
        let published =
            setting.finished().find_map(|run| run.setting("published.certificate")?.as_f64());
        published.map_or("-".into(), limit)
    };
    let mut optional = vec![
        (">on clean labels", column(Quantity::CLEAN_TEST_ERROR)),
        (">paper: train", column(Quantity::PUBLISHED_TRAIN)),
        (">paper: test", column(Quantity::PUBLISHED_TEST)),
        (">published certificate", settings.iter().map(certificate).collect()),
    ];
    optional.retain(|(_, cells)| cells.iter().any(|cell| cell != "-"));
    let fit = |setting: &Repeats| {
        setting.steps_to_fit().map(|mean| format!("{:.0}", mean.value)).unwrap_or_default()
    };
    let fits = (">steps to fit", settings.iter().map(fit).collect());
    measured
        .into_iter()
        .map(|(title, quantity)| (title, column(quantity)))
        .chain(optional)
        .chain([fits])
        .collect()
}
