//! The steps of a segmentation: calling the function on each block, joining the objects, and numbering them.

use std::sync::OnceLock;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::block_labels::{BlockLabels, saved_region};
use super::compare::{has_same_objects, sample_blocks};
use super::defaults::{is_depth_unset, tiling};
use super::input::SegmentInput;
use super::job::SegmentJob;
use super::stitch::{Numbering, ObjectSets, matching_objects};
use super::worker::{InputBlocks, SegmentTasks, SegmentWorker};
use crate::base::{
    Buffer, DType, Error, ErrorKind, Monitor, Region, Result, View, Workers, refuse, volume, with_type,
    with_workers,
};
use crate::formats::{Source, SourceInfo, check_current, read_region};
use crate::ops::{
    BlockFunction, BlockLayout, BlockPosition, CallLimit, PipelinePass, PixelStore, Tiling, Wanted,
    expand_per_axis,
};
use crate::pyramid::{FinishedLevel, Preprocess};
use crate::storage::Location;
use crate::workflows::open::Image;
use crate::zarr::{AxisName, Description, PerAxis, StagingDir};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// A block's file, and the first pixel and the size of each of its objects.
type SavedBlock = (Location, Vec<u64>, Vec<u64>);

pub(super) struct Segmenter<'a> {
    request: &'a SegmentJob<'a>,
    image: &'a Image,
    pub input: SegmentInput,
    /// The input without its channel axis.
    pub labels: SourceInfo,
    pub blocks: InputBlocks,
    stitch: bool,
    /// The memory that the function's input takes for each pixel of a block.
    pub input_bytes: usize,
    /// Whether the block shape depends on the memory budget.
    pub depends_on_budget: bool,
    /// The settings, as recorded in the label image's attributes.
    pub record: Value,
    /// Whether the function must reproduce saved blocks of an earlier run before they are reused.
    checks_saved_blocks: bool,
    call_limit: CallLimit,
    /// Each block's file, and the final ids. Set by [`Preprocess::run`].
    done: OnceLock<(Vec<Location>, Numbering)>,
}

impl<'a> Segmenter<'a> {
    pub fn new(
        request: &'a SegmentJob<'a>,
        image: &'a Image,
        budget: usize,
        checks_saved_blocks: bool,
    ) -> Result<Self> {
        let (settings, input) = (request.settings, request.input(image, request.settings)?);
        let (info, chosen) = (input.whole.info(), input.chosen.info());
        let channel_axis = info.description.position(AxisName::C);
        if settings.dtype.is_float() || settings.dtype == DType::Bool {
            return Err(Error::new(
                ErrorKind::Type,
                format!("label ids can't be {}. Set dtype to an integer type", settings.dtype),
            ));
        }

        let mut labels = SourceInfo {
            dtype: settings.dtype,
            block: info.typical_block().to_vec(),
            reads: None,
            ..info.clone()
        };
        labels.description = Description { axes: labels.description.axes, ..Description::default() };
        let (mut blocks, mut halo) = (settings.blocks.clone(), settings.halo.clone());
        if let Some(BlockLayout::Table(owner, _)) = &mut blocks {
            *owner = image.address();
        }
        if let Some(axis) = channel_axis {
            labels.shape.remove(axis);
            labels.block.remove(axis);
            labels.excerpt = info.excerpt.as_ref().map(|it| it.without_channels().into());
            labels.description.axes.remove(axis);
            // Drop any block length or halo given for c, which is never split.
            let shape = blocks
                .iter_mut()
                .filter_map(|blocks| if let BlockLayout::Shape(shape) = blocks { Some(shape) } else { None });
            for given in shape.chain(&mut halo) {
                match given {
                    PerAxis::InOrder(values) if values.len() == info.shape.len() => _ = values.remove(axis),
                    PerAxis::ByName(values) => values.retain(|(name, _)| *name != AxisName::C),
                    _ => {}
                }
            }
        }
        let input_bytes = 2 * chosen.description.channel_count(&chosen.shape) * info.dtype.size();
        // A third of the budget per block lets two threads work. A block holds four copies of its ids.
        let max_pixels = budget / 3 / (input_bytes + 4 * settings.dtype.size().max(4));
        let tiling = tiling(&labels, blocks.as_ref(), halo.as_ref(), max_pixels)?;
        let (is_table, has_halo) = (tiling.block().is_none(), tiling.halo.iter().any(|&halo| halo > 0));
        let stitch = settings.stitch.unwrap_or(!is_table && (has_halo || halo.is_none()));
        if stitch && !has_halo && (is_table || halo.is_some()) {
            refuse!(
                "stitching needs blocks that overlap. Set halo to at least 1, and ideally to the size of an \
                 object"
            );
        }
        let names = labels.description.axis_names();
        let per_axis = |option, given: &PerAxis<i64>| {
            expand_per_axis(option, given, &names, names.len()).map(Value::from)
        };
        let recorded_blocks = match &blocks {
            Some(BlockLayout::Shape(shape)) => per_axis("blocks", shape)?,
            Some(BlockLayout::Table(_, name)) => name.as_str().into(),
            None => Value::Null,
        };
        let mut record = json!({
            "level": settings.level,
            "channel": input.recorded_channels(),
            "blocks": recorded_blocks,
            "halo": halo.as_ref().map(|halo| per_axis("halo", halo)).transpose()?,
            "stitch": stitch,
        });
        if settings.min_size > 1 {
            record["min_size"] = settings.min_size.into();
        }
        if request.source.is_some() {
            // This tells selections of one image apart, even where two blocks of them happen to agree.
            record["source"] = format!("{:x}", info.series).into();
        }
        let channel_axis = channel_axis.map(|axis| (axis, chosen.shape[axis]));
        let blocks_of_input =
            InputBlocks { tiling, channel_axis, shows_channels: input.shows_channels, dtype: info.dtype };
        Ok(Self {
            depends_on_budget: is_depth_unset(blocks.as_ref(), &labels),
            stitch,
            input_bytes,
            record,
            checks_saved_blocks,
            done: OnceLock::new(),
            request,
            image,
            input,
            labels,
            blocks: blocks_of_input,
            call_limit: CallLimit::new(settings.concurrency)?,
        })
    }

    /// Describes a block's `labels`, which are saved in `file`.
    fn saved(&self, number: usize, file: Location, labels: BlockLabels) -> SavedBlock {
        let sizes = (self.request.settings.min_size > 1).then(|| labels.sizes(&self.blocks.tiling, number));
        (file, labels.first_pixels, sizes.unwrap_or_default())
    }

    /// Returns each block that is saved and intact.
    fn find_saved(&self, staging_dir: &StagingDir, workers: &Workers) -> Result<Vec<Option<SavedBlock>>> {
        let (tiling, files) = (&self.blocks.tiling, staging_dir.kept_blocks()?);
        workers.map_in_order(tiling.count(), |number| {
            let load = |file: &Location| {
                Ok(BlockLabels::load(file, saved_region(tiling, number))?
                    .map(|labels| self.saved(number, file.clone(), labels)))
            };
            files.get(&number).into_iter().flatten().map(load).find_map(Result::transpose).transpose()
        })
    }

    /// Calls the function on the blocks with these ascending `numbers`, and then `done` with each result.
    fn segment_each<T: Send>(
        &self,
        numbers: &[usize],
        store: PixelStore,
        workers: &Workers,
        done: impl Fn(usize, BlockLabels) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (InputBlocks { tiling, channel_axis, .. }, source) = (&self.blocks, &self.input.chosen);
        let wanted: Wanted = Box::new(|region| {
            let area = channel_axis.map_or_else(|| region.clone(), |(axis, _)| region.without_axis(axis));
            let near = tiling.touching(&tiling.grown(&area, &tiling.halo)).into_iter();
            region.clip(
                near.filter(|number| numbers.binary_search(number).is_ok()).map(|it| self.blocks.input(it)),
            )
        });
        let pipeline = PipelinePass::new(vec![(source.clone(), wanted)], true, store);
        workers.map_in_order(numbers.len(), |at| {
            let (number, mut pixels) = (numbers[at], Buffer::default());
            read_region(&mut *pipeline.reader(0), source.info(), &self.blocks.input(number), &mut pixels)?;
            let labels = self.call_limit.run(|| self.blocks.segment(self.request.function, number, &pixels));
            done(number, labels.map_err(|error| error.in_image(self.image.path().display()))?)
        })
    }

    /// Segments the blocks that aren't saved yet, and numbers the objects. Also returns each block's file.
    fn number_objects(
        &self,
        staging_dir: &StagingDir,
        store: PixelStore,
        workers: &Workers,
    ) -> Result<(Vec<Location>, Numbering)> {
        let (tiling, settings) = (&self.blocks.tiling, self.request.settings);
        if self.request.scheduler.is_none() {
            self.check_saved_blocks(staging_dir, workers)?;
        }
        let advance =
            |number| workers.advance(tiling.position(number).region.volume() * self.labels.dtype.size());
        let mut saved = self.find_saved(staging_dir, workers)?;
        let (missing, found): (Vec<_>, Vec<_>) =
            (0..saved.len()).partition(|&number| saved[number].is_none());
        found.into_iter().for_each(advance);
        if self.request.scheduler.is_some() && !missing.is_empty() {
            let problem = "this process doesn't see all blocks that the workers saved. Write to a disk or bucket that all share";
            return Err(Error::new(ErrorKind::Io, problem).at(&staging_dir.node));
        }
        let new = self.segment_each(&missing, store, workers, |number, labels| {
            labels.save(&staging_dir.block_file(number), &staging_dir.workspace)?;
            advance(number);
            Ok(self.saved(number, staging_dir.block_file(number), labels))
        })?;
        missing.into_iter().zip(new).for_each(|(number, block)| saved[number] = Some(block));
        let (files, first_pixels, sizes): (Vec<_>, Vec<_>, Vec<_>) = saved.into_iter().flatten().collect();
        check_current(&self.input.whole)?;

        let stitch = |a: usize| {
            workers.check()?;
            let (ours, mut found) = (reload(tiling, &files, a)?, Vec::new());
            for b in tiling.touching(&ours.region).into_iter().filter(|&b| b > a) {
                let pairs = matching_objects(tiling, (a, &ours), (b, &reload(tiling, &files, b)?));
                found.extend(pairs.into_iter().map(|(ours, theirs)| [(a, ours), (b, theirs)]));
            }
            Ok(found)
        };
        let stitched = 0..if self.stitch { tiling.count() } else { 0 };
        let mut objects = ObjectSets::new(first_pixels);
        stitched
            .into_par_iter()
            .map(stitch)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .for_each(|pair| objects.join(pair));

        let (numbering, dtype) = (objects.number(sizes.concat(), settings.min_size), settings.dtype);
        if dtype.integer_range().is_some_and(|(_, highest)| i128::from(numbering.count) > highest) {
            refuse!(
                "there are {} objects, which is too many for ids of {dtype}. Set a larger dtype",
                numbering.count
            );
        }
        Ok((files, numbering))
    }

    /// Checks that the function reproduces the two largest blocks that earlier runs saved, if that is asked for.
    fn check_saved_blocks(&self, staging_dir: &StagingDir, workers: &Workers) -> Result<()> {
        let (tiling, saved) = (&self.blocks.tiling, staging_dir.kept_blocks()?);
        let known = Vec::from_iter(
            saved.iter().filter(|(number, _)| self.checks_saved_blocks && **number < tiling.count()),
        );
        let len =
            |&(&number, files): &(&usize, &Vec<Location>)| Ok((files[0].stamp()?.map(|it| it.len), number));
        let mut sized = staging_dir.node.each(&known, len)?;
        sized.sort_unstable();
        let mut largest = Vec::from_iter(sized.iter().rev().take(2).map(|(_, number)| *number));
        largest.sort_unstable();
        let compare = |number, labels| {
            if BlockLabels::load(&saved[&number][0], saved_region(tiling, number))?
                .is_some_and(|earlier| earlier != labels)
            {
                refuse!(
                    staging_dir.node,
                    "the interrupted write found different objects at {} than this function does. To continue \
                     it anyway, pass resume=\"NAME\". To start again, use overwrite without resume",
                    tiling.position(number).region
                );
            }
            Ok(())
        };
        self.segment_each(&largest, PixelStore::temporary(), workers, compare).map(drop)
    }
}

impl Preprocess for Segmenter<'_> {
    fn distribute(&self, staging_dir: &StagingDir, monitor: &mut dyn Monitor) -> Result<bool> {
        let Some(scheduler) = self.request.scheduler else { return Ok(false) };
        let (count, threads) = (self.blocks.tiling.count(), self.labels.reading_threads().max(2));
        let total = (volume(&self.labels.shape) * self.labels.dtype.size()) as u64;
        with_workers(threads, total, monitor, |workers| {
            self.check_saved_blocks(staging_dir, workers)?;
            let saved = self.find_saved(staging_dir, workers)?;
            let tasks = SegmentTasks {
                worker: SegmentWorker { blocks: self.blocks.clone(), staging_dir: staging_dir.clone() },
                axes: self.input.whole.info().description.axis_names(),
                channels: self.input.channels.clone().filter(|_| self.blocks.channel_axis.is_some()),
                blocks: (0..count)
                    .filter(|&it| saved[it].is_none())
                    .map(|it| (it, self.blocks.input(it)))
                    .collect(),
            };
            if tasks.blocks.is_empty() {
                return Ok(true);
            }
            staging_dir.workspace.mark_folder()?;
            let (running, ended) = std::sync::mpsc::channel::<()>();
            rayon::in_place_scope(|scope| {
                scope.spawn(move |_| {
                    // The workers' files show how far they are. Listing them takes at most 5% of the time.
                    let mut wait = PROGRESS_INTERVAL;
                    while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                        let (started, saved) =
                            (Instant::now(), staging_dir.kept_blocks().map_or(0, |it| it.len()));
                        workers.advance(
                            (total / count as u64 * saved as u64).saturating_sub(workers.done()) as usize
                        );
                        wait = PROGRESS_INTERVAL.max(20 * started.elapsed());
                    }
                });
                let _running = running;
                scheduler.run(self.image, tasks).map(|()| true)
            })
        })
    }

    fn run(&self, staging_dir: &StagingDir, store: PixelStore, workers: &Workers) -> Result<()> {
        self.number_objects(staging_dir, store, workers).map(|done| _ = self.done.get_or_init(|| done))
    }

    fn difference(&self, result: &FinishedLevel, workers: &Workers) -> Result<Option<Region>> {
        let (tiling, rules) = (&self.blocks.tiling, (self.stitch, self.request.settings.min_size));
        let mut numbers = sample_blocks(tiling, result)?;
        numbers.retain(|&number| result.has_all_of(&tiling.position(number).region));
        numbers.sort_unstable();
        let differing = self.segment_each(&numbers, PixelStore::temporary(), workers, |number, labels| {
            let is_same = has_same_objects(&result.array, (tiling, number), &labels, rules, workers)?;
            Ok((!is_same).then(|| tiling.position(number).region))
        })?;
        Ok(differing.into_iter().flatten().next())
    }
}

fn reload(tiling: &Tiling, files: &[Location], number: usize) -> Result<BlockLabels> {
    let lost = || {
        let problem = "this temporary file is missing or has changed since it was written. Check the storage";
        Error::new(ErrorKind::Io, problem).at(&files[number])
    };
    BlockLabels::load(&files[number], saved_region(tiling, number))?.ok_or_else(lost)
}

/// A block function that returns each saved block with its final ids.
pub(super) struct Renumber<'a>(pub &'a Segmenter<'a>);

impl BlockFunction for Renumber<'_> {
    #[allow(clippy::unnecessary_cast)]
    fn call(
        &self,
        position: &BlockPosition,
        blank: &View,
        deliver: &mut dyn FnMut(&View) -> Result<()>,
    ) -> Result<()> {
        let (files, numbering) = self.0.done.get().expect("the labels are written after the segmentation");
        let (block, dtype) = (reload(&self.0.blocks.tiling, files, position.number)?, blank.dtype());
        let ids = block.ids.iter().map(|&own| numbering.id(position.number, own));
        with_type!(dtype, T =>
            integer: {
                let ids = Vec::from_iter(ids.map(|id| id as T));
                deliver(&View::dense(bytemuck::cast_slice(&ids), dtype, &block.region.shape))
            },
            float: unreachable!("ids can't be {}", std::any::type_name::<T>()))
    }
}
