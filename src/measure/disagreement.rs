//! How often classifiers differ on test inputs. No label is read.

use std::sync::atomic::AtomicBool;

use gengap_bounds::{Differences, Measurement};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Measurer, Scope, Subject, key_for};
use crate::base::error::Result;
use crate::data::{Examples, Task};
use crate::engine::State;
use crate::model::Model;
use crate::plan::Run;
use crate::train::{classes, scorer};

pub(super) const WITH_SURROGATE: Measurer = Measurer {
    name: Differences::NAME,
    scope: Scope::Run,
    on_request: true,
    key: |run, _| {
        let surrogate = run.config.surrogate.as_ref()?;
        let repeats = run.data.independence.repeated_rows();
        (surrogate.proof.is_ok() && run.data.test_size > 0)
            .then(|| format!("{} {repeats}", surrogate.run.run.identity))
    },
    take: |subjects, stop| Ok(json!(with_surrogate(&subjects[0], stop)?)),
};

pub(super) const AMONG_REPEATS: Measurer = Measurer {
    name: Disagreement::NAME,
    scope: Scope::Group,
    on_request: false,
    key: |run, _| key_for(&["disagreement"], run).filter(|_| run.data.task != Task::Regress),
    take: |subjects, stop| Ok(json!(Disagreement(among_repeats(subjects, stop)?))),
};

/// The mean over pairs of repeats, if they have test inputs that none has seen.
#[derive(Default, Serialize, Deserialize)]
pub struct Disagreement(pub Option<f64>);

impl Measurement for Disagreement {
    const NAME: &str = "disagreement";

    fn stand_in() -> Self {
        Self::default()
    }
}

/// The classes that the `weights` of `reader` name for the test inputs of `subject`.
fn named_by(
    reader: &Run,
    model: &Model,
    weights: &State,
    subject: &Subject,
    stop: &AtomicBool,
) -> Result<Vec<usize>> {
    let inputs: Examples =
        subject.loader.test_as_read_by(&reader.config.data, &subject.run.config.data)?;
    classes(scorer(model, weights, &inputs)?.as_mut(), model, &inputs, stop)
}

fn with_surrogate(subject: &Subject, stop: &AtomicBool) -> Result<Option<Differences>> {
    let Some(surrogate) = &subject.run.config.surrogate else { return Ok(None) };
    let other = &surrogate.run.run;
    let (Some(descent), Some(weights)) = (other.descent(), &surrogate.weights) else {
        return Ok(None);
    };
    let theirs = named_by(other, &descent.model, weights, subject, stop)?;
    let ours = named_by(subject.run, &subject.descent.model, &subject.weights, subject, stop)?;
    let mut differs: Vec<bool> =
        ours.iter().zip(&theirs).map(|(ours, theirs)| ours != theirs).collect();
    let repeated = &subject.run.data.independence.test_repeated;
    repeated.iter().for_each(|&place| differs[place as usize] = true);
    Ok(Some(Differences(differs.into_iter().filter(|&differs| differs).count())))
}

fn among_repeats(subjects: &[Subject], stop: &AtomicBool) -> Result<Option<f64>> {
    let first = &subjects[0];
    let data = &first.run.config.data;
    if subjects.len() < 2 || first.run.data.test_size == 0 {
        return Ok(None);
    }
    let mut named = Vec::new();
    for subject in subjects {
        // Synthetic inputs are read alike under every seed, and no other sample holds them.
        let reader = if data.synthetic.is_some() { first.run } else { subject.run };
        if subject.loader.has_seen_test(&reader.config.data, data)? {
            return Ok(None);
        }
        named.push(named_by(reader, &subject.descent.model, &subject.weights, first, stop)?);
    }
    let pairs = |count: usize| (count * (count - 1)) as f64;
    let agreement = |input: usize| {
        let mut votes: Vec<usize> = named.iter().map(|classes| classes[input]).collect();
        votes.sort_unstable();
        votes.chunk_by(usize::eq).map(|alike| pairs(alike.len())).sum::<f64>() / pairs(named.len())
    };
    let inputs = named[0].len();
    Ok(Some(1.0 - (0..inputs).map(agreement).sum::<f64>() / inputs as f64))
}
