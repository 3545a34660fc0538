//! The state that live writes (regions, appends and mosaics) keep in an image's metadata.
//!
//! The state is part of the `multiscales` entry, so a copy or an overwrite drops it.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stored::StoredImage;
use super::version::namespace_mut;
use crate::base::{Dims, Error, Result, volume};
use crate::kernels::MAX_WINDOW;

const KEY: &str = "zarramid";
const VERSION: u64 = 1;

/// A rectangle in mosaic pixel coordinates, as ranges of y and x.
pub type Area = [Range<i64>; 2];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LiveRecord {
    /// For each channel, the number of pixels behind its contrast window; `None` if the window was given.
    #[serde(default)]
    pub sampled: Vec<Option<u64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mosaic: Option<MosaicRecord>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct MosaicRecord {
    /// The mosaic coordinates of the first pixel of level 0.
    pub origin: [i64; 2],
    /// The physical position of mosaic pixel (0, 0). Translations are derived from it, so they don't drift.
    pub anchor: [f64; 2],
    /// The bounding box of all tiles.
    pub bounds: Option<Area>,
    pub reserve: Option<Area>,
    /// The factors of each step, including future ones. The last entry repeats.
    pub factors: Vec<Dims>,
    /// The number of levels, unless it grows with the canvas.
    pub levels: Option<usize>,
}

impl LiveRecord {
    /// Reads the record of `image`, or returns an empty record if it has none.
    pub fn of(image: &StoredImage) -> Result<Self> {
        let location = &image.node.location;
        let Some(record) = image.entries()[0].get(KEY) else { return Ok(Self::default()) };
        if record["version"].as_u64().is_some_and(|version| version > VERSION) {
            return Err(Error::format(location, "a newer zarramid made this image. Upgrade to write to it"));
        }
        Self::deserialize(record)
            .map_err(|cause| Error::damaged(location, format_args!("in its {KEY:?} entry, {cause}")))
    }

    /// Changes the record of `image` in memory. Does nothing if there is no record.
    pub fn edit(image: &mut StoredImage, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut record = Self::of(image)?;
        if record != Self::default() {
            change(&mut record);
            let version = image.writable_version()?;
            record.store(&mut namespace_mut(&mut image.node.attributes, version)["multiscales"][0]);
        }
        Ok(())
    }

    pub fn store(&self, entry: &mut Value) {
        entry[KEY] = serde_json::to_value(self).expect("it has only string keys");
        entry[KEY]["version"] = VERSION.into();
    }
}

impl MosaicRecord {
    /// Whether the record is valid for an image with `rank` axes.
    pub fn is_sound(&self, rank: usize) -> bool {
        let areas = self.bounds.iter().chain(&self.reserve).flatten();
        let mut positions = areas.flat_map(|range| [range.start, range.end]).chain(self.origin);
        let is_step = |factors: &Dims| factors.len() == rank && (1..=MAX_WINDOW).contains(&volume(factors));
        positions.all(|at| at.unsigned_abs() < 1 << 52) && self.factors.iter().all(is_step)
    }

    /// Returns the factors of each step. The iterator is endless unless the number of levels is fixed.
    pub fn steps(&self) -> impl Iterator<Item = &Dims> {
        let endless = self.factors.iter().chain(self.factors.last().into_iter().cycle());
        endless.take(self.levels.map_or(usize::MAX, |levels| levels.saturating_sub(1)))
    }
}
