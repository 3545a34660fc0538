//! Reads the tiles of a fused image, each block of them once.
//!
//! Tiles are read in *units*: whole blocks, a few megabytes at a time. Each pixel belongs to the unit of the last
//! tile there. With linear blending, that unit's read also needs the earlier tiles' pixels. Whichever read decodes a
//! unit first leaves those for the others.

use std::sync::Arc;

use super::compositor::{gaps, uncovered};
use super::index::TileIndex;
use crate::base::{Buffer, DType, Dims, Fill, Grid, Region, Result, View, volume, zip_with};
use crate::formats::source::{
    BlockKey, PartStore, Reader, Receiver, SharedParts, SharedSource, SourceInfo, read_region,
};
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
    /// Set if the overlaps are blended.
    pub shared: Option<Arc<SharedParts>>,
}

pub(super) fn unit_shape(tile: &SourceInfo) -> Dims {
    // A tile that is itself a mosaic lists its reads, and its `block` says little.
    let listed =
        tile.reads.as_ref().and_then(|reads| reads.first()?.iter().cloned().reduce(|a, b| a.hull(&b)));
    let mut unit =
        zip_with(listed.as_ref().map_or(&tile.block[..], |read| &read.shape), &tile.shape, usize::min);
    let plane = unit.len() - 2..unit.len();
    while let Some(axis) =
        plane.clone().rev().filter(|&it| unit[it] < tile.shape[it]).min_by_key(|&it| unit[it])
    {
        let mut larger = unit.clone();
        larger[axis] = tile.shape[axis].min(2 * unit[axis]);
        if volume(&larger).saturating_mul(tile.dtype.size()) > UNIT_BYTES {
            break;
        }
        unit = larger;
    }
    unit
}

impl FusedTiles<'_> {
    pub fn blends(&self) -> bool {
        self.shared.is_some()
    }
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

    pub fn reader(&self) -> Box<dyn Reader + '_> {
        let store = self.shared.as_ref().and_then(|shared| shared.store());
        let inputs = TileReaders { tiles: self, open: None, store };
        Box::new(FusedReader {
            inputs,
            own: LoadedUnit::default(),
            others: Vec::new(),
            blended: Buffer::default(),
        })
    }
}

/// One thread's access to the tiles' pixels.
struct TileReaders<'a> {
    tiles: &'a FusedTiles<'a>,
    /// The tile that was read last, and its reader.
    open: Option<(usize, Box<dyn Reader + 'a>)>,
    store: Option<Arc<PartStore>>,
}

/// The pixels of a unit, or of a part of it.
#[derive(Default)]
struct LoadedUnit {
    key: Option<BlockKey>,
    pixels: Buffer,
}

impl LoadedUnit {
    fn view(&self, dtype: DType, tile: usize, part: &Region) -> Option<View<'_>> {
        let (_, region) =
            self.key.as_ref().filter(|(own, region)| *own == tile && region.intersect(part) == *part)?;
        Some(View::dense(&self.pixels, dtype, &region.shape).part(&part.relative_to(region)))
    }
}

impl TileReaders<'_> {
    fn decode(&mut self, tile: usize, region: &Region, into: &mut LoadedUnit) -> Result<()> {
        let (source, place) = (&self.tiles.sources[tile], self.tiles.index.place(tile));
        let open =
            self.open.take().filter(|(last, _)| *last == tile).unwrap_or_else(|| (tile, source.reader()));
        into.key = None;
        read_region(
            &mut *self.open.insert(open).1,
            source.info(),
            &region.relative_to(place),
            &mut into.pixels,
        )?;
        into.key = Some((tile, region.clone()));
        Ok(())
    }

    /// Makes `into` hold `part` of a tile's `unit`. `is_own` says that the tile is the last one there.
    fn load(
        &mut self,
        tile: usize,
        unit: &Region,
        part: &Region,
        is_own: bool,
        into: &mut LoadedUnit,
    ) -> Result<()> {
        let (tiles, info) = (self.tiles, self.tiles.sources[tile].info());
        let Some(store) = self.store.clone() else {
            // The unit's other visible boxes are read next, and may lie in the same blocks.
            return self.decode(tile, if is_own && volume(&info.block) > 1 { unit } else { part }, into);
        };
        let key = (tile, unit.clone());
        store.with_block(&key, |kept| {
            into.key = None;
            if !kept.take(part, info.dtype, &mut into.pixels)? {
                self.decode(tile, unit, into)?;
                let visible = tiles.visible(tile, unit);
                let mut wanted = unit.clone().without_all(&visible);
                wanted.extend(visible.into_iter().filter(|_| !is_own));
                kept.keep(unit, &View::dense(&into.pixels, info.dtype, &unit.shape), wanted)?;
                if is_own {
                    return Ok(());
                }
                // The whole unit would stay in this buffer otherwise.
                into.pixels = Buffer::default();
                let is_kept = kept.take(part, info.dtype, &mut into.pixels)?;
                debug_assert!(is_kept, "all of the unit has just been kept");
            }
            into.key = Some((tile, part.clone()));
            Ok(())
        })
    }
}

struct FusedReader<'a> {
    inputs: TileReaders<'a>,
    /// The unit whose visible boxes are being read, and the parts of earlier tiles under one of them.
    own: LoadedUnit,
    others: Vec<LoadedUnit>,
    blended: Buffer,
}

impl Reader for FusedReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (tiles, mut covered) = (self.inputs.tiles, 0);
        for (tile, _) in tiles.touching(region) {
            for unit in tiles.units_in(tile, region) {
                for part in tiles.visible(tile, &unit.intersect(region)) {
                    covered += part.volume();
                    self.read_visible(tile, &unit, &part, receive)?;
                }
            }
        }
        if covered == region.volume() {
            return Ok(());
        }
        let empty = gaps(region, &|area| tiles.touching(area));
        empty.iter().try_for_each(|gap| receive(gap, &tiles.fill.repeated(&gap.shape)))
    }
}

impl FusedReader<'_> {
    /// Reads a `part` of a `unit` that no later tile covers.
    fn read_visible(
        &mut self,
        tile: usize,
        unit: &Region,
        part: &Region,
        receive: &mut Receiver,
    ) -> Result<()> {
        let Self { inputs, own, others, blended } = self;
        let (tiles, dtype) = (inputs.tiles, inputs.tiles.sources[tile].info().dtype);
        if own.view(dtype, tile, part).is_none() {
            inputs.load(tile, unit, part, true, own)?;
        }
        let pixels = own.view(dtype, tile, part).expect("it was just loaded");
        let mut under = if tiles.blends() { tiles.touching(part) } else { Vec::new() };
        under.retain(|(other, _)| *other < tile);
        let alone = uncovered(part, under.iter().map(|(_, place)| place));
        alone.iter().try_for_each(|piece| receive(piece, &pixels.part(&piece.relative_to(part))))?;

        for area in part.clone().without_all(&alone) {
            let mut count = 0;
            for &(other, _) in under.iter().filter(|(_, place)| place.touches(&area)) {
                for unit in tiles.units_in(other, &area) {
                    count += 1;
                    others.resize_with(others.len().max(count), LoadedUnit::default);
                    inputs.load(other, &unit, &unit.intersect(&area), false, &mut others[count - 1])?;
                }
            }
            let layer = |tile, part: &Region, pixels| BlendLayer {
                tile: tiles.index.place(tile),
                part: part.clone(),
                pixels,
            };
            let mut layers = vec![layer(tile, &area, pixels.part(&area.relative_to(part)))];
            for LoadedUnit { key, pixels } in &others[..count] {
                layers.extend(
                    key.iter()
                        .map(|(tile, part)| layer(*tile, part, View::dense(pixels, dtype, &part.shape))),
                );
            }
            blend(&layers, tiles.first_space_axis, blended.reset(area.volume() * dtype.size()));
            receive(&area, &View::dense(blended, dtype, &area.shape))?;
        }
        Ok(())
    }
}
