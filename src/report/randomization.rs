//! The three panels of Figure 1 of Zhang et al. (2017), for any runs that vary the label noise or
//! randomize the inputs.

use super::Exhibit;
use super::curves::{Curves, time_axis};
use super::plotting::{Along, MOST_LINES, nth, some_of};
use super::result_figures::paired;
use super::study::{NamedSetting, Study};
use crate::analysis::{Mean, Quantity};
use crate::figure::{Axis, COLOURS, Panel};

const NOISE: &str = "data.label_noise";

pub fn figure(study: &Study) -> Option<Exhibit> {
    let noise = |setting: &NamedSetting| setting.value(NOISE).as_f64().unwrap_or(0.0);
    let (slices, left_out) = some_of(study.slices(NOISE), COLOURS, "lines");
    let fitted = |setting: &&NamedSetting| setting.repeats.steps_to_fit().is_some();
    let randomized = |setting: &NamedSetting| {
        setting.value("data.inputs").as_str().is_some_and(|inputs| inputs != "true")
    };
    let memorized = slices
        .iter()
        .flat_map(|slice| &slice.settings)
        .any(|setting| fitted(setting) && noise(setting) > 0.0);
    // Otherwise the other figures say it all.
    if slices.is_empty() || !(memorized || study.settings.iter().any(randomized)) {
        return None;
    }
    let along = Along::new(NOISE, &slices);

    let mut extremes: Vec<&NamedSetting> =
        study.settings.iter().filter(|setting| noise(setting).fract() == 0.0).collect();
    extremes.sort_by_key(|setting| (randomized(setting), noise(setting) > 0.0));
    let curves = some_of(extremes, MOST_LINES, "settings")
        .0
        .into_iter()
        .map(|setting| Curves::of(study, setting));
    let losses = curves
        .enumerate()
        .map(|(index, curves)| nth(curves.line(&curves.label, "train_loss"), index));
    let learning = Panel::new(
        "(a) Learning curves",
        time_axis(study),
        Axis::linear("training loss").starting_at(0.0),
    )
    .with_all(losses);

    let slowdowns = slices.iter().enumerate().map(|(index, slice)| {
        let first = slice.settings[0];
        let clean = if noise(first) == 0.0 { first.repeats.steps_to_fit() } else { None };
        let relative = |setting: &NamedSetting| {
            let steps = setting.repeats.steps_to_fit()?;
            let unit = clean?.value;
            Some(Mean {
                value: steps.value / unit,
                margin: steps.margin.map(|margin| margin / unit),
                ..steps
            })
        };
        nth(along.series(if slices.len() > 1 { &slice.label } else { "" }, slice, relative), index)
    });
    let slowdown = along.panel(
        "(b) Time to fit",
        Axis::linear("steps, relative to no noise").starting_at(0.0),
        slowdowns.collect(),
    );

    let errors = paired(
        &along,
        &slices,
        ("labels as corrupted", Quantity::TEST_ERROR),
        ("true labels", Quantity::share(|run| run.test_clean.or(run.test)?.error)),
    );
    let error = along.panel(
        "(c) Test error",
        Axis::linear("test error").starting_at(0.0).ending_at(1.0),
        errors,
    );

    let unfitted =
        slices.iter().flat_map(|slice| &slice.settings).filter(|setting| !fitted(setting)).count();
    let caption = format!(
        "After Figure 1 of Zhang et al. (2017). A run has fitted at its first evaluation with 99% \
         training accuracy.{}{left_out}",
        if unfitted > 0 {
            format!(" (b) has no point for {unfitted} of the settings, where a run never did.")
        } else {
            String::new()
        }
    );
    Exhibit::new("randomization", "Fitting random labels", caption, vec![learning, slowdown, error])
}
