//! The options of a live image, and the threads and memory that they come to.

use super::levels::Levels;
use crate::base::{Limits, Monitor, Region, Result, Workers, with_workers};
use crate::kernels::Encoder;
use crate::pyramid::options::Options;
use crate::pyramid::resources::divide_budget;
use crate::zarr::ChunkReader;

/// How to work on an image that is open for writing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LiveOptions {
    /// Whether pixels are on disk after a flush or a close, as they are by default.
    pub sync: bool,
    /// Memory and threads.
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

/// Those options, resolved for an image.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) sync: bool,
    pub(super) threads: usize,
    /// The bytes that the threads leave over, for all that waits or is kept.
    pub(super) spare: usize,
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
        let (threads, spare) = divide_budget(per_thread, usize::MAX, options.limits)?;
        Ok(Self { sync: options.sync, threads, spare })
    }

    /// Runs `work` on as many threads as there is use for, if `regions` of level 0 are what changes.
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
