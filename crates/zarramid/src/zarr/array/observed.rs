//! What the reads of an array have found out, which spares later reads work or a request.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::shard_index::ShardIndex;
use crate::base::Dims;
use crate::storage::{FileStamp, is_surely_before};

/// The most bytes of shard indexes that are kept for one array.
const MAX_INDEX_BYTES: usize = 8 << 20;
const SECOND: u64 = 1_000_000_000;

/// A shard's index, and the version of the shard that it belongs to.
pub(super) type KnownIndex = Arc<(ShardIndex, Option<FileStamp>)>;

#[derive(Default)]
pub(crate) struct Observed {
    /// What tells the array from all others in a cache.
    pub(super) id: OnceLock<[u64; 2]>,
    /// Whether the last listing showed too many files for skipping empty regions to pay.
    pub is_dense: AtomicBool,
    /// Whether the store answers "denied" for an absent file.
    pub(super) hides_absence: OnceLock<bool>,
    indexes: Mutex<HashMap<Dims, KnownIndex>>,
    /// The latest modification time of the files that have been opened, in whole seconds.
    newest: AtomicU64,
    /// How many files had no time, or were absent although the manifest doesn't say so.
    undated: AtomicU64,
}

impl Observed {
    pub(super) fn index(&self, shard: &Dims) -> Option<KnownIndex> {
        self.indexes.lock().get(shard).cloned()
    }

    pub(super) fn keep_index(&self, shard: &Dims, index: &KnownIndex) {
        let mut indexes = self.indexes.lock();
        if (indexes.len() + 1) * (index.0.bytes() + 256) > MAX_INDEX_BYTES {
            indexes.clear();
        }
        indexes.insert(shard.clone(), index.clone());
    }

    pub(super) fn forget_index(&self, shard: &Dims) {
        self.indexes.lock().remove(shard);
    }

    /// Records a file that a read has relied on. `None` stands for one that is absent, or has no time.
    pub(super) fn record(&self, stamp: Option<FileStamp>) {
        match stamp.map(|stamp| stamp.modified / SECOND).filter(|&seconds| seconds > 0) {
            Some(seconds) => self.newest.fetch_max(seconds, Relaxed),
            None => self.undated.fetch_add(1, Relaxed),
        };
    }

    /// Returns a test of whether all files that are read from now on are older than a time of the server's.
    pub fn watch(&self) -> impl Fn(u64) -> bool {
        let undated = self.undated.load(Relaxed);
        move |time| {
            self.undated.load(Relaxed) == undated
                && is_surely_before(self.newest.load(Relaxed).max(1) * SECOND, time)
        }
    }
}
