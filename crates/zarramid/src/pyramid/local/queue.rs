//! Hands the reads of one or more outputs to the threads.

use std::iter::Peekable;

use super::walk::{Reads, Walk};
use crate::base::{Region, TimedMutex};
use crate::formats::SourceInfo;
use crate::ops::PipelinePass;

type OrderedReads<'a> = Peekable<Box<dyn Iterator<Item = Vec<Region>> + Send + 'a>>;

/// The reads that are left of each output.
pub(super) struct ReadQueues<'a> {
    outputs: Vec<(&'a Walk<'a>, TimedMutex<ReadQueue<'a>>)>,
    /// The outputs that need blocks of earlier ones, last first.
    followers: Vec<usize>,
    pipeline: &'a PipelinePass<'a>,
}

enum ReadQueue<'a> {
    /// Each thread works through its own batch if memory allows, so threads rarely share a cell or shard.
    Batched {
        batches: Box<dyn Iterator<Item = Reads<'a>> + Send + 'a>,
        by_thread: Vec<Option<Reads<'a>>>,
    },
    Ordered(OrderedReads<'a>),
}

impl<'a> ReadQueues<'a> {
    pub fn new(
        outputs: impl Iterator<Item = (&'a Walk<'a>, &'a SourceInfo)>,
        pipeline: &'a PipelinePass<'a>,
    ) -> Self {
        let outputs = Vec::from_iter(outputs);
        let followers =
            Vec::from_iter((1..outputs.len()).rev().filter(|&it| pipeline.follows_earlier_root(it)));
        let queue = |&(walk, info): &(&'a Walk, &'a SourceInfo)| {
            let ordered: Box<dyn Iterator<Item = _> + Send> = match &info.reads {
                Some(reads) => Box::new(walk.sort_listed_reads(reads)),
                None if !followers.is_empty() => {
                    Box::new(walk.batches().flatten().map(|region| vec![region]))
                }
                None => {
                    let by_thread = std::iter::repeat_with(|| None).take(walk.open_batches).collect();
                    return (
                        walk,
                        ReadQueue::Batched { batches: Box::new(walk.batches()), by_thread }.into(),
                    );
                }
            };
            (walk, ReadQueue::Ordered(ordered.peekable()).into())
        };
        Self { outputs: outputs.iter().map(queue).collect(), followers, pipeline }
    }

    /// Returns an output, and the regions that `thread` reads of it next.
    ///
    /// A follower's read comes as soon as the blocks that it shares are there, so that they need not wait for long.
    pub fn next(&self, thread: usize) -> Option<(usize, Vec<Region>)> {
        let if_ready = |&output: &usize| {
            let (walk, queue) = &self.outputs[output];
            let ReadQueue::Ordered(reads) = &mut *queue.lock() else { return None };
            let is_ready = |read: &Vec<Region>| {
                read.iter().all(|it| walk.fill_shortcut(it).is_some()) || self.pipeline.is_ready(output, read)
            };
            Some((output, reads.next_if(is_ready)?))
        };
        let any = |output: usize| Some((output, self.outputs[output].1.lock().next(thread)?));
        self.followers.iter().find_map(if_ready).or_else(|| (0..self.outputs.len()).find_map(any))
    }
}

impl ReadQueue<'_> {
    fn next(&mut self, thread: usize) -> Option<Vec<Region>> {
        let (batches, by_thread) = match self {
            Self::Ordered(reads) => return reads.next(),
            Self::Batched { batches, by_thread } => (batches, by_thread),
        };
        let thread = thread % by_thread.len();
        loop {
            if let Some(read) = by_thread[thread].as_mut().and_then(Iterator::next) {
                return Some(vec![read]);
            }
            by_thread[thread] = batches.next();
            if by_thread[thread].is_none() {
                // No batch is left, so take a read from another thread's batch.
                return by_thread.iter_mut().flatten().find_map(Iterator::next).map(|read| vec![read]);
            }
        }
    }
}
