//! The objects that are measured so far, packed tightly, and merged whenever their number has doubled.
//!
//! An object may turn up again in any block, so none is finished before the end.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use smallvec::SmallVec;

use crate::base::require_address_space;
use crate::kernels::{Intensity, ObjectGeometry, ObjectKey};

/// Allocators give blocks of this size back to the system, so that the table can grow as the list is used up.
const SEGMENT_BYTES: usize = 33 << 20;
/// Merging less than this isn't worth it.
const MIN_MERGED_BYTES: usize = 4 << 20;
/// What a list takes besides its objects.
const LIST_BYTES: usize = 256;
const PACKED: &str = "zarramid has packed these bytes itself";

/// What is known of an object.
#[derive(Serialize, Deserialize)]
pub(super) struct ObjectPart {
    pub geometry: ObjectGeometry,
    /// One for each channel.
    pub channels: SmallVec<[Intensity; 4]>,
}

/// Objects in the order of their keys, each once.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ObjectList {
    /// Each holds whole entries: a key, and the packed part.
    segments: VecDeque<ByteBuf>,
    /// The bytes of the first segment that are used up.
    taken: usize,
    pub count: usize,
}

impl ObjectList {
    /// Appends an object with a higher key than all others. `scratch` is for packing it.
    pub fn push(&mut self, key: ObjectKey, part: &ObjectPart, scratch: &mut Vec<u8>) {
        scratch.clear();
        *scratch = postcard::to_extend(part, std::mem::take(scratch)).expect("memory takes any bytes");
        self.push_packed(key, scratch);
    }

    fn push_packed(&mut self, key: ObjectKey, part: &[u8]) {
        let last = match self.segments.pop_back() {
            Some(full) if full.len() + part.len() + 64 > SEGMENT_BYTES => {
                self.segments.push_back(full);
                require_address_space(SEGMENT_BYTES);
                Vec::with_capacity(SEGMENT_BYTES)
            }
            last => last.unwrap_or_default().into_vec(),
        };
        if last.len() > MIN_MERGED_BYTES && last.len() + part.len() + 64 > last.capacity() {
            require_address_space(2 * last.len());
        }
        let entry = (key, serde_bytes::Bytes::new(part));
        self.segments.push_back(postcard::to_extend(&entry, last).expect("memory takes any bytes").into());
        self.count += 1;
    }

    /// Returns the first key, its packed part, and the bytes after them in their segment.
    fn first(&self) -> Option<(ObjectKey, &[u8], &[u8])> {
        let ((key, part), rest) =
            postcard::take_from_bytes(&self.segments.front()?[self.taken..]).expect(PACKED);
        Some((key, part, rest))
    }

    /// Removes the first object, after passing it to `receive`.
    fn pop_with<R>(&mut self, receive: impl FnOnce(ObjectKey, &[u8]) -> R) -> Option<R> {
        let (key, part, rest) = self.first()?;
        let (result, left) = (receive(key, part), rest.len());
        if left == 0 {
            self.segments.pop_front();
        }
        self.taken = if left == 0 { 0 } else { self.segments[0].len() - left };
        self.count -= 1;
        Some(result)
    }

    pub fn pop(&mut self) -> Option<(ObjectKey, ObjectPart)> {
        self.pop_with(|key, part| (key, postcard::from_bytes(part).expect(PACKED)))
    }

    fn size(&self) -> usize {
        LIST_BYTES + self.segments.iter().map(|segment| segment.len()).sum::<usize>()
    }

    fn merged(mut lists: Vec<Self>) -> Self {
        let entry = |list: &Self, number: usize| Some((Reverse(list.first()?.0), number));
        let mut next =
            BinaryHeap::from_iter(lists.iter().zip(0..).filter_map(|(list, number)| entry(list, number)));
        let (mut merged, mut scratch, mut pending) = (Self::default(), Vec::new(), None::<ObjectPart>);
        while let Some((Reverse(key), number)) = next.pop() {
            let (list, is_last) =
                (&mut lists[number], next.peek().is_none_or(|(Reverse(other), _)| *other != key));
            if is_last && pending.is_none() {
                list.pop_with(|key, part| merged.push_packed(key, part));
            } else if let Some((_, mut part)) = list.pop() {
                if let Some(earlier) = pending.take() {
                    part.geometry.merge(earlier.geometry);
                    part.channels.iter_mut().zip(earlier.channels).for_each(|(own, other)| own.merge(other));
                }
                if is_last { merged.push(key, &part, &mut scratch) } else { pending = Some(part) }
            }
            next.extend(entry(list, number));
        }
        merged
    }
}

/// Takes the lists of blocks from any thread.
#[derive(Default)]
pub(super) struct ObjectCollector(Mutex<UnmergedLists>);

#[derive(Default)]
struct UnmergedLists {
    lists: Vec<ObjectList>,
    /// The size of the last merge's result, and of all that has been added since.
    merged_bytes: usize,
    added_bytes: usize,
}

impl ObjectCollector {
    pub fn add(&self, list: ObjectList) {
        let mut own = self.0.lock();
        own.added_bytes += list.size();
        own.lists.push(list);
        if own.added_bytes > own.merged_bytes.max(MIN_MERGED_BYTES) {
            own.added_bytes = 0;
            let lists = std::mem::take(&mut own.lists);
            drop(own);
            let (merged, mut own) = (ObjectList::merged(lists), self.0.lock());
            own.merged_bytes = merged.size();
            own.lists.push(merged);
        }
    }

    pub fn finish(self) -> ObjectList {
        ObjectList::merged(self.0.into_inner().lists)
    }
}
