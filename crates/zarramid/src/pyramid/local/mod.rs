//! The local driver: reads sources once, on several threads, and feeds their cascades.
//!
//! `walk` decides what to read and in which order, and `queue` hands the reads to the threads, within the
//! `lookahead`. `empty_regions` lets the walk skip the parts of a sparse source that hold only the fill value.

mod empty_regions;
mod lookahead;
mod queue;
mod walk;

use std::sync::{Arc, Barrier};

use super::cascade::{Cascade, Memory};
use super::plan::Pyramid;
use super::resume::ReadBack;
use crate::base::{Region, Result, View, Workers, timed};
use crate::formats::{Reader, SharedSource, Source, check_current, contract_error, read_checked};
use crate::ops::{PipelinePass, Wanted};
use lookahead::Lookahead;
use queue::ReadQueues;
use walk::Walk;
pub(crate) use walk::{read_shape, tiers, walk_order};

/// A source, and the cascade that it feeds.
pub(super) struct Feed<'a> {
    pub source: &'a dyn Source,
    pub pyramid: &'a Pyramid,
    pub read_back: Option<&'a ReadBack<'a>>,
    pub cascade: Cascade<'a>,
}

/// Feeds all of each source to its cascade, on every thread of `workers`. Sources that share blocks advance together.
///
/// Reads are sized so that each leaves at most `read_limit` bytes waiting.
pub(super) fn feed_cascades(
    feeds: &[Feed],
    read_limit: usize,
    memory: &Memory,
    workers: &Workers,
) -> Result<()> {
    feeds.iter().try_for_each(|feed| check_current(feed.source))?;
    let roots = feeds
        .iter()
        .map(|feed| (Arc::new(feed.source) as SharedSource, Box::new(|it: &_| feed.wanted(it)) as Wanted));
    let pipeline = PipelinePass::new(roots.collect(), false, memory.pixel_store());
    let walks = Vec::from_iter(feeds.iter().map(|feed| Walk::new(feed.pyramid, feed.source, read_limit)));
    let queues = ReadQueues::new(walks.iter().zip(feeds.iter().map(|feed| feed.source.info())), &pipeline);

    let (lookahead, started) = (Lookahead::default(), Barrier::new(rayon::current_num_threads()));
    let work = |thread| {
        // A thread that started late could do so within its help for a read, and then wait for that read.
        started.wait();
        let mut readers = Vec::from_iter((0..feeds.len()).map(|output| pipeline.reader(output)));
        loop {
            let _permit = lookahead.begin(rayon::current_num_threads().max(8), || memory.is_half_full());
            workers.check()?;
            let Some((output, regions)) = queues.next(thread) else { return Ok(()) };
            let feed @ Feed { cascade, pyramid, .. } = &feeds[output];
            for region in regions {
                if let Some((level, coarse)) = walks[output].fill_shortcut(&region) {
                    cascade.feed_fill(&region, level, &coarse)?;
                    workers.advance(pyramid.levels[0].layout.bytes_of(&region));
                } else {
                    let read = || feed.read(&region, &mut *readers[output], workers);
                    timed("read", || cascade.run_and_flush(read))?;
                }
            }
        }
    };
    timed("threads", || workers.on_every_thread(work))?;
    feeds.iter().try_for_each(|feed| check_current(feed.source))?;
    match feeds.iter().find(|feed| !feed.cascade.is_drained()) {
        Some(feed) => Err(contract_error(feed.source.info(), "some pixels twice, and others never".into())),
        None => Ok(()),
    }
}

impl Feed<'_> {
    /// Returns the parts of `region` that are read from the source.
    fn wanted(&self, region: &Region) -> Vec<Region> {
        self.read_back.map_or_else(|| vec![region.clone()], |read_back| read_back.missing(region))
    }

    /// Feeds `region`. In a resume, the finished chunks that start there are read back, and only the rest is asked for.
    fn read(&self, region: &Region, reader: &mut dyn Reader, workers: &Workers) -> Result<()> {
        let info = self.source.info();
        let feed = &mut |piece: &Region, pixels: &View| {
            self.cascade.feed(piece, pixels)?;
            workers.advance(piece.volume() * pixels.dtype().size());
            Ok(())
        };
        let Some(read_back) = self.read_back else { return read_checked(reader, info, region, feed) };
        let (chunks, mut stored) = (self.pyramid.levels[0].layout.chunk_grid(), read_back.reader());
        let starting = chunks.starting_in(region).indices().map(|index| chunks.region(&index));
        starting.filter(|chunk| read_back.covers(chunk)).try_for_each(|chunk| stored.read(&chunk, feed))?;
        read_back.missing(region).iter().try_for_each(|missing| {
            read_checked(reader, info, missing, &mut |piece, pixels| {
                if !info.is_fixed_by_files() {
                    read_back.check(&info.origin, piece, pixels)?;
                }
                let mut parts =
                    read_back.files.clone().split(piece.clone()).filter(|part| !read_back.covers(part));
                parts.try_for_each(|part| feed(&part, &pixels.part(&part.relative_to(piece))))
            })
        })
    }
}
