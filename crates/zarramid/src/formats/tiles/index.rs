//! Finds the tiles of a mosaic by position.

use std::fmt::Display;

use super::compositor::uncovered;
use crate::base::{Dims, Error, Grid, Region, Result, volume};
use crate::formats::source::SourceInfo;

/// The most tiles near one spot. The work to compose them grows with their square.
const MAX_STACKED_TILES: usize = 1024;
/// The longest side of a read between tiles. A source that computes its pixels may hold a whole read.
const GAP_SIDE: usize = 2048;

/// A canvas may be this many times as large as its tiles. Beyond that, some position is corrupt.
const MAX_SPARSENESS: usize = 1 << 12;

/// The places of the tiles of one image, in the order in which they are drawn.
pub(crate) struct TileIndex {
    places: Vec<Region>,
    /// A grid over the image whose cells are as large as the largest tile.
    grid: Grid,
    /// The number of each cell with the number of each tile that touches it, sorted.
    entries: Vec<(usize, usize)>,
}

impl TileIndex {
    /// Indexes `places`, of which there is at least one, and none is empty. The image ends with the last.
    pub fn new(origin: impl Display, places: Vec<Region>) -> Result<Self> {
        let largest = |measure: fn(&Region, usize) -> usize| -> Dims {
            let on = |axis| places.iter().map(|place| measure(place, axis)).max().unwrap_or(1);
            (0..places[0].shape.len()).map(on).collect()
        };
        let shape = largest(|place, axis| place.start[axis] + place.shape[axis]);
        let stored = places.iter().map(Region::volume).fold(0, usize::saturating_add);
        if volume(&shape) > stored.saturating_mul(MAX_SPARSENESS).min(isize::MAX as usize / 8) {
            return Err(Error::damaged(
                origin,
                format_args!("its few tiles are spread over {shape:?} pixels"),
            ));
        }
        let grid = Grid::new(&shape, &largest(|place, axis| place.shape[axis]));
        let (cells, mut entries) = (grid.cells(), Vec::with_capacity(places.len()));
        for (number, place) in places.iter().enumerate() {
            entries.extend(grid.touching(place).indices().map(|cell| (cells.position(&cell), number)));
        }
        entries.sort_unstable();
        if entries.chunk_by(|a, b| a.0 == b.0).any(|stacked| stacked.len() > MAX_STACKED_TILES) {
            let problem = format_args!(
                "over {MAX_STACKED_TILES} of its tiles lie at one spot. Export them as separate images"
            );
            return Err(Error::format(origin, problem));
        }
        Ok(Self { places, grid, entries })
    }

    pub fn shape(&self) -> &[usize] {
        &self.grid.shape
    }

    /// Returns the length of the largest tile on each axis.
    pub fn tile_shape(&self) -> &[usize] {
        &self.grid.cell
    }

    pub fn place(&self, number: usize) -> &Region {
        &self.places[number]
    }

    /// Returns the numbers and places of the tiles in `area`, in order.
    pub fn touching(&self, area: &Region) -> Vec<(usize, Region)> {
        let (cells, mut numbers) = (self.grid.cells(), Vec::new());
        for cell in self.grid.touching(area).indices().map(|cell| cells.position(&cell)) {
            let rest = &self.entries[self.entries.partition_point(|entry| entry.0 < cell)..];
            let in_cell = rest.iter().take_while(|entry| entry.0 == cell).map(|entry| entry.1);
            numbers.extend(in_cell.filter(|&number| self.places[number].touches(area)));
        }
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|number| (number, self.places[number].clone())).collect()
    }

    /// Returns the boxes in which each tile is visible.
    fn visible(&self) -> impl Iterator<Item = Vec<Region>> {
        self.places.iter().enumerate().map(|(number, place)| {
            let others = self.touching(place);
            uncovered(place, others.iter().filter(|(other, _)| *other > number).map(|(_, place)| place))
        })
    }

    /// Returns the numbers of the tiles that lie wholly under later ones.
    pub fn hidden(&self) -> impl Iterator<Item = usize> {
        self.visible().enumerate().filter(|(_, boxes)| boxes.is_empty()).map(|(number, _)| number)
    }

    /// Tells the engine to read whole tiles, so that it decodes each once.
    pub fn ask_for_whole_tiles(&self, info: &mut SourceInfo) {
        info.block = self.grid.cell.to_vec();
        if self.entries.len() > self.places.len() {
            info.reads = Some(self.visible().filter(|boxes| !boxes.is_empty()).collect());
        }
    }
}

/// Divides `area` into the reads that a source lists and the gaps between them, so that each tile is decoded once.
///
/// Returns `None` if the source lists none.
pub(crate) fn listed_reads(info: &SourceInfo, area: &Region) -> Option<Vec<Vec<Region>>> {
    let within = info.reads.as_ref()?.iter().map(|read| area.clip(read));
    let mut reads = Vec::from_iter(within.filter(|read| !read.is_empty()));
    let mut cell = info.typical_block();
    cell.iter_mut().rev().take(2).for_each(|side| *side = GAP_SIDE);
    let (grid, gaps) = (Grid::new(&info.shape, &cell), area.clone().without_all(reads.iter().flatten()));
    reads.extend(gaps.into_iter().flat_map(|gap| grid.clone().split(gap)).map(|gap| vec![gap]));
    Some(reads)
}
