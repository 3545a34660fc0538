//! What an image that is written bit by bit has to remember.
//!
//! It lies in the `multiscales` entry, so a copy or an overwrite leaves it behind with the old pixels.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stored::StoredImage;
use super::version::namespace_mut;
use crate::base::{Dims, Error, Result, volume};
use crate::kernels::MAX_WINDOW;

const KEY: &str = "zarramid";
const VERSION: u64 = 1;

/// A rectangle in a mosaic's own pixels: its y, then its x.
pub type Area = [Range<i64>; 2];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LiveRecord {
    /// For each channel, how many written pixels its window stands for; nothing if the window was given.
    #[serde(default)]
    pub sampled: Vec<Option<u64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mosaic: Option<MosaicRecord>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct MosaicRecord {
    /// The mosaic's pixel that is the first of level 0.
    pub origin: [i64; 2],
    /// The physical position of its pixel (0, 0). Each translation follows from it, so none drifts.
    pub anchor: [f64; 2],
    /// It holds every tile.
    pub bounds: Option<Area>,
    pub reserve: Option<Area>,
    /// The factors of each step, there or yet to come. The last ones repeat.
    pub factors: Vec<Dims>,
    /// The number of levels, unless it grows with the canvas.
    pub levels: Option<usize>,
}

impl LiveRecord {
    /// An empty one, if the image has none.
    pub fn of(image: &StoredImage) -> Result<Self> {
        let location = &image.node.location;
        let Some(record) = image.entries()[0].get(KEY) else { return Ok(Self::default()) };
        if record["version"].as_u64().is_some_and(|version| version > VERSION) {
            return Err(Error::format(location, "a newer zarramid has made it. Upgrade to write to it"));
        }
        Self::deserialize(record)
            .map_err(|cause| Error::damaged(location, format_args!("in its {KEY:?} entry, {cause}")))
    }

    /// Changes the one that `image` has, if it has any, in memory.
    pub fn edit(image: &mut StoredImage, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut record = Self::of(image)?;
        if record != Self::default() {
            change(&mut record);
            let version = image.writable_version()?;
            record.store(&mut namespace_mut(&mut image.node.attributes, version)["multiscales"][0]);
        }
        Ok(())
    }

    /// Puts it into a `multiscales` entry.
    pub fn store(&self, entry: &mut Value) {
        entry[KEY] = serde_json::to_value(self).expect("it has only string keys");
        entry[KEY]["version"] = VERSION.into();
    }
}

impl MosaicRecord {
    /// Whether it can be that of an image with `rank` axes.
    pub fn is_sound(&self, rank: usize) -> bool {
        let areas = self.bounds.iter().chain(&self.reserve).flatten();
        let mut positions = areas.flat_map(|range| [range.start, range.end]).chain(self.origin);
        let is_step = |factors: &Dims| factors.len() == rank && (1..=MAX_WINDOW).contains(&volume(factors));
        positions.all(|at| at.unsigned_abs() < 1 << 52) && self.factors.iter().all(is_step)
    }

    /// The factors of its steps, without end unless the number of levels is fixed.
    pub fn steps(&self) -> impl Iterator<Item = &Dims> {
        let endless = self.factors.iter().chain(self.factors.last().into_iter().cycle());
        endless.take(self.levels.map_or(usize::MAX, |levels| levels.saturating_sub(1)))
    }
}
