//! Kendall's τ, for how well a bound puts settings in the order of their gaps.

/// Kendall's τ-b, which allows for ties. `None` if either quantity never varies.
pub fn kendall_tau(pairs: &[(f64, f64)]) -> Option<f64> {
    // Means that differ only by their rounding are ties. Adding zero makes -0 one with 0.
    let mut pairs: Vec<(f32, f32)> =
        pairs.iter().map(|&(x, y)| (x as f32 + 0.0, y as f32 + 0.0)).collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let (xs, mut ys): (Vec<f32>, Vec<f32>) = pairs.iter().copied().unzip();
    let discordant = sort_counting_swaps(&mut ys) as f64;
    let all = (pairs.len() * pairs.len().saturating_sub(1) / 2) as f64;
    let untied_x = all - tied(&xs);
    let untied_y = all - tied(&ys);
    let concordant = untied_x + untied_y - (all - tied(&pairs)) - discordant;
    (untied_x * untied_y > 0.0).then(|| (concordant - discordant) / (untied_x * untied_y).sqrt())
}

/// How many pairs of the `sorted` items are equal.
fn tied<T: PartialEq>(sorted: &[T]) -> f64 {
    sorted.chunk_by(T::eq).map(|equal| equal.len() * (equal.len() - 1) / 2).sum::<usize>() as f64
}

/// Sorts `values`, and returns how many pairs were out of order.
fn sort_counting_swaps(values: &mut [f32]) -> usize {
    if values.len() < 2 {
        return 0;
    }
    let (left, right) = values.split_at_mut(values.len() / 2);
    let within = sort_counting_swaps(left) + sort_counting_swaps(right);
    let across: usize = left.iter().map(|value| right.partition_point(|other| other < value)).sum();
    values.sort_by(f32::total_cmp);
    within + across
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tau_matches_scipy() {
        let tau = |xs: &[f64], ys: &[f64]| {
            kendall_tau(&xs.iter().copied().zip(ys.iter().copied()).collect::<Vec<_>>())
        };
        let tied =
            tau(&[12.0, 2.0, 1.0, 12.0, 2.0, 2.0, 7.0], &[1.0, 4.0, 7.0, 1.0, 0.0, 4.0, 7.0])
                .unwrap();
        assert!((tied + 0.3429971702850177).abs() < 1e-12);
        assert_eq!(tau(&[1.0, 2.0, f64::INFINITY], &[0.1, 0.2, 0.3]), Some(1.0));
        assert_eq!(tau(&[0.1 + 0.2, 0.3], &[1.0, 2.0]), None);
        assert_eq!(tau(&[], &[]), None);
    }
}
