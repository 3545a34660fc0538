//! Threads, memory limits, progress and interruption.

mod agenda;
mod crew;
pub(crate) mod interrupt;
mod memory;
mod side_by_side;

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;

use crate::error::Result;
pub(crate) use agenda::Agenda;
pub(crate) use crew::{Crew, supervise};
pub(crate) use memory::default_budget;
pub use memory::parse_memory;
pub(crate) use side_by_side::side_by_side;

/// Follows a piece of work, always on the thread that started it. `()` is the monitor that does nothing.
pub trait Monitor {
    /// Called about twenty times a second with the bytes of source pixels read so far, and once more
    /// at the end. An error stops the work, which then fails with that error.
    fn progress(&mut self, _done: u64, _total: u64) -> Result<()> {
        Ok(())
    }

    /// Called as often while there is no progress to report yet. An error stops the work.
    fn listen(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called with anything that the user should know, such as a guess that had to be made.
    fn notice(&mut self, _message: &str) -> Result<()> {
        Ok(())
    }
}

impl Monitor for () {}

/// Keeps notices, for a thread that can't give them itself.
#[derive(Default)]
pub(crate) struct Notices(pub Vec<String>);

impl Monitor for Notices {
    fn notice(&mut self, message: &str) -> Result<()> {
        self.0.push(message.into());
        Ok(())
    }
}

/// Reports a step as these percent of the whole.
pub(crate) struct Share<'a>(pub &'a mut dyn Monitor, pub std::ops::Range<u64>);

impl Monitor for Share<'_> {
    fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        self.0.progress((self.1.start * (total - done) + self.1.end * done) / 100, total)
    }

    fn listen(&mut self) -> Result<()> {
        self.0.listen()
    }

    fn notice(&mut self, message: &str) -> Result<()> {
        self.0.notice(message)
    }
}

/// The CPUs that this process may use.
pub(crate) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// A random number. A forked process inherits the random state, so its id goes in too.
pub(crate) fn unique() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
