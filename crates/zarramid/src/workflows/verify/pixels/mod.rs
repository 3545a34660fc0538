//! Decoding every stored chunk, and holding our levels against each other, on all threads.
//!
//! A thread takes one stored file at a time. It decodes that file's chunks, and compares each with
//! what the level above reduces to. So a chunk is decoded twice: for itself, and for the level below.

mod chunk_checker;
mod comparison;
mod missing_chunks;
mod reducer;

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::findings::Findings;
use super::options::VerifyOptions;
use super::target::CheckTarget;
use crate::base::{Monitor, Result, default_budget, default_threads, refuse, with_workers};
use crate::zarr::{ArrayEntries, ArrayEntry, ChunkReader};
use chunk_checker::ChunkChecker;

pub(super) fn check(
    subjects: &[CheckTarget],
    options: &VerifyOptions,
    findings: &Findings,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let levels = subjects.iter().flat_map(|subject| subject.readable().map(move |level| (subject, level)));
    let files = levels.enumerate().flat_map(|(id, level @ (_, (_, array)))| {
        ArrayEntries::of(array).filter_map(move |entry| match entry {
            ArrayEntry::Stored(index) => Some((id, level, index)),
            // The survey has reported these.
            ArrayEntry::Stray(_) | ArrayEntry::Closed(..) => None,
        })
    });
    let queue = Mutex::new(files);
    let next = || queue.lock().next();
    let total = subjects.iter().fold(0_u64, |total, subject| total.saturating_add(subject.bytes)).max(1);
    with_workers(threads(subjects, options)?, total, monitor, |workers| {
        workers.on_every_thread(|_| {
            // Its buffers serve for as long as the files are of one array.
            let mut current = None;
            while let Some((id, (subject, (number, array)), index)) = next() {
                current.take_if(|(known, _)| *known != id);
                let begin = || (id, ChunkChecker::new(subject, number, array, findings, workers));
                current.get_or_insert_with(begin).1.examine(&index)?;
            }
            Ok(())
        })
    })?;
    monitor.progress(total, total)
}

/// As many threads as are wanted and fit the budget.
fn threads(subjects: &[CheckTarget], options: &VerifyOptions) -> Result<usize> {
    let per_thread = subjects.iter().map(working_memory).fold(1, usize::max);
    let budget = options.limits.memory.unwrap_or_else(default_budget);
    if per_thread > budget && options.limits.memory.is_some() {
        let [budget, needed] = [budget, per_thread].map(|bytes| ByteSize(bytes as u64));
        refuse!("memory of {budget} is too little: these chunks need {needed}. Allow that much");
    }
    let arrays = subjects.iter().flat_map(CheckTarget::readable);
    let usual = arrays
        .map(|(_, array)| array.node.location.capabilities().concurrency)
        .fold(default_threads(), usize::max);
    let wanted = options.limits.threads.unwrap_or(usual);
    Ok(wanted.min(budget / per_thread).clamp(1, MOST_THREADS))
}

/// With tiny chunks, the budget alone would allow more threads than a process may have.
const MOST_THREADS: usize = 1024;

/// The most that one thread holds.
fn working_memory(subject: &CheckTarget) -> usize {
    let reader = subject.readable().map(|(_, array)| ChunkReader::memory(array)).fold(0, usize::max);
    let Some(pyramid) = &subject.pyramid else { return reader };
    let steps = subject.levels.iter().zip(&pyramid.downsampling.steps);
    let piece = steps.filter_map(|(above, step)| Some(above.as_ref()?.cell_bytes(step))).fold(0, usize::max);
    // Two levels are judged, each with a second opinion: that is four times a reader, copies and a reducer.
    4 * (2 * reader + 2 * piece + reader / 2)
}
