//! The parts in which a source is computed or decoded: its blocks, or a few small ones together.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::{Dims, Grid, Region, RegionIndex, grown_in_plane, volume};
use crate::formats::{Granularity, Source, SourceInfo};

/// Stored blocks are taken together up to this size, so that keeping track of them costs little.
const UNIT_BYTES: usize = 1 << 20;
/// If a unit has more blocks than this, it isn't worth finding out which of them are wanted.
const MAX_SKIPPED_BLOCKS: usize = 4096;

pub(super) enum Units {
    Regular {
        units: Grid,
        blocks: Grid,
    },
    /// The source's listed reads, and where their boxes are. Pixels between them belong to no unit.
    Listed(Arc<[Vec<Region>]>, RegionIndex),
}

impl Units {
    /// Returns `None` if any region of `source` can be read on its own.
    pub fn of(source: &dyn Source) -> Option<Self> {
        let SourceInfo { shape, block, reads, dtype, is_computed, .. } = source.info();
        let regular =
            |unit: &[usize]| Self::Regular { units: Grid::new(shape, unit), blocks: Grid::new(shape, block) };
        match (source.step().map(|step| step.0.granularity()), reads) {
            (Some(Granularity::Pixel | Granularity::Region), _) => None,
            (Some(Granularity::Block(Some(unit))), _) => Some(regular(unit)),
            (_, Some(reads)) => {
                let boxes = reads
                    .iter()
                    .enumerate()
                    .flat_map(|(number, read)| read.iter().map(move |it| (number, it.clone())));
                Some(Self::Listed(reads.clone(), RegionIndex::new(boxes)))
            }
            _ if volume(block) <= 1 => None,
            _ if *is_computed => Some(regular(block)),
            _ => Some(regular(&grown_in_plane(block, shape, UNIT_BYTES / dtype.size()))),
        }
    }

    /// Returns the numbers of the units that hold any pixel of `region`, in ascending order.
    pub fn touching(&self, region: &Region) -> Vec<usize> {
        match self {
            Self::Regular { units, .. } => {
                let all = units.cells();
                units.touching(region).indices().map(|index| all.position(&index)).collect()
            }
            Self::Listed(_, index) => {
                let mut numbers =
                    Vec::from_iter(index.touching(region).into_iter().map(|(number, _)| *number));
                numbers.dedup();
                numbers
            }
        }
    }

    pub fn boxes(&self, unit: usize) -> Vec<Region> {
        match self {
            Self::Regular { units, .. } => vec![units.region(&units.cells().nth(unit))],
            Self::Listed(reads, _) => reads[unit].clone(),
        }
    }

    /// Returns the parts of `region` that lie in no unit.
    pub fn gaps(&self, region: &Region) -> Vec<Region> {
        let Self::Listed(_, index) = self else { return Vec::new() };
        region.clone().without_all(index.touching(region).into_iter().map(|(_, place)| place))
    }

    /// Returns what to read of `unit` to have all of `wanted`, as disjoint regions in no other blocks.
    pub fn parts(&self, unit: usize, wanted: &[Region]) -> Vec<Region> {
        let hull_in = |place: Region| place.clip(wanted).into_iter().reduce(|a, b| a.hull(&b));
        let hulls = Vec::from_iter(self.boxes(unit).into_iter().filter_map(hull_in));
        let (Self::Regular { blocks, .. }, [hull]) = (self, &hulls[..]) else { return hulls };
        let count = blocks.touching(hull).volume();
        if count == 1 || count > MAX_SKIPPED_BLOCKS || wanted.contains(hull) {
            return hulls;
        }
        let touched: HashSet<Dims> =
            hull.clip(wanted).iter().flat_map(|it| blocks.touching(it).indices()).collect();
        if touched.len() == count {
            return hulls;
        }
        hull.clip(
            blocks.touching(hull).indices().filter(|it| touched.contains(it)).map(|it| blocks.region(&it)),
        )
    }
}
