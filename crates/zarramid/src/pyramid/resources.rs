//! Threads and memory, from the options and what the plan needs.

use std::path::Path;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::cascade::{Cascade, Memory, TRANSPOSE_BYTES};
use super::job::Job;
use super::plan::Planned;
use crate::base::{Limits, Region, Result, default_budget, default_threads, positive, refuse};
use crate::formats::Source;
use crate::storage::{Location, PART_BYTES, UploadQueue};
use crate::zarr::StagingDir;

/// More uploads at a time than this would make none arrive sooner.
const MOST_SENDING: usize = 256 << 20;

/// How a job's memory budget is spent.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Resources {
    pub threads: usize,
    /// The most that each of them works with.
    pub per_thread: usize,
    /// For pixels and chunks that have to wait.
    parking: usize,
    /// For files on their way to a bucket.
    sending: usize,
    temp_dir: Option<Location>,
}

impl Resources {
    pub fn new(planned: &Planned, job: &Job) -> Result<Self> {
        let (options, mut per_thread, mut cells) = (&job.options, 1, 1);
        let is_uploaded = job.destination()?.capabilities().part_bytes.is_some();
        for (output, feed) in planned.plan.outputs.iter().zip(&planned.feeds) {
            let (info, first) = (feed.source.info(), &output.pyramid.levels[0]);
            let whole = first.layout.bytes_of(&Region::whole(&info.shape));
            let reading = info.reader_memory.min(whole.saturating_mul(3)) + TRANSPOSE_BYTES.min(whole / 16);
            let part = if first.layout.shards.is_some() {
                PART_BYTES.min(whole)
            } else {
                first.layout.chunk_bytes()
            };
            let passing = reading + if is_uploaded { part } else { 0 };
            per_thread = Cascade::working_memory(&output.pyramid).saturating_add(passing).max(per_thread);
            cells = first.cells().cells().volume().max(whole / TRANSPOSE_BYTES).max(cells);
            cells = info.reads.as_ref().map_or(0, |reads| reads.len()).max(cells);
        }
        // Threads beyond the CPUs only wait for a server, and get no more than half of the budget.
        let waiting =
            planned.feeds.iter().map(|feed| feed.source.info().reading_threads()).min().unwrap_or(1);
        let usual = waiting
            .min(options.limits.memory.unwrap_or_else(default_budget) / 2 / per_thread)
            .max(default_threads());
        let (threads, parking) = divide_budget(
            per_thread,
            cells,
            Limits { threads: options.limits.threads.or(Some(usual)), ..options.limits },
        )?;

        let temp_dir = options.write.temp_dir.as_deref().map(Location::new).transpose()?;
        if let Some(folder) =
            temp_dir.as_ref().filter(|folder| !folder.local_path().is_some_and(Path::is_dir))
        {
            refuse!(folder, "temp_dir is not a local folder. Create it, or leave the option out");
        }
        let parking = (parking / job.sharers).saturating_sub(per_thread - per_thread / job.sharers);
        let sending = if is_uploaded { (parking / 2).min(MOST_SENDING) } else { 0 };
        Ok(Self { threads, per_thread, parking: parking - sending, sending, temp_dir })
    }

    /// The buffers of one process.
    pub fn memory(&self, staging_dir: &StagingDir) -> Memory {
        let folder = self.temp_dir.as_ref().unwrap_or(&staging_dir.workspace);
        let folder = folder.local_path().map_or_else(std::env::temp_dir, Into::into);
        Memory::new(self.parking, folder, UploadQueue::new(self.sending))
    }

    /// The most bytes that one read may leave waiting.
    pub fn read_limit(&self) -> usize {
        self.parking / self.threads / 2
    }
}

/// How many threads fit the budget and have one of `tasks` to do, and the bytes that they leave over.
pub(crate) fn divide_budget(
    per_thread: usize,
    tasks: usize,
    Limits { memory, threads }: Limits,
) -> Result<(usize, usize)> {
    let budget = memory.unwrap_or_else(default_budget);
    // The default budget is no reason to refuse a file; it then gets one thread.
    if per_thread > budget && memory.is_some() {
        refuse!(
            "memory of {} is too little: these chunks, factors and source blocks need {}. \
                 Allow that much, or use smaller chunks that are multiples of the factors",
            ByteSize(budget as u64),
            ByteSize(per_thread as u64)
        );
    }
    let wanted = threads.map_or(Ok(default_threads()), |threads| positive("threads", threads))?;
    let threads = wanted.min(budget / 4 * 3 / per_thread).min(tasks).max(1);
    // A quarter is left for what isn't counted: the sample, indexes, stacks and the allocator's slack.
    Ok((threads, (budget / 4 * 3).saturating_sub(threads * per_thread)))
}
