//! Values that are costly to make, made once however many threads ask for them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::base::error::Result;

type Slot<T> = Arc<Mutex<Option<Arc<T>>>>;

pub struct Memo<T>(Mutex<HashMap<String, Slot<T>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Memo<T> {
    /// A second thread that asks for `key` waits for the first.
    pub fn get(&self, key: String, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let slot = Arc::clone(lock(&self.0).entry(key).or_default());
        let mut value = lock(&slot);
        match &*value {
            Some(value) => Ok(Arc::clone(value)),
            None => Ok(Arc::clone(value.insert(Arc::new(make()?)))),
        }
    }

    /// As [`Self::get`], but first frees the values that nobody holds, so that memory does not grow
    /// with the keys.
    pub fn replace(&self, key: String, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let held = |slot: &Slot<T>| {
            Arc::strong_count(slot) > 1
                || lock(slot).as_ref().is_some_and(|value| Arc::strong_count(value) > 1)
        };
        lock(&self.0).retain(|other, slot| *other == key || held(slot));
        self.get(key, make)
    }
}
