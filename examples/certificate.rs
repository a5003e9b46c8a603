//! The main job through the library: train with SGLD, then read the certificate beside the test
//! error.

use gengap::{Experiment, Options};

fn main() -> gengap::Result<()> {
    let plan = Experiment::load("starter")?.sweep("data.label_noise=[0.0, 1.0]")?.plan()?;
    for run in plan.run(&Options::new("runs/example"))? {
        if let Some(bound) = run.bound("sgld-certificate")
            && let (Some(limit), Some(measured)) = (bound.value, bound.measured)
        {
            println!(
                "{}: true error at most {limit:.3} ({}); test error {measured:.3}",
                run.name, bound.standing
            );
        }
    }
    Ok(())
}
