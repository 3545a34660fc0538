//! The pull driver: reads a source once, on several threads, and feeds the cascade.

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
pub(crate) use walk::{read_shape, tiers, turn};

/// Feeds all of `source` to `cascade`, on each of `workers`'s threads. One read should leave at most
/// `read_limit` bytes waiting.
pub(super) fn pull(
    source: &dyn Source,
    pyramid: &Pyramid,
    read_limit: usize,
    read_back: Option<&ReadBack>,
    cascade: &Cascade,
    workers: &Workers,
) -> Result<()> {
    check_current(source)?;
    let info = source.info();
    let walk = Walk::new(pyramid, source, read_limit);
    let output_states = std::iter::repeat_with(|| None).take(rayon::current_num_threads()).collect();
    let queue = Mutex::new(ReadQueue { batches: Box::new(walk.batches()), output_states });
    let listed = info.reads.as_ref().map(|reads| Mutex::new(walk.in_order(reads)));
    let next = |output_state| match &listed {
        Some(listed) => listed.lock().next(),
        None => queue.lock().next(output_state).map(|region| vec![region]),
    };

    workers.on_every_thread(|output_state| {
        let mut puller = Puller { info, reader: source.reader(), cascade, workers };
        loop {
            // Help with cells that are complete before reading more: that frees memory.
            while rayon::yield_now() == Some(Yield::Executed) {}
            let Some(regions) = next(output_state) else { return Ok(()) };
            for region in regions {
                if let Some((level, coarse)) = walk.shortcut(&region) {
                    cascade.feed_fill(&region, level, &coarse)?;
                    workers.advance(pyramid.levels[0].layout.bytes_of(&region));
                    continue;
                }
                cascade.logging(|| match read_back {
                    Some(read_back) => {
                        puller.resume(&region, &pyramid.levels[0].layout.chunk_grid(), read_back)
                    }
                    None => puller.read(&region, &mut |piece, pixels| feed(cascade, workers, piece, pixels)),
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

/// One thread's share of the reading.
struct Puller<'a, 'c> {
    info: &'a SourceInfo,
    reader: Box<dyn Reader + 'a>,
    cascade: &'a Cascade<'c>,
    workers: &'a Workers,
}

impl Puller<'_, '_> {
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

/// Hands out reads. A thread keeps to its own batch, so threads rarely meet at a cell or shard.
struct ReadQueue<'a> {
    batches: Box<dyn Iterator<Item = Reads<'a>> + Send + 'a>,
    output_states: Vec<Option<Reads<'a>>>,
}

impl ReadQueue<'_> {
    fn next(&mut self, output_state: usize) -> Option<Region> {
        loop {
            if let Some(read) = self.output_states[output_state].as_mut().and_then(Iterator::next) {
                return Some(read);
            }
            self.output_states[output_state] = self.batches.next();
            if self.output_states[output_state].is_none() {
                return self.output_states.iter_mut().flatten().find_map(Iterator::next);
            }
        }
    }
}
