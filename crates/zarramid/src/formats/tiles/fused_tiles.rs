//! Reads and blends the tiles of a fused image.
//!
//! A write reads the image in *units*: whole blocks of one tile, a few megabytes at a time. Each pixel belongs to the
//! unit of the last tile there. With linear blending, it also needs the earlier tiles' pixels.

use std::sync::Arc;

use super::compositor::uncovered;
use super::index::TileIndex;
use crate::base::{Buffer, Dims, Fill, Grid, Region, Result, View, grown_in_plane};
use crate::formats::source::{Inputs, Reader, Receiver, SharedSource, SourceInfo, read_checked, read_region};
use crate::kernels::{BlendLayer, blend};

/// A unit is one block, or grows within its plane up to this size. Most cameras' frames fit.
const UNIT_BYTES: usize = 12 << 20;

/// Tiles on a canvas, in the order in which they are drawn.
#[derive(Clone)]
pub(super) struct FusedTiles<'a> {
    pub sources: Vec<SharedSource<'a>>,
    pub index: Arc<TileIndex>,
    /// The shape of each tile's units.
    pub units: Vec<Dims>,
    pub fill: Fill,
    pub first_space_axis: usize,
    pub blends: bool,
}

pub(super) fn unit_shape(tile: &SourceInfo) -> Dims {
    grown_in_plane(&tile.typical_block(), &tile.shape, UNIT_BYTES / tile.dtype.size())
}

impl FusedTiles<'_> {
    /// Returns the numbers and places of the tiles in `area`, which may reach beyond all of them.
    fn touching(&self, area: &Region) -> Vec<(usize, Region)> {
        self.index.touching(&area.intersect(&Region::whole(self.index.shape())))
    }

    /// Returns the boxes of `part` of a tile that no later tile covers.
    fn visible(&self, tile: usize, part: &Region) -> Vec<Region> {
        uncovered(part, self.touching(part).iter().filter(|(other, _)| *other > tile).map(|(_, place)| place))
    }

    /// Returns the units of a tile that `area` touches.
    fn units_in(&self, tile: usize, area: &Region) -> impl Iterator<Item = Region> {
        let place = self.index.place(tile);
        let grid = Grid::new(&place.shape, &self.units[tile]);
        let indices = grid.touching(&area.intersect(place).relative_to(place)).indices();
        indices.map(move |index| grid.region(&index).placed_in(place))
    }

    /// Returns the visible boxes of each unit that has any.
    pub fn reads(&self) -> impl Iterator<Item = Vec<Region>> {
        let of_tile =
            move |tile| self.units_in(tile, self.index.place(tile)).map(move |it| self.visible(tile, &it));
        (0..self.sources.len()).flat_map(of_tile).filter(|boxes| !boxes.is_empty())
    }

    /// Returns the parts of tiles that make up `region`, each in its tile's coordinates.
    pub fn needs(&self, region: &Region) -> impl Iterator<Item = (usize, Region)> {
        self.touching(region).into_iter().flat_map(|(tile, place)| {
            let part = place.intersect(region);
            let parts = if self.blends { vec![part] } else { self.visible(tile, &part) };
            parts.into_iter().map(move |part| (tile, part.relative_to(&place)))
        })
    }

    pub fn reader<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        Box::new(FusedReader { tiles: self, inputs, layers: Vec::new(), blended: Buffer::default() })
    }
}

struct FusedReader<'a> {
    tiles: &'a FusedTiles<'a>,
    inputs: Inputs<'a>,
    /// The pixels of each tile in the area that is being blended.
    layers: Vec<Buffer>,
    blended: Buffer,
}

impl Reader for FusedReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (tiles, touching) = (self.tiles, self.tiles.touching(region));
        for &(tile, _) in &touching {
            for unit in tiles.units_in(tile, region) {
                for part in tiles.visible(tile, &unit.intersect(region)) {
                    self.read_visible(tile, &part, receive)?;
                }
            }
        }
        let gaps = uncovered(region, touching.iter().map(|(_, place)| place));
        gaps.iter().try_for_each(|gap| receive(gap, &tiles.fill.as_source(&gap.shape)))
    }
}

impl FusedReader<'_> {
    /// Reads a `part` of a tile that no later tile covers.
    fn read_visible(&mut self, tile: usize, part: &Region, receive: &mut Receiver) -> Result<()> {
        let Self { tiles, inputs, layers, blended } = self;
        let (info, place) = (tiles.sources[tile].info(), tiles.index.place(tile));
        let mut under = if tiles.blends { tiles.touching(part) } else { Vec::new() };
        under.retain(|(other, _)| *other < tile);
        let alone = uncovered(part, under.iter().map(|(_, place)| place));
        for piece in &alone {
            read_checked(inputs.reader(tile), info, &piece.relative_to(place), &mut |piece, pixels| {
                receive(&piece.placed_in(place), pixels)
            })?;
        }

        for area in part.clone().without_all(&alone) {
            let others = under.iter().filter(|(_, place)| place.touches(&area)).map(|(other, _)| *other);
            let stack = Vec::from_iter([tile].into_iter().chain(others));
            layers.resize_with(layers.len().max(stack.len()), Buffer::default);
            let mut read = Vec::new();
            for (&number, buffer) in stack.iter().zip(layers.iter_mut()) {
                let (tile, info) = (tiles.index.place(number), tiles.sources[number].info());
                let part = tile.intersect(&area);
                let pixels = read_region(inputs.reader(number), info, &part.relative_to(tile), buffer)?;
                read.push(BlendLayer { tile, part, pixels });
            }
            blend(&read, tiles.first_space_axis, blended.reset(area.volume() * info.dtype.size()));
            receive(&area, &View::dense(blended, info.dtype, &area.shape))?;
        }
        Ok(())
    }
}
