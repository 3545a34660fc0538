//! Pixels that wait for a later step: in memory up to a limit, and in a temporary file beyond it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::{Buffer, DType, Fill, Region, Result, View, default_budget};
use crate::formats::Receiver;
use crate::storage::{SpillFile, SpillSlot};

/// Clones share their memory.
#[derive(Clone)]
pub(crate) struct PixelStore {
    /// The bytes of memory that are left.
    room: Arc<AtomicUsize>,
    spill: SpillFile,
}

pub(super) struct KeptPixels {
    pub region: Region,
    pub dtype: DType,
    bytes: KeptBytes,
}

enum KeptBytes {
    /// All pixels are alike, as in most of a sparse image.
    Uniform(Fill),
    InMemory(Buffer, Arc<AtomicUsize>),
    OnDisk(SpillSlot),
}

impl PixelStore {
    pub fn new(limit: usize, spill: SpillFile) -> Self {
        Self { room: Arc::new(limit.into()), spill }
    }

    /// Returns a store for work that has no budget or folder of its own.
    pub fn temporary() -> Self {
        Self::new(default_budget() / 2, SpillFile::new(std::env::temp_dir()))
    }

    /// Keeps a copy of `pixels`, which are those of `region`.
    pub(super) fn keep(&self, region: Region, pixels: &View) -> Result<KeptPixels> {
        let (dtype, size, mut buffer) = (pixels.dtype(), pixels.dtype().size(), Buffer::default());
        pixels
            .part(&Region::new(&vec![0; region.shape.len()], &vec![1; region.shape.len()]))
            .copied_to(&mut buffer);
        let first =
            Fill::from_bits(dtype, buffer.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)));
        if pixels.fastest_axis().is_none() || pixels.is_plain() && pixels.holds_only(&buffer[..size]) {
            return Ok(KeptPixels { region, dtype, bytes: KeptBytes::Uniform(first) });
        }
        pixels.copied_to(&mut buffer);
        let bytes = match self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(buffer.len())) {
            Ok(_) => KeptBytes::InMemory(buffer, self.room.clone()),
            Err(_) => {
                let slot = self.spill.reserve(buffer.len())?;
                slot.write(0, &buffer)?;
                KeptBytes::OnDisk(slot)
            }
        };
        Ok(KeptPixels { region, dtype, bytes })
    }
}

impl KeptPixels {
    /// Passes the kept pixels that lie in `region` to `receive`. `buffer` is for those on disk.
    pub fn read(&self, region: &Region, buffer: &mut Buffer, receive: &mut Receiver) -> Result<()> {
        let (part, shape) = (self.region.intersect(region), &self.region.shape);
        let all = match &self.bytes {
            KeptBytes::Uniform(value) => value.as_source(shape),
            KeptBytes::InMemory(bytes, _) => View::dense(bytes, self.dtype, shape),
            KeptBytes::OnDisk(slot) => {
                slot.read(0, buffer.reset(slot.len()))?;
                View::dense(buffer, self.dtype, shape)
            }
        };
        receive(&part, &all.part(&part.relative_to(&self.region)))
    }

    pub fn bytes_in_memory(&self) -> usize {
        if let KeptBytes::InMemory(bytes, _) = &self.bytes { bytes.len() } else { 0 }
    }
}

impl Drop for KeptPixels {
    fn drop(&mut self) {
        if let KeptBytes::InMemory(bytes, room) = &self.bytes {
            room.fetch_add(bytes.len(), Relaxed);
        }
    }
}
