//! The certificate's accounts: what share of each step's drift is charged, and the log density
//! ratio `Λ`.
//!
//! With `A[k]` the decay that step `k` has still to undergo, `τ[k] = A[k] σ[k]` is what is left of
//! its noise at the end, and `V[k]` is the sum of `τ²` from `k` on.

use crate::Rates;

/// `A` and `V` run backwards, so they are kept at the ends of segments this long and worked out
/// again within them.
const SEGMENT: usize = 4096;

/// What the certificate needs of one step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Terms {
    /// `A η / V`, the share of the drift that is added to `r`.
    pub share: f64,
    /// `A / V`, the same for a move of the weights, which is the drift times `η`.
    pub share_of_move: f64,
    /// `τ`
    pub surviving_noise: f64,
}

/// What an engine sums at one step, after it has updated the certificate's vector `r`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CertificateSums {
    /// `‖r‖²`
    pub squared: f64,
    /// `⟨r, ξ⟩`
    pub along_noise: f64,
}

impl Terms {
    /// What the step adds to `Λ`.
    pub fn charge(self, sums: CertificateSums) -> f64 {
        self.surviving_noise * (self.surviving_noise * sums.squared / 2.0 - sums.along_noise)
    }
}

#[derive(Clone, Copy)]
struct Remaining {
    decay: f64,
    variance: f64,
}

/// The terms of a certificate for the weights after `end` steps.
pub struct Ledger {
    end: usize,
    weight_decay: f64,
    after_segment: Vec<Remaining>,
    segment: usize,
    terms: Vec<Terms>,
}

impl Ledger {
    /// `None` if the last step has no noise, since nothing is then left to pay for its drift.
    pub fn new(end: usize, weight_decay: f64, rates: impl Fn(usize) -> Rates) -> Option<Self> {
        (rates(end - 1).noise_std > 0.0).then(|| {
            let after_segment =
                vec![Remaining { decay: 1.0, variance: 0.0 }; end.div_ceil(SEGMENT)];
            let mut ledger =
                Self { end, weight_decay, after_segment, segment: 0, terms: Vec::new() };
            for segment in (0..ledger.after_segment.len()).rev() {
                let before = ledger.work_out(segment, &rates);
                if segment > 0 {
                    ledger.after_segment[segment - 1] = before;
                }
            }
            ledger
        })
    }

    /// The steps after which it certifies.
    pub fn end(&self) -> usize {
        self.end
    }

    /// The terms of `step`, which are zero past the end. `rates` must be those given to
    /// [`Self::new`].
    pub fn terms(&mut self, step: usize, rates: impl Fn(usize) -> Rates) -> Terms {
        if step >= self.end {
            return Terms::default();
        }
        if step / SEGMENT != self.segment {
            self.work_out(step / SEGMENT, &rates);
        }
        self.terms[step % SEGMENT]
    }

    fn work_out(&mut self, segment: usize, rates: impl Fn(usize) -> Rates) -> Remaining {
        let first = segment * SEGMENT;
        let Remaining { mut decay, mut variance } = self.after_segment[segment];
        self.segment = segment;
        self.terms.resize(SEGMENT.min(self.end - first), Terms::default());
        for (offset, terms) in self.terms.iter_mut().enumerate().rev() {
            let Rates { step_size, noise_std } = rates(first + offset);
            let surviving_noise = decay * noise_std;
            variance += surviving_noise * surviving_noise;
            *terms = Terms {
                share: decay * step_size / variance,
                share_of_move: decay / variance,
                surviving_noise,
            };
            decay *= 1.0 - step_size * self.weight_decay;
        }
        Remaining { decay, variance }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `Λ` and the final weight of three steps on one weight.
    fn one_weight(momentum: f64, mut weight: f64) -> (f64, f64) {
        let rates = |step: usize| Rates {
            step_size: [0.3, 0.2, 0.1][step],
            noise_std: [0.5, 0.4, 0.3][step],
        };
        let mut ledger = Ledger::new(3, 0.5, rates).unwrap();
        let mut log_ratio = 0.0;
        let mut drift_sum = 0.0;
        let mut velocity = 0.0;
        for (step, (gradient, noise)) in
            [(2.0, 0.7), (-1.0, -1.2), (0.5, 0.4)].into_iter().enumerate()
        {
            let terms = ledger.terms(step, rates);
            let drift = momentum * velocity + gradient;
            velocity = drift + 0.5 * weight;
            weight += rates(step).noise_std * noise - rates(step).step_size * velocity;
            drift_sum += terms.share * drift;
            log_ratio += terms.charge(CertificateSums {
                squared: drift_sum * drift_sum,
                along_noise: drift_sum * noise,
            });
        }
        (log_ratio, weight)
    }

    #[test]
    fn known_answers() {
        assert!((one_weight(0.0, 0.0).0 + 0.100_196_657_8).abs() < 1e-10);
        let (log_ratio, weight) = one_weight(0.9, 1.0);
        assert!((log_ratio - 1.485_336_159_4).abs() < 1e-10 && (weight + 0.25).abs() < 1e-12);
    }

    #[test]
    fn long_runs_match_the_closed_form_and_survive_underflow() {
        let end = 3 * SEGMENT + 5;
        let rates = |_| Rates { step_size: 0.1, noise_std: 0.5 };
        for weight_decay in [0.001, 5.0] {
            let mut ledger = Ledger::new(end, weight_decay, rates).unwrap();
            let keep: f64 = 1.0 - 0.1 * weight_decay;
            for step in [0, SEGMENT - 1, SEGMENT, end - 1, 2 * SEGMENT + 7] {
                let later = (end - 1 - step) as i32;
                let variance = 0.25 * (1.0 - keep.powi(2 * later + 2)) / (1.0 - keep * keep);
                let exact = keep.powi(later) * 0.1 / variance;
                assert!((ledger.terms(step, rates).share - exact).abs() <= 1e-9 * exact);
            }
        }
        assert!(Ledger::new(5, 0.0, |_| Rates { step_size: 0.1, noise_std: 0.0 }).is_none());
    }
}
