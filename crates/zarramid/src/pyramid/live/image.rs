//! An image that is open for writing.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard, RwLock};

use super::buffers::Buffers;
use super::contrast::ContrastWindows;
use super::levels::Levels;
use super::lifecycle::{closed_error, create};
use super::metadata::{edit_group, set_length};
use super::patch::{Patch, check_type};
use super::recovery::{complete_manifests, recover};
use super::settings::{LiveOptions, Settings};
use super::unflushed::Unflushed;
use super::updater::Updater;
use crate::base::{DType, Monitor, Region, Result, Slice, View, Workers, refuse, volume, with_workers};
use crate::formats::{open_stored_image, zarr_destination};
use crate::ops::{EmptySource, check_slices};
use crate::pyramid::job::Job;
use crate::pyramid::options::Options;
use crate::pyramid::plan::{Empty, parent_of_labels};
use crate::pyramid::resume::history_in;
use crate::storage::{Address, Location, PRIVATE_FOLDER, WriterClaim};
use crate::zarr::{
    ABSENT, AxisName, CORRECTED, LabelDisplay, LiveRecord, StoredImage, WriteSession, WriteState,
};

/// A stored image whose pixels can be changed. Each change updates the lower levels too.
///
/// Any number of threads and processes may write to one image, through one handle or several. The image is
/// locked only during a call or a batch, and each call works on its current state.
///
/// ```
/// use zarramid::{AxisName, DType, Image, LiveImage, Options, Source, View};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("movie.ome.zarr");
/// let mut options = Options::default();
/// options.metadata.axes = Some(AxisName::parse_all("tyx")?);
/// let movie = LiveImage::create(&path, &[0, 2, 2], DType::UInt8, options, &mut ())?;
/// movie.append(&View::new(&[1, 2, 3, 4], DType::UInt8, &[2, 2])?, &mut ())?;
/// assert_eq!(Image::open(&path, None)?.info().shape, [1, 2, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LiveImage {
    location: Location,
    settings: Settings,
    /// Each write holds a read lock, so that a batch can end only between writes.
    batch: RwLock<Option<RegionBatch>>,
    windows: Mutex<ContrastWindows>,
    unflushed: Unflushed,
    /// Buffers and parsed metadata that are kept between appends, since those come in quick succession.
    append_buffers: Buffers,
    after_last_append: Mutex<Option<(StoredImage, Levels)>>,
    /// On a file system without locks: keeps other writers out until this handle is closed.
    claim: Mutex<Option<WriterClaim>>,
    turn: Mutex<()>,
    is_closed: AtomicBool,
    process: u32,
}

struct RegionBatch {
    session: WriteSession,
    depth: usize,
    /// The changed regions of level 0 for which the lower levels are still stale.
    changed: Mutex<Vec<Region>>,
}

impl RegionBatch {
    fn defer(&self, patches: &[Patch]) -> Result<()> {
        let mut changed = self.changed.lock();
        self.session.mark_stale(patches.iter().map(|patch| &patch.region))?;
        changed.extend(patches.iter().map(|patch| patch.region.clone()));
        Ok(())
    }
}

impl LiveImage {
    /// Creates an image that holds only its fill value.
    ///
    /// A first axis of length 0 is not downsampled, so that frames can be [appended](Self::append).
    pub fn create(
        path: impl Into<Address>,
        shape: &[usize],
        dtype: DType,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        Self::from_job(&Job::empty(Empty::Image { shape: shape.into() }, dtype, path, options), monitor)
    }

    /// Creates the empty label image `name` in a stored image, with that image's shape but no channel axis.
    pub fn create_labels(
        image: impl Into<Address>,
        name: &str,
        dtype: DType,
        display: LabelDisplay,
        mut options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        options.refuse_any(&["axes", "resume", "temp_dir"], "empty labels")?;
        let image = &image.into();
        let stored = open_stored_image(&Location::new(image)?)?;
        let axes = stored.description.axis_names().into_iter().zip(stored.first().shape.iter().copied());
        let (names, shape): (Vec<_>, Vec<_>) = axes.filter(|(name, _)| *name != AxisName::C).unzip();
        if shape.contains(&0) {
            refuse!(stored.node.location, "the image has no frames to make labels for. Append one first");
        }
        let source = EmptySource::new(&stored.node.location, &shape, dtype);
        options.metadata.axes = Some(names);
        Self::from_job(&Job::labels(source, image, name, display, options), monitor)
    }

    fn from_job(job: &Job, monitor: &mut dyn Monitor) -> Result<Self> {
        let (path, options) = create(job, monitor)?;
        Self::open(path, &options, monitor)
    }

    /// Opens an image whose levels zarramid made, and repairs any that a killed writer has left stale.
    pub fn open(path: impl Into<Address>, options: &LiveOptions, monitor: &mut dyn Monitor) -> Result<Self> {
        Self::at(zarr_destination(path)?, options, monitor)
    }

    pub(super) fn at(location: Location, options: &LiveOptions, monitor: &mut dyn Monitor) -> Result<Self> {
        let (stored, levels) = Levels::open(&location)?;
        LiveRecord::of(&stored)?;
        let image = Self {
            settings: Settings::new(&levels, options)?,
            location,
            batch: RwLock::default(),
            windows: Mutex::default(),
            unflushed: Unflushed::default(),
            append_buffers: Buffers::default(),
            after_last_append: Mutex::default(),
            claim: Mutex::default(),
            turn: Mutex::default(),
            is_closed: AtomicBool::new(false),
            process: std::process::id(),
        };
        let is_abandoned = WriteState::is_abandoned(&image.location);
        let session = image.open_session(monitor)?;
        if is_abandoned {
            complete_manifests(&session, image.settings, monitor)?;
        }
        drop(session);
        Ok(image)
    }

    /// Returns the image's absolute path or URL.
    pub fn path(&self) -> &Path {
        self.location.path()
    }

    /// Returns the image's path or URL together with its storage options.
    pub fn address(&self) -> Address {
        Address::from(&self.location)
    }

    fn open_session(&self, monitor: &mut dyn Monitor) -> Result<WriteSession> {
        if self.is_closed.load(Relaxed) {
            return Err(closed_error(&self.location, "Open it for writing again"));
        }
        let session = WriteSession::shared(&self.location)?;
        // Without locks, a living writer's log looks abandoned, so even recovery needs the claim.
        let mut claim = self.claim.lock();
        if claim.is_none() {
            *claim = session.claim_unless_locked()?;
        }
        drop(claim);
        recover(&session, self.settings, monitor).map(|()| session)
    }

    /// Lets this handle's threads take turns, on a file system without locks.
    fn unlocked_turn(&self) -> Option<MutexGuard<'_, ()>> {
        let is_claimed = self.claim.lock().is_some();
        is_claimed.then(|| self.turn.lock())
    }

    /// Checks that the store supports region writes. Object stores don't.
    pub fn check_regions(&self) -> Result<()> {
        if !self.location.capabilities().shared_locks {
            refuse!(
                self.location,
                "region writes and batches need a lock on each file, and an object store has none. \
                 Use write_image, append or a mosaic; or fill the image on a disk, and convert it"
            );
        }
        Ok(())
    }

    /// Writes `pixels` to the part of level 0 that `slices` select, with one slice for each axis.
    ///
    /// On every level, only the files that hold changed pixels are rewritten.
    pub fn write(&self, slices: &[Slice], pixels: &View, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_regions()?;
        let (batch, own_session) = (self.batch.read(), &mut None);
        let session = match &*batch {
            Some(batch) => &batch.session,
            None => own_session.insert(self.open_session(monitor)?),
        };
        let (location, settings) = (&self.location, self.settings);
        let (image, levels) = Levels::open(location)?;
        check_type(location, levels.first().dtype, pixels)?;
        check_slices(location, slices, &levels.first().shape)?;
        if !slices.iter().map(|slice| &slice.count).eq(pixels.shape()) {
            refuse!(
                location,
                "pixels of shape {:?} don't fit the selection {slices:?}. Check the shape and the slices",
                pixels.shape()
            );
        }
        if !session.can_lock() {
            refuse!(
                location,
                "region writes need file locks, and this file system has none. \
                 Mount it with locks (flock), or use write_image"
            );
        }
        if pixels.shape().contains(&0) {
            return Ok(());
        }

        let (patches, buffers) = (Patch::split(slices, pixels, &levels.first().chunks), &Buffers::default());
        let regions = || patches.iter().map(|patch| &patch.region);
        settings.run(&levels, regions(), monitor, |workers| {
            let updater = self.updater(&levels, session, buffers, workers);
            match &*batch {
                Some(batch) => batch.defer(&patches).and_then(|()| updater.write_level_0(&patches))?,
                None => {
                    session.mark_stale(regions())?;
                    updater.write(&patches).and_then(|()| session.mark_fresh())?;
                }
            }
            if self.observe(&image, &patches)? { self.store_windows(session, workers) } else { Ok(()) }
        })
    }

    /// Appends `frames` along the first axis, which must not be downsampled. One frame may omit that axis.
    ///
    /// The image's labels grow too, and hold the fill value in the new frames. An append is atomic.
    pub fn append(&self, frames: &View, monitor: &mut dyn Monitor) -> Result<()> {
        let batch = self.batch.read();
        let (_turn, session, settings) = (self.unlocked_turn(), &self.open_session(monitor)?, self.settings);
        with_workers(settings.threads, 1, monitor, |workers| {
            let lock = session.lock_metadata(workers)?;
            let cached = self
                .after_last_append
                .lock()
                .take()
                .filter(|(image, levels)| image.node.is_current() && levels.has_stored_length());
            let (image, levels) = cached.map_or_else(|| Levels::open(&self.location), Ok)?;
            let frames = self.check_frames(&image, &levels, frames)?;
            let start = levels.length();
            let longer = levels.with_length(start + frames.shape()[0]);
            let patches = [Patch::new(longer.frames_from(start), frames)];
            if longer.length() == start {
                return Ok(());
            }

            // Files that start beyond the current length need no lock, since no other writer can reach them.
            let depths = || levels.arrays.iter().map(|array| array.file_grid().cell[0]);
            let locks_files = depths().any(|depth| !start.is_multiple_of(depth));
            let updater =
                Updater { locks_files, ..self.updater(&longer, session, &self.append_buffers, workers) };
            session.keep_folder();
            session.mark_stale([&patches[0].region])?;
            let deferring = batch.as_ref().filter(|_| depths().any(|depth| depth > 1));
            let (stored, are_windows_due) = rayon::join(
                || {
                    if deferring.is_some() {
                        updater.write_level_0(&patches)
                    } else {
                        updater.write(&patches)
                    }
                },
                || self.observe(&image, &patches),
            );
            stored.and_then(|()| set_length(&image, longer.length(), session, settings.sync, workers))?;
            deferring.map_or(Ok(()), |batch| batch.defer(&patches))?;
            session.mark_fresh()?;
            *self.after_last_append.lock() = Some((image, longer));
            drop(lock);
            if are_windows_due? { self.store_windows(session, workers) } else { Ok(()) }
        })
    }

    fn updater<'a>(
        &'a self,
        levels: &'a Levels,
        session: &'a WriteSession,
        buffers: &'a Buffers,
        workers: &'a Workers,
    ) -> Updater<'a> {
        Updater {
            levels,
            session,
            buffers,
            unflushed: &self.unflushed,
            settings: self.settings,
            workers,
            locks_files: true,
        }
    }

    /// Checks that `frames` can be appended, and adds the first axis if they lack it.
    fn check_frames<'a>(&self, image: &StoredImage, levels: &Levels, frames: &View<'a>) -> Result<View<'a>> {
        let (location, first, axis) = (&self.location, levels.first(), image.description.axes[0].name);
        if !levels.can_grow() {
            refuse!(
                location,
                "the first axis, {axis}, is reduced in the lower levels, so it can't grow. Create the \
                 image with length 0 on that axis, or build its pyramid with the factor 1 for {axis}"
            );
        }
        if history_in(&image.node.attributes).keys().any(|key| [CORRECTED, ABSENT].contains(&key.as_str())) {
            refuse!(
                location,
                "this image records an illumination correction or missing planes, and that record would \
                 be wrong for new frames. Append to the raw image, or to a new one"
            );
        }
        if parent_of_labels(image)?.is_some() {
            refuse!(
                location,
                "labels grow along with their image. Append to the image, then write the labels' new frames"
            );
        }
        check_type(location, first.dtype, frames)?;
        let (frame, given) = (&first.shape[1..], frames.shape());
        let frames = if given.len() == frame.len() { frames.clone().with_axis(0) } else { frames.clone() };
        if frames.shape().get(1..) != Some(frame) {
            refuse!(
                location,
                "the image's frames have shape {frame:?}, and the data has {given:?}. \
                 Give one frame, or a stack of frames"
            );
        }
        if volume(frame).saturating_mul(levels.length().saturating_add(frames.shape()[0])) > usize::MAX / 16 {
            refuse!(location, "the image would have more pixels than can be counted. Check the data's shape");
        }
        Ok(frames)
    }

    /// Samples `patches` for the contrast windows, and returns whether the windows should be stored now.
    fn observe(&self, image: &StoredImage, patches: &[Patch]) -> Result<bool> {
        Ok(self.windows.lock().observe(image, &LiveRecord::of(image)?, patches))
    }

    fn store_windows(&self, session: &WriteSession, workers: &Workers) -> Result<()> {
        let _lock = session.lock_metadata(workers)?;
        let image = open_stored_image(&self.location)?;
        let mut windows = std::mem::take(&mut *self.windows.lock());
        if windows.is_empty() || LiveRecord::of(&image)?.sampled.is_empty() {
            return Ok(());
        }
        edit_group(&image, session, |ome, record| windows.apply(ome, record, image.first().dtype))
    }

    /// Starts a batch: until the matching [`end_batch`](Self::end_batch), writes change only level 0.
    pub fn begin_batch(&self, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_regions()?;
        match &mut *self.batch.write() {
            Some(batch) => batch.depth += 1,
            none => {
                *none = Some(RegionBatch {
                    session: self.open_session(monitor)?,
                    depth: 1,
                    changed: Mutex::default(),
                })
            }
        }
        Ok(())
    }

    /// Ends a batch. The outermost one updates the lower levels, and rewrites each changed file once.
    pub fn end_batch(&self, monitor: &mut dyn Monitor) -> Result<()> {
        let mut batch = self.batch.write();
        batch.iter_mut().for_each(|batch| batch.depth -= 1);
        batch.take_if(|batch| batch.depth == 0).map_or(Ok(()), |batch| self.finish_batch(batch, monitor))
    }

    fn finish_batch(&self, batch: RegionBatch, monitor: &mut dyn Monitor) -> Result<()> {
        let RegionBatch { session, changed, .. } = batch;
        let (_, levels) = Levels::open(&self.location)?;
        let (settings, buffers) = (self.settings, &Buffers::default());
        with_workers(settings.threads, 1, monitor, |workers| {
            let updater = self.updater(&levels, &session, buffers, workers);
            updater.update_lower_levels(changed.into_inner()).and_then(|()| session.mark_fresh())
        })
    }

    /// Stores the contrast windows, and waits until all that this handle has written is on disk.
    pub fn flush(&self, monitor: &mut dyn Monitor) -> Result<()> {
        if self.unflushed.is_empty() && self.windows.lock().is_empty() {
            return Ok(());
        }
        let _turn = self.unlocked_turn();
        let (session, Settings { sync, threads, .. }) = (&self.open_session(monitor)?, self.settings);
        with_workers(threads, 1, monitor, |workers| {
            self.store_windows(session, workers)?;
            self.unflushed.flush(session, sync, workers)?;
            if sync { self.location.sync() } else { Ok(()) }
        })
    }

    /// Ends any batch, and flushes. Dropping the handle does so too, but can't report a failure.
    pub fn close(&self, monitor: &mut dyn Monitor) -> Result<()> {
        let mut batch = self.batch.write();
        batch.take().map_or(Ok(()), |batch| self.finish_batch(batch, monitor))?;
        if !self.is_closed.load(Relaxed) {
            self.flush(monitor)?;
        }
        if !self.is_closed.swap(true, Relaxed) {
            *self.claim.lock() = None;
            // Appends leave the private folder in place.
            self.location.join(PRIVATE_FOLDER).remove_if_empty();
        }
        Ok(())
    }
}

impl Drop for LiveImage {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            let _ = self.close(&mut ());
        }
    }
}
