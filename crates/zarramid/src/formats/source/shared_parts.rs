//! Pixels that one read of a source has decoded, and that another read will ask for.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::base::{Buffer, DType, Region, Result, View, ViewMut};
use crate::storage::{SpillFile, SpillSlot};

/// Where the readers of one source leave parts of their blocks for each other.
///
/// It takes parts only while a write holds it [open](Self::open). Other reads may never come back for them.
#[derive(Default)]
pub(crate) struct SharedParts(Mutex<Option<Arc<PartStore>>>);

/// Keeps [`SharedParts`] open. Dropping it frees the parts that were never asked for.
pub(crate) struct OpenStore(Arc<SharedParts>);

impl SharedParts {
    /// Parts beyond `limit` bytes go to `spill`.
    pub fn open(self: &Arc<Self>, limit: usize, spill: SpillFile) -> OpenStore {
        *self.0.lock() = Some(Arc::new(PartStore { room: limit.into(), spill, blocks: Mutex::default() }));
        OpenStore(self.clone())
    }

    pub fn store(&self) -> Option<Arc<PartStore>> {
        self.0.lock().clone()
    }
}

impl Drop for OpenStore {
    fn drop(&mut self) {
        *self.0.0.lock() = None;
    }
}

impl std::fmt::Debug for SharedParts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SharedParts")
    }
}

/// The number of one of a source's inputs, and a block of that input.
pub(crate) type BlockKey = (usize, Region);

pub(crate) struct PartStore {
    /// The bytes of memory that are left.
    room: AtomicUsize,
    spill: SpillFile,
    blocks: Mutex<HashMap<BlockKey, Arc<Mutex<Vec<KeptPart>>>>>,
}

struct KeptPart {
    region: Region,
    bytes: KeptBytes,
    /// The number of its pixels that nobody has asked for yet.
    unread: usize,
}

enum KeptBytes {
    InMemory(Buffer),
    OnDisk(SpillSlot),
}

/// The parts of one block, while no other thread can reach them.
pub(crate) struct BlockParts<'a> {
    store: &'a PartStore,
    parts: &'a mut Vec<KeptPart>,
}

impl PartStore {
    /// Runs `work` on the parts of a block. If it decodes the block, other threads wait instead of doing so too.
    pub fn with_block<T>(&self, key: &BlockKey, work: impl FnOnce(&mut BlockParts) -> T) -> T {
        let entry = self.blocks.lock().entry(key.clone()).or_default().clone();
        let result = work(&mut BlockParts { store: self, parts: &mut entry.lock() });
        let mut blocks = self.blocks.lock();
        drop(entry);
        if blocks.get(key).is_some_and(|it| Arc::strong_count(it) == 1 && it.lock().is_empty()) {
            blocks.remove(key);
        }
        result
    }
}

impl BlockParts<'_> {
    /// Keeps these `parts` of `block`, whose pixels are `pixels`, in place of any earlier ones.
    pub fn keep(&mut self, block: &Region, pixels: &View, parts: Vec<Region>) -> Result<()> {
        self.free(|_| true);
        for region in parts {
            let mut buffer = Buffer::default();
            pixels.part(&region.relative_to(block)).copied_to(&mut buffer);
            let fits = self.store.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(buffer.len()));
            let bytes = if fits.is_ok() {
                KeptBytes::InMemory(buffer)
            } else {
                let slot = self.store.spill.reserve(buffer.len())?;
                slot.write(0, &buffer)?;
                KeptBytes::OnDisk(slot)
            };
            self.parts.push(KeptPart { unread: region.volume(), region, bytes });
        }
        Ok(())
    }

    /// Copies `region` into `out` if all of it is kept, and returns whether it was.
    pub fn take(&mut self, region: &Region, dtype: DType, out: &mut Buffer) -> Result<bool> {
        if self.parts.iter().map(|part| part.region.intersect(region).volume()).sum::<usize>()
            < region.volume()
        {
            return Ok(false);
        }
        let mut out = ViewMut::dense(out.reset(region.volume() * dtype.size()), dtype, &region.shape);
        let mut loaded = Buffer::default();
        for part in self.parts.iter_mut().filter(|part| part.region.touches(region)) {
            let bytes = match &part.bytes {
                KeptBytes::InMemory(buffer) => buffer,
                KeptBytes::OnDisk(slot) => slot.read(0, loaded.reset(slot.len())).map(|()| &loaded)?,
            };
            let common = part.region.intersect(region);
            let pixels =
                View::dense(bytes, dtype, &part.region.shape).part(&common.relative_to(&part.region));
            out.part(&common.relative_to(region)).copy_from(&pixels);
            part.unread = part.unread.saturating_sub(common.volume());
        }
        self.free(|part| part.unread == 0);
        Ok(true)
    }

    fn free(&mut self, is_done: impl Fn(&KeptPart) -> bool) {
        for part in self.parts.extract_if(.., |part| is_done(part)) {
            if let KeptBytes::InMemory(buffer) = part.bytes {
                self.store.room.fetch_add(buffer.len(), Relaxed);
            }
        }
    }
}
