//! Tasks that a pool's threads take up in the order in which they were added.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::base::error::Result;

type QueuedTask<'a> = Box<dyn FnOnce() -> Result<()> + Send + 'a>;

/// Rayon's own order is the newest first. Where the long tasks come first, that would leave one for last.
pub(crate) struct TaskQueue<'s, 'a> {
    add: &'s dyn Fn(QueuedTask<'a>),
}

impl<'a> TaskQueue<'_, 'a> {
    /// Runs `work` on this thread, which is one of a pool's, and waits for all tasks that it adds.
    pub fn run(work: impl FnOnce(&TaskQueue<'_, 'a>) -> Result<()>) -> Result<()> {
        let (tasks, failure) = (Mutex::new(VecDeque::<QueuedTask>::new()), Mutex::new(None));
        let take_up_oldest = || {
            let task = tasks.lock().pop_front();
            if let Some(Err(error)) = task.map(|task| task()) {
                failure.lock().get_or_insert(error);
            }
        };
        let result = rayon::in_place_scope(|scope| {
            let add = |task| {
                tasks.lock().push_back(task);
                scope.spawn(|_| take_up_oldest());
            };
            work(&TaskQueue { add: &add })
        });
        failure.into_inner().map_or(result, Err)
    }

    pub fn add(&self, task: impl FnOnce() -> Result<()> + Send + 'a) {
        (self.add)(Box::new(task));
    }
}
