//! The second pass of `verify`: decodes every stored chunk and compares the levels, in parallel.
//!
//! A thread takes one stored file at a time, and compares each of its chunks with the downsampled level
//! above. So each chunk is decoded twice: once for itself, and once for the level below.

mod chunk_checker;
mod comparison;
mod missing_chunks;
mod reducer;

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::findings::Findings;
use super::options::VerifyOptions;
use super::target::CheckTarget;
use crate::base::{Monitor, Result, default_threads, refuse, with_workers};
use crate::zarr::{ArrayEntries, ArrayEntry, ChunkReader};
use chunk_checker::ChunkChecker;

/// With tiny chunks, the budget alone would allow more threads than a process may have.
const MAX_THREADS: usize = 1024;

pub(super) fn check(
    targets: &[CheckTarget],
    options: &VerifyOptions,
    findings: &Findings,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let levels = targets.iter().flat_map(|target| target.readable().map(move |level| (target, level)));
    let files = levels.enumerate().flat_map(|(id, level @ (_, (_, array)))| {
        ArrayEntries::probing(array).filter_map(move |entry| match entry {
            ArrayEntry::Stored(index) => Some((id, level, index)),
            // The survey has reported these.
            ArrayEntry::Stray(_) | ArrayEntry::Unlistable(..) => None,
        })
    });
    let queue = Mutex::new(files);
    let next = || queue.lock().next();
    let total = targets.iter().fold(0_u64, |total, target| total.saturating_add(target.bytes)).max(1);
    with_workers(thread_count(targets, options)?, total, monitor, |workers| {
        workers.on_every_thread(|_| {
            // Reuse the checker and its buffers for consecutive files of one array.
            let mut current = None;
            while let Some((id, (target, (number, array)), index)) = next() {
                current.take_if(|(known, _)| *known != id);
                let begin = || (id, ChunkChecker::new(target, number, array, findings, workers));
                current.get_or_insert_with(begin).1.check_file(&index)?;
            }
            Ok(())
        })
    })?;
    monitor.progress(total, total)
}

/// Returns the requested number of threads, limited by the memory budget.
fn thread_count(targets: &[CheckTarget], options: &VerifyOptions) -> Result<usize> {
    let per_thread = targets.iter().map(working_memory).fold(1, usize::max);
    let budget = options.limits.budget();
    if per_thread > budget && options.limits.memory.is_some() {
        let [budget, needed] = [budget, per_thread].map(|bytes| ByteSize(bytes as u64));
        refuse!("memory of {budget} is too little: these chunks need {needed}. Allow that much");
    }
    let arrays = targets.iter().flat_map(CheckTarget::readable);
    let usual = arrays
        .map(|(_, array)| array.node.location.capabilities().concurrency)
        .fold(default_threads(), usize::max);
    let wanted = options.limits.threads.unwrap_or(usual);
    Ok(wanted.min(budget / per_thread).clamp(1, MAX_THREADS))
}

fn working_memory(target: &CheckTarget) -> usize {
    let reader = target.readable().map(|(_, array)| ChunkReader::memory(array)).fold(0, usize::max);
    let Some(pyramid) = &target.pyramid else { return reader };
    let steps = target.levels.iter().zip(&pyramid.downsampling.steps);
    let piece = steps.filter_map(|(above, step)| Some(above.as_ref()?.cell_bytes(step))).fold(0, usize::max);
    // Two levels are checked, each with the one above it. All four need a reader, copies and a reducer.
    4 * (2 * reader + 2 * piece + reader / 2)
}
