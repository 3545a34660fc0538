//! The steps of a segmentation: calling the function on each block, joining the objects, and numbering them.

use std::collections::HashMap;
use std::sync::OnceLock;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::block_labels::{BlockLabels, saved_region};
use super::compare::{has_same_objects, sample_blocks};
use super::defaults::{is_depth_unset, tiling};
use super::settings::Segmentation;
use super::stitch::{Numbering, ObjectSets, matching_objects};
use crate::base::{Buffer, DType, Error, ErrorKind, Region, Result, View, Workers, refuse, with_type};
use crate::formats::{Source, SourceInfo, check_current, read_region};
use crate::ops::{
    BlockFunction, BlockLayout, BlockPosition, CallLimit, Tiling, expand_per_axis, invalid_result,
};
use crate::pyramid::{FinishedLevel, Preprocess};
use crate::storage::Location;
use crate::workflows::open::{Array, Image};
use crate::zarr::{AxisName, Description, PerAxis, StagingDir};

pub(super) struct Segmenter<'a> {
    function: &'a dyn BlockFunction,
    settings: &'a Segmentation,
    level: &'a Array,
    channel_axis: Option<usize>,
    channels: std::ops::Range<usize>,
    /// The level without its channel axis.
    pub labels: SourceInfo,
    pub tiling: Tiling,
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
        function: &'a dyn BlockFunction,
        image: &'a Image,
        settings: &'a Segmentation,
        budget: usize,
        checks_saved_blocks: bool,
    ) -> Result<Self> {
        let (path, levels) = (image.path().display(), image.levels());
        let Some(level) = levels.get(settings.level) else {
            refuse!(
                path,
                "the image has no level {}. Give one from 0 to {}",
                settings.level,
                levels.len() - 1
            );
        };
        let info = level.info();
        let (channel_axis, count) =
            (info.description.position(AxisName::C), info.description.channel_count(&info.shape));
        let channel = settings.channel_in(image)?;
        if settings.dtype.is_float() || settings.dtype == DType::Bool {
            return Err(Error::new(
                ErrorKind::Type,
                format!("label ids can't be {}. Set dtype to an integer type", settings.dtype),
            ));
        }

        let mut labels = SourceInfo { dtype: settings.dtype, ..info.clone() };
        labels.description = Description { axes: labels.description.axes, ..Description::default() };
        let (mut blocks, mut halo) = (settings.blocks.clone(), settings.halo.clone());
        if let Some(BlockLayout::Table(owner, _)) = &mut blocks {
            *owner = image.address();
        }
        if let Some(axis) = channel_axis {
            labels.shape.remove(axis);
            labels.block.remove(axis);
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
        let channels = channel.map_or(0..count, |channel| channel..channel + 1);
        let input_bytes = 2 * channels.len() * info.dtype.size();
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
        let record = json!({
            "level": settings.level,
            "channel": channel,
            "blocks": recorded_blocks,
            "halo": halo.as_ref().map(|halo| per_axis("halo", halo)).transpose()?,
            "stitch": stitch,
        });
        Ok(Self {
            depends_on_budget: is_depth_unset(blocks.as_ref(), &labels),
            stitch,
            input_bytes,
            record,
            checks_saved_blocks,
            done: OnceLock::new(),
            function,
            settings,
            level,
            channel_axis,
            channels,
            labels,
            tiling,
            call_limit: CallLimit::new(settings.concurrency)?,
        })
    }

    /// Segments the blocks that aren't saved yet, and numbers the objects. Also returns each block's file.
    fn number_objects(
        &self,
        staging_dir: &StagingDir,
        workers: &Workers,
    ) -> Result<(Vec<Location>, Numbering)> {
        let (tiling, saved) = (&self.tiling, staging_dir.kept_blocks()?);
        if self.checks_saved_blocks {
            self.check_saved_blocks(&saved, staging_dir)?;
        }
        let block = |number: usize| {
            let earlier = saved.get(&number).into_iter().flatten().map(|file| {
                Ok(BlockLabels::load(file, saved_region(tiling, number))?
                    .map(|block| (file.clone(), block.first_pixels)))
            });
            let earlier = earlier.filter_map(Result::transpose).next();
            let done = earlier.unwrap_or_else(|| {
                let (block, file) = (self.segment(number)?, staging_dir.block_file(number));
                block.save(&file, &staging_dir.workspace).map(|()| (file, block.first_pixels))
            })?;
            workers.advance(tiling.position(number).region.volume() * self.labels.dtype.size());
            Ok(done)
        };
        let (files, first_pixels): (Vec<_>, Vec<_>) =
            workers.map_in_order(tiling.count(), block)?.into_iter().unzip();
        check_current(self.level)?;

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

        let (numbering, dtype) = (objects.number(), self.settings.dtype);
        if dtype.integer_range().is_some_and(|(_, highest)| i128::from(numbering.count) > highest) {
            refuse!(
                "there are {} objects, which is too many for ids of {dtype}. Set a larger dtype",
                numbering.count
            );
        }
        Ok((files, numbering))
    }

    /// Checks that the function reproduces the two largest blocks that earlier runs saved.
    fn check_saved_blocks(
        &self,
        saved: &HashMap<usize, Vec<Location>>,
        staging_dir: &StagingDir,
    ) -> Result<()> {
        let known = Vec::from_iter(saved.iter().filter(|(number, _)| **number < self.tiling.count()));
        let len =
            |&(&number, files): &(&usize, &Vec<Location>)| Ok((files[0].stamp()?.map(|it| it.len), number));
        let mut sized = staging_dir.node.each(&known, len)?;
        sized.sort_unstable();
        for &(_, number) in sized.iter().rev().take(2) {
            let Some(earlier) = BlockLabels::load(&saved[&number][0], saved_region(&self.tiling, number))?
            else {
                continue;
            };
            if self.segment(number)? != earlier {
                refuse!(
                    staging_dir.node,
                    "the interrupted write found different objects at {} than this function does. To continue \
                     it anyway, pass resume=\"NAME\". To start again, use overwrite without resume",
                    self.tiling.position(number).region
                );
            }
        }
        Ok(())
    }

    /// Calls the function for a block.
    fn segment(&self, number: usize) -> Result<BlockLabels> {
        let (position, mut buffer, mut result) = (self.tiling.position(number), Buffer::default(), None);
        let with_channels = |region: &Region| {
            let mut ranges = Vec::from_iter(region.ranges());
            self.channel_axis.into_iter().for_each(|axis| ranges.insert(axis, self.channels.clone()));
            Region::from_iter(ranges)
        };
        let (info, outer) = (self.level.info(), with_channels(&position.outer));
        read_region(&mut *self.level.reader(), info, &outer, &mut buffer)?;
        let given = match self.settings.channel {
            Some(_) => position.clone(),
            None => BlockPosition { region: with_channels(&position.region), outer, ..position.clone() },
        };
        self.call_limit.run(|| {
            self.function.call(
                &given,
                &View::dense(&buffer, info.dtype, given.outer.shape()),
                &mut |labels| {
                    result = Some(BlockLabels::new(&self.tiling, &position, labels)?);
                    Ok(())
                },
            )
        })?;
        result.ok_or_else(|| invalid_result(ErrorKind::Invalid, &position, "nothing. Return labels".into()))
    }
}

impl Preprocess for Segmenter<'_> {
    fn run(&self, staging_dir: &StagingDir, workers: &Workers) -> Result<()> {
        self.number_objects(staging_dir, workers).map(|done| _ = self.done.get_or_init(|| done))
    }

    fn difference(&self, result: &FinishedLevel, workers: &Workers) -> Result<Option<Region>> {
        for number in sample_blocks(&self.tiling, result)? {
            let region = self.tiling.position(number).region;
            if result.has_all_of(&region)
                && !has_same_objects(
                    &result.array,
                    (&self.tiling, number),
                    &self.segment(number)?,
                    self.stitch,
                    workers,
                )?
            {
                return Ok(Some(region));
            }
        }
        Ok(None)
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
        let (block, dtype) = (reload(&self.0.tiling, files, position.number)?, blank.dtype());
        let ids = block.ids.iter().map(|&own| numbering.id(position.number, own));
        with_type!(dtype, T =>
            integer: {
                let ids = Vec::from_iter(ids.map(|id| id as T));
                deliver(&View::dense(bytemuck::cast_slice(&ids), dtype, &block.region.shape))
            },
            float: unreachable!("ids can't be {}", std::any::type_name::<T>()))
    }
}
