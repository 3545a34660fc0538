//! Running one task, in any process that sees the destination.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

use super::block_checksum::claim;
use super::fragment::{Chunk, Fragment, Piece, Spares, Tally};
use super::output_state::OutputState;
use super::routes::{Owner, Routes};
use super::tasks::TaskId;
use crate::base::{Region, Result, Vectors, View, Workers, refuse};
use crate::formats::{InMemory, Source, Transposed};
use crate::ops::FloatLabels;
use crate::pyramid::cascade::{Cascade, ChunkSink, FileTarget, Files, Memory, Relay, Sample, Tools};
use crate::pyramid::resources::Resources;
use crate::pyramid::resume::ReadBack;
use crate::pyramid::run::Stored;
use crate::zarr::{Description, StagingDir};

/// All that tasks need to know of a write. Those in one process share it, and with it their buffers.
#[derive(Serialize, Deserialize)]
pub struct Worker {
    pub(super) site: StagingDir,
    pub(super) lanes: Vec<OutputState>,
    pub(super) resources: Resources,
    pub(super) sync: bool,
    /// Whether the scheduler may compute a block more than once.
    pub(super) may_repeat: bool,
    #[serde(skip)]
    pub(super) local: Local,
}

/// What a worker has in one process.
#[derive(Default)]
pub(super) struct Local {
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
        parcels: &[&Fragment],
    ) -> Result<Vec<Fragment>> {
        let (_running, workers) = (self.enter()?, &self.local.workers);
        // The check costs a request. With global locks, the process that holds the lock is stopped by losing it.
        if self.may_repeat || !self.site.node.capabilities().global_locks {
            self.site.check()?;
        }
        let (output, lane, me) = (id.0, &self.lanes[id.0], Owner::of(id));
        let (memory, sample) =
            (self.local.memory.get_or_init(|| self.resources.memory(&self.site)), lane.sample());
        let files = Files::new(
            &lane.pyramid,
            FileTarget { site: &self.site, output, write_back: self.sync, finished: lane.finished.as_ref() },
            memory,
        );
        let post = Post {
            me,
            routes: lane.routes(),
            files: &files,
            spares: &self.local.spares,
            parcels: Mutex::default(),
        };
        let tools = Tools {
            sink: &post,
            relay: Some(&post),
            sample: sample.as_ref(),
            memory,
            workers,
            vectors: Vectors::detect(),
        };
        let cascade = Cascade::new(&lane.pyramid, tools);

        cascade.logging(|| match me {
            Owner::Block(number) => self.feed(output, number, block, &cascade),
            _ => self.gather(lane, parcels, &cascade, &files),
        })?;
        assert!(cascade.is_drained() && files.is_drained(), "task {id:?} lacks some of its parcels");
        drop(cascade);
        if self.may_repeat {
            self.wait_for_uploads()?;
        }

        let mut posted = post.parcels.into_inner();
        let mut handed: Vec<Fragment> =
            receivers.iter().map(|&to| posted.remove(&Owner::of(to)).unwrap_or_default()).collect();
        assert!(posted.is_empty(), "task {id:?} has parcels for others than its receivers");
        handed.resize_with(handed.len().max(1), Fragment::default);
        let values = sample.into_iter().flat_map(Sample::into_values).enumerate();
        let sample = values.filter(|(_, values)| !values.is_empty()).collect();
        handed.iter_mut().for_each(|parcel| parcel.home = Arc::downgrade(&self.local.spares));
        handed[0].tallies = std::mem::take(&mut Fragment::sum(parcels).tallies);
        handed[0].add(output, Tally { totals: files.totals(), sample });
        Ok(handed)
    }

    /// Fails unless `pixels` are those of the first attempt at the block that the task `id` stores.
    ///
    /// A task of labels calls it with their image's block, so that the two never come from different attempts.
    pub fn confirm(&self, id: TaskId, pixels: &View) -> Result<()> {
        let (_running, Owner::Block(number)) = (self.enter()?, Owner::of(id)) else { return Ok(()) };
        self.site.check()?;
        self.claim(id.0, number, Some(pixels))
    }

    fn claim(&self, output: usize, number: usize, pixels: Option<&View>) -> Result<()> {
        let lane = &self.lanes[output];
        pixels.iter().try_for_each(|pixels| lane.check(number, pixels))?;
        if self.may_repeat && !claim(&self.site, output, number, pixels)? {
            refuse!(
                lane.origin,
                "the block at {} was computed again, as happens when a worker is lost, and came out differently. \
The levels would not fit together. Make the computation repeatable (seed it), or run it again",
                lane.block(number).region
            );
        }
        Ok(())
    }

    /// Feeds a block to the cascade: the given pixels, or else the finished files that hold it.
    fn feed(&self, output: usize, number: usize, pixels: Option<View>, cascade: &Cascade) -> Result<()> {
        let (lane, region) = (&self.lanes[output], self.lanes[output].blocks.region(number));
        let read_back = lane
            .finished
            .as_ref()
            .map(|finished| ReadBack::new(&lane.pyramid.levels[0], &self.site, finished));
        let read_back = read_back.transpose()?;
        self.claim(output, number, pixels.as_ref())?;
        if let Some(pixels) = pixels {
            let block =
                Transposed::new(InMemory::new(pixels), lane.origins.iter().copied(), Description::default());
            let is_converted = lane.dtype.is_float() && !lane.pyramid.levels[0].layout.dtype.is_float();
            let block: &dyn Source = if is_converted { &FloatLabels::new(&block) } else { &block };
            block.reader().read(&Region::whole(region.shape()), &mut |piece, pixels| {
                let piece = piece.placed_in(&region);
                read_back.iter().try_for_each(|read_back| read_back.check(&lane.origin, &piece, pixels))?;
                cascade.feed(&piece, pixels)
            })?;
        } else {
            let read_back = read_back.expect("only a finished block comes without pixels");
            read_back.reader().read(&region, &mut |piece, pixels| cascade.feed(piece, pixels))?;
        }
        self.local.workers.advance(region.volume() * lane.dtype.size());
        Ok(())
    }

    fn gather(
        &self,
        lane: &OutputState,
        parcels: &[&Fragment],
        cascade: &Cascade,
        files: &Files,
    ) -> Result<()> {
        // In their stored order, chunks go straight to the file.
        let mut chunks = Vec::from_iter(parcels.iter().flat_map(|parcel| &parcel.chunks));
        chunks.sort_unstable_by_key(|chunk| (chunk.level, &chunk.index));
        chunks
            .iter()
            .try_for_each(|chunk| files.store(chunk.level, &chunk.index, chunk.encoded.as_deref()))?;
        // Cell by cell, so that few are assembled at a time.
        let mut pieces = Vec::from_iter(parcels.iter().flat_map(|parcel| &parcel.pieces));
        pieces.sort_by_cached_key(|piece| {
            (piece.level, lane.pyramid.levels[piece.level].cells().touching(&piece.region).start)
        });
        for Piece { level, region, pixels } in pieces {
            self.local.workers.check()?;
            cascade.receive(
                *level,
                region,
                &View::dense(pixels, lane.pyramid.levels[0].layout.dtype.numeric(), region.shape()),
            )?;
        }
        Ok(())
    }

    /// Turns the sum of all final parcels into what the commit needs, which holds no pixels.
    pub fn conclude(&self, sum: &Fragment) -> Outcome {
        let stored = |(lane, tally): (&OutputState, &Tally)| {
            let contrasts = lane.sample().map(|sample| {
                tally.sample.iter().for_each(|(channel, values)| sample.extend(*channel, values));
                sample.into_contrasts()
            });
            Stored { contrasts: contrasts.unwrap_or_default(), totals: tally.totals.clone() }
        };
        Outcome(self.lanes.iter().zip(&sum.tallies).map(stored).collect())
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
pub struct Outcome(pub(super) Vec<Stored>);

/// Stores what is this task's own, and packs the rest for its owners.
struct Post<'a> {
    me: Owner,
    routes: Routes<'a>,
    files: &'a dyn ChunkSink,
    spares: &'a Spares,
    parcels: Mutex<BTreeMap<Owner, Fragment>>,
}

impl Relay for Post<'_> {
    fn is_own(&self, level: usize, cell: &Region) -> bool {
        self.routes.cell_owner(level, cell) == self.me
    }

    fn take(&self, level: usize, cell: &Region, part: &Region, view: &View) {
        let mut pixels = self.spares.take(part.volume() * view.dtype().size());
        view.runs().for_each(|run| pixels.extend_from_slice(run));
        let piece = Piece { level, region: part.clone(), pixels };
        self.parcels.lock().entry(self.routes.cell_owner(level, cell)).or_default().pieces.push(piece);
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
        self.parcels.lock().entry(owner).or_default().chunks.push(chunk);
        Ok(())
    }
}
