//! The table that says where each chunk lies in its shard.

use std::ops::Range;

pub(super) const ABSENT: [u64; 2] = [u64::MAX; 2];

/// The offset and length of each chunk slot of a shard, in C order.
pub(crate) struct ShardIndex(pub(super) Vec<[u64; 2]>);

impl ShardIndex {
    pub fn get(&self, slot: usize) -> Option<Range<u64>> {
        let entry @ [offset, len] = self.0[slot];
        (entry != ABSENT).then(|| offset..offset.saturating_add(len))
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}
