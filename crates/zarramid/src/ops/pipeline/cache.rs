//! Readers that share the units of every step between the engine's threads.
//!
//! The first read of a unit computes it, and keeps the parts that other reads will ask for. A count of those reads'
//! pixels says when a part can go. A read that was not foreseen computes the unit again, so the counts only ever
//! affect speed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rangemap::RangeSet;

use super::demand::{Demand, Wanted};
use super::graph::Graph;
use super::store::{KeptPixels, PixelStore};
use super::units::Units;
use crate::base::{Buffer, Dims, ErrorKind, Region, Result, idle_threads};
use crate::formats::{Inputs, Reader, Receiver, SharedSource, read_checked};

/// A unit is freed in at most this many sections, or in sections of this many pixels if it is huge.
const MAX_SECTIONS: usize = 256;
const SECTION_PIXELS: usize = 1 << 15;

/// One pass over some sources, called roots, and the pixels that wait between their steps.
pub(crate) struct PipelinePass<'a> {
    demand: Demand<'a>,
    store: PixelStore,
    /// One for each node.
    caches: Vec<Mutex<UnitCache>>,
    /// The lowest depth of a step that shares its work with idle threads.
    shared_depth: usize,
}

#[derive(Default)]
struct UnitCache {
    /// The units that are being computed, or have parts left. A unit is `None` until it is computed.
    open: HashMap<usize, Arc<Mutex<Option<KeptUnit>>>>,
    computed: RangeSet<usize>,
}

impl<'a> PipelinePass<'a> {
    /// Takes each root with what will be read of it. `cuts_roots` says whether those reads may cut through blocks.
    pub fn new(roots: Vec<(SharedSource<'a>, Wanted<'a>)>, cuts_roots: bool, store: PixelStore) -> Self {
        let (sources, wanted) = roots.into_iter().unzip();
        let graph = Graph::new(sources, cuts_roots);
        let caches = graph.nodes.iter().map(|_| Mutex::default()).collect();
        let reductions = (0..graph.nodes.len()).filter(|&node| graph.reduction(node).is_some());
        let shared_depth = reductions.map(|node| graph.source(node).info().depth).min().unwrap_or(usize::MAX);
        Self { demand: Demand::new(graph, wanted), store, caches, shared_depth }
    }

    /// Returns a reader of a root for one thread.
    pub fn reader(&self, root: usize) -> Box<dyn Reader + '_> {
        Box::new(RootReader(self.node_reader(self.demand.graph.roots[root])))
    }

    fn node_reader(&self, node: usize) -> Box<dyn Reader + '_> {
        let Some(units) = &self.demand.graph.nodes[node].units else { return self.own_reader(node) };
        Box::new(UnitReader { pipeline: self, node, units, own: None, loaded: Buffer::default() })
    }

    /// Returns a reader that makes the pixels of a node, and doesn't look for them in its cache.
    fn own_reader(&self, node: usize) -> Box<dyn Reader + '_> {
        let graph = &self.demand.graph;
        let Some(step) = graph.step(node) else { return graph.source(node).reader() };
        step.reader_of(Inputs::new(Arc::new(move |input| self.node_reader(graph.nodes[node].inputs[input]))))
    }

    #[cfg(test)]
    pub(super) fn is_drained(&self) -> bool {
        self.caches.iter().all(|cache| cache.lock().open.is_empty())
    }

    /// Whether `root` needs units that an earlier root needs too.
    pub fn follows_earlier_root(&self, root: usize) -> bool {
        self.demand.graph.follows_earlier_root(root)
    }

    /// Whether every unit that `regions` of `root` have in common with earlier roots has been computed.
    pub fn is_ready(&self, root: usize, regions: &[Region]) -> bool {
        let (graph, mut seen) = (&self.demand.graph, HashSet::new());
        let wanted = regions.iter().flat_map(&self.demand.wanted[root]);
        let mut reads = Vec::from_iter(wanted.map(|region| (graph.roots[root], region)));
        while let Some((number, region)) = reads.pop() {
            let (node, mut made) = (&graph.nodes[number], vec![vec![region.clone()]]);
            if let Some(units) = &node.units {
                made = vec![units.gaps(&region)];
                for unit in units.touching(&region) {
                    if self.caches[number].lock().computed.contains(&unit) || !seen.insert((number, unit)) {
                        continue;
                    }
                    if node.first_root < root {
                        return false;
                    }
                    made.push(self.demand.parts(number, units, unit).to_vec());
                }
            }
            let needs =
                graph.step(number).into_iter().flat_map(|step| made.iter().flat_map(|it| step.needs(it)));
            reads.extend(needs.map(|(input, region)| (node.inputs[input], region)));
        }
        true
    }
}

struct RootReader<'p>(Box<dyn Reader + 'p>);

impl Reader for RootReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        idle_threads::while_reading(|| self.0.read(region, receive))
    }
}

struct UnitReader<'p, 'a> {
    pipeline: &'p PipelinePass<'a>,
    node: usize,
    units: &'p Units,
    /// Opened only when this thread first has to compute a unit.
    own: Option<Box<dyn Reader + 'p>>,
    loaded: Buffer,
}

impl Reader for UnitReader<'_, '_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        // Units that other threads are computing come last, so that this one has work meanwhile.
        let mut busy = Vec::new();
        for unit in self.units.touching(region) {
            if !self.read_unit(unit, region, false, receive)? {
                busy.push(unit);
            }
        }
        self.units.gaps(region).iter().try_for_each(|gap| self.read_own(gap, receive))?;
        busy.into_iter().try_for_each(|unit| self.read_unit(unit, region, true, receive).map(drop))
    }
}

impl UnitReader<'_, '_> {
    fn read_own(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let Self { pipeline, node, .. } = *self;
        let own = self.own.get_or_insert_with(|| pipeline.own_reader(node));
        read_checked(&mut **own, pipeline.demand.graph.source(node).info(), region, receive)
    }

    /// Reads the part of `region` that lies in `unit`. Without `waits`, returns false if another thread has the unit.
    fn read_unit(
        &mut self,
        unit: usize,
        region: &Region,
        waits: bool,
        receive: &mut Receiver,
    ) -> Result<bool> {
        let (cache, asked) = (&self.pipeline.caches[self.node], region.clip(self.units.boxes(unit)));
        let entry = {
            let UnitCache { open, computed } = &mut *cache.lock();
            if computed.contains(&unit) {
                open.get(&unit).cloned()
            } else {
                Some(open.entry(unit).or_default().clone())
            }
        };
        let mut taken = None;
        if let Some(entry) = entry {
            let depth = self.pipeline.demand.graph.source(self.node).info().depth;
            let mut state = match entry.try_lock() {
                Some(state) => state,
                None if !waits => return Ok(false),
                None if depth < self.pipeline.shared_depth => entry.lock(),
                None => idle_threads::lock_helping(&entry, depth),
            };
            let Some(kept) = &mut *state else {
                return self.compute(unit, state, region, receive).map(|()| true);
            };
            taken = kept.take(&asked);
            if kept.sections.is_empty() {
                cache.lock().open.remove(&unit);
            }
        }
        match taken {
            Some(pieces) => {
                pieces.iter().try_for_each(|piece| piece.read(region, &mut self.loaded, receive))?
            }
            None => asked.iter().try_for_each(|part| self.read_own(part, receive))?,
        }
        Ok(true)
    }

    /// Computes `unit`, passes on the part that lies in `region`, and keeps what other reads will ask for.
    fn compute(
        &mut self,
        unit: usize,
        state: MutexGuard<Option<KeptUnit>>,
        region: &Region,
        receive: &mut Receiver,
    ) -> Result<()> {
        let (Self { pipeline, node, units, .. }, boxes) = (&*self, self.units.boxes(unit));
        let (pipeline, cache, asked) = (*pipeline, &pipeline.caches[*node], region.clip(&boxes));
        let wanted = pipeline.demand.of(*node, &boxes);
        let parts = units.parts(unit, &[&wanted[..], &asked].concat());
        let (is_stored, mut pending) =
            (pipeline.demand.graph.step(*node).is_none(), Some((state, KeptUnit::new(&wanted, &asked))));
        let publish = |(mut state, kept): (MutexGuard<Option<KeptUnit>>, KeptUnit)| {
            let mut cache = cache.lock();
            cache.computed.insert(unit..unit + 1);
            if kept.sections.is_empty() {
                cache.open.remove(&unit);
            }
            *state = Some(kept);
        };
        let (mut missing, mut delivered) = (parts.iter().map(Region::volume).sum::<usize>(), Vec::new());
        let result = parts.iter().try_for_each(|part| {
            self.read_own(part, &mut |piece, pixels| {
                if let Some((_, kept)) = &mut pending {
                    kept.add(piece, &|part| {
                        pipeline.store.keep(part.clone(), &pixels.part(&part.relative_to(piece)))
                    })?;
                }
                missing = missing.saturating_sub(piece.volume());
                // Unlock before the last piece is passed on, since its receiver may take long.
                pending.take_if(|_| missing == 0).map(publish);
                let own = piece.intersect(region);
                if !own.is_empty() {
                    receive(&own, &pixels.part(&own.relative_to(piece)))?;
                    delivered.push(own);
                }
                Ok(())
            })
        });
        match (result, pending) {
            // A damaged block fails only the reads that need it, so that the work on its neighbours gets done.
            (Err(error), Some(pending)) if is_stored && error.kind() == ErrorKind::Format => {
                publish(pending);
                let rest = Vec::from_iter(asked.into_iter().flat_map(|part| part.without_all(&delivered)));
                rest.iter().try_for_each(|part| self.read_own(part, receive))
            }
            (result, _) => result,
        }
    }
}

/// What is left of a computed unit. It is divided where the reads that want it begin and end.
struct KeptUnit {
    /// The borders between sections on each axis, including both ends.
    edges: Vec<Vec<usize>>,
    /// The sections that will still be read, by their index on each axis.
    sections: HashMap<Dims, Section>,
}

#[derive(Default)]
struct Section {
    /// The number of pixels that reads will still ask for, counting each as often as they will.
    unread: usize,
    pieces: Vec<Arc<KeptPixels>>,
}

impl KeptUnit {
    /// Makes the empty sections for the reads in `wanted`, except `served`.
    fn new(wanted: &[Region], served: &[Region]) -> Self {
        let mut unit = Self { edges: Vec::new(), sections: HashMap::new() };
        let Some(hull) = wanted.iter().cloned().reduce(|a, b| a.hull(&b)).filter(|_| wanted != served) else {
            return unit;
        };
        for axis in 0..hull.shape.len() {
            let ranges = wanted.iter().chain(served).map(|region| region.range(axis));
            let mut edges = Vec::from_iter(ranges.flat_map(|range| [range.start, range.end]));
            edges.sort_unstable();
            edges.dedup();
            unit.edges.push(edges);
        }
        let count =
            |edges: &[Vec<usize>]| edges.iter().fold(1_usize, |count, it| count.saturating_mul(it.len() - 1));
        while count(&unit.edges) > MAX_SECTIONS.max(hull.volume() / SECTION_PIXELS) {
            let finest = unit.edges.iter_mut().max_by_key(|edges| edges.len()).expect("there are sections");
            let end = finest.pop();
            *finest = finest.iter().copied().step_by(2).chain(end).collect();
        }
        for (index, part) in Vec::from_iter(wanted.iter().flat_map(|region| unit.split(region))) {
            unit.sections.entry(index).or_default().unread += part.volume();
        }
        unit.count_as_read(served);
        unit
    }

    /// Returns the index of each section that `region` touches, with the part of it that lies there.
    fn split(&self, region: &Region) -> Vec<(Dims, Region)> {
        let touched = |(edges, range): (&Vec<usize>, std::ops::Range<usize>)| {
            let first = edges.partition_point(|&edge| edge <= range.start).saturating_sub(1);
            first..edges.partition_point(|&edge| edge < range.end).min(edges.len() - 1)
        };
        let section = |index: &Dims| {
            Region::from_iter(self.edges.iter().zip(index).map(|(edges, &at)| edges[at]..edges[at + 1]))
        };
        let indices = Region::from_iter(self.edges.iter().zip(region.ranges()).map(touched)).indices();
        indices.map(|index| (index.clone(), section(&index).intersect(region))).collect()
    }

    /// Keeps the parts of `piece` that lie in sections, by calling `keep` for each.
    fn add(&mut self, piece: &Region, keep: &dyn Fn(&Region) -> Result<KeptPixels>) -> Result<()> {
        for (index, part) in if self.sections.is_empty() { Vec::new() } else { self.split(piece) } {
            if let Some(section) = self.sections.get_mut(&index) {
                section.pieces.push(keep(&part)?.into());
            }
        }
        Ok(())
    }

    /// Returns the pieces that hold `asked`, unless some of it is no longer kept.
    fn take(&mut self, asked: &[Region]) -> Option<Vec<Arc<KeptPixels>>> {
        let hull = asked.iter().cloned().reduce(|a, b| a.hull(&b))?;
        let sections = self.split(&hull).into_iter().filter_map(|(index, _)| self.sections.get(&index));
        let pieces = sections.flat_map(|section| &section.pieces).filter(|piece| piece.region.touches(&hull));
        let pieces =
            Vec::from_iter(pieces.filter(|piece| asked.iter().any(|it| it.touches(&piece.region))).cloned());
        let found: usize =
            pieces.iter().flat_map(|piece| piece.region.clip(asked)).map(|it| it.volume()).sum();
        (found == asked.iter().map(Region::volume).sum::<usize>()).then(|| self.count_as_read(asked))?;
        Some(pieces)
    }

    fn count_as_read(&mut self, regions: &[Region]) {
        for (index, part) in Vec::from_iter(regions.iter().flat_map(|region| self.split(region))) {
            let Some(section) = self.sections.get_mut(&index) else { continue };
            section.unread = section.unread.saturating_sub(part.volume());
            if section.unread == 0 {
                self.sections.remove(&index);
            }
        }
    }
}
