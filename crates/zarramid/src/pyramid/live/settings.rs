//! The options of a live image, and the threads and memory that they resolve to.

use super::levels::Levels;
use crate::base::{Limits, Monitor, Region, Result, Workers, with_workers};
use crate::kernels::Encoder;
use crate::pyramid::options::Options;
use crate::pyramid::resources::divide_budget;
use crate::zarr::ChunkReader;

/// Options for an image or mosaic that is open for writing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LiveOptions {
    /// Whether a flush or a close waits until the pixels are on disk. The default is `true`.
    pub sync: bool,
    /// The limits on memory and threads.
    pub limits: Limits,
}

impl Default for LiveOptions {
    fn default() -> Self {
        (&Options::default()).into()
    }
}

impl From<&Options> for LiveOptions {
    fn from(options: &Options) -> Self {
        Self { sync: options.write.sync, limits: options.limits }
    }
}

/// [`LiveOptions`], resolved for one image.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) sync: bool,
    pub(super) threads: usize,
    /// The part of the memory budget that the threads leave for queues and caches.
    pub(super) spare_bytes: usize,
}

impl Settings {
    pub(super) fn new(levels: &Levels, options: &LiveOptions) -> Result<Self> {
        let mut per_thread = 1;
        for (number, array) in levels.arrays.iter().enumerate() {
            let codec = array.encoding()?.codec;
            let chunk = array.chunk_bytes();
            let cell =
                levels.downsampling.steps.get(number).map_or(chunk, |factors| array.cell_bytes(factors));
            let buffers = 2 * ChunkReader::memory(array) + 3 * chunk + Encoder::memory(codec, chunk);
            per_thread = cell.saturating_mul(2).saturating_add(buffers).max(per_thread);
        }
        let (threads, spare_bytes) = divide_budget(per_thread, usize::MAX, options.limits)?;
        Ok(Self { sync: options.sync, threads, spare_bytes })
    }

    /// Runs `work` with at most one thread for each chunk that `regions` of level 0 touch.
    pub(super) fn run<'a, T: Send>(
        &self,
        levels: &Levels,
        regions: impl IntoIterator<Item = &'a Region>,
        monitor: &mut dyn Monitor,
        work: impl FnOnce(&Workers) -> Result<T> + Send,
    ) -> Result<T> {
        let chunks = levels.first().chunk_grid();
        let touched = regions.into_iter().map(|region| chunks.touching(region).volume());
        with_workers(touched.fold(0, usize::saturating_add).clamp(1, self.threads), 1, monitor, work)
    }
}
