//! Dividing an array into the blocks, with halos, that a user's function receives.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Dims, Error, Grid, Region, RegionIndex, Result, refuse, volume, zip_with};
use crate::formats::SourceInfo;
use crate::storage::{Address, Location};
use crate::zarr::{AxisName, PerAxis, Roi, TABLES, read_rois};

/// A default block is a multiple of the source's block shape, about this long on the last two axes.
const DEFAULT_SIDE: usize = 1024;

/// How to divide an array into blocks.
#[derive(Debug, Clone, PartialEq)]
pub enum BlockLayout {
    /// Blocks of one shape, where -1 means the whole axis. A single value applies to every axis but t and c,
    /// and a short sequence to the last axes. Other axes get 1.
    Shape(PerAxis<i64>),
    /// The regions of an image's ROI table, by name. Each block has all channels and one time point.
    Table(Address, String),
}

/// The position of a block in its array.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockPosition {
    /// The block's number, in C order or in the order of the table.
    pub number: usize,
    /// The block's name in the ROI table.
    pub name: Option<String>,
    /// The block without its halo.
    pub region: Region,
    /// The block with its halo, clipped to the array.
    pub outer: Region,
}

/// The division of an array into blocks. Where blocks overlap, the later one owns the pixels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tiling {
    pub(crate) shape: Dims,
    pub(crate) halo: Dims,
    cut: Cut,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Cut {
    Regular(Dims),
    Listed(NamedRegions),
}

/// The name and the region of each block, and an index of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(String, Region)>", into = "Vec<(String, Region)>")]
struct NamedRegions(Arc<(Vec<(String, Region)>, RegionIndex)>);

impl From<Vec<(String, Region)>> for NamedRegions {
    fn from(rois: Vec<(String, Region)>) -> Self {
        let index = RegionIndex::new(rois.iter().map(|(_, region)| region.clone()).enumerate());
        Self(Arc::new((rois, index)))
    }
}

impl From<NamedRegions> for Vec<(String, Region)> {
    fn from(rois: NamedRegions) -> Self {
        rois.to_vec()
    }
}

impl std::ops::Deref for NamedRegions {
    type Target = [(String, Region)];

    fn deref(&self) -> &Self::Target {
        &self.0.0
    }
}

impl Tiling {
    /// Divides `source` into `blocks`. A single value for `halo` applies to every axis but t and c.
    pub fn new(source: &SourceInfo, blocks: Option<&BlockLayout>, halo: &PerAxis<i64>) -> Result<Self> {
        let (shape, names) = (Dims::from(&*source.shape), source.description.axis_names());
        if shape.contains(&0) {
            refuse!(
                source.origin,
                "the shape {shape:?} has an axis of length 0, so there are no blocks. Check the source"
            );
        }
        let lengths = |option: &str, given: &PerAxis<i64>, min: i64| -> Result<Dims> {
            let length = |(value, &whole): (Option<i64>, &usize)| match value.unwrap_or(min) {
                -1 => Ok(whole),
                value if value < min => {
                    refuse!("a length in {option} can't be {value}. Give at least {min}")
                }
                value => Ok(whole.min(value as usize)),
            };
            expand_per_axis(option, given, &names, shape.len())?.into_iter().zip(&shape).map(length).collect()
        };
        let cut = match blocks {
            Some(BlockLayout::Shape(given)) => Cut::Regular(lengths("blocks", given, 1)?),
            Some(BlockLayout::Table(image, name)) => {
                let time_point: Dims = names
                    .iter()
                    .zip(&shape)
                    .map(|(&name, &n)| if name == AxisName::T { 1 } else { n })
                    .collect();
                let split_by_time = |Roi { name, region }| {
                    Grid::new(&shape, &time_point).split(region).map(move |part| (name.clone(), part))
                };
                let image = Location::new(image)?;
                let excerpt = source
                    .excerpt
                    .as_ref()
                    .filter(|it| it.image.iter().any(|it| it.node.location.is_same(&image)));
                let whole = || read_rois(&image, name, &source.description.axes, &shape);
                let mut rois = excerpt.and_then(|excerpt| excerpt.rois(name)).unwrap_or_else(whole)?;
                rois.retain(|roi| !roi.region.is_empty());
                if rois.is_empty() {
                    let problem = "no region in this table overlaps the image. Correct the table";
                    return Err(Error::format(image.join(TABLES).join(name), problem));
                }
                Cut::Listed(Vec::from_iter(rois.into_iter().flat_map(split_by_time)).into())
            }
            // A source that is itself computed in blocks keeps its block shape.
            None if source.is_computed && source.reads.is_some() => Cut::Regular(source.typical_block()),
            None => Cut::Regular(default_block(source.typical_block(), &shape)),
        };
        Ok(Self { halo: lengths("halo", halo, 0)?, shape, cut })
    }

    /// The block shape, if the blocks form a regular grid.
    pub(crate) fn block(&self) -> Option<&Dims> {
        if let Cut::Regular(block) = &self.cut { Some(block) } else { None }
    }

    /// Returns the block shape, or for a table one that suits its regions.
    pub(super) fn typical_block(&self) -> Dims {
        let Cut::Listed(rois) = &self.cut else { return self.position(0).region.shape };
        let shapes = rois.iter().map(|(_, region)| region.shape.clone());
        default_block(
            shapes.reduce(|a, b| zip_with(&a, &b, usize::max)).expect("a table has a region"),
            &self.shape,
        )
    }

    pub(crate) fn count(&self) -> usize {
        match &self.cut {
            Cut::Regular(block) => Grid::new(&self.shape, block).cells().volume(),
            Cut::Listed(rois) => rois.len(),
        }
    }

    pub(crate) fn position(&self, number: usize) -> BlockPosition {
        let (name, region) = match &self.cut {
            Cut::Regular(block) => {
                let grid = Grid::new(&self.shape, block);
                (None, grid.region(&grid.cells().nth(number)))
            }
            Cut::Listed(rois) => (Some(rois[number].0.clone()), rois[number].1.clone()),
        };
        BlockPosition { number, name, outer: self.grown(&region, &self.halo), region }
    }

    /// Grows `region` by `margin` on every side, clipped to the array.
    pub(crate) fn grown(&self, region: &Region, margin: &[usize]) -> Region {
        let axes = region.ranges().zip(margin).zip(&self.shape);
        axes.map(|((range, &margin), &length)| {
            range.start.saturating_sub(margin)..length.min(range.end + margin)
        })
        .collect()
    }

    /// The halo limited to one pixel per axis, which is all that stitching needs.
    pub(crate) fn stitching_halo(&self) -> Dims {
        self.halo.iter().map(|&halo| halo.min(1)).collect()
    }

    pub(crate) fn with_thin_halo(&self) -> Self {
        Self { halo: self.stitching_halo(), ..self.clone() }
    }

    /// The number of pixels in the largest block, including its halo.
    pub(crate) fn largest(&self) -> usize {
        let with_halo = |block: &[usize]| {
            volume(&zip_with(&zip_with(block, &self.halo, |n, halo| n + 2 * halo), &self.shape, usize::min))
        };
        match &self.cut {
            Cut::Regular(block) => with_halo(block),
            Cut::Listed(rois) => rois.iter().map(|(_, region)| with_halo(&region.shape)).max().unwrap_or(0),
        }
    }

    /// Returns the numbers of the blocks that overlap `region`, in ascending order.
    pub(crate) fn touching(&self, region: &Region) -> Vec<usize> {
        match &self.cut {
            Cut::Regular(block) => {
                let grid = Grid::new(&self.shape, block);
                grid.touching(region).indices().map(|index| grid.cells().position(&index)).collect()
            }
            Cut::Listed(rois) => rois.0.1.touching(region).into_iter().map(|(number, _)| *number).collect(),
        }
    }

    /// Returns the parts of `region` that no row of a table numbered `first` or higher covers.
    pub(super) fn uncovered(&self, region: Region, first: usize) -> Vec<Region> {
        let Cut::Listed(rois) = &self.cut else { return vec![region] };
        let covering = rois.0.1.touching(&region).into_iter().filter(|(number, _)| *number >= first);
        region.without_all(covering.map(|(_, place)| place))
    }

    /// Returns the parts of a block that no later block covers.
    pub(crate) fn owned(&self, number: usize) -> Vec<Region> {
        self.uncovered(self.position(number).region, number + 1)
    }

    /// Returns the parts of `region` that no block covers.
    pub(super) fn gaps(&self, region: Region) -> Vec<Region> {
        if matches!(self.cut, Cut::Regular(_)) { Vec::new() } else { self.uncovered(region, 0) }
    }

    /// Returns the block lengths along each axis, like dask's `chunks`, if the blocks lie on one grid.
    pub fn lengths(&self) -> Option<Vec<Vec<usize>>> {
        let regions = Vec::from_iter((0..self.count()).map(|number| self.position(number).region));
        let along = |axis: usize| {
            let spans =
                || regions.iter().map(|region| (region.start[axis], region.start[axis] + region.shape[axis]));
            let mut edges =
                Vec::from_iter(spans().flat_map(|(start, end)| [start, end]).chain([0, self.shape[axis]]));
            edges.sort_unstable();
            edges.dedup();
            let is_uncut =
                spans().all(|(start, end)| edges[edges.partition_point(|&edge| edge <= start)] == end);
            is_uncut.then(|| edges.windows(2).map(|pair| pair[1] - pair[0]).collect())
        };
        (0..self.shape.len()).map(along).collect()
    }
}

/// Returns a multiple of `block` that is about [`DEFAULT_SIDE`] long on the last two axes.
fn default_block(mut block: Dims, shape: &[usize]) -> Dims {
    block.iter_mut().rev().take(2).for_each(|length| *length *= (DEFAULT_SIDE / *length).max(1));
    zip_with(&block, shape, usize::min)
}

/// Expands a per-axis option to one value per axis, with `None` for the axes that it doesn't cover.
pub(crate) fn expand_per_axis(
    option: &str,
    given: &PerAxis<i64>,
    names: &[AxisName],
    rank: usize,
) -> Result<Vec<Option<i64>>> {
    match given {
        PerAxis::All(value) => Ok((0..rank)
            .map(|axis| names.get(axis).is_none_or(|name| name.is_space()).then_some(*value))
            .collect()),
        PerAxis::InOrder(values) if values.len() <= rank => {
            Ok(std::iter::repeat_n(None, rank - values.len())
                .chain(values.iter().copied().map(Some))
                .collect())
        }
        PerAxis::InOrder(values) => {
            refuse!("{option} has {} values for {rank} axes. Give at most one per axis", values.len())
        }
        PerAxis::ByName(values) => {
            if let Some((name, _)) = values.iter().find(|(name, _)| !names.contains(name)) {
                let letters = AxisName::spell(names.iter().copied());
                refuse!(
                    "{option} names the axis {name}, but the source's axes are {letters:?}. \
                     Use those names, or give the values in axis order"
                );
            }
            Ok(names
                .iter()
                .map(|name| values.iter().find(|value| value.0 == *name).map(|value| value.1))
                .collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pixel_has_one_owner_or_is_in_one_gap() {
        let rois = [([0, 0], [4, 5]), ([2, 3], [4, 4]), ([3, 4], [1, 1])];
        let rois = rois.map(|(start, shape)| (String::new(), Region::new(&start, &shape)));
        let (shape, mut counts) = (Dims::from_slice(&[7, 8]), [0; 56]);
        let tiling = Tiling {
            halo: Dims::from_elem(0, 2),
            cut: Cut::Listed(rois.to_vec().into()),
            shape: shape.clone(),
        };
        let boxes = (0..3).flat_map(|number| tiling.owned(number)).chain(tiling.gaps(Region::whole(&shape)));
        boxes.flat_map(Region::indices).for_each(|index| counts[index[0] * 8 + index[1]] += 1);
        assert_eq!(counts, [1; 56]);
        assert_eq!(tiling.lengths(), None);
    }
}
