//! Ctrl-C while a server fails or stays silent, or a lock is busy. No [`Monitor`](super::Monitor) is asked
//! then, so those who wait look here to learn that they should give up.

use std::cell::Cell;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::base::error::{Error, ErrorKind, Result};

/// How often a thread that waits listens.
pub(crate) const GLANCE: Duration = Duration::from_millis(200);

static LAST: Mutex<Option<Instant>> = Mutex::new(None);

thread_local! {
    static LISTENER: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
    static HAS_HEARD: Cell<bool> = const { Cell::new(false) };
    static MUST_FINISH: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and asks `is_interrupted` now and then while this thread waits for a server or for other threads.
///
/// Once that says yes, requests that fail are no longer repeated, and `work`'s error is an interruption.
pub fn interruptible<T>(is_interrupted: fn() -> bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = (LISTENER.replace(Some(is_interrupted)), HAS_HEARD.replace(false));
    let result = work();
    LISTENER.set(outer.0);
    let has_heard = HAS_HEARD.replace(outer.1);
    result.map_err(|error| {
        if has_heard && error.kind() != ErrorKind::Interrupted { Error::interrupted() } else { error }
    })
}

/// For a thread that is waiting.
pub(crate) fn listen() {
    if !HAS_HEARD.get() && LISTENER.get().is_some_and(|is_interrupted| is_interrupted()) {
        HAS_HEARD.set(true);
        *LAST.lock() = Some(Instant::now());
    }
}

/// The same, for one that can stop waiting.
pub(crate) fn check() -> Result<()> {
    listen();
    if HAS_HEARD.get() && !MUST_FINISH.get() { Err(Error::interrupted()) } else { Ok(()) }
}

/// Runs `work` that is not to be left half done: no [`check`] fails meanwhile.
pub(crate) fn finishing<T>(work: impl FnOnce() -> T) -> T {
    let outer = MUST_FINISH.replace(true);
    let result = work();
    MUST_FINISH.set(outer);
    result
}

/// [`Condvar::wait_while`], listening meanwhile.
pub(crate) fn wait_while<T>(
    changed: &Condvar,
    state: &mut MutexGuard<T>,
    must_wait: impl Fn(&mut T) -> bool,
) {
    while changed.wait_while_for(state, &must_wait, GLANCE).timed_out() {
        // The listener may take locks of its own, such as Python's.
        MutexGuard::unlocked(state, listen);
    }
}

/// When any work of this process was last told to stop.
pub(crate) fn last() -> Option<Instant> {
    *LAST.lock()
}
