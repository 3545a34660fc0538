//! Works out which pixels of each step will be read, and how often, from what is wanted of the roots.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::graph::Graph;
use super::units::Units;
use crate::base::Region;

/// Neighbours are asked about soon after each other, so a longer memory would only take room.
const MAX_REMEMBERED: usize = 1 << 15;

/// Returns the parts of a region of a root that will be read. A pixel is in as many as it is read times.
pub(crate) type Wanted<'a> = Box<dyn Fn(&Region) -> Vec<Region> + Sync + 'a>;

/// The parts to read of units, by node and unit.
type PartsByUnit = HashMap<(usize, usize), Arc<[Region]>>;

pub(super) struct Demand<'a> {
    pub graph: Graph<'a>,
    /// One for each root.
    pub wanted: Vec<Wanted<'a>>,
    /// Without this, each halo in a chain would multiply the work.
    remembered: Mutex<PartsByUnit>,
}

impl<'a> Demand<'a> {
    pub fn new(graph: Graph<'a>, wanted: Vec<Wanted<'a>>) -> Self {
        Self { graph, wanted, remembered: Mutex::default() }
    }

    /// Returns the parts of `regions` of a node that its consumers will read.
    pub fn of(&self, node: usize, regions: &[Region]) -> Vec<Region> {
        let (own, mut reads) = (&self.graph.nodes[node], Vec::new());
        for region in regions {
            reads.extend(own.roots.iter().flat_map(|&root| self.wanted[root](region)));
            for &(consumer, input) in &own.consumers {
                let step = self.graph.step(consumer).expect("only a step has inputs");
                for made in step.affected(input, region).iter().flat_map(|area| self.made_in(consumer, area))
                {
                    let needs = step.needs(&made).into_iter().filter(|(from, _)| *from == input);
                    reads.extend(region.clip(needs.map(|(_, need)| need)));
                }
            }
        }
        reads
    }

    /// Returns what a step will make in `area`: the parts of each unit that is wanted, and the reads outside units.
    fn made_in(&self, node: usize, area: &Region) -> Vec<Arc<[Region]>> {
        let Some(units) = &self.graph.nodes[node].units else {
            return vec![self.of(node, std::slice::from_ref(area)).into()];
        };
        let each = units.touching(area).into_iter().map(|unit| self.parts(node, units, unit));
        each.chain([self.of(node, &units.gaps(area)).into()]).filter(|made| !made.is_empty()).collect()
    }

    /// Returns the parts of a unit that will be read when it is first asked for.
    pub fn parts(&self, node: usize, units: &Units, unit: usize) -> Arc<[Region]> {
        if let Some(parts) = self.remembered.lock().get(&(node, unit)) {
            return parts.clone();
        }
        let parts: Arc<[Region]> = units.parts(unit, &self.of(node, &units.boxes(unit))).into();
        let mut remembered = self.remembered.lock();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert((node, unit), parts.clone());
        parts
    }
}
