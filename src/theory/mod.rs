//! Classical results of learning theory, each computed for given numbers and set against a
//! simulation.
//!
//! A topic's file holds its formulas as plain functions, and a struct of inputs whose `run` gives a
//! [`Lesson`].

pub mod boosting;
pub mod finite_class;
pub mod growth;
mod input;
pub mod langevin;
mod lesson;
pub mod means;
mod numerics;
pub mod overfitting;
pub mod pac_bayes;
pub mod rademacher;
pub mod rectangles;
pub mod srm;
pub mod stability;
pub mod tails;
pub mod test_reuse;
pub mod vc;

pub use lesson::{Finding, Lesson};

use crate::base::error::Result;

/// A topic with its inputs.
#[derive(Clone, Debug, clap::Subcommand)]
pub enum Topic {
    /// Markov, Chebyshev, Chernoff and Hoeffding against the exact tail of a mean of coins
    Tails(tails::Tails),
    /// The law of large numbers and the central limit theorem
    Means(means::Means),
    /// Occam's razor: error against complexity, on a spring and on the planets
    Overfitting(overfitting::Overfitting),
    /// How many examples the tightest rectangle needs
    Rectangles(rectangles::Rectangles),
    /// The union bound over a finite class, against exact ERM
    FiniteClass(finite_class::FiniteClass),
    /// Shattering and Sauer's lemma, against counted labelings
    Growth(growth::Growth),
    /// The VC bound on thresholds, and what it says of our own nets
    Vc(vc::Vc),
    /// Rademacher complexity: how well a class fits coin flips, on the sample at hand
    Rademacher(rademacher::Rademacher),
    /// Structural risk minimization, against ERM and the L2 and L1 paths
    Srm(srm::Srm),
    /// Stability: a learner that one example cannot move far has a small gap
    Stability(stability::Stability),
    /// Boosted stumps: stopping early limits the sum of their weights
    Boosting(boosting::Boosting),
    /// PAC-Bayes bounds for Gibbs posteriors over a finite class
    PacBayes(pac_bayes::PacBayes),
    /// A bound for a fixed hypothesis says nothing of one picked on the sample
    TestReuse(test_reuse::TestReuse),
    /// SGLD on a double well, against the Fokker-Planck equation and its Gibbs limit
    Langevin(langevin::Langevin),
}

impl Topic {
    /// The same seed gives the same lesson, whatever the number of threads.
    pub fn run(&self, seed: u64) -> Result<Lesson> {
        match self {
            Self::Tails(topic) => topic.run(seed),
            Self::Means(topic) => topic.run(seed),
            Self::Overfitting(topic) => topic.run(seed),
            Self::Rectangles(topic) => topic.run(seed),
            Self::FiniteClass(topic) => topic.run(seed),
            Self::Growth(topic) => topic.run(seed),
            Self::Vc(topic) => topic.run(seed),
            Self::Rademacher(topic) => topic.run(seed),
            Self::Stability(topic) => topic.run(seed),
            Self::Srm(topic) => topic.run(seed),
            Self::Boosting(topic) => topic.run(seed),
            Self::PacBayes(topic) => topic.run(seed),
            Self::TestReuse(topic) => topic.run(seed),
            Self::Langevin(topic) => topic.run(seed),
        }
    }
}

#[cfg(test)]
mod testing {
    use clap::{Command, FromArgMatches, Subcommand};

    use crate::theory::{Lesson, Topic};

    /// The lesson for a command line such as `tails --n 10`.
    pub fn lesson(line: &str) -> Lesson {
        let matches = Topic::augment_subcommands(Command::new("theory").no_binary_name(true));
        Topic::from_arg_matches(&matches.try_get_matches_from(line.split(' ')).unwrap())
            .unwrap()
            .run(0)
            .unwrap()
    }

    #[track_caller]
    pub fn assert_close(found: f64, expected: f64) {
        assert!((found - expected).abs() <= 1e-7 * expected.abs(), "{found} is not {expected}");
    }
}
