//! The tables that `run` adds for twin runs, and for many trials on a problem whose true error is
//! known.

use crate::analysis::{Quantity, Range, Repeats, Tally, cell, limit_cell};
use gengap_bounds::{self as bounds, Holds};

use super::comparison::label;
use crate::analysis::Table;

/// How far the twins ended from their runs.
pub fn twins(settings: &[Repeats]) -> Table {
    let mut table =
        Table::titled(["twins", ">distance", ">mean at most", ">normalised", ">loss difference"]);
    let twinned = settings
        .iter()
        .filter(|setting| setting.runs[0].setting("twin.pairs").is_some_and(|pairs| pairs != 0));
    for setting in twinned {
        let limit = setting.mean_in(Range::NON_NEGATIVE, |run| run.twins.as_ref()?.distance_bound);
        let means = [
            cell(setting.mean(Quantity::TWIN_DISTANCE)),
            limit_cell(limit),
            cell(setting.mean(Quantity::TWIN_NORMALISED)),
            cell(setting.mean(Quantity::TWIN_LOSS)),
        ];
        table.row([label(setting)].into_iter().chain(means));
        if setting.finished().any(|run| run.twins.is_none()) {
            table.text(2, "a twin diverged, and its run is left out of these figures");
        }
    }
    table
}

/// Each certified bound that is not vacuous, against the truth.
pub fn validity(settings: &[Repeats]) -> Table {
    let mut table =
        Table::titled(["against the truth", ">bound", ">truth", ">failed", ">nearest", ""]);
    for setting in settings {
        let telling = |id: &&str| {
            setting.runs.iter().any(|run| run.bound(id).is_some_and(|bound| !bound.vacuous))
        };
        let ids = bounds::ALL.iter().map(|bound| bound.id).filter(telling);
        for (index, (id, tally)) in
            ids.filter_map(|id| Some((id, Tally::of(setting, id)?))).enumerate()
        {
            if index == 0 {
                table.text(0, &format!("{}, {} trials", label(setting), tally.trials.len()));
            }
            let failed = match tally.holds {
                Holds::Probability => {
                    format!(
                        "{} (δ: {:.0})",
                        tally.exceeded(),
                        tally.delta * tally.trials.len() as f64
                    )
                }
                Holds::Expectation => "on a mean".into(),
            };
            let [bound, truth] = tally.means();
            let nearness = format!("{:.2}", tally.nearness());
            let verdict = if tally.refutes() { "REFUTED" } else { "stands" };
            table.row([
                format!("  {id}"),
                limit_cell(bound),
                cell(truth),
                failed,
                nearness,
                verdict.into(),
            ]);
        }
    }
    if !table.is_empty() {
        table.text(0, "");
        table.text(
            0,
            "Failures stand beside the number that δ allows on average. Nearest is the truth over \
             the bound, in the worst trial or, for a bound on a mean, on average. A bound at \
             level δ shows its largest value. A bound is refuted at the 0.1% level.",
        );
    }
    table
}
