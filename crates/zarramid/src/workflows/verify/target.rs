//! What the survey hands on: the arrays to decode, and what a repair has to know about them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::base::Region;
use crate::storage::Location;
use crate::zarr::{AxisName, Downsampling, StoredArray};

/// One array, or all the levels of an image that has our marker.
pub(super) struct CheckTarget {
    /// Finest first, with `None` for each that is missing, unreadable or of the wrong shape.
    pub levels: Vec<Option<StoredArray>>,
    pub pyramid: Option<RecordedPyramid>,
    /// The bytes of the pixels that its stored files cover.
    pub bytes: u64,
}

pub(super) struct RecordedPyramid {
    pub image: Location,
    pub axes: Vec<AxisName>,
    pub downsampling: Downsampling,
    /// Where each level belongs.
    pub folders: Vec<Location>,
    pub condition: Condition,
}

/// Whether a pyramid's lower levels need rebuilding, and whether that is safe.
#[derive(Default)]
pub(super) struct Condition {
    is_faulty: AtomicBool,
    is_loss_accepted: AtomicBool,
    obstacle: Mutex<Option<Obstacle>>,
}

/// Why lower levels may not be rebuilt, the gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    DamagedPixels,
    LostPixels,
    UnfinishedWrite,
    Unread,
    StrayFiles,
    OwnPlaces,
    Labels,
}

impl Condition {
    pub fn needs_rebuild(&self) {
        self.is_faulty.store(true, Relaxed);
    }

    /// Lets a rebuild go ahead though lower levels show pixels that level 0 lacks.
    pub fn accept_loss(&self) {
        self.is_loss_accepted.store(true, Relaxed);
    }

    pub fn forbid_rebuild(&self, obstacle: Obstacle) {
        if obstacle == Obstacle::LostPixels && self.is_loss_accepted.load(Relaxed) {
            return;
        }
        let mut gravest = self.obstacle.lock();
        *gravest = Some(gravest.map_or(obstacle, |known| known.min(obstacle)));
    }

    pub fn is_faulty(&self) -> bool {
        self.is_faulty.load(Relaxed)
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        *self.obstacle.lock()
    }
}

impl CheckTarget {
    pub fn level(&self, number: usize) -> Option<&StoredArray> {
        self.levels.get(number)?.as_ref()
    }

    /// The levels that can be read, with their numbers.
    pub fn readable(&self) -> impl Iterator<Item = (usize, &StoredArray)> {
        self.levels.iter().enumerate().filter_map(|(number, level)| Some((number, level.as_ref()?)))
    }
}

pub(super) fn bytes_of(array: &StoredArray, region: &Region) -> usize {
    region.volume().saturating_mul(array.dtype.size())
}
