//! The stored image of a mosaic: writes tiles to it, and grows and trims it.

use super::buffers::Buffers;
use super::contrast::ContrastWindows;
use super::metadata::edit_group;
use super::patch::Patch;
use super::recovery::{complete_manifests, recover};
use super::relink::relink;
use super::settings::{LiveOptions, Settings};
use super::state::MosaicState;
use super::unflushed::Unflushed;
use super::updater::Updater;
use crate::base::{Monitor, Result, View, refuse, with_workers};
use crate::pyramid::plan::{Extent, hull};
use crate::storage::Location;
use crate::zarr::{Area, LABELS, MosaicRecord, StoredImage, TABLES, WriteSession, WriteState};

pub(super) struct Canvas {
    session: WriteSession,
    pub settings: Settings,
    buffers: Buffers,
    unflushed: Unflushed,
    windows: ContrastWindows,
    /// False while a change is under way, and so also after one has failed.
    is_clean: bool,
}

/// Whether the mosaic has labels or tables, whose coordinates would be wrong on another canvas.
fn has_labels_or_tables(location: &Location) -> Result<bool> {
    Ok(location.join(LABELS).exists()? || location.join(TABLES).exists()?)
}

impl Canvas {
    pub fn open(
        location: &Location,
        options: &LiveOptions,
        monitor: &mut dyn Monitor,
    ) -> Result<(Self, MosaicState)> {
        let levels = MosaicState::read(location)?.levels;
        let settings = Settings::new(&levels, options)?;
        let buffers = Buffers::with_cache(settings.spare_bytes / 4 / levels.first().chunk_bytes());
        let is_abandoned = WriteState::is_abandoned(location);
        let session = WriteSession::exclusive(location)?;
        let (unflushed, windows) = Default::default();
        let mut canvas = Self { session, settings, buffers, unflushed, windows, is_clean: false };
        let state = canvas.begin(monitor)?;
        if is_abandoned {
            complete_manifests(&canvas.session, settings, monitor)?;
        }
        canvas.is_clean = true;
        Ok((canvas, state))
    }

    /// Starts a change. If the last change failed, it recovers from that first.
    fn begin(&mut self, monitor: &mut dyn Monitor) -> Result<MosaicState> {
        if !std::mem::replace(&mut self.is_clean, false) {
            self.buffers.clear_cache();
            self.session.start_afresh()?;
            recover(&self.session, self.settings, monitor)?;
        }
        MosaicState::read(self.session.node())
    }

    /// Grows the canvas to hold `tiles` and `reserve`, and stores the tiles in order. Returns the new extent.
    pub fn store(
        &mut self,
        tiles: &[(&Area, View)],
        reserve: Option<&Area>,
        monitor: &mut dyn Monitor,
    ) -> Result<Extent> {
        let mut state = self.begin(monitor)?;
        let mut mosaic = state.mosaic.clone();
        mosaic.bounds = tiles.iter().fold(mosaic.bounds, |all, (area, _)| Some(hull(area, all.as_ref())));
        mosaic.reserve = reserve.cloned();
        let wanted = mosaic.bounds.as_ref().or(reserve).map(|area| hull(area, reserve));
        if let Some(wanted) = wanted.filter(|wanted| !state.extent.contains(wanted)) {
            if has_labels_or_tables(self.session.node())? {
                refuse!(
                    self.session.node(),
                    "the mosaic can't grow, since its labels or tables would no longer fit. \
                     Move them away, and make them again afterwards"
                );
            }
            let chunks = &state.levels.first().chunks;
            let extent = match state.mosaic.bounds.is_some() || state.mosaic.reserve.is_some() {
                true => state.extent.grown(&wanted, chunks, &mosaic),
                false => Extent::around(&wanted, chunks, &mosaic),
            };
            state = self.move_to(&state, &extent, mosaic.clone(), monitor)?;
            mosaic = state.mosaic.clone();
        }

        let (levels, settings) = (&state.levels, self.settings);
        let place = |area| state.extent.region(area, &levels.first().shape);
        let patches =
            Vec::from_iter(tiles.iter().map(|(area, pixels)| Patch::new(place(area), pixels.clone())));
        // Store the bounds first, so that they cover every stored tile even after a crash.
        let are_windows_due = self.windows.observe(&state.image, &state.record, &patches);
        if are_windows_due || mosaic != state.mosaic {
            self.store_metadata(&state.image, mosaic, are_windows_due)?;
        }
        if !patches.is_empty() {
            let Self { session, buffers, unflushed, .. } = &*self;
            let regions = || patches.iter().map(|patch| &patch.region);
            session.mark_stale(regions())?;
            settings.run(levels, regions(), monitor, |workers| {
                Updater { levels, session, buffers, unflushed, settings, workers, locks_files: false }
                    .write(&patches)
            })?;
            session.mark_fresh()?;
        }
        self.is_clean = true;
        Ok(state.extent)
    }

    /// Adds the stored files to the manifests, and with `sync` waits until they are on disk.
    pub fn flush(&self, monitor: &mut dyn Monitor) -> Result<()> {
        let Settings { sync, threads, .. } = self.settings;
        with_workers(threads, 1, monitor, |workers| self.unflushed.flush(&self.session, sync, workers))
    }

    /// Stores the contrast windows and flushes. With `trim`, shrinks the canvas to its tiles' chunks.
    pub fn finish(&mut self, trim: bool, monitor: &mut dyn Monitor) -> Result<()> {
        let state = self.begin(monitor)?;
        if !self.windows.is_empty() {
            self.store_metadata(&state.image, state.mosaic, true)?;
        }
        self.flush(monitor)?;
        let state = MosaicState::read(self.session.node())?;
        let chunks = &state.levels.first().chunks;
        let tight = state.mosaic.bounds.as_ref().map(|bounds| Extent::tight(bounds, chunks));
        if let Some(tight) = tight.filter(|tight| trim && *tight != state.extent) {
            let node = self.session.node();
            if has_labels_or_tables(node)? {
                monitor.notice(&format!(
                    "{node}: the mosaic is not trimmed, since its labels or tables would no longer fit"
                ))?;
            } else {
                let mosaic = MosaicRecord { reserve: None, ..state.mosaic.clone() };
                self.move_to(&state, &tight, mosaic, monitor)?;
            }
        }
        self.is_clean = true;
        Ok(())
    }

    fn store_metadata(
        &mut self,
        image: &StoredImage,
        mosaic: MosaicRecord,
        with_windows: bool,
    ) -> Result<()> {
        edit_group(image, &self.session, |ome, record| {
            record.mosaic = Some(mosaic);
            if with_windows {
                self.windows.apply(ome, record, image.first().dtype);
            }
        })
    }

    fn move_to(
        &self,
        state: &MosaicState,
        extent: &Extent,
        mosaic: MosaicRecord,
        monitor: &mut dyn Monitor,
    ) -> Result<MosaicState> {
        // Flush first, since the files get new numbers on the new canvas.
        self.flush(monitor)?;
        self.buffers.clear_cache();
        with_workers(self.settings.threads, 1, monitor, |workers| {
            relink(state, extent, mosaic, &self.session, self.settings, workers)
        })?;
        MosaicState::read(self.session.node())
    }
}
