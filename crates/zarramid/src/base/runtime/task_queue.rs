//! A first-in, first-out task queue on a rayon pool.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::base::error::Result;

type QueuedTask<'a> = Box<dyn FnOnce() -> Result<()> + Send + 'a>;

/// Starts tasks oldest first. Rayon starts the newest first, which would leave a long early task for last.
pub(crate) struct TaskQueue<'s, 'a> {
    add: &'s dyn Fn(QueuedTask<'a>),
}

impl<'a> TaskQueue<'_, 'a> {
    /// Runs `work` on this thread, which must belong to a pool, and waits for every task that it adds.
    pub fn run(work: impl FnOnce(&TaskQueue<'_, 'a>) -> Result<()>) -> Result<()> {
        let (tasks, failure) = (Mutex::new(VecDeque::<QueuedTask>::new()), Mutex::new(None));
        let run_oldest = || {
            let task = tasks.lock().pop_front();
            if let Some(Err(error)) = task.map(|task| task()) {
                failure.lock().get_or_insert(error);
            }
        };
        let result = rayon::in_place_scope(|scope| {
            let add = |task| {
                tasks.lock().push_back(task);
                scope.spawn(|_| run_oldest());
            };
            work(&TaskQueue { add: &add })
        });
        failure.into_inner().map_or(result, Err)
    }

    pub fn add(&self, task: impl FnOnce() -> Result<()> + Send + 'a) {
        (self.add)(Box::new(task));
    }
}
