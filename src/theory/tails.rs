//! Tail bounds for a mean of coins, against the exact binomial tail.

use std::str::FromStr;

use rand_distr::{Binomial, Distribution};
use serde::Serialize;
use statrs::function::factorial::ln_binomial;

use super::Lesson;
use super::input::{TRIALS, check, check_range, whole};
use super::numerics::{evenly, repeat, share};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::figure::{Axis, Dash, Panel, Series};
use crate::settings::Allowed;
use gengap_bounds::kl;

const STATEMENT: &str = "\
The mean of n coins, each 1 with chance p, reaches p + ε with probability at most
  p / (p + ε)             by Markov,
  p (1 - p) / (n ε²)      by Chebyshev,
  exp(-n kl(p + ε ‖ p))   by Chernoff,
  exp(-2 n ε²)            by Hoeffding, or exp(-2 n² ε² / Σ (bᵢ - aᵢ)²) for variables in [aᵢ, bᵢ].";
const CONCLUSION: &str = "\
The true tail is {exact}: Markov, who knows only the mean, allows {bounds.markov}, and \
Chernoff, who uses that the coins are independent, {bounds.chernoff}.";

/// The inputs of `gengap theory tails`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Tails {
    /// How many coins are tossed
    #[arg(long, default_value = "100", value_parser = whole)]
    pub n: usize,
    /// Each coin's chance of a 1
    #[arg(long, default_value_t = 0.3)]
    pub p: f64,
    /// How far the mean strays from p
    #[arg(long, default_value_t = 0.1)]
    pub epsilon: f64,
    /// Ranges a:b that n other variables take in turn; each is b with chance p, and otherwise a
    #[arg(long, default_value = "0:1,-1:1", allow_hyphen_values = true)]
    pub ranges: Ranges,
    /// How many means are simulated
    #[arg(long, default_value = "200000", value_parser = whole)]
    pub trials: usize,
}

/// Intervals, written as `0:1,-1:1`.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Ranges {
    text: String,
    #[serde(skip)]
    widths: Vec<f64>,
}

impl FromStr for Ranges {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let width = |range: &str| {
            let (low, high) = range.split_once(':')?;
            let width = high.trim().parse::<f64>().ok()? - low.trim().parse::<f64>().ok()?;
            Allowed::Positive.refuse(width).is_none().then_some(width)
        };
        let widths = text.split(',').map(width).collect::<Option<_>>();
        Ok(Self {
            text: text.into(),
            widths: widths.ok_or("write ranges as a:b with a below b, such as 0:1,-1:1")?,
        })
    }
}

/// Markov's limit on the chance that a mean of coins reaches `p + epsilon`.
pub fn markov(p: f64, epsilon: f64) -> f64 {
    p / (p + epsilon)
}

/// It bounds both tails together.
pub fn chebyshev(n: usize, p: f64, epsilon: f64) -> f64 {
    p * (1.0 - p) / n as f64 / epsilon / epsilon
}

/// Chernoff's limit on the chance that a mean of `n` coins reaches `p + epsilon`.
pub fn chernoff(n: usize, p: f64, epsilon: f64) -> f64 {
    let level = heads_needed(n, p, epsilon) / n as f64;
    if level > 1.0 { 0.0 } else { (-(n as f64) * kl(level, p)).exp() }
}

/// For `n` independent variables whose ranges' squared widths add up to `squared_widths`, which is
/// `n` for coins.
pub fn hoeffding(n: usize, squared_widths: f64, epsilon: f64) -> f64 {
    (-2.0 * (n as f64 * epsilon / squared_widths.sqrt()).powi(2)).exp()
}

/// The chance that the mean is at least `p + epsilon`.
pub fn exact(n: usize, p: f64, epsilon: f64) -> f64 {
    let fewest = heads_needed(n, p, epsilon).ceil();
    let coins = n as f64;
    if fewest > coins || p == 1.0 {
        return 0.0;
    }
    // Past the mean each term is smaller than the one before.
    let first =
        (ln_binomial(n as u64, fewest as u64) + fewest * p.ln() + (coins - fewest) * (-p).ln_1p())
            .exp();
    let next = |&(heads, term): &(f64, f64)| {
        Some((heads + 1.0, term * (coins - heads) / (heads + 1.0) * p / (1.0 - p)))
    };
    let terms = std::iter::successors(Some((fewest, first)), next).map(|(_, term)| term);
    terms.take_while(|&term| term > 1e-20 * first).fold(0.0, |sum, term| sum + term)
}

/// `n (p + ε)`, without the rounding error that would make 100 × (0.1 + 0.2) need 31 heads.
fn heads_needed(n: usize, p: f64, epsilon: f64) -> f64 {
    let heads = n as f64 * (p + epsilon);
    if (heads - heads.round()).abs() < 1e-14 * heads { heads.round() } else { heads }
}

impl Tails {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, p, epsilon, trials, .. } = self;
        check_range("n", n, 1..=1_000_000_000)?;
        check("p", p, Allowed::Probability)?;
        // Nearer to the ends, `p + ε` and `1 - p` round away the digits that the tails depend on.
        if p.fract() != 0.0 {
            check_range("p", p, 1e-9..=1.0 - 1e-9)?;
        }
        check("epsilon", epsilon, Allowed::Positive)?;
        check_range("epsilon", epsilon, 1e-12..=1e12)?;
        check_range("trials", trials, TRIALS)?;

        let toss = |coins: usize, rng: &mut Rng| {
            Binomial::new(coins as u64, p).map_or(0, |law| law.sample(rng)) as f64
        };
        let heads = repeat(Stream::new(seed, "coins"), trials, |rng| toss(n, rng));
        let above = |epsilon| share(&heads, |&heads| heads >= heads_needed(n, p, epsilon));
        let below = share(&heads, |&heads| n as f64 - heads >= heads_needed(n, 1.0 - p, epsilon));

        let widths = &self.ranges.widths;
        let groups = || {
            widths
                .iter()
                .enumerate()
                .map(|(turn, &width)| (n.saturating_sub(turn).div_ceil(widths.len()), width))
        };
        let squared_widths = groups().map(|(count, width)| count as f64 * width * width).sum();
        let strays = repeat(Stream::new(seed, "ranges"), trials, |rng| {
            groups()
                .map(|(count, width)| width * (toss(count, rng) - count as f64 * p))
                .sum::<f64>()
                / n as f64
        });

        let one_side = hoeffding(n, n as f64, epsilon);
        let ranged = hoeffding(n, squared_widths, epsilon);
        let tightest = chernoff(n, p, epsilon).min(chebyshev(n, p, epsilon));
        let reaches = |stray: f64| stray >= epsilon * (1.0 - 1e-12);
        Ok(Lesson::new("tails", [STATEMENT, CONCLUSION], self, self.panels(above))
            .with_limit("bounds.markov", markov(p, epsilon), "Markov")
            .with_limit("bounds.chebyshev", chebyshev(n, p, epsilon), "Chebyshev")
            .with_limit("bounds.hoeffding", one_side, "Hoeffding")
            .with_limit("bounds.chernoff", chernoff(n, p, epsilon), "Chernoff")
            .with_limit("bound", tightest, "the least of these")
            .with("exact", exact(n, p, epsilon), "exact chance of a mean of p + ε or more")
            .with("observed", above(epsilon), "simulated")
            .with_limit("two_sided.hoeffding", 2.0 * one_side, "either side: Hoeffding")
            .with_limit(
                "two_sided.chernoff",
                chernoff(n, p, epsilon) + chernoff(n, 1.0 - p, epsilon),
                "either side: Chernoff",
            )
            .with(
                "two_sided.exact",
                exact(n, p, epsilon) + exact(n, 1.0 - p, epsilon),
                "either side: exact",
            )
            .with("two_sided.observed", above(epsilon) + below, "either side: simulated")
            .with_limit("ranges.bound", ranged, "in the ranges: Hoeffding")
            .with(
                "ranges.observed",
                share(&strays, |&stray| reaches(stray)),
                "in the ranges: simulated",
            )
            .with_limit(
                "ranges.two_sided.bound",
                2.0 * ranged,
                "in the ranges, either side: Hoeffding",
            )
            .with(
                "ranges.two_sided.observed",
                share(&strays, |stray| reaches(stray.abs())),
                "in the ranges, either side: simulated",
            )
            .noting(
                heads_needed(n, p, epsilon) > n as f64,
                "p + ε is above 1, which no mean of coins reaches.",
            ))
    }

    fn panels(&self, simulated: impl Fn(f64) -> f64) -> Vec<Panel> {
        let &Self { n, p, epsilon, .. } = self;
        let panel = |title: String, label: &str, points: Vec<(f64, usize, f64)>| {
            let curve = |label: &str, tail: &dyn Fn(usize, f64) -> f64| {
                Series::line(label, points.iter().map(|&(x, n, epsilon)| (x, tail(n, epsilon))))
            };
            let chance =
                Axis::log("chance of a mean of p + ε or more").ending_at(4.0).vacuous_from(1.0);
            Panel::new(title, Axis::linear(label).starting_at(0.0), chance)
                .with(
                    curve("Markov", &|_, epsilon| markov(p, epsilon)).colour(3).dash(Dash::Dotted),
                )
                .with(
                    curve("Chebyshev", &|n, epsilon| chebyshev(n, p, epsilon))
                        .colour(2)
                        .dash(Dash::Dashed),
                )
                .with(
                    curve("Hoeffding", &|n, epsilon| hoeffding(n, n as f64, epsilon))
                        .colour(1)
                        .dash(Dash::Dashed),
                )
                .with(curve("Chernoff", &|n, epsilon| chernoff(n, p, epsilon)).colour(0))
                .with(curve("exact", &|n, epsilon| exact(n, p, epsilon)))
        };
        let widest = 2.5 * epsilon.min(0.4);
        let by_epsilon =
            evenly(widest / 400.0, widest, 400).map(|epsilon| (epsilon, n, epsilon)).collect();
        let by_size = evenly(n as f64 / 10.0, 5.0 * n as f64, 50)
            .map(|size| (size, (size.round() as usize).max(1), epsilon))
            .collect();
        let seen = evenly(widest / 10.0, widest, 10).map(|epsilon| (epsilon, simulated(epsilon)));
        let seen = Series::markers("simulated", seen.filter(|&(_, share)| share > 0.0)).hollow();
        vec![
            panel(format!("n = {n}, p = {p}"), "ε", by_epsilon).with(seen),
            panel(format!("ε = {epsilon}, p = {p}"), "n", by_size),
        ]
    }
}

#[cfg(test)]
mod tests {
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn formulas_match_mpmath() {
        let tails = lesson("tails --n 100 --p 0.1 --epsilon 0.2 --trials 1");
        assert_close(tails["bounds.markov"], 1.0 / 3.0);
        assert_close(tails["bounds.chebyshev"], 0.0225);
        assert_close(tails["bounds.hoeffding"], 0.0003354626279);
        assert_close(tails["bounds.chernoff"], 2.1206803788e-07);
        assert_close(tails["exact"], 2.4451122394e-08);
        assert_close(tails["ranges.bound"], 0.040762203978);
        let tails = lesson("tails --trials 1");
        assert_close(tails["two_sided.exact"], 0.037451429246);
        assert_close(tails["two_sided.chernoff"], 0.18082440052);
        assert_close(super::exact(1_000_000, 0.5, 0.001), 0.022804149933);
    }

    #[test]
    fn the_simulation_meets_the_exact_tail_under_the_bounds() {
        let tails = lesson("tails --trials 50000");
        assert!((tails["observed"] / tails["exact"] - 1.0).abs() < 0.1);
        assert!((tails["two_sided.observed"] / tails["two_sided.exact"] - 1.0).abs() < 0.1);
        assert!(tails["observed"] < tails["bound"]);
        assert!((0.01..tails["ranges.bound"]).contains(&tails["ranges.observed"]));
    }

    #[test]
    fn the_tail_ends_at_a_mean_of_one() {
        let all_heads = lesson("tails --n 10 --p 0.7 --epsilon 0.3 --trials 1");
        assert_close(all_heads["exact"], 0.7f64.powi(10));
        assert_close(all_heads["bounds.chernoff"], 0.7f64.powi(10));
        for line in [
            "tails --p 0.7 --epsilon 0.4 --trials 9",
            "tails --p 0 --trials 9",
            "tails --p 1 --trials 9",
        ] {
            let beyond = lesson(line);
            assert_eq!([beyond["exact"], beyond["bounds.chernoff"], beyond["observed"]], [0.0; 3]);
        }
    }
}
