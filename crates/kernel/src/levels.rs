//! Chooses the instruction set, or level, that vector code runs at.

use std::cell::Cell;

pub use fearless_simd::{Level, dispatch};

/// Evaluates an expression with `$simd` bound to the best instruction set of this CPU.
///
/// In the unit tests of the crate that uses it, [`at_each_level`] may choose a lower one.
#[macro_export]
macro_rules! vectorized {
    (|$simd:pat_param| $body:expr) => {
        $crate::levels::dispatch!(
            if cfg!(test) { $crate::levels::under_test() } else { $crate::levels::Level::new() },
            $simd => $body
        )
    };
}

thread_local!(static UNDER_TEST: Cell<Level> = Cell::new(Level::new()));

/// The level that [`at_each_level`] gave this thread, and on any other thread the best.
pub fn under_test() -> Level {
    UNDER_TEST.get()
}

/// Runs `test` once at each level that this CPU has, in a pool of threads that is named after it.
pub fn at_each_level(test: impl Fn() + Sync) {
    for (name, level) in supported() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).thread_name(move |_| name.into());
        let pool = pool.start_handler(move |_| UNDER_TEST.set(level));
        pool.build().expect("threads can be started").install(&test);
    }
}

fn supported() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let levels = [
        ("Sse2", best.as_sse2().map(Level::Sse2)),
        ("Sse4_2", best.as_sse4_2().map(Level::Sse4_2)),
        ("Avx2", best.as_avx2().map(Level::Avx2)),
        ("Avx512", best.as_avx512().map(Level::Avx512)),
    ];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let levels = [("best", Some(best))];
    levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

#[cfg(all(test, target_arch = "x86_64"))]
#[test]
fn each_level_reaches_every_thread() {
    use fearless_simd::prelude::*;

    fn width<S: Simd>(_: S) -> usize {
        S::f32s::LEN
    }
    let widths = std::sync::Mutex::new(Vec::new());
    at_each_level(|| {
        widths.lock().unwrap().push(rayon::broadcast(|_| vectorized!(|simd| width(simd))))
    });
    let widths = widths.into_inner().unwrap();
    assert_eq!(widths, [[4, 4], [4, 4], [8, 8], [16, 16]][..widths.len()]);
    assert_eq!(widths.last().unwrap()[0], dispatch!(Level::new(), simd => width(simd)));
}
