//! The exact binomial limit from the errors on the test set (Clopper and Pearson, 1934).

use super::arithmetic::{binomial_upper_limit, compression_limit};
use super::evidence::{Evidence, Finding, Verdict, error_with_repeats};
use super::{Bound, Classifier, Controls, Form, Holds};

pub(super) const BOUND: Bound = Bound {
    id: "holdout",
    controls: Controls::Error,
    form: Form::Risk,
    holds: Holds::Probability,
    classifier: Classifier::Weights,
    data_free: false,
    evaluate,
};

fn evaluate(run: &Evidence) -> Verdict {
    let size = run.training.test_size;
    let error = run.observed.test.and_then(|test| test.error).filter(|_| size > 0);
    let error = error
        .ok_or("it needs a test set; set data.test_fraction or data.test_size; pass --test-error and --test-size")?;
    let count = |share: f64| (share * size as f64).round() as usize;
    let exact = binomial_upper_limit(count(error), size, run.delta());
    let repeated = run.training.rows.test_repeated;
    let mut finding = Finding::new(exact, None);
    if repeated > 0 {
        // The classifier may have learnt from these rows' copies, which the binomial limit does not allow.
        let measured = run.with_repeats().and_then(|shares| shares.test);
        let mistakes = count(error_with_repeats(error, measured, repeated, size));
        finding = Finding::new(compression_limit(mistakes, size, run.delta()).max(exact), None)
            .term("repeated", repeated)
            .term("wrong_or_repeated", mistakes)
            .term("if_independent", exact);
    }
    Ok(finding.term("errors", count(error)).term("n", size).term("delta", run.delta()))
}
