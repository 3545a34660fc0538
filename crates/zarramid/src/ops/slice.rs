//! Reading strided slices of a source directly into the caller's memory.

use std::sync::Arc;

use parking_lot::Mutex;

use super::pipeline::{PipelinePass, PixelStore, Wanted};
use crate::base::{
    Dims, Monitor, Region, Result, Slice, View, ViewMut, Workers, default_budget, default_threads, refuse,
    selected, spanned, volume, with_workers,
};
use crate::formats::{Reader, SharedSource, Source, SourceInfo, listed_reads, read_checked};
use crate::ops::select::Selected;

/// The minimum bytes per task, unless reaching it would mean reading blocks that aren't needed.
const TASK_BYTES: usize = 512 << 10;

/// Replaces [`TASK_BYTES`] for a source that reads ahead, which waits for the server once per task.
const READ_AHEAD_BYTES: usize = 32 << 20;

/// A further thread pays for each so many bytes of chunks. Opening a chunk costs as much as decoding the minimum.
const BYTES_PER_THREAD: usize = 8 << 20;
const MIN_CHUNK_BYTES: usize = 256 << 10;

/// Returns how many threads are worth starting for this many `chunks` of a Zarr array on a disk.
pub(super) fn useful_threads(info: &SourceInfo, chunks: usize) -> Option<usize> {
    let array = info
        .array
        .as_ref()
        .filter(|it| info.depth == 0 && !info.is_computed && !it.node.location.is_remote())?;
    Some(chunks.saturating_mul(array.chunk_bytes().max(MIN_CHUNK_BYTES)).div_ceil(BYTES_PER_THREAD))
}

/// Checks that there is one slice per axis of `shape`, and that each is in bounds.
pub(crate) fn check_slices(origin: impl std::fmt::Display, slices: &[Slice], shape: &[usize]) -> Result<()> {
    if slices.len() != shape.len() || !slices.iter().zip(shape).all(|(slice, &length)| slice.fits(length)) {
        refuse!(origin, "{slices:?} do not lie within the shape {shape:?}. Check the indices");
    }
    Ok(())
}

/// Reads `region` into `out`, which has exactly its size.
pub(super) fn read_into(
    reader: &mut dyn Reader,
    info: &SourceInfo,
    region: &Region,
    out: &mut [u8],
) -> Result<()> {
    View::new(out, info.dtype, &region.shape)?;
    let mut out = ViewMut::dense(out, info.dtype, &region.shape);
    read_checked(reader, info, region, &mut |piece, pixels| {
        out.part(&piece.relative_to(region)).copy_from(pixels);
        Ok(())
    })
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

    let (total, out) = (out.len() as u64, ViewMut::dense(out, info.dtype, &counts));
    let default = || match info.files.first().is_some_and(|file| file.is_remote()) && !info.reads_ahead() {
        true => {
            info.reading_threads().min(default_budget() / info.reader_memory.max(1)).max(default_threads())
        }
        // The threads only decode. With requests in flight, more of them would each wait for room for their own.
        false => default_threads(),
    };
    if info.depth == 0 {
        return read_in_tasks(info, &|| source.reader(), slices, out, (threads, &default), total, monitor);
    }
    // Selecting first tells the pipeline exactly which pixels are wanted.
    let selection: SharedSource = Arc::new(Selected::of_slices(Arc::new(source), slices));
    let all: Wanted = Box::new(|region| vec![region.clone()]);
    let pipeline = PipelinePass::new(vec![(selection.clone(), all)], true, PixelStore::temporary());
    let slices = Vec::from_iter(counts.iter().map(|&count| Slice::from(0..count)));
    read_in_tasks(selection.info(), &|| pipeline.reader(0), &slices, out, (threads, &default), total, monitor)
}

/// Opens a reader for one thread.
type OpenReader<'o, 'r> = &'o (dyn Fn() -> Box<dyn Reader + 'r> + Sync);

/// Divides the `slices` among the `threads`, or among as many as `default` says.
fn read_in_tasks(
    info: &SourceInfo,
    open: OpenReader,
    slices: &[Slice],
    out: ViewMut,
    (threads, default): (Option<usize>, &dyn Fn() -> usize),
    total: u64,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let borders: Vec<_> =
        slices.iter().zip(task_shape(info, slices)).map(|(slice, length)| slice.borders(length)).collect();
    let all = Region::from_iter(slices.iter().map(|slice| 0..slice.count));
    // Any part of a lazy source may be worth several threads.
    let tasks = borders.iter().fold(1_usize, |tasks, borders| tasks.saturating_mul(borders.len() - 1));
    let tasks = if info.depth > 0 { usize::MAX } else { tasks };
    if tasks == 1 {
        return read_part(&mut *open(), slices, &all, out);
    }
    let chunks = volume(&spanned(slices, &all).coarsened(&info.block).shape);
    let useful = useful_threads(info, chunks).unwrap_or(tasks).min(tasks);
    if useful == 1 {
        let mut reader = open();
        return out
            .into_parts(borders)
            .try_for_each(|(part, out)| read_part(&mut *reader, slices, &part, out));
    }
    let threads = threads.unwrap_or_else(default).clamp(1, useful);
    if let Some(reads) = listed_reads(info, &spanned(slices, &all)) {
        return with_workers(threads, total, monitor, |workers| {
            read_listed(info, open, slices, reads, out, workers)
        });
    }
    let parts = Mutex::new(out.into_parts(borders));
    let next = || parts.lock().next();
    with_workers(threads, total, monitor, |workers| {
        workers.on_every_thread(|_| {
            let mut reader = open();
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
    let total = slices.iter().fold(info.dtype.size(), |bytes, slice| bytes * slice.count);
    let min_bytes = match info.files.first().is_some_and(|file| file.is_remote()) {
        _ if info.reads_ahead() => READ_AHEAD_BYTES.max(total / default_threads()),
        // Smaller tasks let more requests run at once.
        true => TASK_BYTES / 16,
        false => TASK_BYTES,
    };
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
    info: &SourceInfo,
    open: OpenReader,
    slices: &[Slice],
    reads: Vec<Vec<Region>>,
    out: ViewMut,
    workers: &Workers,
) -> Result<()> {
    let (out, reads) = (Mutex::new(out), Mutex::new(reads.into_iter()));
    let (next, origin) = (|| reads.lock().next(), Region::whole(&info.shape));
    workers.on_every_thread(|_| {
        let mut reader = open();
        let parts = std::iter::from_fn(next).flatten().map(|region| selected(slices, &region));
        for part in parts.filter(|part| !part.is_empty()) {
            workers.check()?;
            reader.read(&spanned(slices, &part), &mut |piece, pixels| {
                copy_selected(slices, piece, pixels, &origin, &mut out.lock());
                Ok(())
            })?;
            workers.advance(part.volume() * info.dtype.size());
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
