//! A mosaic that takes tiles: the calls, and the thread that sees to it that none waits long.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::canvas::Canvas;
use super::lifecycle::{closed, create};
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
    /// Absent once it is closed. Whoever needs both locks takes this one first.
    canvas: Mutex<Option<Canvas>>,
    status: Mutex<MosaicStatus>,
    arrival: Condvar,
}

struct MosaicStatus {
    queue: TileQueue,
    /// Of all tiles, stored or not.
    bounds: Option<Area>,
    reserve: Option<Area>,
    extent: Extent,
    /// Whether tiles are refused, which they are from the start of a close.
    is_closed: bool,
    /// Whether the timer is to end.
    is_over: bool,
}

impl Mosaic {
    /// Makes an empty mosaic, whose tiles have `leading_shape` before y and x. Its canvas covers `reserve` from the start.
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

    /// Opens a mosaic to add more tiles, and repairs any levels that a kill has left stale.
    pub fn open(path: impl Into<Address>, options: &LiveOptions, monitor: &mut dyn Monitor) -> Result<Self> {
        let mut mosaic = Self::untimed(zarr_destination(path)?, options, monitor)?;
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
        let first = state.levels.first().clone();
        let status = MosaicStatus {
            queue: TileQueue::new(&first, canvas.settings.spare / 4),
            bounds: state.mosaic.bounds,
            reserve: state.mosaic.reserve,
            extent: state.extent,
            is_closed: false,
            is_over: false,
        };
        let (canvas, status) = (Mutex::new(Some(canvas)), Mutex::new(status));
        let shared = Arc::new(Shared { location, first, canvas, status, arrival: Condvar::new() });
        Ok(Self { shared, timer: None, process: std::process::id() })
    }

    /// Its absolute path, or its URL.
    pub fn path(&self) -> &Path {
        self.shared.location.path()
    }

    /// The same, with the options that reach it.
    pub fn address(&self) -> Address {
        Address::from(&self.shared.location)
    }

    /// The smallest area that holds every tile, if there is any.
    pub fn bounds(&self) -> Option<Area> {
        self.shared.status.lock().bounds.clone()
    }

    /// The area that is set aside, if one is.
    pub fn reserve(&self) -> Option<Area> {
        self.shared.status.lock().reserve.clone()
    }

    /// Makes the canvas cover `area` now, so that no key or coordinate changes while tiles stay within it.
    pub fn set_reserve(&self, area: Area, monitor: &mut dyn Monitor) -> Result<()> {
        self.admit(&area).map(drop).map_err(|error| error.context("reserve"))?;
        self.shared.store(&mut self.shared.canvas.lock(), None, Some(area), monitor)
    }

    /// Puts `tile` with its first pixel at `y` and `x`, over whatever is there.
    ///
    /// It may wait in a copy for up to a second. If storing fails meanwhile, those that wait go on
    /// waiting, and the next call tries again. A tile whose own call fails has to be added again.
    pub fn add(&self, tile: &View, [y, x]: [i64; 2], monitor: &mut dyn Monitor) -> Result<()> {
        let Shared { location, first, canvas, arrival, .. } = &*self.shared;
        check_type(location, first.dtype, tile)?;
        let (leading, shape) = (&first.shape[..first.shape.len() - 2], tile.shape());
        let Some(&[height, width]) = shape.strip_prefix(leading).filter(|plane| !plane.contains(&0)) else {
            let expected = String::from_iter(leading.iter().map(|length| format!("{length}, ")));
            refuse!(
                location,
                "its tiles have shape [{expected}height, width], but this has {shape:?}. Check the tile"
            );
        };
        let area = [(y, height), (x, width)]
            .map(|(start, length)| start..start.saturating_add_unsigned(length as u64));

        let mut status = self.admit(&area)?;
        // Growth may be refused or take long, so no tile waits for it.
        if !(status.extent.contains(&area) && status.queue.offer(&area, tile)) {
            drop(status);
            return self.shared.store(&mut canvas.lock(), Some((&area, tile.clone())), None, monitor);
        }
        status.bounds = Some(hull(&area, status.bounds.as_ref()));
        arrival.notify_one();
        Ok(())
    }

    /// Its status, unless the mosaic can't take `area`.
    fn admit(&self, area: &Area) -> Result<MutexGuard<'_, MosaicStatus>> {
        let Shared { location, first, status, .. } = &*self.shared;
        self.check_process()?;
        let status = status.lock();
        if status.is_closed {
            return Err(closed(location, REOPEN));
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
                "a mosaic has one writing process. Send the tiles to the one that opened it"
            );
        }
        Ok(())
    }

    /// Stores every tile that has been added, on every level, and waits until that is on disk.
    pub fn flush(&self, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_process()?;
        let mut canvas = self.shared.canvas.lock();
        if canvas.is_some() {
            self.shared.store(&mut canvas, None, None, monitor)?;
        }
        canvas.iter().try_for_each(|canvas| canvas.flush(monitor))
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
        shared.status.lock().is_closed = true;
        let stored = shared.store(&mut canvas, None, None, monitor);
        let closed =
            stored.and_then(|()| canvas.iter_mut().try_for_each(|canvas| canvas.finish(trim, monitor)));
        shared.status.lock().is_closed = closed.is_ok();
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
            let mut status = self.status.lock();
            (status.queue.take_up(), reserve.or(status.reserve.clone()))
        };
        let (dtype, also) = (self.first.dtype.numeric(), last.as_ref().map(|(area, _)| *area));
        let copies = waiting.iter().map(|tile| (&tile.area, View::dense(&tile.pixels, dtype, &tile.shape)));
        let (tiles, start) = (Vec::from_iter(copies.chain(last)), Instant::now());
        let stored = canvas.store(&tiles, reserve.as_ref(), monitor);

        let status = &mut *self.status.lock();
        let extent = stored.inspect_err(|_| {
            status.queue.failed();
            self.arrival.notify_one();
        })?;
        status.queue.stored(waiting.len(), also, start.elapsed());
        status.bounds = also.map(|area| hull(area, status.bounds.as_ref())).or(status.bounds.take());
        (status.extent, status.reserve) = (extent, reserve);
        Ok(())
    }

    /// Lets go of the image, and ends the timer.
    fn end(&self, canvas: &mut Option<Canvas>) {
        *canvas = None;
        self.status.lock().is_over = true;
        self.arrival.notify_one();
    }

    /// Stores tiles as they fall due, until the mosaic is closed.
    fn keep_time(&self) {
        let mut status = self.status.lock();
        while !status.is_over {
            match status.queue.due {
                None => self.arrival.wait(&mut status),
                Some(due) if Instant::now() < due => drop(self.arrival.wait_until(&mut status, due)),
                // A failure comes up again when a caller next stores.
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
            // The thread is the parent's.
            return std::mem::forget(self.timer.take());
        }
        let _ = self.close(false, &mut ());
        self.shared.end(&mut self.shared.canvas.lock());
        self.timer.take().map(JoinHandle::join);
    }
}
