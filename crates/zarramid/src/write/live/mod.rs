//! The push driver: changing a stored image in place, as its pixels arrive.
//!
//! A write puts its `patch`es into level 0, and the `updater` makes what follows from them, in
//! a `pass` for each level. An `image` takes regions and frames, from many writers at once. A `mosaic`
//! has one writer, which buffers tiles for its `canvas`, and makes room for them with a `relink`.

mod buffers;
mod canvas;
mod composer;
mod image;
mod levels;
mod metadata;
mod mosaic;
mod pass;
mod patch;
mod queue;
mod recovery;
mod relink;
mod shelf;
mod state;
mod supply;
#[cfg(test)]
mod tests;
mod unflushed;
mod updater;
mod windows;

pub use image::LiveImage;
pub use mosaic::Mosaic;
pub(crate) use recovery::repair;

use super::resources::divide_budget;
use super::{Job, Options};
use crate::codec::Encoder;
use crate::error::{Error, Result};
use crate::grid::Region;
use crate::runtime::{Crew, Monitor, supervise};
use crate::store::{Address, Location};
use crate::zarr::{ChunkReader, ChunkWriter};
use levels::Levels;

/// How to work on an image that is open for writing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveOptions {
    /// Whether pixels are on disk after a flush or a close, as they are by default.
    pub sync: bool,
    /// The budget for buffers, in bytes.
    pub memory: Option<usize>,
    /// The most threads to use.
    pub threads: Option<i64>,
}

impl Default for LiveOptions {
    fn default() -> Self {
        (&Options::default()).into()
    }
}

impl From<&Options> for LiveOptions {
    fn from(&Options { sync, memory, threads, .. }: &Options) -> Self {
        Self { sync, memory, threads }
    }
}

/// Those options, resolved for an image.
#[derive(Clone, Copy)]
struct Settings {
    sync: bool,
    threads: usize,
    /// The bytes that the threads leave over, for all that waits or is kept.
    spare: usize,
}

impl Settings {
    fn new(levels: &Levels, options: &LiveOptions) -> Result<Self> {
        let mut per_thread = 1;
        for (number, array) in levels.arrays.iter().enumerate() {
            let (codec, _) = ChunkWriter::codec_of(array)?;
            let chunk = array.chunk_bytes();
            let cell = levels.marker.steps.get(number).map_or(chunk, |factors| array.cell_bytes(factors));
            let buffers = 2 * ChunkReader::memory(array) + 3 * chunk + Encoder::memory(codec, chunk);
            per_thread = cell.saturating_mul(2).saturating_add(buffers).max(per_thread);
        }
        let (threads, spare) = divide_budget(per_thread, usize::MAX, options.memory, options.threads)?;
        Ok(Self { sync: options.sync, threads, spare })
    }

    /// Runs `work` on as many threads as there is use for, if `regions` of level 0 are what changes.
    fn run<'a, T: Send>(
        &self,
        levels: &Levels,
        regions: impl IntoIterator<Item = &'a Region>,
        monitor: &mut dyn Monitor,
        work: impl FnOnce(&Crew) -> Result<T> + Send,
    ) -> Result<T> {
        let chunks = levels.first().chunk_grid();
        let touched = regions.into_iter().map(|region| chunks.touching(region).volume());
        supervise(touched.fold(0, usize::saturating_add).clamp(1, self.threads), 1, monitor, work)
    }
}

/// Runs a job that makes an empty image, unless that could then not be written to. It returns how to open it.
fn create(job: &Job, monitor: &mut dyn Monitor) -> Result<(Address, LiveOptions)> {
    let (options, plan) = (LiveOptions::from(&job.options), job.plan()?.plan);
    Settings::new(&Levels::planned(&plan.outputs[0].pyramid, &job.destination()?)?, &options)?;
    job.run(monitor).and_then(|_| Ok((job.address()?, options)))
}

fn closed(location: &Location, remedy: &str) -> Error {
    Error::invalid(format!("it has been closed. {remedy}")).about(location)
}
