//! Reading many windows of one shape at once.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::slice::{read_into, read_slices, useful_threads};
use crate::base::{
    Dims, Monitor, Region, Result, Slice, View, ViewMut, Workers, default_threads, refuse, volume,
    with_workers,
};
use crate::formats::{Source, SourceInfo, WindowedSource};
use crate::zarr::Windows;

/// The patches, each with its part of the output.
pub(crate) struct Patches<'o>(Vec<(Region, &'o mut [u8])>);

/// For each of some chunks, the parts of the patches that lie in it.
struct PatchParts<'o>(BTreeMap<Dims, Vec<(Region, ViewMut<'o>)>>);

impl<'o> Patches<'o> {
    pub fn new(
        info: &SourceInfo,
        corners: &[impl AsRef<[usize]>],
        shape: &[usize],
        out: &'o mut [u8],
    ) -> Result<Self> {
        let SourceInfo { origin, shape: whole, dtype, .. } = info;
        if shape.len() != whole.len() {
            refuse!(origin, "the shape {shape:?} doesn't suit {whole:?}. Give one length for each axis");
        }
        let region = |(number, corner): (usize, &[usize])| {
            let region = Region { start: corner.into(), shape: shape.into() };
            if corner.len() != whole.len() || !region.is_within(whole) {
                refuse!(
                    origin,
                    "patch {number}, of shape {shape:?} at {corner:?}, does not lie within {whole:?}. Check its corner"
                );
            }
            Ok(region)
        };
        let regions =
            corners.iter().map(AsRef::as_ref).enumerate().map(region).collect::<Result<Vec<_>>>()?;
        View::new(out, *dtype, &[&[regions.len()], shape].concat())?;
        let each = volume(shape).saturating_mul(dtype.size()).max(1);
        Ok(Self(regions.into_iter().zip(out.chunks_mut(each)).collect()))
    }

    /// Reads each patch on its own. The threads share a single patch, if it is large.
    pub fn read(
        mut self,
        source: &dyn Source,
        threads: Option<usize>,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        if let [(region, out)] = &mut self.0[..] {
            return read_slices(
                source,
                &Vec::from_iter(region.ranges().map(Slice::from)),
                out,
                threads,
                monitor,
            );
        }
        let (info, total) = (source.info(), self.0.iter().map(|(_, out)| out.len() as u64).sum());
        let threads = threads.unwrap_or_else(|| info.reading_threads()).min(self.0.len()).max(1);
        let patches = Mutex::new(self.0.into_iter());
        let read = |workers: &Workers| {
            let mut reader = source.reader();
            std::iter::from_fn(|| patches.lock().next()).try_for_each(|(region, out)| {
                workers.check()?;
                read_into(&mut *reader, info, &region, out).map(|()| workers.advance(out.len()))
            })
        };
        with_workers(threads, total, monitor, |workers| workers.on_every_thread(|_| read(workers)))
    }

    /// Reads chunk by chunk, so that what several patches share is decoded once.
    pub fn read_chunks(
        self,
        source: &WindowedSource,
        threads: Option<usize>,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let (array, mut parts) = (source.array, BTreeMap::<Dims, Vec<_>>::new());
        for (patch, out) in self.0 {
            let borders =
                patch.ranges().zip(&array.chunks).map(|(range, &chunk)| Slice::from(range).borders(chunk));
            for (part, out) in ViewMut::dense(out, array.dtype, &patch.shape).into_parts(borders.collect()) {
                let part = part.placed_in(&patch);
                parts.entry(array.chunk_grid().touching(&part).start).or_default().push((part, out));
            }
        }
        let mut parts = Vec::from_iter(parts);
        parts.sort_by_cached_key(|(chunk, _)| array.file_and_slot(chunk));
        let (total, source) = (source.read_bytes as u64, source.touching(parts.len()));
        let useful = useful_threads(source.info, parts.len()).unwrap_or(usize::MAX);
        let threads = useful.min(parts.len()).min(threads.unwrap_or_else(default_threads)).max(1);
        // A thread has the requests for all the chunks that it takes in flight together.
        let share = if source.info.reads_ahead() { parts.len().div_ceil(threads) } else { 1 };
        let parts = Mutex::new(parts.into_iter());
        let read = |workers: &Workers| {
            let mut reader = source.window_reader();
            loop {
                let taken = Vec::from_iter(parts.lock().by_ref().take(share));
                let chunks = Vec::from_iter(taken.iter().map(|(chunk, _)| chunk.clone()));
                let pixels: usize =
                    taken.iter().flat_map(|(_, parts)| parts).map(|(part, _)| part.volume()).sum();
                if chunks.is_empty() {
                    return Ok(());
                }
                workers.check()?;
                reader.read(chunks.into_iter(), &mut PatchParts(taken.into_iter().collect()))?;
                workers.advance(pixels * array.dtype.size());
            }
        };
        if useful <= 1 {
            return read(&Workers::default());
        }
        with_workers(threads, total, monitor, |workers| workers.on_every_thread(|_| read(workers)))
    }
}

impl Windows for PatchParts<'_> {
    fn wants(&self, chunk: &[usize], piece: &Region) -> bool {
        self.0[&Dims::from(chunk)].iter().any(|(part, _)| part.touches(piece))
    }

    fn receive(&mut self, chunk: &[usize], piece: &Region, pixels: &View) -> Result<()> {
        let parts = self.0.get_mut(&Dims::from(chunk)).into_iter().flatten();
        for (part, out) in parts.filter(|(part, _)| part.touches(piece)) {
            let shared = part.intersect(piece);
            out.part(&shared.relative_to(part)).copy_from(&pixels.part(&shared.relative_to(piece)));
        }
        Ok(())
    }
}
