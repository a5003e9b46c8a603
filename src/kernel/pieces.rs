//! Work cut into pieces that do not depend on the number of threads, so that neither does the result.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::Yield;

/// Below this many multiplications, handing work to another thread costs more than it saves.
const WORTH_SHARING: usize = 1 << 19;
/// A thread that is kept awake sleeps after all when it has had nothing to do for this long.
const LONGEST_WATCH: Duration = Duration::from_millis(2);

/// Runs `steps`, of about `work` multiplications each, while the pool's other threads watch for pieces.
///
/// Left alone they would sleep through each step's serial parts, and waking takes as long as a small product.
pub fn with_threads_awake(work: usize, steps: impl FnOnce()) {
    let worthwhile = work >= 2 * WORTH_SHARING && rayon::current_num_threads() > 1;
    let Some(own) = rayon::current_thread_index().filter(|_| worthwhile) else { return steps() };
    let done = AtomicBool::new(false);
    rayon::in_place_scope(|scope| {
        scope.spawn_broadcast(|_, thread| watch_until(|| thread.index() == own || done.load(Relaxed)));
        steps();
        done.store(true, Relaxed);
    });
}

/// Does the pool's work and stays awake until `done`, or until there has been none for [`LONGEST_WATCH`].
fn watch_until(done: impl Fn() -> bool) {
    let mut last_work = Instant::now();
    while !done() && last_work.elapsed() < LONGEST_WATCH {
        match rayon::yield_now() {
            Some(Yield::Executed) => last_work = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
}

/// Calls `each` once for every piece, on several threads if `work` multiplications are worth sharing.
///
/// Each thread starts on its own stretch of the pieces, the same one at every call, and then helps with the others. So
/// it finds in its own cache what it wrote before, which matters most where the cores lie on different dies.
pub fn for_each_piece(pieces: usize, work: usize, each: impl Fn(usize) + Sync) {
    let threads = if pieces > 1 && work >= WORTH_SHARING { rayon::current_num_threads().min(pieces) } else { 1 };
    if threads == 1 {
        return (0..pieces).for_each(each);
    }
    let start = |stretch: usize| (stretch * pieces).div_ceil(threads);
    let next: Vec<Counter> = (0..threads).map(|stretch| Counter(start(stretch).into())).collect();
    let take_pieces = || {
        let own = rayon::current_thread_index().unwrap_or(0) % threads;
        for stretch in (own..threads).chain(0..own) {
            std::iter::repeat_with(|| next[stretch].0.fetch_add(1, Relaxed))
                .take_while(|&index| index < start(stretch + 1))
                .for_each(&each);
        }
    };
    let helpers = AtomicUsize::new(threads - 1);
    rayon::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|_| {
                take_pieces();
                helpers.fetch_sub(1, Relaxed);
            });
        }
        take_pieces();
        // The scope would wait too, but asleep.
        watch_until(|| helpers.load(Relaxed) == 0);
    });
}

/// On cache lines of its own, so that threads do not contend for their neighbours'.
#[repr(align(128))]
struct Counter(AtomicUsize);

/// Piece `index` of `0..len`, when that is cut every `size`.
pub fn piece(index: usize, size: usize, len: usize) -> Range<usize> {
    (index * size).min(len)..((index + 1) * size).min(len)
}

/// Calls `each` with the range and the contents of every `rows_per_piece` rows of each of `matrices`, which all have
/// `rows` rows.
pub fn for_each_rows<const N: usize>(
    matrices: [&mut [f32]; N],
    rows: usize,
    rows_per_piece: usize,
    work: usize,
    each: impl Fn(Range<usize>, [&mut [f32]; N]) + Sync,
) {
    let matrices = matrices.map(|matrix| (matrix.len() / rows.max(1), Divided::new(matrix)));
    for_each_piece(rows.div_ceil(rows_per_piece), work, |index| {
        let rows = piece(index, rows_per_piece, rows);
        // SAFETY: pieces are different rows, and each is visited once.
        let parts = matrices.each_ref().map(|(width, all)| unsafe { all.part(rows.start * width..rows.end * width) });
        each(rows, parts);
    });
}

/// A slice whose parts different threads write at once.
pub struct Divided<'a, T> {
    start: *mut T,
    len: usize,
    borrowed: PhantomData<&'a mut [T]>,
}

// SAFETY: it only hands out parts of a `&mut [T]`, and callers of `part` keep those disjoint.
unsafe impl<T: Send> Sync for Divided<'_, T> {}

impl<'a, T> Divided<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrowed: PhantomData }
    }

    /// # Safety
    ///
    /// No other part that overlaps `range` may be in use.
    #[expect(clippy::mut_from_ref, reason = "the caller keeps the parts disjoint")]
    pub unsafe fn part(&self, range: Range<usize>) -> &mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range lies within the borrowed slice, and the caller vouches that it is not aliased.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn every_row_is_visited_once(rows in 1usize..50, width in 0usize..9, per_piece in 1usize..60) {
            let mut matrix = vec![0.0; rows * width];
            for_each_rows([&mut matrix], rows, per_piece, usize::MAX, |rows, [part]| {
                part.iter_mut().zip(rows.start * width..).for_each(|(value, index)| *value += index as f32);
            });
            proptest::prop_assert!(matrix.iter().enumerate().all(|(index, &value)| value == index as f32));
        }
    }
}
