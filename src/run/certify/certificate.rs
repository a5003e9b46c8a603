//! What a search proves, and the sentence that says it.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::data::listed;
use crate::store::Summary;

/// The best run of a search, and what it proves. It displays as that sentence.
#[derive(Clone, Debug, Serialize)]
pub struct Certificate {
    /// The most that the true error of the run's weights can be.
    pub error_at_most: f64,
    /// The id of the bound that proves it.
    pub bound: String,
    /// `1 - δ`, for the search as a whole.
    pub confidence: f64,
    /// What δ was divided by: this run has a share of that of the search, which leaves some for later ones in the folder.
    #[serde(serialize_with = "as_whole")]
    pub trials: f64,
    /// The column that is predicted, if the source names its columns.
    pub label: Option<String>,
    /// The classes that it chooses among.
    pub classes: Vec<String>,
    /// The column whose values are groups, if the claim is for a row of a new group.
    pub group: Option<String>,
    /// Each kind of row that was left out, such as `3 rows with no label`.
    pub left_out: Vec<String>,
    /// How many of the counted rows repeat, and so count as mistakes.
    pub repeated: usize,
    /// If any do, the least limit for a user who vouches that they are independent draws.
    pub if_independent: Option<f64>,
    /// The best that a bound proves with no test set, which may be this one.
    pub from_training: Option<Guarantee>,
    /// Where the classes are unbalanced, a limit for each. All hold at once with the others.
    pub class_limits: Vec<ClassLimit>,
    /// The run's folder, which has the weights.
    #[serde(serialize_with = "as_text")]
    pub folder: PathBuf,
    /// What the run came to.
    pub run: Summary,
}

/// What one run of a search proves.
#[derive(Clone, Debug, Serialize)]
pub struct Guarantee {
    /// The most that the true error of its weights can be.
    pub error_at_most: f64,
    /// The id of the bound that proves it.
    pub bound: String,
    /// Its folder.
    #[serde(serialize_with = "as_text")]
    pub folder: PathBuf,
}

/// How often the run that was tested errs on new examples of one class.
#[derive(Clone, Debug, Serialize)]
pub struct ClassLimit {
    /// Its name.
    pub class: String,
    /// The most that the share can be.
    pub error_at_most: f64,
    /// How many test examples have this class.
    pub tested: usize,
    /// How many of those are wrong, or repeat.
    pub mistakes: usize,
    /// The folder of that run.
    #[serde(serialize_with = "as_text")]
    pub folder: PathBuf,
}

fn as_whole<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if *number < 1e15 && number.fract() == 0.0 {
        serializer.serialize_u64(*number as u64)
    } else {
        serializer.serialize_f64(*number)
    }
}

/// JSON cannot hold a name that is not Unicode.
fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

impl Certificate {
    /// [`Self::error_at_most`], rounded up to three decimals for display.
    pub fn rounded_up(&self) -> f64 {
        (self.error_at_most * 1e3).ceil() / 1e3
    }

    /// Whether it promises less error than always naming the commonest class has on the training
    /// examples.
    pub fn beats_majority(&self) -> bool {
        self.run.majority_error.is_some_and(|majority| self.error_at_most < majority)
    }
}

impl fmt::Display for Certificate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // Both are rounded towards the weaker claim. The allowance keeps 1 - 0.05 from becoming
        // 94.9999%.
        let confidence = (self.confidence * 1e6 + 1e-6).floor().min(999_999.0) / 1e4;
        let error = 100.0 * self.rounded_up();
        write!(
            formatter,
            "With {confidence}% confidence these weights err on at most {error:.1}% of new \
             examples from this distribution"
        )?;
        if let Some(group) = &self.group {
            write!(formatter, " (a random row of a new {group})")?;
        }
        let label = self.label.as_ref().map_or("the class".into(), |label| format!("`{label}`"));
        write!(formatter, " in predicting {label} among {}", listed(&self.classes))?;
        write!(
            formatter,
            ", assuming independent {}",
            if self.group.is_some() { "groups of rows" } else { "rows" }
        )?;
        if !self.left_out.is_empty() {
            write!(formatter, " and leaving out {}", self.left_out.join(" and "))?;
        }
        if let (Some(majority), false) = (self.run.majority_error, self.beats_majority()) {
            write!(
                formatter,
                ", which is no better than always naming the commonest class (wrong on {:.1}% of \
                 the training examples)",
                100.0 * majority
            )?;
        }
        write!(formatter, ".")
    }
}
