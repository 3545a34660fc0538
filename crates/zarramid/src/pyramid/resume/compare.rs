//! Compares a source with stored pixels, to tell whether both belong to the same job.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::{
    BlockLengths, Buffer, Dims, Grid, Region, RegionIndex, Result, View, Workers, volume, zip_with,
};
use crate::formats::{Reader, Source, listed_reads, read_checked, read_region};
use crate::ops::{PipelinePass, PixelStore, Wanted};
use crate::pyramid::local::read_shape;
use crate::zarr::{ChunkReader, FileNumbers, StoredArray};

/// The target size of a sample, and its minimum and maximum number of reads.
const SAMPLE_BYTES: usize = 64 << 20;
const SAMPLE_READS: (usize, usize) = (2, 64);
/// A read up to this size is assembled before it is compared, so that each stored chunk is decoded once.
const LOADED_BYTES: usize = 32 << 20;
/// The golden ratio: the fractional parts of its multiples are evenly spread, for any count.
const GOLDEN: f64 = 0.618_033_988_749_895;

/// How much of a source is compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    /// For a computed source, where each block is expensive.
    TwoBlocks,
    Sample,
    Whole,
}

pub(crate) struct FinishedLevel {
    pub array: StoredArray,
    /// The finished files, and the subset that is stored (not omitted as all fill).
    pub(super) files: FileNumbers,
    pub(super) stored: FileNumbers,
}

fn evenly_spaced(files: &FileNumbers, count: usize) -> impl Iterator<Item = usize> {
    let (total, mut runs) = (files.iter().map(Range::len).sum::<usize>(), files.iter().peekable());
    let mut before = 0;
    (0..count).map_while(move |step| {
        let rank = ((2 * step + 1) as u128 * total as u128 / (2 * count) as u128) as usize;
        while let Some(run) = runs.next_if(|run| before + run.len() <= rank) {
            before += run.len();
        }
        Some(runs.peek()?.start + rank - before)
    })
}

impl FinishedLevel {
    fn region_of(&self, file: usize) -> Region {
        let files = self.array.file_grid();
        files.region(&files.cells().nth(file))
    }

    /// Picks two pixels where another computation is likely to differ: non-fill pixels of the largest files.
    pub fn probe_pixels(&self) -> Result<Vec<Dims>> {
        let (array, files) = (&self.array, self.array.file_grid().cells());
        let candidates = Vec::from_iter(BTreeSet::from_iter(evenly_spaced(&self.stored, SAMPLE_READS.1)));
        let len =
            |&file: &usize| Ok((array.file(&files.nth(file)).stamp()?.map_or(0, |stamp| stamp.len), file));
        let mut sized = array.node.location.each(&candidates, len)?;
        sized.sort_unstable();
        let (mut reader, mut pixels) = (ChunkReader::new(array), Vec::new());
        for (thirds, &(_, file)) in (1..=2).zip(sized.iter().rev().take(2).cycle()) {
            pixels.extend(self.pixel_in(file, thirds, &mut reader)?);
        }
        let middle = |region: Region| region.ranges().map(|range| range.start + range.len() / 2).collect();
        pixels.extend(evenly_spaced(&self.files, 2 - pixels.len()).map(|file| middle(self.region_of(file))));
        Ok(pixels)
    }

    /// Picks a non-fill pixel `thirds` thirds of the way through `file`. Looks at one stored chunk.
    fn pixel_in(&self, file: usize, thirds: usize, reader: &mut ChunkReader) -> Result<Option<Dims>> {
        let (chunks, fill, mut buffer) = (self.array.chunk_grid(), self.array.fill, Buffer::default());
        let within = chunks.touching(&self.region_of(file));
        for step in 0..within.volume() {
            let index = within.nth((within.volume() * thirds / 3 + step) % within.volume());
            let (region, Some(chunk)) = (chunks.region(&index), reader.stored(&index)?) else { continue };
            chunk.part(&Region::whole(&region.shape)).copied_to(&mut buffer);
            let places = || {
                buffer.chunks(self.array.dtype.size()).enumerate().filter(|(_, pixel)| *pixel != fill.bytes())
            };
            if let Some((place, _)) = places().nth(places().count() * thirds / 3) {
                return Ok(Some(region.nth(place)));
            }
        }
        Ok(None)
    }

    /// Returns whether all of `region` is in finished files.
    pub fn has_all_of(&self, region: &Region) -> bool {
        let files = self.array.file_grid();
        files.touching(region).indices().all(|index| self.files.contains(&files.cells().position(&index)))
    }

    fn has_any_of(&self, region: &Region) -> bool {
        let files = self.array.file_grid();
        files.touching(region).indices().any(|index| self.files.contains(&files.cells().position(&index)))
    }

    /// Returns the first finished part of `piece` where `pixels` differ from the stored pixels.
    fn difference_in(
        &self,
        piece: &Region,
        pixels: &View,
        reader: &mut ChunkReader,
    ) -> Result<Option<Region>> {
        let (chunks, mut ours, mut theirs) = (self.array.chunk_grid(), Buffer::default(), Buffer::default());
        for index in chunks.touching(piece).indices() {
            let (chunk, part) = (chunks.region(&index), chunks.region(&index).intersect(piece));
            if self.has_any_of(&part) {
                reader.chunk(&index)?.part(&part.relative_to(&chunk)).copied_to(&mut ours);
                pixels.part(&part.relative_to(piece)).copied_to(&mut theirs);
                if *ours != *theirs {
                    return Ok(Some(part));
                }
            }
        }
        Ok(None)
    }

    /// Returns a region where `source` differs from the stored pixels, if one is found. `blocks` are dask's.
    pub(super) fn difference(
        &self,
        source: &dyn Source,
        blocks: Option<&BlockLengths>,
        coverage: Coverage,
        workers: &Workers,
    ) -> Result<Option<Region>> {
        let (info, found) = (source.info(), Mutex::new(None));
        let mut reads = self.reads(source, blocks, coverage)?;
        // The pipeline of a lazy source has to know all reads beforehand.
        let mut pipeline = None;
        if info.depth > 0 {
            let all = Vec::from_iter(reads);
            let wanted = all.iter().flatten().filter(|region| self.has_any_of(region)).cloned();
            let index = RegionIndex::new(wanted.enumerate());
            let wanted: Wanted =
                Box::new(move |region| region.clip(index.touching(region).into_iter().map(|it| &it.1)));
            pipeline =
                Some(PipelinePass::new(vec![(Arc::new(source), wanted)], true, PixelStore::temporary()));
            reads = Box::new(all.into_iter());
        }
        let reads = Mutex::new(reads);
        let next = || if found.lock().is_some() { None } else { reads.lock().next() };
        let compare =
            |reader: &mut dyn Reader, stored: &mut ChunkReader, region: &Region, buffer: &mut Buffer| {
                let mut check = |piece: &Region, pixels: &View| {
                    workers.check()?;
                    self.difference_in(piece, pixels, stored)?
                        .into_iter()
                        .for_each(|place| *found.lock() = Some(place));
                    Ok(())
                };
                match region.volume() <= LOADED_BYTES / info.dtype.size() {
                    true => check(region, &read_region(reader, info, region, buffer)?),
                    false => read_checked(reader, info, region, &mut check),
                }
            };
        workers.on_every_thread(|_| {
            let mut reader = pipeline.as_ref().map_or_else(|| source.reader(), |pipeline| pipeline.reader(0));
            let (mut stored, mut buffer) = (ChunkReader::new(&self.array), Buffer::default());
            while let Some(regions) = next() {
                for region in regions.iter().filter(|region| self.has_any_of(region)) {
                    compare(&mut *reader, &mut stored, region, &mut buffer)?;
                    workers.advance(if coverage == Coverage::Whole {
                        region.volume() * info.dtype.size()
                    } else {
                        0
                    });
                }
            }
            Ok(())
        })?;
        Ok(found.into_inner())
    }

    /// Chooses the reads of `source` to compare. Each is a few regions, and cuts through no source block.
    fn reads<'a>(
        &self,
        source: &'a dyn Source,
        blocks: Option<&BlockLengths>,
        coverage: Coverage,
    ) -> Result<Box<dyn Iterator<Item = Vec<Region>> + Send + 'a>> {
        let (info, chunks) = (source.info(), self.array.chunk_grid());
        let has_blocks = volume(&info.block) > 1;
        let grid = match coverage {
            Coverage::TwoBlocks if has_blocks => Grid::new(&info.shape, &info.block),
            Coverage::TwoBlocks => chunks,
            _ => Grid::new(&info.shape, &read_shape(&chunks, info, LOADED_BYTES)),
        };
        let own = info
            .reads
            .as_ref()
            .and_then(|reads| reads.first())
            .map(|read| read.iter().map(Region::volume).sum());
        let pixels_each = own.unwrap_or(volume(&zip_with(&grid.cell, &info.shape, usize::min))).max(1);
        let is_small = volume(&info.shape).saturating_mul(info.dtype.size()) <= SAMPLE_BYTES;
        let mut pixels = match coverage {
            Coverage::TwoBlocks => Vec::new(),
            Coverage::Sample if !is_small => {
                let count =
                    (SAMPLE_BYTES / info.dtype.size() / pixels_each).clamp(SAMPLE_READS.0, SAMPLE_READS.1);
                let inside = |(step, file): (usize, usize)| {
                    let region = self.region_of(file);
                    region.nth(((step as f64 * GOLDEN).fract() * region.volume() as f64) as usize)
                };
                evenly_spaced(&self.files, count).enumerate().map(inside).collect()
            }
            _ => return Ok(self.all_reads(source, grid)),
        };
        pixels.extend(self.probe_pixels()?);

        let around = |pixel: &Dims| {
            let cell = grid.region(&zip_with(pixel, &grid.cell, |at, length| at / length));
            match (&info.reads, blocks) {
                (Some(reads), _) => {
                    let own = reads.iter().find(|read| read.iter().any(|it| it.contains(pixel)));
                    // A read of several blocks, as of a projection, would cost as many.
                    let is_several = |read: &&Vec<Region>| {
                        coverage == Coverage::TwoBlocks
                            && has_blocks
                            && read.iter().any(|it| it.intersect(&cell) == cell)
                    };
                    let block = own.filter(is_several).map(|_| vec![cell.clone()]);
                    // Between the reads, there are no blocks to cut.
                    block.or(own.cloned()).or_else(|| Some(vec![Region::new(pixel, &vec![1; pixel.len()])]))
                }
                (None, Some(lengths)) => Some(vec![block_around(pixel, lengths).intersect(&cell)]),
                (None, None) => Some(vec![cell]),
            }
        };
        let mut reads = Vec::new();
        for read in pixels.iter().filter_map(around) {
            reads.extend((!reads.contains(&read)).then_some(read));
        }
        Ok(Box::new(reads.into_iter()))
    }

    fn all_reads<'a>(
        &self,
        source: &'a dyn Source,
        grid: Grid,
    ) -> Box<dyn Iterator<Item = Vec<Region>> + Send + 'a> {
        if let Some(reads) = listed_reads(source.info(), &Region::whole(&grid.shape)) {
            return Box::new(reads.into_iter());
        }
        let has_our_fill = source.info().fill_value == Some(self.array.fill.value());
        let Some(occupied) = has_our_fill.then(|| source.occupied()).flatten() else {
            return Box::new(grid.clone().split(Region::whole(&grid.shape)).map(|region| vec![region]));
        };
        // Where both hold only fill, there is nothing to compare.
        let stored = self.stored.iter().cloned().flatten().map(|file| self.region_of(file));
        let cells = occupied.into_iter().chain(stored).flat_map(|region| grid.touching(&region).indices());
        Box::new(BTreeSet::from_iter(cells).into_iter().map(move |index| vec![grid.region(&index)]))
    }
}

fn block_around(pixel: &[usize], lengths: &BlockLengths) -> Region {
    let along = |(&at, lengths): (&usize, &Vec<usize>)| {
        let mut ends = lengths.iter().scan(0, |end, length| {
            *end += length;
            Some(*end - length..*end)
        });
        ends.find(|block| block.contains(&at)).unwrap_or(at..at + 1)
    };
    pixel.iter().zip(lengths).map(along).collect()
}
