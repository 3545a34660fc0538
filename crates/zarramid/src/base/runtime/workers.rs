//! Running work on a thread pool while the caller's thread reports progress and polls for Ctrl-C.
//!
//! Each call gets its own pool, which ends with the call. A `fork` therefore never inherits a pool without
//! its threads, and concurrent calls can't block each other.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use parking_lot::Mutex;

use super::address_space::{affordable_threads, catch_out_of_memory};
use super::interrupt;
use super::monitor::Monitor;
use crate::base::error::{Error, ErrorKind, Result};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// The stop flag of the pool that this thread belongs to.
    static STOPPED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// The state that a pool's threads share: progress, the stop flag and the first error.
#[derive(Default)]
pub(crate) struct Workers {
    done: AtomicU64,
    stopped: Arc<AtomicBool>,
    first_error: Mutex<Option<Error>>,
}

impl Workers {
    /// Fails if the work has been stopped. Threads call this between steps.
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
        // Prefer the error that caused the stop to the interruptions that follow from it.
        let mut first = self.first_error.lock();
        first.take_if(|first| first.kind() == ErrorKind::Interrupted);
        first.get_or_insert(error);
        self.stop();
    }

    /// Runs a slow `call` unless this thread's pool has stopped. If `call` fails, stops the pool at once.
    pub fn unless_stopped<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
        let stopped = STOPPED.with(|stopped| stopped.get().cloned()).unwrap_or_default();
        if stopped.load(Relaxed) {
            return Err(Error::interrupted());
        }
        call().inspect_err(|_| stopped.store(true, Relaxed))
    }

    /// Maps `0..count` through `work` in parallel. The numbers are started in ascending order.
    pub fn map_in_order<T: Send>(
        &self,
        count: usize,
        work: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::from_iter((0..count).map(|_| None))));
        self.on_every_thread(|_| {
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|&number| number < count)
                .try_for_each(|number| {
                    let result = self.check().and_then(|()| work(number))?;
                    results.lock()[number] = Some(result);
                    Ok(())
                })
        })?;
        Ok(results.into_inner().into_iter().flatten().collect())
    }

    /// Runs `work` once on each thread, with the thread's index. The first error stops the other threads.
    pub fn on_every_thread(&self, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        rayon::broadcast(|thread| {
            let _guard = StopOnPanic(self);
            work(thread.index()).unwrap_or_else(|error| self.fail(error));
        });
        self.check()
    }
}

struct StopOnPanic<'a>(&'a Workers);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.stopped.fetch_or(std::thread::panicking(), Relaxed);
    }
}

/// Runs `work` in a new pool of `threads`, and tells `monitor` how many of `total` bytes are done.
pub(crate) fn with_workers<T: Send>(
    threads: usize,
    total: u64,
    monitor: &mut dyn Monitor,
    work: impl FnOnce(&Workers) -> Result<T> + Send,
) -> Result<T> {
    let (workers, (sender, results)) = (&Workers::default(), channel());
    let stopped = workers.stopped.clone();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(affordable_threads(threads))
        .thread_name(|n| format!("zarramid-{n}"))
        .start_handler(move |_| drop(STOPPED.with(|own| own.set(stopped.clone()))))
        .build();
    let pool = pool.map_err(|cause| {
        Error::invalid(format!("cannot start {threads} threads: {cause}. Use fewer threads"))
    })?;
    let result = pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(catch_out_of_memory(|| work(workers)))));
        loop {
            let polled = interrupt::check();
            if workers.check().is_ok() {
                let reported = polled.and_then(|()| monitor.progress(workers.done().min(total), total));
                reported.unwrap_or_else(|error| workers.fail(error));
            }
            match results.recv_timeout(PROGRESS_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => {}
                // A closed channel means that `work` panicked. The scope propagates the panic.
                result => return result.unwrap_or_else(|_| Err(Error::interrupted())),
            }
        }
    });
    workers.first_error.lock().take().map_or(result, Err)
}
