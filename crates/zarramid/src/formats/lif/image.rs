//! How the dimensions of a LIF image become axes, series and the tiles of a mosaic.

use openreadout_lif::{Axis, DimensionDesc, ImageNode, PlacementMethod, layout};

use super::channels::{dtype_of, is_sweep};
use crate::base::{DType, Region, volume};
use crate::formats::acquisition::Acquisition;
use crate::formats::dimensions::{Dimension, Dimensions, MAX_PLANES};
use crate::formats::input_file::InputFile;
use crate::formats::raw::extent;
use crate::formats::tiles::TileIndex;
use crate::zarr::{AxisName, units};

/// The LIF's dimension for each axis but c.
const AXES: [(AxisName, Axis); 4] =
    [(AxisName::T, Axis::T), (AxisName::Z, Axis::Z), (AxisName::Y, Axis::Y), (AxisName::X, Axis::X)];

/// The most channels in one image, with each step of a sweep.
const MAX_CHANNELS: usize = 1 << 16;

/// An image whose pixels have been checked to lie in its block.
pub(super) struct LifImage<'a> {
    pub node: &'a ImageNode,
    /// The types of its channels. Each makes its own series.
    pub dtypes: Vec<DType>,
    /// The row and column of each tile that is placed. An image that is no mosaic has one.
    corners: Vec<[usize; 2]>,
    /// The dimensions that make series, and the file's description of each.
    pub series: Dimensions,
    series_sources: Vec<&'a DimensionDesc>,
    block_offset: u64,
}

impl<'a> LifImage<'a> {
    /// Checks an image against its block, or returns the problem with it.
    pub fn new(
        file: &InputFile,
        node: &'a ImageNode,
        block_offset: u64,
        block_len: u64,
    ) -> Result<Self, &'static str> {
        let long = Vec::from_iter(node.dimensions.iter().filter(|dimension| dimension.count > 1));
        let (counts, strides): (Vec<_>, Vec<_>) =
            long.iter().map(|it| (it.count as usize, it.bytes_inc as usize)).unzip();
        let (mut dtypes, mut needed) = (Vec::new(), 0_usize);
        for detector in &node.channels {
            let dtype = dtype_of(detector).ok_or("has an unknown pixel type")?;
            needed = needed.saturating_add(volume(&counts).saturating_mul(dtype.size()));
            if extent(&counts, &strides, dtype).saturating_add(detector.bytes_inc).max(needed as u64)
                > block_len
            {
                return Err("lacks some of its pixels");
            }
            dtypes.extend((!dtypes.contains(&dtype)).then_some(dtype));
        }
        let is_first = |dimension: &&DimensionDesc| {
            node.dim(dimension.axis).is_some_and(|first| std::ptr::eq(first, *dimension))
        };
        if !long.iter().all(is_first) {
            return Err("has one dimension twice");
        }
        let is_axis = |it: &DimensionDesc| AXES.iter().any(|&(_, axis)| axis == it.axis);
        let count_of = |is_counted: &dyn Fn(&DimensionDesc) -> bool| {
            volume(&Vec::from_iter(long.iter().filter(|it| is_counted(it)).map(|it| it.count as usize)))
        };
        let detectors = node.channels.len();
        if count_of(&is_sweep) * detectors > MAX_CHANNELS
            || count_of(&|it| !is_axis(it)) * detectors > MAX_PLANES
        {
            return Err("has too many channels or tiles");
        }

        let corners = place_tiles(file, node);
        let is_series = |it: &&DimensionDesc| {
            !is_axis(it) && !is_sweep(it) && (it.axis != Axis::Mosaic || corners.is_none())
        };
        let mut series_sources = Vec::from_iter(long.into_iter().filter(is_series));
        series_sources.sort_by_key(|dimension| std::cmp::Reverse(dimension.bytes_inc));
        let kind = |axis: Axis| match axis {
            Axis::Mosaic => "tile".into(),
            Axis::Rotation => "rotation".into(),
            Axis::XtSlices | Axis::TSlices => "part".into(),
            other => other.name(),
        };
        let series =
            series_sources.iter().map(|it| (Dimension::series(&kind(it.axis)), it.count as usize)).collect();
        Ok(Self {
            node,
            dtypes,
            corners: corners.unwrap_or(vec![[0, 0]]),
            series: Dimensions(series),
            series_sources,
            block_offset,
        })
    }

    /// Returns the shape of one channel of one tile, and its strides, along tczyx.
    pub fn tile_layout(&self) -> ([usize; 5], [usize; 5]) {
        let (mut shape, mut strides) = ([1; 5], [0; 5]);
        for (name, axis) in AXES.into_iter().filter(|&(_, axis)| self.node.count(axis) > 1) {
            (shape[name as usize], strides[name as usize]) =
                (self.node.count(axis) as usize, self.node.inc(axis) as usize);
        }
        (shape, strides)
    }

    /// Returns the place and the file offset of each tile of each channel. `channels` has their offsets.
    pub fn tiles(&self, series: usize, channels: &[u64]) -> (Vec<Region>, Vec<u64>) {
        let steps = self.series.index(series, []).into_iter().zip(&self.series_sources);
        let first =
            self.block_offset + steps.map(|(at, dimension)| at as u64 * dimension.bytes_inc).sum::<u64>();
        let shape = self.tile_layout().0;
        let of_tile = |(&[row, column], number): (&[usize; 2], u64)| {
            let tile = first + number * self.node.inc(Axis::Mosaic);
            channels
                .iter()
                .enumerate()
                .map(move |(c, offset)| (Region::new(&[0, c, 0, row, column], &shape), tile + offset))
        };
        self.corners.iter().zip(0..).flat_map(of_tile).unzip()
    }

    /// Sets the coordinates of `series`.
    pub fn calibrate(&self, series: usize, acquisition: &mut Acquisition) {
        for (name, axis) in AXES {
            let Some(dimension) = self.node.dim(axis) else { continue };
            match name {
                AxisName::T => acquisition.set_scale(
                    name,
                    units::rounded(dimension.step().unwrap_or(0.0)),
                    &dimension.unit,
                ),
                _ => acquisition.set_micrometers(name, meters_per_pixel(self.node, axis).unwrap_or(0.0), "m"),
            }
            acquisition.set_position(name, dimension.origin, &dimension.unit);
        }
        let Some(scan) = &self.node.tile_scan else { return };
        let mut index = self.series_sources.iter().zip(self.series.index(series, []));
        let tile = index.find(|(dimension, _)| dimension.axis == Axis::Mosaic).map_or(0, |(_, at)| at);
        if let Some(tile) = scan.tiles.get(tile) {
            let [x, y] = [(tile.pos_x, scan.flip_x), (tile.pos_y, scan.flip_y)]
                .map(|(at, flip)| if flip { -at } else { at });
            let along = if scan.swap_xy { [x, y] } else { [y, x] };
            for (side, name) in [AxisName::Y, AxisName::X].into_iter().enumerate() {
                let before = self.corners[0][side] as f64 * acquisition.axis(name).scale;
                acquisition.set_position(name, units::rounded(along[side] * 1e6 - before), "um");
            }
        }
    }
}

/// LAS X also writes plain pixel counts with the unit `m`, so a step of a centimetre or more is none.
fn meters_per_pixel(node: &ImageNode, axis: Axis) -> Option<f64> {
    let dimension = node.dim(axis).filter(|dimension| dimension.unit == "m")?;
    Some(dimension.step()?.abs()).filter(|&step| step > 0.0 && step < 1e-2)
}

/// Returns the corner of each tile, or `None` if their positions don't make a mosaic that shows them all.
fn place_tiles(file: &InputFile, node: &ImageNode) -> Option<Vec<[usize; 2]>> {
    let (count, [height, width]) =
        (node.count(Axis::Mosaic), [Axis::Y, Axis::X].map(|axis| node.count(axis)));
    let scan = node.tile_scan.as_ref().filter(|scan| count > 1 && scan.tiles.len() == count as usize)?;
    let [down, across] = [Axis::Y, Axis::X].map(|axis| meters_per_pixel(node, axis));
    let mosaic = layout(count, width, height, across, down, Some(scan));
    let corners = Vec::from_iter(mosaic.placements.iter().map(|it| [it.y_px as usize, it.x_px as usize]));
    let places = corners.iter().map(|corner| Region::new(corner, &[height as usize, width as usize]));
    let shows_all = TileIndex::new(file, places.collect()).is_ok_and(|index| index.hidden().next().is_none());
    (mosaic.method == PlacementMethod::StagePosition && shows_all).then_some(corners)
}
