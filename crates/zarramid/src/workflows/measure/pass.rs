//! Reads each chunk of an area once, and measures the objects in it.

use parking_lot::Mutex;

use super::input::{C, MeasureInput, Z};
use super::parts::{ObjectCollector, ObjectList, ObjectPart};
use crate::base::{Limits, Monitor, Region, Result, Workers, check_address_space, positive, with_workers};
use crate::formats::{Reader, read_checked};
use crate::kernels::{BlockObjects, Intensity, IntensityKernel, ObjectGeometry};
use crate::ops::{PipelinePass, PixelStore, Wanted};
use crate::storage::SpillFile;

/// The threads and the memory that the work on one image has.
#[derive(Clone)]
pub(super) struct MeasureContext<'a> {
    pub workers: &'a Workers,
    /// False if the image has only the calling thread, as the other threads have other images.
    pub has_all_threads: bool,
    pub store: PixelStore,
    pub budget: usize,
}

impl MeasureContext<'_> {
    /// Runs `work` in a pool with as many threads as `limits` allow for `inputs`. Progress counts up to `total`.
    pub fn run<R: Send>(
        inputs: &[MeasureInput],
        limits: Limits,
        total: usize,
        monitor: &mut dyn Monitor,
        work: impl FnOnce(MeasureContext) -> Result<R> + Send,
    ) -> Result<R> {
        let (budget, given) = (limits.budget(), limits.threads);
        let wanted =
            given.map_or(Ok(inputs[0].pixels.info().reading_threads()), |it| positive("threads", it))?;
        let affordable = budget / 2 / inputs.iter().map(MeasureInput::thread_memory).max().unwrap_or(1);
        let store = PixelStore::new(budget / 2, SpillFile::new(std::env::temp_dir()));
        with_workers(wanted.min(affordable).max(1), total.max(1) as u64, monitor, |workers| {
            work(MeasureContext { workers, has_all_threads: true, store, budget })
        })
    }

    pub fn on_each_thread(&self, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
        if self.has_all_threads { self.workers.on_every_thread(|_| work()) } else { work() }
    }
}

/// Measures the parts of objects that lie in `area`, which consists of whole blocks.
pub(super) fn measure_area(
    input: &MeasureInput,
    area: &Region,
    context: &MeasureContext,
) -> Result<ObjectList> {
    let (blocks, own) = (&input.blocks, input.labels.info());
    let cuts =
        (0..5).any(|axis| blocks.cell[axis] < blocks.shape[axis] && blocks.cell[axis] % own.block[axis] != 0);
    let wanted: Wanted =
        Box::new(|region| area.clip([region]).into_iter().flat_map(|it| blocks.clone().split(it)).collect());
    let pipeline = PipelinePass::new(vec![(input.labels.clone(), wanted)], cuts, context.store.clone());
    let pending =
        Mutex::new(input.groups.clone().split(area.clone()).flat_map(|group| blocks.clone().split(group)));
    let (collector, next) = (ObjectCollector::default(), || pending.lock().next());
    context.on_each_thread(|| {
        let mut thread = BlockMeasurer {
            input,
            labels: pipeline.reader(0),
            pixels: input.pixels.reader(),
            objects: BlockObjects::default(),
            kernel: IntensityKernel::default(),
        };
        while let Some(block) = next() {
            context.workers.check()?;
            thread.measure(&block)?.into_iter().for_each(|list| collector.add(list));
            context.workers.advance(input.bytes_in(&block));
        }
        Ok(())
    })?;
    Ok(collector.finish())
}

/// What the runs of a block may take for each pixel, if its objects are tiny.
const RUN_BYTES: usize = 16;

/// One thread's readers and buffers.
struct BlockMeasurer<'a> {
    input: &'a MeasureInput,
    labels: Box<dyn Reader + 'a>,
    pixels: Box<dyn Reader + 'a>,
    objects: BlockObjects,
    kernel: IntensityKernel,
}

impl BlockMeasurer<'_> {
    /// Returns `None`, and reads no pixels of the image, if there is no object in `block`.
    fn measure(&mut self, block: &Region) -> Result<Option<ObjectList>> {
        let Self { input, objects, kernel, .. } = self;
        objects.clear();
        read_checked(&mut *self.labels, input.labels.info(), block, &mut |piece, ids| {
            check_address_space(piece.volume() * RUN_BYTES)?;
            objects.add(block, piece, ids);
            Ok(())
        })?;
        objects.group();
        if objects.iter().len() == 0 {
            return Ok(None);
        }
        check_address_space(objects.iter().len() * (1 + input.channels.len()) * 2 * size_of::<Intensity>())?;
        let (info, mut intensities) =
            (input.pixels.info(), vec![Vec::<Intensity>::new(); input.channels.len()]);
        for first in (0..info.shape[C]).step_by(info.block[C]) {
            // The channels of a chunk arrive together, as one piece.
            let chunk = first..info.shape[C].min(first + info.block[C]);
            let chosen = || {
                input
                    .channels
                    .iter()
                    .map(|(channel, _)| *channel)
                    .enumerate()
                    .filter(|(_, it)| chunk.contains(it))
            };
            if chosen().next().is_none() {
                continue;
            }
            read_checked(
                &mut *self.pixels,
                info,
                &block.with_range(C, chunk.clone()),
                &mut |piece, pixels| {
                    for (number, channel) in chosen() {
                        let own = pixels.part(&block.with_range(C, channel..channel + 1).relative_to(piece));
                        kernel.measure(objects, block, &own, &mut |intensity| {
                            intensities[number].push(intensity)
                        });
                    }
                    Ok(())
                },
            )?;
        }
        let (mut list, mut scratch) = (ObjectList::default(), Vec::new());
        let corner = [0, 1, 2].map(|axis| block.start[Z + axis]);
        for (number, (key, runs)) in objects.iter().enumerate() {
            let channels = intensities.iter_mut().map(|all| std::mem::take(&mut all[number])).collect();
            list.push(
                key,
                &ObjectPart { geometry: ObjectGeometry::of(runs, corner), channels },
                &mut scratch,
            );
        }
        Ok(Some(list))
    }
}
