//! Running work on a team of threads while the caller's thread reports and listens for Ctrl-C.
//!
//! Each piece of work gets its own threads, which end with it. So nothing is left that a `fork`
//! could inherit half of, and concurrent calls can't block each other.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use parking_lot::Mutex;

use super::Monitor;
use crate::error::{Error, Result};

const TICK: Duration = Duration::from_millis(50);

/// What the threads of one piece of work share.
#[derive(Default)]
pub(crate) struct Crew {
    done: AtomicU64,
    stopped: AtomicBool,
    first_error: Mutex<Option<Error>>,
}

impl Crew {
    /// Fails if the work is to stop. Workers ask between any two steps.
    pub fn check(&self) -> Result<()> {
        if self.stopped.load(Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }

    pub fn advance(&self, bytes: usize) {
        self.done.fetch_add(bytes as u64, Relaxed);
    }

    pub fn done(&self) -> u64 {
        self.done.load(Relaxed)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    fn fail(&self, error: Error) {
        self.first_error.lock().get_or_insert(error);
        self.stop();
    }

    /// Runs `work` once on each thread, with the thread's number. The first failure stops the others.
    pub fn on_every_thread(&self, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        rayon::broadcast(|thread| {
            let _guard = StopOnPanic(self);
            work(thread.index()).unwrap_or_else(|error| self.fail(error));
        });
        self.check()
    }
}

struct StopOnPanic<'a>(&'a Crew);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.stopped.fetch_or(std::thread::panicking(), Relaxed);
    }
}

/// Runs `work` in a new pool of `threads`, and tells `monitor` how many of `total` bytes are done.
pub(crate) fn supervise<T: Send>(
    threads: usize,
    total: u64,
    monitor: &mut dyn Monitor,
    work: impl FnOnce(&Crew) -> Result<T> + Send,
) -> Result<T> {
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|n| format!("zarramid-{n}")).build();
    let pool = pool
        .map_err(|cause| Error::invalid(format!("cannot start {threads} threads: {cause}. Ask for fewer")))?;
    let (crew, (sender, results)) = (&Crew::default(), channel());
    let result = pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(work(crew))));
        loop {
            if crew.check().is_ok() {
                monitor.progress(crew.done().min(total), total).unwrap_or_else(|error| crew.fail(error));
            }
            match results.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => {}
                // Without a result the work has panicked, which the scope passes on.
                result => return result.unwrap_or_else(|_| Err(Error::interrupted())),
            }
        }
    });
    crew.first_error.lock().take().map_or(result, Err)
}
