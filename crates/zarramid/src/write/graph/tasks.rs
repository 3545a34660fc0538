//! The tasks of a write, and the order in which they are best run.

use std::collections::{BTreeMap, HashSet};

use super::routes::Owner;
use super::worker::Lane;
use crate::grid::{Dims, Region};
use crate::write::pull::tiers;

/// Names a task: its output, its kind, and two numbers that tell it from others of that kind.
pub type TaskId = (usize, u8, usize, usize);

impl Owner {
    pub(super) fn id(self, output: usize) -> TaskId {
        match self {
            Self::Block(number) => (output, 0, 0, number),
            Self::Gather { tier, part } => (output, 1, tier, part),
            Self::Shard { level, number } => (output, 2, level, number),
        }
    }

    pub(super) fn of((_, kind, rank, number): TaskId) -> Self {
        match kind {
            0 => Self::Block(number),
            1 => Self::Gather { tier: rank, part: number },
            _ => Self::Shard { level: rank, number },
        }
    }
}

/// A block in the source's own order of axes.
pub struct Block {
    /// Its place among the blocks.
    pub index: Vec<usize>,
    /// Its pixels.
    pub region: Region,
}

/// One call of [`Worker::run`](super::Worker::run).
pub struct Task {
    /// Its name.
    pub id: TaskId,
    /// The block that it takes, unless it takes parcels.
    pub block: Option<Block>,
    /// The tasks that it makes a parcel for. With none, it makes one for [`Worker::conclude`](super::Worker::conclude).
    pub receivers: Vec<TaskId>,
    /// For tasks that set the pace: when it is due, from 0 to 1. Running those in this order, each
    /// with what it needs, reaches every block and keeps few parcels waiting.
    pub due: Option<f64>,
}

/// The tasks of one output, each after those that it needs.
pub(super) fn tasks(output: usize, lane: &Lane) -> Vec<Task> {
    let (blocks, tiers) = (&lane.blocks, tiers(&lane.pyramid));
    let mut order: Vec<usize> = blocks.touching(&Region::whole(&blocks.shape())).collect();
    order.sort_by_cached_key(|&block| {
        let first = blocks.region(block).start;
        let path = tiers.iter().flat_map(|tier| first.iter().zip(&tier.cell).map(|(at, cell)| at / cell));
        path.collect::<Dims>()
    });

    let mut due: BTreeMap<Owner, usize> =
        order.iter().enumerate().map(|(rank, &block)| (Owner::Block(block), rank)).collect();
    let (mut receivers, mut after_gathers) = (BTreeMap::<Owner, Vec<Owner>>::new(), HashSet::new());
    for (from, to) in lane.routes().edges() {
        receivers.entry(from).or_default().push(to);
        let rank = due[&from];
        due.entry(to).and_modify(|latest| *latest = rank.max(*latest)).or_insert(rank);
        if !matches!(from, Owner::Block(_)) {
            after_gathers.insert(to);
        }
    }

    let task = |(&owner, &rank): (&Owner, &usize)| {
        let receivers = receivers.get(&owner).map_or(&[][..], Vec::as_slice);
        let (block, sets_pace) = match owner {
            Owner::Block(number) => {
                (Some(lane.block(number)), receivers.iter().all(|to| after_gathers.contains(to)))
            }
            _ => (None, !after_gathers.contains(&owner)),
        };
        Task {
            id: owner.id(output),
            block,
            receivers: receivers.iter().map(|to| to.id(output)).collect(),
            due: sets_pace.then(|| rank as f64 / order.len() as f64),
        }
    };
    due.iter().map(task).collect()
}
