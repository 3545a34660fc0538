//! What the operating system gives this process.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;

/// The CPUs that this process may use.
pub(crate) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// A random number. A forked process inherits the random state, so its id goes in too.
pub(crate) fn random_u64() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
