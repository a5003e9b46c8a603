//! The cache, and measurements of a group.

use super::*;
use crate::Experiment;

/// The number of runs that it is shown.
const OF_GROUP: &[Measurer] = &[Measurer {
    name: "count",
    scope: Scope::Group,
    on_request: false,
    key: |_, _| Some(String::new()),
    take: |subjects, _| Ok(subjects.len().into()),
}];

#[test]
fn a_group_is_measured_again_only_when_its_members_change() {
    let mut cache = Cache::default();
    let mut measure = |change: &str, scope| {
        let config = "data.source = 'pure-noise'\nmodel.kind = 'linear'\noptimizer.kind = \
                      'sgd'\nrepeats = 2";
        let plan = Experiment::from_toml(config).unwrap().set(change).unwrap().plan().unwrap();
        let subject = |run| {
            Ok(Subject {
                run,
                descent: Run::descent(run).unwrap(),
                weights: State::default(),
                start: None,
                measured: Measurements::default(),
                loader: &plan.loader,
                data: None,
            })
        };
        let mut loaded = false;
        let load = || {
            loaded = true;
            plan.runs.iter().map(subject).collect()
        };
        let requests = requests_among(OF_GROUP, &plan.runs[0]);
        cache.keep_only(&requests);
        cache.complete(&requests, scope, load, &Arc::default()).unwrap();
        (loaded, cache.measurements.get("count").map(|cached| cached.value.clone()))
    };
    assert_eq!(measure("repeats=2", Scope::Run), (false, None));
    assert_eq!(measure("repeats=2", Scope::Group), (true, Some(2.into())));
    assert_eq!(measure("bounds.delta=0.01", Scope::Group), (false, Some(2.into())));
    assert_eq!(measure("repeats=3", Scope::Run), (false, None));
    assert_eq!(measure("repeats=3", Scope::Group), (true, Some(3.into())));
}
