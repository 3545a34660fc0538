//! A limit on how many calls of the user's function run at once.

use parking_lot::{Condvar, Mutex};

use crate::base::{Result, Workers, positive};

pub(crate) struct Turnstile {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Turnstile {
    pub fn new(concurrency: Option<i64>) -> Result<Self> {
        let free = concurrency.map_or(Ok(usize::MAX), |count| positive("concurrency", count))?;
        Ok(Self { free: free.into(), freed: Condvar::new() })
    }

    /// Runs `call` when it is its turn, unless the work has been stopped by then.
    pub fn pass<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        drop(free);
        let _turn = Turn(self);
        Workers::unless_stopped(call)
    }
}

struct Turn<'a>(&'a Turnstile);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.freed.notify_one();
    }
}
