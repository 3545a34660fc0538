//! Divides a job's memory budget among threads, parked pixels and uploads.

use std::path::Path;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::cascade::{Cascade, Memory, TRANSPOSE_BYTES};
use super::job::Job;
use super::options::Options;
use super::plan::{Planned, Pyramid};
use crate::base::{Limits, Region, Result, check_address_space, default_threads, positive, refuse, volume};
use crate::formats::Source;
use crate::formats::SourceInfo;
use crate::storage::{Location, UploadQueue, part_bytes};
use crate::zarr::StagingDir;

/// More bytes in flight than this don't make uploads faster.
const MAX_UPLOAD_BYTES: usize = 256 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Resources {
    pub threads: usize,
    /// The most bytes that one thread needs.
    pub per_thread: usize,
    /// Bytes for parked pixels and chunks.
    parking: usize,
    /// Bytes for the pixels that a source keeps for its later reads.
    keeping: usize,
    /// Bytes for the upload queue.
    sending: usize,
    temp_dir: Option<Location>,
}

impl Resources {
    pub fn new(planned: &Planned, job: &Job) -> Result<Self> {
        let outputs = planned.plan.outputs.iter().zip(&planned.feeds);
        let outputs = Vec::from_iter(outputs.map(|(output, feed)| (&output.pyramid, feed.source.info())));
        let is_uploaded = job.destination()?.capabilities().part_bytes.is_some();
        Self::of(&outputs, &job.options, is_uploaded, job.concurrent_jobs)
    }

    /// Divides the budget for writing each of these pyramids from its source, one after the other.
    pub fn of(
        outputs: &[(&Pyramid, &SourceInfo)],
        options: &Options,
        is_uploaded: bool,
        concurrent_jobs: usize,
    ) -> Result<Self> {
        let (mut per_thread, mut cells) = (1, 1);
        // Outputs that share blocks are written together, so a thread may have a reader of each.
        let lazy = outputs.iter().filter(|(_, info)| info.depth > 0);
        let lazy_readers = lazy.clone().map(|(_, info)| reader_memory(info)).fold(0, usize::saturating_add);
        for &(pyramid, info) in outputs {
            let first = &pyramid.levels[0];
            let whole = first.layout.bytes_of(&Region::whole(&info.shape));
            let reading = reader_memory(info).max(lazy_readers) + TRANSPOSE_BYTES.min(whole / 16);
            let part = if first.layout.shards.is_some() {
                part_bytes(first.layout.max_file_bytes()).min(whole)
            } else {
                first.layout.chunk_bytes()
            };
            let io_buffers = reading + if is_uploaded { part } else { 0 };
            per_thread = Cascade::working_memory(pyramid).saturating_add(io_buffers).max(per_thread);
            cells = first.cells().cells().volume().max(whole / TRANSPOSE_BYTES).max(cells);
            cells = info.reads.as_ref().map_or(0, |reads| reads.len()).max(cells);
            // However small the result of a lazy source is, it may take much work.
            cells = if info.depth > 0 { usize::MAX } else { cells };
        }
        let io_threads = outputs.iter().map(|(_, info)| info.reading_threads()).min().unwrap_or(1);
        let (threads, parking) =
            divide_among(io_threads.max(default_threads()), per_thread, cells, options.limits)?;

        let temp_dir = options.write.temp_dir.as_deref().map(Location::new).transpose()?;
        if let Some(folder) =
            temp_dir.as_ref().filter(|folder| !folder.local_path().is_some_and(Path::is_dir))
        {
            refuse!(folder, "temp_dir is not a local folder. Create it, or leave the option out");
        }
        let parking = (parking / concurrent_jobs).saturating_sub(per_thread - per_thread / concurrent_jobs);
        // Pixels that were computed wait for longer than those that were only decoded.
        let keeping = lazy.map(|(_, info)| parking / if info.is_computed { 2 } else { 4 }).max().unwrap_or(0);
        let sending = if is_uploaded { ((parking - keeping) / 2).min(MAX_UPLOAD_BYTES) } else { 0 };
        Ok(Self { threads, per_thread, parking: parking - sending - keeping, keeping, sending, temp_dir })
    }

    /// Creates the buffer pool and upload queue of one process.
    pub fn memory(&self, staging_dir: &StagingDir) -> Memory {
        self.memory_in(&staging_dir.workspace)
    }

    /// Like [`memory`](Self::memory). What doesn't fit goes to `workspace`, unless there is a `temp_dir`.
    pub fn memory_in(&self, workspace: &Location) -> Memory {
        let folder = self.temp_dir.as_ref().unwrap_or(workspace);
        let folder = folder.local_path().map_or_else(std::env::temp_dir, Into::into);
        let mut memory = Memory::new(self.parking, folder, UploadQueue::new(self.sending));
        memory.source_limit = self.keeping;
        memory
    }

    /// Leaves out what the default budget adds for this machine's threads, since a worker may have far fewer.
    pub fn for_workers(self, limits: Limits) -> Self {
        let most = (limits.base_budget() / 4 * 3).saturating_sub(self.sending + self.per_thread);
        Self { parking: self.parking.min(most), ..self }
    }

    /// Returns the most bytes that one read may leave parked.
    pub fn read_limit(&self) -> usize {
        self.parking / self.threads / 2
    }
}

/// Returns the bytes that one reader of a source holds. A small stored array needs less than its blocks suggest.
fn reader_memory(info: &SourceInfo) -> usize {
    let whole = volume(&info.shape).saturating_mul(info.dtype.size());
    if info.depth > 0 { info.reader_memory } else { info.reader_memory.min(whole.saturating_mul(3)) }
}

/// Returns the number of threads that fit the budget (at most `tasks`), and the bytes left over.
pub(crate) fn divide_budget(per_thread: usize, tasks: usize, limits: Limits) -> Result<(usize, usize)> {
    divide_among(default_threads(), per_thread, tasks, limits)
}

/// Like [`divide_budget`], for `usual_threads` unless `limits` give a number.
fn divide_among(
    usual_threads: usize,
    per_thread: usize,
    tasks: usize,
    limits @ Limits { memory, threads }: Limits,
) -> Result<(usize, usize)> {
    check_address_space(per_thread)?;
    let budget = limits.budget();
    // Only an explicit budget is a reason to refuse. With the default, the job runs on one thread.
    if let Some(memory) = memory.filter(|&memory| per_thread > memory) {
        refuse!(
            "memory of {} is too little: these chunks, factors and source blocks need {}. \
             Raise memory to at least that, or use smaller chunks that are multiples of the factors",
            ByteSize(memory as u64),
            ByteSize(per_thread as u64)
        );
    }
    let wanted = threads.map_or(Ok(usual_threads), |threads| positive("threads", threads))?;
    // More than two threads get at most half the budget, since each also adds to the pixels that wait.
    let affordable = (budget / 4 * 3 / per_thread).min(2).max(budget / 2 / per_thread);
    let threads = wanted.min(affordable).min(tasks).max(1);
    // A quarter is left for what isn't counted: the sample, indexes, stacks and the allocator's slack.
    Ok((threads, (budget / 4 * 3).saturating_sub(threads * per_thread)))
}
