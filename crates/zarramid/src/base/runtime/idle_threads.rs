//! Lets the idle threads of a pool help with one long read.
//!
//! Work has the depth of its step in a pipeline, and takes only locks of a lower depth. So a thread that holds locks
//! can still help with work below them.

use std::cell::Cell;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::base::error::{ErrorKind, Result};

pub(crate) const LOOK_FOR_WORK_INTERVAL: Duration = Duration::from_millis(2);

thread_local! {
    /// The greatest depth of work that this thread may help with.
    static HELPS_UP_TO: Cell<usize> = const { Cell::new(usize::MAX) };
}

fn helping_up_to<T>(depth: usize, run: impl FnOnce() -> T) -> T {
    let before = HELPS_UP_TO.replace(depth);
    let result = run();
    HELPS_UP_TO.set(before);
    result
}

/// Runs `read`, during which this thread helps no other. It may hold a lock that the other's work needs.
pub(crate) fn while_reading<T>(read: impl FnOnce() -> T) -> T {
    helping_up_to(0, read)
}

/// Waits for a `lock` at `depth`, and meanwhile helps with work of at most that depth.
pub(crate) fn lock_helping<T>(lock: &Mutex<T>, depth: usize) -> MutexGuard<'_, T> {
    loop {
        match lock.try_lock_for(LOOK_FOR_WORK_INTERVAL) {
            Some(guard) => return guard,
            None => _ = helping_up_to(depth, rayon::yield_now),
        }
    }
}

/// Runs `own` on this thread, and `help` on up to `count` idle threads of its pool, which may be none.
pub(crate) fn share(
    count: usize,
    depth: usize,
    help: impl Fn() -> Result<()> + Sync,
    own: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if count == 0 || rayon::current_thread_index().is_none() {
        return own();
    }
    let failures = Mutex::new(Vec::new());
    let run = |result: Result<()>| failures.lock().extend(result.err());
    while_reading(|| {
        rayon::in_place_scope(|scope| {
            for _ in 0..count {
                scope.spawn(|_| run(if HELPS_UP_TO.get() < depth { Ok(()) } else { while_reading(&help) }));
            }
            run(own());
        })
    });
    // The first failure stops the pool, which the others then report as an interruption.
    failures
        .into_inner()
        .into_iter()
        .min_by_key(|error| error.kind() == ErrorKind::Interrupted)
        .map_or(Ok(()), Err)
}
