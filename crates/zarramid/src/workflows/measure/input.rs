//! The labels and the pixels of one image, on one grid with the axes t, c, z, y and x.

use std::sync::Arc;

use crate::base::{Dims, Grid, Region, Result, refuse, volume};
use crate::formats::{SharedSource, Source, SourceInfo};
use crate::ops::{FloatLabels, LabelGrid, Upsampled, has_coordinates, with_all_axes};
use crate::workflows::open::Image;
use crate::workflows::segment::ChannelChoice;
use crate::zarr::AxisName;

pub(super) const T: usize = 0;
pub(super) const C: usize = 1;
pub(super) const Z: usize = 2;

pub(super) struct MeasureInput {
    pub image: Image,
    /// They have the shape of `pixels`, but for c.
    pub labels: SharedSource<'static>,
    /// The level of the image that is measured, with all its channels.
    pub pixels: SharedSource<'static>,
    /// The index and the name of each channel to measure. The names differ.
    pub channels: Vec<(usize, String)>,
    /// The chunks of `pixels`, without c.
    pub blocks: Grid,
    /// Groups of blocks that lie in the same files, and are best read one after the other.
    pub groups: Grid,
    pub notice: Option<String>,
}

impl MeasureInput {
    pub fn new(image: Image, name: &str, channels: Option<&ChannelChoice>) -> Result<Self> {
        let stored = image.label(name)?;
        let ids: SharedSource = match stored.info().dtype.is_float() {
            true => Arc::new(FloatLabels::new(stored.clone())),
            false => Arc::new(stored.clone()),
        };
        let (mut labels, levels) = (with_all_axes(ids), image.levels());
        let all = Vec::from_iter(levels.iter().map(|level| with_all_axes(Arc::new(level.clone()))));
        let (own, first) = (labels.info(), all[0].info());
        let has_time = stored.description().position(AxisName::T).is_some();
        if own.shape[C] > 1 {
            refuse!(
                own.origin,
                "labels with {} channels can't be measured. Store each as labels of its own",
                own.shape[C]
            );
        }
        if has_time && own.shape[T] != first.shape[T] {
            let counts = format!("it has {} time points, but its image has {}", own.shape[T], first.shape[T]);
            refuse!(own.origin, "{counts}. Segment the image again");
        }

        let matching = all
            .iter()
            .position(|level| level.info().shape[Z..] == own.shape[Z..] && !is_moved(own, level.info()));
        let (level, mut grids) = match matching {
            Some(level) => (level, vec![LabelGrid::SAME; 5]),
            None => finer_level(own, &all)?,
        };
        if own.shape[Z] == 1
            && first.shape[Z] > 1
            && (matching.is_none() || stored.description().position(AxisName::Z).is_none())
        {
            let problem = format!("these labels are one plane, but their image has {}", first.shape[Z]);
            refuse!(own.origin, "{problem}. Write a projection of the image, and give that the labels");
        }
        let differs = |axis: usize| {
            let sizes = [own, all[level].info()].map(|it| it.description.axes[axis].scale);
            has_coordinates(own) && (sizes[0] / sizes[1] - 1.0).abs() > 0.1
        };
        let problem = match matching {
            None => Some("it lies on no level of its image"),
            Some(_) => (Z + 1..5)
                .any(differs)
                .then_some("it has the shape of a level of its image, but another pixel size"),
        };
        let notice =
            problem.map(|it| format!("{}: {it}, and is measured in the pixels of level {level}", own.origin));
        let (pixels, shards) = (all[level].clone(), levels[level].shards());
        let without_channels = |lengths: &[usize]| Region::whole(lengths).with_range(C, 0..1).shape;
        let blocks =
            Grid::new(&without_channels(&pixels.info().shape), &without_channels(&pixels.info().block));
        let group = |axis: usize| {
            let own_axis =
                levels[level].info().description.position(AxisName::ALL[axis]).filter(|_| axis != C);
            let shard = shards.zip(own_axis).map_or(1, |(shards, at)| shards[at]);
            shard
                .max((own.block[axis] as f64 / grids[axis].zoom).round() as usize)
                .next_multiple_of(blocks.cell[axis])
        };
        let groups = Grid::new(&blocks.shape, &Dims::from_iter((0..5).map(group)));
        if own.shape[..] != blocks.shape[..] {
            // Labels without a time axis apply to each time point.
            grids[T].zoom = if has_time { 1.0 } else { 0.0 };
            labels = Arc::new(Upsampled::new(labels.clone(), grids, blocks.clone())?);
        }
        let channels =
            named_channels(image.info(), channels).map_err(|error| error.at(image.path().display()))?;
        Ok(Self { image, labels, pixels, channels, blocks, groups, notice })
    }

    pub fn whole(&self) -> Region {
        Region::whole(&self.blocks.shape)
    }

    /// Whether the image has the axis with this position among all five.
    pub fn has_axis(&self, axis: usize) -> bool {
        self.image.description().position(AxisName::ALL[axis]).is_some()
    }

    /// Returns the unit of lengths and areas.
    pub fn unit(&self) -> &str {
        self.pixels.info().description.axes[Z + 2].unit.as_deref().unwrap_or("no unit")
    }

    /// Whether objects have a volume. Those in a single plane have an area, even if there is a z axis.
    pub fn is_volume(&self) -> bool {
        self.image.description().position(AxisName::Z).is_some_and(|z| self.image.info().shape[z] > 1)
    }

    /// Returns the bytes that count as progress for a region.
    pub fn bytes_in(&self, region: &Region) -> usize {
        let pixel = self.labels.info().dtype.size() + self.channels.len() * self.pixels.info().dtype.size();
        region.volume().saturating_mul(pixel)
    }

    /// Returns the memory that one thread takes, with an allowance for the runs of a block.
    pub fn thread_memory(&self) -> usize {
        self.labels.info().reader_memory + self.pixels.info().reader_memory + 8 * volume(&self.blocks.cell)
    }
}

/// Whether `labels` state that they begin elsewhere than `level`. Tools that state no position write 0.
fn is_moved(labels: &SourceInfo, level: &SourceInfo) -> bool {
    let mut axes = labels.description.axes[Z..].iter().zip(&level.description.axes[Z..]);
    axes.any(|(own, other)| {
        own.translation != 0.0
            && (own.translation - other.translation).abs() > own.scale.abs().max(other.scale.abs())
    })
}

/// Returns the coarsest of `levels` that is as fine as `labels`, and how its pixels lie on theirs.
fn finer_level(labels: &SourceInfo, levels: &[SharedSource]) -> Result<(usize, Vec<LabelGrid>)> {
    let grid = |level: &SourceInfo, axis: usize| {
        let [image, own] = [level, labels].map(|it| (&it.description.axes[axis], it.shape[axis]));
        let mut grid = match is_moved(labels, level) {
            true => LabelGrid::from_coordinates(image.0, own.0),
            false => LabelGrid::between(image, own, has_coordinates(labels)),
        };
        let excess = own.1 as f64 - image.1 as f64 * grid.zoom;
        // Some tools give labels their pixel size, but not the position of their image.
        if own.0.translation == 0.0 && excess.abs() <= 1.0 && grid.shift.abs() > 1.0 {
            grid.shift = 0.0;
        }
        let is_inside = grid.shift < 1.5 && grid.position(image.1 as f64) > own.1 as f64 - 1.5;
        (grid.zoom < 1.05 && is_inside && (has_coordinates(labels) || excess.abs() <= 1.0)).then_some(grid)
    };
    for (number, level) in levels.iter().enumerate().rev() {
        if let Some(grids) = (0..5)
            .map(|axis| if axis < Z { Some(LabelGrid::SAME) } else { grid(level.info(), axis) })
            .collect()
        {
            return Ok((number, grids));
        }
    }
    refuse!(
        labels.origin,
        "its shape {:?} in z, y and x is that of no level of its image, and its coordinates put it beside the image or make \
         it finer than level 0. Correct its pixel size and position, or segment the image again",
        &labels.shape[Z..]
    )
}

/// Returns the index and the name of each chosen channel. A name that repeats gets `_2`, `_3` and so on.
fn named_channels(image: &SourceInfo, choice: Option<&ChannelChoice>) -> Result<Vec<(usize, String)>> {
    let (mut names, mut chosen) = (Vec::<String>::new(), Vec::new());
    let labels = image.description.channel_labels(&image.shape);
    for label in &labels {
        let mut suffixed =
            (2..).map(|count| format!("{label}_{count}")).filter(|name| !labels.contains(name));
        let repeated = names.contains(label).then(|| suffixed.find(|name| !names.contains(name))).flatten();
        names.push(repeated.unwrap_or(label.clone()));
    }
    let numbers = match choice {
        None => (0..names.len()).collect(),
        Some(ChannelChoice::List(list)) if list.is_empty() => Vec::new(),
        Some(choice) => choice.numbers_in(image)?,
    };
    for number in numbers {
        if chosen.iter().any(|(earlier, _)| *earlier == number) {
            refuse!("the channel {:?} is named twice. Name it once", names[number]);
        }
        chosen.push((number, names[number].clone()));
    }
    Ok(chosen)
}
