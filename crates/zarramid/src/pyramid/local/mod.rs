//! The local driver: reads a source once, on several threads, and feeds the cascade.
//!
//! `walk` decides what to read and in which order. `empty_regions` lets it skip the parts of a sparse source
//! that hold only the fill value.

mod empty_regions;
mod walk;

use parking_lot::Mutex;
use rayon::Yield;

use super::cascade::Cascade;
use super::plan::Pyramid;
use super::resume::ReadBack;
use crate::base::{Grid, Region, Result, View, Workers, zip_with};
use crate::formats::{Reader, Receiver, Source, SourceInfo, check_current, contract_error, read_checked};
use walk::{Reads, Walk};
pub(crate) use walk::{read_shape, tiers, walk_order};

/// Feeds all of `source` to `cascade`, on every thread of `workers`. Reads are sized so that each leaves at
/// most `read_limit` bytes waiting.
pub(super) fn feed_cascade(
    source: &dyn Source,
    pyramid: &Pyramid,
    read_limit: usize,
    read_back: Option<&ReadBack>,
    cascade: &Cascade,
    workers: &Workers,
) -> Result<()> {
    check_current(source)?;
    let info = source.info();
    let _store = cascade.open_store(info);
    let walk = Walk::new(pyramid, source, read_limit);
    let by_thread = std::iter::repeat_with(|| None).take(rayon::current_num_threads()).collect();
    let queue = Mutex::new(ReadQueue { batches: Box::new(walk.batches()), by_thread });
    let listed = info.reads.as_ref().map(|reads| Mutex::new(walk.sort_listed_reads(reads)));
    let next = |thread| match &listed {
        Some(listed) => listed.lock().next(),
        None => queue.lock().next(thread).map(|region| vec![region]),
    };

    workers.on_every_thread(|thread| {
        let mut reader = ThreadReader { info, reader: source.reader(), cascade, workers };
        loop {
            // Help to process complete cells before reading more, since that frees memory.
            while rayon::yield_now() == Some(Yield::Executed) {}
            let Some(regions) = next(thread) else { return Ok(()) };
            for region in regions {
                if let Some((level, coarse)) = walk.fill_shortcut(&region) {
                    cascade.feed_fill(&region, level, &coarse)?;
                    workers.advance(pyramid.levels[0].layout.bytes_of(&region));
                    continue;
                }
                cascade.run_and_flush(|| match read_back {
                    Some(read_back) => {
                        reader.resume(&region, &pyramid.levels[0].layout.chunk_grid(), read_back)
                    }
                    None => reader.read(&region, &mut |piece, pixels| feed(cascade, workers, piece, pixels)),
                })?;
            }
        }
    })?;
    check_current(source)?;
    if cascade.is_drained() {
        Ok(())
    } else {
        Err(contract_error(info, "some pixels twice, and others never".into()))
    }
}

fn feed(cascade: &Cascade, workers: &Workers, piece: &Region, pixels: &View) -> Result<()> {
    cascade.feed(piece, pixels)?;
    workers.advance(piece.volume() * pixels.dtype().size());
    Ok(())
}

/// One thread's reader, and the cascade that it feeds.
struct ThreadReader<'a, 'c> {
    info: &'a SourceInfo,
    reader: Box<dyn Reader + 'a>,
    cascade: &'a Cascade<'c>,
    workers: &'a Workers,
}

impl ThreadReader<'_, '_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        read_checked(&mut *self.reader, self.info, region, receive)
    }

    /// Reads back the finished chunks that start in `region`, and asks the source only for the rest.
    fn resume(&mut self, region: &Region, chunks: &Grid, read_back: &ReadBack) -> Result<()> {
        let Self { info, cascade, workers, .. } = *self;
        let (starting, mut stored) = (chunks.starting_in(region).indices(), read_back.reader());
        for chunk in starting.map(|index| chunks.region(&index)).filter(|chunk| read_back.covers(chunk)) {
            stored.read(&chunk, &mut |piece, pixels| feed(cascade, workers, piece, pixels))?;
        }
        let units =
            Grid::new(&info.shape, &zip_with(&read_back.files.cell, &info.block, usize::next_multiple_of));
        let mut wanted =
            Vec::from_iter(units.clone().split(region.clone()).filter(|unit| !read_back.covers(unit)));
        if wanted.len() == units.touching(region).volume() {
            wanted = vec![region.clone()];
        }
        wanted.iter().try_for_each(|unit| {
            self.read(unit, &mut |piece, pixels| {
                if !info.is_fixed_by_files() {
                    read_back.check(&info.origin, piece, pixels)?;
                }
                let mut parts =
                    read_back.files.clone().split(piece.clone()).filter(|part| !read_back.covers(part));
                parts.try_for_each(|part| {
                    feed(cascade, workers, &part, &pixels.part(&part.relative_to(piece)))
                })
            })
        })
    }
}

/// Hands out reads. Each thread works through its own batch, so threads rarely share a cell or shard.
struct ReadQueue<'a> {
    batches: Box<dyn Iterator<Item = Reads<'a>> + Send + 'a>,
    by_thread: Vec<Option<Reads<'a>>>,
}

impl ReadQueue<'_> {
    fn next(&mut self, thread: usize) -> Option<Region> {
        loop {
            if let Some(read) = self.by_thread[thread].as_mut().and_then(Iterator::next) {
                return Some(read);
            }
            self.by_thread[thread] = self.batches.next();
            if self.by_thread[thread].is_none() {
                // No batch is left, so take a read from another thread's batch.
                return self.by_thread.iter_mut().flatten().find_map(Iterator::next);
            }
        }
    }
}
