//! The public handle of a mosaic, and the timer thread that stores queued tiles.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::canvas::Canvas;
use super::lifecycle::{closed_error, create};
use super::patch::check_type;
use super::queue::TileQueue;
use super::settings::LiveOptions;
use crate::base::{DType, Error, Monitor, Result, View, refuse};
use crate::formats::zarr_destination;
use crate::pyramid::job::Job;
use crate::pyramid::options::Options;
use crate::pyramid::plan::{Empty, Extent, check_area, hull};
use crate::storage::{Address, Location};
use crate::zarr::{Area, StoredArray};

/// An image that takes tiles at any position, and grows in every direction to hold them.
///
/// A mosaic locks out other writers until it is closed or dropped. Dropping it stores the waiting tiles, but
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
    /// Level 0 as it was on opening. Only its type, chunks and leading axes are used, which never change.
    first: StoredArray,
    /// `None` once the mosaic is closed. To hold both locks, take this one before `status`.
    canvas: Mutex<Option<Canvas>>,
    status: Mutex<MosaicStatus>,
    wake_timer: Condvar,
}

struct MosaicStatus {
    queue: TileQueue,
    /// The bounding box of all tiles, stored or queued.
    bounds: Option<Area>,
    reserve: Option<Area>,
    extent: Extent,
    /// Whether new tiles are refused. It is set as soon as a close starts.
    is_closed: bool,
    stop_timer: bool,
}

impl Mosaic {
    /// Creates an empty mosaic, whose tiles have the axes `leading_shape` before y and x.
    ///
    /// The canvas covers `reserve` from the start.
    pub fn create(
        path: impl Into<Address>,
        dtype: DType,
        leading_shape: &[usize],
        reserve: Option<Area>,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let empty = Empty::Mosaic { leading_shape: leading_shape.into(), reserve };
        let (path, options) = create(&Job::empty(empty, dtype, path, options), monitor)?;
        Self::open(path, &options, monitor)
    }

    /// Opens a mosaic to add more tiles, and repairs any levels that a killed writer has left stale.
    pub fn open(path: impl Into<Address>, options: &LiveOptions, monitor: &mut dyn Monitor) -> Result<Self> {
        let mut mosaic = Self::open_without_timer(zarr_destination(path)?, options, monitor)?;
        let shared = mosaic.shared.clone();
        let timer =
            std::thread::Builder::new().name("zarramid-mosaic".into()).spawn(move || shared.run_timer());
        mosaic.timer =
            Some(timer.map_err(|cause| {
                Error::io(&mosaic.shared.location, "start the mosaic's timer thread", cause)
            })?);
        Ok(mosaic)
    }

    /// Opens a mosaic without a timer thread, so tiles wait until the queue is full or flushed.
    pub(super) fn open_without_timer(
        location: Location,
        options: &LiveOptions,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let (canvas, state) = Canvas::open(&location, options, monitor)?;
        let first = state.levels.first().clone();
        let status = MosaicStatus {
            queue: TileQueue::new(&first, canvas.settings.spare_bytes / 4),
            bounds: state.mosaic.bounds,
            reserve: state.mosaic.reserve,
            extent: state.extent,
            is_closed: false,
            stop_timer: false,
        };
        let (canvas, status) = (Mutex::new(Some(canvas)), Mutex::new(status));
        let shared = Arc::new(Shared { location, first, canvas, status, wake_timer: Condvar::new() });
        Ok(Self { shared, timer: None, process: std::process::id() })
    }

    /// Returns the mosaic's absolute path or URL.
    pub fn path(&self) -> &Path {
        self.shared.location.path()
    }

    /// Returns the mosaic's path or URL together with its storage options.
    pub fn address(&self) -> Address {
        Address::from(&self.shared.location)
    }

    /// Returns the smallest area that holds every tile, or `None` if there are no tiles.
    pub fn bounds(&self) -> Option<Area> {
        self.shared.status.lock().bounds.clone()
    }

    /// Returns the reserved area, if there is one.
    pub fn reserve(&self) -> Option<Area> {
        self.shared.status.lock().reserve.clone()
    }

    /// Grows the canvas to cover `area` now, so that tiles within it change no chunk key or coordinate.
    pub fn set_reserve(&self, area: Area, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_can_add(&area).map(drop).map_err(|error| error.context("reserve"))?;
        self.shared.store(&mut self.shared.canvas.lock(), None, Some(area), monitor)
    }

    /// Places `tile` with its first pixel at `y` and `x`, over any earlier tiles.
    ///
    /// The tile may be copied and queued for up to a second. If storing the queue fails, its tiles stay
    /// queued, and the next call tries again. If this call itself fails, add the tile again.
    pub fn add(&self, tile: &View, [y, x]: [i64; 2], monitor: &mut dyn Monitor) -> Result<()> {
        let Shared { location, first, canvas, wake_timer, .. } = &*self.shared;
        check_type(location, first.dtype, tile)?;
        let (leading, shape) = (&first.shape[..first.shape.len() - 2], tile.shape());
        let Some(&[height, width]) = shape.strip_prefix(leading).filter(|plane| !plane.contains(&0)) else {
            let expected = String::from_iter(leading.iter().map(|length| format!("{length}, ")));
            refuse!(
                location,
                "the mosaic's tiles have shape [{expected}height, width], but this has {shape:?}. \
                 Check the tile's shape"
            );
        };
        let area = [(y, height), (x, width)]
            .map(|(start, length)| start..start.saturating_add_unsigned(length as u64));

        let mut status = self.check_can_add(&area)?;
        // Growing may fail or take long, so a tile outside the canvas is never queued.
        if !(status.extent.contains(&area) && status.queue.offer(&area, tile)) {
            drop(status);
            return self.shared.store(&mut canvas.lock(), Some((&area, tile.clone())), None, monitor);
        }
        status.bounds = Some(hull(&area, status.bounds.as_ref()));
        wake_timer.notify_one();
        Ok(())
    }

    /// Checks that the mosaic is open and can hold `area`, and returns its locked status.
    fn check_can_add(&self, area: &Area) -> Result<MutexGuard<'_, MosaicStatus>> {
        let Shared { location, first, status, .. } = &*self.shared;
        self.check_process()?;
        let status = status.lock();
        if status.is_closed {
            return Err(closed_error(location, REOPEN));
        }
        for area in [area, &hull(&hull(area, status.bounds.as_ref()), status.reserve.as_ref())] {
            check_area(area, &first.chunks, &first.shape, first.dtype).map_err(|error| error.at(location))?;
        }
        Ok(status)
    }

    fn check_process(&self) -> Result<()> {
        if self.process != std::process::id() {
            refuse!(
                self.shared.location,
                "a mosaic has one writing process. Send the tiles to the process that opened it"
            );
        }
        Ok(())
    }

    /// Stores all added tiles on every level, and waits until they are on disk.
    pub fn flush(&self, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_process()?;
        let mut canvas = self.shared.canvas.lock();
        if canvas.is_some() {
            self.shared.store(&mut canvas, None, None, monitor)?;
        }
        canvas.iter().try_for_each(|canvas| canvas.flush(monitor))
    }

    /// Flushes, and releases the lock. With `trim`, the canvas shrinks to the chunks that the tiles touch.
    ///
    /// If closing fails, the mosaic stays open, and keeps the tiles that aren't stored.
    pub fn close(&self, trim: bool, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_process()?;
        let (shared, mut canvas) = (&self.shared, self.shared.canvas.lock());
        if canvas.is_none() {
            return Ok(());
        }
        shared.status.lock().is_closed = true;
        let stored = shared.store(&mut canvas, None, None, monitor);
        let closed =
            stored.and_then(|()| canvas.iter_mut().try_for_each(|canvas| canvas.finish(trim, monitor)));
        shared.status.lock().is_closed = closed.is_ok();
        closed.map(|()| shared.release(&mut canvas))
    }
}

const REOPEN: &str = "Open it again to add more tiles";

impl Shared {
    /// Stores the queued tiles, and then `last`.
    fn store(
        &self,
        canvas: &mut Option<Canvas>,
        last: Option<(&Area, View)>,
        reserve: Option<Area>,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let canvas = canvas.as_mut().ok_or_else(|| closed_error(&self.location, REOPEN))?;
        let (waiting, reserve) = {
            let mut status = self.status.lock();
            (status.queue.start_storing(), reserve.or(status.reserve.clone()))
        };
        let (dtype, unqueued) = (self.first.dtype.numeric(), last.as_ref().map(|(area, _)| *area));
        let copies = waiting.iter().map(|tile| (&tile.area, View::dense(&tile.pixels, dtype, &tile.shape)));
        let (tiles, start) = (Vec::from_iter(copies.chain(last)), Instant::now());
        let stored = canvas.store(&tiles, reserve.as_ref(), monitor);

        let status = &mut *self.status.lock();
        let extent = stored.inspect_err(|_| {
            status.queue.mark_failed();
            self.wake_timer.notify_one();
        })?;
        status.queue.mark_stored(waiting.len(), unqueued, start.elapsed());
        status.bounds = unqueued.map(|area| hull(area, status.bounds.as_ref())).or(status.bounds.take());
        (status.extent, status.reserve) = (extent, reserve);
        Ok(())
    }

    /// Releases the image's lock, and stops the timer thread.
    fn release(&self, canvas: &mut Option<Canvas>) {
        *canvas = None;
        self.status.lock().stop_timer = true;
        self.wake_timer.notify_one();
    }

    /// Stores the queue whenever it is due, until the mosaic is closed.
    fn run_timer(&self) {
        let mut status = self.status.lock();
        while !status.stop_timer {
            match status.queue.due {
                None => self.wake_timer.wait(&mut status),
                Some(due) if Instant::now() < due => drop(self.wake_timer.wait_until(&mut status, due)),
                // The error can be dropped, since the next caller retries and gets its own.
                Some(_) => MutexGuard::unlocked(&mut status, || {
                    drop(self.store(&mut self.canvas.lock(), None, None, &mut ()))
                }),
            }
        }
    }
}

impl Drop for Mosaic {
    fn drop(&mut self) {
        if self.check_process().is_err() {
            // In a forked child, the timer thread doesn't exist and can't be joined.
            return std::mem::forget(self.timer.take());
        }
        let _ = self.close(false, &mut ());
        self.shared.release(&mut self.shared.canvas.lock());
        self.timer.take().map(JoinHandle::join);
    }
}
