//! Running work on a team of threads while the caller's thread reports and listens for Ctrl-C.
//!
//! Each piece of work gets its own threads, which end with it. So nothing is left that a `fork`
//! could inherit half of, and concurrent calls can't block each other.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use parking_lot::Mutex;

use super::interrupt;
use super::monitor::Monitor;
use crate::base::error::{Error, ErrorKind, Result};

const TICK: Duration = Duration::from_millis(50);

thread_local! {
    /// The `stopped` of the workers that this thread belongs to.
    static STOPPED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// What the threads of one piece of work share.
#[derive(Default)]
pub(crate) struct Workers {
    done: AtomicU64,
    stopped: Arc<AtomicBool>,
    first_error: Mutex<Option<Error>>,
}

impl Workers {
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
        // That a thread was told to stop says less than why.
        let mut first = self.first_error.lock();
        first.take_if(|first| first.kind() == ErrorKind::Interrupted);
        first.get_or_insert(error);
        self.stop();
    }

    /// Makes a long call unless this thread's workers has stopped, and stops that at once if the call fails.
    pub fn unless_stopped<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
        let stopped = STOPPED.with(|stopped| stopped.get().cloned()).unwrap_or_default();
        if stopped.load(Relaxed) {
            return Err(Error::interrupted());
        }
        call().inspect_err(|_| stopped.store(true, Relaxed))
    }

    /// The results of `work` for each number below `count`. Threads take the numbers in order.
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

    /// Runs `work` once on each thread, with the thread's number. The first failure stops the others.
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
        .num_threads(threads)
        .thread_name(|n| format!("zarramid-{n}"))
        .start_handler(move |_| drop(STOPPED.with(|own| own.set(stopped.clone()))))
        .build();
    let pool = pool
        .map_err(|cause| Error::invalid(format!("cannot start {threads} threads: {cause}. Ask for fewer")))?;
    let result = pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(work(workers))));
        loop {
            let heard = interrupt::check();
            if workers.check().is_ok() {
                let reported = heard.and_then(|()| monitor.progress(workers.done().min(total), total));
                reported.unwrap_or_else(|error| workers.fail(error));
            }
            match results.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => {}
                // Without a result the work has panicked, which the scope passes on.
                result => return result.unwrap_or_else(|_| Err(Error::interrupted())),
            }
        }
    });
    workers.first_error.lock().take().map_or(result, Err)
}
