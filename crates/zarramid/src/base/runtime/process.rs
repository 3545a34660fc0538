//! The CPU count, random numbers, and state that must not cross a `fork`.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::OnceLock;

pub(crate) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Returns a random number. The process id is mixed in because a fork inherits the random state.
pub(crate) fn random_u64() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// A value of which each process has its own. A forked child can't use its parent's, whose locks may be held by
/// threads that the child lacks.
pub(crate) struct PerProcess<T>(OnceLock<Box<Generation<T>>>);

struct Generation<T> {
    process: u32,
    value: T,
    child: PerProcess<T>,
}

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn get(&self) -> &T {
        let process = std::process::id();
        let first =
            self.0.get_or_init(|| Box::new(Generation { process, value: T::default(), child: Self::new() }));
        if first.process == process { &first.value } else { first.child.get() }
    }
}

impl<T> Drop for PerProcess<T> {
    /// Leaks a parent's value, which the fork may have caught in the middle of a change.
    fn drop(&mut self) {
        if let Some(mut inherited) = self.0.take().filter(|first| first.process != std::process::id()) {
            inherited.child = Self(OnceLock::new());
            std::mem::forget(inherited);
        }
    }
}
