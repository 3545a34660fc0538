//! Running I/O-bound steps on temporary threads.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};

use super::address_space::affordable_threads;
use super::interrupt::{self, INTERRUPT_POLL_INTERVAL};
use crate::base::error::Result;

/// The most threads of [`parallel_map`] in a process. Its calls nest, and would otherwise multiply them.
const MAX_THREADS: usize = 256;
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// One of the [`MAX_THREADS`].
struct ThreadPermit;

impl ThreadPermit {
    fn take() -> Option<Self> {
        THREADS
            .fetch_update(Relaxed, Relaxed, |count| (count < MAX_THREADS).then_some(count + 1))
            .ok()
            .map(|_| Self)
    }
}

impl Drop for ThreadPermit {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Relaxed);
    }
}

/// Maps `items` on up to `threads` threads, including this one. After an error, no more items start.
pub(crate) fn parallel_map<I: Sync, T: Send>(
    threads: usize,
    items: &[I],
    step: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (next, (sender, receiver)) = (AtomicUsize::new(0), channel());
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
        for permit in (1..affordable_threads(items.len().min(threads))).map_while(|_| ThreadPermit::take()) {
            let work = work.clone();
            // If a thread can't be spawned, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || (work(), drop(permit)));
        }
        work();
        drop(work);
        results.extend(std::iter::from_fn(|| receive(&receiver)));
    });
    results.sort_unstable_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs `first` on this thread, and `second` on another.
pub(crate) fn parallel_join<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    let (second, (sender, receiver)) = (&second, channel());
    std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || drop(sender.send(second())));
        // Without a result, the thread couldn't be spawned.
        (first(), receive(&receiver).unwrap_or_else(second))
    })
}

/// Waits for the next value. Only this thread can notice Ctrl-C, and the others may be retrying a request.
fn receive<T>(receiver: &Receiver<T>) -> Option<T> {
    loop {
        match receiver.recv_timeout(INTERRUPT_POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => interrupt::listen(),
            result => return result.ok(),
        }
    }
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
