//! Running one task, in any process that sees the destination.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::blocks::Blocks;
use super::claim::claim;
use super::parcel::{Chunk, Parcel, Piece, Tally};
use super::routes::{Owner, Routes};
use super::tasks::{Block, TaskId};
use crate::commit::Site;
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::grid::{Region, volume};
use crate::ngff::Description;
use crate::pixel::{DType, View};
use crate::runtime::Crew;
use crate::simd::Vectors;
use crate::source::{Arranged, InMemory, Source};
use crate::write::cascade::{Cascade, ChunkSink, Files, Memory, Relay, Sample, Tools};
use crate::write::plan::{Display, Pyramid};
use crate::write::resources::Resources;
use crate::write::run::Stored;

/// One output, and the source that it is made from.
#[derive(Serialize, Deserialize)]
pub(super) struct Lane {
    pub pyramid: Pyramid,
    /// With the axes in the stored order.
    pub blocks: Blocks,
    /// The source's name, type and number of axes, and for each stored axis the source's.
    pub origin: String,
    pub dtype: DType,
    pub rank: usize,
    pub origins: Vec<Option<usize>>,
    pub display: Option<Display>,
    pub gather_bytes: usize,
}

impl Lane {
    pub fn routes(&self) -> Routes<'_> {
        Routes::new(&self.pyramid, &self.blocks, self.gather_bytes)
    }

    pub fn block(&self, number: usize) -> Block {
        let (index, ranges) =
            (self.blocks.index(number), Vec::from_iter(self.blocks.region(number).ranges()));
        let stored = (0..self.rank).map(|own| self.origins.iter().position(|&origin| origin == Some(own)));
        Block {
            index: stored.clone().map(|axis| axis.map_or(0, |axis| index[axis])).collect(),
            region: stored.map(|axis| axis.map_or(0..1, |axis| ranges[axis].clone())).collect(),
        }
    }

    fn sample(&self) -> Option<Sample> {
        self.display.as_ref().map(|display| Sample::new(&self.pyramid.levels[0].layout, display.channel_axis))
    }

    /// Refuses pixels that aren't what the source said that this block would be.
    fn check(&self, number: usize, pixels: &View) -> Result<()> {
        let Block { region, .. } = self.block(number);
        let (kind, problem) = if pixels.shape() != region.shape() {
            (
                ErrorKind::Invalid,
                format!(
                    "has shape {:?}, not {:?}. Return that shape, or declare the chunks that it has",
                    pixels.shape(),
                    region.shape()
                ),
            )
        } else if pixels.dtype() != self.dtype {
            (
                ErrorKind::Type,
                format!(
                    "is {}, not {}. Return that type, or declare the dtype that it has",
                    pixels.dtype(),
                    self.dtype
                ),
            )
        } else {
            return Ok(());
        };
        Err(Error::new(kind, format!("the block at {region} {problem}")).about(&self.origin))
    }
}

/// All that tasks need to know of a write. Those in one process share it, and with it their buffers.
#[derive(Serialize, Deserialize)]
pub struct Worker {
    pub(super) site: Site,
    pub(super) lanes: Vec<Lane>,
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
    pub crew: Crew,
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
        parcels: &[&Parcel],
    ) -> Result<Vec<Parcel>> {
        let (_running, crew) = (self.local.running.read(), &self.local.crew);
        crew.check()?;
        self.site.check()?;
        let (output, lane, me) = (id.0, &self.lanes[id.0], Owner::of(id));
        let (memory, sample) =
            (self.local.memory.get_or_init(|| self.resources.memory(&self.site)), lane.sample());
        let files = Files::new(&lane.pyramid, &self.site, self.sync, memory);
        let post = Post { me, routes: lane.routes(), files: &files, parcels: Mutex::default() };
        let tools = Tools {
            sink: &post,
            relay: Some(&post),
            sample: sample.as_ref(),
            memory,
            crew,
            vectors: Vectors::detect(),
        };
        let cascade = Cascade::new(&lane.pyramid, tools);

        if let (Owner::Block(number), Some(pixels)) = (me, block) {
            self.feed(output, number, pixels, &cascade)?;
        }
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
            crew.check()?;
            cascade.receive(*level, region, &View::dense(pixels, lane.dtype.numeric(), region.shape()))?;
        }
        assert!(cascade.is_drained() && files.is_drained(), "task {id:?} lacks some of its parcels");
        drop(cascade);

        let mut posted = post.parcels.into_inner();
        let mut handed: Vec<Parcel> =
            receivers.iter().map(|&to| posted.remove(&Owner::of(to)).unwrap_or_default()).collect();
        assert!(posted.is_empty(), "task {id:?} has parcels for others than its receivers");
        handed.resize_with(handed.len().max(1), Parcel::default);
        let values = sample.into_iter().flat_map(Sample::into_values).enumerate();
        let ((files, bytes), sample) =
            (files.totals(), values.filter(|(_, values)| !values.is_empty()).collect());
        handed[0].tallies = Parcel::sum(parcels).tallies;
        handed[0].add(output, Tally { files, bytes, sample });
        Ok(handed)
    }

    fn feed(&self, output: usize, number: usize, pixels: View, cascade: &Cascade) -> Result<()> {
        let lane = &self.lanes[output];
        lane.check(number, &pixels)?;
        if self.may_repeat && !claim(&self.site, output, number, &pixels)? {
            refuse!(
                "{}: the block at {} was computed again, as happens when a worker is lost, and came out differently. \
                 The levels would not fit together. Make the computation repeatable (seed it), or run it again",
                lane.origin,
                lane.block(number).region
            );
        }
        let (region, bytes) = (lane.blocks.region(number), volume(pixels.shape()) * lane.dtype.size());
        let block =
            Arranged::new(InMemory::new(pixels), lane.origins.iter().copied(), Description::default());
        block.reader().read(&Region::whole(region.shape()), &mut |piece, pixels| {
            cascade.feed(&piece.placed_in(&region), pixels)
        })?;
        self.local.crew.advance(bytes);
        Ok(())
    }

    /// Turns the sum of all final parcels into what the commit needs, which holds no pixels.
    pub fn conclude(&self, sum: &Parcel) -> Outcome {
        let stored = |(lane, tally): (&Lane, &Tally)| {
            let contrasts = lane.sample().map(|sample| {
                tally.sample.iter().for_each(|(channel, values)| sample.extend(*channel, values));
                sample.into_contrasts()
            });
            Stored { contrasts: contrasts.unwrap_or_default(), files: tally.files, bytes: tally.bytes }
        };
        Outcome(self.lanes.iter().zip(&sum.tallies).map(stored).collect())
    }

    /// Stops this process's tasks, and waits until they have let go of their files.
    pub(super) fn stop(&self) {
        self.local.crew.stop();
        drop(self.local.running.write());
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
    parcels: Mutex<BTreeMap<Owner, Parcel>>,
}

impl Relay for Post<'_> {
    fn is_own(&self, level: usize, cell: &Region) -> bool {
        self.routes.cell_owner(level, cell) == self.me
    }

    fn take(&self, level: usize, cell: &Region, part: &Region, view: &View) {
        let mut pixels = Vec::with_capacity(part.volume() * view.dtype().size());
        view.runs().for_each(|run| pixels.extend_from_slice(run));
        let piece = Piece { level, region: part.clone(), pixels };
        self.parcels.lock().entry(self.routes.cell_owner(level, cell)).or_default().pieces.push(piece);
    }
}

impl ChunkSink for Post<'_> {
    fn store(&self, level: usize, index: &[usize], encoded: Option<&[u8]>) -> Result<()> {
        let Some(owner) = self.routes.shard_owner(level, index).filter(|&owner| owner != self.me) else {
            return self.files.store(level, index, encoded);
        };
        let chunk = Chunk { level, index: index.into(), encoded: encoded.map(Vec::from) };
        self.parcels.lock().entry(owner).or_default().chunks.push(chunk);
        Ok(())
    }
}
