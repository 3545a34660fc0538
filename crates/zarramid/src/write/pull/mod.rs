//! The pull driver: reads a source once, on several threads, and feeds the cascade.

mod walk;

use parking_lot::Mutex;
use rayon::Yield;

use super::cascade::Cascade;
use super::plan::Pyramid;
use crate::error::{Error, Result};
use crate::grid::Region;
use crate::pixel::View;
use crate::runtime::Crew;
use crate::source::{Source, SourceInfo, check_current};
use walk::{Reads, Walk};
pub(super) use walk::{read_shape, tiers};

/// Feeds all of `source` to `cascade`, on each of `crew`'s threads. One read should leave at most
/// `read_limit` bytes waiting.
pub(super) fn pull(
    source: &dyn Source,
    pyramid: &Pyramid,
    read_limit: usize,
    cascade: &Cascade,
    crew: &Crew,
) -> Result<()> {
    check_current(source)?;
    let info = source.info();
    let walk = Walk::new(pyramid, info, read_limit);
    let lanes = std::iter::repeat_with(|| None).take(rayon::current_num_threads()).collect();
    let queue = Mutex::new(Queue { batches: Box::new(walk.batches()), lanes });

    crew.on_every_thread(|lane| {
        let mut reader = source.reader();
        loop {
            // Help with cells that are complete before reading more: that frees memory.
            while rayon::yield_now() == Some(Yield::Executed) {}
            let Some(region) = queue.lock().next(lane) else { return Ok(()) };
            let mut arrived = 0;
            reader.read(&region, &mut |piece, pixels| {
                check_piece(info, &region, piece, pixels)?;
                cascade.feed(piece, pixels)?;
                arrived += piece.volume();
                crew.advance(piece.volume() * info.dtype.size());
                Ok(())
            })?;
            if arrived != region.volume() {
                return Err(broken(info, format!("{arrived} pixels for {region}")));
            }
        }
    })?;
    check_current(source)?;
    if cascade.is_drained() {
        Ok(())
    } else {
        Err(broken(info, "some pixels twice, and others never".into()))
    }
}

/// Hands out reads. A thread keeps to its own batch, so threads rarely meet at a cell or shard.
struct Queue<'a> {
    batches: Box<dyn Iterator<Item = Reads<'a>> + Send + 'a>,
    lanes: Vec<Option<Reads<'a>>>,
}

impl Queue<'_> {
    fn next(&mut self, lane: usize) -> Option<Region> {
        loop {
            if let Some(read) = self.lanes[lane].as_mut().and_then(Iterator::next) {
                return Some(read);
            }
            self.lanes[lane] = self.batches.next();
            if self.lanes[lane].is_none() {
                return self.lanes.iter_mut().flatten().find_map(Iterator::next);
            }
        }
    }
}

fn check_piece(info: &SourceInfo, asked: &Region, piece: &Region, pixels: &View) -> Result<()> {
    let fits = piece.shape.len() == asked.shape.len() && piece.intersect(asked) == *piece;
    if fits && pixels.shape() == piece.shape() && pixels.dtype() == info.dtype {
        return Ok(());
    }
    Err(broken(
        info,
        format!("{} pixels of shape {:?} as {piece}, for {asked}", pixels.dtype(), pixels.shape()),
    ))
}

fn broken(info: &SourceInfo, delivered: String) -> Error {
    let SourceInfo { origin, shape, dtype, .. } = info;
    Error::invalid(format!(
        "{origin} is {dtype} of shape {shape:?}, but it gave {delivered}. Correct the source"
    ))
}
