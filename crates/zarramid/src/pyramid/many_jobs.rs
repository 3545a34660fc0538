//! Plans and runs a batch of jobs, with one progress report for all of them.

use parking_lot::Mutex;

use super::dry_run::Plan;
use super::resources::divide_budget;
use crate::base::{Limits, Monitor, Result, Workers, default_threads, positive, with_workers};

/// Up to this size, an image can't keep many threads busy.
pub(crate) const SMALL_BYTES: u64 = 32 << 20;
/// A notice about one well tends to repeat for hundreds.
const MAX_NOTICES: usize = 5;

/// Returns how many of these jobs to run in parallel, and how many of those may work on pixels at once.
///
/// A small job in a bucket mostly waits, so far more of them run than there are threads for pixels.
pub(crate) fn jobs_at_once<'a>(
    plans: impl Iterator<Item = &'a Plan>,
    concurrency: usize,
    limits: Limits,
) -> Result<(usize, usize)> {
    let (mut count, mut per_thread, mut readers) = (0, 1, usize::MAX);
    for plan in plans {
        if plan.pixel_bytes > SMALL_BYTES {
            return Ok((1, 1));
        }
        (count, per_thread, readers) =
            (count + 1, per_thread.max(plan.per_thread), readers.min(plan.reading_threads));
    }
    let working = divide_budget(per_thread, count, limits)?.0;
    let affordable = limits.budget() / 2 / per_thread;
    let at_once = concurrency.min(affordable).min(count).max(working);
    Ok((at_once, if limits.threads.is_some() { working } else { working.max(readers.min(at_once)) }))
}

/// Calls `plan` in parallel for each index below `count`. Reports no progress, but can be interrupted.
pub(crate) fn plan_each<T: Send>(
    count: usize,
    limits: Limits,
    monitor: &mut dyn Monitor,
    plan: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    struct InterruptOnly<'a>(&'a mut dyn Monitor);
    impl Monitor for InterruptOnly<'_> {
        fn progress(&mut self, _: u64, _: u64) -> Result<()> {
            self.0.listen()
        }
    }
    let threads = limits.threads.map_or(Ok(default_threads()), |threads| positive("threads", threads))?;
    with_workers(threads.min(count).max(1), 1, &mut InterruptOnly(monitor), |workers| {
        workers.map_in_order(count, &plan)
    })
}

/// Runs `work` for each index of `sizes`, `at_once` at a time. Progress is weighted by `sizes`.
pub(crate) fn run_each<T: Send>(
    sizes: &[u64],
    at_once: usize,
    monitor: &mut dyn Monitor,
    work: impl Fn(usize, &mut dyn Monitor) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (total, notices) = (sizes.iter().sum::<u64>().max(1), &Mutex::default());
    let mut batch = BatchMonitor { monitor, notices, notice_count: 0 };
    let results = with_workers(at_once, total, &mut batch, |workers| {
        workers.map_in_order(sizes.len(), |number| {
            let mut part = JobMonitor { workers, notices, size: sizes[number], done: 0 };
            let result = work(number, &mut part)?;
            workers.advance((part.size - part.done) as usize);
            Ok(result)
        })
    })?;
    batch.progress(total, total)?;
    if let Some(more @ 1..) = batch.notice_count.checked_sub(MAX_NOTICES) {
        monitor.notice(&format!("{more} more notices are left out"))?;
    }
    Ok(results)
}

/// Monitors the whole batch, and forwards the notices of its jobs on the caller's thread.
struct BatchMonitor<'a> {
    monitor: &'a mut dyn Monitor,
    notices: &'a Mutex<Vec<String>>,
    notice_count: usize,
}

impl Monitor for BatchMonitor<'_> {
    fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        let notices = std::mem::take(&mut *self.notices.lock());
        let room = MAX_NOTICES.saturating_sub(self.notice_count);
        self.notice_count += notices.len();
        notices.iter().take(room).try_for_each(|notice| self.monitor.notice(notice))?;
        self.monitor.progress(done, total)
    }
}

struct JobMonitor<'a> {
    workers: &'a Workers,
    notices: &'a Mutex<Vec<String>>,
    size: u64,
    done: u64,
}

impl Monitor for JobMonitor<'_> {
    fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        let done =
            ((u128::from(self.size) * u128::from(done) / u128::from(total.max(1))) as u64).max(self.done);
        self.workers.advance((done - std::mem::replace(&mut self.done, done)) as usize);
        self.listen()
    }

    fn listen(&mut self) -> Result<()> {
        self.workers.check()
    }

    fn notice(&mut self, message: &str) -> Result<()> {
        self.notices.lock().push(message.into());
        Ok(())
    }
}
