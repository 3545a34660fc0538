//! A mosaic that takes tiles: its queue, and the thread that sees to it that none waits long.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::canvas::{Canvas, check_unpinned};
use super::patch::check_type;
use super::{LiveOptions, closed, create};
use crate::error::{Error, Result, refuse};
use crate::grid::{Dims, volume};
use crate::ngff::Area;
use crate::pixel::{Buffer, DType, View};
use crate::runtime::Monitor;
use crate::store::Location;
use crate::write::plan::{Empty, Frame, check_area, hull};
use crate::write::{Job, Options};
use crate::zarr::StoredArray;

/// How long a tile waits for others, so that chunks that they share are stored once.
const WAIT: Duration = Duration::from_millis(250);
/// No more tiles wait than can be stored in this time, going by the last ones.
const BACKLOG: Duration = Duration::from_millis(400);
/// The bytes that may wait: before anything is known of that, and ever.
const FIRST_ROOM: usize = 8 << 20;
const MOST_ROOM: usize = 64 << 20;

/// An image that takes tiles at any position, and grows in every direction to hold them.
///
/// It keeps other writers out until it is closed or dropped. Dropping stores what is waiting, but
/// doesn't trim, and can't report a failure.
///
/// ```
/// use zarramid::{DType, Mosaic, Options, View};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("scan.ome.zarr");
/// let mosaic = Mosaic::create(&path, DType::UInt8, &[], None, Options::default(), &mut ())?;
/// let tile = View::new(&[1, 2, 3, 4], DType::UInt8, &[2, 2])?;
/// mosaic.add(&tile, [0, 0], &mut ())?;
/// mosaic.add(&tile, [-5000, 70], &mut ())?;
/// assert_eq!(mosaic.bounds(), Some([-5000..2, 0..72]));
/// mosaic.close(true, &mut ())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Mosaic {
    shared: Arc<Shared>,
    timer: Option<JoinHandle<()>>,
    process: u32,
}

struct Shared {
    location: Location,
    /// For its type, chunks and leading axes, which stay.
    first: StoredArray,
    most_room: usize,
    /// Absent once it is closed. Whoever needs both locks takes this one first.
    canvas: Mutex<Option<Canvas>>,
    queue: Mutex<Queue>,
    arrival: Condvar,
}

/// Tiles stay here until they are stored, so a failure loses none.
struct Queue {
    tiles: Vec<Arc<Tile>>,
    bytes: usize,
    room: usize,
    /// When the timer is to store them.
    due: Option<Instant>,
    /// Of all tiles, stored or not.
    bounds: Option<Area>,
    reserve: Option<Area>,
    frame: Frame,
    /// Whether tiles are refused, which they are from the start of a close.
    is_closed: bool,
    /// Whether the timer is to end.
    is_over: bool,
}

struct Tile {
    area: Area,
    shape: Dims,
    pixels: Buffer,
}

impl Mosaic {
    /// Makes an empty mosaic, whose tiles have `leading_shape` before y and x. Its canvas covers `reserve` from the start.
    pub fn create(
        path: impl AsRef<Path>,
        dtype: DType,
        leading_shape: &[usize],
        reserve: Option<Area>,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let empty = Empty::Mosaic { leading_shape: leading_shape.into(), reserve };
        let (path, options) = create(&Job::empty(empty, dtype, path.as_ref(), options), monitor)?;
        Self::open(path, &options, monitor)
    }

    /// Opens a mosaic to add more tiles, and repairs any levels that a kill has left stale.
    pub fn open(path: impl AsRef<Path>, options: &LiveOptions, monitor: &mut dyn Monitor) -> Result<Self> {
        let mut mosaic = Self::untimed(Location::new(path.as_ref())?, options, monitor)?;
        let shared = mosaic.shared.clone();
        let timer =
            std::thread::Builder::new().name("zarramid-mosaic".into()).spawn(move || shared.keep_time());
        mosaic.timer =
            Some(timer.map_err(|cause| Error::io(&mosaic.shared.location, "start its thread", cause))?);
        Ok(mosaic)
    }

    /// One whose tiles wait until there are enough, however long that takes.
    pub(super) fn untimed(
        location: Location,
        options: &LiveOptions,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let (canvas, state) = Canvas::open(&location, options, monitor)?;
        let most_room = MOST_ROOM.min(canvas.settings.spare / 4);
        let queue = Queue {
            tiles: Vec::new(),
            bytes: 0,
            room: FIRST_ROOM.min(most_room),
            due: None,
            bounds: state.mosaic.bounds,
            reserve: state.mosaic.reserve,
            frame: state.frame,
            is_closed: false,
            is_over: false,
        };
        let (first, canvas, queue) =
            (state.levels.first().clone(), Mutex::new(Some(canvas)), Mutex::new(queue));
        let shared = Arc::new(Shared { location, first, most_room, canvas, queue, arrival: Condvar::new() });
        Ok(Self { shared, timer: None, process: std::process::id() })
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        self.shared.location.path()
    }

    /// The smallest area that holds every tile, if there is any.
    pub fn bounds(&self) -> Option<Area> {
        self.shared.queue.lock().bounds.clone()
    }

    /// The area that is set aside, if one is.
    pub fn reserve(&self) -> Option<Area> {
        self.shared.queue.lock().reserve.clone()
    }

    /// Makes the canvas cover `area` now, so that no key or coordinate changes while tiles stay within it.
    pub fn set_reserve(&self, area: Area, monitor: &mut dyn Monitor) -> Result<()> {
        self.admit(&area).map(drop).map_err(|error| error.about("reserve"))?;
        self.shared.store(&mut self.shared.canvas.lock(), None, Some(area), monitor)
    }

    /// Puts `tile` with its first pixel at `y` and `x`, over whatever is there.
    ///
    /// It may wait in a copy for up to a second. If storing fails meanwhile, the tiles go on waiting,
    /// and the next call tries again and reports the failure.
    pub fn add(&self, tile: &View, [y, x]: [i64; 2], monitor: &mut dyn Monitor) -> Result<()> {
        let Shared { location, first, canvas, arrival, .. } = &*self.shared;
        check_type(location, first.dtype, tile)?;
        let (leading, shape) = (&first.shape[..first.shape.len() - 2], tile.shape());
        let Some(&[height, width]) = shape.strip_prefix(leading).filter(|plane| !plane.contains(&0)) else {
            let expected = String::from_iter(leading.iter().map(|length| format!("{length}, ")));
            refuse!(
                "{location}: its tiles have shape [{expected}height, width], but this has {shape:?}. Check the tile"
            );
        };
        let area = [(y, height), (x, width)]
            .map(|(start, length)| start..start.saturating_add_unsigned(length as u64));
        let bytes = volume(shape).saturating_mul(first.dtype.size());

        let mut queue = self.admit(&area)?;
        if queue.bytes.saturating_add(bytes) > queue.room {
            drop(queue);
            return self.shared.store(&mut canvas.lock(), Some((&area, tile.clone())), None, monitor);
        }
        let mut pixels = Buffer::default();
        tile.copied_to(&mut pixels);
        queue.bounds = Some(hull(&area, queue.bounds.as_ref()));
        queue.tiles.push(Arc::new(Tile { area, shape: shape.into(), pixels }));
        queue.bytes += bytes;
        queue.due.get_or_insert(Instant::now() + WAIT);
        arrival.notify_one();
        Ok(())
    }

    /// The queue, unless the mosaic can't take `area`.
    fn admit(&self, area: &Area) -> Result<MutexGuard<'_, Queue>> {
        let Shared { location, first, queue, .. } = &*self.shared;
        self.check_process()?;
        let queue = queue.lock();
        if queue.is_closed {
            return Err(closed(location, REOPEN));
        }
        for area in [area, &hull(&hull(area, queue.bounds.as_ref()), queue.reserve.as_ref())] {
            check_area(area, &first.chunks, &first.shape, first.dtype)
                .map_err(|error| error.about(location))?;
        }
        if queue.frame.contains(area) { Ok(queue) } else { check_unpinned(location).map(|()| queue) }
    }

    fn check_process(&self) -> Result<()> {
        if self.process != std::process::id() {
            refuse!(
                "{}: a mosaic has one writing process. Send the tiles to the one that opened it",
                self.shared.location
            );
        }
        Ok(())
    }

    /// Stores every tile that has been added, on every level.
    pub fn flush(&self, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_process()?;
        let mut canvas = self.shared.canvas.lock();
        if canvas.is_some() { self.shared.store(&mut canvas, None, None, monitor) } else { Ok(()) }
    }

    /// Flushes, and lets other writers in. With `trim`, the canvas shrinks to the chunks that its tiles touch.
    ///
    /// If it fails, the mosaic stays open, and keeps the tiles that aren't stored.
    pub fn close(&self, trim: bool, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_process()?;
        let (shared, mut canvas) = (&self.shared, self.shared.canvas.lock());
        if canvas.is_none() {
            return Ok(());
        }
        shared.queue.lock().is_closed = true;
        let stored = shared.store(&mut canvas, None, None, monitor);
        let closed =
            stored.and_then(|()| canvas.iter_mut().try_for_each(|canvas| canvas.finish(trim, monitor)));
        shared.queue.lock().is_closed = closed.is_ok();
        closed.map(|()| shared.end(&mut canvas))
    }
}

const REOPEN: &str = "Open it again to add more tiles";

impl Shared {
    /// Stores the tiles that are waiting, and then `last`.
    fn store(
        &self,
        canvas: &mut Option<Canvas>,
        last: Option<(&Area, View)>,
        reserve: Option<Area>,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let canvas = canvas.as_mut().ok_or_else(|| closed(&self.location, REOPEN))?;
        let (waiting, reserve) = {
            let mut queue = self.queue.lock();
            queue.due = None;
            (queue.tiles.clone(), reserve.or(queue.reserve.clone()))
        };
        let dtype = self.first.dtype.numeric();
        let copies = waiting.iter().map(|tile| (&tile.area, View::dense(&tile.pixels, dtype, &tile.shape)));
        let (tiles, start) = (Vec::from_iter(copies.chain(last)), Instant::now());
        let stored = canvas.store(&tiles, reserve.as_ref(), monitor);

        let queue = &mut *self.queue.lock();
        let Ok(frame) = stored else {
            // With no room, the next tile's caller learns of it.
            queue.room = 0;
            queue.due = Some(Instant::now() + 4 * WAIT);
            self.arrival.notify_one();
            return stored.map(drop);
        };
        let bytes: usize = tiles.iter().map(|(_, pixels)| volume(pixels.shape()) * dtype.size()).sum();
        if bytes > 0 {
            queue.room =
                self.most_room.min((bytes as f64 * BACKLOG.div_duration_f64(start.elapsed())) as usize);
        }
        queue.bytes -= queue.tiles.drain(..waiting.len()).map(|tile| tile.pixels.len()).sum::<usize>();
        queue.bounds =
            tiles.iter().fold(queue.bounds.take(), |all, (area, _)| Some(hull(area, all.as_ref())));
        (queue.frame, queue.reserve) = (frame, reserve);
        Ok(())
    }

    /// Lets go of the image, and ends the timer.
    fn end(&self, canvas: &mut Option<Canvas>) {
        *canvas = None;
        self.queue.lock().is_over = true;
        self.arrival.notify_one();
    }

    /// Stores tiles as they fall due, until the mosaic is closed.
    fn keep_time(&self) {
        let mut queue = self.queue.lock();
        while !queue.is_over {
            match queue.due {
                None => self.arrival.wait(&mut queue),
                Some(due) if Instant::now() < due => drop(self.arrival.wait_until(&mut queue, due)),
                // A failure comes up again when a caller next stores.
                Some(_) => MutexGuard::unlocked(&mut queue, || {
                    drop(self.store(&mut self.canvas.lock(), None, None, &mut ()))
                }),
            }
        }
    }
}

impl Drop for Mosaic {
    fn drop(&mut self) {
        if self.check_process().is_err() {
            // The thread is the parent's.
            return std::mem::forget(self.timer.take());
        }
        let _ = self.close(false, &mut ());
        self.shared.end(&mut self.shared.canvas.lock());
        self.timer.take().map(JoinHandle::join);
    }
}
