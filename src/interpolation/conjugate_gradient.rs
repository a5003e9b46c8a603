//! Block conjugate gradients: all right-hand sides search one space, so each converges in far fewer
//! products.

use rayon::prelude::*;

pub type Vector = Vec<f64>;

pub struct Solver {
    pub solutions: Vec<Vector>,
    pub residuals: Vec<Vector>,
    /// The last step's directions, each with its product with the matrix. They are orthonormal
    /// under the matrix.
    directions: Vec<(Vector, Vector)>,
}

pub fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

fn add(sum: &mut [f64], factor: f64, vector: &[f64]) {
    sum.iter_mut().zip(vector).for_each(|(sum, entry)| *sum += factor * entry);
}

impl Solver {
    pub fn new(targets: Vec<Vector>) -> Self {
        Self {
            solutions: targets.iter().map(|target| vec![0.0; target.len()]).collect(),
            residuals: targets,
            directions: Vec::new(),
        }
    }

    /// `times` multiplies vectors by the matrix, and `precondition` one by something near its
    /// inverse.
    pub fn step(
        &mut self,
        times: impl Fn(&[Vector]) -> Vec<Vector>,
        precondition: impl Fn(&[f64]) -> Vector + Sync,
    ) {
        let conjugate = |residual: &Vector| {
            let mut fresh = precondition(residual);
            for (direction, product) in &self.directions {
                let along = dot(product, &fresh);
                add(&mut fresh, -along, direction);
            }
            fresh
        };
        // The product is only as exact as f32, so the vectors are first made unlike each other.
        let mut fresh: Vec<Vector> = Vec::new();
        for mut vector in self.residuals.par_iter().map(conjugate).collect::<Vec<_>>() {
            let before = dot(&vector, &vector);
            for other in &fresh {
                let along = dot(other, &vector);
                add(&mut vector, -along, other);
            }
            let squared = dot(&vector, &vector);
            if squared > 1e-16 * before {
                fresh.push(vector.iter().map(|entry| entry / squared.sqrt()).collect());
            }
        }
        self.directions.clear();
        let products = if fresh.is_empty() { Vec::new() } else { times(&fresh) };
        for (mut direction, mut product) in fresh.into_iter().zip(products) {
            for (earlier, its_product) in &self.directions {
                let along = dot(its_product, &direction);
                add(&mut direction, -along, earlier);
                add(&mut product, -along, its_product);
            }
            let curvature = dot(&direction, &product);
            if curvature > 0.0 {
                direction
                    .iter_mut()
                    .chain(&mut product)
                    .for_each(|entry| *entry /= curvature.sqrt());
                self.directions.push((direction, product));
            }
        }
        self.solutions.par_iter_mut().zip(&mut self.residuals).for_each(|(solution, residual)| {
            for (direction, product) in &self.directions {
                let along = dot(direction, residual);
                add(solution, along, direction);
                add(residual, -along, product);
            }
        });
    }
}
