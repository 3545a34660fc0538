//! Keeps threads from running far ahead of a slow read while memory is short.
//!
//! What they finish has to wait for that read, and would otherwise go to disk.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex};
use rayon::Yield;

use crate::base::idle_threads::LOOK_FOR_WORK_INTERVAL;

#[derive(Default)]
pub(super) struct Lookahead {
    reads: Mutex<RunningReads>,
    finished: Condvar,
}

#[derive(Default)]
struct RunningReads {
    numbers: BTreeSet<usize>,
    next: usize,
}

/// Counts as a running read until it is dropped.
pub(super) struct ReadPermit<'a>(&'a Lookahead, usize);

impl Lookahead {
    /// Helps other threads while `is_short` holds, and a read that came more than `limit` reads ago still runs.
    pub fn begin(&self, limit: usize, is_short: impl Fn() -> bool) -> ReadPermit<'_> {
        let mut reads = loop {
            // Processing complete cells comes before reading more, since it frees memory.
            while rayon::yield_now() == Some(Yield::Executed) {}
            let mut reads = self.reads.lock();
            if !(reads.numbers.first().is_some_and(|oldest| reads.next - oldest > limit) && is_short()) {
                break reads;
            }
            self.finished.wait_for(&mut reads, LOOK_FOR_WORK_INTERVAL);
        };
        let number = reads.next;
        reads.next += 1;
        reads.numbers.insert(number);
        ReadPermit(self, number)
    }
}

impl Drop for ReadPermit<'_> {
    fn drop(&mut self) {
        self.0.reads.lock().numbers.remove(&self.1);
        self.0.finished.notify_all();
    }
}
