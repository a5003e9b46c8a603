//! Reusable room for values that start on a cache line, as vectors load best.

use std::ops::{Deref, DerefMut};

use super::simd::LANES;

/// A slice of values that never gives memory back, so that a step allocates nothing.
#[derive(Default)]
pub struct Buffer {
    room: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// Sets the length, and returns the values. They are as they were left, unless the room grew.
    #[inline]
    pub fn sized(&mut self, len: usize) -> &mut [f32] {
        if self.room.len() < len + LANES {
            self.room = vec![0.0; len + LANES];
            ask_for_huge_pages(&mut self.room);
            self.start = self.room.as_ptr().align_offset(LANES * size_of::<f32>()).min(LANES);
        }
        self.len = len;
        self
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.room[self.start..self.start + self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.room[self.start..self.start + self.len]
    }
}

/// Asks for the cache line at `address`, which need not be one that may be read.
#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    // SAFETY: a prefetch cannot fault, and every x86-64 has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    let _ = address;
}

/// Asks Linux for huge pages under `values`, which should not have been written yet. Faulting in
/// a large set 4 KB at a time takes longer than computing it. On other systems this does nothing.
pub fn ask_for_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = values.as_ptr().align_offset(HUGE_PAGE).min(values.len());
    let count = size_of_val(&values[start..]) / HUGE_PAGE;
    let pages = &mut values[start..][..count * HUGE_PAGE / size_of::<T>()];
    if !pages.is_empty() {
        // SAFETY: `pages` is memory that we have borrowed, and this advice changes only how it is
        // mapped, never its content. If the system refuses, nothing changes.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_HUGEPAGE);
        }
    }
}
