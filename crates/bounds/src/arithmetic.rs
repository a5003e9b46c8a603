//! The confidence limits that the high-probability bounds end in. Each is rounded upward.

use statrs::function::factorial::ln_binomial;

/// The KL divergence between coins that show heads with chances `q` and `p`.
pub fn kl(q: f64, p: f64) -> f64 {
    let part = |mass: f64, other: f64, gain: f64| match mass {
        0.0 => 0.0,
        // Here `gain` has rounded away the digits of `other`.
        _ if other < mass / 1024.0 => mass * (mass.ln() - other.ln()),
        // Written in p - q, the two parts cancel without loss when p is near q.
        _ => -mass * (gain / mass).ln_1p(),
    };
    part(q, p, p - q) + part(1.0 - q, 1.0 - p, q - p)
}

/// The largest `p` with `kl(q, p) ≤ budget`. A NaN, or a `q` outside 0 to 1, gives NaN and never a
/// bound.
pub fn kl_inverse(q: f64, budget: f64) -> f64 {
    if budget.is_nan() || !(0.0..=1.0).contains(&q) {
        return f64::NAN;
    }
    if budget <= 0.0 {
        return q;
    }
    // A denormal q would overflow `kl`, and the limit only rises with q.
    let q = if q == 0.0 { q } else { q.max(f64::MIN_POSITIVE) };
    (first_above(q, |p| kl(q, p) > budget) * (1.0 + 16.0 * f64::EPSILON)).min(1.0)
}

/// The exact one-sided (Clopper-Pearson) limit on a chance, after `errors` in `trials`, at level
/// `delta`.
pub fn binomial_upper_limit(errors: usize, trials: usize, delta: f64) -> f64 {
    if errors >= trials {
        return 1.0;
    }
    let k = errors as f64;
    let n = trials as f64;
    let ln_ways = ln_binomial(trials as u64, errors as u64);
    // The chance of at most `errors`, summed from its largest term down.
    let ln_tail = |p: f64| {
        let mut term = 1.0;
        let mut sum = 1.0;
        for count in (1..=errors).rev() {
            term *= count as f64 * (1.0 - p) / ((n - count as f64 + 1.0) * p);
            sum += term;
            if term < sum * 1e-18 {
                break;
            }
        }
        ln_ways + k * p.ln() + (n - k) * (-p).ln_1p() + sum.ln()
    };
    // The slack covers the rounding in logarithms of factorials.
    let slack = 1e-12 + 8.0 * f64::EPSILON * n * n.ln() * f64::from(errors > 0);
    first_above(k / n, |p| ln_tail(p) + slack < delta.ln())
}

/// The limit on the true error when `k` of `n` examples shaped the classifier or are wrong (Campi
/// and Garatti, 2023, Theorem 4), at level `delta`.
pub fn compression_limit(k: usize, n: usize, delta: f64) -> f64 {
    if k >= n {
        return 1.0;
    }
    // The sum over m of C(m, k) / C(n, k) / (1 - a)^(n - m), from m = n - 1 down. Each term is the
    // last times a falling ratio, so once they are negligible they stay so.
    let needed = n as f64 / delta * (1.0 + 8.0 * n as f64 * f64::EPSILON);
    let is_enough = |a: f64| {
        let mut term = 1.0;
        let mut sum = 0.0;
        for m in (k + 1..=n).rev() {
            term *= (m - k) as f64 / (m as f64 * (1.0 - a));
            sum += term;
            if sum > needed || term < sum * 1e-18 {
                break;
            }
        }
        sum > needed
    };
    first_above(0.0, is_enough)
}

/// The least number above `floor` that is `too_large`, or 1.
fn first_above(floor: f64, too_large: impl Fn(f64) -> bool) -> f64 {
    // Positive floats are ordered as their bits are, so this ends on neighbours within 62 halvings.
    let mut low = floor.abs().to_bits();
    let mut high = 1f64.to_bits();
    while high - low > 1 {
        let middle = low.midpoint(high);
        if too_large(f64::from_bits(middle)) { high = middle } else { low = middle }
    }
    f64::from_bits(high)
}

/// The examples that a PAC-Bayes bound counts.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    /// `n`
    pub size: usize,
    /// How many classes only these examples show, so that they have shaped the model.
    pub unforeseen_classes: usize,
}

impl Counted {
    /// The risk that a training `error` allows, given a `divergence` from the prior (Maurer, 2004).
    ///
    /// One example of each unforeseen class is left out, and every choice of those is paid for.
    pub fn risk(self, error: f64, divergence: f64, delta: f64) -> f64 {
        let all = self.size as f64;
        let n = all - self.unforeseen_classes as f64;
        let choices = self.unforeseen_classes as f64 * (100.0 * all).ln();
        let error = if error <= 1.0 { (error * (all / n)).min(1.0) } else { error };
        kl_inverse(error, (divergence + choices + (2.0 * n.sqrt()).ln() - delta.ln()) / n)
    }
}

/// The chance that an example is in one of `steps` independent batches, each holding a `share` of
/// the sample.
pub(crate) fn chance_of_meeting(share: f64, steps: usize) -> f64 {
    if steps == 0 { 0.0 } else { -(steps as f64 * (-share).ln_1p()).exp_m1() }
}

/// The least of `chance_of_meeting(k) + tail(k)` over steps `k`, and that step. `tails` gives
/// `tail(k)` from the last step down to the first, and must not fall.
pub(crate) fn best_first_step(
    share: f64,
    steps: usize,
    tails: impl Iterator<Item = f64>,
) -> (f64, usize) {
    let mut best = (chance_of_meeting(share, steps), steps);
    let ln_miss = (-share).ln_1p();
    for (step, tail) in (0..steps).rev().zip(tails) {
        if tail >= best.0 {
            break;
        }
        // Past this point the chance is 1 to the last digit.
        if step == 0 || step as f64 * ln_miss > -37.0 {
            let total = tail + if step == 0 { 0.0 } else { -(step as f64 * ln_miss).exp_m1() };
            best = if total < best.0 { (total, step) } else { best };
        }
    }
    best
}
