//! Running one task, in any process that sees the destination.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

use super::block_checksum::claim;
use super::fragment::{Chunk, Fragment, Piece, Spares, TaskTotals};
use super::output_state::OutputState;
use super::routes::{Owner, Routes};
use super::tasks::TaskId;
use crate::base::{Region, Result, Vectors, View, Workers, refuse};
use crate::formats::{InMemory, Source, Transposed};
use crate::ops::FloatLabels;
use crate::pyramid::cascade::{Cascade, ChunkSink, FileSink, FileTarget, Memory, Relay, Sample, Tools};
use crate::pyramid::resources::Resources;
use crate::pyramid::resume::ReadBack;
use crate::pyramid::run::OutputResult;
use crate::zarr::{Description, StagingDir};

/// All that tasks need to know of a write. Those in one process share it, and with it their buffers.
#[derive(Serialize, Deserialize)]
pub struct Worker {
    pub(super) staging_dir: StagingDir,
    pub(super) output_states: Vec<OutputState>,
    pub(super) resources: Resources,
    pub(super) sync: bool,
    /// Whether the scheduler may compute a block more than once.
    pub(super) may_repeat: bool,
    #[serde(skip)]
    pub(super) local: ProcessState,
}

/// What a worker has in one process.
#[derive(Default)]
pub(super) struct ProcessState {
    memory: OnceLock<Memory>,
    spares: Arc<Spares>,
    pub workers: Workers,
    /// Held by each task that is running.
    running: RwLock<()>,
}

impl Worker {
    /// Runs a task on its block or its parcels. It may run any number of times.
    ///
    /// Returns a parcel for each of its receivers, or a single one if it has none.
    pub fn run(
        &self,
        id: TaskId,
        receivers: &[TaskId],
        block: Option<View>,
        fragments: &[&Fragment],
    ) -> Result<Vec<Fragment>> {
        let (_running, workers) = (self.enter()?, &self.local.workers);
        // The check costs a request. With global locks, the process that holds the lock is stopped by losing it.
        if self.may_repeat || !self.staging_dir.node.capabilities().global_locks {
            self.staging_dir.check()?;
        }
        let (output, output_state, me) = (id.0, &self.output_states[id.0], Owner::of(id));
        let (memory, sample) = (
            self.local.memory.get_or_init(|| self.resources.memory(&self.staging_dir)),
            output_state.sample(),
        );
        let files = FileSink::new(
            &output_state.pyramid,
            FileTarget {
                staging_dir: &self.staging_dir,
                output,
                write_back: self.sync,
                finished: output_state.finished.as_ref(),
            },
            memory,
        );
        let post = Post {
            me,
            routes: output_state.routes(),
            files: &files,
            spares: &self.local.spares,
            fragments: Mutex::default(),
        };
        let tools = Tools {
            sink: &post,
            relay: Some(&post),
            sample: sample.as_ref(),
            memory,
            workers,
            vectors: Vectors::detect(),
        };
        let cascade = Cascade::new(&output_state.pyramid, tools);

        cascade.logging(|| match me {
            Owner::Block(number) => self.feed(output, number, block, &cascade),
            _ => self.gather(output_state, fragments, &cascade, &files),
        })?;
        assert!(cascade.is_drained() && files.is_drained(), "task {id:?} lacks some of its parcels");
        drop(cascade);
        if self.may_repeat {
            self.wait_for_uploads()?;
        }

        let mut posted = post.fragments.into_inner();
        let mut handed: Vec<Fragment> =
            receivers.iter().map(|&to| posted.remove(&Owner::of(to)).unwrap_or_default()).collect();
        assert!(posted.is_empty(), "task {id:?} has parcels for others than its receivers");
        handed.resize_with(handed.len().max(1), Fragment::default);
        let values = sample.into_iter().flat_map(Sample::into_values).enumerate();
        let sample = values.filter(|(_, values)| !values.is_empty()).collect();
        handed.iter_mut().for_each(|fragment| fragment.home = Arc::downgrade(&self.local.spares));
        handed[0].tallies = std::mem::take(&mut Fragment::sum(fragments).tallies);
        handed[0].add(output, TaskTotals { totals: files.totals(), sample });
        Ok(handed)
    }

    /// Fails unless `pixels` are those of the first attempt at the block that the task `id` stores.
    ///
    /// A task of labels calls it with their image's block, so that the two never come from different attempts.
    pub fn confirm(&self, id: TaskId, pixels: &View) -> Result<()> {
        let (_running, Owner::Block(number)) = (self.enter()?, Owner::of(id)) else { return Ok(()) };
        self.staging_dir.check()?;
        self.claim(id.0, number, Some(pixels))
    }

    fn claim(&self, output: usize, number: usize, pixels: Option<&View>) -> Result<()> {
        let output_state = &self.output_states[output];
        pixels.iter().try_for_each(|pixels| output_state.check(number, pixels))?;
        if self.may_repeat && !claim(&self.staging_dir, output, number, pixels)? {
            refuse!(
                output_state.origin,
                "the block at {} was computed again, as happens when a worker is lost, and came out differently. \
The levels would not fit together. Make the computation repeatable (seed it), or run it again",
                output_state.block(number).region
            );
        }
        Ok(())
    }

    /// Feeds a block to the cascade: the given pixels, or else the finished files that hold it.
    fn feed(&self, output: usize, number: usize, pixels: Option<View>, cascade: &Cascade) -> Result<()> {
        let (output_state, region) =
            (&self.output_states[output], self.output_states[output].blocks.region(number));
        let read_back = output_state
            .finished
            .as_ref()
            .map(|finished| ReadBack::new(&output_state.pyramid.levels[0], &self.staging_dir, finished));
        let read_back = read_back.transpose()?;
        self.claim(output, number, pixels.as_ref())?;
        if let Some(pixels) = pixels {
            let block = Transposed::new(
                InMemory::new(pixels),
                output_state.origins.iter().copied(),
                Description::default(),
            );
            let is_converted =
                output_state.dtype.is_float() && !output_state.pyramid.levels[0].layout.dtype.is_float();
            let block: &dyn Source = if is_converted { &FloatLabels::new(&block) } else { &block };
            block.reader().read(&Region::whole(region.shape()), &mut |piece, pixels| {
                let piece = piece.placed_in(&region);
                read_back
                    .iter()
                    .try_for_each(|read_back| read_back.check(&output_state.origin, &piece, pixels))?;
                cascade.feed(&piece, pixels)
            })?;
        } else {
            let read_back = read_back.expect("only a finished block comes without pixels");
            read_back.reader().read(&region, &mut |piece, pixels| cascade.feed(piece, pixels))?;
        }
        self.local.workers.advance(region.volume() * output_state.dtype.size());
        Ok(())
    }

    fn gather(
        &self,
        output_state: &OutputState,
        fragments: &[&Fragment],
        cascade: &Cascade,
        files: &FileSink,
    ) -> Result<()> {
        // In their stored order, chunks go straight to the file.
        let mut chunks = Vec::from_iter(fragments.iter().flat_map(|fragment| &fragment.chunks));
        chunks.sort_unstable_by_key(|chunk| (chunk.level, &chunk.index));
        chunks
            .iter()
            .try_for_each(|chunk| files.store(chunk.level, &chunk.index, chunk.encoded.as_deref()))?;
        // Cell by cell, so that few are assembled at a time.
        let mut pieces = Vec::from_iter(fragments.iter().flat_map(|fragment| &fragment.pieces));
        pieces.sort_by_cached_key(|piece| {
            (piece.level, output_state.pyramid.levels[piece.level].cells().touching(&piece.region).start)
        });
        for Piece { level, region, pixels } in pieces {
            self.local.workers.check()?;
            cascade.receive(
                *level,
                region,
                &View::dense(pixels, output_state.pyramid.levels[0].layout.dtype.numeric(), region.shape()),
            )?;
        }
        Ok(())
    }

    /// Turns the sum of all final parcels into what the commit needs, which holds no pixels.
    pub fn conclude(&self, sum: &Fragment) -> Outcome {
        let stored = |(output_state, counts): (&OutputState, &TaskTotals)| {
            let contrasts = output_state.sample().map(|sample| {
                counts.sample.iter().for_each(|(channel, values)| sample.extend(*channel, values));
                sample.into_contrasts()
            });
            OutputResult { contrasts: contrasts.unwrap_or_default(), totals: counts.totals.clone() }
        };
        Outcome(self.output_states.iter().zip(&sum.tallies).map(stored).collect())
    }

    /// Lets a task touch files for as long as it holds the result, unless the write has been stopped.
    pub(super) fn enter(&self) -> Result<RwLockReadGuard<'_, ()>> {
        let running = self.local.running.read();
        self.local.workers.check().map(|()| running)
    }

    /// Stops this process's tasks, and waits until they have let go of their files.
    pub(super) fn stop(&self) {
        self.local.workers.stop();
        drop(self.local.running.write());
        let _ = self.wait_for_uploads();
    }

    /// Waits until the files of this process's tasks have arrived.
    pub(super) fn wait_for_uploads(&self) -> Result<()> {
        self.local.memory.get().map_or(Ok(()), |memory| memory.uploads.wait())
    }
}

/// What became of each output's pixels.
#[derive(Serialize, Deserialize)]
pub struct Outcome(pub(super) Vec<OutputResult>);

/// Stores what is this task's own, and packs the rest for its owners.
struct Post<'a> {
    me: Owner,
    routes: Routes<'a>,
    files: &'a dyn ChunkSink,
    spares: &'a Spares,
    fragments: Mutex<BTreeMap<Owner, Fragment>>,
}

impl Relay for Post<'_> {
    fn is_own(&self, level: usize, cell: &Region) -> bool {
        self.routes.cell_owner(level, cell) == self.me
    }

    fn take(&self, level: usize, cell: &Region, part: &Region, view: &View) {
        let mut pixels = self.spares.take(part.volume() * view.dtype().size());
        view.runs().for_each(|run| pixels.extend_from_slice(run));
        let piece = Piece { level, region: part.clone(), pixels };
        self.fragments.lock().entry(self.routes.cell_owner(level, cell)).or_default().pieces.push(piece);
    }
}

impl ChunkSink for Post<'_> {
    fn wants(&self, level: usize, index: &[usize]) -> bool {
        self.files.wants(level, index)
    }

    fn flush(&self) -> Result<()> {
        self.files.flush()
    }

    fn store(&self, level: usize, index: &[usize], encoded: Option<&[u8]>) -> Result<()> {
        let Some(owner) = self.routes.shard_owner(level, index).filter(|&owner| owner != self.me) else {
            return self.files.store(level, index, encoded);
        };
        let chunk = Chunk { level, index: index.into(), encoded: encoded.map(Vec::from) };
        self.fragments.lock().entry(owner).or_default().chunks.push(chunk);
        Ok(())
    }
}
