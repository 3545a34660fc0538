//! Noticing Ctrl-C while blocked on a failing or silent server, or on a busy lock.
//!
//! No [`Monitor`](super::Monitor) is called during such waits, so waiting threads poll here instead.

use std::cell::Cell;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::address_space::{catch_out_of_memory, check_address_space};
use crate::base::error::{Error, ErrorKind, Result};

/// How often a waiting thread polls for an interrupt.
pub(crate) const INTERRUPT_POLL_INTERVAL: Duration = Duration::from_millis(200);

static LAST_INTERRUPT: Mutex<Option<Instant>> = Mutex::new(None);

thread_local! {
    static CALLBACK: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
    static WAS_INTERRUPTED: Cell<bool> = const { Cell::new(false) };
    static MUST_FINISH: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and polls `is_interrupted` while this thread waits for a server or for other threads.
///
/// Once `is_interrupted` returns `true`, failed requests are no longer retried, and any error from `work`
/// becomes [`ErrorKind::Interrupted`].
pub fn interruptible<T>(is_interrupted: fn() -> bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = (CALLBACK.replace(Some(is_interrupted)), WAS_INTERRUPTED.replace(false));
    let result = check_address_space(0).and_then(|()| catch_out_of_memory(work));
    CALLBACK.set(outer.0);
    let was_interrupted = WAS_INTERRUPTED.replace(outer.1);
    result.map_err(|error| {
        if was_interrupted && error.kind() != ErrorKind::Interrupted { Error::interrupted() } else { error }
    })
}

/// Polls this thread's interrupt callback, and records an interrupt.
pub(crate) fn listen() {
    if !WAS_INTERRUPTED.get() && CALLBACK.get().is_some_and(|is_interrupted| is_interrupted()) {
        WAS_INTERRUPTED.set(true);
        *LAST_INTERRUPT.lock() = Some(Instant::now());
    }
}

/// Like [`listen`], but fails after an interrupt so that the caller stops waiting.
pub(crate) fn check() -> Result<()> {
    listen();
    if WAS_INTERRUPTED.get() && !MUST_FINISH.get() { Err(Error::interrupted()) } else { Ok(()) }
}

/// Runs `work` that must not be left half done: [`check`] never fails inside it.
pub(crate) fn finishing<T>(work: impl FnOnce() -> T) -> T {
    let outer = MUST_FINISH.replace(true);
    let result = work();
    MUST_FINISH.set(outer);
    result
}

/// Like [`Condvar::wait_while`], but polls for interrupts while it waits.
pub(crate) fn wait_while<T>(
    changed: &Condvar,
    state: &mut MutexGuard<T>,
    must_wait: impl Fn(&mut T) -> bool,
) {
    while changed.wait_while_for(state, &must_wait, INTERRUPT_POLL_INTERVAL).timed_out() {
        // Unlocked, because the callback may take other locks, such as Python's GIL.
        MutexGuard::unlocked(state, listen);
    }
}

/// Returns the time of the latest interrupt on any thread of this process.
pub(crate) fn last() -> Option<Instant> {
    *LAST_INTERRUPT.lock()
}
