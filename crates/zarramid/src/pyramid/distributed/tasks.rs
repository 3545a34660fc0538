//! The tasks of a distributed job, and the order in which they are best run.

use std::collections::{BTreeMap, HashMap};

use super::blocks::Block;
use super::output_state::OutputState;
use super::routes::Owner;
use crate::base::Region;
use crate::pyramid::local::{tiers, walk_order};

/// Identifies a task within its job, as `(output, kind, group, number)`.
///
/// `output` is the index of the task's source in the `lengths` given to
/// [`Job::distribute`](crate::Job::distribute). `kind` is 0 for a task that stores a block, 1 for one that
/// gathers pixels from other tasks, and 2 for one that assembles a shard. The last two numbers only tell
/// tasks of one kind apart.
pub type TaskId = (usize, u8, usize, usize);

impl Owner {
    pub(super) fn id(self, output: usize) -> TaskId {
        match self {
            Self::Block(number) => (output, 0, 0, number),
            Self::Gather { tier, part } => (output, 1, tier, part),
            Self::Shard { level, number } => (output, 2, level, number),
        }
    }

    pub(super) fn from_id((_, kind, group, number): TaskId) -> Self {
        match kind {
            0 => Self::Block(number),
            1 => Self::Gather { tier: group, part: number },
            _ => Self::Shard { level: group, number },
        }
    }
}

/// One call of [`Worker::run`](super::Worker::run).
pub struct Task {
    /// The task's id.
    pub id: TaskId,
    /// The block of the source whose pixels the task needs. It is `None` if the task takes only fragments, or
    /// reads its block back from the files of an interrupted write.
    pub block: Option<Block>,
    /// The tasks that each get one fragment from this task, in the order in which `run` returns them. If
    /// there are none, the task returns one fragment for [`Worker::conclude`](super::Worker::conclude).
    pub receivers: Vec<TaskId>,
    /// A priority from 0 (first) to 1 (last), which only some tasks have.
    ///
    /// Running those tasks in this order, each right after the tasks that it needs, reads every block and
    /// keeps few fragments in memory. Any other order stores the same bytes.
    pub due: Option<f64>,
}

/// Returns the numbers of the blocks that hold any pixels.
pub(super) fn blocks_in_walk_order(state: &OutputState) -> Vec<usize> {
    let (blocks, tiers) = (&state.blocks, tiers(&state.pyramid));
    let mut order: Vec<usize> = blocks.touching(&Region::whole(&blocks.shape())).collect();
    order.sort_by_cached_key(|&block| walk_order(&tiers, &blocks.region(block).start));
    order
}

/// Returns the tasks of one output. Each comes after the tasks that send it fragments.
pub(super) fn tasks(output: usize, state: &OutputState) -> Vec<Task> {
    let order = blocks_in_walk_order(state);

    let ranks: HashMap<usize, usize> = order.iter().enumerate().map(|(rank, &block)| (block, rank)).collect();
    let mut receivers: BTreeMap<Owner, Vec<Owner>> =
        order.iter().map(|&block| (Owner::Block(block), Vec::new())).collect();
    let mut senders = BTreeMap::<Owner, Vec<Owner>>::new();
    for (from, to) in state.routes().edges() {
        receivers.entry(from).or_default().push(to);
        receivers.entry(to).or_default();
        senders.entry(to).or_default().push(from);
    }
    let due = pacing_tasks(&senders, &ranks);

    let task = |(owner, receivers): (Owner, Vec<Owner>)| Task {
        id: owner.id(output),
        block: state.unfinished_block(owner),
        receivers: receivers.iter().map(|to| to.id(output)).collect(),
        due: due.get(&owner).map(|&rank| rank as f64 / order.len() as f64),
    };
    receivers.into_iter().map(task).collect()
}

/// Picks tasks whose inputs together cover every block, each with the walk rank of its last block.
fn pacing_tasks(
    senders: &BTreeMap<Owner, Vec<Owner>>,
    ranks: &HashMap<usize, usize>,
) -> HashMap<Owner, usize> {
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
