//! Draws the figure of `docs/certify.md`: two ways to spend the same examples on a guarantee.
//!
//! It prints the figure as SVG, and the numbers on stderr.

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use gengap::data::Examples;
use gengap::figure::{Axis, Figure, Ink, Panel, Series};
use gengap::{Experiment, Options};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZES: [usize; 6] = [500, 1200, 3000, 8000, 20_000, 60_000];
const SEEDS: u32 = 3;

struct Problem {
    title: &'static str,
    /// The `[data]` section that the subsets are drawn from.
    source: &'static str,
    /// Changes to `certify/mnist`, for both methods and then for the certificate alone.
    shared: &'static [&'static str],
    certified: &'static [&'static str],
}

const PROBLEMS: [Problem; 2] = [
    Problem {
        title: "MNIST, Gabor features",
        source: "source = 'mnist'",
        shared: &["data.classes=[0,1,2,3,4,5,6,7,8,9]"],
        certified: &[],
    },
    Problem {
        title: "Two Gaussian classes, two inputs",
        source: "source = 'gaussian-classes'\ndimension = 2\nseparation = 4.0",
        shared: &["data.classes=[0,1]", "data.features=[]", "data.scale=false"],
        certified: &["optimizer.prior_scale=1.5", "optimizer.data_weight=0.2n", "bounds.trials=1"],
    },
];
const HELD_OUT: &[&str] = &[
    "data.test_fraction=0.2",
    "model.loss=cross-entropy",
    "optimizer.kind=sgd",
    "optimizer.step_size={ schedule = 'linear', start = 0.1 }",
    "bounds.trials=1",
];

fn main() -> Result<()> {
    let panels = PROBLEMS.iter().map(panel).collect::<Result<_>>()?;
    print!("{}", Figure::new("certificate-or-holdout", panels).to_svg());
    Ok(())
}

fn panel(problem: &Problem) -> Result<Panel> {
    let mut certificates = Vec::new();
    let mut holdouts = Vec::new();
    for size in SIZES {
        let mut means = [0.0; 2];
        for seed in 0..SEEDS {
            for (mean, bound) in means.iter_mut().zip(both_bounds(problem, size, seed)?) {
                *mean += bound / f64::from(SEEDS);
            }
        }
        eprintln!(
            "{}, {size} examples: certificate {:.4}, holdout {:.4}",
            problem.title, means[0], means[1]
        );
        certificates.push((size as f64, means[0]));
        holdouts.push((size as f64, means[1]));
    }
    let panel =
        Panel::new(problem.title, Axis::log("examples in all"), Axis::log("true error at most"));
    Ok(panel
        .with(Series::marked_line("certificate: train on all", certificates).ink(Ink::Nth(0)))
        .with(Series::marked_line("holdout: test on a fifth", holdouts).ink(Ink::Nth(1))))
}

fn both_bounds(problem: &Problem, size: usize, seed: u32) -> Result<[f64; 2]> {
    let folder = tempfile::tempdir()?;
    let subset = folder.path().join("subset.npz");
    let config =
        format!("model.kind = 'linear'\noptimizer.kind = 'sgd'\n[data]\n{}", problem.source);
    let drawn = Experiment::from_toml(&format!(
        "seed = {seed}\n{config}\ntrain_size = {size}\ntest_size = 0"
    ))?
    .plan()?;
    save(&drawn.loader.prepare(&drawn.runs[0].config.data)?.train.examples, &subset)?;

    let common = [
        format!("seed={seed}"),
        format!("data.source={}", subset.display()),
        format!("optimizer.steps={}", 1000 + size / 4),
        "data.test_fraction=0".into(),
        "log.evals=1".into(),
    ];
    let bound = |id: &str, changes: &[&str]| -> Result<f64> {
        let mut changes =
            common.iter().map(String::as_str).chain(problem.shared.iter().chain(changes).copied());
        let plan = changes.try_fold(Experiment::load("certify/mnist")?, Experiment::set)?.plan()?;
        let summary = plan.run(&Options::new(folder.path().join(id)))?.remove(0);
        let certified = summary.bound(id).filter(|bound| bound.reason.is_none());
        Ok(certified.and_then(|bound| bound.value).ok_or(format!("{id} is not certified"))?)
    };
    Ok([bound("sgld-certificate", problem.certified)?, bound("holdout", HELD_OUT)?])
}

/// Writes NumPy's format, so that both methods read the very same rows.
fn save(examples: &Examples, path: &Path) -> Result<()> {
    let rows = examples.len();
    let shape = examples.shape;
    let sides = if shape.is_image() {
        format!("{}, {}", shape.height, shape.width)
    } else {
        shape.len().to_string()
    };
    let mut archive = ZipWriter::new(File::create(path)?);
    for (name, sides, values) in
        [("x.npy", &*sides, &*examples.inputs), ("y.npy", "", &examples.targets)]
    {
        let header =
            format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {sides}), }}");
        archive.start_file(name, SimpleFileOptions::default())?;
        archive.write_all(b"\x93NUMPY\x01\x00\x76\x00")?;
        archive.write_all(format!("{header:117}\n").as_bytes())?;
        archive.write_all(bytemuck::cast_slice(values))?;
    }
    archive.finish()?;
    Ok(())
}
