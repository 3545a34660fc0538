//! The tasks of a write, and the order in which they are best run.

use std::collections::{BTreeMap, HashMap};

use super::blocks::Block;
use super::output_state::OutputState;
use super::routes::Owner;
use crate::base::Region;
use crate::pyramid::local::{tiers, turn};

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

/// One call of [`Worker::run`](super::Worker::run).
pub struct Task {
    /// Its name.
    pub id: TaskId,
    /// The block that it takes, unless it takes parcels, or reads back what an interrupted write has stored.
    pub block: Option<Block>,
    /// The tasks that it makes a parcel for. With none, it makes one for [`Worker::conclude`](super::Worker::conclude).
    pub receivers: Vec<TaskId>,
    /// For tasks that set the pace: when it is due, from 0 to 1. Running those in this order, each
    /// with what it needs, reaches every block and keeps few parcels waiting.
    pub due: Option<f64>,
}

/// The tasks of one output, each after those that it needs.
pub(super) fn tasks(output: usize, output_state: &OutputState) -> Vec<Task> {
    let (blocks, tiers) = (&output_state.blocks, tiers(&output_state.pyramid));
    let mut order: Vec<usize> = blocks.touching(&Region::whole(&blocks.shape())).collect();
    order.sort_by_cached_key(|&block| turn(&tiers, &blocks.region(block).start));

    let ranks: HashMap<usize, usize> = order.iter().enumerate().map(|(rank, &block)| (block, rank)).collect();
    let mut receivers: BTreeMap<Owner, Vec<Owner>> =
        order.iter().map(|&block| (Owner::Block(block), Vec::new())).collect();
    let mut senders = BTreeMap::<Owner, Vec<Owner>>::new();
    for (from, to) in output_state.routes().edges() {
        receivers.entry(from).or_default().push(to);
        receivers.entry(to).or_default();
        senders.entry(to).or_default().push(from);
    }
    let due = pacemakers(&senders, &ranks);

    let task = |(owner, receivers): (Owner, Vec<Owner>)| Task {
        id: owner.id(output),
        block: match owner {
            Owner::Block(number) if !output_state.is_finished(number) => Some(output_state.block(number)),
            _ => None,
        },
        receivers: receivers.iter().map(|to| to.id(output)).collect(),
        due: due.get(&owner).map(|&rank| rank as f64 / order.len() as f64),
    };
    receivers.into_iter().map(task).collect()
}

/// Small tasks that together reach every block, each with the rank of its last block.
fn pacemakers(senders: &BTreeMap<Owner, Vec<Owner>>, ranks: &HashMap<usize, usize>) -> HashMap<Owner, usize> {
    let rank = |sender: &Owner| if let Owner::Block(block) = sender { Some(ranks[block]) } else { None };
    let fed_by_blocks = senders
        .iter()
        .filter_map(|(&task, senders)| Some((task, senders.iter().map(rank).collect::<Option<Vec<_>>>()?)));
    let mut candidates = Vec::from_iter(fed_by_blocks);
    candidates.sort_by_cached_key(|(_, blocks)| (blocks.iter().max().copied(), blocks.len()));

    let (mut due, mut reached) = (HashMap::new(), vec![false; ranks.len()]);
    for (task, blocks) in candidates {
        if blocks.iter().any(|&block| !reached[block]) {
            blocks.iter().for_each(|&block| reached[block] = true);
            due.extend(blocks.into_iter().max().map(|last| (task, last)));
        }
    }
    due.extend(
        ranks.iter().filter(|&(_, &rank)| !reached[rank]).map(|(&block, &rank)| (Owner::Block(block), rank)),
    );
    due
}
