//! Rewriting the files of one level that a change touches, on all threads.

use parking_lot::Mutex;
use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::buffers::Reductions;
use super::composer::{Composer, Input, Pixels, Touch};
use super::updater::Updater;
use crate::error::Result;
use crate::grid::{Dims, Region};
use crate::pixel::View;
use crate::reduce::reduced;
use crate::store::{NewFile, sync_folders};
use crate::zarr::{FileRewrite, StoredArray};

/// The most pixels of a shard, in bytes, that one thread encodes before they are written.
const RUN_BYTES: usize = 4 << 20;
/// With no more chunks than this for each thread, a level alone would leave threads idle.
const FEW: usize = 2;
/// The most files that are left on their way to disk while the work goes on.
const MOST_SETTLING: usize = 32;

pub(super) struct Pass<'a> {
    updater: &'a Updater<'a>,
    number: usize,
    array: &'a StoredArray,
    input: Input<'a>,
    /// Present if each chunk is to be reduced while it is at hand.
    factors: Option<&'a Dims>,
    reductions: Mutex<Reductions>,
    /// Files that have to be on disk before they take their place.
    settling: Mutex<Vec<NewFile>>,
}

impl<'a> Pass<'a> {
    pub fn new(updater: &'a Updater<'a>, number: usize, input: Input<'a>, reduces: bool) -> Self {
        let (levels, array) = (updater.levels, &updater.levels.arrays[number]);
        // A chunk can be reduced on its own only if it is whole windows.
        let factors =
            levels.marker.steps.get(number).filter(|_| reduces && levels.cells(number).cell == array.chunks);
        let reductions = Mutex::new(Reductions::within(updater.settings.spare / 4));
        Self { updater, number, array, input, factors, reductions, settling: Mutex::default() }
    }

    /// Rewrites the files, and hands what their chunks reduce to on to the `next` level's work.
    pub fn run(mut self, next: impl FnOnce(Reductions) -> Result<()> + Send) -> Result<()> {
        let (touches, threads) = (self.touches(), rayon::current_num_threads());
        let files = Vec::from_iter(touches.chunk_by(|a, b| a.file == b.file));
        let is_own = !self.updater.takes_turns && self.array.sharding.is_none();
        let is_small = files.len() <= FEW * threads
            && files.len().saturating_mul(self.array.chunk_bytes()) <= self.reductions.get_mut().room() / 2;
        if is_own && is_small && self.factors.is_some() {
            // The next level needs nothing of this one's files, so the two are worked on together.
            let chunks: Vec<_> =
                files.par_iter().map(|touches| self.compose_and_reduce(touches)).collect::<Result<_>>()?;
            let reductions = self.hand_over();
            let store = || {
                chunks
                    .into_par_iter()
                    .with_max_len(1)
                    .try_for_each(|(first, pixels)| self.store(first, pixels))
            };
            let (rest, stored) = rayon::join(|| next(reductions), store);
            return stored.and_then(|()| self.settle(0)).and(rest);
        }

        // Threads share either the files or each file's chunks. With both, one that holds a file's lock
        // could take up another file while it waits.
        match files.len() == 1 || self.array.sharding.is_some() && files.len() < threads {
            true => files.iter().try_for_each(|touches| self.rewrite(touches, threads))?,
            false => files.iter().par_bridge().try_for_each(|touches| self.rewrite(touches, 1))?,
        }
        self.settle(0)?;
        next(self.hand_over())
    }

    /// By file, then in the order in which a shard holds its chunks.
    fn touches(&self) -> Vec<Touch> {
        let regions: Vec<&Region> = match &self.input {
            Input::Patches(patches) => patches.iter().map(|patch| &patch.region).collect(),
            Input::Above(regions, _) => regions.iter().collect(),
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
        if let Input::Above(_, above) = &mut self.input {
            self.updater.buffers.for_reductions.give(above.chunks.drain().map(|(_, (_, buffer))| buffer));
        }
        std::mem::take(self.reductions.get_mut())
    }

    fn compose_and_reduce(&self, touches: &[Touch]) -> Result<(Touch, Pixels<'a>)> {
        let pixels = self.updater.buffers.scratch.with(|scratch| {
            Composer::new(self.updater, self.number, scratch).compose(touches, &self.input)
        })?;
        self.keep_reduced(touches[0].chunk, &pixels.view(self.array), None);
        Ok((touches[0], pixels))
    }

    /// Stores a chunk that is a file, and that nobody else writes.
    fn store(&self, touch: Touch, pixels: Pixels) -> Result<()> {
        self.updater.crew.check()?;
        let mut rewrite = self.begin(touch.file)?;
        self.updater
            .buffers
            .writers
            .with(|writer| rewrite.replace(0, writer.encode(self.array, &pixels.view(self.array))?))?;
        self.remember(touch.chunk, pixels);
        self.publish(rewrite)
    }

    /// Replaces the one file that `touches` are in, with its chunks shared among `threads`.
    fn rewrite(&self, touches: &[Touch], threads: usize) -> Result<()> {
        let Updater { session, crew, takes_turns, settings, .. } = *self.updater;
        let index = self.array.file_grid().cells().nth(touches[0].file);
        let name = || format!("{}-{}", self.number, self.array.key(&index).replace('/', "."));
        let _turn = takes_turns.then(|| session.turn(&name(), crew)).transpose()?;

        let mut rewrite = self.begin(touches[0].file)?;
        let chunks = Vec::from_iter(touches.chunk_by(|a, b| a.chunk == b.chunk));
        if threads == 1 || chunks.len() == 1 {
            self.encode(&chunks, |slot, encoded| rewrite.replace(slot, encoded))?;
            return self.publish(rewrite);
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
        self.publish(rewrite)
    }

    /// Hands `store` the slot and the new bytes of each of `chunks`, which are in one file.
    fn encode(
        &self,
        chunks: &[&[Touch]],
        mut store: impl FnMut(usize, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let (&Updater { buffers, takes_turns, .. }, array) = (self.updater, self.array);
        buffers.scratch.with(|scratch| {
            let mut composer = Composer::new(self.updater, self.number, scratch);
            chunks.iter().try_for_each(|touches| {
                let (chunk, pixels) = (touches[0].chunk, composer.compose(touches, &self.input)?);
                buffers.writers.with(|writer| {
                    let encoded = writer.encode(array, &pixels.view(array))?;
                    self.keep_reduced(chunk, &pixels.view(array), encoded.filter(|_| takes_turns));
                    store(array.place_of(&array.chunk_grid().cells().nth(chunk)).1, encoded)
                })?;
                self.remember(chunk, pixels);
                Ok(())
            })
        })
    }

    fn keep_reduced(&self, chunk: usize, pixels: &View, stored_as: Option<&[u8]>) {
        let (Some(factors), chunks) = (self.factors, self.array.chunk_grid()) else { return };
        let region = chunks.region(&chunks.cells().nth(chunk));
        if self.reductions.lock().admits(region.coarsened(factors).volume() * self.array.dtype.size()) {
            let (mut buffer, method) =
                (self.updater.buffers.for_reductions.take(), self.updater.levels.marker.method);
            reduced(&pixels.part(&Region::whole(&region.shape)), factors, method, &mut buffer);
            let entry = (stored_as.map(XxHash3_64::oneshot), buffer);
            self.reductions.lock().chunks.insert(chunk, entry);
        }
    }

    fn remember(&self, chunk: usize, pixels: Pixels) {
        if let Pixels::Composed(pixels) = pixels {
            self.updater.buffers.remember((self.number, chunk), pixels);
        }
    }

    fn begin(&self, file: usize) -> Result<FileRewrite<'a>> {
        let index = self.array.file_grid().cells().nth(file);
        // A loss of power must not take the pixels that were there before.
        let is_durable =
            self.updater.settings.sync || self.number == 0 && self.array.file(&index).exists()?;
        Ok(FileRewrite::new(self.array, &index, self.updater.session.workspace(), is_durable))
    }

    fn publish(&self, rewrite: FileRewrite) -> Result<()> {
        let (location, is_durable, top) =
            (rewrite.location.clone(), rewrite.is_durable, &self.array.node.location);
        match rewrite.into_file()? {
            Some(file) if !is_durable => file.finish(),
            // Its lock ends with this call.
            Some(file) if self.updater.takes_turns => self.finish_durably(file),
            Some(file) => {
                self.settling.lock().push(file);
                self.settle(MOST_SETTLING)
            }
            None => {
                location.remove()?;
                // A writer that was killed may have made a folder and no file, so this is done in any case.
                for folder in location.folders_within(top).filter(|folder| folder.path() != top.path()) {
                    if !folder.remove_if_empty() && folder.exists()? {
                        break;
                    }
                }
                if self.updater.settings.sync { sync_folders([&location], top) } else { Ok(()) }
            }
        }
    }

    /// Finishes the files that have been settling longest, until only `rest` are left.
    fn settle(&self, rest: usize) -> Result<()> {
        let due = {
            let mut files = self.settling.lock();
            let count = files.len().saturating_sub(rest);
            Vec::from_iter(files.drain(..count))
        };
        due.into_par_iter().try_for_each(|file| self.finish_durably(file))
    }

    fn finish_durably(&self, mut file: NewFile) -> Result<()> {
        let location = file.location.clone();
        file.sync().and_then(|()| file.finish())?;
        if self.updater.settings.sync { sync_folders([&location], &self.array.node.location) } else { Ok(()) }
    }
}
