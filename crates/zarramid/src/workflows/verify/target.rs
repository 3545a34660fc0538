//! The output of the survey: the arrays to decode, and what a repair needs to know about them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::base::Region;
use crate::storage::Location;
use crate::zarr::{AxisName, Downsampling, StoredArray};

/// One array, or all levels of an image whose downsampling zarramid has recorded.
pub(super) struct CheckTarget {
    /// Finest first, with `None` for each that is missing, unreadable or of the wrong shape.
    pub levels: Vec<Option<StoredArray>>,
    pub pyramid: Option<RecordedPyramid>,
    /// The decoded size of the stored files, for progress.
    pub bytes: u64,
}

pub(super) struct RecordedPyramid {
    pub image: Location,
    pub axes: Vec<AxisName>,
    pub downsampling: Downsampling,
    pub folders: Vec<Location>,
    pub rebuild: RebuildState,
}

/// Whether a pyramid's lower levels need rebuilding, and whether that is safe.
#[derive(Default)]
pub(super) struct RebuildState {
    is_needed: AtomicBool,
    is_loss_accepted: AtomicBool,
    obstacle: Mutex<Option<Obstacle>>,
}

/// A reason not to rebuild lower levels. The most serious comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    DamagedPixels,
    LostPixels,
    UnfinishedWrite,
    Unchecked,
    StrayFiles,
    CustomPlacement,
    Labels,
}

impl RebuildState {
    pub fn request(&self) {
        self.is_needed.store(true, Relaxed);
    }

    /// Allows a rebuild even if lower levels show pixels that level 0 lacks.
    pub fn accept_loss(&self) {
        self.is_loss_accepted.store(true, Relaxed);
    }

    pub fn forbid(&self, obstacle: Obstacle) {
        if obstacle == Obstacle::LostPixels && self.is_loss_accepted.load(Relaxed) {
            return;
        }
        let mut most_serious = self.obstacle.lock();
        *most_serious = Some(most_serious.map_or(obstacle, |known| known.min(obstacle)));
    }

    pub fn is_needed(&self) -> bool {
        self.is_needed.load(Relaxed)
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        *self.obstacle.lock()
    }
}

impl CheckTarget {
    pub fn level(&self, number: usize) -> Option<&StoredArray> {
        self.levels.get(number)?.as_ref()
    }

    /// Returns the readable levels with their numbers.
    pub fn readable(&self) -> impl Iterator<Item = (usize, &StoredArray)> {
        self.levels.iter().enumerate().filter_map(|(number, level)| Some((number, level.as_ref()?)))
    }
}

pub(super) fn bytes_of(array: &StoredArray, region: &Region) -> usize {
    region.volume().saturating_mul(array.dtype.size())
}
