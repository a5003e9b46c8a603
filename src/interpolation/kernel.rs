//! The minimum-norm interpolant of a Gaussian kernel: `K α = y`, with no ridge (Zhang et al., 2017,
//! Section 5).

use std::collections::HashMap;
use std::time::Instant;

use rand::seq::SliceRandom;
use rand_distr::{Distribution, StandardNormal};
use rayon::prelude::*;

use super::LOSS;
use super::conjugate_gradient::{Solver, Vector, dot};
use super::gram::{Gram, Points, TILE};
use super::preconditioner::Preconditioner;
use super::{Progress, Solved};
use crate::base::error::{Error, Result};
use crate::base::random::Stream;
use crate::data::{DataFacts, Task};
use crate::data::{Dataset, Examples};
use crate::train::Marks;
use gengap_bounds::Margins;
use gengap_kernel::matrix::{Matrix, MatrixMut, Write, multiply};

/// The solver stops at this norm of the residual, relative to the targets'.
const TOLERANCE: f64 = 1e-4;
/// A solution counts if the residual, computed afresh from it, is within this.
const ACCEPTED: f64 = 1e-2;

/// Well above the error in an entry of the matrix.
const KERNEL_ROUNDING: f32 = 1e-4;

/// How many rows of the matrix are worked out again in f64, to see what its rounding has done.
const CHECKED_ROWS: usize = 32;

/// Random right-hand sides fill the block up to this many. They cost little, and widen the search.
const LEAST_WIDTH: usize = 16;
/// About the share of the time that goes on filling the matrix.
const FILLING: f64 = 0.25;

/// About how many steps MNIST takes. The solver gives up after twice as many that do not halve the
/// residual.
fn usual_steps(size: usize) -> usize {
    30 + size / 200
}

pub fn solve(
    gamma: f32,
    seed: u64,
    task: Task,
    data: &Dataset,
    progress: Progress,
) -> Result<Option<Solved>> {
    let train = &data.train.examples;
    let outputs = LOSS.outputs(task);
    let mut rng = Stream::new(seed, "kernel").rng();
    let mut groups = equal_inputs(train);
    // The preconditioner works best with the points in no order.
    groups.shuffle(&mut rng);
    let mean = |column| {
        (0..train.len()).map(|row| f64::from(train.input(row)[column])).sum::<f64>()
            / train.len() as f64
    };
    let centre: Vec<f32> = (0..train.shape.len()).map(|column| mean(column) as f32).collect();
    let points = Points::new(groups.iter().map(|rows| train.input(rows[0])), &centre, gamma);
    let Some(gram) =
        Gram::new(&points, |row| progress(FILLING * (row as f64 / points.tiles() as f64).powi(2)))
    else {
        return Ok(None);
    };

    // Equal inputs with different labels get the mean of them, as the pseudo-inverse would give.
    let target = |output: usize, rows: &Vec<usize>| {
        let coded =
            rows.iter().map(|&row| LOSS.coded_target(task, outputs, output, train.targets[row]));
        coded.map(f64::from).sum::<f64>() / rows.len() as f64
    };
    let targets: Vec<Vector> = (0..outputs)
        .map(|output| groups.iter().map(|rows| target(output, rows)).collect())
        .collect();
    let filler = (outputs..LEAST_WIDTH)
        .map(|_| StandardNormal.sample_iter(&mut rng).take(gram.size).collect());
    let mut solver = Solver::new(targets.iter().cloned().chain(filler).collect());

    let norm =
        |vectors: &[Vector]| vectors.iter().map(|vector| dot(vector, vector)).sum::<f64>().sqrt();
    let preconditioner = Preconditioner::new(&gram);
    let mut steps = 0;
    let scale = norm(&targets).max(f64::MIN_POSITIVE);
    let mut halved_to = f64::MAX;
    let mut halved_at = 0;
    while let residual = norm(&solver.residuals[..outputs]) / scale
        && residual > TOLERANCE
        && steps < halved_at + 2 * usual_steps(gram.size)
    {
        if residual < halved_to / 2.0 {
            halved_to = residual;
            halved_at = steps;
        }
        if !progress(FILLING + (1.0 - FILLING) * residual.log(TOLERANCE).max(0.0)) {
            return Ok(None);
        }
        solver.step(
            |vectors| to_vectors(&gram.times(&to_rows(vectors)), vectors.len()),
            |vector| preconditioner.apply(vector),
        );
        steps += 1;
    }

    let coefficients = to_rows(&solver.solutions[..outputs]);
    let fitted = gram.times(&coefficients);
    let misfit = fitted
        .iter()
        .zip(to_rows(&targets))
        .map(|(fit, target)| f64::from(fit - target).powi(2))
        .sum::<f64>()
        .sqrt()
        / scale;
    let inputs: Vec<&[f32]> = groups.iter().map(|rows| train.input(rows[0])).collect();
    let misfit = misfit
        + exact_misfit(&inputs, gamma.into(), &solver.solutions[..outputs], &targets) / scale;
    if misfit.is_nan() || misfit > ACCEPTED {
        let problem =
            "the kernel's matrix is too near singular to fit these labels; raise interpolate.gamma";
        return Err(Error::Failed(problem.into()));
    }
    let mut on_train = vec![0.0; train.len() * outputs];
    for (rows, fit) in groups.iter().zip(fitted.chunks(outputs)) {
        rows.iter().for_each(|row| on_train[row * outputs..][..outputs].copy_from_slice(fit));
    }
    let predict = |test: &Examples| {
        predict(
            &Points::new(test.inputs.chunks(centre.len()), &centre, gamma),
            &points,
            Matrix::new(&coefficients, outputs),
        )
    };
    let on_test = data.test.as_ref().map(predict).unwrap_or_default();
    let marks = |outputs: &[f32], targets| {
        let mut marks = Marks::new(LOSS, task, targets);
        marks.add(outputs);
        marks
    };
    let on_train = marks(&on_train, &train.targets);
    let solved =
        Solved::new(steps, on_train.score(), data, |targets| marks(&on_test, targets).score());
    // The trace of αᵀ K α, with an allowance for the rounding of K. The diagonal of K is all ones.
    let term =
        |(&alpha, &fit): (&f32, &f32)| f64::from(alpha) * f64::from(fit + KERNEL_ROUNDING * alpha);
    let norm = coefficients.iter().zip(&fitted).map(term).sum::<f64>().sqrt();
    let margins = (task != Task::Regress && norm.is_finite())
        .then(|| Margins::new(on_train.margins, norm, (train.len() as f64).sqrt(), outputs));
    Ok(Some(Solved { margins, ..solved }))
}

/// The norm of the residual in f64, over the points with the largest coefficients, where rounding
/// matters most.
fn exact_misfit(inputs: &[&[f32]], gamma: f64, solutions: &[Vector], targets: &[Vector]) -> f64 {
    let size = |point: usize| solutions.iter().map(|solution| solution[point].abs()).sum::<f64>();
    let mut points: Vec<usize> = (0..inputs.len()).collect();
    points.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
    points.truncate(CHECKED_ROWS);
    let squared_residual = |&point: &usize| {
        let squared_distance = |other: &[f32]| {
            other.iter().zip(inputs[point]).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>()
        };
        let row: Vector =
            inputs.iter().map(|other| (-gamma * squared_distance(other)).exp()).collect();
        solutions
            .iter()
            .zip(targets)
            .map(|(solution, target)| (dot(&row, solution) - target[point]).powi(2))
            .sum()
    };
    points.par_iter().map(squared_residual).collect::<Vec<f64>>().iter().sum::<f64>().sqrt()
}

/// The rows of `examples`, grouped by their inputs. Two equal ones would make the matrix singular.
fn equal_inputs(examples: &Examples) -> Vec<Vec<usize>> {
    let mut groups = Vec::new();
    let mut places = HashMap::new();
    for row in 0..examples.len() {
        let place = *places
            .entry(bytemuck::cast_slice::<f32, u8>(examples.input(row)))
            .or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(row);
    }
    groups
}

fn to_rows(vectors: &[Vector]) -> Vec<f32> {
    (0..vectors[0].len())
        .flat_map(|row| vectors.iter().map(move |vector| vector[row] as f32))
        .collect()
}

fn to_vectors(rows: &[f32], width: usize) -> Vec<Vector> {
    (0..width)
        .map(|column| rows[column..].iter().step_by(width).copied().map(f64::from).collect())
        .collect()
}

fn predict(inputs: &Points, centres: &Points, coefficients: Matrix) -> Vec<f32> {
    let tile = |row: usize| {
        let mut outputs = vec![0.0; inputs.tile(row).len() * coefficients.columns];
        for column in 0..centres.tiles() {
            let kernel = inputs.kernel(row, centres, column);
            let columns = centres.tile(column);
            multiply(
                &mut MatrixMut::new(&mut outputs, coefficients.columns),
                Write::Add,
                1.0,
                Matrix::new(&kernel, columns.len()),
                coefficients.rows(columns),
            );
        }
        outputs
    };
    (0..inputs.tiles()).into_par_iter().flat_map_iter(tile).collect()
}

/// From the time that a few tiles of made-up points take.
pub fn estimate_seconds(facts: &DataFacts) -> f64 {
    const SIDE: usize = 4;
    let origin = vec![0.0; facts.shape.len()];
    let points = Points::new(std::iter::repeat_n(&origin[..], SIDE * TILE), &origin, 1.0);
    let block = vec![1.0; points.count() * LOSS.outputs(facts.task).max(LEAST_WIDTH)];
    let started = Instant::now();
    let gram = Gram::new(&points, |_| true);
    let filling = started.elapsed().as_secs_f64();
    std::hint::black_box(gram.map(|gram| gram.times(&block)));
    let multiplying = started.elapsed().as_secs_f64() - filling;
    let n = facts.train_size as f64;
    let tested = facts.test_size as f64;
    let timed = (SIDE * (SIDE + 1) / 2 * TILE * TILE) as f64;
    (filling * n * (n / 2.0 + tested)
        + multiplying * usual_steps(facts.train_size) as f64 * n * n / 2.0)
        / timed
}
