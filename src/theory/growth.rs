//! Shattering and Sauer's lemma, against a count of the labelings that real classes give to real
//! points.

use std::collections::HashSet;

use rand::RngExt;
use serde::Serialize;

use super::Lesson;
use super::input::{MOST, check_range, whole};
use super::numerics::{dot, orthonormal};
use crate::base::error::Result;
use crate::base::random::{Rng, Stream};
use crate::figure::{Axis, Dash, Ink, Panel, Series};

const STATEMENT: &str = "\
A class shatters points if it labels them in every way, and its VC dimension d is the most that it \
                         shatters.
On n points it then has at most Σ_{i ≤ d} C(n, i) labelings, which is at most (e n/d)^d for n ≥ d.";
const CONCLUSION: &str = "\
Past its VC dimension a class can no longer give every labeling: halfspaces gave these points \
{observed}, within Sauer's {bound}.";

/// Labelings are counted on this many points, and for halfspaces up to this VC dimension.
const POINTS: usize = 20;
const MOST_COUNTED: usize = 7;

/// The inputs of `gengap theory growth`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub struct Growth {
    /// How many points are labelled
    #[arg(long, default_value = "10", value_parser = whole)]
    pub n: usize,
    /// The VC dimension; halfspaces are counted in d - 1 dimensions
    #[arg(long, default_value = "3", value_parser = whole)]
    pub d: usize,
}

/// The natural logarithm of `Σ_{i ≤ d} C(n, i)`.
pub fn ln_sauer(n: usize, d: usize) -> f64 {
    let mut ln_term = 0f64;
    let mut ln_sum = 0f64;
    for i in 1..=d.min(n) {
        ln_term += ((n - i + 1) as f64 / i as f64).ln();
        ln_sum = ln_sum.max(ln_term) + (-(ln_sum - ln_term).abs()).exp().ln_1p();
    }
    ln_sum
}

/// The natural logarithm of `(e n/d)^d`, which bounds the labelings only when `n ≥ d`.
pub fn ln_polynomial(n: usize, d: usize) -> Option<f64> {
    (n >= d).then(|| d as f64 * (1.0 + (n as f64 / d as f64).ln()))
}

fn sauer(n: usize, d: usize) -> f64 {
    ln_sauer(n, d).exp().round()
}

/// A bit for each point.
type Labeling = u32;

fn labeling(is_positive: impl Fn(usize) -> bool) -> Labeling {
    (0..POINTS).filter(|&point| is_positive(point)).map(|point| 1 << point).sum()
}

fn thresholds(xs: &[f64]) -> Vec<Labeling> {
    xs.iter().map(|&edge| labeling(|point| xs[point] >= edge)).chain([0]).collect()
}

fn intervals(xs: &[f64]) -> Vec<Labeling> {
    let rays = thresholds(xs);
    rays.iter().flat_map(|from| rays.iter().map(move |beyond| from & !beyond)).collect()
}

fn rectangles(rng: &mut Rng) -> Vec<Labeling> {
    // The first four points form a diamond, which rectangles shatter.
    let [across, up] = [[0.0, 1.0, 0.4, 0.6], [0.4, 0.6, 1.0, 0.0]].map(|diamond| {
        intervals(&diamond.into_iter().chain((4..POINTS).map(|_| rng.random())).collect::<Vec<_>>())
    });
    across.iter().flat_map(|one| up.iter().map(move |other| one & other)).collect()
}

/// For points in general position, every labeling comes from a plane through `dimension` of them,
/// tilted slightly.
fn halfspaces(dimension: usize, rng: &mut Rng) -> Vec<Labeling> {
    let mut random = || (0..dimension).map(|_| rng.random()).chain([1.0]).collect::<Vec<f64>>();
    let points: Vec<_> = (0..POINTS).map(|_| random()).collect();
    let spare = random();
    let mut found = Vec::new();
    for touched in (0..1 << POINTS).filter(|set: &Labeling| set.count_ones() as usize == dimension)
    {
        let mut basis = Vec::new();
        for point in (0..POINTS).filter(|point| touched >> point & 1 == 1) {
            basis.push(orthonormal(points[point].clone(), &basis, dimension + 1));
        }
        let normal = orthonormal(spare.clone(), &basis, dimension + 1);
        let side = labeling(|point| dot(&normal, &points[point]) > 0.0) & !touched;
        let tilts =
            std::iter::successors(Some(touched), |&tilt| (tilt > 0).then(|| (tilt - 1) & touched));
        found.extend(tilts.flat_map(|tilt| [side | tilt, !(side | tilt)]));
    }
    found
}

/// How many labelings the first 1, 2, … points have.
fn counts(mut labelings: Vec<Labeling>) -> Vec<f64> {
    let mut count = |points: usize| {
        labelings = labelings
            .iter()
            .map(|all| all % (1 << points))
            .collect::<HashSet<_>>()
            .into_iter()
            .collect();
        labelings.len() as f64
    };
    let falling: Vec<f64> = (1..=POINTS).rev().map(&mut count).collect();
    falling.into_iter().rev().collect()
}

impl Growth {
    /// Works out the topic, drawing any samples from `seed`.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        let &Self { n, d } = self;
        check_range("n", n, 1..=MOST)?;
        check_range("d", d, 1..=100_000_000)?;

        let rng = &mut Stream::new(seed, "points").rng();
        let line: Vec<f64> = (0..POINTS).map(|_| rng.random()).collect();
        let classes = [
            ("thresholds", 1, counts(thresholds(&line))),
            ("intervals", 2, counts(intervals(&line))),
            ("rectangles", 4, counts(rectangles(rng))),
            (
                "halfspaces",
                d,
                if d <= MOST_COUNTED { counts(halfspaces(d - 1, rng)) } else { Vec::new() },
            ),
        ];
        let curve = |label, value: &dyn Fn(usize) -> f64| {
            Series::line(label, (1..=POINTS).map(|n| (n as f64, value(n))))
        };
        let panel = |(name, d, counts): &(&str, usize, Vec<f64>)| {
            let labelings = Axis::log("labelings").starting_at(1.0).ending_at(2e6);
            Panel::new(format!("{name}, d = {d}"), Axis::linear("points"), labelings)
                .with(curve("2ⁿ", &|n| (n as f64).exp2()).ink(Ink::Grey))
                .with(
                    curve("(e n/d)ᵈ", &|n| ln_polynomial(n, *d).map_or(f64::NAN, f64::exp))
                        .colour(1)
                        .dash(Dash::Dashed),
                )
                .with(curve("Sauer's sum", &|n| sauer(n, *d)).colour(0))
                .with(Series::markers("counted", (1..).map(f64::from).zip(counts.clone())))
        };
        let counted = |counts: &[f64]| counts.get(n - 1).copied().unwrap_or(f64::NAN);
        let mut lesson = Lesson::new(
            "growth",
            [STATEMENT, CONCLUSION],
            self,
            classes.iter().map(panel).collect(),
        )
        .with_limit("bound", sauer(n, d), "Sauer's sum")
        .with_limit("ln_bound", ln_sauer(n, d), "its natural logarithm")
        .with_limit("polynomial_bound", ln_polynomial(n, d).map_or(f64::NAN, f64::exp), "(e n/d)^d")
        .with(
            "observed",
            counted(&classes[3].2),
            "labelings by halfspaces in d - 1 dimensions",
        );
        for (name, d, counts) in classes.iter().filter(|(.., counts)| !counts.is_empty()) {
            let shattered = (1..)
                .zip(counts)
                .take_while(|&(points, &count)| count == 2f64.powi(points))
                .count();
            lesson = lesson
                .with(
                    format!("{name}.shattered"),
                    shattered as f64,
                    format!("{name}: points shattered"),
                )
                .with_limit(format!("{name}.bound"), sauer(n, *d), format!("{name}: Sauer's sum"))
                .with(
                    format!("{name}.observed"),
                    counted(counts),
                    format!("{name}: labelings counted"),
                );
        }
        Ok(lesson
            .noting(
                n < d,
                "With n below d, Sauer's sum is all 2ⁿ labelings, and (e n/d)^d is no bound.",
            )
            .noting(
                sauer(n, d).is_infinite(),
                "Sauer's sum is too large to print; see its logarithm.",
            )
            .noting(
                n > POINTS || d > MOST_COUNTED,
                format!(
                    "Labelings are counted for up to {POINTS} points, and d up to {MOST_COUNTED}."
                ),
            ))
    }
}

#[cfg(test)]
mod tests {
    use crate::theory::testing::{assert_close, lesson};

    #[test]
    fn counts_match_their_closed_forms() {
        let growth = lesson("growth --n 12 --d 4");
        assert_eq!(growth["bound"], 794.0);
        assert_close(growth["polynomial_bound"], 4422.4501527);
        assert_eq!([growth["thresholds.observed"], growth["intervals.observed"]], [13.0, 79.0]);
        // Cover's count for points in general position, 2 Σ_{i < d} C(n - 1, i).
        assert_eq!(growth["observed"], 464.0);
        assert!((79.0..growth["rectangles.bound"]).contains(&growth["rectangles.observed"]));
        let shattered = ["thresholds", "intervals", "rectangles", "halfspaces"]
            .map(|name| growth[&format!("{name}.shattered")]);
        assert_eq!(shattered, [1.0, 2.0, 4.0, 4.0]);
    }

    #[test]
    fn few_points_and_huge_sums() {
        let few = lesson("growth --n 3 --d 5");
        assert_eq!((few["bound"], few["observed"], few.get("polynomial_bound")), (8.0, 8.0, None));
        assert_close(lesson("growth --n 1e6 --d 1000")["ln_bound"], 7902.8837145);
    }
}
