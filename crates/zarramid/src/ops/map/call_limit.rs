//! A limit on how many calls of the user's function run at once.

use tokio::sync::Semaphore;

use crate::base::{Result, Workers, positive};

/// Limits the calls that run at once. Use one in a [`BlockFunction`](crate::BlockFunction) that several steps share.
pub struct CallLimit(Semaphore);

impl CallLimit {
    /// Allows `concurrency` calls at once, or any number.
    pub fn new(concurrency: Option<i64>) -> Result<Self> {
        let permits = concurrency.map_or(Ok(usize::MAX), |count| positive("concurrency", count))?;
        Ok(Self(Semaphore::new(permits.min(Semaphore::MAX_PERMITS))))
    }

    /// Waits for a permit, and then runs `call` unless the work has been stopped meanwhile.
    pub fn run<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let _permit = pollster::block_on(self.0.acquire());
        Workers::unless_stopped(call)
    }
}
