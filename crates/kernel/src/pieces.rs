//! Work cut into pieces that do not depend on the number of threads, so neither does the result.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::Yield;

/// Below this many multiplications, handing work to another thread costs more than it saves.
const WORTH_SHARING: usize = 1 << 19;
/// A thread that is kept awake sleeps after all when it has had nothing to do for this long.
const LONGEST_WATCH: Duration = Duration::from_millis(2);

/// Threads that are not rayon's. It calls its argument on each, with that thread's number, and
/// returns when all are done.
pub type Crew = fn(&(dyn Fn(usize) + Sync));

thread_local!(static CREW: Cell<Option<Crew>> = const { Cell::new(None) });

/// Runs `work`, whose pieces are shared among `crew`, or without one among rayon's threads.
pub fn with_crew<T>(crew: Option<Crew>, work: impl FnOnce() -> T) -> T {
    let before = CREW.replace(crew);
    let result = work();
    CREW.set(before);
    result
}

/// Runs `steps`, of about `work` multiplications each, while the other threads watch for pieces.
///
/// Left alone they would sleep through each step's serial parts, and waking takes as long as a
/// small product.
pub fn with_threads_awake(work: usize, steps: impl FnOnce()) {
    if work < 2 * WORTH_SHARING || rayon::current_num_threads() == 1 {
        return steps();
    }
    let Some(own) = rayon::current_thread_index() else { return steps() };
    let done = AtomicBool::new(false);
    rayon::in_place_scope(|scope| {
        scope.spawn_broadcast(|_, thread| {
            watch_until(|| thread.index() == own || done.load(Relaxed))
        });
        steps();
        done.store(true, Relaxed);
    });
}

/// Does the pool's work until `done`, or until there has been none for [`LONGEST_WATCH`].
fn watch_until(done: impl Fn() -> bool) {
    let mut last_work = Instant::now();
    while !done() && last_work.elapsed() < LONGEST_WATCH {
        match rayon::yield_now() {
            Some(Yield::Executed) => last_work = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
}

/// Calls `each` once for every piece, on several threads if `work` multiplications are worth it.
///
/// Each thread starts on its own stretch of the pieces, the same one at every call, and then helps
/// with the others. So it finds in its own cache what it wrote before, which matters most where
/// the cores lie on different dies.
pub fn for_each_piece(pieces: usize, work: usize, each: impl Fn(usize) + Sync) {
    let threads = if pieces > 1 && work >= WORTH_SHARING {
        rayon::current_num_threads().min(pieces)
    } else {
        1
    };
    if threads == 1 {
        return (0..pieces).for_each(each);
    }
    // Unsafe code relies on each piece coming once, so the stretches' ends must not wrap.
    assert!(pieces.checked_mul(threads).is_some());
    let start = |stretch: usize| (stretch * pieces).div_ceil(threads);
    let next: Vec<Counter> = (0..threads).map(|stretch| Counter(start(stretch).into())).collect();
    let take_pieces_as = |thread: usize| {
        let own = thread % threads;
        for stretch in (own..threads).chain(0..own) {
            std::iter::repeat_with(|| next[stretch].0.fetch_add(1, Relaxed))
                .take_while(|&index| index < start(stretch + 1))
                .for_each(&each);
        }
    };
    if let Some(crew) = CREW.get() {
        // The crew is busy, so pieces within a piece must do without it.
        return with_crew(None, || crew(&take_pieces_as));
    }
    let take_pieces = || take_pieces_as(rayon::current_thread_index().unwrap_or(0));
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

/// The next piece of a stretch. It has cache lines of its own, so that threads do not contend.
#[repr(align(128))]
struct Counter(AtomicUsize);

/// Piece `index` of `0..len`, when that is cut every `size`.
#[inline]
pub fn piece(index: usize, size: usize, len: usize) -> Range<usize> {
    (index * size).min(len)..((index + 1) * size).min(len)
}

/// Cuts `matrices`, which all have `rows` rows, every `rows_per_piece` rows. Calls `each` with
/// each piece's range, and its part of each matrix.
pub fn for_each_rows<const N: usize>(
    matrices: [&mut [f32]; N],
    rows: usize,
    rows_per_piece: usize,
    work: usize,
    each: impl Fn(Range<usize>, [&mut [f32]; N]) + Sync,
) {
    let matrices = matrices.map(|matrix| (matrix.len() / rows.max(1), Divided::new(matrix)));
    for_each_piece(rows.div_ceil(rows_per_piece), work, |index| {
        let range = piece(index, rows_per_piece, rows);
        // SAFETY: each index comes once, and its rows belong to no other index.
        let parts = matrices
            .each_ref()
            .map(|(width, all)| unsafe { all.part(range.start * width..range.end * width) });
        each(range, parts);
    });
}

/// A slice whose parts different threads write at once.
pub(crate) struct Divided<'a, T> {
    start: *mut T,
    len: usize,
    borrowed: PhantomData<&'a mut [T]>,
}

// SAFETY: sharing it only lets a thread take a `&mut [T]`, which may be sent since `T` may. The
// callers of `part` see that no two threads take the same entry.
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
        // SAFETY: the range lies in the borrowed slice, and the caller vouches that nothing else
        // is using it.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crew_takes_every_piece_once_and_is_not_asked_from_within() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let crew: Crew = |work| {
            CALLS.fetch_add(1, Relaxed);
            std::thread::scope(|scope| {
                scope.spawn(|| work(7));
                work(0);
            });
        };
        let counts: [AtomicUsize; 15] = Default::default();
        let in_threes = |outer: usize| {
            for_each_piece(3, usize::MAX, |inner| {
                _ = counts[3 * outer + inner].fetch_add(1, Relaxed)
            })
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        pool.install(|| with_crew(Some(crew), || for_each_piece(5, usize::MAX, in_threes)));
        assert_eq!((CALLS.load(Relaxed), counts.map(AtomicUsize::into_inner)), (1, [1; 15]));
    }

    proptest::proptest! {
        #[test]
        fn every_row_is_visited_once(
            rows in 1usize..50,
            width in 0usize..9,
            per_piece in 1usize..60,
        ) {
            let mut matrix = vec![0.0; rows * width];
            for_each_rows([&mut matrix], rows, per_piece, usize::MAX, |rows, [part]| {
                part.iter_mut()
                    .zip(rows.start * width..)
                    .for_each(|(value, index)| *value += index as f32);
            });
            proptest::prop_assert!(
                matrix.iter().enumerate().all(|(index, &value)| value == index as f32)
            );
        }
    }
}
