//! One step's examples as both CPU engines train on them: augmented, mixed, and with their masks
//! for dropout.

use std::cell::RefCell;
use std::ops::Range;

use rand::RngExt;

use super::{Rule, Step};
use crate::data::TrainingSet;
use crate::model::Dropout;

thread_local!(static PARTNER: RefCell<Vec<f32>> = RefCell::default());

/// A batch, or a part of one. Its examples are indexed from 0.
#[derive(Clone)]
pub struct Batch<'a> {
    data: &'a TrainingSet,
    pub rule: &'a Rule,
    step: usize,
    /// Of the whole batch.
    rows: &'a [u32],
    /// The places in the whole batch that this part holds.
    places: Range<usize>,
    mixing: Option<Mixing>,
}

/// Under mixup, each example takes `share` of the one `offset` places further round the batch.
#[derive(Clone, Copy)]
struct Mixing {
    offset: usize,
    share: f32,
}

impl<'a> Batch<'a> {
    pub fn new(data: &'a TrainingSet, rule: &'a Rule, step: &Step<'a>) -> Self {
        let rows = step.rows;
        let mut mixing = None;
        if rule.mixup > 0.0 && rows.len() > 1 {
            let mut rng = rule.mixing.at(step.index as u64, 0);
            let offset = rng.random_range(1..rows.len());
            mixing = Some(Mixing { offset, share: rule.mixup * rng.random::<f32>() });
        }
        Self { data, rule, step: step.index, rows, places: 0..rows.len(), mixing }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Cuts it into parts of at most `len` examples.
    pub fn parts(&self, len: usize) -> impl ExactSizeIterator<Item = Self> {
        let starts = self.places.clone().step_by(len);
        starts.map(move |start| Self { places: start..self.places.end.min(start + len), ..*self })
    }

    /// Whether writing an example is more work than a copy.
    pub fn is_varied(&self) -> bool {
        self.data.augmentation.is_some() || self.mixing.is_some()
    }

    /// Writes the input of example `index`.
    pub fn write(&self, index: usize, out: &mut [f32]) {
        let place = self.places.start + index;
        self.write_unmixed(place, out);
        if let Some(Mixing { offset, share }) = self.mixing {
            PARTNER.with_borrow_mut(|partner| {
                partner.resize(out.len(), 0.0);
                self.write_unmixed((place + offset) % self.rows.len(), partner);
                blend(out, share, partner);
            });
        }
    }

    fn write_unmixed(&self, place: usize, out: &mut [f32]) {
        let row = self.rows[place] as usize;
        let position = if self.rule.separates_examples { place } else { row };
        self.data.write(row, || self.rule.augmentation_choice(self.step, position), out);
    }

    /// Each example's own target.
    pub fn targets(&self) -> impl Iterator<Item = f32> {
        let rows = &self.rows[self.places.clone()];
        rows.iter().map(|&row| self.data.examples.targets[row as usize])
    }

    /// Under mixup, the share that each example has of its partner, and the partners' targets.
    pub fn partners(&self) -> Option<(f32, Vec<f32>)> {
        let Mixing { offset, share } = self.mixing?;
        let rows = self.places.clone().map(|place| self.rows[(place + offset) % self.rows.len()]);
        Some((share, rows.map(|row| self.data.examples.targets[row as usize]).collect()))
    }

    /// Writes what a layer multiplies the values of example `index` by.
    pub fn write_mask(&self, Dropout { rate, number }: Dropout, index: usize, mask: &mut [f32]) {
        let position = u64::from(number) << 32 | (self.places.start + index) as u64;
        let mut rng = self.rule.dropout.at(self.step as u64, position);
        let kept = (1.0 - rate).recip();
        mask.fill_with(|| f32::from(rng.random::<f32>() >= rate) * kept);
    }
}

/// Moves `values` by `share` of the way to `others`.
pub fn blend(values: &mut [f32], share: f32, others: &[f32]) {
    values.iter_mut().zip(others).for_each(|(value, other)| *value += share * (other - *value));
}
