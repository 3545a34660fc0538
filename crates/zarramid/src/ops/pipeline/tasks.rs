//! The units of a pipeline as tasks for an outside scheduler, which passes [`Parcel`]s of pixels between them.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::graph::Graph;
use super::store::{KeptPixels, PixelStore};
use super::units::Units;
use crate::base::{Buffer, DType, Error, Limits, OTHER_VERSION, Region, Result, View, refuse};
use crate::formats::{Inputs, Reader, Receiver, Source, read_checked};
use crate::ops::slice::read_into;
use crate::storage::{Address, Location, SpillFile};

/// A task of a reduction takes about this much of its input.
const SLAB_BYTES: usize = 32 << 20;

/// Reads of some lazy sources, planned as tasks so that each block of each of their steps is computed once.
///
/// Make one from the same sources in every process. [`plan`](Self::plan) lists the tasks in one of them, and
/// [`run`](Self::run) and [`read`](Self::read) carry a task out in any.
pub struct PipelineTasks<'a> {
    graph: Graph<'a>,
    hash: u64,
    store: PixelStore,
}

/// One task of [`PipelineTasks`].
pub struct PipelineTask {
    /// What to do, as text for [`PipelineTasks::run`] or [`PipelineTasks::read`].
    pub work: String,
    /// The parcels that it needs, each as the number of a task and its index among that task's parcels.
    pub needs: Vec<(usize, usize)>,
    /// The number of parcels that it returns.
    pub parcels: usize,
    /// If it takes a block of an external source: that source's number, and the block.
    pub block: Option<(usize, Region)>,
}

#[derive(Serialize, Deserialize)]
struct Work {
    node: usize,
    /// The hash of the graph, which another process must find too.
    graph: u64,
    /// The regions of the node to make.
    parts: Vec<Region>,
    /// For a reduction, the slab to add to each of `parts`.
    slabs: Vec<Region>,
    /// The region of each parcel. There is none if the result is a reduction's state, or is not passed on.
    parcels: Vec<Region>,
}

/// Pixels that one [`PipelineTask`] passes to another.
pub struct Parcel {
    node: usize,
    /// Whether the pieces are the bytes of a reduction's state, one for each part.
    is_state: bool,
    pieces: Vec<KeptPixels>,
}

/// The tasks that are planned so far.
#[derive(Default)]
struct TaskList {
    tasks: Vec<(Work, PipelineTask)>,
    /// By node, each read that a task makes of it.
    reads: HashMap<usize, Vec<(usize, Region)>>,
}

impl<'a> PipelineTasks<'a> {
    /// Parcels beyond half the memory of `limits` go to a file in `temp_dir`. Without limits, the scheduler must see to that.
    pub fn new(
        sources: Vec<Arc<dyn Source + 'a>>,
        limits: Option<Limits>,
        temp_dir: Option<&Address>,
    ) -> Result<Self> {
        let folder = temp_dir.map(Location::new).transpose()?;
        let folder =
            folder.as_ref().and_then(Location::local_path).map_or_else(std::env::temp_dir, Into::into);
        let store = PixelStore::new(limits.map_or(usize::MAX, |it| it.budget() / 2), SpillFile::new(folder));
        let (graph, mut hasher) = (Graph::new(sources, true), XxHash64::with_seed(0));
        for (number, node) in graph.nodes.iter().enumerate() {
            let info = graph.source(number).info();
            (&node.inputs, &info.shape, &info.block, info.dtype.name()).hash(&mut hasher);
        }
        Ok(Self { graph, hash: hasher.finish(), store })
    }

    /// Returns the tasks. The first ones are the `reads`, each a region of the source with a number.
    ///
    /// The blocks of the `external` sources are not read, but given to [`run`](Self::run) by the scheduler.
    pub fn plan(&self, reads: Vec<(usize, Region)>, external: &[Arc<dyn Source + 'a>]) -> Vec<PipelineTask> {
        let (graph, mut list) = (&self.graph, TaskList::default());
        let numbers = graph.find(external).into_iter().zip(0..);
        let external: HashMap<_, _> = numbers.filter_map(|(node, number)| Some((node?, number))).collect();
        for (root, region) in reads {
            let task = self.add_task(&mut list, graph.roots[root], vec![region.clone()]);
            list.reads.entry(graph.roots[root]).or_default().push((task, region));
        }
        for node in (0..graph.nodes.len()).rev() {
            let mut by_unit = BTreeMap::<_, Vec<_>>::new();
            for (task, region) in list.reads.remove(&node).unwrap_or_default() {
                let Some(units) = &graph.nodes[node].units else {
                    self.add_needs(&mut list, task, node, &[region]);
                    continue;
                };
                self.add_needs(&mut list, task, node, &units.gaps(&region));
                units
                    .touching(&region)
                    .into_iter()
                    .for_each(|it| by_unit.entry(it).or_default().push((task, region.clone())));
            }
            for (unit, reads) in by_unit {
                let units = graph.nodes[node].units.as_ref().expect("only a node with units has any");
                // A task can decode stored pixels itself, if nobody else wants them.
                if reads.len() > 1 || graph.step(node).is_some() || external.contains_key(&node) {
                    self.add_unit(&mut list, (node, units, unit), reads, external.get(&node).copied());
                }
            }
        }
        let finished = |(work, task): (Work, _)| PipelineTask { work: crate::base::serialize(&work), ..task };
        list.tasks.into_iter().map(finished).collect()
    }

    fn add_task(&self, list: &mut TaskList, node: usize, parts: Vec<Region>) -> usize {
        let work = Work { node, graph: self.hash, parts, slabs: Vec::new(), parcels: Vec::new() };
        list.tasks
            .push((work, PipelineTask { work: String::new(), needs: Vec::new(), parcels: 1, block: None }));
        list.tasks.len() - 1
    }

    /// Notes the reads that `task` makes of the inputs of `node`, to get these `regions` of it.
    fn add_needs(&self, list: &mut TaskList, task: usize, node: usize, regions: &[Region]) {
        for (input, region) in self.graph.step(node).into_iter().flat_map(|step| step.needs(regions)) {
            list.reads.entry(self.graph.nodes[node].inputs[input]).or_default().push((task, region));
        }
    }

    /// Adds the task that makes a unit, and a parcel for each task that `reads` some of it.
    fn add_unit(
        &self,
        list: &mut TaskList,
        (node, units, unit): (usize, &Units, usize),
        mut reads: Vec<(usize, Region)>,
        external: Option<usize>,
    ) {
        let parts = units.parts(unit, &Vec::from_iter(reads.iter().map(|(_, region)| region.clone())));
        let mut task = self.add_task(list, node, parts.clone());
        match self.graph.reduction(node) {
            None => self.add_needs(list, task, node, &parts),
            Some(reduction) => {
                let slabs =
                    Vec::from_iter(parts.iter().map(|part| reduction.slabs(part, SLAB_BYTES / parts.len())));
                let count = slabs.iter().map(Vec::len).max().unwrap_or(0);
                for number in 0..count {
                    if number > 0 {
                        let earlier = std::mem::replace(&mut task, self.add_task(list, node, parts.clone()));
                        list.tasks[task].1.needs.push((earlier, 0));
                    }
                    // A part whose slabs have run out gets an empty one.
                    let own = slabs
                        .iter()
                        .map(|all| all.get(number).cloned().unwrap_or_else(|| Region::whole(&[0])));
                    list.tasks[task].0.slabs = own.collect();
                    let needs = list.tasks[task].0.slabs.iter().filter(|slab| !slab.is_empty());
                    let input = list.reads.entry(self.graph.nodes[node].inputs[0]).or_default();
                    input.extend(needs.map(|slab| (task, slab.clone())));
                }
            }
        }
        reads.sort_by_key(|(reader, _)| *reader);
        let boxes = units.boxes(unit);
        for own in reads.chunk_by(|a, b| a.0 == b.0) {
            let hull = own.iter().flat_map(|(_, region)| region.clip(&boxes)).reduce(|a, b| a.hull(&b));
            let index = list.tasks[task].0.parcels.len();
            list.tasks[own[0].0].1.needs.push((task, index));
            list.tasks[task].0.parcels.extend(hull);
        }
        let (work, planned) = &mut list.tasks[task];
        (planned.parcels, planned.block) =
            (work.parcels.len(), external.map(|number| (number, boxes[0].clone())));
    }

    fn parse(&self, work: &str) -> Result<Work> {
        let work: Work = crate::base::deserialize(work)?;
        if work.graph != self.hash {
            refuse!(
                "a worker sees another source than the process that started the job. Check that both read the same files"
            );
        }
        Ok(work)
    }

    /// Runs a task that is not one of the reads, and returns its parcels. `block` has the pixels of its block, if any.
    pub fn run(
        &self,
        work: &str,
        parcels: &[&Parcel],
        block: Option<(&Region, &View)>,
    ) -> Result<Vec<Parcel>> {
        let Work { node, parts, slabs, parcels: regions, .. } = self.parse(work)?;
        let (info, received) = (self.graph.source(node).info(), &Received { graph: &self.graph, parcels });
        let mut made =
            Vec::from_iter(regions.iter().map(|_| Parcel { node, is_state: false, pieces: Vec::new() }));
        let mut pack = |piece: &Region, pixels: &View| {
            for (parcel, region) in made.iter_mut().zip(&regions).filter(|(_, region)| region.touches(piece))
            {
                let part = region.intersect(piece);
                parcel.pieces.push(self.store.keep(part.clone(), &pixels.part(&part.relative_to(piece)))?);
            }
            Ok(())
        };
        if let Some((region, pixels)) = block {
            let (shape, dtype) = (&info.shape, info.dtype);
            if (pixels.shape(), pixels.dtype()) != (region.shape(), dtype) {
                refuse!(
                    info.origin,
                    "it is {dtype} of shape {shape:?}, but its block at {region} is {} of shape {:?}. Correct the source",
                    pixels.dtype(),
                    pixels.shape()
                );
            }
            pack(region, pixels)?;
        } else if let Some(reduction) = self.graph.reduction(node) {
            let (mut input, mut states) = (received.reader(self.graph.nodes[node].inputs[0]), Vec::new());
            let earlier = parcels.iter().find(|parcel| parcel.is_state);
            for (number, (part, slab)) in parts.iter().zip(&slabs).enumerate() {
                let mut state = Buffer::default();
                earlier.iter().try_for_each(|parcel| copy_all(&parcel.pieces[number], &mut state))?;
                (!slab.is_empty()).then(|| reduction.add(&mut state, slab, &mut *input)).transpose()?;
                if regions.is_empty() {
                    let len = [state.len()];
                    states.push(
                        self.store.keep(Region::whole(&len), &View::dense(&state, DType::UInt8, &len))?,
                    );
                } else {
                    pack(part, &reduction.finish(&mut state, part)?)?;
                }
            }
            made.extend(regions.is_empty().then_some(Parcel { node, is_state: true, pieces: states }));
        } else {
            let mut reader = received.own_reader(node);
            parts.iter().try_for_each(|part| read_checked(&mut *reader, info, part, &mut pack))?;
        }
        Ok(made)
    }

    /// Runs one of the reads, and writes its pixels to `out`, little-endian and in C order.
    pub fn read(&self, work: &str, parcels: &[&Parcel], out: &mut [u8]) -> Result<()> {
        let (Work { node, parts, .. }, received) =
            (self.parse(work)?, Received { graph: &self.graph, parcels });
        read_into(&mut *received.reader(node), self.graph.source(node).info(), &parts[0], out)
    }
}

fn copy_all(kept: &KeptPixels, into: &mut Buffer) -> Result<()> {
    kept.read(&kept.region, &mut Buffer::default(), &mut |_, pixels| {
        pixels.copied_to(into);
        Ok(())
    })
}

/// The parcels of one task.
struct Received<'t, 'a> {
    graph: &'t Graph<'a>,
    parcels: &'t [&'t Parcel],
}

impl Received<'_, '_> {
    fn reader(&self, node: usize) -> Box<dyn Reader + '_> {
        let own = self.parcels.iter().filter(|parcel| parcel.node == node && !parcel.is_state);
        Box::new(ParcelReader {
            received: self,
            node,
            pieces: own.flat_map(|it| &it.pieces).collect(),
            own: None,
        })
    }

    fn own_reader(&self, node: usize) -> Box<dyn Reader + '_> {
        let Some(step) = self.graph.step(node) else { return self.graph.source(node).reader() };
        step.reader_of(Inputs::new(Arc::new(move |input| self.reader(self.graph.nodes[node].inputs[input]))))
    }
}

/// Reads a node from parcels, and makes whatever they don't hold.
struct ParcelReader<'r, 't, 'a> {
    received: &'r Received<'t, 'a>,
    node: usize,
    pieces: Vec<&'r KeptPixels>,
    own: Option<Box<dyn Reader + 'r>>,
}

impl Reader for ParcelReader<'_, '_, '_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (pieces, mut loaded) =
            (self.pieces.iter().filter(|piece| piece.region.touches(region)), Buffer::default());
        pieces.clone().try_for_each(|piece| piece.read(region, &mut loaded, receive))?;
        for rest in region.clone().without_all(pieces.map(|piece| &piece.region)) {
            self.own.get_or_insert_with(|| self.received.own_reader(self.node)).read(&rest, receive)?;
        }
        Ok(())
    }
}

/// A [`Parcel`] on its way to another process: its node, whether it is a state, and its pieces.
type PackedParcel = (usize, bool, Vec<(Region, DType, serde_bytes::ByteBuf)>);

impl Parcel {
    /// Returns the bytes of memory that it takes.
    pub fn size(&self) -> usize {
        self.pieces.iter().map(KeptPixels::bytes_in_memory).sum()
    }

    /// Packs it for another process.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut buffer = Buffer::default();
        let pack = |piece: &KeptPixels| {
            copy_all(piece, &mut buffer).map(|()| (piece.region.clone(), piece.dtype, buffer.to_vec().into()))
        };
        let packed: PackedParcel =
            (self.node, self.is_state, self.pieces.iter().map(pack).collect::<Result<_>>()?);
        Ok(postcard::to_allocvec(&packed).expect("memory takes any bytes"))
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (node, is_state, pieces): PackedParcel =
            postcard::from_bytes(bytes).map_err(|_| Error::invalid(OTHER_VERSION))?;
        let store = PixelStore::new(usize::MAX, SpillFile::new(std::env::temp_dir()));
        let unpack = |(region, dtype, bytes): (Region, _, serde_bytes::ByteBuf)| {
            store.keep(region.clone(), &View::new(&bytes, dtype, &region.shape)?)
        };
        Ok(Self { node, is_state, pieces: pieces.into_iter().map(unpack).collect::<Result<_>>()? })
    }
}
