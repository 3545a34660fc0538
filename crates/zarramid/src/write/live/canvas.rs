//! A mosaic's stored image, and putting tiles on it.

use super::levels::Levels;
use super::painter::Painter;
use super::patch::Patch;
use super::recovery::recover;
use super::relink::{Before, relink};
use super::studio::Studio;
use super::windows::{Windows, edit_group};
use super::{LiveOptions, Settings};
use crate::commit::Session;
use crate::error::{Error, Result, refuse};
use crate::ngff::{Area, LABELS, LiveRecord, MosaicRecord, StoredImage, TABLES};
use crate::pixel::View;
use crate::runtime::{Monitor, supervise};
use crate::store::Location;
use crate::write::plan::{Frame, hull};

pub(super) struct Canvas {
    session: Session,
    pub settings: Settings,
    studio: Studio,
    windows: Windows,
    /// False from the start of a change to its end, and so after one that has failed.
    is_sound: bool,
}

/// A mosaic as it is stored now.
pub(super) struct State {
    pub image: StoredImage,
    pub levels: Levels,
    pub record: LiveRecord,
    pub mosaic: MosaicRecord,
    pub frame: Frame,
}

impl State {
    fn read(location: &Location) -> Result<Self> {
        let (image, levels) = Levels::open(location)?;
        let (record, first) = (LiveRecord::of(&image)?, levels.first());
        let Some(mosaic) = record.mosaic.clone() else {
            refuse!(
                "{location}: this image is not a mosaic. Open it as an image for writing, or create a mosaic"
            );
        };
        if !mosaic.is_sound(first.shape.len()) {
            return Err(Error::damaged(location, "its account of the mosaic doesn't add up"));
        }
        Ok(Self { frame: Frame::of(&mosaic, &first.shape), image, levels, record, mosaic })
    }
}

/// Whether something lies in the mosaic that would be out of place on another canvas.
pub(super) fn is_pinned(location: &Location) -> Result<bool> {
    Ok(location.join(LABELS).exists()? || location.join(TABLES).exists()?)
}

pub(super) fn check_unpinned(location: &Location) -> Result<()> {
    if is_pinned(location)? {
        refuse!(
            "{location}: it can't grow, since its labels or tables would no longer fit. Move those away, and make them again afterwards"
        );
    }
    Ok(())
}

impl Canvas {
    pub fn open(
        location: &Location,
        options: &LiveOptions,
        monitor: &mut dyn Monitor,
    ) -> Result<(Self, State)> {
        let levels = State::read(location)?.levels;
        let settings = Settings::new(&levels, options)?;
        let studio = Studio::remembering(settings.spare / 4 / levels.first().chunk_bytes());
        let session = Session::exclusive(location)?;
        let mut canvas = Self { session, settings, studio, windows: Windows::default(), is_sound: false };
        let state = canvas.begin(monitor)?;
        canvas.is_sound = true;
        Ok((canvas, state))
    }

    /// Starts a change, once all that the last one may have left undone is done.
    fn begin(&mut self, monitor: &mut dyn Monitor) -> Result<State> {
        if !std::mem::replace(&mut self.is_sound, false) {
            self.studio.forget();
            self.session.start_afresh()?;
            recover(&self.session, self.settings, monitor)?;
        }
        State::read(self.session.node())
    }

    /// Stores `tiles` in order, and makes room for them and for `reserve`. It returns the frame that it then has.
    pub fn store(
        &mut self,
        tiles: &[(&Area, View)],
        reserve: Option<&Area>,
        monitor: &mut dyn Monitor,
    ) -> Result<Frame> {
        let mut state = self.begin(monitor)?;
        let mut mosaic = state.mosaic.clone();
        mosaic.bounds = tiles.iter().fold(mosaic.bounds, |all, (area, _)| Some(hull(area, all.as_ref())));
        mosaic.reserve = reserve.cloned();
        let wanted = mosaic.bounds.as_ref().or(reserve).map(|area| hull(area, reserve));
        if let Some(wanted) = wanted.filter(|wanted| !state.frame.contains(wanted)) {
            check_unpinned(self.session.node())?;
            let chunks = &state.levels.first().chunks;
            let frame = match state.mosaic.bounds.is_some() || state.mosaic.reserve.is_some() {
                true => state.frame.grown(&wanted, chunks, &mosaic),
                false => Frame::around(&wanted, chunks, &mosaic),
            };
            state = self.move_to(&state, &frame, mosaic.clone(), monitor)?;
            mosaic = state.mosaic.clone();
        }

        let (levels, settings) = (&state.levels, self.settings);
        let place = |area| state.frame.region(area, &levels.first().shape);
        let patches =
            Vec::from_iter(tiles.iter().map(|(area, pixels)| Patch::new(place(area), pixels.clone())));
        // The bounds come first, so that they hold every stored tile whenever the work ends.
        let is_due = self.windows.observe(&state.image, &state.record, &patches);
        if is_due || mosaic != state.mosaic {
            self.describe(&state.image, mosaic, is_due)?;
        }
        if !patches.is_empty() {
            let (session, studio) = (&self.session, &self.studio);
            let regions = || patches.iter().map(|patch| &patch.region);
            session.mark_stale(regions(), settings.sync)?;
            settings.run(levels, regions(), monitor, |crew| {
                Painter { levels, session, studio, settings, crew, is_shared: false }.write(&patches)
            })?;
            session.mark_fresh()?;
        }
        self.is_sound = true;
        Ok(state.frame)
    }

    /// Stores the last of the contrast windows. With `trim`, it cuts the canvas down to the chunks of its tiles.
    pub fn finish(&mut self, trim: bool, monitor: &mut dyn Monitor) -> Result<()> {
        let state = self.begin(monitor)?;
        if !self.windows.is_empty() {
            self.describe(&state.image, state.mosaic, true)?;
        }
        let state = State::read(self.session.node())?;
        let chunks = &state.levels.first().chunks;
        let tight = state.mosaic.bounds.as_ref().map(|bounds| Frame::tight(bounds, chunks));
        if let Some(tight) = tight.filter(|tight| trim && *tight != state.frame) {
            match is_pinned(self.session.node())? {
                true => monitor.notice(&format!(
                    "{}: it is not trimmed, since its labels or tables would no longer fit",
                    self.session.node()
                ))?,
                false => drop(self.move_to(
                    &state,
                    &tight,
                    MosaicRecord { reserve: None, ..state.mosaic.clone() },
                    monitor,
                )?),
            }
        }
        self.is_sound = true;
        Ok(())
    }

    fn describe(&mut self, image: &StoredImage, mosaic: MosaicRecord, with_windows: bool) -> Result<()> {
        edit_group(image, &self.session, self.settings.sync, |ome, record| {
            record.mosaic = Some(mosaic);
            if with_windows {
                self.windows.apply(ome, record, image.first().dtype);
            }
        })
    }

    fn move_to(
        &self,
        state: &State,
        frame: &Frame,
        mosaic: MosaicRecord,
        monitor: &mut dyn Monitor,
    ) -> Result<State> {
        self.studio.forget();
        let before = Before { image: &state.image, levels: &state.levels, frame: &state.frame };
        let records = (state.record.sampled.clone(), mosaic);
        supervise(self.settings.threads, 1, monitor, |crew| {
            relink(&before, frame, records, &self.session, self.settings, crew)
        })?;
        State::read(self.session.node())
    }
}
