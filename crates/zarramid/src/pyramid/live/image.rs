//! An image that is open for writing.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock};

use super::buffers::Buffers;
use super::levels::Levels;
use super::lifecycle::{closed, create};
use super::metadata::{edit_group, set_length};
use super::patch::{Patch, check_type};
use super::recovery::{complete_manifests, recover};
use super::settings::{LiveOptions, Settings};
use super::unflushed::Unflushed;
use super::updater::Updater;
use super::windows::Windows;
use crate::base::{DType, Monitor, Region, Result, View, Workers, refuse, volume, with_workers};
use crate::formats::{stored_image, zarr_destination};
use crate::ops::{EmptySource, Slice, check_slices};
use crate::pyramid::job::Job;
use crate::pyramid::options::Options;
use crate::pyramid::plan::{Empty, owner};
use crate::pyramid::resume::history_in;
use crate::storage::{Address, Location, PRIVATE_FOLDER};
use crate::zarr::{
    ABSENT, AxisName, CORRECTED, LabelDisplay, LiveRecord, StoredImage, WriteSession, WriteState,
};

/// A stored image whose pixels can be changed, and whose lower levels follow at once.
///
/// Any number of threads and processes may write to one image, each with its own handle or not. It
/// is locked only during a call or a batch, and each call works on the image as it is by then.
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
    /// Calls hold it for reading, so that a batch ends only between them.
    batch: RwLock<Option<RegionBatch>>,
    windows: Mutex<Windows>,
    unflushed: Unflushed,
    /// Frames come one after another, so their buffers and the parsed metadata are worth keeping.
    for_frames: Buffers,
    after_last_append: Mutex<Option<(StoredImage, Levels)>>,
    is_closed: AtomicBool,
    process: u32,
}

struct RegionBatch {
    session: WriteSession,
    depth: usize,
    /// The regions of level 0 that the lower levels have yet to follow.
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
    /// Makes an image that holds only its fill value. A first axis of length 0 can grow, and is not reduced.
    pub fn create(
        path: impl Into<Address>,
        shape: &[usize],
        dtype: DType,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        Self::made_by(&Job::empty(Empty::Image { shape: shape.into() }, dtype, path, options), monitor)
    }

    /// Makes the label image `name` of a stored image, with the shape of its level 0 and no labels yet.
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
        let stored = stored_image(&Location::new(image)?)?;
        let axes = stored.description.axis_names().into_iter().zip(stored.first().shape.iter().copied());
        let (names, shape): (Vec<_>, Vec<_>) = axes.filter(|(name, _)| *name != AxisName::C).unzip();
        if shape.contains(&0) {
            refuse!(stored.node.location, "it has no frames to make labels for. Append one first");
        }
        let source = EmptySource::new(&stored.node.location, &shape, dtype);
        options.metadata.axes = Some(names);
        Self::made_by(&Job::labels(source, image, name, display, options), monitor)
    }

    fn made_by(job: &Job, monitor: &mut dyn Monitor) -> Result<Self> {
        let (path, options) = create(job, monitor)?;
        Self::open(path, &options, monitor)
    }

    /// Opens an image whose levels were made here, and repairs any that a killed writer has left stale.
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
            for_frames: Buffers::default(),
            after_last_append: Mutex::default(),
            is_closed: AtomicBool::new(false),
            process: std::process::id(),
        };
        let is_deserted = WriteState::is_deserted(&image.location);
        let session = image.begin(monitor)?;
        is_deserted.then(|| complete_manifests(&session, image.settings, monitor)).transpose()?;
        Ok(image)
    }

    /// Its absolute path, or its URL.
    pub fn path(&self) -> &Path {
        self.location.path()
    }

    /// The same, with the options that reach it.
    pub fn address(&self) -> Address {
        Address::from(&self.location)
    }

    fn begin(&self, monitor: &mut dyn Monitor) -> Result<WriteSession> {
        if self.is_closed.load(Relaxed) {
            return Err(closed(&self.location, "Open it for writing again"));
        }
        let session = WriteSession::shared(&self.location)?;
        recover(&session, self.settings, monitor).map(|()| session)
    }

    /// Refuses if its regions can't be written, as in a bucket.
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

    /// Puts `pixels` in the places of level 0 that one slice per axis selects.
    ///
    /// Only the files that hold such places are rewritten, on every level.
    pub fn write(&self, slices: &[Slice], pixels: &View, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_regions()?;
        let (batch, own) = (self.batch.read(), &mut None);
        let session = match &*batch {
            Some(batch) => &batch.session,
            None => own.insert(self.begin(monitor)?),
        };
        let (location, settings, (image, levels)) =
            (&self.location, self.settings, Levels::open(&self.location)?);
        check_type(location, levels.first().dtype, pixels)?;
        check_slices(location, slices, &levels.first().shape)?;
        if !slices.iter().map(|slice| &slice.count).eq(pixels.shape()) {
            refuse!(location, "pixels of shape {:?} don't fill {slices:?}. Check both", pixels.shape());
        }
        if !session.can_lock() {
            refuse!(
                location,
                "its file system has no locks, which region writes need. Mount it with locks (flock), or use write_image"
            );
        }
        if pixels.shape().contains(&0) {
            return Ok(());
        }

        let (patches, buffers) = (Patch::cut(slices, pixels, &levels.first().chunks), &Buffers::default());
        let regions = || patches.iter().map(|patch| &patch.region);
        settings.run(&levels, regions(), monitor, |workers| {
            let updater = self.updater(&levels, session, buffers, workers);
            match &*batch {
                Some(batch) => batch.defer(&patches).and_then(|()| updater.paste(&patches))?,
                None => {
                    session.mark_stale(regions())?;
                    updater.write(&patches).and_then(|()| session.mark_fresh())?;
                }
            }
            if self.observe(&image, &patches)? { self.store_windows(session, workers) } else { Ok(()) }
        })
    }

    /// Adds `frames` at the end of the first axis, which must not be reduced. A single frame may lack that axis.
    ///
    /// The image's labels get the new length too, with fill. It happens whole or not at all.
    pub fn append(&self, frames: &View, monitor: &mut dyn Monitor) -> Result<()> {
        let (batch, session, settings) = (self.batch.read(), &self.begin(monitor)?, self.settings);
        with_workers(settings.threads, 1, monitor, |workers| {
            let turn = session.lock_metadata(workers)?;
            let known = self
                .after_last_append
                .lock()
                .take()
                .filter(|(image, levels)| image.node.is_current() && levels.has_stored_length());
            let (image, levels) = known.map_or_else(|| Levels::open(&self.location), Ok)?;
            let frames = self.checked_frames(&image, &levels, frames)?;
            let start = levels.length();
            let longer = levels.with_length(start + frames.shape()[0]);
            let patches = [Patch::new(longer.frames_from(start), frames)];
            if longer.length() == start {
                return Ok(());
            }

            // Nobody else knows of files that begin beyond the length.
            let depths = || levels.arrays.iter().map(|array| array.file_grid().cell[0]);
            let locks_files = depths().any(|depth| !start.is_multiple_of(depth));
            let updater =
                Updater { locks_files, ..self.updater(&longer, session, &self.for_frames, workers) };
            session.keep_folder();
            session.mark_stale([&patches[0].region])?;
            let deferring = batch.as_ref().filter(|_| depths().any(|depth| depth > 1));
            let (stored, are_windows_due) = rayon::join(
                || if deferring.is_some() { updater.paste(&patches) } else { updater.write(&patches) },
                || self.observe(&image, &patches),
            );
            stored.and_then(|()| set_length(&image, longer.length(), session, settings.sync, workers))?;
            deferring.map_or(Ok(()), |batch| batch.defer(&patches))?;
            session.mark_fresh()?;
            *self.after_last_append.lock() = Some((image, longer));
            drop(turn);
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

    /// `frames` with the first axis, unless they can't be appended.
    fn checked_frames<'a>(
        &self,
        image: &StoredImage,
        levels: &Levels,
        frames: &View<'a>,
    ) -> Result<View<'a>> {
        let (location, first, axis) = (&self.location, levels.first(), image.description.axes[0].name);
        if !levels.can_grow() {
            refuse!(
                location,
                "its first axis, {axis}, is reduced in the lower levels, so it can't grow. \
                 Create it with length 0 there, or build its pyramid with the factor 1 for {axis}"
            );
        }
        if history_in(&image.node.attributes).keys().any(|key| [CORRECTED, ABSENT].contains(&key.as_str())) {
            refuse!(
                location,
                "its record of corrections and fields would not hold for new frames. Append to the raw image, or to a new one"
            );
        }
        if owner(image)?.is_some() {
            refuse!(
                location,
                "labels grow along with their image. Append to that, then write the labels' new region"
            );
        }
        check_type(location, first.dtype, frames)?;
        let (frame, given) = (&first.shape[1..], frames.shape());
        let frames = if given.len() == frame.len() { frames.clone().with_axis(0) } else { frames.clone() };
        if frames.shape().get(1..) != Some(frame) {
            refuse!(
                location,
                "its frames have shape {frame:?}, and the data has {given:?}. Give one frame, or a stack of them"
            );
        }
        if volume(frame).saturating_mul(levels.length().saturating_add(frames.shape()[0])) > usize::MAX / 16 {
            refuse!(location, "it would have more pixels than can be counted. Check the data's shape");
        }
        Ok(frames)
    }

    /// Samples `patches` for the contrast windows, and says whether those are now worth storing.
    fn observe(&self, image: &StoredImage, patches: &[Patch]) -> Result<bool> {
        Ok(self.windows.lock().observe(image, &LiveRecord::of(image)?, patches))
    }

    fn store_windows(&self, session: &WriteSession, workers: &Workers) -> Result<()> {
        let _turn = session.lock_metadata(workers)?;
        let image = stored_image(&self.location)?;
        let mut windows = std::mem::take(&mut *self.windows.lock());
        if windows.is_empty() || LiveRecord::of(&image)?.sampled.is_empty() {
            return Ok(());
        }
        edit_group(&image, session, |ome, record| windows.apply(ome, record, image.first().dtype))
    }

    /// From now until the matching [`end_batch`](Self::end_batch), writes change level 0 alone.
    pub fn begin_batch(&self, monitor: &mut dyn Monitor) -> Result<()> {
        self.check_regions()?;
        match &mut *self.batch.write() {
            Some(batch) => batch.depth += 1,
            none => {
                *none =
                    Some(RegionBatch { session: self.begin(monitor)?, depth: 1, changed: Mutex::default() })
            }
        }
        Ok(())
    }

    /// Ends a batch. The outermost makes the lower levels follow, and rewrites each of their files once.
    pub fn end_batch(&self, monitor: &mut dyn Monitor) -> Result<()> {
        let mut batch = self.batch.write();
        batch.iter_mut().for_each(|batch| batch.depth -= 1);
        batch.take_if(|batch| batch.depth == 0).map_or(Ok(()), |batch| self.finish(batch, monitor))
    }

    fn finish(
        &self,
        RegionBatch { session, changed, .. }: RegionBatch,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let (settings, (_, levels), buffers) =
            (self.settings, Levels::open(&self.location)?, &Buffers::default());
        with_workers(settings.threads, 1, monitor, |workers| {
            let updater = self.updater(&levels, &session, buffers, workers);
            updater.refresh(changed.into_inner()).and_then(|()| session.mark_fresh())
        })
    }

    /// Stores the contrast windows, and waits until all that this handle has written is on disk.
    pub fn flush(&self, monitor: &mut dyn Monitor) -> Result<()> {
        if self.unflushed.is_empty() && self.windows.lock().is_empty() {
            return Ok(());
        }
        let (session, Settings { sync, threads, .. }) = (&self.begin(monitor)?, self.settings);
        with_workers(threads, 1, monitor, |workers| {
            self.store_windows(session, workers)?;
            self.unflushed.flush(session, sync, workers)?;
            if sync { self.location.sync() } else { Ok(()) }
        })
    }

    /// Ends any batch, and flushes. Dropping the handle does so too, but can't report a failure.
    pub fn close(&self, monitor: &mut dyn Monitor) -> Result<()> {
        let mut batch = self.batch.write();
        batch.take().map_or(Ok(()), |batch| self.finish(batch, monitor))?;
        if !self.is_closed.load(Relaxed) {
            self.flush(monitor)?;
        }
        if !self.is_closed.swap(true, Relaxed) {
            // Appends leave it there.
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
