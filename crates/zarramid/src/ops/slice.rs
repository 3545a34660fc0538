//! Reading strided slices of a source directly into the caller's memory.

use parking_lot::Mutex;

use crate::base::{
    Dims, Monitor, Region, Result, View, ViewMut, Workers, default_budget, default_threads, refuse, volume,
    with_workers,
};
use crate::formats::{Reader, Source, SourceInfo, listed_reads};

/// The minimum bytes per task, unless reaching it would mean reading blocks that aren't needed.
const TASK_BYTES: usize = 512 << 10;

/// The indices `start`, `start + step` and so on along one axis, `count` in all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slice {
    /// The first index.
    pub start: usize,
    /// The distance between indices; at least 1.
    pub step: usize,
    /// The number of indices.
    pub count: usize,
}

impl From<std::ops::Range<usize>> for Slice {
    fn from(range: std::ops::Range<usize>) -> Self {
        Self { start: range.start, step: 1, count: range.len() }
    }
}

impl Slice {
    pub(crate) fn index(self, n: usize) -> usize {
        self.start + n * self.step
    }

    fn count_below(self, limit: usize) -> usize {
        limit.saturating_sub(self.start).div_ceil(self.step).min(self.count)
    }

    fn fits(self, length: usize) -> bool {
        self.step > 0 && self.count_below(length) == self.count
    }

    /// Splits `0..count` wherever the indices cross a multiple of `length`. The result includes both ends.
    pub(crate) fn borders(self, length: usize) -> Vec<usize> {
        let next = |&n: &usize| {
            (n < self.count).then(|| self.count_below((self.index(n) / length + 1).saturating_mul(length)))
        };
        std::iter::successors(Some(0), next).collect()
    }
}

/// Checks that there is one slice per axis of `shape`, and that each is in bounds.
pub(crate) fn check_slices(origin: impl std::fmt::Display, slices: &[Slice], shape: &[usize]) -> Result<()> {
    if slices.len() != shape.len() || !slices.iter().zip(shape).all(|(slice, &length)| slice.fits(length)) {
        refuse!(origin, "{slices:?} do not lie within the shape {shape:?}. Check the indices");
    }
    Ok(())
}

/// Maps `part` of the selection to its bounding box in the array.
pub(crate) fn spanned(slices: &[Slice], part: &Region) -> Region {
    let ranges = part.ranges().zip(slices);
    ranges.map(|(range, slice)| slice.index(range.start)..slice.index(range.end - 1) + 1).collect()
}

/// The inverse of [`spanned`]: maps `region` of the array to the part of the selection inside it.
pub(crate) fn selected(slices: &[Slice], region: &Region) -> Region {
    region
        .ranges()
        .zip(slices)
        .map(|(range, slice)| slice.count_below(range.start)..slice.count_below(range.end))
        .collect()
}

pub(crate) fn read_slices(
    source: &dyn Source,
    slices: &[Slice],
    out: &mut [u8],
    threads: Option<usize>,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let info = source.info();
    let counts: Dims = slices.iter().map(|slice| slice.count).collect();
    check_slices(&info.origin, slices, &info.shape)?;
    if volume(&counts).saturating_mul(info.dtype.size()) != out.len() {
        refuse!(
            info.origin,
            "{counts:?} pixels of {} don't match an output buffer of {} bytes. Resize the buffer",
            info.dtype,
            out.len()
        );
    }
    if out.is_empty() {
        return Ok(());
    }

    let total = out.len() as u64;
    let borders: Vec<_> =
        slices.iter().zip(task_shape(info, slices)).map(|(slice, length)| slice.borders(length)).collect();
    let tasks = borders.iter().fold(1_usize, |tasks, borders| tasks.saturating_mul(borders.len() - 1));
    let (out, all) = (ViewMut::dense(out, info.dtype, &counts), Region::whole(&counts));
    if tasks == 1 {
        return read_part(&mut *source.reader(), slices, &all, out);
    }
    let default =
        info.reading_threads().min(default_budget() / info.reader_memory.max(1)).max(default_threads());
    let threads = threads.unwrap_or(default).clamp(1, tasks);
    if let Some(reads) = listed_reads(info, &spanned(slices, &all)) {
        return with_workers(threads, total, monitor, |workers| {
            read_listed(source, slices, reads, out, workers)
        });
    }
    let parts = Mutex::new(out.into_parts(borders));
    let next = || parts.lock().next();
    with_workers(threads, total, monitor, |workers| {
        workers.on_every_thread(|_| {
            let mut reader = source.reader();
            while let Some((part, out)) = next() {
                workers.check()?;
                read_part(&mut *reader, slices, &part, out)?;
                workers.advance(part.volume() * info.dtype.size());
            }
            Ok(())
        })
    })
}

/// Returns the shape that one task reads, which is a multiple of the source's block shape.
fn task_shape(info: &SourceInfo, slices: &[Slice]) -> Dims {
    let mut shape: Dims = info.block.as_slice().into();
    // On a high-latency store, smaller tasks let more requests run at once.
    let is_slow = info.files.first().is_some_and(|file| file.capabilities().concurrency > 1);
    let min_bytes = if is_slow { TASK_BYTES / 16 } else { TASK_BYTES };
    for (axis, slice) in slices.iter().enumerate().rev() {
        let skips_blocks = slice.step > info.block[axis].max(info.efficient_read[axis]);
        let span = slice.index(slice.count - 1) + 1;
        while !skips_blocks && shape[axis] < span {
            let touched = slices.iter().zip(&shape).zip(&info.block);
            let touched: Dims =
                touched.map(|((slice, &n), &block)| n.min((slice.count * slice.step).max(block))).collect();
            if volume(&touched) * info.dtype.size() >= min_bytes {
                return shape;
            }
            shape[axis] *= 2;
        }
    }
    shape
}

/// Reads a source whose tiles lie on no grid. Threads then have no box of `out` to themselves, and take turns.
fn read_listed(
    source: &dyn Source,
    slices: &[Slice],
    reads: Vec<Vec<Region>>,
    out: ViewMut,
    workers: &Workers,
) -> Result<()> {
    let (out, reads) = (Mutex::new(out), Mutex::new(reads.into_iter()));
    let (next, origin) = (|| reads.lock().next(), Region::whole(&source.info().shape));
    workers.on_every_thread(|_| {
        let mut reader = source.reader();
        let parts = std::iter::from_fn(next).flatten().map(|region| selected(slices, &region));
        for part in parts.filter(|part| !part.is_empty()) {
            workers.check()?;
            reader.read(&spanned(slices, &part), &mut |piece, pixels| {
                copy_selected(slices, piece, pixels, &origin, &mut out.lock());
                Ok(())
            })?;
            workers.advance(part.volume() * source.info().dtype.size());
        }
        Ok(())
    })
}

/// Reads `part` of the selection into `out`.
fn read_part(reader: &mut dyn Reader, slices: &[Slice], part: &Region, mut out: ViewMut) -> Result<()> {
    reader.read(&spanned(slices, part), &mut |piece, pixels| {
        copy_selected(slices, piece, pixels, part, &mut out);
        Ok(())
    })
}

/// Copies the selected pixels of `piece` into `out`, which starts where `part` of the selection does.
fn copy_selected(slices: &[Slice], piece: &Region, pixels: &View, part: &Region, out: &mut ViewMut) {
    let found = selected(slices, piece);
    if !found.is_empty() {
        let steps: Dims = slices.iter().map(|slice| slice.step).collect();
        let wanted = pixels.part(&spanned(slices, &found).relative_to(piece)).stepped(&steps);
        out.part(&found.relative_to(part)).copy_from(&wanted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_without_an_index_get_no_task() {
        assert_eq!(Slice { start: 3, step: 1, count: 7 }.borders(4), [0, 1, 5, 7]);
        assert_eq!(Slice { start: 1, step: 10, count: 3 }.borders(4), [0, 1, 2, 3]);
    }
}
