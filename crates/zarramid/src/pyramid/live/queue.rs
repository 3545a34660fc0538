//! A mosaic's tiles that are waiting, and how many may.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::{Buffer, Dims, View, volume};
use crate::pyramid::plan::chunks_under;
use crate::zarr::{Area, StoredArray};

/// How long a tile waits for others, so that chunks that they share are stored once.
const WAIT: Duration = Duration::from_millis(250);
/// No more chunks wait than can be stored in this time, going by the last ones.
const BACKLOG: Duration = Duration::from_millis(350);
const RETRY: Duration = Duration::from_secs(1);
/// The chunks that may wait before anything is known of that.
const FIRST_CHUNKS: usize = 4;
const MOST_BYTES: usize = 64 << 20;

pub(super) struct Tile {
    pub area: Area,
    pub shape: Dims,
    pub pixels: Buffer,
}

/// Tiles stay here until they are stored, so a failure loses none.
pub(super) struct TileQueue {
    tiles: Vec<Arc<Tile>>,
    bytes: usize,
    most_bytes: usize,
    /// The y and x of the chunks that they touch, which is what takes time.
    touched: HashSet<[i64; 2]>,
    most_touched: usize,
    chunks: Dims,
    /// When they are to be stored.
    pub due: Option<Instant>,
}

impl TileQueue {
    pub fn new(first: &StoredArray, most_bytes: usize) -> Self {
        Self {
            tiles: Vec::new(),
            bytes: 0,
            most_bytes: most_bytes.min(MOST_BYTES),
            touched: HashSet::new(),
            most_touched: FIRST_CHUNKS,
            chunks: first.chunks.clone(),
            due: None,
        }
    }

    /// Takes a copy of a tile, and says whether there was room for it.
    pub fn offer(&mut self, area: &Area, tile: &View) -> bool {
        let bytes = volume(tile.shape()).saturating_mul(tile.dtype().size());
        let fresh = || chunks_under(area, &self.chunks).filter(|chunk| !self.touched.contains(chunk)).count();
        if self.bytes.saturating_add(bytes) > self.most_bytes
            || self.touched.len() + fresh() > self.most_touched
        {
            return false;
        }
        let mut pixels = Buffer::default();
        tile.copied_to(&mut pixels);
        self.tiles.push(Arc::new(Tile { area: area.clone(), shape: tile.shape().into(), pixels }));
        self.touched.extend(chunks_under(area, &self.chunks));
        self.bytes += bytes;
        self.due.get_or_insert(Instant::now() + WAIT);
        true
    }

    /// The tiles to store now, oldest first.
    pub fn take_up(&mut self) -> Vec<Arc<Tile>> {
        self.due = None;
        self.tiles.clone()
    }

    /// Lets go of the first `count` tiles, which have been stored, with one at `also`, in the time `taken`.
    pub fn stored(&mut self, count: usize, also: Option<&Area>, taken: Duration) {
        let done = Vec::from_iter(self.tiles.drain(..count));
        self.bytes -= done.iter().map(|tile| tile.pixels.len()).sum::<usize>();
        let under = |area: &Area| chunks_under(area, &self.chunks);
        let touched = HashSet::<_>::from_iter(done.iter().flat_map(|tile| under(&tile.area))).len();
        // One that didn't fit may be very large, so its chunks are only counted.
        match touched + also.map_or(0, |area| under(area).count()) {
            0 => {}
            chunks => self.most_touched = (chunks as f64 * BACKLOG.div_duration_f64(taken)) as usize,
        }
        self.touched = self.tiles.iter().flat_map(|tile| under(&tile.area)).collect();
    }

    /// Leaves no room, so that whoever brings the next tile stores it, and learns why that fails.
    pub fn failed(&mut self) {
        (self.most_touched, self.due) = (0, Some(Instant::now() + RETRY));
    }
}
