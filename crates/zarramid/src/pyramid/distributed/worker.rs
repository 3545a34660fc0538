//! Runs one task, in any process that can reach the destination.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

use super::block_checksum::record_checksum;
use super::blocks::Block;
use super::fragment::{EncodedChunk, Fragment, FragmentBuffers, Piece, TaskTotals};
use super::output_state::OutputState;
use super::routes::{Owner, Routes};
use super::tasks::TaskId;
use crate::base::{Region, Result, Vectors, View, Workers, refuse};
use crate::formats::{InMemory, Source, Transposed};
use crate::ops::FloatLabels;
use crate::pyramid::cascade::{
    Cascade, CascadeContext, ChunkSink, FileSink, FileTarget, Memory, Relay, Sample,
};
use crate::pyramid::resources::Resources;
use crate::pyramid::resume::ReadBack;
use crate::pyramid::run::OutputResult;
use crate::zarr::{Description, StagingDir};

/// Runs the tasks of a [`DistributedJob`](super::DistributedJob).
///
/// Threads can share one worker, and then share its buffers. Send it to other processes with
/// [`serialize`](crate::distributed::serialize).
#[derive(Serialize, Deserialize)]
pub struct Worker {
    pub(super) staging_dir: StagingDir,
    pub(super) output_states: Vec<OutputState>,
    pub(super) resources: Resources,
    pub(super) sync: bool,
    /// Whether the scheduler may compute a block more than once.
    pub(super) may_repeat: bool,
    /// Whether the tasks run in the process that holds the lock, and no other write can take over.
    pub(super) is_exclusive: bool,
    #[serde(skip)]
    pub(super) local: ProcessState,
}

/// The part of a worker that is not sent to other processes.
#[derive(Default)]
pub(super) struct ProcessState {
    memory: OnceLock<Memory>,
    buffer_pool: Arc<FragmentBuffers>,
    pub workers: Workers,
    /// Each running task holds a read lock, so that [`Worker::stop`] can wait for them all.
    running: RwLock<()>,
}

impl Worker {
    /// Runs one task. Unless the schedule is [`Here`](super::Schedule::Here), a task may be run again.
    ///
    /// `id` and `receivers` come from the [`Task`](super::Task). `block` holds the pixels of the task's block
    /// if it has one, in the source's type and axis order. `fragments` has one fragment from each task that
    /// lists this one as a receiver, in any order.
    ///
    /// Returns one fragment for each of `receivers`, in their order, or a single fragment if there are none.
    ///
    /// # Errors
    ///
    /// Fails if `block` has the wrong shape or type, if its pixels differ from an earlier attempt's, if the
    /// job has ended, or if a file can't be stored.
    ///
    /// # Panics
    ///
    /// May panic if the block, a fragment or a receiver of the task is left out.
    pub fn run(
        &self,
        id: TaskId,
        receivers: &[TaskId],
        block: Option<View>,
        fragments: &[&Fragment],
    ) -> Result<Vec<Fragment>> {
        let (_running, workers) = (self.enter()?, &self.local.workers);
        // The check costs a request. The holder of a global lock skips it, since losing the lock stops it.
        if self.may_repeat || !self.staging_dir.node.capabilities().global_locks {
            self.staging_dir.check()?;
        }
        let (output, state, this_task) = (id.0, &self.output_states[id.0], Owner::from_id(id));
        let memory = self.local.memory.get_or_init(|| self.resources.memory(&self.staging_dir));
        let sample = state.sample();
        let target = FileTarget {
            staging_dir: &self.staging_dir,
            output,
            write_back: self.sync,
            is_exclusive: self.is_exclusive,
            finished: state.finished.as_ref(),
        };
        let files = FileSink::new(&state.pyramid, target, memory);
        let router = Router {
            this_task,
            routes: state.routes(),
            files: &files,
            buffer_pool: &self.local.buffer_pool,
            fragments: Mutex::default(),
        };
        let context = CascadeContext {
            sink: &router,
            relay: Some(&router),
            has_seams: false,
            sample: sample.as_ref(),
            memory,
            workers,
            vectors: Vectors::detect(),
        };
        let cascade = Cascade::new(&state.pyramid, context);

        cascade.run_and_flush(|| match this_task {
            Owner::Block(number) => self.feed(output, number, block, &cascade),
            _ => self.gather(state, fragments, &cascade, &files),
        })?;
        assert!(cascade.is_drained() && files.is_drained(), "task {id:?} lacks some of its fragments");
        drop(cascade);
        if self.may_repeat {
            self.wait_for_uploads()?;
        }

        let mut by_owner = router.fragments.into_inner();
        let mut outgoing: Vec<Fragment> =
            receivers.iter().map(|&to| by_owner.remove(&Owner::from_id(to)).unwrap_or_default()).collect();
        assert!(by_owner.is_empty(), "task {id:?} has fragments for tasks that are not its receivers");
        outgoing.resize_with(outgoing.len().max(1), Fragment::default);
        let values = sample.into_iter().flat_map(Sample::into_values).enumerate();
        let sample = values.filter(|(_, values)| !values.is_empty()).collect();
        outgoing
            .iter_mut()
            .for_each(|fragment| fragment.buffer_pool = Arc::downgrade(&self.local.buffer_pool));
        outgoing[0].task_totals = std::mem::take(&mut Fragment::sum(fragments).task_totals);
        outgoing[0].add(output, TaskTotals { totals: files.totals(), sample });
        Ok(outgoing)
    }

    /// Returns the [`block`](super::Task::block) of the task `id`.
    pub fn block(&self, id: TaskId) -> Option<Block> {
        self.output_states[id.0].unfinished_block(Owner::from_id(id))
    }

    /// Checks that `pixels` match the first attempt at the block of the task `id`.
    ///
    /// If labels are computed from the image's blocks and the scheduler may compute a block twice, call this
    /// with the image's block before each label task. The image and its labels then never come from different
    /// attempts.
    pub fn confirm(&self, id: TaskId, pixels: &View) -> Result<()> {
        let (_running, Owner::Block(number)) = (self.enter()?, Owner::from_id(id)) else { return Ok(()) };
        self.staging_dir.check()?;
        self.check_block(id.0, number, Some(pixels))
    }

    fn check_block(&self, output: usize, number: usize, pixels: Option<&View>) -> Result<()> {
        let state = &self.output_states[output];
        pixels.iter().try_for_each(|pixels| state.check(number, pixels))?;
        if self.may_repeat && !record_checksum(&self.staging_dir, output, number, pixels)? {
            refuse!(
                state.origin,
                "the block at {} was computed again, as happens when a worker is lost, and came out \
                 differently, so the levels would not match. Make the computation repeatable (set its \
                 random seed), or run the job again",
                state.block(number).region
            );
        }
        Ok(())
    }

    /// Feeds a block to the cascade. Without `pixels`, the block is read back from finished files.
    fn feed(&self, output: usize, number: usize, pixels: Option<View>, cascade: &Cascade) -> Result<()> {
        let state = &self.output_states[output];
        let region = state.blocks.region(number);
        let read_back = state
            .finished
            .as_ref()
            .map(|finished| ReadBack::new(&state.pyramid.levels[0], &self.staging_dir, finished));
        let read_back = read_back.transpose()?;
        self.check_block(output, number, pixels.as_ref())?;
        if let Some(pixels) = pixels {
            let block =
                Transposed::new(InMemory::new(pixels), state.origins.iter().copied(), Description::default());
            let is_from_floats = state.dtype.is_float() && !state.pyramid.levels[0].layout.dtype.is_float();
            let block: &dyn Source = if is_from_floats { &FloatLabels::new(&block) } else { &block };
            block.reader().read(&Region::whole(region.shape()), &mut |piece, pixels| {
                let piece = piece.placed_in(&region);
                read_back.iter().try_for_each(|read_back| read_back.check(&state.origin, &piece, pixels))?;
                cascade.feed(&piece, pixels)
            })?;
        } else {
            let read_back = read_back.expect("only a finished block comes without pixels");
            read_back.reader().read(&region, &mut |piece, pixels| cascade.feed(piece, pixels))?;
        }
        self.local.workers.advance(region.volume() * state.dtype.size());
        Ok(())
    }

    fn gather(
        &self,
        state: &OutputState,
        fragments: &[&Fragment],
        cascade: &Cascade,
        files: &FileSink,
    ) -> Result<()> {
        // Chunks that arrive in their stored order go straight to the file, without being parked.
        let mut chunks = Vec::from_iter(fragments.iter().flat_map(|fragment| &fragment.chunks));
        chunks.sort_unstable_by_key(|chunk| (chunk.level, &chunk.index));
        chunks
            .iter()
            .try_for_each(|chunk| files.store(chunk.level, &chunk.index, chunk.encoded.as_deref()))?;
        // Going cell by cell keeps few cells incomplete at a time.
        let mut pieces = Vec::from_iter(fragments.iter().flat_map(|fragment| &fragment.pieces));
        pieces.sort_by_cached_key(|piece| {
            (piece.level, state.pyramid.levels[piece.level].cells().touching(&piece.region).start)
        });
        let dtype = state.pyramid.levels[0].layout.dtype.numeric();
        for Piece { level, region, pixels } in pieces {
            self.local.workers.check()?;
            cascade.receive(*level, region, &View::dense(pixels, dtype, region.shape()))?;
        }
        Ok(())
    }

    /// Computes the input of [`DistributedJob::finish`](super::DistributedJob::finish).
    ///
    /// `sum` is the [`Fragment::sum`] of the fragments from all tasks without receivers.
    pub fn conclude(&self, sum: &Fragment) -> Outcome {
        let stored = |(state, counts): (&OutputState, &TaskTotals)| {
            let contrasts = state.sample().map(|sample| {
                counts.sample.iter().for_each(|(channel, values)| sample.extend(*channel, values));
                sample.into_contrasts()
            });
            OutputResult { contrasts: contrasts.unwrap_or_default(), totals: counts.totals.clone() }
        };
        Outcome(self.output_states.iter().zip(&sum.task_totals).map(stored).collect())
    }

    /// Fails if the write has been stopped. A task may touch files only while it holds the returned guard.
    pub(super) fn enter(&self) -> Result<RwLockReadGuard<'_, ()>> {
        let running = self.local.running.read();
        self.local.workers.check().map(|()| running)
    }

    /// Stops this process's tasks, and waits until they have closed their files.
    pub(super) fn stop(&self) {
        self.local.workers.stop();
        drop(self.local.running.write());
        let _ = self.wait_for_uploads();
    }

    /// Waits until the files of this process's tasks are uploaded.
    pub(super) fn wait_for_uploads(&self) -> Result<()> {
        self.local.memory.get().map_or(Ok(()), |memory| memory.uploads.wait())
    }
}

/// The stored files and contrast windows of each output, from [`Worker::conclude`]. It holds no pixels.
#[derive(Serialize, Deserialize)]
pub struct Outcome(pub(super) Vec<OutputResult>);

/// Stores the chunks that this task owns, and packs everything else into fragments for other tasks.
struct Router<'a> {
    this_task: Owner,
    routes: Routes<'a>,
    files: &'a dyn ChunkSink,
    buffer_pool: &'a FragmentBuffers,
    fragments: Mutex<BTreeMap<Owner, Fragment>>,
}

impl Relay for Router<'_> {
    fn owns_cell(&self, level: usize, cell: &Region) -> bool {
        self.routes.cell_owner(level, cell) == self.this_task
    }

    fn send(&self, level: usize, cell: &Region, part: &Region, view: &View) {
        let mut pixels = self.buffer_pool.take(part.volume() * view.dtype().size());
        view.runs().for_each(|run| pixels.extend_from_slice(run));
        let piece = Piece { level, region: part.clone(), pixels };
        self.fragments.lock().entry(self.routes.cell_owner(level, cell)).or_default().pieces.push(piece);
    }
}

impl ChunkSink for Router<'_> {
    fn wants(&self, level: usize, index: &[usize]) -> bool {
        self.files.wants(level, index)
    }

    fn flush(&self) -> Result<()> {
        self.files.flush()
    }

    fn store(&self, level: usize, index: &[usize], encoded: Option<&[u8]>) -> Result<()> {
        let Some(owner) = self.routes.shard_owner(level, index).filter(|&owner| owner != self.this_task)
        else {
            return self.files.store(level, index, encoded);
        };
        let chunk = EncodedChunk { level, index: index.into(), encoded: encoded.map(Vec::from) };
        self.fragments.lock().entry(owner).or_default().chunks.push(chunk);
        Ok(())
    }
}
