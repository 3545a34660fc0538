//! Runs all tasks of a job in one process, so that the scheduler needs only those that take a block.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::blocks::Block;
use super::fragment::Fragment;
use super::routes::Owner;
use super::tasks::{TaskId, blocks_in_walk_order};
use super::worker::{Outcome, Worker};
use crate::base::{Result, View};

/// The tasks of a [`DistributedJob`](super::DistributedJob) with [`Schedule::Here`](super::Schedule::Here), as one
/// task for each block.
///
/// Call [`store`](Self::store) once for each block, on any threads, and then [`conclude`](Self::conclude). Fragments
/// stay in here, and a task that has got all of its own runs within the call that sent the last.
pub struct BlockTasks {
    worker: Arc<Worker>,
    blocks: Vec<TaskId>,
    /// Each sender with each of its receivers, sorted.
    edges: Vec<(TaskId, TaskId)>,
    /// For each task that has yet to run, how many fragments it needs, and those that it has.
    inboxes: Mutex<HashMap<TaskId, (usize, Vec<Fragment>)>>,
    sum: Mutex<Fragment>,
}

impl BlockTasks {
    /// Lists the blocks of all sources of the worker's job.
    pub fn new(worker: Arc<Worker>) -> Self {
        let (mut ranked, mut edges, mut inboxes) = (Vec::new(), Vec::new(), HashMap::<_, (usize, _)>::new());
        for (output, state) in worker.output_states.iter().enumerate() {
            // The sources advance together, since they may be computed from each other.
            let blocks = blocks_in_walk_order(state);
            let due = |rank: usize| rank as f64 / blocks.len() as f64;
            ranked.extend(
                blocks.iter().enumerate().map(|(rank, &it)| (due(rank), Owner::Block(it).id(output))),
            );
            edges.extend(
                state.routes().edges().into_iter().map(|(from, to)| (from.id(output), to.id(output))),
            );
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        edges.iter().for_each(|&(_, to)| inboxes.entry(to).or_default().0 += 1);
        let blocks = ranked.into_iter().map(|(_, id)| id).collect();
        Self { worker, blocks, edges, inboxes: inboxes.into(), sum: Mutex::default() }
    }

    /// The number of blocks. Storing them in the order of their numbers keeps few fragments in memory.
    pub fn count(&self) -> usize {
        self.blocks.len()
    }

    /// Returns the index of a block's source, and the block unless it is read back from an interrupted write.
    pub fn block(&self, number: usize) -> (usize, Option<Block>) {
        (self.blocks[number].0, self.worker.block(self.blocks[number]))
    }

    /// Stores a block, as [`Worker::run`] does, and runs the tasks that were waiting only for it.
    pub fn store(&self, number: usize, mut pixels: Option<View>) -> Result<()> {
        let mut ready = vec![(self.blocks[number], Vec::new())];
        while let Some((task, inbox)) = ready.pop() {
            let own = self.edges[self.edges.partition_point(|(from, _)| *from < task)..].iter();
            let receivers = Vec::from_iter(own.take_while(|(from, _)| *from == task).map(|&(_, to)| to));
            let mut fragments = self.worker.run(task, &receivers, pixels.take(), &Vec::from_iter(&inbox))?;
            if receivers.is_empty() {
                let totals = std::mem::take(&mut fragments[0].task_totals).into_iter();
                totals.enumerate().for_each(|(output, totals)| self.sum.lock().add(output, totals));
            }
            let mut inboxes = self.inboxes.lock();
            for (to, fragment) in receivers.into_iter().zip(fragments) {
                let (needed, arrived) = inboxes.get_mut(&to).expect("a block is stored only once");
                arrived.push(fragment);
                if arrived.len() == *needed {
                    ready.extend(inboxes.remove(&to).map(|(_, inbox)| (to, inbox)));
                }
            }
        }
        Ok(())
    }

    /// Computes the input of [`DistributedJob::finish`](super::DistributedJob::finish), once all blocks are stored.
    pub fn conclude(&self) -> Outcome {
        assert!(self.inboxes.lock().is_empty(), "some blocks have not been stored");
        self.worker.conclude(&self.sum.lock())
    }
}
