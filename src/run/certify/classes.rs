//! A limit on the error within each class, from the test set.
//!
//! Given their labels, the test examples of one class are independent draws from that class.

use std::sync::atomic::AtomicBool;

use gengap_bounds::holdout_limit;

use super::ClassLimit;
use crate::base::error::Result;
use crate::data::Loader;
use crate::plan::Run;
use crate::run::job::subject;
use crate::store::RunFolder;

/// Classes are unbalanced if the commonest has this many times the rows of the rarest.
const UNBALANCED: usize = 2;

/// Limits that all hold with probability `1 - delta`. None if the classes are balanced.
pub fn limits(
    run: &Run,
    folder: &RunFolder,
    loader: &Loader,
    delta: f64,
) -> Result<Vec<ClassLimit>> {
    if run.descent().is_none() {
        return Ok(Vec::new());
    }
    let subject = subject(run, folder, loader, None)?;
    let data = subject.data()?;
    let classes = &run.data.classes;
    let mut counts = vec![0; classes.len()];
    data.train.examples.targets.iter().for_each(|&class| counts[class as usize] += 1);
    let rarest = counts.iter().copied().min().unwrap_or(0);
    let is_unbalanced = counts.iter().any(|&count| count >= UNBALANCED * rarest);
    let (Some(test), true) = (&data.test, is_unbalanced) else { return Ok(Vec::new()) };

    let mut marks = subject.marks(test, &AtomicBool::new(false))?;
    let repeated = &run.data.independence.test_repeated;
    marks.count_as_wrong(repeated.iter().copied());
    let limit = |(number, class): (usize, &String)| {
        let is_of_class = |row: usize| test.targets[row] as usize == number;
        let tested = (0..test.len()).filter(|&row| is_of_class(row)).count();
        let mistakes = marks.mistakes(is_of_class);
        let share = delta / classes.len() as f64;
        let error_at_most = holdout_limit(mistakes, tested, !repeated.is_empty(), share);
        ClassLimit {
            class: class.clone(),
            error_at_most,
            tested,
            mistakes,
            folder: folder.path().to_owned(),
        }
    };
    Ok(classes.iter().enumerate().map(limit).collect())
}
