//! Many jobs as one: all are planned before any is begun, and small ones run side by side.

use parking_lot::Mutex;

use super::preview::Plan;
use super::resources::divide_budget;
use crate::base::{Limits, Monitor, Result, Workers, default_threads, positive, with_workers};

/// Up to this size, an image can't keep many threads busy.
const SMALL_BYTES: u64 = 32 << 20;
/// What is true of one well tends to be true of hundreds.
const MOST_NOTICES: usize = 5;

/// How many of these jobs are best run at once.
pub(crate) fn jobs_at_once<'a>(plans: impl Iterator<Item = &'a Plan>, limits: Limits) -> Result<usize> {
    let (mut count, mut per_thread) = (0, 1);
    for plan in plans {
        if plan.pixel_bytes > SMALL_BYTES {
            return Ok(1);
        }
        (count, per_thread) = (count + 1, per_thread.max(plan.per_thread));
    }
    Ok(divide_budget(per_thread, count, limits)?.0)
}

/// The results of `look` for each number below `count`. It reports no progress, but can be interrupted.
pub(crate) fn plan_each<T: Send>(
    count: usize,
    limits: Limits,
    monitor: &mut dyn Monitor,
    look: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    struct Listening<'a>(&'a mut dyn Monitor);
    impl Monitor for Listening<'_> {
        fn progress(&mut self, _: u64, _: u64) -> Result<()> {
            self.0.listen()
        }
    }
    let threads = limits.threads.map_or(Ok(default_threads()), |threads| positive("threads", threads))?;
    with_workers(threads.min(count).max(1), 1, &mut Listening(monitor), |workers| {
        workers.map_in_order(count, &look)
    })
}

/// Runs `work` for each of `sizes`, `at_once` at a time, and shows `monitor` one piece of work of their sum.
pub(crate) fn run_each<T: Send>(
    sizes: &[u64],
    at_once: usize,
    monitor: &mut dyn Monitor,
    work: impl Fn(usize, &mut dyn Monitor) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (total, notices) = (sizes.iter().sum::<u64>().max(1), &Mutex::default());
    let mut whole = Whole { monitor, notices, told: 0 };
    let results = with_workers(at_once, total, &mut whole, |workers| {
        workers.map_in_order(sizes.len(), |number| {
            let mut part = Part { workers, notices, size: sizes[number], done: 0 };
            let result = work(number, &mut part)?;
            workers.advance((part.size - part.done) as usize);
            Ok(result)
        })
    })?;
    whole.progress(total, total)?;
    if let Some(more @ 1..) = whole.told.checked_sub(MOST_NOTICES) {
        monitor.notice(&format!("{more} more notices are left out"))?;
    }
    Ok(results)
}

/// Passes on the parts' notices, from the caller's thread.
struct Whole<'a> {
    monitor: &'a mut dyn Monitor,
    notices: &'a Mutex<Vec<String>>,
    told: usize,
}

impl Monitor for Whole<'_> {
    fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        let notices = std::mem::take(&mut *self.notices.lock());
        let room = MOST_NOTICES.saturating_sub(self.told);
        self.told += notices.len();
        notices.iter().take(room).try_for_each(|notice| self.monitor.notice(notice))?;
        self.monitor.progress(done, total)
    }
}

struct Part<'a> {
    workers: &'a Workers,
    notices: &'a Mutex<Vec<String>>,
    size: u64,
    done: u64,
}

impl Monitor for Part<'_> {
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
