//! Rewrites the files of one level that a change touches, on all threads.

use parking_lot::Mutex;
use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::buffers::Reductions;
use super::chunk_update::{ChunkOverlap, ChunkPixels, ChunkUpdate, UpdateInput};
use super::replace::FileReplacer;
use super::updater::Updater;
use crate::base::{Dims, Region, Result, TaskQueue, View};
use crate::kernels::reduced;
use crate::zarr::StoredArray;

/// The most bytes of a shard's pixels that one thread encodes before the results are written.
const RUN_BYTES: usize = 4 << 20;
/// Up to this many chunks per thread, one level alone would leave threads idle.
const FEW_CHUNKS_PER_THREAD: usize = 2;

pub(super) struct LevelPass<'a> {
    updater: &'a Updater<'a>,
    replacer: &'a FileReplacer<'a>,
    number: usize,
    array: &'a StoredArray,
    input: UpdateInput<'a>,
    /// The downsampling factors, if each chunk is to be reduced while it is in memory.
    factors: Option<&'a Dims>,
    reductions: Mutex<Reductions>,
}

impl<'a> LevelPass<'a> {
    pub fn new(
        updater: &'a Updater<'a>,
        replacer: &'a FileReplacer<'a>,
        number: usize,
        input: UpdateInput<'a>,
        reduces: bool,
    ) -> Self {
        let (levels, array) = (updater.levels, &updater.levels.arrays[number]);
        // A chunk can be reduced on its own only if it consists of whole windows.
        let factors = levels
            .downsampling
            .steps
            .get(number)
            .filter(|_| reduces && levels.cells(number).cell == array.chunks);
        let reductions = Mutex::new(Reductions::with_limit(updater.settings.spare_bytes / 4));
        Self { updater, replacer, number, array, input, factors, reductions }
    }

    /// Rewrites the files, or queues that work on `tasks`. Returns the downsampled chunks for the next level.
    pub fn run(mut self, tasks: &TaskQueue<'_, 'a>) -> Result<Reductions> {
        let Self { updater, replacer, number, array, .. } = self;
        let (overlaps, threads) = (self.overlaps(), rayon::current_num_threads());
        let files = Vec::from_iter(overlaps.chunk_by(|a, b| a.file == b.file));
        updater.unflushed.add(number, files.iter().map(|overlaps| overlaps[0].file));
        let are_private_chunks = !updater.locks_files && array.sharding.is_none();
        let is_small = files.len() <= FEW_CHUNKS_PER_THREAD * threads
            && files.len().saturating_mul(array.chunk_bytes()) <= self.reductions.get_mut().room() / 2;
        let is_last = number + 1 == updater.levels.arrays.len();
        if are_private_chunks && is_small && (self.factors.is_some() || is_last) {
            // The next level won't read this level's files, so all levels can be stored in parallel.
            let chunks: Vec<_> =
                files.par_iter().map(|overlaps| self.compose_and_reduce(overlaps)).collect::<Result<_>>()?;
            for (chunk, pixels) in chunks {
                tasks.add(move || store_chunk(updater, replacer, number, chunk, pixels));
            }
            return Ok(self.take_reductions());
        }

        // Parallelize over files or over each file's chunks, never both. Otherwise a thread that holds a
        // file's lock could start on another file while it waits.
        match files.len() == 1 || array.sharding.is_some() && files.len() < threads {
            true => files.iter().try_for_each(|overlaps| self.rewrite(overlaps, threads))?,
            false => files.iter().par_bridge().try_for_each(|overlaps| self.rewrite(overlaps, 1))?,
        }
        replacer.finish_pending().map(|()| self.take_reductions())
    }

    /// Lists the overlaps with chunks, sorted by file and then by the chunks' order in their shard.
    fn overlaps(&self) -> Vec<ChunkOverlap> {
        let regions: Vec<&Region> = match &self.input {
            UpdateInput::Patches(patches) => patches.iter().map(|patch| &patch.region).collect(),
            UpdateInput::Above(regions, _) => regions.iter().collect(),
        };
        let (files, chunks, mut overlaps) =
            (self.array.file_grid().cells(), self.array.chunk_grid(), Vec::new());
        for (piece, region) in regions.into_iter().enumerate() {
            overlaps.extend(chunks.touching(region).indices().map(|index| ChunkOverlap {
                file: files.position(&self.array.file_and_slot(&index).0),
                chunk: chunks.cells().position(&index),
                piece,
            }));
        }
        overlaps.sort_unstable();
        overlaps
    }

    /// Returns this level's reductions, and recycles the buffers of the level above.
    fn take_reductions(&mut self) -> Reductions {
        if let UpdateInput::Above(_, above) = &mut self.input {
            self.updater.buffers.for_reductions.give(above.chunks.drain().map(|(_, (_, buffer))| buffer));
        }
        std::mem::take(self.reductions.get_mut())
    }

    fn compose_and_reduce(&self, overlaps: &[ChunkOverlap]) -> Result<(usize, ChunkPixels<'a>)> {
        let pixels = self.updater.buffers.scratch.with(|scratch| {
            ChunkUpdate::new(self.updater, self.number, scratch).compose(overlaps, &self.input)
        })?;
        self.keep_reduced(overlaps[0].chunk, &pixels.view(self.array), None);
        Ok((overlaps[0].chunk, pixels))
    }

    /// Replaces the file that all `overlaps` are in, and encodes its chunks on `threads` threads.
    fn rewrite(&self, overlaps: &[ChunkOverlap], threads: usize) -> Result<()> {
        let Updater { session, workers, locks_files, settings, .. } = *self.updater;
        let index = self.array.file_grid().cells().nth(overlaps[0].file);
        let name = || format!("{}-{}", self.number, self.array.key(&index).replace('/', "."));
        let _lock = locks_files.then(|| session.lock_part(&name(), workers)).transpose()?;

        let mut rewrite = self.replacer.begin(self.number, &index)?;
        let chunks = Vec::from_iter(overlaps.chunk_by(|a, b| a.chunk == b.chunk));
        if threads == 1 || chunks.len() == 1 {
            self.encode(&chunks, |slot, encoded| rewrite.replace(slot, encoded))?;
            return self.replacer.publish(self.number, rewrite, locks_files);
        }
        let encode = |chunks| {
            let mut done = Vec::new();
            self.encode(chunks, |slot, encoded| {
                done.push((slot, encoded.map(Vec::from)));
                Ok(())
            })?;
            Ok(done)
        };
        let max_run = RUN_BYTES.min(settings.spare_bytes / 4 / threads) / self.array.chunk_bytes();
        let run = max_run.clamp(1, chunks.len().div_ceil(threads));
        for round in chunks.chunks(run * threads) {
            let done: Vec<_> = round.par_chunks(run).map(encode).collect::<Result<_>>()?;
            done.iter()
                .flatten()
                .try_for_each(|(slot, encoded)| rewrite.replace(*slot, encoded.as_deref()))?;
        }
        self.replacer.publish(self.number, rewrite, locks_files)
    }

    /// Encodes `chunks`, which are all in one file, and calls `store` with the slot and the bytes of each.
    fn encode(
        &self,
        chunks: &[&[ChunkOverlap]],
        mut store: impl FnMut(usize, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let (&Updater { buffers, locks_files, .. }, array) = (self.updater, self.array);
        buffers.scratch.with(|scratch| {
            let mut chunk_update = ChunkUpdate::new(self.updater, self.number, scratch);
            chunks.iter().try_for_each(|overlaps| {
                let (chunk, pixels) = (overlaps[0].chunk, chunk_update.compose(overlaps, &self.input)?);
                buffers.writers.with(|writer| {
                    let encoded = writer.encode(array.encoding()?, &pixels.view(array), &mut |_| {})?;
                    self.keep_reduced(chunk, &pixels.view(array), encoded.filter(|_| locks_files));
                    store(array.file_and_slot(&array.chunk_grid().cells().nth(chunk)).1, encoded)
                })?;
                pixels.cache(buffers, (self.number, chunk));
                Ok(())
            })
        })
    }

    /// Keeps a downsampled copy of a chunk if there is room. A hash of `stored_as` detects other writers.
    fn keep_reduced(&self, chunk: usize, pixels: &View, stored_as: Option<&[u8]>) {
        let (Some(factors), chunks) = (self.factors, self.array.chunk_grid()) else { return };
        let region = chunks.region(&chunks.cells().nth(chunk));
        if self.reductions.lock().try_reserve(region.coarsened(factors).volume() * self.array.dtype.size()) {
            let (mut buffer, method) =
                (self.updater.buffers.for_reductions.take(), self.updater.levels.downsampling.method);
            reduced(&pixels.part(&Region::whole(&region.shape)), factors, method, &mut buffer);
            let entry = (stored_as.map(XxHash3_64::oneshot), buffer);
            self.reductions.lock().chunks.insert(chunk, entry);
        }
    }
}

/// Stores a chunk of an unsharded level that no other writer can touch.
fn store_chunk(
    updater: &Updater,
    replacer: &FileReplacer,
    number: usize,
    chunk: usize,
    pixels: ChunkPixels,
) -> Result<()> {
    updater.workers.check()?;
    let array = &updater.levels.arrays[number];
    let mut rewrite = replacer.begin(number, &array.chunk_grid().cells().nth(chunk))?;
    updater.buffers.writers.with(|writer| {
        rewrite.replace(0, writer.encode(array.encoding()?, &pixels.view(array), &mut |_| {})?)
    })?;
    pixels.cache(updater.buffers, (number, chunk));
    replacer.publish(number, rewrite, false)
}
