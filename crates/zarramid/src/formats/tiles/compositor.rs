//! The one rule for placing tiles on a canvas: where tiles overlap, the later one has the pixels.

use crate::base::{Fill, Region, Result};
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};

/// The parts of `region` that each of `tiles` shows, as boxes. The tiles are numbered, and come in order.
pub(crate) fn visible_parts<'a>(
    region: &'a Region,
    tiles: &'a [(usize, Region)],
) -> impl Iterator<Item = (usize, Region)> {
    tiles.iter().enumerate().flat_map(move |(at, (number, place))| {
        let later = tiles[at + 1..].iter().map(|(_, place)| place);
        uncovered(&place.intersect(region), later).into_iter().map(|part| (*number, part))
    })
}

/// The parts of `region` that none of `tiles` covers, as boxes.
pub(crate) fn uncovered<'a>(region: &Region, tiles: impl Iterator<Item = &'a Region>) -> Vec<Region> {
    region.clone().without_all(tiles.filter(|tile| tile.touches(region)))
}

/// Tiles that are read from files. A tile has the last axes of the canvas, and lies at one index of the others.
pub(crate) trait Tiles: Send + Sync {
    /// How many axes a tile has.
    fn rank(&self) -> usize;

    /// The number and the place of each tile that has some of `area` at this `index` of the leading axes, in order.
    fn touching(&self, index: &[usize], area: &Region) -> Vec<(usize, Region)>;

    /// One thread's function that reads a part of the tile with a number, in that tile's own coordinates.
    fn reader(&self) -> impl FnMut(usize, &Region, &mut Receiver) -> Result<()>;
}

/// A source that is put together from tiles.
pub(crate) struct TiledSource<T> {
    pub tiles: T,
    pub info: SourceInfo,
    /// The value where there is no tile.
    pub fill: Fill,
}

impl<T: Tiles> Source for TiledSource<T> {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        self.info.reads.as_ref().map(|reads| reads.concat())
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(TiledReader { source: self, read_tile: self.tiles.reader() })
    }
}

struct TiledReader<'a, T, F> {
    source: &'a TiledSource<T>,
    read_tile: F,
}

impl<T: Tiles, F: FnMut(usize, &Region, &mut Receiver) -> Result<()>> Reader for TiledReader<'_, T, F> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let TiledSource { tiles, fill, .. } = self.source;
        let leading = region.shape.len() - tiles.rank();
        let area = Region::from_iter(region.ranges().skip(leading));
        for index in Region::from_iter(region.ranges().take(leading)).indices() {
            let touching = tiles.touching(&index, &area);
            for (number, part) in visible_parts(&area, &touching) {
                let place = &touching[touching.partition_point(|(own, _)| *own < number)].1;
                (self.read_tile)(number, &part.relative_to(place), &mut |piece, pixels| {
                    let pixels = (0..leading).fold(pixels.clone(), |pixels, _| pixels.with_axis(0));
                    receive(&piece.placed_in(place).in_plane(&index), &pixels)
                })?;
            }
            for gap in uncovered(&area, touching.iter().map(|(_, place)| place))
                .iter()
                .map(|gap| gap.in_plane(&index))
            {
                receive(&gap, &fill.repeated(&gap.shape))?;
            }
        }
        Ok(())
    }
}
