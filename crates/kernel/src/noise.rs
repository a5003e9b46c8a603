//! Standard normal noise in bulk: sixteen xoshiro128++ generators side by side, and the Box-Muller
//! transform.
//!
//! A pair of normals takes 31 bits for its radius and 25 for its angle, so the tails end at 6.66
//! standard deviations.

use std::f32::consts::FRAC_PI_2;

use fearless_simd::{i32x16, u32x16};
use rand::RngExt;

use super::simd::*;

/// Normals come this many at a time.
pub const GROUP: usize = 2 * LANES;

/// A stream of standard normal numbers.
pub struct Normals {
    state: [[u32; LANES]; 4],
}

impl Normals {
    /// Starts each lane's generator from `seeds`.
    pub fn new(mut seeds: impl RngExt) -> Self {
        let mut state = [[0; LANES]; 4];
        seeds.fill(state.as_flattened_mut());
        Self { state }
    }

    /// Fills `out`. What is left of the last [`GROUP`] is discarded.
    #[inline]
    pub fn fill(&mut self, out: &mut [f32]) {
        let (groups, rest) = out.as_chunks_mut();
        self.fill_groups(groups);
        if !rest.is_empty() {
            let mut last = [[0.0; GROUP]];
            self.fill_groups(&mut last);
            rest.copy_from_slice(&last[0][..rest.len()]);
        }
    }

    fn fill_groups(&mut self, groups: &mut [[f32; GROUP]]) {
        // Two short loops keep their values in registers and overlap their iterations, which one
        // long loop cannot.
        vectorized!(|simd| {
            write_bits(simd, &mut self.state, bytemuck::cast_slice_mut(groups.as_flattened_mut()));
            groups.iter_mut().for_each(
                #[inline(always)]
                |group| box_muller(simd, group),
            );
        });
    }
}

#[inline(always)]
fn write_bits<S: Simd>(simd: S, state: &mut [[u32; LANES]; 4], out: &mut [[u32; LANES]]) {
    let [mut a, mut b, mut c, mut d] = [u32x16::splat(simd, 0); 4];
    for (vector, lanes) in [&mut a, &mut b, &mut c, &mut d].into_iter().zip(&*state) {
        *vector = u32x16::load_array_ref(simd, lanes);
    }
    for bits in out {
        let sum = a + d;
        (((sum << 7) | (sum >> 25)) + a).store_array(bits);
        let shifted = b << 9;
        c ^= a;
        d ^= b;
        b ^= c;
        a ^= d;
        c ^= shifted;
        d = (d << 11) | (d >> 21);
    }
    *state = [a.to_array(), b.to_array(), c.to_array(), d.to_array()];
}

/// Turns random bits into normals, in place.
#[inline(always)]
fn box_muller<S: Simd>(simd: S, group: &mut [f32; GROUP]) {
    const UNIT: f32 = 1.0 / (1u32 << 31) as f32;
    let (first, second) = group.split_at_mut(LANES);
    let radius_bits = Floats::from_slice(simd, first).to_bits();
    let angle_bits = Floats::from_slice(simd, second).to_bits();

    let uniform =
        (radius_bits >> 1).bitcast::<i32x16<S>>().to_float::<Floats<S>>().mul_add(UNIT, UNIT / 2.0);
    let radius = (ln(uniform) * -2.0).sqrt();
    // The angle covers the right half of the circle, and the radius's spare bit mirrors it.
    let angle = angle_bits.bitcast::<i32x16<S>>().to_float::<Floats<S>>() * (UNIT * FRAC_PI_2);
    let square = angle * angle;
    let sine = polynomial(
        square,
        [-1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0],
    );
    let cosine = polynomial(
        square,
        [-1.0 / 3_628_800.0, 1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0],
    );
    (radius * angle * sine).store_slice(first);
    Floats::from_bits((radius * cosine).to_bits() ^ (radius_bits << 31)).store_slice(second);
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand_distr::{Distribution, StandardNormal};
    use statrs::function::erf::erfc;

    use super::*;
    use crate::levels::at_each_level;

    fn normals(seed: u64, len: usize) -> Vec<f32> {
        let mut values = vec![0.0; len];
        Normals::new(Xoshiro256PlusPlus::seed_from_u64(seed)).fill(&mut values);
        values
    }

    /// The same generator and transform, one number at a time in f64.
    fn scalar_reference(mut state: [u32; 4], pairs: usize) -> Vec<[f64; 2]> {
        let mut next = || {
            let [a, b, c, d] = state;
            state = [a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 9), (b ^ d).rotate_left(11)];
            a.wrapping_add(d).rotate_left(7).wrapping_add(a)
        };
        let pair = |_| {
            let radius_bits = next();
            let angle_bits = next();
            let radius = (-2.0 * ((f64::from(radius_bits >> 1) + 0.5) / 2f64.powi(31)).ln()).sqrt();
            let angle = f64::from(angle_bits as i32) / 2f64.powi(32) * std::f64::consts::PI;
            [
                radius * angle.sin(),
                radius * angle.cos() * if radius_bits & 1 == 1 { -1.0 } else { 1.0 },
            ]
        };
        (0..pairs).map(pair).collect()
    }

    proptest::proptest! {
        #[test]
        fn each_lane_matches_the_scalar_reference(seed: u64, lane in 0..LANES) {
            let state =
                Normals::new(Xoshiro256PlusPlus::seed_from_u64(seed)).state.map(|word| word[lane]);
            at_each_level(|| {
                for (group, exact) in
                    normals(seed, 20 * GROUP).chunks(GROUP).zip(scalar_reference(state, 20))
                {
                    // A small radius comes from a uniform number near 1, which f32 holds coarsely.
                    let tolerance = 4e-6 + 1e-7 / exact[0].hypot(exact[1]);
                    assert!((f64::from(group[lane]) - exact[0]).abs() < tolerance);
                    assert!((f64::from(group[LANES + lane]) - exact[1]).abs() < tolerance);
                }
            });
        }
    }

    #[test]
    fn moments_and_distribution_match_rand_distr() {
        let count = 1 << 20;
        let mut ours = normals(1, count);
        // The first four moments of a standard normal, and the variance of each power.
        for (power, mean, variance) in
            [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)]
        {
            let moment = ours.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / count as f64;
            assert!(
                (moment - mean).abs() < 4.0 * (variance / count as f64).sqrt(),
                "moment {power} is {moment}"
            );
        }
        let mut reference: Vec<f32> =
            StandardNormal.sample_iter(Xoshiro256PlusPlus::seed_from_u64(2)).take(count).collect();
        ours.sort_unstable_by(f32::total_cmp);
        reference.sort_unstable_by(f32::total_cmp);
        let ranks = (0..count)
            .step_by(64)
            .map(|rank| reference.partition_point(|&x| x < ours[rank]).abs_diff(rank));
        let kolmogorov = ranks.max().unwrap() as f64 / (2.0 * count as f64).sqrt();
        assert!(kolmogorov < 1.95, "the distributions differ at the 0.1% level: {kolmogorov}");
    }

    /// Sampling cannot reach 6σ in a test's time, so this sweeps the bits that lead there.
    #[test]
    fn tails_have_the_right_mass_out_to_six_sigma() {
        at_each_level(|| {
            for (sigmas, stride) in [(3.0, 1 << 13), (4.0, 1 << 8), (5.0, 4), (6.0, 1)] {
                let radii = 4096u32;
                let angles = 512u32;
                let mut beyond = 0;
                for (radius, first_angle) in
                    (0..radii).flat_map(|r| (0..angles).step_by(LANES).map(move |a| (r, a)))
                {
                    let mut group = [f32::from_bits((radius * stride + stride / 2) << 1); GROUP];
                    for (lane, angle) in group[LANES..].iter_mut().zip(first_angle..) {
                        *lane = f32::from_bits((2 * angle + 1) * ((1 << 31) / angles));
                    }
                    vectorized!(|simd| box_muller(simd, &mut group));
                    beyond += group.iter().filter(|value| value.abs() > sigmas).count();
                }
                let mass =
                    beyond as f64 * f64::from(stride) / 2f64.powi(31) / f64::from(2 * angles);
                let exact = erfc(f64::from(sigmas) / 2f64.sqrt());
                assert!(
                    (mass / exact - 1.0).abs() < 0.02,
                    "beyond {sigmas}σ: {mass} against {exact}"
                );
            }
        });
    }
}
