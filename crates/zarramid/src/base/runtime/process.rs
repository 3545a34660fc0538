//! The CPU count and random numbers, from the operating system.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;

pub(crate) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Returns a random number. The process id is mixed in because a fork inherits the random state.
pub(crate) fn random_u64() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
