//! Random streams, keyed so that no two uses share one and any of them can be replayed without
//! state.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

pub type Rng = Xoshiro256PlusPlus;

/// One independent source of randomness: a seed, a purpose and a phase.
///
/// The bounds need the noise to be independent of everything else, so every use of randomness has
/// its own purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    seed: u64,
    purpose: u64,
    phase: u64,
}

impl Stream {
    /// The stream of `seed` for one `purpose`, in the main phase.
    pub fn new(seed: u64, purpose: &str) -> Self {
        Self { seed, purpose: xxh3_64(purpose.as_bytes()), phase: 0 }
    }

    /// The same purpose in another phase of a run, such as learning the prior.
    pub fn in_phase(self, phase: u64) -> Self {
        Self { phase, ..self }
    }

    /// One of any number of streams that serve the same purpose side by side.
    pub fn branch(self, index: u64) -> Self {
        Self {
            purpose: xxh3_64([self.purpose, index].map(u64::to_le_bytes).as_flattened()),
            ..self
        }
    }

    /// The generator for a purpose that needs only one.
    pub fn rng(self) -> Rng {
        self.at(0, 0)
    }

    /// The generator for one position within one step.
    pub fn at(self, step: u64, position: u64) -> Rng {
        let key = [self.seed, self.purpose, self.phase, step, position].map(u64::to_le_bytes);
        let halves = [0, 1].map(|half| xxh3_128_with_seed(key.as_flattened(), half).to_le_bytes());
        Rng::from_seed(bytemuck::cast(halves))
    }
}
