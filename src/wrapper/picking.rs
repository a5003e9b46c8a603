//! The books of `sgd-compression`, for a loop that trains only on the batches that it is handed.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use gengap_bounds::{BoundResult, Compression, History, Ingredient, Observed, Score, WithRepeats};
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use super::{Fault, Level, judged, restored};
use crate::base::error::{Result, bad_input};
use crate::base::random::Stream;
use crate::data::Task;
use crate::model::margin;
use crate::settings::{Reader, Sweep};
use crate::train::sampler::Batches;
use crate::train::{LANES, PickConfig, Picked, Picker, Sampler, Scorer, pick_keys};

/// The final weights score this many examples at a time.
const AT_ONCE: usize = 256;

/// What is declared before the first step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PickPlan {
    /// How many batches are handed out.
    pub steps: usize,
    /// The most examples in one.
    pub batch_size: usize,
    /// A config with a `[pick]` section and no other.
    pub config: String,
    /// The number of each example's class.
    pub classes: Vec<u32>,
}

/// All that is saved of an account.
#[derive(Serialize, Deserialize)]
struct Books {
    plan: PickPlan,
    seed: u64,
    step: usize,
    picked: Picked,
    fault: Option<Fault>,
}

/// One run's picks and batches.
pub struct PickAccount {
    plan: PickPlan,
    seed: u64,
    step: usize,
    fault: Option<Fault>,
    picker: Picker,
    batches: Batches,
}

impl PickAccount {
    /// An account before its first step.
    pub fn new(plan: PickPlan, seed: u64) -> Result<Self> {
        Self::from_books(Books { plan, seed, step: 0, picked: Picked::default(), fault: None })
    }

    fn from_books(Books { plan, seed, step, picked, fault }: Books) -> Result<Self> {
        let count = plan.classes.len();
        if count == 0 || plan.batch_size == 0 || !(1..=1_000_000_000).contains(&plan.steps) {
            bad_input!("picking needs examples, a batch_size of 1 or more, and 1 to 1e9 steps");
        } else if picked.picks.iter().any(|pick| pick.place as usize >= count) {
            bad_input!("the state is damaged: it has picks among other examples");
        }
        let settings = Sweep::parse(&plan.config, "Picker", Path::new(""))?.shared();
        let task = Task::Classify { classes: 2 };
        let Some(config) = PickConfig::read(&mut Reader::new(&settings), task, count)? else {
            bad_input!("the picker's config has no [pick] section")
        };
        let keys = pick_keys(seed, count);
        let classes = plan.classes.clone();
        let picker =
            Picker::new(config, plan.steps, LANES, classes, keys, &vec![false; count], picked);
        let stream = Stream::new(seed, "batches");
        let batches = Batches::new(Sampler::Uniform, plan.batch_size, picker.pool(), stream);
        Ok(Self { plan, seed, step, fault, picker, batches })
    }

    /// Withholds the certificate. The first fault is the one that is reported.
    pub fn refuse(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
    }

    /// Whether every batch has been handed out.
    pub fn is_done(&self) -> bool {
        self.step >= self.plan.steps
    }

    /// Whether [`Self::pick`] must come before the next batch.
    pub fn is_round_due(&self) -> bool {
        self.picker.next_round() <= self.step && !self.is_done()
    }

    /// Begins the rounds that are due.
    pub fn pick(&mut self, score: &mut Scorer) -> Result<()> {
        let classes = &self.plan.classes;
        while self.is_round_due() {
            self.picker
                .pick(&mut |lanes| checked(score, lanes, classes), &AtomicBool::new(false))?;
        }
        self.batches.draw_from(self.picker.pool());
        Ok(())
    }

    /// The places of the next batch's examples. There are none until something is picked.
    pub fn next_batch(&mut self) -> Vec<u32> {
        self.step += 1;
        self.batches.at(self.step - 1).to_vec()
    }

    /// The places of the picked examples, in the order of picking.
    pub fn picked(&self) -> Vec<u32> {
        self.picker.pool()
    }

    /// Checks that each lane's outputs are the same, to the bit, whatever the other lanes hold.
    pub fn probe(&mut self, score: &mut Scorer) -> Result<()> {
        let classes = &self.plan.classes;
        let place = |lane: usize| (lane * classes.len() / LANES) as u32;
        let together =
            checked(score, &Vec::from_iter((0..LANES).map(|lane| Some(place(lane)))), classes)?;
        let width = together.len() / LANES;
        let mut is_steady = true;
        for lane in 0..LANES {
            let alone =
                Vec::from_iter((0..LANES).map(|other| (other == lane).then(|| place(lane))));
            let bits = |outputs: &[f32]| {
                Vec::from_iter(outputs.iter().skip(lane * width).take(width).map(|it| it.to_bits()))
            };
            is_steady &= bits(&checked(score, &alone, classes)?) == bits(&together);
        }
        if !is_steady {
            self.refuse(Fault::UnsteadyOutputs);
        }
        Ok(())
    }

    /// The certificate of the model behind `score`. Unless they are vouched for, `inputs` has the
    /// bytes of every example, and those that repeat count as mistakes. `fault` is one that shows
    /// only now. The final weights must have been [probed](Self::probe).
    pub fn certificate(
        &mut self,
        score: &mut Scorer,
        inputs: Option<&[u8]>,
        level: Level,
        fault: Option<Fault>,
    ) -> Result<BoundResult> {
        let count = self.plan.classes.len();
        let (is_wrong, of_outputs) = self.mistakes(score)?;
        let repeats = inputs.map_or(vec![false; count], |inputs| repeats(inputs, count));
        let is_picked = self.picker.picked.marks(count);
        let how_many = |test: &dyn Fn(usize) -> bool| (0..count).filter(|&at| test(at)).count();
        let error = how_many(&|at| is_wrong[at]) as f64 / count as f64;
        let wrong = how_many(&|at| !is_picked[at] && is_wrong[at]);
        let unpicked = Some(how_many(&|at| !is_picked[at] && (is_wrong[at] || repeats[at])));

        let mut training = level.training(count)?;
        training.ingredients.insert(Ingredient::Picking);
        training.rows.counted_repeated = how_many(&|at| repeats[at]);
        let observed = Observed {
            train: Score { loss: error, error: Some(error) },
            compression: Some(Compression { picked: self.picker.picked.picks.len(), wrong }),
            with_repeats: Some(WithRepeats { unpicked, ..WithRepeats::default() }),
            ..Observed::default()
        };
        let early = Fault::StoppedEarly { done: self.step, steps: self.plan.steps };
        let fault =
            self.fault.clone().or((!self.is_done()).then_some(early)).or(fault).or(of_outputs);
        Ok(judged("sgd-compression", &training, &History::default(), &observed, fault.as_ref()))
    }

    /// Whether each example's class fails to lead all others, and a fault if the outputs seem to be
    /// meant in another way.
    fn mistakes(&self, score: &mut Scorer) -> Result<(Vec<bool>, Option<Fault>)> {
        let (mut has_negative, mut has_positive) = (false, false);
        let classes = &self.plan.classes;
        let places = Vec::from_iter((0..classes.len() as u32).map(Some));
        let mut is_wrong = Vec::with_capacity(classes.len());
        for (places, of_places) in places.chunks(AT_ONCE).zip(classes.chunks(AT_ONCE)) {
            let outputs = checked(score, places, classes)?;
            let are_several = outputs.len() > places.len();
            has_negative |= are_several || outputs.iter().any(|&output| output < 0.0);
            has_positive |= are_several || outputs.iter().any(|&output| output > 0.0);
            let each = outputs.chunks_exact(outputs.len() / places.len()).zip(of_places);
            is_wrong.extend(each.map(|(outputs, &class)| margin(outputs, class as usize) <= 0.0));
        }
        Ok((is_wrong, (!(has_negative && has_positive)).then_some(Fault::OutputOfOneSign)))
    }

    /// All that [`Self::restore`] needs.
    pub fn state(&self) -> String {
        let Self { seed, step, .. } = *self;
        let picked = self.picker.picked.clone();
        json!(Books { plan: self.plan.clone(), seed, step, picked, fault: self.fault.clone() })
            .to_string()
    }

    /// Goes on from a `state`.
    pub fn restore(&mut self, state: &str) -> Result<()> {
        let books: Books = restored(state)?;
        if books.plan != self.plan {
            bad_input!("the state is of a picker with other labels or settings");
        }
        let is_rewound = books.step < self.step || self.fault == Some(Fault::Rewound);
        *self = Self::from_books(books)?;
        if is_rewound {
            self.refuse(Fault::Rewound);
        }
        Ok(())
    }
}

/// The outputs for `lanes`, if they have a score for the class of each example there.
fn checked(score: &mut Scorer, lanes: &[Option<u32>], classes: &[u32]) -> Result<Vec<f32>> {
    let outputs = score(lanes)?;
    let width = outputs.len() / lanes.len();
    if width == 0 || width * lanes.len() != outputs.len() {
        bad_input!("the model gave {} numbers for {} examples", outputs.len(), lanes.len());
    }
    let class = lanes.iter().flatten().map(|&place| classes[place as usize]).max().unwrap_or(0);
    if class as usize >= width.max(2) {
        bad_input!("a label is {class}, and the model has {width} outputs; labels count from 0");
    }
    Ok(outputs)
}

/// Whether each of the `count` examples in `inputs` is the same as another.
fn repeats(inputs: &[u8], count: usize) -> Vec<bool> {
    let width = inputs.len() / count;
    let hashes = Vec::from_iter((0..count).map(|at| xxh3_128(&inputs[at * width..][..width])));
    let mut counts = HashMap::new();
    hashes.iter().for_each(|hash| *counts.entry(hash).or_insert(0) += 1);
    hashes.iter().map(|hash| counts[hash] > 1).collect()
}
