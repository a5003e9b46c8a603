//! Under `[supersample]`: each run's mistakes on the pairs, and what those reveal of its coins.

use std::sync::atomic::AtomicBool;

use gengap_bounds::{Information, Measurement};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Measurer, Scope, Subject};
use crate::base::error::Result;
use crate::base::random::Stream;
use crate::data::Task;

pub(super) const LOSSES: Measurer = Measurer {
    name: PairLosses::NAME,
    scope: Scope::Run,
    on_request: false,
    key: |run, _| {
        (run.config.data.coins.is_some() && run.data.task != Task::Regress).then(String::new)
    },
    take: |subjects, stop| Ok(json!(PairLosses::of(&subjects[0], stop)?)),
};

pub(super) const INFORMATION: Measurer = Measurer {
    name: Information::NAME,
    scope: Scope::Group,
    on_request: true,
    key: LOSSES.key,
    take: |subjects, _| {
        let runs: Option<Vec<PairLosses>> =
            subjects.iter().map(|subject| subject.measured.get()).collect();
        Ok(json!(runs.filter(|runs| runs.len() > 1).map(|runs| information(&runs))))
    },
};

/// One run's mistakes. The lists are kept as text, since there are thousands of pairs and hundreds
/// of runs.
#[derive(Default, Serialize, Deserialize)]
pub struct PairLosses {
    /// For each pair a digit: 4 if its second example was trained on, plus 2 if that is wrong, plus
    /// 1 if the first is.
    outcomes: String,
    /// For each example, pair by pair, its place in the source and its class, as `row:class`.
    examples: String,
}

impl Measurement for PairLosses {
    const NAME: &str = "pair_losses";

    fn stand_in() -> Self {
        Self::default()
    }
}

/// How the runs did on one example.
pub struct Memorization {
    pub row: u32,
    pub class: u32,
    /// Of the runs that trained on it and of the others, how many there were and how many were right.
    pub trained: [usize; 2],
    pub held_out: [usize; 2],
}

impl PairLosses {
    fn of(subject: &Subject, stop: &AtomicBool) -> Result<Self> {
        let data = subject.data()?;
        let mut losses = Self::default();
        let train = &data.train.examples;
        let Some(test) = &data.test else { return Ok(losses) };
        let on_train = subject.marks(train, stop)?.wrong;
        let on_test = subject.marks(test, stop)?.wrong;
        for pair in &data.pairs {
            let mut sides = [
                (on_train[pair.train_place], train.targets[pair.train_place]),
                (on_test[pair.test_place], test.targets[pair.test_place]),
            ];
            sides.rotate_left(pair.trained);
            let outcome = 4 * pair.trained as u8 + 2 * u8::from(sides[1].0) + u8::from(sides[0].0);
            losses.outcomes.push((b'0' + outcome).into());
            for (row, (_, class)) in pair.rows.iter().zip(sides) {
                losses.examples += &format!("{row}:{class} ");
            }
        }
        Ok(losses)
    }

    fn outcome(&self, pair: usize) -> usize {
        self.outcomes.as_bytes().get(pair).map_or(0, |digit| usize::from(digit % 8))
    }

    /// Of each example of `runs` on one set of pairs.
    pub fn memorization(runs: &[Self]) -> Vec<Memorization> {
        let of = |(place, example): (usize, &str)| {
            let (row, class) = example.split_once(':')?;
            let mut counts = [[0; 2]; 2];
            let side = place % 2;
            for outcome in runs.iter().map(|run| run.outcome(place / 2)) {
                let [all, right] = &mut counts[usize::from(outcome / 4 != side)];
                *all += 1;
                *right += 1 - (outcome >> side) % 2;
            }
            let [trained, held_out] = counts;
            Some(Memorization {
                row: row.parse().ok()?,
                class: class.parse().ok()?,
                trained,
                held_out,
            })
        };
        let examples = runs.first().map_or("", |run| &run.examples);
        examples.split_whitespace().enumerate().filter_map(of).collect()
    }
}

fn information(runs: &[PairLosses]) -> Information {
    let pairs = runs[0].outcomes.len();
    let mut rng = Stream::new(0, "shuffled coins").rng();
    let mut sums = Information { runs: runs.len(), ..Information::default() };
    for pair in 0..pairs {
        let (mut coins, losses): (Vec<usize>, Vec<usize>) =
            runs.iter().map(|run| (run.outcome(pair) / 4, run.outcome(pair) % 4)).unzip();
        let wrong: usize =
            coins.iter().zip(&losses).map(|(coin, losses)| (losses >> coin) % 2).sum();
        sums.train_error += wrong as f64 / (runs.len() * pairs) as f64;
        sums.nats += mutual_information(&coins, &losses) / pairs as f64;
        coins.shuffle(&mut rng);
        sums.bias += mutual_information(&coins, &losses) / pairs as f64;
    }
    Information { train_error: sums.train_error.min(1.0), ..sums }
}

/// In nats, between the two as their counts have them.
fn mutual_information(coins: &[usize], losses: &[usize]) -> f64 {
    let mut joint = [[0.0; 4]; 2];
    coins
        .iter()
        .zip(losses)
        .for_each(|(&coin, &losses)| joint[coin][losses] += 1.0 / coins.len() as f64);
    let entropy = |shares: &[f64]| -> f64 {
        shares.iter().filter(|&&share| share > 0.0).map(|share| -share * share.ln()).sum()
    };
    let of_coins = joint.map(|row| row.iter().sum());
    let of_losses: [f64; 4] = std::array::from_fn(|losses| joint[0][losses] + joint[1][losses]);
    (entropy(&of_coins) + entropy(&of_losses) - entropy(joint.as_flattened())).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_that_is_right_only_when_trained_on_gives_its_coin_away() {
        // The first pair is memorized, and both examples of the second are always wrong.
        let run = |outcomes: &str| PairLosses {
            outcomes: outcomes.into(),
            examples: "7:0 3:1 8:0 9:0".into(),
        };
        let runs = ["23", "57", "27", "53"].map(run);
        let found = information(&runs);
        assert!((found.nats - 2f64.ln() / 2.0).abs() < 1e-12 && found.train_error == 0.5);
        let examples = PairLosses::memorization(&runs);
        assert_eq!(
            (examples[1].row, examples[1].trained, examples[1].held_out),
            (3, [2, 2], [2, 0])
        );
        assert_eq!(examples[2].trained, [2, 0]);
    }
}
