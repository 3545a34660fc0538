//! Lets the idle threads of a pool help with one long read.

use std::cell::Cell;

use parking_lot::Mutex;

use crate::base::error::{ErrorKind, Result};

thread_local! {
    static IS_READING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `read`, during which this thread helps no other. It may hold a lock that the other's work needs.
pub(crate) fn while_reading<T>(read: impl FnOnce() -> T) -> T {
    let before = IS_READING.replace(true);
    let result = read();
    IS_READING.set(before);
    result
}

/// Runs `own` on this thread, and `help` on up to `count` idle threads of its pool, which may be none.
pub(crate) fn share(
    count: usize,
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
                scope.spawn(|_| run(if IS_READING.get() { Ok(()) } else { while_reading(&help) }));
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
