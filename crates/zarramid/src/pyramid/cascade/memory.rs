//! The memory budget, and the buffers that are reused within it.
//!
//! There are two kinds of buffer. A *borrowed* buffer is in use by a thread, and the budget reserves room for
//! these beforehand. A *parked* buffer holds an incomplete cell or a chunk that came early for its shard. How
//! many are parked depends on the source, so those beyond the limit go to disk.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;

use crate::base::{Buffer, Region, Result, TimedMutex, View, ViewMut};
use crate::ops::PixelStore;
use crate::storage::{EarlyFlush, SpillFile, SpillSlot, UploadQueue, size_class};
use crate::zarr::ChunkWriter;

pub(crate) struct Memory {
    parking_limit: usize,
    state: TimedMutex<PoolState>,
    spill: SpillFile,
    /// Bytes for the pixels that the source keeps for its later reads.
    pub source_limit: usize,
    /// Files that are being uploaded to a bucket.
    pub uploads: Arc<UploadQueue>,
    /// Files that wait in the cache of a drive.
    pub(super) early_flush: EarlyFlush,
    /// Idle chunk writers.
    pub(super) writers: TimedMutex<Vec<ChunkWriter>>,
}

#[derive(Default)]
struct PoolState {
    /// Buffers that are free, by capacity.
    idle: BTreeMap<usize, Vec<Buffer>>,
    idle_bytes: usize,
    borrowed_bytes: usize,
    peak_borrowed: usize,
    parked_bytes: usize,
}

impl Memory {
    /// Parks up to `parking_limit` bytes in memory, and the rest in a file in `spill_folder`.
    pub fn new(parking_limit: usize, spill_folder: PathBuf, uploads: Arc<UploadQueue>) -> Self {
        Self {
            parking_limit,
            state: TimedMutex::default(),
            spill: SpillFile::new(spill_folder),
            source_limit: 0,
            uploads,
            early_flush: EarlyFlush::default(),
            writers: TimedMutex::default(),
        }
    }

    /// Returns a store for the pixels that wait between the steps of a source.
    pub fn pixel_store(&self) -> PixelStore {
        PixelStore::new(self.source_limit, self.spill.clone())
    }

    /// Whether parked data takes over half of the memory that it may.
    pub fn is_half_full(&self) -> bool {
        self.state.lock().parked_bytes > self.parking_limit / 2
    }

    /// Borrows a buffer of `len` bytes for immediate use.
    pub fn borrow(&self, len: usize) -> PooledBuffer<'_> {
        self.acquire(len, false).expect("only parking is limited")
    }

    /// Reserves `len` bytes for data that has to wait: in memory up to the limit, and on disk beyond it.
    pub fn park(&self, len: usize) -> Result<Parked<'_>> {
        Ok(match self.acquire(len, true) {
            Some(buffer) => Parked::InMemory(buffer),
            None => Parked::OnDisk(self.spill.reserve(len)?, self),
        })
    }

    fn acquire(&self, len: usize, is_parked: bool) -> Option<PooledBuffer<'_>> {
        let (size, mut evicted, mut state) = (size_class(len), Vec::new(), self.state.lock());
        if is_parked && state.parked_bytes + size > self.parking_limit {
            return None;
        }
        *state.counter(is_parked) += size;
        state.peak_borrowed = state.peak_borrowed.max(state.borrowed_bytes);
        let mut buffer = state.take_idle(size).unwrap_or_default();
        // Free idle buffers of other sizes to stay within the budget.
        while state.parked_bytes + state.borrowed_bytes + state.idle_bytes
            > self.parking_limit + state.peak_borrowed
        {
            let Some(&largest) = state.idle.keys().next_back() else { break };
            evicted.extend(state.take_idle(largest));
        }
        // Unlock first, since freeing and allocating are slow enough to block other threads.
        drop(state);
        drop(evicted);
        buffer.reset(size);
        buffer.truncate(len);
        Some(PooledBuffer { buffer, is_parked, memory: self })
    }
}

impl PoolState {
    fn counter(&mut self, is_parked: bool) -> &mut usize {
        if is_parked { &mut self.parked_bytes } else { &mut self.borrowed_bytes }
    }

    fn take_idle(&mut self, size: usize) -> Option<Buffer> {
        let buffers = self.idle.get_mut(&size)?;
        let buffer = buffers.pop();
        if buffers.is_empty() {
            self.idle.remove(&size);
        }
        self.idle_bytes -= size;
        buffer
    }
}

/// A buffer that returns to the pool on drop. It must not be grown.
pub(crate) struct PooledBuffer<'a> {
    buffer: Buffer,
    is_parked: bool,
    memory: &'a Memory,
}

impl PooledBuffer<'_> {
    /// Frees a buffer whose size is unlikely to be asked for again.
    pub(super) fn free(mut self) {
        *self.memory.state.lock().counter(self.is_parked) -= self.buffer.capacity();
        self.buffer = Buffer::default();
        std::mem::forget(self);
    }
}

impl Deref for PooledBuffer<'_> {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}

impl DerefMut for PooledBuffer<'_> {
    fn deref_mut(&mut self) -> &mut Buffer {
        &mut self.buffer
    }
}

impl Drop for PooledBuffer<'_> {
    fn drop(&mut self) {
        let (size, mut state) = (self.buffer.capacity(), self.memory.state.lock());
        *state.counter(self.is_parked) -= size;
        state.idle_bytes += size;
        state.idle.entry(size).or_default().push(std::mem::take(&mut self.buffer));
    }
}

/// Bytes that are set aside, in memory or in the spill file.
pub(crate) enum Parked<'a> {
    InMemory(PooledBuffer<'a>),
    OnDisk(SpillSlot, &'a Memory),
}

impl<'a> Parked<'a> {
    /// Overwrites all the bytes.
    pub fn set(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::InMemory(buffer) => buffer.copy_from_slice(bytes),
            Self::OnDisk(slot, _) => slot.write(0, bytes)?,
        }
        Ok(())
    }

    /// Copies `pixels` into `part`, treating the bytes as a dense array of `shape`.
    pub fn paste(&mut self, shape: &[usize], part: &Region, pixels: &View) -> Result<()> {
        let dtype = pixels.dtype();
        match self {
            Self::InMemory(buffer) => ViewMut::dense(buffer, dtype, shape).part(part).copy_from(pixels),
            Self::OnDisk(slot, memory) => {
                let span = ViewMut::span(shape, dtype, part);
                let mut bytes = memory.borrow(span.len());
                if span.len() > part.volume() * dtype.size() {
                    slot.read(span.start, &mut bytes)?;
                }
                ViewMut::in_span(&mut bytes, shape, dtype, part).copy_from(pixels);
                slot.write(span.start, &bytes)?;
            }
        }
        Ok(())
    }

    /// Returns the bytes, reading them from the spill file if needed.
    pub fn load(self) -> Result<PooledBuffer<'a>> {
        match self {
            Self::InMemory(buffer) => Ok(buffer),
            Self::OnDisk(slot, memory) => {
                let mut bytes = memory.borrow(slot.len());
                slot.read(0, &mut bytes)?;
                Ok(bytes)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_exceeds_the_limit_waits_on_disk() {
        let folder = tempfile::tempdir().unwrap();
        let memory = Memory::new(1024, folder.path().into(), UploadQueue::new(0));
        let (first, mut second) = (memory.park(1000).unwrap(), memory.park(3).unwrap());
        assert!(matches!((&first, &second), (Parked::InMemory(_), Parked::OnDisk(..))));
        second.set(b"abc").unwrap();
        assert_eq!(**second.load().unwrap(), *b"abc");
        drop(first);
        assert!(matches!(memory.park(500).unwrap(), Parked::InMemory(_)));
        let state = memory.state.lock();
        assert!(state.idle_bytes <= 1024 + state.peak_borrowed);
    }
}
