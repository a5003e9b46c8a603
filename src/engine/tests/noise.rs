//! The CPU's noise, as the streams of a run seed it.

use crate::base::random::Stream;
use gengap_kernel::noise::Normals;

fn normals(stream: Stream, step: u64, position: u64, len: usize) -> Vec<f32> {
    let mut values = vec![0.0; len];
    Normals::new(stream.at(step, position)).fill(&mut values);
    values
}

#[test]
fn lanes_blocks_steps_phases_and_seeds_are_independent() {
    let count = 1 << 17;
    let stream = Stream::new(0, "noise");
    let base = normals(stream, 0, 0, count + 64);
    let mut others = vec![
        normals(stream, 1, 0, count),
        normals(stream, 0, 1, count),
        normals(stream.in_phase(1), 0, 0, count),
        normals(Stream::new(1, "noise"), 0, 0, count),
        normals(Stream::new(0, "other"), 0, 0, count),
    ];
    others.extend((1..=64).map(|lag| base[lag..][..count].to_vec()));
    // Squares are compared too, since the two normals of a pair share their radius.
    let centred: [fn(f32) -> f32; 2] = [|x| x, |x| (x * x - 1.0) * std::f32::consts::FRAC_1_SQRT_2];
    for (index, other) in others.iter().enumerate() {
        for map in centred {
            let sum: f64 = other.iter().zip(&base).map(|(&x, &y)| f64::from(map(x) * map(y))).sum();
            assert!(sum.abs() < 4.5 * (count as f64).sqrt(), "stream {index} is correlated: {sum}");
        }
    }
}
