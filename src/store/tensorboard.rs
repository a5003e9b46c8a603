//! What TensorBoard shows of a run, and under which tags.

use serde_json::{Map, Value};

use super::events::{ChartTags, EventFile};
use super::windows::Windows;
use crate::base::error::Result;
use crate::measure::AT_EVERY_EVALUATION;
use crate::plan::Run;
use crate::train::{Descent, Evaluation, Pick, Sizes, StepRecord};
use gengap_bounds::{BoundResult, Classifier, Controls, Form};

pub struct Board<'a> {
    descent: &'a Descent,
    pub file: EventFile,
    windows: Windows,
    /// How many picks are logged.
    picks: usize,
}

impl<'a> Board<'a> {
    /// `bounds` are those that will have a value.
    pub fn create(
        mut file: EventFile,
        run: &Run,
        descent: &'a Descent,
        bounds: &[BoundResult],
    ) -> Result<Self> {
        file.layout(layout(descent, bounds))?;
        // Indented lines are a code block, in which the user's text cannot become markup.
        file.markdown(
            0,
            "config",
            run.resolved.lines().map(|line| format!("    {line}\n")).collect(),
        )?;
        // Experiments that share a log folder may have runs of one name, so the group's hash is
        // added.
        file.start_session(
            format!("{} {}", run.label(), &run.group[..6]).trim().to_owned(),
            hparams(run),
        )?;
        Ok(Self {
            descent,
            file,
            windows: Windows::new(descent.optimizer.steps, run.points),
            picks: 0,
        })
    }

    pub fn step(&mut self, record: &StepRecord) -> Result<()> {
        let (mean, max) = record.example_norms.map(|(mean, max)| (mean.into(), max.into())).unzip();
        let [loss, gradient, drift] =
            [record.loss, record.grad_norm, record.drift_norm].map(|value| Some(value.into()));
        let [step_size, noise_std] = [record.rates.step_size, record.rates.noise_std].map(Some);
        let values = [step_size, noise_std, loss, gradient, drift, mean, max, record.log_ratio];
        self.windows.add(&mut self.file, record.step, values)
    }

    /// `bounds` are those that apply to the run, whether or not they have a value at this step.
    pub fn evaluation(
        &mut self,
        evaluation: &Evaluation,
        others: &[(String, Option<f64>)],
        bounds: &[BoundResult],
    ) -> Result<()> {
        let others = others.iter().filter_map(|(name, value)| Some((name.as_str(), (*value)?)));
        let mut scalars: Vec<_> = evaluation
            .columns()
            .map(|(name, value)| -> (&str, f64) { (name, value) })
            .chain(others)
            .map(|(name, value)| (name.replacen('_', "/", 1), value))
            .collect();
        if let Some(test) = evaluation.test {
            scalars.push(("gap/loss".into(), test.loss - evaluation.train.loss));
            scalars.extend(
                test.error
                    .zip(evaluation.train.error)
                    .map(|(test, train)| ("gap/error".into(), test - train)),
            );
        }
        let stochastic = bounds.iter().filter(|bound| bound.classifier == Classifier::Stochastic);
        scalars.extend(stochastic.filter_map(|bound| Some((measured_tag(bound), bound.measured?))));

        // A chart draws its tags for every run that has them, so each limit gets its own copy of
        // what it is compared with.
        let logged =
            |tag: &str| scalars.iter().find(|(each, _)| each == tag).map(|&(_, value)| value);
        let mut limits = Vec::new();
        for bound in bounds {
            let id = &bound.id;
            limits.push((format!("bound/{id}"), bound.value));
            limits.push((format!("measured/{id}"), logged(&measured_tag(bound))));
            if bound.controls == Controls::Loss {
                limits.push((format!("measured/{id}/twins"), logged("twin/loss_difference")));
            }
        }
        if logged("twin/distance_bound").is_some() {
            limits.push(("measured/twin_distance".into(), logged("twin/distance")));
        }
        scalars.extend(limits.into_iter().filter_map(|(tag, value)| Some((tag, value?))));
        self.file
            .scalars(evaluation.step, scalars.iter().map(|(tag, value)| (tag.as_str(), *value)))?;
        evaluation.sizes.iter().try_for_each(|sizes| self.sizes(evaluation.step, sizes))?;
        self.descent.model.parameters.iter().zip(&evaluation.histograms).try_for_each(
            |(parameter, histogram)| {
                self.file.histogram(
                    evaluation.step,
                    &format!("weights/{}", parameter.name),
                    histogram,
                )
            },
        )
    }

    fn sizes(&mut self, step: usize, sizes: &Sizes) -> Result<()> {
        let mut scalars = Vec::new();
        for (layer, (norm, change)) in sizes.norms.iter().zip(&sizes.changes).enumerate() {
            scalars.push((format!("layer_norm/{layer}"), norm.sqrt()));
            scalars.push((format!("layer_distance/{layer}"), change.sqrt()));
        }
        self.file.scalars(step, scalars.iter().map(|(tag, value)| (tag.as_str(), *value)))?;
        sizes.margins.iter().try_for_each(|margins| self.file.histogram(step, "margins", margins))
    }

    /// Logs the measures of a finished run, but for those that have followed it.
    pub fn measures(&mut self, step: usize, measures: &Map<String, Value>) -> Result<()> {
        let rest = measures.iter().filter(|(id, _)| !AT_EVERY_EVALUATION.contains(&id.as_str()));
        let scalars: Vec<_> = rest
            .filter_map(|(id, value)| Some((format!("measure/{id}"), value.as_f64()?)))
            .collect();
        self.file.scalars(step, scalars.iter().map(|(tag, value)| (tag.as_str(), *value)))
    }

    /// Logs the rounds before `step` that picked any of `picks`, unless they are logged already.
    pub fn rounds(&mut self, picks: &[Pick], step: usize) -> Result<()> {
        let due = &picks[self.picks..picks.partition_point(|pick| pick.step < step)];
        for round in due.chunk_by(|one, next| one.step == next.step) {
            self.picks += round.len();
            let margins = || round.iter().map(|pick| f64::from(pick.margin));
            let scalars = [
                ("round/picked_so_far", self.picks as f64),
                ("round/mean_margin", margins().sum::<f64>() / round.len() as f64),
                ("round/least_margin", margins().fold(f64::INFINITY, f64::min)),
            ];
            self.file.scalars(round[0].step, scalars.into_iter())?;
        }
        Ok(())
    }

    /// Only for the true end of a run, since TensorBoard keeps the first ending that it reads.
    pub fn end(&mut self, steps: usize, finished: bool, bounds_table: String) -> Result<()> {
        self.windows.end(&mut self.file, steps.saturating_sub(1))?;
        self.file.markdown(steps, "bounds", bounds_table)?;
        self.file.end_session(finished)
    }
}

/// The charts of the Custom Scalars tab, with the bounds that tend to say most at the top.
///
/// TensorBoard merges the layouts of all runs, and loses charts under a heading that the first run
/// lacks. Every run therefore has every heading.
fn layout(descent: &Descent, bounds: &[BoundResult]) -> Vec<(&'static str, Vec<ChartTags>)> {
    let mut on_risk = Vec::new();
    let mut on_gap = Vec::new();
    let mut on_twins = Vec::new();
    let mut vacuous = Vec::new();
    if descent.twin.is_some() {
        let tags = vec!["twin/distance_bound".into(), "measured/twin_distance".into()];
        on_twins.push(("the limit against the twins' distance".into(), tags));
    }
    let mut certified_first = bounds.to_vec();
    certified_first.sort_by_key(|bound| bound.standing);
    for bound in &certified_first {
        let id = &bound.id;
        let against = |what: &str, tag: String| {
            (format!("{id} against {what}"), vec![format!("bound/{id}"), tag])
        };
        let charts = match bound.form {
            _ if bound.says_nothing() => &mut vacuous,
            Form::Risk => &mut on_risk,
            Form::Gap => &mut on_gap,
        };
        charts.push(against(&measured_tag(bound), format!("measured/{id}")));
        if descent.twin.is_some() && bound.controls == Controls::Loss {
            on_twins.push(against("twin/loss_difference", format!("measured/{id}/twins")));
        }
    }
    let pair = |of: &str| {
        (format!("train and test {of}"), vec![format!("train/{of}"), format!("test/{of}")])
    };
    vec![
        ("Bounds on the true error", on_risk),
        ("Bounds on the gap", on_gap),
        ("Fit", vec![pair("error"), pair("loss")]),
        ("Twins", on_twins),
        ("Bounds that the settings make vacuous", vacuous),
    ]
}

/// The tag of the very quantity that `bound` controls.
fn measured_tag(bound: &BoundResult) -> String {
    match (bound.classifier, bound.form) {
        (Classifier::Stochastic, _) => "test/stochastic_error".into(),
        (_, Form::Gap) => format!("gap/{}", bound.controls),
        (_, Form::Risk) => format!("test/{}", bound.controls),
    }
}

/// The settings that a run's repeats share.
fn hparams(run: &Run) -> impl Iterator<Item = (String, Value)> {
    let Value::Object(sections) = run.resolved_json() else { unreachable!("a config is a table") };
    let trained_by = |section: &str| !["log", "measure", "engine", "published"].contains(&section);
    let keys = sections.into_iter().filter(move |(section, _)| trained_by(section)).flat_map(
        |(section, keys)| {
            let keys = if let Value::Object(keys) = keys { keys } else { Default::default() };
            keys.into_iter().map(move |(key, value)| (format!("{section}.{key}"), value))
        },
    );
    run.case.clone().map(|case| ("case".to_owned(), case.into())).into_iter().chain(keys)
}
