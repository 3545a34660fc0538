//! Steps that mostly wait, on threads of their own.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};

use super::interrupt::{self, GLANCE};
use crate::base::error::Result;

/// The results of `step` for all `items`, from up to `threads` threads with this one. A failure starts no more.
pub(crate) fn parallel_map<I: Sync, T: Send>(
    threads: usize,
    items: &[I],
    step: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (next, (sender, arrivals)) = (AtomicUsize::new(0), channel());
    let (next, step) = (&next, &step);
    let work = move || {
        for number in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)) {
            let Some(item) = items.get(number) else { break };
            let result = step(item).inspect_err(|_| next.store(items.len(), Relaxed));
            let _ = sender.send((number, result));
        }
    };
    let mut results = Vec::with_capacity(items.len());
    std::thread::scope(|scope| {
        for _ in 1..items.len().min(threads) {
            // If the system has no more threads, the others do the work.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work.clone());
        }
        work();
        drop(work);
        // Only this thread hears Ctrl-C, and the others may be repeating a request.
        loop {
            match arrivals.recv_timeout(GLANCE) {
                Ok(result) => results.push(result),
                Err(RecvTimeoutError::Timeout) => interrupt::listen(),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
    });
    results.sort_unstable_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, atomic::AtomicBool};
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn the_caller_listens_while_another_thread_has_the_last_step() {
        static WAS_ASKED: AtomicBool = AtomicBool::new(false);
        let (caller, both_at_work) = (std::thread::current().id(), Barrier::new(2));
        let step = |_: &()| {
            both_at_work.wait();
            let (is_other, start) = (std::thread::current().id() != caller, Instant::now());
            while is_other && !WAS_ASKED.load(Relaxed) && start.elapsed() < Duration::from_secs(20) {
                std::thread::sleep(Duration::from_millis(5));
            }
            Ok(WAS_ASKED.load(Relaxed))
        };
        let listener = || {
            WAS_ASKED.store(true, Relaxed);
            false
        };
        let has_seen = interrupt::interruptible(listener, || parallel_map(2, &[(), ()], step)).unwrap();
        assert!(has_seen.contains(&true));
    }
}
