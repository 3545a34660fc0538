//! Rewriting the files of one level that a change touches, on all threads.

use parking_lot::Mutex;
use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::buffers::Reductions;
use super::chunk_update::{ChunkPixels, ChunkUpdate, Touch, UpdateInput};
use super::replace::FileReplacer;
use super::updater::Updater;
use crate::base::{Dims, Region, Result, TaskQueue, View};
use crate::kernels::reduced;
use crate::zarr::StoredArray;

/// The most pixels of a shard, in bytes, that one thread encodes before they are written.
const RUN_BYTES: usize = 4 << 20;
/// With no more chunks than this for each thread, a level alone would leave threads idle.
const FEW: usize = 2;

pub(super) struct Pass<'a> {
    updater: &'a Updater<'a>,
    replacer: &'a FileReplacer<'a>,
    number: usize,
    array: &'a StoredArray,
    input: UpdateInput<'a>,
    /// Present if each chunk is to be reduced while it is at hand.
    factors: Option<&'a Dims>,
    reductions: Mutex<Reductions>,
}

impl<'a> Pass<'a> {
    pub fn new(
        updater: &'a Updater<'a>,
        replacer: &'a FileReplacer<'a>,
        number: usize,
        input: UpdateInput<'a>,
        reduces: bool,
    ) -> Self {
        let (levels, array) = (updater.levels, &updater.levels.arrays[number]);
        // A chunk can be reduced on its own only if it is whole windows.
        let factors = levels
            .downsampling
            .steps
            .get(number)
            .filter(|_| reduces && levels.cells(number).cell == array.chunks);
        let reductions = Mutex::new(Reductions::within(updater.settings.spare / 4));
        Self { updater, replacer, number, array, input, factors, reductions }
    }

    /// Rewrites the files, or leaves that to `tasks`, and returns what their chunks reduce to.
    pub fn run(mut self, tasks: &TaskQueue<'_, 'a>) -> Result<Reductions> {
        let Self { updater, replacer, number, array, .. } = self;
        let (touches, threads) = (self.touches(), rayon::current_num_threads());
        let files = Vec::from_iter(touches.chunk_by(|a, b| a.file == b.file));
        updater.unflushed.add(number, files.iter().map(|touches| touches[0].file));
        let is_own = !updater.locks_files && array.sharding.is_none();
        let is_small = files.len() <= FEW * threads
            && files.len().saturating_mul(array.chunk_bytes()) <= self.reductions.get_mut().room() / 2;
        let is_last = number + 1 == updater.levels.arrays.len();
        if is_own && is_small && (self.factors.is_some() || is_last) {
            // The next level needs nothing of this one's files, so all levels are stored together.
            let chunks: Vec<_> =
                files.par_iter().map(|touches| self.compose_and_reduce(touches)).collect::<Result<_>>()?;
            for (chunk, pixels) in chunks {
                tasks.add(move || store(updater, replacer, number, chunk, pixels));
            }
            return Ok(self.hand_over());
        }

        // Threads share either the files or each file's chunks. With both, one that holds a file's lock
        // could take up another file while it waits.
        match files.len() == 1 || array.sharding.is_some() && files.len() < threads {
            true => files.iter().try_for_each(|touches| self.rewrite(touches, threads))?,
            false => files.iter().par_bridge().try_for_each(|touches| self.rewrite(touches, 1))?,
        }
        replacer.settle().map(|()| self.hand_over())
    }

    /// By file, then in the order in which a shard holds its chunks.
    fn touches(&self) -> Vec<Touch> {
        let regions: Vec<&Region> = match &self.input {
            UpdateInput::Patches(patches) => patches.iter().map(|patch| &patch.region).collect(),
            UpdateInput::Above(regions, _) => regions.iter().collect(),
        };
        let (files, chunks, mut touches) =
            (self.array.file_grid().cells(), self.array.chunk_grid(), Vec::new());
        for (piece, region) in regions.into_iter().enumerate() {
            touches.extend(chunks.touching(region).indices().map(|index| Touch {
                file: files.position(&self.array.place_of(&index).0),
                chunk: chunks.cells().position(&index),
                piece,
            }));
        }
        touches.sort_unstable();
        touches
    }

    /// This level's reductions. Those of the level above have served.
    fn hand_over(&mut self) -> Reductions {
        if let UpdateInput::Above(_, above) = &mut self.input {
            self.updater.buffers.for_reductions.give(above.chunks.drain().map(|(_, (_, buffer))| buffer));
        }
        std::mem::take(self.reductions.get_mut())
    }

    fn compose_and_reduce(&self, touches: &[Touch]) -> Result<(usize, ChunkPixels<'a>)> {
        let pixels = self.updater.buffers.scratch.with(|scratch| {
            ChunkUpdate::new(self.updater, self.number, scratch).compose(touches, &self.input)
        })?;
        self.keep_reduced(touches[0].chunk, &pixels.view(self.array), None);
        Ok((touches[0].chunk, pixels))
    }

    /// Replaces the one file that `touches` are in, with its chunks shared among `threads`.
    fn rewrite(&self, touches: &[Touch], threads: usize) -> Result<()> {
        let Updater { session, workers, locks_files, settings, .. } = *self.updater;
        let index = self.array.file_grid().cells().nth(touches[0].file);
        let name = || format!("{}-{}", self.number, self.array.key(&index).replace('/', "."));
        let _turn = locks_files.then(|| session.lock_part(&name(), workers)).transpose()?;

        let mut rewrite = self.replacer.begin(self.number, &index)?;
        let chunks = Vec::from_iter(touches.chunk_by(|a, b| a.chunk == b.chunk));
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
        let most = RUN_BYTES.min(settings.spare / 4 / threads) / self.array.chunk_bytes();
        let run = most.clamp(1, chunks.len().div_ceil(threads));
        for round in chunks.chunks(run * threads) {
            let done: Vec<_> = round.par_chunks(run).map(encode).collect::<Result<_>>()?;
            done.iter()
                .flatten()
                .try_for_each(|(slot, encoded)| rewrite.replace(*slot, encoded.as_deref()))?;
        }
        self.replacer.publish(self.number, rewrite, locks_files)
    }

    /// Hands `store` the slot and the new bytes of each of `chunks`, which are in one file.
    fn encode(
        &self,
        chunks: &[&[Touch]],
        mut store: impl FnMut(usize, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let (&Updater { buffers, locks_files, .. }, array) = (self.updater, self.array);
        buffers.scratch.with(|scratch| {
            let mut chunk_update = ChunkUpdate::new(self.updater, self.number, scratch);
            chunks.iter().try_for_each(|touches| {
                let (chunk, pixels) = (touches[0].chunk, chunk_update.compose(touches, &self.input)?);
                buffers.writers.with(|writer| {
                    let encoded = writer.encode(array.encoding()?, &pixels.view(array), &mut |_| {})?;
                    self.keep_reduced(chunk, &pixels.view(array), encoded.filter(|_| locks_files));
                    store(array.place_of(&array.chunk_grid().cells().nth(chunk)).1, encoded)
                })?;
                pixels.remember(buffers, (self.number, chunk));
                Ok(())
            })
        })
    }

    fn keep_reduced(&self, chunk: usize, pixels: &View, stored_as: Option<&[u8]>) {
        let (Some(factors), chunks) = (self.factors, self.array.chunk_grid()) else { return };
        let region = chunks.region(&chunks.cells().nth(chunk));
        if self.reductions.lock().admits(region.coarsened(factors).volume() * self.array.dtype.size()) {
            let (mut buffer, method) =
                (self.updater.buffers.for_reductions.take(), self.updater.levels.downsampling.method);
            reduced(&pixels.part(&Region::whole(&region.shape)), factors, method, &mut buffer);
            let entry = (stored_as.map(XxHash3_64::oneshot), buffer);
            self.reductions.lock().chunks.insert(chunk, entry);
        }
    }
}

/// Stores a chunk that is a file, and that nobody else writes.
fn store(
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
    pixels.remember(updater.buffers, (number, chunk));
    replacer.publish(number, rewrite, false)
}
