//! Reusable room for values that start on a cache line, as vectors load best.

use std::ops::{Deref, DerefMut};

use super::simd::LANES;

/// It never gives memory back, so that a step allocates nothing.
#[derive(Default)]
pub struct Buffer {
    room: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// Sets the length, and returns the values. They are as they were left unless the room had to grow.
    #[inline]
    pub fn sized(&mut self, len: usize) -> &mut [f32] {
        if self.room.len() < len + LANES {
            self.room = vec![0.0; len + LANES];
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
