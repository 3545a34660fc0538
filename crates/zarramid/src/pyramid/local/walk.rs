//! Decides what to read, and in which order. The order affects memory use, but never the stored bytes.
//!
//! The cells of all levels form a tree over level 0, whose layers are called *tiers*. A depth-first walk
//! keeps only a few cells per level incomplete. Reads are whole blocks of the source, and each is made when
//! the walk reaches the cell that holds its first pixel.

use std::collections::HashMap;

use super::empty_regions::EmptyRegions;
use crate::base::{Dims, Grid, Region, lcm, volume, zip_with};
use crate::formats::{Source, SourceInfo};
use crate::pyramid::plan::{Level, Pyramid};

/// A read that spans several cells is limited to about this many bytes, so that threads share the cells.
const LARGE_READ_BYTES: usize = 32 << 20;

/// Tiny cells are read several at a time, up to this size, since each read takes a lock and appends to the log.
const SMALL_READ_BYTES: usize = 256 << 10;

/// A read from a bucket grows to this many blocks, whose requests are in flight together.
const READ_AHEAD_BLOCKS: usize = 64;

pub(super) type Reads<'a> = Box<dyn Iterator<Item = Region> + Send + 'a>;

pub(super) struct Walk<'a> {
    tiers: Vec<Grid>,
    reads: Grid,
    empty_regions: Option<EmptyRegions<'a>>,
    /// How many batches may be under way at once, so that the lower levels' pixels needn't wait on disk.
    pub open_batches: usize,
}

impl<'a> Walk<'a> {
    pub fn new(pyramid: &'a Pyramid, source: &dyn Source, read_limit: usize) -> Self {
        let (cells, tiers) = (pyramid.levels[0].cells(), tiers(pyramid));
        let (tiers, reads) = match source.info() {
            SourceInfo { reads: Some(listed), .. } if any_cuts_cells(listed, &cells) => {
                (limit_planes(pyramid, tiers), cells)
            }
            SourceInfo { reads: Some(_), .. } => (tiers, cells),
            info => (tiers, Grid::new(&cells.shape, &read_shape(&cells, info, read_limit))),
        };
        let (first, threads) = (&pyramid.levels[0], rayon::current_num_threads());
        let batch_bytes = first.layout.bytes_of(&Region::whole(&tiers[batch_tier(&tiers)].cell));
        // The next level takes the batch's pixels downsampled, and all further levels at most as many again.
        let waiting = first.factors.as_ref().map_or(0, |factors| batch_bytes / volume(factors) * 2);
        let open_batches = (read_limit.saturating_mul(threads) / waiting.max(1)).max(2).min(threads);
        Self { empty_regions: EmptyRegions::of(source, pyramid, &tiers, &reads), tiers, reads, open_batches }
    }

    /// If `read` is an empty part of a sparse source, returns the level and region to feed with fill instead.
    pub fn fill_shortcut(&self, read: &Region) -> Option<(usize, Region)> {
        self.empty_regions.as_ref()?.fill_shortcut(read)
    }

    /// Returns all reads in order, in batches that one thread can make without sharing cells with the others.
    pub fn batches(&self) -> impl Iterator<Item = Reads<'_>> + Send {
        let whole = Region::whole(&self.reads.shape);
        let depth = batch_tier(&self.tiers);
        let batch = &self.tiers[depth].cell;
        let batches: Box<dyn Iterator<Item = Reads> + Send> =
            match self.reads.cell.iter().zip(batch).all(|(r, b)| r <= b) {
                true => Box::new(
                    self.leaves(&self.tiers[..=depth], whole).map(move |node| self.reads_in(node, depth + 1)),
                ),
                false => {
                    Box::new(self.reads_in(whole, 0).map(|read| Box::new(std::iter::once(read)) as Reads))
                }
            };
        batches
    }

    /// Sorts the reads that a source lists into walk order, and adds reads for the gaps between them.
    pub fn sort_listed_reads<'s>(
        &'s self,
        reads: &'s [Vec<Region>],
    ) -> impl Iterator<Item = Vec<Region>> + Send {
        let key = |regions: &Vec<Region>| regions.first().map(|first| walk_order(&self.tiers, &first.start));
        let mut listed = Vec::from_iter(reads);
        listed.sort_by_cached_key(|regions| key(regions));
        let (mut listed, mut gaps) = (listed.into_iter().cloned().peekable(), self.gaps(reads).peekable());
        std::iter::from_fn(move || {
            let is_next = |read: &Vec<Region>| gaps.peek().is_none_or(|gap| key(read) <= key(gap));
            listed.next_if(is_next).or_else(|| gaps.next())
        })
    }

    /// Returns the pixels that `reads` leave out, cell by cell in walk order.
    fn gaps<'s>(&'s self, reads: &'s [Vec<Region>]) -> impl Iterator<Item = Vec<Region>> + Send {
        let (cells, whole) = (&self.reads, Region::whole(&self.reads.shape));
        let has_gaps = reads.iter().flatten().map(Region::volume).sum::<usize>() < whole.volume();
        let mut by_cell = HashMap::<_, Vec<_>>::new();
        for region in reads.iter().flatten().filter(|_| has_gaps) {
            for index in cells.touching(region).indices() {
                by_cell.entry(cells.region(&index)).or_default().push(region);
            }
        }
        let rest = move |leaf: Region| {
            let covering = by_cell.remove(&leaf).unwrap_or_default();
            leaf.without_all(covering)
        };
        self.leaves(&self.tiers, whole)
            .take_while(move |_| has_gaps)
            .map(rest)
            .filter(|rest| !rest.is_empty())
    }

    /// Returns the reads that start in `node`, which is a cell of the tier before `tier`.
    fn reads_in(&self, node: Region, tier: usize) -> Reads<'_> {
        let starting_in = |leaf: Region| -> Reads {
            match self.fill_shortcut(&leaf) {
                Some(_) => Box::new(std::iter::once(leaf)),
                None => {
                    Box::new(self.reads.starting_in(&leaf).indices().map(|index| self.reads.region(&index)))
                }
            }
        };
        Box::new(self.leaves(&self.tiers[tier..], node).flat_map(starting_in))
    }

    /// Returns the cells of the last of `tiers` that lie in `node`, depth first. An empty node is not split.
    fn leaves<'s>(&'s self, tiers: &'s [Grid], node: Region) -> Reads<'s> {
        match tiers {
            [tier, finer @ ..] if self.fill_shortcut(&node).is_none() => {
                Box::new(tier.clone().split(node).flat_map(move |child| self.leaves(finer, child)))
            }
            _ => Box::new(std::iter::once(node)),
        }
    }
}

/// Returns ever finer grids over level 0, each nested in the one before. The last is the cell grid.
pub(crate) fn tiers(pyramid: &Pyramid) -> Vec<Grid> {
    let cells = pyramid.levels[0].cells();
    let mut tiers = vec![cells.clone()];
    for (level, totals) in pyramid.levels.iter().zip(pyramid.totals()) {
        let covered =
            zip_with(&zip_with(&work_unit(level), &totals, usize::saturating_mul), &cells.shape, usize::min);
        let tier = Grid::new(&cells.shape, &zip_with(&covered, &tiers[0].cell, usize::next_multiple_of));
        if tier != tiers[0] {
            tiers.insert(0, tier);
        }
    }
    tiers
}

/// Returns the tier whose cells are the batches: the finest but one.
fn batch_tier(tiers: &[Grid]) -> usize {
    tiers.len().saturating_sub(2)
}

/// Returns the shape that the walk finishes before it moves on: a cell, or whole shards so that few are open.
fn work_unit(level: &Level) -> Dims {
    match &level.layout.shards {
        Some(shards) if level.is_written => zip_with(shards, &level.cells().cell, lcm),
        _ => level.cells().cell,
    }
}

/// Whether any of `reads` starts inside a cell, on the last two axes.
fn any_cuts_cells(reads: &[Vec<Region>], cells: &Grid) -> bool {
    let cuts =
        |read: &Region| read.start.iter().zip(&cells.cell).rev().take(2).any(|(at, cell)| at % cell != 0);
    reads.iter().flatten().any(cuts)
}

/// Chooses how many planes the walk works on at once, so that the fewest pixels are parked.
///
/// Reads that cut through cells leave a seam of incomplete cells in each plane, which favours few planes.
/// But a level whose cells are deeper than that number has to park a whole layer of its cells.
fn limit_planes(pyramid: &Pyramid, mut tiers: Vec<Grid>) -> Vec<Grid> {
    let Grid { shape, cell } = pyramid.levels[0].cells();
    let Some(y) = shape.len().checked_sub(2) else { return tiers };
    let seam = (shape[y] * cell[y + 1]).saturating_add(shape[y + 1] * cell[y]);
    let waiting = |planes: &Dims| {
        let layers = pyramid.levels.iter().zip(pyramid.totals()).map(|(level, totals)| {
            let depth = zip_with(&work_unit(level)[..y], &level.layout.shape[..y], usize::min);
            let is_deeper =
                (0..y).any(|axis| depth[axis].saturating_mul(totals[axis]).min(shape[axis]) > planes[axis]);
            if is_deeper { volume(&depth).saturating_mul(volume(&level.layout.shape[y..])) } else { 0 }
        });
        layers.fold(seam.saturating_mul(volume(planes)), usize::saturating_add)
    };
    let depths = tiers.iter().map(|tier| Dims::from_slice(&tier.cell[..y]));
    let planes = depths.min_by_key(waiting).expect("there is a tier");
    for tier in &mut tiers {
        tier.cell.iter_mut().zip(&planes).for_each(|(length, &most)| *length = most.min(*length));
    }
    tiers.dedup();
    tiers
}

/// Returns a key that sorts pixels in the order in which the walk reaches their cells.
pub(crate) fn walk_order(tiers: &[Grid], pixel: &[usize]) -> Dims {
    tiers.iter().flat_map(|tier| pixel.iter().zip(&tier.cell).map(|(at, cell)| at / cell)).collect()
}

/// Returns the shape of a read: whole source blocks that cover about one cell. It is larger if the source
/// needs that for speed, and smaller if it would take too much memory.
pub(crate) fn read_shape(cells: &Grid, source: &SourceInfo, limit: usize) -> Dims {
    let bytes =
        |shape: &Dims| volume(&zip_with(shape, &cells.shape, usize::min)).saturating_mul(source.dtype.size());
    let (wanted, limit, largest) = if source.reads_whole {
        let limit = limit.max(bytes(&cells.cell)).min(LARGE_READ_BYTES / 2).min(bytes(&cells.shape) / 4);
        (zip_with(&cells.cell, &source.efficient_read, usize::max), limit, limit)
    } else {
        (cells.cell.clone(), limit, LARGE_READ_BYTES.min(limit).max(bytes(&cells.cell)))
    };
    let mut shape = zip_with(&wanted, &source.block, usize::next_multiple_of);
    for (axis, &block) in source.block.iter().enumerate() {
        while bytes(&shape) > largest && shape[axis] > block {
            shape[axis] = (shape[axis] / 2).next_multiple_of(block);
        }
    }
    let limit = if source.reads_ahead() { limit.min(LARGE_READ_BYTES) } else { limit };
    let is_cheap = source.depth == 0 && !source.is_computed && !source.reads_whole;
    let wants_more = |shape: &Dims| match source.reads_ahead() {
        true => volume(shape) / volume(&source.block) < READ_AHEAD_BLOCKS,
        false => is_cheap && 2 * bytes(shape) <= SMALL_READ_BYTES.min(bytes(&cells.shape) / 1024),
    };
    for axis in (0..shape.len()).rev() {
        while shape[axis] < cells.shape[axis]
            && (shape[axis] < source.efficient_read[axis] || wants_more(&shape))
        {
            let mut longer = shape.clone();
            longer[axis] *= 2;
            if bytes(&longer) > limit {
                break;
            }
            shape = longer;
        }
    }
    shape
}
