//! The queue of a mosaic's tiles that are waiting to be stored.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::{Buffer, Dims, View, volume};
use crate::pyramid::plan::chunks_under;
use crate::zarr::{Area, StoredArray};

/// How long a tile waits for others, so that chunks that they share are stored once.
const MAX_WAIT: Duration = Duration::from_millis(250);
/// The queue holds no more chunks than can be stored in this time, at the speed of the last store.
const MAX_BACKLOG: Duration = Duration::from_millis(350);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The limit on waiting chunks until that speed has been measured.
const INITIAL_MAX_CHUNKS: usize = 4;
const MAX_BYTES: usize = 64 << 20;

pub(super) struct Tile {
    pub area: Area,
    pub shape: Dims,
    pub pixels: Buffer,
}

/// Tiles stay in the queue until they are stored, so a failure loses none.
pub(super) struct TileQueue {
    tiles: Vec<Arc<Tile>>,
    bytes: usize,
    max_bytes: usize,
    /// The y and x indices of the chunks that the tiles touch. Their count determines the time to store them.
    touched: HashSet<[i64; 2]>,
    max_touched: usize,
    chunks: Dims,
    /// When the tiles are to be stored.
    pub due: Option<Instant>,
}

impl TileQueue {
    pub fn new(first: &StoredArray, max_bytes: usize) -> Self {
        Self {
            tiles: Vec::new(),
            bytes: 0,
            max_bytes: max_bytes.min(MAX_BYTES),
            touched: HashSet::new(),
            max_touched: INITIAL_MAX_CHUNKS,
            chunks: first.chunks.clone(),
            due: None,
        }
    }

    /// Queues a copy of a tile if there is room, and returns whether there was.
    pub fn offer(&mut self, area: &Area, tile: &View) -> bool {
        let bytes = volume(tile.shape()).saturating_mul(tile.dtype().size());
        let new_chunks =
            || chunks_under(area, &self.chunks).filter(|chunk| !self.touched.contains(chunk)).count();
        if self.bytes.saturating_add(bytes) > self.max_bytes
            || self.touched.len() + new_chunks() > self.max_touched
        {
            return false;
        }
        let mut pixels = Buffer::default();
        tile.copied_to(&mut pixels);
        self.tiles.push(Arc::new(Tile { area: area.clone(), shape: tile.shape().into(), pixels }));
        self.touched.extend(chunks_under(area, &self.chunks));
        self.bytes += bytes;
        self.due.get_or_insert(Instant::now() + MAX_WAIT);
        true
    }

    /// Returns the waiting tiles, oldest first, and clears the deadline. They stay in the queue.
    pub fn start_storing(&mut self) -> Vec<Arc<Tile>> {
        self.due = None;
        self.tiles.clone()
    }

    /// Removes the first `count` tiles, and adapts the limit to the time `taken` to store them. `unqueued` is
    /// the area of a tile that was stored with them without being queued.
    pub fn mark_stored(&mut self, count: usize, unqueued: Option<&Area>, taken: Duration) {
        let done = Vec::from_iter(self.tiles.drain(..count));
        self.bytes -= done.iter().map(|tile| tile.pixels.len()).sum::<usize>();
        let under = |area: &Area| chunks_under(area, &self.chunks);
        let touched = HashSet::<_>::from_iter(done.iter().flat_map(|tile| under(&tile.area))).len();
        // An unqueued tile may be very large, so its chunks are counted without being collected.
        match touched + unqueued.map_or(0, |area| under(area).count()) {
            0 => {}
            chunks => self.max_touched = (chunks as f64 * MAX_BACKLOG.div_duration_f64(taken)) as usize,
        }
        self.touched = self.tiles.iter().flat_map(|tile| under(&tile.area)).collect();
    }

    /// Schedules a retry and stops queueing, so that the next caller stores its tile and sees the error.
    pub fn mark_failed(&mut self) {
        (self.max_touched, self.due) = (0, Some(Instant::now() + RETRY_DELAY));
    }
}
