//! Places tiles on a canvas. Where tiles overlap, the later one wins.

use crate::base::{Fill, Region, Result};
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};

/// Returns the visible boxes of each tile within `region`, with the tile's number. `tiles` must be in order.
pub(crate) fn visible_parts<'a>(
    region: &'a Region,
    tiles: &'a [(usize, Region)],
) -> impl Iterator<Item = (usize, Region)> {
    tiles.iter().enumerate().flat_map(move |(at, (number, place))| {
        let later = tiles[at + 1..].iter().map(|(_, place)| place);
        uncovered(&place.intersect(region), later).into_iter().map(|part| (*number, part))
    })
}

/// Returns the boxes of `region` that none of `tiles` covers.
pub(crate) fn uncovered<'a>(region: &Region, tiles: impl Iterator<Item = &'a Region>) -> Vec<Region> {
    region.clone().without_all(tiles)
}

/// Tiles that are read from files. A tile spans the last axes of the canvas, at one index of the leading axes.
pub(crate) trait Tiles: Send + Sync {
    /// Returns the number of axes of a tile.
    fn rank(&self) -> usize;

    /// Returns the numbers and regions, in order, of the tiles in `area` at `index` of the leading axes.
    fn touching(&self, index: &[usize], area: &Region) -> Vec<(usize, Region)>;

    /// Returns a function for one thread, which reads part of a numbered tile, in the tile's coordinates.
    fn reader(&self) -> impl FnMut(usize, &Region, &mut Receiver) -> Result<()>;
}

/// A source that is assembled from tiles.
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
            let mut covered = 0;
            for (number, place) in tiles.touching(&index, &area) {
                let shown = place.intersect(&area);
                let others = tiles.touching(&index, &shown);
                let later = others.iter().filter(|(other, _)| *other > number).map(|(_, place)| place);
                for part in uncovered(&shown, later) {
                    covered += part.volume();
                    (self.read_tile)(number, &part.relative_to(&place), &mut |piece, pixels| {
                        let pixels = (0..leading).fold(pixels.clone(), |pixels, _| pixels.with_axis(0));
                        receive(&piece.placed_in(&place).in_plane(&index), &pixels)
                    })?;
                }
            }
            if covered < area.volume() {
                for gap in uncovered(&area, tiles.touching(&index, &area).iter().map(|(_, place)| place)) {
                    let gap = gap.in_plane(&index);
                    receive(&gap, &fill.as_source(&gap.shape))?;
                }
            }
        }
        Ok(())
    }
}
